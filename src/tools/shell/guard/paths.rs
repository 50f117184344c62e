//! The paths that a running command meets, and that the kernel would keep from it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{CommandGuard, SetAside};
use crate::files;
use crate::policy::{MidwayUse, Touch};
use crate::process::{PathOperation, PathQuery, PathRestriction, Privacy, Ruling};
use crate::tools::RealFilesystem;
use crate::tools::shell::caller::Caller;
use crate::tools::shell::git_changes::WorkTreeChange;
use crate::tools::shell::{credentials, git, git_changes, tool_state};

/// These make the repository of a new project.
const INITIALISERS: [&str; 2] = ["git", "cargo"];
/// These set the unstaged changes aside while they check what is staged.
const STAGED_CHECKERS: [&str; 5] = ["commit", "pre-commit", "pre_commit", "prek", "lint-staged"];
/// Each file that is set aside costs a few runs of git.
const MAX_SET_ASIDE: usize = 50;
/// What test runners write in `node_modules`, even when the project is read-only.
const RUNNER_CACHES: [&str; 3] = [".cache", ".vite", ".vite-temp"];

impl CommandGuard {
    pub(super) async fn path(&self, query: PathQuery) -> Ruling {
        let (path, home) = (&query.path, &self.context.paths.home);
        match (&query.operation, &query.restriction) {
            (PathOperation::Listen | PathOperation::Connect, _) => self.socket(&query).into(),
            (operation, PathRestriction::Denied) => {
                let reads = *operation == PathOperation::Read;
                let usage = if reads { MidwayUse::Read } else { MidwayUse::Write };
                let is_denied = self.policy.denies_path(path, reads, &RealFilesystem);
                let is_free = !is_denied || (reads && self.git_confirms_unchanged(&query).await);
                (is_free || self.permit_path(path, usage).await).into()
            }
            (_, PathRestriction::Secret) => self.secret(&query).await,
            (_, &PathRestriction::Private(privacy)) => {
                credentials::note_private_file(path, privacy);
                let is_free = privacy == Privacy::Settings
                    || !self.policy.is_personal(path)
                    || credentials::is_the_projects(path, &self.context.paths)
                    || self.is_own_file(&query)
                    || self.was_written_here(path);
                if is_free { Ruling::Allow } else { self.secret(&query).await }
            }
            (_, PathRestriction::History(folder)) => self.rewrite(&query, folder).await,
            (_, PathRestriction::Unsaved(folder)) => self.removal(&query, folder).await,
            (_, PathRestriction::Announced) => self.before_checkout(query.pid).await.into(),
            (_, PathRestriction::Protected(root))
                if root != home && !self.call.project_read_only =>
            {
                self.protected(&query, root).await
            }
            _ => self.outside(&query).await,
        }
    }

    pub(super) async fn permit_path(&self, path: &Path, usage: MidwayUse) -> bool {
        let verb = match usage {
            MidwayUse::Read | MidwayUse::Secret => "reading",
            MidwayUse::Loss => "removing files in",
            _ => "writing",
        };
        let what = format!("{verb} {}", self.context.paths.shown(path));
        let is_allowed = self.permit(Touch::Midway(path.into(), usage), &what).await;
        if is_allowed && usage == MidwayUse::Setting {
            self.state.lock().set_aside.retain(|aside| !aside.file.starts_with(path));
        }
        is_allowed
    }

    async fn git_confirms_unchanged(&self, query: &PathQuery) -> bool {
        if self.program(query.pid) != "git" {
            return false;
        }
        let (words, file) = (Caller(query.pid).words(), query.path.clone());
        let root = self.context.paths.project.root.clone();
        let check = move || git_changes::confirms_unchanged(&words, &root, &file);
        tokio::task::spawn_blocking(check).await.unwrap_or(false)
    }

    async fn secret(&self, query: &PathQuery) -> Ruling {
        let (path, home) = (&query.path, &self.context.paths.home);
        let writes = query.operation != PathOperation::Read;
        let is_named = self.call.secrets.iter().any(|named| path.starts_with(named));
        let program = self.program(query.pid);
        let is_allowed = credentials::belongs_to(&program, path, writes, &self.context.paths)
            || (!writes && (is_named || credentials::is_public(path, home)));
        if is_allowed {
            return Ruling::Allow;
        }
        if writes {
            // The keeper would not ask again below a folder, whatever the program.
            return (self.outside(query).await != Ruling::Refuse).into();
        }
        if self.call.searches {
            return self.git_confirms_unchanged(query).await.into();
        }
        let touch = Touch::Midway(path.clone(), MidwayUse::Secret);
        if credentials::is_tried_by_habit(path, home) && self.decide(&touch).rule.is_none() {
            let shown = self.context.paths.shown(path);
            self.note(format!(
                "The sandbox hid {shown}. If that matters, the user can allow Read({shown})"
            ));
            return Ruling::Pretend;
        }
        self.permit_path(path, MidwayUse::Secret).await.into()
    }

    /// `root` is the protected path that the query's path lies in, or leads to.
    async fn protected(&self, query: &PathQuery, root: &Path) -> Ruling {
        let (path, project) = (&query.path, &self.context.paths.project.root);
        if self
            .policy
            .opened_roots()
            .iter()
            .any(|open| !open.starts_with(project) && root.starts_with(open))
        {
            return Ruling::AllowBelow(root.into());
        }
        let git_folder = project.join(".git");
        let is_new = root == git_folder && self.protected.contains(&git_folder) && !root.is_file();
        let is_config = path.ends_with("config") && path.with_file_name("HEAD").exists()
            || (is_new && *path == root.join("config"));
        let is_harmless = match &query.operation {
            PathOperation::ReplaceWith(draft) if is_config => {
                git_changes::only_records(path, draft, is_new)
            }
            operation if is_new => {
                let is_setting = git::settings_in(root).iter().any(|it| path.starts_with(it));
                let is_inert = *operation == PathOperation::MakeFolder
                    || is_config
                    || path.extension().is_some_and(|it| it == "sample");
                let is_initialiser = || INITIALISERS.contains(&&*self.program(query.pid));
                if is_setting || path == root { is_inert && is_initialiser() } else { true }
            }
            _ => false,
        };
        if is_harmless || self.is_set_aside(query) {
            return Ruling::Allow;
        }
        let is_allowed = match root.starts_with(project)
            || self.writable.iter().any(|it| root.starts_with(it))
        {
            true => self.permit_path(root, MidwayUse::Setting).await,
            false => return self.outside(query).await,
        };
        if is_allowed { Ruling::AllowBelow(root.into()) } else { Ruling::Refuse }
    }

    /// Whether git is writing a file that has been set aside, or its folder comes or goes with it.
    fn is_set_aside(&self, query: &PathQuery) -> bool {
        let is_empty = |path: &Path| path.read_dir().is_ok_and(|mut it| it.next().is_none());
        let is_folder = query.operation == PathOperation::MakeFolder;
        let covers = |SetAside { file, .. }: &SetAside| match *file == query.path {
            true => !is_folder,
            false => file.starts_with(&query.path) && (is_folder || is_empty(&query.path)),
        };
        let is_covered = self.state.lock().set_aside.iter().any(covers);
        is_covered && self.program(query.pid) == "git"
    }

    async fn before_checkout(&self, pid: u32) -> bool {
        let (ancestry, context) = (Caller(pid).ancestry(), self.context.clone());
        let (protected, policy) = (self.protected.clone(), self.policy.clone());
        let (known, is_job) = {
            let state = self.state.lock();
            (Vec::from_iter(state.set_aside.iter().map(|it| it.file.clone())), state.log.is_some())
        };
        let find = move || {
            let (words, root) = (&ancestry[0], &context.paths.project.root);
            let is_checker =
                |word: &String| STAGED_CHECKERS.iter().any(|it| Path::new(word).ends_with(it));
            let is_checking = ancestry[1..].iter().flatten().any(is_checker);
            let holder = |file: &PathBuf| {
                protected.iter().find(|it| it.starts_with(root) && file.starts_with(it)).cloned()
            };
            let mut changed = git_changes::files_to_check_out(words, root);
            let mut settings = BTreeSet::from_iter(changed.iter().filter_map(holder));
            changed.retain(|file| policy.denies_path(file, false, &RealFilesystem));
            let mut set_aside = Vec::new();
            let (change, files) = git_changes::uncommitted_settings(words, root, &protected);
            let has_room = known.len() + files.len() <= MAX_SET_ASIDE && !is_job;
            for file in files.iter().filter(|file| !known.contains(file)) {
                let aside = match &change {
                    _ if !has_room => None,
                    _ if is_checking => SetAside::for_now(file),
                    WorkTreeChange::Stash => SetAside::into_stash(file, &context),
                    WorkTreeChange::Unstash(stash) => SetAside::out_of_stash(file, stash, &context),
                    WorkTreeChange::Discard => None,
                };
                settings.extend(holder(file).filter(|_| aside.is_none()));
                set_aside.extend(aside);
            }
            (changed, settings, set_aside)
        };
        let (denied, settings, set_aside) =
            tokio::task::spawn_blocking(find).await.unwrap_or_default();
        if let Some(file) = denied.first() {
            return self.permit_path(file, MidwayUse::Write).await;
        }
        self.state.lock().set_aside.extend(set_aside);
        for setting in settings {
            // The keeper names one that is missing by the first folder that must be made.
            let missing = setting.ancestors().take_while(|above| !above.exists()).last();
            if !self
                .permit_path(&files::resolve(missing.unwrap_or(&setting)), MidwayUse::Setting)
                .await
            {
                return false;
            }
        }
        true
    }

    async fn outside(&self, query: &PathQuery) -> Ruling {
        let (path, paths) = (&query.path, &self.context.paths);
        if self.call.project_read_only && path.starts_with(&paths.project.root) {
            return self.in_read_only_project(path);
        }
        if let Some(ruling) = self.opened(query).or_else(|| self.tool_state(query)) {
            return ruling;
        }
        // Only an uninstall touches compiled code that is there already.
        let is_compiled = path.extension().is_some_and(|it| it == "pyc") && path.exists();
        if tool_state::is_dispensable(path) && !is_compiled {
            return Ruling::Refuse;
        }
        // One yes covers a program's folder, a repository or a virtual environment, since several
        // files are written there.
        let folder = tool_state::folder_of(path, &paths.home).filter(|it| it.is_dir());
        let is_whole = |it: &&Path| {
            (it.join("HEAD").is_file() && it.join("objects").is_dir())
                || it.join("pyvenv.cfg").is_file()
        };
        let folder = path.ancestors().find(is_whole).map(Path::to_owned).or(folder);
        let folder = folder.filter(|_| query.restriction == PathRestriction::Outside);
        let locked = path.to_str().and_then(|path| path.strip_suffix(".lock")).map(PathBuf::from);
        let asked = folder.or(locked).unwrap_or_else(|| path.clone());
        if !self.permit_path(&asked, MidwayUse::Write).await {
            return Ruling::Refuse;
        }
        self.state.lock().opened.push(asked);
        self.opened(query).unwrap_or(Ruling::Allow)
    }

    /// The ruling for a path that a yes has opened, or that is needed to write such a one.
    fn opened(&self, query: &PathQuery) -> Option<Ruling> {
        let mut opened = self.state.lock().opened.clone();
        opened.extend(
            self.policy.opened_roots().into_iter().filter(|_| !self.call.project_read_only),
        );
        let (path, is_temporary) = (&query.path, query.operation == PathOperation::MakeTemporary);
        if let Some(root) = opened.iter().find(|root| path.starts_with(root)) {
            return Some(Ruling::AllowBelow(root.clone()));
        }
        if query.operation == PathOperation::MakeFolder {
            return opened.iter().any(|root| root.starts_with(path)).then_some(Ruling::Allow);
        }
        let is_draft = opened.iter().any(|root| tool_state::is_draft_of(path, root, is_temporary));
        (is_draft && !path.is_dir()).then(|| Ruling::AllowBelow(path.clone()))
    }

    fn in_read_only_project(&self, path: &Path) -> Ruling {
        let is_cache = |folder: &&Path| {
            RUNNER_CACHES.iter().any(|name| folder.ends_with(Path::new("node_modules").join(name)))
        };
        if let Some(cache) = path.ancestors().find(is_cache) {
            return Ruling::AllowBelow(cache.into());
        }
        if !tool_state::is_dispensable(path) {
            let shown = self.context.paths.shown(path);
            self.note(format!("The project is read-only in plan mode, so {shown} was not written"));
        }
        Ruling::Refuse
    }
}
