//! The numbers before the lines of Read's results.

/// A short page is a close look at one place, so each of its lines keeps its number.
const MIN_THINNED_LINES: usize = 40;
const STEP: u64 = 5;

/// The number that a line starts with, and its text.
pub(super) fn numbered(line: &str) -> Option<(u64, &str)> {
    let (digits, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest.strip_prefix(['\t', ':'])?))
}

/// A long page with numbers only on every fifth line, and on the first and last of each run. A colon
/// follows them, since a tab would pass for indentation beside the lines that have no number.
pub(super) fn thinned(page: &str) -> Option<String> {
    let lines = Vec::from_iter(page.split('\n').map(|line| (line, numbered(line))));
    let texts = || lines.iter().filter_map(|(_, parts)| Some(parts.as_ref()?.1));
    // The file's own text must not pass for a number or a note.
    let misleads = |text: &str| numbered(text).is_some() || text.starts_with("[Lines ");
    if texts().count() < MIN_THINNED_LINES || texts().any(misleads) {
        return None;
    }
    let is_numbered = |at: usize| lines.get(at).is_some_and(|line| line.1.is_some());
    let is_inner = |at: usize| at > 0 && is_numbered(at - 1) && is_numbered(at + 1);
    let shown = lines.iter().enumerate().map(|(at, &(line, parts))| match parts {
        Some((number, text)) if number % STEP != 0 && is_inner(at) => text.to_owned(),
        Some((number, text)) => format!("{number}:{text}"),
        None => line.to_owned(),
    });
    Some(Vec::from_iter(shown).join("\n"))
}

/// The lines of a file that a result of Read's gives, thinned or not, with their numbers.
pub(super) fn lines_in(page: &str) -> Vec<(u64, &str)> {
    let (mut lines, mut between) = (Vec::<(u64, &str)>::new(), Vec::new());
    for line in page.split('\n') {
        let Some((number, text)) = numbered(line) else {
            between.push(line);
            continue;
        };
        let gap = lines.last().map_or(number, |last| last.0.saturating_add(1))..number;
        if gap.end.saturating_sub(gap.start) == between.len() as u64 {
            lines.extend(gap.zip(between.iter().copied()));
        }
        between.clear();
        lines.push((number, text));
    }
    lines
}
