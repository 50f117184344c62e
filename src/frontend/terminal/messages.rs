//! What the full and the plain terminal both say.

use std::sync::Arc;
use std::time::Instant;

use crate::agent::{NoticeLevel, SessionStatus, TurnEnd};
use crate::conversation::Message;
use crate::sessions::display;
use crate::spec::Mode;

pub const PROMPT: &str = "❯ ";
pub const MULTILINE: &str = "/multiline";

/// The end of a conversation, and how many of the user's turns come before it.
pub fn last_turns(history: &[Arc<Message>]) -> (usize, &[Arc<Message>]) {
    const TURNS: usize = 3;
    const MESSAGES: usize = 60;
    let requests = history.iter().enumerate().rev().filter(|(_, message)| message.is_request());
    let start = requests.map(|(index, _)| index).nth(TURNS - 1).unwrap_or(0);
    let (earlier, last) = history.split_at(start.max(history.len().saturating_sub(MESSAGES)));
    (earlier.iter().filter(|message| message.is_request()).count(), last)
}

/// What the user must not overlook about a session.
pub fn cautions(status: &SessionStatus) -> impl Iterator<Item = (&'static str, &'static str)> {
    let incognito = status.incognito.then_some(("INCOGNITO", "This conversation is not saved."));
    let yolo = (status.mode == Mode::BypassPermissions)
        .then_some(("YOLO", "Commands and edits run without asking."));
    incognito.into_iter().chain(yolo)
}

/// What there is to say of how a turn ended.
pub fn ending(end: &TurnEnd) -> Option<(NoticeLevel, &str)> {
    let interrupted = (*end == TurnEnd::Interrupted).then_some((NoticeLevel::Info, "Interrupted."));
    end.problem().map(|problem| (NoticeLevel::Error, problem)).or(interrupted)
}

pub fn farewell(status: &SessionStatus, resumable: bool) -> Option<String> {
    if resumable {
        let name = shlex::try_quote(&status.name).unwrap_or_default();
        return Some(format!("To continue: clyde resume {name}"));
    }
    status.incognito.then(|| "The incognito session is gone.".into())
}

/// A running time in whole seconds, which does not flicker.
pub fn elapsed(since: Instant) -> String {
    match since.elapsed() {
        short if short.as_secs() < 60 => format!("{}s", short.as_secs()),
        long => display::duration(long),
    }
}
