//! The bounded, ordered list of what Glob and Grep find, and the forms in which it is shown.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::PAGE_BYTES;
use crate::tools::condense::REPORT_BYTES;

/// A longer list of paths is grouped by folder.
pub const MAX_PLAIN_PATHS: usize = 10;
/// How many of the files with the most lines are remembered, and how many an overview names.
const MAX_RICHEST: usize = 32;
const MAX_NAMED: usize = 8;

/// How the lines of several files are put together.
#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    /// Each line is a path.
    Paths,
    /// Each line is one of a file's, after its number and a colon or a dash.
    Content,
    /// The same for a call that asked for no size. A long list is taken for too broad a search, so
    /// only its start is shown, with the files that hold most of the rest.
    Overview,
    Counts,
}

impl Listing {
    pub fn has_content(self) -> bool {
        matches!(self, Self::Content | Self::Overview)
    }
}

/// The first lines in order of path. Later ones are only counted, so memory stays bounded.
#[derive(Default)]
pub struct SortedResults {
    by_path: BTreeMap<PathBuf, Vec<String>>,
    richest: BTreeSet<(Reverse<usize>, PathBuf)>,
    wanted: usize,
    kept: usize,
    pub total: usize,
    pub files: usize,
}

impl SortedResults {
    pub fn new(offset: usize, limit: usize) -> Self {
        // No more lines than this could fit a page.
        Self { wanted: offset.saturating_add(limit.min(PAGE_BYTES / 2)), ..Self::default() }
    }

    pub fn room_for(&self, path: &Path) -> usize {
        let is_last = self.by_path.last_key_value().is_some_and(|(last, _)| last.as_path() < path);
        if is_last { self.wanted.saturating_sub(self.kept) } else { self.wanted }
    }

    pub fn add(&mut self, path: &Path, lines: Vec<String>, total: usize) {
        self.total += total;
        self.files += 1;
        self.kept += lines.len();
        if !lines.is_empty() {
            self.by_path.insert(path.into(), lines);
        }
        while let Some(last) = self.by_path.last_key_value().map(|(_, lines)| lines.len())
            && self.kept - last >= self.wanted
        {
            self.by_path.pop_last();
            self.kept -= last;
        }
        if total > 1 {
            self.richest.insert((Reverse(total), path.into()));
            if self.richest.len() > MAX_RICHEST {
                self.richest.pop_last();
            }
        }
    }

    /// The lines after `offset` that one result shows, each with its file.
    pub fn page(&self, offset: usize, listing: Listing) -> Vec<(&Path, &str)> {
        let within = |limit: usize, counts_paths: bool| {
            let files = self.by_path.iter();
            let rows = files.flat_map(|(path, lines)| lines.iter().map(|it| (&**path, &**it)));
            let mut bytes = 0;
            let fits = |(path, line): &(&Path, &str)| {
                bytes += line.len() + if counts_paths { path.as_os_str().len() } else { 1 };
                bytes <= limit
            };
            Vec::from_iter(rows.take(self.wanted).skip(offset).take_while(fits))
        };
        let mut rows = within(PAGE_BYTES, listing.has_content());
        if listing == Listing::Overview && within(REPORT_BYTES, false).len() < self.total {
            rows.truncate(within(REPORT_BYTES / 2, false).len());
        }
        rows
    }

    /// The files that hold the most lines that are not among those `shown`, and how many.
    pub fn rest(&self, shown: &[(&Path, &str)]) -> Vec<(&Path, usize)> {
        let unshown = self.richest.iter().map(|(Reverse(total), path)| {
            (&**path, total - shown.iter().filter(|row| row.0 == path).count())
        });
        let mut rest: Vec<_> = unshown.filter(|(_, lines)| *lines > 0).collect();
        rest.sort_by_key(|(_, lines)| Reverse(*lines));
        rest.truncate(MAX_NAMED);
        rest
    }
}

pub fn flat_line(listing: Listing, (path, line): &(String, &str)) -> String {
    if !listing.has_content() || *line == "--" {
        return (*line).into();
    }
    let rest = line.trim_start_matches(|it: char| it.is_ascii_digit());
    let is_context = rest.len() < line.len() && rest.starts_with('-');
    format!("{path}{}{line}", if is_context { '-' } else { ':' })
}

/// A file with several lines is named once, above them.
pub fn under_headings(rows: &[(String, &str)]) -> Vec<String> {
    let file = |rows: &[(String, &str)]| match rows {
        [only] => flat_line(Listing::Content, only),
        _ => rows.iter().fold(format!("{}:", rows[0].0), |all, row| all + "\n" + row.1),
    };
    rows.chunk_by(|a, b| a.0 == b.0).map(file).collect()
}

/// The files of one folder share a line, as in `src/{a.rs,b.md}` and `src/{a,b}.rs`.
pub fn by_folder(rows: &[(String, &str)]) -> Vec<String> {
    let split = |path: &'_ str| {
        path.rfind('/').map(|slash| slash + 1).filter(|_| !path.contains([',', '{', '}']))
    };
    let folder = |rows: &[(String, &str)]| match split(&rows[0].0).filter(|_| rows.len() > 1) {
        Some(at) => {
            let (folder, first) = rows[0].0.split_at(at);
            let names = || rows.iter().map(|row| &row.0[at..]);
            let is_shared = |end: &&str| names().all(|name| name.ends_with(end) && name != *end);
            let extension =
                first.rfind('.').map(|dot| &first[dot..]).filter(is_shared).unwrap_or("");
            let stems = Vec::from_iter(names().map(|name| &name[..name.len() - extension.len()]));
            format!("{folder}{{{}}}{extension}", stems.join(","))
        }
        None => rows[0].0.clone(),
    };
    let are_neighbours = |(a, _): &(String, &str), (b, _): &(String, &str)| {
        split(a).zip(split(b)).is_some_and(|(first, second)| a[..first] == b[..second])
    };
    rows.chunk_by(are_neighbours).map(folder).collect()
}
