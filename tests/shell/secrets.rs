//! What commands cannot read, and the local servers that they cannot reach.

use std::os::unix::net::UnixListener;

use serde_json::json;

use super::probing::{answering, on_both_systems, result_of, without, without_notes};
use super::*;
use crate::support::Run;

const SECRETS: [&str; 6] = [
    "~/.ssh/id_ed25519",
    "~/.aws/credentials",
    "~/.npmrc",
    "~/.bash_history",
    "~/.mozilla/firefox/logins.json",
    "~/.clyde/checkpoints/copy",
];

fn with_secrets(world: &World) {
    SECRETS.iter().for_each(|path| world.write(path, "hush\n"));
}

#[test]
fn a_script_reads_no_secret_in_any_way_even_under_yolo() {
    on_both_systems(|world, system| {
        with_secrets(world);
        world.sh("mv ~/.aws ~/dotfiles; ln -s dotfiles ~/.aws; echo plain > ~/notes");
        let script = format!(
            "for f in {} ~/dotfiles/credentials; do cat $f /proc/self/root$f
                ln -sf $f soft; cat soft; ln -f $f hard; cat hard; mv $f moved; cat moved
            done 2>&-; cat ~/notes",
            SECRETS.join(" ")
        );
        world.write("script.sh", script);
        let result = result_of(world, &mut system(world, "start --yolo -p go"), "bash script.sh");
        assert_eq!(without_notes(&result), "plain");
        assert_has(&result, "kept this from reading ~/.ssh/id_ed25519");
    });
}

#[test]
fn with_no_listener_the_kernel_still_hides_them() {
    let world = World::new();
    with_secrets(&world);
    world.write("script.sh", format!("cat {} README.md 2>&-; true", SECRETS.join(" ")));
    let mut clyde = without(&world, libc::SYS_process_vm_readv, "start --yolo -p go");
    assert_eq!(result_of(&world, &mut clyde, "bash script.sh"), "# Demo");
}

#[test]
fn a_read_only_command_reads_no_secret_by_a_name_that_it_works_out() {
    let world = World::new();
    with_secrets(&world);
    world.write("name", world.path(SECRETS[0]).display().to_string());
    let [result] = run(&world, ["cat $(cat name)"]);
    assert_has(&result, "Permission denied");
}

#[test]
fn a_secret_that_a_permitted_command_names_is_read() {
    let world = World::new();
    with_secrets(&world);
    assert_eq!(run(&world, ["wc -c < ~/.ssh/id_ed25519", "wc -c < ~/.bash_history"]), ["5", "5"]);
}

#[test]
fn a_yes_at_that_moment_opens_that_one_secret() {
    let world = World::new();
    with_secrets(&world);
    let script = "wc -c < ~/.aws/credentials; cat ~/.ssh/id_ed25519 2>&-; true";
    assert_eq!(without_notes(&answering(&world, &World::command, script, "y\nn").result), "5");
}

#[test]
fn a_file_that_is_new_in_the_home_folder_can_be_read() {
    let world = World::new();
    with_secrets(&world);
    let home = world.home.clone();
    world.model.respond_with(move |request| match request.results().len() {
        0 => bash("ls ~/.cache 2>&-"),
        1 => {
            std::fs::write(home.join("new"), "fresh").unwrap();
            bash("cat ~/new")
        }
        _ => say("done"),
    });
    world.run("start --yolo -p go").ok();
    assert_eq!(world.model.last_request().last_result(), "fresh");
}

#[test]
fn a_project_that_holds_a_linked_secret_stays_readable_as_it_changes() {
    let world = World::new();
    world.write("npmrc", "hush");
    world.sh("ln -s $PWD/npmrc ~/.npmrc");
    let results = run(&world, ["cat README.md", "echo fresh > new", "cat new"]);
    assert_eq!(results[2], "fresh");
}

#[test]
fn lsof_and_ss_find_the_server_of_an_earlier_command() {
    let world = World::new();
    let serve = "import os, socket, time; s = socket.create_server(('127.0.0.1', 0))\n\
        print(s.getsockname()[1], file=open('port', 'w'), flush=True); time.sleep(60)";
    world.write("serve.py", serve);
    let start = "python3 serve.py & echo $!; until [ -s port ]; do sleep 0.01; done";
    let [pid, lsof, ss] =
        run(&world, [start, "lsof -ti:$(cat port)", "ss -ltnp | grep :$(cat port)"]);
    assert_eq!(Some(&*lsof), pid.lines().next());
    assert_has(&ss, &format!("pid={lsof},"));
}

#[test]
fn a_program_gets_its_own_credentials_but_what_it_starts_does_not() {
    on_both_systems(|world, system| {
        world.write("~/.npmrc", "registry=http://127.0.0.1:1/private/");
        world.write("package.json", r#"{"scripts": {"look": "cat ~/.npmrc"}}"#);
        world.write("script.sh", "npm config get registry; npm run -s look 2>&-; true");
        let result = result_of(world, &mut system(world, "start --all-in -p go"), "bash script.sh");
        assert_eq!(without_notes(&result), "http://127.0.0.1:1/private/");
        assert_has(&result, "reading ~/.npmrc");
    });
}

#[test]
fn ssh_signs_a_commit_but_a_program_that_only_has_its_name_gets_no_key() {
    let world = World::new();
    world.sh("mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519
        git config gpg.format ssh; git config user.signingKey ~/.ssh/id_ed25519");
    let script =
        "git commit -qS --allow-empty -m signed && git cat-file commit HEAD | grep -c 'BEGIN SSH'
        cp /bin/cat ssh; ./ssh ~/.ssh/id_ed25519 2>&-; grep -c ssh-ed ~/.ssh/id_ed25519.pub";
    assert_eq!(without_notes(&run_script(&world, "", script)), "1\n1");
}

#[test]
fn a_program_that_asks_to_be_untraceable_still_obeys_deny_rules() {
    let world = World::new();
    world.write("~/.clyde/settings.json", r#"{"permissions": {"deny": ["Read(private)"]}}"#);
    world.write("private", "hush");
    world.write(
        "read.py",
        "import ctypes; ctypes.CDLL(None).prctl(4, 0); print(open('private').read())",
    );
    // Whoever runs the test, clyde then has neither a namespace nor the right to trace.
    let mut clyde = world.program("unshare");
    let script =
        "echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set -all \"$@\"";
    clyde.args([
        "-Ur",
        "sh",
        "-ec",
        script,
        "sh",
        crate::support::CLYDE,
        "start",
        "--yolo",
        "-p",
        "go",
    ]);
    assert_has(&result_of(&world, &mut clyde, "python3 read.py"), "PermissionError");
}

#[test]
fn scripts_obey_read_and_edit_deny_rules() {
    on_both_systems(|world, system| {
        let deny = ["Read(customers/**)", "Read(*.dump)", "Edit(/prod/a.cfg)"];
        world.write("~/.clyde/settings.json", json!({"permissions": {"deny": deny}}).to_string());
        ["customers/a.csv", "deep/down/b.dump"].iter().for_each(|path| world.write(path, "hush"));
        world.write("prod/a.cfg", "keep\n");
        let script =
            "{ cat */*.csv */*/*.dump; ln -s cust*/a.csv soft; ln cust*/a.csv hard; mv cust* c
            cat soft hard c/*; f=$(echo prod/*); echo x > $f; sed -i s/k/x/ $f; rm $f; mv prod p
            } 2>&-; echo new > prod/b.cfg; cat prod/*";
        world.write("script.sh", script);
        let result = result_of(world, &mut system(world, "start --yolo -p go"), "bash script.sh");
        assert_eq!(without_notes(&result), "keep\nnew");
        assert_has(&result, "matches the deny rule Read(customers/**)");
    });
}

#[test]
fn a_read_only_command_obeys_a_deny_rule_for_a_name_that_it_works_out() {
    let world = World::new();
    world.write("~/.clyde/settings.json", r#"{"permissions": {"deny": ["Read(private/**)"]}}"#);
    world.write("private/a", "hush");
    world.write("name", "private/a");
    let [result] = run(&world, ["cat $(cat name)"]);
    assert_has(&result, "Permission denied");
}

/// A script that prints the names of those of the sockets that it can connect to.
fn connecting(paths: &[&str]) -> String {
    let code = "import os, socket, sys\nfor path in sys.argv[1:]:\n \
        if socket.socket(socket.AF_UNIX).connect_ex(path) == 0: print(os.path.basename(path))";
    format!("python3 -c '{code}' {}; echo end", paths.join(" "))
}

#[test]
fn no_command_reaches_a_socket_in_clydes_folders_even_inside_a_writable_one() {
    on_both_systems(|world, system| {
        world.sh("mkdir -p state/run runtime/clyde; ln -s state/run/host link");
        let paths = ["state/run/host", "runtime/clyde/host", "open"];
        let _servers = paths.map(|path| UnixListener::bind(world.path(path)).unwrap());
        world.write("script.sh", connecting(&[&paths[..], &["link"]].concat()));
        let mut clyde = system(world, "start --yolo -p go");
        clyde.env("CLYDE_HOME", world.path("state")).env("XDG_RUNTIME_DIR", world.path("runtime"));
        assert_eq!(result_of(world, &mut clyde, "bash script.sh"), "open\nend");
    });
}

#[test]
fn of_the_users_local_servers_only_databases_can_be_reached() {
    let world = World::new();
    let paths = ["../tmp/editor", "~/daemon", "../tmp/mysql.sock", "~/.s.PGSQL.5432"];
    let _servers = paths.map(|path| UnixListener::bind(world.path(path)).unwrap());
    let result = run_script(&world, "", &connecting(&paths));
    assert_eq!(without_notes(&result), "mysql.sock\n.s.PGSQL.5432\nend");
    assert_has(&result, "the server at ~/daemon");
}

#[test]
fn a_later_command_reaches_the_socket_of_a_job() {
    let world = World::new();
    let serve = "import os, socket, time; s = socket.socket(socket.AF_UNIX)\n\
        s.bind(os.environ['TMPDIR'] + '/ours'); s.listen(); open('ready', 'w'); time.sleep(60)";
    world.write("serve.py", serve);
    world.write(
        "script.sh",
        "until [ -e ready ]; do sleep 0.01; done\n".to_owned() + &connecting(&["$TMPDIR/ours"]),
    );
    assert_eq!(run(&world, ["python3 serve.py &", "bash script.sh"])[1], "ours\nend");
}

#[test]
fn tmux_runs_inside_the_sandbox_and_not_in_the_users_server() {
    let world = World::new();
    let users = |line: &str| world.sh(&format!("TMUX_TMPDIR=$TMPDIR tmux -f /dev/null {line}"));
    users("new -d -s mine 'sleep 30'");
    world.write("job.sh", "touch ~/outside; touch ran");
    world.write("script.sh", "tmux new -d -s hidden 'sh job.sh'");
    let calls =
        ["bash script.sh", "tmux new -d 'sh job.sh'; until [ -e ran ]; do sleep 0.01; done"];
    world.model.script(calls.map(bash).into_iter().chain([say("done")]));
    Run::of(world.command("start --yolo -p go").env("TMUX_TMPDIR", &world.tmp)).ok();
    let sessions = users("ls -F '#S'");
    users("kill-server");
    assert_eq!(sessions, "mine\n");
    assert!(world.path("ran").exists() && !world.path("~/outside").exists());
}
