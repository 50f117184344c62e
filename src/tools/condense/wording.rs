//! How common runners and compilers word a total or a failure.

use super::pytest;

/// Whether the line counts the tests of a run, as common runners do at its end.
pub fn gives_totals(line: &str) -> bool {
    let labels = ["test result: ", "Test Files  ", "Tests  ", "Tests:  ", "Duration  ", "Ran "];
    let line = line.trim_start();
    let is_count = |rest: &str| {
        rest.trim_start().starts_with(|it: char| it.is_ascii_digit()) || line.starts_with("test ")
    };
    let is_other = line.starts_with("Ran ") && !line.contains(" test");
    !is_other && labels.iter().filter_map(|label| line.strip_prefix(label)).any(is_count)
        || pytest::gives_totals(line)
}

/// Reads `12) text`.
pub fn is_numbered(line: &str) -> bool {
    line.split_once(") ").is_some_and(|(number, _)| number.parse::<u32>().is_ok())
}

/// Whether the line is the gist of a failure, rather than a detail that follows the `previous` one.
pub fn gives_message(line: &str, previous: &str) -> bool {
    let continues = line.starts_with("E  ") && previous.starts_with("E  ");
    names_failure(line) && !continues || previous.contains("panicked at ")
}

/// Whether the line gives a failure's name or message, in the manner of a common runner or compiler.
pub fn names_failure(line: &str) -> bool {
    const STARTS: [&str; 11] =
        ["E  ", "not ok ", "make: *** ", "✖ ", "● ", "✗ ", "✕ ", "× ", "panic: ", "fatal", "error"];
    const PARTS: [&str; 12] = [
        "FAIL",
        "ERROR",
        "Error: ",
        "Exception: ",
        ": error",
        "panicked at ",
        "_test.go:",
        "assertion ",
        "Segmentation fault",
        "undefined reference to ",
        "]: *** ",
        "DATA RACE",
    ];
    let line = line.trim_start();
    STARTS.iter().any(|start| line.starts_with(start)) || PARTS.iter().any(|it| line.contains(it))
}
