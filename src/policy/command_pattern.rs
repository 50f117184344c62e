//! The pattern of a `Bash(…)` rule. As an allow rule it matches only what is certain, and as a
//! deny or ask rule whatever could be the same command.

use std::path::Path;

use super::programs::{self, CommandGroup, abbreviates, is_flag};
use super::shell::CommandPart;
use super::wildcard;
use super::word::{self, MARKS, Word, listed};

/// Stand for a wildcard, and for a blank inside a word, while a pattern is taken apart.
const STAR: &str = "\u{7}";
const BLANK: &str = "\u{8}";

/// Flags that mean the same, by program.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("rm cp chmod chown chgrp", &["-r -R --recursive", "-f --force"]),
    ("git", &["-f --force --force-with-lease", "-d --delete", "-a --all", "-n --no-verify"]),
    ("npm pnpm yarn", &["-g --global", "install i add", "uninstall remove rm un"]),
    ("kill pkill killall", &["-9 -KILL -SIGKILL"]),
];

#[derive(Clone, Debug)]
pub struct CommandPattern {
    text: String,
    /// The pattern's words, each as a [`wildcard`] pattern.
    words: Vec<String>,
    /// The pattern ends in `:*` or ` *`, so any words may follow.
    open: bool,
    group: Option<CommandGroup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    No,
    Perhaps,
    Yes,
}

impl CommandPattern {
    pub fn parse(text: &str, home: &Path) -> Self {
        let prefix = text.strip_suffix(":*").or(text.strip_suffix(" *"));
        let stars = prefix.unwrap_or(text).split("\\*").map(|part| part.replace('*', STAR));
        let marked = stars.collect::<Vec<_>>().join("*");
        let words = shlex::split(&marked)
            .filter(|words| !words.is_empty())
            .unwrap_or_else(|| marked.split_whitespace().map(str::to_owned).collect());
        let pattern = |word: &String| {
            let rest = ["~", "$HOME", "${HOME}"].iter().find_map(|start| word.strip_prefix(start));
            let word = match rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                Some(rest) => format!("{}{rest}", home.display()),
                None => word.clone(),
            };
            wildcard::escape(&word).replace(STAR, "*").replace(' ', BLANK)
        };
        Self {
            text: text.to_owned(),
            words: words.iter().map(pattern).collect(),
            open: prefix.is_some(),
            group: CommandGroup::named(text),
        }
    }

    pub fn is_exact(&self) -> bool {
        !self.open && !self.is_group() && !self.words.iter().any(|word| has_star(word))
    }

    pub fn is_group(&self) -> bool {
        self.group.is_some()
    }

    /// Whether the rule is this very command, character for character.
    pub fn spells_out(&self, command: &str) -> bool {
        self.is_exact() && self.text.replace("\\*", "*") == command.trim()
    }

    pub fn allows(&self, part: &CommandPart) -> bool {
        if self.is_group() {
            return part.group() == self.group;
        }
        let forms = || {
            let mut forms = vec![word::as_written(&part.words)];
            forms.extend(part.plain.as_deref().map(word::as_written));
            if let Some(program) = part
                .words
                .first()
                .filter(|word| word.text.contains('/') && word.is_system_program())
            {
                forms.push([&[program.program().to_owned()], &forms[0][1..]].concat());
            }
            forms
        };
        // What stands before the program must be matched word for word, and the program named.
        let after = |lead: &[String]| {
            let (start, rest) = self.words.split_at_checked(lead.len())?;
            let fits = start
                .iter()
                .zip(lead)
                .all(|(pattern, word)| wildcard::matches(pattern, &word.replace(' ', BLANK)));
            let names_program =
                lead.is_empty() || rest.first().is_some_and(|program| !has_star(program));
            (fits && names_program).then_some(rest)
        };
        let mut patterns = [&part.prefix, &part.lead].into_iter().filter_map(|lead| after(lead));
        patterns.any(|pattern| forms().iter().any(|form| self.fits(pattern, form, BLANK)))
    }

    fn fits(&self, pattern: &[String], words: &[String], blank: &str) -> bool {
        let pattern = pattern.join(" ").replace(BLANK, blank);
        let text = words.iter().map(|word| word.replace(' ', blank)).collect::<Vec<_>>().join(" ");
        wildcard::matches(&pattern, &text)
            || (self.open && wildcard::matches(&format!("{pattern} *"), &text))
    }

    /// Whether a guard that spans more than one program, such as `curl * | sh`, matches the text.
    pub fn guards_text(&self, text: &str) -> bool {
        (self.text.starts_with('*') || self.text.contains(['|', '&', ';', '<', '>', '$', '`']))
            && (self.text == text.trim()
                || self.fits(
                    &self.words,
                    &text.split_whitespace().map(str::to_owned).collect::<Vec<_>>(),
                    " ",
                ))
    }

    pub fn guards(&self, part: &CommandPart) -> Likeness {
        if self.is_group() && CommandGroup::of(part.plain_words()) == self.group {
            return Likeness::Yes;
        }
        let Some((wanted, wanted_arguments)) = self.words.split_first() else {
            return Likeness::No;
        };
        let Some((program, arguments)) = part.words.split_first() else { return Likeness::No };
        let name = program.program().to_ascii_lowercase();
        let wanted_name = wanted
            .rsplit('/')
            .next()
            .filter(|name| !name.starts_with('*') || *name == wanted)
            .unwrap_or(wanted);
        let same_program = wildcard::matches(&wanted_name.to_ascii_lowercase(), &name);
        if same_program || has_star(wanted) || wanted.contains('=') {
            let written = word::as_written(&part.words);
            let forms = [
                [std::slice::from_ref(&name), &written[1..]].concat(),
                [&part.lead[..], &written].concat(),
                written,
            ];
            if forms.iter().any(|form| self.fits(&self.words, form, " ")) {
                return Likeness::Yes;
            }
        }
        let likeness = if same_program {
            self.resembles(&name, wanted_arguments, arguments)
        } else {
            Likeness::No
        };
        if likeness == Likeness::No && part.code.iter().any(|code| self.is_mentioned_in(code)) {
            return Likeness::Perhaps;
        }
        likeness
    }

    /// Whether the pattern's words all occur, in order, in code that is not parsed.
    pub fn is_mentioned_in(&self, code: &str) -> bool {
        let mut words =
            code.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter));
        let wanted = self.words.iter().flat_map(|word| {
            word.split(|letter: char| !letter.is_alphanumeric() && !"-_*".contains(letter))
        });
        let mut wanted = wanted.filter(|word| !matches!(*word, "" | "*")).peekable();
        wanted.peek().is_some()
            && wanted.all(|pattern| words.any(|word| wildcard::matches(pattern, word)))
    }

    /// Compares flags in any order, bundling and spelling, and operands in order.
    fn resembles(&self, program: &str, wanted: &[String], arguments: &[Word]) -> Likeness {
        let open = self.open || wanted.last().is_some_and(|last| last.ends_with('*'));
        let (wanted_flags, wanted_operands): (Vec<_>, Vec<_>) = wanted
            .iter()
            .map(String::as_str)
            .filter(|word| *word != "--")
            .partition(|word| is_flag(word));
        let mut flags: Vec<String> = arguments
            .iter()
            .filter(|word| is_flag(&word.text))
            .flat_map(|word| single_flags(program, &word.text))
            .collect();
        if program == "git" && arguments.iter().any(|word| word.text.starts_with('+')) {
            flags.push("-f".into());
        }
        let wanted_flags: Vec<_> = wanted_flags
            .iter()
            .flat_map(|flag| single_flags(program, flag.trim_end_matches('*')))
            .collect();
        let has_flags =
            wanted_flags.iter().all(|wanted| flags.iter().any(|flag| same(program, wanted, flag)));
        let flag_likeness = match has_flags {
            true => Likeness::Yes,
            false if arguments.iter().any(Word::may_be_any_flag) => Likeness::Perhaps,
            false => return Likeness::No,
        };
        let anywhere = programs::takes_only_files(program);
        let mut best = Likeness::No;
        let mut may_be_value = false;
        // The first operand is a subcommand, unless it could be the value of a flag before it.
        for (index, word) in arguments.iter().enumerate().take(64) {
            if is_flag(&word.text) || (word.text.starts_with('+') && index == 0) {
                may_be_value =
                    is_flag(&word.text) && !word.text.contains('=') && word.text != "--no-pager";
                continue;
            }
            let rest = &arguments[index..];
            let is_wanted =
                |flag: &String| wanted_flags.iter().any(|wanted| same(program, wanted, flag));
            let no_more_flags = rest
                .iter()
                .filter(|word| is_flag(&word.text) && word.text != "--")
                .all(|word| single_flags(program, &word.text).iter().all(is_wanted));
            if open || no_more_flags {
                best = best.max(operands_resemble(program, &wanted_operands, rest, open, anywhere));
            }
            if !std::mem::take(&mut may_be_value) || anywhere {
                return best.min(flag_likeness);
            }
        }
        let unread = arguments.len() > 64;
        let no_operands = wanted_operands.iter().all(|word| *word == "*")
            && (open || flags.len() == wanted_flags.len());
        best.max(if no_operands {
            Likeness::Yes
        } else if unread {
            Likeness::Perhaps
        } else {
            Likeness::No
        })
        .min(flag_likeness)
    }
}

/// `anywhere` lets the first wanted operand come later than first.
fn operands_resemble(
    program: &str,
    wanted: &[&str],
    arguments: &[Word],
    open: bool,
    anywhere: bool,
) -> Likeness {
    let operands: Vec<_> = arguments.iter().filter(|word| !is_flag(&word.text)).collect();
    let attempt = |guess: bool| {
        let mut rest = operands.iter();
        let mut anchored = !anywhere;
        for pattern in wanted {
            if *pattern == "*" {
                anchored = false;
                continue;
            }
            let fits = |word: &&&Word| {
                is_operand(program, pattern, word) || (guess && could_be(pattern, word))
            };
            let found = if std::mem::take(&mut anchored) {
                rest.next().filter(fits)
            } else {
                rest.find(fits)
            };
            match found {
                Some(word) if word.may_split() => return true,
                Some(_) => {}
                None => return false,
            }
        }
        let certain = operands.iter().filter(|word| !(guess && word.may_split())).count();
        open || wanted.contains(&"*") || certain <= wanted.len() || (anywhere && !wanted.is_empty())
    };
    if attempt(false) {
        Likeness::Yes
    } else if attempt(true) {
        Likeness::Perhaps
    } else {
        Likeness::No
    }
}

fn is_operand(program: &str, pattern: &str, word: &Word) -> bool {
    fn tidy(path: &str) -> &str {
        let path = path.strip_prefix("./").filter(|rest| !rest.is_empty()).unwrap_or(path);
        path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path)
    }
    let text = word.text.replace(' ', BLANK);
    word.is_known()
        && (wildcard::matches(tidy(pattern), tidy(&text)) || same(program, pattern, &text))
}

/// Whether a word that is not fully known, or a glob, could turn out to be what is wanted.
fn could_be(pattern: &str, word: &Word) -> bool {
    let shape = match &word.glob {
        _ if word.may_split() => return true,
        Some(glob) => glob.to_string(),
        None if word.is_known() => return false,
        None => wildcard::escape(&word.text),
    };
    (has_star(pattern) && !word.is_known())
        || wildcard::matches(&shape.replace(MARKS, "*"), &wildcard::unescape(pattern))
}

/// A bundle such as `-rf` as separate flags.
fn single_flags(program: &str, flag: &str) -> Vec<String> {
    let has_long_flags_with_one_dash = listed("find go java terraform kill pkill killall", program);
    if flag.starts_with("--") || has_long_flags_with_one_dash {
        return vec![flag.to_owned()];
    }
    let mut flags: Vec<_> = flag.chars().skip(1).map(|letter| format!("-{letter}")).collect();
    if program == "git" && flags.iter().any(|flag| flag == "-D") {
        flags.retain(|flag| flag != "-D");
        flags.extend(["-d".into(), "-f".into()]);
    }
    flags
}

fn same(program: &str, wanted: &str, given: &str) -> bool {
    let name = if wanted.contains('=') { given } else { given.split('=').next().unwrap_or(given) };
    let is = |known: &str| known == name || abbreviates(name, known);
    let mut groups = SYNONYMS
        .iter()
        .filter(|(programs, _)| listed(programs, program))
        .flat_map(|(_, groups)| *groups);
    is(wanted) || groups.any(|group| listed(group, wanted) && group.split(' ').any(is))
}

fn has_star(pattern: &str) -> bool {
    wildcard::unescaped(pattern).any(|(_, letter)| letter == '*')
}
