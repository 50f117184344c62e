//! Working out what a shell command would run, read and write, without running it.
//!
//! `syntax` and `lexer` turn the text into steps, `flow` walks them with the variables and working
//! folder that each would see, `expand` makes their words, and `invoke` records each program.

mod builtins;
mod expand;
mod flow;
mod invoke;
mod lexer;
mod paths;
mod steps;
mod syntax;
mod variables;

use std::path::{Path, PathBuf};

use super::Filesystem;
use super::programs::{CommandGroup, Effect, PathUse, Reach};
use super::word::{self, MARKS, Word};
use crate::config::Paths;
use crate::text;

/// A longer command is not analysed. Linux could not pass it to a shell as one argument either.
const MAX_COMMAND_BYTES: usize = 128 << 10;
/// How deeply substitutions, groups and wrappers may nest.
const MAX_DEPTH: usize = 32;
const TOO_COMPLEX: &str = "the command is too long or too deeply nested to check";

#[derive(Debug, Default)]
pub struct Script {
    pub parts: Vec<CommandPart>,
    pub redirects: Vec<Access>,
    /// Each pipeline in plain words, for rules that span a pipe.
    pub pipelines: Vec<String>,
    /// The first cause why the command may do more than its parts say.
    pub doubt: Option<String>,
    /// Some doubt is about which programs run, and not only about their arguments.
    pub hides_code: bool,
    /// The files that it runs.
    pub scripts: Vec<PathBuf>,
    /// A file that the command writes and then runs.
    pub rewritten: Option<String>,
    /// Why it may never run.
    pub refusal: Option<String>,
}

/// What a program may make of its standard input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum InputUse {
    #[default]
    Nothing,
    /// The input may tell the program what to do, as a patch or a manifest would.
    Data,
    Code,
}

/// One program that the command starts.
#[derive(Debug, Default)]
pub struct CommandPart {
    pub words: Vec<Word>,
    /// The words without options that only choose where it acts, as `git -C` does.
    pub plain: Option<Vec<Word>>,
    /// The variables set for it alone, if one of them could change what it runs.
    pub prefix: Vec<String>,
    /// The wrappers and variables that were written before the program.
    pub lead: Vec<String>,
    pub effect: Effect,
    pub major: Option<&'static str>,
    /// A part that it owns is a major move.
    pub starts_major: bool,
    /// The part only removes files, so it is a major move only if they cannot be had back.
    pub removes: bool,
    pub input: InputUse,
    pub reach: Reach,
    /// Text that it may run as code in a language other than the shell's.
    pub code: Vec<String>,
    pub accesses: Vec<Access>,
    /// The part that starts this one and whose allow rule covers it, as `uv run` does.
    pub owner: Option<usize>,
    /// git may record something in its settings along the way.
    pub bookkeeping: bool,
}

#[derive(Clone, Debug)]
pub struct Access {
    /// `None` if it is only known once the command runs.
    pub path: Option<PathBuf>,
    pub usage: PathUse,
    /// A `cd` before it may have failed or not, and one way or the other the path is in the project.
    pub may_be_inside: bool,
}

pub fn analyse(command: &str, cwd: &Path, paths: &Paths, disk: &dyn Filesystem) -> Script {
    let mut walker = flow::Walker::new(cwd, paths, disk);
    if command.contains(|letter| letter < '\t') {
        walker.doubt("the command holds control characters");
    }
    walker.source(command, &super::programs::DataFlow::Unknown);
    walker.script
}

impl Access {
    fn new(path: Option<PathBuf>, usage: PathUse) -> Self {
        Self { path, usage, may_be_inside: false }
    }
}

impl CommandPart {
    pub fn program(&self) -> &str {
        self.words.first().map_or("", Word::program)
    }

    pub fn is_major(&self) -> bool {
        self.major.is_some() || self.starts_major
    }

    pub fn plain_words(&self) -> &[Word] {
        self.plain.as_deref().unwrap_or(&self.words)
    }

    pub fn group(&self) -> Option<CommandGroup> {
        let is_plain = self.prefix.iter().all(|variable| variable.starts_with("PYTHONPATH="));
        CommandGroup::of(self.plain_words()).filter(|_| is_plain)
    }

    /// The part in a few words, for a reason.
    pub fn shown(&self) -> String {
        let words = [self.prefix.clone(), word::as_written(&self.words)].concat();
        format!("`{}`", text::one_line(&words.join(" ").replace(MARKS, "…"), 80))
    }
}
