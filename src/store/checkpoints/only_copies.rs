//! Versions of files that only the checkpoints still have, and that are not just the session's past.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::Result;

use super::edit::EarlierVersion;
use super::records::FileStep;
use super::{ChangeCause, CheckpointRecord, FileEdit, FileHistory, RecordKind};
use crate::workspace::{ContentId, Item, committed_content_with, run_git};

/// Whether `version` adds at least one line to `base`, and `other` has all the lines that it adds.
pub(super) fn has_new_lines(other: &[u8], version: &[u8], base: &[u8]) -> bool {
    fn lines(text: &[u8]) -> HashSet<&[u8]> {
        text.split(|&byte| byte == b'\n')
            .map(<[u8]>::trim_ascii)
            .filter(|it| !it.is_empty())
            .collect()
    }
    let new = &lines(version) - &lines(base);
    !version.contains(&0) && !new.is_empty() && new.is_subset(&lines(other))
}

fn is_file(item: &Item) -> bool {
    matches!(item, Item::File { .. }) && item.has_bytes()
}

impl FileHistory {
    /// The user's versions that the session replaced during `records`, and that `edit`, which takes
    /// those back, does not bring back.
    pub(super) fn passed_over(
        &self,
        records: &[CheckpointRecord],
        steps: &[Vec<FileStep>],
        edit: &FileEdit,
    ) -> Vec<EarlierVersion> {
        // What each path's last step left, and what that was made from if someone else left it.
        let (mut latest, mut found) = (BTreeMap::<&Path, (Item, Option<Item>)>::new(), Vec::new());
        for (record, steps) in records.iter().zip(steps) {
            for FileStep { change, cause, is_ignored, .. } in steps {
                let is_own = cause.may_be_own() || record.facts.kind != RecordKind::Turn;
                let base = match latest
                    .insert(&change.path, (change.after, (!is_own).then_some(change.before)))
                {
                    None => Some(Item::Absent),
                    Some((left, _)) if left != change.before => Some(left),
                    Some((_, base)) => base,
                };
                // A server's own files are not the user's saves.
                let is_servers = *cause == ChangeCause::Mixed && *is_ignored;
                let replaces = is_own && !is_servers && record.facts.kind == RecordKind::Turn;
                if let Some(base) = base.filter(|_| replaces && is_file(&change.before)) {
                    found.push(((change.path.clone(), change.before), base));
                }
            }
        }
        let planned = BTreeMap::from_iter(edit.changes.iter().map(|it| (&*it.path, it.after)));
        found.retain(|((path, item), _)| planned.get(&**path) != Some(item));
        if found.is_empty() {
            return Vec::new();
        }
        let end = |path: &Path| {
            planned.get(path).copied().unwrap_or_else(|| Item::read(&self.root.join(path)).0)
        };
        let ends: HashSet<_> = latest.into_keys().filter_map(|path| end(path).content()).collect();
        let mut contents = self.contents().also_in(&edit.repositories);
        found.retain(|((_, item), _)| item.content().is_some_and(|id| !ends.contains(&id)));
        // The same rewind brings back the commits that git lost.
        let lost = records.iter().flat_map(|it| &it.facts.lost_refs).map(|it| it.id.as_str());
        let mut known = committed(&self.root, found.iter().map(|it| &it.0), &Vec::from_iter(lost));
        found.retain(|((path, item), base)| {
            let is_new = item.content().is_some_and(|id| known.insert(id));
            let Some(version) = is_new.then(|| contents.of(*item)).flatten() else { return false };
            let result = planned.get(&**path).and_then(|item| contents.of(*item));
            let result = result.unwrap_or_else(|| Item::read(&self.root.join(path)).1);
            let base = match base {
                Item::Absent => {
                    run_git(&self.root, &["cat-file", "blob", &format!("HEAD:{}", path.display())])
                        .ok()
                }
                base => contents.of(*base),
            };
            !has_new_lines(&result, &version, &base.unwrap_or_default())
        });
        found.into_iter().map(|(version, _)| version).collect()
    }

    /// What the session's rewinds and merges took out of the project, latest first, unless one of
    /// `folders` or a commit has it again.
    pub fn taken_versions(&self, folders: &[&Path]) -> Result<Vec<EarlierVersion>> {
        let (mut taken, mut paths) = (Vec::new(), HashSet::new());
        for record in self.records_of(&self.session)?.iter().rev() {
            if matches!(record.facts.kind, RecordKind::Rewind { .. } | RecordKind::Merge { .. }) {
                for change in self.steps(record)?.into_iter().map(|step| step.change) {
                    paths.insert(change.path.clone());
                    taken.extend(is_file(&change.before).then_some((change.path, change.before)));
                }
            }
        }
        let files = folders.iter().flat_map(|folder| paths.iter().map(|path| folder.join(path)));
        let present: HashSet<_> = files.filter_map(|file| Item::read(&file).0.content()).collect();
        let mut contents = self.contents();
        taken.retain(|(path, item)| {
            let is_in = |version: &[u8], folder: &&Path| {
                has_new_lines(&Item::read(&folder.join(path)).1, version, b"")
            };
            item.content().is_some_and(|id| !present.contains(&id))
                && contents
                    .of(*item)
                    .is_some_and(|version| !folders.iter().any(|folder| is_in(&version, folder)))
        });
        let mut known = committed(&self.root, taken.iter(), &[]);
        taken.retain(|(_, item)| item.content().is_some_and(|id| known.insert(id)));
        Ok(taken)
    }
}

fn committed<'a>(
    root: &Path,
    versions: impl Iterator<Item = &'a EarlierVersion>,
    more: &[&str],
) -> HashSet<ContentId> {
    let inside = versions.map(|(path, _)| path.strip_prefix(root).unwrap_or(path));
    committed_content_with(root, &Vec::from_iter(inside.filter(|it| it.is_relative())), more)
}
