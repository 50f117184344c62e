//! Text filters whose scripts can also write files and run commands.

use std::iter::Peekable;
use std::str::Chars;

use super::{Behaviour, Effect, PathUse, ProgramOptions};
use crate::policy::word::{self, Word, listed};

pub fn sed(arguments: &[Word]) -> Behaviour {
    const FLAGS: &str = "-e= --expression= -f< --file< -l= --line-length= -n --quiet --silent -E -r \
        --regexp-extended -s --separate -z --null-data -u --unbuffered --posix";
    // `-i.bak` carries a suffix, and macOS wants an empty word for none.
    let suffixed = |word: &Word| {
        ["-i.", "--in-place=."].iter().any(|flag| word.text.starts_with(flag))
            && !word.text.contains('/')
    };
    let plain = |word: &Word| if suffixed(word) { Word::new("-i") } else { word.clone() };
    let mut arguments: Vec<_> = arguments.iter().map(plain).collect();
    arguments.dedup_by(|next, flag| flag.text == "-i" && next.text.is_empty());
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, &arguments, FLAGS);
    let (scripts, files) = scripts_and_files(&options, "-e --expression", "-f --file");
    let in_place = options.has("-i -I --in-place");
    if in_place {
        behaviour.effect = Effect::Edits;
    }
    behaviour.each_file(if in_place { &PathUse::Write } else { &PathUse::Read }, files);
    let script = scripts
        .iter()
        .map(|word| word.text.replace(word::TOKEN, "1"))
        .collect::<Vec<_>>()
        .join("\n");
    let odd_flags = options.flags.iter().any(|flag| {
        flag.role == Some('<')
            || (flag.role.is_none()
                && (flag.value.is_some() || !listed("-i --in-place", &flag.name)))
    });
    if odd_flags
        || options.might_hide_flags(&arguments)
        || !Word::new(&script).is_known()
        || only_filters(&script).is_none()
    {
        behaviour.holds_code(&script);
    }
    behaviour
}

/// The scripts that flags give, or else the first operand, and then the files.
fn scripts_and_files<'a>(
    options: &'a ProgramOptions<'a>,
    inline: &'a str,
    from_file: &str,
) -> (Vec<&'a Word>, &'a [&'a Word]) {
    match options.operands.split_first() {
        Some((script, files)) if !options.has(inline) && !options.has(from_file) => {
            (vec![script], files)
        }
        _ => (options.values(inline).collect(), &options.operands),
    }
}

/// `Some` if each command of a sed script is one that touches no file and runs nothing.
fn only_filters(script: &str) -> Option<()> {
    let mut rest = script.chars().peekable();
    while let Some(letter) = rest.next() {
        match letter {
            '/' => skip_delimited(&mut rest, '/', true)?,
            '\\' => {
                let delimiter = rest.next()?;
                skip_delimited(&mut rest, delimiter, true)?;
            }
            's' | 'y' => {
                let delimiter = rest.next()?;
                skip_delimited(&mut rest, delimiter, letter == 's')?;
                skip_delimited(&mut rest, delimiter, false)?;
                while rest
                    .next_if(|flag| flag.is_ascii_digit() || "gpiImM ".contains(*flag))
                    .is_some()
                {}
                rest.peek().is_none_or(|next| ";}\n".contains(*next)).then_some(())?;
            }
            'a' | 'i' | 'c' | '#' => while rest.next_if(|next| *next != '\n').is_some() {},
            ':' | 'b' | 't' | 'T' => {
                while rest.next_if(|next| word::is_name_letter(*next)).is_some() {}
            }
            _ if letter.is_ascii_digit() || " \t\n;,$!~+{}=IMpPdDnNqQgGhHxlzF".contains(letter) => {
            }
            _ => return None,
        }
    }
    Some(())
}

/// Fails where versions of sed disagree on the end: at a delimiter inside brackets.
fn skip_delimited(rest: &mut Peekable<Chars<'_>>, delimiter: char, is_regex: bool) -> Option<()> {
    let mut open = 0_usize;
    loop {
        match rest.next()? {
            letter if letter == delimiter => return (open == 0).then_some(()),
            '\\' if open == 0 => drop(rest.next()),
            '[' if is_regex
                && (open == 0 || rest.peek().is_some_and(|next| ":.=".contains(*next))) =>
            {
                open += 1;
                rest.next_if_eq(&'^');
                rest.next_if_eq(&']');
            }
            ']' => open = open.saturating_sub(1),
            _ => {}
        }
    }
}

pub fn awk(arguments: &[Word]) -> Behaviour {
    const FLAGS: &str =
        "-F= -v= --field-separator= --assign= -f< --file< -e= --source= -i= --include=";
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, arguments, FLAGS);
    let (scripts, files) = scripts_and_files(&options, "-e --source", "-f --file");
    let in_place = options.values("-i --include").any(|library| library.text == "inplace");
    let is_file =
        |word: &&&Word| !word.text.split_once('=').is_some_and(|(name, _)| word::is_name(name));
    for file in files.iter().filter(is_file) {
        behaviour.file(if in_place { PathUse::Write } else { PathUse::Read }, file);
    }
    let script = scripts.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join("\n");
    if !options.only("-F -v --field-separator --assign")
        || options.might_hide_flags(arguments)
        || !scripts.iter().all(|script| script.is_known())
        || awk_does_more(&script.replace("\\\n", ""))
    {
        behaviour.holds_code(&script);
    }
    behaviour
}

/// Whether an awk program might write a file, run a command or read one that is not named.
fn awk_does_more(program: &str) -> bool {
    let redirects =
        |code: &str| code.split_once("print").is_some_and(|it| it.1.contains(['>', '|']));
    // The program without its strings and regular expressions, as far as they are certain.
    let (mut code, mut rest) = (String::new(), program.chars().peekable());
    // Versions of awk disagree on whether this ends a bracket.
    let is_disputed = program.contains("\\]");
    let mut statement = 0;
    loop {
        let mut after = rest.clone();
        let Some(letter) = after.next() else { break };
        let may_start_regex = || {
            !is_disputed
                && code.trim_end().chars().next_back().is_none_or(|c| "{};(,!~&|".contains(c))
        };
        let is_certain = match letter {
            '"' => skip_delimited(&mut after, '"', false).is_some(),
            '/' => may_start_regex() && skip_delimited(&mut after, '/', true).is_some(),
            _ => letter != '#',
        };
        if !is_certain {
            break;
        }
        if matches!(letter, ';' | '}') {
            if redirects(&code[statement..]) {
                return true;
            }
            statement = code.len();
        }
        code.push(letter);
        rest = after;
    }
    code.extend(rest);
    redirects(&code[statement..])
        || ["system", "getline", "@", "ARGV", "SYMTAB"].iter().any(|word| code.contains(word))
}

pub fn jq(name: &str, arguments: &[Word]) -> Behaviour {
    const FLAGS: &str = "--indent= -L+ -i+ --inplace+ --in-place+ --split-exp+ --run-tests+";
    let mut own = Vec::new();
    let mut inputs = Vec::new();
    let mut rest = arguments.iter();
    while let Some(word) = rest.next() {
        match word.text.as_str() {
            "--arg" | "--argjson" => {
                own.extend(rest.by_ref().take(2).filter(|word| word.may_split()).cloned())
            }
            "--slurpfile" | "--rawfile" | "--argfile" => inputs.extend(rest.nth(1)),
            _ => own.push(word.clone()),
        }
    }
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, &own, FLAGS);
    let has_filter = name == "jq" && !options.has("-f --from-file");
    let files = options.operands.get(usize::from(has_filter)..).unwrap_or_default();
    // yq's filter is optional, so its first operand may be either.
    let (either, files) = files.split_at(usize::from(name == "yq").min(files.len()));
    behaviour.each_file(&PathUse::Mention, either);
    behaviour.each_file(
        if options.has("-i --inplace --in-place") { &PathUse::Write } else { &PathUse::Read },
        files,
    );
    behaviour.each_file(&PathUse::Read, &inputs);
    let text = word::joined(&own);
    let loads = ["import ", "include ", "load", "system", "eval("]
        .iter()
        .any(|word| text.contains(word) && (name == "yq" || word.ends_with(' ')));
    if loads || (name == "yq" && options.has("-s")) {
        behaviour.holds_code(&text);
    }
    behaviour
}
