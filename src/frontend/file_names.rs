//! The files that an `@` word may go on to name.

use std::path::Path;

use crate::config::Paths;

const MAX_FILES: usize = 200_000;
const MAX_SUGGESTIONS: usize = 200;

/// Holds each path as it is and in lower case. A folder's path ends in a slash.
#[derive(Default)]
pub struct FileNames(Vec<(String, String)>);

impl FileNames {
    /// This blocks on the disk, so call it off the runtime's thread.
    pub fn under(root: &Path) -> Self {
        let mut walk = ignore::WalkBuilder::new(root);
        walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
        let relative = |entry: ignore::DirEntry| {
            let path = spelled(entry.path().strip_prefix(root).ok()?, entry.file_type()?.is_dir());
            let lower = path.to_lowercase();
            Some((path, lower))
        };
        Self(walk.build().flatten().skip(1).filter_map(relative).take(MAX_FILES).collect())
    }

    /// Returns the paths that hold the typed letters in order, the best first.
    pub fn like(&self, typed: &str) -> Vec<String> {
        let typed = typed.trim_start_matches("./").to_lowercase();
        let typed = typed.as_str();
        let rank = |path: &str| {
            let mut letters = path.chars();
            typed.chars().all(|wanted| letters.any(|letter| letter == wanted)).then(|| {
                let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or(path);
                let depth = path.trim_end_matches('/').matches('/').count();
                let starts = name.starts_with(typed) || path.starts_with(typed);
                (!starts, !path.contains(typed), path.starts_with('.'), depth)
            })
        };
        let files = self.0.iter().filter(|(_, lower)| !(lower == typed && typed.ends_with('/')));
        let mut found: Vec<_> =
            files.filter_map(|(path, lower)| Some((rank(lower)?, path))).collect();
        if found.len() > MAX_SUGGESTIONS {
            found.select_nth_unstable(MAX_SUGGESTIONS);
            found.truncate(MAX_SUGGESTIONS);
        }
        found.sort_unstable();
        found.into_iter().map(|(_, path)| path.clone()).collect()
    }
}

/// Completes a path outside the working folder, one folder at a time. `None` for any other path.
pub fn outside(typed: &str, paths: &Paths) -> Option<Vec<String>> {
    ["/", "~/", "../"].iter().find(|start| typed.starts_with(**start))?;
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
    let entries = paths.absolute(folder.as_ref(), &paths.cwd).read_dir().into_iter().flatten();
    let mut paths: Vec<_> = (entries.flatten())
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(start))
        .take(MAX_SUGGESTIONS)
        .map(|entry| spelled(&Path::new(folder).join(entry.file_name()), entry.path().is_dir()))
        .collect();
    paths.sort_unstable();
    Some(paths)
}

/// What stands for the path in a message. After a folder, the word can go on.
pub fn mention(path: &str) -> String {
    match path {
        _ if path.contains(char::is_whitespace) => format!("@\"{path}\" "),
        _ if path.ends_with('/') => format!("@{path}"),
        _ => format!("@{path} "),
    }
}

fn spelled(path: &Path, is_folder: bool) -> String {
    format!("{}{}", path.display(), if is_folder { "/" } else { "" })
}
