//! What a model would otherwise spend its first round on: the folder's names and git's status.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::ContextSource;
use crate::config::Paths;
use crate::conversation::Context;
use crate::policy::Policy;
use crate::tools::ToolContext;
use crate::{text, workspace};

const MAX_ENTRIES: usize = 500;
const LISTING_BYTES: usize = 280;
const STATUS_BYTES: usize = 160;
/// git starts after this delay, by when the first request is on its way.
const GIT_DELAY: Duration = Duration::from_millis(30);
const UNSTAGED: &str = "Unstaged and untracked";

pub struct ProjectContext(Arc<ProjectSurvey>);

struct ProjectSurvey {
    paths: Arc<Paths>,
    policy: Arc<Policy>,
    listing: OnceLock<String>,
    /// What the index tells at once.
    quick_status: OnceLock<String>,
    /// git is asked in a large repository, and about staged changes. No request waits for it.
    status: Mutex<Option<String>>,
}

impl ProjectContext {
    /// Where a request follows at once, it looks while the rest of the launch goes on. Otherwise git
    /// is asked about a large repository while the user types, and again at the first request.
    pub fn new(paths: Arc<Paths>, policy: Arc<Policy>, is_urgent: bool) -> Self {
        let (listing, quick_status, status) = Default::default();
        let survey = Arc::new(ProjectSurvey { paths, policy, listing, quick_status, status });
        let ahead = survey.clone();
        let _ = thread::Builder::new().spawn(move || match is_urgent {
            true => _ = ahead.listing(),
            false if ahead.is_large() => ahead.ask_git(),
            false => {}
        });
        Self(survey)
    }
}

impl ProjectSurvey {
    fn listing(self: &Arc<Self>) -> &str {
        self.listing.get_or_init(|| self.look())
    }

    fn is_large(&self) -> bool {
        let project = &self.paths.project;
        let is_large = |git| !workspace::is_quick_to_compare(&project.root, git);
        project.git.as_ref().is_some_and(is_large)
    }

    fn look(self: &Arc<Self>) -> String {
        let paths = &self.paths;
        let project = &paths.project;
        if let Some(git) = &project.git {
            match workspace::short_status(&project.root, git, &paths.home) {
                Some(changes) => {
                    let mut status = described(UNSTAGED, changes, paths, &self.policy);
                    if workspace::may_have_staged_changes(git) {
                        status += "\nSome changes may be staged.";
                        self.ask_git();
                    }
                    self.quick_status.get_or_init(|| status);
                }
                None => self.ask_git(),
            }
        }
        let entries = paths.cwd.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
        let shown = entries.filter(|it| it.file_name() != ".git" && !self.policy.hides(&it.path()));
        let mut names: Vec<_> = shown
            .map(|entry| {
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                format!("{}{}", entry.file_name().display(), if is_folder { "/" } else { "" })
            })
            .collect();
        names.sort_by_cached_key(|name| (name.starts_with('.'), name.clone()));
        format!("In the working folder at the start: {}", bounded(&names, LISTING_BYTES))
    }

    #[expect(clippy::disallowed_methods, reason = "the thread is its own")]
    fn ask_git(self: &Arc<Self>) {
        let survey = Arc::downgrade(self);
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(GIT_DELAY);
            // Nothing waits for this answer. Only on Linux does a priority belong to one thread.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::setpriority_process(None, 19);
            let Self { paths, policy, status, .. } = &*survey.upgrade()?;
            let words = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules"];
            let listed = workspace::run_git(&paths.project.root, &words).ok()?;
            let changes = listed.split(|&byte| byte == 0).filter_map(|record| {
                let path = Path::new(std::ffi::OsStr::from_bytes(record.get(3..)?));
                Some((str::from_utf8(&record[..2]).ok()?, path.to_owned()))
            });
            let (mut staged, mut unstaged) = (Vec::new(), Vec::new());
            for (letters, path) in changes {
                let (in_index, in_files) = letters.split_at_checked(1)?;
                if matches!(letters, "??" | "AA" | "DD") || letters.contains('U') {
                    unstaged.push((letters, path));
                    continue;
                }
                staged.extend((in_index != " ").then(|| (in_index, path.clone())));
                unstaged.extend((in_files != " ").then_some((in_files, path)));
            }
            let parts = [(UNSTAGED, unstaged), ("Staged", staged)];
            let lines = parts.map(|(what, changes)| described(what, changes, paths, policy));
            status.lock().replace(lines.join("\n"))
        });
    }
}

fn described(what: &str, changes: Vec<(&str, PathBuf)>, paths: &Paths, policy: &Policy) -> String {
    let shown = changes.iter().filter(|(_, path)| !policy.hides(&paths.project.root.join(path)));
    let lines = shown.map(|(letters, path)| format!("{} {}", letters.trim(), path.display()));
    format!("{what} at the start: {}", bounded(&lines.collect::<Vec<_>>(), STATUS_BYTES))
}

fn bounded(items: &[String], limit: usize) -> String {
    let mut bytes = 0;
    let fits = |item: &&String| {
        bytes += item.len() + 2;
        bytes <= limit
    };
    let shown = items.iter().take_while(fits);
    let mut shown: Vec<_> = shown.map(|it| text::printable(it).replace('\n', "\\n")).collect();
    if shown.len() < items.len() {
        shown.push(format!("and {} more", items.len() - shown.len()));
    }
    if shown.is_empty() { "nothing".into() } else { shown.join(", ") }
}

impl ContextSource for ProjectContext {
    fn topics(&self, _: &ToolContext, _: Option<&str>) -> Result<Vec<Context>> {
        let listing = Context::new("files", self.0.listing());
        let status = self.0.status.lock().clone().or_else(|| self.0.quick_status.get().cloned());
        let status = status.map(|status| Context::new("git status", status));
        Ok([listing].into_iter().chain(status).collect())
    }
}
