//! Running clyde again, as a process that outlives the terminal.

use std::io;
use std::path::PathBuf;

pub fn own_program() -> io::Result<PathBuf> {
    // This name works even after an update has replaced the program's file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Must be called before anything is opened. A pipe that was inherited would keep its reader, such
/// as a script or `ssh`, waiting for as long as this process runs.
pub fn leave_terminal() {
    let _ = rustix::process::setsid();
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = listed.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    for inherited in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet. The listing's own is closed already.
        unsafe { libc::close(inherited) };
    }
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(c"clyde");
}
