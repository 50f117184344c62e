//! Following one open session through its assignment.

use tokio_util::sync::CancellationToken;

use super::assignment::AssignmentEvent;
use crate::protocol::{Event, NoticeLevel, Op, SessionClient, TurnEnd, UserInput};
use crate::text::one_line;

/// Gives the session its input, and closes it once that is done or `stop` is cancelled.
pub(super) async fn follow(
    mut client: SessionClient,
    input: UserInput,
    stop: &CancellationToken,
    report: &dyn Fn(AssignmentEvent<'_>),
) -> TurnEnd {
    let warnings = client.view.notices.iter().filter(|it| it.0 != NoticeLevel::Info);
    warnings.for_each(|(_, text)| report(AssignmentEvent::Notice(text.clone())));
    report(AssignmentEvent::Doing("thinking".into()));
    client.send(Op::Queue(input));
    let end = stop.run_until_cancelled(until_finished(&mut client, report)).await.flatten();
    // After `Close` the model would be told that the user had interrupted it.
    client.send(if end.is_some() { Op::Close } else { Op::Stop });
    while client.next().await.is_some() {}
    end.unwrap_or(TurnEnd::Interrupted)
}

async fn until_finished(
    client: &mut SessionClient,
    report: &dyn Fn(AssignmentEvent<'_>),
) -> Option<TurnEnd> {
    loop {
        report(match client.next().await?.event() {
            Some(Event::Finished(outcome)) => {
                outcome
                    .denied
                    .iter()
                    .for_each(|it| report(AssignmentEvent::Notice(it.to_string())));
                return Some(outcome.end.clone());
            }
            Some(Event::ToolStarted(info)) => AssignmentEvent::Doing(one_line(&info.title(), 80)),
            Some(Event::ToolFinished { .. } | Event::Message { .. }) => {
                AssignmentEvent::Doing("thinking".into())
            }
            Some(Event::Activity(activity)) => AssignmentEvent::Doing(activity.clone()),
            Some(Event::Notice(level, text)) if *level != NoticeLevel::Info => {
                AssignmentEvent::Notice(text.clone())
            }
            _ => continue,
        });
    }
}
