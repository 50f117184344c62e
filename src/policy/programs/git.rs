//! git: which of its subcommands only read, which are major moves, and which touch its settings.

use super::searchers::{finds, search};
use super::{Behaviour, DISCARDS, DataFlow, Effect, PathUse, ProgramOptions, Tree};
use crate::policy::Skips;
use crate::policy::word::{self, TOKEN, Word, listed};

const MOVES_A_REF: &str = "moves or drops a branch or tag, whatever it held";
const GLOBALS: &str = "-C= -c= --config-env= --git-dir= --work-tree= --namespace= --attr-source=";
/// Settings whose value is a command.
const COMMAND_KEYS: &str = "pager editor sshcommand fsmonitor external askpass helper command \
    cmd textconv clean smudge process program driver";

/// Settings that name no program and no host.
pub const PREFERENCES: &str = "user.name user.email pull.rebase pull.ff push.default \
    push.autosetupremote fetch.prune init.defaultbranch core.autocrlf core.eol core.quotepath \
    merge.conflictstyle merge.ff rebase.autostash rerere.enabled color.ui advice.detachedhead";

/// Subcommands that print what files hold.
const SHOWING: &str = "diff log show blame annotate whatchanged diff-tree diff-files diff-index \
    range-diff cat-file";
const LISTING: &str = "status ls-files ls-tree rev-parse rev-list describe shortlog merge-base \
    name-rev show-ref show-branch for-each-ref count-objects check-ignore check-attr cherry var \
    version check-ref-format";
const READING_FLAGS: &str = "--output> --ext-diff+ --textconv+ --filters+ --text --filter --help+ \
    --show-signature+ --contents< -O< --ignore-rev= --ignore-revs-file< --exclude --exclude-from< -n= -S= -G= -L= \
    --grep= --author= --since= --until= --format --pretty";
const REF_FILTERS: &str = "--contains --no-contains --merged --no-merged --points-at";
const REF_LISTING: &str = "-l --list -a --all -r --remotes -v --verbose --show-current --sort \
    --format --color --no-color --column --no-column -i --ignore-case -n --abbrev";

pub fn git_verb(arguments: &[Word]) -> Option<&str> {
    ProgramOptions::leading(arguments, GLOBALS).1.first().map(|word| word.text.as_str())
}

pub fn git(arguments: &[Word]) -> Behaviour {
    let (globals, rest) = ProgramOptions::leading(arguments, GLOBALS);
    let (name, own) = rest.split_first().map_or(("", rest), |(name, own)| (&name.text, own));
    let mut behaviour = subcommand(name, own);
    behaviour.folders.extend(globals.values("-C").cloned());
    if !behaviour.folders.is_empty() {
        behaviour.file(PathUse::Enter, &Word::new("."));
    }
    globals
        .values("--git-dir --work-tree")
        .for_each(|folder| behaviour.file(PathUse::List, folder));
    let mut is_plain = globals.only("-C -c -P --no-pager --no-optional-locks --version");
    for setting in globals.values("-c") {
        let (key, value) = setting.text.split_once('=').unwrap_or((&setting.text, ""));
        let key = key.to_ascii_lowercase();
        let harmless = key.starts_with("color.")
            || key == "core.quotepath"
            || (key == "core.pager" && value == "cat");
        if !harmless {
            is_plain = false;
            runs_setting(&key, value, own, &mut behaviour);
        }
    }
    let chosen = &arguments[..arguments.len() - own.len()];
    if globals.has("--config-env --exec-path") || chosen.iter().any(Word::may_split) {
        behaviour.doubt = Some("what git would do is only known once the command runs");
    }
    if !is_plain {
        behaviour.effect = Effect::Changes;
        (behaviour.bookkeeping, behaviour.only_restores) = (false, false);
    } else if !globals.flags.is_empty() {
        behaviour.plain = Some([&[Word::new("git")], rest].concat());
    }
    behaviour
}

fn runs_setting(key: &str, value: &str, arguments: &[Word], behaviour: &mut Behaviour) {
    if key.starts_with("alias.") {
        let code = value.strip_prefix('!').map_or_else(|| format!("git {value}"), str::to_owned);
        behaviour.runs_script(&format!("{code} {}", word::joined(arguments)));
    } else if key.starts_with("pager.")
        || key.rsplit('.').next().is_some_and(|last| listed(COMMAND_KEYS, last))
    {
        behaviour.runs_script(value.trim_start_matches('!'));
    } else if !Word::new(key).is_known()
        || key.contains("autocorrect")
        || key.starts_with("include")
    {
        behaviour.doubt = Some("what git would do is only known once the command runs");
    }
}

fn subcommand(name: &str, arguments: &[Word]) -> Behaviour {
    let described = match name {
        "grep" => "-e= -f< -A= -B= -C= -m= -O+ --open-files-in-pager+ --textconv+ --text --help+",
        "config" => "-f= --file= --type= --default= -e+ --edit+",
        "commit" | "merge" => "-m= --message= -F< --file<",
        "branch" => "--sort= --format= --help+",
        "tag" => "--sort= --format= -m= --message= --help+",
        "rebase" => "-x! --exec!",
        "init" => "-b= --initial-branch= --template< --separate-git-dir> --help+",
        "stash" if arguments.first().is_none_or(|first| !listed("list show", &first.text)) => {
            "-m= --message= --help+"
        }
        "checkout" | "switch" => "-b= -B= -c= -C= --create= --orphan= --help+",
        "worktree" => "-b= -B= --reason= --help+",
        "fsck" => "--lost-found+ --help+",
        "difftool" => "-x! --extcmd!",
        "fetch" | "pull" | "ls-remote" | "clone" => "--upload-pack! -b= --branch= --depth=",
        "push" => "--receive-pack! --exec! -o=",
        "archive" | "format-patch" => "-o> --output> --output-directory> --exec!",
        "ls-files" | "status" | "describe" | "shortlog" => {
            "--output> --exclude= -X< --exclude-from< --help+"
        }
        _ if listed(SHOWING, name) || listed(LISTING, name) || listed("stash reflog", name) => {
            READING_FLAGS
        }
        _ => "--help+",
    };
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, arguments, described);
    let operands = options.operands.as_slice();
    if !only_reads(name, &options) {
        behaviour.effect = Effect::Changes;
        behaviour.major = major(name, &options, arguments);
        behaviour.only_restores = options.only("-q --quiet")
            && (name == "restore"
                || (name == "checkout"
                    && arguments.iter().position(|it| it.text == "--")
                        == Some(options.flags.len())));
        if behaviour.only_restores || (name == "checkout" && !options.has("-b --orphan --detach")) {
            behaviour.restores = operands.iter().copied().cloned().collect();
        }
        changes(name, &options, arguments, &mut behaviour);
    } else if name == "grep" {
        grep(&options, arguments, &mut behaviour);
    } else if name == "status" && options.has("-v --verbose") {
        behaviour.history = Some(Vec::new());
    } else if name == "config" {
        options.values("-f --file").for_each(|file| behaviour.file(PathUse::Read, file));
    } else if name == "diff" && options.has("--no-index") {
        behaviour.each_file(&PathUse::Search(Tree::default()), operands);
    } else if listed(SHOWING, name) || listed("stash reflog", name) {
        if prints_changes(name, &options) {
            behaviour.history = Some(operands.iter().map(|&word| word.clone()).collect());
        }
        let lists = options.only("--name-only --cached --staged --diff-filter --relative -z");
        if name == "diff" && lists && options.has("--name-only") {
            finds(&mut behaviour, &Tree { skips: Skips::AsGit, ..Tree::default() }, &[]);
        }
        let traced = options.values("-L").filter(|range| range.text.contains(':'));
        operands.iter().copied().chain(traced).for_each(|operand| shows(operand, &mut behaviour));
    } else if name == "ls-files"
        && options.only("-z -m -o -c --others --modified --cached --exclude-standard")
    {
        finds(&mut behaviour, &Tree::default(), &[]);
    }
    let text = word::joined(arguments);
    if listed("merge-base describe", name)
        || (name == "branch" && text == "--show-current")
        || (name == "rev-parse"
            && matches!(text.as_str(), "HEAD" | "--short HEAD" | "--abbrev-ref HEAD"))
    {
        behaviour.output = DataFlow::Text(TOKEN.into());
    }
    behaviour
}

/// Only what follows `--` is sure to be a path. Any other operand may be a revision, which narrows
/// nothing and is read from git's store.
fn grep(options: &ProgramOptions<'_>, arguments: &[Word], behaviour: &mut Behaviour) {
    let files = options.operands.get(usize::from(!options.has("-e -f"))..).unwrap_or_default();
    let after_dashes = arguments.iter().rev().position(|word| word.text == "--");
    let paths = after_dashes.filter(|&count| count <= files.len()).unwrap_or(0);
    let lists = options.has("-l --name-only --files-with-matches");
    let tree = search(&Tree::default(), options);
    behaviour.each_file(&tree, files);
    if paths == 0 || files.iter().any(|file| file.text.contains(['*', ':'])) {
        behaviour.file(tree, &Word::new("."));
    }
    let stays_here = files.iter().all(|file| file.is_known() && !file.text.contains(".."));
    if lists && stays_here {
        finds(behaviour, &Tree::default(), &[]);
    }
    if paths < files.len() || options.has("--cached") {
        behaviour.history = Some(files.iter().copied().cloned().collect());
    }
}

fn prints_changes(name: &str, options: &ProgramOptions<'_>) -> bool {
    const PATCH: &str = "-p -u -U -c --patch --unified --cc --patch-with-stat --patch-with-raw --word-diff --color-words";
    const SUMMARY: &str =
        "--stat --shortstat --numstat --name-only --name-status --quiet -s --no-patch";
    let names_blobs = !options.operands.is_empty()
        && options.operands.iter().all(|word| {
            word.text.find(':').is_some_and(|at| at > 0 && word.text[at + 1..].contains('.'))
        });
    let tells_of_an_object = options.has("-t -s -e --batch-check");
    (options.has(PATCH) && name != "cat-file")
        || (name == "cat-file" && !tells_of_an_object && !names_blobs)
        || (listed("diff show range-diff", name) && !options.has(SUMMARY) && !names_blobs)
}

/// An operand is a revision, a path, or `revision:path`.
fn shows(operand: &Word, behaviour: &mut Behaviour) {
    if operand.text.starts_with(":!")
        || operand.text.starts_with(":^")
        || operand.text.starts_with(":(exclude")
    {
        return;
    }
    match operand.text.rsplit_once(':') {
        Some((_, path)) if path.starts_with("./") || path.starts_with("../") => {
            behaviour.file(PathUse::Stored, &Word::new(path));
        }
        Some((_, path)) => behaviour
            .file(PathUse::Stored, &Word::new(format!(":/{}", path.trim_start_matches('/')))),
        None => behaviour.file(PathUse::Stored, operand),
    }
}

fn only_reads(name: &str, options: &ProgramOptions<'_>) -> bool {
    let (first, count) = (options.operand(0), options.operands.len());
    let is_count = |flag: &str| flag[1..].parse::<u8>().is_ok();
    match name {
        "" | "grep" | "fsck" => true,
        "branch" | "tag" => {
            let lists = |flag: &str| {
                listed(REF_LISTING, flag) || listed(REF_FILTERS, flag) || is_count(flag)
            };
            let filters = |flag: &str| listed("-l --list", flag) || listed(REF_FILTERS, flag);
            options.flags.iter().all(|flag| {
                lists(&flag.name)
                    && (name, flag.name.as_str()) != ("tag", "-a")
                    && (name, flag.name.as_str()) != ("tag", "-v")
            }) && (count == 0 || options.flags.iter().any(|flag| filters(&flag.name)))
        }
        "config" => {
            !options
                .has("--unset --unset-all --add --replace-all --rename-section --remove-section")
                && (listed("get list", first)
                    || options
                        .flags
                        .iter()
                        .any(|flag| listed("--get --get-all --get-regexp --list -l", &flag.name))
                    || (count == 1 && first.contains('.')))
        }
        "remote" => count == 0 || first == "get-url",
        "stash" => listed("list show", first) && !options.has("-m --message"),
        "worktree" => first == "list",
        "submodule" => count == 0 || first == "status",
        "notes" => listed("list show", first),
        "reflog" => !listed("expire delete drop write", first),
        "symbolic-ref" => count == 1 && options.only("--short -q --quiet"),
        "clean" => options.has("-n --dry-run") && options.only("-n --dry-run -d -x -X"),
        "describe" => !options.has("--dirty --broken"),
        _ => listed(SHOWING, name) || listed(LISTING, name),
    }
}

fn changes(
    name: &str,
    options: &ProgramOptions<'_>,
    arguments: &[Word],
    behaviour: &mut Behaviour,
) {
    let (first, operands) = (options.operand(0), options.operands.as_slice());
    let settings = Word::new(".git/config");
    let is_preference = name == "config"
        && options.only("--local")
        && operands
            .iter()
            .take(2)
            .find(|word| word.text != "set")
            .is_some_and(|key| listed(PREFERENCES, &key.text.to_lowercase()));
    // An address with `::` names a program.
    let adds_remote = matches!((name, first), ("remote", "add"))
        && options.flags.is_empty()
        && operands.iter().all(|word| word.is_known() && !word.text.contains("::"));
    // These subcommands copy what git has stored to a place where no rule guards it.
    if listed("format-patch archive", name)
        || matches!((name, first), ("worktree", "add") | ("clone", "."))
    {
        behaviour.history = Some(Vec::new());
    }
    match name {
        _ if is_preference || adds_remote => {}
        "config" => {
            let global = options.has("--global --system");
            let file = options.values("-f --file").last();
            let usage = if global { PathUse::GlobalSettings } else { PathUse::Write };
            behaviour.file(usage, file.unwrap_or(&settings));
            behaviour.code.push(format!("git {}", word::joined(arguments)));
        }
        "remote" if !listed("show update prune set-head", first) => {
            behaviour.file(PathUse::Write, &settings)
        }
        "submodule" | "bisect" if listed("foreach run", first) => {
            let command = arguments.iter().skip_while(|word| word.text != first).skip(1);
            let command: Vec<_> =
                command.skip_while(|word| word.text.starts_with('-')).cloned().collect();
            behaviour.runs_script(&word::joined(&command));
        }
        "rm" if !options.has("--cached") => {
            behaviour.each_file(&PathUse::Remove { recursive: true }, operands)
        }
        "mv" | "restore" if !options.has("--staged -S") => {
            behaviour.each_file(&PathUse::Write, operands)
        }
        "rm" | "reset" | "restore" => behaviour.each_file(&PathUse::Enter, operands),
        "init" => behaviour.each_file(&PathUse::Write, operands),
        "worktree" if listed("add move remove", first) => {
            let paths = operands.iter().skip(1).take(if first == "move" { 2 } else { 1 });
            paths.for_each(|path| behaviour.file(PathUse::Write, path));
        }
        "clone" => behaviour.each_file(&PathUse::Write, operands.get(1..).unwrap_or_default()),
        "filter-branch" | "credential" | "for-each-repo" => {
            behaviour.holds_code(&word::joined(arguments))
        }
        _ => behaviour.name_all(operands.iter().copied()),
    }
    behaviour.bookkeeping = match name {
        "config" => is_preference,
        "remote" => adds_remote,
        "push" | "pull" | "fetch" => options.has("-u --set-upstream"),
        "submodule" => first != "foreach",
        // A template brings hooks and settings.
        "init" => options.only("-q --quiet -b --initial-branch --bare"),
        _ => listed("branch checkout switch worktree sparse-checkout lfs maintenance", name),
    };
}

fn major(name: &str, options: &ProgramOptions<'_>, arguments: &[Word]) -> Option<&'static str> {
    let first = options.operand(0);
    let forced = options.has("-f --force");
    let is_path = |word: &&Word| {
        word.text == "."
            || word.text.starts_with("./")
            || word.text.starts_with(':')
            || word.glob.is_some()
            || word.text.contains('*')
    };
    // One word cannot be both the flag and the name that it would act on.
    let needs_a_name = listed("branch tag rm", name) && options.operands.len() < 2;
    let may_hide_one = arguments.iter().any(Word::may_split)
        || (options.might_hide_flags(arguments) && !needs_a_name)
        || (name == "checkout"
            && options.operands.iter().any(|word| word.text.contains(word::FOUND)));
    let discards = match name {
        _ if matches!(arguments, [only] if listed("--help -h", &only.text)) => false,
        "push" | "send-pack" => return Some("pushes to a remote"),
        "send-email" => return Some("sends mail"),
        "subtree" | "lfs" if first == "push" => return Some("pushes to a remote"),
        "rebase" | "filter-branch" | "filter-repo" => return Some("rewrites history"),
        "branch" if options.has("-D -M") || forced => return Some("drops a branch, merged or not"),
        "checkout" | "switch" if options.has("-B -C --force-create") => return Some(MOVES_A_REF),
        "tag" if forced || options.has("-d --delete") => return Some(MOVES_A_REF),
        "update-ref" => return Some(MOVES_A_REF),
        "fetch" | "pull"
            if options.operands.iter().any(|word| overwrites_a_branch(word, forced)) =>
        {
            return Some(MOVES_A_REF);
        }
        _ if listed("reset branch checkout switch stash tag rm", name) && may_hide_one => {
            return Some("may discard work, depending on what its words turn out to be");
        }
        "reset" => options.has("--hard --merge"),
        "read-tree" => options.has("--reset -u"),
        "apply" => options.has("-R --reverse") && !options.has("--check --cached"),
        "gc" => options.flags.iter().any(|flag| flag.name == "--prune" && flag.value.is_some()),
        "prune" => !options.has("-n --dry-run"),
        "clean" => true,
        "checkout" => {
            forced
                || options.has("-p --patch --ours --theirs --pathspec-from-file")
                || arguments.iter().any(|word| word.text == "--")
                || options.operands.iter().any(is_path)
                || options.operands.len() > 1
        }
        "restore" => !options.has("--staged -S") || options.has("--worktree -W"),
        "switch" => forced || options.has("--discard-changes"),
        "stash" => listed("drop clear", first),
        "worktree" | "rm" | "mv" | "checkout-index" | "submodule" => forced,
        "reflog" => true,
        _ => return (!Word::new(name).is_known()).then_some("may be any git command"),
    };
    discards.then_some(DISCARDS)
}

fn overwrites_a_branch(refspec: &Word, forced: bool) -> bool {
    let target = refspec.text.split_once(':').filter(|(source, _)| !source.contains('@'));
    (forced || refspec.text.starts_with('+'))
        && target.is_some_and(|(_, it)| !it.starts_with("//") && !it.starts_with("refs/remotes/"))
}
