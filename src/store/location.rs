//! Which files hold the store.

use std::path::{Path, PathBuf};

pub struct Location {
    pub file: PathBuf,
    per_host: bool,
}

impl Location {
    /// A write-ahead log needs shared memory, which two hosts do not have, so on a network file
    /// system each host gets a database of its own.
    pub fn in_folder(folder: &Path) -> Self {
        let per_host = rustix::fs::statfs(folder).ok().is_some_and(|system| is_remote(&system));
        let name = if per_host { format!("sessions-{}.db", host()) } else { "sessions.db".into() };
        Self { file: folder.join(name), per_host }
    }

    pub fn log(&self) -> PathBuf {
        self.file.with_extension("db-wal")
    }

    pub fn locks(&self) -> PathBuf {
        self.file.with_extension("lock")
    }

    pub fn notice(&self) -> Option<String> {
        self.per_host.then(|| {
            format!(
                "{} is on a network file system, so it holds this host's sessions only. \
                 Set storeDir to keep them on a local disk.",
                self.file.display()
            )
        })
    }
}

#[cfg(target_os = "linux")]
fn is_remote(system: &rustix::fs::StatFs) -> bool {
    const REMOTE: [u32; 11] = [
        0x0000_6969, // NFS
        0x0000_517b, // SMB
        0xfe53_4d42, // SMB2
        0xff53_4d42, // CIFS
        0x5346_414f, // OpenAFS
        0x6b41_4653, // kAFS
        0x00c3_6400, // Ceph
        0x0102_1997, // 9P
        0x0bd0_0bd0, // Lustre
        0x4750_4653, // GPFS
        0x1983_0326, // BeeGFS
    ];
    REMOTE.contains(&(system.f_type as u32))
}

#[cfg(not(target_os = "linux"))]
fn is_remote(system: &rustix::fs::StatFs) -> bool {
    system.f_flags & libc::MNT_LOCAL as u32 == 0
}

fn host() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}
