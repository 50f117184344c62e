//! Changing the settings of a session while it runs, as `/model` and `/profile` do.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::runner::SessionRunner;
use super::{OpenRequest, OpenTarget, ResolvedSession};
use crate::config::Config;
use crate::conversation::claude::model_name;
use crate::protocol::{Failure, FailureKind, Op, TurnEnd};
use crate::spec::{HookPoint, KNOWN_ENGINES, SettingsPatch};

impl SessionRunner {
    /// Reads the settings again with `change` made to the session's own, and swaps the whole
    /// configuration and the engine. If any of that fails, nothing changes.
    pub async fn reconfigure(&mut self, change: SettingsPatch) -> Result<()> {
        let config = Config::load(self.paths(), self.opening.trust_project)?;
        let mut flags = config.yielding(self.opening.unsaved_flags(), &change);
        // These flags imply values that would beat the session's own, unless those are flags too.
        if flags.profile.is_some() || flags.fast {
            flags = flags.then(change.clone());
        }
        let mut session = self.conversation.journal.session().clone();
        if change.effort == Some(None) {
            session.setup.layer.as_object_mut().map(|layer| layer.remove("effort"));
        }
        let is_new_profile = change.profile.is_some();
        let (asked_for, added) = (change.model.clone(), change.additional_directories.clone());
        let opening = OpenRequest {
            saved: change,
            save_on_resume: true,
            this_run: flags.clone(),
            ..self.opening_of(OpenTarget::Resume { name: session.name.clone() })
        };
        let resolution = ResolvedSession::again(self.paths(), opening, &session)?;
        let keeps_profile = resolution.resolved.spec.settings.profile == session.setup.profile;
        resolution.check_trust(keeps_profile)?;
        let (checked, engine) = resolution.check().await?;
        let (from, to) = (model_name(self.engine.model_name()), model_name(engine.model_name()));
        let switch = (from != to).then(|| {
            json!({
                "from_model": from,
                "to_model": to,
                "requested_model": asked_for,
                "source": if self.opening.caller.is_some() { "sdk" } else { "command" },
                "context_tokens": self.conversation.context_tokens(),
            })
        });
        if let Some(why) = self.tell_of_switch(HookPoint::PreModelSwitch, switch.as_ref()).await {
            bail!("a hook blocked the change of model: {why}");
        }
        resolution.report(&self.control)?;
        self.conversation.journal.change_setup(|it| resolution.record(it, engine.model_name()))?;
        (self.opening.saved, self.opening.this_run) = (SettingsPatch::default(), flags);
        self.opening.run_flags = None;
        self.engine.close(&mut self.conversation).await;
        self.conversation.config = checked.succeed(self.config(), is_new_profile);
        (self.engine, self.usual_mode) = (engine, resolution.usual_mode());
        if is_new_profile {
            // Its mode takes the place of one that the user had tightened.
            self.control.apply(Op::SetMode(self.control.mode()));
        }
        self.announce_config(resolution.resolved);
        self.announce_commands();
        self.tell_of_switch(HookPoint::PostModelSwitch, switch.as_ref()).await;
        for folder in added {
            let source = "slash_command";
            let fields = || json!({"directory": folder.to_string_lossy(), "source": source});
            self.conversation.tell_hooks(HookPoint::DirectoryAdded, Some(source), fields).await;
        }
        Ok(())
    }

    /// Hands the rest of the run to the next of `fallbackEngines`, if the turn's end calls for
    /// that. Returns whether one has taken over.
    pub(super) async fn fall_back(&mut self, end: &TurnEnd, tried: &mut Vec<String>) -> bool {
        let TurnEnd::Failed(cause @ Failure { kind: FailureKind::ProviderUnavailable, .. }) = end
        else {
            return false;
        };
        let settings = self.config().settings().clone();
        tried.push(settings.other_engine().unwrap_or(KNOWN_ENGINES[0]).into());
        for name in &settings.fallback_engines {
            if tried.contains(name) || self.cancel.is_cancelled() {
                continue;
            }
            let earlier = self.opening.clone();
            let stand_in = SettingsPatch { engine: Some(name.clone()), ..<_>::default() };
            let flags = self.opening.unsaved_flags().yielding_to(&stand_in, |_| false);
            (self.opening.saved, self.opening.run_flags) = Default::default();
            self.opening.this_run = flags.then(stand_in);
            match self.reconfigure(SettingsPatch::default()).await {
                Ok(()) => {
                    let cause = cause.message.trim_end_matches('.');
                    self.control.warn(format!("{cause}. {name} takes over."));
                    return true;
                }
                Err(error) => self.control.warn(format!("{name} cannot take over: {error:#}")),
            }
            self.opening = earlier;
            tried.push(name.clone());
        }
        false
    }

    async fn tell_of_switch(&mut self, point: HookPoint, switch: Option<&Value>) -> Option<String> {
        let switch = switch?;
        let told =
            self.conversation.tell_hooks(point, switch["to_model"].as_str(), || switch.clone());
        self.cancel.run_until_cancelled(told).await.unwrap_or(Some("it was interrupted".into()))
    }
}
