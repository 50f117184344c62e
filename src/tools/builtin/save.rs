//! Changing a file's content and nothing else about it, without ever risking the old content.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
use tempfile::NamedTempFile;

use crate::workspace::generated::is_installed;
use crate::workspace::{GitDirs, IgnoreCheck};

/// `path` has its symlinks resolved, and now holds `old`.
pub fn overwrite(path: &Path, old: &[u8], new: &[u8]) -> Result<()> {
    // Opening it for writing honours a read-only mode, which a rename would go around.
    let file = File::options().read(true).write(true).open(path)?;
    let metadata = file.metadata()?;
    // Package managers link one copy into every project, so writing through would change them all.
    let is_shared = metadata.nlink() > 1 && (is_installed(path) || is_ignored(path));
    if (metadata.nlink() == 1 || is_shared)
        && let Ok(mut draft) = beside(path, ".new")
        && (fchown(&draft, Some(metadata.uid()), Some(metadata.gid())).is_ok() || is_shared)
    {
        draft.as_file_mut().write_all(new).context("the file is unchanged")?;
        // Writing clears set-user-ID bits, so attributes come after it.
        if copy_attributes(&file, &metadata, draft.as_file()).is_ok() {
            draft.as_file().sync_all().context("the file is unchanged")?;
            if draft.persist(path).is_ok() {
                return Ok(());
            }
        }
    }
    ensure!(
        !is_shared,
        "it shares its content with other installations, and cannot be replaced alone"
    );
    // A twin cannot stand in for a file with hard links, another owner or a mount on it.
    overwrite_in_place(&file, path, old, new)?;
    if file.metadata()?.mode() != metadata.mode() {
        // Only the owner can put back bits that the write cleared.
        let _ = file.set_permissions(metadata.permissions());
    }
    Ok(())
}

fn is_ignored(path: &Path) -> bool {
    let root = path.ancestors().find(|folder| GitDirs::of(folder).is_some());
    root.is_some_and(|root| {
        path.strip_prefix(root).is_ok_and(|it| IgnoreCheck::of(root).ignores(it))
    })
}

fn beside(path: &Path, suffix: &str) -> io::Result<NamedTempFile> {
    let name: String =
        path.file_name().unwrap_or_default().to_string_lossy().chars().take(40).collect();
    let folder = path.parent().unwrap_or(path);
    tempfile::Builder::new().prefix(&format!(".{name}.")).suffix(suffix).tempfile_in(folder)
}

/// A copy of the old content stays on disk until the new content is safe.
fn overwrite_in_place(file: &File, path: &Path, old: &[u8], new: &[u8]) -> Result<()> {
    let back_up = || -> io::Result<NamedTempFile> {
        let mut backup = beside(path, ".old").or_else(|_| NamedTempFile::with_suffix(".old"))?;
        backup.as_file_mut().write_all(old)?;
        backup.as_file().sync_all()?;
        Ok(backup)
    };
    let backup = back_up().context("no backup could be made, so the file is unchanged")?;
    let put = |content: &[u8]| {
        file.write_all_at(content, 0)?;
        file.set_len(content.len() as u64)?;
        file.sync_all()
    };
    let Err(error) = put(new) else { return Ok(()) };
    if put(old).is_ok() || fs::read(path).is_ok_and(|now| now == old) {
        return Err(error).context("the file is unchanged");
    }
    bail!("{error}; its old content is in {}", backup.keep()?.1.display())
}

fn copy_attributes(from: &File, metadata: &Metadata, to: &File) -> io::Result<()> {
    let (wanted, inherited) = (extended_attributes(from)?, extended_attributes(to)?);
    for (name, _) in &inherited {
        if !wanted.iter().any(|(wanted, _)| wanted == name) {
            fremovexattr(to, name.as_slice())?;
        }
    }
    for (name, value) in wanted.iter().filter(|pair| !inherited.contains(pair)) {
        fsetxattr(to, name.as_slice(), value, XattrFlags::empty())?;
    }
    to.set_permissions(metadata.permissions())
}

/// Names and values. Access control lists and security labels are among them on Linux.
fn extended_attributes(file: &File) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut buffer = vec![0; 64 << 10];
    let names = match flistxattr(file, &mut buffer[..]) {
        Err(rustix::io::Errno::NOTSUP) => return Ok(Vec::new()),
        length => buffer[..length?].to_vec(),
    };
    let read = |name: &[u8]| {
        let length = fgetxattr(file, name, &mut buffer[..])?;
        Ok((name.to_vec(), buffer[..length].to_vec()))
    };
    names.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(read).collect()
}
