//! Sessions: finding, listing and adding them.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::columns::{DAMAGED, json_in, key, now, time_in};
use super::entries::kind;
use super::lock::Holders;
use super::names::{self, NameTaken, free_name};
use super::runs::{EntryId, RunSpan};
use super::{SessionState, Store, projects, runs};
use crate::text;

/// The mark that holds the folder in which a session last ran, from its checkout's root.
pub const FOLDER_MARK: &str = "folder";
/// The mark that holds the name which a run with no user and no name was given.
pub const GENERATED_NAME_MARK: &str = "generatedName";

/// The mark of a session that is lent to a pod.
pub const POD_MARK: &str = "pod";

/// A name for a place in the journal, with its own settings layer.
#[derive(Clone, Debug)]
pub struct Session {
    pub uuid: String,
    pub name: String,
    pub project: PathBuf,
    /// The name of the session that this one was forked from.
    pub parent: Option<String>,
    pub head: Option<EntryId>,
    pub setup: SessionSetup,
    pub created: Timestamp,
    pub last_used: Timestamp,
    /// The start of the user's latest message.
    pub last_request: String,
    /// The process that has it open.
    pub running: Option<u32>,
    pub state: SessionState,
}

/// The part of a session that its user can change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SessionSetup {
    pub layer: Value,
    pub profile: Option<String>,
    pub model: String,
    pub interactive: bool,
    /// The session's own worktree.
    pub worktree: Option<PathBuf>,
    /// Small facts that belong to the name and not to the conversation. Forks do not inherit them.
    pub marks: BTreeMap<String, Value>,
}

pub struct NewSession<'a> {
    pub project: &'a Path,
    pub name: &'a str,
    pub setup: SessionSetup,
    /// For a fork: its parent, and the entry that becomes its head.
    pub from: Option<(&'a Session, Option<EntryId>)>,
}

impl Session {
    pub fn is_in_pod(&self) -> bool {
        self.setup.marks.contains_key(POD_MARK)
    }

    /// Why it may not run again, if its pod was lost with work or may still be at work.
    pub fn pod_hold(&self) -> Option<&str> {
        self.setup.marks.get(POD_MARK)?["hold"].as_str()
    }

    pub fn require_no_hold(&self) -> Result<()> {
        let Some(why) = self.pod_hold() else { return Ok(()) };
        bail!(
            "{} is held, since {why}. `clyde up --unhold {}` gives up what is lost, so that the \
             next run does it again",
            self.name,
            shlex::try_quote(&self.name)?
        )
    }

    /// A pod works on while no process here holds the session's lock.
    pub fn require_no_pod(&self) -> Result<()> {
        self.require_no_hold()?;
        let (name, quoted) = (&self.name, shlex::try_quote(&self.name)?);
        match (self.is_in_pod(), self.running) {
            (false, _) => Ok(()),
            (true, Some(pid)) => bail!(
                "{name} is at work in a pod, for the `clyde up` in process {pid}. `clyde log -f \
                 {quoted}` follows it"
            ),
            (true, None) => bail!(
                "{name} is in a pod. `clyde up` takes it up again, and `clyde up --cancel {quoted}` \
                 stops it and brings back its work"
            ),
        }
    }

    /// Whether a script made it, and nobody has named it or worked in it since.
    pub fn is_unnamed_run(&self) -> bool {
        let SessionSetup { interactive, worktree, marks, .. } = &self.setup;
        !interactive
            && worktree.is_none()
            && marks.get(GENERATED_NAME_MARK).is_some_and(|it| *it == self.name)
    }

    pub(super) fn new(project: &Path, name: String, setup: SessionSetup) -> Self {
        let now = now();
        Self {
            uuid: uuid::Uuid::new_v4().to_string(),
            name,
            project: project.into(),
            parent: None,
            head: None,
            setup,
            created: now,
            last_used: now,
            last_request: String::new(),
            running: None,
            state: SessionState::Idle,
        }
    }
}

pub(super) const SELECT: &str = "
    SELECT s.uuid, s.name, s.project, (SELECT name FROM sessions WHERE id = s.parent), s.head,
           s.setup, s.created, s.last_used, s.last_request";

impl Store {
    pub fn find(&self, project: &Path, name: &str) -> Result<Option<Session>> {
        self.follow(project)?;
        let values = params![key(project), names::normalised(name)];
        Ok(self.select("WHERE project = ? AND name = ?", values)?.pop())
    }

    /// Like `find`, but also by the id that scripts and hooks are given, and with an error that
    /// suggests the nearest name or the project that has it.
    pub fn require(&self, project: &Path, name: &str) -> Result<Session> {
        if let Some(session) = self.find(project, name)? {
            return Ok(session);
        }
        let name = names::normalised(name);
        let values = params![key(project), name];
        if let Some(session) = self.select("WHERE project = ? AND uuid = ?", values)?.pop() {
            return Ok(session);
        }
        let clauses = "WHERE name = ?1 OR uuid = ?1 ORDER BY last_used DESC LIMIT 1";
        let elsewhere = self.select(clauses, [&name])?;
        // There is nowhere else to ask for a session whose folder is gone.
        if let Some(stranded) = elsewhere.first().filter(|other| !other.project.is_dir()) {
            return Ok(stranded.clone());
        }
        let names = self.names(project, "")?;
        let nearest = text::nearest(&name, names.iter().map(String::as_str));
        let next = match (elsewhere.first(), nearest) {
            (Some(other), _) => {
                format!(
                    "The project {} has one: run clyde there, or with -C",
                    other.project.display()
                )
            }
            (_, Some(nearest)) => format!("Did you mean {nearest}?"),
            _ if names.is_empty() => "It has none yet; `clyde start NAME` makes one".into(),
            _ => "`clyde list` shows those that it has".into(),
        };
        bail!("this project has no session named {}. {next}", text::clip(&name, 140))
    }

    pub fn find_by_uuid(&self, uuid: &str) -> Result<Option<Session>> {
        Ok(self.select("WHERE uuid = ?", [uuid])?.pop())
    }

    /// Most recently used first. `None` covers every project.
    pub fn list(&self, project: Option<&Path>) -> Result<Vec<Session>> {
        let mut sessions = match project {
            Some(project) => {
                self.follow(project)?;
                self.select("WHERE project = ?", [key(project)])?
            }
            None => self.select("", [])?,
        };
        sessions.sort_by_cached_key(|session| std::cmp::Reverse(session.last_used));
        Ok(sessions)
    }

    /// The names of the sessions that were forked from this one, most recently used first.
    pub fn forks_of(&self, session: &Session) -> Result<Vec<String>> {
        let clauses =
            "WHERE parent = (SELECT id FROM sessions WHERE uuid = ?) ORDER BY last_used DESC";
        Ok(self.select(clauses, [&session.uuid])?.into_iter().map(|fork| fork.name).collect())
    }

    /// Whether its project has no other.
    pub fn is_only(&self, session: &Session) -> Result<bool> {
        let values = params![key(&session.project), session.uuid];
        Ok(self.select("WHERE project = ? AND uuid != ? LIMIT 1", values)?.is_empty())
    }

    /// The project's names that have this beginning, in alphabetical order, from the index alone.
    pub fn names(&self, project: &Path, beginning: &str) -> Result<Vec<String>> {
        self.follow(project)?;
        self.database.read(|db| {
            let mut query = db.prepare(
                "SELECT name FROM sessions WHERE project = ? AND name BETWEEN ? AND ? ORDER BY 1",
            )?;
            let values = params![key(project), beginning, format!("{beginning}{}", char::MAX)];
            Ok(query.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    /// `name`, or if the project has that, `name-2`, `name-3` and so on.
    pub fn free_name(&self, project: &Path, name: &str) -> Result<String> {
        self.follow(project)?;
        self.database.read(|db| free_name(db, project, &names::normalised(name)))
    }

    /// The most recently used session in this folder of this checkout that is not running. One
    /// that has not recorded its folder counts for any.
    pub fn latest_idle(
        &self,
        project: &Path,
        worktree: Option<&Path>,
        folder: &str,
    ) -> Result<Option<Session>> {
        self.follow(project)?;
        // However many are running, one more than that holds the answer.
        let latest = self.select(
            &format!(
                "WHERE project = ?1 AND setup ->> 'worktree' IS ?2
                 AND coalesce(setup ->> '$.marks.{FOLDER_MARK}', ?3) = ?3
                 ORDER BY last_used DESC LIMIT ?4"
            ),
            params![
                key(project),
                worktree.map(Path::to_string_lossy),
                folder,
                self.holders().count() + 1
            ],
        )?;
        Ok(latest.into_iter().find(|session| session.running.is_none()))
    }

    pub(super) fn holders(&self) -> Holders {
        self.location().map(|location| Holders::read(&location.locks())).unwrap_or_default()
    }

    pub(super) fn select(&self, clauses: &str, values: impl Params) -> Result<Vec<Session>> {
        let holders = LazyCell::new(|| self.holders());
        let query = format!(
            "{SELECT}, a.state, a.pid, a.seen, a.resumable AND a.at_head IS s.head,
                    a.state = 'working' AND a.summary ->> 'isLent' IS 1
             FROM sessions s LEFT JOIN activity a ON a.session = s.id {clauses}"
        );
        let with_state = |row: &Row<'_>| {
            let mut session = session_in(row)?;
            session.running = holders.of(&session.uuid);
            if let Some(recorded) = row.get_ref(9)?.as_str_or_null()? {
                let is_live = super::state::is_live(session.running, row.get(10)?, row.get(13)?);
                let state = SessionState::named(recorded).now(is_live, row.get(12)?);
                session.state = state.shown(is_live, row.get(11)?);
            }
            Ok(session)
        };
        self.database
            .read(|db| db.prepare_cached(&query)?.query_and_then(values, with_state)?.collect())
    }
}

/// Without their states.
pub fn select(db: &Connection, clauses: &str, values: impl Params) -> Result<Vec<Session>> {
    let mut query = db.prepare_cached(&format!("{SELECT} FROM sessions s {clauses}"))?;
    query.query_and_then(values, session_in)?.collect()
}

pub fn get(db: &Connection, id: i64) -> Result<Session> {
    select(db, "WHERE id = ?", [id])?.pop().context(DAMAGED)
}

fn session_in(row: &Row<'_>) -> Result<Session> {
    Ok(Session {
        uuid: row.get(0)?,
        name: row.get(1)?,
        project: projects::path_in(row, 2)?,
        parent: row.get(3)?,
        head: row.get(4)?,
        setup: json_in(row, 5)?,
        created: time_in(row, 6)?,
        last_used: time_in(row, 7)?,
        last_request: row.get(8)?,
        running: None,
        state: SessionState::Idle,
    })
}

pub fn id_of(db: &Connection, uuid: &str) -> Result<Option<i64>> {
    let mut query = db.prepare_cached("SELECT id FROM sessions WHERE uuid = ?")?;
    Ok(query.query_row([uuid], |row| row.get(0)).optional()?)
}

pub fn required_id(db: &Connection, session: &Session) -> Result<i64> {
    id_of(db, &session.uuid)?.with_context(|| format!("the session {} was deleted", session.name))
}

pub fn insert(db: &Connection, session: &Session, parent: Option<i64>) -> Result<i64> {
    let added = db.execute(
        "INSERT INTO sessions
             (uuid, project, folder, name, parent, origin, head, created, last_used, last_request, setup)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7, ?8, ?9, ?10)
         ON CONFLICT (project, name) DO NOTHING",
        params![
            session.uuid,
            key(&session.project),
            projects::identity(&session.project),
            session.name,
            parent,
            session.head,
            session.created.as_microsecond(),
            session.last_used.as_microsecond(),
            session.last_request,
            serde_json::to_string(&session.setup)?,
        ],
    )?;
    if added == 0 {
        Err(NameTaken(session.name.clone()).into())
    } else {
        Ok(db.last_insert_rowid())
    }
}

pub fn rename(db: &Connection, id: i64, name: &str) -> Result<()> {
    match db.execute("UPDATE OR IGNORE sessions SET name = ? WHERE id = ?", params![name, id])? {
        0 => Err(NameTaken(name.into()).into()),
        _ => Ok(()),
    }
}

/// How much a session holds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Extent {
    pub messages: usize,
    pub requests: usize,
    pub compactions: usize,
    /// What it wrote itself, with its sub-agents and what was rewound.
    pub own_bytes: u64,
    /// What it has from the session that it was forked from, stored once for both.
    pub inherited_bytes: u64,
}

impl Store {
    /// Counts rows without reading their bodies.
    pub fn extent(&self, session: &Session) -> Result<Extent> {
        self.database.read(|db| {
            let own: BTreeSet<i64> = db
                .prepare("SELECT id FROM runs WHERE session = ?")?
                .query_map([required_id(db, session)?], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
            let mut query = db
                .prepare("SELECT kind, octet_length(body) FROM entries WHERE id BETWEEN ? AND ?")?;
            let mut rows_in = |span: RunSpan| -> rusqlite::Result<Vec<(u8, u32)>> {
                query.query_map(span.bounds(), |row| row.try_into())?.collect()
            };
            let bytes = |rows: &[(u8, u32)]| rows.iter().map(|row| u64::from(row.1)).sum::<u64>();
            let mut extent = Extent::default();
            for &run in &own {
                extent.own_bytes += bytes(&rows_in(RunSpan::of_run(run))?);
            }
            for span in runs::spans(db, session.head)? {
                let rows = rows_in(span)?;
                let count = |kinds: &[u8]| rows.iter().filter(|row| kinds.contains(&row.0)).count();
                extent.messages += count(&[kind::REQUEST, kind::REPLY, kind::FEEDBACK]);
                extent.requests += count(&[kind::REQUEST]);
                extent.compactions += count(&[kind::COMPACTION]);
                if !own.contains(&span.last.run()) {
                    extent.inherited_bytes += bytes(&rows);
                }
            }
            Ok(extent)
        })
    }
}
