//! Finding Claude Code's sessions, to import them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::bundle::{ForeignSession, SessionExport};
use super::transcript_lines::each_line;
use crate::config::Paths;
use crate::conversation::Role;
use crate::engines::claude::transcript::{ClaudeRecord, entries};
use crate::store::{Entry, LoggedEntry, SessionRecord, checked_name};
use crate::workspace::Project;

/// A longer folder name is cut here, and ends in a hash.
const MAX_SLUG: usize = 200;

pub struct ClaudeTranscript {
    pub record: SessionRecord,
    /// The name that the user gave it, else one made from its title or first words.
    name: String,
    /// A remark on the lines that could not be read.
    pub damage: Option<String>,
}

pub fn projects_folder(paths: &Paths) -> PathBuf {
    paths.claude_home().join("projects")
}

/// This project's sessions, each after the one that it was forked from.
pub(super) fn sessions(paths: &Paths) -> Result<impl Iterator<Item = Result<ForeignSession>>> {
    let mut files = transcripts(paths)?;
    let parents: HashMap<_, _> =
        files.iter().filter_map(|it| Some((id_of(it), parent_of(it)?))).collect();
    files.sort_by_cached_key(|file| {
        std::iter::successors(Some(&id_of(file)), |id| parents.get(*id))
            .take(parents.len() + 1)
            .count()
    });
    let read_one = move |file: PathBuf| {
        let ClaudeTranscript { record, name, damage } = match read(&file) {
            Ok(transcript) if !transcript.record.entries.iter().any(is_conversation) => {
                return None;
            }
            Ok(transcript) => transcript,
            Err(error) => return Some(Err(error)),
        };
        let bundle =
            SessionExport { name, journal: record, interactive: true, ..SessionExport::default() };
        let source = id_of(&file);
        let (parent, remarks) = (parents.get(&source).cloned(), Vec::from_iter(damage));
        Some(Ok(ForeignSession { parent, source, bundle, remarks }))
    };
    Ok(files.into_iter().filter_map(read_one))
}

/// A fork starts with a copy of its parent's lines, of which the latest still name that session.
fn parent_of(file: &Path) -> Option<String> {
    let (own, mut parent) = (id_of(file), None);
    let session = |line: ClaudeRecord| {
        line.forked_from["sessionId"].as_str().map(String::from).or(line.request_session_id)
    };
    let read = each_line(file, |line| {
        if line.contains("requestSessionId") || line.contains("forkedFrom") {
            let named = ClaudeRecord::parse(line).and_then(session).filter(|id| *id != own);
            parent = named.or(parent.take());
        }
        true
    });
    read.ok().and(parent)
}

/// Claude Code also keeps the sessions in which only a command such as `/login` was run.
pub(super) fn is_conversation(logged: &LoggedEntry) -> bool {
    match &logged.entry {
        Entry::Message(message) => message.is_request() || message.role == Role::Assistant,
        entry => matches!(entry, Entry::Compaction { .. }),
    }
}

pub fn id_of(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into()
}

/// The transcripts of the sessions that were begun anywhere in the project.
pub fn transcripts(paths: &Paths) -> Result<Vec<PathBuf>> {
    let project = &paths.project.main;
    let slug = Paths::claude_slug(project);
    let mut files = Vec::new();
    for folder in children(&projects_folder(paths))? {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if !name.starts_with(&slug[..slug.len().min(MAX_SLUG)]) {
            continue;
        }
        // Many paths have one slug, so the folder that a session names decides.
        let belongs = |file: &PathBuf| match working_folder(file) {
            Some(cwd) if name != slug || Paths::claude_slug(&cwd) == slug => {
                cwd == *project
                    || Project::around(&cwd, &paths.home, &paths.worktrees).main == *project
            }
            _ => name == slug,
        };
        files.extend(
            children(&folder)?.into_iter().filter(|file| is_transcript(file) && belongs(file)),
        );
    }
    Ok(files)
}

pub fn is_transcript(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "jsonl") && file.is_file()
}

/// A folder's entries, sorted. A path that is no folder has none.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

fn working_folder(file: &Path) -> Option<PathBuf> {
    let start = BufReader::new(File::open(file).ok()?.take(16 << 20));
    start.lines().map_while(Result::ok).find_map(|line| ClaudeRecord::parse(&line)?.cwd)
}

pub fn read(file: &Path) -> Result<ClaudeTranscript> {
    let (mut lines, mut has_record) = (Vec::new(), false);
    let damage = each_line(file, |line| {
        let Some(record) = ClaudeRecord::parse(line) else { return false };
        has_record = true;
        lines.extend((record.is_sidechain != Some(true)).then_some(record));
        true
    })?;
    ensure!(has_record || damage.is_none(), "{} is not a transcript", file.display());

    let entries = entries(&lines);
    let (created, last_used) = (entries.first().map(|it| it.at), entries.last().map(|it| it.at));
    let latest = |title: fn(&ClaudeRecord) -> &Option<String>| {
        lines.iter().rev().find_map(|line| title(line).clone())
    };
    let first_request =
        entries.iter().filter_map(|it| it.entry.message()).find(|it| it.is_request());
    let made = latest(|line| &line.ai_title).or(first_request.map(|request| request.text()));
    let given = latest(|line| &line.custom_title).filter(|name| checked_name(name).is_ok());
    let name = given.unwrap_or_else(|| name_from(&made.unwrap_or_default(), "claude"));
    Ok(ClaudeTranscript {
        name,
        damage,
        record: SessionRecord { created, last_used, entries, ..SessionRecord::default() },
    })
}

pub(super) fn name_from(title: &str, or_else: &str) -> String {
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let name: String =
        words.take(5).collect::<Vec<_>>().join("-").to_lowercase().chars().take(40).collect();
    if name.is_empty() { or_else.into() } else { name }
}
