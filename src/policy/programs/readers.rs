//! Programs that only read, and the flags with which they do more.

use super::{Behaviour, DataFlow, Effect, PathUse, ProgramOptions, Tree};
use crate::policy::word::{self, TOKEN, UNKNOWN, Word, is_name, listed};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operands {
    Text,
    Names,
    /// Names, or the working folder if there are none.
    Listing,
    Files,
    /// The second one is written.
    InAndOut,
}
use Operands::{Files, InAndOut, Listing, Names, Text};

/// Names, what their operands are, and their flags as [`ProgramOptions`] describes them.
const READERS: &[(&str, Operands, &str)] = &[
    (
        ": true false echo printf yes seq sleep expr factor basename dirname tr exit wait shift",
        Text,
        "",
    ),
    (
        "whoami id groups uname arch nproc uptime free locale getconf tty logname users who w",
        Text,
        "",
    ),
    (
        "which whereis type cal printenv lscpu lsblk lsb_release sw_vers pgrep pidof ps jobs",
        Text,
        "",
    ),
    ("hostname", Text, "-F+ --file+ -b+ --boot+"),
    ("date", Text, "-d= --date= -r= --reference= -f< --file< -s+ --set+"),
    ("test [", Text, ""),
    ("ls dir", Listing, "-I= --ignore= --hide="),
    ("du", Listing, "-d= --max-depth= -B= -t= --exclude= -X< --exclude-from< --files0-from?"),
    ("tree", Listing, "-L= -I= -P= -o> -R+ --fromfile+ --gitfile< --infofile< --hintro< --houtro<"),
    ("stat", Names, "-c= --format= --printf="),
    ("realpath readlink", Names, ""),
    ("df", Text, ""),
    ("wc", Names, "--files0-from?"),
    (
        "file",
        Names,
        "-m< --magic-file< -f? --files-from? -C+ --compile+ -p+ --preserve-date+ -z+ -Z+ --uncompress+",
    ),
    ("cat tac rev zcat bzcat xzcat paste expand unexpand fold fmt comm cmp tsort bc", Files, ""),
    ("head tail", Files, "-n= -c= --lines= --bytes="),
    ("nl", Files, "-b= -w= -s= -v= -n="),
    ("cut", Files, "-d= -f= -c= -b= --delimiter= --fields="),
    ("iconv", Files, "-f= -t= --from-code= --to-code= -o> --output>"),
    ("column join", Files, "-o="),
    ("od hexdump strings", Files, "-f"),
    ("base64 base32", Files, "-o> --output>"),
    ("md5sum sha1sum sha256sum sha512sum shasum b2sum cksum md5", Files, ""),
    ("nm size readelf objdump", Files, "--plugin!"),
    ("less more", Files, "-o> -O> --log-file> --LOG-FILE> -k+ --lesskey-file+ --lesskey-src+"),
    (
        "sort",
        Files,
        "-k= -t= -S= --key= --field-separator= -o> --output> -T> --temporary-directory> \
         --compress-program! --files0-from? --random-source<",
    ),
    (
        "diff",
        Files,
        "-x= --exclude= -I= -X< --exclude-from< --from-file? --to-file? -l+ --paginate+",
    ),
    ("uniq", InAndOut, "-f= -s= -w="),
    ("xxd", InAndOut, "-l= -s= -c= -g="),
];

/// A program, and the arguments with which it only reports on itself.
const QUERIES: &[(&str, &[&str])] = &[
    (
        "node npm python python3 pip pip3 ruby gem perl php java javac rustc cargo rustup gcc g++ cc \
         clang make cmake bash zsh curl wget docker deno bun uv tar rm cp mv gh psql sqlite3",
        &["--version"],
    ),
    ("node npm ruby perl php", &["-v"]),
    ("python python3 rustc cargo", &["-V"]),
    ("java javac", &["-version"]),
    ("npm cargo make tar", &["--help"]),
    ("go", &["version", "env", "env GOPATH", "env GOROOT"]),
    ("npm", &["ls", "list", "ls --depth=0", "list --depth=0", "root", "prefix"]),
    ("pip pip3", &["list", "freeze"]),
    ("ulimit", &["-a", "-n", "-s", "-u"]),
];

pub fn reads_operands(name: &str) -> bool {
    READERS.iter().any(|(names, operands, _)| *operands != Text && listed(names, name))
}

pub fn reader(name: &str, arguments: &[Word], input: &DataFlow) -> Option<Behaviour> {
    let Some(&(_, operands, described)) = READERS.iter().find(|(names, ..)| listed(names, name))
    else {
        let mut queries =
            QUERIES.iter().filter(|(names, _)| arguments.len() < 3 && listed(names, name));
        let is_query = queries.any(|(_, forms)| forms.contains(&word::joined(arguments).as_str()));
        return is_query.then(|| Behaviour::new(Effect::Reads));
    };
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, arguments, described);
    let files = options.operands.as_slice();
    match (operands, files) {
        (Text, _) => {}
        (Names, _) => behaviour.each_file(&PathUse::List, files),
        (Listing, _) => behaviour.each_or_here(&PathUse::List, files),
        // Given a folder, `diff` shows the files in it.
        (Files, _) if name == "diff" => {
            behaviour.each_file(&PathUse::Search(Tree::default()), files)
        }
        (InAndOut, [source, target, ..]) => {
            behaviour.effect = Effect::Changes;
            behaviour.file(PathUse::Read, source);
            behaviour.file(PathUse::Write, target);
        }
        (Files | InAndOut, _) => behaviour.each_file(&PathUse::Read, files),
    }
    if operands != Text && arguments.iter().any(Word::may_split) {
        let usage = if matches!(operands, Names | Listing) { PathUse::List } else { PathUse::Read };
        behaviour.file(usage, &Word::new(UNKNOWN));
    }
    if does_more(name, arguments, &options) {
        behaviour.effect = Effect::Changes;
    }
    let sets_variable = |word: &Word| word.text.starts_with("-v") || word.may_be_any_flag();
    let tests_subscript = |pair: &[Word]| pair[0].text == "-v" && !is_name(&pair[1].text);
    if (name == "printf" && arguments.first().is_some_and(sets_variable))
        || (name == "wait" && options.has("-p"))
        || (matches!(name, "test" | "[") && arguments.windows(2).any(tests_subscript))
    {
        behaviour.vagueness = Some("the command's variables cannot be followed");
    }
    behaviour.output = output(name, arguments, &options, input, &mut behaviour);
    Some(behaviour)
}

/// Operands that turn a report into a change, or into a look at secrets.
fn does_more(name: &str, arguments: &[Word], options: &ProgramOptions<'_>) -> bool {
    let mut operands = options.operands.iter().map(|word| word.text.as_str());
    match name {
        "hostname" => operands.next().is_some(),
        "date" => operands.any(|text| !text.starts_with('+')),
        // `ps e` shows the environment of clyde, with its keys.
        "ps" => {
            let is_value = |pair: &[Word]| {
                pair[0].text.starts_with('-') && pair[0].text.ends_with(['o', 'p', 'u', 'C'])
            };
            let shows = |word: &Word| !word.text.starts_with('-') && word.text.contains('e');
            options.has("-E")
                || !arguments.iter().all(Word::is_known)
                || word::joined(arguments).contains("environ")
                || arguments.first().is_some_and(shows)
                || arguments.windows(2).any(|pair| shows(&pair[1]) && !is_value(pair))
        }
        "less" | "more" => operands.any(|text| text.starts_with('+')),
        "uniq" | "xxd" => {
            arguments.iter().any(|word| word.may_split() || word.text.contains(word::FOUND))
        }
        _ => false,
    }
}

fn output(
    name: &str,
    arguments: &[Word],
    options: &ProgramOptions<'_>,
    input: &DataFlow,
    behaviour: &mut Behaviour,
) -> DataFlow {
    let text = word::joined(arguments);
    let filters = options.operands.is_empty();
    match name {
        "echo"
            if !text.starts_with('-')
                && !text.contains('\\')
                && !arguments.iter().any(Word::may_be_any_flag) =>
        {
            DataFlow::Text(text)
        }
        "dirname" if arguments.len() == 1 && !text.starts_with('-') && arguments[0].is_known() => {
            match text.trim_end_matches('/').rsplit_once('/') {
                Some((folder, _)) if !folder.is_empty() => DataFlow::Text(folder.into()),
                _ => DataFlow::Text(if text.starts_with('/') { "/" } else { "." }.into()),
            }
        }
        "which" | "type"
            if options.only("-p -P") && (name == "which") == options.flags.is_empty() =>
        {
            installed_program(&options.operands)
        }
        "cat" if arguments.is_empty() => input.clone(),
        "head" | "tail" | "sort" | "uniq"
            if *input == DataFlow::Paths
                && filters
                && options.only("-n -r -u -z -V -0 -1 -2 -3 -4 -5 -6 -7 -8 -9") =>
        {
            DataFlow::Paths
        }
        // Only in these forms does `ls` print paths that are relative to the working folder.
        "ls" if options.only("-1 -t -r -S -d") && (filters || options.has("-d")) => {
            let here = Word::new(".");
            let found = if filters { vec![&here] } else { options.operands.clone() };
            behaviour.finds.extend(found.into_iter().map(|word| (Tree::default(), word.clone())));
            DataFlow::Paths
        }
        "wc" if filters && options.flags.len() == 1 => DataFlow::Text(TOKEN.into()),
        "nproc" | "whoami" => DataFlow::Text(TOKEN.into()),
        "seq" if options.flags.is_empty() => DataFlow::Text(TOKEN.into()),
        "date" if text.starts_with("+%") && text.chars().all(|c| "+%-_YmdHMSFsN".contains(c)) => {
            DataFlow::Text(TOKEN.into())
        }
        _ => DataFlow::Unknown,
    }
}

/// What `which` prints: the program, in a folder that is not known.
pub fn installed_program(names: &[&Word]) -> DataFlow {
    match names {
        [name] if name.is_known() && !name.text.contains(['/', ' ']) => {
            DataFlow::Text(format!("{}/{}", word::FOUND, name.text))
        }
        _ => DataFlow::Unknown,
    }
}
