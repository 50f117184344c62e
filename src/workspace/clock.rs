//! Times that are compared with those of files, in nanoseconds since 1970.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{SystemTime, UNIX_EPOCH};

pub(super) const SECOND: i64 = 1_000_000_000;
/// The kernel stamps files from a clock that moves in steps of up to 10 ms.
pub const FINEST_TICK: i64 = SECOND / 50;

pub fn now() -> i64 {
    nanoseconds(SystemTime::now())
}

/// Unlike the modification time, no program can set this back.
pub fn changed_at(about: &Metadata) -> i64 {
    about.ctime().saturating_mul(SECOND).saturating_add(about.ctime_nsec())
}

pub fn born_at(about: &Metadata) -> Option<i64> {
    about.created().ok().map(nanoseconds).filter(|born| *born > 0)
}

/// How far a file's time may lag behind [`now`]. Some file systems keep whole seconds only.
pub fn tick(file_time: i64) -> i64 {
    if file_time % SECOND == 0 { 2 * SECOND } else { FINEST_TICK }
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}
