//! A session's view as server-sent events: all of it at first, then what changes.
//!
//! Nothing is queued for a connection. A slow one is sent the present when it is ready for more.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures::{Stream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::lookups;
use super::registry::{BrowserTab, RegistryState, SessionRegistry, project_name};
use super::view::{PageView, SentState};
use crate::sessions::{explanation, status};
use crate::store::{EntryId, SessionState};

/// How often a session that is not live is read again, for a change such as a rewind.
const POLL: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(30);

/// A stored session's head, name and state.
type StoredVersion = (Option<EntryId>, String, SessionState);

struct Feed {
    registry: Arc<SessionRegistry>,
    tab: BrowserTab,
    id: String,
    /// The name of the session's project if that is another one, until the page has been told.
    project: Option<String>,
    live: Option<(watch::Receiver<PageView>, SentState)>,
    stored: Option<StoredVersion>,
    problem: Option<String>,
    /// A tab that has been left open does not show that the user has seen a turn be cut off.
    is_new: bool,
    rest: Duration,
}

pub async fn follow(
    State(registry): RegistryState,
    Path(id): Path<String>,
    Query(tab): Query<BrowserTab>,
) -> impl IntoResponse {
    let feed = Feed {
        registry,
        tab,
        id,
        project: None,
        live: None,
        stored: None,
        problem: None,
        is_new: true,
        rest: Duration::ZERO,
    };
    events(futures::stream::unfold(feed, |mut feed| async move {
        sleep(feed.rest).await;
        let mut news = feed.next().await;
        feed.project.take().into_iter().for_each(|name| news["project"] = json!(name));
        let news = news.to_string();
        // A reply is sent whole as it grows, so a long one is sent less often.
        feed.rest = (FRAME + Duration::from_micros(news.len() as u64 * 2)).min(POLL);
        Some((news, feed))
    }))
}

/// Sends events so that a proxy neither buffers them nor ends a connection that is quiet.
pub fn events(news: impl Stream<Item = String> + Send + 'static) -> impl IntoResponse {
    let events = news.map(|news| Ok::<_, Infallible>(sse::Event::default().data(news)));
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default()))
}

impl Feed {
    async fn next(&mut self) -> Value {
        loop {
            let mut open = self.registry.open.subscribe();
            if self.live.is_none() {
                if let Err(error) = self.reach().await
                    && let Some(problem) = self.report(&error)
                {
                    return problem;
                }
                self.live = self
                    .registry
                    .find(&self.tab, &self.id)
                    .map(|it| (it.view.subscribe(), SentState::default()));
            }
            if let Some(changes) = self.live_update().await {
                return changes;
            }
            if let Some(changes) = self.stored_update().await {
                return changes;
            }
            let _ = timeout(POLL, open.changed()).await;
        }
    }

    /// Attaches to a live session, and wakes one whose ask waits for an answer.
    async fn reach(&mut self) -> Result<()> {
        let is_new = std::mem::take(&mut self.is_new);
        let session = self.registry.read_session(&self.id, move |paths, store, session| {
            if is_new || session.state != SessionState::Stopped {
                status::mark_seen(paths, store, &session)?;
            }
            Ok(session)
        });
        let session = session.await?;
        if is_new && session.project != self.registry.paths.project.main {
            self.project = Some(project_name(&session.project));
        }
        if session.running.is_some() {
            self.registry.attach(&self.tab, &self.id).await?;
        } else if session.state == SessionState::Asking && self.problem.is_none() {
            self.registry.find_or_resume(&self.tab, &self.id).await?;
        }
        Ok(())
    }

    /// `None` if the page has been told already.
    fn report(&mut self, error: &anyhow::Error) -> Option<Value> {
        let problem = format!("{error:#}");
        let is_new = self.problem.replace(problem.clone()).as_ref() != Some(&problem);
        is_new.then(|| json!({"problem": problem}))
    }

    /// `None` once the session is not open here.
    async fn live_update(&mut self) -> Option<Value> {
        let (view, seen) = self.live.as_mut()?;
        loop {
            {
                let view = view.borrow_and_update();
                self.id.clone_from(&view.session.status.uuid);
                if !view.is_open {
                    match view.last_changes(seen) {
                        Some(changes) => return Some(changes),
                        None => break,
                    }
                }
                if let Some(changes) = view.changes(seen) {
                    return Some(changes);
                }
            }
            if view.changed().await.is_err() {
                break;
            }
        }
        (self.live, self.stored, self.problem) = (None, None, None);
        None
    }

    async fn stored_update(&mut self) -> Option<Value> {
        let known = self.stored.clone();
        let reading = self.registry.read_session(&self.id, move |paths, store, session| {
            let version = (session.head, session.name.clone(), session.state);
            if known.as_ref() == Some(&version) {
                return Ok((version, None));
            }
            let spec =
                lookups::if_resumed(paths, &session).and_then(|it| explanation::if_launched(&it));
            let mode = spec.ok().map(|spec| spec.settings.permission_mode);
            let view = PageView::stored(store, &session, mode)?;
            Ok((version, view.changes(&mut SentState::default())))
        });
        match reading.await {
            Ok((version, changes)) => {
                self.stored = Some(version);
                changes
            }
            Err(error) => {
                self.stored = None;
                self.report(&error)
            }
        }
    }
}
