//! Which of a worktree's files and commits git has elsewhere, and which would go with it.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{BRANCH_FILE, START_FILE, Worktree, is_named_by_clyde, note};
use crate::workspace::index::GitIndex;
use crate::workspace::item::as_path;
use crate::workspace::overlap::overlapped;
use crate::workspace::{ContentId, GitDirs, Item, Losses, git};

impl Worktree {
    /// Those of these files that are as a commit left them, which was made since the worktree
    /// began and is on another branch, a tag, a remote or the latest stash.
    pub fn committed_elsewhere<'a>(&self, files: &[&'a Path]) -> Result<HashSet<&'a Path>> {
        let Some(git) = GitDirs::of(&self.root).filter(|_| !files.is_empty()) else {
            return Ok(HashSet::new());
        };
        // A pattern, since there may be no stash.
        let since = ["--glob=refs/stas[h]".into(), "--not".into()]
            .into_iter()
            .chain(note(&git, START_FILE));
        let versions = git::versions(&self.root, &Vec::from_iter(other_refs(&git).chain(since)))?;
        let id_now = |file: &Path| match Item::read(&self.root.join(file)).0 {
            Item::Absent => Some(ContentId::default()),
            Item::Link(id) => Some(id),
            // Git applies the filters that a commit would.
            _ => {
                let args = ["hash-object".as_ref(), "--".as_ref(), file.as_os_str()];
                ContentId::from_hex(&git::run(&self.root, &args).ok()?)
            }
        };
        let is_committed =
            |file: &&'a Path| versions.get(*file)?.contains(&id_now(file)?).then_some(*file);
        Ok(overlapped(files, is_committed).into_iter().flatten().collect())
    }

    /// Those of these files of which git may store only a part, as it does of a stripped notebook.
    pub fn filtered(&self, files: &[&Path]) -> Result<Vec<PathBuf>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let names = Vec::from_iter(files.iter().map(|it| it.as_os_str().as_bytes())).join(&0);
        let listed = git::feed(&self.root, &["check-attr", "-z", "--stdin", "filter"], &names)?;
        let is_whole =
            |filter: &[u8]| matches!(filter, b"unspecified" | b"unset" | b"lfs" | b"git-crypt");
        let fields = Vec::from_iter(git::records(&listed));
        let partly = fields.as_chunks().0.iter().filter(|[_, _, filter]| !is_whole(filter));
        Ok(partly.map(|[path, ..]| as_path(path).to_owned()).collect())
    }

    /// Its last commit, if it has made all that it has beyond those of the main checkout.
    pub fn own_tip(&self) -> Option<String> {
        let start = note(&GitDirs::of(&self.root)?, START_FILE)?;
        git::commit(&self.root, "HEAD").filter(|_| self.first_commit() == Some(start))
    }

    /// Returns the ref that now keeps the commit from git's clearing up.
    pub fn keep_commit(&self, commit: &str) -> Result<String> {
        let reference = format!("refs/clyde/kept/{commit:.12}");
        git::run(&self.root, &["update-ref", &reference, commit]).map(|_| reference)
    }

    /// Adds what git holds for this worktree alone. Returns the commits that a new branch would
    /// keep, each with the folder in which to make that. The commit `kept` is no loss, and is
    /// cleared if other refs keep it already. Nor are those `delivered`, which a branch has in another form.
    pub fn add_git_losses(
        &self,
        parent: &Path,
        delivered: &[String],
        kept: &mut Option<String>,
        losses: &mut Losses,
    ) -> Result<Vec<(PathBuf, String)>> {
        let (mut tips, to_keep) = (Vec::new(), kept.take());
        for folder in self.checkouts()? {
            let inside = folder.strip_prefix(&self.root)?;
            let Some(git) = GitDirs::of(&folder) else {
                losses.add(inside.join(".git"), "its repository cannot be found");
                continue;
            };
            // A repository that lies in here goes with the worktree, branches and all.
            let goes_too = git.common.starts_with(&self.root) || note(&git, START_FILE).is_none();
            let (own, elsewhere): (BTreeSet<_>, Vec<_>) = if goes_too {
                (["--all".into()].into(), vec!["--remotes".into()])
            } else {
                let branch = note(&git, BRANCH_FILE).map(|branch| format!("refs/heads/{branch}"));
                let own = ["HEAD".into()].into_iter().chain(branch);
                let own = own.filter_map(|name| git::commit(&folder, &name));
                (
                    own.collect(),
                    note(&git, START_FILE).into_iter().chain(other_refs(&git)).collect(),
                )
            };
            for tip in own {
                let count =
                    ["rev-list", "--count", "--ignore-missing", &tip, "--not"].map(String::from);
                let commits =
                    git::text(&folder, &[&count[..], &elsewhere, delivered].concat())?.parse()?;
                if commits > 0 && to_keep.as_ref() == Some(&tip) {
                    *kept = Some(tip);
                } else if commits > 0 {
                    let commits = crate::text::count(commits, "commit");
                    losses.add(inside.join(".git"), format!("{commits} on no other branch"));
                    tips.extend((!goes_too).then(|| (folder.clone(), tip)));
                }
            }
            for path in only_staged(&folder, &parent.join(inside))? {
                losses.add(inside.join(path), "a version that is only staged");
            }
        }
        Ok(tips)
    }
}

fn other_refs(git: &GitDirs) -> impl Iterator<Item = String> {
    let own = note(git, BRANCH_FILE).filter(|branch| is_named_by_clyde(branch));
    let own = own.map(|branch| format!("--exclude={branch}"));
    own.into_iter().chain(["--branches", "--remotes", "--tags"].map(String::from))
}

/// The files whose staged content is in no commit, no working file and not in the parent's index.
fn only_staged(folder: &Path, parent: &Path) -> Result<Vec<PathBuf>> {
    let status = ["status", "--porcelain=v2", "-z", "-uno", "--no-renames", "--ignore-submodules"];
    let listed = git::run(folder, &status)?;
    let theirs = std::cell::LazyCell::new(|| {
        GitDirs::of(parent).map(|git| GitIndex::read(parent, &git)).unwrap_or_default()
    });
    let lost = git::records(&listed).filter_map(|record| {
        let fields: Vec<_> = record.splitn(9, |&byte| byte == b' ').collect();
        let [b"1", [b'A' | b'M', b'M' | b'D' | b'T'], .., id, path] = fields[..] else {
            return None;
        };
        (theirs.all().id_of(path) != ContentId::from_hex(id)).then(|| as_path(path).to_owned())
    });
    Ok(lost.collect())
}
