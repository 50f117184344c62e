//! Running `verify` on just what would land.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::ownership::unlanded_work;
use super::plan::LandingPlan;
use super::preview::names;
use super::run::{LandingRun, interrupted};
use crate::sessions::verify::VerifyFailure;
use crate::text::clip;
use crate::workspace::landing::named;

impl LandingRun<'_> {
    /// `head` is the commit that is to land.
    pub async fn check(&mut self, script: &str, head: &str) -> Result<Option<VerifyFailure>> {
        let (failure, changed) = loop {
            let LandingPlan { history, base, main, status, .. } = &self.plan;
            // Only a call of the session's makes the plan's list of ignored files out of date.
            let now = self.has_made_calls.then(|| self.held.status()).transpose()?;
            let own = unlanded_work(history, now.as_ref().unwrap_or(status), [base, head], main)?;
            let (observer, unlanded) = self.held.begin_check(own)?;
            let failure = self.runner.run_check(script, Some(observer)).await?;
            let mut failure = failure.ok_or_else(interrupted)?;
            if let Some(failure) = failure.as_mut().filter(|_| !unlanded.is_empty()) {
                failure.output += &format!(
                    "\nThat is without the changes to {}, which git does not track and so do not land. \
                     An ignored file stays for the check if the main checkout has the same.",
                    clip(&names(&unlanded).join(", "), 1_000)
                );
            }
            let effects = self.held.end_check(true)?;
            effects.notices.into_iter().for_each(|notice| self.notify(notice));
            ensure!(
                effects.by_others.is_empty(),
                "{} changed in its worktree while the check ran, perhaps by your hand; land it again",
                named(&effects.by_others)
            );
            ensure!(
                self.held.git.head()? == head,
                "its branch moved while `{script}` ran; try again"
            );
            if failure.is_some() || !effects.changed.is_empty() || !effects.has_seen_too_much {
                break (failure, effects.changed);
            }
        };
        let failure = failure.or(changes_by(&format!("`{script}` passed, but it"), &changed));
        if !changed.is_empty() {
            self.held.expect_changes();
        }
        self.record.verified = failure.is_none();
        Ok(failure)
    }
}

/// Files that differ from the commit mean that the commit is not what was checked.
pub(super) fn changes_by(program: &str, changed: &BTreeSet<PathBuf>) -> Option<VerifyFailure> {
    let summary = format!("{program} left these tracked files changed");
    (!changed.is_empty()).then(|| VerifyFailure { summary, output: names(changed).join("\n") })
}
