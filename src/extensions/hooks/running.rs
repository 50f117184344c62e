//! Running one hook, of whichever type.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::{HookEvent, HookOutcome, HookSession, Hooks, exports, handlers, reply};
use crate::process::{Captured, Command};
use crate::spec::{Hook, HookKind};

impl Hooks {
    /// Takes the reply of a background hook, which is too late to decide anything but can still
    /// tell the model something.
    pub(super) fn take_late_reply(&self, hook: &Hook, result: &Result<Captured>) {
        let (mut outcome, Some(listener)) = (HookOutcome::default(), &self.listener) else {
            return;
        };
        let code = result.as_ref().ok().and_then(|ran| ran.code);
        let wakes = hook.async_rewake && code == Some(2);
        if code == Some(0) || wakes {
            let event = HookEvent::Other { point: hook.event, subject: None, fields: &Value::Null };
            outcome.add_result(hook, event, result, &self.paths);
        } else {
            outcome.notices.extend(reply::late_failure(hook, result, &self.paths));
        }
        if wakes || outcome.block.is_none() {
            outcome.notices.iter().for_each(|notice| listener.warn(notice));
        }
        self.state
            .lock()
            .late_context
            .extend(outcome.context.into_iter().chain(outcome.block.filter(|_| wakes)));
        if wakes {
            listener.wake();
        }
    }

    pub(super) async fn start(
        &self,
        hook: &Hook,
        input: Value,
        env_file: Option<String>,
        session: Option<&HookSession<'_>>,
    ) -> Result<Captured> {
        let (started, timeout) = (Instant::now(), handlers::timeout_of(hook));
        let (agent, messages) = session.map_or((None, &[][..]), |it| (it.agent, it.messages));
        let id = LazyLock::new(uuid::Uuid::new_v4);
        let name =
            input["tool_name"].as_str().or(input["source"].as_str()).map(|it| format!(":{it}"));
        let line = |subtype: &str| {
            let (event, name) = (hook.event_name(), name.as_deref().unwrap_or_default());
            json!({"type": "system", "subtype": subtype, "hook_id": *id, "hook_name": format!("{event}{name}"), "hook_event": event})
        };
        self.listener.iter().for_each(|it| it.report(&|| line("hook_started")));
        let result = match hook.kind {
            HookKind::Command => {
                let mut command =
                    Command::shell(&hook.command, self.folder_of(hook, &input), &self.env);
                let effort = input["effort"]["level"].as_str();
                command.env.set.extend(effort.map(|level| ("CLAUDE_EFFORT".into(), level.into())));
                command.env.set.extend(hook.env.clone());
                command.env.set.extend(env_file.map(|path| (exports::VARIABLE.into(), path)));
                command.capture_and_release(format!("{input}\n").as_bytes(), timeout).await
            }
            HookKind::Http => {
                handlers::within(timeout, handlers::post(hook, &input, &self.env)).await
            }
            HookKind::McpTool => {
                handlers::within(timeout, handlers::call_server(hook, &input, agent)).await
            }
            HookKind::Prompt | HookKind::Agent => {
                handlers::within(timeout, handlers::judge(hook, &input, agent, messages)).await
            }
            HookKind::Callback => {
                handlers::within(timeout, handlers::call_back(hook, input, self.caller.as_deref()))
                    .await
            }
        };
        let fields = json!({
            "hook": hook.event,
            "command": hook.command,
            "ms": started.elapsed().as_millis(),
            "code": result.as_ref().ok().and_then(|ran| ran.code),
        });
        self.trace.record("hooks", "run", fields);
        self.listener
            .iter()
            .for_each(|it| it.report(&|| handlers::with_result(line("hook_response"), &result)));
        result
    }

    /// A script that a hook names from the root is protected there, and one of that name in another
    /// folder, which the model could write, must not stand in for it.
    fn folder_of<'a>(&'a self, hook: &Hook, input: &'a Value) -> &'a Path {
        let root = &self.paths.project.root;
        let is_relative_script = |word: &str| {
            let path = root.join(word);
            Path::new(word).is_relative()
                && (path.is_file() || (word.contains('/') && path.exists()))
        };
        let mut words =
            hook.command.split(|c: char| c.is_whitespace() || ";&|()<>=`'\"".contains(c));
        let folder =
            input["cwd"].as_str().map(Path::new).filter(|it| hook.follows_cd() && it != root);
        folder.filter(|it| it.is_dir() && !words.any(is_relative_script)).unwrap_or(root)
    }
}
