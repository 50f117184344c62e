//! What a call would do, as the policy is told it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::Paths;

/// Tools that change nothing and name no file.
const HARMLESS_TOOLS: &str = "todowrite askuserquestion toolsearch taskoutput taskstop \
    enterplanmode exitplanmode map data agent task skill";

/// Something that a call would do. Paths are absolute, with symlinks not yet resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Touch {
    Read(PathBuf),
    /// Lists or searches below a folder, leaving out what the policy hides.
    Search(PathBuf),
    Write(PathBuf),
    Shell {
        command: String,
        cwd: PathBuf,
        unconfined: bool,
    },
    Fetch(String),
    /// Sends a query to a search engine.
    WebSearch,
    /// A connection that a running command is making.
    Connect {
        host: String,
        port: u16,
        /// The host was named or is an ordinary fetch, so it needs no yes. Deny and ask rules still
        /// hold.
        expected: bool,
    },
    /// A resolved path that a running command has come to.
    Midway(PathBuf, MidwayUse),
    /// A running command would signal this process, which clyde did not start.
    Signal(String),
    /// Changes something that clyde cannot see into, as an MCP tool or a saved note does.
    Effect,
}

impl Touch {
    /// What a call that is not being run would touch, going by its tool's name. A command starts
    /// in `shell_folder`.
    pub fn of_call(tool: &str, input: &Value, paths: &Paths, shell_folder: &Path) -> Option<Self> {
        let text = |fields: &[&str]| fields.iter().find_map(|field| input[field].as_str());
        let path = |fields, base| paths.absolute(text(fields).unwrap_or_default().as_ref(), base);
        let file = || path(&["file_path", "notebook_path", "path"], &paths.cwd);
        Some(match tool.to_ascii_lowercase().as_str() {
            "bash" => Self::Shell {
                command: text(&["command"])?.into(),
                cwd: path(&["cwd"], shell_folder),
                unconfined: input["dangerouslyDisableSandbox"] == true,
            },
            "read" => Self::Read(file()),
            "grep" | "glob" => Self::Search(file()),
            "edit" | "write" | "multiedit" | "notebookedit" => Self::Write(file()),
            "webfetch" => match text(&["url"])? {
                url if url.contains("://") => Self::Fetch(url.into()),
                url => Self::Fetch(format!("https://{}", url.trim_start_matches("domain:"))),
            },
            other if super::word::listed(HARMLESS_TOOLS, other) => return None,
            _ => Self::Effect,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MidwayUse {
    Read,
    /// Reads a secret that is not its own.
    Secret,
    Write,
    /// Writes what the sandbox protects in a writable folder.
    Setting,
    /// Rewrites the history in this git folder as if it were text.
    History,
    /// Removes files in this folder, which no checkpoint holds.
    Loss,
}
