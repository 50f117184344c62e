//! In a user namespace root's files seem to belong to nobody, and ssh refuses to include them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};

use crate::text;

const SETTINGS: &str = "/etc/ssh/ssh_config";
const MAX_FILES: usize = 64;

/// Mounts a copy that is the user's own over each file that the system's settings include.
pub fn adopt_included_settings() -> Result<()> {
    let mut included = includes(Path::new(SETTINGS));
    for next in 0..MAX_FILES {
        let Some(file) = included.get(next) else { break };
        included.extend(includes(file));
    }
    if included.is_empty() {
        return Ok(());
    }
    // Any folder will do to hold the copies for a moment.
    let holder = Path::new("/dev/shm");
    mount("none", holder, "tmpfs", MountFlags::empty(), None)?;
    let adopted = included.iter().enumerate().try_for_each(|(number, file)| -> Result<()> {
        let copy = holder.join(number.to_string());
        fs::copy(file, &copy)?;
        Ok(mount_bind(copy, file)?)
    });
    unmount(holder, UnmountFlags::DETACH)?;
    adopted
}

fn includes(file: &Path) -> Vec<PathBuf> {
    let settings = text::read(file).unwrap_or_default();
    let mut found = Vec::new();
    for line in settings.lines() {
        let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
        if words.next().is_some_and(|word| word.eq_ignore_ascii_case("include")) {
            found.extend(words.flat_map(|word| matching(&Path::new("/etc/ssh").join(word))));
        }
    }
    found
}

fn matching(pattern: &Path) -> Vec<PathBuf> {
    let (Some(folder), Ok(glob)) =
        (pattern.parent(), globset::Glob::new(&pattern.to_string_lossy()))
    else {
        return Vec::new();
    };
    let matcher = glob.compile_matcher();
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| matcher.is_match(path) && path.is_file()).collect()
}
