//! A rewind's plan, as text and as JSON.

use std::fmt::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{FileRewind, HeadMove, RewindPlan, listing};
use crate::store::checkpoints::Reversal;
use crate::text::count;

impl RewindPlan {
    pub fn to_json(&self) -> Value {
        let nothing = Reversal::default();
        let reversal = self.files.as_ref().map_or(&nothing, |files| &files.reversal);
        json!({
            "messagesRemoved": self.conversation.as_ref().map_or(0, |moved| moved.removed),
            "messagesReturned": self.conversation.as_ref().map_or(0, |moved| moved.returned),
            "files": listing::actions_json(&reversal.edit.changes),
            "git": reversal.repairs.subjects().collect::<Vec<_>>(),
            "index": Vec::from_iter(index_paths(reversal)),
            "displaced": Vec::from_iter(
                reversal.displaced.iter().map(|(path, id)| json!({"path": path.to_string_lossy(), "id": id}))
            ),
            "setAside": Vec::from_iter(passed_over(reversal)),
            "leftAlone": listing::reasons_json(&reversal.left_alone),
            "lost": listing::reasons_json(&reversal.lost),
            "notCovered": reversal.not_covered,
            "partial": reversal.gaps,
        })
    }
}

fn passed_over(reversal: &Reversal) -> impl Iterator<Item = String> {
    reversal.edit.passed_over.iter().map(|(path, _)| path.display().to_string())
}

fn index_paths(reversal: &Reversal) -> impl Iterator<Item = String> {
    reversal.edit.index.entries.iter().map(|change| change.path().display().to_string())
}

impl fmt::Display for RewindPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rewind to {}:", self.goal)?;
        if let Some(HeadMove { removed, returned, .. }) = self.conversation {
            for (verb, number) in [("take back", removed), ("bring back", returned)] {
                if number > 0 {
                    write!(f, "\n  {verb} {}", count(number, "message"))?;
                }
            }
        }
        let Some(FileRewind { reversal, .. }) = &self.files else { return Ok(()) };
        let mut rest = String::new();
        listing::lines(&mut rest, listing::actions(&reversal.edit.changes))?;
        listing::lines(
            &mut rest,
            reversal.repairs.subjects().map(|it| format!("bring back {it}")),
        )?;
        listing::lines(&mut rest, index_paths(reversal).map(|it| format!("stage {it} as it was")))?;
        let in_git = |(path, id): &(PathBuf, String)| format!("{} (git show {id})", path.display());
        let sections = [
            ("Staged versions that git still has", reversal.displaced.iter().map(in_git).collect()),
            ("Left alone", listing::reasons(&reversal.left_alone).collect()),
            (
                "Versions of yours that the session replaced, to be set aside",
                passed_over(reversal).collect(),
            ),
            ("Cannot be restored", listing::reasons(&reversal.lost).collect()),
            (
                "Ignored, and not covered by checkpoints",
                Vec::from_iter(reversal.not_covered.clone()),
            ),
        ];
        for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            write!(rest, "\n{heading}:")?;
            listing::lines(&mut rest, lines.into_iter())?;
        }
        reversal.gaps.iter().try_for_each(|gap| write!(rest, "\nPartial: {gap}."))?;
        f.write_str(if rest.is_empty() { "\n  change no file" } else { &rest })
    }
}
