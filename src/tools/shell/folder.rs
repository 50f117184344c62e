//! The working folder that lasts from one command to the next.

use std::path::{Path, PathBuf};

use super::confinement;
use crate::policy::Policy;
use crate::tools::ToolContext;

/// Relative to the project where it can be, so that it follows a move or a fork into a worktree.
pub const KEY: &str = "shellFolder";

pub fn current(context: &ToolContext) -> PathBuf {
    saved(context).filter(|folder| folder.is_dir()).unwrap_or_else(|| context.paths.cwd.clone())
}

pub fn set(folder: PathBuf, context: &ToolContext) {
    let short = folder.strip_prefix(&context.paths.project.root).unwrap_or(&folder);
    context.state.set(KEY, Some(short).filter(|_| folder != context.paths.cwd));
}

/// Takes on the folder in which a command ended, and returns what the model should know of it.
pub fn follow(end: PathBuf, context: &ToolContext, policy: &Policy) -> Option<String> {
    let mut usable = policy.writable_roots().into_iter().chain(confinement::temporary_folders());
    // Staying outside would make every later command need a yes.
    if !end.starts_with(&context.paths.project.root) && !usable.any(|root| end.starts_with(root)) {
        let (end, current) = (end.display(), current(context));
        return Some(format!(
            "[{end} is outside the project, so the working folder is still {}]",
            current.display()
        ));
    }
    let mut note = format!("[The working folder is now {}]", end.display());
    if end != context.paths.cwd {
        let start = context.paths.cwd.display();
        note += &format!("\n[That is for Bash alone: other tools' paths still start in {start}]");
    }
    set(end, context);
    Some(note)
}

pub fn forget_if_gone(context: &ToolContext) -> Option<String> {
    let gone = saved(context).filter(|folder| !folder.is_dir())?;
    context.state.set(KEY, None::<&Path>);
    let (gone, start) = (gone.display(), context.paths.cwd.display());
    Some(format!("[{gone} is gone, so the working folder went back to {start}]"))
}

fn saved(context: &ToolContext) -> Option<PathBuf> {
    let saved: PathBuf = context.state.get(KEY)?;
    Some(context.paths.project.root.join(saved).components().collect())
}
