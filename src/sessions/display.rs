//! How front ends and exports word a session and a length of time.

use std::time::Duration;

use crate::agent::{DENIED, HELD, SAID_NO};
use crate::conversation::ToolResult;
use crate::store::{Session, SessionState};
use crate::text;
use crate::tools::shell::{JOB_ADVICE, TIMEOUT_ADVICE};

/// The title of the question whose choices are sessions.
pub const PICK_SESSION: &str = "Resume which?";

/// What a fork's model is told of a call that was running in the parent.
pub const RAN_IN_PARENT: &str =
    "This session was forked while the call ran in its parent. Check what it did there.";

/// A session's name and what tells it from the others, as a row of a picker.
pub fn session_choice(session: &Session) -> (String, String) {
    let facts = [
        Some(format!("{:>8}", text::age(session.last_used))),
        state(session).map(Into::into),
        session.setup.profile.clone(),
        session.parent.as_ref().map(|parent| format!("fork of {parent}")),
        Some(text::one_line(&session.last_request, 200)).filter(|text| !text.is_empty()),
    ];
    (session.name.clone(), facts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
}

/// `None` for a session that has no process and no news.
pub fn state(session: &Session) -> Option<&'static str> {
    (session.running.is_some() || session.state != SessionState::Idle).then(|| session.state.name())
}

/// For a call that was kept from running, a word for that and any reason. The rest of such a result
/// is advice to the model.
pub fn refusal(result: &ToolResult) -> Option<(&'static str, &str)> {
    let text = Some(result.text.as_str()).filter(|_| result.is_error)?;
    match text.strip_prefix(DENIED).and_then(|reason| reason.lines().next()) {
        Some(SAID_NO | HELD) => Some(("refused", "")),
        Some(reason) => Some(("denied", reason)),
        None if text.starts_with(crate::agent::INTERRUPTED) => Some(("interrupted", "")),
        None if text.starts_with(RAN_IN_PARENT) => Some(("left to the parent", "")),
        None => text.starts_with("Not run").then_some(("not run", "")),
    }
}

/// A command's result without what its notes advise the model to do.
pub fn without_advice(result: &str) -> String {
    crate::tools::outputs::without_pointer(result)
        .replace(TIMEOUT_ADVICE, "")
        .replace(JOB_ADVICE, "")
}

pub fn duration(took: Duration) -> String {
    match took.as_secs() {
        0 => format!("{}ms", took.as_millis().max(1)),
        1..10 => format!("{:.1}s", took.as_secs_f32()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

/// A way to finish a session's work, as the board and the browser offer it.
#[derive(serde::Serialize)]
pub struct FinishingCommand {
    pub label: &'static str,
    pub command: &'static str,
    pub description: &'static str,
}

pub fn finishing_steps(session: &Session) -> Vec<FinishingCommand> {
    let has_worktree = session.setup.worktree.is_some();
    let steps = [
        (true, "Verify", "/verify", "Run its check, and have it mend what fails"),
        (has_worktree, "Sync", "/sync", "Rebase its work onto its target"),
        (has_worktree, "Land", "/land", "Commit, sync, verify and move the target; it asks first"),
        (has_worktree, "Pull request", "/land --pr", "Push its branch and open one; it asks first"),
        (
            has_worktree || session.parent.is_some(),
            "Merge",
            "/merge",
            "Bring its files and findings to its parent",
        ),
    ];
    let step = |(applies, label, command, description): (bool, _, _, _)| {
        applies.then_some(FinishingCommand { label, command, description })
    };
    steps.into_iter().filter_map(step).collect()
}
