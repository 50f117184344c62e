//! What programs do with their arguments. A program that is not known here may change anything.

mod ancestry;
mod dangers;
mod databases;
mod editors;
mod git;
mod groups;
mod network;
mod options;
mod readers;
mod remote;
mod scripted;
mod searchers;
mod wrappers;

pub use ancestry::{is_ordinary_fetch, major_command};
pub use dangers::{DISCARDS, acts_through_a_server, is_bounded_by_the_sandbox};
pub use databases::{destroys, is_server_client};
pub use git::{PREFERENCES, git_verb};
pub use groups::{CHECKERS, CommandGroup};
pub use network::Reach;
pub use options::{ProgramOptions, abbreviates, is_flag};
pub use wrappers::is_interpreter;

use super::wildcard;
use super::word::{UNKNOWN, Word, listed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// The program writes nothing, uses no network, and starts only what its arguments show.
    Reads,
    /// The program changes only the files that its arguments show.
    Edits,
    #[default]
    Changes,
}

/// What a program does with a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathUse {
    /// Learns no more than that it is there.
    Enter,
    List,
    Read,
    /// Reads git's copy. A leading `:/` is the root of the work tree.
    Stored,
    /// Prints the changes to all that git tracks below it.
    History,
    Search(Tree),
    Write,
    /// Writes it or, if it is a folder, this name in it.
    Receive(String),
    Remove {
        recursive: bool,
    },
    ChangeBelow(Tree),
    /// Writes the user's own git settings, whatever the path.
    GlobalSettings,
    /// An argument of a program that is not known, which may be a path.
    Name,
    /// A word inside an argument, which counts only if it is a file that must stay hidden.
    Mention,
}

/// Which files below a folder are reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tree {
    pub skips: super::Skips,
    /// If there are any, only the names that match one of them.
    pub only: Vec<String>,
    /// Everything inside a folder whose name matches `only` is reached too.
    pub whole_folders: bool,
    /// Of the files that match, only the names are printed.
    pub names_only: bool,
}

/// What flows into or out of a program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DataFlow {
    #[default]
    Unknown,
    Text(String),
    /// Paths from a listing.
    Paths,
    Download,
}

/// Something that a program starts.
pub struct InnerRun {
    pub inner: InnerCommand,
    /// An allow rule for the outer program covers it. Guards still see it.
    pub covered: bool,
    pub passes_streams: bool,
}

pub enum InnerCommand {
    Command { assignments: Vec<String>, words: Vec<Word> },
    Script(String),
}

#[derive(Default)]
pub struct Behaviour {
    pub effect: Effect,
    /// The folders that it moves through before it acts.
    pub folders: Vec<Word>,
    pub files: Vec<(PathUse, Word)>,
    /// The trees whose paths the program prints or hands on.
    pub finds: Vec<(Tree, Word)>,
    /// The program prints changes from git, to those of these words that are paths or else to all
    /// files.
    pub history: Option<Vec<Word>>,
    pub runs: Vec<InnerRun>,
    /// The file that it runs.
    pub script: Option<Word>,
    pub code: Vec<String>,
    pub output: DataFlow,
    pub plain: Option<Vec<Word>>,
    pub bookkeeping: bool,
    pub major: Option<&'static str>,
    /// The program removes files and does nothing else.
    pub removes: bool,
    /// The program discards the changes to any of these words that is a path.
    pub restores: Vec<Word>,
    /// The program only restores those paths from git's index, so an unchanged file loses nothing.
    pub only_restores: bool,
    /// The program runs its standard input as code or, for `obeys_input`, may take commands from
    /// there.
    pub runs_input: bool,
    pub obeys_input: bool,
    pub reach: Reach,
    pub doubt: Option<&'static str>,
    /// Why the values that the program gets are unknown. Unlike with `doubt`, what runs is known.
    pub vagueness: Option<&'static str>,
    pub refusal: Option<String>,
}

pub fn behaviour(program: &Word, arguments: &[Word], input: &DataFlow) -> Behaviour {
    // macOS finds `GIT` as `git`.
    let name = program.program().to_ascii_lowercase();
    let mut behaviour = known(&name, arguments, input).unwrap_or_else(|| {
        let mut behaviour = Behaviour::new(Effect::Changes);
        behaviour.name_all(arguments);
        behaviour
    });
    if name != program.program() {
        behaviour.effect = Effect::Changes;
    }
    if behaviour.effect != Effect::Reads {
        behaviour.major = behaviour.major.or_else(|| dangers::major(&name, arguments, input));
        if let Some(file) =
            databases::file_of(&name, arguments).filter(|_| behaviour.major.is_some())
        {
            behaviour.each_file(&PathUse::Remove { recursive: false }, &file);
            behaviour.removes = true;
        }
        behaviour.reach = network::reach(&name, arguments, behaviour.major.is_some());
        let has_statement = arguments.iter().any(|word| word.text.contains(' '));
        behaviour.obeys_input = (databases::is_client(&name) || name == "ssh") && !has_statement;
    }
    behaviour.refusal = dangers::refusal(&name, arguments);
    behaviour
}

fn known(name: &str, arguments: &[Word], input: &DataFlow) -> Option<Behaviour> {
    match name {
        "git" => Some(git::git(arguments)),
        "sed" | "gsed" => Some(scripted::sed(arguments)),
        "awk" | "gawk" | "mawk" | "nawk" => Some(scripted::awk(arguments)),
        "jq" | "yq" => Some(scripted::jq(name, arguments)),
        "grep" | "egrep" | "fgrep" | "rgrep" | "zgrep" => {
            Some(searchers::grep(name, arguments, input))
        }
        "rg" | "ag" | "ack" => Some(searchers::ripgrep(name, arguments, input)),
        // The operands of `ssh` are paths on the other host.
        "ssh" => Some(Behaviour::new(Effect::Changes)),
        "find" => Some(searchers::find(arguments)),
        "fd" | "fdfind" => Some(searchers::fd(arguments)),
        _ => readers::reader(name, arguments, input)
            .or_else(|| editors::editor(name, arguments))
            .or_else(|| wrappers::wrapper(name, arguments, input)),
    }
}

/// Whether these could be the arguments of a major move, or hold code, for a program that is not
/// known. The `variables` beside it may well be named after it, as `$KUBECTL` is.
pub fn could_be_major(arguments: &[Word], variables: &[String]) -> bool {
    let is_major =
        |name: &str| behaviour(&Word::new(name), arguments, &DataFlow::Unknown).major.is_some();
    arguments.is_empty()
        || arguments.iter().any(|word| word.text.contains(' '))
        || "git rm npm make docker".split(' ').any(is_major)
        || variables.iter().flat_map(|name| name.split('_')).any(is_major)
}

/// Whether the name is that of a program with rules of its own here.
pub fn is_known(name: &str) -> bool {
    known(name, &[], &DataFlow::Unknown).is_some() || dangers::refusal(name, &[]).is_some()
}

/// Whether all its operands are files, so that none is a subcommand.
pub fn takes_only_files(name: &str) -> bool {
    readers::reads_operands(name) || listed(editors::FILE_PROGRAMS, name)
}

impl Behaviour {
    pub fn new(effect: Effect) -> Self {
        Self { effect, ..Self::default() }
    }

    /// Starts from what the described flags do. See [`ProgramOptions`].
    fn with_flags<'a>(
        effect: Effect,
        arguments: &'a [Word],
        described: &str,
    ) -> (Self, ProgramOptions<'a>) {
        let (mut behaviour, options) =
            (Self::new(effect), ProgramOptions::parse(arguments, described));
        behaviour.take_flags(&options);
        if described.contains(['>', '!', '+']) && options.might_hide_flags(arguments) {
            behaviour.effect = Effect::Changes;
        }
        if described.contains(['<', '?']) && arguments.iter().any(Word::may_split) {
            behaviour.file(PathUse::Read, &Word::new(UNKNOWN));
        }
        (behaviour, options)
    }

    fn take_flags(&mut self, options: &ProgramOptions<'_>) {
        for flag in &options.flags {
            if matches!(flag.role, Some('>' | '!' | '+')) {
                self.effect = Effect::Changes;
            }
            match (flag.role, &flag.value) {
                (Some('<'), Some(file)) => self.file(PathUse::Read, file),
                (Some('>'), Some(file)) => self.file(PathUse::Write, file),
                (Some('!'), Some(code)) => self.runs_script(&code.text),
                (Some('?'), _) => self.file(PathUse::Read, &Word::new(UNKNOWN)),
                (None, Some(value)) => self.file(PathUse::Mention, value),
                _ => {}
            }
        }
    }

    pub fn file(&mut self, usage: PathUse, file: &Word) {
        if file.text != "-" && !file.text.is_empty() {
            self.files.push((usage, file.clone()));
        }
    }

    fn each_file(&mut self, usage: &PathUse, files: &[&Word]) {
        files.iter().for_each(|file| self.file(usage.clone(), file));
    }

    /// As [`Self::each_file`], for a program that takes the working folder if it is given none.
    fn each_or_here(&mut self, usage: &PathUse, files: &[&Word]) {
        let here = Word::new(".");
        self.each_file(usage, &if files.is_empty() { vec![&here] } else { files.to_vec() });
    }

    /// Takes each argument, or the value in a `--flag=value` or `@file`, for a possible path.
    pub fn name_all<'a>(&mut self, arguments: impl IntoIterator<Item = &'a Word>) {
        for argument in arguments.into_iter().filter(|word| !word.text.contains("://")) {
            let text = argument.text.as_str();
            if text.contains(char::is_whitespace) {
                self.file(PathUse::Mention, argument);
                continue;
            }
            let value = match text.split_once('=') {
                Some((flag, _)) if flag.contains("exclude") || flag.contains("ignore") => continue,
                Some((_, value)) if argument.glob.is_none() => value,
                None if text.starts_with("--") => continue,
                None if is_flag(text) => {
                    let attached = text.get(2..).unwrap_or_default();
                    self.file(PathUse::Mention, &Word::new(attached.trim_start_matches('@')));
                    continue;
                }
                _ => text,
            };
            self.file(PathUse::Name, &Word::new(value.trim_start_matches('@')));
        }
    }

    /// Notes code in another language, in which guards look for the commands and files they name.
    fn holds_code(&mut self, code: &str) {
        const MAX_MENTIONS: usize = 200;
        self.effect = Effect::Changes;
        self.code.push(code.to_owned());
        let quoted = code.split(['"', '\'', '`', ' ', '\n']).filter(|text| {
            text.contains(['.', '/']) && text.len() < 256 && !text.contains(['(', ')', '=', ';'])
        });
        for text in super::findings::distinct(quoted).into_iter().take(MAX_MENTIONS) {
            self.file(PathUse::Mention, &Word::new(text));
        }
    }

    fn runs_script(&mut self, code: &str) {
        self.runs.push(InnerRun {
            inner: InnerCommand::Script(code.to_owned()),
            covered: false,
            passes_streams: false,
        });
    }

    fn runs_command(&mut self, words: Vec<Word>) -> &mut InnerRun {
        let inner = InnerCommand::Command { assignments: Vec::new(), words };
        self.runs.push_mut(InnerRun { inner, covered: false, passes_streams: false })
    }

    pub fn runs_file(&mut self, file: &Word) {
        self.effect = Effect::Changes;
        self.output = self.output.mixed();
        self.script = Some(file.clone());
    }
}

impl ProgramOptions<'_> {
    /// Whether a word that is not known yet could turn out to be a flag.
    fn might_hide_flags(&self, arguments: &[Word]) -> bool {
        let before_dashes = arguments.split(|word| word.text == "--").next().unwrap_or_default();
        let is_value = |word: &Word| !is_flag(&word.text) && !self.operands.contains(&word);
        before_dashes
            .iter()
            .any(|word| word.may_split() || (word.may_be_any_flag() && !is_value(word)))
    }
}

impl Tree {
    pub fn reaches(&self, path: &std::path::Path) -> bool {
        let fits = |name: &std::ffi::OsStr| {
            self.only.iter().any(|pattern| wildcard::matches(pattern, &name.to_string_lossy()))
        };
        let names = if self.whole_folders { usize::MAX } else { 1 };
        self.only.is_empty() || path.iter().rev().take(names).any(fits)
    }
}

impl DataFlow {
    /// What is still known of it once something else has read from it.
    pub fn remainder(&self) -> Self {
        if *self == Self::Paths { Self::Paths } else { self.mixed() }
    }

    /// What is still known of it once something else has added to it.
    pub fn mixed(&self) -> Self {
        if *self == Self::Download { Self::Download } else { Self::Unknown }
    }
}
