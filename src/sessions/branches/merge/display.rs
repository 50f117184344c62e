//! A merge's plan, as text and as JSON.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::{MergePlan, listing};
use crate::text::count;

impl MergePlan {
    /// The session, the folder and the branch that it writes into.
    pub fn target(&self) -> String {
        let branch =
            self.branch.as_ref().map(|it| format!(", on the branch {it}")).unwrap_or_default();
        let session = if self.receiver == self.fork { "the main checkout" } else { &self.receiver };
        format!("{session} ({}{branch})", self.folder.display())
    }

    pub fn conflict_lines(&self) -> String {
        listing::reasons(&self.conflicts).map(|line| format!("\n  {line}")).collect()
    }

    /// What to tell the user of all that it does not bring.
    pub fn notices(&self) -> Result<Vec<String>> {
        let (fork, folder) = (&self.fork, self.folder.display());
        let quoted = shlex::try_quote(fork)?;
        let list = |mut heading: String, paths: &[PathBuf]| {
            listing::lines(&mut heading, paths.iter().map(|path| path.display().to_string()))?;
            anyhow::Ok((!paths.is_empty()).then_some(heading))
        };
        let off_branch = self.branch_left.as_ref().map(|branch| {
            format!(
                "{fork} is not on its branch {branch}. As in git, only what it has changed since its \
                 history parts from the parent's is merged."
            )
        });
        let heading =
            format!("{fork} stashed or dropped the uncommitted changes to these, which stay:");
        let put_away = list(heading, &self.put_away)?;
        let heading = format!("{fork} began with changes to these that {folder} does not have:");
        let again = format!("\n`clyde merge {quoted} --again` brings them too.");
        let left_out = list(heading, &self.left_out)?.map(|notice| notice + &again);
        let commits = (self.commits_left > 0).then(|| {
            let commits = count(self.commits_left, "commit");
            let first = if self.applied { "take the merge back and " } else { "" };
            format!(
                "A merge brings only files, and leaves behind the {commits} of {fork}. To bring \
                 commits, {first}run `clyde land {quoted}`."
            )
        });
        Ok([off_branch, commits, put_away, left_out].into_iter().flatten().collect())
    }

    pub fn to_json(&self) -> Value {
        json!({
            "merged": self.applied,
            "into": self.receiver,
            "folder": self.folder.to_string_lossy(),
            "branch": self.branch,
            "commitsLeft": self.commits_left,
            "renames": Vec::from_iter(self.renamed.iter().map(|(from, to)| {
                json!({"from": from.to_string_lossy(), "to": to.to_string_lossy()})
            })),
            "files": listing::actions_json(&self.changes),
            "conflicts": listing::reasons_json(&self.conflicts),
            "leftOut": Vec::from_iter(self.left_out.iter().map(|path| path.to_string_lossy())),
        })
    }
}

impl fmt::Display for MergePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = count(listing::files(&self.changes).count(), "file");
        let (merged, changed) =
            if self.is_dry_run { ("Would merge", "to change") } else { ("Merged", "changed") };
        write!(f, "{merged} {} into {}: {files} {changed}", self.fork, self.target())?;
        listing::lines(f, listing::actions(&self.changes))?;
        let followed = |(from, to): &(PathBuf, PathBuf)| {
            format!("follow the rename of {} to {}", from.display(), to.display())
        };
        listing::lines(f, self.renamed.iter().map(followed))?;
        if !self.conflicts.is_empty() {
            write!(f, "\nConflicts to resolve:{}", self.conflict_lines())?;
        }
        Ok(())
    }
}
