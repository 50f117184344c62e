//! Importing all of another agent's sessions in this project.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};

use super::bundle::ForeignSession;
use super::import::{Importer, SOURCE};
use super::{claude, clotilde, codex};
use crate::config::Config;
use crate::conversation::Role;
use crate::engines;
use crate::error::Exit;
use crate::store::{Entry, LoggedEntry, Session};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ImportSource {
    /// Claude Code's sessions in this project
    Claude,
    /// Codex's sessions in this project
    Codex,
    /// clotilde's sessions, profiles and context
    Clotilde,
}

enum ImportProgress {
    /// This copy has it all.
    Nothing(Session),
    Extended(Session),
    NeedsSession,
}

/// Whether it is something that the user or the model said, which every version imports alike.
fn is_turn(logged: &LoggedEntry) -> bool {
    claude::is_conversation(logged)
        && logged
            .entry
            .message()
            .is_none_or(|it| it.role == Role::Assistant || !it.text().is_empty())
}

fn gist(entry: &Entry) -> Option<(Role, String, Option<&str>)> {
    let message = entry.message()?;
    Some((message.role, message.text(), message.tool_calls().next().map(|call| call.id.as_str())))
}

impl Importer<'_> {
    /// Brings over what has not been brought before. A session that cannot be read is a note.
    pub fn agent(&mut self, agent: ImportSource, keeps_engine: bool) -> Result<Vec<Session>> {
        let paths = self.paths;
        let sessions: Box<dyn Iterator<Item = Result<ForeignSession>>> = match agent {
            ImportSource::Claude => Box::new(claude::sessions(paths)?),
            ImportSource::Codex => Box::new(codex::sessions(paths)),
            ImportSource::Clotilde => {
                let sessions = clotilde::sessions(paths)?;
                clotilde::import_settings(self)?;
                Box::new(sessions)
            }
        };
        let config = Config::load(paths, false)?;
        let project = &paths.project.main;
        let mut earlier: HashMap<String, Vec<Session>> = HashMap::new();
        let mut mirrored = Vec::new();
        for session in self.store.list(Some(project))? {
            mirrored.extend(engines::own_transcripts(&session.setup));
            if let Some(source) = session.setup.marks.get(SOURCE).and_then(|it| it.as_str()) {
                earlier.entry(source.into()).or_default().push(session);
            }
        }
        let (mut imported, mut known, mut repeats) = (Vec::new(), HashMap::new(), 0);
        self.engine =
            keeps_engine.then_some(if agent == ImportSource::Codex { "codex" } else { "claude" });
        // What an engine has written for a session of clyde's is in that session already.
        let is_mirrored = |foreign: &ForeignSession| {
            mirrored.iter().any(|file| file.to_string_lossy().contains(&foreign.source))
        };
        for foreign in sessions.filter(|foreign| !foreign.as_ref().is_ok_and(is_mirrored)) {
            let added =
                foreign.and_then(|ForeignSession { source, parent, mut bundle, remarks }| {
                    let (old_name, copies) =
                        (bundle.name.clone(), earlier.remove(&source).unwrap_or_default());
                    let progress = match (agent, copies.first()) {
                        (ImportSource::Clotilde, Some(copy)) => {
                            ImportProgress::Nothing(copy.clone())
                        }
                        _ => self.catch_up(&copies, &bundle.journal.entries)?,
                    };
                    if !matches!(progress, ImportProgress::Nothing(_)) {
                        self.notes.extend(remarks);
                    }
                    let session = match progress {
                        ImportProgress::Nothing(session) => {
                            repeats += 1;
                            session
                        }
                        ImportProgress::Extended(session) => imported.push_mut(session).clone(),
                        ImportProgress::NeedsSession => {
                            bundle.name = self.store.free_name(project, &old_name)?;
                            let parent =
                                copies.first().or(parent.and_then(|parent| known.get(&parent)));
                            if let Some(Session { name, .. }) = copies.first() {
                                self.notes.push(format!(
                                    "{name} has gone its own way, so the later turns are in {}.",
                                    bundle.name
                                ));
                            }
                            imported
                                .push_mut(self.add(
                                    &config,
                                    bundle,
                                    parent,
                                    Some(source.clone()),
                                )?)
                                .clone()
                        }
                    };
                    known.extend([(old_name, session.clone()), (source, session)]);
                    Ok(())
                });
            match added {
                Err(error) if error.is::<Exit>() => return Err(error),
                Err(error) => self.notes.push(format!("Skipped a session: {error:#}")),
                Ok(()) => {}
            }
        }
        if repeats > 0 {
            self.notes
                .push(format!("Skipped {} imported before.", text::count(repeats, "session")));
        }
        Ok(imported)
    }

    /// Adds the later turns to the copy that has all before them and no others.
    fn catch_up(&self, copies: &[Session], entries: &[LoggedEntry]) -> Result<ImportProgress> {
        let theirs: Vec<_> = (0..entries.len()).filter(|&at| is_turn(&entries[at])).collect();
        let mut behind = None;
        for copy in copies {
            let mut ours = self.store.log(copy.head)?;
            ours.retain(is_turn);
            let agree = ours
                .iter()
                .zip(&theirs)
                .all(|(own, &at)| gist(&own.entry) == gist(&entries[at].entry));
            match (agree, ours.len() >= theirs.len()) {
                (true, true) => return Ok(ImportProgress::Nothing(copy.clone())),
                (true, false) => behind = behind.or(Some((copy, ours))),
                (false, _) => {}
            }
        }
        let Some((copy, ours)) = behind else { return Ok(ImportProgress::NeedsSession) };
        let mut journal = self.store.resume(copy)?;
        ensure!(
            journal.session().head == copy.head,
            "{} has just changed; import again",
            copy.name
        );
        let mut ids: BTreeMap<_, _> =
            theirs.iter().zip(&ours).map(|(&at, own)| (entries[at].id, own.id)).collect();
        let from = ours.len().checked_sub(1).map_or(0, |last| theirs[last] + 1);
        // The results of the last reply came with it.
        let has_come = |it: &&LoggedEntry| {
            !is_turn(it) && it.entry.message().is_some_and(|it| it.tool_results().next().is_some())
        };
        for LoggedEntry { id, entry, .. } in entries[from..].iter().skip_while(has_come) {
            let mut entry = entry.clone();
            if let Entry::Compaction { kept_from, .. } = &mut entry {
                *kept_from = kept_from.and_then(|old| ids.range(old..).next().map(|(_, new)| *new));
            }
            ids.insert(*id, journal.append(vec![entry])?);
        }
        journal.sync()?;
        Ok(ImportProgress::Extended(Session { running: None, ..journal.session().clone() }))
    }
}
