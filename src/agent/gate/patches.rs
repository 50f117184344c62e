//! A patch passes the gate as one call for each file. All are admitted before the first one runs.

use std::mem::take;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::running::GRACE;
use super::{AuthorizedCall, CallEffects, CallOutcome, Gate, ParkPermission, StartedCall};
use crate::conversation::{ToolCall, ToolResult};
use crate::policy::Verdict;
use crate::protocol::CallOrigin;
use crate::tools::builtin::PendingFiles;
use crate::tools::builtin::patch::{self, PatchStep};
use crate::tools::shell::shell_folder;

struct JudgedStep {
    step: PatchStep,
    started: StartedCall,
    admitted: Result<AuthorizedCall>,
    /// Where its paths led when it was judged.
    real_paths: Vec<PathBuf>,
}

impl Gate<'_> {
    /// The call of `apply_patch` that this one is, or plainly means.
    pub(super) fn as_patch(&self, call: &ToolCall) -> Option<ToolCall> {
        let context = &self.config.context;
        let input = match call.name.as_str() {
            patch::NAME => call.input.clone(),
            "Bash" => {
                let patch = patch::in_command(call.input["command"].as_str()?)?;
                let cwd = call.input["cwd"].as_str().unwrap_or_default();
                let folder = context.paths.absolute(cwd.as_ref(), &shell_folder(context));
                // The paths of a patch start at the working folder.
                (folder == context.paths.cwd).then(|| json!({"input": patch}))?
            }
            _ => return None,
        };
        let call = ToolCall { id: call.id.clone(), name: patch::NAME.into(), input };
        self.config.toolbox.find(patch::NAME).is_err().then_some(call)
    }

    pub(super) async fn pass_patch(&self, call: ToolCall, origin: CallOrigin) -> CallOutcome {
        let steps = match patch::steps(&call.input, &self.config.context) {
            Ok(steps) => steps,
            Err(error) => {
                let error = anyhow!("Nothing was changed: {error:#}.");
                return self.finish(self.start(call, origin), Err(error)).await;
            }
        };
        let is_one_step = steps.len() == 1;
        let judged = self.judge_steps(steps, &call.id, origin).await;
        let is_refused = judged.iter().any(|it| it.admitted.is_err());
        let outcomes = match is_refused {
            true => self.refuse_steps(judged).await,
            false => self.apply_despite_interrupt(judged).await,
        };
        let (mut said, mut is_error, mut effects) = (Vec::new(), false, CallEffects::default());
        for outcome in outcomes {
            said.push(outcome.result.text);
            is_error |= outcome.result.is_error;
            effects.context.extend(outcome.effects.context);
            effects.refused_by_user |= outcome.effects.refused_by_user;
            effects.halt = effects.halt.or(outcome.effects.halt);
        }
        if is_refused && !is_one_step {
            said.push("No part of the patch was applied.".into());
        }
        let (call_id, text, images) = (call.id, said.join("\n"), Vec::new());
        CallOutcome { result: ToolResult { call_id, text, images, is_error, diff: None }, effects }
    }

    /// Admits the steps and tries them in memory, until every failure that can be foreseen is known.
    async fn judge_steps(
        &self,
        steps: Vec<PatchStep>,
        call_id: &str,
        origin: CallOrigin,
    ) -> Vec<JudgedStep> {
        // The steps that are bound to fail go first, so that nobody is asked in vain.
        let are_several = steps.len() > 1;
        let (failing, others): (Vec<_>, Vec<_>) = steps
            .into_iter()
            .partition(|it| are_several && !it.follows_another && self.would_fail(it));
        let (foreseen, mut has_failed) = (failing.len(), false);
        let (mut judged, mut pending) = (Vec::new(), PendingFiles::default());
        let context = &self.config.context;
        for (index, step) in failing.into_iter().chain(others).enumerate() {
            // After parking, the patch would start again from its first file.
            let (id, parking) = match index {
                0 => (call_id.into(), self.parking),
                _ => (format!("{call_id}-{index}"), ParkPermission::Never),
            };
            let (gate, real_paths) = (Gate { parking, ..self.clone() }, step.real_paths());
            let mut started = self.start(step.call(id), origin.clone());
            let admitted = gate.admit(&mut started, Some(&pending)).await;
            let admitted =
                admitted.and_then(|it| pending.apply(&step, &started.call, context).map(|()| it));
            has_failed |= admitted.is_err();
            let is_stopped = started.effects.refused_by_user || started.effects.halt.is_some();
            judged.push(JudgedStep { step, started, admitted, real_paths });
            if has_failed && (is_stopped || index + 1 >= foreseen) {
                return judged;
            }
        }
        // A file may have changed while the user was asked about another.
        if judged.iter().any(|it| it.admitted.as_ref().is_ok_and(|it| it.approved)) {
            let mut pending = PendingFiles::default();
            for JudgedStep { step, started, admitted, .. } in &mut judged {
                if let Err(error) = pending.apply(step, &started.call, context) {
                    *admitted = Err(error);
                }
            }
        }
        judged
    }

    fn would_fail(&self, step: &PatchStep) -> bool {
        let call = step.call(String::new());
        let Ok((_, touches)) = self.validate(&call) else { return true };
        match self.decide(&call, &touches).verdict {
            Verdict::Deny => true,
            Verdict::Ask if !self.config.supervisor.can_ask() => true,
            _ => PendingFiles::default().apply(step, &call, &self.config.context).is_err(),
        }
    }

    /// Finishes every step without running it. The outcomes are those of the ones that were refused.
    async fn refuse_steps(&self, judged: Vec<JudgedStep>) -> Vec<CallOutcome> {
        let (mut refused, others): (Vec<_>, Vec<_>) =
            judged.into_iter().partition(|it| it.admitted.is_err());
        let gate = Gate { checks_now: false, ..self.clone() };
        for mut other in others {
            refused[0].started.effects.context.extend(take(&mut other.started.effects.context));
            gate.finish(other.started, Err(not_run(&other.step))).await;
        }
        let (count, mut outcomes) = (refused.len(), Vec::new());
        for JudgedStep { started, admitted, .. } in refused {
            let gate = if outcomes.len() + 1 == count { self } else { &gate };
            outcomes.push(gate.finish(started, admitted).await);
        }
        outcomes
    }

    /// The steps are quick, so after an interrupt they get a moment in which to end together.
    async fn apply_despite_interrupt(&self, judged: Vec<JudgedStep>) -> Vec<CallOutcome> {
        let late = CancellationToken::new();
        let gate = Gate { cancel: &late, ..self.clone() };
        let passing_on = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
            late.cancel();
            std::future::pending().await
        };
        tokio::select! {
            outcomes = gate.apply_steps(judged) => outcomes,
            never = passing_on => never,
        }
    }

    async fn apply_steps(&self, judged: Vec<JudgedStep>) -> Vec<CallOutcome> {
        let (count, mut outcomes) = (judged.len(), Vec::<CallOutcome>::new());
        for JudgedStep { step, started, mut admitted, real_paths } in judged {
            if outcomes.last().is_some_and(|it| it.result.is_error) {
                admitted = Err(not_run(&step));
            } else if step.real_paths() != real_paths {
                admitted =
                    Err(anyhow!("{} was not changed, as it now leads elsewhere.", step.file));
            }
            let checks_now = self.checks_now && outcomes.len() + 1 == count;
            let mut outcome = Gate { checks_now, ..self.clone() }.finish(started, admitted).await;
            outcome.result.text = outcome.result.text.replacen("(no output)", &step.done(), 1);
            outcomes.push(outcome);
        }
        outcomes
    }
}

fn not_run(step: &PatchStep) -> anyhow::Error {
    anyhow!("Not run: the part for {}, because another part failed.", step.file)
}
