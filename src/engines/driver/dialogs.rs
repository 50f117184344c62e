//! The agent's dialogs as the session's asks, so that either can be answered.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::state::{AgentEvent, VendorEngine, WaitingPermission};
use crate::agent::{AgentConfig, DENIED};
use crate::engines::asking::{self, AskPlace, PermissionOutcome};
use crate::engines::foreign_calls::ForeignCall;
use crate::engines::relay::HookCall;
use crate::engines::screen::AgentState;
use crate::protocol::{Ask, Question};
use crate::spec::Mode;
use crate::text;

/// What answers Codex's dialog for a permission. The no also ends its turn.
const YES_KEY: &str = "y";
const NO_KEY: &str = "\x1b";
const KEEP_WAITING: &str = "Keep waiting";
const START_AFRESH: &str =
    "Start it afresh, which drops any draft and ends its background commands";
const PROMPT_IN_USE: &str = "its prompt is in use, so the message waits until you send one there";
/// The hook for a permission may come this long after the report of its dialog.
const LONGEST_HOOK_LAG: Duration = Duration::from_secs(2);

impl VendorEngine {
    pub(super) async fn ask_permission(
        &mut self,
        config: &Arc<AgentConfig>,
        hook: HookCall,
    ) -> Result<()> {
        let mut call = self.call_in(config, &hook);
        call.id = self.calls.like(&call).map(|known| known.id.clone()).unwrap_or_default();
        if self.vendor.asks_beside_hooks() {
            self.dialog = None;
        }
        // A yes lets a command of Codex's out of its sandbox.
        let is_confined = self.plan(&self.program, config).chosen_sandbox() == Some(true)
            && !self.vendor.asks_beside_hooks();
        let heeds_rules = !is_confined && !self.breaks_plan(config, &hook, &call);
        if let Some(outcome) = asking::settle(config, &call, heeds_rules).await {
            decide(hook, config, &call, outcome);
            return Ok(());
        }
        let place = if self.screen.is_some() { AskPlace::AlsoOnScreen } else { AskPlace::OnlyHere };
        let own_reason = || match call.main().input["description"].as_str() {
            Some(why) => format!("{} asks: {}", self.program.title(), text::one_line(why, 300)),
            None => format!("{} asks", self.program.title()),
        };
        let reason = call.objection(config).map_or_else(own_reason, |(_, why)| why);
        self.calls.await_yes(config, &call.id).await?;
        let waiting = WaitingPermission { call_id: call.id.clone(), ..<_>::default() };
        self.permissions.push(waiting.clone());
        self.show_next_dialog(config);
        let (config, screen, sender) = (config.clone(), self.screen.clone(), self.sender.clone());
        let WaitingPermission { withdrawn, shown, .. } = waiting;
        self.asks.spawn(async move {
            let _over = withdrawn.drop_guard_ref();
            let asked = withdrawn.run_until_cancelled(asking::ask(&config, &call, &reason, place));
            let mut asked = std::pin::pin!(asked);
            match shown.run_until_cancelled(&mut asked).await {
                Some(Some(outcome)) => return decide(hook, &config, &call, outcome),
                Some(None) => return hook.reply(Value::Null),
                None => hook.reply(Value::Null),
            }
            let Some((outcome, screen)) = asked.await.zip(screen) else { return };
            if withdrawn.run_until_cancelled(screen.until_dialog_takes_keys()).await != Some(true) {
                return;
            }
            let Err(why) = outcome else { return screen.press(YES_KEY.into()).await };
            call.count_denial(&config, &why);
            let told = format!("{} was not run. {DENIED}{why}", call.info(&config).title());
            let _ = sender.send(AgentEvent::Refused(told));
            screen.press(NO_KEY.into()).await;
        });
        Ok(())
    }

    /// Codex opens a dialog only once its hook has returned. It gets one at a time, so that a key
    /// that is pressed for the user cannot reach another.
    pub(super) fn show_next_dialog(&mut self, config: &AgentConfig) {
        self.permissions.retain(|it| !it.withdrawn.is_cancelled());
        if let Some(next) = self.permissions.first()
            && !self.vendor.asks_beside_hooks()
            && self.is_attached()
            && self.state() != AgentState::Blocked
            && config.mode() != Mode::DontAsk
        {
            next.shown.cancel();
        }
    }

    /// No hook tells that the user has answered in the agent's own dialog.
    pub(super) fn take_closed_dialog(&mut self) {
        let shows_all = self.vendor.asks_beside_hooks();
        let answered = self.permissions.extract_if(.., |it| shows_all || it.shown.is_cancelled());
        answered.for_each(|it| it.withdrawn.cancel());
        self.dialog = None;
    }

    fn pointer(&self, config: &AgentConfig, report: &str) -> String {
        let status = config.session.control.status();
        let name = shlex::try_quote(&status.name).unwrap_or_default();
        let what = Some(text::one_line(report, 200)).filter(|it| !it.is_empty());
        let what = what.map(|it| format!(" ({it})")).unwrap_or_default();
        format!(
            "{} waits in its own interface{what}; see `clyde attach {name}`",
            self.program.title()
        )
    }

    pub(super) fn ask_about_prompt(&mut self, config: &AgentConfig) {
        if self.dialog.is_some() {
            return;
        }
        let ask = on_screen(self.pointer(config, PROMPT_IN_USE), &[KEEP_WAITING, START_AFRESH]);
        let (control, sender) = (config.session.control.clone(), self.sender.clone());
        self.dialog = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            while control.attended && !control.is_stopping() {
                if control.question(ask.clone()).await.is_some_and(|it| it == [START_AFRESH]) {
                    return drop(sender.send(AgentEvent::PromptGivenUp));
                }
            }
        })));
    }

    /// Makes an ask of a dialog that no hook has told of. For one whose keys are not known, the ask
    /// only points to the agent's interface.
    pub(super) fn ask_about_dialog(&mut self, config: &AgentConfig, report: &str) {
        if self.dialog.is_some() {
            return;
        }
        let (control, agent) = (config.session.control.clone(), self.program.title());
        let pointer = on_screen(self.pointer(config, report), &[KEEP_WAITING]);
        let known = self.vendor.known_dialog(report).zip(self.screen.clone());
        let known = known.map(|(it, screen)| (format!("{agent} {}", it.question), it, screen));
        let sender = self.sender.clone();
        self.dialog = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            if let Some((title, dialog, screen)) = known {
                let chosen = control.question(on_screen(title.clone(), &["Yes", "No"])).await;
                if chosen.is_none_or(|chosen| chosen != ["Yes"]) {
                    let _ = sender.send(AgentEvent::Declined(title));
                    return;
                }
                for key in dialog.keys_for_yes {
                    if screen.until_dialog_takes_keys().await {
                        screen.press((*key).into()).await;
                    }
                }
            }
            tokio::time::sleep(LONGEST_HOOK_LAG).await;
            while !control.is_stopping() {
                control.ask(pointer.clone()).await;
            }
        })));
    }
}

fn on_screen(title: String, labels: &[&str]) -> Ask {
    let choices = labels.iter().map(|label| ((*label).into(), String::new())).collect();
    Ask { is_on_screen: true, ..Question { title, choices, ..Question::default() }.into() }
}

fn decide(hook: HookCall, config: &AgentConfig, call: &ForeignCall, outcome: PermissionOutcome) {
    let decision = match outcome {
        // Without the input, Claude Code takes a plan for one that nobody has seen.
        Ok(None) if call.main().name == asking::PLAN_TOOL => {
            json!({"behavior": "allow", "updatedInput": call.main().input})
        }
        Ok(None) => json!({"behavior": "allow"}),
        Ok(Some(input)) => json!({"behavior": "allow", "updatedInput": input}),
        Err(why) => {
            call.count_denial(config, &why);
            json!({"behavior": "deny", "message": format!("{DENIED}{why}")})
        }
    };
    hook.decide(json!({"decision": decision}));
}
