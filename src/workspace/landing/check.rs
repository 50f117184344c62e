//! Having a landing's check see just what would land, and clearing up after it.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::check_writes::CheckWrites;
use super::saved::HeldWorktree;
use super::trees::{named, way_back};
use super::unlanded::UnlandedFile;
use crate::process::WriteObserver;
use crate::workspace::clock;
use crate::workspace::generated::{is_compiled_file, is_tool_folder};

/// What has changed while a check ran.
#[derive(Default)]
pub struct CheckEffects {
    /// The tracked files that it has changed, and those that someone else has or may have.
    pub changed: BTreeSet<PathBuf>,
    pub by_others: BTreeSet<PathBuf>,
    /// The check may have relied on files that will not land, so it must run again without them.
    pub has_seen_too_much: bool,
    pub notices: Vec<String>,
}

impl HeldWorktree {
    /// Takes out what would not land: these `files`, changes that are hidden from git, and the new
    /// files of others. Returns all their paths too.
    pub fn begin_check(
        &mut self,
        mut files: Vec<UnlandedFile>,
    ) -> Result<(Arc<dyn WriteObserver>, BTreeSet<PathBuf>)> {
        self.lock.note(&self.was)?;
        files.extend(self.git.hidden_changes()?);
        files.extend(self.was.foreign.iter().map(|it| UnlandedFile::without_stand_in(it.into())));
        // A folder goes with all that it holds.
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|later, first| later.path.starts_with(&first.path));
        let paths = || files.iter().map(|file| file.path.clone());
        let take_out = || self.git.take_out(&files);
        let writes = Arc::new(CheckWrites::begin(&self.git, paths().collect(), take_out)?);
        self.check = Some(writes.clone());
        Ok((writes, paths().collect()))
    }

    /// Takes out the files that the check has made, which would otherwise land with the next commit.
    /// Its changes to tracked files stay only if the landing `goes_on`. Nobody else's are touched.
    pub fn end_check(&mut self, goes_on: bool) -> Result<CheckEffects> {
        // After a kill, nobody has heard who wrote a file last.
        let check = self.check.take();
        let unsaved = check.as_ref().map(|check| check.finish()).unwrap_or_default();
        let Some(written) = CheckWrites::read(&self.git) else {
            return Ok(CheckEffects::default());
        };
        let git = &self.git;
        let is_cache = |path: &Path| {
            let mut folders = path.ancestors().skip(1).filter(|it| *it != "");
            is_compiled_file(path) || folders.any(|it| is_tool_folder(&git.root.join(it)))
        };
        let is_watched = !written.contains(&git.root);
        let is_its = |path: &Path| {
            let file = git.root.join(path);
            is_watched
                && !written.contains(path)
                && (file.ancestors().any(|it| written.contains(it))
                    || (file.is_dir() && written.iter().any(|it| it.starts_with(&file))))
        };
        let mut notices = Vec::from_iter(git.put_back(is_its, check.is_some())?);
        notices.extend(git.settle_replaced()?);
        if !unsaved.is_empty() {
            notices.push(format!(
                "The check changed {}, of which no copy could be kept.",
                named(&unsaved)
            ));
        }
        let status = self.status()?;
        let tracked = status.staged.union(&status.unstaged).chain(&status.dirty_submodules);
        let (changed, by_others): (BTreeSet<_>, BTreeSet<_>) =
            tracked.cloned().partition(|path| is_its(path));
        let (made, others): (Vec<_>, Vec<_>) =
            status.untracked.into_iter().partition(|path| is_its(path));
        let undone = Vec::from_iter(changed.iter().filter(|_| !goes_on || !by_others.is_empty()));
        let kept = Vec::from_iter(made.iter().filter(|path| !is_cache(path)).chain(undone.clone()));
        if !kept.is_empty() {
            let way_back = way_back(&git.keep(&git.tree_with("HEAD", &kept)?, "HEAD")?);
            notices
                .push(format!("What the check wrote to {} was taken out. {way_back}", named(kept)));
        }
        git.change_paths(&["restore", "--staged", "--worktree", "--source=HEAD"], undone)?;
        made.iter().for_each(|path| git.remove_file(path));
        if !is_watched && !others.is_empty() {
            CheckWrites::note_doubtful(git, &others)?;
            let files = named(&others);
            notices.push(format!(
                "The check or someone else has made {files}, which land only after `git add`."
            ));
        } else if !others.is_empty() {
            notices.push(format!(
                "A hook or someone else has made {}, which do not land.",
                named(&others)
            ));
        }
        let is_older =
            |about: Metadata| check.as_ref().is_some_and(|it| clock::changed_at(&about) < it.began);
        let has_seen_too_much =
            others.iter().any(|it| git.root.join(it).symlink_metadata().is_ok_and(is_older));
        self.leave_to_others(&others);
        CheckWrites::end(&self.git).map(|()| CheckEffects {
            changed,
            by_others,
            has_seen_too_much,
            notices,
        })
    }
}
