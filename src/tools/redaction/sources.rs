//! Where the values of secrets are learned: variables, and the guarded files of the project and the
//! home folder.

use std::cell::LazyCell;
use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::fixtures;
use crate::config::Paths;
use crate::policy::{Policy, home_secrets};
use crate::redact::Redactor;
use crate::tools::ToolContext;
use crate::workspace::generated::{is_mark, is_named_as_generated};
use crate::workspace::{IgnoreCheck, Priority};
use crate::{env, text};

/// A larger file holds data, not settings.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// A bundle of certificates is that large.
const MAX_LARGE_FILE_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 100;
/// So many are worth sharing among threads.
const FOLDERS_AT_ONCE: usize = 128;
/// How deep a folder is searched, and for how many entries: once, now and then, and after a command.
const WHOLE: (usize, usize) = (usize::MAX, 200_000);
const NEAR: (usize, usize) = (3, 3_000);
const TOP: (usize, usize) = (0, 3_000);
const SHELL_SCRIPTS: &str =
    ".profile .bash_profile .bashrc .zshenv .zprofile .zshrc .config/fish/config.fish";
/// Parts of the names of files that hold one machine's settings, if git ignores them.
const LOCAL_SETTINGS: [&str; 15] = [
    "secret",
    "secrets",
    "credential",
    "credentials",
    "local",
    "override",
    "config",
    "settings",
    "tfvars",
    "tfstate",
    "ini",
    "cnf",
    "conf",
    "cfg",
    "properties",
];

#[derive(Default)]
pub struct SecretSources {
    pub redactor: Redactor,
    /// The files of secrets that have been found, other than the home folder's.
    pub files: BTreeSet<PathBuf>,
}

impl SecretSources {
    /// The files of secrets in the whole project, which is too slow to search more than once.
    pub fn all_files(paths: &Paths, policy: &Policy) -> BTreeSet<PathBuf> {
        let _priority = Priority::for_search();
        let is_broad = paths.home.starts_with(&paths.project.root);
        guarded_below(&paths.project.root, if is_broad { NEAR } else { WHOLE }, policy)
    }

    /// `known` are the files that an earlier search found.
    pub fn search(
        context: &ToolContext,
        policy: &Policy,
        provider_keys: &[String],
        known: BTreeSet<PathBuf>,
    ) -> Self {
        Self::within(NEAR, context, policy, provider_keys, known)
    }

    pub fn at_top(context: &ToolContext, policy: &Policy) -> Self {
        Self::within(TOP, context, policy, &[], BTreeSet::new())
    }

    fn within(
        reach: (usize, usize),
        context: &ToolContext,
        policy: &Policy,
        provider_keys: &[String],
        known: BTreeSet<PathBuf>,
    ) -> Self {
        let mut sources = Self::default();
        let redactor = &mut sources.redactor;
        for (name, value) in env::all() {
            redactor.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        for (name, value) in context.env.set.iter().chain(&context.state.exports()) {
            redactor.add_variable(name, value);
        }
        // clyde may have been started by a program that ran none of these.
        let home = &context.paths.home;
        for script in SHELL_SCRIPTS.split(' ').filter_map(|name| read(&home.join(name))) {
            sourced_by(&script, home)
                .filter_map(|it| read(&it))
                .for_each(|it| redactor.add_script(&it));
            redactor.add_script(&script);
        }
        provider_keys.iter().for_each(|key| redactor.add("provider-key", key));

        let project = &context.paths.project;
        sources.files = guarded_below(&project.root, reach, policy);
        sources.files.extend(known.into_iter().filter(|file| file.exists()));
        // Libraries look for one in each folder above.
        let above =
            project.root.ancestors().skip(1).chain([&*project.main]).map(|it| it.join(".env"));
        sources.files.extend(above.filter(|file| file.is_file()));
        let in_home = home_secrets(&context.paths).map(|(path, _)| path);
        let in_home = in_home.flat_map(|path| match path.read_dir() {
            Ok(entries) => entries.flatten().take(MAX_FILES).map(|entry| entry.path()).collect(),
            Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => vec![path],
            Err(_) => Vec::new(),
        });
        sources.add_found(policy);
        in_home.for_each(|file| sources.add_file(&file));
        sources
    }

    /// This is quick enough to follow every command. What the files held before stays secret.
    pub fn read_again(&mut self, context: &ToolContext, policy: &Policy, read: &[PathBuf]) {
        let root = &context.paths.project.root;
        self.files.extend(guarded_below(root, TOP, policy));
        for folder in read.iter().filter(|path| !path.starts_with(root) && path.is_dir()) {
            self.files.extend(guarded_below(folder, NEAR, policy));
        }
        self.add_found(policy);
    }

    fn add_found(&mut self, policy: &Policy) {
        for file in self.files.clone() {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            match policy.hides(&file) || !is_local_settings(&name) {
                true => self.add_file(&file),
                false => self.add_settings(&file),
            }
        }
    }

    pub fn add_settings(&mut self, file: &Path) {
        self.redactor.add_script(&read(file).unwrap_or_default());
    }

    pub fn add_file(&mut self, file: &Path) {
        if let Some((name, content)) = file.file_name().zip(read(file)) {
            self.redactor.add_file(&name.to_string_lossy(), &content);
        }
    }
}

pub fn read(file: &Path) -> Option<String> {
    read_up_to(file, MAX_FILE_BYTES)
}

pub fn read_large(file: &Path) -> Option<String> {
    read_up_to(file, MAX_LARGE_FILE_BYTES)
}

fn read_up_to(file: &Path, max_bytes: u64) -> Option<String> {
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= max_bytes);
    is_small.then(|| text::read(file).ok()).flatten()
}

fn sourced_by(script: &str, home: &Path) -> impl Iterator<Item = PathBuf> {
    let words = script.split_whitespace();
    let named =
        words.clone().zip(words.skip(1)).filter(|(word, _)| matches!(*word, "source" | "."));
    named.filter_map(|(_, file)| {
        let (start, rest) = file.trim_matches(['"', ';']).split_once('/')?;
        matches!(start, "~" | "$HOME" | "${HOME}").then(|| home.join(rest))
    })
}

fn is_local_settings(name: &str) -> bool {
    let mut parts = name.as_bytes().split(|byte| matches!(byte, b'.' | b'_' | b'-'));
    parts.any(|part| LOCAL_SETTINGS.iter().any(|word| word.as_bytes() == part))
}

fn guarded_below(root: &Path, reach: (usize, usize), policy: &Policy) -> BTreeSet<PathBuf> {
    let (mut pending, mut guarded) = (VecDeque::from([(root.to_owned(), 0)]), BTreeSet::new());
    let ((max_depth, mut room), ignored) = (reach, LazyCell::new(|| IgnoreCheck::of(root)));
    // What a test or an example commits is made up.
    let is_made_up = |file: &Path| {
        let file = file.strip_prefix(root).unwrap_or(file);
        let mut folders = file.parent().into_iter().flatten();
        folders.any(|name| fixtures::is_fixture(name.as_ref())) && !ignored.ignores(file)
    };
    // The entries that are folders to enter, or files that may count, each with whether it is hidden.
    let look_into = |(folder, depth): &(PathBuf, usize), room| {
        let (mut count, mut folders, mut files) = (0, Vec::new(), Vec::new());
        // One buffer serves for all the paths.
        let mut bytes = folder.join("").into_os_string().into_vec();
        let start = bytes.len();
        for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
            count += 1;
            let name = entry.file_name();
            bytes.truncate(start);
            bytes.extend_from_slice(name.as_bytes());
            let (path, name) = (Path::new(OsStr::from_bytes(&bytes)), name.to_string_lossy());
            if *depth > 0 && is_mark(&name) {
                return None;
            } else if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_hidden = policy.hides(path);
                let may_count = is_hidden || is_local_settings(&name);
                files.extend(may_count.then(|| (path.to_owned(), is_hidden)));
            } else if *depth < max_depth && name != ".git" {
                folders.push((path.to_owned(), depth + 1));
            }
        }
        Some((count, folders, files))
    };
    while !pending.is_empty() && room > 0 {
        let batch = Vec::from_iter(pending.drain(..pending.len().min(FOLDERS_AT_ONCE)));
        let look = |it: &(PathBuf, _)| {
            (it.1 == 0 || !is_named_as_generated(&it.0)).then(|| look_into(it, room))?
        };
        let found: Vec<_> = match batch.len() {
            FOLDERS_AT_ONCE => batch.par_iter().filter_map(look).collect(),
            _ => batch.iter().filter_map(look).collect(),
        };
        for (count, folders, files) in found {
            room = room.saturating_sub(count);
            pending.extend(folders);
            for (path, is_hidden) in files {
                let is_ignored = || ignored.ignores(path.strip_prefix(root).unwrap_or(&path));
                let counts = match is_hidden {
                    true => guarded.len() < MAX_FILES && !is_made_up(&path),
                    false => guarded.len() < MAX_FILES / 2 && is_ignored(),
                };
                guarded.extend(counts.then_some(path));
            }
        }
    }
    guarded
}
