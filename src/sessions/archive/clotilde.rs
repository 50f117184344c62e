//! Reading what clotilde keeps in `.claude/clotilde/`. Its transcripts are Claude Code's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::bundle::{ForeignSession, SessionExport};
use super::claude;
use super::import::Importer;
use crate::config::{self, Config, Paths, SettingsScope};
use crate::files::{self, Readers};
use crate::store::{Entry, EntryId, LoggedEntry, SessionRecord};
use crate::{env, front_matter, text};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClotildeMetadata {
    name: String,
    session_id: String,
    /// The transcripts from before each `/clear`, oldest first.
    previous_session_ids: Vec<String>,
    transcript_path: Option<PathBuf>,
    parent_session: Option<String>,
    context: String,
    system_prompt_mode: String,
    is_incognito: bool,
    created: Option<Timestamp>,
    last_accessed: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClotildeProfiles {
    profiles: BTreeMap<String, Map<String, Value>>,
}

/// The nearest `.claude` in the project that clotilde has used.
fn claude_folder(paths: &Paths) -> PathBuf {
    let root = &paths.project.root;
    let mut around = paths.upwards(&paths.cwd);
    around.find(|folder| folder.join(".claude/clotilde").is_dir()).unwrap_or(root).join(".claude")
}

fn folder(paths: &Paths) -> PathBuf {
    claude_folder(paths).join("clotilde")
}

/// A checkout could make any of these a link to one of the user's secrets.
fn read(paths: &Paths, file: &Path) -> Result<Option<String>> {
    let is_inside = files::resolve(file).starts_with(claude_folder(paths));
    ensure!(is_inside, "{} leads out of the project's .claude folder; copy it in", file.display());
    Ok(text::read_optional(file)?.filter(|text| !text.trim().is_empty()))
}

fn read_json<T: DeserializeOwned + Default>(paths: &Paths, file: &Path) -> Result<T> {
    parse(read(paths, file)?, file)
}

fn parse<T: DeserializeOwned + Default>(json: Option<String>, file: &Path) -> Result<T> {
    let parsed = json.map(|json| serde_json::from_str(&json)).transpose();
    Ok(parsed.with_context(|| format!("cannot read {}", file.display()))?.unwrap_or_default())
}

/// Oldest first, so that each comes after its parent.
pub fn sessions(paths: &Paths) -> Result<impl Iterator<Item = Result<ForeignSession>>> {
    let root = folder(paths);
    ensure!(
        root.is_dir(),
        "there is no {}; run this in a project where clotilde was used",
        root.display()
    );
    let transcripts = claude::transcripts(paths)?;
    let described = |folder: PathBuf| {
        Ok((read_json::<ClotildeMetadata>(paths, &folder.join("metadata.json"))?, folder))
    };
    let folders = claude::children(&root.join("sessions"))?.into_iter();
    let mut found: Vec<Result<_>> =
        folders.filter(|folder| folder.join("metadata.json").exists()).map(described).collect();
    found.retain(|one| !one.as_ref().is_ok_and(|(metadata, _)| metadata.is_incognito));
    found.sort_by_key(|one| {
        one.as_ref().ok().map(|(metadata, _)| (metadata.created, metadata.parent_session.is_some()))
    });
    Ok(found.into_iter().map(move |one| {
        one.and_then(|(metadata, folder)| session(paths, &transcripts, metadata, &folder))
    }))
}

fn session(
    paths: &Paths,
    transcripts: &[PathBuf],
    metadata: ClotildeMetadata,
    folder: &Path,
) -> Result<ForeignSession> {
    let (journal, remarks) = journal(transcripts, &metadata)?;
    let mut settings = respelled(read_json(paths, &folder.join("settings.json"))?);
    if let Some(prompt) = read(paths, &folder.join("system-prompt.md"))? {
        let replaces = metadata.system_prompt_mode == "replace";
        let key = if replaces { "replaceSystemPrompt" } else { "appendSystemPrompt" };
        settings.insert(key.into(), prompt.into());
    }
    if !metadata.context.is_empty() {
        settings.insert("context".into(), vec![metadata.context].into());
    }
    // A style that was given inline lies in a file of the session's own.
    if let Some(Value::String(style)) = settings.get_mut("outputStyle")
        && style.starts_with("clotilde/")
        && let Some(text) =
            read(paths, &claude_folder(paths).join(format!("output-styles/{style}.md")))?
    {
        *style = front_matter::parse(&text)?.body;
    }

    let name = if metadata.name.is_empty() {
        folder.file_name().unwrap_or_default().to_string_lossy().into()
    } else {
        metadata.name
    };
    let source = format!("clotilde {name} {}", metadata.session_id);
    let bundle = SessionExport {
        name,
        settings: settings.into(),
        journal,
        interactive: true,
        ..SessionExport::default()
    };
    Ok(ForeignSession { source, parent: metadata.parent_session, bundle, remarks })
}

/// Where clyde's settings differ from Claude Code's, which these are.
fn respelled(mut settings: Map<String, Value>) -> Map<String, Value> {
    if let Some(effort) = settings.remove("effortLevel") {
        settings.insert("effort".into(), effort);
    }
    if let Some(Value::String(model)) = settings.get_mut("model") {
        *model = model.trim_end_matches("[1m]").into();
    }
    settings
}

/// Also returns remarks on what could not be read.
fn journal(
    transcripts: &[PathBuf],
    metadata: &ClotildeMetadata,
) -> Result<(SessionRecord, Vec<String>)> {
    let by_id = |id: &String| transcripts.iter().find(|file| claude::id_of(file) == *id);
    // A session that was never spoken to has no transcript, and Claude Code removes old ones.
    let current = by_id(&metadata.session_id)
        .or(metadata.transcript_path.as_ref().filter(|it| claude::is_transcript(it)));
    let (mut entries, mut remarks) = (Vec::<LoggedEntry>::new(), Vec::new());
    for file in metadata.previous_session_ids.iter().map(by_id).chain([current]) {
        let next = |entries: &[LoggedEntry]| EntryId(entries.len() as i64);
        if let Some(last) = entries.last().filter(|last| last.entry != Entry::Clear) {
            entries.push(LoggedEntry { id: next(&entries), at: last.at, entry: Entry::Clear });
        }
        let Some(file) = file else { continue };
        let (first, transcript) = (next(&entries), claude::read(file)?);
        remarks.extend(transcript.damage);
        for mut logged in transcript.record.entries {
            logged.renumber(|id| EntryId(first.0 + id.0));
            entries.push(logged);
        }
    }
    let record = SessionRecord {
        created: metadata.created.or(entries.first().map(|first| first.at)),
        last_used: metadata.last_accessed.max(entries.last().map(|last| last.at)),
        entries,
        ..SessionRecord::default()
    };
    Ok((record, remarks))
}

/// The user's profiles, with the project's taking the place of any of the same name.
fn profiles(paths: &Paths) -> Result<BTreeMap<String, Map<String, Value>>> {
    let moved = env::get("XDG_CONFIG_HOME");
    let file = moved.map_or(paths.home.join(".config"), PathBuf::from).join("clotilde/config.json");
    let mut profiles = parse::<ClotildeProfiles>(text::read_optional(&file)?, &file)?.profiles;
    profiles
        .extend(read_json::<ClotildeProfiles>(paths, &folder(paths).join("config.json"))?.profiles);
    Ok(profiles)
}

/// Profiles go to the `local` layer, where what gives power waits for trust. Nothing is overwritten.
pub fn import_settings(importer: &mut Importer<'_>) -> Result<()> {
    let paths = importer.paths;
    if let Some(context) = read(paths, &folder(paths).join("context.md"))? {
        let file = paths.project.root.join(".clyde/context.md");
        ensure!(
            files::resolve(&file) == file,
            "{} is a link; add clotilde's context to it by hand",
            file.display()
        );
        files::update(&file, Readers::Unchanged, |old| {
            if old.contains(context.trim()) {
                return Ok(old.into());
            }
            importer.notes.push(format!("Added clotilde's context to {}.", paths.shown(&file)));
            Ok(format!("{}\n\n{}\n", old.trim_end(), context.trim()).trim_start().into())
        })?;
    }

    let before = Config::load(paths, false)?.trust_items();
    for (name, profile) in profiles(paths)? {
        let key = ["profiles", name.as_str()];
        let mut holders = Vec::new();
        for scope in [SettingsScope::Project, SettingsScope::Local] {
            holders.extend(config::files_with(paths, scope, &key)?);
        }
        let profile = Some(respelled(profile).into());
        importer.notes.push(match holders.first() {
            Some(file) => format!("Kept the profile {name} that {} has.", paths.shown(file)),
            None => match config::edit(paths, SettingsScope::Local, &key, profile) {
                Ok(file) => format!("Added the profile {name} to {}.", paths.shown(&file)),
                Err(error) => format!("Skipped the profile {name}: {error:#}"),
            },
        });
    }
    paths.project.exclude_from_git(&[".clyde/settings.local.*"])?;

    let config = Config::load(paths, false)?;
    let mut items = config.trust_items();
    items.retain(|item| !before.contains(item) && !config.is_trusted(item));
    let powers: Vec<_> =
        items.iter().map(|item| format!("{}: {}", item.kind, item.content)).collect();
    if !powers.is_empty() && (importer.consent)("clotilde's profiles", &powers)? {
        config::trust(paths, &items)?;
    }
    Ok(())
}
