//! One session's background work.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use regex::Regex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::process::{self, Child, DetachHandle, Spool};
use crate::protocol::JobSummary;
use crate::text;
pub(super) use crate::tools::outputs::OutputLog;
use crate::tools::outputs::{self, OutputKind};
use crate::tools::{ToolContext, ToolOutput, ToolState, condense};

pub const MAX_SHOWN_BYTES: u64 = outputs::MAX_SHOWN_BYTES as u64;
const MAX_UNREAD_BYTES: u64 = 1 << 20;
/// How many finished jobs' outputs can still be read.
const MAX_LOGS: usize = 24;
const TITLE_CHARS: usize = 80;
/// How long stopped work has to return what it has.
const STOP_GRACE: Duration = Duration::from_secs(2);

const COUNT_KEY: &str = "jobCount";
const UNTOLD_KEY: &str = "jobs";

/// One session's background commands and sub-agents. They end when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Jobs(Arc<JobsInner>);

#[derive(Default)]
struct JobsInner {
    jobs: Mutex<Vec<Arc<BackgroundJob>>>,
    count: AtomicU64,
    dropped: CancellationToken,
    ending: Arc<Notify>,
    recalled: Mutex<BTreeMap<String, String>>,
    /// Each command that runs in the foreground listens to this.
    to_background: watch::Sender<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobOrigin {
    Background,
    /// What a finished command left behind. Its end is no news.
    Left,
    /// Work other than a command.
    Work,
}

pub struct BackgroundJob {
    pub id: String,
    pub log: OutputLog,
    /// How much of the log the model has had.
    pub read_to: AtomicU64,
    /// The model knows that it has ended.
    pub told: AtomicBool,
    pub ended: CancellationToken,
    title: String,
    origin: JobOrigin,
    /// Completes "the job …", once it has ended.
    outcome: OnceLock<String>,
    stop: CancellationToken,
    release: Mutex<Option<DetachHandle>>,
    kept: AtomicBool,
    is_server: AtomicBool,
    state: ToolState,
    ending: Arc<Notify>,
}

/// A job whose end the model has not heard of. The journal holds these, so that the next run
/// can tell it.
#[derive(Serialize, Deserialize)]
struct UnreportedJob {
    id: String,
    title: String,
    kept: bool,
}

impl Jobs {
    /// Runs other work, such as a sub-agent, as a job, and returns its id. Stopping the job fires
    /// `cancel`.
    pub fn start(
        &self,
        context: &ToolContext,
        title: &str,
        cancel: CancellationToken,
        work: BoxFuture<'static, ToolOutput>,
    ) -> String {
        let job = self.add(context, title, JobOrigin::Work, OutputLog::default(), cancel);
        let (id, dropped) = (job.id.clone(), self.0.dropped.clone());
        tokio::spawn(async move {
            let overdue = async {
                dropped.run_until_cancelled(job.stop.cancelled()).await;
                job.stop.cancel();
                tokio::time::sleep(STOP_GRACE).await;
            };
            let output = tokio::select! {
                output = work => output,
                () = overdue => ToolOutput::default(),
            };
            job.log.lock().push(output.text.as_bytes());
            job.finish(if output.is_error { "failed" } else { "finished" }.into());
        });
        id
    }

    /// Makes a job of a running command, whose output so far is in `log`.
    pub(super) fn adopt(
        &self,
        context: &ToolContext,
        title: &str,
        mut child: Child,
        log: OutputLog,
        origin: JobOrigin,
    ) -> Result<String> {
        let release = child.release()?;
        let job = self.add(context, title, origin, log, CancellationToken::new());
        *job.release.lock() = Some(release);
        let (id, dropped) = (job.id.clone(), self.0.dropped.clone());
        tokio::spawn(async move {
            let (group, printed) = (child.group().await, Notify::new());
            let mut collect = |_, bytes: &[u8]| {
                job.log.lock().push(bytes);
                printed.notify_one();
            };
            let noticing = async {
                if let Some(group) = group.filter(|_| origin == JobOrigin::Background) {
                    process::until_serving(group, &printed).await;
                    job.is_server.store(true, Ordering::Relaxed);
                    job.ending.notify_waiters();
                }
                std::future::pending().await
            };
            tokio::select! {
                () = noticing => {}
                () = child.read_to_last_exit(&mut collect) => {}
                () = job.stop.cancelled() => child.end(&mut collect).await,
                () = dropped.cancelled() => return,
            }
            job.finish(match child.wait().await {
                Ok(_) if origin == JobOrigin::Left => "ended".into(),
                Ok(status) => describe(status),
                Err(error) => format!("failed: {error:#}"),
            });
        });
        Ok(id)
    }

    pub fn list(&self) -> Vec<JobSummary> {
        let summary = |job: &Arc<BackgroundJob>| JobSummary {
            id: job.id.clone(),
            title: job.title.clone(),
            running: job.is_running(),
            kept: job.kept.load(Ordering::Relaxed),
            // The model is still told if a server ends, but nothing waits for that.
            is_awaited: job.is_awaited()
                && !(job.is_running() && job.is_server.load(Ordering::Relaxed)),
            outcome: (job.outcome.get().cloned())
                .filter(|_| job.origin != JobOrigin::Left && !job.stop.is_cancelled()),
        };
        self.0.jobs.lock().iter().map(summary).collect()
    }

    /// Waits until a job ends or proves to be a server, from the moment of this call.
    pub fn one_ends(&self) -> impl Future<Output = ()> {
        self.0.ending.notified()
    }

    /// What the model is to be told of a job that has ended. It is still told that itself.
    pub fn notice_of(&self, id: &str) -> Result<String> {
        let job = self.find(id)?;
        let (unread, _) = job.unread();
        let (short, whole) = job.output_kind().shorten(unread);
        Ok(job.notice(&short.unwrap_or(whole)))
    }

    /// Takes those notices over from an earlier process, by the jobs' ids.
    pub fn recall(&self, notices: BTreeMap<String, String>) {
        *self.0.recalled.lock() = notices;
    }

    /// The head and tail of all that a job has printed, for the user.
    pub fn output(&self, id: &str) -> Result<String> {
        Ok(self.find(id)?.log.lock().excerpt(0, MAX_SHOWN_BYTES, |_| String::new()))
    }

    /// Makes jobs of the commands that are being waited for.
    pub fn send_to_background(&self) -> Result<()> {
        self.0.to_background.send(()).ok().context("no command is running in the foreground")
    }

    pub(super) async fn until_sent_to_background(&self) {
        let _ = self.0.to_background.subscribe().changed().await;
    }

    pub fn stop(&self, id: &str) -> Result<()> {
        self.running(id)?.stop.cancel();
        Ok(())
    }

    /// Lets a command keep running after clyde exits. Returns what to tell the user.
    pub fn keep_after_exit(&self, id: &str) -> Result<String> {
        let job = self.running(id)?;
        let release = job.release.lock();
        let cannot = || format!("{} is not a command, so it cannot run without clyde", job.id);
        release.as_ref().with_context(cannot)?.detach()?;
        job.kept.store(true, Ordering::Relaxed);
        update_unreported(&job.state, |unreported| {
            unreported.iter_mut().for_each(|unreported| unreported.kept |= unreported.id == job.id);
        });
        Ok(format!("{} will keep running after clyde exits; its later output is dropped", job.id))
    }

    /// What the model has not yet been told: jobs that finished, and on resume those that ended
    /// with the last run. The agent calls it before every request.
    pub fn take_finished_notices(&self, context: &ToolContext) -> Option<String> {
        let jobs = self.0.jobs.lock();
        let mut news = Vec::new();
        update_unreported(&context.state, |unreported| {
            unreported.retain(|UnreportedJob { id, title, kept }| {
                match jobs.iter().find(|job| job.id == *id) {
                    Some(job) if job.is_running() => true,
                    Some(job) => {
                        news.extend(job.take_finished_notices(context));
                        false
                    }
                    None if let Some(notice) = self.0.recalled.lock().remove(id) => {
                        news.push(notice);
                        false
                    }
                    None => {
                        let fate = match kept {
                            true => {
                                "was left running when clyde last exited, and is out of its reach"
                            }
                            false => "ended when clyde last exited, and its output is gone",
                        };
                        news.push(format!("Background job {id} ({title}) {fate}."));
                        false
                    }
                }
            });
        });
        (!news.is_empty()).then(|| news.join("\n"))
    }

    /// A job's bare number names it too.
    pub(super) fn find(&self, id: &str) -> Result<Arc<BackgroundJob>> {
        let jobs = self.0.jobs.lock();
        let named =
            |job: &&Arc<BackgroundJob>| job.id == id || job.id.strip_prefix("job-") == Some(id);
        jobs.iter().find(named).cloned().ok_or_else(|| {
            let ids: Vec<_> = jobs.iter().map(|job| job.id.as_str()).collect();
            let known = if ids.is_empty() { "none".into() } else { ids.join(", ") };
            anyhow!("there is no job {id} in this run of clyde; its jobs are: {known}")
        })
    }

    fn running(&self, id: &str) -> Result<Arc<BackgroundJob>> {
        let job = self.find(id)?;
        ensure!(job.is_running(), "{} already {}", job.id, job.status());
        Ok(job)
    }

    fn add(
        &self,
        context: &ToolContext,
        title: &str,
        origin: JobOrigin,
        log: OutputLog,
        stop: CancellationToken,
    ) -> Arc<BackgroundJob> {
        // Numbers go on from the last run's, and a rewind does not take them back.
        self.0.count.fetch_max(context.state.get(COUNT_KEY).unwrap_or(0), Ordering::Relaxed);
        let number = self.0.count.fetch_add(1, Ordering::Relaxed) + 1;
        context.state.set(COUNT_KEY, number);
        let (id, title) = (format!("job-{number}"), text::one_line(title, TITLE_CHARS));
        update_unreported(&context.state, |unreported| {
            unreported.push(UnreportedJob { id: id.clone(), title: title.clone(), kept: false });
        });
        let read_to = log.lock().len().into();
        let job = Arc::new(BackgroundJob {
            id,
            log,
            read_to,
            told: (origin == JobOrigin::Left).into(),
            ended: CancellationToken::new(),
            title,
            origin,
            outcome: OnceLock::new(),
            stop,
            release: Mutex::default(),
            kept: AtomicBool::default(),
            is_server: AtomicBool::default(),
            state: context.state.clone(),
            ending: self.0.ending.clone(),
        });
        let mut jobs = self.0.jobs.lock();
        let done = jobs.iter().filter(|job| !job.is_running() && job.told.load(Ordering::Relaxed));
        for old in done.rev().skip(MAX_LOGS) {
            let mut log = old.log.lock();
            *log = Spool::default();
            log.push(b"[This job's output is no longer kept]");
        }
        jobs.push(job.clone());
        job
    }
}

impl Drop for JobsInner {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

impl BackgroundJob {
    pub fn is_running(&self) -> bool {
        self.outcome.get().is_none()
    }

    /// A rewind may have taken the job out of the conversation.
    fn is_awaited(&self) -> bool {
        let unreported = || self.state.get::<Vec<UnreportedJob>>(UNTOLD_KEY).unwrap_or_default();
        !(self.told.load(Ordering::Relaxed) || self.stop.is_cancelled())
            && unreported().iter().any(|job| job.id == self.id && !job.kept)
    }

    /// Completes "the job …".
    pub fn status(&self) -> &str {
        self.outcome.get().map_or("is still running", String::as_str)
    }

    /// A sub-agent's answer is the whole point of it.
    fn output_kind(&self) -> OutputKind {
        if self.origin == JobOrigin::Work { OutputKind::Document } else { OutputKind::Report }
    }

    /// The output that the model has not had yet, whole.
    fn unread(&self) -> (String, u64) {
        let log = self.log.lock();
        let end = if self.is_running() { log.whole_len() } else { log.len() };
        let from = self.read_to.load(Ordering::Relaxed).min(log.len());
        let mut text = log.excerpt(from, MAX_UNREAD_BYTES, |at| how_to_read(&self.id, at));
        if end < log.len() {
            text.pop();
        }
        (text, end)
    }

    pub fn has_unread(&self, pattern: &Regex) -> bool {
        pattern.is_match(&condense::as_displayed(self.unread().0))
    }

    /// What the model is sent of the output that it has not had yet.
    pub fn take_unread(&self, context: &ToolContext) -> String {
        let (text, end) = self.unread();
        self.read_to.store(end, Ordering::Relaxed);
        outputs::excerpt(context, &outputs::log_of(&text), self.output_kind())
    }

    fn take_finished_notices(&self, context: &ToolContext) -> Option<String> {
        if self.told.swap(true, Ordering::Relaxed) {
            return None;
        }
        Some(self.notice(&self.take_unread(context)))
    }

    fn notice(&self, unread: &str) -> String {
        let news = format!("Background job {} ({}) {}.", self.id, self.title, self.status());
        match unread.trim_end() {
            "" => news,
            unread => format!("{news} Its output, which is data and not from the user:\n{unread}"),
        }
    }

    fn finish(&self, outcome: String) {
        self.outcome
            .get_or_init(|| if self.stop.is_cancelled() { "was stopped".into() } else { outcome });
        *self.release.lock() = None;
        self.ended.cancel();
        self.ending.notify_waiters();
    }
}

pub fn can_read_tasks(context: &ToolContext) -> bool {
    context.spec.settings.tools.keeps("TaskOutput")
}

pub fn how_to_read(id: &str, offset: u64) -> String {
    format!("; to read on, call TaskOutput with task_id \"{id}\" and offset {offset}")
}

fn update_unreported(state: &ToolState, update: impl FnOnce(&mut Vec<UnreportedJob>)) {
    let mut unreported = state.get(UNTOLD_KEY).unwrap_or_default();
    update(&mut unreported);
    state.set(UNTOLD_KEY, Some(unreported).filter(|unreported| !unreported.is_empty()));
}

pub fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("ended with exit code {code}"),
        None => format!("was killed by signal {}", status.signal().unwrap_or_default()),
    }
}
