//! The files that a command's text says it will change.

use std::path::Path;

use super::programs::PathUse;
use super::{Filesystem, Policy, entry, shell};
use crate::store::checkpoints::NamedWrite;

impl Policy {
    /// One for each time that a path is named. A program may well write others.
    pub fn named_writes(
        &self,
        command: &str,
        cwd: &Path,
        disk: &dyn Filesystem,
    ) -> Vec<NamedWrite> {
        let script = shell::analyse(command, &disk.resolve(cwd), &self.zones.paths, disk);
        let accesses = script.parts.iter().flat_map(|part| &part.accesses).chain(&script.redirects);
        let mut named = Vec::new();
        for (path, usage) in accesses.filter_map(|it| Some((it.path.as_ref()?, &it.usage))) {
            let (own, real) = (entry(path, disk), disk.resolve(path));
            match usage {
                PathUse::Remove { .. } => named.push(NamedWrite::Remove(own)),
                // Some programs write through a link, and some replace it.
                PathUse::Write if own != real => named.extend([own, real].map(NamedWrite::Write)),
                PathUse::Write => named.push(NamedWrite::Write(real)),
                _ => {}
            }
        }
        named
    }
}
