//! Landlock: what a process may read and write, and which servers it may reach by itself.

use anyhow::{Result, ensure};
use landlock::{
    ABI, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};

use super::layout::{Layout, PathSet};

const SINKS: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];
const TERMINALS: [&str; 2] = ["/dev/ptmx", "/dev/pts"];
/// The sockets behind user names.
pub const USER_SERVICES: [&str; 2] = ["/run/systemd/userdb", "/var/lib/sss/pipes"];
/// Those behind host names. Without them a program asks a name server.
pub const HOST_SERVICES: [&str; 2] = ["/run/systemd/resolve", "/run/nscd"];

pub struct AccessLimits<'a> {
    pub layout: &'a Layout,
    pub writable: &'a PathSet,
    /// Where it may connect to Unix sockets.
    pub sockets: &'a PathSet,
    pub read_only: bool,
    /// The listener makes its TCP connections for it.
    pub closes_ports: bool,
}

/// What this kernel lacks, if anything.
pub fn lack() -> Option<&'static str> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    match unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) } {
        ..=0 => Some("this kernel has no Landlock, or has it turned off"),
        // The first version forbids every move between folders, which breaks most builds.
        1 => Some("this kernel's Landlock is too old; Linux 5.19 or later is needed"),
        _ => None,
    }
}

/// Binds this thread and what it starts. Rights that this kernel does not know are left out.
pub fn restrict(limits: AccessLimits) -> Result<()> {
    let AccessLimits { layout, writable, sockets, read_only, closes_ports } = limits;
    let writes = AccessFs::from_write(ABI::V3);
    let mut ruleset = Ruleset::default()
        .handle_access(writes | AccessFs::ResolveUnix)?
        .scope(Scope::AbstractUnixSocket)?;
    if layout.read_grants.is_some() {
        ruleset = ruleset.handle_access(AccessFs::ReadFile)?;
    }
    if closes_ports {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    if read_only {
        ruleset = ruleset.scope(Scope::Signal)?;
    }
    let mut devices = Vec::from(SINKS);
    if !read_only {
        devices.extend(TERMINALS);
        // A browser's own sandbox writes its map of users there. Only root could do harm with it.
        devices.extend((!rustix::process::geteuid().is_root()).then_some("/proc"));
    }
    let services = USER_SERVICES.iter().chain(HOST_SERVICES.iter().filter(|_| !closes_ports));
    let readable = layout.read_grants.iter().flat_map(PathSet::iter);
    let granted = writes & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let status = ruleset
        .create()?
        .add_rules(path_beneath_rules(writable.iter(), granted))?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(devices, AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(path_beneath_rules(sockets.iter(), AccessFs::ResolveUnix))?
        .add_rules(path_beneath_rules(services, AccessFs::ResolveUnix))?
        .restrict_self()?;
    ensure!(status.ruleset != RulesetStatus::NotEnforced, "the kernel does not enforce it");
    Ok(())
}
