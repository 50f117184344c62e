//! The whole of the outputs that the model was sent only in part, for Read and Grep.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::{ToolContext, condense};
use crate::process::Spool;
use crate::text;

/// The most text that goes into one tool result.
pub const MAX_SHOWN_BYTES: usize = 30_000;
const MAX_OUTPUTS: usize = 32;
const SCHEME: &str = "output:";
/// How the line starts that points to the whole of an output.
const POINTER: &str = "[Shortened. ";

pub type OutputLog = Arc<Mutex<Spool>>;

/// Outputs may hold secrets, so they are in memory or in files with no name. The oldest is first.
#[derive(Default)]
pub struct SavedOutputs(Mutex<VecDeque<(String, OutputLog)>>);

/// What the model wants of a command's output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputKind {
    /// The gist of what a program reports.
    Report,
    /// Every byte, as of a file that it prints.
    Document,
}

impl OutputKind {
    /// The short form of the output, if it needs one, and the whole.
    pub fn shorten(self, output: String) -> (Option<String>, String) {
        match self {
            Self::Report => (condense::report(&output), condense::as_displayed(output)),
            Self::Document if output.len() <= MAX_SHOWN_BYTES => (None, output),
            Self::Document => (Some(text::head_and_tail(&output, MAX_SHOWN_BYTES).into()), output),
        }
    }
}

impl SavedOutputs {
    /// Whether what stands for a path in a call is the name of an output.
    pub fn is_name(written: &str) -> bool {
        written.starts_with(SCHEME)
    }

    /// The name that the result of this call has once it is saved.
    pub fn name_for(call_id: &str) -> String {
        format!("{SCHEME}{}", &blake3::hash(call_id.as_bytes()).to_hex()[..6])
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.lock().iter().any(|(known, _)| known == name)
    }

    pub fn insert(&self, name: String, log: OutputLog) {
        let mut saved = self.0.lock();
        if saved.len() == MAX_OUTPUTS {
            saved.pop_front();
        }
        saved.push_back((name, log));
    }

    pub fn text(&self, name: &str) -> Result<String> {
        let log = self.0.lock().iter().find(|(known, _)| known == name).map(|it| it.1.clone());
        let log = log.with_context(|| format!("{name} is no longer kept. Make the call again."))?;
        Ok(condense::as_displayed(log.lock().all()))
    }
}

pub fn log_of(text: &str) -> OutputLog {
    let log = OutputLog::default();
    log.lock().push(text.as_bytes());
    log
}

/// What the model is sent of an output. If that is not all, the rest is saved.
pub fn excerpt(context: &ToolContext, log: &OutputLog, kind: OutputKind) -> String {
    let text = log.lock().all();
    let (short, text) = kind.shorten(text);
    let Some(short) = short else { return text };
    with_way_to_rest(context, log, &short, &format!("all {} lines", text.lines().count()))
}

/// The two ends of a long output, at a cost that does not grow with it.
pub fn ends(context: &ToolContext, log: &OutputLog) -> String {
    let ends = log.lock().excerpt(0, condense::REPORT_BYTES as u64, |_| String::new());
    with_way_to_rest(context, log, &condense::as_displayed(ends), "all the lines")
}

fn with_way_to_rest(context: &ToolContext, log: &OutputLog, short: &str, all: &str) -> String {
    let short = short.trim_end();
    if !["Read", "Grep"].iter().any(|tool| context.spec.settings.tools.keeps(tool)) {
        return format!("{short}\n{POINTER}To see {all}, send them to a file.]");
    }
    // The name is random, so that one from before a resume finds nothing rather than another text.
    let name = SavedOutputs::name_for(&uuid::Uuid::new_v4().to_string());
    context.state.outputs().insert(name.clone(), log.clone());
    format!("{short}\n{POINTER}Read or Grep {name} for {all}.]")
}

/// What a shortened result shows of its output, and the name of the whole.
pub fn split_at_pointer(result: &str) -> Option<(&str, &str)> {
    let at = memchr::memmem::rfind(result.as_bytes(), POINTER.as_bytes())?;
    let name = result[at..].lines().next()?.split(' ').find(|word| SavedOutputs::is_name(word))?;
    Some((result[..at].strip_suffix('\n')?, name))
}

/// A result as a person is shown it, who cannot follow the pointer.
pub fn without_pointer(result: &str) -> String {
    result.split_inclusive('\n').filter(|line| !line.starts_with(POINTER)).collect()
}

/// Cuts any tool's result to size.
pub fn shorten(context: &ToolContext, text: String) -> String {
    // The margin lets through a text that was cut already and has had notes added.
    if text.len() <= MAX_SHOWN_BYTES + 4_000 {
        return text;
    }
    excerpt(context, &log_of(&text), OutputKind::Document)
}
