//! Where the values of secrets are learned: variables, and the guarded files of the project and the
//! home folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::policy::{Policy, home_secrets};
use crate::redact::Redactor;
use crate::tools::ToolContext;
use crate::tools::secret_files::{MAX_FILES, SearchBounds, SecretFiles, is_local_settings};
use crate::workspace::Priority;
use crate::{env, text};

/// A larger file holds data, not settings.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// A bundle of certificates is that large.
const MAX_LARGE_FILE_BYTES: u64 = 4 << 20;
const SHELL_SCRIPTS: &str =
    ".profile .bash_profile .bashrc .zshenv .zprofile .zshrc .config/fish/config.fish";

#[derive(Default)]
pub struct SecretSources {
    pub redactor: Redactor,
    /// The files of secrets that have been found, other than the home folder's.
    pub files: BTreeSet<PathBuf>,
}

impl SecretSources {
    /// `known` are the files that an earlier search found.
    pub fn search(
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
        sources.files = in_project(context, policy);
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
        self.files.extend(in_project(context, policy));
        for folder in read.iter().filter(|path| !path.starts_with(root) && path.is_dir()) {
            self.files.extend(SecretFiles::below(folder, SearchBounds::NEAR, policy));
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

/// The project's files of secrets, as they are now.
pub fn in_project(context: &ToolContext, policy: &Policy) -> BTreeSet<PathBuf> {
    let (files, root) = (context.state.secret_files(), &context.paths.project.root);
    let (mut files, _priority) = (files.lock(), Priority::for_search());
    let is_broad = context.paths.home.starts_with(root);
    files.search(root, if is_broad { SearchBounds::NEAR } else { SearchBounds::WHOLE }, policy);
    files.found.clone()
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
