//! Telling the user what clyde cannot do of Claude Code's settings.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::config::Paths;
use crate::spec::Origin;
use crate::{files, text};

/// The most that one notice spells out.
const MAX_NAMED: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unsupported {
    pub origin: Origin,
    pub what: String,
    /// Without it, something may happen that the user meant to prevent.
    pub is_guard: bool,
}

impl Unsupported {
    pub fn line(&self, paths: &Paths) -> String {
        let lead = if self.is_guard { "a guard is not in force" } else { "not used" };
        format!("{lead}: {}, in {}", self.what, self.file(paths))
    }

    fn file(&self, paths: &Paths) -> String {
        self.origin.file.as_ref().map(|file| paths.shown(file)).unwrap_or_default()
    }

    fn digest(&self) -> String {
        let file = self.origin.file.clone().unwrap_or_default();
        blake3::hash(format!("{}\0{}", file.display(), self.what).as_bytes()).to_hex()[..16].into()
    }
}

/// What a launch says: every guard, and of the rest what no launch has said yet.
pub fn notices_of(all: &[Unsupported], paths: &Paths, remembers: bool) -> Vec<String> {
    let (guards, mut others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.is_guard);
    let mut notices: Vec<_> = guards.iter().take(MAX_NAMED).map(|it| it.line(paths)).collect();
    if let Some(more @ 1..) = guards.len().checked_sub(MAX_NAMED) {
        notices.push(format!("and {more} more guards are not in force; `clyde doctor` lists them"));
    }
    if others.is_empty() {
        return notices;
    }
    let record = paths.clyde_home.join("cache/unsupported.json");
    let mut named: BTreeSet<String> = files::read_cache(&record).unwrap_or_default();
    others.retain(|it| named.insert(it.digest()));
    for same_file in others.chunk_by(|a, b| a.origin == b.origin) {
        let listed: Vec<_> =
            same_file.iter().take(MAX_NAMED).map(|it| text::one_line(&it.what, 200)).collect();
        let more = if same_file.len() > MAX_NAMED { ", and more" } else { "" };
        notices.push(format!(
            "not used from {}: {}{more}. This is said once; `clyde doctor` lists them.",
            same_file[0].file(paths),
            listed.join(", ")
        ));
    }
    if remembers && !others.is_empty() {
        // If the record cannot be written, the next launch only repeats these notices.
        let _ = files::write_cache(&record, &named);
    }
    notices
}
