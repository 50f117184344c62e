//! The sessions that this server has open, and so holds the lock of.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::{Mutex, watch};

use super::view::PageView;
use crate::config::Paths;
use crate::protocol::{Op, RequestSender, ServerMessage};
use crate::sessions;
use crate::sessions::{OpenRequest, OpenTarget, archive};
use crate::store::{Session, Store};

const MAX_OPEN: usize = 16;

/// A running session. `/fork` and `/resume` put another session in its place.
#[derive(Clone)]
pub struct OpenSession {
    pub requests: Arc<RequestSender>,
    pub view: watch::Sender<PageView>,
}

pub struct SessionRegistry {
    pub paths: Paths,
    pub open: watch::Sender<Vec<OpenSession>>,
    /// Two tabs that resume one session share it.
    opening: Mutex<()>,
}

impl OpenSession {
    pub fn id(&self) -> String {
        self.view.borrow().session.status.uuid.clone()
    }

    pub async fn request(&self, op: Op) -> Result<()> {
        Ok(self.requests.request(op).await.map(drop)?)
    }

    /// Returns once the session's lock is free.
    pub async fn close(&self) {
        self.requests.send(Op::Close);
        let mut view = self.view.subscribe();
        let _ = view.wait_for(|view| !view.is_open).await;
    }
}

impl SessionRegistry {
    pub fn new(paths: Paths) -> Self {
        Self { paths, open: watch::Sender::new(Vec::new()), opening: Mutex::new(()) }
    }

    pub fn find(&self, id: &str) -> Option<OpenSession> {
        self.open.borrow().iter().find(|session| session.id() == id).cloned()
    }

    /// Reads the store on another thread, so that running sessions do not wait. It takes no lock.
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
        tokio::spawn(self.clone().launch(OpenRequest { attended: true, ..opening })).await?
    }

    async fn launch(self: Arc<Self>, opening: OpenRequest) -> Result<OpenSession> {
        let _alone = self.opening.lock().await;
        let resolution = sessions::resolve(&self.paths, opening)?;
        let resumed = resolution.source.as_ref().filter(|_| resolution.opening.target.is_resume());
        if let Some(session) = resumed.and_then(|stored| self.find(&stored.uuid)) {
            return Ok(session);
        }
        let count = self.open.borrow().len();
        ensure!(count < MAX_OPEN, "{MAX_OPEN} sessions are open here; let go of one first");
        resolution.check_trust(false)?;
        let first = resolution.declared_prompt();
        let mut client = resolution.open().await?;
        first.map(|first| client.send(Op::Send(first)));
        let view = watch::Sender::new(PageView::open(&client));
        let session = OpenSession { requests: client.requests.clone(), view: view.clone() };
        self.open.send_modify(|open| open.push(session.clone()));
        let registry = self.clone();
        tokio::spawn(async move {
            while let Some(message) = client.next().await {
                if let ServerMessage::Event(envelope) = message {
                    view.send_modify(|view| view.apply(&envelope));
                }
            }
            registry.open.send_modify(|open| open.retain(|it| !it.view.same_channel(&view)));
            view.send_modify(|view| view.is_open = false);
        });
        Ok(session)
    }

    pub async fn close_all(&self) {
        let _alone = self.opening.lock().await;
        let open = self.open.borrow().clone();
        futures::future::join_all(open.iter().map(OpenSession::close)).await;
    }
}
