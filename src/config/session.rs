//! Stacks the layers of one launch: the files, a profile, the session's own, and the flags.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::claude::{claude_code_in, is_read};
use super::profiles::last_text;
use super::sources::{SettingsSource, SourceTarget};
use super::trust::{PARENT, TrustRequest};
use super::{Config, CurrentModel, LaunchLayers, ResolvedSpec, TrustItem, Unsupported};
use crate::error::usage;
use crate::spec::{
    self, ClaudeCodeSettings, DECLARATION_KEYS, HookPoint, Layer, LayerName, Mode, ModelChoice,
    NO_BYPASS, Origin, SessionSpec, TEXT_FILES, TableKind, family, tree,
};
use crate::text;

impl Config {
    pub fn resolve(&self, launch: &LaunchLayers) -> Result<ResolvedSpec> {
        let mut warnings = self.warnings.clone();
        // The session whose declaration bears on this launch.
        let declared_as = launch.name.as_deref().map(|name| {
            let layers = [&launch.saved, &launch.inherited];
            layers.into_iter().find_map(|it| family::family_of(name, it)).unwrap_or(name).to_owned()
        });
        let session = declared_as.as_ref().filter(|_| launch.is_new);
        let mut inherited = self.given(&launch.inherited, LayerName::Session, &mut warnings)?;
        let lost_powers = self.limit_inheritance(&mut inherited, session)?;
        let saved = self.given(&launch.saved, LayerName::Session, &mut warnings)?;
        let this_run = self.given(&launch.this_run, LayerName::Flag, &mut warnings)?;
        let declared = declared_as.as_deref().map(|name| self.declared(name, launch.is_new));
        let declared = declared.transpose()?.unwrap_or_default();
        let asked_modes = [&saved, &this_run].map(|it| it.values["permissionMode"].clone());
        let named_anew = last_text(declared.iter().chain([&saved, &this_run]), "profile");

        let files = self.layers_for(&SourceTarget::Everything);
        let default_profile = files.iter().rfind(|layer| layer.values.get("profile").is_some());
        let user_chose =
            |layer: &Layer| matches!(layer.origin.layer, LayerName::User | LayerName::Env);
        let named_by_user = named_anew.is_some()
            || (inherited.values.get("profile").is_none()
                && default_profile.is_some_and(user_chose));
        let default_profile = last_text(default_profile, "profile");

        let mut checkout_powers = launch.checkout_powers.clone();
        if let Some(name) = session {
            self.add_checkout_powers(&mut checkout_powers, name, &inherited)?;
        }
        if !checkout_powers.is_empty() {
            // A power that the user gives directly does not depend on the checkout's trust.
            let given = self.powers_in(&saved)?;
            checkout_powers.retain(|power, _| !given.contains(power));
        }

        let mut own = vec![inherited];
        for layer in declared.into_iter().chain([saved]) {
            self.stack(&mut own, layer)?;
        }
        let mut stored = spec::flatten(&own)?;
        if let (None, Some(name)) = (stored.get("profile"), &default_profile) {
            stored["profile"] = name.as_str().into();
        }
        let lapsed =
            own.first_mut().map(|inherited| self.withhold_lapsed(inherited, &checkout_powers));
        let lapsed = lapsed.transpose()?.unwrap_or_default();
        if lapsed.iter().any(|item| self.requests.iter().all(|it| it.item.digest() != *item)) {
            let warning = "the session goes without settings that the project no longer declares \
                           and that you do not trust";
            warnings.push(warning.into());
        }
        self.stack(&mut own, this_run)?;

        let profile = last_text(&own, "profile").or(default_profile);
        let chain =
            profile.map(|name| self.chain(&name, &|_| true)).transpose()?.unwrap_or_default();
        let profiles: Vec<_> =
            chain.iter().filter_map(|layer| layer.origin.detail.clone()).collect();
        let profile_sets_model = named_anew.is_some() && last_text(&chain, "model").is_some();
        let mut reading = claude_code_in(files.iter().chain(&chain).chain(&own));
        let engine = last_text(files.iter().chain(&chain).chain(&own), "engine");
        let engine = engine.filter(|name| name != spec::KNOWN_ENGINES[0]);
        // Claude Code reads its own files, and of those another agent gets only the guards.
        reading.enabled &= engine.is_none();
        if engine.as_deref() == Some("claude") {
            (reading.sources.0, reading.hooks) = (Some(Vec::new()), false);
        }
        let mut layers = self.layers_read(&reading, &|_| true);
        let over_current_model = layers.len() + if profile_sets_model { 0 } else { chain.len() };
        layers.extend(chain.into_iter().chain(own));
        layers.iter_mut().try_for_each(read_text_files)?;

        strip_if_bare(&mut layers, &mut warnings);
        let mut spec = spec::resolve(&layers)?;
        if engine.as_deref() == Some("claude") {
            spec.untrusted_checkout = self.untrusted_checkout(&reading)?.map(Into::into);
        }
        spec.untrusted_agent_file = self.untrusted_agent_file(&spec.settings);
        if engine.is_some() {
            spec.settings.claude_code = reading.clone();
        } else if let Some(CurrentModel { name, name_in }) = &launch.current_model
            && (spec.model == ModelChoice::Automatic
                || name_in(&spec, &self.paths).as_ref() != Some(name))
        {
            // Even where a layer overrides the current model, that model tells `fast` its provider.
            let current = ModelChoice::Named(name.clone());
            spec.keep_model(current.under(&layers[over_current_model..]));
        }
        refuse_disabled_mode(&mut spec, &asked_modes, &mut warnings)?;
        let (mut untrusted, needs_trust) =
            self.untrusted(&reading, &profiles, named_by_user, session, lost_powers, &lapsed);
        let mut unsupported = self.unsupported.clone();
        unsupported.retain(|it| is_read(&reading, &it.origin, it.is_guard));
        if let Some(written) = &spec.settings.output_style {
            let origin = spec.origin("outputStyle");
            // In Claude Code's files the value can only be a style's name, and not its text.
            if origin.is_claude_code() && !self.has_style(written) {
                let what = format!("the output style {}", text::one_line(written, 60));
                unsupported.push(Unsupported { origin, what, is_guard: false });
            } else {
                spec.style = self.style(written, &mut warnings, &mut untrusted)?;
            }
        }
        Ok(ResolvedSpec {
            spec,
            layer: stored,
            checkout_powers,
            warnings,
            unsupported,
            untrusted,
            needs_trust,
        })
    }

    /// The layers of the files, with as much of Claude Code's as is to be read.
    pub(super) fn layers_read(
        &self,
        reading: &ClaudeCodeSettings,
        counts: &dyn Fn(&SettingsSource) -> bool,
    ) -> Vec<Layer> {
        let is_wanted = |it: &SettingsSource| is_read(reading, &it.layer.origin, it.is_guard);
        let mut layers =
            self.layers_where(&SourceTarget::Everything, &|it| counts(it) && is_wanted(it));
        let is_own = |layer: &&Layer| !layer.origin.is_claude_code();
        // A model that is named for clyde may be another provider's, and so beats any of those.
        let has_own_model = last_text(layers.iter().filter(is_own), "model").is_some();
        for Layer { values, .. } in layers.iter_mut().filter(|it| it.origin.is_claude_code()) {
            let unread = [
                ("model", has_own_model),
                ("hooks", !reading.hooks),
                ("statusLine", !reading.hooks),
            ];
            for (key, _) in unread.into_iter().filter(|(_, is_unread)| *is_unread) {
                tree::take(values, key);
            }
            if let (false, Some(Value::Array(hooks))) = (reading.enabled, values.get_mut("hooks")) {
                hooks.iter_mut().for_each(|hook| hook["onlyGuards"] = true.into());
            }
        }
        layers
    }

    /// A layer that comes from no file.
    pub(super) fn given(
        &self,
        values: &Value,
        name: LayerName,
        warnings: &mut Vec<String>,
    ) -> Result<Layer> {
        let (mut values, mut errors) = (values.clone(), Vec::new());
        spec::normalise(&mut values, TableKind::Plain, &mut errors)
            .map_err(|error| usage(error.to_string()))?;
        warnings.extend(errors.iter().map(|error| format!("in the session's settings, {error}")));
        Ok(self.paths.layer(values, Origin::of(name)))
    }

    /// A declaration joins a new session's layer. Later, only its new guards reach the session.
    fn declared(&self, name: &str, is_new: bool) -> Result<Vec<Layer>> {
        let mut layers = self.layers_for(&SourceTarget::Session(name.into()));
        for layer in &mut layers {
            layer.origin.layer = LayerName::Session;
            for key in DECLARATION_KEYS {
                tree::take(&mut layer.values, key);
            }
            if !is_new {
                let mut whole = std::mem::replace(&mut layer.values, tree::empty());
                for key in ["permissions.deny", "permissions.ask", NO_BYPASS] {
                    if let Some(guard) = tree::take(&mut whole, key) {
                        tree::put(&mut layer.values, key, guard);
                    }
                }
            }
            read_text_files(layer)?;
        }
        Ok(layers)
    }

    /// An untrusted `from` brings none of the parent's powers. Returns whether it had any.
    fn limit_inheritance(&self, inherited: &mut Layer, session: Option<&String>) -> Result<bool> {
        let target = session.cloned().map(SourceTarget::Session);
        let is_untrusted = |it: &TrustRequest| it.item.kind == PARENT && !it.granted;
        if !target.is_some_and(|target| self.requests_of(&target).any(is_untrusted)) {
            return Ok(false);
        }
        let withheld;
        (inherited.values, withheld) = self.without_powers(&inherited.values)?;
        Ok(!withheld.is_empty())
    }

    /// Adds a layer to the session's own. If it names a profile, the layers below it drop the values
    /// that this profile sets.
    fn stack(&self, own: &mut Vec<Layer>, layer: Layer) -> Result<()> {
        if let Some(name) = layer.values["profile"].as_str() {
            let mut chain = self.chain(name, &|_| true)?;
            chain.iter_mut().try_for_each(read_text_files)?;
            own.iter_mut().for_each(|below| spec::yield_to_profile(&mut below.values, &chain));
        }
        own.push(layer);
        Ok(())
    }

    /// Returns the untrusted items that this launch skips, and any reason why a run with nobody to ask
    /// must fail instead.
    fn untrusted(
        &self,
        reading: &ClaudeCodeSettings,
        profiles: &[String],
        named_by_user: bool,
        session: Option<&String>,
        lost_powers: bool,
        lapsed: &[String],
    ) -> (Vec<TrustItem>, Option<String>) {
        let mut items = Vec::new();
        let mut reason = None;
        let is_missed = |it: &&TrustRequest| {
            let is_switched_off = it.item.kind.ends_with("hook") && it.origin.is_claude_code();
            !it.granted
                && is_read(reading, &it.origin, it.is_guard)
                && (reading.hooks || !is_switched_off)
        };
        let targets = profiles.iter().cloned().map(SourceTarget::Profile);
        let targets = targets.chain(session.cloned().map(SourceTarget::Session));
        let targets: HashSet<_> = targets.chain([SourceTarget::Everything]).collect();
        let mut places = BTreeSet::new();
        match lapsed.is_empty() {
            true => places.extend(targets.iter().flat_map(|it| self.request_index.places(it))),
            false => places.extend(0..self.requests.len()),
        }
        for request in
            places.into_iter().map(|place: usize| &self.requests[place]).filter(is_missed)
        {
            let named = match &request.target {
                SourceTarget::Session(name) if lapsed.contains(&request.item.digest()) => {
                    Some(format!("the session `{name}`"))
                }
                _ if request.item.kind == PARENT && !lost_powers => continue,
                SourceTarget::Everything => None,
                SourceTarget::Profile(name) if targets.contains(&request.target) => {
                    named_by_user.then(|| format!("the profile `{name}`"))
                }
                SourceTarget::Session(name) if Some(name) == session => {
                    Some(format!("the session `{name}`"))
                }
                _ => continue,
            };
            let file = self.paths.shown(&request.item.file);
            reason =
                reason.or(named.map(|it| format!("{it} in {file} needs this project's trust")));
            items.push(request.item.clone());
        }
        let changed = self.changed_guard(&items).map(|hook| self.paths.shown(&hook.file));
        let changed = changed
            .map(|file| format!("a PreToolUse hook in {file} has changed since it was trusted"));
        let next_step = "Review it with `clyde trust`, or pass --trust-project.";
        (items, changed.or(reason).map(|reason| format!("{reason}. {next_step}")))
    }
}

/// Under `bare`, only the command line brings hooks and servers.
fn strip_if_bare(layers: &mut [Layer], warnings: &mut Vec<String>) {
    if layers.iter().rev().find_map(|layer| layer.values["bare"].as_bool()) != Some(true) {
        return;
    }
    for layer in layers.iter_mut().filter(|layer| layer.origin.layer < LayerName::Session) {
        tree::take(&mut layer.values, "mcpServers");
        let hooks = tree::take(&mut layer.values, "hooks").unwrap_or_default();
        let has =
            |point: &&HookPoint| tree::items(&hooks).iter().any(|it| it["event"] == json!(point));
        for point in HookPoint::GUARDS.iter().filter(has) {
            warnings.push(format!("a bare run skips the {point:?} hooks of {}", layer.origin));
        }
    }
}

fn read_text_files(layer: &mut Layer) -> Result<()> {
    for (file_key, key) in TEXT_FILES {
        if let Some(Value::String(path)) = tree::take(&mut layer.values, file_key) {
            let text = text::read(Path::new(&path)).map_err(|error| {
                usage(format!("cannot read {path}, the `{file_key}` of {}: {error}", layer.origin))
            })?;
            layer.values[key] = text.into();
        }
    }
    Ok(())
}

/// Asking for the mode outright is an error. Where a file or an old session has it, it is dropped.
fn refuse_disabled_mode(
    spec: &mut SessionSpec,
    asked: &[Value],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let (settings, mode) = (&spec.settings, spec.settings.permission_mode);
    let (key, written, other) = match mode {
        Mode::BypassPermissions if settings.permissions.disable_bypass_permissions_mode => {
            (NO_BYPASS, "disableBypassPermissionsMode", "--all-in")
        }
        Mode::AllIn if !settings.claude_code.auto_mode => {
            ("claudeCode.autoMode", "disableAutoMode", "--accept-edits")
        }
        _ => return Ok(()),
    };
    let origin = spec.origin(key);
    let cause = format!("{} is turned off by `{written}` in {origin}", mode.name());
    if asked.contains(&json!(mode)) {
        return Err(usage(format!("{cause}. Choose another mode, such as {other}.")));
    }
    warnings.push(format!("{cause}, so the mode is `default`"));
    spec.settings.permission_mode = Mode::Default;
    spec.origins.insert("permissionMode".into(), origin);
    Ok(())
}
