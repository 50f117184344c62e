//! The narrowest sensible rule for "always".

use super::programs::{CHECKERS, CommandGroup, is_flag, is_interpreter};
use super::shell::{CommandPart, InputUse};
use super::word::{self, MARKS, Word, listed};

/// A longer rule could not be shown in a prompt, and would hardly match again.
const MAX_RULE_BYTES: usize = 300;

/// The rule for every edit that `acceptEdits` would allow.
pub const ALL_EDITS: &str = "Edit";

/// Programs whose first operand says what they do.
const WITH_SUBCOMMANDS: &str = "git npm pnpm yarn bun cargo go pip pip3 uv poetry make just gradle \
    gradlew mvn mvnw dotnet swift mix bundle rake composer npx gh docker podman kubectl terraform helm";
/// Subcommands that take one more word to say it.
const GROUPS: &str = "run run-script exec x dlx pip tool compose container image volume network \
    mod stash remote worktree submodule pr issue repo workflow release";

/// The rule for one program: its subcommand with any arguments where that is harmless, and
/// otherwise just these words.
pub fn for_part(part: &CommandPart) -> Option<String> {
    let words = part.plain_words();
    let may_widen = !part.is_major() && part.prefix.is_empty();
    let stem = stem_length(words).filter(|_| may_widen).and_then(|length| words.get(..length));
    // What comes on stdin is in no rule, and another time it could be anything.
    if part.input >= if stem.is_some() { InputUse::Code } else { InputUse::Data } {
        return None;
    }
    let written = [part.prefix.clone(), word::as_written(stem.unwrap_or(words))].concat();
    let quoted: Option<Vec<_>> = written.iter().map(|word| quote(word)).collect();
    rule(&quoted?.join(" "), if stem.is_some() { ":*" } else { "" })
}

/// The rule for the part's whole kind, if it is of one.
pub fn for_kind(part: &CommandPart) -> Option<String> {
    let group = part.group().filter(|_| part.input != InputUse::Code && !part.is_major())?;
    Some(format!("Bash({})", group.name()))
}

/// A rule as a prompt names it: one for a whole kind in words, and any other as it is written.
pub fn in_words(rule: &str) -> &str {
    let inner = rule.strip_prefix("Bash(").and_then(|rest| rest.strip_suffix(')'));
    match inner.and_then(CommandGroup::named) {
        Some(group) => group.description(),
        None if rule == ALL_EDITS => "all edits",
        None => rule,
    }
}

/// The rule for this very command line.
pub fn for_command(command: &str) -> Option<String> {
    rule(command.trim(), "")
}

fn rule(text: &str, ending: &str) -> Option<String> {
    let fits =
        text.len() <= MAX_RULE_BYTES && !text.contains(char::is_control) && !text.contains("\\*");
    (fits && !text.is_empty()).then(|| format!("Bash({}{ending})", text.replace('*', "\\*")))
}

fn stem_length(words: &[Word]) -> Option<usize> {
    let plain = |index: usize| {
        let word = words.get(index).filter(|word| word.is_known() && word.glob.is_none())?;
        (!is_flag(&word.text) && !word.text.contains([' ', '='])).then_some(word.text.as_str())
    };
    let program = words.first()?.program();
    if listed(CHECKERS, program) || listed("mkdir touch", program) {
        return Some(1);
    }
    if program.starts_with("python") && words.get(1)?.text == "-m" {
        return (listed(CHECKERS, plain(2)?) || plain(2)? == "unittest").then_some(3);
    }
    let subcommand = plain(1).filter(|_| listed(WITH_SUBCOMMANDS, program))?;
    let starts_anything =
        listed("docker podman kubectl", program) && listed("run exec", subcommand);
    let length = if listed(GROUPS, subcommand) && program != "cargo" { 3 } else { 2 };
    let last = plain(length - 1)?;
    let is_open_ended =
        is_interpreter(last) || listed("rm env xargs run exec api foreach config", last);
    (!starts_anything && (!is_open_ended || (program, last) == ("cargo", "run"))).then_some(length)
}

fn quote(word: &str) -> Option<String> {
    let is_bare = |letter: char| letter.is_alphanumeric() || "-_./:=@%+,*?".contains(letter);
    match word {
        _ if word.contains(MARKS) => None,
        _ if !word.is_empty() && word.chars().all(is_bare) => Some(word.to_owned()),
        _ => shlex::try_quote(word).ok().map(String::from),
    }
}
