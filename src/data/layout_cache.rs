//! The layouts of large files, kept so that a later query need not read them through again.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::layout::CsvLayout;
use crate::files::{self, Readers};

const LARGE_BYTES: u64 = 1 << 20;
/// A file that is newer may change again without its times showing it.
const SETTLED: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct LayoutCache {
    pub folder: PathBuf,
    /// A layout's notes quote values, which an incognito session must not leave behind.
    pub is_read_only: bool,
}

impl LayoutCache {
    /// `None` if the file is empty.
    pub(super) fn layout(
        &self,
        path: &Path,
        stop: &CancellationToken,
    ) -> Result<Option<CsvLayout>> {
        let Some(stamp) = stamp_of(path) else { return CsvLayout::of(path, stop) };
        let name = blake3::hash(path.as_os_str().as_bytes()).to_hex();
        let entry = self.folder.join(format!("{}.json", &name[..24]));
        let stored = std::fs::read(&entry).unwrap_or_default();
        if let Ok((old, layout)) = serde_json::from_slice::<(String, _)>(&stored)
            && old == stamp
        {
            return Ok(layout);
        }
        let layout = CsvLayout::of(path, stop)?;
        if !self.is_read_only && !stop.is_cancelled() {
            // A failure to save the layout does not stop the query.
            let _ =
                files::replace(&entry, &serde_json::to_vec(&(stamp, &layout))?, Readers::OwnerOnly);
        }
        Ok(layout)
    }
}

/// What changes whenever the layout may. `None` for a file that is small or was just written.
fn stamp_of(path: &Path) -> Option<String> {
    let about = path.metadata().ok().filter(|about| about.len() >= LARGE_BYTES)?;
    let modified =
        about.modified().ok().filter(|it| it.elapsed().is_ok_and(|age| age > SETTLED))?;
    let file = (about.ino(), about.len(), modified, about.ctime(), about.ctime_nsec());
    Some(format!("{} {file:?}", env!("CARGO_PKG_VERSION")))
}
