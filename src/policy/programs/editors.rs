//! Programs that are known to write, so that the paths they write can be judged.

use super::{Behaviour, DataFlow, Effect, PathUse, ProgramOptions, Tree};
use crate::policy::word::{FOUND, MARKS, TOKEN, UNKNOWN, Word, listed};

pub const FILE_PROGRAMS: &str =
    "rm rmdir unlink shred mkdir touch tee truncate cp mv ln chmod chown chgrp";

const COPY: &str = "-t= --target-directory= -S= --suffix=";
const CURL: &str = "-o> --output> -D> --dump-header> -c> --cookie-jar> --output-dir> --trace> -T< \
    --upload-file< -K< --config< -H= --header= -X= -A= -u= -w= -d= --data= --data-binary= -F= --form= --json=";
const WGET: &str =
    "-O> --output-document> -o> -a> -P> --directory-prefix> -i< --post-file< --body-file<";
const TAR: &str = "-f= --file= -C= --directory= --exclude= -X< -T? --files-from? -I! \
    --use-compress-program! --to-command! --rsh-command! -F! --info-script! --checkpoint-action=";

pub fn editor(name: &str, arguments: &[Word]) -> Option<Behaviour> {
    let (effect, described) = match name {
        "mkdir" => (Effect::Edits, "-m= --mode="),
        "touch" => (Effect::Edits, "-d= --date= -t= -r= --reference="),
        "tee" => (Effect::Edits, ""),
        "cp" | "mv" => (Effect::Edits, COPY),
        "ln" => (Effect::Changes, COPY),
        "install" => {
            (Effect::Changes, "-t= --target-directory= -m= --mode= -o= -g= --strip-program!")
        }
        "rsync" => (Effect::Changes, "-e! --rsh! --exclude= --include= --files-from? --log-file>"),
        "scp" => (Effect::Changes, "-i= -P= -o= -F< -S!"),
        "truncate" => (Effect::Changes, "-s= --size= -r= --reference="),
        "curl" => (Effect::Changes, CURL),
        "wget" => (Effect::Changes, WGET),
        "zip" => (Effect::Changes, "--unzip-command!"),
        "unzip" => (Effect::Changes, "-d>"),
        "patch" => (Effect::Changes, "-i< --input< -o> --output> -d> --directory> -p="),
        "tar" => return Some(tar(arguments)),
        _ if listed("rm rmdir unlink shred chmod chown chgrp dd mktemp", name) => {
            (Effect::Changes, "")
        }
        _ => return None,
    };
    let (mut behaviour, options) = Behaviour::with_flags(effect, arguments, described);
    let files = options.operands.as_slice();
    let tree = Tree::default();
    match name {
        "rm" | "rmdir" | "unlink" => {
            let recursive = options.has("-r -R --recursive");
            behaviour.each_file(&PathUse::Remove { recursive }, files);
            behaviour.removes = name != "rmdir";
        }
        "chmod" | "chown" | "chgrp" => {
            let usage = if options.has("-R --recursive") {
                PathUse::ChangeBelow(tree)
            } else {
                PathUse::Write
            };
            // A mode such as `-x` reads as a flag, so the first operand may be a file already.
            let has_mode = options.only("-R -v -f -c -h --recursive");
            behaviour.each_file(&usage, files.get(usize::from(has_mode)..).unwrap_or_default());
        }
        "cp" | "mv" | "ln" | "install" | "rsync" | "scp" => copy(name, &options, &mut behaviour),
        "dd" => {
            for (key, file) in files.iter().filter_map(|word| word.text.split_once('=')) {
                match key {
                    "if" => behaviour.file(PathUse::Read, &Word::new(file)),
                    "of" => behaviour.file(PathUse::Write, &Word::new(file)),
                    _ => {}
                }
            }
        }
        "curl" | "wget" => {
            let sent =
                options.flags.iter().filter_map(|flag| flag.value.as_ref()?.text.split_once('@'));
            for (_, file) in sent.filter(|(before, _)| before.is_empty() || before.ends_with('=')) {
                behaviour.file(PathUse::Read, &Word::new(file));
            }
            for file in files.iter().filter_map(|word| word.text.strip_prefix("file://")) {
                behaviour.file(PathUse::Read, &Word::new(file));
            }
            behaviour.name_all(files.iter().copied());
            behaviour.output = DataFlow::Download;
        }
        "zip" => {
            let (archive, packed) = files.split_at(files.len().min(1));
            behaviour.each_file(&PathUse::Write, archive);
            behaviour.each_file(&PathUse::Search(tree), packed);
        }
        "unzip" => {
            if options.has("-l")
                && options.only("-l")
                && !options.might_hide_flags(arguments)
                && arguments.first().is_some_and(|first| first.text == "-l")
            {
                behaviour.effect = Effect::Reads;
            }
            behaviour.each_file(&PathUse::Read, files);
        }
        "patch" => behaviour.each_file(&PathUse::Write, files.get(..1).unwrap_or_default()),
        "mktemp" => {
            let template = files.first().map(|word| word.text.as_str());
            let is_temporary = template.is_none_or(|it| options.has("-t") && !it.contains('/'));
            behaviour.name_all(arguments);
            if options.only("-d --directory -t -q") && files.len() < 2 {
                let made = template.filter(|_| !is_temporary).unwrap_or("/tmp/tmp.XXX");
                behaviour.output = DataFlow::Text(made.replace("XXX", &TOKEN.to_string()));
            }
        }
        _ => behaviour.each_file(&PathUse::Write, files),
    }
    if listed(FILE_PROGRAMS, name) && arguments.iter().any(Word::may_split) {
        behaviour.file(PathUse::Write, &Word::new(UNKNOWN));
    }
    if arguments.iter().any(|word| word.text.contains(FOUND)) {
        behaviour.effect = Effect::Changes;
    } else if name == "tee"
        && files.iter().all(|file| listed("/dev/null /dev/stderr /dev/stdout", &file.text))
    {
        behaviour.effect = Effect::Reads;
    }
    Some(behaviour)
}

fn copy(name: &str, options: &ProgramOptions<'_>, behaviour: &mut Behaviour) {
    let here = Word::new(".");
    let named_target = options.values("-t --target-directory").last();
    let (target, sources) = match (named_target, options.operands.as_slice()) {
        (Some(target), sources) => (target, sources),
        (None, sources @ [_]) if name == "ln" => (&here, sources),
        (None, [sources @ .., target]) => (*target, sources),
        (None, []) => return,
    };
    if name == "install" && options.has("-d --directory") {
        return behaviour.each_file(&PathUse::Write, &options.operands);
    }
    let is_local = |word: &Word| !(listed("rsync scp", name) && word.text.contains(':'));
    // Links and merged folders lead to other files than those that are named.
    let is_simple = options.only("-r -R -a -p -f -n -v -u -i -t --recursive --force --verbose");
    for source in sources {
        if !is_simple || source.text.ends_with("/.") || source.text == "." {
            behaviour.effect = Effect::Changes;
        }
        if is_local(source) {
            let is_symlink = name == "ln" && options.has("-s --symbolic");
            behaviour.file(
                if is_symlink { PathUse::Mention } else { PathUse::Search(Tree::default()) },
                source,
            );
        }
        if name == "mv" {
            behaviour.file(PathUse::Remove { recursive: true }, source);
        }
        let last = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        if is_local(target) {
            let usage = if options.has("-T --no-target-directory") {
                PathUse::Write
            } else {
                PathUse::Receive(last.replace(MARKS, "…"))
            };
            behaviour.file(usage, target);
        }
    }
}

fn tar(arguments: &[Word]) -> Behaviour {
    // The first word holds flags even without a dash.
    let mut arguments = arguments.to_vec();
    if let Some(first) = arguments.first_mut().filter(|first| !first.text.starts_with('-')) {
        first.text.insert(0, '-');
    }
    let (mut behaviour, options) = Behaviour::with_flags(Effect::Reads, &arguments, TAR);
    let archives: Vec<_> = options.values("-f --file").collect();
    let folder = options.values("-C --directory").last();
    let lists = options.has("-t --list") && options.only("-t --list -f --file -v -z -j -J");
    if !lists || archives.iter().any(|archive| archive.text.contains(':')) {
        behaviour.effect = Effect::Changes;
    }
    for action in options.values("--checkpoint-action") {
        action.text.strip_prefix("exec=").into_iter().for_each(|code| behaviour.runs_script(code));
    }
    if options.has("-c --create -r --append -u --update") {
        behaviour.each_file(&PathUse::Write, &archives);
        for file in &options.operands {
            let base = folder.filter(|_| !file.text.starts_with('/'));
            let path = base
                .map_or_else(|| file.text.clone(), |base| format!("{}/{}", base.text, file.text));
            behaviour.file(PathUse::Search(Tree::default()), &Word::new(path));
        }
    } else {
        behaviour.each_file(&PathUse::Read, &archives);
        behaviour
            .each_file(if lists { &PathUse::Enter } else { &PathUse::Write }, folder.as_slice());
    }
    behaviour
}
