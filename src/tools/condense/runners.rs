//! What the lines of common test runners, compilers and installers mean.

use std::borrow::Cow;

use super::accounts::Runner;
use super::wording::gives_totals;
use super::{go, pytest};

/// How lines start and end that say only that a test passed or that a step began.
const ROUTINE_STARTS: [&str; 19] = [
    "=== RUN ",
    "=== PAUSE ",
    "=== CONT ",
    "--- PASS: ",
    "=== NAME ",
    "PASSED ",
    "Requirement already satisfied: ",
    "Progress: resolved ",
    "go: downloading ",
    "cachedir: ",
    "rootdir: ",
    "configfile: ",
    "testpaths: ",
    "platform linux -- Python ",
    "platform darwin -- Python ",
    "Using cached ",
    "Created wheel for ",
    "Stored in directory: ",
    "Building wheels for collected packages: ",
];
/// Under pytest and cargo, which mark no pass so, these start something that a test printed.
const PASS_MARKS: [&str; 4] = ["PASS ", "✓ ", "✔ ", "√ "];
/// These may also start a line that has something to say.
const STEP_VERBS: [&str; 6] =
    ["Compiling", "Checking", "Downloading", "Downloaded", "Collecting", "Processing"];
const ROUTINE_ENDS: [&str; 4] =
    [" PASSED", " ... ok", ": started", ": finished with status 'done'"];
const VERDICTS: [&str; 3] = [" ... FAILED", " ... FAIL", " ... ERROR"];

/// What a runner says around its tests, which matters only if it never gets to its totals.
const PREAMBLES: [&str; 5] =
    ["collected ", "collecting ... collected ", "RUN  v", "Start at  ", "Finished `"];

/// What an output as a whole tells of its lines.
pub struct TestRun {
    /// The last line that counts tests.
    totals: Option<usize>,
    /// The last line that starts the part in which each failure is given in full.
    failures: Option<usize>,
    marks_passes: bool,
}

impl TestRun {
    pub fn of(lines: &[&str]) -> Self {
        let opens_failures = |line: &&str| {
            line.trim_matches('=') == " FAILURES "
                || matches!(Runner::naming(line), Some(Runner::Cargo | Runner::Unittest))
        };
        let totals = lines.iter().rposition(|line| gives_totals(line));
        let marks_none = |line: &str| pytest::gives_totals(line) || line.starts_with("test result");
        Self {
            totals,
            failures: lines.iter().rposition(opens_failures),
            marks_passes: !totals.is_some_and(|at| marks_none(lines[at])),
        }
    }

    pub fn has_totals_after(&self, at: usize) -> bool {
        self.totals > Some(at)
    }

    pub fn is_routine(&self, line: &str, at: usize) -> bool {
        let line = line.trim();
        // pytest ends a line with how far it has got.
        let progress = line.strip_suffix("%]").and_then(|it| it.rsplit_once('['));
        let bare = progress.map_or(line, |(bare, _)| bare.trim_end());
        let is_given_later = self.failures > Some(at);
        let marks = if is_given_later { ".sxFE" } else { ".sx" };
        let last = bare.rsplit(' ').next().unwrap_or_default();
        let is_marks =
            last.chars().all(|it| marks.contains(it)) || is_given_later && last == "FAILED";
        ROUTINE_STARTS.iter().any(|start| line.starts_with(start))
            || self.marks_passes && PASS_MARKS.iter().any(|mark| line.starts_with(mark))
            || ROUTINE_ENDS.iter().any(|end| bare.ends_with(end))
            || progress.is_some() && is_marks
            || is_bare_step(line)
            || line.trim_matches('=') == " test session starts "
            || line.starts_with("running ") && line.trim_end_matches('s').ends_with(" test")
            || self.has_totals_after(at) && PREAMBLES.iter().any(|start| line.starts_with(start))
            || is_given_later && VERDICTS.iter().any(|verdict| line.ends_with(verdict))
    }
}

/// A verb and a package, with at most a version and a remark in brackets.
fn is_bare_step(line: &str) -> bool {
    let step = line.split_once(" (").filter(|_| line.ends_with(')')).map_or(line, |it| it.0);
    let is_version = |word: &str| {
        word.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    };
    let mut words = step.split(' ');
    let Some(verb) = words.next().filter(|verb| STEP_VERBS.contains(verb)) else { return false };
    let is_archive = |name: &str| [".whl", ".tar.gz"].iter().any(|end| name.contains(end));
    let is_package = match (words.next(), words.next(), words.next()) {
        (Some(name), None, _) => verb == "Collecting" || is_archive(name),
        (_, Some(version), None) => is_version(version),
        _ => false,
    };
    is_package && !["error", "fail"].iter().any(|alarm| line.to_lowercase().contains(alarm))
}

/// The text on a line of a box that is drawn around it.
pub fn without_frame(line: &str) -> Option<&str> {
    let bare = line.trim_start();
    if bare.starts_with(['╭', '┌']) {
        return Some(bare.trim_matches(is_frame).trim());
    }
    Some(bare.strip_prefix('│')?.strip_suffix('│')?.trim_end())
}

/// The line without what a runner adds for the eye, or what differs from run to run.
pub fn without_padding(line: &str) -> Cow<'_, str> {
    let bare = line.trim_start();
    // The name of a subtest in Go holds those of its parents.
    if bare.starts_with("--- FAIL: ") {
        return bare.rsplit_once(" (0.").map_or(bare, |(name, _)| name).into();
    }
    if go::is_logged(line) {
        return bare.into();
    }
    // cargo names each file of tests, and then the program that it has built from it.
    if let Some((tests, program)) = bare.split_once(".rs (")
        && tests.starts_with("Running ")
        && program.contains("/deps/")
    {
        return format!("{tests}.rs").into();
    }
    if bare.starts_with("test result: ") {
        let is_news = |part: &&str| !part.starts_with("0 ") && !part.starts_with("finished in 0.");
        return Vec::from_iter(bare.split("; ").filter(is_news)).join("; ").into();
    }
    if let Some((thread, rest)) = line.split_once("' (").filter(|_| line.starts_with("thread '"))
        && let Some((_, place)) = rest.split_once(") panicked at ")
    {
        return format!("{thread}' panicked at {place}").into();
    }
    if let Some((duration, _)) = line.split_once(" (transform ").filter(|_| gives_totals(line)) {
        return duration.into();
    }
    let mark = line.chars().next().filter(|mark| "=_⎯".contains(*mark) && line.ends_with(*mark));
    let title = mark.map(|mark| (mark, line.trim_matches(mark)));
    match title.filter(|(_, title)| title.len() + 12 < line.len() && !title.is_empty()) {
        Some((mark, title)) => format!("{mark}{mark}{title}{mark}{mark}").into(),
        None => line.into(),
    }
}

/// Whether the line is only a part of a box.
pub fn is_only_frame(line: &str) -> bool {
    let line = line.trim();
    // A shorter one may point at something in a compiler's message.
    line.len() > 40 && line.chars().all(|it| it == ' ' || is_frame(it))
}

/// Whether the line at `at` is a runner's rule between failures, or a call within Node.js itself.
pub fn is_filler(lines: &[&str], at: usize) -> bool {
    let line = lines[at].trim();
    let is_unittests =
        |line: &&str| Runner::naming(line) == Some(Runner::Unittest) || line.starts_with("Ran ");
    // The first line of a test's docstring may stand between its name and the rule.
    let mut around = lines[at.saturating_sub(2)..].iter().take(4);
    line.len() == 70 && line.trim_matches(['=', '-']).is_empty() && around.any(is_unittests)
        // vitest counts the failures in the rule between them.
        || line.starts_with('⎯') && line.trim_matches('⎯').starts_with('[')
        || line.ends_with(')') && (line.contains(" (node:internal/") || line.contains(" (node:async_hooks:"))
}

fn is_frame(character: char) -> bool {
    "─│╭╮╰╯┌┐└┘".contains(character)
}
