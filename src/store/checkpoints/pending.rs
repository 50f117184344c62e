//! Operations that are written down before they begin, so that one that is cut short is noticed.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FOLDER: &str = "pending";

/// A file that says what is under way, locked by the process that is doing it. Unless that
/// finishes it, the file stays.
pub struct PendingOperation {
    path: PathBuf,
    _locked: File,
}

impl PendingOperation {
    /// Writes `what` into the checkpoints' folder, and syncs it.
    pub fn begin(checkpoints: &Path, what: &impl Serialize) -> Result<Self> {
        let folder = checkpoints.join(FOLDER);
        crate::files::create_private_dir(&folder)?;
        let path = folder.join(uuid::Uuid::now_v7().simple().to_string());
        let write = || -> Result<File> {
            let mut file = File::create_new(&path)?;
            file.lock()?;
            file.write_all(&serde_json::to_vec(what)?)?;
            file.sync_data()?;
            Ok(file)
        };
        let written = write().inspect_err(|_| drop(fs::remove_file(&path)));
        let _locked = written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, _locked })
    }

    /// Takes over the operations whose process has gone.
    pub fn abandoned<T: DeserializeOwned>(checkpoints: &Path) -> Vec<(Self, T)> {
        let take_over = |path: PathBuf| {
            let file = File::open(&path).ok()?;
            file.try_lock().ok()?;
            // It may have been finished since it was listed, or not have been written yet.
            file.metadata().ok().filter(|about| about.nlink() > 0)?;
            let what = serde_json::from_reader(std::io::BufReader::new(&file)).ok()?;
            Some((Self { path, _locked: file }, what))
        };
        let files = fs::read_dir(checkpoints.join(FOLDER)).into_iter().flatten().flatten();
        files.filter_map(|file| take_over(file.path())).collect()
    }

    pub fn finish(self) -> Result<()> {
        Ok(fs::remove_file(&self.path)?)
    }
}
