//! Where a worktree's own work begins, and what its commits held then.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{BASE_FILE, SOURCE_FILE, START_FILE, Worktree, note};
use crate::workspace::item::{MAX_FILE_BYTES, as_path};
use crate::workspace::overlap::overlapped;
use crate::workspace::{ContentId, Copies, GitDirs, Item, Snapshot, git};

impl Worktree {
    /// The commit that it began with.
    pub fn first_commit(&self) -> Option<String> {
        let git = GitDirs::of(&self.root)?;
        note(&git, BASE_FILE).or_else(|| note(&git, START_FILE))
    }

    /// The commit at which the worktree's own work now begins, if that is no longer `known`. A
    /// rebase, merge, checkout or reset can move it. It is where HEAD parts from the checkout at
    /// `parent`, the source branch and their upstreams.
    pub fn later_base(&self, parent: &Path, known: &str) -> Option<String> {
        let git = GitDirs::of(&self.root)?;
        let head = git::commit(&self.root, "HEAD").filter(|head| head != known)?;
        let source = note(&git, SOURCE_FILE);
        let upstream =
            |name: &str| format!("{}@{{upstream}}", name.trim_start_matches("refs/heads/"));
        let names = ["HEAD"].into_iter().chain(source.as_deref());
        let others = names.flat_map(|name| [name.to_owned(), upstream(name)]);
        let synced = self.last_sync();
        let others = others.chain(synced.iter().flatten().cloned());
        let others = others.filter_map(|name| git::commit(parent, &name));
        let left = git::commit(&self.root, known)
            .filter(|known| !self.contains(&head, known) && !self.has_only_amended());
        let args = ["merge-base".into(), head].into_iter().chain(others).chain(left.clone());
        let base = git::text(&self.root, &Vec::from_iter(args)).ok()?;
        (left.is_some() || !self.contains(known, &base)).then_some(base)
    }

    /// How many commits it has made that the checkout at `parent` lacks.
    pub fn commits_beyond(&self, parent: &Path) -> usize {
        let known = git::commit(parent, "HEAD").into_iter().chain(self.first_commit());
        let count = ["rev-list", "--count", "--ignore-missing", "HEAD", "--not"].map(String::from);
        let counted = git::text(&self.root, &Vec::from_iter(count.into_iter().chain(known)));
        counted.ok().and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    /// Whether the commit `earlier` is in the history of `later`.
    pub fn contains(&self, later: &str, earlier: &str) -> bool {
        git::run(&self.root, &["merge-base", "--is-ancestor", earlier, later]).is_ok()
    }

    /// The files of the commit `to` that are not so in `from`, as a checkout would write them, and
    /// the content that only this conversion has. `now` holds the worktree's files.
    pub fn files_of(
        &self,
        from: Option<&str>,
        to: &str,
        now: &Snapshot,
    ) -> Result<(BTreeMap<PathBuf, Item>, Copies)> {
        let nothing = || git::text(&self.root, &["hash-object", "-t", "tree", "/dev/null"]);
        let from = from.map_or_else(nothing, |commit| Ok(commit.into()))?;
        self.files_in("".as_ref(), &raw_diff(&self.root, &from, to)?, now)
    }

    /// Like [`Self::files_of`], for the second side of a raw diff of the repository at `inside`.
    pub(super) fn files_in(
        &self,
        inside: &Path,
        listed: &[u8],
        now: &Snapshot,
    ) -> Result<(BTreeMap<PathBuf, Item>, Copies)> {
        let records: Vec<_> = git::records(listed).collect();
        let read = |[header, path]: &[&[u8]; 2]| -> Result<_> {
            let (header, named) = (str::from_utf8(header)?, [b"--path=", *path].concat());
            let path = &*inside.join(as_path(path));
            let [_, kind, _, blob, _] = header.split(' ').collect::<Vec<_>>()[..] else {
                anyhow::bail!("git listed a change in an unknown form");
            };
            let mut id = ContentId::from_hex(blob.as_bytes()).context("git gave no id")?;
            let (present, mut content) = (now.item(path), None);
            if !["000000", "160000"].contains(&kind) && present.content() != Some(id) {
                let form = match kind {
                    "120000" => vec![OsStr::new("blob")],
                    _ => vec!["--filters".as_ref(), OsStr::from_bytes(&named)],
                };
                let args = [&["cat-file".as_ref()], &form[..], &[blob.as_ref()]].concat();
                let (bytes, stored) = (git::run(&self.root.join(inside), &args)?, id);
                id = ContentId::of(&bytes);
                if bytes.len() as u64 > MAX_FILE_BYTES {
                    let is_same = Item::hash_of(&self.root.join(path)) == Some(id);
                    return Ok((
                        path.to_owned(),
                        if is_same { present } else { Item::Unsaved(id) },
                        None,
                    ));
                }
                content = (id != stored || inside != "").then_some((id, bytes));
            }
            let item = match (kind, present) {
                ("000000", _) => Item::Absent,
                ("160000", _) => present,
                ("120000", _) => Item::Link(id),
                // Git keeps one bit of a mode.
                (_, Item::File { mode, .. }) if (mode & 0o100 != 0) == (kind == "100755") => {
                    Item::File { id, mode }
                }
                _ => Item::File { id, mode: if kind == "100755" { 0o755 } else { 0o644 } },
            };
            Ok((path.to_owned(), item, content))
        };
        let (mut files, mut converted) = (BTreeMap::new(), Copies::new());
        for found in overlapped(records.as_chunks().0, read) {
            let (path, item, content) = found?;
            files.insert(path, item);
            converted.extend(content);
        }
        // A submodule that has moved brings its files too.
        for [header, path] in records.as_chunks().0 {
            let inside = inside.join(as_path(path));
            if let [":160000", "160000", from, to, _] =
                Vec::from_iter(str::from_utf8(header)?.split(' '))[..]
                && GitDirs::of(&self.root.join(&inside)).is_some()
                && let Ok(listed) = raw_diff(&self.root.join(&inside), from, to)
            {
                let (more, content) = self.files_in(&inside, &listed, now)?;
                files.extend(more);
                converted.extend(content);
            }
        }
        Ok((files, converted))
    }

    /// The tracked files that a sparse checkout leaves out.
    pub fn skipped_files(&self) -> Result<HashSet<PathBuf>> {
        if GitDirs::of(&self.root).is_none() {
            return Ok(HashSet::new());
        }
        let listed = git::run(&self.root, &["ls-files", "-t", "-z"])?;
        let skipped = git::records(&listed).filter_map(|record| record.strip_prefix(b"S "));
        Ok(skipped.map(|path| as_path(path).to_owned()).collect())
    }

    /// The git command that has stopped half-way here, so that the files are nobody's result.
    pub fn unfinished_command(&self) -> Option<&'static str> {
        let git = GitDirs::of(&self.root)?;
        let marks = [
            ("rebase-merge", "rebase"),
            ("rebase-apply/applying", "am"),
            ("rebase-apply", "rebase"),
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
        ];
        marks.into_iter().find(|(mark, _)| git.own.join(mark).exists()).map(|(_, command)| command)
    }
}

fn raw_diff(folder: &Path, from: &str, to: &str) -> Result<Vec<u8>> {
    git::run(folder, &["diff-tree", "-r", "-z", "--no-renames", from, to])
}
