//! Reading git's settings for the files that make it run a program.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::workspace::GitDirs;
use crate::{files, text};

/// Git obeys it only where the repository's settings turn it on.
pub const OWN_CONFIG: &str = "config.worktree";

/// The most files of settings that are read for one repository, with those that they include.
const MAX_CONFIG_FILES: usize = 32;

/// This work tree's hooks, wherever they are, and the settings that are not in its git folder.
pub fn hooks_and_includes(root: &Path, git: &GitDirs, home: &Path) -> BTreeSet<PathBuf> {
    let absolute = |written: &str, base: &Path| match written.strip_prefix("~/") {
        Some(rest) => home.join(rest),
        None => base.join(written),
    };
    let own = [git.common.join("config"), git.own.join(OWN_CONFIG)];
    let users = [".gitconfig", ".config/git/config"].map(|name| home.join(name));
    let mut pending = [own.clone(), users].concat();
    let (mut paths, mut hooks) = (BTreeSet::new(), vec![git.common.join("hooks")]);
    while let Some(file) = pending.pop().filter(|_| paths.len() < MAX_CONFIG_FILES) {
        let config = file.is_file().then(|| text::read(&file).ok()).flatten().unwrap_or_default();
        let included =
            values(&config, "include", "path").chain(values(&config, "includeIf", "path"));
        let included = included.map(|path| absolute(path, file.parent().unwrap_or(root)));
        pending.extend(included.filter(|path| !paths.contains(path)));
        hooks.extend(values(&config, "core", "hooksPath").map(|folder| absolute(folder, root)));
        paths.insert(file);
    }
    paths.retain(|file| !own.contains(file));
    for folder in hooks {
        paths.extend(entries(&folder, fs::FileType::is_symlink));
        // husky's hooks only start the scripts of the same names in the folder above.
        paths.extend(folder.parent().filter(|_| folder.ends_with(".husky/_")).map(Path::to_owned));
        paths.extend((!root.starts_with(files::resolve(&folder))).then_some(folder));
    }
    paths
}

/// The values of one key in a file of git's settings, whatever the subsection.
pub fn values<'a>(
    config: &'a str,
    section: &'a str,
    key: &'a str,
) -> impl Iterator<Item = &'a str> {
    let mut is_in_section = false;
    config.lines().filter_map(move |line| {
        let mut line = line.trim();
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            is_in_section = header.split([' ', '.']).next()?.eq_ignore_ascii_case(section);
            line = rest;
        }
        let (name, value) = line.split_once('=')?;
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => value.split(['#', ';']).next()?.trim(),
        };
        (is_in_section && name.trim().eq_ignore_ascii_case(key) && !value.is_empty())
            .then_some(value)
    })
}

pub fn entries(
    folder: &Path,
    is_wanted: fn(&fs::FileType) -> bool,
) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = entries.filter(move |entry| entry.file_type().as_ref().is_ok_and(is_wanted));
    wanted.map(|entry| entry.path())
}
