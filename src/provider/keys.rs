//! What proves who is asking: where a key comes from, and the file that `clyde login` writes.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Paths;
use crate::error::usage;
use crate::process::Command;
use crate::{files, text};

const MAX_PRINTED_BYTES: usize = 1 << 20;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// A request must not set out with a token that ends on its way.
const EXPIRY_MARGIN: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Command,
    Variable(String),
    Stored,
    ChatGpt,
    /// Whatever the user is signed in to the provider's cloud with.
    Cloud,
}

#[derive(Clone)]
pub struct ApiKey {
    pub source: KeySource,
    /// `None` where it has yet to be fetched.
    pub credential: Option<Credential>,
}

#[derive(Clone, Default)]
pub struct Credential {
    pub secret: String,
    /// If this is set, the secret signs a request and is not sent.
    pub aws: Option<AwsIdentity>,
    pub expires: Option<Timestamp>,
}

#[derive(Clone)]
pub struct AwsIdentity {
    pub key_id: String,
    pub session_token: Option<String>,
}

/// A key is for the address at which it was checked, and is sent to no other.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredKey {
    pub key: String,
    pub base_url: String,
    /// If this is set, the key is an access token of a ChatGPT plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chatgpt: Option<PlanSignIn>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PlanSignIn {
    pub issuer: String,
    pub client_id: String,
    pub refresh_token: String,
    pub expires: Timestamp,
}

impl Credential {
    pub fn of(secret: String) -> Self {
        Self { secret, ..Self::default() }
    }

    pub fn is_stale(&self) -> bool {
        self.expires.is_some_and(|end| end < Timestamp::now() + EXPIRY_MARGIN)
    }
}

impl StoredKey {
    pub fn credential(&self) -> Credential {
        let expires = self.chatgpt.as_ref().map(|sign_in| sign_in.expires);
        Credential { expires, ..Credential::of(self.key.clone()) }
    }
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Command => "apiKeyCommand",
            Self::Variable(name) => name,
            Self::Stored => "`clyde login`",
            Self::ChatGpt => "your ChatGPT plan",
            Self::Cloud => "your sign-in to its cloud",
        })
    }
}

pub fn key_file(paths: &Paths) -> PathBuf {
    paths.clyde_home.join("credentials.json")
}

pub(super) fn stored_keys(paths: &Paths) -> Result<BTreeMap<String, StoredKey>> {
    files::read_json(&key_file(paths), |error| damaged(paths, &error))
}

pub(super) fn edit_stored_keys(
    paths: &Paths,
    edit: impl FnOnce(&mut BTreeMap<String, StoredKey>),
) -> Result<()> {
    files::update_json(&key_file(paths), |error| damaged(paths, &error), edit)
}

/// The parser's own message could quote a key.
fn damaged(paths: &Paths, error: &serde_json::Error) -> anyhow::Error {
    let (file, line) = (paths.shown(&key_file(paths)), error.line());
    usage(format!("{file} is damaged at line {line}; mend it, or delete it and run `clyde login`"))
}

pub fn is_plausible(key: &str) -> bool {
    (1..=16_384).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic())
}

/// What a command that is known as `name` prints.
pub async fn run_for_credentials(command: Command, name: &str) -> Result<String> {
    if which::which_in(&command.program, command.env.get("PATH"), &command.cwd).is_err() {
        bail!("{} is not on the PATH, so install it", command.program.display());
    }
    let ran = command.capture_up_to(MAX_PRINTED_BYTES, COMMAND_TIMEOUT).await;
    let ran = ran.with_context(|| format!("cannot run {name}"))?;
    match ran.code {
        _ if ran.stdout.len() >= MAX_PRINTED_BYTES => {
            let limit = text::size(MAX_PRINTED_BYTES as u64);
            bail!("{name} printed over {limit}, where it should print only a key")
        }
        Some(0) => Ok(ran.stdout.trim().into()),
        _ if ran.timed_out => bail!("{name} gave no key in {} s", COMMAND_TIMEOUT.as_secs()),
        _ => bail!("{name} failed: {}", text::one_line(&ran.stderr, 200)),
    }
}
