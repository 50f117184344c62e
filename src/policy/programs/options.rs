//! Splitting a program's arguments into flags and operands.
//!
//! A program's flags are described by a list such as `-n= --output> -v`, where the last character
//! says what a flag does:
//!
//! | `=` | takes a value | `<` | reads the file that follows | `>` | writes the file that follows |
//! |---|---|---|---|---|---|
//! | `!` | runs the command that follows | `+` | changes something | `?` | reads files that are not named |

use crate::policy::word::{Word, listed};

pub struct Flag {
    pub name: String,
    pub value: Option<Word>,
    /// The character that ends the flag's description: a blank for a plain flag, or `None` if the
    /// flag is not described.
    pub role: Option<char>,
}

#[derive(Default)]
pub struct ProgramOptions<'a> {
    pub flags: Vec<Flag>,
    pub operands: Vec<&'a Word>,
}

const ROLES: [char; 6] = ['=', '<', '>', '!', '+', '?'];

impl<'a> ProgramOptions<'a> {
    /// Flags may come anywhere before `--`.
    pub fn parse(mut arguments: &'a [Word], described: &str) -> Self {
        let mut options = Self::default();
        loop {
            let (ended, rest) = options.take_flags(arguments, described);
            match rest.split_first() {
                Some((operand, rest)) if !ended => {
                    options.operands.push(operand);
                    arguments = rest;
                }
                _ => {
                    options.operands.extend(rest);
                    return options;
                }
            }
        }
    }

    /// The flags before the first operand, and the words from there on.
    pub fn leading(arguments: &'a [Word], described: &str) -> (Self, &'a [Word]) {
        let mut options = Self::default();
        let (_, rest) = options.take_flags(arguments, described);
        (options, rest)
    }

    /// Returns whether `--` ended the flags, and what is left.
    fn take_flags(&mut self, arguments: &'a [Word], described: &str) -> (bool, &'a [Word]) {
        let mut rest = arguments.iter();
        while let Some(word) = rest.as_slice().first().filter(|word| is_flag(&word.text)) {
            rest.next();
            let text = word.text.as_str();
            if text == "--" {
                return (true, rest.as_slice());
            }
            let takes_value = |role| matches!(role, Some('=' | '<' | '>' | '!' | '?'));
            if text.starts_with("--") {
                let (name, value) =
                    text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
                let role = role_of(name, described);
                let value = value
                    .map(Word::new)
                    .or_else(|| takes_value(role).then(|| rest.next().cloned())?);
                self.flags.push(Flag { name: name.to_owned(), value, role });
                continue;
            }
            for (at, letter) in text.char_indices().skip(1) {
                let (name, attached) = (format!("-{letter}"), &text[at + letter.len_utf8()..]);
                let role = role_of(&name, described);
                if takes_value(role) {
                    let value = if attached.is_empty() {
                        rest.next().cloned()
                    } else {
                        Some(Word::new(attached))
                    };
                    self.flags.push(Flag { name, value, role });
                    break;
                }
                self.flags.push(Flag { name, value: None, role });
            }
        }
        (false, rest.as_slice())
    }

    fn named<'s>(&'s self, names: &'s str) -> impl Iterator<Item = &'s Flag> {
        self.flags.iter().filter(move |flag| {
            names.split(' ').any(|name| {
                flag.name == name || (flag.role != Some(' ') && abbreviates(&flag.name, name))
            })
        })
    }

    /// Whether any of these flags is given, perhaps abbreviated.
    pub fn has(&self, names: &str) -> bool {
        self.named(names).next().is_some()
    }

    pub fn values<'s>(&'s self, names: &'s str) -> impl Iterator<Item = &'s Word> {
        self.named(names).filter_map(|flag| flag.value.as_ref())
    }

    /// Whether no flag but these is given.
    pub fn only(&self, names: &str) -> bool {
        self.flags.iter().all(|flag| listed(names, &flag.name))
    }

    pub fn operand(&self, index: usize) -> &'a str {
        self.operands.get(index).map_or("", |word| &word.text)
    }
}

pub fn is_flag(text: &str) -> bool {
    text.len() > 1 && text.starts_with('-')
}

/// Most programs take any unambiguous start of a long flag.
pub fn abbreviates(given: &str, name: &str) -> bool {
    given.len() > 2 && given.starts_with("--") && name.starts_with(given)
}

fn role_of(flag: &str, described: &str) -> Option<char> {
    let mut entries =
        described.split_ascii_whitespace().map(|entry| match entry.strip_suffix(ROLES) {
            Some(name) => (name, entry.chars().next_back().unwrap_or(' ')),
            None => (entry, ' '),
        });
    // An abbreviation is only ever taken for a flag that matters, never to skip a word.
    let exact = entries.clone().find(|(name, _)| *name == flag);
    let matters = |role: &char| !matches!(role, ' ' | '=');
    exact
        .or_else(|| entries.find(|(name, role)| matters(role) && abbreviates(flag, name)))
        .map(|(_, role)| role)
}
