//! `clyde mcp`

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::flags::with_profile;
use crate::config::{self, Config, Paths, SettingsScope};
use crate::error::usage;
use crate::extensions::mcp::{self, ServerReport, Transport};
use crate::frontend::output;
use crate::launch::{check_servers, mcp_servers};
use crate::spec::{McpServer, Selection, SessionSpec};
use crate::text;

#[derive(clap::Args)]
pub struct McpArgs {
    #[command(subcommand)]
    action: Option<McpAction>,
}

#[derive(clap::Subcommand)]
enum McpAction {
    /// Connect to each server, and list it with its origin and state
    List {
        /// As this profile has them
        #[arg(long, value_name = "NAME")]
        profile: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add a server: `add NAME URL`, or `add NAME -- COMMAND [ARGS]`
    Add(McpAddArgs),
    /// Add a server whose entry is given as JSON
    AddJson {
        name: String,
        entry: String,
        /// The settings to add it to
        #[arg(short, long, default_value = "user")]
        scope: SettingsScope,
    },
    /// Remove a server from your settings
    Remove {
        name: String,
        /// The settings to remove it from, where several have it
        #[arg(short, long)]
        scope: Option<SettingsScope>,
    },
    /// Copy your servers from Claude Code, Cursor, Gemini CLI, Codex and Copilot CLI
    Import {
        /// Copy them without asking
        #[arg(short, long)]
        yes: bool,
        /// Show them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Sign in to a server in your browser
    Login { name: String },
    /// Forget a server's tokens
    Logout { name: String },
}

#[derive(clap::Args)]
struct McpAddArgs {
    name: String,
    /// A URL, or a command and its arguments
    #[arg(required = true)]
    target: Vec<String>,
    /// Unset, a URL is tried as http and then as sse
    #[arg(short, long, value_parser = ["stdio", "http", "sse"])]
    transport: Option<String>,
    /// A variable for a local server
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for a remote server
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The settings to add it to
    #[arg(short, long, default_value = "user")]
    scope: SettingsScope,
}

pub async fn run(args: McpArgs, paths: Paths) -> Result<()> {
    match args.action.unwrap_or(McpAction::List { profile: None, json: false }) {
        McpAction::List { profile, json } => list(&paths, profile, json).await,
        McpAction::Add(addition) => add(&paths, addition),
        McpAction::AddJson { name, entry, scope } => {
            // The cause could quote a secret.
            let entry = serde_json::from_str::<McpServer>(&entry).ok();
            let entry = entry.filter(|it| !mcp::target(it).is_empty());
            add_entry(
                &paths,
                scope,
                &name,
                &entry.ok_or_else(|| usage("give a JSON object with a `command` or a `url`"))?,
            )
        }
        McpAction::Remove { name, scope } => remove(&paths, &name, scope),
        McpAction::Import { yes, json } => import(&paths, yes, json),
        McpAction::Login { name } => {
            let servers = mcp_servers(&paths, &only(&paths, &name)?, true);
            servers.login(&name, &|page| output::say(format_args!("Sign in at {page}"))).await?;
            output::say(format_args!("Signed in to {name}."));
            let reports = servers.reports().into_iter().filter(|report| report.name == name);
            reports
                .filter_map(|report| report.detail)
                .for_each(|it| output::say(format_args!("It is still not connected: {it}")));
            Ok(())
        }
        McpAction::Logout { name } => {
            output::say(mcp_servers(&paths, &only(&paths, &name)?, false).logout(&name)?);
            Ok(())
        }
    }
}

/// The settings in force, with every other server left out.
fn only(paths: &Paths, name: &str) -> Result<SessionSpec> {
    let mut spec = Config::load(paths, false)?.base()?;
    spec.settings.mcp = Selection(Some(vec![name.into()]));
    Ok(spec)
}

async fn list(paths: &Paths, profile: Option<String>, as_json: bool) -> Result<()> {
    let resolved = with_profile(paths, profile.as_deref())?;
    resolved.warnings.iter().for_each(output::say);
    let reports = check_servers(paths, &resolved.spec).await;
    let waiting = resolved.untrusted.iter().filter(|item| item.kind == "MCP server").count();
    if waiting > 0 {
        output::say(format_args!(
            "Not started until `clyde trust`: {}.",
            text::count(waiting, "server")
        ));
    } else if reports.is_empty() {
        output::say(
            "No MCP servers. `clyde mcp add` adds one, and `clyde mcp import` copies other agents'.",
        );
    }
    match as_json {
        true => output::json(&reports),
        false if reports.is_empty() => Ok(()),
        false => output::report(ServerReport::table(&reports)),
    }
}

fn add(paths: &Paths, addition: McpAddArgs) -> Result<()> {
    let McpAddArgs { name, target, transport, env, header, scope } = addition;
    let is_url = |word: &String| word.starts_with("http://") || word.starts_with("https://");
    let is_remote =
        transport.as_deref().map_or(target.first().is_some_and(is_url), |it| it != "stdio");
    let mut entry = McpServer {
        env: pairs(&env, '=', "--env takes NAME=VALUE")?,
        headers: pairs(&header, ':', "--header takes 'NAME: VALUE'")?,
        transport: transport.filter(|_| is_remote),
        ..McpServer::default()
    };
    let mut words = target.into_iter();
    *(if is_remote { &mut entry.url } else { &mut entry.command }) = words.next();
    entry.args = words.collect();
    if is_remote && !(entry.args.is_empty() && entry.env.is_empty()) {
        return Err(usage("a remote server takes one URL and headers, but no arguments or --env"));
    } else if !is_remote && !entry.headers.is_empty() {
        return Err(usage("--header is for a remote server; a local one takes --env"));
    } else if entry.url.as_ref().is_some_and(|url| !is_url(url) && !url.starts_with("${")) {
        return Err(usage("the URL must start with http:// or https://"));
    }
    add_entry(paths, scope, &name, &entry)
}

fn add_entry(paths: &Paths, scope: SettingsScope, name: &str, entry: &McpServer) -> Result<()> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(usage("a server's name has only letters, digits, `-` and `_`"));
    }
    if let Some(file) = config::files_with(paths, scope, &["mcpServers", name])?.first() {
        let file = paths.shown(file);
        return Err(usage(format!(
            "{file} has a server {name} already; `clyde mcp remove {name}` first"
        )));
    }
    let file = save(paths, scope, name, entry)?;
    output::say(format_args!("Added {name} to {file}. `clyde mcp list` tries it."));
    Ok(())
}

/// The message never repeats the argument, which may hold a secret.
fn pairs(written: &[String], separator: char, form: &str) -> Result<BTreeMap<String, String>> {
    let pair = |text: &String| {
        let (name, value) =
            text.split_once(separator).filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().to_owned(), value.trim_start().to_owned()))
    };
    written.iter().map(pair).collect::<Option<_>>().ok_or_else(|| usage(form))
}

/// Writes the entry and returns its file. The user has just given it, so it needs no second yes.
fn save(paths: &Paths, scope: SettingsScope, name: &str, entry: &McpServer) -> Result<String> {
    let (mut written, unset) = (json!(entry), json!(McpServer::default()));
    if let Value::Object(keys) = &mut written {
        keys.retain(|key, value| unset[key.as_str()] != *value);
    }
    let before = Config::load(paths, false)?.trust_items();
    let file = config::edit(paths, scope, &["mcpServers", name], Some(written))?;
    if scope != SettingsScope::User {
        let mut added = Config::load(paths, false)?.trust_items();
        added.retain(|item| {
            item.file == file && item.kind == "MCP server" && !before.contains(item)
        });
        config::trust(paths, &added)?;
    }
    Ok(paths.shown(&file))
}

fn remove(paths: &Paths, name: &str, layer: Option<SettingsScope>) -> Result<()> {
    let key = ["mcpServers", name];
    let mut holders = Vec::new();
    for layer in layer.map_or(SettingsScope::ALL.into(), |layer| vec![layer]) {
        if !config::files_with(paths, layer, &key)?.is_empty() {
            holders.push(layer);
        }
    }
    let &[layer] = holders.as_slice() else {
        return Err(usage(match holders.is_empty() {
            true => format!(
                "your settings have no server {name}; `clyde mcp list` shows where each is from"
            ),
            false => format!("several layers have a server {name}; choose one with --scope"),
        }));
    };
    // The server's tokens could not be found by its name afterwards. A local server has none.
    if let Ok(spec) = only(paths, name) {
        let _ = mcp_servers(paths, &spec, false).logout(name);
    }
    let file = config::edit(paths, layer, &key, None)?;
    output::say(format_args!("Removed {name} from {}.", paths.shown(&file)));
    Ok(())
}

/// Shows other agents' servers, without the values of variables or headers, and copies them.
fn import(paths: &Paths, yes: bool, as_json: bool) -> Result<()> {
    let have = Config::load(paths, false)?.base()?.settings.mcp_servers;
    let (found, warnings) = mcp::import::find(paths, &have);
    warnings.iter().for_each(output::say);
    let names = |found: &mcp::import::ForeignServer| -> Vec<String> {
        found.entry.env.keys().chain(found.entry.headers.keys()).cloned().collect()
    };
    if as_json {
        let shown = found.iter().map(|it| {
            let (transport, target) = (Transport::of(&it.entry).ok(), mcp::target(&it.entry));
            json!({"name": it.name, "from": it.file, "transport": transport, "target": target, "sets": names(it)})
        });
        output::json(&shown.collect::<Vec<_>>())?;
    } else if !found.is_empty() {
        let rows = found.iter().map(|it| {
            let (from, target) = (paths.shown(&it.file), mcp::target(&it.entry));
            vec![it.name.clone(), from, target, names(it).join(", ")]
        });
        output::report(text::table(&["NAME", "FROM", "TARGET", "SETS"], rows))?;
    }
    if found.is_empty() {
        output::say("Other agents' settings have no MCP servers that clyde lacks.");
        return Ok(());
    }
    let servers = text::count(found.len(), "MCP server");
    if yes || output::confirm(&format!("Copy {servers}, to start with each session?"), "--yes")? {
        for server in &found {
            save(paths, server.scope, &server.name, &server.entry)?;
        }
        output::say(format_args!("Copied {servers}."));
    }
    Ok(())
}
