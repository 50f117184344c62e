//! Confinement on Linux. Landlock bounds writes, mounts guard paths inside the bounds, and
//! seccomp closes the network and guards the names that do not exist yet.

mod mounts;
mod names;
mod privileges;
mod syscalls;
mod writes;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};

use anyhow::{Context, Result};
use names::ProtectedNames;

use super::{Confinement, MountsRefused, SandboxSupport};
use crate::files;

static MOUNTS_REFUSED: AtomicBool = AtomicBool::new(false);

/// Asks the kernel and starts nothing, so [`SandboxSupport::Full`] is only likely until a keeper has
/// tried.
pub fn support() -> SandboxSupport {
    static LACK: OnceLock<Option<&str>> = OnceLock::new();
    static MOUNTS: LazyLock<bool> = LazyLock::new(mounts::seem_allowed);
    match LACK.get_or_init(|| writes::lack().or_else(syscalls::lack)) {
        Some(lack) => SandboxSupport::Unavailable((*lack).into()),
        None if *MOUNTS && !MOUNTS_REFUSED.load(Ordering::Relaxed) => SandboxSupport::Full,
        None => SandboxSupport::NoMounts,
    }
}

pub fn note_mounts_refused() {
    MOUNTS_REFUSED.store(true, Ordering::Relaxed);
}

/// Confines this process, which must have one thread, and all that it starts.
pub fn enter(confinement: &Confinement) -> Result<()> {
    let Confinement { protected, only_new, hidden, network, read_only, .. } = confinement;
    let sealed = existing(&confinement.sealed);
    let mut writable = existing(&confinement.writable);
    writable.retain(|path| !inside(path, &sealed));
    let named = [&protected[..], &confinement.sealed].concat();
    let mut guarded = Vec::from_iter(named.iter().map(|path| first_missing(path)));
    guarded.retain(|path| inside(path, &writable));

    if !guarded.is_empty() || !hidden.is_empty() {
        if mounts::enter_namespace()? {
            mounts::pin(&named, &guarded, &writable)?;
            mounts::guard(&existing(&guarded), &writable)?;
            mounts::hide(hidden)?;
        } else if hidden.is_empty() {
            writable = writes::around(writable, &sealed);
        } else {
            anyhow::bail!(MountsRefused);
        }
    }
    writes::restrict(&writable, *read_only).context("Landlock failed")?;
    if !only_new.is_empty() || guarded.iter().any(|path| !path.exists()) {
        let only_new = only_new.iter().map(|path| first_missing(path)).collect();
        // Its thread keeps the privilege to read any command's arguments.
        ProtectedNames { guarded, writable, only_new }
            .watch()
            .context("cannot watch for new files")?;
    }
    privileges::drop_dangerous().context("cannot drop privileges")?;
    syscalls::restrict(*network, *read_only).context("seccomp failed")
}

fn existing(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

/// Where the path leads, cut after the first name in it that does not exist.
fn first_missing(path: &Path) -> PathBuf {
    let real = files::resolve(path);
    real.ancestors().take_while(|above| !above.exists()).last().unwrap_or(&real).into()
}

fn inside(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Turns the `-1` of a system call that rustix lacks into its error.
fn check<T: PartialEq + From<i8>>(result: T) -> std::io::Result<T> {
    if result == T::from(-1) { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}
