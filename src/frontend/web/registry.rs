//! The sessions that this server is attached to, each for as long as a tab shows it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::sync::{Mutex, watch};

use super::draft_file::{self, ReturnedInput};
use super::view::PageView;
use crate::config::Paths;
use crate::frontend::file_names::FileNames;
use crate::protocol::wire::{ClientRole, Hello};
use crate::protocol::{Event, Op, RequestSender, ServerMessage, SessionClient, UserInput};
use crate::sessions::{OpenRequest, OpenTarget, archive};
use crate::store::{Session, Store};
use crate::{host, sessions};

const MAX_OPEN: usize = 32;
/// How long a page has to come back, as after a reload.
const GRACE: Duration = Duration::from_secs(3);

/// Each tab is a client of its own, so that `/fork` moves it alone and input returns to it alone.
#[derive(Clone, PartialEq, Deserialize)]
pub struct BrowserTab {
    #[serde(default)]
    tab: String,
}

/// A live session. `/fork` and `/resume` put another session in its place.
#[derive(Clone)]
pub struct OpenSession {
    pub requests: Arc<RequestSender>,
    pub view: watch::Sender<PageView>,
    tab: BrowserTab,
}

/// The folder whose files were last listed for `@`, when that was, and its files.
type FileListing = Option<(PathBuf, Instant, FileNames)>;

pub type RegistryState = axum::extract::State<Arc<SessionRegistry>>;

pub struct SessionRegistry {
    pub paths: Paths,
    /// The open sessions. Whoever watches this list is also woken when any session's state changes.
    pub open: watch::Sender<Vec<OpenSession>>,
    pub listing: Arc<parking_lot::Mutex<FileListing>>,
    /// A tab's feed and its requests share one client.
    opening: Mutex<()>,
}

impl OpenSession {
    pub fn id(&self) -> String {
        self.view.borrow().session.status.uuid.clone()
    }

    pub async fn request(&self, op: Op) -> Result<()> {
        Ok(self.requests.request(op).await.map(drop)?)
    }
}

impl SessionRegistry {
    pub fn new(paths: Paths) -> Self {
        let (open, listing, opening) = Default::default();
        Self { paths, open, listing, opening }
    }

    pub fn find(&self, tab: &BrowserTab, id: &str) -> Option<OpenSession> {
        self.all_of(id).into_iter().find(|session| session.tab == *tab)
    }

    /// Returns one client for each tab that shows the session.
    pub fn all_of(&self, id: &str) -> Vec<OpenSession> {
        self.open.borrow().iter().filter(|session| session.id() == id).cloned().collect()
    }

    /// Reads the store on another thread, so that other requests do not wait. It takes no lock.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Paths, &Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let paths = self.paths.clone();
        tokio::task::spawn_blocking(move || read(&paths, &archive::open(&paths)?)).await?
    }

    /// `read` gets the paths as they are in the session's project, which may be another one.
    pub async fn read_session<T: Send + 'static>(
        &self,
        id: &str,
        read: impl FnOnce(&Paths, &Store, Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = id.to_owned();
        self.read(move |paths, store| {
            let session = store.find_by_uuid(&id)?.context("there is no such session any more")?;
            read(&paths.in_project(&session.project)?, store, session)
        })
        .await
    }

    /// The session's name, and the paths from which that finds it.
    pub async fn locate(&self, id: &str) -> Result<(String, Paths)> {
        self.read_session(id, |paths, _, session| Ok((session.name, paths.clone()))).await
    }

    /// Attaches to the session if a process serves it.
    pub async fn attach(
        self: &Arc<Self>,
        tab: &BrowserTab,
        id: &str,
    ) -> Result<Option<OpenSession>> {
        let _alone = self.opening.lock().await;
        if let Some(session) = self.find(tab, id) {
            return Ok(Some(session));
        }
        let client = host::attach(&self.paths, id, &hello()).await?;
        Ok(client.map(|client| self.follow(tab.clone(), client)))
    }

    pub async fn find_or_resume(
        self: &Arc<Self>,
        tab: &BrowserTab,
        id: &str,
    ) -> Result<OpenSession> {
        if let Some(session) = self.find(tab, id) {
            return Ok(session);
        }
        let (name, paths) = self.locate(id).await?;
        self.enter(tab, paths, OpenRequest::of(OpenTarget::Resume { name })).await
    }

    /// A connection that drops meanwhile does not leave the session half open.
    pub async fn enter(
        self: &Arc<Self>,
        tab: &BrowserTab,
        paths: Paths,
        opening: OpenRequest,
    ) -> Result<OpenSession> {
        let opening = OpenRequest { attended: true, background: true, ..opening };
        tokio::spawn(self.clone().launch(tab.clone(), paths, opening)).await?
    }

    async fn launch(
        self: Arc<Self>,
        tab: BrowserTab,
        paths: Paths,
        opening: OpenRequest,
    ) -> Result<OpenSession> {
        let _alone = self.opening.lock().await;
        let resolution = sessions::resolve(&paths, opening)?;
        if let Some(session) = resolution.resumed().and_then(|it| self.find(&tab, &it.uuid)) {
            return Ok(session);
        }
        let count = self.open.borrow().len();
        ensure!(count < MAX_OPEN, "{MAX_OPEN} sessions are open here; close a tab first");
        resolution.check_trust(resolution.is_live())?;
        let first = resolution.declared_prompt();
        let client = host::open(&paths, resolution, hello(), None).await?;
        first.map(|first| client.send(Op::Send(first)));
        Ok(self.follow(tab, client))
    }

    fn follow(self: &Arc<Self>, tab: BrowserTab, mut client: SessionClient) -> OpenSession {
        let view = watch::Sender::new(PageView::open(&client));
        let session = OpenSession { requests: client.requests.clone(), view: view.clone(), tab };
        self.open.send_modify(|open| open.push(session.clone()));
        client.send(Op::TakeDrafts);
        let registry = self.clone();
        tokio::spawn(async move {
            let mut unwatched = std::pin::pin!(unwatched(&view));
            let mut withdrawn: Vec<String> = Vec::new();
            loop {
                let envelope = tokio::select! {
                    biased;
                    message = client.next() => match message {
                        Some(ServerMessage::Event(envelope)) => envelope,
                        Some(ServerMessage::Reply(..)) => continue,
                        None => break,
                    },
                    () = &mut unwatched, if !client.awaits_reply() => break,
                };
                let uuid = &client.view.status.uuid;
                match &envelope.event {
                    Event::Returned { inputs, drafts, to } if *to == client.requests.client => {
                        if !inputs.is_empty() {
                            withdrawn = drafts.iter().map(draft_file::digest).collect();
                        }
                        let returned = registry.keep_returned(&client, drafts);
                        view.send_modify(|view| view.returned.extend(returned));
                    }
                    Event::Started => withdrawn.clear(),
                    Event::Closed { .. } if !withdrawn.is_empty() => {
                        let paths = &registry.paths;
                        let _ =
                            draft_file::update(paths, uuid, |it| it.repeats.append(&mut withdrawn));
                    }
                    _ => {}
                }
                view.send_modify(|view| view.apply(&envelope));
            }
            registry.open.send_modify(|open| open.retain(|it| !it.view.same_channel(&view)));
            view.send_modify(|view| view.is_open = false);
        });
        session
    }

    /// No page may be there to take the input. Once it is in a file, the session need not keep it.
    fn keep_returned(&self, client: &SessionClient, inputs: &[UserInput]) -> Vec<ReturnedInput> {
        let mut returned: Vec<_> = inputs.iter().map(ReturnedInput::of).collect();
        let keeping = draft_file::update(&self.paths, &client.view.status.uuid, |draft| {
            let (repeats, mut inputs) = (std::mem::take(&mut draft.repeats), inputs.iter());
            returned.retain(|_| {
                inputs.next().is_some_and(|it| !repeats.contains(&draft_file::digest(it)))
            });
            draft.returned.extend(returned.clone());
        });
        if keeping.is_ok() {
            client.send(Op::SaveDrafts(Vec::new()));
        }
        returned
    }
}

pub fn project_name(folder: &Path) -> String {
    folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into()
}

async fn unwatched(view: &watch::Sender<PageView>) {
    loop {
        view.closed().await;
        tokio::time::sleep(GRACE).await;
        if view.is_closed() {
            return;
        }
    }
}

fn hello() -> Hello {
    Hello::new(ClientRole::Viewer, usize::MAX)
}
