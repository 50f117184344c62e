//! Where the values of secrets are learned: variables, and the guarded files of the project and the
//! home folder.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::fixtures;
use crate::policy::{HOME_SECRETS, Policy};
use crate::redact::Redactor;
use crate::tools::ToolContext;
use crate::workspace::generated::is_generated_folder;
use crate::{env, text};

/// A larger file holds data, not settings.
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_FILES: usize = 100;
/// The project is searched from the top down, for this many entries.
const MAX_ENTRIES: usize = 3_000;
const MAX_DEPTH: usize = 3;
const SHELL_SCRIPTS: [&str; 6] =
    [".profile", ".bash_profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc"];

#[derive(Default)]
pub struct SecretSources {
    pub redactor: Redactor,
    in_project: BTreeSet<PathBuf>,
}

impl SecretSources {
    pub fn search(context: &ToolContext, policy: &Policy, provider_keys: &[String]) -> Self {
        let mut sources = Self::default();
        let redactor = &mut sources.redactor;
        for (name, value) in env::all() {
            redactor.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        for (name, value) in context.env.set.iter().chain(&context.state.exports()) {
            redactor.add_variable(name, value);
        }
        // clyde may have been started by a program that ran none of these.
        let scripts = SHELL_SCRIPTS.iter().filter_map(|name| read(&context.paths.home.join(name)));
        scripts.for_each(|script| redactor.add_script(&script));
        provider_keys.iter().for_each(|key| redactor.add("provider-key", key));

        sources.in_project = guarded_below(&context.paths.project.root, MAX_DEPTH, policy);
        let in_home = HOME_SECRETS.iter().map(|name| context.paths.home.join(name));
        let in_home = in_home.flat_map(|path| match path.read_dir() {
            Ok(entries) => entries.flatten().take(MAX_FILES).map(|entry| entry.path()).collect(),
            Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => vec![path],
            Err(_) => Vec::new(),
        });
        for file in sources.in_project.clone().into_iter().chain(in_home) {
            sources.add_file(&file);
        }
        sources
    }

    /// Quick enough to follow every command. What the files held before stays secret.
    pub fn read_project_again(&mut self, context: &ToolContext, policy: &Policy) {
        self.in_project.extend(guarded_below(&context.paths.project.root, 0, policy));
        for file in self.in_project.clone() {
            self.add_file(&file);
        }
    }

    pub fn add_file(&mut self, file: &Path) {
        if let Some((name, content)) = file.file_name().zip(read(file)) {
            self.redactor.add_file(&name.to_string_lossy(), &content);
        }
    }
}

pub fn read(file: &Path) -> Option<String> {
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
    is_small.then(|| text::read(file).ok()).flatten()
}

fn guarded_below(root: &Path, max_depth: usize, policy: &Policy) -> BTreeSet<PathBuf> {
    let (mut pending, mut guarded) = (VecDeque::from([(root.to_owned(), 0)]), BTreeSet::new());
    let mut room = MAX_ENTRIES;
    while let Some((folder, depth)) = pending.pop_front().filter(|_| room > 0) {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
            room -= 1;
            let (path, name) = (entry.path(), entry.file_name());
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                guarded.extend((guarded.len() < MAX_FILES && policy.hides(&path)).then_some(path));
            } else if depth < max_depth
                && name != ".git"
                && !fixtures::is_fixture(name.as_ref())
                && !is_generated_folder(&path)
            {
                pending.push_back((path, depth + 1));
            }
        }
    }
    guarded
}
