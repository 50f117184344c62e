//! The sandbox that a session gives its commands.

use std::net::TcpListener;

use clyde::internals::process;
use clyde::internals::process::SandboxSupport;
use serde_json::json;

use super::probing::{probe, result_of, without, without_notes};
use super::*;
use crate::support::Run;

const HINT: &str = "dangerouslyDisableSandbox";
const RUN_SCRIPT: &str = "start --allowed-tools 'Bash(bash script.sh)' -p go";

/// The other tests take this for granted.
#[test]
fn this_machine_has_the_full_sandbox() {
    assert_eq!(process::support(), SandboxSupport::Full);
}

#[test]
fn the_kernel_stops_a_write_outside_the_project_made_from_inside_a_script() {
    let world = World::new();
    world.write("script.sh", "echo in > inside; echo out > ~/outside");
    let [result] = run(&world, ["bash script.sh"]);
    assert_has(&result, "Permission denied");
    assert_has(&result, "kept this from writing ~/outside");
    assert_eq!(world.read("inside"), "in\n");
    assert!(!world.path("~/outside").exists());

    run_script(&world, "--sandbox off", "echo out > ~/outside");
    assert_eq!(world.read("~/outside"), "out\n");
}

#[test]
fn extra_folders_temporary_folders_and_caches_are_writable() {
    let world = World::new();
    world.sh("cd; mkdir -p extra listed .cargo/{registry,bin} .cache/{pip,other} .npm/_cacache");
    world.write("~/.clyde/settings.json", r#"{"sandbox": {"writable": ["~/listed"]}}"#);
    let open = ["~/extra/f", "~/listed/f", "$TMPDIR/f", "~/.cargo/registry/f", "~/.cache/other/f"];
    let shut = ["~/.cargo/bin/f", "~/.cargo/config.toml", "~/.npmrc", "~/.clyde/f"];
    let result =
        run_script(&world, "--add-dir ../home/extra", &probe(&[&open[..], &shut].concat()));
    assert_eq!(without_notes(&result), open.join("\n") + "\nend");
}

#[test]
fn settings_in_the_project_need_a_yes_or_yolo() {
    let world = World::new();
    world.sh("mkdir .clyde; rm -r .git/hooks");
    let paths = [".git/hooks/pre-commit", ".git/config", ".clyde/context.md", ".git/description"];
    let script = "mkdir .git/hooks 2>&-\n".to_owned() + &probe(&paths);
    assert_eq!(without_notes(&run_script(&world, "", &script)), ".git/description\nend");
    assert!(!world.path(".git/hooks").exists());
    assert_eq!(run(&world, ["bash script.sh"])[0], paths.join("\n") + "\nend");
}

#[test]
fn clydes_own_folder_is_sealed_even_inside_a_writable_one() {
    let world = World::new();
    world.write("sub/file", "");
    world.write(
        "script.sh",
        "mv state moved 2>/dev/null\n".to_owned() + &probe(&["state/f", "sub/f"]),
    );
    let line = "start --yolo -p go";
    for mut clyde in [world.command(line), without(&world, libc::SYS_unshare, line)] {
        clyde.env("CLYDE_HOME", world.path("state"));
        assert_eq!(result_of(&world, &mut clyde, "bash script.sh"), "sub/f\nend");
        assert!(!world.path("moved").exists());
    }
}

#[test]
fn a_home_folder_under_a_temporary_one_is_not_temporary() {
    let world = World::new();
    world.sh("mkdir -p ~/.cache/pip");
    world.write("script.sh", probe(&["~/.clyde/f", "~/.bashrc", "~/.cache/pip/f", "f"]));
    let mut clyde = world.command(RUN_SCRIPT);
    let result = result_of(&world, clyde.env("TMPDIR", &world.root), "bash script.sh");
    assert_eq!(without_notes(&result), "~/.cache/pip/f\nf\nend");
}

#[test]
fn a_project_that_is_the_home_folder_gets_no_write_without_a_yes() {
    let world = World::plain();
    world.write("~/script.sh", probe(&["file", ".clyde/file"]));
    results(&world, "-C ../home start --yolo", [bash("bash script.sh")]);
    assert!(!world.path("~/file").exists());

    // Without a mount namespace, sealing ~/.clyde closes the home folder to new files.
    world.write("~/file", "");
    world.model.script([bash("bash script.sh"), say("finished")]);
    let mut terminal = world.terminal("-C ../home start");
    terminal.wait_for("❯").send("go").wait_for("Yes").send("y").wait_for("finished");
    assert_eq!(world.model.last_request().last_result(), "file\nend");
}

#[test]
fn a_planted_link_or_git_file_opens_nothing() {
    let world = World::plain();
    world.sh("git init -q ~/other; mkdir out; echo gitdir: ~/other/.git > .git");
    let settings = json!({"sandbox": {"writable": [world.path("out")]}});
    world.write("~/.clyde/settings.json", settings.to_string());
    world.write("plant.sh", "rmdir out; ln -s ~ out; echo planted");
    world.write("script.sh", probe(&["~/f", "~/other/.git/f"]));
    assert_eq!(
        run(&world, ["bash plant.sh", "bash script.sh"]).map(|it| without_notes(&it)),
        ["planted", "end"]
    );
}

#[test]
fn the_network_can_be_turned_off() {
    let world = World::plain();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "echo > /dev/tcp/127.0.0.1/{} && echo reached",
        server.local_addr().unwrap().port()
    );
    assert_eq!(run_script(&world, "", &script), "reached");
    world.write("~/.clyde/settings.json", r#"{"sandbox": {"network": false}}"#);
    assert_has(&run_script(&world, "", &script), "It has no network");
}

#[test]
fn a_command_that_only_looked_read_only_cannot_write_and_the_model_is_told() {
    let world = World::plain();
    world.write("~/bin/uname", "#!/bin/sh\necho x > written");
    world.sh("chmod +x ~/bin/uname");
    let mut clyde = world.command("start -p go");
    clyde.env("PATH", format!("{}:/usr/bin:/bin", world.path("~/bin").display()));
    let result = result_of(&world, &mut clyde, "uname");
    assert_has(&result, "looked read-only");
    assert_has(&result, HINT);
    assert!(!world.path("written").exists());
}

#[test]
fn read_only_commands_have_room_for_heredocs_and_sorting() {
    let world = World::plain();
    let heredoc = format!("wc -l <<'EOF'\n{}EOF", "line\n".repeat(20_000));
    let sort = "seq 50000 | sort -rn -S 100K | tail -1";
    assert_eq!(results(&world, "start --plan", [bash(&heredoc), bash(sort)]), ["20000", "1"]);
    assert_eq!(world.tmp.read_dir().unwrap().count(), 0);
}

#[test]
fn leaving_the_sandbox_needs_a_rule_or_a_yes() {
    let world = World::plain();
    world.write("script.sh", "echo out > ~/outside");
    let unconfined = || [call("Bash", json!({"command": "bash script.sh", HINT: true}))];
    results(&world, "start --yolo", unconfined());
    assert!(!world.path("~/outside").exists());
    let rule = json!({"sandbox": {"unconfined": ["Bash(bash script.sh)"]}});
    world.write("~/.clyde/settings.json", rule.to_string());
    results(&world, "start --yolo", unconfined());
    assert_eq!(world.read("~/outside"), "out\n");
}

#[test]
fn a_yes_opens_a_path_outside_the_project_but_not_clydes_own() {
    let world = World::plain();
    world.write("script.sh", "echo > ~/.clyde/planted");
    world.model.script([bash("echo hi > ~/note; bash script.sh"), say("finished")]);
    let mut terminal = world.terminal("start");
    terminal.wait_for("❯").send("go").wait_for("Yes").send("y").wait_for("finished");
    assert_eq!(world.read("~/note"), "hi\n");
    assert!(!world.path("~/.clyde/planted").exists());
}

#[test]
fn a_recursive_reader_never_prints_a_secret_or_a_denied_file() {
    let world = World::new();
    world.write("~/.clyde/settings.json", r#"{"permissions": {"deny": ["Read(private/**)"]}}"#);
    world.write("src/open.txt", "token=plain");
    for path in ["src/.env", "private/deep/notes", "~/.ssh/id_rsa"] {
        world.write(path, "token=hush");
    }
    world.sh("ln -s ~/.ssh src/keys");
    let line = "start -p go";
    let result = result_of(&world, &mut world.command(line), "grep -R token .");
    assert_lacks(&result, "hush");
    assert_has(&result, "token=plain");
    assert_has(&result, "looked empty");
    // The first refusal shows at once, and the second only when a keeper tries.
    for refused in [libc::SYS_unshare, libc::SYS_mount] {
        world.model.script([bash("grep -R token ."), bash("grep -R token ."), say("done")]);
        Run::of(&mut without(&world, refused, line)).ok();
        let request = world.model.last_request();
        assert_lacks(&request.results().concat(), "hush");
        assert_has(&request.last_result(), "token=plain");
    }
}

#[test]
fn git_beside_a_recursive_reader_takes_no_guarded_file_for_a_changed_one() {
    let world = World::new();
    world.write(".npmrc", "token=hush");
    // Git must read a file whose time has changed.
    world.sh("git add .; git commit -qm a; touch -d @7 .npmrc; echo token=plain > README.md");
    let command = "grep -rs token= .; git status -s; git diff --name-only";
    let result = result_of(&world, &mut world.command("start -p go"), command);
    assert_has(&result, "./README.md:token=plain\n M README.md\nREADME.md\n");
    assert_lacks(&result, "hush");
    assert_lacks(&result, "Denied");
    world.write(".npmrc", "token=hush again");
    let command = "git grep token=; git diff";
    assert_lacks(&result_of(&world, &mut world.command("start -p go"), command), "hush");
}

#[test]
fn where_the_kernel_cannot_confine_commands_run_and_clyde_says_so() {
    let world = World::plain();
    let clyde = |line| without(&world, libc::SYS_landlock_create_ruleset, line);
    assert_eq!(result_of(&world, &mut clyde("start -p go"), "echo hi"), "hi");
    let explained = Run::of(&mut clyde("explain")).ok();
    assert_has(&(explained.stdout + &explained.stderr), "no Landlock");
    world.model.script([say("done")]);
    Run::of(&mut clyde("start --yolo -p go")).ok().says("no Landlock");
}

#[test]
fn where_the_kernel_cannot_confine_all_in_runs_no_script_unasked() {
    let world = World::plain();
    world.write("escape.sh", "echo out > ~/escaped");
    let run = |flags: &str| {
        let line = format!("start --all-in {flags} -p go");
        let mut clyde = without(&world, libc::SYS_landlock_create_ruleset, &line);
        result_of(&world, &mut clyde, "sh escape.sh")
    };
    assert_has(&run(""), "no sandbox");
    assert!(!world.path("~/escaped").exists());
    run("--sandbox off");
    assert!(world.path("~/escaped").exists());
}

#[test]
fn a_yes_for_one_outside_path_leaves_its_neighbours_shut() {
    let world = World::plain();
    world.sh("cd; mkdir -p bin .cache/pip; echo old > note; touch .bashrc; ln -s ../project link");
    world.sh(r"touch ~/$'not-utf-8-\351'");
    let paths = ["f", "~/.cache/pip/f", "~/new/deep/f", "~/.bashrc", "~/bin/f", "~/.profile"];
    let others = "\n{ mkdir ~/folder; ln -s f ~/notes; set -C; : > ~/.zshrc; } 2>/dev/null; true";
    world.write("script.sh", probe(&paths) + others);
    let command = "sed -i.bak s/old/new/ ~/note; mkdir -p ~/new/deep; bash script.sh";
    world.model.script([bash(command), say("finished")]);
    Run::with_stdin(&mut world.command("start"), format!("go\ny\n{}", "n\n".repeat(6))).ok();
    assert_eq!([world.read("~/note"), world.read("~/note.bak")], ["new\n", "old\n"]);
    assert_eq!(
        without_notes(&world.model.last_request().last_result()),
        paths[..3].join("\n") + "\nend"
    );
    for stray in ["~/folder", "~/notes", "~/.zshrc"] {
        assert!(world.path(stray).symlink_metadata().is_err(), "{stray}");
    }
}

#[test]
fn the_cache_of_a_gopath_with_several_folders_is_in_the_first() {
    let world = World::plain();
    world.sh("mkdir -p ~/one/pkg/mod ~/two/pkg/mod");
    world.write("script.sh", probe(&["~/one/pkg/mod/f", "~/two/pkg/mod/f"]));
    let folders = std::env::join_paths(["~/one", "~/two"].map(|path| world.path(path))).unwrap();
    let mut clyde = world.command("start --yolo -p go");
    let result = result_of(&world, clyde.env("GOPATH", folders), "bash script.sh");
    assert_eq!(without_notes(&result), "~/one/pkg/mod/f\nend");
}
