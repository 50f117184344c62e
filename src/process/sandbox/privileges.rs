//! Capabilities, which root has, and so has anyone who has just made a user namespace.

use std::io;

use crate::process::check;

const CAP_SYS_ADMIN: u32 = 21;
/// What root needs for everyday work on files, processes and ports: CHOWN, DAC_OVERRIDE, FOWNER,
/// FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE. None can change or bypass a mount.
const EVERYDAY: u32 = 0b100_1111_1011;

#[repr(C)]
struct CapabilityHeader {
    version: u32,
    pid: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct CapabilitySets {
    effective: u32,
    permitted: u32,
    inheritable: u32,
}

pub fn may_mount() -> bool {
    held().is_ok_and(|held| held & (1 << CAP_SYS_ADMIN) != 0)
}

/// No program can win them back, because Landlock has set `no_new_privs`.
pub fn drop_dangerous() -> io::Result<()> {
    // SAFETY: `geteuid` cannot fail.
    let kept = if unsafe { libc::geteuid() } == 0 { held()? & EVERYDAY } else { 0 };
    exchange(
        libc::SYS_capset,
        CapabilitySets { effective: kept, permitted: kept, inheritable: 0 },
    )?;
    // This keeps a command from tracing its keeper. A new program is traceable again.
    // SAFETY: this option takes no pointers.
    check(unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) }).map(drop)
}

fn held() -> io::Result<u32> {
    Ok(exchange(libc::SYS_capget, CapabilitySets::default())?.effective)
}

/// Gets or sets the first 32 capabilities. Setting clears the rest.
fn exchange(call: libc::c_long, first: CapabilitySets) -> io::Result<CapabilitySets> {
    let mut header = CapabilityHeader { version: 0x2008_0522, pid: 0 };
    let mut sets = [first, CapabilitySets::default()];
    // SAFETY: this version of the header takes two sets.
    check(unsafe { libc::syscall(call, &raw mut header, sets.as_mut_ptr()) })?;
    Ok(sets[0])
}
