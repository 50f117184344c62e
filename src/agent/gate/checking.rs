//! The self-checks around the changes of a reply.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::json;

use super::Gate;
use crate::conversation::ToolCall;
use crate::extensions::checks::{CheckScope, CommandJudge};
use crate::extensions::hooks::HookEvent;
use crate::policy::{Touch, Verdict};
use crate::tools::ToolOutput;

impl Gate<'_> {
    /// Learns what is wrong with the project before these files change.
    pub(super) async fn prepare_checks(&self, files: &[PathBuf]) {
        if !files.is_empty() {
            let scope = self.check_scope();
            let preparing = Box::pin(self.config.checks.before_edit(files, &scope));
            self.cancel.run_until_cancelled(preparing).await;
        }
    }

    /// Adds to the output what the reply's changes have broken.
    pub(super) async fn check_changes(&self, output: &mut ToolOutput) {
        let changes = self.changed.take(&self.config.context);
        if changes.is_empty() {
            return;
        }
        let scope = self.check_scope();
        let checking = Box::pin(self.config.checks.after_changes(&changes, &scope));
        if let Some(report) = self.cancel.run_until_cancelled(checking).await.flatten() {
            output.text = format!("{}\n{report}", output.text);
        }
    }

    fn check_scope(&self) -> CheckScope<'_> {
        CheckScope { context: &self.config.context, policy: self.config.policy(), judge: self }
    }
}

#[async_trait]
impl CommandJudge for Gate<'_> {
    fn policy_allows(&self, command: &str, cwd: &Path) -> bool {
        let touch = Touch::Shell { command: command.into(), cwd: cwd.into(), unconfined: false };
        self.config.toolbox.find("Bash").is_ok()
            && self.decide(&bash_call(command), &[touch]).verdict == Verdict::Allow
    }

    async fn hooks_allow(&self, command: &str) -> bool {
        let ToolCall { name, id, input } = &bash_call(command);
        let event = HookEvent::PreToolUse { tool: name, id, input };
        let hooked = self.config.hook(event, self.messages).await;
        // A hook that rewrites the command does not want it run as it is.
        hooked.block.or(hooked.halt).is_none()
            && hooked.permission.is_none_or(|(verdict, _)| verdict == Verdict::Allow)
            && hooked.updated_input.is_none_or(|input| input["command"] == command)
    }
}

fn bash_call(command: &str) -> ToolCall {
    ToolCall { id: "self-check".into(), name: "Bash".into(), input: json!({"command": command}) }
}
