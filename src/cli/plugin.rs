//! `clyde plugin`

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::skills::SkillsListFlags;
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
    List(SkillsListFlags),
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
    let policy = || SkillsListFlags::default().settings(&paths).map(|(_, policy)| policy);
    match args.action.unwrap_or(PluginAction::List(SkillsListFlags::default())) {
        PluginAction::Install { source, yes } => install(&paths, &policy()?, &source, yes),
        PluginAction::List(view) => list(&paths, &view),
        PluginAction::Enable { name } => switch(&paths, &name, true),
        PluginAction::Disable { name } => switch(&paths, &name, false),
        PluginAction::Remove { name } => {
            library::remove(&paths, &name).map(|()| output::say(format!("Removed {name}.")))
        }
        PluginAction::Import { yes, json } => import(&paths, &policy()?, yes, json),
    }
}

fn list(paths: &Paths, view: &SkillsListFlags) -> Result<()> {
    let plugins = view.installed(paths)?.plugins;
    plugins.iter().flat_map(Plugin::faults).for_each(output::say);
    if !view.json {
        let listings = plugins.iter().map(|plugin| &plugin.listing).collect();
        return view.show(
            listings,
            "No plugins. `clyde plugin install` and `clyde plugin import` add them.",
        );
    }
    let (_, policy) = view.settings(paths)?;
    let row = |plugin: &Plugin| {
        let mut row = json!(plugin.listing);
        row["version"] = json!(plugin.version);
        row["contents"] = contents_json(plugin, paths, &policy);
        row
    };
    output::json(&plugins.iter().map(row).collect::<Vec<_>>())
}

fn contents_json(plugin: &Plugin, paths: &Paths, policy: &Policy) -> Value {
    let contents = plugin.contents(paths, policy).into_iter();
    contents.map(|(kind, names)| (kind.into(), names.into())).collect::<Map<_, _>>().into()
}

fn switch(paths: &Paths, name: &str, enabled: bool) -> Result<()> {
    let root = library::locate(paths, name)?;
    library::set_enabled(paths, name, enabled)?;
    output::say(format!("{name} is {}.", if enabled { "enabled" } else { "disabled" }));
    if enabled {
        ScannedFiles::at(&root)
            .scan()
            .status(paths)
            .warning("plugin", name)
            .into_iter()
            .for_each(output::say);
    }
    Ok(())
}

/// Shows what a plugin holds and what the scanner makes of it.
fn present(plugin: &Plugin, paths: &Paths, policy: &Policy) -> Result<ScanVerdict> {
    let contents = plugin.contents(paths, policy);
    let has_market = plugin.root.join(".claude-plugin/marketplace.json").is_file();
    ensure!(
        !(contents.is_empty() && has_market),
        "it is a marketplace; name one plugin's folder in it, as in URL#plugins/NAME"
    );
    plugin.faults().for_each(output::say);
    ensure!(
        !contents.is_empty(),
        "it has no skills, commands, agents, hooks, MCP servers or Python tools"
    );
    let version = plugin.version.as_deref().unwrap_or_default();
    let mut lines =
        vec![format!("{} {version}  {}", plugin.listing.name, plugin.listing.description)];
    for (kind, names) in contents {
        lines.push(format!(
            "  {kind}: {}",
            names.join(if kind == "hooks" { "\n    " } else { ", " })
        ));
    }
    lines.extend(plugin.programs.skipped.iter().map(|skipped| format!("  skipped: {skipped}")));
    let scan = ScannedFiles::at(&plugin.root).scan();
    lines.push(format!("  scan: {}", scan.verdict().name()));
    lines.extend(scan.findings.iter().map(|finding| format!("    {finding}")));
    output::say(lines.join("\n"));
    Ok(scan.verdict())
}

fn keep(staged: StagedPlugin, paths: &Paths, enabled: bool) -> Result<()> {
    let name = staged.plugin.listing.name.clone();
    staged.install(paths, false)?;
    if enabled {
        return switch(paths, &name, true);
    }
    output::say(format!("Installed {name}, disabled. `clyde plugin enable {name}` turns it on."));
    Ok(())
}

fn install(paths: &Paths, policy: &Policy, source: &str, yes: bool) -> Result<()> {
    let staged = StagedPlugin::fetch(paths, source)?;
    present(&staged.plugin, paths, policy)
        .map_err(|error| usage(format!("cannot install {source}: {error}")))?;
    let name = &staged.plugin.listing.name;
    let verb = if library::locate(paths, name).is_ok() { "Replace" } else { "Install" };
    if !yes
        && !output::confirm(&format!("{verb} and enable {name}?"), "--yes to install it disabled")?
    {
        output::say("Nothing was installed.");
        return Ok(());
    }
    keep(staged, paths, !yes)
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
        let offered =
            StagedPlugin::copy(paths, &foreign.folder, &foreign.name).and_then(|staged| {
                ensure!(
                    library::locate(paths, &staged.plugin.listing.name).is_err(),
                    "it is installed already"
                );
                Ok((present(&staged.plugin, paths, policy)?, staged))
            });
        match offered {
            Err(error) => output::say(format!("  skipped: {error:#}")),
            Ok((_, staged)) if yes => keep(staged, paths, false)?,
            Ok(_) if !output::can_ask() => unasked = true,
            Ok((verdict, staged)) => {
                let question = format!("Copy and enable {}?", staged.plugin.listing.name);
                let likely = foreign.is_enabled && verdict != ScanVerdict::Held;
                if output::yes_or_no(&question, likely)? {
                    keep(staged, paths, true)?;
                }
            }
        }
    }
    if unasked {
        return Err(usage("there is no terminal to ask on; pass --yes to copy them disabled"));
    }
    Ok(())
}
