//! What programs write for themselves in the home folder with no yes.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use super::CommandGuard;
use crate::config::Paths;
use crate::files;
use crate::process::{PathOperation, PathQuery, PathRestriction, Ruling};
use crate::tools::shell::caches;
use crate::tools::shell::caller::Caller;
use crate::tools::shell::made::{MadePath, is_made_by_commands};
use crate::tools::shell::tool_state::{self, StateKind};

/// When the first command began, by the clock of files' times, which lags a little.
pub static FIRST_COMMAND: LazyLock<SystemTime> =
    LazyLock::new(|| SystemTime::now() - Duration::from_millis(10));

impl CommandGuard {
    /// The ruling for what a program keeps for itself.
    pub(super) fn tool_state(&self, query: &PathQuery) -> Option<Ruling> {
        let (path, home) = (&query.path, &self.context.paths.home);
        let makes_folder = query.operation == PathOperation::MakeFolder;
        let is_merely_outside = match &query.restriction {
            PathRestriction::Protected(root) => root == home,
            other => *other == PathRestriction::Outside,
        };
        if (makes_folder && tool_state::is_place(path, home))
            || tool_state::is_bookkeeping(path, makes_folder, home)
        {
            return Some(Ruling::Allow);
        }
        if let Some(ruling) = is_merely_outside.then(|| self.in_cache(query)).flatten() {
            return Some(ruling);
        }
        let folder = tool_state::folder_of(path, home)?;
        if (makes_folder && folder == *path && tool_state::may_make(&folder))
            || is_made_by_commands(&folder)
        {
            return Some(self.take_up(&folder));
        }
        // Installers make these whether they need them or not, and an empty one decides nothing.
        if is_merely_outside && makes_folder && (*path == folder || *path == folder.join("bin")) {
            return Some(Ruling::Allow);
        }
        is_merely_outside.then(|| self.in_users_folder(query, &folder))?
    }

    fn take_up(&self, path: &Path) -> Ruling {
        self.state.lock().made.push(MadePath::new(path));
        Ruling::AllowBelow(path.into())
    }

    /// The ruling for a cache itself, and for one that was missing when the command began.
    fn in_cache(&self, query: &PathQuery) -> Option<Ruling> {
        let path = &query.path;
        caches::all(&self.context).map(|it| files::resolve(&it)).find_map(|cache| {
            match (path.strip_prefix(&cache).ok().and_then(|it| it.iter().next()), &query.operation)
            {
                (Some(name), _) => Some(Ruling::AllowBelow(cache.join(name))),
                (None, PathOperation::MakeFolder) => {
                    cache.starts_with(path).then_some(Ruling::Allow)
                }
                (None, PathOperation::Remove) if cache == *path && path.is_dir() => {
                    // Landlock would not know one that is made anew. One that is not empty stays by itself.
                    let is_empty =
                        path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
                    Some(if is_empty { Ruling::Pretend } else { Ruling::Allow })
                }
                _ => None,
            }
        })
    }

    /// A command may add to a program's folder, and the program may update its data there. Nothing
    /// of the user's is removed, and nothing is written that decides what runs later.
    fn in_users_folder(&self, query: &PathQuery, folder: &Path) -> Option<Ruling> {
        let (path, operation) = (&query.path, &query.operation);
        let makes_folder = *operation == PathOperation::MakeFolder;
        if !folder.is_dir() || tool_state::is_obeyed(folder) || folder.join(".git").exists() {
            return None;
        }
        let within = || path.ancestors().take_while(|it| *it != folder);
        if let Some(made) = within().find(|it| is_made_by_commands(it)) {
            return Some(self.take_up(made));
        }
        // Packages are installed whole or not at all.
        let is_environment = within().chain([folder]).any(|it| it.join("pyvenv.cfg").exists());
        let search = self.context.env.get("PATH").unwrap_or_default();
        if is_environment
            || std::env::split_paths(&search)
                .any(|it| it.starts_with(folder) && path.starts_with(it))
        {
            return None;
        }
        // A draft would be left lying if it could not take its file's place.
        let drafted = path.to_str().and_then(|it| it.strip_suffix(".tmp")).map(Path::new);
        let drafted =
            drafted.filter(|it| it.is_file() && !path.exists() && !is_made_by_commands(it));
        let inside = drafted.unwrap_or(path).strip_prefix(folder).ok()?;
        let is_state = tool_state::is_mere_state(folder);
        let kind = match tool_state::kind_of(inside) {
            StateKind::Loaded if is_state => StateKind::Data,
            kind => kind,
        };
        if makes_folder && (kind == StateKind::Loaded || !tool_state::may_make(folder)) {
            let is_in_loaded =
                tool_state::kind_of(inside.parent().unwrap_or(inside)) == StateKind::Loaded;
            return (!is_in_loaded).then_some(Ruling::Allow);
        }
        let removes = matches!(operation, PathOperation::Remove | PathOperation::MoveAway);
        let moves_folder = matches!(operation, PathOperation::ReplaceWith(from) if from.is_dir());
        match kind {
            StateKind::Loaded => None,
            _ if moves_folder && !tool_state::may_make(folder) => None,
            _ if !path.exists() && drafted.is_none() => Some(self.take_up(path)),
            StateKind::Transient => Some(Ruling::Allow),
            StateKind::Data => {
                ((is_state || !removes) && self.is_own_file(query)).then_some(Ruling::Allow)
            }
        }
    }

    /// Whether an installed program has come to a file that bears its name.
    pub(super) fn is_own_file(&self, query: &PathQuery) -> bool {
        let (caller, Paths { home, project, .. }) = (Caller(query.pid), &*self.context.paths);
        // A program that is being written would try itself out on the user's real data.
        let mut programs =
            caller.programs(&self.writable).into_iter().filter(|it| !project.main.ends_with(it));
        programs.any(|program| {
            // Its folder may be a link, as into a repository of dotfiles.
            let usual = [format!(".{program}"), format!(".config/{program}")];
            tool_state::is_named_after(&program, &query.path, home)
                || usual.iter().any(|it| query.path.starts_with(files::resolve(&home.join(it))))
        }) && !caller.runs_local_code()
    }

    /// Whether commands made the file, or it is new and lies where they write.
    pub(super) fn was_written_here(&self, file: &Path) -> bool {
        let home = &self.context.paths.home;
        let is_open = self.writable.iter().any(|it| file.starts_with(it) && !home.starts_with(it));
        (is_open
            && file.metadata().and_then(|it| it.modified()).is_ok_and(|at| at >= *FIRST_COMMAND))
            || file.ancestors().take_while(|it| it != home).any(is_made_by_commands)
    }
}
