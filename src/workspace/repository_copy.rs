//! A copy of a repository's own folder, made of hard links, for as long as a command may destroy it.
//!
//! Git never writes into an object or a ref: it makes a new file. So a link keeps the old content.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::refs::{GitRef, list_refs};
use super::transfer::{copy_file, everything_at, same_content};
use super::{GitDirs, IndexChanges, git};
use crate::files::{self, Readers};

pub struct RepositoryCopy {
    /// The git folder that was copied.
    pub original: PathBuf,
    pub copy: PathBuf,
}

/// What has become of the original.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepositoryState {
    Whole,
    /// It lacks something that one of the copy's refs leads to, a staged version, a file of Git
    /// LFS, a setting, a hook, or some of a submodule's history.
    Incomplete,
    Gone,
}

impl RepositoryCopy {
    /// `max_bytes` bounds what is copied where it cannot be linked.
    pub fn make(&self, max_files: usize, mut max_bytes: u64) -> Result<()> {
        let all: Vec<_> = everything_at(&self.original, |_| true).take(max_files).collect();
        ensure!(all.len() < max_files, "it has over {max_files} files");
        for (from, kind) in all {
            let to = self.copy.join(from.strip_prefix(&self.original)?);
            if kind.is_dir() {
                fs::create_dir_all(to)?;
            } else if from.extension().is_none_or(|it| it != "lock")
                && fs::hard_link(&from, &to).is_err()
                && let Ok(about) = from.symlink_metadata()
                && (about.is_file() || about.is_symlink())
            {
                max_bytes = max_bytes.checked_sub(about.len()).context("it is too large")?;
                copy_file(&from, &to)?;
            }
        }
        Ok(())
    }

    pub fn refs(&self) -> Vec<GitRef> {
        list_refs(&GitDirs::at(&self.copy))
    }

    /// Its state, where `lost` and `index` say what the original had before the copy was made.
    pub fn state_for(&self, lost: &[GitRef], index: Option<&IndexChanges>) -> RepositoryState {
        let has_staged = |index: &IndexChanges| {
            !index.missing_in(&self.original).is_subset(&index.missing_in(&self.copy))
        };
        let has_ref = |it: &GitRef| !it.is_stored_in(&self.original) && it.is_stored_in(&self.copy);
        match self.state() {
            RepositoryState::Whole if index.is_some_and(has_staged) || lost.iter().any(has_ref) => {
                RepositoryState::Incomplete
            }
            state => state,
        }
    }

    pub fn state(&self) -> RepositoryState {
        if ["HEAD", "objects", "refs"].iter().any(|part| !self.original.join(part).exists()) {
            return RepositoryState::Gone;
        }
        let is_whole = !self.has_lost_history()
            && self.lost_worktrees().is_empty()
            && !["lfs/objects", "hooks", "git-crypt"]
                .iter()
                .flat_map(|part| self.missing(part))
                .any(|path| self.copy.join(path).is_file())
            && self.lost_settings().is_empty()
            && self.damaged_submodules().next().is_none();
        if is_whole { RepositoryState::Whole } else { RepositoryState::Incomplete }
    }

    /// The records of worktrees that lay in the project, whose files a rewind brings back.
    fn lost_worktrees(&self) -> Vec<String> {
        let lost = |own: PathBuf| {
            let part = own.strip_prefix(&self.copy).ok()?.to_str()?.to_owned();
            let root = GitDirs { own, common: self.copy.clone() }.recorded_root()?;
            (root.starts_with(self.original.parent()?) && !self.original.join(&part).exists())
                .then_some(part)
        };
        files::children(&self.copy.join("worktrees")).into_iter().filter_map(lost).collect()
    }

    /// Objects also go when git packs them, so only git can say whether any is lost.
    pub fn has_lost_history(&self) -> bool {
        self.missing("objects").next().is_some() && !self.has_all_of(&self.refs())
    }

    /// The keys that only the copy sets, with their values. Those that describe a repository's
    /// format belong to that one alone.
    fn lost_settings(&self) -> Vec<(String, String)> {
        let files = [&self.copy, &self.original].map(|folder| folder.join("config"));
        if same_content(&files[0], &files[1]) {
            return Vec::new();
        }
        let [mut old, new] = files.map(|file| {
            let args = [
                "config".as_ref(),
                "-z".as_ref(),
                "--list".as_ref(),
                "-f".as_ref(),
                file.as_os_str(),
            ];
            let listed = git::run("/".as_ref(), &args).unwrap_or_default();
            let settings = git::records(&listed).filter_map(|record| str::from_utf8(record).ok());
            let split = settings.map(|it| it.split_once('\n').unwrap_or((it, "true")));
            Vec::from_iter(split.map(|(key, value)| (key.to_owned(), value.to_owned())))
        });
        let set: HashSet<_> = new.iter().map(|(key, _)| key).collect();
        old.retain(|(key, _)| !set.contains(key) && !key.starts_with("extensions."));
        old
    }

    fn damaged_submodules(&self) -> impl Iterator<Item = Self> {
        let is_repository = |folder: &Path| folder.join("HEAD").is_file();
        everything_at(&self.copy.join("modules"), move |folder| !is_repository(folder))
            .filter(move |(folder, _)| is_repository(folder))
            .filter_map(|(copy, _)| {
                let original = self.original.join(copy.strip_prefix(&self.copy).ok()?);
                Some(Self { original, copy })
            })
            .filter(|submodule| submodule.state() != RepositoryState::Whole)
    }

    /// Whether the original has every object that these lead to.
    fn has_all_of(&self, refs: &[GitRef]) -> bool {
        let ids: String = refs.iter().map(|it| format!("{}\n", it.id)).collect();
        let ask = |args: &[&str]| {
            git::feed(&self.original, &[&["--git-dir=."], args].concat(), ids.as_bytes())
        };
        // The walk passes over a tip that is missing.
        let tips = ask(&["cat-file", "--batch-check"]);
        tips.is_ok_and(|tips| memchr::memmem::find(&tips, b"missing").is_none())
            && ask(&["rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin"])
                .is_ok()
    }

    /// Adds to the original what it lacks. A repository that works keeps its own refs and settings.
    pub fn put_back(&self) -> Result<()> {
        let is_gone = self.state() == RepositoryState::Gone;
        let mut parts =
            if is_gone { vec![""] } else { vec!["objects", "lfs", "index", "hooks", "git-crypt"] };
        let worktrees = self.lost_worktrees();
        parts.extend(worktrees.iter().map(String::as_str));
        let is_empty =
            git::run(&self.original, &["--git-dir=.", "rev-parse", "HEAD", "--"]).is_err();
        let was_replaced = !is_gone && self.has_lost_history();
        if was_replaced {
            parts.extend(["shallow", "clyde-worktrees"]);
            parts.extend((!self.original.join("worktrees").exists()).then_some("worktrees"));
            self.put_back_patterns()?;
        }
        // These describe all the packs, and git makes them again.
        let is_summary = |path: &Path| {
            path.starts_with("objects/info/commit-graphs")
                || ["commit-graph", "multi-pack-index"].iter().any(|name| path.ends_with(name))
        };
        let mut missing: Vec<_> = parts.iter().flat_map(|part| self.missing(part)).collect();
        // Until HEAD is there it counts as gone, so a second try brings all that the first did not.
        missing.sort_by_key(|path| path == Path::new("HEAD"));
        for path in missing.into_iter().filter(|path| !is_summary(path)) {
            let (from, to) = (self.copy.join(&path), self.original.join(&path));
            if from.symlink_metadata()?.is_dir() {
                fs::create_dir_all(&to)?;
            } else {
                fs::hard_link(&from, &to).or_else(|_| copy_file(&from, &to))?;
            }
        }
        self.damaged_submodules().try_for_each(|submodule| submodule.put_back())?;
        // `git init` may have chosen another name for the first branch.
        if was_replaced && is_empty && !self.copy.join("reftable").exists() {
            files::replace(
                &self.original.join("HEAD"),
                &fs::read(self.copy.join("HEAD"))?,
                Readers::Unchanged,
            )?;
        }
        self.put_back_settings()
    }

    fn put_back_patterns(&self) -> Result<()> {
        let Ok(old) = crate::text::read(&self.copy.join("info/exclude")) else { return Ok(()) };
        files::update(&self.original.join("info/exclude"), Readers::Unchanged, |new| {
            let lost = old.lines().filter(|line| !new.lines().any(|known| known == *line));
            Ok(new.lines().chain(lost).map(|line| format!("{line}\n")).collect())
        })
    }

    /// A remote comes back with what was known of its branches.
    fn put_back_settings(&self) -> Result<()> {
        let in_original =
            |args: &[&str]| git::run(&self.original, &[&["--git-dir=."], args].concat());
        for (key, value) in self.lost_settings() {
            in_original(&["config", "--add", "--", &key, &value])?;
            if let Some(remote) = key.strip_prefix("remote.").and_then(|it| it.strip_suffix(".url"))
            {
                let format = "--format=%(if)%(symref)%(then)%(else)%(refname) %(objectname)%(end)";
                let list =
                    ["--git-dir=.", "for-each-ref", format, &format!("refs/remotes/{remote}")];
                let known = git::text(&self.copy, &list).unwrap_or_default();
                for (name, id) in known.lines().filter_map(|line| line.split_once(' ')) {
                    // One that has been fetched since stays.
                    let _ = in_original(&["update-ref", name, id, ""]);
                }
            }
        }
        Ok(())
    }

    /// What only the copy has of one of its parts.
    fn missing(&self, part: &str) -> impl Iterator<Item = PathBuf> {
        everything_at(&self.copy.join(part), |_| true)
            .filter_map(|(path, _)| path.strip_prefix(&self.copy).ok().map(Path::to_owned))
            .filter(|path| self.original.join(path).symlink_metadata().is_err())
    }
}
