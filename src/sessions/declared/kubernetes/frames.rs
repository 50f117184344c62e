//! What clyde and its pod say to each other: a message in JSON, and for a file its content.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::conversation::Usage;
use crate::protocol::UserInput;
use crate::sessions::declared::assignment::AssignmentSummary;
use crate::store::{JournalPlace, SessionRecord};
use crate::text;
use crate::workspace::MAX_FILE_BYTES;

/// Both sides must have the same version. Its last number counts the changes to this file's messages.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+4");
/// The flag of a pod's main process, which the version follows, and that of the `exec` that leads to it.
pub const POD_FLAG: &str = "--pod";
pub const LINK_FLAG: &str = "--pod-link";
/// A pod keeps what it has spent in this file of its working folder. However the pod ends, its node
/// puts that in its status.
pub const TALLY_FILE: &str = "spent";
/// A pod sends an update at least this often, since a silent connection is dropped on the way.
pub const HEARTBEAT: Duration = Duration::from_secs(20);
const MAX_MESSAGE_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub enum ToPod {
    File(FileFrame),
    /// Ends the project's files.
    Start(Box<PodStart>),
    /// Asks for all that follows this place. `limit` is what the pod may spend in all.
    Follow {
        place: JournalPlace,
        notices: usize,
        scans: usize,
        limit: Option<f64>,
    },
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum FromPod {
    Hello {
        has_started: bool,
    },
    /// Files come before the entries that tell of them.
    File(FileFrame),
    /// A file at a path where the pod began with nothing.
    NewFile(FileFrame),
    Update(Box<PodUpdate>),
    /// Why it cannot send its work.
    Fault(String),
}

#[derive(Serialize, Deserialize)]
pub struct FileFrame {
    pub path: OsString,
    pub form: FileForm,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileForm {
    Plain,
    Executable,
    Link,
    Folder,
    Gone,
}

#[derive(Serialize, Deserialize)]
pub struct PodStart {
    pub uuid: String,
    pub name: String,
    /// The resolved spec, as a settings file.
    pub settings: Value,
    /// The folders that stand for the project in those.
    pub roots: Vec<String>,
    pub trusted: BTreeMap<String, String>,
    pub trust_project: bool,
    pub marks: BTreeMap<String, Value>,
    pub journal: SessionRecord,
    pub input: UserInput,
    pub limit: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PodUpdate {
    pub journal: SessionRecord,
    /// All that this pod has spent, by model.
    pub usage: BTreeMap<String, Usage>,
    pub doing: String,
    pub notices: Vec<String>,
    /// The files that this many of the pod's scans found changed have been sent.
    #[serde(default)]
    pub scans: usize,
    pub check: Option<CheckProgress>,
    pub end: Option<PodEnd>,
}

/// How far the check has got. Its command is never taken from a pod.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CheckProgress {
    pub retries: u32,
    pub is_owed: bool,
    pub has_answered: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PodEnd {
    pub summary: AssignmentSummary,
    /// The session could not open, for a cause that its settings or the Secret have.
    pub is_misconfigured: bool,
}

pub fn encode(message: &impl Serialize, content: &[u8]) -> Result<Vec<u8>> {
    framed(&serde_json::to_vec(message)?, content)
}

pub fn framed(json: &[u8], content: &[u8]) -> Result<Vec<u8>> {
    ensure!(
        json.len() as u64 <= MAX_MESSAGE_BYTES,
        "the conversation is over {}; start the session over with --fresh",
        text::size(MAX_MESSAGE_BYTES)
    );
    let lengths = [json, content].map(|part| (part.len() as u32).to_be_bytes());
    Ok([lengths.as_flattened(), json, content].concat())
}

/// A connection that breaks gives an `io::Error`, and what cannot be a frame any other.
pub async fn read<T: DeserializeOwned>(
    from: &mut (impl AsyncRead + Unpin),
) -> Result<(T, Vec<u8>)> {
    let lengths = [from.read_u32().await?, from.read_u32().await?].map(u64::from);
    ensure!(
        lengths[0] <= MAX_MESSAGE_BYTES && lengths[1] <= MAX_FILE_BYTES,
        "a frame is too large"
    );
    let mut parts = [Vec::new(), Vec::new()];
    for (part, length) in parts.iter_mut().zip(lengths) {
        if (&mut *from).take(length).read_to_end(part).await? as u64 != length {
            return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
        }
    }
    let [json, content] = parts;
    Ok((serde_json::from_slice(&json).context("a frame cannot be read")?, content))
}
