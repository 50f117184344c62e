//! Which settings give power, and so wait for trust when a checkout brings them.

use serde_json::{Value, json};

use super::respell::{ALIASES, FAST_MODEL};
use super::{CARD_SHUFFLE, Mode, Selection, Settings, is_relayed, tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PowerGuard {
    Free,
    Always,
    /// Each item of the list, or entry of the table, is trusted by itself.
    Each,
    /// This value needs no trust, and nor does the one that the user has set.
    Unless(bool),
    /// A value needs no trust unless the user has chosen another.
    OtherChoice,
    LooserMode,
    HigherLimit,
    WiderSelection,
    OtherProvider,
    /// A model's prices, since a low one lifts `maxCost`. Its other facts are free.
    Prices,
    /// Only the caller can tell: it depends on the disk.
    File,
    Profile,
}

use PowerGuard::*;

/// A key, when it needs trust, and what to call it. A key that is not here always needs trust.
pub(super) const GUARDS: &[(&str, PowerGuard, &str)] = &[
    ("profile", Profile, "choice of profile"),
    ("extends", Profile, "choice of profile"),
    ("model", OtherProvider, "model of another provider"),
    ("fallbackModels", OtherProvider, "model of another provider"),
    ("engine", Always, "choice of engine"),
    ("fallbackEngines", Always, "choice of engine"),
    ("engines", Each, "engine"),
    ("providers", Each, "provider"),
    ("providerEnv", Each, "provider variable"),
    ("models", Prices, "price, by which maxCost counts"),
    ("permissionMode", LooserMode, "permission mode"),
    ("permissions.allow", Each, "allow rule"),
    ("permissions.additionalDirectories", Each, "extra directory"),
    ("sandbox.enabled", Unless(true), "sandbox change"),
    ("sandbox.network", Unless(false), "sandbox change"),
    ("sandbox.writable", Each, "sandbox change"),
    ("sandbox.unconfined", Each, "sandbox change"),
    ("env", Each, "variable"),
    ("statusLine", Always, "command"),
    ("terminal.keys", Each, "key"),
    ("agentTypes", Each, "agent type"),
    ("pluginDirs", Each, "plugin"),
    ("claudeCode.plugins", Each, "plugin"),
    ("claudeCode.autoMemory", Unless(false), "setting"),
    ("claudeCode.autoMode", Unless(false), "setting"),
    ("claudeCode.skillCommands", Unless(false), "setting"),
    ("agent", OtherChoice, "choice of agent type"),
    ("passEnv", Each, "provider key"),
    ("hooks", Each, "hook"),
    ("mcpServers", Each, "MCP server"),
    ("verify", Always, "command"),
    ("each.command", Always, "command"),
    ("worktrees.setup", Always, "command"),
    ("checks.commands", Each, "command"),
    ("checks.enabled", Unless(false), "setting"),
    ("session.trace", Unless(false), "setting"),
    ("noUpdateCheck", Unless(true), "setting"),
    ("appendSystemPromptFile", File, "file"),
    ("replaceSystemPromptFile", File, "file"),
    ("outputStyleFile", File, "file"),
    ("tools", WiderSelection, "wider selection"),
    ("skills", WiderSelection, "wider selection"),
    ("agents", WiderSelection, "wider selection"),
    ("plugins", WiderSelection, "wider selection"),
    ("mcp", WiderSelection, "wider selection"),
    ("maxTurns", HigherLimit, "higher limit"),
    ("maxCost", HigherLimit, "higher limit"),
    ("timeLimit", HigherLimit, "higher limit"),
    ("data.timeoutSeconds", HigherLimit, "higher limit"),
    ("data.maxMegabytes", HigherLimit, "higher limit"),
];

/// Where requests go when the user names no model and has its key. Without the key, naming it
/// sends nothing anywhere.
const FIRST_PROVIDER: &str = "anthropic";

const FREE: &[&str] = &[
    "permissions.deny",
    "permissions.ask",
    "permissions.disableBypassPermissionsMode",
    "claudeCode.disabledSkills",
    "claudeCode.userOnlySkills",
    "claudeCode.deniedServers",
    "effort",
    "fast",
    "outputStyle",
    "appendSystemPrompt",
    "replaceSystemPrompt",
    "context",
    "failOnDenied",
    "background",
    "session.autoCompact",
    "worktrees.base",
    "worktrees.branch",
    "worktrees.copy",
    "map",
    "terminal.hideReasoning",
    "terminal.quiet",
    "terminal.plain",
    "terminal.vim",
    "description",
    "from",
    "prompt",
    "worktree",
    "attempts",
    "each.glob",
    "after",
];

/// `None` for a table whose keys differ.
pub(super) fn guard_of(key: &str) -> Option<(PowerGuard, &'static str)> {
    let is_inside = |known: &str| known.strip_prefix(key).is_some_and(|rest| rest.starts_with('.'));
    match GUARDS.iter().find(|guard| guard.0 == key) {
        Some(&(_, guard, kind)) => Some((guard, kind)),
        None if FREE.contains(&key) => Some((Free, "")),
        None if GUARDS.iter().any(|guard| is_inside(guard.0)) => None,
        None => Some((Always, "setting")),
    }
}

/// One thing that a layer may have only after a yes.
#[derive(Clone, Debug, PartialEq)]
pub struct Power {
    pub kind: &'static str,
    pub key: String,
    pub value: Value,
}

/// What "loosens" is measured against.
pub struct PowerBaseline<'a> {
    own: Value,
    /// Where a file really is, if a checkout may not name it freely.
    guarded_file: &'a dyn Fn(&str) -> Option<String>,
    /// Whether choosing this profile gives power.
    guarded_profile: &'a dyn Fn(&str) -> bool,
}

impl<'a> PowerBaseline<'a> {
    /// `own` is what the user has without the checkout.
    pub fn new(
        own: &Settings,
        guarded_file: &'a dyn Fn(&str) -> Option<String>,
        guarded_profile: &'a dyn Fn(&str) -> bool,
    ) -> Self {
        Self { own: json!(own), guarded_file, guarded_profile }
    }

    /// Removes from a normalised layer each power that `granted` refuses.
    pub fn withhold(&self, layer: &mut Value, granted: &mut dyn FnMut(Power) -> bool) {
        self.withhold_below(layer, "", granted);
    }

    fn withhold_below(
        &self,
        table: &mut Value,
        prefix: &str,
        granted: &mut dyn FnMut(Power) -> bool,
    ) {
        // That model only stands for the small one of whichever provider is in use.
        let is_fast = table["fast"] == true && table["model"] == FAST_MODEL;
        let Value::Object(table) = table else { return };
        table.retain(|name, value| {
            let key = format!("{prefix}{name}");
            let Some((guard, kind)) = guard_of(&key) else {
                self.withhold_below(value, &format!("{key}."), granted);
                return true;
            };
            let mut ask =
                |key: String, value: &Value| granted(Power { kind, key, value: value.clone() });
            match (guard, value) {
                _ if is_fast && key == "model" => true,
                (Each, Value::Array(items)) => {
                    items.retain(|item| ask(key.clone(), item));
                    !items.is_empty()
                }
                (Each, Value::Object(named)) => {
                    let only_disables = json!({"disabled": true});
                    named.retain(|name, it| {
                        *it == only_disables || ask(format!("{key}.{name}"), it)
                    });
                    true
                }
                (Prices, Value::Object(models)) => {
                    models.retain(|model, facts| {
                        let Value::Object(facts) = facts else { return true };
                        facts.retain(|name, it| {
                            !(name.ends_with("Price") || name == "sameAs")
                                || ask(format!("{key}.{model}.{name}"), it)
                        });
                        !facts.is_empty()
                    });
                    true
                }
                (File, Value::String(path)) => {
                    (self.guarded_file)(path).is_none_or(|real| ask(key, &real.into()))
                }
                (guard, value) => !self.loosens(guard, &key, value) || ask(key, value),
            }
        });
    }

    fn loosens(&self, guard: PowerGuard, key: &str, value: &Value) -> bool {
        let own = tree::get(&self.own, key).unwrap_or(&Value::Null);
        let names = || match value {
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
            one => Vec::from_iter(one.as_str()),
        };
        match guard {
            Free => false,
            Always | Each | Prices | File => true,
            Unless(safe) => *value != safe && value != own,
            OtherChoice => !own.is_null() && value != own,
            LooserMode => {
                let mode = |value: &Value| value.as_str()?.parse::<Mode>().ok();
                mode(value).zip(mode(own)).is_none_or(|(new, own)| new.is_looser_than(own))
            }
            HigherLimit => own.is_number() && value.as_f64() > own.as_f64(),
            WiderSelection => {
                let own: Selection = serde_json::from_value(own.clone()).unwrap_or_default();
                !names().iter().all(|name| own.keeps(name))
            }
            OtherProvider => {
                let own = self.own["model"].as_str().map_or(FIRST_PROVIDER, provider);
                names().iter().any(|name| provider(name) != own)
            }
            Profile => {
                let displaces = key == "profile" && own.is_string();
                value != own && (displaces || names().into_iter().any(self.guarded_profile))
            }
        }
    }
}

/// A name that does not say where its requests end up counts as a provider of its own.
fn provider(model: &str) -> &str {
    match model.split_once(':') {
        Some((provider, id)) if provider.eq_ignore_ascii_case(CARD_SHUFFLE) || is_relayed(id) => {
            model
        }
        Some((provider, _)) => provider,
        None if ALIASES.contains(&model) || model.starts_with("claude-") => "anthropic",
        None => model,
    }
}
