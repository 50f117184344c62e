//! git may set the user's changes to a protected file aside and bring them back, as a stash and
//! pre-commit do. That needs no yes, because the command cannot end with the file in any state but
//! one of the user's own.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::files::{self, Readers};
use crate::tools::ToolContext;
use crate::workspace::{self, read_plain_file};

/// The piece of session state that has, for each stashed file, the id of the user's version.
const STASHED_KEY: &str = "stashedSettings";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The commit that each project was at before any command could move it.
static FIRST_COMMITS: Mutex<BTreeMap<PathBuf, Option<String>>> = Mutex::new(BTreeMap::new());

/// A protected file that git may write until the command ends.
pub struct SetAside {
    pub file: PathBuf,
    before: Option<(Vec<u8>, Permissions)>,
    /// The ids of what else it may hold in the end. `None` stands for no file.
    outcomes: Vec<Option<String>>,
    is_stashed: bool,
}

pub fn note_first_commit(root: &Path) {
    FIRST_COMMITS.lock().entry(root.into()).or_insert_with(|| workspace::head_position(root));
}

impl SetAside {
    /// The file must be as it was when the command ends.
    pub fn for_now(file: &Path) -> Option<Self> {
        let before = match file.symlink_metadata() {
            Ok(about) => Some((read_plain_file(file, MAX_FILE_BYTES).ok()?, about.permissions())),
            Err(_) => None,
        };
        Some(Self { file: file.into(), before, outcomes: Vec::new(), is_stashed: false })
    }

    /// `None` unless the stash leaves what the user had committed.
    pub fn into_stash(file: &Path, context: &ToolContext) -> Option<Self> {
        let root = &context.paths.project.root;
        let mut stashed = stashed(context);
        stashed.insert(file.to_str()?.into(), store(file, root));
        context.state.set(STASHED_KEY, stashed);
        let first = FIRST_COMMITS.lock().get(root)?.clone()?;
        let committed = id_in(&first, file, root);
        let aside = Self::for_now(file).filter(|_| committed == id_in("HEAD", file, root))?;
        Some(Self { outcomes: vec![committed], is_stashed: true, ..aside })
    }

    /// `None` unless the stash brings back just what was set aside.
    pub fn out_of_stash(file: &Path, stash: &str, context: &ToolContext) -> Option<Self> {
        let root = &context.paths.project.root;
        let in_stash = |part: &str| id_in(&format!("{stash}{part}"), file, root);
        let mine = stashed(context).remove(file.to_str()?)?;
        // With another version in its place, git would merge the two.
        let is_plain =
            mine == in_stash("").or_else(|| in_stash("^3")) && in_stash("^1") == store(file, root);
        Some(Self { outcomes: vec![mine], ..Self::for_now(file).filter(|_| is_plain)? })
    }

    /// Puts the file back unless it is in a state of the user's. Returns what the model should know.
    pub fn settle(self, context: &ToolContext) -> Option<String> {
        let Self { file, before, outcomes, is_stashed } = self;
        let (shown, is_link) = (context.paths.shown(&file), file.is_symlink());
        let now = Self::for_now(&file).map(|now| now.before.map(|(content, _)| content));
        if now.as_ref().map(Option::as_ref) == Some(before.as_ref().map(|(content, _)| content)) {
            return None;
        }
        let id = store(&file, &context.paths.project.root);
        if !is_link && outcomes.contains(&id) {
            return is_stashed.then(|| {
                format!("The stash holds the user's changes to {shown}. Pop it before you finish")
            });
        }
        let _ = fs::remove_file(&file);
        let restored = before.map_or(Ok(()), |(content, permissions)| {
            files::replace(&file, &content, Readers::Unchanged)?;
            anyhow::Ok(fs::set_permissions(&file, permissions)?)
        });
        let kept = id.map(|id| format!(". `git show {id}` prints what the command left there"));
        Some(match restored {
            Ok(()) => format!(
                "The sandbox put {shown} back, since changing it needs the user's yes{}",
                kept.unwrap_or_default()
            ),
            Err(error) => format!("The sandbox could not put {shown} back: {error:#}"),
        })
    }
}

fn stashed(context: &ToolContext) -> BTreeMap<String, Option<String>> {
    context.state.get(STASHED_KEY).unwrap_or_default()
}

fn id_in(commit: &str, file: &Path, root: &Path) -> Option<String> {
    let name = format!("{commit}:{}", file.strip_prefix(root).ok()?.to_str()?);
    printed(root, &["rev-parse", "-q", "--verify", &name])
}

/// Gives git a copy of the file, and returns its id.
fn store(file: &Path, root: &Path) -> Option<String> {
    printed(root, &["hash-object", "-w", "--", file.to_str().filter(|_| file.is_file())?])
}

fn printed(root: &Path, arguments: &[&str]) -> Option<String> {
    Some(String::from_utf8(workspace::run_git(root, arguments).ok()?).ok()?.trim_end().into())
}
