//! Acting, around each call, on a change of Claude Code's settings or of a watched file.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::AgentConfig;
use crate::config::Config;
use crate::conversation::Message;
use crate::spec::{HookPoint, LayerName, Verdict};

impl AgentConfig {
    pub(super) async fn notice_changes(&self, messages: &[Arc<Message>]) {
        let (watch, paths) = (&self.session.watch, &self.context.paths);
        for (layer, file) in paths.claude_settings() {
            if !(watch.has_new_settings(&file) && self.settings().claude_code.keeps(layer)) {
                continue;
            }
            let source = match layer {
                LayerName::User => "user_settings",
                LayerName::Project => "project_settings",
                _ => "local_settings",
            };
            let fields = || json!({"source": source, "file_path": file.to_string_lossy()});
            if self
                .hook_at(HookPoint::ConfigChange, Some(source), messages, fields)
                .await
                .block
                .is_none()
            {
                let said = match self.take_guards_of(&file) {
                    Ok(()) => {
                        "its deny and ask rules hold now, and the rest from the next launch".into()
                    }
                    Err(error) => format!("{error:#}"),
                };
                self.warn(format!("{} has changed: {said}", paths.shown(&file)));
            }
        }
        for (file, event) in watch.changed_files() {
            let file = file.to_string_lossy();
            let fields = || json!({"file_path": file, "event": event});
            self.hook_at(HookPoint::FileChanged, Some(&file), messages, fields).await;
        }
    }

    /// Only what restricts is taken in, since the change may be the model's.
    fn take_guards_of(&self, file: &Path) -> Result<()> {
        let mut rules = Config::load(&self.context.paths, false)?.base()?.rules;
        rules.retain(|it| it.verdict != Verdict::Allow && it.origin.file.as_deref() == Some(file));
        self.session.watch.set_guards_of(file, rules);
        Ok(())
    }
}
