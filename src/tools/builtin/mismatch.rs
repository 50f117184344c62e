//! Why an edit's text was not found, said so that the next try needs no Read.

use std::time::Duration;

use similar::{DiffTag, TextDiff};

use crate::text;

const MAX_LINES: usize = 60;
const MAX_DIFFERENCES: usize = 3;

/// Shows the real text that `old` most resembles.
pub fn advice(text: &str, old: &str, new: &str) -> String {
    let unnumbered = Vec::from_iter(old.split('\n').map(without_number)).join("\n");
    if unnumbered != old && !unnumbered.trim().is_empty() && text.contains(&unnumbered) {
        return "Leave out Read's line numbers. The text without them is there.".into();
    }
    let lines: Vec<&str> = text.lines().collect();
    let wanted: Vec<&str> = old.trim_matches('\n').lines().take(MAX_LINES).collect();
    let Some(start) = closest(&lines, &wanted) else {
        let is_done = new.trim().len() > 8 && text.contains(new);
        let hint = if is_done { "new_string is there already. " } else { "" };
        return format!("{hint}Read the file and copy the text exactly.");
    };
    let real = &lines[start..lines.len().min(start + wanted.len())];
    let real: Vec<_> = real.iter().map(|line| text::clip(line, 500)).collect();
    let pairs = real.iter().zip(&wanted).zip(start + 1..);
    let unseen = pairs.filter_map(|((real, sent), line)| {
        let (real, sent) = unseen_difference(real, &text::clip(sent, 500))?;
        Some(format!(" Line {line} has {real} where you sent {sent}."))
    });
    let unseen: String = unseen.take(MAX_DIFFERENCES).collect();
    format!("The closest text starts at line {}.{unseen} Exactly:\n{}", start + 1, real.join("\n"))
}

fn without_number(line: &str) -> &str {
    let rest = line.trim_start_matches(|it: char| it.is_ascii_digit());
    rest.strip_prefix([':', '\t']).filter(|_| rest.len() < line.len()).unwrap_or(line)
}

/// The first difference that a reader could miss: in blanks, or in characters that look alike.
fn unseen_difference(real: &str, sent: &str) -> Option<(String, String)> {
    let diff = TextDiff::configure().timeout(Duration::from_millis(20)).diff_chars(real, sent);
    diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal).find_map(|op| {
        let real: String = op.old_range().filter_map(|at| diff.old_slice(at)).collect();
        let sent: String = op.new_range().filter_map(|at| diff.new_slice(at)).collect();
        let both = || real.chars().chain(sent.chars());
        let is_blank = both().all(|it| it.is_whitespace() || it.is_control());
        let is_lookalike = both().count() <= 6 && both().any(|it| !it.is_ascii());
        (is_blank || is_lookalike).then(|| (spelled(&real), spelled(&sent)))
    })
}

fn spelled(text: &str) -> String {
    let characters: Vec<_> = text.chars().collect();
    let run = |run: &[char]| {
        let name = match run[0] {
            ' ' => return text::count(run.len(), "space"),
            '\t' => return text::count(run.len(), "tab"),
            plain if plain.is_ascii_graphic() => return format!("`{}`", String::from_iter(run)),
            '\r' => " (carriage return)",
            '\u{a0}' | '\u{202f}' => " (no-break space)",
            '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' => " (zero width)",
            '\u{2018}'..='\u{201f}' => " (curly quote)",
            '\u{2010}'..='\u{2015}' => " (dash)",
            '\u{300}'..='\u{36f}' => " (combining accent)",
            _ => "",
        };
        let times = if run.len() > 1 { format!("{} of ", run.len()) } else { String::new() };
        format!("{times}U+{:04X}{name}", u32::from(run[0]))
    };
    let runs: Vec<_> = characters.chunk_by(|a, b| a == b).map(run).collect();
    if runs.is_empty() { "nothing".into() } else { runs.join(" and ") }
}

/// Where the most of the wanted lines stand, blanks aside; failing that, the most similar line.
fn closest(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let squeeze = |line: &&str| line.split_whitespace().collect::<String>();
    let lines: Vec<String> = lines.iter().map(squeeze).collect();
    let wanted: Vec<String> = wanted.iter().map(squeeze).collect();
    let score = |start: usize| -> usize {
        let pairs = lines[start..].iter().zip(&wanted);
        pairs.filter(|(line, wanted)| line == wanted).map(|(line, _)| line.len()).sum()
    };
    let best = (0..lines.len()).rev().map(|start| (score(start), start)).max_by_key(|best| best.0);
    if let Some((4.., start)) = best {
        return Some(start);
    }
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.len())?;
    let part = lines.iter().position(|line| !longest.is_empty() && line.contains(longest));
    let similar = || {
        let candidates = lines.iter().take(20_000).filter(|line| line.len() < 300);
        let near = text::nearest(&text::clip(longest, 300), candidates.map(String::as_str))?;
        lines.iter().position(|line| line == near)
    };
    Some(part.or_else(similar)?.saturating_sub(offset))
}
