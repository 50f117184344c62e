//! Giving git back what commands took from it. A repair only adds, so it needs no way back.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::records::RecordDetails;
use super::{CheckpointRecord, FileHistory};
use crate::workspace::{
    GitDirs, GitRef, RepositoryCopy, RepositoryState, abandoned_refs, missing_refs,
};

#[derive(Default)]
pub struct GitRepairs {
    /// The repositories to restore, each with the path that the user is shown.
    pub(super) repositories: Vec<(RepositoryCopy, PathBuf)>,
    /// The refs to restore, each with its git folder.
    refs: Vec<(GitRef, PathBuf)>,
    /// The refs that cannot be restored, because git has dropped their commits.
    pub(super) lost: Vec<GitRef>,
}

impl FileHistory {
    pub(super) fn repairs(&self, records: &[CheckpointRecord]) -> GitRepairs {
        let (mut repairs, mut wanted) = (GitRepairs::default(), Vec::new());
        // A fork's worktree shares the repository, but has not been in it when this happened.
        for facts in records.iter().filter(|it| it.root == self.root).map(|it| &it.facts) {
            wanted.extend(facts.lost_refs.iter().cloned());
            for saved in &facts.repositories {
                let copy = self.repository_copy(facts, saved).filter(|it| it.copy.exists());
                if let Some(copy) = copy {
                    repairs.add_repository(copy, saved.folder.as_ref(), facts);
                }
            }
        }
        let git = GitDirs::of(&self.root);
        let folder = git.as_ref().map_or_else(|| self.root.join(".git"), |git| git.common.clone());
        let copy = repairs.repositories.iter().map(|it| &it.0).find(|it| it.original == folder);
        let comes_back =
            copy.filter(|it| it.state() == RepositoryState::Gone).map(RepositoryCopy::refs);
        let has_copy = copy.is_some();
        for lost in missing_refs(wanted, git.as_ref()) {
            if comes_back.as_ref().is_some_and(|refs| refs.contains(&lost)) {
            } else if has_copy || lost.is_stored_in(&folder) {
                repairs.refs.push((lost, folder.clone()));
            } else {
                repairs.lost.push(lost);
            }
        }
        let mut seen = HashSet::new();
        repairs.refs.retain(|(it, folder)| seen.insert((it.key().to_owned(), folder.clone())));
        repairs
    }
}

impl GitRepairs {
    fn add_repository(&mut self, copy: RepositoryCopy, shown: &Path, facts: &RecordDetails) {
        let state = copy.state_for(&facts.lost_refs, facts.index.as_ref());
        if state == RepositoryState::Incomplete {
            let git = GitDirs::at(&copy.original);
            let earlier = copy.refs();
            let lost = [abandoned_refs(&earlier, &git), missing_refs(earlier, Some(&git))].concat();
            self.refs.extend(lost.into_iter().map(|lost| (lost, git.own.clone())));
        }
        if state != RepositoryState::Whole {
            self.repositories.push((copy, shown.to_owned()));
        }
    }

    /// What will be brought back.
    pub fn subjects(&self) -> impl Iterator<Item = String> {
        let repositories =
            self.repositories.iter().map(|(_, shown)| format!("what {} has lost", shown.display()));
        repositories.chain(self.refs.iter().map(|(lost, _)| lost.to_string()))
    }

    pub fn carry_out(&self) -> Result<()> {
        self.repositories.iter().try_for_each(|(copy, _)| copy.put_back())?;
        self.refs.iter().try_for_each(|(lost, folder)| lost.restore(folder))
    }
}

impl fmt::Debug for GitRepairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.subjects()).finish()
    }
}
