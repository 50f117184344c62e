//! The loop: send the window, run the calls of the reply, and go round until the model is done.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::calls::since_last_reply;
use super::compaction::CompactionTrigger;
use super::laya::{Laya, LoopJudgment};
use super::request::ModelResponse;
use super::structured_output::OutputTries;
use super::{Agent, AgentConfig, cost, failure_of, hook_contexts, user_entry};
use crate::conversation::{Block, Context, Message, ToolCall};
use crate::extensions::hooks::HookEvent;
use crate::protocol::{
    Event, FailureKind, NoticeLevel, TurnEnd, TurnLimit, TurnOutcome, UserInput,
};
use crate::provider::{ProviderError, ProviderErrorKind, StopReason};
use crate::store::Entry;
use crate::tools::redaction::CallSecrets;
use crate::tools::shell;

/// How often Stop hooks may send the model back to work in one turn.
pub(super) const MAX_SENT_BACK: u32 = 8;
/// How often a reply cut at its token limit, or too large a prompt, gets another try in a row.
const MAX_RECOVERIES: u32 = 3;
/// A model may fetch again what was refused, once a compaction has made it forget that.
const MAX_RECENT_OVERFLOWS: usize = 5;
const RECENT_ROUNDS: u32 = 30;
/// How many replies in a row the provider may pause.
const MAX_PAUSES: u32 = 20;

const OUTCOME_UNKNOWN: &str = "Outcome unknown: clyde stopped before this call finished, and did \
not run it again. Check what it did before you repeat it.";
const TAKING_OVER: &str = "Another model began this turn and did not finish. Check what it has \
done, and do not repeat what failed.";
const CUT_SHORT: &str = "Your reply was cut at the output limit, and any unfinished tool call in it \
did not run. Carry on from there, in smaller pieces.";
const EMPTY_REPLY: &str = "Your reply was empty. Carry on with the work, or say that it is done.";

pub const CARRY_ON: &str =
    "Your turn ended before the work was done. Carry on from where you were.";
/// A plan's limit may be a weekly one.
const LONGEST_RESET: Duration = Duration::from_secs(8 * 24 * 60 * 60);

pub enum TurnStart {
    Input(UserInput),
    /// Goes on with a turn that was cut off.
    CarryOn,
    /// Goes on with a turn that waits at an ask, by putting that again.
    AskAgain,
    /// Only tells the model what is new, such as the end of a background job.
    News,
}

#[derive(Default)]
struct TurnState {
    /// What the user last asked, which picks the notes that the model is shown.
    request: String,
    answer: String,
    rounds: u32,
    /// Rounds that earlier models had, which do not count against the one that took over.
    rounds_of_others: u32,
    sent_back: u32,
    cuts_in_a_row: u32,
    pauses_in_a_row: u32,
    overflows_in_a_row: u32,
    /// The rounds whose request was refused until the conversation was compacted.
    overflowed_at: BTreeSet<u32>,
    was_empty: bool,
    has_paused: bool,
    laya: Laya,
    output_tries: OutputTries,
}

impl TurnState {
    fn may_compact_again(&self) -> bool {
        let recent = self.rounds.saturating_sub(RECENT_ROUNDS)..self.rounds;
        self.overflows_in_a_row < MAX_RECOVERIES
            && self.overflowed_at.range(recent).count() < MAX_RECENT_OVERFLOWS
    }
}

impl Agent<'_> {
    /// Works on one input. The outcome has its end, its rounds and the model's last words.
    pub async fn turn(&mut self, start: TurnStart, cancel: &CancellationToken) -> TurnOutcome {
        // The user may have changed files since the last turn.
        self.config.checks.forget_problems().await;
        let config = self.config.clone();
        let _shells = shell::prestart(&config.context, config.policy(), config.mode());
        let (mut turn, stop) = (TurnState::default(), cancel.child_token());
        // A sub-agent is stopped with its parent.
        let is_timed = config.settings().time_limit.is_some() && config.is_main_agent();
        let timer = is_timed.then(|| {
            AbortOnDropHandle::new(tokio::spawn(stop_in_time(config.clone(), stop.clone())))
        });
        let worked = Box::pin(self.work(start, &mut turn, &stop)).await;
        if matches!(worked, Ok(TurnEnd::Done)) && !turn.has_paused {
            stop.run_until_cancelled(self.refine_after_turn()).await;
        }
        self.end_skills_turn();
        drop(timer);
        let end = worked.and_then(|end| self.finish_turn(end, cancel)).unwrap_or_else(|error| {
            if !cancel.is_cancelled() {
                return TurnEnd::Failed(failure_of(&error));
            }
            // What a wait for the store was to save goes with the next commit.
            if failure_of(&error).kind != FailureKind::StoreBusy {
                config.warn(format!("{error:#}"));
            }
            TurnEnd::Interrupted
        });
        self.hook_early_end(&end, &turn.answer).await;
        TurnOutcome { answer: turn.answer, rounds: turn.rounds, ..end.into() }
    }

    async fn work(
        &mut self,
        start: TurnStart,
        turn: &mut TurnState,
        stop: &CancellationToken,
    ) -> Result<TurnEnd> {
        stop.run_until_cancelled(self.models.start_turn(&self.config)).await.transpose()?;
        if !matches!(start, TurnStart::AskAgain) {
            self.answer_open_calls(OUTCOME_UNKNOWN)?;
        }
        self.take_skills_model().await;
        let halt = match start {
            TurnStart::Input(input) => match self.commit_user_input(input, turn, stop).await? {
                Some(end) => return Ok(end),
                None => self.run_typed_skill(stop).await?,
            },
            TurnStart::CarryOn => {
                self.conversation.queue_context([Context::new("interrupt", CARRY_ON)]);
                None
            }
            TurnStart::News => None,
            TurnStart::AskAgain => self.run_open_calls(stop).await?,
        };
        if let Some(halt) = halt {
            return Ok(halted(&halt));
        }
        loop {
            let end = match self.limit_reached(turn, stop) {
                None if self.config.may_pause() && self.config.session.control.try_pause() => {
                    turn.has_paused = true;
                    Some(TurnEnd::Done)
                }
                None => self.round(turn, stop).await?,
                reached => reached,
            };
            if let Some(end) = end
                && !self.hand_off_if_stuck(&end, turn).await
            {
                return Ok(end);
            }
        }
    }

    /// Under cardShuffle, passes on a turn whose model is stuck or out of rounds.
    async fn hand_off_if_stuck(&mut self, end: &TurnEnd, turn: &mut TurnState) -> bool {
        if !(self.models.is_shuffled()
            && matches!(end, TurnEnd::Limit(TurnLimit::Turns | TurnLimit::Stuck, _)))
        {
            return false;
        }
        let cause = format!("{} is {}.", self.models.current().name(), end.name());
        let is_passed = self.fall_back(&cause, turn).await;
        if is_passed {
            self.conversation.queue_context([Context::new("progress", TAKING_OVER)]);
        }
        is_passed
    }

    async fn fall_back(&mut self, cause: &str, turn: &mut TurnState) -> bool {
        if self.models.is_shuffled() {
            turn.overflowed_at.clear();
            turn.rounds_of_others = self.config.supervisor.rounds();
            (turn.laya, turn.overflows_in_a_row, turn.pauses_in_a_row) = (Laya::default(), 0, 0);
        }
        self.models.fall_back(&self.config, cause).await
    }

    /// In the background nobody is there to try again later. Returns whether it has waited.
    async fn wait_for_reset(&self, failure: &ProviderError, stop: &CancellationToken) -> bool {
        let AgentConfig { session, .. } = &*self.config;
        let longest = session.costs.time_left(self.config.settings()).unwrap_or(LONGEST_RESET);
        let wait = failure.reset_in.filter(|wait| *wait <= longest.min(LONGEST_RESET));
        let has_successor = !self.config.settings().fallback_engines.is_empty();
        let wait = wait.filter(|_| session.control.status().background && !has_successor);
        let Some(wait) = wait else { return false };
        let reset = Timestamp::now() + wait;
        let shown = reset.to_zoned_datetime(TimeZone::system()).strftime("%a %R");
        self.config.warn(&failure.message);
        self.config
            .emit(Event::Activity(format!("Waiting until {shown} for the provider's limit")));
        // The timer's clock stands still while the machine sleeps.
        while let Ok(left) = Duration::try_from(reset.duration_since(Timestamp::now()))
            && !stop.is_cancelled()
        {
            let given_up = stop.run_until_cancelled(self.config.until_pause_wanted());
            if tokio::time::timeout(left.min(Duration::from_secs(60)), given_up).await.is_ok() {
                break;
            }
        }
        true
    }

    /// Finds a way on after a request that failed. `Some` ends the turn.
    async fn recover(
        &mut self,
        failure: ProviderError,
        turn: &mut TurnState,
        stop: &CancellationToken,
    ) -> Option<TurnEnd> {
        let recovered = match failure.kind {
            ProviderErrorKind::Overflow if turn.may_compact_again() => {
                turn.overflowed_at.insert(turn.rounds);
                turn.overflows_in_a_row += 1;
                true
            }
            kind if kind == ProviderErrorKind::Unavailable || self.models.is_shuffled() => {
                self.fall_back(&failure.message, turn).await
                    || self.models.take_stand_in(&self.config, &failure).await
                    || self.wait_for_reset(&failure, stop).await
            }
            _ => false,
        };
        (!recovered).then(|| TurnEnd::Failed(failure_of(&failure.into())))
    }

    /// One request and the calls in its reply. `Some` ends the turn.
    async fn round(
        &mut self,
        turn: &mut TurnState,
        stop: &CancellationToken,
    ) -> Result<Option<TurnEnd>> {
        if self.config.is_main_agent() {
            self.conversation.queue_context(self.config.session.control.take_shared());
        }
        while let Some(input) = self.config.supervisor.steering().take() {
            if let Some(TurnEnd::Failed(why)) = self.commit_user_input(input, turn, stop).await? {
                self.config.session.control.notify(NoticeLevel::Error, why.to_string());
            }
        }
        Box::pin(self.attach_for_skills(stop)).await;
        match stop.run_until_cancelled(self.prepare_window(turn)).await {
            None => return Ok(Some(TurnEnd::Interrupted)),
            Some(Ok(())) => {}
            Some(Err(error)) => {
                // A compaction's request may be the one that finds the provider down.
                let kind = error.downcast_ref::<ProviderError>().map(|failure| failure.kind);
                let is_passed = kind == Some(ProviderErrorKind::Unavailable)
                    && self.fall_back(&format!("{error:#}"), turn).await;
                return if is_passed { Ok(None) } else { Err(error) };
            }
        }
        // A compaction costs money too.
        let (costs, model) = (&self.config.session.costs, self.models.current());
        if let Some(end) = costs.over_cost(self.config.settings()) {
            return Ok(Some(end));
        }
        if !model.has_price()
            && let Some(why) = costs.unpriced_warning(self.config.settings(), model.name())
        {
            anyhow::bail!("{why}, or drop the limit");
        }
        let (reply, why) = match self.request_reply(take(&mut turn.was_empty), stop).await? {
            ModelResponse::Reply(reply, why) => (reply, why),
            ModelResponse::Abandoned => return Ok(None),
            ModelResponse::Interrupted => return Ok(Some(TurnEnd::Interrupted)),
            ModelResponse::Failure(failure) => {
                return Ok(self.recover(failure, turn, stop).await);
            }
        };
        turn.rounds += 1;
        turn.overflows_in_a_row = 0;
        if turn.cuts_in_a_row == 0 {
            turn.answer.clear();
        }
        turn.answer.push_str(&reply.text());
        let calls: Vec<_> = reply.tool_calls().collect();
        turn.cuts_in_a_row = if why == StopReason::Length { turn.cuts_in_a_row + 1 } else { 0 };
        turn.pauses_in_a_row = if why == StopReason::Paused { turn.pauses_in_a_row + 1 } else { 0 };
        turn.was_empty =
            why == StopReason::Done && calls.is_empty() && turn.answer.trim().is_empty();
        match why {
            StopReason::Done if turn.was_empty => {
                self.config.warn("the model's reply was empty, so it is asked again");
                self.conversation.queue_context([Context::new("progress", EMPTY_REPLY)]);
                return Ok(None);
            }
            StopReason::Refused(why) => return Ok(Some(TurnEnd::Refused(why))),
            StopReason::Length if turn.cuts_in_a_row > MAX_RECOVERIES => {
                let why = "stopped: the model's replies keep hitting their token limit. Ask for \
                           less at a time, or raise the model's maxOutputTokens.";
                return Ok(Some(TurnEnd::Limit(TurnLimit::OutputTokens, why.into())));
            }
            StopReason::Length => {
                self.conversation.queue_context([Context::new("limit", CUT_SHORT)])
            }
            StopReason::Paused if turn.pauses_in_a_row > MAX_PAUSES => {
                let why = "stopped: the provider keeps pausing its reply. Try again, or change \
                           the model.";
                return Ok(Some(TurnEnd::Limit(TurnLimit::Stuck, why.into())));
            }
            StopReason::Done if calls.is_empty() && turn.output_tries.remind(self.conversation) => {
                return Ok(turn.output_tries.exhausted());
            }
            StopReason::Done if calls.is_empty() => return self.try_to_stop(turn, stop).await,
            StopReason::Done | StopReason::Paused => {}
        }
        let folder = shell::shell_folder(&self.config.context);
        if let Some(halt) = self.run_calls(&calls, stop).await? {
            return Ok(Some(halted(&halt)));
        }
        if let Some(Some(halt)) = stop.run_until_cancelled(self.hook_batch(&calls, folder)).await {
            return Ok(Some(halted(&halt)));
        }
        if let Some(answer) = turn.output_tries.take_answer(&calls, self.conversation) {
            turn.answer = answer;
            return self.try_to_stop(turn, stop).await;
        }
        if let Some(end) = turn.output_tries.exhausted() {
            return Ok(Some(end));
        }
        Ok(self.judge_progress(turn, &calls))
    }

    /// Journals the user's message, after what the model must know with it. `Some` if it is not
    /// to be sent.
    async fn commit_user_input(
        &mut self,
        input: UserInput,
        turn: &mut TurnState,
        stop: &CancellationToken,
    ) -> Result<Option<TurnEnd>> {
        let supervisor = self.config.supervisor.clone();
        let hooking = self.hook_prompt(&input);
        let Some(hooked) = stop.run_until_cancelled(hooking).await else {
            // No hook has passed it, so it goes back to the prompt and not to the model.
            supervisor.steering().give_back(input);
            return Ok(Some(TurnEnd::Interrupted));
        };
        if let Some(why) = hooked.block.or(hooked.halt) {
            let blocked = FailureKind::Hook.because(format!("a hook blocked the message: {why}"));
            return Ok(Some(TurnEnd::Failed(blocked)));
        }
        self.conversation.queue_context(hook_contexts(hooked.context));
        self.attach_mentions(supervisor.steering().mentions_in(&input), stop).await;
        turn.request.clone_from(&input.text);
        turn.laya = Laya::default();
        let mut entries: Vec<_> = self.prefix_break().await.into_iter().collect();
        let mut blocks = self.context_updates(Some(&input.text), entries.first()).await;
        blocks.extend(input.images.iter().cloned().map(Block::Image));
        blocks.push(Block::Text(input.text.clone()));
        let request = Message { typed: input.typed.clone(), ..Message::user(blocks) };
        entries.push(Entry::Message(Arc::new(request)));
        let committed = self.conversation.commit_request(entries);
        committed.inspect_err(|_| supervisor.steering().give_back(input))?;
        Ok(None)
    }

    /// Brings the window up to date, and within the model's size.
    async fn prepare_window(&mut self, turn: &TurnState) -> Result<()> {
        self.take_skills_model().await;
        self.clear_old_results()?;
        let trigger = match turn.overflows_in_a_row {
            0 => self.is_nearly_full().then_some(CompactionTrigger::NearlyFull),
            times => Some(CompactionTrigger::Overflow { times }),
        };
        let compacted = match trigger {
            Some(trigger) => self.compact(trigger).await?,
            None => false,
        };
        let mut entries: Vec<_> = self.prefix_break().await.into_iter().collect();
        let restate = (compacted || !entries.is_empty()).then_some(turn.request.as_str());
        let context_updates = self.context_updates(restate, entries.first()).await;
        if !context_updates.is_empty() {
            entries.push(user_entry(context_updates));
        }
        if entries.is_empty() { Ok(()) } else { self.conversation.commit(entries) }
    }

    fn limit_reached(&self, turn: &TurnState, stop: &CancellationToken) -> Option<TurnEnd> {
        let settings = self.config.settings();
        let rounds = self.config.supervisor.rounds() - turn.rounds_of_others;
        if stop.is_cancelled() {
            return Some(TurnEnd::Interrupted);
        }
        let out_of_rounds =
            settings.max_turns.filter(|limit| rounds >= *limit).map(cost::out_of_rounds);
        self.config.session.costs.over_cost(settings).or(out_of_rounds)
    }

    /// The model has finished, unless the user has said more or a Stop hook sends it back.
    async fn try_to_stop(
        &mut self,
        turn: &mut TurnState,
        stop: &CancellationToken,
    ) -> Result<Option<TurnEnd>> {
        if self.config.supervisor.steering().is_waiting() {
            return Ok(None);
        }
        let event = HookEvent::Stop { active: turn.sent_back > 0, last_message: &turn.answer };
        let Some(hooked) = stop.run_until_cancelled(self.conversation.hook(event)).await else {
            return Ok(Some(TurnEnd::Interrupted));
        };
        // Context can only reach the model if the model goes on.
        let why = hooked.block.into_iter().chain(hooked.context).collect::<Vec<_>>().join("\n");
        if why.is_empty() || hooked.halt.is_some() {
            return Ok(Some(TurnEnd::Done));
        }
        if turn.sent_back == MAX_SENT_BACK {
            let notice = format!("a Stop hook still objects after {MAX_SENT_BACK} tries: {why}");
            self.config.warn(notice);
            return Ok(Some(TurnEnd::Done));
        }
        turn.sent_back += 1;
        let messages = &self.conversation.window().messages;
        let why = self.config.redact(why, messages, &CallSecrets::UNSEEN).await;
        self.conversation
            .add_context(Context::new("hook", format!("You are not done yet: {why}")))?;
        Ok(None)
    }

    fn judge_progress(&mut self, turn: &mut TurnState, calls: &[&ToolCall]) -> Option<TurnEnd> {
        let results = since_last_reply(&self.conversation.window().messages).1;
        let results: Vec<_> = results.iter().flat_map(|message| message.tool_results()).collect();
        let judgment = turn.laya.judge(calls, &results)?;
        self.config.trace("laya", judgment.name(), json!({"round": turn.rounds}));
        match judgment {
            LoopJudgment::Warn(advice) => {
                self.conversation.queue_context([Context::new("progress", advice)]);
                None
            }
            LoopJudgment::Stuck(why) => Some(TurnEnd::Limit(TurnLimit::Stuck, why)),
        }
    }

    fn finish_turn(&mut self, end: TurnEnd, cancel: &CancellationToken) -> Result<TurnEnd> {
        self.conversation.commit_side_charges()?;
        self.answer_open_calls("Not run, because the turn ended first.")?;
        if end != TurnEnd::Interrupted {
            return Ok(end);
        }
        if !cancel.is_cancelled() {
            return Ok(cost::out_of_time());
        }
        if !self.conversation.window().messages.is_empty() {
            let why = match self.config.stopped_by() {
                Some(cause) => format!("The session was cut off here, because {cause}."),
                None => "The user interrupted you here.".into(),
            };
            self.conversation.add_context(Context::new("interrupt", why))?;
        }
        Ok(end)
    }
}

/// The clock stands still while the turn only waits for the user, as it does with no process.
async fn stop_in_time(config: Arc<AgentConfig>, stop: CancellationToken) {
    let (costs, control) = (&config.session.costs, &config.session.control);
    while let Some(left) = costs.time_left(config.settings())
        && tokio::time::timeout(left, control.until_held(true)).await.is_ok()
    {
        costs.count_time(false);
        control.until_held(false).await;
        costs.count_time(true);
    }
    stop.cancel();
}

fn halted(why: &str) -> TurnEnd {
    TurnEnd::Failed(FailureKind::Hook.because(format!("a hook ended the turn: {why}")))
}
