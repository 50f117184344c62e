//! Deciding whether a call is allowed, denied or asked about, from the mode, the rules and what the
//! call would touch. Files are read only through [`Filesystem`].

mod access;
mod address;
mod caches;
mod command_pattern;
mod commands;
mod decision;
mod filesystem;
mod findings;
mod hook_scripts;
mod hosts;
mod installed;
mod judge;
mod midway;
mod path_pattern;
mod programs;
mod removals;
mod rule;
mod secrets;
mod shell;
mod suggestion;
mod touch;
mod trees;
mod wildcard;
mod word;
mod writes;
mod zones;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use address::ExpectedHosts;
pub use caches::{CACHES, CARGO_LOCKS, PackageCache, SHARED_CACHE};
pub use decision::{Decision, Grant, Obstacle};
pub use filesystem::{Filesystem, KernelLimits, Lookup, Removal, Skips, entry};
use hook_scripts::HookScripts;
pub use hook_scripts::PROJECT_VARIABLES;
use judge::Judge;
pub use programs::{PREFERENCES, is_ordinary_fetch, major_command};
pub use rule::shorter_tool_names;
use rule::{ParsedRule, RuleUse};
pub use secrets::{
    GPG_PROGRAMS, HomeSecret, OTHER_PROFILES, PRIVATE_DATA, SSH_PROGRAMS, home_secrets,
};
use serde_json::Value;
pub use suggestion::in_words;
pub use touch::{MidwayUse, Touch};
use zones::Zones;

use crate::config::Paths;
pub use crate::spec::Verdict;
use crate::spec::{Mode, Origin, Rule, SessionSpec};

/// No system opens a longer path, and resolving one takes time by the square of its length.
const MAX_PATH_BYTES: usize = 4096;

/// A call that touches nothing is allowed unless a rule names its tool.
#[derive(Clone, Copy, Debug)]
pub struct Action<'a> {
    pub tool: &'a str,
    pub input: &'a Value,
    pub touches: &'a [Touch],
}

#[derive(Clone, Debug)]
pub struct Policy {
    rules: Vec<ParsedRule>,
    unconfined: Vec<ParsedRule>,
    /// Checkpoints hold copies of guarded files, so reading them would get round every guard.
    checkpoints_guard: ParsedRule,
    zones: Zones,
    hook_scripts: Arc<HookScripts>,
    sandboxed: bool,
    has_network: bool,
    checkpoint_bytes: u64,
    bypass_disabled: bool,
    all_in_disabled: bool,
    /// Policies that must agree too, each in its own mode if it has one.
    limits: Vec<(Policy, Option<Mode>)>,
}

impl Policy {
    /// Fails on a rule that cannot be parsed, naming its origin.
    pub fn new(spec: &SessionSpec, paths: &Paths) -> anyhow::Result<Self> {
        let settings = &spec.settings;
        let origin = spec.origins.get("sandbox.unconfined").cloned().unwrap_or_default();
        let unconfined =
            settings.sandbox.unconfined.iter().map(|text| allowing(text, &origin, paths));
        let parse = |rule: Rule| ParsedRule::parse(rule, paths);
        let checkpoints = format!("Read({}/**)", path_pattern::spell(&paths.checkpoints(), paths));
        let checkpoints = allowing(&checkpoints, &Origin::default(), paths);
        let mut rules = Vec::new();
        for rule in &spec.rules {
            match parse(rule.clone()) {
                Ok(parsed) => rules.push(parsed),
                // Claude Code saves such rules at its prompts, and doing without only asks more.
                Err(_) if rule.verdict == Verdict::Allow && rule.origin.is_claude_code() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self {
            checkpoints_guard: parse(Rule { verdict: Verdict::Deny, ..checkpoints })?,
            rules,
            unconfined: unconfined.map(parse).collect::<Result<_, _>>()?,
            zones: Zones::new(paths, settings),
            hook_scripts: Arc::new(HookScripts::new(&spec.hooks)),
            sandboxed: settings.sandbox.enabled,
            has_network: settings.sandbox.network,
            // One snapshot may use half of the store.
            checkpoint_bytes: settings.checkpoints.max_megabytes.saturating_mul(1 << 19),
            bypass_disabled: settings.permissions.disable_bypass_permissions_mode,
            all_in_disabled: !settings.claude_code.auto_mode,
            limits: Vec::new(),
        })
    }

    /// This policy for a turn whose checkpoint has room for only this many more bytes.
    pub fn with_checkpoint_room(&self, bytes: u64) -> Self {
        Self { checkpoint_bytes: bytes.min(self.checkpoint_bytes), ..self.clone() }
    }

    pub fn decide(&self, mode: Mode, action: Action<'_>, disk: &dyn Filesystem) -> Decision {
        let forbidden = (mode == Mode::BypassPermissions && self.bypass_disabled)
            || (mode == Mode::AllIn && self.all_in_disabled);
        let findings = Judge::new(self, disk).examine(action);
        let own = findings.conclude(if forbidden { Mode::Default } else { mode });
        self.limits.iter().fold(own, |decision, (limit, own_mode)| {
            decision.stricter(limit.decide(own_mode.unwrap_or(mode), action, disk))
        })
    }

    /// Whether a deny or ask rule matches the call or might, whatever else stands in its way.
    pub fn is_guarded(&self, action: Action<'_>, disk: &dyn Filesystem) -> bool {
        Judge::new(self, disk).examine(action).name_a_rule()
    }

    /// The policy of a sub-agent with a profile: both decide, and the stricter decision wins.
    /// `mode` is the one that the profile names, if any.
    pub fn narrowed(&self, other: &Policy, mode: Option<Mode>) -> Policy {
        let mut narrowed = self.clone();
        let mut limit = other.clone();
        limit.zones.inherit_opened(&self.zones);
        narrowed.limits.push((limit, mode));
        narrowed
    }

    /// Takes in a yes: its paths always, and its rules if they are to last for the session.
    pub fn grant(&mut self, grant: &Grant, with_rules: bool) {
        self.zones.open(&grant.readable, &grant.writable);
        self.zones.hosts.extend_from_slice(&grant.hosts);
        if with_rules {
            let paths = &self.zones.paths;
            let origin = Origin {
                layer: crate::spec::LayerName::Session,
                file: None,
                detail: Some("allowed at a prompt".into()),
            };
            let parse = |text: &String| ParsedRule::parse(allowing(text, &origin, paths), paths);
            self.rules.extend(grant.rules.iter().flat_map(parse));
            self.unconfined.extend(grant.unconfined_rules.iter().flat_map(parse));
            let origin = Origin { detail: Some("added with a yes".into()), ..origin.clone() };
            for (verdict, texts) in [(Verdict::Deny, &grant.deny), (Verdict::Ask, &grant.ask)] {
                let rules =
                    texts.iter().map(|text| Rule { verdict, ..allowing(text, &origin, paths) });
                self.rules.extend(rules.flat_map(|rule| ParsedRule::parse(rule, paths)));
            }
        }
        for (limit, _) in &mut self.limits {
            limit.grant(grant, with_rules);
        }
    }

    /// Whether a search must leave this resolved path out: it is a secret, or a rule guards it.
    pub fn hides(&self, path: &Path) -> bool {
        self.guard_on(path, RuleUse::Read).is_some()
            || self.keeps_secret(path, RuleUse::Read)
            || self.limits.iter().any(|(limit, _)| limit.hides(path))
    }

    /// The texts of the deny and ask rules. While they stay the same, no further path becomes hidden.
    pub fn guard_texts(&self) -> Vec<String> {
        let of_limits = self.limits.iter().flat_map(|(limit, _)| limit.guard_texts());
        self.guards().map(|rule| rule.source.text.clone()).chain(of_limits).collect()
    }

    /// Like [`Self::hides`], but also looks for credentials inside a personal file that no list or
    /// rule names.
    pub fn hides_file(&self, path: &Path, disk: &dyn Filesystem) -> bool {
        self.hides(path)
            || (self.is_unlisted_secret(path, disk)
                && self.rule_naming(path, RuleUse::Read).is_none())
    }

    /// Whether it is in the home folder, and in none that the session works in.
    pub fn is_personal(&self, path: &Path) -> bool {
        self.zones.is_personal(path)
    }

    fn is_unlisted_secret(&self, path: &Path, disk: &dyn Filesystem) -> bool {
        self.is_personal(path) && disk.holds_credentials(path, &self.zones.paths.home)
    }

    /// A rule for the whole home folder does not mean its secrets.
    fn rule_naming(&self, path: &Path, usage: RuleUse) -> Option<&ParsedRule> {
        let any_file = self.zones.paths.home.join("any");
        self.rules_of(Verdict::Allow)
            .find(|rule| rule.covers_path(path, usage) && !rule.covers_path(&any_file, usage))
    }

    /// Whether an allow rule such as `Secret(NAME)` lets the model see the secrets of this name.
    pub fn shows_secret(&self, name: &str) -> bool {
        let action =
            Action { tool: "Secret", input: &serde_json::json!({"name": name}), touches: &[] };
        self.rules_of(Verdict::Allow).any(|rule| rule.covers_call(action))
            && !self.guards().any(|rule| rule.covers_call(action))
            && self.limits.iter().all(|(limit, _)| limit.shows_secret(name))
    }

    /// Whether a rule denies the whole tool.
    pub fn denies_tool(&self, tool: &str) -> bool {
        self.rules_of(Verdict::Deny).any(|rule| rule.covers_tool(tool))
            || self.limits.iter().any(|(limit, _)| limit.denies_tool(tool))
    }

    /// The project, the extra directories, and the paths that a yes has opened for writing. A
    /// project that is the home or root folder is left out.
    pub fn writable_roots(&self) -> Vec<PathBuf> {
        self.limits.iter().fold(self.zones.writable_roots(), |roots, (limit, _)| {
            zones::overlap(&roots, &limit.writable_roots())
        })
    }

    /// This policy with more allow rules. A rule that cannot be parsed allows nothing.
    pub fn with_allowed(&self, rules: &[String], origin: &Origin) -> Self {
        let rules = rules.iter().map(|text| allowing(text, origin, &self.zones.paths));
        self.with_rules(&Vec::from_iter(rules))
    }

    pub fn with_rules(&self, rules: &[Rule]) -> Self {
        let mut policy = self.clone();
        policy
            .rules
            .extend(rules.iter().flat_map(|it| ParsedRule::parse(it.clone(), &self.zones.paths)));
        policy
    }

    /// This policy for a session in which exactly these hooks may run.
    pub fn with_hooks(&self, hooks: &[crate::spec::Hook]) -> Self {
        Self { hook_scripts: Arc::new(HookScripts::new(hooks)), ..self.clone() }
    }

    /// The files that hooks run. Hooks are not confined, so these count as settings.
    pub fn hook_scripts(&self, disk: &dyn Filesystem) -> &[PathBuf] {
        self.hook_scripts.get(&self.zones.paths, disk)
    }

    /// The rules that can never match, each with the cause.
    pub fn idle_rules(&self) -> impl Iterator<Item = (&Rule, &'static str)> {
        self.rules.iter().filter_map(|rule| Some((&rule.source, rule.idle?)))
    }

    /// A line for each rule that seems to be misspelt. A plugin's tool may have any name, so
    /// such a rule is kept.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.rules.iter().filter_map(|rule| {
            if rule.command().is_some() && rule.source.text.contains(":* ") {
                let rule = findings::describe(&rule.source);
                return Some(format!(
                    "{rule} has `:*` before its end, where it matches only a colon; write a space for the colon"
                ));
            }
            let (meant, rule) = (rule.meant_tool()?, findings::describe(&rule.source));
            Some(format!("{rule} names no built-in tool; did you mean {meant}?"))
        })
    }

    fn rules_of(&self, verdict: Verdict) -> impl Iterator<Item = &ParsedRule> {
        self.rules.iter().filter(move |rule| rule.source.verdict == verdict && rule.idle.is_none())
    }

    /// The deny rules, then the ask rules.
    fn guards(&self) -> impl Iterator<Item = &ParsedRule> {
        self.rules_of(Verdict::Deny).chain(self.rules_of(Verdict::Ask))
    }

    fn guard_on(&self, path: &Path, usage: RuleUse) -> Option<&ParsedRule> {
        self.guards().chain([&self.checkpoints_guard]).find(|rule| rule.covers_path(path, usage))
    }

    /// A secret stays one unless an allow rule names it: `Read(**)` does not open `.env`.
    fn keeps_secret(&self, path: &Path, usage: RuleUse) -> bool {
        let opens = |rule: &ParsedRule| rule.names_secret() && rule.covers_path(path, usage);
        secrets::is_secret(path, &self.zones.paths.clyde_home)
            && !self.rules_of(Verdict::Allow).any(opens)
    }
}

fn allowing(text: &str, origin: &Origin, paths: &Paths) -> Rule {
    let anchor = paths.project.root.clone();
    Rule { verdict: Verdict::Allow, text: text.to_owned(), origin: origin.clone(), anchor }
}
