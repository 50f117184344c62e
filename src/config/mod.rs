//! Finding, parsing, trusting and editing the layers of settings.

mod agent_files;
mod claude;
mod document;
mod edit;
mod paths;
mod profiles;
mod rules;
mod session;
mod sources;
mod styles;
mod trust;
mod variables;

use std::path::PathBuf;

use anyhow::Result;
pub use claude::{Unsupported, claude_table, guard_rule, notices_of};
pub use document::SettingsDocument;
pub use edit::{append, edit, files_with, keep_out_of_git, start_file};
pub use paths::Paths;
pub use profiles::ProfileSummary;
pub use rules::{add_rules, remove_rule, save_rules};
use serde_json::Value;
pub use sources::{POD_VARIABLE, foreign};
use sources::{SettingsSource, SourceReader, SourceTarget, TargetIndex};
pub use trust::{CheckoutPowers, TrustItem, revoke_trust, trust, trust_digests};

use crate::spec::{self, Declaration, Layer, LayerName, SessionSpec, family};

/// What one launch adds to the files. Each layer is a JSON object in the settings schema, or null.
#[derive(Clone, Debug, Default)]
pub struct LaunchLayers {
    /// The session's name, under which it may be declared.
    pub name: Option<String>,
    /// The layer that the session has, or that a fork inherits.
    pub inherited: Value,
    /// What in `inherited` rests on the project's trust.
    pub checkout_powers: CheckoutPowers,
    /// Whether the session is being created, so that its declaration applies over `inherited`.
    pub is_new: bool,
    /// Joins the session's layer.
    pub saved: Value,
    /// The `flag` layer.
    pub this_run: Value,
    pub current_model: Option<CurrentModel>,
}

/// The model that a session is on. It beats every layer below `session`, except a profile that is
/// named anew and sets a model. Where the layers name it too, its origin stays theirs.
#[derive(Clone, Debug)]
pub struct CurrentModel {
    /// As `provider:model`.
    pub name: String,
    /// Spells the model of a spec in the same way, which only the providers can.
    pub name_in: fn(&SessionSpec, &Paths) -> Option<String>,
}

#[derive(Clone, Debug)]
pub struct ResolvedSpec {
    pub spec: SessionSpec,
    /// The session's own layer, to store.
    pub layer: Value,
    /// The powers in that layer which rest on trust, to store with it.
    pub checkout_powers: CheckoutPowers,
    pub warnings: Vec<String>,
    /// What Claude Code's files ask for and clyde cannot do.
    pub unsupported: Vec<Unsupported>,
    /// What the checkout asks for and did not get.
    pub untrusted: Vec<TrustItem>,
    /// Why a run with nobody to ask must fail instead of skipping what is untrusted.
    pub needs_trust: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SettingsScope {
    User,
    Project,
    Local,
}

impl SettingsScope {
    /// Lowest first.
    pub const ALL: [Self; 3] = [Self::User, Self::Project, Self::Local];
}

/// Every settings file, profile and variable that bears on this folder, read once.
#[derive(Clone, Debug)]
pub struct Config {
    paths: Paths,
    /// The tables of settings, lowest layer first, without what is untrusted.
    sources: Vec<SettingsSource>,
    source_index: TargetIndex,
    warnings: Vec<String>,
    unsupported: Vec<Unsupported>,
    requests: Vec<trust::TrustRequest>,
    request_index: TargetIndex,
    record: trust::TrustRecord,
    trust_project: bool,
}

impl Config {
    /// `trust_project` trusts the checkout for this run.
    pub fn load(paths: &Paths, trust_project: bool) -> Result<Self> {
        let (sources, warnings, unsupported) = Default::default();
        let mut reader = SourceReader { paths, sources, warnings, unsupported };
        reader.read_all()?;
        let SourceReader { mut sources, warnings, unsupported, .. } = reader;
        let variables = variables::layers(paths)?.into_iter();
        sources.extend(variables.map(|layer| SettingsSource {
            target: SourceTarget::Everything,
            layer,
            is_guard: false,
        }));
        sources.sort_by_key(|source| source.layer.origin.layer);
        let (record, requests) = (trust::read_record(paths)?, Vec::new());
        let paths = paths.clone();
        let mut config = Self {
            paths,
            source_index: TargetIndex::of(sources.iter().map(|it| &it.target)),
            sources,
            warnings,
            unsupported,
            requests,
            request_index: TargetIndex::default(),
            record,
            trust_project,
        };
        config.withhold_untrusted()?;
        Ok(config)
    }

    /// The spec of a session that is given nothing, for commands that launch none.
    pub fn base(&self) -> Result<SessionSpec> {
        Ok(self.resolve(&LaunchLayers::default())?.spec)
    }

    /// For a run that is under way, whose profile is settled.
    pub fn ignore_profile_variable(&mut self) {
        self.sources.retain(|SettingsSource { layer, .. }| {
            layer.origin.layer != LayerName::Env || layer.values.get("profile").is_none()
        });
        self.index();
    }

    /// Unknown keys and the like, in the files.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// `storeDir`, else clyde's home. It does not fail for a profile that has gone.
    pub fn store_dir(&self) -> PathBuf {
        profiles::last_text(&self.layers_for(&SourceTarget::Everything), "storeDir")
            .map_or_else(|| self.paths.clyde_home.clone(), PathBuf::from)
    }

    /// In the order in which they are declared. An untrusted `verify` is left out.
    pub fn declarations(&self) -> Vec<(String, Declaration)> {
        let declared = |(place, source): (usize, &SettingsSource)| {
            let SourceTarget::Session(name) = &source.target else { return None };
            let is_first = self.source_index.places(&source.target).first() == Some(&place);
            Some((name.clone(), is_first.then(|| self.declaration(name))??))
        };
        self.sources.iter().enumerate().filter_map(declared).collect()
    }

    pub fn declaration(&self, name: &str) -> Option<Declaration> {
        let parts = self.layers_for(&SourceTarget::Session(name.into()));
        // Each part was checked when its file was read.
        let whole = (!parts.is_empty()).then(|| spec::flatten(&parts).ok())??;
        Some(serde_json::from_value(whole).unwrap_or_default())
    }

    /// That of a session with this name and layer, which may be one of a family.
    pub fn declaration_of(&self, name: &str, layer: &Value) -> Option<Declaration> {
        self.declaration(family::family_of(name, layer).unwrap_or(name))
    }

    fn index(&mut self) {
        self.source_index = TargetIndex::of(self.sources.iter().map(|it| &it.target));
        self.request_index = TargetIndex::of(self.requests.iter().map(|it| &it.target));
    }

    fn sources_of(&self, target: &SourceTarget) -> impl Iterator<Item = &SettingsSource> {
        self.source_index.places(target).iter().map(|place| &self.sources[*place])
    }

    fn requests_of(&self, target: &SourceTarget) -> impl Iterator<Item = &trust::TrustRequest> {
        self.request_index.places(target).iter().map(|place| &self.requests[*place])
    }

    fn layers_for(&self, target: &SourceTarget) -> Vec<Layer> {
        self.layers_where(target, &|_| true)
    }
}
