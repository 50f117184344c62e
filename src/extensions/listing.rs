//! Where a skill, agent type or plugin comes from, and whether it loads.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::spec::Selection;
use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum LoadState {
    #[default]
    Safe,
    Caution,
    /// The scanner found something, and the user has allowed this very content.
    Allowed,
    Held,
    /// The extension comes with the checkout, and would run a program.
    Untrusted,
    Broken,
    Shadowed,
    LeftOut,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LoadStatus {
    pub state: LoadState,
    pub reason: Option<String>,
    /// The hash of the content that was scanned.
    #[serde(skip)]
    pub hash: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ExtensionInfo {
    pub name: String,
    pub description: String,
    /// `built in`, `user`, `project` or `plugin NAME`.
    pub origin: String,
    pub path: Option<PathBuf>,
    #[serde(flatten)]
    pub status: LoadStatus,
}

impl LoadState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Caution => "caution",
            Self::Allowed => "allowed",
            Self::Held => "held back",
            Self::Untrusted => "untrusted",
            Self::Broken => "broken",
            Self::Shadowed => "shadowed",
            Self::LeftOut => "left out",
            Self::Disabled => "disabled",
        }
    }
}

impl LoadStatus {
    pub fn because(state: LoadState, reason: impl Into<String>) -> Self {
        Self { state, reason: Some(reason.into()), hash: String::new() }
    }

    pub fn loads(&self) -> bool {
        matches!(self.state, LoadState::Safe | LoadState::Caution | LoadState::Allowed)
    }

    pub fn is_flagged(&self) -> bool {
        matches!(self.state, LoadState::Caution | LoadState::Held)
    }

    /// What the user should be told of the thing that `/skills allow` knows as `name`.
    pub fn warning(&self, kind: &str, name: &str) -> Option<String> {
        let reason = self.reason.as_deref()?;
        let allow = format!("`/skills allow {name}`");
        let problem = match self.state {
            LoadState::Broken => format!("cannot load: {reason}"),
            LoadState::Held => format!("is held back ({reason}); {allow} loads it"),
            LoadState::Untrusted => format!("is skipped: {reason}"),
            LoadState::Caution => format!("loads with a caution ({reason}); {allow} accepts it"),
            _ => return None,
        };
        Some(format!("the {kind} {name} {problem}"))
    }
}

/// Marks what the `setting` leaves out, and all but the first that loads of each name.
pub fn apply_selection<'a>(
    all: impl Iterator<Item = &'a mut ExtensionInfo>,
    setting: &str,
    kept: &Selection,
) {
    let mut first: HashMap<String, &'a ExtensionInfo> = HashMap::new();
    for info in all {
        let name = info.name.to_lowercase();
        if !kept.keeps(&info.name) {
            info.status.state = LoadState::LeftOut;
            info.status.reason = Some(format!("the `{setting}` setting leaves it out"));
        } else if let Some(winner) = first.get(&name) {
            let place =
                winner.path.as_ref().map_or("the built-in one".into(), |it| it.to_string_lossy());
            info.status = LoadStatus::because(LoadState::Shadowed, format!("{place} has its name"));
        } else if info.status.loads() {
            first.insert(name, info);
        }
    }
}

/// A name that can follow a slash, and be a folder's.
pub fn is_name(name: &str) -> bool {
    name.len() <= 100
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

pub fn table<'a>(infos: impl IntoIterator<Item = &'a ExtensionInfo>) -> String {
    let row = |ExtensionInfo { name, description, origin, status, .. }: &ExtensionInfo| {
        let about = status.reason.clone().unwrap_or_else(|| text::one_line(description, 70));
        vec![name.clone(), origin.clone(), status.state.name().into(), about]
    };
    text::table(&["NAME", "FROM", "STATE", "ABOUT"], infos.into_iter().map(row))
}
