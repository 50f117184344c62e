//! A key as it is typed, and whether a value suits it.

use anyhow::Result;
use serde_json::Value;

use crate::config::{Config, LaunchLayers, Paths};
use crate::error::usage;
use crate::policy::Policy;
use crate::provider::Providers;
use crate::spec::{self, TableKind, tree};

/// The parts of a dotted key.
#[derive(Default)]
pub struct SettingKey(Vec<String>);

impl SettingKey {
    pub fn parse(key: &str) -> Self {
        Self(match toml_edit::Key::parse(key) {
            Ok(parts) => parts.iter().map(|part| part.get().into()).collect(),
            Err(_) => key.split('.').map(Into::into).collect(),
        })
    }

    pub fn path(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    /// The value to write. Fails if the schema has no such key, or no such value for it.
    pub fn check(&self, value: &Value) -> Result<Value> {
        let (mut layer, mut unknown) = (tree::empty(), Vec::new());
        tree::insert(&mut layer, &self.path(), value.clone());
        let error = spec::normalise(&mut layer, TableKind::File, &mut unknown).err();
        if let Some(error) = error.or(unknown.pop()) {
            return Err(usage(error.to_string()));
        }
        // `off` is written as `false`, which editors expect.
        let switch = tree::at(&layer, &self.path()).filter(|read| read.is_boolean());
        Ok(switch.unwrap_or(value).clone())
    }

    /// Whether the key holds text, so that this value would only be spelt out again.
    pub fn takes_as_text(&self, value: &Value) -> bool {
        let mut layer = tree::empty();
        tree::insert(&mut layer, &self.path(), value.clone());
        spec::normalise(&mut layer, TableKind::File, &mut Vec::new()).is_ok()
            && tree::at(&layer, &self.path()).is_some_and(Value::is_string)
    }

    /// Fails for a rule, model or profile that fits the schema and would still stop a launch.
    pub fn check_launch(&self, value: &Value, paths: &Paths) -> Result<()> {
        let path = self.path();
        let path = match &path[..] {
            ["profiles", _, "extends"] => &["profile"],
            ["profiles" | "sessions", _, inner @ ..] => inner,
            whole => whole,
        };
        // Nothing is run here, and the value may rest on settings that are yet to be trusted.
        let (["permissions", ..] | ["model" | "profile"], Ok(config)) =
            (path, Config::load(paths, true))
        else {
            return Ok(());
        };
        let launch = |this_run| {
            let spec = config.resolve(&LaunchLayers { this_run, ..LaunchLayers::default() })?.spec;
            Policy::new(&spec, paths)?;
            Providers::new(&spec.settings, paths).check_name(&spec.model)
        };
        let mut layer = tree::empty();
        tree::insert(&mut layer, path, value.clone());
        // Settings that are wrong already may be mended one key at a time.
        if launch(Value::Null).is_ok() { launch(layer) } else { Ok(()) }
    }
}
