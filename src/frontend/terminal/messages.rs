//! What the full and the plain terminal both say.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::conversation::Message;
use crate::frontend::signals::StopSignal;
use crate::protocol::wire::{ClientRole, Hello};
use crate::protocol::{
    Failure, FailureKind, NoticeLevel, Op, RecentMessages, SessionStatus, TurnEnd,
};
use crate::sessions::display;
use crate::spec::Mode;

pub const PROMPT: &str = "❯ ";
pub const MULTILINE: &str = "/multiline";

/// The most that are shown of a conversation that is joined.
const MESSAGES: usize = 60;

pub fn hello() -> Hello {
    Hello::new(ClientRole::Viewer, MESSAGES)
}

/// The end of a conversation, and how many of the user's turns come before it.
pub fn last_turns(history: &RecentMessages) -> (usize, impl Iterator<Item = &Arc<Message>>) {
    const TURNS: usize = 3;
    let RecentMessages { messages, earlier_requests, .. } = history;
    let requests = messages.iter().enumerate().rev().filter(|(_, message)| message.is_request());
    let start = requests.map(|(index, _)| index).nth(TURNS - 1).unwrap_or(0);
    let start = start.max(messages.len().saturating_sub(MESSAGES));
    let earlier = messages.range(..start).filter(|message| message.is_request()).count();
    (earlier_requests + earlier, messages.range(start..))
}

/// What the user must not overlook about a session.
pub fn cautions(status: &SessionStatus) -> impl Iterator<Item = (&'static str, &'static str)> {
    let incognito = status.incognito.then_some(("INCOGNITO", "This conversation is not saved."));
    let yolo = (status.mode == Mode::BypassPermissions)
        .then_some(("YOLO", "Commands and edits run without asking."));
    incognito.into_iter().chain(yolo)
}

/// What there is to say of how a turn ended.
pub fn ending(end: &TurnEnd) -> Option<(NoticeLevel, String)> {
    let interrupted =
        (*end == TurnEnd::Interrupted).then(|| (NoticeLevel::Info, "Interrupted.".into()));
    end.problem().map(|problem| (NoticeLevel::Error, problem)).or(interrupted)
}

pub fn farewell(status: &SessionStatus, resumable: bool) -> Option<String> {
    if resumable {
        let name = status.quoted_name();
        let ended = if status.is_unattended { "Its run has ended. " } else { "" };
        return Some(format!("{ended}To continue: clyde resume {name}"));
    }
    status.incognito.then(|| "The incognito session is gone.".into())
}

/// What there is to say when a connection ends although its session has not closed.
pub fn parting(status: &SessionStatus, has_left: bool) -> Result<String, Failure> {
    let name = status.quoted_name();
    if has_left {
        return Ok(format!("{name} runs on. To come back: clyde attach {name}"));
    }
    let lost = FailureKind::Crash.because("the session's process was ended");
    Err(lost.with_hint(format!("all that was said is saved, and `clyde resume {name}` carries on")))
}

/// How a terminal leaves its session when it is told to stop.
pub fn leaving(signal: StopSignal) -> Op {
    if signal == StopSignal::Interrupt { Op::Detach } else { Op::HangUp }
}

pub fn since(start: Timestamp) -> Duration {
    Timestamp::now().duration_since(start).try_into().unwrap_or_default()
}

/// A running time in whole seconds, which does not flicker.
pub fn elapsed(start: Timestamp) -> String {
    match since(start) {
        short if short.as_secs() < 60 => format!("{}s", short.as_secs()),
        long => display::duration(long),
    }
}
