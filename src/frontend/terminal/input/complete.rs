//! Suggestions for `/commands` and `@files`.

use std::path::{Path, PathBuf};

use tokio::task::JoinHandle;

use crate::config::Paths;
use crate::protocol::CommandInfo;

const MAX_FILES: usize = 200_000;
const MAX_SUGGESTIONS: usize = 200;

pub struct Suggestion {
    /// What replaces the word before the cursor.
    pub text: String,
    pub label: String,
    pub about: String,
    /// A command that needs no argument.
    pub is_runnable: bool,
}

#[derive(Default)]
pub struct Completer {
    pub commands: Vec<CommandInfo>,
    /// Each path as it is and in lower case.
    files: Vec<(String, String)>,
    listing: Option<JoinHandle<Vec<(String, String)>>>,
    /// The files are listed again for each `@` word, and never before the first.
    is_fresh: bool,
}

/// The word that ends the text, if it can be completed.
pub fn word(before_cursor: &str) -> Option<&str> {
    let word = before_cursor.rsplit(char::is_whitespace).next()?;
    let is_command = word.starts_with('/') && word.len() == before_cursor.len();
    (is_command || word.starts_with('@')).then_some(word)
}

impl Completer {
    pub fn suggest(&mut self, word: Option<&str>, paths: &Paths) -> Vec<Suggestion> {
        match word.map(|word| word.split_at(1)) {
            Some(("/", typed)) => self.commands_like(&typed.to_lowercase()),
            Some((_, typed)) if ["/", "~/", "../"].iter().any(|start| typed.starts_with(start)) => {
                entries_of_folder(typed, paths)
            }
            Some((_, typed)) => {
                if !std::mem::replace(&mut self.is_fresh, true) && self.listing.is_none() {
                    let root = paths.cwd.clone();
                    self.listing = Some(tokio::task::spawn_blocking(|| list_files(root)));
                }
                self.files_like(&typed.trim_start_matches("./").to_lowercase())
            }
            None => {
                self.is_fresh = false;
                Vec::new()
            }
        }
    }

    /// Returns when a listing of the files has arrived.
    pub async fn listed(&mut self) {
        let Some(listing) = &mut self.listing else { return std::future::pending().await };
        self.files = listing.await.unwrap_or_default();
        self.listing = None;
    }

    /// What a command takes, while nothing but its name and a space has been typed.
    pub fn arguments(&self, draft: &str) -> Option<&str> {
        let name = draft.strip_prefix('/')?.strip_suffix(' ')?;
        Some(&self.commands.iter().find(|command| command.name == name)?.arguments)
    }

    fn commands_like(&self, typed: &str) -> Vec<Suggestion> {
        let mut found: Vec<_> =
            self.commands.iter().filter(|c| c.name.to_lowercase().contains(typed)).collect();
        found.sort_by_key(|command| (command.name != typed, !command.name.starts_with(typed)));
        let suggest = |command: &CommandInfo| Suggestion {
            text: format!("/{} ", command.name),
            label: format!("/{}", command.name),
            about: command.description.clone(),
            is_runnable: command.arguments.is_empty() || command.arguments.starts_with('['),
        };
        found.into_iter().map(suggest).collect()
    }

    fn files_like(&self, typed: &str) -> Vec<Suggestion> {
        let rank = |path: &str| {
            let mut letters = path.chars();
            typed.chars().all(|wanted| letters.any(|letter| letter == wanted)).then(|| {
                let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or(path);
                let depth = path.trim_end_matches('/').matches('/').count();
                let starts = name.starts_with(typed) || path.starts_with(typed);
                (!starts, !path.contains(typed), path.starts_with('.'), depth)
            })
        };
        let files =
            self.files.iter().filter(|(_, lower)| !(lower == typed && typed.ends_with('/')));
        let mut found: Vec<_> =
            files.filter_map(|(path, lower)| Some((rank(lower)?, path))).collect();
        if found.len() > MAX_SUGGESTIONS {
            found.select_nth_unstable(MAX_SUGGESTIONS);
            found.truncate(MAX_SUGGESTIONS);
        }
        found.sort_unstable();
        found.into_iter().map(|(_, path)| file(path)).collect()
    }
}

fn file(path: &str) -> Suggestion {
    let text = match path {
        _ if path.contains(char::is_whitespace) => format!("@\"{path}\" "),
        _ if path.ends_with('/') => format!("@{path}"),
        _ => format!("@{path} "),
    };
    Suggestion { text, label: path.into(), about: String::new(), is_runnable: false }
}

fn spelled(path: &Path, is_folder: bool) -> String {
    format!("{}{}", path.display(), if is_folder { "/" } else { "" })
}

fn list_files(root: PathBuf) -> Vec<(String, String)> {
    let mut walk = ignore::WalkBuilder::new(&root);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let relative = |entry: ignore::DirEntry| {
        let path = spelled(entry.path().strip_prefix(&root).ok()?, entry.file_type()?.is_dir());
        let lower = path.to_lowercase();
        Some((path, lower))
    };
    walk.build().flatten().skip(1).filter_map(relative).take(MAX_FILES).collect()
}

/// Completes a path outside the working folder, one folder at a time.
fn entries_of_folder(typed: &str, paths: &Paths) -> Vec<Suggestion> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
    let entries = paths.absolute(folder.as_ref(), &paths.cwd).read_dir().into_iter().flatten();
    let mut paths: Vec<_> = (entries.flatten())
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(start))
        .take(MAX_SUGGESTIONS)
        .map(|entry| spelled(&Path::new(folder).join(entry.file_name()), entry.path().is_dir()))
        .collect();
    paths.sort_unstable();
    paths.iter().map(|path| file(path)).collect()
}
