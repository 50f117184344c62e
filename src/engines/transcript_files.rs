//! The files of an agent's transcripts: reading them, and removing those that are the session's.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use crate::agent::Conversation;
use crate::store::SessionSetup;

/// Those that were written for this session, which go when it is deleted.
const OWN_MARK: &str = "transcripts";

/// A file that is not there yet is empty. Bytes that are not text keep their number.
pub fn read_from(file: &Path, offset: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset))?;
        file.read_to_end(&mut bytes)
    });
    unless_missing(read.map(drop)).with_context(|| format!("cannot read {}", file.display()))?;
    let chunks = bytes.utf8_chunks();
    Ok(chunks.flat_map(|chunk| [chunk.valid(), &"????"[..chunk.invalid().len()]]).collect())
}

fn unless_missing(result: std::io::Result<()>) -> std::io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub fn claim(conversation: &mut Conversation, file: &Path) -> Result<()> {
    let mut own = own_transcripts(&conversation.journal.session().setup);
    own.push(file.into());
    let own = json!(Vec::from_iter(own.iter().map(|file| file.to_string_lossy())));
    conversation.journal.change_setup(|setup| drop(setup.marks.insert(OWN_MARK.into(), own)))
}

pub fn own_transcripts(setup: &SessionSetup) -> Vec<PathBuf> {
    let own = setup.marks.get(OWN_MARK).and_then(|mark| Vec::<PathBuf>::deserialize(mark).ok());
    own.into_iter()
        .flatten()
        .filter(|file| file.extension().is_some_and(|it| it == "jsonl"))
        .collect()
}

/// With each goes the folder in which Claude Code keeps its sub-agents and long results.
pub fn remove_transcripts(setup: &SessionSetup) -> Result<()> {
    for file in own_transcripts(setup) {
        let folder = file.with_extension("");
        let is_of_id = folder
            .file_name()
            .is_some_and(|it| uuid::Uuid::try_parse(&it.to_string_lossy()).is_ok());
        let removed = if is_of_id { unless_missing(fs::remove_dir_all(folder)) } else { Ok(()) };
        let removed = removed.and_then(|()| unless_missing(fs::remove_file(&file)));
        removed.with_context(|| format!("cannot remove {}", file.display()))?;
    }
    Ok(())
}
