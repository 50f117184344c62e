//! Where each runner's account of a failed test starts and ends, and which lines give its message.

use super::go;
use super::wording::{gives_totals, is_numbered, names_failure};

/// A message keeps this many lines after its first.
const MORE_LINES: usize = 4;
/// A longer line after the first is a dump, which counts among the details.
const MAX_VALUE_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    Pytest,
    Unittest,
    Cargo,
    Rustc,
    Go,
    Vitest,
    Jest,
    Mocha,
    /// `node --test` with its `spec` reporter.
    Node,
    Tap,
}

impl Runner {
    /// The one that names a failure with this line.
    pub fn naming(line: &str) -> Option<Self> {
        let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        Some(match line {
            _ if starts(&["FAILED ", "ERROR at "]) && line.contains("::") => Self::Pytest,
            _ if starts(&["FAIL: ", "ERROR: "]) && names_method(line) => Self::Unittest,
            _ if starts(&["---- "]) && line.ends_with(" stdout ----") => Self::Cargo,
            _ if starts(&["error[E"]) => Self::Rustc,
            _ if starts(&["--- FAIL: "]) => Self::Go,
            _ if starts(&[" FAIL  "]) => Self::Vitest,
            _ if starts(&["  ● "]) && line != "  ● Console" => Self::Jest,
            _ if starts(&["  "]) && is_numbered(&line[2..]) && line.ends_with(':') => Self::Mocha,
            _ if starts(&["✖ "]) && line.contains(" (test at ") => Self::Node,
            _ if line.trim_start().starts_with("not ok ") => Self::Tap,
            _ => return None,
        })
    }

    /// Whether the line is past the end of an account.
    pub fn ends_account(self, line: &str) -> bool {
        let starts = |starts: &[&str]| starts.iter().any(|it| line.trim_start().starts_with(it));
        let ends = match self {
            Self::Pytest => line.starts_with("==") && line.trim_matches('=').starts_with(' '),
            Self::Cargo => line == "failures:",
            Self::Rustc => line.is_empty(),
            Self::Go => {
                let others = ["===", "FAIL\t", "ok  \t", "panic: "];
                line == "FAIL"
                    || starts(&["--- PASS: ", "--- SKIP: "])
                    || others.iter().any(|start| line.starts_with(start))
            }
            Self::Vitest => line.starts_with('⎯') && line.trim_matches('⎯').starts_with(' '),
            Self::Jest => line.starts_with(|it: char| !it.is_whitespace()),
            Self::Tap => starts(&["ok ", "1..", "# "]),
            Self::Unittest | Self::Mocha | Self::Node => false,
        };
        ends || gives_totals(line)
    }

    /// The places of the lines that give the message. There may be several, as with chained errors.
    pub fn message(self, account: &[&str]) -> Vec<usize> {
        let mut places = Vec::new();
        for at in (0..account.len()).filter(|&at| self.starts_message(&account[..at], account[at]))
        {
            let goes_on =
                |line: &str| line.len() <= MAX_VALUE_BYTES && self.goes_on(account[at], line);
            let more = (at + 1..account.len()).take_while(|&at| goes_on(account[at]));
            let mut more = Vec::from_iter(more.filter(|&at| !account[at].trim().is_empty()));
            // Of a long diff, only the lines that differ are worth keeping.
            let differs = |at: &usize| account[*at].trim_start().starts_with(['-', '+']);
            if more.len() > MORE_LINES && more.iter().any(differs) {
                more.retain(differs);
            }
            places.push(at);
            places.extend(more.into_iter().take(MORE_LINES));
        }
        // `pytest.fail` may give only its reason.
        let reason = account.iter().position(|line| !line.trim().is_empty());
        places.extend(reason.filter(|_| self == Self::Pytest && places.is_empty()));
        places.sort_unstable();
        places.dedup();
        places
    }

    fn starts_message(self, before: &[&str], line: &str) -> bool {
        let (bare, previous) = (line.trim_start(), before.last().copied().unwrap_or_default());
        let is_unindented = !line.is_empty() && bare.len() == line.len();
        let ends_traceback = || {
            let mut indented = before.iter().rev().take_while(|it| it.starts_with("  "));
            let in_group = bare.strip_prefix("| ").filter(|_| !is_unindented);
            is_unindented && indented.any(|it| it.starts_with("  File \""))
                || in_group.is_some_and(|it| !it.starts_with(' ') && !it.starts_with("Traceback"))
        };
        match self {
            Self::Pytest => {
                line.starts_with("E  ") && !previous.starts_with("E  ") || ends_traceback()
            }
            Self::Unittest => ends_traceback(),
            Self::Cargo => {
                let starts = ["Error: ", "note: test did not", "note: panic did not"];
                line.contains("panicked at ") || starts.iter().any(|it| line.starts_with(it))
            }
            Self::Rustc => bare.starts_with("--> ") || bare.starts_with('|') && line.contains("^ "),
            Self::Go => go::is_logged(line) || is_unindented && names_failure(line),
            Self::Tap => bare.starts_with("error: "),
            Self::Vitest | Self::Jest | Self::Mocha | Self::Node => {
                let is_first = || before.iter().rev().all(|it| it.trim().is_empty());
                !bare.is_empty() && is_first() || bare.starts_with("Caused by: ")
            }
        }
    }

    /// Whether the message that starts with `first` goes on with this line.
    fn goes_on(self, first: &str, line: &str) -> bool {
        let is_unfinished = first.trim_end().ends_with(':');
        let starts = |starts: &[&str]| starts.iter().any(|it| line.trim_start().starts_with(it));
        match self {
            Self::Cargo => !line.is_empty() && !starts(&["note: ", "stack backtrace:"]),
            Self::Go => line.starts_with([' ', '\t']),
            Self::Jest | Self::Mocha | Self::Node => !starts(&["at "]) && !is_source(line),
            Self::Tap => !starts(&["code: ", "stack: "]),
            // In these, a first line that is finished has the values.
            Self::Pytest if first.starts_with("E  ") => is_unfinished && line.starts_with("E  "),
            Self::Pytest | Self::Unittest => is_unfinished && !line.is_empty() && !starts(&["---"]),
            Self::Vitest => is_unfinished && !starts(&["❯ "]),
            Self::Rustc => false,
        }
    }
}

/// Reads `FAIL: test_it (module.Class)`.
fn names_method(line: &str) -> bool {
    line.split(' ').nth(2).is_some_and(|it| it.starts_with('('))
}

/// Whether the line names a failed test, and what follows is about that test.
pub fn starts_failure(line: &str) -> bool {
    Runner::naming(line).is_some()
}

/// Whether the line is one of an excerpt of source, with its number before it.
pub fn is_source(line: &str) -> bool {
    let gutter = line.split_once('|').map(|it| it.0.trim_matches([' ', '>']));
    gutter.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// For each line, whether a test printed it or it tells of a failure. Such a line may look like
/// anything, and is never routine.
pub fn own_words(lines: &[&str]) -> Vec<bool> {
    let (mut runner, mut is_printed) = (None::<Runner>, false);
    let is_own = |line: &&str| {
        let opened = match line.trim_matches('=') {
            " FAILURES " | " ERRORS " => Some(Runner::Pytest),
            "  ● Console" => Some(Runner::Jest),
            _ => Runner::naming(line),
        };
        // What pytest has captured may hold the words of any other runner.
        let going_on = runner.filter(|it| !it.ends_account(line));
        runner = going_on.filter(|it| *it == Runner::Pytest).or(opened).or(going_on);
        // vitest ends what a test printed with an empty line.
        is_printed &= !line.is_empty();
        is_printed |= line.starts_with("stdout | ") || line.starts_with("stderr | ");
        runner.is_some() || is_printed
    };
    lines.iter().map(is_own).collect()
}
