//! Capabilities, which root has, and so has anyone who has just made a user namespace.

use std::io;

use rustix::process::{DumpableBehavior, geteuid, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// What root needs for everyday work on files, processes and ports. None can change or bypass a
/// mount.
const EVERYDAY: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

pub fn may_mount() -> bool {
    holds(CapabilitySet::SYS_ADMIN)
}

pub fn may_trace() -> bool {
    holds(CapabilitySet::SYS_PTRACE)
}

/// No program can win them back, because Landlock has set `no_new_privs`.
pub fn drop_dangerous() -> io::Result<()> {
    keep(CapabilitySet::empty())?;
    // This keeps a command from tracing its keeper. A new program is traceable again.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// The listener also reads the arguments of a program that has made itself untraceable.
pub fn keep_for_listener() -> io::Result<()> {
    keep(CapabilitySet::SYS_PTRACE)
}

fn holds(capability: CapabilitySet) -> bool {
    capabilities(None).is_ok_and(|held| held.effective.contains(capability))
}

/// Binds this thread only.
fn keep(extra: CapabilitySet) -> io::Result<()> {
    let wanted = if geteuid().is_root() { EVERYDAY | extra } else { extra };
    let (kept, inheritable) = (capabilities(None)?.effective & wanted, CapabilitySet::empty());
    Ok(set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?)
}
