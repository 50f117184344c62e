//! What the sandbox lets a command do.

use std::path::{Path, PathBuf};

use super::guard::CommandGuard;
use super::settings::{self, WritableSettings};
use super::{caches, credentials, git};
use crate::config::Paths;
use crate::files;
use crate::policy::{Filesystem, Policy};
use crate::process::{self, Confinement, SandboxSupport};
use crate::spec::{Mode, Sandbox};
use crate::tools::{RealFilesystem, ToolContext, ToolInvocation};
use crate::workspace::GitDirs;

/// The sandbox of a command that may write, or `None` if the sandbox is off. Checkers and Python
/// tools run in it too.
pub fn confinement(context: &ToolContext, policy: &Policy) -> Option<Confinement> {
    observed_confinement(context, policy, None)
}

/// The same, with someone who hears of the command's writes in the project.
pub fn observed_confinement(
    context: &ToolContext,
    policy: &Policy,
    observer: Option<std::sync::Arc<dyn crate::process::WriteObserver>>,
) -> Option<Confinement> {
    is_on(&context.spec.settings.sandbox).then(|| {
        caches::create(context);
        let mut confinement = writing(context, policy, false, WritableSettings::Nothing);
        CommandGuard::attach_unattended(&mut confinement, context, policy, observer);
        confinement
    })
}

/// The sandbox of someone else's code that may only read, or `None` if the sandbox is off. It hides
/// what is hidden from commands. If it is `supervised`, the caller must attach a guard.
pub fn reading_confinement(context: &ToolContext, policy: &Policy) -> Option<Confinement> {
    is_on(&context.spec.settings.sandbox)
        .then(|| Confinement { supervised: has_listener(), ..reading(context, policy) })
}

/// The sandbox of a program that may read any file, or `None` if the sandbox is off.
pub fn read_only_confinement(sandbox: &Sandbox) -> Option<Confinement> {
    is_on(sandbox).then(|| Confinement { read_only: true, ..Confinement::default() })
}

/// The sandboxes that most commands get in this mode.
pub fn likely(context: &ToolContext, policy: &Policy, mode: Mode) -> Vec<Option<Confinement>> {
    if !is_on(&context.spec.settings.sandbox) {
        return vec![None];
    }
    let opened = match mode {
        Mode::Plan => None,
        Mode::BypassPermissions => Some(WritableSettings::All),
        _ => Some(WritableSettings::Nothing),
    };
    let writing = opened.map(|opened| writing(context, policy, false, opened));
    [reading(context, policy)].into_iter().chain(writing).map(Some).collect()
}

pub fn of_call(call: &ToolInvocation<'_>, command: &str) -> Option<Confinement> {
    let (context, decision) = (call.context, call.decision);
    is_on(&context.spec.settings.sandbox).then(|| {
        if decision.read_only && !call.approved {
            let mut confinement = reading(context, &call.policy);
            if command.contains("git") {
                confinement.writable = git::scratch_folders(&context.paths.project);
                // git-lfs sets the mode of what it writes.
                confinement.supervised |= !confinement.writable.is_empty() && has_listener();
            }
            // Only the listener can tell a secret that no list names.
            confinement.supervised |= decision.reads_unknown_files && has_listener();
            let is_hidden = |path: &&PathBuf| !path.starts_with(&context.paths.project.root);
            confinement.readable.extend(decision.secrets.iter().filter(is_hidden).cloned());
            return confinement;
        }
        // Where the listener can ask at that moment, a yes opens settings only if it was for them.
        let opened = match (call.approved, decision.grant.touches_settings) {
            _ if call.mode == Mode::BypassPermissions => WritableSettings::All,
            (true, true) => WritableSettings::All,
            (true, false) if !has_listener() => WritableSettings::All,
            (false, true) => WritableSettings::GitsRecords,
            (_, false) => WritableSettings::Nothing,
        };
        caches::create(context);
        if decision.project_read_only {
            return with_read_only_project(context, &call.policy);
        }
        let mut confinement = writing(context, &call.policy, call.approved, opened);
        if !has_listener() {
            confinement.readable.extend(decision.secrets.iter().cloned());
            confinement.readable.extend(credentials::of_programs_in(command, &context.paths));
        }
        if call.approved && command.contains("git") && command.contains("push") {
            for remote in git::local_remotes(&call.context.paths) {
                confinement.protected.extend(git::settings_in(&remote));
                confinement.writable.push(remote);
            }
        }
        confinement
    })
}

/// The sandbox in a word or two, for the status line: `on`, `no network`, `hosts
/// unfiltered`, `off` or `unavailable`.
pub fn sandbox_status(sandbox: &Sandbox) -> String {
    match sandbox {
        Sandbox { enabled: false, .. } => "off",
        _ if !is_on(sandbox) => "unavailable",
        Sandbox { network: false, .. } => "no network",
        _ if !has_listener() => "hosts unfiltered",
        _ => "on",
    }
    .into()
}

/// A sentence on what this system cannot enforce of a sandbox that is turned on.
pub fn sandbox_warning(sandbox: &Sandbox) -> Option<String> {
    match (sandbox.enabled.then(process::support)?, process::listener_lack()) {
        (SandboxSupport::Unavailable(cause), _) => Some(format!(
            "commands are not confined, so prompts are the only guard, and allIn asks before it \
            runs a program unless you pass `--sandbox off`: {cause}"
        )),
        (_, Some(cause)) => Some(format!(
            "hosts are unfiltered and scripts do not obey deny rules, so known network programs \
            ask instead: {cause}"
        )),
        (SandboxSupport::NoMounts, None) => Some(
            "this system allows no mount namespace, so a program that is built to race the \
            sandbox could change .git/hooks, .git/config and .clyde"
                .into(),
        ),
        (SandboxSupport::Full, None) => None,
    }
}

pub fn temporary_folders() -> Vec<PathBuf> {
    [RealFilesystem.temp_folders(), &["/dev/shm".into()]].concat()
}

fn is_on(sandbox: &Sandbox) -> bool {
    sandbox.enabled && !matches!(process::support(), SandboxSupport::Unavailable(_))
}

fn has_listener() -> bool {
    process::listener_lack().is_none()
}

/// What holds for every command of the model's.
fn common(context: &ToolContext, policy: &Policy) -> Confinement {
    Confinement {
        secret: credentials::secret_paths(context),
        readable: credentials::readable_paths(context),
        home: context.paths.home.clone(),
        denied: policy.denied_paths(&RealFilesystem),
        ..Confinement::default()
    }
}

fn reading(context: &ToolContext, policy: &Policy) -> Confinement {
    let common = common(context, policy);
    let supervised = common.denied.iter().any(|it| it.bars_reading) && has_listener();
    Confinement { read_only: true, supervised, ..common }
}

fn with_read_only_project(context: &ToolContext, policy: &Policy) -> Confinement {
    let mut confinement = writing(context, policy, false, WritableSettings::All);
    let project = &context.paths.project;
    let shut = [policy.writable_roots(), Vec::from_iter(git::folder_elsewhere(project))].concat();
    confinement.writable.retain(|path| !shut.contains(path));
    confinement.writable.extend(git::scratch_folders(project));
    // They may lie in a temporary folder.
    confinement.protected.extend(shut);
    confinement
}

/// `approved` says that the user said yes to this very command.
fn writing(
    context: &ToolContext,
    policy: &Policy,
    approved: bool,
    opened: WritableSettings,
) -> Confinement {
    let Paths { project, home, clyde_home, .. } = &*context.paths;
    let sandbox = &context.spec.settings.sandbox;

    let mut roots = policy.writable_roots();
    // A yes was for the path as it was, not for a link that has been put there since.
    let relinked = policy.opened_roots().into_iter().filter(|root| files::resolve(root) != *root);
    relinked.for_each(|relinked| roots.retain(|root| *root != relinked));
    if approved && home.starts_with(&project.root) {
        roots.push(project.root.clone());
    }
    let mut protected = settings::shut(opened, &roots, &context.paths, policy);
    let removed_if_made = git::absent_redirections(&protected);
    let extra = &context.spec.settings.permissions.additional_directories;
    let extra = Vec::from_iter(extra.iter().map(|it| files::resolve(it)));
    let guarded_git = |root: &PathBuf| GitDirs::of(root).filter(|_| !protected.is_empty());
    let git = guarded_git(&project.root);
    let announced = git.iter().map(|git| git.own.join("index.lock")).collect();
    let repositories = git.into_iter().chain(extra.iter().filter_map(guarded_git));
    let repositories = repositories.map(|git| git.common).collect();
    let mut unsaved =
        Vec::from_iter(extra.iter().filter(|it| !it.starts_with(&project.root)).cloned());
    // An incognito session's checkpoints hold no repository.
    unsaved.extend(context.incognito.then(|| project.root.join(".git")));
    if roots.contains(&project.root) {
        let elsewhere = git::folder_elsewhere(project);
        unsaved.extend(elsewhere.clone());
        roots.extend(elsewhere);
        roots.extend(settings::generated_hooks(&project.root, &protected));
    }
    roots.extend(sandbox.writable.iter().cloned());
    let temporary = temporary_folders();
    // Lying under /tmp does not make the home folder a temporary one.
    let holds_home = |folders: &[PathBuf]| folders.iter().any(|folder| home.starts_with(folder));
    if holds_home(&temporary) && !holds_home(&roots) {
        protected.push(home.clone());
    }
    let caches = caches::writable(context);
    protected.extend(caches::programs_in(&caches, context));
    let roots = [roots, temporary, caches].concat();
    if !clyde_home.exists() && roots.iter().any(|root| clyde_home.starts_with(root)) {
        // Only what exists can be sealed. If clyde cannot make it, neither can a command.
        let _ = files::create_private_dir(clyde_home);
    }
    let runtime = context.env.get("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join("clyde"));
    // Checkpoints must hear of a file that leaves an extra folder, which may be for the project.
    let watched = [project.root.clone()].into_iter().chain(extra);
    Confinement {
        writable: without_planted_links(&roots),
        protected,
        removed_if_made,
        sealed: [clyde_home.clone()].into_iter().chain(runtime).collect(),
        supervised: has_listener(),
        watched: Vec::from_iter(watched.filter(|_| has_listener())),
        announced,
        repositories,
        unsaved,
        network: sandbox.network,
        ..common(context, policy)
    }
}

/// An earlier command could have turned a writable path inside another into a link to anywhere.
fn without_planted_links(roots: &[PathBuf]) -> Vec<PathBuf> {
    let in_reach = |path: &&Path| {
        path.parent().is_some_and(|above| roots.iter().any(|root| above.starts_with(root)))
    };
    let is_sound = |root: &&PathBuf| !root.ancestors().filter(in_reach).any(Path::is_symlink);
    roots.iter().filter(is_sound).cloned().collect()
}
