//! A resolved spec in words, for `clyde explain` and `/explain`.

use std::fmt::Write;

use anyhow::Result;
use serde_json::{Value, json};

use crate::config::{Paths, ResolvedSpec};
use crate::extensions::plugins;
use crate::policy::Policy;
use crate::provider::Providers;
use crate::spec::{ExplainedRow, LayerName, SessionSpec};
use crate::text;
use crate::tools::shell::{sandbox_status, sandbox_warning};

/// Shown even at their default.
const ESSENTIALS: [&str; 4] = ["profile", "model", "permissionMode", "sandbox.enabled"];
const VALUE_CHARS: usize = 60;

pub fn json(resolved: &ResolvedSpec, paths: &Paths) -> Result<Value> {
    let spec = &plugins::with_installed_servers(&resolved.spec, paths);
    Policy::new(spec, paths)?;
    let mut explained = json!(plugins::with_installed_hooks(spec, paths).explained());
    explained["resolvedModel"] =
        json!(Providers::new(&spec.settings, paths).full_name(&spec.model));
    explained["sandbox"] = json!(sandbox_status(&spec.settings.sandbox));
    explained["untrusted"] = json!(resolved.untrusted);
    explained["warnings"] = json!(resolved.warnings);
    Ok(explained)
}

pub fn text(spec: &SessionSpec, paths: &Paths, with_defaults: bool) -> Result<String> {
    Policy::new(spec, paths)?;
    let spec = &plugins::with_installed_servers(spec, paths);
    let providers = Providers::new(&spec.settings, paths);
    let model = providers.full_name(&spec.model);
    let is_shown = |row: &ExplainedRow| {
        with_defaults
            || row.origin.layer != LayerName::Default
            || ESSENTIALS.contains(&row.key.as_str())
    };
    let cells = |ExplainedRow { key, value, origin }: ExplainedRow| {
        let value = match (key.as_str(), &value, &model) {
            ("model", Value::Null, Some(model)) => format!("{model} (found)"),
            ("model", Value::Null, None) => "(a running Ollama's, if any)".into(),
            ("model", Value::String(name), Some(model)) if name != model => {
                format!("{name} ({model})")
            }
            (_, Value::Null, _) => "(none)".into(),
            (_, Value::String(text), _) => text::one_line(text, VALUE_CHARS),
            _ => text::one_line(&value.to_string(), VALUE_CHARS),
        };
        let layer = json!(origin.layer).as_str().unwrap_or_default().to_owned();
        let from = origin.detail.into_iter().chain(origin.file.map(|file| paths.shown(&file)));
        vec![key, value, layer, from.collect::<Vec<_>>().join(", ")]
    };
    let rows = spec.explained().rows.into_iter().filter(is_shown).map(cells);
    let mut shown = text::table(&["SETTING", "VALUE", "LAYER", "FROM"], rows);
    let bad_name = providers.check_name(&spec.model).err().map(|error| error.to_string());
    for warning in bad_name.into_iter().chain(sandbox_warning(&spec.settings.sandbox)) {
        write!(shown, "\n{warning}\n")?;
    }
    Ok(shown)
}

/// What the checkout asks for and has not been given.
pub fn inert(resolved: &ResolvedSpec, paths: &Paths) -> String {
    let mut shown = String::new();
    if !resolved.untrusted.is_empty() {
        shown.push_str("\nInert until you run `clyde trust`:\n");
        let rows = resolved.untrusted.iter().map(|item| {
            vec![
                format!("  {}", item.kind),
                text::one_line(&item.content, VALUE_CHARS),
                paths.shown(&item.file),
            ]
        });
        shown.push_str(&text::table(&[], rows));
    }
    shown
}
