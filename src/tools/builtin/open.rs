//! Opening the file that a call names, with a useful answer when that cannot be done.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use crate::text;
use crate::tools::ToolContext;

/// The largest file that is held in memory whole, and so the largest that can be edited.
pub const MAX_WHOLE_BYTES: u64 = 64 << 20;

/// The file and its size, or `None` if there is nothing at the path.
pub fn regular(path: &Path, shown: &str) -> Result<Option<(File, u64)>> {
    // Opening a device can have effects of its own, so look first.
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.with_context(|| format!("cannot open {shown}"))?,
    };
    if metadata.is_dir() {
        bail!("{shown} is a folder, not a file. List it with Glob or `ls`.");
    }
    if !metadata.is_file() {
        bail!("{shown} is a device, pipe or socket, not a regular file.");
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    Ok(Some((file.with_context(|| format!("cannot open {shown}"))?, metadata.len())))
}

pub fn whole(file: File, size: u64, shown: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if size <= MAX_WHOLE_BYTES {
        bytes.reserve(size as usize + 1);
        let read = file.take(MAX_WHOLE_BYTES + 1).read_to_end(&mut bytes);
        read.with_context(|| format!("cannot read {shown}"))?;
    }
    if size.max(bytes.len() as u64) > MAX_WHOLE_BYTES {
        let limit = text::size(MAX_WHOLE_BYTES);
        bail!("{shown} is larger than this tool's limit of {limit}. Use a shell command.");
    }
    Ok(bytes)
}

/// The error for a path that leads nowhere, naming a neighbour that was probably meant.
pub fn missing(path: &Path, context: &ToolContext) -> anyhow::Error {
    const MAX_NEIGHBOURS: usize = 2_000;
    let near = || {
        let wrong = path.ancestors().take_while(|part| !part.exists()).last()?;
        let folder = wrong.parent()?;
        let entries = fs::read_dir(folder).ok()?.take(MAX_NEIGHBOURS).flatten();
        let names: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
        let name = text::nearest(wrong.file_name()?.to_str()?, names.iter().map(String::as_str))?;
        let rest = path.strip_prefix(wrong).ok()?;
        let meant = rest.iter().fold(folder.join(name), |path, part| path.join(part));
        (meant.exists() && meant.starts_with(&context.paths.project.root)).then_some(meant)
    };
    let shown = context.paths.shown(path);
    match near() {
        Some(near) => {
            anyhow!("{shown} does not exist. Did you mean {}?", context.paths.shown(&near))
        }
        None => anyhow!(
            "{shown} does not exist. Relative paths start at {}.",
            context.paths.cwd.display()
        ),
    }
}

pub fn is_binary(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(8_192)];
    encoding_rs::Encoding::for_bom(start).is_none() && memchr::memchr(0, start).is_some()
}
