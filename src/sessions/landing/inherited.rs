//! Files in which the session's work lies on top of the user's uncommitted changes.
//!
//! A worktree inherits those changes when it is made. They must not land unless the user says so.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::options::LandOptions;
use super::plan::LandingPlan;
use crate::store::EntryId;
use crate::store::checkpoints::three_way::{self, PathMerge};
use crate::workspace::landing::{Checkout, named};
use crate::workspace::{ContentId, Item, PathChange};

impl LandingPlan {
    /// Returns each such file's content without the user's changes. It fails if they cannot be
    /// taken out of one.
    pub(super) fn without_inherited(
        &self,
        messages: &HashSet<EntryId>,
        options: &LandOptions,
    ) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
        let (git, mut separated) = (Checkout::at(&self.worktree.root), BTreeMap::new());
        let start = self.history.start()?;
        let Some(start) = start.filter(|_| !options.only_sync && !options.with_inherited) else {
            return Ok(separated);
        };
        let (mut inherited, converted) = self.worktree.inherited(&start)?;
        let left_out = self.left_out();
        // Nothing says how a file that is too large to read differed from its commit.
        inherited.retain(|change| !left_out.contains(&change.path) && change.before.is_known());
        if inherited.is_empty() {
            return Ok(separated);
        }
        self.history.lend(&converted)?;
        let in_commits = git.changes(&self.base, &self.status.head)?.into_iter();
        let in_commits = BTreeSet::from_iter(in_commits.map(|change| change.path));
        let lands = &self.own_files() | &in_commits;
        let mut written = HashMap::<_, Vec<_>>::new();
        for step in self.history.steps_up_to(messages)? {
            if step.cause.may_be_own() {
                written.entry(step.change.path.clone()).or_default().push(step.change);
            }
        }

        let (mut contents, mut entangled) = (self.history.contents(), Vec::new());
        for change in inherited.iter().filter(|change| lands.contains(&change.path)) {
            let steps = written.get(&change.path).map_or(&[][..], Vec::as_slice);
            // A filter may strip all that differed, as it does a notebook's output.
            let [committed, given] = [change.before, change.after]
                .map(|item| git.store_blob(&change.path, &contents.of(item)?).ok());
            // A commit that has the change, or another version of its lines, has settled it.
            let mut is_settled_in = |commit: &str| {
                let Some(content) = git.checked_out_version(commit, &change.path) else {
                    return false;
                };
                let id = ContentId::of(&content);
                let mode = if let Item::File { mode, .. } = change.after { mode } else { 0 };
                let ours = (Item::File { id, mode }, content);
                Some(id) != change.before.content()
                    && match three_way::resolve(change, ours, &mut contents, ["", ""]) {
                        PathMerge::Combined { item, has_markers: false, .. } => {
                            item.content() == Some(id)
                        }
                        _ => true,
                    }
            };
            let (now, content) = Item::read(&git.root.join(&change.path));
            // A pull request goes onto the remote's branch, which may lack what the local one has.
            if now == Item::Absent
                || (given.is_some() && given == committed)
                || is_all_written(change, steps)
                || self.worktree.first_commit().is_some_and(|first| is_settled_in(&first))
                || is_settled_in(&self.base)
                || (!options.pr && is_settled_in(&self.target.tip))
            {
                continue;
            }
            // What a parent's turns wrote would be taken out along with the user's changes.
            let is_separable = !in_commits.contains(&change.path)
                && steps.first().is_none_or(|first| first.before == change.after)
                && self.worktree.filtered(&[change.path.as_path()])?.is_empty();
            let back = PathChange {
                path: change.path.clone(),
                before: change.after,
                after: change.before,
            };
            match three_way::resolve(&back, (now, content), &mut contents, ["", ""]) {
                PathMerge::KeepOurs => {}
                PathMerge::Combined { item, .. } if item.content() == now.content() => {}
                PathMerge::Combined { content, has_markers: false, .. } if is_separable => {
                    separated.insert(back.path, content);
                }
                _ => entangled.push(back.path),
            }
        }
        ensure!(
            entangled.is_empty(),
            "its work in {} cannot be separated from uncommitted changes that the worktree began \
             with. Commit those on {} first, or pass --with-inherited to land them too",
            named(&entangled),
            self.target.name()
        );
        Ok(separated)
    }
}

/// Whether an unbroken run of the conversation's `steps` made all of this change.
fn is_all_written(change: &PathChange, steps: &[PathChange]) -> bool {
    let mut reached = change.after.identity();
    steps.iter().rev().any(|step| {
        if step.after.identity() == reached {
            reached = step.before.identity();
        }
        reached == change.before.identity()
    })
}
