//! Programs that start other programs: wrappers, shells and interpreters.

use super::readers::installed_program;
use super::searchers::substituted;
use super::{
    Behaviour, DataFlow, Effect, InnerCommand, InnerRun, PathUse, ProgramOptions, is_flag,
};
use crate::policy::word::{self, FOUND, MANY, UNKNOWN, Word, listed};

/// Wrappers that leave a command as it is: a name, all its flags, and the operands to skip.
const TRANSPARENT: &[(&str, &str, usize)] = &[
    (
        "timeout gtimeout",
        "-s= --signal= -k= --kill-after= --foreground --preserve-status -v --verbose",
        1,
    ),
    ("nice", "-n= --adjustment= -0 -1 -2 -3 -4 -5 -6 -7 -8 -9", 0),
    ("nohup builtin", "", 0),
    ("time", "-p -v -l --verbose --portability -f= --format= -o> --output> -a --append", 0),
    ("stdbuf", "-i= -o= -e= --input= --output= --error=", 0),
    ("command", "-p -v -V", 0),
    ("exec", "-c -l -a=", 0),
    ("env", "-i --ignore-environment -0 --null -u= --unset= -C= --chdir= -S= --split-string=", 0),
    (
        "xargs",
        "-0 --null -r --no-run-if-empty -t --verbose -x -n= --max-args= -L= -P= --max-procs= -s= \
         -I= -d= --delimiter= -E= -a< --arg-file<",
        0,
    ),
];

/// Wrappers that need a rule of their own: names, perhaps a subcommand, and the operands to skip.
const LAUNCHERS: &[(&str, &str, usize)] = &[
    (
        "setsid ionice strace ltrace valgrind gdb lldb unbuffer unshare nsenter fakeroot caffeinate \
         proxychains proxychains4 torsocks xvfb-run systemd-run busybox toybox npx bunx uvx pnpx \
         dotenv cross-env parallel script hyperfine entr watch chronic prlimit setpriv numactl \
         bwrap firejail eatmydata dbus-run-session xcrun watchexec rlwrap",
        "",
        0,
    ),
    ("chrt taskset flock chroot faketime setarch sg", "", 1),
    ("uv poetry pipenv pdm hatch rye conda mamba micromamba pixi pipx", "run", 0),
    ("bundle npm pnpm yarn mise asdf rbenv pyenv opam cabal stack composer", "exec", 0),
    ("pnpm yarn", "dlx", 0),
    ("perf", "stat", 0),
    ("perf", "record", 0),
    ("direnv", "exec", 1),
    ("rustup", "run", 1),
];

const SHELLS: &str = "sh bash dash zsh ksh ash mksh fish csh tcsh";
const INTERPRETERS: &str = "python pypy node nodejs deno bun ruby perl php lua luajit rscript \
    tsx ts-node ipython irb osascript pwsh tclsh expect julia sqlite psql mysql ed ex vi vim nvim emacs tmux screen at";

/// Whether its arguments decide what code runs, so that no prefix of them is safe to allow.
pub fn is_interpreter(name: &str) -> bool {
    listed(SHELLS, name) || listed(INTERPRETERS, unversioned(name))
}

pub fn unversioned(name: &str) -> &str {
    name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
}

pub fn wrapper(name: &str, arguments: &[Word], input: &DataFlow) -> Option<Behaviour> {
    if let Some(&(_, flags, skipped)) = TRANSPARENT.iter().find(|(names, ..)| listed(names, name)) {
        return Some(transparent(name, flags, skipped, arguments, input));
    }
    if listed(SHELLS, name) || matches!(name, "source" | ".") {
        return Some(shell(name, arguments, input));
    }
    if is_interpreter(name) {
        return Some(interpreter(name, arguments, input));
    }
    LAUNCHERS.iter().filter(|(names, ..)| listed(names, name)).find_map(
        |&(_, subcommand, skipped)| {
            let start = match subcommand {
                "" => 0,
                _ => arguments.iter().take(4).position(|word| word.text == subcommand)? + 1,
            };
            Some(launcher(name, arguments, &arguments[start..], skipped))
        },
    )
}

fn transparent(
    name: &str,
    flags: &str,
    skipped: usize,
    arguments: &[Word],
    input: &DataFlow,
) -> Behaviour {
    let mut behaviour = Behaviour::new(Effect::Reads);
    let (options, rest) = ProgramOptions::leading(arguments, flags);
    behaviour.take_flags(&options);
    let mut words = rest.get(skipped..).unwrap_or_default().to_vec();
    if name == "env" && words.first().is_some_and(|word| word.text == "-") {
        words.remove(0);
    }
    let assigns = |word: &&Word| listed("env time", name) && word.text.contains('=');
    let assignments: Vec<_> =
        words.iter().take_while(assigns).map(|word| word.text.clone()).collect();
    words.drain(..assignments.len());
    let own = &arguments[..arguments.len() - words.len()];
    if options.flags.iter().any(|flag| flag.role.is_none()) || own.iter().any(Word::may_split) {
        behaviour.doubt = Some("the options of a wrapper are not understood");
    }
    match name {
        "command" if options.has("-v -V") => {
            behaviour.output = installed_program(&Vec::from_iter(&words));
            return behaviour;
        }
        "exec" if options.has("-a") => behaviour.effect = Effect::Changes,
        "env" => {
            behaviour.folders.extend(options.values("-C --chdir").last().cloned());
            behaviour.file(PathUse::Enter, &Word::new("."));
            if let Some(line) = options.values("-S --split-string").last() {
                behaviour.doubt = Some("the options of a wrapper are not understood");
                behaviour.runs_script(&format!("env {} {}", line.text, word::joined(&words)));
            }
        }
        "xargs" if !words.is_empty() => {
            let listing = *input == DataFlow::Paths && !options.has("-a --arg-file -d --delimiter");
            match options.values("-I").last().filter(|word| !word.text.is_empty()) {
                Some(placeholder) => {
                    let mark = if listing { FOUND } else { UNKNOWN };
                    words = substituted(words.iter(), &placeholder.text, mark);
                    // A later `-n` or `-L` cancels `-I`.
                    words.extend(options.has("-n -L --max-args").then(|| Word::new(MANY)));
                }
                None => words.push(Word::new(if listing { FOUND } else { MANY })),
            }
        }
        _ => {}
    }
    let inner = InnerCommand::Command { assignments, words };
    behaviour.runs.push(InnerRun { inner, covered: false, passes_streams: name != "xargs" });
    behaviour
}

/// The flags of these are not known, so each word that could start the command is tried.
fn launcher(name: &str, arguments: &[Word], rest: &[Word], mut skipped: usize) -> Behaviour {
    const MAX_TRIES: usize = 6;
    let mut behaviour = Behaviour::new(Effect::Changes);
    behaviour.name_all(arguments);
    behaviour.code.push(word::joined(arguments));
    let mut after_flag = false;
    for (index, word) in rest.iter().enumerate() {
        let is_script = word.text.contains(' ');
        let may_be_value =
            std::mem::replace(&mut after_flag, is_flag(&word.text) && word.text != "--");
        if is_flag(&word.text) || (word.text.contains('=') && !is_script) {
            continue;
        }
        if skipped > 0 && !may_be_value {
            skipped -= 1;
            continue;
        }
        // A debugger's own commands are not the shell's, and guards still look through them.
        if is_script && listed("gdb lldb", name) {
            let mut code = ["shell ", "!"].iter().filter_map(|start| word.text.strip_prefix(start));
            code.next().into_iter().for_each(|code| behaviour.runs_script(code));
            continue;
        }
        let inner = if name == "watch" {
            InnerCommand::Script(word::joined(&rest[index..]))
        } else if is_script {
            InnerCommand::Script(word.text.clone())
        } else {
            InnerCommand::Command { assignments: Vec::new(), words: rest[index..].to_vec() }
        };
        behaviour.runs.push(InnerRun { inner, covered: true, passes_streams: false });
        if !(may_be_value || is_script) || behaviour.runs.len() == MAX_TRIES {
            break;
        }
    }
    if name == "parallel" {
        behaviour.doubt = Some("what `parallel` would run is only known once the command runs");
    }
    behaviour
}

fn shell(name: &str, arguments: &[Word], input: &DataFlow) -> Behaviour {
    let (options, rest) = ProgramOptions::leading(arguments, "-o= -O= --rcfile= --init-file=");
    let is_plain = listed("sh bash dash", name)
        && options.only("-c -e -u -x -s -o")
        && options.values("-o").all(|option| listed("pipefail errexit nounset", &option.text));
    let mut behaviour = Behaviour::new(if is_plain { Effect::Reads } else { Effect::Changes });
    let own = &arguments[..arguments.len() - rest.len()];
    if !own.iter().all(Word::is_known)
        || options.has("-O -k -i")
        || rest.first().is_some_and(|word| word.text.starts_with('+'))
    {
        behaviour.doubt = Some("the options of a shell are not understood");
    }
    let is_stdin = |word: &Word| {
        word.text == "-" || word.text.starts_with("/dev/") || word.text.starts_with("/proc/")
    };
    // A lone `-` only ends the options.
    match (rest.first().filter(|word| word.text != "-" || rest.len() > 1), input) {
        (Some(code), _) if options.has("-c --command") => {
            let inner = InnerCommand::Script(code.text.clone());
            behaviour.runs.push(InnerRun { inner, covered: false, passes_streams: true });
        }
        (Some(file), _) if !options.has("-s") && !is_stdin(file) => {
            behaviour.runs_file(file);
            behaviour.name_all(rest);
            if file.may_be_any_flag() {
                behaviour.doubt =
                    Some("a shell runs code that is only known once the command runs");
            }
        }
        (None, DataFlow::Text(code)) => behaviour.runs_script(code),
        (_, DataFlow::Download) => {
            behaviour.effect = Effect::Changes;
            behaviour.major = Some("runs a download");
            behaviour.doubt = Some("a download is piped to a shell");
        }
        _ => behaviour.doubt = Some("a shell runs code that is only known once the command runs"),
    }
    behaviour
}

fn interpreter(name: &str, arguments: &[Word], input: &DataFlow) -> Behaviour {
    let mut behaviour = Behaviour::new(Effect::Changes);
    behaviour.name_all(arguments);
    let language = unversioned(name);
    let is_python = listed("python pypy", language);
    let flags = if is_python { "-c= -m= -W= -X=" } else { "-e= -E= -r= -I= -M= --eval=" };
    let (options, rest) = ProgramOptions::leading(arguments, flags);
    // After a script or `-c`, the flags are the program's own.
    let mut own = arguments[..arguments.len() - rest.len()].iter().take_while(|it| it.text != "-c");
    if let Some(module) = own.position(|word| is_python && word.text == "-m") {
        behaviour.runs_command(arguments[module + 1..].to_vec()).covered = true;
        return behaviour;
    }
    if listed("perl ruby", language) && options.has("-i") {
        behaviour.each_file(&PathUse::Write, &rest.iter().collect::<Vec<_>>());
    }
    let has_inline_code = options.has("-c -e -E -r -p --eval --print");
    let script = rest.first().filter(|word| word.text != "-" && !has_inline_code);
    behaviour.script = script.cloned();
    let names_stdin = script.is_some_and(|script| script.text.starts_with("/dev/"));
    let has_other_work = options.has("--test --check --help --version --command --execute");
    behaviour.runs_input = names_stdin || !(script.is_some() || has_inline_code || has_other_work);
    if script.is_none() || !listed("python pypy node nodejs ruby perl php", language) {
        behaviour.holds_code(&word::joined(arguments));
    }
    match input {
        DataFlow::Text(code) => behaviour.holds_code(code),
        DataFlow::Download if script.is_none() && !has_inline_code => {
            behaviour.major = Some("runs a download")
        }
        _ => {}
    }
    behaviour
}
