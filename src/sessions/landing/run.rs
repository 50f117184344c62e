//! A sync or landing that is under way, and what its steps have in common.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::options::LandOptions;
use super::plan::LandingPlan;

use crate::agent::{DENIED, TurnStart};
use crate::conversation::Context;
use crate::error::Exit;
use crate::process::{Captured, Command};
use crate::protocol::{Event, NoticeLevel, TurnEnd, UserInput};
use crate::sessions::runner::SessionRunner;
use crate::store::LANDING_TOPIC;
use crate::store::checkpoints::FileStep;
use crate::text::head_and_tail;
use crate::tools::redaction::CallSecrets;
use crate::workspace::REPOSITORY_VARIABLES;
use crate::workspace::landing::{GitHooks, HeldWorktree, LandingRecord, TargetLock};

/// A hook may run a whole test suite.
const PROGRAM_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const MAX_OUTPUT_BYTES: usize = 12_000;

pub(super) struct LandingRun<'a> {
    pub runner: &'a mut SessionRunner,
    pub options: &'a LandOptions,
    pub record: &'a mut LandingRecord,
    pub plan: LandingPlan,
    pub held: HeldWorktree,
    pub verify: Option<String>,
    pub attempts: u32,
    /// Forces a rebase, so that git signs the commits which clyde has rewritten.
    pub needs_rebase: bool,
    /// Whether the session has been told anything that going back would make untrue.
    pub has_told: bool,
    /// Whether it has had to wait for another landing.
    pub has_waited: AtomicBool,
    /// Whether a call of its turns was denied.
    pub was_denied: bool,
    pub has_made_calls: bool,
    /// What its turns have or may have written. `None` if the checkpoints cannot say.
    pub own_paths: Option<BTreeSet<PathBuf>>,
    /// The changes to files during its latest turn, by any hand.
    pub last_steps: Vec<FileStep>,
    pub hooks: GitHooks,
}

pub(super) struct SessionReply {
    pub answer: String,
    pub made_calls: bool,
    pub was_denied: bool,
}

pub(super) fn output_of(ran: &Captured) -> String {
    let output = format!("{}{}", ran.stdout, ran.stderr);
    head_and_tail(output.trim(), MAX_OUTPUT_BYTES).into_owned()
}

/// Returns once the programs that were dropped have ended, so that none is still writing.
pub(super) fn interrupted() -> anyhow::Error {
    crate::process::wait_for_dropped();
    Exit::INTERRUPTED.into()
}

impl LandingRun<'_> {
    pub fn doing(&self, what: impl Into<String>) {
        self.runner.control.emit(Event::Activity(what.into()));
    }

    pub fn notify(&self, text: impl Into<String>) {
        self.runner.control.notify(NoticeLevel::Info, text);
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runner.attend_to(work).await.ok_or_else(interrupted)?
    }

    /// git or gh in the worktree, with the user's hooks, keys and sign-in, and no provider's key.
    pub fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut env = self.runner.config().context.env.clone();
        env.withheld.extend(REPOSITORY_VARIABLES.map(String::from));
        env.set.insert("GIT_EDITOR".into(), "true".into());
        Command::new(program, &self.plan.worktree.root, &env).args(args)
    }

    pub async fn capture(&self, command: Command, input: &str) -> Result<Captured> {
        self.unless_interrupted(command.capture(input.as_bytes(), PROGRAM_TIME_LIMIT)).await
    }

    pub async fn git_with_hooks(&self, args: &[&str], input: &str) -> Result<Captured> {
        // Whatever git left to the background would end with the session.
        let git = self.program("git", &["-c", "maintenance.auto=false", "-c", "gc.auto=0"]);
        self.capture(git.args(&self.hooks.settings).args(args), input).await
    }

    /// Waits until no other landing has this branch.
    pub async fn lock_branch(&self, reference: &str) -> Result<TargetLock> {
        let wait = async {
            loop {
                if let Some(lock) = TargetLock::take(&self.plan.main, reference)? {
                    return Ok(lock);
                }
                if !self.has_waited.swap(true, Ordering::Relaxed) {
                    let name = reference.trim_start_matches("refs/heads/");
                    self.doing(format!("Waiting for another landing on {name}"));
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        self.unless_interrupted(wait).await
    }

    async fn context(&mut self, text: String) -> Context {
        self.has_told = true;
        let messages = &self.runner.conversation.window().messages;
        let text = self.runner.config().redact(text, messages, &CallSecrets::UNSEEN).await;
        Context::new(LANDING_TOPIC, text)
    }

    /// Tells the session something, without a turn.
    pub async fn tell(&mut self, text: String) -> Result<()> {
        let context = self.context(text).await;
        self.runner.conversation.add_context(context)
    }

    /// A turn of the session's. What comes from the repository goes in `details`, where an `@`
    /// attaches no file.
    pub async fn turn(&mut self, request: &str, details: String) -> Result<SessionReply> {
        let (context, before) =
            (self.context(details).await, self.runner.conversation.window().ids.last().copied());
        self.held.has_had_turn = true;
        self.runner.conversation.queue_context([context]);
        let first_record = self.plan.history.next_record()?;
        let outcome = self.runner.turn(TurnStart::Input(UserInput::plain(request.into()))).await;
        let may_have_written = self.runner.config().session.checkpoints.may_have_changes();
        // What git does next is not the turn's doing.
        self.runner.close_checkpoint().await;
        self.note_own_paths(first_record, may_have_written)?;
        let window = self.runner.conversation.window();
        let new = window.ids.iter().zip(&window.messages).filter(|(id, _)| Some(**id) > before);
        let new: Vec<_> = new.map(|(_, message)| message).collect();
        let results: Vec<_> = new.iter().flat_map(|message| message.tool_results()).collect();
        let reply = SessionReply {
            answer: outcome.answer,
            made_calls: !results.is_empty(),
            was_denied: results.iter().any(|it| it.is_error && it.text.starts_with(DENIED)),
        };
        self.was_denied |= reply.was_denied;
        self.has_made_calls |= reply.made_calls;

        ensure!(outcome.end != TurnEnd::Interrupted, interrupted());
        outcome
            .end
            .problem()
            .map_or(Ok(reply), |problem| bail!("its turn did not finish: {problem}"))
    }

    /// The error for something that the session has not managed to do.
    pub fn gave_up(&self, problem: String) -> anyhow::Error {
        match self.was_denied {
            true => anyhow!(
                "{problem}\nA call of the session's was denied. On a terminal you are asked; \
                 elsewhere it takes an allow rule, or a flag such as --accept-edits."
            ),
            false => anyhow!(problem),
        }
    }
}
