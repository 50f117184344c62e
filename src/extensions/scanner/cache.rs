//! What has been scanned before, and what the user has allowed.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Scan, ScanVerdict, ScannedFiles, rules};
use crate::config::Paths;
use crate::extensions::DiscoveryOptions;
use crate::extensions::listing::{LoadState, LoadStatus};
use crate::files::{self, Readers};
use crate::workspace::clock;

/// Read only when something is looked up, so that it costs nothing with nothing installed.
pub struct ScanCache<Notes> {
    file: PathBuf,
    allowed: LazyCell<HashSet<String>, Box<dyn FnOnce() -> HashSet<String>>>,
    records: Option<BTreeMap<String, ScanRecord<Notes>>>,
    discovery: DiscoveryOptions,
    has_changed: bool,
}

#[derive(Serialize, Deserialize)]
struct ScanRecord<Notes> {
    /// Inode, size and change time. Empty if a change could have gone unstamped.
    stamps: Vec<(u64, u64, i64)>,
    scan: Scan,
    notes: Notes,
}

impl<Notes: Clone + Serialize + for<'a> Deserialize<'a>> ScanCache<Notes> {
    pub fn open(paths: &Paths, kind: &str, discovery: DiscoveryOptions) -> Self {
        let file = folder(paths).join(format!("{kind}.json"));
        let allowances = allowances(paths);
        let allowed = LazyCell::new(Box::new(move || read_allowed(&allowances)) as Box<_>);
        Self { file, allowed, records: None, discovery, has_changed: false }
    }

    /// Judges a file or folder, and keeps the `notes` taken of it. Both are reused for as long as
    /// the `watched` files are untouched.
    pub fn judge(
        &mut self,
        path: &Path,
        watched: &[Metadata],
        notes: impl FnOnce() -> Notes,
    ) -> (LoadStatus, Notes) {
        let stamp = |about: &Metadata| (about.ino(), about.len(), clock::changed_at(about));
        let mut stamps: Vec<_> = watched.iter().map(stamp).collect();
        let records = self.records.get_or_insert_with(|| {
            let bytes = fs::read(&self.file).unwrap_or_default();
            let read: Option<(String, _)> = serde_json::from_slice(&bytes).ok();
            read.filter(|(edition, _)| *edition == rules::edition()).unwrap_or_default().1
        });
        let key = path.to_string_lossy();
        let known = records.get(&*key);
        let is_untouched = |it: &&ScanRecord<Notes>| it.stamps == stamps && !stamps.is_empty();
        if let Some(record) = known.filter(is_untouched).filter(|_| !self.discovery.thorough) {
            return (status(&record.scan, || &self.allowed), record.notes.clone());
        }
        let now = clock::now();
        if stamps.iter().any(|(.., changed)| changed + clock::tick(*changed) > now) {
            stamps.clear();
        }
        let content = ScannedFiles::at(path);
        let same = known.filter(|record| record.scan.hash == content.hash);
        let scan = same.map_or_else(|| content.scan(), |record| record.scan.clone());
        let judged = (status(&scan, || &self.allowed), notes());
        records.insert(key.into_owned(), ScanRecord { stamps, scan, notes: judged.1.clone() });
        self.has_changed = true;
        judged
    }

    pub fn close(self) {
        if let Some(mut records) =
            self.records.filter(|_| self.has_changed && !self.discovery.incognito)
        {
            records.retain(|path, _| Path::new(path).exists());
            keep(&self.file, &(rules::edition(), records));
        }
    }
}

impl Scan {
    /// The verdict, in the light of what the user has allowed.
    pub fn status(&self, paths: &Paths) -> LoadStatus {
        let allowed = LazyCell::new(|| read_allowed(&allowances(paths)));
        status(self, || &allowed)
    }
}

/// Judges what an MCP server offers. `name` is `mcp:SERVER`.
pub fn judge_offer(paths: &Paths, name: &str, offer: &Value, incognito: bool) -> LoadStatus {
    let content = ScannedFiles::of_value(name, offer);
    let file =
        folder(paths).join(format!("offer-{}.json", &blake3::hash(name.as_bytes()).to_hex()[..16]));
    let known = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let known: Option<(String, Scan)> = known;
    let known =
        known.filter(|(edition, scan)| *edition == rules::edition() && scan.hash == content.hash);
    let (_, scan) = known.unwrap_or_else(|| {
        let record = (rules::edition(), content.scan());
        if !incognito {
            keep(&file, &record);
        }
        record
    });
    scan.status(paths)
}

/// Lets exactly the content with this hash load from now on.
pub fn allow(paths: &Paths, name: &str, hash: &str) -> Result<()> {
    let line = format!("{hash} {}\n", crate::text::one_line(name, 200));
    files::update(&allowances(paths), Readers::OwnerOnly, |old| {
        Ok(if old.contains(hash) { old.into() } else { line + old })
    })
}

fn status<'a>(scan: &Scan, allowed: impl FnOnce() -> &'a HashSet<String>) -> LoadStatus {
    let state = match scan.verdict() {
        ScanVerdict::Safe => LoadState::Safe,
        _ if allowed().contains(&scan.hash) => LoadState::Allowed,
        ScanVerdict::Caution => LoadState::Caution,
        ScanVerdict::Held => LoadState::Held,
    };
    let reason = scan.worst().map(|it| format!("{}:{}: {}", it.file, it.line, it.what));
    LoadStatus { state, reason, hash: scan.hash.clone() }
}

fn folder(paths: &Paths) -> PathBuf {
    paths.clyde_home.join("cache/scans")
}

fn allowances(paths: &Paths) -> PathBuf {
    paths.clyde_home.join("allowed-content.txt")
}

fn read_allowed(file: &Path) -> HashSet<String> {
    let text = crate::text::read(file).unwrap_or_default();
    text.lines().filter_map(|line| line.split_whitespace().next()).map(Into::into).collect()
}

/// A cache that cannot be written only costs time.
fn keep(file: &Path, value: &impl Serialize) {
    if let Ok(bytes) = serde_json::to_vec(value) {
        let _ = files::replace(file, &bytes, Readers::OwnerOnly);
    }
}
