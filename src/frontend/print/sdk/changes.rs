//! The settings and servers that a program changes while its session runs.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use crate::config::{self, Paths, SettingsDocument};
use crate::spec::{self, TableKind, tree};

#[derive(Clone, Default)]
pub struct LiveChanges {
    /// These settings are in Claude Code's format.
    settings: Map<String, Value>,
    servers: Map<String, Value>,
    disabled: BTreeSet<String>,
}

impl LiveChanges {
    /// Returns the response to the request.
    pub fn take(&mut self, request: &Value) -> Value {
        if let Some(name) = request["serverName"].as_str() {
            match request["enabled"] == true {
                true => self.disabled.remove(name),
                false => self.disabled.insert(name.into()),
            };
        }
        self.settings.extend(request["settings"].as_object().cloned().unwrap_or_default());
        let Some(servers) = request["servers"].as_object() else { return json!({}) };
        let old = std::mem::replace(&mut self.servers, servers.clone());
        let only_in = |one: &Map<_, _>, other: &Map<_, _>| -> Vec<String> {
            one.keys().filter(|name| !other.contains_key(*name)).cloned().collect()
        };
        json!({"added": only_in(servers, &old), "removed": only_in(&old, servers), "errors": {}})
    }

    /// Returns all the changes as one layer of settings.
    pub fn table(&self, paths: &Paths) -> Result<Value> {
        let document =
            SettingsDocument::parse("settings".as_ref(), json!(self.settings).to_string())?;
        let (mut table, unsupported) = config::claude_table(&document, paths)?;
        if let Some(guard) = unsupported.iter().find(|it| it.is_guard) {
            bail!("clyde cannot keep {}, so nothing is changed", guard.what);
        }
        let mut servers = json!({"mcpServers": self.servers});
        for name in &self.disabled {
            tree::insert(&mut servers, &["mcpServers", name, "disabled"], true.into());
        }
        spec::normalise(&mut servers, TableKind::Plain, &mut Vec::new())?;
        if !self.servers.is_empty() || !self.disabled.is_empty() {
            tree::overlay(&mut table, &servers);
        }
        Ok(table)
    }
}
