//! What the sandbox lets a command do, and how to tell that it got in the way.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::settings::{self, WritableSettings};
use super::{caches, git};
use crate::config::Paths;
use crate::files;
use crate::policy::{Filesystem, Grant, Policy};
use crate::process::{self, Confinement, SandboxSupport};
use crate::spec::{Mode, Sandbox};
use crate::tools::{RealFilesystem, ToolContext, ToolInvocation};

/// How many entries are protected beside a path that a yes opens. Each takes a mount.
const MAX_NEIGHBOURS: usize = 500;

/// The sandbox of a command that may write, or `None` if the sandbox is off. Checkers and Python
/// tools run in it too.
pub fn confinement(context: &ToolContext, policy: &Policy) -> Option<Confinement> {
    is_on(&context.spec.settings.sandbox).then(|| {
        caches::create(context);
        writing(context, policy, None, WritableSettings::Nothing)
    })
}

/// The sandbox of a program that only reads, or `None` if the sandbox is off.
pub fn read_only_confinement(sandbox: &Sandbox) -> Option<Confinement> {
    is_on(sandbox).then(|| Confinement { read_only: true, ..Confinement::default() })
}

/// The sandboxes that most commands get in this mode.
pub fn likely(context: &ToolContext, policy: &Policy, mode: Mode) -> Vec<Option<Confinement>> {
    let reading = read_only_confinement(&context.spec.settings.sandbox);
    let opened: &[_] = match mode {
        _ if reading.is_none() => &[],
        Mode::Plan => &[],
        Mode::BypassPermissions => &[WritableSettings::All],
        Mode::DontAsk | Mode::AllIn => &[WritableSettings::Nothing],
        Mode::Default | Mode::AcceptEdits => &[WritableSettings::Nothing, WritableSettings::All],
    };
    let writing = opened.iter().map(|&opened| Some(writing(context, policy, None, opened)));
    [reading].into_iter().chain(writing).collect()
}

pub fn of_call(call: &ToolInvocation<'_>, command: &str) -> Option<Confinement> {
    let sandbox = &call.context.spec.settings.sandbox;
    if call.decision.read_only && !call.approved {
        return read_only_confinement(sandbox);
    }
    is_on(sandbox).then(|| {
        let grant = &call.decision.grant;
        let opened = match grant.touches_settings {
            _ if call.approved || call.mode == Mode::BypassPermissions => WritableSettings::All,
            true => WritableSettings::GitsRecords,
            false => WritableSettings::Nothing,
        };
        let yes = call.approved.then_some(grant);
        caches::create(call.context);
        let mut confinement = writing(call.context, &call.policy, yes, opened);
        if call.approved && command.contains("git") && command.contains("push") {
            for remote in git::local_remotes(&call.context.paths) {
                confinement.protected.extend(git::settings_in(&remote));
                confinement.writable.push(remote);
            }
        }
        confinement
    })
}

/// The sandbox in a word or two, for the status line: `on`, `no network`, `off`, `unavailable`.
pub fn sandbox_status(sandbox: &Sandbox) -> String {
    match sandbox {
        Sandbox { enabled: false, .. } => "off",
        _ if !is_on(sandbox) => "unavailable",
        Sandbox { network: false, .. } => "no network",
        _ => "on",
    }
    .into()
}

/// A sentence on what this system cannot enforce of a sandbox that is turned on.
pub fn sandbox_warning(sandbox: &Sandbox) -> Option<String> {
    match sandbox.enabled.then(process::support)? {
        SandboxSupport::Full => None,
        SandboxSupport::NoMounts => Some(
            "this system allows no mount namespace, so the sandbox cannot fully protect \
            .git/hooks, .git/config and .clyde"
                .into(),
        ),
        SandboxSupport::Unavailable(cause) => {
            Some(format!("commands are not confined, so prompts are the only guard: {cause}"))
        }
    }
}

pub fn temporary_folders() -> Vec<PathBuf> {
    [RealFilesystem.temp_folders(), &["/dev/shm".into()]].concat()
}

/// Advice for the model, if the output reads as if the sandbox refused something.
pub fn blocked_hint(output: &str, confinement: &Confinement) -> Option<String> {
    const WRITES: [&str; 8] = [
        "permission denied",
        "operation not permitted",
        "read-only file system",
        "device or resource busy",
        "could not write config file",
        "unable to create temporary object directory",
        "no new privileges",
        "bad owner or permissions",
    ];
    const NETWORK: [&str; 7] = [
        "could not resolve",
        "couldn't connect",
        "failed to connect",
        "name resolution",
        "name or service not known",
        "eai_again",
        "eperm",
    ];
    let output = output.to_lowercase();
    let mut signs = WRITES.iter().chain(NETWORK.iter().filter(|_| !confinement.network));
    signs.find(|sign| output.contains(*sign))?;
    let limits = match confinement {
        Confinement { read_only: true, .. } => {
            "This command looked read-only, so it ran with no writes and no network"
        }
        Confinement { network: false, .. } => {
            "It has no network, and allows writes only in the project (but not to git's or \
            clyde's settings), temporary folders and package caches"
        }
        _ => {
            "It allows writes only in the project (but not to git's or clyde's settings), \
            temporary folders and package caches"
        }
    };
    Some(format!(
        "[The sandbox may have blocked this. {limits}. If the task needs more, repeat the call \
        with dangerouslyDisableSandbox: true, which asks the user.]"
    ))
}

fn is_on(sandbox: &Sandbox) -> bool {
    sandbox.enabled && !matches!(process::support(), SandboxSupport::Unavailable(_))
}

/// `yes` is what the user granted to this very command.
fn writing(
    context: &ToolContext,
    policy: &Policy,
    yes: Option<&Grant>,
    opened: WritableSettings,
) -> Confinement {
    let Paths { project, home, clyde_home, .. } = &*context.paths;
    let sandbox = &context.spec.settings.sandbox;

    let mut roots = policy.writable_roots();
    if yes.is_some() && home.starts_with(&project.root) {
        roots.push(project.root.clone());
    }
    let protected = settings::shut(opened, &roots, &context.paths, policy);
    let mut confinement = Confinement {
        removed_if_made: git::absent_redirections(&protected),
        protected,
        sealed: vec![clyde_home.clone()],
        network: sandbox.network,
        ..Confinement::default()
    };
    if roots.contains(&project.root) {
        roots.extend(git::folder_elsewhere(project));
    }
    roots.extend(sandbox.writable.iter().cloned());
    let (caches, temporary) = (caches::writable(context), temporary_folders());
    if let Some(Grant { writable: granted, .. }) = yes {
        let apart_from_home = temporary.iter().filter(|folder| !home.starts_with(folder));
        let open: Vec<_> =
            roots.iter().chain(granted).chain(&caches).chain(apart_from_home).cloned().collect();
        roots.extend(open_holders(granted, &open, &mut confinement));
    }
    // Lying under /tmp does not make the home folder a temporary one.
    if !roots.iter().any(|root| home.starts_with(root)) {
        confinement.protected.push(home.clone());
    }
    let roots = [roots, temporary, caches].concat();
    if !clyde_home.exists() && roots.iter().any(|root| clyde_home.starts_with(root)) {
        // Only what exists can be sealed. If clyde cannot make it, neither can a command.
        let _ = files::create_private_dir(clyde_home);
    }
    Confinement { writable: without_planted_links(&roots), ..confinement }
}

/// Making, replacing or removing a path is a write to the folder that holds it. Returns those
/// folders, having shut all else in them that is not `open`.
fn open_holders(
    granted: &[PathBuf],
    open: &[PathBuf],
    confinement: &mut Confinement,
) -> BTreeSet<PathBuf> {
    let is_shut = |path: &Path| !open.iter().any(|open| path.starts_with(open));
    let mut holders = BTreeSet::new();
    for path in granted {
        let holder = path.ancestors().skip(1).find(|above| above.is_dir());
        if let Some(holder) = holder.filter(|holder| is_shut(holder)) {
            holders.insert(holder.to_owned());
            confinement.only_new.push(path.clone());
        }
    }
    // Protecting a link protects what it leads to.
    let may_protect = |real: PathBuf| is_shut(&real) && !holders.contains(&real);
    let neighbours = holders.iter().flat_map(|folder| first_entries(folder));
    confinement.protected.extend(neighbours.filter(|path| may_protect(files::resolve(path))));
    holders
}

/// The files and folders in a folder, by name, so that hidden ones come early.
fn first_entries(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let sorted: BTreeSet<_> = paths.filter(|path| path.is_file() || path.is_dir()).collect();
    sorted.into_iter().take(MAX_NEIGHBOURS).collect()
}

/// An earlier command could have turned a writable path inside another into a link to anywhere.
fn without_planted_links(roots: &[PathBuf]) -> Vec<PathBuf> {
    let in_reach = |path: &&Path| {
        path.parent().is_some_and(|above| roots.iter().any(|root| above.starts_with(root)))
    };
    let is_sound = |root: &&PathBuf| !root.ancestors().filter(in_reach).any(Path::is_symlink);
    roots.iter().filter(is_sound).cloned().collect()
}
