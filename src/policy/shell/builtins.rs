//! The builtins that change what later commands see: the folder, variables and options.

use std::path::PathBuf;

use super::CommandPart;
use super::flow::Walker;
use super::variables::{is_harmless, steers_commands};
use crate::policy::programs::{Behaviour, DataFlow, Effect, PathUse, ProgramOptions};
use crate::policy::word::{self, FOUND, MANY, UNKNOWN, Word, is_name, listed};
use crate::policy::zones;

impl Walker<'_> {
    /// What a builtin does as a program, or `None` for any other name.
    pub fn builtin(
        &mut self,
        name: &str,
        arguments: &[Word],
        input: &DataFlow,
    ) -> Option<Behaviour> {
        let mut behaviour = Behaviour::new(Effect::Reads);
        match name {
            "cd" | "pushd" | "popd" => {
                // After `mkdir x; cd x`, a `cd ..` leaves the project only if that `cd` failed. So
                // it is not asked about, though what follows is judged in both folders.
                let leaves_new_folder = matches!(arguments, [only] if only.text == "..")
                    && self.has_written(&Word::new("."));
                self.change_folder(name, arguments);
                let root = &self.paths.project.root;
                let may_be_inside = self.state.folders.iter().any(|it| it.starts_with(root));
                if !(leaves_new_folder && may_be_inside) {
                    behaviour.file(PathUse::Enter, &Word::new("."));
                }
            }
            "pwd" => {
                if let ([folder], []) = (self.state.folders.as_slice(), arguments) {
                    behaviour.output = DataFlow::Text(folder.to_string_lossy().into_owned());
                }
            }
            "break" | "continue" | "return" => {
                self.jumped.get_or_insert_with(|| self.state.clone()).merge(&self.state);
            }
            "export" | "declare" | "typeset" | "local" | "readonly" | "unset" => {
                behaviour.effect = self.declare(name, arguments);
            }
            "read" | "mapfile" | "readarray" | "getopts" => self.read_into(arguments, input),
            "eval" => {
                let code =
                    word::joined(arguments.strip_prefix(&[Word::new("--")]).unwrap_or(arguments));
                behaviour.output = self.code(&code, input);
            }
            "trap" => {
                let action = arguments.iter().find(|word| !word.text.starts_with('-'));
                let code = action.filter(|_| arguments.len() > 1).map_or("", |word| &word.text);
                self.subshell(|walker| walker.code(code, &DataFlow::Unknown));
                if arguments
                    .iter()
                    .any(|word| listed("DEBUG RETURN ERR", &word.text.to_uppercase()))
                {
                    self.vagueness("a trap runs between the steps of the command");
                }
            }
            "source" | "." => {
                self.state.forget_values();
                self.state.set("HOME", &self.paths.home.to_string_lossy());
                return None;
            }
            "set" | "shopt" => {
                const HARMLESS: &str =
                    "-- -o +o -s errexit nounset pipefail xtrace nullglob failglob";
                let is_flags = |text: &str| {
                    text.strip_prefix(['-', '+'])
                        .is_some_and(|flags| flags.chars().all(|c| "euxvoE".contains(c)))
                };
                let mut options = arguments.iter().take_while(|word| word.text != "--");
                if !options.all(|word| listed(HARMLESS, &word.text) || is_flags(&word.text)) {
                    self.vagueness(format!("`{name}` changes how the rest of the command is read"));
                }
            }
            "alias" | "hash" | "enable" | "let" | "fc" | "compgen" | "bind"
                if !arguments.is_empty() =>
            {
                let cause = format!("`{name}` can run commands that are not spelled out");
                arguments.iter().for_each(|word| self.check_value(&word.text));
                if listed("hash let", name) { self.vagueness(cause) } else { self.doubt(cause) }
            }
            _ => return None,
        }
        Some(behaviour)
    }

    /// Walks text that the shell is to run.
    pub fn code(&mut self, code: &str, input: &DataFlow) -> DataFlow {
        if code.contains([UNKNOWN, MANY, FOUND]) {
            self.doubt("the command runs shell code that is only known once it runs");
        }
        self.source(code, input)
    }

    /// Takes in `NAME=value` or `NAME+=value`.
    pub fn assignment(&mut self, text: &str) {
        match text.split_once('=') {
            Some((name, _)) if name.ends_with('+') => {
                self.assign(name.trim_end_matches('+'), &UNKNOWN.to_string())
            }
            Some((name, value)) => self.assign(name, value),
            None => self.assign(text, &UNKNOWN.to_string()),
        }
    }

    pub fn assign(&mut self, name: &str, value: &str) {
        self.check_value(value);
        if listed("IFS GLOBIGNORE CDPATH PS4 BASH_CMDS BASH_ALIASES PWD", name) {
            self.vagueness(format!("{name} changes how the rest of the command is read"));
        } else if !is_name(name)
            || !self.state.set(name, &value.replace(MANY, &UNKNOWN.to_string()))
        {
            self.vagueness("the command's variables cannot be followed");
        } else if steers_commands(name) {
            let assignment = format!("{name}={value}");
            self.script.parts.push(CommandPart {
                words: vec![Word::new(assignment)],
                code: vec![value.to_owned()],
                owner: self.owner,
                ..CommandPart::default()
            });
        }
    }

    /// Text such as `a[$(…)]` runs wherever bash later takes it for a number or a name.
    pub fn check_value(&mut self, value: &str) {
        let subscript = value.split_once('[').map_or("", |(_, rest)| rest);
        if subscript.contains("$(") || subscript.contains('`') || value.starts_with("() {") {
            self.doubt("a variable holds text that the shell could run");
        }
    }

    fn declare(&mut self, builtin: &str, arguments: &[Word]) -> Effect {
        let mut exports = matches!(builtin, "export" | "unset");
        let mut effect = Effect::Reads;
        for argument in arguments {
            if let Some(flags) = argument.text.strip_prefix(['-', '+']) {
                exports |= flags.contains('x');
                if !flags.chars().all(|flag| "aAfgprvx-".contains(flag)) {
                    self.vagueness(format!(
                        "`{builtin} {}` changes what variables mean",
                        argument.text
                    ));
                }
                continue;
            }
            let (name, value) = argument.text.split_once('=').unwrap_or((&argument.text, ""));
            if value.starts_with('(') {
                self.vagueness("a variable holds text that the shell could run");
            }
            if exports && !is_harmless(name) && name.chars().any(|c| c.is_ascii_uppercase()) {
                effect = Effect::Changes;
            }
            // The value of a `local` ends with its function, and `readonly` defeats later ones.
            self.assignment(if builtin == "export" { &argument.text } else { name });
            self.check_value(value);
        }
        effect
    }

    fn read_into(&mut self, arguments: &[Word], input: &DataFlow) {
        let options = ProgramOptions::parse(arguments, "-d= -n= -N= -p= -t= -u= -i= -a= -C=");
        if options.has("-C") {
            self.doubt("`mapfile -C` can run commands that are not spelled out");
        }
        let is_whole_line = options.operands.len() == 1 && options.only("-r");
        let value = if *input == DataFlow::Paths && is_whole_line { FOUND } else { UNKNOWN };
        for name in options.operands.iter().copied().chain(options.values("-a")) {
            self.assign(&name.text, &value.to_string());
        }
    }

    fn change_folder(&mut self, builtin: &str, arguments: &[Word]) {
        let before = self.state.clone();
        let options = ProgramOptions::parse(arguments, "");
        let named = |variable| before.get(variable).map_or(Word::new(UNKNOWN), Word::new);
        let target = match (builtin, options.operands.as_slice()) {
            ("cd", []) => named("HOME"),
            ("cd", [only]) if only.text == "-" => named("OLDPWD"),
            ("cd" | "pushd", [only]) if !only.text.starts_with('+') && !options.has("-n") => {
                (*only).clone()
            }
            _ => Word::new(UNKNOWN),
        };
        let follow = |folder: PathBuf| {
            if options.has("-P") { self.disk.resolve(&folder) } else { zones::tidy(&folder) }
        };
        self.state.folders = self.locate(&target).into_iter().map(follow).collect();
        let previous = match before.folders.as_slice() {
            [only] => only.to_string_lossy().into_owned(),
            _ => UNKNOWN.into(),
        };
        self.state.set("OLDPWD", &previous);
        if self.removed || !self.state.folders.iter().all(|folder| self.disk.is_folder(folder)) {
            self.failed = Some(before);
        }
    }
}
