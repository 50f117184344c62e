//! The sessions that this server is attached to, each for as long as a tab shows it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::{Mutex, watch};

use super::view::PageView;
use crate::config::Paths;
use crate::protocol::wire::{ClientRole, Hello};
use crate::protocol::{Op, RequestSender, ServerMessage, SessionClient};
use crate::sessions::{OpenRequest, OpenTarget, archive};
use crate::store::{Session, Store};
use crate::{host, sessions};

const MAX_OPEN: usize = 32;
/// How long a page has to come back, as after a reload.
const GRACE: Duration = Duration::from_secs(3);

/// A live session. `/fork` and `/resume` put another session in its place.
#[derive(Clone)]
pub struct OpenSession {
    pub requests: Arc<RequestSender>,
    pub view: watch::Sender<PageView>,
}

pub struct SessionRegistry {
    pub paths: Paths,
    /// Its watchers are also woken when any session's state changes.
    pub open: watch::Sender<Vec<OpenSession>>,
    /// Two tabs that show one session share it.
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
        Self { paths, open: watch::Sender::new(Vec::new()), opening: Mutex::new(()) }
    }

    pub fn find(&self, id: &str) -> Option<OpenSession> {
        self.open.borrow().iter().find(|session| session.id() == id).cloned()
    }

    /// Reads the store on another thread, so that other requests do not wait. It takes no lock.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Paths, &Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let paths = self.paths.clone();
        tokio::task::spawn_blocking(move || read(&paths, &archive::open(&paths)?)).await?
    }

    pub async fn read_session<T: Send + 'static>(
        &self,
        id: &str,
        read: impl FnOnce(&Paths, &Store, Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = id.to_owned();
        self.read(move |paths, store| {
            let found = store.find_by_uuid(&id)?.filter(|it| it.project == paths.project.main);
            read(paths, store, found.context("this session is not in this project any more")?)
        })
        .await
    }

    pub async fn name_of(&self, id: &str) -> Result<String> {
        self.read_session(id, |_, _, session| Ok(session.name)).await
    }

    /// Attaches to the session if a process serves it. Returns whether one does.
    pub async fn attach(self: &Arc<Self>, id: &str) -> Result<bool> {
        let _alone = self.opening.lock().await;
        if self.find(id).is_some() {
            return Ok(true);
        }
        Ok(host::attach(&self.paths, id, &hello())
            .await?
            .map(|client| self.follow(client))
            .is_some())
    }

    pub async fn find_or_resume(self: &Arc<Self>, id: &str) -> Result<OpenSession> {
        match self.find(id) {
            Some(session) => Ok(session),
            None => {
                self.enter(OpenRequest::of(OpenTarget::Resume { name: self.name_of(id).await? }))
                    .await
            }
        }
    }

    /// A connection that drops meanwhile does not leave the session half open.
    pub async fn enter(self: &Arc<Self>, opening: OpenRequest) -> Result<OpenSession> {
        let opening = OpenRequest { attended: true, background: true, ..opening };
        tokio::spawn(self.clone().launch(opening)).await?
    }

    async fn launch(self: Arc<Self>, opening: OpenRequest) -> Result<OpenSession> {
        let _alone = self.opening.lock().await;
        let resolution = sessions::resolve(&self.paths, opening)?;
        if let Some(session) = resolution.resumed().and_then(|stored| self.find(&stored.uuid)) {
            return Ok(session);
        }
        let count = self.open.borrow().len();
        ensure!(count < MAX_OPEN, "{MAX_OPEN} sessions are open here; close a tab first");
        resolution.check_trust(resolution.is_live())?;
        let first = resolution.declared_prompt();
        let client = host::open(&self.paths, resolution, hello(), None).await?;
        first.map(|first| client.send(Op::Send(first)));
        Ok(self.follow(client))
    }

    fn follow(self: &Arc<Self>, mut client: SessionClient) -> OpenSession {
        let view = watch::Sender::new(PageView::open(&client));
        let session = OpenSession { requests: client.requests.clone(), view: view.clone() };
        self.open.send_modify(|open| open.push(session.clone()));
        let registry = self.clone();
        tokio::spawn(async move {
            let mut unwatched = std::pin::pin!(unwatched(&view));
            loop {
                tokio::select! {
                    biased;
                    message = client.next() => match message {
                        Some(ServerMessage::Event(envelope)) => view.send_modify(|view| view.apply(&envelope)),
                        Some(ServerMessage::Reply(..)) => {}
                        None => break,
                    },
                    () = &mut unwatched, if !client.awaits_reply() => break,
                }
            }
            registry.open.send_modify(|open| open.retain(|it| !it.view.same_channel(&view)));
            view.send_modify(|view| view.is_open = false);
        });
        session
    }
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
