//! The sessions that this server has open, and so holds the lock of.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, watch};

use super::view::PageView;
use crate::agent::{Event, Op};
use crate::config::Paths;
use crate::sessions::{self, OpenRequest, OpenTarget, SessionHandle, archive};
use crate::store::{Session, Store};

const MAX_OPEN: usize = 16;

/// A running session. `/fork` and `/resume` put another session in its place.
#[derive(Clone)]
pub struct OpenSession {
    ops: UnboundedSender<Op>,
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
        self.view.borrow().status.uuid.clone()
    }

    pub fn send(&self, op: Op) -> Result<()> {
        self.ops.send(op).ok().context("the session has just closed; try again")
    }

    /// Returns once the session's lock is free.
    pub async fn close(&self) {
        let _ = self.ops.send(Op::Close);
        let mut view = self.view.subscribe();
        let _ = view.wait_for(|view| !view.is_open).await;
    }
}

impl SessionRegistry {
    pub fn new(paths: Paths) -> Self {
        Self { paths, open: watch::Sender::new(Vec::new()), opening: Mutex::new(()) }
    }

    pub fn find(&self, id: &str) -> Option<OpenSession> {
        self.open.borrow().iter().find(|open_session| open_session.id() == id).cloned()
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
            Some(open_session) => Ok(open_session),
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
        if let Some(open_session) = resumed.and_then(|session| self.find(&session.uuid)) {
            return Ok(open_session);
        }
        let count = self.open.borrow().len();
        ensure!(count < MAX_OPEN, "{MAX_OPEN} sessions are open here; let go of one first");
        resolution.check_trust(false)?;
        let first = resolution.declared_prompt();
        let SessionHandle { ops, mut events } = resolution.open().await?;
        let mut view = PageView::default();
        while !view.is_open {
            view.apply(events.recv().await.context("the session ended as it opened")?);
        }
        let open_session = OpenSession { ops, view: watch::Sender::new(view) };
        self.open.send_modify(|open| open.push(open_session.clone()));
        let (registry, view) = (self.clone(), open_session.view.clone());
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                if matches!(event, Event::Closed { .. }) {
                    break;
                }
                view.send_modify(|view| view.apply(event));
            }
            registry.open.send_modify(|open| {
                open.retain(|open_session| !open_session.view.same_channel(&view))
            });
            view.send_modify(|view| view.is_open = false);
        });
        first.map(|first| open_session.send(Op::Send(first))).transpose()?;
        Ok(open_session)
    }

    pub async fn close_all(&self) {
        let _alone = self.opening.lock().await;
        let open = self.open.borrow().clone();
        futures::future::join_all(open.iter().map(OpenSession::close)).await;
    }
}
