//! One file's change in the form that `git apply` reads.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use similar::{DiffTag, TextDiff};

use crate::store::checkpoints::Contents;
use crate::store::checkpoints::three_way::{narrow, widen};
use crate::workspace::{Item, PathChange};

/// Past this the diff is still right, but longer than it need be.
const TIME_FOR_ONE_FILE: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub struct FilePatch {
    pub path: String,
    pub action: &'static str,
    pub added: usize,
    pub removed: usize,
    pub patch: String,
    /// The patch of a text file that is not UTF-8. `patch` cannot hold its lines, and only names it.
    #[serde(skip)]
    pub raw: Option<Vec<u8>>,
}

impl FilePatch {
    /// Only names a file that git ignores, since it may hold secrets. `git apply` skips such a patch.
    pub(super) fn of_ignored(change: &PathChange) -> Self {
        let (old, new) = (quoted("a", &change.path), quoted("b", &change.path));
        let (path, action) = (change.path.display().to_string(), change.verb());
        let patch =
            format!("diff --git {old} {new}\nGit ignores this file, which was {action}d.\n");
        Self { path, action, added: 0, removed: 0, patch, raw: None }
    }

    pub(super) fn of(change: &PathChange, contents: &mut Contents<'_>) -> Self {
        Self::with_text(change, contents).0
    }

    /// Also returns the file's new text, if it has lines that differ.
    pub(super) fn with_text(
        change: &PathChange,
        contents: &mut Contents<'_>,
    ) -> (Self, Option<String>) {
        // Git spells a change between a file and a link as a deletion and a new file.
        if let (Item::File { .. }, Item::Link(_)) | (Item::Link(_), Item::File { .. }) =
            (change.before, change.after)
        {
            let gone = Self::of(&PathChange { after: Item::Absent, ..change.clone() }, contents);
            let new = Self::of(&PathChange { before: Item::Absent, ..change.clone() }, contents);
            let patch = gone.patch + &new.patch;
            return (
                Self { action: change.verb(), removed: gone.removed, patch, raw: None, ..new },
                None,
            );
        }
        let (old, new) = (quoted("a", &change.path), quoted("b", &change.path));
        let mut patch = format!("diff --git {old} {new}\n");
        let (old_mode, new_mode) = (git_mode(change.before), git_mode(change.after));
        patch += &match (old_mode, new_mode) {
            (None, Some(mode)) => format!("new file mode {mode}\n"),
            (Some(mode), None) => format!("deleted file mode {mode}\n"),
            (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
            _ => String::new(),
        };
        let old = old_mode.map_or("/dev/null", |_| &old);
        let new = new_mode.map_or("/dev/null", |_| &new);
        let (mut counts, mut text, mut raw) = ((0, 0), None, None);
        let (header, only_named) =
            (format!("--- {old}\n+++ {new}\n"), format!("Binary files {old} and {new} differ\n"));
        match contents.of(change.before).zip(contents.after(change)) {
            None => {
                patch += &format!("Files {old} and {new} differ; their content is not stored\n")
            }
            Some((before, after)) if before == after => {}
            Some((before, after)) if before.contains(&0) || after.contains(&0) => {
                patch += &only_named
            }
            Some((before, after)) => {
                let hunks;
                if let (Ok(before), Ok(after)) = (str::from_utf8(&before), str::from_utf8(&after)) {
                    (hunks, counts) = compare(before, after);
                    (patch, text) = (patch + &header + &hunks, Some(after.to_owned()));
                } else {
                    (hunks, counts) = compare(&widen(&before), &widen(&after));
                    raw = Some([patch.as_bytes(), header.as_bytes(), &narrow(&hunks)].concat());
                    patch += &only_named;
                }
            }
        }
        let (path, (added, removed)) = (change.path.display().to_string(), counts);
        (Self { path, action: change.verb(), added, removed, patch, raw }, text)
    }
}

/// Returns the hunks, and how many lines they add and remove.
fn compare(before: &str, after: &str) -> (String, (usize, usize)) {
    // Git does not end a line at a carriage return, so a NUL, which no text has, stands in for it.
    let [before, after] = [before, after].map(|text| text.replace('\r', "\0"));
    let diff = TextDiff::configure()
        .timeout(TIME_FOR_ONE_FILE)
        .diff_lines(before.as_str(), after.as_str());
    let changes = diff.ops().iter().filter(|step| step.tag() != DiffTag::Equal);
    let counts = changes.fold((0, 0), |(added, removed), step| {
        (added + step.new_range().len(), removed + step.old_range().len())
    });
    (diff.unified_diff().to_string().replace('\0', "\r"), counts)
}

pub(super) fn git_mode(item: Item) -> Option<&'static str> {
    match item {
        Item::Absent | Item::Folder { .. } => None,
        Item::Link(_) => Some("120000"),
        Item::File { mode, .. } if mode & 0o100 != 0 => Some("100755"),
        _ => Some("100644"),
    }
}

/// A name with unusual bytes is quoted as git does it, so that it stays on its line.
fn quoted(side: &str, path: &Path) -> String {
    let path = Path::new(side).join(path.strip_prefix("/").unwrap_or(path));
    let is_plain = |c: char| !c.is_control() && c != '"' && c != '\\';
    if let Some(plain) = path.to_str().filter(|name| name.chars().all(is_plain)) {
        return plain.to_owned();
    }
    let escaped = path.as_os_str().as_bytes().iter().map(|&byte| match char::from(byte) {
        c if c.is_ascii() && is_plain(c) => c.to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
