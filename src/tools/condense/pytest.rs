//! pytest gives each failure under a heading, and names it again in a summary at the end.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{Revision, Revisions};

const FAILED: &str = "FAILED ";
const SUMMARY: &str = " short test summary info ";

/// How the headings of errors start. The summary has only the first word.
const ERRORS: [&str; 2] = ["ERROR at setup of ", "ERROR at teardown of "];

/// Moves each name in the summary up to its failure, so that it stands once, beside its message.
pub fn revise(lines: &[&str], revisions: &mut Revisions) {
    let mut summary = None;
    // By whether they are of errors and by test: the line of each, and the words before the test.
    let mut headings = FxHashMap::<(bool, String), VecDeque<(usize, &str)>>::default();
    for (at, &line) in lines.iter().enumerate() {
        if let Some(title) = title_of(line) {
            let error = ERRORS.iter().find_map(|&it| Some((it, title.strip_prefix(it)?)));
            let (start, test) = error.unwrap_or((FAILED, title));
            headings.entry((error.is_some(), test.into())).or_default().push_back((at, start));
        } else if line.trim_matches('=') == SUMMARY {
            summary = Some(at);
        } else if gives_totals(line) {
            let is_emptied = |start: &usize| (start + 1..at).all(|it| revisions.contains_key(&it));
            let emptied = summary.take().filter(is_emptied);
            revisions.extend(emptied.map(|start| (start, Revision::Drop)));
            headings.clear();
        } else if summary.is_some()
            && let Some((verdict @ ("FAILED" | "ERROR"), rest)) = line.split_once(' ')
        {
            // A dash starts the message, unless it is among the test's parameters.
            let ends = rest.match_indices(" - ").map(|it| it.0).chain([rest.len()]);
            let found = ends.map(|end| &rest[..end]).find_map(|name| {
                let key = (verdict == "ERROR", title_for(name)?);
                Some((headings.get_mut(&key)?.pop_front()?, name))
            });
            let Some(((heading, start), name)) = found else { continue };
            revisions.insert(at, Revision::Drop);
            revisions.insert(heading, Revision::Replace(format!("{start}{name}")));
            let place = place_in(name, lines[heading + 1]);
            revisions.extend(place.map(|it| (heading + 1, Revision::Replace(it.into()))));
        }
    }
}

/// The place that the line gives, if that is in the test of this name.
fn place_in<'a>(name: &str, line: &'a str) -> Option<&'a str> {
    let (place, function) = line.split_once(": in ")?;
    (name.split('[').next()?.rsplit("::").next() == Some(function)).then_some(place)
}

fn title_of(heading: &str) -> Option<&str> {
    let is_ruled = heading.starts_with('_') && heading.ends_with('_');
    heading.trim_matches('_').strip_prefix(' ')?.strip_suffix(' ').filter(|_| is_ruled)
}

/// The heading of `FAILED a.py::Class::test[x]` is `Class.test[x]`.
fn title_for(name: &str) -> Option<String> {
    let (_, test) = name.split_once("::")?;
    let (path, parameters) = test.split_at(test.find('[').unwrap_or(test.len()));
    Some(path.replace("::", ".") + parameters)
}

/// Reads `== 1 failed, 2 passed in 0.1s ==`, which `-q` prints without the rules.
pub fn gives_totals(line: &str) -> bool {
    line.trim_start_matches(['=', ' ']).split_once(" in ").is_some_and(|(counts, time)| {
        counts.starts_with(|it: char| it.is_ascii_digit())
            && [" passed", " failed", " error"].iter().any(|word| counts.contains(word))
            && time.starts_with(|it: char| it.is_ascii_digit())
    })
}

/// Whether the line names a failed test with its file. `None` if it names none of pytest's.
pub fn names_its_file(line: &str) -> Option<bool> {
    line.strip_prefix(FAILED)?.split_once("::").map(|(file, _)| !file.is_empty())
}

/// Joins the lines, and names a file once for a run of its failed tests.
pub fn with_each_file_once(lines: Vec<String>) -> String {
    let mut last_file = String::new();
    let shorten = |line: String| match line.strip_prefix(FAILED).and_then(|it| it.split_once("::"))
    {
        Some((file, test)) if file == last_file => format!("{FAILED}::{test}"),
        Some((file, _)) if file.ends_with(".py") => {
            last_file = file.into();
            line
        }
        _ => line,
    };
    Vec::from_iter(lines.into_iter().map(shorten)).join("\n")
}
