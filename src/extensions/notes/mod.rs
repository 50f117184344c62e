//! Notes that clyde keeps for the user: plain Markdown bullets, outside every repository.

mod context;
mod history;
mod tool;

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
pub use context::{NotesContext, shown, stale};
pub use history::{NoteEdit, undo_latest};
use serde::{Deserialize, Serialize};
pub use tool::Remember;

use crate::config::Paths;
use crate::files::{self, Readers};
use crate::text;
use crate::tools::ToolContext;

pub const MAX_NOTE_CHARS: usize = 300;
pub const MAX_NOTES: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoteScope {
    #[default]
    User,
    Project,
}

/// One file of notes, oldest first. Its other lines are the user's, and are left as they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotesFile(PathBuf);

impl NoteScope {
    pub const BOTH: [Self; 2] = [Self::User, Self::Project];

    pub fn title(self) -> &'static str {
        match self {
            Self::User => "About the user",
            Self::Project => "About this project",
        }
    }
}

impl NotesFile {
    pub fn of(paths: &Paths, scope: NoteScope) -> Self {
        Self(match scope {
            NoteScope::User => paths.clyde_home.join("memory.md"),
            NoteScope::Project => {
                let project = &paths.project.main;
                let name = project.file_name().unwrap_or_default().to_string_lossy();
                let name: String = name.chars().filter(|c| c.is_alphanumeric()).take(40).collect();
                let id = digest(&project.to_string_lossy());
                paths.clyde_home.join(format!("memory/projects/{name}-{id}.md"))
            }
        })
    }

    /// The file to change, which an incognito session never does.
    pub fn to_write(context: &ToolContext, scope: NoteScope) -> Result<Self> {
        ensure!(!context.incognito, "an incognito session reads notes and never changes them");
        Ok(Self::of(&context.paths, scope))
    }

    pub fn path(&self) -> &std::path::Path {
        &self.0
    }

    pub fn notes(&self) -> Result<Vec<String>> {
        let text = text::read_optional(&self.0)?.unwrap_or_default();
        let lines: Vec<_> = text.lines().map(String::from).collect();
        Ok(notes_in(&lines).into_iter().map(|(note, _)| note).collect())
    }

    /// The note with this number, counted from 1.
    pub fn numbered(&self, number: usize) -> Result<String> {
        let note = self.notes()?.into_iter().nth(number.wrapping_sub(1));
        note.with_context(|| format!("there is no note {number}; /memory lists them"))
    }

    /// Drops one note, adds one, or with both replaces the first by the second.
    pub fn change(&self, old: Option<&str>, new: Option<&str>) -> Result<()> {
        files::update(&self.0, Readers::OwnerOnly, |text| {
            let mut lines: Vec<String> = text.lines().map(String::from).collect();
            let mut at = lines.len();
            if let Some(old) = old {
                let found = notes_in(&lines).into_iter().find(|(note, _)| note == old);
                let (_, span) =
                    found.with_context(|| format!("this note is no longer there: {old}"))?;
                at = span.start;
                lines.drain(span);
            }
            if let Some(new) = new {
                let notes = notes_in(&lines);
                let is_known = notes.iter().any(|(note, _)| note.eq_ignore_ascii_case(new));
                ensure!(!is_known, "that note is saved already");
                ensure!(
                    notes.len() < MAX_NOTES,
                    "{} holds {MAX_NOTES} notes, which is the limit; /forget drops one",
                    self.0.display()
                );
                lines.insert(at, format!("- {new}"));
            }
            Ok(lines.iter().map(|line| format!("{line}\n")).collect())
        })
    }
}

/// The note as it is saved: one line, led by its cue if it is a lesson.
pub fn format_note(text: &str, cue: Option<&str>) -> Result<String> {
    let on_one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut note = on_one_line(text);
    ensure!(!note.is_empty(), "the note is empty");
    if let Some(cue) = cue.map(on_one_line).filter(|cue| !cue.is_empty()) {
        let cue = cue.strip_prefix("When ").or(cue.strip_prefix("when ")).unwrap_or(&cue);
        note = format!("When {}: {note}", cue.trim_end_matches([':', ',']));
    }
    let length = note.chars().count();
    ensure!(
        length <= MAX_NOTE_CHARS,
        "a note has at most {MAX_NOTE_CHARS} characters, and this has {length}"
    );
    Ok(note)
}

/// Each note and its lines: a bullet, and the indented ones that an editor has wrapped it onto.
fn notes_in(lines: &[String]) -> Vec<(String, Range<usize>)> {
    let mut notes: Vec<(String, Range<usize>)> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        if let Some(note) = note_in(line) {
            notes.push((note.into(), index..index + 1));
        } else if let Some((note, span)) = notes.last_mut().filter(|(_, span)| span.end == index)
            && line.starts_with(char::is_whitespace)
            && !line.trim().is_empty()
        {
            note.extend([" ", line.trim()]);
            span.end += 1;
        }
    }
    notes
}

fn note_in(line: &str) -> Option<&str> {
    let (marker, note) = line.trim().split_once(char::is_whitespace)?;
    let is_numbered =
        marker.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u32>().is_ok());
    (is_numbered || matches!(marker, "-" | "*" | "+" | "•")).then(|| note.trim())
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..12].into()
}
