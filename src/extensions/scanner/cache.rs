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

/// The cache is read only at the first look-up, so it costs nothing if nothing is installed.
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
        let allowed_file = allowed_file(paths);
        let allowed = LazyCell::new(Box::new(move || read_allowed(&allowed_file)) as Box<_>);
        Self { file, allowed, records: None, discovery, has_changed: false }
    }

    /// Scans a file or folder, and keeps the `notes` taken of it. Both are reused for as long as
    /// the `watched` files are untouched.
    pub fn check(
        &mut self,
        path: &Path,
        watched: &[Metadata],
        notes: impl FnOnce() -> Notes,
    ) -> (LoadStatus, Notes) {
        let stamp =
            |metadata: &Metadata| (metadata.ino(), metadata.len(), clock::changed_at(metadata));
        let mut stamps: Vec<_> = watched.iter().map(stamp).collect();
        let records = self.records.get_or_insert_with(|| {
            let bytes = fs::read(&self.file).unwrap_or_default();
            let read: Option<(String, _)> = serde_json::from_slice(&bytes).ok();
            read.filter(|(version, _)| *version == rules::version()).unwrap_or_default().1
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
        let checked = (status(&scan, || &self.allowed), notes());
        records.insert(key.into_owned(), ScanRecord { stamps, scan, notes: checked.1.clone() });
        self.has_changed = true;
        checked
    }

    /// A cache that cannot be written only costs time.
    pub fn close(self) {
        if let Some(mut records) =
            self.records.filter(|_| self.has_changed && !self.discovery.incognito)
        {
            records.retain(|path, _| Path::new(path).exists());
            let _ = files::write_cache(&self.file, &(rules::version(), records));
        }
    }
}

impl Scan {
    /// The verdict, in the light of what the user has allowed.
    pub fn status(&self, paths: &Paths) -> LoadStatus {
        let allowed = LazyCell::new(|| read_allowed(&allowed_file(paths)));
        status(self, || &allowed)
    }
}

/// Scans an MCP server's tools, prompts and instructions. `name` is `mcp:SERVER`.
pub fn scan_server(paths: &Paths, name: &str, features: &Value, incognito: bool) -> LoadStatus {
    let content = ScannedFiles::of_value(name, features);
    let file =
        folder(paths).join(format!("offer-{}.json", &blake3::hash(name.as_bytes()).to_hex()[..16]));
    let known: Option<(String, Scan)> = files::read_cache(&file);
    let known =
        known.filter(|(version, scan)| *version == rules::version() && scan.hash == content.hash);
    let (_, scan) = known.unwrap_or_else(|| {
        let record = (rules::version(), content.scan());
        if !incognito {
            let _ = files::write_cache(&file, &record);
        }
        record
    });
    scan.status(paths)
}

/// Lets exactly the content with this hash load from now on.
pub fn allow(paths: &Paths, name: &str, hash: &str) -> Result<()> {
    let line = format!("{hash} {}\n", crate::text::one_line(name, 200));
    files::update(&allowed_file(paths), Readers::OwnerOnly, |old| {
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

fn allowed_file(paths: &Paths) -> PathBuf {
    paths.clyde_home.join("allowed-content.txt")
}

fn read_allowed(file: &Path) -> HashSet<String> {
    let text = crate::text::read(file).unwrap_or_default();
    text.lines().filter_map(|line| line.split_whitespace().next()).map(Into::into).collect()
}
