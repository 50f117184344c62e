//! Merges normalised layers into a spec. There is no I/O here.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use figment::Figment;
use figment::providers::Serialized;
use serde::Deserialize;
use serde_json::{Value, json};

use super::respell::FAST_MODEL;
use super::tree::ACCUMULATING;
use super::{
    Effort, Hook, LayerName, ModelChoice, Origin, Rule, SessionSpec, Settings, Verdict, tree,
};

/// A profile's share of these gives way when the session or the command line has its own.
const YIELDING: [&str; 2] = ["permissions.allow", "permissions.additionalDirectories"];

pub const NO_BYPASS: &str = "permissions.disableBypassPermissionsMode";

#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// A normalised table of settings.
    pub values: Value,
    pub origin: Origin,
    /// What its rules' patterns such as `Read(/x)` are relative to.
    pub anchor: PathBuf,
}

/// Layers come lowest first. The output style is left for the caller to look up.
pub fn resolve(layers: &[Layer]) -> Result<SessionSpec> {
    let mut spec = SessionSpec::default();
    let merged = merge(layers, &mut |key, item, layer| {
        let origin = layer.origin.clone();
        let verdict = match key {
            "permissions.deny" => Some(Verdict::Deny),
            "permissions.ask" => Some(Verdict::Ask),
            "permissions.allow" => Some(Verdict::Allow),
            _ => None,
        };
        if let (Some(verdict), Some(Value::String(text))) = (verdict, item) {
            let (text, anchor) = (text.clone(), layer.anchor.clone());
            spec.rules.push(Rule { verdict, text, origin: origin.clone(), anchor });
        }
        if let ("hooks", Some(Ok(hook))) = (key, item.map(Hook::deserialize)) {
            spec.hooks.push(Hook { origin: origin.clone(), ..hook });
        }
        if item.is_some() {
            spec.item_origins.entry(key.into()).or_default().push(origin.clone());
        }
        spec.origins.insert(key.into(), origin);
    });
    spec.settings = merged.extract::<Settings>()?;
    spec.model = ModelChoice::of(layers);
    Ok(spec)
}

/// One table that has the effect of these, as a session stores it.
pub fn flatten(layers: &[Layer]) -> Result<Value> {
    Ok(merge(layers, &mut |_, _, _| {}).extract()?)
}

/// Takes out of an inherited layer what would otherwise hide a profile that was named after it.
pub fn yield_to_profile(inherited: &mut Value, profile: &[Layer]) {
    tree::take(inherited, "permissionMode");
    for layer in profile {
        for (path, _) in tree::leaves(&layer.values) {
            let key = path.join(".");
            if key == "model" {
                drop_fast(inherited);
            }
            let adds = ACCUMULATING.contains(&key.as_str()) && !YIELDING.contains(&key.as_str());
            if !adds && key != NO_BYPASS {
                let whole = if path.first() == Some(&"mcpServers") { path.get(..2) } else { None };
                tree::remove(inherited, whole.unwrap_or(&path));
            }
        }
    }
}

/// Takes out `fast` with the model and effort that it stands for.
fn drop_fast(values: &mut Value) {
    if values["fast"] != true {
        return;
    }
    tree::take(values, "fast");
    if values["model"] == FAST_MODEL {
        tree::take(values, "model");
        if values["effort"] == json!(Effort::Low) {
            tree::take(values, "effort");
        }
    }
}

/// A callback for each value that takes effect: its key, the item if it joins a list, and its layer.
type OnValue<'a> = dyn FnMut(&str, Option<&Value>, &Layer) + 'a;

fn merge(layers: &[Layer], on_value: &mut OnValue<'_>) -> Figment {
    let own = || layers.iter().filter(|layer| layer.origin.layer > LayerName::Profile);
    let is_set = |key: &&str| own().any(|own| tree::get(&own.values, key).is_some());
    let overridden = Vec::from_iter(YIELDING.into_iter().filter(is_set));
    // Each server comes whole from the last layer that has it, since a mixture would not work.
    let mut last_with_server = BTreeMap::new();
    for (index, layer) in layers.iter().enumerate() {
        let names = tree::entries(layer.values.get("mcpServers"));
        last_with_server.extend(names.map(|(name, _)| (name, index)));
    }

    let is_fast = matches!(ModelChoice::of(layers), ModelChoice::Small { .. });
    let mut figment = Figment::new();
    let mut listed = HashSet::new();
    let mut no_bypass = false;
    for (index, layer) in layers.iter().enumerate().filter(|(_, layer)| layer.values.is_object()) {
        let mut replacing = layer.values.clone();
        if !is_fast {
            drop_fast(&mut replacing);
        }
        let mut adding = tree::empty();
        for key in ACCUMULATING {
            let Some(Value::Array(mut items)) = tree::take(&mut replacing, key) else { continue };
            if layer.origin.layer == LayerName::Profile && overridden.contains(&key) {
                continue;
            }
            // The same text under another anchor can be another rule.
            let anchor = |item: &str| item.contains("(/").then_some(&layer.anchor);
            items.retain(|item| {
                let item = item.to_string();
                listed.insert((key, anchor(&item), item))
            });
            items.iter().for_each(|item| on_value(key, Some(item), layer));
            tree::put(&mut adding, key, items.into());
        }
        if let Some(Value::Object(servers)) = replacing.get_mut("mcpServers") {
            servers.retain(|name, _| last_with_server.get(name) == Some(&index));
        }
        if no_bypass {
            tree::take(&mut replacing, NO_BYPASS);
        }
        no_bypass |= tree::get(&replacing, NO_BYPASS) == Some(&Value::Bool(true));
        for (path, _) in tree::leaves(&replacing) {
            on_value(&path.join("."), None, layer);
        }
        figment = figment.merge(Serialized::defaults(replacing));
        figment = figment.admerge(Serialized::defaults(adding));
    }
    figment
}

impl SessionSpec {
    /// Puts a session back on its model, where the layers lead to another.
    pub fn keep_model(&mut self, kept: ModelChoice) {
        if let ModelChoice::Named(name) = &kept
            && kept != self.model
        {
            (self.settings.model, self.settings.fast) = (Some(name.clone()), false);
            self.origins.insert("model".into(), Origin::of(LayerName::Session));
            self.origins.remove("fast");
            self.is_model_kept = true;
        }
        self.model = kept;
    }
}

impl ModelChoice {
    pub fn of(layers: &[Layer]) -> Self {
        Self::default().under(layers)
    }

    /// What this choice becomes with these layers over it.
    pub fn under(self, layers: &[Layer]) -> Self {
        layers.iter().fold(self, |so_far, Layer { values, origin, .. }| {
            match (values["fast"].as_bool(), values["model"].as_str()) {
                (Some(true), None | Some(FAST_MODEL)) => Self::Small { displaced: so_far.name() },
                (_, Some(name)) if origin.is_claude_code() => Self::Preferred(name.into()),
                (_, Some(name)) => Self::Named(name.into()),
                (Some(false), None) => so_far.name().map_or_else(Self::default, Self::Named),
                (None, None) => so_far,
            }
        })
    }

    /// The last model that a layer named outright.
    fn name(&self) -> Option<String> {
        match self {
            Self::Automatic | Self::Preferred(_) => None,
            Self::Named(name) => Some(name.clone()),
            Self::Small { displaced } => displaced.clone(),
        }
    }
}
