//! A confined command cannot write what would later run a program or drop a guard.

use serde_json::json;

use super::probing::{probe, result_of, without, without_notes};
use super::*;

const BY_RULE: &str = "start --allowed-tools 'Bash(bash script.sh)'";

#[test]
fn settings_that_do_not_exist_cannot_be_made_in_any_way() {
    let world = World::new();
    let attempts = r#"for name in .clyde .claude .mcp.json HEAD .git/commondir; do
            mkdir $name; mkdir -p "$PWD/sub/../$name/x"; mkfifo $name; echo > $name
            ln -s sub $name; ln README.md $name; mkdir -p draft; mv -T draft $name
            ln -sf $name link; echo > link; (cd sub; touch ../$name)
            python3 -c "import os; os.mkdir('$name', dir_fd=os.open('.', 0))"
            [ -e $name -o -L $name ] && echo made $name
        done 2>/dev/null
        mkdir -p sub/.clyde .git/hooks && touch .clyde.txt && echo end"#;
    world.write("script.sh", attempts);
    let line = format!("{BY_RULE} -p go");
    for mut clyde in [world.command(&line), without(&world, libc::SYS_unshare, &line)] {
        assert_eq!(without_notes(&result_of(&world, &mut clyde, "bash script.sh")), "end");
    }
}

#[test]
fn guarding_them_leaves_nothing_for_git_to_see_or_clean() {
    let tidying = "touch a; git stash -uq && touch b && git clean -fdxq && ls -A";
    assert_eq!(run_script(&World::new(), "", tidying), ".git\nREADME.md");
}

#[test]
fn a_running_job_cannot_write_settings_that_were_made_after_it_started() {
    let world = World::new();
    let wait = "echo $$ > started; until [ -d .clyde ]; do sleep 0.01; done\n";
    world.write("script.sh", wait.to_owned() + &probe(&[".clyde/settings.json"]));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            pid_in(&world.path("started"));
            world.sh("mkdir .clyde");
        });
        assert_eq!(without_notes(&results(&world, BY_RULE, [bash("bash script.sh")])[0]), "end");
    });
}

#[test]
fn a_script_cannot_change_a_teams_guards_or_what_git_and_hooks_run() {
    let world = World::new();
    world.sh("mkdir -p .claude .githooks tools node_modules; echo {} > .claude/settings.json
        touch tools/{guard.sh,linked,shared.conf} node_modules/lint .githooks/pre-commit
        git config core.hooksPath .githooks; git config include.path ../tools/shared.conf
        git config extensions.worktreeConfig true; ln -s ../../tools/linked .git/hooks/pre-push
        git worktree add -q ../linked; git init -q ~/extra");
    let hooks = [r#"sh "$CLAUDE_PROJECT_DIR"/tools/guard.sh"#, "sh node_modules/lint"];
    world.write("~/.clyde/settings.json", json!({"hooks": {"Stop": hooks}}).to_string());
    let shut = [
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".githooks/pre-commit",
        "tools/guard.sh",
        "tools/linked",
        "tools/shared.conf",
        ".git/config.worktree",
        ".git/worktrees/linked/commondir",
        ".git/worktrees/linked/config.worktree",
        "~/extra/.git/config",
    ];
    let open = [".claude/notes.md", "tools/other", "node_modules/lint", "~/extra/file"];
    let script = probe(&[&shut[..], &open].concat());
    assert_eq!(
        without_notes(&run_script(&world, "--add-dir ../home/extra", &script)),
        open.join("\n") + "\nend"
    );

    let asked = world.run("permissions test 'Edit(tools/guard.sh)' --permission-mode acceptEdits");
    assert_has(&asked.stdout, "a hook runs tools/guard.sh");
}

#[test]
fn an_edit_in_a_folder_of_hooks_needs_a_yes_whatever_its_name() {
    let world = World::new();
    world.sh("git config core.hooksPath tools/checks");
    let decision = |path: &str| {
        world.run(&format!("permissions test 'Edit({path})' --all-in --json")).json()["decision"]
            .clone()
    };
    assert_eq!(["tools/checks/pre-commit", "tools/other"].map(decision), ["ask", "allow"]);
}

#[test]
fn the_way_to_settings_cannot_be_moved_but_files_move_freely_along_it() {
    let world = World::new();
    world.sh(
        "mkdir -p team/clyde .claude; ln -s team/clyde .clyde; echo {} > .claude/settings.json",
    );
    let script =
        "ln README.md team/a && ln README.md .claude/b && ln README.md .git/c && echo linked
        { rm .clyde .claude/settings.json; mv team t; mv .claude c; mv .git g; } 2>/dev/null; true";
    assert_eq!(without_notes(&run_script(&world, "", script)), "linked");
    let are_kept = [".clyde/.", ".claude/settings.json", ".git"].map(|it| world.path(it).exists());
    assert_eq!(are_kept, [true; 3]);
}

#[test]
fn a_script_cannot_give_the_next_launch_another_project() {
    let world = World::new();
    world.write("a/b/script.sh", "for at in . .. new; do git init -q $at && echo $at; done 2>&-");
    assert_eq!(
        without_notes(&results(&world, &format!("-C a/b {BY_RULE}"), [bash("bash script.sh")])[0]),
        "new"
    );
}

#[test]
fn an_allowed_git_command_records_its_settings_but_brings_no_others() {
    let world = World::new();
    world.sh("git switch -qc other; mkdir .clyde; touch .clyde/context.md; git add .
        git commit -qm other; git switch -q main");
    let calls = ["git branch --track topic main", "git switch other"].map(bash);
    results(&world, "start --allowed-tools 'Bash(git:*)'", calls);
    assert_eq!(world.sh("git config branch.topic.merge"), "refs/heads/main\n");
    assert!(!world.path(".clyde").exists());
}

#[test]
fn where_new_names_cannot_be_watched_a_redirection_of_git_is_removed() {
    let world = World::new();
    world.write("script.sh", "echo ../elsewhere > .git/commondir");
    let mut clyde = without(&world, libc::SYS_process_vm_readv, &format!("{BY_RULE} -p go"));
    assert_has(&result_of(&world, &mut clyde, "bash script.sh"), "removed .git/commondir");
    assert_eq!(world.sh("git rev-parse --git-common-dir"), ".git\n");
}
