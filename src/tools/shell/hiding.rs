//! Keeping secrets and denied files from a recursive reader such as `grep -r`.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::policy::{Policy, Touch};
use crate::process::{self, Confinement, SandboxSupport};
use crate::tools::{RealFilesystem, ToolInvocation};
use crate::{files, text};

/// Each hidden file needs a mount, and the kernel slows with their number.
const MAX_HIDDEN: usize = 5_000;
const MAX_ASKED: usize = 10;
const MAX_NAMED: usize = 5;

/// Hides what the policy guards below the folders that the command reads. Where that cannot be
/// done, each is put to the policy as a read. Returns what the model should know.
pub async fn hide_or_ask(
    confinement: Option<&mut Confinement>,
    call: &ToolInvocation<'_>,
    command: &str,
) -> Result<Option<String>> {
    let folders = call.decision.reads_below.clone();
    if folders.is_empty() {
        return Ok(None);
    }
    let (policy, cancel) = (call.policy.clone(), call.cancel.clone());
    let guarded = tokio::task::spawn_blocking(move || guarded_below(&folders, &policy, &cancel));
    let guarded = guarded.await??;
    let shown = |path: &PathBuf| call.context.paths.shown(path);
    let is_read_only = confinement.as_ref().is_some_and(|it| it.read_only);
    // Git takes a file with a mount over it for a changed one.
    let git_compares = is_read_only && compares_the_work_tree(command);
    let uses_mounts = process::support() == SandboxSupport::Full && !git_compares;
    // Landlock alone can refuse a file, but only in a folder where nothing is made.
    let can_hide = is_read_only || (uses_mounts && confinement.is_some());
    let limit = if can_hide { MAX_HIDDEN } else { MAX_ASKED };
    ensure!(
        guarded.len() <= limit,
        "this would read more than {limit} guarded files; use Grep, or a narrower folder"
    );
    if !can_hide {
        for path in &guarded {
            call.host.permit(Touch::Read(path.clone())).await.with_context(|| {
                format!("this would read {}; use Grep, or a narrower folder", shown(path))
            })?;
        }
        confinement.into_iter().for_each(|it| it.readable.extend(guarded.iter().cloned()));
        return Ok(None);
    }
    let note = (!guarded.is_empty()).then(|| {
        let mut names: Vec<_> = guarded.iter().take(MAX_NAMED).map(shown).collect();
        names.extend((guarded.len() > MAX_NAMED).then(|| "…".into()));
        let paths = text::count(guarded.len(), "guarded path");
        let fate = if uses_mounts { "looked empty to" } else { "could not be read by" };
        format!("[{paths} {fate} this command: {}]", names.join(", "))
    });
    if let Some(confinement) = confinement {
        // The listener lets git read one that is unchanged.
        confinement.supervised |=
            git_compares && !guarded.is_empty() && process::listener_lack().is_none();
        if uses_mounts { &mut confinement.hidden } else { &mut confinement.secret }.extend(guarded);
    }
    Ok(note)
}

fn compares_the_work_tree(command: &str) -> bool {
    let words = command.split(|letter: char| !letter.is_ascii_alphabetic());
    let mut after_git = words.skip_while(|word| *word != "git");
    after_git.any(|word| ["status", "diff", "describe", "ls"].contains(&word))
}

/// Links are followed, as `grep -R` follows them.
fn guarded_below(
    folders: &[PathBuf],
    policy: &Policy,
    cancel: &CancellationToken,
) -> Result<Vec<PathBuf>> {
    let mut pending: Vec<_> = folders.iter().map(|folder| files::resolve(folder)).collect();
    let mut seen: HashSet<_> = pending.iter().cloned().collect();
    let mut guarded = Vec::new();
    while let Some(folder) = pending.pop().filter(|_| guarded.len() <= MAX_HIDDEN) {
        ensure!(!cancel.is_cancelled(), "interrupted before the command started");
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            let path = if kind.is_symlink() { files::resolve(&entry.path()) } else { entry.path() };
            if policy.hides_file(&path, &RealFilesystem) {
                guarded.push(path);
            } else if (kind.is_dir() || kind.is_symlink() && path.is_dir())
                && seen.insert(path.clone())
            {
                pending.push(path);
            }
        }
    }
    guarded.sort();
    guarded.dedup();
    Ok(guarded)
}
