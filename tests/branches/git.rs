//! Git is the judge of what is ignored and tracked, of HEAD, and of a branch's base.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clyde::internals::workspace::{
    GitDirs, IgnoreCheck, files_not_ignored, head_position, list_refs,
};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use super::{bash, fork_and_run, tree, turn, with_parent, worktree_on};
use crate::support::{World, say, seeded};

/// The files that git does not ignore and that exist.
fn by_git(world: &World, flags: &[&str]) -> BTreeSet<PathBuf> {
    let mut git = world.program("git");
    let listed = git.args(["ls-files", "-z", "--others", "--exclude-standard"]).args(flags);
    let listed = listed.output().unwrap().stdout;
    let paths = listed.split(|&byte| byte == 0).map(|path| PathBuf::from(OsStr::from_bytes(path)));
    paths
        .filter(|path| world.project.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir()))
        .collect()
}

#[track_caller]
fn agrees_with_git(world: &World, case: &str) {
    let ours: BTreeSet<_> = files_not_ignored(&world.project).unwrap().into_iter().collect();
    let theirs = by_git(world, &["--cached"]);
    assert_eq!(
        Vec::from_iter(ours.symmetric_difference(&theirs)),
        [""; 0].map(std::path::Path::new),
        "{case}"
    );
}

/// The repository names its own file of patterns, since the test's process has the real home.
fn repository(flags: &str) -> World {
    let world = World::plain();
    world.sh(&format!(
        "git init -qb main {flags}; git config core.excludesFile {}/ignore",
        world.home.display()
    ));
    world
}

fn pattern() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &[&[u8]] = &[
        b"a",
        b"b",
        b"A",
        b"d",
        b"d",
        b".x",
        b"*",
        b"*",
        b"?",
        b"/",
        b"/",
        b"/**/",
        b"\\/",
        b" ",
        b"\\ ",
        b"\t",
        b"#",
        b"\\#",
        b"\\!",
        b"\\",
        b"\\*",
        b"{a,b}",
        b"[",
        b"]",
        b"[ab]",
        b"[!a]",
        b"[^b]",
        b"[a-c]",
        b"[A-C]",
        b"[c-a]",
        b"[]]",
        b"[a-]",
        b"[\\]a]",
        b"[[:upper:]]",
        b"[[:a]",
        b"[[:alpha:]1]",
        b"[[:no:]]",
        b"[/a]",
        b"\xff",
        b"\xc3\xa9",
        b"1",
    ];
    let start = select(&["", "", "", "!", "!", "/", "**/", "!/", "***/"][..]);
    let end = select(&["", "", "", "/", "/**", " ", "\r", "/*"][..]);
    // Versions of git disagree on two stars that are not a name of their own.
    let is_settled = |pieces: &Vec<&[u8]>| pieces.windows(2).all(|two| two != [b"*", b"*"]);
    let pieces = prop::collection::vec(select(PIECES), 1..4).prop_filter("two stars", is_settled);
    (start, pieces, end).prop_map(|(start, pieces, end)| {
        [start.as_bytes(), &pieces.concat(), end.as_bytes()].concat()
    })
}

#[test]
fn generated_patterns_ignore_what_git_ignores() {
    let world = repository("");
    let odd = if cfg!(target_os = "linux") { r"$'\377' A" } else { "" };
    world.sh(&format!(
        r#"for d in . d d/d d/ad b.x/d/d; do mkdir -p $d; (cd $d; ln -s d link
        touch -- a b c ab a.x 1 'a ' $'a\t' '#' '!a' '*' '{{a,b}}' '[' ']' - '\' é {odd}); done; git add d/ad/a"#
    ));
    let files = [".gitignore", "d/.gitignore", "d/d/.gitignore", ".git/info/exclude", "~/ignore"];
    let lines = || prop::collection::vec(pattern(), 0..5);
    let cases = (std::array::from_fn::<_, 5, _>(|_| lines()), any::<bool>(), any::<bool>());
    let all: Vec<_> = tree(&world.project)
        .into_iter()
        .filter(|(_, (mode, _))| mode & 0o170000 != 0o040000)
        .collect();
    let compare = |(patterns, folds_case, has_mark): ([Vec<Vec<u8>>; 5], bool, bool)| {
        let mark = if has_mark { &b"\xef\xbb\xbf"[..] } else { b"" };
        let texts = patterns.map(|lines| [mark, &lines.join(&b'\n')].concat());
        files.iter().zip(&texts).for_each(|(file, text)| world.write(file, text));
        world.sh(&format!("git config core.ignoreCase {folds_case}"));
        let case = format!("{folds_case} {:?}", texts.map(|text| text.escape_ascii().to_string()));
        let (check, shown) = (IgnoreCheck::of(&world.project), by_git(&world, &[]));
        // With case folded, git takes `d/ad/A` for the tracked `d/ad/a`.
        for (path, _) in
            all.iter().filter(|(path, _)| !path.as_os_str().eq_ignore_ascii_case("d/ad/a"))
        {
            assert_eq!(check.ignores(path), !shown.contains(path), "{path:?} under {case}");
        }
        agrees_with_git(&world, &case);
        Ok(())
    };
    world.sh("rm -f d/ad/A");
    let count = if std::env::var_os("STRESS").is_some() { 5_000 } else { 120 };
    TestRunner::new(seeded(count)).run(&cases, compare).unwrap();
}

#[test]
fn patterns_that_come_through_an_include_or_a_link_count_as_in_git() {
    let world = World::plain();
    world.sh("git init -q; mkdir d; touch a b d/a d/b; echo a > ~/patterns; echo b > ~/linked; ln -s ~/linked d/.gitignore
        git config -f ~/more core.excludesFile ~/patterns; git config includeIf.gitdir:project/.path ~/more");
    assert!(!by_git(&world, &[]).contains(&PathBuf::from("a")));
    agrees_with_git(&world, "an include and a link");
}

#[test]
fn every_form_of_the_index_tracks_what_git_tracks() {
    let forms = [
        "git update-index --index-version 2",
        "touch vendor/later; git add -fN vendor/later",
        "git update-index --index-version 4",
        "git update-index --split-index",
        "git update-index --split-index; git rm -q --cached vendor/a; touch vendor/new; git add -f vendor/new",
        "git sparse-checkout set --sparse-index other; mkdir -p vendor/deep; touch vendor/deep/b vendor/c",
        "git update-index --untracked-cache; git status -s >&2",
        "git -c index.skipHash=true -c index.threads=2 -c index.recordOffsetTable=true update-index --force-write-index",
        "git switch -qc other; echo 1 > vendor/a; git commit -qam 1; git switch -q main; echo 2 > vendor/a
         git commit -qam 2; ! git merge -q other",
        "rm .git/index",
    ];
    for (hash, form) in
        ["sha1", "sha256"].into_iter().flat_map(|hash| forms.map(|form| (hash, form)))
    {
        let world = repository(&format!("--object-format={hash}"));
        world.sh(&format!(
            "echo vendor/ > .gitignore; mkdir -p vendor/deep other; touch vendor/a vendor/deep/b other/c
            git add -f .; git commit -qm all; touch vendor/untracked; {form}"
        ));
        agrees_with_git(&world, &format!("{hash}: {form}"));
    }
}

#[test]
fn every_form_of_the_refs_reads_as_git_reads_it() {
    let steps = [
        "true",
        "git commit -q --allow-empty -m 1",
        "git branch a/b; git tag light; git tag -am note annotated",
        "touch f; git stash -qu; touch g; git stash -qum 'with a message'",
        "git pack-refs --all",
        "git commit -q --allow-empty -m 2; git branch -qD a/b",
        "git symbolic-ref refs/heads/alias refs/heads/main; git symbolic-ref HEAD refs/heads/alias",
        "git symbolic-ref HEAD refs/heads/main; git symbolic-ref -d refs/heads/alias; git switch -q --detach HEAD~",
        "git stash drop -q 1; git switch -q --orphan unborn",
    ];
    let has_reftable = World::plain().sh("git init -h 2>&1 || true").contains("ref-format");
    let formats = ["", "--object-format=sha256"]
        .into_iter()
        .chain(has_reftable.then_some("--ref-format=reftable"));
    for world in formats.map(repository) {
        for step in steps {
            let head = world.sh(&format!("{step}; git rev-parse -q --verify HEAD || true"));
            assert_eq!(head_position(&world.project).unwrap_or_default(), head.trim(), "{step}");
            let theirs = world.sh("git for-each-ref --format='%(refname) %(objectname) ' refs/heads refs/tags | grep -v alias || true
                git stash list --format='refs/stash %H %gs' | tac");
            let mut ours = list_refs(&GitDirs::of(&world.project).unwrap());
            ours.retain(|it| !it.name.ends_with("alias"));
            let ours: String =
                ours.iter().map(|it| format!("{} {} {}\n", it.name, it.id, it.message)).collect();
            assert_eq!(ours, theirs, "{step}");
        }
    }
}

#[test]
fn a_new_branch_at_the_same_commit_is_no_move_of_head() {
    let world = World::new();
    turn(
        &world,
        "s",
        "one",
        [bash("git switch -qc new; git tag v1; git pack-refs --all; touch made")],
    );
    world.run("rewind s --yes").ok().prints("delete made");
}

#[test]
fn a_tracked_file_in_an_ignored_folder_goes_back_under_a_split_index() {
    let world = World::new();
    world.sh(
        "echo vendor/ > .gitignore; mkdir vendor; echo 1 > vendor/x; git add -f .; git commit -qm v
        git update-index --split-index; echo patched > vendor/x",
    );
    turn(&world, "s", "one", [bash("rm vendor/x")]);
    world.run("diff s").ok().prints("-patched");
    world.run("rewind s --yes").ok();
    assert_eq!(world.read("vendor/x"), "patched\n");
}

#[test]
fn what_a_rebase_or_merge_brings_is_not_the_sessions_work() {
    for (update, filters) in
        [("git rebase main", ""), ("git merge --no-edit main", "* eol=crlf text")]
    {
        let world = World::new();
        world.sh(&format!("echo '{filters}' > .gitattributes; seq 9 > lines; git add .; git commit -qm 1; rm lines; git checkout -q ."));
        let work = bash("echo mine > mine; sed -i s/^1/one/ lines; git add .; git commit -qm mine");
        world.chat("start s --worktree --yolo -p go", [work, say("Done.")]).ok();
        world.sh("mkdir d; echo 1 > d/theirs; sed -i s/^9/nine/ lines; git rm -q README.md; git add .; git commit -qm 2");
        turn(&world, "s", "update", [bash(update)]);
        assert_eq!(
            world.run("diff s --stat").ok().stdout,
            "change  lines  +1  -1\ncreate  mine   +1  -0\n"
        );
        world.sh("echo 2 > d/theirs; sed -i s/^nine/ten/ lines; git commit -qam 3");
        world.run("merge s").ok().prints("2 files changed");
        assert_eq!(
            world.sh("cat d/theirs lines | tr -d '\\r' | xargs"),
            "2 one 2 3 4 5 6 7 8 ten\n"
        );
    }
}

#[test]
fn a_folder_that_holds_only_ignored_files_is_neither_copied_nor_merged() {
    let world = with_parent();
    let tool = "test -d .tool || { mkdir .tool; echo '*' > .tool/.gitignore; }; date > .tool/last";
    world.sh(tool);
    fork_and_run(&world, "main", "f", tool);
    assert_eq!(world.run("diff f").ok().stdout, "");
    world.sh("rm -r .tool");
    world.run("merge f").ok();
    assert!(!world.path(".tool").exists());
}

#[test]
fn a_new_worktree_holds_what_git_puts_in_one() {
    let world = with_parent();
    world.sh("printf '*.log\\nout/\\n' > .gitignore; echo '*.txt eol=crlf text' > .gitattributes; mkdir in away out logs
        printf 'a\\r\\n' > in/a.txt; echo > away/b; echo > out/kept; ln -s in link; echo > run; chmod +x run
        git add -f .; git commit -qm all; git sparse-checkout set in out; echo > out/made; mkdir -p logs; echo > logs/1.log
        git worktree add -q ../by-git");
    let worktree = fork_and_run(&world, "main", "f", "git status --porcelain | wc -l");
    assert_eq!(tree(&worktree), tree(&world.root.join("by-git")));
    assert_eq!(world.model.last_request().last_result().trim(), "0");
}

#[test]
fn git_crypt_works_in_a_worktree() {
    let world = with_parent();
    world.sh("git crypt init >&2; echo 'secret filter=git-crypt' > .gitattributes; echo 1 > secret; git add .; git commit -qm s");
    fork_and_run(&world, "main", "f", "echo 2 >> secret; git commit -qam more");
    assert!(world.sh("git cat-file blob clyde/f:secret").starts_with("\0GITCRYPT"));
    assert_eq!(world.sh("git cat-file --filters clyde/f:secret"), "1\n2\n");
}

#[test]
fn files_in_git_lfs_are_rewound_forked_merged_and_known_to_be_committed() {
    let world = World::new();
    world.sh("git lfs install --local >&2; git lfs track '*.bin' >&2; seq 999 > a.bin; git add .; git commit -qm lfs");
    assert!(world.sh("git cat-file blob HEAD:a.bin").starts_with("version https://git-lfs"));
    let before = tree(&world.project);
    turn(&world, "main", "one", [bash("rm a.bin")]);
    world.run("rewind main --files --yes").ok();
    assert_eq!(tree(&world.project), before);

    fork_and_run(
        &world,
        "main",
        "f",
        "git status --porcelain; seq 5 > b.bin; git add .; git commit -qm b; echo done",
    );
    assert_eq!(world.model.last_request().last_result().trim(), "done");
    world.sh("seq 7 > a.bin; git commit -qam a");
    turn(&world, "f", "update", [bash("git rebase main")]);
    assert_eq!(
        std::fs::read_to_string(worktree_on(&world, "clyde/f").join("a.bin")).unwrap(),
        world.read("a.bin")
    );
    assert_eq!(world.run("diff f --stat").ok().stdout, "create  b.bin  +5  -0\n");
    world.run("merge f").ok();
    assert_eq!(world.read("b.bin"), world.sh("seq 5"));
    world.sh("rm b.bin; git branch kept clyde/f");
    world.run("delete f --yes").ok();
    assert_eq!(world.sh("git switch -q kept; cat b.bin"), world.sh("seq 5"));
}
