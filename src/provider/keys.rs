//! API keys: from a command, the environment, or the file that `clyde login` writes.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::table::Provider;
use crate::config::Paths;
use crate::process::{ChildEnv, Command};
use crate::text;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Command,
    Variable(String),
    Stored,
}

#[derive(Clone)]
pub struct ApiKey {
    pub source: KeySource,
    /// Empty for a command that has yet to run.
    pub secret: String,
}

/// A key is for the address at which it was checked, and is sent to no other.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredKey {
    pub key: String,
    pub base_url: String,
}

pub fn key_file(paths: &Paths) -> PathBuf {
    paths.clyde_home.join("credentials.json")
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command => f.write_str("apiKeyCommand"),
            Self::Variable(name) => f.write_str(name),
            Self::Stored => f.write_str("`clyde login`"),
        }
    }
}

pub fn is_plausible(key: &str) -> bool {
    (1..=16_384).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic())
}

pub async fn run_key_command(provider: &Provider, cwd: &std::path::Path) -> Result<String> {
    let script = provider.settings.api_key_command.as_deref().unwrap_or_default();
    let setting = format!("providers.{}.apiKeyCommand", provider.name);
    let command = Command::shell(script, cwd, &ChildEnv::default());
    let ran = command
        .capture(&[], COMMAND_TIMEOUT)
        .await
        .with_context(|| format!("cannot run {setting}"))?;
    let key = ran.stdout.trim();
    match ran.code {
        Some(0) if is_plausible(key) => Ok(key.into()),
        Some(0) => bail!("{setting} must print one key and nothing else"),
        _ if ran.timed_out => bail!("{setting} gave no key in {} s", COMMAND_TIMEOUT.as_secs()),
        _ => bail!("{setting} failed: {}", text::one_line(&ran.stderr, 300)),
    }
}
