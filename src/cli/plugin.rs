//! `clyde plugin`

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::skills::ListFlags;
use crate::config::Paths;
use crate::error::usage;
use crate::extensions::plugins::library::{self, StagedPlugin};
use crate::extensions::plugins::{Plugin, import};
use crate::extensions::scanner::{ScanVerdict, ScannedFiles};
use crate::frontend::output;
use crate::policy::Policy;

#[derive(clap::Args)]
pub struct PluginArgs {
    #[command(subcommand)]
    action: Option<PluginAction>,
}

#[derive(clap::Subcommand)]
enum PluginAction {
    /// Show what a plugin holds, copy it, and enable it after a yes
    Install {
        /// A folder, or a git URL that may end in #FOLDER
        source: String,
        /// Ask nothing, and install it disabled
        #[arg(short, long)]
        yes: bool,
    },
    /// List the installed plugins, each with its state
    List(ListFlags),
    /// Load an installed plugin in sessions from now on
    Enable { name: String },
    /// Keep a plugin, but load nothing of it
    Disable { name: String },
    /// Delete clyde's copy of a plugin
    Remove { name: String },
    /// Copy plugins from Claude Code, Codex and Cursor, each after its own yes
    Import {
        /// Ask nothing, and copy them all disabled
        #[arg(short, long)]
        yes: bool,
        /// Only list them, as JSON
        #[arg(long, conflicts_with = "yes")]
        json: bool,
    },
}

pub async fn run(args: PluginArgs, paths: Paths) -> Result<()> {
    let policy = || ListFlags::default().settings(&paths).map(|(_, policy)| policy);
    match args.action.unwrap_or(PluginAction::List(ListFlags::default())) {
        PluginAction::Install { source, yes } => install(&paths, &policy()?, &source, yes),
        PluginAction::List(flags) => list(&paths, &flags),
        PluginAction::Enable { name } => set_enabled(&paths, &name, true),
        PluginAction::Disable { name } => set_enabled(&paths, &name, false),
        PluginAction::Remove { name } => {
            library::remove(&paths, &name).map(|()| output::say(format!("Removed {name}.")))
        }
        PluginAction::Import { yes, json } => import(&paths, &policy()?, yes, json),
    }
}

fn list(paths: &Paths, flags: &ListFlags) -> Result<()> {
    let plugins = flags.installed(paths)?.plugins;
    plugins.iter().flat_map(Plugin::errors).for_each(output::say);
    if !flags.json {
        let infos = plugins.iter().map(|plugin| &plugin.info).collect();
        let if_none = "No plugins. `clyde plugin install` and `clyde plugin import` add them.";
        return flags.show(infos, if_none);
    }
    let (_, policy) = flags.settings(paths)?;
    let row = |plugin: &Plugin| {
        let mut row = json!(plugin.info);
        row["version"] = json!(plugin.version);
        row["contents"] = contents_json(plugin, paths, &policy);
        row
    };
    output::json(&plugins.iter().map(row).collect::<Vec<_>>())
}

fn contents_json(plugin: &Plugin, paths: &Paths, policy: &Policy) -> Value {
    plugin.contents(paths, policy).into_iter().collect()
}

fn set_enabled(paths: &Paths, name: &str, enabled: bool) -> Result<()> {
    let root = library::locate(paths, name)?;
    library::set_enabled(paths, name, enabled)?;
    output::say(format!("{name} is {}.", if enabled { "enabled" } else { "disabled" }));
    if enabled {
        let status = ScannedFiles::at(&root).scan().status(paths);
        status.warning("plugin", name).into_iter().for_each(output::say);
    }
    Ok(())
}

/// Shows what a plugin holds and what the scanner makes of it.
fn show_contents(plugin: &Plugin, paths: &Paths, policy: &Policy) -> Result<ScanVerdict> {
    let contents = plugin.contents(paths, policy);
    let has_market = plugin.root.join(".claude-plugin/marketplace.json").is_file();
    ensure!(
        !(contents.is_empty() && has_market),
        "it is a marketplace; name one plugin's folder in it, as in URL#plugins/NAME"
    );
    plugin.errors().for_each(output::say);
    ensure!(
        !contents.is_empty(),
        "it has no skills, commands, agents, hooks, MCP servers or Python tools"
    );
    let version = plugin.version.as_deref().unwrap_or_default();
    let mut lines = vec![format!("{} {version}  {}", plugin.info.name, plugin.info.description)];
    for (kind, names) in contents {
        let separator = if kind == "hooks" { "\n    " } else { ", " };
        lines.push(format!("  {kind}: {}", names.join(separator)));
    }
    lines.extend(plugin.programs.skipped.iter().map(|skipped| format!("  skipped: {skipped}")));
    let scan = ScannedFiles::at(&plugin.root).scan();
    lines.push(format!("  scan: {}", scan.verdict().name()));
    lines.extend(scan.findings.iter().map(|finding| format!("    {finding}")));
    output::say(lines.join("\n"));
    Ok(scan.verdict())
}

fn install_staged(staged: StagedPlugin, paths: &Paths, enabled: bool) -> Result<()> {
    let name = staged.plugin.info.name.clone();
    staged.install(paths, false)?;
    if enabled {
        return set_enabled(paths, &name, true);
    }
    output::say(format!("Installed {name}, disabled. `clyde plugin enable {name}` turns it on."));
    Ok(())
}

fn install(paths: &Paths, policy: &Policy, source: &str, yes: bool) -> Result<()> {
    let staged = StagedPlugin::fetch(paths, source)?;
    show_contents(&staged.plugin, paths, policy)
        .map_err(|error| usage(format!("cannot install {source}: {error}")))?;
    let name = &staged.plugin.info.name;
    let verb = if library::locate(paths, name).is_ok() { "Replace" } else { "Install" };
    if !yes
        && !output::confirm(&format!("{verb} and enable {name}?"), "--yes to install it disabled")?
    {
        output::say("Nothing was installed.");
        return Ok(());
    }
    install_staged(staged, paths, !yes)
}

fn import(paths: &Paths, policy: &Policy, yes: bool, as_json: bool) -> Result<()> {
    let found = import::find(paths, |error| output::say(format!("{error:#}")));
    if as_json {
        let row = |it: &import::ForeignPlugin| {
            let plugin = Plugin::read(paths, &it.folder, &it.name);
            json!({
                "name": it.name,
                "agent": it.agent,
                "path": it.folder.to_string_lossy(),
                "enabledThere": it.is_enabled,
                "contents": plugin.as_ref().ok().map(|plugin| contents_json(plugin, paths, policy)),
                "problem": plugin.err().map(|error| format!("{error:#}")),
            })
        };
        return output::json(&found.iter().map(row).collect::<Vec<_>>());
    }
    if found.is_empty() {
        output::say("No plugins were found in Claude Code, Codex or Cursor.");
    }
    let mut unasked = false;
    for foreign in found {
        let off = if foreign.is_enabled { "" } else { ", where it is switched off" };
        output::say(format!("\n{}, from {}{off}", foreign.name, foreign.agent));
        let staged = StagedPlugin::copy(paths, &foreign.folder, &foreign.name).and_then(|staged| {
            let is_new = library::locate(paths, &staged.plugin.info.name).is_err();
            ensure!(is_new, "it is installed already");
            Ok((show_contents(&staged.plugin, paths, policy)?, staged))
        });
        match staged {
            Err(error) => output::say(format!("  skipped: {error:#}")),
            Ok((_, staged)) if yes => install_staged(staged, paths, false)?,
            Ok(_) if !output::can_ask() => unasked = true,
            Ok((verdict, staged)) => {
                let question = format!("Copy and enable {}?", staged.plugin.info.name);
                let likely = foreign.is_enabled && verdict != ScanVerdict::Held;
                if output::yes_or_no(&question, likely)? {
                    install_staged(staged, paths, true)?;
                }
            }
        }
    }
    if unasked {
        return Err(usage("there is no terminal to ask on; pass --yes to copy them disabled"));
    }
    Ok(())
}
