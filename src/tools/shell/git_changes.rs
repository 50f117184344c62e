//! Telling git's harmless changes of protected files from those that need a yes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{text, workspace};

/// What git and git-lfs record as they work, as `section.key`. None names a program or a host.
const RECORDS: &str = "branch.remote branch.merge branch.rebase branch.description \
    lfs.repositoryformatversion lfs.access lfs.locksverify submodule.active";

/// What `git init` and `git clone` write besides.
const OF_NEW_REPOSITORY: &str = "core.repositoryformatversion core.filemode core.bare \
    core.logallrefupdates core.symlinks core.ignorecase core.precomposeunicode remote.url \
    remote.fetch remote.tagopt remote.promisor remote.partialclonefilter submodule.url \
    extensions.objectformat extensions.refstorage";

/// Whether `draft` differs from git's settings in `file` only in what is harmless.
pub fn only_records(file: &Path, draft: &Path, is_new_repository: bool) -> bool {
    let is_harmless = |key: &str| {
        let extra = if is_new_repository { OF_NEW_REPOSITORY } else { "" };
        RECORDS.split(' ').chain(extra.split(' ')).any(|known| known == key)
    };
    let rest = |file: &Path| {
        // Opening a pipe would wait for ever.
        let text = if file.exists() {
            text::read(file.is_file().then_some(file)?).ok()?
        } else {
            String::new()
        };
        let (mut header, mut rest) = ("", Vec::new());
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let is_header = line.starts_with('[') && line.find(']') == Some(line.len() - 1);
            if is_header {
                header = line;
            }
            let section = header.trim_start_matches('[').split([' ', ']']).next()?;
            let key = format!("{section}.{}", line.split('=').next()?.trim()).to_lowercase();
            // A backslash makes the next line part of this one.
            if line.ends_with('\\') {
                return None;
            } else if !is_header && !is_harmless(&key) {
                rest.push(format!("{header}{line}"));
            }
        }
        Some(rest)
    };
    rest(file).is_some_and(|before| Some(before) == rest(draft))
}

/// The protected paths that this git command would change by checking out another commit. Asked
/// when it takes its lock, a no leaves the work tree whole.
pub fn settings_to_check_out(
    words: &[String],
    root: &Path,
    protected: &[PathBuf],
) -> BTreeSet<PathBuf> {
    let is_move = |word: &&String| {
        ["switch", "checkout", "merge", "rebase", "reset"].contains(&word.as_str())
    };
    let mut words = words.iter().skip_while(|word| !is_move(word)).map(String::as_str);
    let (command, arguments) = (words.next(), Vec::from_iter(words));
    let spares_files =
        arguments.contains(&"--") || (command == Some("reset") && !arguments.contains(&"--hard"));
    let target = arguments.iter().rfind(|word| **word == "-" || !word.starts_with('-'));
    let Some(&target) = target.filter(|_| !spares_files) else { return BTreeSet::new() };
    let changed = |target: String| {
        let mut git = vec!["diff-tree", "-r", "-z", "--name-only"];
        git.extend((command == Some("merge")).then_some("--merge-base"));
        workspace::run_git(root, &[&git[..], &["HEAD", &target, "--"]].concat()).ok()
    };
    let target = if target == "-" { "@{-1}" } else { target };
    let names = changed(target.into()).or_else(|| changed(format!("origin/{target}")));
    let names = names.unwrap_or_default();
    let paths = names.split(|&byte| byte == 0).map(|name| root.join(OsStr::from_bytes(name)));
    paths
        .filter_map(|path| {
            protected.iter().find(|it| it.starts_with(root) && path.starts_with(it)).cloned()
        })
        .collect()
}
