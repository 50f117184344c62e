//! Whether a call may run: what the hooks, the policy and the user say of it.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::asking::UserRefusal;
use super::{
    AuthorizedCall, CallEffects, DENIED, Gate, HELD, ParkPermission, SAID_NO, StartedCall,
    asks_by_itself,
};
use crate::agent::{hook_contexts, suggested_updates};
use crate::conversation::ToolCall;
use crate::extensions::hooks::HookEvent;
use crate::policy::{Decision, Obstacle, Touch, Verdict};
use crate::protocol::Denial;
use crate::redact::placeholder;
use crate::spec::{HookPoint, Mode};
use crate::tools::AskPreview;
use crate::tools::builtin::PendingFiles;

impl Gate<'_> {
    /// A step of a patch is shown as it applies to the files that are `pending`.
    pub(super) async fn admit(
        &self,
        started: &mut StartedCall,
        pending: Option<&PendingFiles>,
    ) -> Result<AuthorizedCall> {
        let judging = self.judge(&mut started.call, &mut started.effects, pending);
        self.cancel.run_until_cancelled(judging).await.ok_or_else(|| self.did_not_run())?
    }

    async fn judge(
        &self,
        call: &mut ToolCall,
        effects: &mut CallEffects,
        pending: Option<&PendingFiles>,
    ) -> Result<AuthorizedCall> {
        let (tool, mut touches) = self.validate(call)?;
        Box::pin(self.config.notice_changes(self.messages)).await;
        let event = HookEvent::PreToolUse { tool: &call.name, id: &call.id, input: &call.input };
        let hooked = self.config.hook(event, self.messages).await;
        effects.context.extend(hook_contexts(hooked.context));
        effects.halt = hooked.halt;
        if let Some(reason) = hooked.block.as_ref().or(effects.halt.as_ref()) {
            return Err(self.deny(call, format!("a hook blocked it: {reason}")));
        }
        if let Some(input) = hooked.updated_input {
            touches = self.replace_input(call, input)?;
        }
        if call.name == "TodoWrite"
            && let Some(reason) = Box::pin(self.config.hook_tasks(&call.input, self.messages)).await
        {
            return Err(self.deny(call, format!("a hook objects to {reason}")));
        }
        let mut decision = self.decide(call, &touches);
        if let Some((verdict, reason)) = hooked.permission {
            apply_hook_outcome(&mut decision, verdict, reason, self.config.mode());
        }
        // The tools that write one file put its own secrets back.
        if !decision.read_only
            && !matches!(touches[..], [Touch::Write(_)])
            && let Some(placeholder) = placeholder::first_in(&call.input)
        {
            bail!(
                "{placeholder} only stands for a secret, so nothing ran. Refer to the variable or \
                 file that holds it, or change a file that holds it with Edit."
            );
        }
        let is_owed = self.parking == ParkPermission::Resumed && !asks_by_itself(call);
        if is_owed && decision.verdict == Verdict::Allow {
            decision.verdict = Verdict::Ask;
            decision.reason = "it was put to you before the rules came to allow it".into();
        }
        // A sub-agent that is taken up again has had its yes.
        if decision.verdict == Verdict::Ask && self.has_left_subagent(call) {
            return Ok(AuthorizedCall { tool, touches, decision, approved: true });
        }
        let preview = || {
            let context = &self.config.context;
            let of_step = pending.and_then(|files| files.preview(call, context));
            of_step.unwrap_or_else(|| tool.preview(&call.input, context))
        };
        let approved = self.settle(call, &decision, preview, effects, self.parking).await?;
        if let Some((input, is_hooks)) = effects.changed_input.take() {
            touches = self.replace_input(call, input)?;
            decision = self.decide(call, &touches);
            let is_beyond_hook =
                is_hooks && decision.verdict == Verdict::Ask && !decision.only_by_mode;
            if decision.verdict == Verdict::Deny || is_beyond_hook {
                return Err(self.deny(call, format!("as it was changed: {}", decision.reason)));
            }
            self.config.policy.grant(decision.grant.clone(), false);
        }
        Ok(AuthorizedCall { tool, touches, decision, approved })
    }

    fn replace_input(&self, call: &mut ToolCall, input: Value) -> Result<Vec<Touch>> {
        call.input = input;
        *call = self.config.toolbox.understand(call);
        Ok(self.validate(call)?.1)
    }

    /// Acts on a decision. `Ok` lets the call go on, and says whether that took a yes.
    async fn settle(
        &self,
        call: &ToolCall,
        decision: &Decision,
        preview: impl FnOnce() -> Result<AskPreview>,
        effects: &mut CallEffects,
        parking: ParkPermission,
    ) -> Result<bool> {
        let reason = &decision.reason;
        let advice = match (decision.obstacle, self.config.supervisor.identity()) {
            (Obstacle::PlanMode, Some(_)) => {
                "You only read. Say in your report what should be done."
            }
            (obstacle, _) => obstacle.advice(),
        };
        let advised = |denial| anyhow::anyhow!("{denial}\n{advice}");
        if decision.verdict == Verdict::Ask && parking != ParkPermission::Resumed {
            let ToolCall { name: tool, id, input } = call;
            let suggestions = &suggested_updates(decision.grant.rules.iter().map(String::as_str));
            let event = HookEvent::PermissionRequest { tool, id, input, suggestions };
            let hooked = self.config.hook(event, self.messages).await;
            if let Some(reason) = hooked.block.or(hooked.halt) {
                return Err(self.deny(call, format!("a hook said no: {reason}")));
            }
            let says_yes = matches!(hooked.permission, Some((Verdict::Allow, _)));
            if let Err(error) = self.config.update_permissions(&hooked.permission_updates) {
                return Err(self.deny(call, format!("{error:#}")));
            }
            if says_yes && decision.only_by_mode {
                effects.changed_input =
                    hooked.updated_input.filter(|it| it != input).map(|it| (it, true));
                return Ok(false);
            }
        }
        let cannot_ask = decision.verdict == Verdict::Ask && !self.config.supervisor.can_ask();
        if self.config.mode() == Mode::AllIn && (cannot_ask || decision.verdict == Verdict::Deny) {
            let ToolCall { name, id, input } = call;
            let fields = || json!({"tool_name": name, "tool_input": input, "tool_use_id": id, "reason": reason});
            self.config
                .hook_at(HookPoint::PermissionDenied, Some(name), self.messages, fields)
                .await;
        }
        match decision.verdict {
            Verdict::Allow => Ok(false),
            Verdict::Deny => Err(advised(self.deny(call, reason.clone()))),
            Verdict::Ask if cannot_ask => {
                let reason = format!("it needs a yes, and there is nobody to ask: {reason}");
                Err(advised(self.deny(call, reason)))
            }
            Verdict::Ask => {
                let preview = preview()?;
                let asking = self.ask(call, decision, preview, parking, &mut effects.context);
                let refusal = match asking.await {
                    Ok(input) => {
                        effects.changed_input = input.map(|input| (input, false));
                        return Ok(true);
                    }
                    Err(refusal) => refusal,
                };
                effects.refused_by_user = !matches!(refusal, UserRefusal::Explained(_));
                Err(self.deny(
                    call,
                    match refusal {
                        UserRefusal::No => SAID_NO.into(),
                        UserRefusal::Explained(message) => message,
                        UserRefusal::Words => HELD.into(),
                    },
                ))
            }
        }
    }

    /// Acts on a decision about a running call, whose input can no longer change.
    pub(super) async fn settle_midway(
        &self,
        call: &ToolCall,
        decision: &Decision,
        preview: impl FnOnce() -> Result<AskPreview>,
    ) -> Result<()> {
        let mut effects = CallEffects::default();
        self.settle(call, decision, preview, &mut effects, ParkPermission::Never).await?;
        match effects.changed_input {
            Some(_) => Err(self.deny(call, "the yes was for other input".into())),
            None => Ok(()),
        }
    }

    fn deny(&self, call: &ToolCall, reason: String) -> anyhow::Error {
        self.config.trace("permissions", "denied", json!({"tool": call.name, "reason": reason}));
        let error = anyhow::anyhow!("{DENIED}{reason}");
        self.config.session.emit_detail(|| {
            json!({"type": "system", "subtype": "permission_denied", "tool_name": call.name, "tool_use_id": call.id, "message": reason})
        });
        self.config.session.costs.count_denial(Denial { call: call.clone(), reason });
        error
    }
}

/// A hook may settle what only the mode would ask, or ask for a yes. It never lifts a rule.
fn apply_hook_outcome(decision: &mut Decision, verdict: Verdict, reason: String, mode: Mode) {
    let would_ask = decision.verdict == Verdict::Ask || decision.would_ask;
    let never_asks = matches!(mode, Mode::DontAsk | Mode::BypassPermissions);
    match verdict {
        Verdict::Allow if would_ask && decision.only_by_mode => decision.verdict = Verdict::Allow,
        Verdict::Ask | Verdict::Deny if decision.verdict == Verdict::Allow => {
            decision.verdict = if never_asks { Verdict::Deny } else { verdict };
            decision.reason = format!("a hook asks for a yes: {reason}");
            decision.grant.rules.clear();
            decision.grant.session_rules.clear();
        }
        Verdict::Ask if would_ask => decision.reason += &format!("; a hook asks too: {reason}"),
        _ => {}
    }
}
