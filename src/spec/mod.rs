//! The settings schema, and the pure resolution of layers into one session spec.

mod error;
mod explain;
pub mod family;
mod hook;
mod normalise;
mod patch;
mod powers;
mod resolve;
mod respell;
mod schema;
mod selection;
mod settings;
mod spellings;
pub mod tree;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use error::SettingError;
pub use explain::{ExplainedRow, mask_secrets};
pub use hook::{Hook, HookDialect, HookKind, HookPoint, OnFailure, claude_event, hooks_from};
pub use normalise::{DECLARATION_KEYS, TEXT_FILES, TableKind, normalise};
pub use patch::SettingsPatch;
pub use powers::{Power, PowerBaseline};
pub use resolve::{Layer, NO_BYPASS, flatten, resolve, yield_to_profile};
pub use schema::json_schema;
use serde::Serialize;
pub use settings::*;
pub use spellings::switch;
pub use tree::ACCUMULATING;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LayerName {
    #[default]
    Default,
    User,
    Project,
    Local,
    Env,
    Profile,
    Session,
    Flag,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Origin {
    pub layer: LayerName,
    pub file: Option<PathBuf>,
    /// The profile or variable, where the layer and file do not say it all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl std::fmt::Display for Origin {
    /// `user (/home/me/.clyde/settings.toml)`, `profile strict`, `env CLYDE_MODEL`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{:?}", self.layer).to_lowercase())?;
        if let Some(detail) = &self.detail {
            // For these it is a remark, and for the others a name.
            let is_remark = matches!(self.layer, LayerName::User | LayerName::Session);
            write!(f, "{} {detail}", if is_remark { "," } else { "" })?;
        }
        self.file.as_ref().map_or(Ok(()), |file| write!(f, " ({})", file.display()))
    }
}

/// The detail of an origin in one of Claude Code's files.
pub const CLAUDE_CODE: &str = "Claude Code";

impl Origin {
    pub fn is_claude_code(&self) -> bool {
        self.detail.as_deref() == Some(CLAUDE_CODE) && self.layer < LayerName::Env
    }

    pub fn of(layer: LayerName) -> Self {
        Self { layer, file: None, detail: None }
    }

    pub fn in_file(layer: LayerName, file: impl Into<PathBuf>) -> Self {
        Self { layer, file: Some(file.into()), detail: None }
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SessionSpec {
    /// Merged and normalised: prompt files are read into the text keys, paths are absolute, and
    /// `permissionMode` has taken in `permissions.defaultMode`.
    pub settings: Settings,
    /// By dotted key, such as `model` or `sandbox.network`. Defaults are left out: see [`Self::origin`].
    pub origins: BTreeMap<String, Origin>,
    /// For a list that layers add to, the origin of each item.
    pub item_origins: BTreeMap<String, Vec<Origin>>,
    /// Every rule in force: the layers', those saved at prompts, and Claude Code's deny and ask.
    pub rules: Vec<Rule>,
    pub hooks: Vec<Hook>,
    pub model: ModelChoice,
    /// No layer names the model: it is only the one that the session was on.
    pub is_model_kept: bool,
    pub style: Option<Style>,
    /// Only for Claude Code as the engine, which reads a checkout's files by itself.
    pub untrusted_checkout: Option<Arc<UntrustedCheckout>>,
    /// Only for an ACP agent: a file of the checkout that it would load, and that lacks a yes.
    pub untrusted_agent_file: Option<PathBuf>,
}

/// A checkout whose files for Claude Code ask for more than the user has trusted.
#[derive(Debug)]
pub struct UntrustedCheckout {
    pub file: PathBuf,
    /// `clyde trust` knows every one of their keys.
    pub can_be_reviewed: bool,
    /// The part of them that can only stop something.
    pub guards: SessionSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ModelChoice {
    #[default]
    Automatic,
    Named(String),
    /// Claude Code's choice, which holds only where its provider has a key.
    Preferred(String),
    /// `--fast`: the small model of the provider of the model that it displaced.
    Small {
        displaced: Option<String>,
    },
}

/// The provider in name only, whose models are tiers of real ones.
pub const CARD_SHUFFLE: &str = "cardShuffle";

/// Whether this is one of Ollama's cloud models, which the local server only passes requests on to.
pub fn is_relayed(id: &str) -> bool {
    let id = id.trim_end().to_ascii_lowercase();
    id.ends_with(":cloud") || id.ends_with("-cloud")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Style {
    pub name: String,
    pub text: String,
    pub keep_coding_instructions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rule {
    pub verdict: Verdict,
    pub text: String,
    pub origin: Origin,
    /// What a pattern such as `Read(/x)` is relative to.
    #[serde(skip)]
    pub anchor: PathBuf,
}
