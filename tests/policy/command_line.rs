use serde_json::{Value, json};

use crate::shell::probing::{result_of, without};
use crate::support::{Run, World, call, say};

/// Lets the model make these calls with nobody to ask, and returns what it was told of each.
fn results(world: &World, flags: &str, calls: &[(&str, Value)]) -> Vec<String> {
    let replies = calls.iter().map(|(tool, input)| call(tool, input.clone())).chain([say("done")]);
    world.chat(&format!("incognito {flags} -p go"), replies).ok();
    world.model.last_request().results()
}

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

#[test]
fn a_test_names_the_decision_the_rule_and_its_origin() {
    let world = World::new();
    world.write("~/.clyde/settings.json", r#"{"permissions": {"deny": ["Bash(git push:*)"]}}"#);
    let denied = world.run("permissions test 'Bash(nice git push)' --yolo --json").ok().json();
    assert_eq!((&denied["decision"], &denied["origin"]["layer"]), (&json!("deny"), &json!("user")));
    assert!(denied["reason"].as_str().unwrap().contains("Bash(git push:*) from user"));
    world
        .run("permissions test 'Bash(cargo test)'")
        .ok()
        .prints("ask: ")
        .prints("Bash(cargo test:*)");
    world.run("permissions --accept-edits test 'Edit(a.txt)'").ok().prints("allow: ");
    world.run("permissions test 'Bash(ls)' --unconfined --yolo").ok().prints("deny: ");
    let agent = r#"permissions test Agent --input '{"model": "opus"}' --disallowed-tools 'Agent(model:opus)'"#;
    world.run(agent).ok().prints("deny: ");
    world.run("permissions test 'git push'").exits(2).says("Tool(argument)");
}

#[test]
fn the_list_has_every_rule_in_the_order_of_decision() {
    let world = World::new();
    world.write(".claude/settings.json", r#"{"permissions": {"ask": ["Edit(docs/**)"]}}"#);
    let flags = "--plan --allowed-tools 'Read,mcp__*' --disallowed-tools WebFetch";
    let listed = world.run(&format!("permissions {flags} --json")).ok().json();
    let rules: Vec<_> =
        listed["rules"].as_array().unwrap().iter().map(|rule| &rule["rule"]).collect();
    assert_eq!(rules, ["WebFetch", "Edit(docs/**)", "Read", "mcp__*"]);
    assert_eq!(listed["mode"], "plan");
    world
        .run(&format!("permissions {flags}"))
        .ok()
        .prints(".claude/settings.json")
        .prints("ignored");
}

#[test]
fn the_default_mode_setting_decides_what_no_rule_matches() {
    let world = World::new();
    for (setting, decision) in
        [("ask", "ask"), ("deny", "deny"), ("allow", "allow"), ("plan", "deny")]
    {
        let settings = json!({"permissions": {"defaultMode": setting}});
        world.write("~/.clyde/settings.json", settings.to_string());
        assert_eq!(
            world.run("permissions test 'Bash(touch a)' --json").ok().json()["decision"],
            decision
        );
    }
}

#[test]
fn a_rule_that_does_not_parse_is_an_error_that_names_its_file() {
    let world = World::new();
    world.write("~/.clyde/settings.json", r#"{"permissions": {"deny": ["Bash(rm"]}}"#);
    world.run("permissions").exits(2).says("Bash(rm").says("settings.json");
}

#[test]
fn a_compound_command_runs_when_each_part_may() {
    let world = World::new();
    world.write("x/a.txt", "a");
    let calls = [bash("cd x && git status | head"), bash("echo \"a; b\"")];
    let results = results(&world, "", &calls);
    assert!(results[0].contains("On branch main"), "{results:?}");
    assert!(results[1].contains("a; b"), "{results:?}");
}

#[test]
fn an_allowed_command_carries_no_other_with_it() {
    let world = World::new();
    let calls = [bash("git log && touch m"), bash("git log $(touch m)")];
    for result in results(&world, "--allowed-tools 'Bash(git *)'", &calls) {
        assert!(result.contains("needs a yes"), "{result}");
    }
    assert!(!world.path("m").exists());
}

#[test]
fn a_denial_says_whether_it_is_forbidden_and_what_to_do() {
    let world = World::new();
    let calls = ["git push", "$TOOL build", "git reset --hard"].map(bash);
    let results = results(&world, "--all-in --disallowed-tools 'Bash(git push:*)'", &calls);
    assert!(results[0].contains("This is forbidden. Do not try"), "{results:?}");
    assert!(results[1].contains("not forbidden, but it could not be judged"), "{results:?}");
    assert!(results[2].contains("only the user can allow it"), "{results:?}");
}

#[test]
fn a_rule_saved_at_a_prompt_does_not_cover_a_major_move_later() {
    let world = World::new();
    let checkout = call("Bash", json!({"command": "git checkout -b fix"}));
    world.converse("start first", &["go", "always"], [checkout, say("done")]).ok();
    world.write("README.md", "my work");
    let results = results(&world, "", &["git checkout -- .", "git checkout -b next"].map(bash));
    assert!(results[0].contains("discards work") && results[1].contains("Switched"), "{results:?}");
    assert_eq!(world.read("README.md"), "my work");
}

#[test]
fn what_all_in_removes_without_a_yes_can_be_rewound() {
    for (flags, command) in [
        ("", "rm -rf drafts"),
        ("", "find drafts -type f -delete"),
        ("", "cd drafts && rm -f *"),
        ("--sandbox off", "rm -rf drafts"),
    ] {
        let world = World::new();
        world.write(".gitignore", "*.db");
        let files = ["drafts/untracked.md", "drafts/ignored.db"];
        files.iter().for_each(|file| world.write(file, "my work"));
        let remove = call("Bash", json!({"command": command}));
        world.chat(&format!("start s --all-in {flags} -p go"), [remove, say("done")]).ok();
        assert!(files.iter().all(|file| !world.path(file).exists()), "{command}");
        world.run("rewind s --yes").ok();
        assert_eq!(files.map(|file| world.read(file)), ["my work"; 2], "{command}");
    }
}

#[test]
fn an_edit_of_the_files_that_a_search_lists_needs_no_yes_beside_a_secret() {
    let world = World::new();
    world.write(".env", "A=1");
    let calls =
        ["git grep -l Demo | xargs sed -i s/Demo/One/", "grep -rl One . | xargs sed -i s/One/Two/"];
    results(&world, "--all-in", &calls.map(bash));
    assert_eq!(world.read("README.md"), "# Two\n");
}

#[test]
fn a_search_beside_a_secret_needs_no_yes_on_a_system_with_no_namespaces() {
    let world = World::new();
    world.write(".env", "Demo=private");
    let mut clyde = without(&world, libc::SYS_unshare, "start --dont-ask -p go");
    let result = result_of(&world, &mut clyde, "grep -r Demo .");
    assert!(result.contains("# Demo") && !result.contains("private"), "{result}");
    assert!(
        result.contains("1 guarded path could not be read") && !result.contains("dangerously"),
        "{result}"
    );
}

#[test]
fn a_redirect_into_a_file_is_a_write() {
    let world = World::new();
    let calls =
        ["echo a > m", "cat <<END > m\na\nEND", "ls >/dev/null 2>&1 && echo fine"].map(bash);
    let results = results(&world, "--allowed-tools 'Bash(echo:*),Bash(cat:*)'", &calls);
    assert!(results[..2].iter().all(|result| result.contains("it writes m")), "{results:?}");
    assert!(results[2].contains("fine") && !world.path("m").exists(), "{results:?}");
}

#[test]
fn a_path_is_judged_and_shown_where_its_symlinks_lead() {
    let world = World::new();
    world.sh("mkdir ~/elsewhere && ln -s ~/elsewhere docs");
    let write = ("Write", json!({"file_path": "docs/a.txt", "content": "a"}));
    let results = results(&world, "--accept-edits", &[write]);
    assert!(results[0].contains("~/elsewhere/a.txt"), "{results:?}");
    assert!(!world.path("~/elsewhere/a.txt").exists());
}

#[test]
fn no_tool_reveals_a_denied_file_and_other_searches_do_not_prompt() {
    let world = World::new();
    world.write("vault/plan.txt", "needle of the vault");
    world.write("src/a.txt", "needle in the open");
    let calls = [
        ("Read", json!({"file_path": "vault/plan.txt"})),
        ("Grep", json!({"pattern": "needle", "output_mode": "content"})),
        ("Grep", json!({"pattern": "needle", "path": "vault", "output_mode": "content"})),
        ("Edit", json!({"file_path": "vault/plan.txt", "old_string": "needle", "new_string": "a"})),
        bash("cat v*/*"),
        bash("grep -r needle ."),
        bash("find . -name '*.txt' | xargs cat"),
        bash("grep -r needle src"),
    ];
    let results = results(&world, "--disallowed-tools 'Read(vault/**)'", &calls);
    assert!(results.iter().all(|result| !result.contains("of the vault")), "{results:?}");
    assert!([1, 7].iter().all(|&at| results[at].contains("in the open")), "{results:?}");
}

#[test]
fn a_guard_that_misspells_its_tool_is_pointed_out() {
    let world = World::plain();
    let flags = "--disallowed-tools 'Wrte,Bsah(rm:*),WebSearch,Edit*,Read'";
    let listed = world.run(&format!("permissions {flags}")).ok();
    let started = world.chat(&format!("start -p go {flags}"), [crate::support::say("hi")]).ok();
    for run in [listed, started] {
        let meant = run.stderr.lines().filter_map(|line| Some(line.split_once("you mean ")?.1));
        assert_eq!(meant.collect::<Vec<_>>(), ["Write?", "Bash?"]);
    }
}

#[test]
fn editing_another_agents_skills_asks_even_in_an_extra_folder() {
    let world = World::plain();
    let test = "permissions test 'Write(~/.agents/skills/a/SKILL.md)' --accept-edits";
    world.run(&format!("{test} --add-dir ../home")).ok().prints("another agent's own files");
}

#[test]
fn an_empty_tmpdir_frees_no_folder_and_commands_get_the_one_that_was_judged() {
    let world = World::plain();
    let mut test = world.command("permissions test 'Bash(cat ../outside)'");
    Run::of(test.env("TMPDIR", "")).ok().prints("ask: ");
    let echo = call("Bash", json!({"command": "echo $TMPDIR"}));
    world.model.script([echo, say("done")]);
    Run::of(world.command("incognito -p go").env("TMPDIR", "")).ok();
    let folder = clyde::internals::files::resolve("/tmp".as_ref());
    assert_eq!(world.model.last_request().last_result(), folder.to_str().unwrap());
}

#[test]
fn a_command_is_judged_in_the_folder_that_its_linked_cwd_leads_to() {
    let world = World::new();
    world.write("~/notes.txt", "private");
    world.sh("ln -s . here");
    let input = json!({"command": "cd .. && cat home/notes.txt", "cwd": "here"});
    let results = results(&world, "", &[("Bash", input)]);
    assert!(results[0].contains("~/notes.txt is outside the project"), "{results:?}");
}

#[test]
fn an_extra_folder_that_does_not_exist_is_pointed_out() {
    let world = World::plain();
    world.write("docs/a.md", "");
    let run = world.chat("start -p go --add-dir docs,dcos", [crate::support::say("hi")]).ok();
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    run.says("/dcos, which does not exist");
}
