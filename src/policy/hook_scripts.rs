//! The files that hooks run, worked out from their commands when they are first needed.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::{Filesystem, findings, shell};
use crate::config::Paths;
use crate::spec::Hook;

/// Hooks find the project's root in each of these.
pub const PROJECT_VARIABLES: [&str; 4] =
    ["CLYDE_PROJECT_DIR", "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "CURSOR_PROJECT_DIR"];

#[derive(Debug)]
pub struct HookScripts {
    commands: Vec<String>,
    found: OnceLock<Vec<PathBuf>>,
}

impl HookScripts {
    pub fn new(hooks: &[Hook]) -> Self {
        let with_variables = |hook: &Hook| {
            let set = |(name, value): (_, &String)| {
                Some(format!("{name}={}\n", shlex::try_quote(value).ok()?))
            };
            hook.env.iter().filter_map(set).collect::<String>() + &hook.command
        };
        let commands = hooks.iter().map(with_variables).collect();
        Self { commands, found: OnceLock::new() }
    }

    /// Each script's path as the hook writes it, and also with its links resolved.
    pub fn get(&self, paths: &Paths, disk: &dyn Filesystem) -> &[PathBuf] {
        self.found.get_or_init(|| {
            let variables = PROJECT_VARIABLES.map(|name| format!("{name}=$PWD\n")).concat();
            let scripts = self.commands.iter().flat_map(|command| {
                let command = format!("{variables}{command}");
                shell::analyse(&command, &paths.project.root, paths, disk).scripts
            });
            let files = scripts.filter(|path| disk.exists(path) && !disk.is_folder(path));
            findings::distinct(files.flat_map(|path| [disk.resolve(&path), path]))
        })
    }
}
