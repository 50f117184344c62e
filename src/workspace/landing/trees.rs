//! Making trees and commits, with no working file changed and no branch moved.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checkout::Checkout;
use crate::workspace::git;
use crate::workspace::item::as_path;

const KEPT: &str = "refs/clyde/kept/";

impl Checkout {
    /// A commit of clyde's own, which needs no name or key of the user's.
    pub(super) fn commit_tree(&self, tree: &str, parent: &str, message: &str) -> Result<String> {
        let who = ["-c", "user.name=clyde", "-c", "user.email=clyde@localhost"];
        let what = ["commit-tree", "--no-gpg-sign", "-p", parent, "-m", message];
        self.change(&[&who[..], &what, &[&format!("{tree}^{{tree}}")]].concat(), b"")
    }

    /// Keeps files that are about to be replaced, in the commit that it returns.
    pub(super) fn keep(&self, tree: &str, parent: &str) -> Result<String> {
        let commit = self.commit_tree(tree, parent, "Files that a sync or landing replaced")?;
        self.change(&["update-ref", &kept_ref(&commit), &commit], b"").map(|_| commit)
    }

    /// `tree`, with these paths as the working files have them.
    pub fn tree_with<P: AsRef<Path>>(
        &self,
        tree: &str,
        paths: impl IntoIterator<Item = P>,
    ) -> Result<String> {
        let scratch = self.with_scratch_index(tree)?;
        scratch.stage(paths).and_then(|()| scratch.staged_tree())
    }

    /// `tree`, with these paths as `base` has them.
    pub fn tree_without(
        &self,
        tree: &str,
        base: &str,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<String> {
        let scratch = self.with_scratch_index(tree)?;
        scratch.change_paths(&["reset", "-q", base], paths).and_then(|()| scratch.staged_tree())
    }

    /// Copies the commits after `base`, without their changes to these paths and without their
    /// signatures. Returns the last.
    pub(super) fn commits_without(
        &self,
        base: &str,
        head: &str,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<String> {
        let mut copies = HashMap::<String, String>::new();
        for line in
            self.log("%H %P", &["--topo-order", "--reverse", &format!("{base}..{head}"), "--"])?
        {
            let ids: Vec<_> = line.split(' ').collect();
            let tree = self.tree_without(ids[0], base, paths)?;
            let parents: Vec<_> =
                ids[1..].iter().map(|id| copies.get(*id).map_or(*id, |it| it)).collect();
            let copy = match parents[..] {
                [only] if self.changes(only, &tree)?.is_empty() => only.to_owned(),
                _ => self.copy_commit(ids[0], &tree, &parents)?,
            };
            copies.insert(ids[0].into(), copy);
        }
        copies.remove(head).context("it has no commit of its own")
    }

    fn copy_commit(&self, commit: &str, tree: &str, parents: &[&str]) -> Result<String> {
        let original = self.read(&["cat-file", "commit", commit])?;
        let (header, message) =
            original.split_at(memchr::memmem::find(&original, b"\n\n").unwrap_or(original.len()));
        let mut copy = format!("tree {tree}").into_bytes();
        parents.iter().for_each(|parent| copy.extend(format!("\nparent {parent}").bytes()));
        for line in header.split(|&byte| byte == b'\n') {
            if ["author ", "committer ", "encoding "]
                .iter()
                .any(|key| line.starts_with(key.as_bytes()))
            {
                copy.extend([b"\n", line].concat());
            }
        }
        copy.extend(message);
        self.change(&["hash-object", "-t", "commit", "-w", "--stdin"], &copy)
    }

    /// The tree that merging the changes from `base` to two others gives, and the files in which
    /// they collide. A git older than 2.38 cannot say.
    pub fn trial_merge(
        &self,
        base: &str,
        ours: &str,
        theirs: &str,
    ) -> Option<(String, Vec<PathBuf>)> {
        let [ours, theirs] = [ours, theirs].map(|tree| self.commit_tree(tree, base, "trial").ok());
        let args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z"];
        let listed = self.command(&args).args([ours?, theirs?]).output().ok()?.stdout;
        let mut records = git::records(&listed);
        let tree = str::from_utf8(records.next()?).ok()?.into();
        Some((tree, records.map(|path| as_path(path).to_owned()).collect()))
    }

    /// Those of the branches whose merge into `target` would change nothing. A git older than 2.39
    /// cannot say.
    pub fn absorbed_by<'a>(&self, target: &str, branches: &[&'a str]) -> Result<Vec<&'a str>> {
        let (scratch, mut merging) = (tempfile::tempdir()?, git::inert_command(&self.root)?);
        let objects = self.git_dirs()?.common.join("objects");
        merging.args(
            "merge-tree --stdin --name-only --no-messages --allow-unrelated-histories".split(' '),
        );
        // What the merges write does not stay.
        merging.env("GIT_OBJECT_DIRECTORY", scratch.path());
        merging.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects);
        let of_branches = branches.iter().map(|branch| format!("{target} refs/heads/{branch}\n"));
        let pairs = format!("{target} {target}\n{}", String::from_iter(of_branches));
        let printed = git::output_of(&mut merging, &self.root, pairs.as_bytes())?;
        let printed = String::from_utf8_lossy(&printed);
        let mut results = printed.split("\0\0");
        let unchanged = results.next();
        Ok(results.zip(branches).filter(|it| Some(it.0) == unchanged).map(|it| *it.1).collect())
    }

    /// Whether the changes from `from` to `to` would change `tip`. `None` if they conflict with it.
    pub fn would_change(&self, tip: &str, [from, to]: [&str; 2]) -> Option<bool> {
        let (tree, _) =
            self.trial_merge(from, to, tip).filter(|(_, conflicts)| conflicts.is_empty())?;
        Some(!self.changes(tip, &tree).ok()?.is_empty())
    }

    /// Whether `tip` has been given the changes from `from` to `to` in other commits, as by a squash.
    pub fn has_changes(&self, tip: &str, [from, to]: [&str; 2]) -> bool {
        let compare = |squashed: String| self.text(&["cherry", tip, &squashed, from]);
        self.would_change(tip, [from, to]) == Some(false)
            || self
                .commit_tree(to, from, "trial")
                .and_then(compare)
                .is_ok_and(|it| it.starts_with('-'))
    }
}

fn kept_ref(commit: &str) -> String {
    format!("{KEPT}{}", super::short(commit))
}

/// What to tell the user of a commit that [`Checkout::keep`] made.
pub(super) fn way_back(kept: &str) -> String {
    format!("`git restore -s {} FILE` brings a file back.", kept_ref(kept))
}

/// The paths as a short list for a message.
pub fn named<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let paths = Vec::from_iter(paths.into_iter().map(|path| path.to_string_lossy()));
    crate::text::clip(&paths.join(", "), 300).into_owned()
}
