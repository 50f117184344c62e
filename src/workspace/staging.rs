//! What happened to git's index during a turn, and taking that back.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{ContentId, FileStatus, GitDirs, Item, Worktree, git, head_position};

/// Past this many, only the entries that held something staged are noted.
const MAX_CHANGES: usize = 5_000;

/// The index as it was. Git never writes into one: it makes a new file, so an open one stays whole.
pub struct EarlierIndex(File);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexChanges {
    /// The commit against which the earlier entries were staged.
    head: Option<String>,
    pub entries: Vec<IndexChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexChange {
    path: OsString,
    /// A line of mode, id and stage for each version. A conflict has several.
    before: Vec<String>,
    after: Vec<String>,
    /// Whether `before` differs from the commit.
    was_staged: bool,
}

/// How to take back a run of changes.
#[derive(Debug, Default)]
pub struct IndexReversal {
    pub changes: IndexChanges,
    /// Staged versions that have no place in the index as it is now, each with its id.
    pub displaced: Vec<(PathBuf, String)>,
}

type IndexListing = BTreeMap<OsString, Vec<String>>;

fn parse(listed: &[u8]) -> IndexListing {
    let mut listing = IndexListing::new();
    for record in git::records(listed) {
        let (line, path) = record.split_at(memchr::memchr(b'\t', record).unwrap_or(0));
        let lines = listing.entry(OsStr::from_bytes(&path[1..]).into()).or_default();
        lines.push(String::from_utf8_lossy(line).into());
    }
    listing
}

const LIST: [&str; 3] = ["ls-files", "--stage", "-z"];

impl EarlierIndex {
    /// A `spare` link, if it can be made, outlasts a crash.
    pub fn hold(git: &GitDirs, spare: Option<&Path>) -> Option<Self> {
        let index = git.own.join("index");
        let _ = spare.map(|spare| fs::hard_link(&index, spare));
        Self::at(&index)
    }

    pub fn at(file: &Path) -> Option<Self> {
        file.is_file().then(|| File::open(file).ok().map(Self))?
    }

    /// Compares it with the current index. `head` is the commit that was checked out then, and
    /// `copies` are git folders that have it if the repository has lost it. `is_own` says whether a
    /// change at some time may be the session's. If it is not, only entries that held something
    /// staged are returned.
    pub fn changes(
        &self,
        root: &Path,
        head: Option<String>,
        copies: &[PathBuf],
        is_own: impl Fn(i64) -> bool,
    ) -> Option<IndexChanges> {
        let own = GitDirs::of(root)?.own;
        let now = FileStatus::at(&own.join("index"));
        if now.is_some_and(|now| {
            self.0.metadata().is_ok_and(|it| FileStatus::of(&it).inode == now.inode)
        }) {
            return None;
        }
        let ask = |args: &[&str]| {
            let mut folders = [&own].into_iter().chain(copies);
            folders.find_map(|folder| git::with_index(folder, args, &self.0).ok())
        };
        let (old, new) = (ask(&LIST)?, git::run(root, &LIST).ok()?);
        if old == new {
            return None;
        }
        let staged = head
            .as_ref()
            .map(|head| ask(&["diff-index", "--cached", "--name-only", "-z", head, "--"]));
        let staged = staged.flatten();
        let staged = staged.as_ref().map(|paths| HashSet::<_>::from_iter(git::records(paths)));
        let (old, new, none) = (parse(&old), parse(&new), Vec::new());
        let change = |path: &OsString| {
            let [before, after] = [&old, &new].map(|listing| listing.get(path).unwrap_or(&none));
            let was_staged =
                staged.as_ref().map_or(!before.is_empty(), |it| it.contains(path.as_bytes()));
            (before != after).then(|| IndexChange {
                path: path.clone(),
                before: before.clone(),
                after: after.clone(),
                was_staged,
            })
        };
        let paths = BTreeSet::from_iter(old.keys().chain(new.keys()));
        let mut entries = Vec::from_iter(paths.into_iter().filter_map(change));
        if entries.len() > MAX_CHANGES
            || head != head_position(root)
            || !now.is_some_and(|now| is_own(now.changed))
        {
            entries.retain(|change| change.was_staged);
        }
        (!entries.is_empty()).then_some(IndexChanges { head, entries })
    }
}

impl IndexChange {
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }
}

fn id_in(line: &str) -> &str {
    line.split(' ').nth(1).unwrap_or_default()
}

/// Those of these objects that a git folder lacks.
fn missing<'a>(folder: &Path, ids: impl Iterator<Item = &'a str>) -> HashSet<String> {
    let asked = String::from_iter(ids.flat_map(|id| [id, "\n"]));
    let args = ["--git-dir=.", "cat-file", "--batch-check"];
    let answers = (!asked.is_empty()).then(|| git::feed(folder, &args, asked.as_bytes()).ok());
    let answers = answers.flatten().unwrap_or_default();
    let answers = String::from_utf8_lossy(&answers);
    answers.lines().filter_map(|line| line.strip_suffix(" missing")).map(Into::into).collect()
}

impl IndexChanges {
    /// The staged versions from before that a git folder no longer has.
    pub fn missing_in(&self, folder: &Path) -> HashSet<String> {
        let staged = self.entries.iter().filter(|it| it.was_staged).flat_map(|it| &it.before);
        // The commit of a submodule is in another repository.
        missing(folder, staged.filter(|line| !line.starts_with("160000")).map(|line| id_in(line)))
    }

    /// Makes the entries what they are after the changes.
    pub fn apply(&self, root: &Path) -> Result<()> {
        let mut input = Vec::new();
        for IndexChange { path, before, after, .. } in &self.entries {
            let any = before.iter().chain(after).next().map_or("", |line| id_in(line));
            for line in [format!("0 {any} 0")].iter().chain(after) {
                input.extend([line.as_bytes(), b"\t", path.as_bytes(), b"\0"].concat());
            }
        }
        if !input.is_empty() {
            let args = ["update-index", "-z", "--replace", "--index-info"];
            git::feed(root, &args, &input).context("cannot change git's index")?;
        }
        Ok(())
    }
}

impl IndexReversal {
    /// `run` is in the order in which they happened. The paths that `stays` picks are left as they
    /// are. If the repository `was_replaced`, its commits say nothing about the old index.
    pub fn of(
        root: &Path,
        run: &[&IndexChanges],
        was_replaced: bool,
        stays: impl Fn(&Path) -> bool,
    ) -> Result<Self> {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for (changes, change) in
            run.iter().flat_map(|it| it.entries.iter().map(move |entry| (it, entry)))
        {
            by_path.entry(&change.path).or_default().push((&changes.head, change));
        }
        if by_path.is_empty() || GitDirs::of(root).is_none() {
            return Ok(Self::default());
        }
        let (head, mut now) = (head_position(root), parse(&git::run(root, &LIST)?));
        // Committing a merge without its entries would drop the other side's changes in silence.
        let is_merging = Worktree { root: root.into() }.unfinished_command().is_some();
        let mut reversal = Self::default();
        for (path, steps) in by_path {
            let (present, (first_head, first)) = (now.remove(path).unwrap_or_default(), steps[0]);
            if present == first.before {
                continue;
            }
            let mut state = &present;
            let is_untouched = steps.iter().rev().all(|(_, step)| {
                [&step.after, &step.before].contains(&std::mem::replace(&mut state, &step.before))
            });
            let is_conflict = |lines: &[String]| lines.iter().any(|line| !line.ends_with(" 0"));
            let is_resolution =
                is_conflict(&first.before) || (first.was_staged && is_conflict(&present));
            let fits = (*first_head == head || was_replaced) && (!is_merging || is_resolution);
            if is_untouched && fits && !stays(path.as_ref()) {
                let (path, after) = (path.clone(), first.before.clone());
                // It is not known whether the commit has what is there now.
                let was_staged = !present.is_empty() && !is_conflict(&present);
                reversal.changes.entries.push(IndexChange {
                    path,
                    before: present,
                    after,
                    was_staged,
                });
            } else if let (true, [line]) = (first.was_staged, &first.before[..])
                && ContentId::from_hex(id_in(line).as_bytes())
                    != Item::read(&root.join(path)).0.content()
            {
                reversal.displaced.push((path.into(), id_in(line).into()));
            }
        }
        reversal.changes.head = head;
        Ok(reversal)
    }

    /// Takes out the versions with these ids, and returns their paths.
    pub fn without(&mut self, lost: &HashSet<String>) -> Vec<PathBuf> {
        let is_lost = |it: &mut IndexChange| it.after.iter().any(|line| lost.contains(id_in(line)));
        let restored = self.changes.entries.extract_if(.., is_lost).map(|it| it.path.into());
        restored
            .chain(self.displaced.extract_if(.., |it| lost.contains(&it.1)).map(|it| it.0))
            .collect()
    }
}
