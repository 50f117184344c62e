//! Which of the files that a session has set aside are still out of the project.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::kept::KeptFolder;
use super::{CheckpointRecord, FileHistory, RecordId};
use crate::workspace::{ContentId, Item, PathChange};

#[derive(Default)]
pub struct SetAsideFiles {
    /// Files that were too large to copy, and versions of the user's that a rewind passed over.
    /// Each pair holds the copy's path and the file's path in the project.
    pub others: Vec<(PathBuf, PathBuf)>,
    pub overwritten: Vec<OverwrittenFile>,
}

/// A version that a rewind replaced although it may hold someone else's work.
pub struct OverwrittenFile {
    /// Where its copy lies.
    pub place: PathBuf,
    /// Where it was in the project.
    pub path: PathBuf,
    pub content: ContentId,
    /// The session's latest record, if reversing that brings it back.
    pub returns_with: Option<RecordId>,
    /// The overwritten content, and every version that the session has since made from it.
    versions: HashSet<ContentId>,
    /// The rewind that last took it away, with what that left. `None` once it has come back.
    removal: Option<(RecordId, Item)>,
}

impl OverwrittenFile {
    fn is_in(&self, item: Item) -> bool {
        item.content().is_some_and(|id| self.versions.contains(&id))
    }

    /// Takes in a later change to its path.
    fn follow(&mut self, record: &CheckpointRecord, change: &PathChange) {
        if self.is_in(change.after) {
            self.removal = None;
        } else if self.is_in(change.before) {
            self.removal = record.is_rewind().then_some((record.id, change.after));
            self.versions.extend(change.after.content().filter(|_| !record.is_rewind()));
        }
    }
}

impl FileHistory {
    /// What the session's rewinds and merges took out of the project and have not put back, unless
    /// the user has moved it away.
    pub fn set_aside(&self) -> Result<SetAsideFiles> {
        let records = self.records_of(&self.session)?;
        let mut files = SetAsideFiles::default();
        let mut by_path = BTreeMap::<PathBuf, Vec<OverwrittenFile>>::new();
        for record in records.iter().skip_while(|record| !record.facts.is_precious) {
            let kept = self.kept(&record.facts).filter(|_| record.facts.is_precious);
            let mut places: BTreeSet<_> = kept.iter().flat_map(KeptFolder::files).collect();
            for change in self.steps(record)?.into_iter().map(|step| step.change) {
                let file = record.root.join(&change.path);
                by_path
                    .get_mut(&file)
                    .into_iter()
                    .flatten()
                    .for_each(|it| it.follow(record, &change));
                let Some((kept, content)) = kept.as_ref().zip(change.before.content()) else {
                    continue;
                };
                if let Some(place) = places.take(&kept.place_of(&change.path, change.before)) {
                    by_path.entry(file).or_default().push(OverwrittenFile {
                        place,
                        path: change.path,
                        content,
                        returns_with: None,
                        versions: [content].into(),
                        removal: Some((record.id, change.after)),
                    });
                }
            }
            let path_at =
                |place: &PathBuf| kept.as_ref().map(|it| it.path_at(place)).unwrap_or_default();
            files.others.extend(places.iter().map(|place| (place.clone(), path_at(place))));
        }
        let latest = records.last().map(|record| record.id);
        for (file, versions) in by_path {
            let now = Item::read(&file).0;
            for version in versions.into_iter().filter(|it| !it.is_in(now)) {
                let Some((record, left)) = version.removal else { continue };
                let returns_with = latest.filter(|latest| *latest == record && left == now);
                files.overwritten.push(OverwrittenFile { returns_with, ..version });
            }
        }
        Ok(files)
    }
}
