//! The ask that waits, and what a later process needs to take up its turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::conversation::Role;
use crate::protocol::{Answer, Ask, CallOrigin, Event, SessionView};

#[derive(Default)]
pub struct AskState {
    /// The ask that waits, and since when. It may be that of an earlier process.
    pub waiting: Option<(Arc<Ask>, Timestamp)>,
    /// Set while this process has the ask open.
    pub answer_to: Option<oneshot::Sender<Answer>>,
    pub turn: SavedTurn,
    /// The sub-agents of an earlier process that this one has yet to take up.
    pub left: BTreeSet<String>,
}

/// What the journal does not say of the turn under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedTurn {
    /// The calls of the last reply that have started a sub-agent, and whether that waits at an ask.
    pub subagents: BTreeMap<String, bool>,
    /// What the model has yet to be told of the jobs that have ended, by their ids.
    pub job_notices: BTreeMap<String, String>,
    /// The git branch on which each call that waits for a yes was first put.
    pub branches: BTreeMap<String, Option<String>>,
    /// What the user has answered the calls that are running, by the key of each ask.
    answers: Vec<(u64, Answer)>,
    /// The answers to calls that were cut off. Each is used once more if its ask is put again.
    answers_to_reuse: Vec<(u64, Answer)>,
}

impl AskState {
    pub fn restored(waiting: Option<(Arc<Ask>, Timestamp)>, mut turn: SavedTurn) -> Self {
        if waiting.as_ref().is_none_or(|(ask, _)| ask.subagent.is_none()) {
            turn.subagents.clear();
        }
        if waiting.as_ref().is_some_and(|(ask, _)| ask.is_midway || ask.permission.is_none()) {
            turn.answers_to_reuse.append(&mut turn.answers);
        }
        Self { waiting, answer_to: None, left: turn.subagents.keys().cloned().collect(), turn }
    }

    /// An ask that is still open is that of a sub-agent in the background, and so stays.
    pub fn end_turn(&mut self) {
        let Self { waiting, answer_to, .. } = std::mem::take(self);
        (self.waiting, self.answer_to) = (waiting.filter(|_| answer_to.is_some()), answer_to);
    }

    /// Decides whether a new ask can outlast this process, and gives it its id.
    pub fn admit(&mut self, mut ask: Ask, view: &SessionView) -> Ask {
        let origin = ask.permission.as_ref().map(|it| &it.call.origin);
        // A sub-agent in the background asks while its parent may have no call running.
        let is_of_subagent =
            ask.subagent.is_some() || matches!(origin, Some(CallOrigin::Subagent(_)));
        if let Some(call) = &ask.subagent {
            match self.turn.subagents.get_mut(call) {
                Some(is_asking) => *is_asking = true,
                None => (ask.is_resumable, ask.subagent) = (false, None),
            }
        }
        let is_in_call =
            is_of_subagent || view.calls.iter().any(|call| call.info.origin == CallOrigin::Model);
        ask.is_midway |= !ask.is_resumable && is_in_call && !ask.question.secret && !ask.is_aside;
        ask.with_id()
    }

    pub fn reuse_answer(&mut self, ask: &Ask) -> Option<Answer> {
        let earlier = &mut self.turn.answers_to_reuse;
        // A call that a killed sub-agent had asked about comes back as a new call, with another id.
        let place = earlier.iter().position(|(key, _)| [key_of(ask), ask.content()].contains(key));
        // The ask of an earlier process is put to the user, whatever they said to one like it.
        let (content, answer) = earlier.remove(place.filter(|_| !ask.is_midway)?);
        self.turn.answers.push((content, answer.clone()));
        Some(answer)
    }

    /// Whether another sub-agent has yet to put the ask that the user was last shown.
    pub fn is_overtaking(&self, ask: &Ask) -> bool {
        let earlier = self.waiting.as_ref().filter(|_| self.answer_to.is_none());
        earlier.is_some_and(|(it, _)| it.subagent.is_some() && it.subagent != ask.subagent)
    }

    pub fn note_answer(&mut self, ask: &Ask, answer: &Answer) {
        ask.subagent.iter().for_each(|call| self.subagent_goes_on(call));
        let SavedTurn { answers, answers_to_reuse, branches, .. } = &mut self.turn;
        ask.permission.iter().for_each(|it| drop(branches.remove(&it.call.call.id)));
        let kept = if ask.is_resumable && ask.is_midway { answers_to_reuse } else { answers };
        let may_be_put_again = ask.is_midway || (ask.is_resumable && ask.permission.is_none());
        kept.extend(may_be_put_again.then(|| (key_of(ask), answer.clone())));
    }

    fn subagent_goes_on(&mut self, call: &str) {
        self.turn.subagents.get_mut(call).into_iter().for_each(|is_asking| *is_asking = false);
    }

    pub fn follow(&mut self, event: &Event) {
        match event {
            Event::Message { message, .. } => {
                // The ask of an earlier process is void once the conversation has moved on.
                self.waiting.take_if(|_| self.answer_to.is_none());
                if message.role == Role::Assistant {
                    self.turn.subagents.clear();
                    self.turn.answers.clear();
                    self.left.clear();
                }
            }
            Event::ToolFinished { info, .. } if let CallOrigin::Subagent(call) = &info.origin => {
                self.subagent_goes_on(call);
            }
            _ => {}
        }
    }

    /// Whether each running call waits at an ask, or is that of a sub-agent that does.
    pub fn holds_every_call(&self, view: &SessionView) -> bool {
        let is_asking = |call: &String| self.turn.subagents.get(call) == Some(&true);
        view.calls.iter().all(|running| match &running.info.origin {
            CallOrigin::Subagent(call) => is_asking(call),
            _ => is_asking(&running.info.call.id) || (view.ask.is_some() && view.calls.len() == 1),
        })
    }
}

/// A call that is taken up puts its earlier questions under the same ids. One that the model repeats
/// is a new call, whose asks are known by their content alone.
fn key_of(ask: &Ask) -> u64 {
    if ask.is_resumable && !ask.is_midway { ask.id } else { ask.content() }
}
