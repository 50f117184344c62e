//! What the lines of common test runners, compilers and installers mean.

use std::borrow::Cow;

use super::pytest;

/// How lines start and end that say only that a test passed or that a step began.
const ROUTINE_STARTS: [&str; 22] = [
    "=== RUN ",
    "=== PAUSE ",
    "=== CONT ",
    "--- PASS: ",
    "PASS ",
    "PASSED ",
    "✓ ",
    "✔ ",
    "√ ",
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
/// These may also start a line that has something to say.
const STEP_VERBS: [&str; 6] =
    ["Compiling", "Checking", "Downloading", "Downloaded", "Collecting", "Processing"];
const ROUTINE_ENDS: [&str; 4] =
    [" PASSED", " ... ok", ": started", ": finished with status 'done'"];

/// What a runner says around its tests, which matters only if it never gets to its totals.
const PREAMBLES: [&str; 5] =
    ["collected ", "collecting ... collected ", "RUN  v", "Start at  ", "Finished `"];

/// What an output as a whole tells of its lines.
pub struct TestRun {
    /// The last line that counts tests.
    totals: Option<usize>,
    /// The last line that starts the part in which each failure is given in full.
    failures: Option<usize>,
}

impl TestRun {
    pub fn of(lines: &[&str]) -> Self {
        let opens_failures = |line: &&str| {
            let title = line.trim_matches(['=', '⎯']);
            title == " FAILURES " || title.starts_with(" Failed Tests ")
        };
        let has_output = |line: &&str| line.starts_with("---- ") && starts_failure(line);
        Self {
            totals: lines.iter().rposition(|line| gives_totals(line)),
            failures: lines.iter().rposition(|line| opens_failures(line) || has_output(line)),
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
        let marks = if is_given_later { ".sxF" } else { ".sx" };
        let last = bare.rsplit(' ').next().unwrap_or_default();
        let is_marks =
            last.chars().all(|it| marks.contains(it)) || is_given_later && last == "FAILED";
        ROUTINE_STARTS.iter().any(|start| line.starts_with(start))
            || ROUTINE_ENDS.iter().any(|end| bare.ends_with(end))
            || progress.is_some() && is_marks
            || is_bare_step(line)
            || line.trim_matches('=') == " test session starts "
            || line.starts_with("running ") && line.trim_end_matches('s').ends_with(" test")
            || self.has_totals_after(at) && PREAMBLES.iter().any(|start| line.starts_with(start))
            || is_given_later && (line.starts_with("× ") || line.ends_with(" ... FAILED"))
    }
}

/// Whether the line counts the tests that passed or failed, as pytest, cargo, vitest and jest do.
pub fn gives_totals(line: &str) -> bool {
    let is_labelled = ["test result: ", "Test Files  ", "Tests  ", "Tests:  ", "Duration  "];
    let line = line.trim_start();
    is_labelled.iter().any(|label| line.starts_with(label)) || pytest::gives_totals(line)
}

/// A verb and a name, with at most a version and a remark in brackets.
fn is_bare_step(line: &str) -> bool {
    let step = line.split_once(" (").filter(|_| line.ends_with(')')).map_or(line, |it| it.0);
    let is_version = |word: &str| {
        word.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    };
    let mut words = step.split(' ');
    words.next().is_some_and(|verb| STEP_VERBS.contains(&verb))
        && words.skip(1).all(is_version)
        && !["error", "fail"].iter().any(|alarm| line.to_lowercase().contains(alarm))
}

/// The line without what a runner adds for the eye, or what differs from run to run.
pub fn without_padding(line: &str) -> Cow<'_, str> {
    let bare = line.trim_start();
    if let Some(framed) = bare.strip_prefix('│').and_then(|it| it.strip_suffix('│')) {
        return framed.trim_end().into();
    }
    // The name of a subtest in Go holds those of its parents.
    if bare.starts_with("--- FAIL: ") {
        return bare.rsplit_once(" (0.").map_or(bare, |(name, _)| name).into();
    }
    if bare.split_once(':').is_some_and(|(file, _)| file.ends_with("_test.go")) {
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
    if bare.starts_with(['╭', '┌']) {
        return bare.trim_matches(is_frame).trim().into();
    }
    let mark = line.chars().next().filter(|mark| "=_⎯".contains(*mark) && line.ends_with(*mark));
    let title = mark.map(|mark| (mark, line.trim_matches(mark)));
    match title.filter(|(_, title)| title.len() + 12 < line.len() && !title.is_empty()) {
        Some((mark, title)) => format!("{mark}{mark}{title}{mark}{mark}").into(),
        None => line.into(),
    }
}

/// Whether the first line names a failed test in Go, and the second a subtest of it.
pub fn is_parent_test(lines: &[&str]) -> bool {
    let name =
        |at: usize| lines.get(at)?.trim_start().strip_prefix("--- FAIL: ")?.split(' ').next();
    let rest = name(0).and_then(|parent| name(1)?.strip_prefix(parent));
    rest.is_some_and(|rest| rest.starts_with('/'))
}

/// Whether the line is only a rule, or a part of a box that is drawn around a text.
pub fn is_only_frame(line: &str) -> bool {
    let line = line.trim();
    // A shorter one may point at something in a compiler's message.
    line.len() > 40 && line.chars().all(|it| it == ' ' || is_frame(it))
        // vitest counts the failures in the rule between them.
        || line.starts_with('⎯') && line.trim_matches('⎯').starts_with('[')
}

fn is_frame(character: char) -> bool {
    "─│╭╮╰╯┌┐└┘".contains(character)
}

/// Whether the line names a failed test, and what follows is about that test.
pub fn starts_failure(line: &str) -> bool {
    ["FAILED ", "--- FAIL: ", " FAIL  ", "  ● "].iter().any(|start| line.starts_with(start))
        || line.starts_with("---- ") && line.ends_with(" stdout ----")
}

/// Whether the line is the gist of a failure, rather than a detail that follows the `previous` one.
pub fn gives_message(line: &str, previous: &str) -> bool {
    let continues = line.starts_with("E  ") && previous.starts_with("E  ");
    names_failure(line) && !continues || previous.contains("panicked at ")
}

/// Whether the line gives a failure's name or message, in the manner of a common runner or compiler.
pub fn names_failure(line: &str) -> bool {
    const STARTS: [&str; 9] =
        ["E  ", "not ok ", "● ", "✗ ", "✕ ", "× ", "panic: ", "fatal", "error"];
    const PARTS: [&str; 9] = [
        "FAIL",
        "ERROR",
        "Error: ",
        "Exception: ",
        ": error",
        "panicked at ",
        "_test.go:",
        "assertion ",
        "Segmentation fault",
    ];
    let line = line.trim_start();
    STARTS.iter().any(|start| line.starts_with(start)) || PARTS.iter().any(|it| line.contains(it))
}
