//! What is known of the shell's variables and working folder at one point in a command.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::policy::word::{TOKEN, UNKNOWN, listed};

/// Past this many possible folders, or variables, they count as unknown.
const MAX_FOLDERS: usize = 8;
const MAX_VARIABLES: usize = 64;
const MAX_VALUE_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShellState {
    /// Every folder that the shell may be in. Empty if it could be anywhere.
    pub folders: Vec<PathBuf>,
    /// A variable that is missing has the value that the environment gave it.
    values: BTreeMap<String, String>,
}

impl ShellState {
    pub fn new(folder: PathBuf) -> Self {
        Self { folders: vec![folder], values: BTreeMap::new() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// Fails if there are too many variables to follow.
    pub fn set(&mut self, name: &str, value: &str) -> bool {
        let fits = self.values.len() < MAX_VARIABLES || self.values.contains_key(name);
        if fits {
            let value = if value.len() > MAX_VALUE_BYTES { UNKNOWN.into() } else { value.into() };
            self.values.insert(name.to_owned(), value);
        }
        fits
    }

    pub fn forget_values(&mut self) {
        self.values.values_mut().for_each(|value| *value = UNKNOWN.into());
    }

    /// Keeps only what holds in both states.
    pub fn merge(&mut self, other: &Self) {
        if self == other {
            return;
        }
        let known = !self.folders.is_empty() && !other.folders.is_empty();
        self.folders.extend_from_slice(&other.folders);
        self.folders.sort();
        self.folders.dedup();
        if !known || self.folders.len() > MAX_FOLDERS {
            self.folders.clear();
        }
        let names: Vec<_> = self.values.keys().chain(other.values.keys()).cloned().collect();
        for name in names {
            let both = [self.get(&name), other.get(&name)];
            if both[0] != both[1] {
                let mark = if both.iter().all(|value| value.is_some_and(is_number)) {
                    TOKEN
                } else {
                    UNKNOWN
                };
                self.values.insert(name, mark.into());
            }
        }
    }
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_digit() || letter == TOKEN)
}

/// Whether setting it for a program cannot change what that program runs, loads or writes.
pub fn is_harmless(name: &str) -> bool {
    const NAMES: &str = "LANG LANGUAGE TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR \
        CLICOLOR_FORCE COLORTERM CI DEBUG VERBOSE LOG_LEVEL PORT NODE_ENV RAILS_ENV RACK_ENV \
        APP_ENV MIX_ENV RUST_LOG RUST_BACKTRACE RUST_TEST_THREADS CARGO_TERM_COLOR \
        CARGO_INCREMENTAL PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED GOOS GOARCH \
        CGO_ENABLED GO111MODULE GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS TIME_STYLE GREP_COLORS";
    listed(NAMES, name) || name.starts_with("LC_")
}

/// Whether a plain assignment may reach later commands: the shell reads the variable itself, or
/// the environment is likely to export it.
pub fn steers_commands(name: &str) -> bool {
    const NAMES: &str = "IFS ENV HOME PWD OLDPWD SHELL SHELLOPTS PS4 GLOBIGNORE EXECIGNORE TMPDIR \
        CC CXX VISUAL BROWSER LESS LESSOPEN KUBECONFIG POSIXLY_CORRECT";
    const STARTS: &str = "BASH LD_ DYLD_ GIT_ SSH_ XDG_ NODE_ NPM_ npm_ PYTHON PIP_ PERL RUBY \
        CARGO RUST GO JAVA DOCKER_ AWS_ CLYDE_ RIPGREP_";
    const ENDS: &str = "PATH _HOME PAGER EDITOR FLAGS _OPTS _OPTIONS _COMMAND _PROXY _proxy";
    !is_harmless(name)
        && (listed(NAMES, name)
            || STARTS.split_whitespace().any(|start| name.starts_with(start))
            || ENDS.split_whitespace().any(|end| name.ends_with(end)))
}
