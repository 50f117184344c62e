//! Committing what is staged, with a message that the session writes.

use anyhow::{Result, bail, ensure};

use super::prompts;
use super::run::{LandingRun, output_of};
use crate::sessions::verify::VerifyFailure;
use crate::workspace::landing::CheckoutStatus;
use crate::workspace::{beside, clock};

impl LandingRun<'_> {
    /// With `--squash`, the session's earlier commits become part of it.
    pub async fn commit(&mut self) -> Result<Option<VerifyFailure>> {
        let (git, base) = (self.held.git.clone(), self.plan.base.clone());
        let staged_since = |commit: &str| {
            git.text(&[
                "diff-index",
                "--cached",
                "-M",
                "--stat=100",
                "--stat-count=60",
                commit,
                "--",
            ])
        };
        let range = format!("{base}..HEAD");
        let squashed = if self.options.squash {
            git.log("%B", &["--reverse", &range, "--"])?
        } else {
            Vec::new()
        };
        let latest = || git.log("%B", &["-8", "--no-merges", &self.plan.target.tip, "--"]);
        let (summary, examples) = beside(|| staged_since("HEAD"), latest);
        let mut summary = summary?;
        if summary.is_empty() && squashed.len() < 2 {
            return Ok(None);
        }
        if !squashed.is_empty() {
            summary = staged_since(&base)?;
        }
        if summary.is_empty() {
            // The commits undo one another.
            return git.change(&["reset", "-q", "--soft", &base], b"").map(|_| None);
        }
        self.doing("Writing the commit message");
        let details = prompts::commit_details(&summary, &squashed, &examples?);
        let began = clock::now();
        let reply = self.turn(prompts::WRITE_MESSAGE, details).await;
        // Otherwise nothing more is staged, and no hook will be blamed for a change.
        if self.hooks.may_have_any || !reply.as_ref().is_ok_and(|reply| !reply.made_calls) {
            self.leave_out_others(&CheckoutStatus::default(), None, began)?;
        }
        let reply = reply?;
        let mut message = prompts::text_in(&reply.answer);
        ensure!(!message.is_empty(), "the session gave no commit message");
        if reply.made_calls
            && self.held.stage_all()?.uncommitted().is_empty()
            && squashed.is_empty()
        {
            return Ok(None);
        }
        if reply.made_calls {
            summary = staged_since(if squashed.is_empty() { "HEAD" } else { &base })?;
        }
        self.notify(format!(
            "Committing \"{}\":\n{summary}",
            message.lines().next().unwrap_or_default()
        ));
        if squashed.is_empty() {
            return self.commit_with(&message).await;
        }
        message += &self.co_authors(&range)?;
        let head = git.head()?;
        self.held.set_unsettled(true)?;
        git.change(&["reset", "-q", "--soft", &base], b"")?;
        let refusal = self.commit_with(&message).await?;
        if refusal.is_some() {
            git.change(&["reset", "-q", "--soft", &head], b"")?;
        }
        self.held.set_unsettled(false).map(|()| refusal)
    }

    /// Trailers for the other people whose commits are squashed.
    fn co_authors(&self, range: &str) -> Result<String> {
        let own = self.held.git.text(&["var", "GIT_AUTHOR_IDENT"])?;
        let mut others = self.held.git.log("%an <%ae>", &[range, "--"])?;
        others.retain(|author| !own.starts_with(author));
        let others = std::collections::BTreeSet::from_iter(others);
        let trailers: String = others.iter().map(|it| format!("\nCo-authored-by: {it}")).collect();
        Ok(if trailers.is_empty() { trailers } else { format!("\n{trailers}") })
    }

    async fn commit_with(&self, message: &str) -> Result<Option<VerifyFailure>> {
        let ran = self
            .git_with_hooks(&["commit", "-q", "--cleanup=whitespace", "-F", "-"], message)
            .await?;
        match ran.code {
            Some(0) => Ok(None),
            // Git has another code for a missing name or key, which the session cannot supply.
            Some(1) => Ok(Some(VerifyFailure {
                summary: "a git hook refused the commit".into(),
                output: output_of(&ran),
            })),
            _ => bail!("git cannot commit: {}", output_of(&ran)),
        }
    }
}
