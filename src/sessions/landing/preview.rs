//! A plan as the user is shown it.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::options::LandOptions;
use super::plan::LandingPlan;
use super::verification::LandingCheck;
use crate::sessions::branches::listing;
use crate::text::count;
use crate::workspace::landing::{Checkout, CommitSummary};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LandingPreview {
    name: String,
    #[serde(skip)]
    verb: &'static str,
    branch: String,
    target: String,
    /// How many commits of the target it has yet to take in.
    behind: usize,
    commits: Vec<CommitSummary>,
    uncommitted: Vec<String>,
    /// Those of `uncommitted` that the worktree began with uncommitted changes to.
    inherited: Vec<String>,
    /// Those of `inherited` that land without these changes.
    separated: Vec<String>,
    left_out: Vec<String>,
    ignored: Vec<String>,
    caution: Option<String>,
    /// The files that will conflict, as far as git can tell beforehand.
    conflicts: Vec<String>,
    squash: bool,
    verify: Option<String>,
}

pub(super) fn names<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

impl LandingPreview {
    /// It fails where the landing would.
    pub fn of(plan: &LandingPlan, options: &LandOptions, check: LandingCheck) -> Result<Self> {
        let LandingPlan { status, target, base, .. } = plan;
        let (git, own) = (Checkout::at(&plan.worktree.root), plan.own_files());
        let files =
            git.tree_without(&git.tree_with(&status.head, &own)?, base, &plan.files.committed)?;
        if !options.only_sync && !options.pr {
            target.require_room(base, &files, &plan.files.carried_on)?;
        }
        let start = plan.history.start()?.filter(|_| !own.is_empty());
        let inherited = start.map(|start| plan.worktree.inherited(&start)).transpose()?;
        let inherited =
            inherited.iter().flat_map(|(changes, _)| changes).map(|change| &change.path);
        let verb = match (options.only_sync, options.pr) {
            (true, _) => "Sync",
            (_, true) => "Open a pull request from",
            _ => "Land",
        };
        Ok(Self {
            name: plan.name.clone(),
            verb,
            branch: plan.branch.clone(),
            target: match &plan.remote {
                Some((remote, branch)) => format!("{}/{branch}", remote.name),
                None => target.name().into(),
            },
            behind: git.commits(&status.head, &target.tip)?.len(),
            commits: git.commits(base, &status.head)?,
            inherited: names(inherited.filter(|path| own.contains(*path))),
            separated: names(plan.separated.keys()),
            uncommitted: names(&own),
            left_out: names(plan.left_out()),
            ignored: names(&plan.files.ignored),
            caution: plan.caution(),
            conflicts: names(&git.trial_merge(base, &files, &target.tip).unwrap_or_default().1),
            squash: options.squash,
            verify: check.command,
        })
    }

    pub fn has_work(&self) -> bool {
        !self.commits.is_empty() || !self.uncommitted.is_empty()
    }
}

impl fmt::Display for LandingPreview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, verb, branch, target, .. } = self;
        write!(f, "{verb} {name} ({branch}) onto {target}")?;
        match self.behind {
            0 => write!(f, ":")?,
            behind => write!(f, ", which has {}:", count(behind, "new commit"))?,
        }
        listing::lines(f, self.commits.iter().map(CommitSummary::to_string))?;
        let file = |path: &String| match self.inherited.contains(path) {
            _ if self.separated.contains(path) => {
                format!(
                    "uncommitted {path} (without the changes from before the worktree was made)"
                )
            }
            true => format!("uncommitted {path} (with changes from before the worktree was made)"),
            false => format!("uncommitted {path}"),
        };
        listing::lines(f, self.uncommitted.iter().map(file))?;
        if !self.has_work() {
            write!(f, "\n  no work of its own")?;
        }
        let sections = [
            ("Left out, as not the session's work", &self.left_out),
            ("Written by the session, but ignored by git", &self.ignored),
            ("Conflicts for the session to resolve", &self.conflicts),
        ];
        for (heading, paths) in sections.into_iter().filter(|(_, paths)| !paths.is_empty()) {
            write!(f, "\n{heading}:")?;
            listing::lines(f, paths.iter().cloned())?;
        }
        self.caution.iter().try_for_each(|caution| write!(f, "\n{caution}"))?;
        if self.squash {
            write!(f, "\nIt all becomes one commit.")?;
        }
        match &self.verify {
            Some(script) => write!(f, "\nIt must pass `{script}`."),
            None if self.verb == "Sync" => Ok(()),
            None => write!(f, "\nNothing verifies it; --verify takes a command."),
        }
    }
}
