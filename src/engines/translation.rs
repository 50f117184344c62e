//! From a spec to what an agent is started with. Only what a layer has set is passed on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::program::AgentProgram;
use crate::config::Paths;
use crate::error::usage;
use crate::extensions::mcp;
use crate::spec::{Effort, HookKind, HookPoint, McpServer, Mode, SessionSpec, Settings, Verdict};

/// These settings are about parts of clyde's own loop.
const OF_OWN_LOOP: [&str; 14] = [
    "skills",
    "agents",
    "agentTypes",
    "plugins",
    "checks",
    "map",
    "data",
    "autoRefine",
    "statusLine",
    "webSearch",
    "bare",
    "sandbox.unconfined",
    "session.autoCompact",
    "claudeCode.sources",
];

/// The events that come from the session itself, whatever its engine.
const OF_SESSION: [HookPoint; 7] = [
    HookPoint::SessionStart,
    HookPoint::SessionEnd,
    HookPoint::Setup,
    HookPoint::Notification,
    HookPoint::WorktreeCreate,
    HookPoint::UserPromptSubmit,
    HookPoint::PermissionRequest,
];

pub struct LaunchPlan<'a> {
    pub program: &'a AgentProgram,
    pub spec: &'a SessionSpec,
    pub paths: &'a Paths,
    /// The session's mode, model and effort now, which may not be those of its settings.
    pub mode: Mode,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub name: String,
    /// Where the files of the launch go.
    pub folder: PathBuf,
    pub transcript_id: String,
    /// `None` while there is nothing to resume.
    pub transcript: Option<PathBuf>,
    pub has_screen: bool,
}

#[derive(Default)]
pub struct AgentLaunch {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub files: Vec<(PathBuf, String)>,
    /// What the spec asks for, and this engine goes without.
    pub unsupported: Vec<String>,
    /// The guards among those, any of which stops the launch.
    pub unkept_guards: Vec<String>,
    /// A file of the checkout that it would load unasked, which stops the launch too.
    pub untrusted_file: Option<String>,
    pub warnings: Vec<String>,
}

impl<'a> LaunchPlan<'a> {
    /// With placeholders for what only a real launch has.
    pub fn preview(program: &'a AgentProgram, spec: &'a SessionSpec, paths: &'a Paths) -> Self {
        Self {
            program,
            spec,
            paths,
            mode: spec.settings.permission_mode,
            model: spec.settings.model.clone(),
            effort: spec.settings.effort,
            name: "NAME".into(),
            folder: "FOLDER".into(),
            transcript_id: "ID".into(),
            transcript: None,
            has_screen: true,
        }
    }

    pub fn settings(&self) -> &'a Settings {
        &self.spec.settings
    }

    /// Whether a layer has set this key, or one inside it.
    pub fn is_set(&self, key: &str) -> bool {
        let is_it = |set: &str| {
            set.strip_prefix(key).is_some_and(|it| it.is_empty() || it.starts_with('.'))
        };
        self.spec.origins.iter().any(|(set, origin)| is_it(set) && !origin.is_claude_code())
    }

    pub fn chosen_mode(&self) -> Option<Mode> {
        (self.is_set("permissionMode") || self.mode != Mode::Default).then_some(self.mode)
    }

    /// Whether a layer has turned the sandbox on or off.
    pub fn chosen_sandbox(&self) -> Option<bool> {
        let sandbox = &self.settings().sandbox;
        (self.is_set("sandbox.enabled") || !sandbox.network).then_some(sandbox.enabled)
    }

    /// The text to add to the agent's system prompt.
    pub fn instructions(&self) -> Option<String> {
        let style = self.spec.style.as_ref().map(|style| style.text.as_str());
        let parts = style.into_iter().chain(self.settings().append_system_prompt.as_deref());
        Some(Vec::from_iter(parts).join("\n\n")).filter(|text| !text.trim().is_empty())
    }

    /// The guards that hold only if clyde hears of each call before it runs.
    pub fn call_guards(&self) -> Vec<String> {
        let rules = self.spec.rules.iter().filter(|rule| rule.verdict != Verdict::Allow);
        let rules = rules
            .map(|it| format!("the {} rule {} from {}", it.verdict.name(), it.text, it.origin));
        let hooks = self.spec.hooks.iter().filter(|hook| hook.event == HookPoint::PreToolUse);
        let hooks = hooks.map(|hook| format!("a PreToolUse hook from {}", hook.origin));
        let tools = self.settings().tools.0.as_ref().map(|_| "the choice of `tools`".into());
        // Each agent's own plan mode lets some commands write.
        let planning = (self.mode == Mode::Plan).then(|| "plan mode".into());
        rules.chain(hooks).chain(tools).chain(planning).collect()
    }

    /// The program's own arguments, then those of the session.
    pub fn extra_args(&self) -> impl Iterator<Item = &'a String> {
        self.program.args.iter().chain(&self.settings().engine_args)
    }
}

impl AgentLaunch {
    /// Notes what no other agent can do, and the hooks for any event that this one does not `report`.
    pub fn new(plan: &LaunchPlan<'_>, reports: &[HookPoint]) -> Self {
        let mut launch = Self { env: plan.program.env.clone(), ..Self::default() };
        launch.go_without(plan, &OF_OWN_LOOP);
        for hook in &plan.spec.hooks {
            let what = format!("a {:?} hook from {}", hook.event, hook.origin);
            if matches!(hook.kind, HookKind::Prompt | HookKind::Agent | HookKind::McpTool) {
                let is_guard = hook.event == HookPoint::PreToolUse;
                let list =
                    if is_guard { &mut launch.unkept_guards } else { &mut launch.unsupported };
                list.push(format!("{what}, which needs clyde's own model or servers"));
            } else if !reports.contains(&hook.event) && !OF_SESSION.contains(&hook.event) {
                launch.unsupported.push(what);
            }
        }
        launch
    }

    pub fn go_without(&mut self, plan: &LaunchPlan<'_>, keys: &[&str]) {
        let set = keys.iter().filter(|key| plan.is_set(key));
        self.unsupported.extend(set.map(|key| format!("the setting `{key}`")));
    }

    pub fn flag(&mut self, name: &str, value: impl Into<String>) {
        self.args.extend([name.into(), value.into()]);
    }

    /// Returns its path. Text goes in a file where it can, since anyone can read a command line.
    pub fn file(&mut self, plan: &LaunchPlan<'_>, name: &str, content: String) -> String {
        let path = plan.folder.join(name);
        self.files.push_mut((path, content)).0.to_string_lossy().into()
    }

    /// The spec's model as the agent names it, if `own_name` knows it as one of the agent's.
    pub fn model(
        &mut self,
        plan: &LaunchPlan<'_>,
        own_name: impl Fn(&str) -> Option<&str>,
    ) -> Option<String> {
        let name = plan.model.as_deref()?;
        let own = own_name(name).map(String::from);
        if own.is_none() {
            self.unsupported.push(format!("the model {name}, in place of which it uses its own"));
        }
        own
    }

    pub fn servers(&mut self, plan: &LaunchPlan<'_>) -> Vec<(String, McpServer)> {
        let (settings, mut servers) = (plan.settings(), Vec::new());
        for (name, entry) in &settings.mcp_servers {
            match mcp::expanded(entry, &plan.program.child_env()) {
                _ if entry.disabled || !settings.mcp.keeps(name) => {}
                Ok(entry) => servers.push((name.clone(), entry)),
                Err(why) => self.unsupported.push(format!("the MCP server {name}: {why:#}")),
            }
        }
        servers
    }

    pub fn lack_of_trust(&self) -> Option<String> {
        self.untrusted_file.as_ref().map(|file| {
            format!(
                "this project's {file} could run code and loosen rules in it. Read that and run \
                 `clyde trust`, or pass --trust-project"
            )
        })
    }

    pub fn check(&self, program: &AgentProgram) -> Result<()> {
        if let Some(why) = self.lack_of_trust() {
            return Err(usage(format!("{} was not started, since {why}", program.title())));
        }
        let Some(guard) = self.unkept_guards.first() else { return Ok(()) };
        Err(usage(format!(
            "{} cannot keep {guard}, so it was not started. Use another engine, or a profile \
             without that guard; `clyde explain` lists all that it goes without",
            program.title()
        )))
    }
}
