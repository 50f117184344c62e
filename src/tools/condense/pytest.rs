//! pytest gives each failure under a heading, and names it again in a summary at the end.

use std::borrow::Cow;
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

const FAILED: &str = "FAILED ";
const SUMMARY: &str = " short test summary info ";

/// Moves each name in the summary up to its failure, so that it stands once, beside its message.
#[derive(Default)]
pub struct Recap<'a> {
    /// The summary's words for the heading on each line.
    names: FxHashMap<usize, &'a str>,
    /// The lines of the summary that have nothing left to say.
    moved: FxHashSet<usize>,
}

impl<'a> Recap<'a> {
    pub fn of(lines: &[&'a str]) -> Self {
        let (mut recap, mut summary) = (Self::default(), None);
        let mut headings = FxHashMap::<&str, VecDeque<usize>>::default();
        for (at, &line) in lines.iter().enumerate() {
            if let Some(title) = title_of(line) {
                headings.entry(title).or_default().push_back(at);
            } else if line.trim_matches('=') == SUMMARY {
                summary = Some(at);
            } else if gives_totals(line) {
                let is_emptied =
                    |start: &usize| (start + 1..at).all(|it| recap.moved.contains(&it));
                let emptied = summary.take().filter(is_emptied);
                recap.moved.extend(emptied);
                headings.clear();
            } else if summary.is_some() && line.starts_with(FAILED) {
                // A dash starts the message, unless it is among the test's parameters.
                let ends = line.match_indices(" - ").map(|it| it.0).chain([line.len()]);
                let found = ends.map(|end| &line[..end]).find_map(|name| {
                    Some((headings.get_mut(&*title_for(name)?)?.pop_front()?, name))
                });
                recap.moved.extend(found.map(|_| at));
                recap.names.extend(found);
            }
        }
        recap
    }

    pub fn repeats(&self, at: usize) -> bool {
        self.moved.contains(&at)
    }

    /// The full name in place of a heading, and the place below it without the name.
    pub fn rewritten(&self, lines: &[&'a str], at: usize) -> Option<Cow<'a, str>> {
        let place = || {
            let test = self.names.get(&at.checked_sub(1)?)?.split('[').next()?;
            let (place, function) = lines[at].split_once(": in ")?;
            (test.rsplit("::").next() == Some(function)).then_some(place)
        };
        self.names.get(&at).copied().or_else(place).map(Cow::from)
    }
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
            && [" passed", " failed"].iter().any(|word| counts.contains(word))
            && time.starts_with(|it: char| it.is_ascii_digit())
    })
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
