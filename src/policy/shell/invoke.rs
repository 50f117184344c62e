//! Recording each program that a command starts, with the files that it uses.

use std::path::PathBuf;

use super::flow::Walker;
use super::steps::RawWord;
use super::variables::is_harmless;
use super::{CommandPart, InputUse};
use crate::config::Paths;
use crate::policy::programs::{self, Behaviour, DataFlow, Effect, InnerCommand, InnerRun, PathUse};
use crate::policy::word::{self, Word, listed};
use crate::policy::{Lookup, Removal};

const RESERVED: &str =
    "! { } [[ ]] if then elif else fi for select while until do done case esac function coproc";

/// How a program is started.
#[derive(Clone, Copy)]
struct StartContext<'a> {
    assignments: &'a [String],
    /// The wrappers before it.
    lead: &'a [String],
    input: &'a DataFlow,
}

impl Walker<'_> {
    pub fn simple(&mut self, raw: &[RawWord], input: &DataFlow) -> DataFlow {
        let (assignments, rest) = raw.split_at(raw.iter().take_while(|word| word.assigns).count());
        let mut words: Vec<Word> = Vec::new();
        for word in rest {
            let declares =
                |first: &Word| listed("export declare typeset local readonly", &first.text);
            if word.assigns && words.first().is_some_and(declares) {
                words.push(Word::new(self.value(word)));
            } else {
                words.extend(self.expand(word));
            }
        }
        let mut values = Vec::new();
        for assignment in assignments {
            let text = self.value(assignment);
            if words.is_empty() { self.assignment(&text) } else { values.push(text) }
        }
        // A function is also judged as the program of its name, if there is one to judge.
        if let Some(name) = words.first()
            && self.call_functions(&name.text)
            && !programs::is_known(&name.text)
        {
            let mut own_part = Behaviour::new(Effect::Reads);
            own_part.name_all(&words[1..]);
            self.record(&words, own_part, StartContext { assignments: &values, lead: &[], input });
            return DataFlow::Unknown;
        }
        self.invoke(&words, StartContext { assignments: &values, lead: &[], input })
    }

    fn invoke(&mut self, words: &[Word], start: StartContext<'_>) -> DataFlow {
        let Some((program, arguments)) = words.split_first() else { return DataFlow::Unknown };
        if !self.spend(words.len()) {
            return DataFlow::Unknown;
        }
        if !Word::new(program.program()).is_known() || program.may_split() || program.glob.is_some()
        {
            const CAUSE: &str = "the name of a program is only known once the command runs";
            if programs::could_be_major(arguments, &self.expanded) {
                self.doubt(CAUSE)
            } else {
                self.vagueness(CAUSE)
            }
        } else if listed(RESERVED, &program.text) {
            self.doubt("the command's syntax is not understood");
            return self.nested(|walker| walker.invoke(arguments, start));
        }
        let mut behaviour = self
            .builtin(&program.text, arguments, start.input)
            .unwrap_or_else(|| programs::behaviour(program, arguments, start.input));
        if program.text.contains('/') && !program.is_system_program() {
            behaviour.runs_file(program);
        }
        if behaviour.effect == Effect::Changes && program.program() == "git" {
            let inner = self.git_alias(behaviour.plain.as_deref().unwrap_or(words));
            behaviour.runs.extend(inner.map(|inner| InnerRun {
                inner,
                covered: true,
                passes_streams: false,
            }));
        }
        let is_here = self.state.folders == std::slice::from_ref(&self.paths.cwd);
        if is_here && word::joined(words) == "git rev-parse --show-toplevel" {
            behaviour.output =
                DataFlow::Text(self.paths.project.root.to_string_lossy().into_owned());
        }
        self.record(words, behaviour, start)
    }

    /// What the words stand for, if the user's or the project's settings make them an alias.
    fn git_alias(&self, words: &[Word]) -> Option<InnerCommand> {
        let [git, name, arguments @ ..] = words else { return None };
        let Paths { project, home, .. } = self.paths;
        let own = project.git.iter().map(|git| git.common.join("config"));
        let files = own.chain([".gitconfig", ".config/git/config"].map(|file| home.join(file)));
        let value = files.filter_map(|file| self.disk.text_of(&file)).find_map(|text| {
            let sections = text.split("[alias]").skip(1).map(str::lines);
            let lines = sections.flat_map(|lines| lines.take_while(|line| !line.starts_with('[')));
            let mut entries = lines.filter_map(|line| line.split_once('='));
            let (_, value) = entries.find(|(key, _)| key.trim() == name.text)?;
            Some(value.trim().trim_matches('"').to_owned())
        })?;
        if let Some(code) = value.strip_prefix('!') {
            return Some(InnerCommand::Script(code.into()));
        }
        // git ignores an alias with the name of one of its commands.
        let meant = shlex::split(&value).filter(|meant| meant.first() != Some(&name.text))?;
        let words = [git.clone()]
            .into_iter()
            .chain(meant.into_iter().map(Word::new))
            .chain(arguments.iter().cloned());
        Some(InnerCommand::Command { assignments: Vec::new(), words: words.collect() })
    }

    fn record(
        &mut self,
        words: &[Word],
        mut behaviour: Behaviour,
        start: StartContext<'_>,
    ) -> DataFlow {
        behaviour.doubt.into_iter().for_each(|cause| self.doubt(cause));
        behaviour.vagueness.into_iter().for_each(|cause| self.vagueness(cause));
        behaviour.refusal.iter().for_each(|what| self.refuse(what));
        let is_plain = |assignment: &String| {
            let (name, value) = assignment.split_once('=').unwrap_or_default();
            is_harmless(name)
                || (listed("PAGER GIT_PAGER", name) && matches!(value, "" | "cat"))
                || (name == "IFS" && words.first().is_some_and(|word| word.text == "read"))
        };
        let steered = !start.assignments.iter().all(is_plain);
        if steered {
            behaviour.effect = Effect::Changes;
            behaviour.output = behaviour.output.mixed();
            behaviour.code.push(start.assignments.join(" "));
            start.assignments.iter().for_each(|assignment| self.check_value(assignment));
        }
        let outside = behaviour.folders.first().map(|_| self.state.folders.clone());
        for folder in &behaviour.folders {
            self.state.folders = self.locate(folder);
        }
        let mut accesses = Vec::new();
        for (usage, file) in &behaviour.files {
            accesses.extend(self.accesses(file, usage));
        }
        if let Some(operands) = &behaviour.history {
            accesses.extend(self.histories(operands));
        }
        for (tree, folder) in &behaviour.finds {
            let found = self.accesses(folder, &PathUse::Search(tree.clone()));
            self.found.extend(found);
        }
        if let Some(script) = &behaviour.script {
            let paths = self.locate(script);
            self.script.scripts.extend(paths);
            if self.has_written(script) {
                let name = crate::text::one_line(script.program(), 60);
                self.script.rewritten.get_or_insert(name);
            }
        }
        let is_there = |word: &Word| self.locate(word).iter().any(|path| self.disk.exists(path));
        if behaviour.only_restores && !steered && self.are_unchanged(&behaviour.restores) {
            behaviour.major = None;
        } else if behaviour.restores.iter().any(is_there) {
            behaviour.major = Some(programs::DISCARDS);
        }
        let names_stdin = |word: &Word| {
            listed("- /dev/stdin /dev/fd/63", word.text.rsplit('=').next().unwrap_or_default())
        };
        let is_fed = matches!(start.input, DataFlow::Text(_)) || words.iter().any(names_stdin);
        let input = match behaviour.effect {
            Effect::Reads => InputUse::Nothing,
            _ if behaviour.runs_input => InputUse::Code,
            _ if is_fed || behaviour.obeys_input => InputUse::Data,
            _ => InputUse::Nothing,
        };
        if let Some(owner) = self.owner.and_then(|owner| self.script.parts.get_mut(owner)) {
            owner.input = owner.input.max(input);
            owner.starts_major |= behaviour.major.is_some();
        }
        let lead = [start.lead, start.assignments].concat();
        let index = self.script.parts.len();
        self.script.parts.push(CommandPart {
            words: words.to_vec(),
            plain: behaviour.plain,
            prefix: if steered { start.assignments.to_vec() } else { Vec::new() },
            lead: lead.clone(),
            effect: behaviour.effect,
            major: behaviour.major,
            starts_major: false,
            removes: behaviour.removes,
            input,
            reach: behaviour.reach,
            code: behaviour.code,
            accesses,
            owner: self.owner,
            bookkeeping: behaviour.bookkeeping && !steered,
        });
        let mut output = behaviour.output;
        for run in &behaviour.runs {
            let owner = self.owner;
            self.owner = owner.or(run.covered.then_some(index));
            let inner =
                self.nested(|walker| walker.run(run, words, StartContext { lead: &lead, ..start }));
            self.owner = owner;
            if run.passes_streams {
                output = if steered { inner.mixed() } else { inner };
            }
        }
        if let Some(folders) = outside {
            self.state.folders = folders;
        }
        output
    }

    /// Whether git holds all of these paths as they will be when the next part starts.
    fn are_unchanged(&self, words: &[Word]) -> bool {
        const MAX_WORDS: usize = 20;
        let root = &self.paths.project.root;
        let is_held = |path: &PathBuf| {
            let path = &self.disk.resolve(path);
            let removal = Removal {
                path,
                root,
                checkpoint_bytes: 0,
                saves_ignored: false,
                is_in_project: true,
                reaches: &|file| !file.starts_with(root.join(".git")),
            };
            path.starts_with(root)
                && self.disk.exists(path)
                && self.disk.find_unsaved(&removal) == Lookup::Nothing
        };
        let is_unchanged = |word: &Word| {
            let paths = self.locate(word);
            word.is_known() && !paths.is_empty() && paths.iter().all(is_held)
        };
        (1..=MAX_WORDS).contains(&words.len())
            && self.paths.project.git.is_some()
            && self.script.parts.iter().all(|part| part.effect == Effect::Reads)
            && words.iter().all(is_unchanged)
    }

    fn run(&mut self, run: &InnerRun, outer: &[Word], start: StartContext<'_>) -> DataFlow {
        let input = if run.passes_streams { start.input } else { &DataFlow::Unknown };
        match &run.inner {
            InnerCommand::Script(code) => self.subshell(|walker| {
                walker.enter_new_shell(start.assignments);
                walker.code(code, input)
            }),
            InnerCommand::Command { assignments, words } => {
                let wrapper = &outer[..outer.len().saturating_sub(words.len())];
                let mut lead = [start.lead, &word::as_written(wrapper)].concat();
                lead.truncate(lead.len().saturating_sub(assignments.len()));
                let start = StartContext { assignments, lead: &lead, input };
                if outer.first().is_some_and(|word| listed("command builtin time", &word.text)) {
                    // These wrappers run a builtin such as `cd` in the current shell.
                    let (before, output) = (self.state.clone(), self.invoke(words, start));
                    self.state.merge(&before);
                    return output;
                }
                self.subshell(|walker| walker.invoke(words, start))
            }
        }
    }

    /// Which variables a new shell inherits is not followed, but for the home folder.
    fn enter_new_shell(&mut self, assignments: &[String]) {
        let moved = assignments.iter().any(|assignment| assignment.starts_with("HOME="));
        let home = self.state.get("HOME").filter(|_| !moved).map(str::to_owned);
        self.state.forget_values();
        if let Some(home) = home {
            self.state.set("HOME", &home);
        }
    }
}
