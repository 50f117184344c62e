//! Running a call that has been admitted, between its checkpoint and its hooks.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::call_host::CallHost;
use super::{AuthorizedCall, CallEffects, Gate};
use crate::agent::hook_contexts;
use crate::conversation::ToolCall;
use crate::extensions::hooks::HookEvent;
use crate::files;
use crate::policy::Touch;
use crate::tools::{ToolInvocation, ToolOutput};

/// How long an interrupted tool that winds down has to hand in what it has.
pub(super) const GRACE: Duration = Duration::from_secs(1);

impl Gate<'_> {
    pub(super) async fn run(
        &self,
        call: &ToolCall,
        admitted: AuthorizedCall,
        effects: &mut CallEffects,
    ) -> ToolOutput {
        let AuthorizedCall { tool, touches, decision, approved } = admitted;
        let config = self.config;
        let written: Vec<PathBuf> = touches
            .iter()
            .filter_map(|touch| match touch {
                Touch::Write(path) => Some(files::resolve(path)),
                _ => None,
            })
            .collect();
        self.prepare_checks(&written).await;
        if !decision.read_only {
            let saving = config.session.checkpoints.before_change(&written);
            match self.cancel.run_until_cancelled(saving).await {
                Some(Ok(())) => {}
                Some(Err(error)) => return ToolOutput::error(format!("Nothing ran: {error:#}")),
                None => return ToolOutput::error(self.did_not_run().to_string()),
            }
        }
        let command = (!decision.read_only).then(|| config.session.checkpoints.command());
        let running = ToolInvocation {
            id: &call.id,
            context: &config.context,
            policy: config.policy(),
            mode: config.mode(),
            decision: &decision,
            approved,
            cancel: self.cancel.child_token(),
            host: &CallHost {
                gate: self,
                call,
                was_approved: approved,
                is_checked: !decision.brings_other_work,
                has_asked: approved.into(),
                command: command.clone(),
            },
        };
        let out_of_grace = async {
            self.cancel.cancelled().await;
            if tool.handles_cancel() {
                tokio::time::sleep(GRACE).await;
            }
        };
        let started = Instant::now();
        let mut output = tokio::select! {
            biased;
            output = tool.run(&call.input, &running) => {
                output.unwrap_or_else(|error| ToolOutput::error(format!("{error:#}")))
            }
            () = out_of_grace => ToolOutput::error(format!("{} It may have run in part.", self.config.interrupted())),
        };
        let follow_up = self.follow_up(call, &touches, &mut output, effects, started.elapsed());
        self.cancel.run_until_cancelled(follow_up).await;
        // The checks come after the hooks, because one may have formatted the file.
        output.change.iter().for_each(|change| self.changed.note_edit(change));
        if !decision.read_only && decision.brings_other_work {
            config.checks.forget_problems().await;
        }
        if self.checks_now {
            self.check_changes(&mut output).await;
        }
        if let Some(command) = command {
            command.finish().await;
            config.session.checkpoints.after_change(&written).await;
        }
        output
    }

    async fn follow_up(
        &self,
        call: &ToolCall,
        touches: &[Touch],
        output: &mut ToolOutput,
        effects: &mut CallEffects,
        took: Duration,
    ) {
        let event = HookEvent::PostToolUse {
            tool: &call.name,
            id: &call.id,
            input: &call.input,
            output,
            took,
        };
        let hooked = self.config.hook(event, self.messages).await;
        effects.context.extend(hook_contexts(hooked.context));
        effects.halt = hooked.halt;
        if let Some(text) = hooked.updated_output {
            (output.text, output.images) = (text, Vec::new());
        }
        if let Some(feedback) = hooked.block {
            output.text.push_str(&format!("\n\nA hook reports: {feedback}"));
        }
        for source in &self.config.context_sources {
            source.after_call(touches, &self.config.context);
        }
    }
}
