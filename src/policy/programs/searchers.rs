//! Programs that walk trees.

use super::{Behaviour, DataFlow, Effect, PathUse, ProgramOptions, Tree};
use crate::policy::Skips;
use crate::policy::word::{FOUND, UNKNOWN, Word, listed};

const GREP: &str = "-e= --regexp= -f< --file< -m= --max-count= -A= -B= -C= --after-context= \
    --before-context= --context= --include= --exclude= --exclude-dir= --exclude-from< -d= \
    --directories= -D= --devices= --label= --binary-files= --group-separator=";

const RIPGREP: &str = "-e= --regexp= -f< --file< -m= --max-count= -A= -B= -C= --after-context= \
    --before-context= --context= -g= --glob= --iglob= -t= --type= -T= --type-not= --type-add= \
    -j= --threads= -M= --max-columns= -d= --max-depth= --max-filesize= -r= --replace= -E= \
    --encoding= --color= --colors= --sort= --sortr= --ignore-file< --pre! --pre-glob= \
    --hostname-bin! -z+ --search-zip+ --files --engine= --maxdepth= --type-clear= \
    --context-separator= --field-context-separator= --field-match-separator= --path-separator= \
    --dfa-size-limit= --regex-size-limit= --hyperlink-format=";

const AG_AND_ACK: &str = "--pager! --ackrc+ --output+ -A= -B= -C= -G= -m= --max-count= --depth= \
    --ignore= --ignore-dir= --ignore-file=";

pub fn grep(name: &str, arguments: &[Word], input: &DataFlow) -> Behaviour {
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, arguments, GREP);
    let files = searched(&options);
    let recursive = name == "rgrep"
        || options.has("-r -R --recursive --dereference-recursive -d --directories")
        || options.might_hide_flags(arguments);
    // After an `--exclude`, files that match no `--include` are searched too.
    let first = options
        .flags
        .iter()
        .find(|flag| flag.name.starts_with("--ex") && flag.name != "--exclude-dir");
    let included = options.values("--include").filter(|_| first.is_none());
    let tree = Tree { only: name_patterns(included), ..Tree::default() };
    if recursive {
        behaviour.each_or_here(&search(&tree, &options), files);
    } else {
        behaviour.each_file(&PathUse::Read, files);
    }
    set_output(&mut behaviour, &options, &tree, input);
    behaviour
}

pub fn ripgrep(name: &str, arguments: &[Word], input: &DataFlow) -> Behaviour {
    let described = if name == "rg" { RIPGREP } else { AG_AND_ACK };
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, arguments, described);
    let globs: Vec<_> =
        options.values("-g --glob").filter(|glob| !glob.text.starts_with('!')).collect();
    let widened = name != "rg"
        || !globs.is_empty()
        || options.has("-u --unrestricted -. --hidden -L --follow --iglob -t --type --ignore-file")
        || options.flags.iter().any(|flag| flag.name.starts_with("--no-"));
    let by_globs = name == "rg" && !options.has("--iglob --glob-case-insensitive");
    let only = if by_globs { name_patterns(globs.into_iter()) } else { Vec::new() };
    let tree = Tree {
        skips: if widened { Skips::Nothing } else { Skips::AsRipgrep },
        only,
        ..Tree::default()
    };
    if options.flags.iter().any(|flag| flag.name == "--files") {
        behaviour.each_or_here(&PathUse::List, &options.operands);
        finds(&mut behaviour, &tree, &options.operands);
    } else {
        behaviour.each_or_here(&search(&tree, &options), searched(&options));
        set_output(&mut behaviour, &options, &tree, input);
    }
    behaviour
}

pub fn search(tree: &Tree, options: &ProgramOptions<'_>) -> PathUse {
    // A flag that is not among these may turn the lines on again.
    const QUIET: &str = "-l --files-with-matches -r -R --recursive -i -w -F -E -P -I -s -z -Z -0 \
        --null -e -g --glob -t --type --include --exclude --exclude-dir --hidden";
    let names_only = options.has("-l --files-with-matches") && options.only(QUIET);
    PathUse::Search(Tree { names_only, ..tree.clone() })
}

/// The operands but for the pattern.
fn searched<'a>(options: &'a ProgramOptions<'a>) -> &'a [&'a Word] {
    let skipped = usize::from(!options.has("-e --regexp -f --file"));
    options.operands.get(skipped..).unwrap_or_default()
}

/// The patterns, if each is a plain one on file names. Otherwise none, which lets all names pass.
fn name_patterns<'a>(patterns: impl Iterator<Item = &'a Word>) -> Vec<String> {
    let plain = |word: &Word| {
        (word.is_known() && !word.text.contains(['/', '{'])).then(|| word.text.clone())
    };
    patterns.map(plain).collect::<Option<_>>().unwrap_or_default()
}

fn set_output(
    behaviour: &mut Behaviour,
    options: &ProgramOptions<'_>,
    tree: &Tree,
    input: &DataFlow,
) {
    let files = searched(options);
    if options.has("-l --files-with-matches") && !options.has("--label --path-separator") {
        finds(behaviour, tree, files);
    } else if *input == DataFlow::Paths && files.is_empty() && options.only("-v -i -E -F -e -w -z")
    {
        behaviour.output = DataFlow::Paths;
    }
}

pub fn finds(behaviour: &mut Behaviour, tree: &Tree, folders: &[&Word]) {
    let here = Word::new(".");
    let folders = if folders.is_empty() { &[&here] } else { folders };
    behaviour.finds.extend(folders.iter().map(|&folder| (tree.clone(), folder.clone())));
    behaviour.output = DataFlow::Paths;
}

pub fn find(arguments: &[Word]) -> Behaviour {
    const VALUED: &str = "-name -iname -path -ipath -wholename -regex -iregex -type -size -mtime \
        -mmin -newer -newermt -perm -user -group -maxdepth -mindepth -printf";
    let mut behaviour = Behaviour::new(Effect::Reads);
    let is_option = |word: &&Word| listed("-H -L -P -E -x -- -O1 -O2 -O3", &word.text);
    let arguments = &arguments[arguments.iter().take_while(is_option).count()..];
    let is_root = |word: &&Word| !word.text.starts_with('-') && !listed("( ! )", &word.text);
    let roots: Vec<_> = arguments.iter().take_while(is_root).collect();
    let (mut names, mut tests, mut filtered, mut acted) = (Vec::new(), 0, true, false);
    let (mut deletes, mut prints_paths) = (false, true);
    // The names narrow the tree only if each alternative tests one. `only_folders` is `None` once
    // the expression is too complex to tell.
    let (mut named_before, mut only_folders) = (0, Some(false));
    let mut rest = arguments[roots.len()..].iter();
    while let Some(word) = rest.next() {
        match word.text.as_str() {
            action @ ("-exec" | "-execdir" | "-ok" | "-okdir") => {
                let mut last = "";
                let words = rest.by_ref().take_while(|word| {
                    let ends = word.text == ";" || (word.text == "+" && last == "{}");
                    last = &word.text;
                    !ends
                });
                let found = if action.ends_with("dir") { UNKNOWN } else { FOUND };
                behaviour.runs_command(substituted(words, "{}", found));
                if action != "-exec" {
                    behaviour.effect = Effect::Changes;
                }
                (acted, prints_paths) = (true, false);
            }
            "-delete" => (deletes, acted) = (true, true),
            "-print" | "-print0" => acted = true,
            "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                behaviour.effect = Effect::Changes;
                rest.next().into_iter().for_each(|file| behaviour.file(PathUse::Write, file));
            }
            "-files0-from" => behaviour.file(PathUse::Read, &Word::new(UNKNOWN)),
            "-o" | "-or" => {
                filtered &= names.len() > named_before;
                (named_before, only_folders) = (names.len(), None);
            }
            "," => (filtered, only_folders) = (false, None),
            "!" | "-not" => {
                only_folders = None;
                filtered &=
                    rest.as_slice().first().is_some_and(|next| listed("-path -type", &next.text))
            }
            "-ls" => prints_paths = false,
            test if listed(VALUED, test) => {
                let value = rest.next();
                let is_folders =
                    test == "-type" && !acted && value.is_some_and(|it| it.text == "d");
                only_folders = only_folders.map(|already| already || is_folders);
                names.extend(value.filter(|_| test == "-name" && !acted));
                tests += usize::from(!listed("-type -mindepth -maxdepth", test));
                prints_paths &= test != "-printf";
            }
            _ if word.may_be_any_flag() => behaviour.effect = Effect::Changes,
            _ => {}
        }
    }
    if arguments.iter().any(Word::may_split) || roots.iter().any(|root| root.may_be_any_flag()) {
        behaviour.effect = Effect::Changes;
        behaviour.vagueness = Some("the arguments of `find` are only known once the command runs");
    }
    let only = if filtered && names.len() > named_before {
        name_patterns(names.into_iter())
    } else {
        Vec::new()
    };
    let tree = Tree { only, ..Tree::default() };
    behaviour.each_or_here(&PathUse::List, &roots);
    if deletes {
        // `find -delete` removes a folder only if that is empty.
        let takes_files = only_folders != Some(true);
        behaviour.removes = takes_files && behaviour.effect == Effect::Reads;
        behaviour.effect = Effect::Changes;
        behaviour.major = takes_files.then_some("removes files recursively");
        let usage = if tests == 0 {
            PathUse::Remove { recursive: true }
        } else {
            PathUse::ChangeBelow(tree.clone())
        };
        behaviour.each_or_here(&usage, &roots);
    }
    finds(&mut behaviour, &tree, &roots);
    if !prints_paths {
        behaviour.output = DataFlow::Unknown;
    }
    behaviour
}

pub fn fd(arguments: &[Word]) -> Behaviour {
    const FLAGS: &str = "-e= --extension= -t= --type= -d= --max-depth= -E= --exclude= -S= --size= \
        -j= -c= -o= --format= --ignore-file< --search-path? --base-directory? -x+ -X+ --exec+ --exec-batch+";
    let action = arguments.iter().position(|word| listed("-x -X --exec --exec-batch", &word.text));
    let (own, command) = arguments.split_at(action.unwrap_or(arguments.len()));
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, own, FLAGS);
    if behaviour.effect == Effect::Changes {
        behaviour.doubt = Some("what `fd` would run is not understood");
    }
    let roots = options.operands.get(1..).unwrap_or_default();
    let tree = Tree::default();
    behaviour.each_or_here(&PathUse::List, roots);
    finds(&mut behaviour, &tree, roots);
    if let Some((_, command)) = command.split_first() {
        if command.iter().any(|word| word.text == ";") {
            behaviour.doubt = Some("what `fd` would run is not understood");
        }
        let mut words = substituted(command.iter(), "{}", FOUND);
        words.push(Word::new(FOUND));
        behaviour.runs_command(words);
    }
    if action.is_some() || options.has("--format -l --list-details --path-separator") {
        behaviour.output = DataFlow::Unknown;
    }
    behaviour
}

/// The words with a mark in place of each placeholder.
pub fn substituted<'a>(
    words: impl Iterator<Item = &'a Word>,
    placeholder: &str,
    mark: char,
) -> Vec<Word> {
    let mark = mark.to_string();
    words.map(|word| Word { text: word.text.replace(placeholder, &mark), ..word.clone() }).collect()
}
