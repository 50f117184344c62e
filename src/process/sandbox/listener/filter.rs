//! The filter that stops calls. seccompiler cannot notify, and kills the programs of another
//! architecture.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, mem};

use libc::{c_long, seccomp_data, sock_filter};

use crate::process::sandbox::syscalls::check;

/// The kernel's `AUDIT_ARCH_*`: 64 bits, little-endian, and the ELF machine.
const ARCHITECTURE: u32 = 0xc000_0000
    | match std::env::consts::ARCH.as_bytes() {
        b"x86_64" => libc::EM_X86_64,
        b"aarch64" => libc::EM_AARCH64,
        _ => libc::EM_RISCV,
    } as u32;

/// When a call is stopped. The numbers are those of its arguments.
#[derive(Clone, Copy)]
pub enum StopWhen {
    Always,
    NoneOfBits(usize, u32),
    AnyOfBits(usize, u32),
    NotNull(usize),
    /// It is not stopped but fails, as if the kernel lacked it.
    Missing,
    /// With this first argument it is not stopped, but succeeds and does nothing.
    Ignored(u32),
}

/// Installs the filter on this thread, and returns where its stopped calls arrive.
pub fn install(rules: impl Iterator<Item = (c_long, StopWhen)>) -> io::Result<OwnedFd> {
    /// From Linux 6.6 this hands the processor over directly, and halves the cost of a stop.
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    let mut filter = compile(rules);
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // Without the last flag, some kernels slow a filtered process to guard it against Spectre.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `program` describes `filter`, and the descriptor is new.
    unsafe {
        let listener =
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        let listener = OwnedFd::from_raw_fd(check(listener)? as i32);
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
        Ok(listener)
    }
}

pub fn install_empty() -> io::Result<OwnedFd> {
    install(std::iter::empty())
}

fn compile(rules: impl Iterator<Item = (c_long, StopWhen)>) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |at: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, at as u32, 0, 0);
    let jump = |test: u32, value, if_so, if_not| step(libc::BPF_JMP | test, value, if_so, if_not);
    let argument = |index: usize| mem::offset_of!(seccomp_data, args) + index * size_of::<u64>();
    let no_such_call = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    let [stop, allow, fail] = [libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ALLOW, no_such_call]
        .map(|action| step(libc::BPF_RET, action, 0, 0));
    let mut filter = vec![
        load(mem::offset_of!(seccomp_data, arch)),
        jump(libc::BPF_JEQ, ARCHITECTURE, 1, 0),
        allow,
        load(mem::offset_of!(seccomp_data, nr)),
        // The x32 interface offers the same calls under other numbers.
        jump(libc::BPF_JSET, 1 << 30, 0, 1),
        fail,
    ];
    for (call, when) in rules {
        let steps = match when {
            StopWhen::Always => vec![stop],
            StopWhen::Missing => vec![fail],
            StopWhen::Ignored(first) => {
                let succeed = step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO, 0, 0);
                vec![load(argument(0)), jump(libc::BPF_JEQ, first, 0, 1), succeed, allow]
            }
            StopWhen::NoneOfBits(index, bits) => {
                vec![load(argument(index)), jump(libc::BPF_JSET, bits, 1, 0), stop, allow]
            }
            StopWhen::AnyOfBits(index, bits) => {
                vec![load(argument(index)), jump(libc::BPF_JSET, bits, 0, 1), stop, allow]
            }
            StopWhen::NotNull(index) => vec![
                load(argument(index)),
                jump(libc::BPF_JEQ, 0, 0, 2),
                load(argument(index) + size_of::<u32>()),
                jump(libc::BPF_JEQ, 0, 1, 0),
                stop,
                allow,
            ],
        };
        filter.push(jump(libc::BPF_JEQ, call as u32, 0, steps.len() as u8));
        filter.extend(steps);
    }
    filter.push(allow);
    filter
}
