//! What the lines of common test runners, compilers and installers mean.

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

/// Whether pytest gives each failure in full, and names it again at the end.
pub fn is_recapped(lines: &[&str]) -> bool {
    let has_section = |title: &str| lines.iter().any(|it| it.trim_matches('=') == title);
    has_section(" FAILURES ") && has_section(" short test summary info ")
}

pub fn is_routine(line: &str, is_recapped: bool) -> bool {
    let line = line.trim();
    // pytest ends a line with how far it has got.
    let progress = line.strip_suffix("%]").and_then(|it| it.rsplit_once('['));
    let bare = progress.map_or(line, |(bare, _)| bare.trim_end());
    let marks = if is_recapped { ".sxF" } else { ".sx" };
    let last = bare.rsplit(' ').next().unwrap_or_default();
    let is_marks = last.chars().all(|mark| marks.contains(mark)) || is_recapped && last == "FAILED";
    ROUTINE_STARTS.iter().any(|start| line.starts_with(start))
        || ROUTINE_ENDS.iter().any(|end| bare.ends_with(end))
        || progress.is_some() && is_marks
        || is_bare_step(line)
        || line.trim_matches('=') == " test session starts "
        || line.starts_with("running ") && line.trim_end_matches('s').ends_with(" test")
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

/// The line without what a runner adds for the eye, or says in full elsewhere.
pub fn without_padding(line: &str, previous: &str, is_recapped: bool) -> String {
    let bare = line.trim_start();
    if let Some(framed) = bare.strip_prefix('│').and_then(|it| it.strip_suffix('│')) {
        return framed.trim_end().into();
    }
    // pytest's heading has just named the test.
    if let Some((place, function)) = line.split_once(": in ").filter(|_| is_recapped)
        && previous.starts_with('_')
        && previous.trim_matches('_').trim().split('[').next() == Some(function)
    {
        return place.into();
    }
    // The name of a subtest in Go holds those of its parents.
    if bare.starts_with("--- FAIL: ") {
        return bare.trim_end_matches(" (0.00s)").into();
    }
    if bare.split_once(':').is_some_and(|(file, _)| file.ends_with("_test.go")) {
        return bare.into();
    }
    // cargo names each file of tests, and then the program that it has built from it.
    if let Some((tests, program)) = bare.split_once(".rs (")
        && tests.starts_with("Running ")
        && program.contains("/deps/")
    {
        return format!("{tests}.rs");
    }
    if is_recapped
        && line.starts_with("FAILED ")
        && line.ends_with("...")
        && let Some((name, _)) = line.split_once(" - ")
        && name.contains('[') == name.ends_with(']')
    {
        return name.into();
    }
    if bare.starts_with(['╭', '┌']) {
        return bare.trim_matches(is_frame).trim().into();
    }
    let mark = line.chars().next().filter(|mark| "=_⎯".contains(*mark) && line.ends_with(*mark));
    let title = mark.map(|mark| (mark, line.trim_matches(mark)));
    match title.filter(|(_, title)| title.len() + 12 < line.len() && !title.is_empty()) {
        Some((mark, title)) => format!("{mark}{mark}{title}{mark}{mark}"),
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

/// Whether the line is only a part of a box that is drawn around a text.
pub fn is_only_frame(line: &str) -> bool {
    let line = line.trim();
    // A shorter one may point at something in a compiler's message.
    line.len() > 40 && line.chars().all(|it| it == ' ' || is_frame(it))
}

fn is_frame(character: char) -> bool {
    "─│╭╮╰╯┌┐└┘".contains(character)
}

/// Joins the lines, and names a file once for a run of its failed tests.
pub fn joined(lines: impl IntoIterator<Item = String>) -> String {
    let mut last_file = None;
    let shorten = |line: String| {
        let failure = line.split_once("::").filter(|_| line.starts_with("FAILED "));
        let before = std::mem::replace(&mut last_file, failure.map(|it| it.0.to_owned()));
        match failure {
            Some((_, test)) if before == last_file => format!("  ::{test}"),
            _ => line,
        }
    };
    lines.into_iter().map(shorten).collect::<Vec<_>>().join("\n")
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
