//! What a checkout asks for, and the record of what the user has said yes to.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::claude::{claude_code_in, is_read};
use super::document::SettingsDocument;
use super::profiles::{is_preset, last_text};
use super::sources::{SettingsSource, SourceTarget, is_checkouts};
use super::{Config, Paths, edit};
use crate::files;
use crate::spec::{
    self, ClaudeCodeSettings, Layer, Origin, Power, PowerBaseline, Settings, UntrustedCheckout,
    tree,
};

const RECORD: &str = "trust.json";

/// The kind of item whose loss would take a guard away.
const GUARD_HOOK: &str = "PreToolUse hook";

const SHADOW: &str = "profile that shadows yours or a preset";

/// A fork has its parent's powers. The item is asked for only where the parent has some.
pub(super) const PARENT: &str = "fork of a session, with its permissions";

/// One thing that a checkout may have only after a yes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TrustItem {
    pub file: PathBuf,
    /// What it is, such as `hook` or `MCP server`.
    pub kind: String,
    /// Its exact content, as the user is shown it.
    pub content: String,
}

impl TrustItem {
    /// Its event, if it is a hook that guards something.
    pub fn guarded_event(&self) -> Option<spec::HookPoint> {
        let is_for = |point: &_| self.content.contains(&format!("\"event\":\"{point:?}\""));
        spec::HookPoint::GUARDS.into_iter().find(is_for).filter(|_| self.kind.ends_with("hook"))
    }

    /// Its `NAME@MARKETPLACE`, if it enables one of Claude Code's plugins.
    pub fn enabled_plugin(&self) -> Option<&str> {
        self.content.strip_prefix("claudeCode.plugins.")?.strip_suffix(" = true")
    }

    /// The file is left out, so that a yes holds in the project's worktrees too.
    pub(super) fn digest(&self) -> String {
        blake3::hash(format!("{}\0{}", self.kind, self.content).as_bytes()).to_string()
    }
}

#[derive(Clone, Debug)]
pub(super) struct TrustRequest {
    pub target: SourceTarget,
    pub item: TrustItem,
    /// The key and value, as they are in the subject's own table.
    setting: (String, Value),
    pub granted: bool,
    pub origin: Origin,
    pub is_guard: bool,
}

/// The powers in a session's layer that a checkout gave it: for the digest of each, that of the
/// item whose yes it rests on. They go with the layer, to forks and under any name.
pub type CheckoutPowers = BTreeMap<String, String>;

fn digest_of_power(key: &str, value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    blake3::hash(format!("{key}\0{value}").as_bytes()).to_string()
}

/// The kind of each trusted item, by its digest. The content itself may be a secret.
pub type TrustRecord = BTreeMap<String, String>;

pub(super) fn read_record(paths: &Paths) -> Result<TrustRecord> {
    let record = SettingsDocument::read(&paths.project_record(RECORD))?;
    let items = tree::entries(record.as_ref().and_then(|record| record.value.get("items")));
    Ok(items.filter_map(|(digest, kind)| Some((digest.clone(), kind.as_str()?.into()))).collect())
}

/// Records a yes for these items in this project.
pub fn trust(paths: &Paths, items: &[TrustItem]) -> Result<()> {
    trust_digests(paths, items.iter().map(|item| (item.digest(), item.kind.clone())).collect())
}

/// Records a yes for items that are known only by their digests.
pub fn trust_digests(paths: &Paths, items: TrustRecord) -> Result<()> {
    edit::update_record(&paths.project_record(RECORD), |record| {
        tree::put(record, "project", paths.project.main.to_string_lossy().into());
        for (digest, kind) in &items {
            tree::insert(record, &["items", digest], kind.as_str().into());
        }
    })
}

/// Takes back every yes in this project, and returns how many there were.
pub fn revoke_trust(paths: &Paths) -> Result<usize> {
    let path = paths.project_record(RECORD);
    // A damaged record is the more reason to drop it.
    let count = read_record(paths).map_or(0, |record| record.len());
    if path.exists() {
        std::fs::remove_file(path)?;
    }
    Ok(count)
}

impl Paths {
    /// Where a file really is, unless it is an ordinary file of the project. A hidden one, such as
    /// `.env` or git's configuration, may hold secrets.
    pub(super) fn guarded_file(&self, path: &Path) -> Option<String> {
        let real = files::resolve(path);
        let is_hidden = |part: &std::ffi::OsStr| {
            part.as_encoded_bytes().starts_with(b".")
                && ![".clyde", ".claude", ".github"].iter().any(|shared| part == *shared)
        };
        let inside =
            real.strip_prefix(&self.project.root).is_ok_and(|path| !path.iter().any(is_hidden));
        (!inside || real.starts_with(&self.clyde_home)).then(|| real.to_string_lossy().into_owned())
    }
}

impl Config {
    pub fn trust_record(&self) -> &TrustRecord {
        &self.record
    }

    pub fn is_trusted(&self, item: &TrustItem) -> bool {
        self.trust_project || self.record.contains_key(&item.digest())
    }

    /// All that the checkout's settings ask for, trusted or not, in every profile and declaration.
    pub fn trust_items(&self) -> Vec<TrustItem> {
        let styles = self.style_files().into_iter().filter_map(|(.., item)| item);
        self.requests.iter().map(|request| request.item.clone()).chain(styles).collect()
    }

    pub fn untrusted_items(&self) -> Vec<TrustItem> {
        self.trust_items().into_iter().filter(|item| !self.is_trusted(item)).collect()
    }

    /// Judges the files that `reading` leaves to Claude Code.
    pub(super) fn untrusted_checkout(
        &self,
        reading: &ClaudeCodeSettings,
    ) -> Result<Option<UntrustedCheckout>> {
        let is_its = |origin: &Origin| is_checkouts(origin) && !is_read(reading, origin, true);
        let unknown = self.unsupported.iter().map(|it| &it.origin).find(|it| is_its(it));
        let refused = self.requests.iter().filter(|it| !it.granted).map(|it| &it.origin);
        let first = unknown.into_iter().chain(refused).find(|it| is_its(it));
        let Some(origin) = first.filter(|_| !self.trust_project) else { return Ok(None) };
        let is_guard = |it: &SettingsSource| it.is_guard && is_its(&it.layer.origin);
        Ok(Some(UntrustedCheckout {
            file: origin.file.clone().unwrap_or_default(),
            can_be_reviewed: unknown.is_none(),
            guards: spec::resolve(&self.layers_where(&SourceTarget::Everything, &is_guard))?,
        }))
    }

    /// Splits a layer from elsewhere, such as an imported session's, into what it may have freely
    /// and a line for each thing that needs a yes.
    pub fn without_powers(&self, layer: &Value) -> Result<(Value, Vec<String>)> {
        let mut layer = self.given(layer, spec::LayerName::Session, &mut Vec::new())?;
        let mut withheld = Vec::new();
        self.withhold(&mut layer.values, &mut |power| {
            withheld.push(format!("{}: {} = {}", power.kind, power.key, power.value));
            false
        })?;
        Ok((layer.values, withheld))
    }

    /// Adds what a new session gets from its declaration, and from the parent that it names.
    pub(super) fn add_checkout_powers(
        &self,
        checkout_powers: &mut CheckoutPowers,
        session: &str,
        inherited: &Layer,
    ) -> Result<()> {
        let target = SourceTarget::Session(session.into());
        for request in self.requests_of(&target).filter(|it| it.granted) {
            let (key, value) = &request.setting;
            if request.item.kind == PARENT {
                for power in self.powers_in(inherited)? {
                    checkout_powers.entry(power).or_insert_with(|| request.item.digest());
                }
            } else {
                checkout_powers.insert(digest_of_power(key, value), request.item.digest());
            }
        }
        Ok(())
    }

    /// The digest of each power in a layer.
    pub(super) fn powers_in(&self, layer: &Layer) -> Result<Vec<String>> {
        let mut powers = Vec::new();
        self.withhold(&mut layer.values.clone(), &mut |power| {
            powers.push(digest_of_power(&power.key, &power.value));
            true
        })?;
        Ok(powers)
    }

    /// Takes out of a stored layer what it was given on a yes that no longer holds, or held for
    /// one run. Returns the digests of the items that lack a yes.
    pub(super) fn withhold_lapsed(
        &self,
        stored: &mut Layer,
        checkout_powers: &CheckoutPowers,
    ) -> Result<Vec<String>> {
        let has_lapsed = |item: &&String| !self.trust_project && !self.record.contains_key(*item);
        let mut lapsed = Vec::new();
        if checkout_powers.values().any(|item| has_lapsed(&item)) {
            self.withhold(&mut stored.values, &mut |power| {
                let item = checkout_powers.get(&digest_of_power(&power.key, &power.value));
                let item = item.filter(has_lapsed);
                lapsed.extend(item.cloned());
                item.is_none()
            })?;
        }
        Ok(lapsed)
    }

    /// Takes out of the checkout's sources all that has not been trusted.
    pub(super) fn withhold_untrusted(&mut self) -> Result<()> {
        if !self.sources.iter().any(SettingsSource::is_from_checkout) {
            return Ok(());
        }
        let mut sources = self.sources.clone();
        let mut requests = Vec::new();
        self.with_baseline(|baseline| {
            sources.retain_mut(|source| {
                !source.is_from_checkout() || self.withhold_from(source, baseline, &mut requests)
            });
        })?;
        (self.sources, self.requests) = (sources, requests);
        self.index();
        Ok(())
    }

    /// Returns whether what is left of the source may be used.
    fn withhold_from(
        &self,
        source: &mut SettingsSource,
        baseline: &PowerBaseline<'_>,
        requests: &mut Vec<TrustRequest>,
    ) -> bool {
        let SettingsSource { target, layer: Layer { values, origin, .. }, is_guard } = source;
        let prefix = match &*target {
            SourceTarget::Everything => String::new(),
            SourceTarget::Profile(name) => format!("profiles.{name}."),
            SourceTarget::Session(name) => format!("sessions.{name}."),
        };
        let mut request = |kind: &str, key: &str, value: &Value| {
            let mut value = value.clone();
            value.sort_all_objects();
            // Paths have been made absolute, and a yes must hold in the project's worktrees too.
            let root = format!("\"{}/", self.paths.project.root.display());
            let content = format!("{} = {value}", format!("{prefix}{key}").trim_end_matches('.'));
            let has_paths = ["file", "extra directory", "sandbox change", SHADOW].contains(&kind);
            let content = if has_paths { content.replace(&root, "\"./") } else { content };
            let file = origin.file.clone().unwrap_or_default();
            let item = TrustItem { file, kind: kind.into(), content };
            let granted = self.is_trusted(&item);
            let (target, setting, origin) = (target.clone(), (key.into(), value), origin.clone());
            requests.push(TrustRequest {
                target,
                item,
                setting,
                granted,
                origin,
                is_guard: *is_guard,
            });
            granted
        };
        let usable = !self.shadows(target) || request(SHADOW, "", values);
        if let Some(parent) = values.get("from") {
            request(PARENT, "from", parent);
        }
        baseline.withhold(values, &mut |Power { kind, key, value }| {
            let guards = key == "hooks" && value["event"] == json!(spec::HookPoint::PreToolUse);
            request(if guards { GUARD_HOOK } else { kind }, &key, &value)
        });
        usable
    }

    fn shadows(&self, target: &SourceTarget) -> bool {
        let SourceTarget::Profile(name) = target else { return false };
        self.is_own_profile(name)
    }

    fn is_own_profile(&self, name: &str) -> bool {
        let target = SourceTarget::Profile(name.into());
        is_preset(name) || self.sources_of(&target).any(|own| !own.is_from_checkout())
    }

    fn withhold(&self, layer: &mut Value, granted: &mut dyn FnMut(Power) -> bool) -> Result<()> {
        self.with_baseline(|baseline| baseline.withhold(layer, granted))
    }

    fn with_baseline(&self, work: impl FnOnce(&PowerBaseline<'_>)) -> Result<()> {
        let is_own = |source: &SettingsSource| !source.is_from_checkout();
        let reading = claude_code_in(&self.layers_where(&SourceTarget::Everything, &is_own));
        let mut layers = self.layers_read(&reading, &is_own);
        let profile =
            last_text(&layers, "profile").and_then(|name| self.chain(&name, &is_own).ok());
        layers.extend(profile.into_iter().flatten());
        let own: Settings = spec::resolve(&layers)?.settings;

        let guarded_file = |path: &str| self.paths.guarded_file(path.as_ref());
        // A checkout's own profiles are checked where they are defined.
        let gives_power = |name: &str| {
            let plain = PowerBaseline::new(&own, &guarded_file, &|_| false);
            let mut gives_power = false;
            for mut layer in self.chain(name, &is_own).unwrap_or_default() {
                plain.withhold(&mut layer.values, &mut |_| {
                    gives_power = true;
                    true
                });
            }
            gives_power
        };
        let known = RefCell::new(HashMap::new());
        let guarded_profile = |name: &str| {
            let judge = || self.is_own_profile(name) && gives_power(name);
            *known.borrow_mut().entry(name.to_owned()).or_insert_with(judge)
        };
        work(&PowerBaseline::new(&own, &guarded_file, &guarded_profile));
        Ok(())
    }

    /// A hook that is new while a trusted one has gone is taken to be that one, changed.
    pub(super) fn changed_guard<'a>(&self, untrusted: &'a [TrustItem]) -> Option<&'a TrustItem> {
        let new = untrusted.iter().find(|item| item.kind == GUARD_HOOK)?;
        let present: HashSet<_> =
            self.requests.iter().map(|request| request.item.digest()).collect();
        let has_gone =
            |(digest, kind): (&String, &String)| kind == GUARD_HOOK && !present.contains(digest);
        self.record.iter().any(has_gone).then_some(new)
    }
}
