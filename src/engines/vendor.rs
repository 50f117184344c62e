//! What sets Claude Code and Codex apart. All else about running them is shared.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::peer::JsonPeer;
use super::program::AgentProgram;
use super::translation::{AgentLaunch, LaunchPlan};
use crate::config::Paths;
use crate::conversation::{ToolCall, Usage};
use crate::protocol::{TurnEnd, UserInput};
use crate::provider::WireTurn;
use crate::spec::{Effort, Mode};
use crate::store::Entry;

/// How the context that clyde adds to a message starts.
pub const OWN_CONTEXT: &str = "<context topic=";

#[async_trait]
pub trait Vendor: Send + Sync {
    /// As the `engine` setting has it.
    fn name(&self) -> &'static str;

    /// The version that the tests run.
    fn tried_version(&self) -> &'static str;

    /// Arguments with which it exits with 0 if it is logged in.
    fn login_check(&self) -> [&'static str; 2];

    /// Where it keeps its settings and transcripts.
    fn home(&self, program: &AgentProgram, paths: &Paths) -> PathBuf;

    /// Fills an empty folder that is to stand in for its home, and returns the variables that
    /// point it there. It takes only links, since even its settings can hold a key.
    fn stand_in_home(
        &self,
        program: &AgentProgram,
        paths: &Paths,
        folder: &Path,
    ) -> Result<BTreeMap<String, String>>;

    fn translate(&self, plan: &LaunchPlan<'_>) -> AgentLaunch;

    /// Arguments with which it answers its standard input, uses no tool and keeps no transcript.
    fn aside_args(&self, plan: &LaunchPlan<'_>) -> Vec<String>;

    /// The answer or error in the output of such a run, and what the run has used of which model.
    fn aside_answer(&self, lines: &[Value]) -> (String, Option<(String, Usage)>);

    /// The dialog that a report names, if it is one whose keys are known.
    fn known_dialog(&self, report: &str) -> Option<KnownDialog>;

    /// For an agent that has started and reports nothing: the dialog that its files say it shows.
    async fn unreported_dialog(&self, plan: &LaunchPlan<'_>) -> Option<&'static str>;

    /// Whether its dialog shows while a hook decides on a permission, and a hook can open one.
    fn asks_beside_hooks(&self) -> bool;

    /// The mode that a hook reports, if its modes are those of clyde.
    fn mode_in(&self, _report: &Value) -> Option<Mode> {
        None
    }

    /// What the user has chosen last, by the rows that it has written since this launch.
    fn choices_in(&self, rows: &str, plan: &LaunchPlan<'_>) -> AgentChoices;

    /// Whether its own rules would run this command outside its sandbox, with no question.
    async fn runs_unconfined(&self, _command: &str, _: &LaunchPlan<'_>) -> bool {
        false
    }

    /// False for a prompt that it has made by itself, as when a command in the background ends.
    fn is_typed(&self, _prompt: &str) -> bool {
        true
    }

    /// The settings of this launch that it would restore when it next opens the transcript.
    fn lasting_settings(&self, plan: &LaunchPlan<'_>) -> Vec<String>;

    /// Whether a flag replaces such a setting. If not, only a new transcript can.
    fn flags_beat_transcript(&self) -> bool;

    /// The path and content of a new transcript. It writes an empty one itself.
    fn write(&self, plan: &LaunchPlan<'_>, turns: &[WireTurn<'_>]) -> (PathBuf, String);

    /// Reads on from the cursor, up to what later lines may still change unless it `is_final`.
    fn read(&self, text: &str, cursor: &mut TranscriptCursor, is_final: bool) -> TranscriptPart;

    /// What a transcript refers to as its beginning, and does not hold.
    fn inherited(&self, _transcript: &Path) -> String {
        String::new()
    }

    /// A call that its hook reports, as calls of clyde's tools.
    fn calls(&self, call: ToolCall) -> Vec<ToolCall> {
        vec![call]
    }

    /// Whether a hook reports its start before any message. If not, [`Self::greet`] must know.
    fn reports_its_start(&self) -> bool;

    /// Opens its structured protocol. Returns false if it says that clyde's hooks are off.
    async fn greet(&self, _: &mut JsonPeer, _: &LaunchPlan<'_>) -> Result<bool> {
        Ok(true)
    }

    /// Follows the greeting, for an agent that does not take its transcript as an argument.
    async fn open_transcript(&self, _: &mut JsonPeer, _: &LaunchPlan<'_>) -> Result<()> {
        Ok(())
    }

    fn prompt(&self, transcript_id: &str, input: &UserInput, schema: Option<Value>) -> Value;

    fn interrupt(&self, transcript_id: &str, turn_id: &str) -> Value;

    fn hear(&self, line: &Value, program: &AgentProgram, transcript_id: &str) -> AgentReport;
}

#[derive(Default)]
pub struct AgentChoices {
    pub mode: Option<Mode>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

/// A dialog that an agent opens as it starts, and that no hook tells of. A no ends the agent.
#[derive(Clone, Copy)]
pub struct KnownDialog {
    /// It follows the agent's name.
    pub question: &'static str,
    pub keys_for_yes: &'static [&'static str],
}

pub const TRUST_QUESTION: &str =
    "asks whether you trust this folder, whose files can then run code";

/// What a line of the structured protocol means.
pub enum AgentReport {
    Nothing,
    Began {
        turn_id: String,
    },
    Ended {
        end: TurnEnd,
        answer: String,
        structured: Option<Value>,
    },
    /// It wants this reply.
    Needs(Value),
}

/// What reading has to remember from one part of a transcript to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TranscriptCursor {
    /// The ids of the latest records.
    pub recent: Vec<String>,
    /// The id of the latest reply.
    pub reply: String,
    pub model: String,
}

#[derive(Default)]
pub struct TranscriptPart {
    pub entries: Vec<Entry>,
    /// One for each request, by model.
    pub charges: Vec<(String, Usage)>,
    /// How much of the text this is.
    pub bytes: usize,
    /// It does not go on from what was read before it.
    pub has_branched: bool,
    /// The code and words of a request that failed.
    pub error: Option<(String, String)>,
    /// The kinds of the rows that hold a part of the conversation, and were not understood.
    pub unknown: Vec<String>,
    /// A line could not be read at all.
    pub is_damaged: bool,
}

/// The rows that hold `mark`, from the last to the first.
pub fn latest_rows<'a>(rows: &'a str, mark: &'a str) -> impl Iterator<Item = Value> + 'a {
    let marked = rows.lines().rev().filter(move |row| row.contains(mark));
    marked.filter_map(|row| serde_json::from_str(row).ok())
}

/// Each whole line, and where the next begins.
pub fn lines_with_ends(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.split_inclusive('\n').filter(|line| line.ends_with('\n')).scan(0, |end, line| {
        *end += line.len();
        Some((line, *end))
    })
}

pub fn json_lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// Links each of these that `home` has into `folder`.
pub fn link_all(home: &Path, folder: &Path, names: &[&str]) -> std::io::Result<()> {
    let mut present = names.iter().filter(|name| home.join(name).exists());
    present.try_for_each(|name| std::os::unix::fs::symlink(home.join(name), folder.join(name)))
}

/// JavaScript cuts long output in the middle of an emoji, and writes the half as an escape.
pub fn parse_lenient<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    static HALF: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"(?i)\\ud[89a-f][0-9a-f]{2}").expect("a valid pattern")
    });
    let mended = |_| serde_json::from_str(&HALF.replace_all(text, r"\ufffd"));
    serde_json::from_str(text).or_else(mended).ok()
}
