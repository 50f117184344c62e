//! The tools that a skill or an agent type keeps itself to. A limit only ever refuses.

use anyhow::Result;

use crate::policy::{Action, Policy};
use crate::spec::{Mode, Origin, Rule, Selection, SessionSpec, Verdict};
use crate::tools::{RealFilesystem, ToolContext};

pub struct ToolLimit {
    /// Who sets it: "the skill explain".
    source: String,
    allowed: Option<Vec<String>>,
    /// Has the limit's rules and no others.
    policy: Policy,
}

/// The tools that a rule such as `Bash(git:*)` or `mcp__server` names, in lower case.
pub fn tool_patterns(rule: &str) -> Vec<String> {
    let name = rule.split('(').next().unwrap_or(rule).trim().to_lowercase();
    match name.as_str() {
        "task" => vec!["agent".into()],
        "multiedit" => vec!["edit".into()],
        "ls" => vec!["glob".into()],
        "bashoutput" => vec!["taskoutput".into()],
        "killshell" | "killbash" => vec!["taskstop".into()],
        _ if name.starts_with("mcp__") && name.matches("__").count() == 1 => {
            vec![format!("{name}__*"), name]
        }
        _ => vec![name],
    }
}

impl ToolLimit {
    /// `None` if it would refuse nothing.
    pub fn new(
        source: String,
        allowed: Option<Vec<String>>,
        disallowed: Vec<String>,
        context: &ToolContext,
    ) -> Result<Option<Self>> {
        if allowed.is_none() && disallowed.is_empty() {
            return Ok(None);
        }
        let origin = Origin { detail: Some(source.clone()), ..Origin::default() };
        let rule = |verdict, text: &String| {
            let anchor = context.paths.project.root.clone();
            Rule { verdict, text: text.clone(), origin: origin.clone(), anchor }
        };
        let allows = allowed.iter().flatten().map(|text| rule(Verdict::Allow, text));
        let rules = allows.chain(disallowed.iter().map(|text| rule(Verdict::Deny, text))).collect();
        let policy =
            Policy::new(&SessionSpec { rules, ..(*context.spec).clone() }, &context.paths)?;
        Ok(Some(Self { source, allowed, policy }))
    }

    pub fn refusal(&self, action: Action<'_>) -> Option<String> {
        let decision = self.policy.decide(Mode::Default, action, &RealFilesystem);
        if let Some(rule) = decision.rule.as_ref().filter(|rule| rule.verdict == Verdict::Deny) {
            return Some(format!("{} rules out {}", self.source, rule.text));
        }
        let allowed = self.allowed.as_ref()?;
        let tool = action.tool.to_lowercase();
        let covers = |rule: &String| {
            Selection(Some(tool_patterns(rule))).keeps(&tool)
                && (!rule.contains('(') || decision.verdict == Verdict::Allow)
        };
        // The tools that are allowed may have to be looked up first.
        let is_within = tool == "toolsearch" || allowed.iter().any(covers);
        (!is_within).then(|| format!("{} may use only: {}", self.source, allowed.join(", ")))
    }
}
