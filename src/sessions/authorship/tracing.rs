//! Walking back through a file's checkpoints to the turns that added its lines.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::lines::{FollowedLine, carry};
use crate::store::checkpoints::{
    ChangeCause, CheckpointRecord, Contents, FileHistory, FileVersion, RecordKind, VersionSource,
};
use crate::workspace::Item;

/// The turn that added a line.
#[derive(Clone)]
pub struct AddingTurn {
    pub record: Rc<CheckpointRecord>,
    /// A command added it in a turn that moved HEAD, so it may be anyone's.
    pub may_be_checked_out: bool,
}

pub struct LineTracer<'a> {
    history: &'a FileHistory,
    contents: Contents<'a>,
    /// The turn that added each line, by the line's place in the current file.
    pub found: BTreeMap<usize, AddingTurn>,
    /// Whether some version lacked a line. If none did, looking further would find no more.
    pub has_lost_lines: bool,
}

/// What to do about a line that the next version lacks.
#[derive(Clone, Copy, PartialEq)]
pub enum OnMissingLine {
    /// It came into this folder later, by a hand that no checkpoint saw.
    GiveUp,
    /// Another folder has gone on changing since the line left it.
    LookFurther,
}

impl<'a> LineTracer<'a> {
    pub fn new(history: &'a FileHistory) -> Self {
        Self {
            history,
            contents: history.contents(),
            found: BTreeMap::new(),
            has_lost_lines: false,
        }
    }

    /// Follows `lines` of `content` back through the versions of one folder, newest first.
    pub fn follow(
        &mut self,
        path: &Path,
        mut versions: &[FileVersion],
        content: &[u8],
        lines: Vec<FollowedLine>,
        on_missing: OnMissingLine,
    ) -> Result<()> {
        let places = BTreeMap::from_iter(lines.iter().map(|line| (line.today, *line)));
        let (mut newer, mut followed, mut missing) = (content.to_vec(), lines, Vec::new());
        let (mut newer_item, all) = (None, versions);
        // Where each content was replaced, in ascending order.
        let replacements = LazyCell::new(|| {
            let mut places = HashMap::<_, Vec<_>>::new();
            for (place, version) in all.iter().enumerate() {
                places.entry(version.step.change.before).or_default().push(place);
            }
            places
        });
        while let [version, older @ ..] = versions
            && !(followed.is_empty() && missing.is_empty())
        {
            versions = older;
            let change = &version.step.change;
            let mut lost = Vec::new();
            if newer_item != Some(change.after) {
                let Some(after) = self.contents.of(change.after) else { continue };
                [followed, lost] = carry(followed, &newer, &after);
                (newer, newer_item) = (after, Some(change.after));
            }
            self.has_lost_lines |= !lost.is_empty();
            if on_missing == OnMissingLine::LookFurther {
                missing.extend(lost.iter().map(|line| places[&line.today]));
                let [met, still_missing] = carry(missing, content, &newer);
                followed.extend(met);
                missing = still_missing;
            }
            if followed.is_empty() {
                continue;
            }
            let record = Rc::new(self.history.record(version.record)?);
            if record.is_rewind()
                && let Some(places) = replacements.get(&change.after)
                && let Some(undone) =
                    places.get(places.partition_point(|it| *it < all.len() - older.len()))
            {
                versions = &all[undone + 1..];
                continue;
            }
            if change.before == Item::Absent
                && let Some(source) = self.renamed_from(&record, change.after)?
            {
                let all = self.history.versions(&source, VersionSource::Folder(&version.folder))?;
                let first = all.iter().position(|it| {
                    (it.record, it.row) < (record.id, version.row)
                        && it.step.change.after != Item::Absent
                });
                let earlier = &all[first.unwrap_or(all.len())..];
                return self.follow(&source, earlier, &newer, followed, on_missing);
            }
            let Some(before) = self.contents.of(change.before) else { break };
            let [kept, added] = carry(followed, &newer, &before);
            self.credit(path, version, record, &newer, added)?;
            (followed, newer, newer_item) = (kept, before, Some(change.before));
        }
        Ok(())
    }

    /// `added` are the lines of `content` that `version` brought.
    fn credit(
        &mut self,
        path: &Path,
        version: &FileVersion,
        record: Rc<CheckpointRecord>,
        content: &[u8],
        added: Vec<FollowedLine>,
    ) -> Result<()> {
        let cause = version.step.cause;
        match &record.facts.kind {
            _ if added.is_empty() => {}
            RecordKind::Turn if cause.may_be_own() => {
                let may_be_checked_out = record.facts.head_moved && cause != ChangeCause::Edit;
                let turn = AddingTurn { record, may_be_checked_out };
                self.found.extend(added.iter().map(|line| (line.today, turn.clone())));
            }
            RecordKind::Merge { fork, .. } => {
                let mut versions = self.history.versions(path, VersionSource::FoldersOf(fork))?;
                versions.retain(|version| version.record < record.id);
                self.follow(path, &versions, content, added, OnMissingLine::LookFurther)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The file with this content that the same turn took away.
    fn renamed_from(&self, record: &CheckpointRecord, item: Item) -> Result<Option<PathBuf>> {
        let changes = self.history.steps(record)?.into_iter().map(|step| step.change);
        let mut removed = changes.filter(|change| change.after == Item::Absent);
        Ok(removed.find(|it| it.before.content() == item.content()).map(|it| it.path))
    }
}
