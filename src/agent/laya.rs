//! Laya judges whether a turn is going round in circles. It decides nothing else.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::unwrapped;
use crate::conversation::{ToolCall, ToolResult};
use crate::tools::outputs::SavedOutputs;

const WARN_AFTER: u32 = 4;
const WARN_AGAIN_AFTER: u32 = 8;
const STUCK_AFTER: u32 = 12;
/// How many calls back a repeat is recognised.
const MEMORY: usize = 24;

#[derive(Default)]
pub struct Laya {
    seen: VecDeque<u64>,
    /// Rounds in a row that brought nothing new, counting the one that they repeat.
    circling: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum LoopJudgment {
    Warn(String),
    Stuck(String),
}

impl LoopJudgment {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Warn(_) => "warned",
            Self::Stuck(_) => "stuck",
        }
    }
}

impl Laya {
    /// Takes in one round. A round makes progress if any of its calls does or finds something new.
    pub fn judge(&mut self, calls: &[&ToolCall], results: &[&ToolResult]) -> Option<LoopJudgment> {
        let round: Vec<_> = calls
            .iter()
            .map(|call| unwrapped(call))
            .zip(results)
            .filter(|(call, result)| result.is_error || !is_waiting(call))
            .map(|(call, result)| fingerprint(&call, result))
            .collect();
        if round.is_empty() {
            return None;
        }
        let is_repeat = round.iter().all(|print| self.seen.contains(print));
        self.circling = if is_repeat { self.circling + 1 } else { 1 };
        self.seen.extend(round);
        self.seen.drain(..self.seen.len().saturating_sub(MEMORY));
        let rounds = self.circling;
        match rounds {
            WARN_AFTER | WARN_AGAIN_AFTER => Some(LoopJudgment::Warn(format!(
                "Your last {rounds} rounds repeated the same calls or failures, so you may be \
                 stuck. Find the cause or take another approach; if there is none, stop and say \
                 what is in the way."
            ))),
            STUCK_AFTER.. => Some(LoopJudgment::Stuck(format!(
                "stopped: the model is stuck, having repeated the same calls or failures for \
                 {rounds} rounds. Tell it what to try, or change the model."
            ))),
            _ => None,
        }
    }
}

/// Polling a job is meant to look the same each time.
fn is_waiting(call: &ToolCall) -> bool {
    let mut words = call.input["command"].as_str().unwrap_or_default().split([' ', ';', '&', '\n']);
    call.name == "TaskOutput" || (call.name == "Bash" && words.any(|word| word == "sleep"))
}

fn fingerprint(call: &ToolCall, result: &ToolResult) -> u64 {
    let mut hasher = DefaultHasher::new();
    call.name.hash(&mut hasher);
    // Each output is saved under a new name.
    let words = result.text.split_whitespace().filter(|word| !SavedOutputs::is_name(word));
    if result.is_error {
        // The same failure is a repeat however the call was worded, and however long it took.
        let is_time = |word: &&str| {
            let number = word.trim_matches(['(', ')', ',', '.']).trim_end_matches(['m', 's']);
            word.ends_with(['s', ')', ',']) && number.parse::<f64>().is_ok()
        };
        words.filter(|word| !is_time(word)).for_each(|word| word.hash(&mut hasher));
    } else {
        words.for_each(|word| word.hash(&mut hasher));
    }
    // A bare exit code says too little to tell two failures apart.
    if !result.is_error || result.text.trim().lines().count() < 2 && call.name == "Bash" {
        let fields = call.input.as_object().into_iter().flatten();
        fields.filter(|(key, _)| *key != "description").for_each(|field| field.hash(&mut hasher));
    }
    hasher.finish()
}
