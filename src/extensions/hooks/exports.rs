//! `CLAUDE_ENV_FILE`, in which SessionStart hooks set variables for the model's commands.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::transcript;
use crate::process::{ChildEnv, Command};

pub const VARIABLE: &str = "CLAUDE_ENV_FILE";
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

/// Files to reuse. They are never closed, because a process that a hook left running may still
/// write to the path, which would then lead to whichever file got the descriptor next.
static SPARE: Mutex<Vec<&'static File>> = Mutex::new(Vec::new());

/// The file has no name on disk, since hooks put secrets in it.
pub struct EnvFile(&'static File);

impl EnvFile {
    pub fn new() -> io::Result<Self> {
        let spare = SPARE.lock().pop();
        let file =
            spare.map_or_else(|| tempfile::tempfile().map(|it| &*Box::leak(it.into())), Ok)?;
        file.set_len(0).map(|()| Self(file))
    }

    pub fn path(&self) -> String {
        transcript::path_of(Some(self.0))
    }

    /// The file is shell code, such as `export PATH="$PATH:./bin"`, so bash works out what it sets.
    pub async fn read(&self, folder: &Path, env: &ChildEnv) -> Result<BTreeMap<String, String>> {
        if self.0.metadata()?.len() == 0 {
            return Ok(BTreeMap::new());
        }
        let list = r#"for _name in $(compgen -e); do printf '%s\0' "$_name=${!_name}"; done"#;
        let script = format!(
            r#"{list}; printf '\0'; set -a; "$BASH" -n "$1" || exit; . "$1" >&2; set +a; {list}"#
        );
        let command = Command::shell(&script, folder, env).args(["bash", &self.path()]);
        let ran = command.capture(b"", TIMEOUT).await?;
        let (before, after) = ran.stdout.split_once("\0\0").unwrap_or_default();
        ensure!(!after.is_empty(), "it did not run to its end: {}", ran.stderr.trim());
        let before: HashSet<_> = before.split('\0').collect();
        let new = after.split('\0').filter(|pair| !before.contains(pair));
        let new = new.filter_map(|pair| pair.split_once('=')).filter(|(name, _)| *name != "PWD");
        Ok(new.map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Drop for EnvFile {
    fn drop(&mut self) {
        SPARE.lock().push(self.0);
    }
}
