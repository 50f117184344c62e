//! The parallel walk under Glob and Grep.

use std::collections::BTreeSet;
use std::fs::FileType;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use anyhow::{Result, ensure};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::listing::{
    Listing, MAX_PLAIN_PATHS, SortedResults, by_folder, flat_line, under_headings,
};
use super::open;
use crate::config::Paths;
use crate::policy::Policy;
use crate::tools::outputs::SavedOutputs;
use crate::tools::{RealFilesystem, ToolInvocation};
use crate::workspace::{Priority, TrackedFiles, has_real_parent};
use crate::{files, redact, text};

/// Braces are expanded by recursion, so this bounds the stack.
const MAX_GLOB_BYTES: usize = 4096;

pub fn check_glob(glob: &str) -> Result<()> {
    ensure!(glob.len() <= MAX_GLOB_BYTES, "A glob is at most {MAX_GLOB_BYTES} bytes long.");
    Ok(())
}

/// One search below a folder, or of one file.
pub struct FileSearch {
    /// With symlinks resolved, so that every path below it is too.
    pub root: PathBuf,
    builder: WalkBuilder,
    max_depth: Option<usize>,
    paths: Arc<Paths>,
    policy: Arc<Policy>,
    pub cancel: CancellationToken,
    offset: usize,
    hidden: AtomicUsize,
    unreadable: AtomicUsize,
    binaries: Mutex<BTreeSet<String>>,
    found: Mutex<SortedResults>,
}

pub struct SearchResults {
    /// The lines, then notes on what is not among them.
    pub text: String,
    /// The same with a path on every line, as hooks expect it.
    pub flat: String,
    pub filenames: Vec<String>,
    pub files: usize,
    pub is_cut: bool,
}

impl FileSearch {
    /// It will list `limit` lines, after the first `offset`.
    pub fn new(
        root: &Path,
        call: &ToolInvocation<'_>,
        offset: usize,
        limit: usize,
    ) -> Result<Self> {
        let is_output = root.to_str().is_some_and(SavedOutputs::is_name);
        if !is_output && !root.exists() {
            return Err(open::missing(root, call.context));
        }
        let root = if is_output { root.into() } else { files::resolve(root) };
        let mut builder = WalkBuilder::new(&root);
        let in_git = call.context.paths.project.git.is_some();
        builder.hidden(false).require_git(in_git).current_dir(&call.context.paths.cwd);
        builder.filter_entry(|entry| {
            let path = entry.path().as_os_str().as_encoded_bytes();
            !["/.git", "/.hg", "/.svn", "/.jj"].iter().any(|end| path.ends_with(end.as_bytes()))
        });
        Ok(Self {
            root,
            builder,
            max_depth: None,
            binaries: Mutex::default(),
            paths: call.context.paths.clone(),
            policy: call.policy.clone(),
            cancel: call.cancel.clone(),
            offset,
            hidden: AtomicUsize::new(0),
            unreadable: AtomicUsize::new(0),
            found: Mutex::new(SortedResults::new(offset, limit)),
        })
    }

    /// Visits everything but folders, with one visitor for each thread.
    pub fn walk<V: FnMut(&Path, FileType) + Send>(&self, visitor: impl Fn() -> V) {
        let _priority = Priority::for_search();
        let tracked = TrackedFiles::below(&self.root);
        // A rule such as the `*` in a virtual environment's `.gitignore` would hide all of a
        // folder that was asked for by name.
        if !self.walk_by(&self.builder, &tracked, &visitor) {
            self.walk_by(self.builder.clone().standard_filters(false), &tracked, &visitor);
        }
        // Git tracks a file that was added by force, whatever the patterns say.
        let mut visit = visitor();
        for path in tracked.unmarked().take_while(|_| !self.cancel.is_cancelled()) {
            let is_in_reach = self.max_depth.is_none_or(|depth| {
                path.components().count() <= self.root.components().count() + depth
            });
            let about = (is_in_reach && has_real_parent(&path)).then(|| path.symlink_metadata());
            if let Some(about) = about.and_then(Result::ok).filter(|about| !about.is_dir()) {
                visit(&path, about.file_type());
            }
        }
    }

    pub fn limit_depth(&mut self, depth: usize) {
        self.max_depth = Some(depth);
        self.builder.max_depth(self.max_depth);
    }

    /// Returns whether the folder showed any entry.
    fn walk_by<V: FnMut(&Path, FileType) + Send>(
        &self,
        builder: &WalkBuilder,
        tracked: &TrackedFiles,
        visitor: &impl Fn() -> V,
    ) -> bool {
        let is_empty = &AtomicBool::new(true);
        builder.build_parallel().run(|| {
            let (mut visit, mut mark) = (visitor(), tracked.marker());
            Box::new(move |entry| {
                let is_folder = |entry: &DirEntry| entry.file_type().is_some_and(|it| it.is_dir());
                let is_root = entry.as_ref().is_ok_and(|it| it.depth() == 0 && is_folder(it));
                if !is_root && is_empty.load(Relaxed) {
                    is_empty.store(false, Relaxed);
                }
                match entry {
                    Ok(entry) if is_folder(&entry) => {}
                    Ok(entry) => {
                        mark(entry.path());
                        entry.file_type().into_iter().for_each(|kind| visit(entry.path(), kind));
                    }
                    Err(error) if error.is_io() => self.note_unreadable(),
                    Err(_) => {}
                }
                if self.cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
            })
        });
        !is_empty.load(Relaxed)
    }

    /// Whether the policy lets a search reveal this resolved path. A no is counted.
    pub fn may_reveal(&self, path: &Path) -> bool {
        let hides = self.policy.hides_file(path, &RealFilesystem);
        if hides {
            self.hidden.fetch_add(1, Relaxed);
        }
        !hides
    }

    pub fn note_unreadable(&self) {
        self.unreadable.fetch_add(1, Relaxed);
    }

    pub fn note_binary(&self, path: &Path) {
        self.binaries.lock().insert(self.shown(path));
    }

    pub fn shown(&self, path: &Path) -> String {
        self.paths.shown(path)
    }

    /// The most lines of this file that could be listed.
    pub fn room_for(&self, path: &Path) -> usize {
        self.found.lock().room_for(path)
    }

    /// Takes in the first of a file's `total` lines.
    pub fn add(&self, path: &Path, lines: Vec<String>, total: usize) {
        self.found.lock().add(path, lines, total);
    }

    /// `nothing` is the answer when nothing was found, and `to_see_more` words the next step
    /// from the number of lines passed.
    pub fn finish(
        &self,
        listing: Listing,
        nothing: &str,
        to_see_more: impl Fn(usize) -> String,
    ) -> Result<SearchResults> {
        ensure!(!self.cancel.is_cancelled(), "Interrupted.");
        let found = self.found.lock();
        let rows = found.page(self.offset, listing);
        let rest = (listing == Listing::Overview && self.root.is_dir()).then(|| found.rest(&rows));
        let rows: Vec<_> = rows.into_iter().map(|(path, line)| (self.shown(path), line)).collect();
        let mut out = Vec::new();
        let (total, passed) = (found.total, self.offset.saturating_add(rows.len()));
        let is_cut = passed < total;
        if total == 0 {
            out.push(nothing.into());
        } else if rows.is_empty() {
            out.push(format!(
                "[There are {}, all before this offset.]",
                text::count(total, "result")
            ));
        } else if is_cut {
            let counted = |(path, lines): (&Path, usize)| format!("{} ({lines})", self.shown(path));
            let most = Vec::from_iter(rest.into_iter().flatten().map(counted)).join(", ");
            let most = if most.is_empty() { most } else { format!(" Most are in {most}.") };
            out.push(format!(
                "[{} more of {total}.{most} {}]",
                total - passed,
                to_see_more(passed)
            ));
        }
        if let hidden @ 1.. = self.hidden.load(Relaxed) {
            let hidden = text::count(hidden, "file");
            out.push(format!("[Left out: {hidden} that permission rules or secrecy protect.]"));
        }
        if let unreadable @ 1.. = self.unreadable.load(Relaxed) {
            out.push(format!("[{} could not be read.]", text::count(unreadable, "path")));
        }
        if let binaries = self.binaries.lock()
            && !binaries.is_empty()
        {
            let names = Vec::from_iter(binaries.iter().map(String::as_str)).join(", ");
            out.push(format!(
                "[Skipped for their NUL bytes, though they match; give one as path: {}]",
                text::clip(&names, 400)
            ));
        }
        let with_notes = |lines: Vec<String>| [lines, out.clone()].concat().join("\n");
        let flat = with_notes(rows.iter().map(|row| flat_line(listing, row)).collect());
        let text = match listing {
            _ if listing.has_content() && !self.root.is_dir() => {
                with_notes(rows.iter().map(|row| row.1.into()).collect())
            }
            // The path on a line tells which private key that line may be from.
            _ if listing.has_content() && redact::files_of_key_lines(&flat).is_none() => {
                with_notes(under_headings(&rows))
            }
            Listing::Paths if rows.len() > MAX_PLAIN_PATHS => with_notes(by_folder(&rows)),
            _ => flat.clone(),
        };
        let mut filenames: Vec<_> = rows.into_iter().map(|row| row.0).collect();
        filenames.dedup();
        Ok(SearchResults { text, flat, filenames, files: found.files, is_cut })
    }
}
