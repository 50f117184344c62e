//! What is uncommitted in a work tree.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::checkout::Checkout;
use crate::workspace::git;
use crate::workspace::item::as_path;

#[derive(Default)]
pub struct CheckoutStatus {
    pub head: String,
    /// `None` for a detached HEAD.
    pub branch: Option<String>,
    pub staged: BTreeSet<PathBuf>,
    /// Tracked files that are not as in the index, those with a conflict included.
    pub unstaged: BTreeSet<PathBuf>,
    /// The unstaged files that `git add -N` has announced.
    pub intended: Vec<PathBuf>,
    pub untracked: BTreeSet<PathBuf>,
    /// The files with a conflict, each with git's two letters for what the sides did.
    pub unmerged: Vec<(PathBuf, String)>,
    pub ignored: BTreeSet<PathBuf>,
    /// Repositories that lie in it and are no submodules.
    pub nested: BTreeSet<PathBuf>,
    /// Submodules that have uncommitted files of their own.
    pub dirty_submodules: Vec<PathBuf>,
}

impl CheckoutStatus {
    pub fn of(checkout: &Checkout) -> Result<Self> {
        Self::read(checkout, &["-uall", "--ignored=matching", "--ignore-submodules=none"])
    }

    /// The status of these paths only, without untracked files.
    pub fn of_tracked(checkout: &Checkout, paths: &BTreeSet<PathBuf>) -> Result<Self> {
        const MAX_ARGUMENTS: usize = 200;
        let named: Option<Vec<_>> = paths.iter().map(|path| path.to_str()).collect();
        let named = named.filter(|named| named.len() <= MAX_ARGUMENTS).unwrap_or_default();
        let mut status = Self::read(
            checkout,
            &[&["-uno", "--ignore-submodules=dirty", "--"], &named[..]].concat(),
        )?;
        status.staged.retain(|path| paths.contains(path));
        status.unstaged.retain(|path| paths.contains(path));
        Ok(status)
    }

    fn read(checkout: &Checkout, more: &[&str]) -> Result<Self> {
        let args =
            ["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"];
        let (listed, mut status) = (checkout.read(&[&args[..], more].concat())?, Self::default());
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let owned = |path: &[u8]| as_path(path.strip_suffix(b"/").unwrap_or(path)).to_owned();
        for record in git::records(&listed) {
            let parts = match record[0] {
                b'#' => 3,
                b'1' => 9,
                b'u' => 11,
                _ => 2,
            };
            match Vec::from_iter(record.splitn(parts, |&byte| byte == b' '))[..] {
                [b"#", b"branch.oid", id] => status.head = text(id),
                [b"#", b"branch.head", name] if name != b"(detached)" => {
                    status.branch = Some(text(name))
                }
                [b"!", path] => drop(status.ignored.insert(owned(path))),
                [b"?", path] if path.ends_with(b"/") => drop(status.nested.insert(owned(path))),
                [b"?", path] => drop(status.untracked.insert(owned(path))),
                [b"u", sides, .., path] => {
                    status.unmerged.push((owned(path), text(sides)));
                    status.unstaged.insert(owned(path));
                }
                [b"1", [staged, unstaged], submodule, .., path] => {
                    let has_only_dirt = submodule.starts_with(b"S.") && *unstaged == b'M';
                    status.staged.extend((*staged != b'.').then(|| owned(path)));
                    status
                        .unstaged
                        .extend((*unstaged != b'.' && !has_only_dirt).then(|| owned(path)));
                    status.intended.extend((*unstaged == b'A').then(|| owned(path)));
                    let is_dirty = submodule[0] == b'S' && !submodule.ends_with(b"..");
                    status.dirty_submodules.extend(is_dirty.then(|| owned(path)));
                }
                _ => {}
            }
        }
        Ok(status)
    }

    pub fn uncommitted(&self) -> BTreeSet<PathBuf> {
        self.staged.iter().chain(&self.unstaged).chain(&self.untracked).cloned().collect()
    }
}
