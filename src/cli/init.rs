//! `clyde init`

use anyhow::Result;

use crate::config::{self, Paths, SettingsScope};
use crate::frontend::output;

#[derive(clap::Args)]
pub struct InitArgs {
    /// Write the file that the team shares through git, instead of your local one
    #[arg(long)]
    global: bool,
}

pub async fn run(args: InitArgs, paths: Paths) -> Result<()> {
    let scope = if args.global { SettingsScope::Project } else { SettingsScope::Local };
    let (file, is_new) = config::start_file(&paths, scope)?;
    let private = [".clyde/settings.local.*", ".clyde/plans/", ".clyde/code-map/"];
    paths.project.exclude_from_git(&private)?;
    let file = paths.shown(&file);
    output::say(match (is_new, args.global) {
        (false, _) => format!("{file} is there already, and was left as it is."),
        (true, true) => format!("Wrote {file}. Commit it to share it."),
        (true, false) => format!("Wrote {file}, which is yours alone."),
    });
    Ok(())
}
