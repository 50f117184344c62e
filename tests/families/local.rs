//! `each`, `after`, `--limit` and `--max-cost` on this machine.

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::{PRICED, column, declare, declaring, obey, rows};
use crate::support::terminal::ctrl;
use crate::support::{Reply, World, call, say, seeded};

const PORT: &str = r#"
[sessions.port]
each.glob = 'packages/*'
worktree = true
prompt = 'Move {item}. run: echo "$CLYDE_ITEM" > "$CLYDE_ITEM/new"'
verify = 'test -f "$CLYDE_ITEM/new" -a ! -e "$CLYDE_ITEM/broken"'
attempts = 0
"#;

fn planned(world: &World, flags: &str, key: &str) -> serde_json::Value {
    column(&world.run(&format!("up --dry-run --json {flags}")).ok(), key)
}

#[test]
fn a_family_is_tried_finished_and_landed() {
    let world = declaring(PORT);
    world.sh("mkdir -p packages/{a,b,c}; touch packages/{a,b,c}/old packages/c/broken; git add .; git commit -qm more");
    let first = world.run("up --limit 1 --json").ok().says("--limit leaves 2 sessions");
    assert_eq!(column(&first, "name"), json!(["port/packages/a"]));
    assert!(world.model.last_request().body.to_string().contains("Move packages/a."));
    let second = world.run("up --json").exits(1);
    assert_eq!(column(&second, "outcome"), json!(["skipped", "done", "failed"]));

    world.sh("mkdir packages/0; touch packages/0/old");
    assert_eq!(planned(&world, "", "action"), json!(["start", "skip", "skip", "resume"]));
    assert_eq!(planned(&world, "", "redeclared"), json!([false, false, false, false]));
    world.run("land port --yes").ok().says("Leaving out 1 unfinished session of port");
    assert_eq!(world.sh("cat packages/*/new"), "packages/a\npackages/b\n");
    world.run("start port -p hi").exits(2).says("clyde up port");
}

#[test]
fn an_item_reaches_commands_only_as_a_variable() {
    let item = "$(touch pwned) \"; touch pwned; {item}";
    let check = r#"verify = 'printf %s "$CLYDE_ITEM" > item'"#;
    let world =
        declaring(&format!("[sessions.s]\neach = [{}]\nprompt = '{{item}}'\n{check}", json!(item)));
    world.run("up").ok();
    assert_eq!(world.read("item"), item);
    assert!(!world.path("pwned").exists());
    declare(&world, "[sessions.s]\neach = ['a']\nprompt = 'hi'\nverify = 'test -f {item}'");
    world.run("up").exits(2).says("write \"$CLYDE_ITEM\"");
}

#[test]
fn names_are_distinct_and_do_not_depend_on_the_other_items() {
    let world = World::new();
    let names = |items: &[&String]| {
        let sessions = json!({"sessions": {"s": {"each": items, "prompt": "hi"}}});
        world.write("~/.clyde/settings.json", sessions.to_string());
        planned(&world, "", "name").as_array().unwrap().clone()
    };
    let items = prop::collection::btree_set("[aA][-/ +é\n\u{1b}a]{0,3}(x{70})?", 2..60);
    let run = TestRunner::new(seeded(5)).run(&items, |items| {
        let items = Vec::from_iter(&items);
        let all = names(&items);
        assert_eq!(std::collections::HashSet::<_>::from_iter(&all).len(), items.len());
        assert_eq!(names(&items[1..]), all[1..]);
        Ok(())
    });
    run.unwrap();
}

#[test]
fn a_glob_leaves_out_what_is_hidden_or_ignored() {
    let world = World::new();
    world.sh(
        "mkdir -p p/{a/deep,.hidden,built}; touch p/f.rs p/a/deep/g.rs; echo built > .gitignore",
    );
    for (glob, items) in [
        ("p/*", json!(["p/a", "p/f.rs"])),
        ("./p/*/", json!(["p/a"])),
        ("**/*.rs", json!(["p/a/deep/g.rs", "p/f.rs"])),
        ("p/.h*", json!(["p/.hidden"])),
    ] {
        declare(&world, &format!("[sessions.s]\neach.glob = '{glob}'\nprompt = 'hi'"));
        assert_eq!(planned(&world, "", "item"), items, "{glob}");
    }
    declare(&world, "[sessions.s]\neach.glob = 'q/*'\nprompt = 'hi'");
    world.run("up").ok().says("s: its `each` has no item");
}

#[test]
fn a_command_lists_items_once_it_is_trusted() {
    let world = World::new();
    let command = r#"touch ran; printf "\357\273\277a\r\n\nb$ANTHROPIC_API_KEY\na\n""#;
    world.write(
        ".clyde/settings.toml",
        format!("[sessions.s]\neach.command = '{command}'\nprompt = 'hi'"),
    );
    world.run("up --dry-run").exits(2).says("clyde trust");
    assert!(!world.path("ran").exists());
    assert_eq!(planned(&world, "--trust-project", "name"), json!(["s/a", "s/b"]));
    world.write(".clyde/settings.toml", "[sessions]\ns = { each = ['a'], prompt = 'hi' }\nt = { each.glob = '*.md', after = ['s'], prompt = 'hi' }");
    assert_eq!(planned(&world, "", "name"), json!(["s/a", "t/README.md"]));
}

#[test]
fn a_bad_declaration_runs_nothing() {
    let world = World::new();
    for (keys, name, cause) in [
        ("each = 3", "", "expected a list of strings"),
        ("each = { glob = '*', command = 'ls' }", "", "either `glob` or `command`"),
        ("each.glob = '../*'", "", "from the top of the project"),
        ("each.command = 'echo oops >&2; false'", "", "oops"),
        ("each.command = 'seq 10001'", "", "over 10000 sessions"),
        ("each = ['apple']", "s/appel", "Did you mean s/apple?"),
        ("after = ['famly']", "", "did you mean family?"),
        ("after = ['s']", "", "`after` goes in a circle: s after s"),
        ("from = 'family'", "", "give it `each` too"),
        ("from = 'family'\neach = ['b']", "", "is from family/b"),
    ] {
        let family = "[sessions.family]\neach = ['a']\nprompt = 'hi'";
        declare(&world, &format!("{family}\n[sessions.s]\nprompt = 'hi'\n{keys}"));
        world.run(&format!("up {name}")).exits(2).says(cause);
        assert_eq!(world.model.request_count(), 0);
    }
}

const IN_ORDER: &str = "
[sessions.sum]
after = ['part']
prompt = 'run: cat a b > sum'
[sessions.part]
each = ['a', 'b']
prompt = 'run: echo {item} > {item}'
";

#[test]
fn after_waits_for_a_whole_family_and_does_not_fork() {
    let world = declaring(IN_ORDER);
    assert_eq!(
        column(&world.run("up sum --json").ok(), "name"),
        json!(["part/a", "part/b", "sum"])
    );
    assert_eq!(world.read("sum"), "a\nb\n");
    assert!(!world.run("log sum").ok().stdout.contains("echo"));
    declare(&world, &IN_ORDER.replace("'b']", "'b', 'x run: refuse']"));
    world.model.respond_with(|_| Reply::http_error(400, "no"));
    let run = world.run("up sum --fresh --json").exits(1);
    assert_eq!(column(&run, "outcome"), json!(["skipped", "skipped", "failed", "blocked"]));
}

#[test]
fn a_family_with_no_item_passes_on_what_it_waits_for() {
    let world = declaring(
        "[sessions]\nfirst.prompt = 'run: refuse'\n\
         none = { each = [], after = ['first'], prompt = 'hi' }\n\
         nor = { each = [], from = 'none', prompt = 'hi' }\n\
         last = { after = ['nor'], prompt = 'hi' }",
    );
    for line in ["up last --json", "up --fresh --json"] {
        assert_eq!(column(&world.run(line).exits(1), "outcome"), json!(["failed", "blocked"]));
    }
}

#[test]
fn a_command_that_finds_nothing_is_told_from_one_that_fails() {
    let world = World::new();
    let listing = |command: &str| {
        declare(&world, &format!("[sessions.s]\neach.command = '{command}'\nprompt = 'hi'"));
        world.run("up --dry-run --json")
    };
    listing("cat missing | sort").exits(2).says("exited with 1").says("missing: No such file");
    listing("grep -l absent README.md").ok().says("has no item");
    assert_eq!(column(&listing("yes | head -1").ok(), "item"), json!(["y"]));
}

#[test]
fn a_command_that_lists_too_much_is_ended_at_the_limit() {
    let world = World::new();
    let command = "yes | head -c 200000000; touch went-on";
    declare(&world, &format!("[sessions.s]\neach.command = '{command}'\nprompt = 'hi'"));
    world.run("up --dry-run").exits(2).says("printed over 2 MB");
    assert!(!world.path("went-on").exists());
}

#[test]
fn pruning_what_has_landed_does_not_have_it_done_again() {
    let world = declaring(PORT);
    world.sh("mkdir -p packages/{a,b}; touch packages/{a,b}/old; git add .; git commit -qm more");
    world.run("up --limit 1").ok();
    world.run("land port --yes").ok();
    world.run("prune --landed --yes").ok().says("Keeping 1 session of port");
    assert_eq!(planned(&world, "", "action"), json!(["skip", "start"]));
    declare(&world, "");
    world.run("prune --landed --yes").ok().says("Deleted 1 session");
}

#[test]
fn landing_a_family_leaves_out_items_that_are_no_longer_declared() {
    let family = |items: &str| {
        format!("[sessions.s]\neach = {items}\nworktree = true\nprompt = 'run: touch {{item}}'")
    };
    let world = declaring(&family("['a', 'b']"));
    world.run("up").ok();
    declare(&world, &family("['a']"));
    world.run("land s --yes").ok().says("no longer declared, unless you name it: s/b");
    assert!(world.path("a").exists() && !world.path("b").exists());
    world.run("land s/b --yes").ok();
}

#[test]
fn up_names_the_setting_that_leaves_out_uncommitted_files() {
    let world = declaring("sessions.s = { prompt = 'hi', worktree = true }");
    world.write("draft", "");
    world.run("up").ok().says("came along; `worktrees.base = \"HEAD\"` starts");
}

#[test]
fn landing_a_family_ends_by_naming_those_that_failed() {
    let world = declaring(PORT);
    world.sh("mkdir -p packages/{a,b}; touch packages/{a,b}/old; git add .; git commit -qm more");
    world.run("up").ok();
    world.sh("touch packages/a/broken; git add .; git commit -qm break");
    let run = world.run("land port --yes").exits(1);
    assert_eq!(run.stderr.lines().last(), Some("1 of 2 failed: port/packages/a"));
}

#[test]
fn the_background_queue_keeps_items_and_their_order() {
    let world = declaring(IN_ORDER);
    world.run("up --bg").ok();
    world.run("wait sum").ok();
    assert_eq!(world.read("sum"), "a\nb\n");
}

#[test]
fn a_run_in_the_background_ends_by_naming_its_family() {
    let world = declaring("[sessions.s]\neach = ['a', 'b', 'c']\nprompt = 'hi'");
    world.model.respond_with(|_| say("Never.").held());
    world.run("up --bg --jobs 1").ok();
    world.run("stop s").ok().says("Stopped s/a").says("s/c is no longer queued");
    world.model.respond_with(obey);
    world.run("up --bg --jobs 1").ok();
    world.run("wait s").ok().prints("s/a: done").prints("s/c: done");
}

#[test]
fn a_family_forks_another_item_by_item() {
    let world = declaring(
        "[sessions]\nlook = { each = ['a', 'b'], prompt = 'See {item}.' }\n\
         fix = { each = ['a', 'b'], from = 'look', prompt = 'Fix {item}.', maxTurns = 7 }",
    );
    assert_eq!(column(&world.run("up fix/b --json").ok(), "name"), json!(["look/b", "fix/b"]));
    world.run("log fix/b").ok().prints("See b.").prints("Fix b.");
    assert_eq!(world.run("export fix/b").ok().json()["settings"]["maxTurns"], 7);
}

#[test]
fn max_cost_bounds_the_whole_run() {
    let world =
        declaring(&format!("{PRICED}\n[sessions.s]\neach = ['a', 'b', 'c']\nprompt = 'run: true'"));
    world.model.respond_with(|request| obey(request).usage(1_000, 1));
    let run = world.run("up --max-cost 2.5 --json").exits(1).says("that --max-cost allows");
    assert_eq!(column(&run, "outcome"), json!(["done", "failed", "blocked"]));
    assert_eq!(world.model.request_count(), 3);
    assert_eq!(column(&world.run("up --json").ok(), "outcome"), json!(["skipped", "done", "done"]));
}

#[test]
fn max_cost_bounds_a_run_in_the_background() {
    let world =
        declaring(&format!("{PRICED}\n[sessions.s]\neach = ['a', 'b', 'c']\nprompt = 'run: true'"));
    world.model.respond_with(|request| obey(request).usage(1_000, 1));
    world.run("up --bg --max-cost 2.5").ok();
    world.run("wait s/c").exits(1);
    world.run("wait s/b").exits(1).says("the $2.50 that --max-cost allows");
    world.run("ps").ok().prints("the run has spent");
    assert_eq!(world.model.request_count(), 3);
    // The limit does not outlast the run.
    world.run("send s/b 'Go on.'").ok();
    world.run("wait s/b").ok();
    world.run("up --bg").ok();
    world.run("wait s/c").ok();
}

#[test]
fn max_cost_holds_after_a_wait_for_an_answer() {
    let world = declaring(&format!(
        "{PRICED}\n[sessions.s]\nprompt = 'hi'\npermissionMode = 'default'\npermissions.ask = ['Bash']"
    ));
    world.model.respond_with(|_| call("Bash", json!({"command": "touch x"})).usage(1_000, 1));
    world.run("up --bg --max-cost 0.5").ok();
    world.run("wait s").exits(3);
    world.run("answer s yes").ok();
    world.run("wait s").exits(1).says("that --max-cost allows");
    assert_eq!(world.model.request_count(), 1);
}

#[test]
fn max_cost_says_that_it_cannot_bound_a_model_with_no_price() {
    let world = declaring("model = 'anthropic:unheard-of'\nsessions.s.prompt = 'hi'");
    let run = world.run("up --max-cost 1").exits(1);
    assert!((run.stdout + &run.stderr).contains("price"));
    assert_eq!(world.model.request_count(), 0);
}

#[test]
fn a_large_run_shows_a_tally_and_only_those_at_work() {
    let world =
        declaring("[sessions.big]\neach.command = 'seq 1000'\nprompt = 'hi'\nprofile = 'review'");
    world.model.respond_with(|_| say("Never.").held());
    let mut terminal = world.terminal("up --jobs 2");
    terminal.wait_for("0/1000").wait_for("2 running").wait_for("big/1 ").wait_for("big/2 ");
    assert!(!terminal.text().contains("big/3"));
    terminal.press(ctrl('c')).wait_for("big/* (1000)");
    assert_eq!(terminal.exit_code(), 130);
}

#[test]
fn a_large_run_is_folded() {
    let world = declaring(
        "[sessions]\nfirst = { each = ['hi', 'refuse'], prompt = 'run: {item}' }\n\
         big = { each.command = 'seq 1000', after = ['first'], prompt = 'hi' }",
    );
    let plan = world.run("up --dry-run").ok().stdout;
    assert_eq!(rows(&plan, 3)[1..], ["first/* (2) start", "big/* (1000) start"]);
    let run = world.run("up").exits(1).says("big/1 and 999 more: first/refuse is not done");
    let expected = ["first/hi done -", "first/refuse failed -", "big/* (1000) blocked"];
    assert_eq!(rows(&run.stdout, 3)[1..], expected);
    assert!(run.stderr.lines().count() < 10, "{}", run.stderr);
}
