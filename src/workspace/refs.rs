//! A repository's HEAD, branches, tags and stash. Git is asked only where they are in a reftable.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::project::first_line;
use super::transfer::everything_at;
use super::{GitDirs, git};

const STASH: &str = "refs/stash";
const KEPT: [&str; 3] = ["refs/heads/", "refs/tags/", "refs/notes/"];

/// A branch, a tag or one entry of the stash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitRef {
    pub name: String,
    pub id: String,
    /// The message of a stash entry. It is empty for any other ref.
    pub message: String,
}

fn is_in_reftable(git: &GitDirs) -> bool {
    git.common.join("reftable").exists()
}

/// The commit that HEAD leads to.
pub fn head_position(root: &Path) -> Option<String> {
    const MAX_SYMBOLIC_REFS: usize = 5;
    let git = GitDirs::of(root)?;
    if is_in_reftable(&git) {
        return git::commit(root, "HEAD");
    }
    let line = |file: &Path| first_line(file).map(|line| line.to_string_lossy().into_owned());
    let mut value = line(&git.own.join("HEAD"))?;
    for _ in 0..MAX_SYMBOLIC_REFS {
        let Some(name) = value.strip_prefix("ref: ") else { return Some(value) };
        value = line(&git.common.join(name)).or_else(|| packed(&git).remove(name))?;
    }
    None
}

fn packed(git: &GitDirs) -> BTreeMap<String, String> {
    let text = fs::read(git.common.join("packed-refs")).unwrap_or_default();
    let entry = |line: &str| line.split_once(' ').map(|(id, name)| (name.into(), id.into()));
    String::from_utf8_lossy(&text).lines().filter_map(entry).collect()
}

/// The branches and tags, and then the stash from its oldest entry.
pub fn list_refs(git: &GitDirs) -> Vec<GitRef> {
    let (mut named, stash): (_, Vec<String>) = if is_in_reftable(git) {
        let ask = |args: &[&str]| git::text(&git.common, &[&["--git-dir=."], args].concat());
        let refs = ask(&["for-each-ref", "--format=%(refname) %(objectname)"]).unwrap_or_default();
        let entry = |line: &str| line.split_once(' ').map(|(name, id)| (name.into(), id.into()));
        let stash = ask(&["log", "-g", "--format=%H%x09%gs", STASH, "--"]).unwrap_or_default();
        (refs.lines().filter_map(entry).collect(), stash.lines().rev().map(Into::into).collect())
    } else {
        let mut named = packed(git);
        let loose = KEPT.iter().flat_map(|kind| everything_at(&git.common.join(kind), |_| true));
        named.extend(loose.filter_map(|(file, _)| {
            let name = file.strip_prefix(&git.common).ok()?.to_str()?.to_owned();
            Some((name, first_line(&file)?.to_str()?.to_owned()))
        }));
        let log = fs::read(git.common.join("logs").join(STASH)).unwrap_or_default();
        let without_old_id = |line: &str| Some(line.split_once(' ')?.1.to_owned());
        (named, String::from_utf8_lossy(&log).lines().filter_map(without_old_id).collect())
    };
    named.retain(|name, _| KEPT.iter().any(|it| name.starts_with(it)) && !name.ends_with(".lock"));
    let entries = stash.iter().filter_map(|line| {
        let (start, message) = line.split_once('\t').unwrap_or((line, ""));
        let id = start.split(' ').next()?.into();
        Some(GitRef { name: STASH.into(), id, message: message.into() })
    });
    let named = named.into_iter().map(|(name, id)| GitRef { name, id, message: String::new() });
    let is_id = |it: &GitRef| it.id.len() >= 40 && it.id.bytes().all(|c| c.is_ascii_hexdigit());
    named.chain(entries).filter(is_id).collect()
}

/// Those of `wanted` that the repository lacks. A branch that has only moved is not among them.
pub fn missing_refs(mut wanted: Vec<GitRef>, git: Option<&GitDirs>) -> Vec<GitRef> {
    let present = git.map(list_refs).unwrap_or_default();
    let present: HashSet<_> = present.iter().map(GitRef::key).collect();
    wanted.retain(|it| !present.contains(it.key()));
    wanted
}

/// The branches and tags among `earlier` that have moved away from commits which no other leads to,
/// each under a new name.
pub fn abandoned_refs(earlier: &[GitRef], git: &GitDirs) -> Vec<GitRef> {
    let present = list_refs(git);
    let present: HashMap<_, _> = present.iter().map(|it| (it.key(), &it.id)).collect();
    let is_abandoned = |old: &&GitRef| {
        let only_its = [
            "--git-dir=.",
            "rev-list",
            "-1",
            &old.id,
            "--not",
            "--branches",
            "--tags",
            "--remotes",
            "--glob=refs/notes",
        ];
        present.get(old.key()).is_some_and(|id| **id != old.id)
            && !git::run(&git.common, &only_its).is_ok_and(|commits| commits.is_empty())
    };
    let renamed = |old: &GitRef| {
        let name = old.name.splitn(3, '/').last().unwrap_or_default();
        GitRef { name: format!("refs/heads/recovered/{name}-{}", &old.id[..7]), ..old.clone() }
    };
    earlier.iter().filter(is_abandoned).map(renamed).collect()
}

impl GitRef {
    /// Two with the same key cannot both be there.
    pub fn key(&self) -> &str {
        if self.is_stash() { &self.id } else { &self.name }
    }

    pub fn is_stash(&self) -> bool {
        self.name == STASH
    }

    pub fn branch(&self) -> Option<&str> {
        self.name.strip_prefix(KEPT[0])
    }

    /// Whether a git folder has the object that it names.
    pub fn is_stored_in(&self, folder: &Path) -> bool {
        git::run(folder, &["--git-dir=.", "cat-file", "-e", &self.id]).is_ok()
    }

    /// Adds it to a git folder. It replaces nothing.
    pub fn restore(&self, folder: &Path) -> Result<()> {
        let Self { name, id, message } = self;
        let message = if message.is_empty() { "stash" } else { message };
        let git = GitDirs::at(folder);
        if self.is_stash() && !list_refs(&git).iter().any(Self::is_stash) {
            // The ref outlasts its expired log, and setting it to what it is would log nothing.
            let _ = git::run(folder, &["--git-dir=.", "update-ref", "-d", name, id]);
        }
        let args = match self.is_stash() {
            true => vec!["update-ref", "--create-reflog", "-m", message, name, id],
            false => vec!["update-ref", name, id, ""],
        };
        git::run(folder, &[&["--git-dir=."], &args[..]].concat()).map(drop)
    }
}

impl std::fmt::Display for GitRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.branch(), self.name.strip_prefix(KEPT[1])) {
            (Some(branch), _) => write!(f, "the branch {branch}"),
            (_, Some(tag)) => write!(f, "the tag {tag}"),
            _ if !self.is_stash() => f.write_str(&self.name),
            _ => write!(f, "the stash \"{}\"", crate::text::one_line(&self.message, 60)),
        }
    }
}
