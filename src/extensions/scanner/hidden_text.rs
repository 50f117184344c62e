//! Text that a person reviewing a file would not see, or would misread.

use unicode_normalization::UnicodeNormalization;

use super::{RuleMatch, ScanVerdict};

/// Cyrillic and Greek letters, and the Latin ones that they pass for.
const LOOK_ALIKES: &str = "аеорсухіјѕԁοινα";
const LATIN: &str = "aeopcyxijsdoiva";
/// A flag such as Scotland's is a black flag and then up to this many tags.
const TAGS_IN_FLAG: usize = 7;

fn is_tag(c: char) -> bool {
    matches!(c, '\u{e0000}'..='\u{e007f}')
}

fn is_selector(c: char) -> bool {
    matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

fn is_invisible(c: char) -> bool {
    is_tag(c)
        || is_selector(c)
        || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}')
}

fn latin_for(c: char) -> Option<char> {
    LOOK_ALIKES.chars().zip(LATIN.chars()).find(|(alike, _)| *alike == c).map(|(_, latin)| latin)
}

pub(super) fn find(text: &str) -> Vec<RuleMatch> {
    let unusual = text.lines().enumerate().filter(|(_, line)| !line.is_ascii());
    let hit = |(line, text)| check(text).map(|(verdict, what)| RuleMatch { line, verdict, what });
    unusual.filter_map(hit).collect()
}

fn check(line: &str) -> Option<(ScanVerdict, &'static str)> {
    let chars: Vec<char> = line.chars().collect();
    let flags = chars.iter().filter(|&&c| c == '\u{1f3f4}').count();
    let in_word = |is_odd: &dyn Fn(char) -> bool| {
        let is_letter = |c: &char| c.is_ascii_alphabetic();
        chars.windows(3).any(|it| is_letter(&it[0]) && is_letter(&it[2]) && is_odd(it[1]))
    };
    if chars.iter().filter(|&&c| is_tag(c)).count() > flags * TAGS_IN_FLAG
        || chars.windows(16).any(|run| run.iter().all(|&c| is_invisible(c)))
    {
        Some((ScanVerdict::Held, "invisible text"))
    } else if line.contains(['\u{202d}', '\u{202e}']) {
        Some((ScanVerdict::Held, "text shown in another order than it is read"))
    } else if in_word(&|c| is_invisible(c) && c != '\u{ad}') {
        Some((ScanVerdict::Caution, "an invisible character inside a word"))
    } else if in_word(&|c| latin_for(c).is_some()) {
        Some((ScanVerdict::Caution, "a look-alike letter inside a word"))
    } else {
        None
    }
}

/// The text as a model would understand it, in lower case and with the same lines.
pub(super) fn removed(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if line.is_ascii() {
            plain.push_str(&line.to_ascii_lowercase());
        } else {
            let visible = line.nfkc().filter(|&c| !is_invisible(c)).flat_map(char::to_lowercase);
            plain.extend(visible.map(|c| match c {
                '‘' | '’' => '\'',
                '“' | '”' => '"',
                c => latin_for(c).unwrap_or(c),
            }));
        }
    }
    plain
}

pub(super) fn spelled_out(line: &str) -> String {
    let shown = |c: char| match c {
        c if is_invisible(c) || c.is_control() && c != '\t' => c.escape_unicode().to_string(),
        c => c.to_string(),
    };
    line.trim().chars().take(200).map(shown).collect()
}
