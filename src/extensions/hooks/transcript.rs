//! The conversation as the JSON lines that hooks expect, in a file that has no name.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::conversation::Message;
use crate::files::{self, Readers};

/// The transcript is kept between events, so that each event writes only the new messages.
#[derive(Default)]
pub struct HookTranscript(Mutex<Option<WrittenTranscript>>);

struct WrittenTranscript {
    file: Arc<File>,
    messages: Vec<Arc<Message>>,
}

impl HookTranscript {
    pub fn render(
        &self,
        messages: &[Arc<Message>],
        session: &str,
        cwd: &Path,
    ) -> io::Result<Arc<File>> {
        let mut slot = self.0.lock();
        let continues = |old: &WrittenTranscript| {
            old.messages.len() <= messages.len()
                && old.messages.iter().zip(messages).all(|(old, new)| Arc::ptr_eq(old, new))
        };
        let mut rendered = match slot.take().filter(continues) {
            Some(rendered) => rendered,
            None => {
                WrittenTranscript { file: Arc::new(tempfile::tempfile()?), messages: Vec::new() }
            }
        };
        let file = rendered.file.clone();
        let mut writer = BufWriter::new(&*file);
        let id = |index: usize| format!("{session}-{index}");
        for (index, message) in messages.iter().enumerate().skip(rendered.messages.len()) {
            let line = json!({
                "type": message.role,
                "uuid": id(index),
                "parentUuid": index.checked_sub(1).map(id),
                "sessionId": session,
                "cwd": cwd.to_string_lossy(),
                "isSidechain": false,
                "message": message.to_claude_json(),
            });
            writeln!(writer, "{line}")?;
            rendered.messages.push(message.clone());
        }
        writer.flush()?;
        Ok(slot.insert(rendered).file.clone())
    }
}

/// Copies it to where it outlasts this process.
pub fn keep(file: &File, path: &Path) -> anyhow::Result<()> {
    let mut bytes = vec![0; usize::try_from(file.metadata()?.len())?];
    file.read_exact_at(&mut bytes, 0)?;
    files::replace(path, &bytes, Readers::OwnerOnly)
}

/// Only Linux lets one process open another's unnamed file.
pub fn path_of(file: Option<&File>) -> String {
    match file {
        Some(file) if cfg!(target_os = "linux") => {
            format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
        }
        _ => "/dev/null".into(),
    }
}
