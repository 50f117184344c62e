//! Importing all of another agent's sessions in this project.
use std::collections::HashMap;

use anyhow::Result;

use super::bundle::ForeignSession;
use super::import::{Importer, SOURCE};
use super::{claude, clotilde};
use crate::config::Config;
use crate::error::Exit;
use crate::store::Session;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ImportSource {
    /// Claude Code's sessions in this project
    Claude,
    /// clotilde's sessions, profiles and context
    Clotilde,
}

impl Importer<'_> {
    /// Brings over what has not been brought before. A session that cannot be read is a note.
    pub fn agent(&mut self, agent: ImportSource) -> Result<Vec<Session>> {
        let paths = self.paths;
        let sessions: Box<dyn Iterator<Item = Result<ForeignSession>>> = match agent {
            ImportSource::Claude => Box::new(claude::sessions(paths)?),
            ImportSource::Clotilde => {
                let sessions = clotilde::sessions(paths)?;
                clotilde::import_settings(self)?;
                Box::new(sessions)
            }
        };
        let config = Config::load(paths, false)?;
        let project = &paths.project.main;
        let source_of = |session: Session| {
            Some((session.setup.marks.get(SOURCE)?.as_str()?.to_owned(), session))
        };
        let earlier: HashMap<_, _> =
            self.store.list(Some(project))?.into_iter().filter_map(source_of).collect();
        let (mut imported, mut by_old_name, mut repeats) = (Vec::new(), HashMap::new(), 0);
        for foreign in sessions {
            let added = foreign.and_then(|ForeignSession { source, parent, mut bundle }| {
                let old_name = bundle.name.clone();
                let session = if let Some(session) = earlier.get(&source) {
                    repeats += 1;
                    session.clone()
                } else {
                    bundle.name = self.store.free_name(project, &old_name)?;
                    let parent = parent.and_then(|parent| by_old_name.get(&parent));
                    let session = self.add(&config, bundle, parent, Some(source))?;
                    imported.push(session.clone());
                    session
                };
                by_old_name.insert(old_name, session);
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
}
