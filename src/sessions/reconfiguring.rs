//! Changing the settings of a session while it runs, as `/model` and `/profile` do.

use anyhow::Result;
use serde_json::{Map, Value};

use super::runner::SessionRunner;
use super::{OpenRequest, OpenTarget, SessionResolution};
use crate::launch::Launch;

impl SessionRunner {
    /// Resolves the settings again with `change` made to the session's own layer. Null removes a key.
    pub async fn reconfigure(&mut self, change: Value) -> Result<Launch> {
        let mut change = keys_of(change);
        let mut flags = keys_of(self.opening.flag_layer());
        flags.retain(|flag, _| !displaces(&change, flag));
        let mut session = self.agent.journal.session().clone();
        if let Some(layer) = session.setup.layer.as_object_mut() {
            layer.retain(|key, _| change.get(key) != Some(&Value::Null));
        }
        change.retain(|_, value| !value.is_null());
        // These flags imply values that would beat the session's own, unless those are flags too.
        if flags.contains_key("profile") || flags.contains_key("fast") {
            flags.extend(change.clone());
        }
        let opening = OpenRequest {
            saved: change.into(),
            save_on_resume: true,
            this_run: flags.clone().into(),
            ..self.opening_of(OpenTarget::Resume { name: session.name.clone() })
        };
        let resolution = SessionResolution::again(self.paths(), opening, &session)?;
        let keeps_profile = resolution.resolved.spec.settings.profile == session.setup.profile;
        resolution.check_trust(keeps_profile)?;
        let launch = resolution.check().await?;
        resolution.report(&self.control)?;
        self.agent.journal.change_setup(|setup| resolution.record(setup, launch.model().name()))?;
        (self.opening.saved, self.opening.this_run) = (Value::Null, flags.into());
        Ok(launch)
    }
}

fn keys_of(layer: Value) -> Map<String, Value> {
    serde_json::from_value(layer).unwrap_or_default()
}

/// What is chosen now must not lose to an older flag.
fn displaces(change: &Map<String, Value>, flag: &str) -> bool {
    let names_profile = change.contains_key("profile");
    match flag {
        "model" | "fast" => names_profile || change.contains_key("model"),
        "permissionMode" | "effort" if names_profile => true,
        flag => change.contains_key(flag),
    }
}
