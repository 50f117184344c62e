//! Ignored files, git's own folder and package stores.

use serde_json::json;

use super::{LARGE, bash, tree, turn, unwatched_turn};
use crate::support::{World, call};

fn with_ignored_files() -> World {
    let world = World::new();
    world.sh("printf 'data/\\n.env\\nnode_modules/\\n' > .gitignore; mkdir data; echo raw | tee data/a data/b .env");
    world
}

#[test]
fn ignored_files_that_a_command_changes_go_back_and_are_named_beside_the_diff() {
    let script = "echo new > data/a; rm data/b; echo key >> .env; echo made > data/c";
    for is_watched in [true, false] {
        let world = with_ignored_files();
        let before = tree(&world.project);
        match is_watched {
            true => turn(&world, "s", "one", [bash(script)]),
            false => unwatched_turn(&world, "s", script),
        };
        let diff = world.run("diff s").ok().says("change .env").says("delete data/b");
        assert_eq!(diff.stdout, "");
        world.run(if is_watched { "rewind s --yes" } else { "rewind s --yes --overwrite" }).ok();
        assert_eq!(tree(&world.project), before);
    }
}

#[test]
fn an_ignored_file_that_nothing_touches_is_not_copied() {
    let world = with_ignored_files();
    world.write(".env", "KEY=narwhal");
    turn(&world, "s", "one", [bash("touch made")]);
    assert_eq!(world.files_holding("narwhal"), [world.path(".env")]);
}

#[test]
fn a_file_deep_in_a_bulky_ignored_folder_goes_back() {
    let world = with_ignored_files();
    world.sh("touch data/{1..2001}");
    turn(&world, "s", "one", [bash("python3 -c 'open(\"data/a\", \"w\")'")]);
    world.run("rewind s --yes").ok();
    assert_eq!(world.read("data/a"), "raw\n");
}

#[test]
fn a_large_file_that_was_written_to_goes_back() {
    let world = with_ignored_files();
    world.sh(&format!("{LARGE} data/a"));
    turn(&world, "s", "one", [bash("echo small > data/a")]);
    world.run("rewind s --yes").ok();
    assert_eq!(world.sh("head -n1 data/a; wc -c < data/a"), format!("raw\n{}\n", 65 << 20));
}

#[test]
fn an_ignored_file_that_an_unwatched_script_changed_is_named() {
    let world = with_ignored_files();
    unwatched_turn(&world, "s", "python3 -c 'import os; os.remove(\"data/a\")'");
    let plan =
        world.run("rewind s --yes").ok().prints("data/a (changed while a command ran; ignored");
    assert!(!plan.stdout.contains("change no file") && !plan.stderr.contains("--overwrite"));
}

#[test]
fn caches_are_named_and_neither_saved_nor_half_restored() {
    let world = with_ignored_files();
    world.sh("mkdir node_modules; echo okapi > node_modules/old");
    let install = "rm -r node_modules; mkdir -p node_modules/new; touch node_modules/new/{1..9}
        mkdir env; touch env/first; echo '*' > env/.gitignore; touch env/pyvenv.cfg env/{1..99}";
    turn(&world, "s", "one", [bash(install)]);
    let after = tree(&world.project);
    world.run("rewind s --yes").ok().prints("not covered by checkpoints:\n  env\n  node_modules");
    assert_eq!(tree(&world.project), after);
    assert!(world.files_holding("okapi").is_empty());
}

#[test]
fn a_dependency_that_a_command_patches_by_name_goes_back() {
    let world = with_ignored_files();
    world.write("node_modules/a/index.js", "old\n");
    turn(&world, "s", "one", [bash("touch node_modules/b; sed -i s/old/new/ node_modules/a/*.js")]);
    world.run("rewind s --yes").ok().prints("change node_modules/a/index.js");
    assert_eq!(world.read("node_modules/a/index.js"), "old\n");
}

const HISTORY: &str =
    "git fsck >&2; git for-each-ref; git stash list; git status --porcelain; git remote -v";

fn with_history() -> World {
    let world = World::new();
    world.sh("git switch -qc side; echo 1 > side; git add .; git commit -qm side; git tag v1; git switch -q main
        git remote add origin ../nowhere; echo work >> README.md; git stash -q; echo s > staged; git add staged");
    world
}

#[test]
fn a_repository_that_a_script_destroys_comes_back_with_its_files() {
    for is_watched in [true, false] {
        let world = with_history();
        world.write("clean.sh", "rm -rf .git\n");
        let (history, script) = (world.sh(HISTORY), "cat clean.sh | sh; rm README.md");
        match is_watched {
            true => turn(&world, "s", "one", [bash(script)]),
            false => unwatched_turn(&world, "s", script),
        };
        assert!(!world.path(".git/refs/heads/main").exists());
        world.run("rewind s --yes").ok().prints("bring back what .git has lost");
        assert_eq!(world.sh(HISTORY), history);
    }
}

#[test]
fn branches_tags_and_stashes_come_back_even_after_git_has_collected_them() {
    for more in ["true", "git reflog expire --expire=now --all; git gc -q --prune=now"] {
        let world = with_history();
        let history = world.sh(HISTORY);
        turn(
            &world,
            "s",
            "one",
            [bash(&format!("git branch -D side; git tag -d v1; git stash clear; {more}"))],
        );
        assert_ne!(world.sh(HISTORY), history);
        world.run("rewind s --yes").ok().prints("the branch side").prints("the tag v1");
        assert_eq!(world.sh(HISTORY), history);
    }
}

#[test]
fn a_repository_that_took_the_place_of_another_keeps_its_own_and_gains_the_old_history() {
    let world = with_history();
    let old = world.sh("git rev-parse main");
    unwatched_turn(
        &world,
        "s",
        "rm -rf .git; git init -qb main; git commit -q --allow-empty -m new",
    );
    world.run("rewind s --yes").ok().prints("the branch recovered/main-");
    assert_eq!(world.sh("git for-each-ref --format='%(objectname)' refs/heads/recovered"), old);
    assert_eq!(world.sh("git log --format=%s main; git log -1 --format=%s side"), "new\nside\n");
    assert_eq!(world.sh("git remote get-url origin; git show :staged"), "../nowhere\ns\n");
}

#[test]
fn a_repository_that_was_made_anew_gets_back_its_remotes_settings_hooks_and_index() {
    for is_watched in [true, false] {
        let world = with_history();
        world.sh("git config alias.st status; git update-ref refs/remotes/origin/main main
            git branch -qu origin/main; echo mine > .git/hooks/pre-push; echo x >> .git/info/exclude
            git worktree add -q ../linked side; echo later > staged; touch x");
        let all = format!(
            "{HISTORY}; git config --local -l | sort; git show :staged; git branch --show-current
            cat .git/hooks/pre-push; git -C ../linked status"
        );
        let (before, script) = (world.sh(&all), "rm -rf .git; git init -qb other");
        match is_watched {
            true => turn(&world, "s", "one", [bash(script)]),
            false => unwatched_turn(&world, "s", script),
        };
        assert_eq!(world.sh("git for-each-ref"), "");
        world.run("rewind s --files --yes").ok();
        assert_eq!(world.sh(&all), before);
        assert_eq!(world.run("rewind s --dry-run --json").ok().json()["git"], json!([]));
    }
}

#[test]
fn results_in_an_output_folder_that_a_command_removes_come_back() {
    let world = World::new();
    world.sh("echo out/ > .gitignore; touch package.json; mkdir out; echo hours > out/runs.csv");
    turn(&world, "s", "one", [bash("rm -r out")]);
    world.run("rewind s --yes").ok();
    assert_eq!(world.read("out/runs.csv"), "hours\n");
}

#[test]
fn the_model_cannot_read_a_guarded_file_in_the_checkpoints() {
    let world = World::new();
    world.write("~/.clyde/settings.toml", "permissions.deny = ['Read(private/**)']");
    world.write("private/notes", "the okapi plan\n");
    world.write(".envrc", "export PASSWORD=okapi\n");
    world.write("search.sh", "grep -a 'oka.i' ~/.clyde/checkpoints/*");
    turn(&world, "s", "one", [bash("touch made")]);
    let store = world.path("~/.clyde/checkpoints/checkpoints.db");
    let search = json!({"pattern": "oka.i", "path": store, "output_mode": "content"});
    let named = format!("grep -a 'oka.i' {}", store.display());
    turn(&world, "s", "two", [call("Grep", search), bash(&named), bash("cat search.sh | sh")]);
    assert!(!world.model.last_request().text().contains("okapi"));
    assert_eq!(world.sh("find ~/.clyde/checkpoints -name '*.db*' -perm /077"), "");
}

#[test]
fn commits_that_a_branch_was_reset_away_from_come_back_beside_it() {
    let world = with_history();
    let old = world.sh("git rev-parse side; git tag -d v1 >&2");
    turn(&world, "s", "one", [bash("git branch -f side main")]);
    world.run("rewind s --yes").ok().prints("bring back the branch recovered/side-");
    assert_eq!(world.sh("git for-each-ref --format='%(objectname)' refs/heads/recovered"), old);
}

#[test]
fn a_nested_repository_comes_back_with_its_history() {
    let world = World::new();
    world.sh("git init -q nested; cd nested; echo n > f; git add .; git commit -qm kept");
    turn(&world, "s", "one", [bash("rm -rf nested")]);
    world.run("rewind s --yes").ok();
    assert_eq!(
        world.sh("cd nested; git log --format=%s; git status --porcelain; cat f"),
        "kept\nn\n"
    );
}

#[test]
fn gits_daily_work_leaves_no_copy_and_nothing_to_bring_back() {
    let world = with_history();
    turn(&world, "s", "one", [bash("git commit -qm staged; git gc -q")]);
    assert_eq!(world.run("rewind s --dry-run --json").ok().json()["git"], json!([]));
    assert_eq!(world.sh("find ~/.clyde/checkpoints -name HEAD"), "");
}

#[test]
fn an_edit_does_not_write_through_a_hard_link_into_a_package_store() {
    let world = with_ignored_files();
    world.write("~/store/six.py", "A = 1\n");
    let links = [".venv/lib/six.py", "node_modules/six.py", "data/six.py"];
    for link in links {
        world.sh(&format!("mkdir -p $(dirname {link}); ln ~/store/six.py {link}"));
    }
    let edit =
        |path| call("Edit", json!({"file_path": path, "old_string": "1", "new_string": "2"}));
    turn(&world, "s", "one", links.map(edit));
    assert_eq!(links.map(|link| world.read(link)), ["A = 2\n"; 3]);
    assert_eq!(world.read("~/store/six.py"), "A = 1\n");
}

#[test]
fn a_removed_submodule_comes_back_with_its_history_and_no_other_loses_a_commit() {
    let world = World::new();
    world.sh("git init -q ../lib; (cd ../lib; echo 1 > f; git add .; git commit -qm lib)
        for at in deps/gone stays; do git -c protocol.file.allow=always submodule -q add ../lib $at; done
        git -C deps/gone commit -q --allow-empty -m unpushed; git commit -qam submodules");
    world.write("remove.sh", "rm -rf deps .git/modules/deps");
    turn(&world, "s", "one", [bash("cat remove.sh | sh")]);
    assert!(!world.path(".git/modules/deps").exists());
    world.sh("cd stays; git commit -q --allow-empty -m later; git pack-refs --all");
    world.run("rewind s --yes").ok().prints("bring back what .git has lost");
    let latest = "for at in deps/gone stays; do git -C $at log -1 --format=%s; done";
    assert_eq!(world.sh(latest), "unpushed\nlater\n");
}

#[test]
fn the_files_that_git_lfs_stores_come_back() {
    let world = World::new();
    world.write(".git/lfs/objects/ab/cd/abcd", "never pushed\n");
    world.write("clean.sh", "rm -rf .git/lfs");
    turn(&world, "s", "one", [bash("cat clean.sh | sh")]);
    assert!(!world.path(".git/lfs").exists());
    world.run("rewind s --yes").ok();
    assert_eq!(world.read(".git/lfs/objects/ab/cd/abcd"), "never pushed\n");
}

#[test]
fn each_other_thing_that_a_command_takes_from_git_comes_back() {
    let nested = "git worktree add -qb x .wt/x; cd .wt/x; touch staged; git add staged";
    for (set_up, script, look) in [
        ("true", "git stash drop -q; git gc -q --prune=now", "git stash show -p"),
        ("true", "git reflog expire --expire=now --all", "git stash list"),
        ("git notes add -m note", "git update-ref -d refs/notes/commits", "git notes show"),
        ("git crypt init >&2", "git crypt lock -f", "sha1sum .git/git-crypt/keys/default"),
        (nested, "git worktree remove -f .wt/x; git branch -D x", "git -C .wt/x status -s"),
    ] {
        let world = with_history();
        let before = world.sh(&format!("echo .wt > .git/info/exclude; ({set_up}); {look}"));
        turn(&world, "s", "one", [bash(script)]);
        assert_ne!(world.sh(&format!("{look} || true")), before, "{script}");
        world.run("rewind s --yes").ok();
        assert_eq!(world.sh(look), before, "{script}");
    }
}

#[test]
fn gits_own_patterns_that_a_command_overwrites_are_named() {
    let world = World::new();
    turn(&world, "s", "one", [bash("echo x > .git/info/exclude")]);
    world.run("rewind s --yes").ok().prints(".git/info/exclude");
}

#[test]
fn a_diff_names_the_ignored_files_that_differ_in_a_worktree() {
    let world = with_ignored_files();
    world.write(".worktreeinclude", ".env\ndata/a\n");
    turn(&world, "s", "one", []);
    let script =
        "echo key >> .env; echo made > data/c; mkdir node_modules; echo x > node_modules/x";
    super::fork_and_run(&world, "s", "f", script);
    for line in ["diff f", "diff s f"] {
        let diff = world.run(line).ok().says("change .env").says("create data/c");
        assert!(!diff.stderr.contains("data/a") && !diff.stderr.contains("node_modules"), "{line}");
        assert_eq!(diff.stdout, "");
    }
    world.run("resume f -p /diff").ok().prints("b/data/c");
}
