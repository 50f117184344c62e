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
    capabilities(None).is_ok_and(|held| held.effective.contains(CapabilitySet::SYS_ADMIN))
}

/// No program can win them back, because Landlock has set `no_new_privs`.
pub fn drop_dangerous() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let kept = if geteuid().is_root() { capabilities(None)?.effective & EVERYDAY } else { none };
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: none })?;
    // This keeps a command from tracing its keeper. A new program is traceable again.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}
