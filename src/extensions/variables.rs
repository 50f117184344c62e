//! `${CLYDE_PLUGIN_ROOT}` and the like, under each agent's name for them.

use std::path::Path;

use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct PluginVariables(Vec<(String, String)>);

impl PluginVariables {
    pub fn of_plugin(root: &Path, data: &Path) -> Self {
        let mut all = Vec::new();
        for agent in ["CLYDE_", "CLAUDE_", "CURSOR_", ""] {
            all.push((format!("{agent}PLUGIN_ROOT"), root.to_string_lossy().into()));
            all.push((format!("{agent}PLUGIN_DATA"), data.to_string_lossy().into()));
        }
        Self(all)
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.extend(["CLYDE", "CLAUDE"].map(|agent| (format!("{agent}_{name}"), value.into())));
        self
    }

    pub fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().cloned()
    }

    pub fn fill(&self, text: &str) -> String {
        let fill = |text: String, (name, value): &(_, String)| {
            text.replace(&format!("${{{name}}}"), value)
        };
        self.0.iter().fold(text.into(), fill)
    }

    pub fn fill_strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.fill(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_strings(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.fill_strings(field)),
            _ => {}
        }
    }
}
