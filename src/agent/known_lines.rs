//! Not sending lines again that the window still holds.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::AgentConfig;
use super::line_numbers::{lines_in, numbered};
use crate::conversation::{Message, ToolCall, ToolResult};
use crate::tools::builtin::CUT_LINE;
use crate::tools::condense::{
    gives_totals, is_about_failure_above, names_its_file, starts_failure,
};
use crate::tools::outputs::split_at_pointer;

/// A shorter page, or run of a command's lines, is not worth a note.
const MIN_REPEAT_BYTES: usize = 200;
/// Nor is a shorter run within a page.
const MIN_RUN_BYTES: usize = 100;
/// So many known lines are shown again beside a new one.
const CONTEXT_LINES: usize = 3;
/// A command's output is compared with this many shortened ones.
const COMPARED_OUTPUTS: usize = 4;
/// Searches and commands point back only at results as late as these.
const RECENT_RESULTS: usize = 30;
/// The words of the notes for a file's lines, for a search's and for a command's.
const FILE_NOTE: &str = "[Lines ";
const UNCHANGED: &str = " are unchanged since you read them above.]";
const KNOWN_CONTEXT: &str = "[Context that you have read above is left out.]";
const LOST_CONTEXT: &str = "[Some context is left out. Search again if you need it.]";
const AS_SHOWN: &str = ", as shown after that line for ";

/// The call's result with a note in place of each long run of lines that the messages hold already.
pub(super) fn without_known_lines(
    config: &AgentConfig,
    call: &ToolCall,
    text: &str,
    messages: &[Arc<Message>],
) -> Option<String> {
    match call.name.as_str() {
        "Read" => of_file(config, call, text, messages),
        "Grep" => of_search(config, call, text, messages),
        "Bash" => of_command(text, messages),
        _ => None,
    }
}

/// New texts, by call, for the results whose notes point at one that is `leaving` the window.
pub(super) fn without_stale_notes(
    config: &AgentConfig,
    messages: &[Arc<Message>],
    leaving: &HashSet<&String>,
) -> Vec<(String, String)> {
    let files: HashMap<_, _> =
        reads(config, messages).into_iter().map(|(file, it)| (&it.call_id, file)).collect();
    let mut lost_files = HashSet::<&PathBuf>::new();
    let mut lost_outputs = HashSet::<String>::new();
    let mut texts = Vec::new();
    for result in messages.iter().flat_map(|message| message.tool_results()) {
        let file = files.get(&result.call_id);
        if leaving.contains(&result.call_id) {
            lost_files.extend(file);
            lost_outputs.extend(split_at_pointer(&result.text).map(|(_, name)| format!("{name}]")));
            continue;
        }
        let has_lost_lines = file.is_some_and(|file| lost_files.contains(file));
        let mend = |line: &str| match (line.strip_suffix(UNCHANGED), line.split_once(AS_SHOWN)) {
            (Some(lines), _) if has_lost_lines && line.starts_with(FILE_NOTE) => {
                format!("{lines} are left out. Read them again if you need them.]")
            }
            (_, Some((lines, name))) if lost_outputs.contains(name) => format!("{lines}]"),
            _ if line == KNOWN_CONTEXT && !lost_files.is_empty() => LOST_CONTEXT.into(),
            _ => line.into(),
        };
        let text = Vec::from_iter(result.text.split('\n').map(mend)).join("\n");
        if text != result.text {
            texts.push((result.call_id.clone(), text));
        }
    }
    texts
}

/// The results that give lines of a file, each with that file.
fn reads<'a>(config: &AgentConfig, messages: &'a [Arc<Message>]) -> Vec<(PathBuf, &'a ToolResult)> {
    let calls = messages.iter().flat_map(|message| message.tool_calls());
    let calls: HashMap<_, _> = calls.map(|call| (&call.id, call)).collect();
    let results = messages.iter().flat_map(|message| message.tool_results());
    results
        .filter(|it| it.text.starts_with(FILE_NOTE) || numbered(&it.text).is_some())
        .filter_map(|it| Some((file_read_by(config, calls.get(&it.call_id)?)?, it)))
        .collect()
}

/// The messages hold a call as the model wrote it, which may be in a near form.
fn file_read_by(config: &AgentConfig, call: &ToolCall) -> Option<PathBuf> {
    let file = |call: &ToolCall| {
        let written = call.input["file_path"].as_str().filter(|_| call.name == "Read")?;
        Some(config.context.path(written))
    };
    file(call).or_else(|| file(&config.toolbox.understand(call)))
}

/// Lines of a file are known by their numbers, from earlier reads of it.
fn of_file(
    config: &AgentConfig,
    call: &ToolCall,
    text: &str,
    messages: &[Arc<Message>],
) -> Option<String> {
    let (lines, footer) = text.rsplit_once('\n').filter(|_| text.len() >= MIN_REPEAT_BYTES)?;
    let lines: Vec<_> = lines.split('\n').map(numbered).collect::<Option<_>>()?;
    let known = known_lines(&reads(config, messages), &file_read_by(config, call)?);
    // A line that is cut may have changed past the cut.
    let differs = |(at, line): &(u64, &str)| known.get(at) != Some(line) || line.contains(CUT_LINE);
    let mut is_new: Vec<_> = lines.iter().map(differs).collect();
    // With no footer the file ends here, which is news if it once went on.
    is_new.push(footer.is_empty() && known.contains_key(&(lines.last()?.0 + 1)));
    let is_wanted = |at: usize| {
        is_new[at.saturating_sub(CONTEXT_LINES)..is_new.len().min(at + CONTEXT_LINES + 1)]
            .contains(&true)
    };
    let lines: Vec<_> = lines.iter().zip((0..).map(is_wanted)).collect();
    let mut shown = Vec::new();
    for run in lines.chunk_by(|a, b| a.1 == b.1) {
        let ((&(first, _), is_wanted), (&(last, _), _)) = (*run.first()?, *run.last()?);
        let texts = run.iter().map(|((number, line), _)| format!("{number}\t{line}"));
        if is_wanted || texts.clone().map(|line| line.len() + 1).sum::<usize>() < MIN_RUN_BYTES {
            shown.extend(texts);
        } else {
            shown.push(format!("{FILE_NOTE}{first}-{last}{UNCHANGED}"));
        }
    }
    let end = if footer.is_empty() && shown.len() == 1 { "" } else { "\n" };
    (shown.len() < lines.len()).then(|| shown.join("\n") + end + footer)
}

/// The latest read counts, so lines that changed and changed back are shown again.
fn known_lines<'a>(reads: &[(PathBuf, &'a ToolResult)], file: &Path) -> HashMap<u64, &'a str> {
    let of_file = reads.iter().filter(|(read, _)| read == file);
    of_file.flat_map(|(_, result)| lines_in(&result.text)).collect()
}

/// Every match is kept. The lines around it are not, if the model has just read them.
fn of_search(
    config: &AgentConfig,
    call: &ToolCall,
    text: &str,
    messages: &[Arc<Message>],
) -> Option<String> {
    text.split('\n').find_map(context_line)?;
    let mut results = 0;
    let too_old = messages.iter().rposition(|message| {
        results += message.tool_results().count();
        results > RECENT_RESULTS
    });
    let reads = reads(config, &messages[too_old.map_or(0, |at| at + 1)..]);
    let known_in = |file: &str| known_lines(&reads, &config.context.path(file));
    // A search of one file has no heading.
    let mut known = known_in(call.input["path"].as_str().unwrap_or_default());
    let is_new = |line: &&str| match (context_line(line), line.strip_suffix(':')) {
        (Some((number, text)), _) => known.get(&number) != Some(&text),
        (None, heading) => {
            if let Some(file) = heading.filter(|_| numbered(line).is_none()) {
                known = known_in(file);
            }
            true
        }
    };
    let shown = Vec::from_iter(text.split('\n').filter(is_new).chain([KNOWN_CONTEXT])).join("\n");
    (shown.len() + KNOWN_CONTEXT.len() < text.len()).then_some(shown)
}

/// Reads `12-text`, which is how Grep gives a line that does not match.
fn context_line(line: &str) -> Option<(u64, &str)> {
    let (number, text) = line.split_once('-')?;
    Some((number.parse().ok()?, text))
}

/// Only an output that is saved under a name is shortened further, so nothing is out of reach.
fn of_command(text: &str, messages: &[Arc<Message>]) -> Option<String> {
    let (output, _) = split_at_pointer(text)?;
    let results = messages.iter().rev().flat_map(|message| message.tool_results());
    let shortened = results.take(RECENT_RESULTS).filter_map(|it| split_at_pointer(&it.text));
    let earlier: Vec<_> = shortened.take(COMPARED_OUTPUTS).map(EarlierOutput::new).collect();
    let lines: Vec<_> = output.split('\n').collect();
    let (mut shown, mut at) = (Vec::new(), 0);
    while let Some(line) = lines.get(at) {
        shown.push((*line).to_owned());
        let runs = earlier.iter().rev().map(|it| (it.lines_after(&lines[at..]), it.name));
        let (same, name) = runs.max_by_key(|run| run.0)?;
        at += 1;
        let same = same.min(lines_that_stand_alone(&lines[at - 1..at + same]).saturating_sub(1));
        let folded = before_lead_up(&lines[at..at + same], lines.get(at + same).copied());
        let folded = before_file_name(folded, &lines[at + folded.len()..]);
        if folded.iter().map(|line| line.len() + 1).sum::<usize>() >= MIN_REPEAT_BYTES {
            shown.push(format!("[… {} more lines{AS_SHOWN}{name}]", folded.len()));
            at += folded.len();
        }
    }
    Some(shown.join("\n") + &text[output.len()..])
}

/// The repeated lines without those that lead up to the `next`, which differs. They are shown again,
/// from the name of the failure that it is in.
fn before_lead_up<'a>(same: &'a [&'a str], next: Option<&str>) -> &'a [&'a str] {
    if next.is_some_and(|next| starts_failure(next) || gives_totals(next)) {
        return same;
    }
    let near = same.len().saturating_sub(CONTEXT_LINES);
    let earliest = near.saturating_sub(CONTEXT_LINES);
    let name = (earliest..same.len()).rfind(|at| starts_failure(same[*at]));
    &same[..name.unwrap_or(near)]
}

/// The repeated lines up to the last that names a file of tests, if a failure in the `rest` relies on it.
fn before_file_name<'a>(same: &'a [&'a str], rest: &[&str]) -> &'a [&'a str] {
    let is_needed = rest.iter().find_map(|line| names_its_file(line)) == Some(false);
    let name = same.iter().rposition(|line| is_needed && names_its_file(line) == Some(true));
    &same[..name.unwrap_or(same.len())]
}

/// How many of the lines come before a note that means a failure which is not wholly among them. That
/// note may mean something else in the earlier output.
fn lines_that_stand_alone(lines: &[&str]) -> usize {
    let names = lines.iter().enumerate().filter(|(_, line)| starts_failure(line));
    let second = names.map(|(at, _)| at).nth(1).unwrap_or(lines.len());
    lines[..second].iter().position(|line| is_about_failure_above(line)).unwrap_or(lines.len())
}

struct EarlierOutput<'a> {
    name: &'a str,
    lines: Vec<&'a str>,
    /// Where each line stands. `None` marks one that stands twice, and so names no place.
    places: HashMap<&'a str, Option<usize>>,
}

impl<'a> EarlierOutput<'a> {
    fn new((output, name): (&'a str, &'a str)) -> Self {
        let (lines, mut places) = (Vec::from_iter(output.split('\n')), HashMap::new());
        for (at, line) in lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            places.entry(*line).and_modify(|place| *place = None).or_insert(Some(at));
        }
        Self { name, lines, places }
    }

    /// How many of the lines follow the first of them here too.
    fn lines_after(&self, lines: &[&str]) -> usize {
        let Some(&Some(start)) = self.places.get(lines[0]) else { return 0 };
        let pairs = self.lines[start..].iter().zip(lines);
        pairs.take_while(|(old, new)| old == new).count().saturating_sub(1)
    }
}
