//! `$ARGUMENTS`, `$ARGUMENTS[0]`, `$0` and `$name` in a skill's text.

use anyhow::{Result, ensure};

const ALL: &str = "ARGUMENTS";
const MAX_FILLED_BYTES: usize = 32 << 20;

/// Fills in the arguments in one pass, so that nothing in an argument is taken for a placeholder.
/// Arguments that the text has no place for are appended.
pub fn substitute(text: &str, names: &[String], arguments: &str) -> Result<String> {
    Ok(match fill(text, names, arguments)? {
        (filled, false) if !arguments.is_empty() => format!("{filled}\n\n{ALL}: {arguments}"),
        (filled, _) => filled,
    })
}

/// Also returns whether the text had a placeholder.
pub(super) fn fill(text: &str, names: &[String], arguments: &str) -> Result<(String, bool)> {
    let unquoted = || arguments.split_whitespace().map(Into::into).collect();
    // A shell would take `#12` for a comment.
    let quoted =
        arguments.contains(['"', '\'', '\\']).then(|| shlex::split(&arguments.replace('#', "\0")));
    let restore = |words: Vec<String>| words.iter().map(|word| word.replace('\0', "#")).collect();
    let words: Vec<String> = quoted.flatten().map_or_else(unquoted, restore);
    let numbered = |digits: &str| Some(words.get(digits.parse::<usize>().ok()?)?.as_str());

    let mut pieces = text.split('$');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    let mut has_placeholder = false;
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len());
        let (word, rest) = piece.split_at(end);
        let index = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let index = index.filter(|(digits, _)| digits.parse::<usize>().is_ok());
        let named = names.iter().filter_map(|name| {
            let rest = piece.strip_prefix(name.as_str()).filter(|_| name.len() >= end)?;
            (!rest.starts_with(char::is_alphanumeric)).then_some((name, rest))
        });
        let value = match (word, index, named.max_by_key(|(name, _)| name.len())) {
            (ALL, Some((digits, rest)), _) => numbered(digits).map(|value| (value, rest)),
            (ALL, None, _) => Some((arguments, rest)),
            (_, _, Some((name, rest))) => {
                let word = names.iter().zip(&words).find(|(known, _)| *known == name);
                Some((word.map_or("", |(_, word)| word.as_str()), rest))
            }
            _ => numbered(word).map(|value| (value, rest)),
        };
        has_placeholder |= value.is_some();
        let (value, rest) = value.unwrap_or(("$", piece));
        filled.extend([value, rest]);
        ensure!(
            filled.len() <= MAX_FILLED_BYTES,
            "with its arguments the skill is over 32 MiB; put them in a file, and name that"
        );
    }
    Ok((filled, has_placeholder))
}
