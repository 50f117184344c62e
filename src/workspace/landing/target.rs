//! The branch that a session's work goes onto.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::checkout::Checkout;
use super::saved::HeldWorktree;
use crate::files;
use crate::workspace::item::as_path;
use crate::workspace::project::first_line;
use crate::workspace::{GitDirs, Worktree};

const LOCAL: &str = "refs/heads/";
const REMOTE: &str = "refs/remotes/";

#[derive(Clone)]
pub struct LandingTarget {
    /// Such as `refs/heads/main`.
    pub reference: String,
    pub tip: String,
    /// The work tree that has it checked out.
    pub checkout: Option<PathBuf>,
    /// The ref of the remote's branch that it follows.
    pub upstream: Option<String>,
}

impl LandingTarget {
    /// The branch `into`, or else the one that the worktree came from. `main` is the main checkout.
    pub fn of(worktree: &Worktree, main: &Path, into: Option<&str>) -> Result<Self> {
        let name = into.map(String::from).or_else(|| Self::usual_name(worktree, main)).context(
            "its worktree began on a detached HEAD, and so has no target; name a branch with --into",
        )?;
        Self::named(main, &name)?.with_context(|| match into {
            Some(_) => format!("there is no branch {name}; `git branch` lists them"),
            None => format!("its target, {}, is gone; name another with --into", shortened(&name)),
        })
    }

    /// The worktree's default target. Finding it does not start git.
    pub fn usual_name(worktree: &Worktree, main: &Path) -> Option<String> {
        let checked_out = || GitDirs::of(main)?.branch().filter(|_| !worktree.knows_its_source());
        let synced = || worktree.last_sync().map(|[_, branch]| branch);
        worktree.target_branch().or_else(synced).or_else(checked_out)
    }

    /// A local branch, or else a remote's.
    pub fn named(main: &Path, name: &str) -> Result<Option<Self>> {
        let wanted = match name.starts_with(LOCAL) || name.starts_with(REMOTE) {
            true => vec![name.to_owned()],
            false => vec![format!("{LOCAL}{name}"), format!("{REMOTE}{name}")],
        };
        let format =
            "--format=%(refname)%00%(objectname)%00%(upstream)%00%(HEAD)%00%(worktreepath)%00";
        let args = [&["for-each-ref".to_owned(), format.into()][..], &wanted].concat();
        let listed = Checkout::at(main).read(&args)?;
        let fields: Vec<_> = listed.split(|&byte| byte == 0).collect();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        let read = |[reference, tip, upstream, is_head, folder]: &[&[u8]; 5]| Self {
            reference: text(reference),
            tip: text(tip),
            upstream: Some(text(upstream)).filter(|it| it.starts_with(REMOTE)),
            // Git names the wrong folder for a checkout whose git folder lies elsewhere.
            checkout: Some(if *is_head == b"*" { main } else { as_path(folder) })
                .filter(|folder| folder.is_absolute() && GitDirs::of(folder).is_some())
                .map(files::resolve),
        };
        Ok(fields.as_chunks().0.iter().map(read).find(|found| wanted.contains(&found.reference)))
    }

    /// Looks the same branch up again, since it may have moved.
    pub fn again(&self, main: &Path) -> Result<Self> {
        Self::named(main, &self.reference)?.with_context(|| format!("{} is gone", self.name()))
    }

    /// Such as `main` or `origin/main`.
    pub fn name(&self) -> &str {
        shortened(&self.reference)
    }

    pub fn is_local(&self) -> bool {
        self.reference.starts_with(LOCAL)
    }

    /// Fails if moving the branch would get in the way of something that is under way.
    pub fn require_movable(&self, main: &Path) -> Result<()> {
        Checkout::at(main).require_recent_git()?;
        let name = self.name();
        ensure!(
            self.is_local(),
            "{name} is a remote's branch; name a local one with --into, or open a pull request with --pr"
        );
        // These leave HEAD detached, and come back to the branch as they found it.
        let marks = [
            ("rebase-merge/head-name", "rebase"),
            ("rebase-apply/head-name", "rebase"),
            ("BISECT_START", "bisect"),
        ];
        let common = Checkout::at(main).git_dirs()?.common;
        for own in files::children(&common.join("worktrees")).into_iter().chain([common]) {
            for (mark, command) in marks {
                if first_line(&own.join(mark))
                    .is_some_and(|it| it == *self.reference || it == *name)
                {
                    bail!("{name} is in the middle of a git {command}; finish or abort that first");
                }
            }
        }
        let Some(root) = self.checkout.clone() else { return Ok(()) };
        let shown = root.display().to_string();
        ensure!(
            !HeldWorktree::is_held(&root),
            "{name} is itself being synced or landed, in {shown}; try again after that"
        );
        match (Worktree { root }).unfinished_command() {
            Some(command) => bail!(
                "{name} is in the middle of a git {command} in {shown}; finish or abort that first"
            ),
            None => Ok(()),
        }
    }
}

fn shortened(reference: &str) -> &str {
    reference.strip_prefix(LOCAL).or(reference.strip_prefix(REMOTE)).unwrap_or(reference)
}
