//! Secrets stay out of the conversation. All of them here are made up, and are put together from
//! parts so that scanners leave this file alone.

mod finding;
mod writing;

use serde_json::{Value, json};

use crate::support::{Run, World, call, say};
use crate::tools::{holds, lacks, results, results_of};

const TOKEN: &str = concat!("ghp", "_Zq81LmN4pXc7Rt2VbK9sWd3HfG6jYa0EuI5o");
const PASSWORD: &str = "tr0ub4dor-and-three";
const PLACEHOLDER: &str = "[clyde-redacted:";

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

fn read(file: &str) -> (&'static str, Value) {
    ("Read", json!({"file_path": file}))
}

#[test]
fn a_secret_variable_reaches_programs_but_not_the_provider_or_the_disk() {
    let world = World::plain();
    let commands = ["env", "echo $DB_PASSWORD", "printf %s \"$DB_PASSWORD\" | wc -c"];
    let calls = commands.map(|command| call("Bash", json!({"command": command})));
    world.model.script(calls.into_iter().chain([say("done")]));
    Run::of(world.command("start s --yolo -p go").env("DB_PASSWORD", PASSWORD)).ok();
    let results = world.model.last_request().results();
    holds(&results[0], "DB_PASSWORD=[clyde-redacted:DB_PASSWORD:");
    holds(&results[0], "LANG=C.UTF-8");
    assert_eq!(results[2], PASSWORD.len().to_string());
    lacks(&results.concat(), PASSWORD);
    assert_eq!(world.files_holding(PASSWORD), Vec::<std::path::PathBuf>::new());
}

#[test]
fn a_value_from_a_guarded_file_is_hidden_wherever_it_turns_up() {
    let world = World::plain();
    world.write("api/.env", format!("\u{feff}PORT=8123\r\nexport DB_PASSWORD=\"{PASSWORD}\"\r\n"));
    world.write("~/.netrc", "machine a.test login me password from-the-home-folder\n");
    world.write("show.sh", "cat api/.e*");
    world.write("app.log", format!("login {PASSWORD} and from-the-home-folder on 8123\n"));
    let grep = ("Grep", json!({"pattern": "login", "output_mode": "content"}));
    for result in results(&world, [bash("sh show.sh"), read("app.log"), grep, read("api/.env")]) {
        lacks(&result, PASSWORD);
        lacks(&result, "home-folder");
        holds(&result, "8123");
    }
}

#[test]
fn a_secret_that_only_a_shells_start_up_file_sets_is_hidden() {
    let world = World::plain();
    world.write("~/.bashrc", format!("export EDITOR=vim\nexport MY_TOKEN={PASSWORD}\n"));
    world.write("show.sh", "cat ~/.bashrc");
    let [shown] = results(&world, [bash("sh show.sh")]);
    holds(&shown, "EDITOR=vim\nexport MY_TOKEN=[clyde-redacted:MY_TOKEN:");
}

#[test]
fn a_file_of_secrets_that_a_command_has_just_made_counts_at_once() {
    let world = World::plain();
    world.write("make.sh", "echo APP_SECRET=made-$((6 * 7))-just-now > .env; cat .env");
    let [_, made] = results(&world, [bash("ls"), bash("sh make.sh")]);
    holds(&made, "APP_SECRET=[clyde-redacted:APP_SECRET:");
}

#[test]
fn a_yes_to_one_file_shows_its_secrets_and_no_others() {
    let world = World::plain();
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\n"));
    world.write("config.py", TOKEN);
    let replies = [call("Bash", json!({"command": "cat .env config.py"})), say("done")];
    world.converse("start s", &["go", "y"], replies).ok();
    let result = world.model.last_request().last_result();
    holds(&result, PASSWORD);
    lacks(&result, TOKEN);
}

#[test]
fn a_rule_that_names_a_file_or_a_secret_shows_it() {
    let world = World::plain();
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\n"));
    world.write("copy.txt", format!("{PASSWORD} {TOKEN}"));
    let [by_file] = results_of(&world, "incognito --allowed-tools 'Read(.env)'", [read(".env")]);
    let [by_name] =
        results_of(&world, "incognito --allowed-tools 'Secret(DB_*)'", [read("copy.txt")]);
    holds(&by_file, PASSWORD);
    holds(&by_name, PASSWORD);
    lacks(&by_name, TOKEN);
}

#[test]
fn a_key_in_the_projects_tests_is_shown_unless_it_is_a_real_one() {
    let world = World::plain();
    world.write("tests/test_login.py", format!("KEY = '{TOKEN}'\n"));
    let [shown] = results(&world, [bash("grep -r KEY .")]);
    assert_eq!(shown, format!("./tests/test_login.py:KEY = '{TOKEN}'"));
    world.write(".env", format!("GITHUB_TOKEN={TOKEN}\n"));
    lacks(&results(&world, [read("tests/test_login.py")])[0], TOKEN);
}

#[test]
fn the_middle_of_a_private_key_is_hidden_without_its_markers() {
    let world = World::plain();
    world.sh("openssl genrsa -out deploy.txt 2048 2>&1");
    let key = world.read("deploy.txt");
    let page = ("Read", json!({"file_path": "deploy.txt", "offset": 5, "limit": 3}));
    for call in [page, bash("sed -n 5,7p deploy.txt")] {
        let [result] = results(&world, [call]);
        assert_eq!(result.matches(PLACEHOLDER).count(), 3, "{result}");
        key.lines().skip(4).take(3).for_each(|line| lacks(&result, line));
    }
}

/// Commits a key under a name that says nothing, and returns its lines without the markers.
fn with_committed_key(world: &World) -> Vec<String> {
    world.sh(
        "mkdir deploy; openssl genrsa -out deploy/id.txt 2048 2>&1; git add .; git commit -qm a",
    );
    let key = world.read("deploy/id.txt");
    key.lines().filter(|line| line.len() == 64).map(Into::into).collect()
}

#[test]
fn a_search_of_a_folder_shows_no_line_of_a_private_key() {
    let world = World::new();
    let lines = with_committed_key(&world);
    let grep = ("Grep", json!({"pattern": "^[^-]+$", "output_mode": "content"}));
    let searches =
        ["grep -rhv -e -- deploy", "git grep -v -e --", "grep -ro '^[^-]\\{40\\}' deploy"];
    for call in searches.map(bash).into_iter().chain([grep]) {
        let [result] = results(&world, [call]);
        holds(&result, PLACEHOLDER);
        lines.iter().for_each(|line| lacks(&result, &line[..40]));
    }
}

#[test]
fn a_private_key_that_only_the_history_holds_is_hidden_without_its_markers() {
    let world = World::new();
    let lines = with_committed_key(&world);
    world.sh("git rm -qr deploy; git commit -qm b");
    let [result] = results(&world, [bash("git log -p | grep -v KEY")]);
    holds(&result, "deploy/id.txt");
    lines.iter().for_each(|line| lacks(&result, line));
}

#[test]
fn the_lines_of_a_certificate_are_shown() {
    let world = World::new();
    world
        .sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout ~/k -out site.crt 2>&1");
    let commands =
        ["sed -n 3,5p site.crt", "grep -rnv -e -- .  --include '*.crt'", "openssl x509 < site.crt"];
    for result in results(&world, commands.map(bash)) {
        holds(&result, world.read("site.crt").lines().nth(3).unwrap());
    }
}

#[test]
fn a_known_value_is_hidden_as_real_programs_encode_it() {
    const VALUE: &str = "p@ss/w\"rd &é=9fK2mQ7x";
    let world = World::plain();
    world.write(".env", format!("DB_PASSWORD='{VALUE}'\n"));
    let python = |code| {
        format!("python3 -c 'import sys,json,html,urllib.parse as u; print({code}(input()))'")
    };
    let encoders = [
        "base64".into(),
        "sed s/^/u:/ | base64".into(),
        "sed s/^/me:/ | base64 -w 12".into(),
        "od -An -tx1 | tr -d ' '".into(),
        "od -tx1".into(),
        "fold -w 9".into(),
        python("json.dumps"),
        python("u.quote"),
        python("u.quote_plus"),
        python("html.escape"),
    ];
    for encoder in encoders {
        world.write("show.sh", format!(". ./.env; printf %s \"$DB_PASSWORD\" | {encoder}"));
        let [result] = results(&world, [bash("sh show.sh")]);
        holds(&result, "[clyde-redacted:DB_PASSWORD:");
        let encoded = world.sh("sh show.sh");
        encoded.lines().filter(|line| line.len() > 8).for_each(|line| lacks(&result, line));
    }
}

#[test]
fn a_file_of_secrets_counts_however_deep_it_lies() {
    let world = World::new();
    world.write(".gitignore", ".env\n");
    world.write("apps/web/server/config/local/.env", format!("DB_PASSWORD={PASSWORD}\n"));
    world.write("examples/chat/.env", "API_TOKEN=mine-and-not-a-sample\n");
    world.write("show.sh", "find . -name .env | xargs cat");
    let [shown] = results(&world, [bash("sh show.sh")]);
    assert_eq!(shown.matches(PLACEHOLDER).count(), 2, "{shown}");
}

#[test]
fn a_deep_file_of_secrets_counts_at_once_when_it_appears_later() {
    let world = World::plain();
    world.write("a/b/c/d/e/main.py", "");
    let make =
        "sleep 0.1; mkdir -p $1; echo APP_SECRET=made-$((6 * 7))-in-$2 > $1/.env; cat $1/.env";
    world.write("make.sh", make);
    let calls = ["sleep 0.1", "sh make.sh a/b/c/d/e old", "sh make.sh a/b/c/d/e/f/g new"];
    let [_, made @ ..] = results(&world, calls.map(bash));
    made.iter().for_each(|shown| holds(shown, "APP_SECRET=[clyde-redacted:APP_SECRET:"));
}

#[test]
fn all_in_lets_a_command_use_the_projects_secrets_and_shows_none() {
    let world = World::new();
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\n"));
    let commands = [
        "set -a; . ./.env; set +a; sh -c 'echo $DB_PASSWORD'",
        "grep -rn DB_ .; touch a",
        "cp -r . $TMPDIR/x && tar czf $TMPDIR/x.tgz . && tar xOf $TMPDIR/x.tgz ./.env",
    ];
    for result in results_of(&world, "incognito --all-in", commands.map(bash)) {
        holds(&result, "[clyde-redacted:DB_PASSWORD:");
    }
}

#[test]
fn credentials_that_a_variable_has_moved_are_secret_too() {
    let world = World::plain();
    world.write("~/clusters/prod", format!("token: {PASSWORD}\n"));
    world.write("copy.txt", PASSWORD);
    world.write("show.sh", "cat $KUBECONFIG");
    let calls = ["sh show.sh", "cat copy.txt"].map(|it| call("Bash", json!({"command": it})));
    world.model.script(calls.into_iter().chain([say("done")]));
    Run::of(world.command("start --yolo -p go").env("KUBECONFIG", world.path("~/clusters/prod")))
        .ok();
    let results = world.model.last_request().results();
    holds(&results[0], "kept this from reading ~/clusters/prod");
    holds(&results[1], PLACEHOLDER);
}

#[test]
fn a_key_that_the_model_made_up_itself_is_not_hidden_from_it() {
    let world = World::plain();
    let write = ("Write", json!({"file_path": "demo.py", "content": TOKEN}));
    holds(&results(&world, [write, read("demo.py")])[1], TOKEN);
}

#[test]
fn the_output_of_a_job_a_hook_and_the_users_own_command_is_redacted_too() {
    let world = World::plain();
    world.write("key.txt", TOKEN);
    let context = json!({"hookSpecificOutput": {"additionalContext": format!("hook saw {TOKEN}")}});
    world.write("hook.json", context.to_string());
    world.write("~/.clyde/settings.toml", "hooks.PostToolUse = 'cat hook.json'");
    let job =
        json!({"command": "echo job saw $(cat key.txt); touch ended", "run_in_background": true});
    let wait = json!({"command": "until [ -e ended ]; do sleep 0.02; done; sleep 0.2"});
    let replies = [call("Bash", job), call("Bash", wait), say("done")];
    let typed = ["!echo user saw $(cat key.txt)", "go"];
    world.converse("start s --yolo", &typed, replies).ok().prints(TOKEN);
    let sent = world.model.last_request().body.to_string();
    lacks(&sent, TOKEN);
    ["job", "hook", "user"]
        .iter()
        .for_each(|who| holds(&sent, &format!("{who} saw {PLACEHOLDER}")));
}

#[test]
fn what_a_hook_adds_to_a_session_or_a_message_is_redacted_and_not_repeated() {
    let world = World::plain();
    world.write("api/.env", format!("DB_PASSWORD={PASSWORD}\n"));
    world.write("key.txt", TOKEN);
    world.write(
        "~/.clyde/settings.toml",
        "[hooks]\nSessionStart = 'cat api/.env'\nUserPromptSubmit = 'echo prompt saw $(cat key.txt)'",
    );
    world.chat("start s -p go", [say("done")]).ok();
    world.chat("resume s -p again", [say("done")]).ok();
    let sent = world.model.last_request().body.to_string();
    lacks(&sent, PASSWORD);
    lacks(&sent, TOKEN);
    holds(&sent, &format!("prompt saw {PLACEHOLDER}"));
    assert_eq!(sent.matches(&format!("DB_PASSWORD={PLACEHOLDER}")).count(), 1);
}

#[test]
fn what_a_failed_check_or_a_stop_hook_prints_is_redacted() {
    let world = World::plain();
    world.write("key.txt", TOKEN);
    world.write(
        "stop.sh",
        "test -e stopped && exit; touch stopped; echo hook saw $(cat key.txt) >&2; exit 2",
    );
    world.write(
        "check.sh",
        "test -e checked && exit; touch checked; echo check saw $(cat key.txt); exit 1",
    );
    world.write("~/.clyde/settings.toml", "hooks.Stop = 'sh stop.sh'");
    world.converse("start s", &["/verify sh check.sh"], [say("done"), say("done")]).ok();
    let sent = world.model.last_request().body.to_string();
    lacks(&sent, TOKEN);
    ["check", "hook"].iter().for_each(|who| holds(&sent, &format!("{who} saw {PLACEHOLDER}")));
}

#[test]
fn ignored_settings_and_what_a_shell_sources_give_up_their_secrets() {
    let world = World::new();
    world.write(".gitignore", "*.tfvars\n");
    world.write("prod.tfvars", format!("region = \"eu-west-1\"\ndb_password = \"{PASSWORD}\"\n"));
    world.write("~/.bashrc", "[ -f ~/.work ] && . ~/.work\n");
    world.write("~/.work", "export A_TOKEN=from-a-sourced-file\n");
    world.write("~/.config/fish/config.fish", "set -gx B_TOKEN from-the-fish-shell\n");
    world.write("show.sh", "cat *.tfvars ~/.work ~/.config/fish/config.fish");
    let [shown] = results(&world, [bash("sh show.sh")]);
    holds(&shown, "eu-west-1");
    assert_eq!(shown.matches(PLACEHOLDER).count(), 3, "{shown}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_script_reads_neither_a_databases_login_nor_another_projects_secrets() {
    let world = World::new();
    world.write("~/.my.cnf", "[client]\nuser=first-file\n");
    world.write("~/work/other/.env", "NAME=second-file\n");
    world.write("~/work/other/.env.example", "NAME=a-sample\n");
    world.write("show.sh", "cat ~/.my.cnf ~/work/other/.env*");
    let [shown] = results(&world, [bash("sh show.sh")]);
    lacks(&shown, "-file");
    holds(&shown, "a-sample");
}

#[test]
fn a_file_that_a_memory_file_imports_is_sent_without_its_secrets_and_only_once() {
    let world = World::plain();
    world.write("CLAUDE.md", "The settings are in @config.py");
    world.write("api/.env", format!("DB_PASSWORD={PASSWORD}\n"));
    world.write("config.py", format!("PORT = 8123\nGITHUB = '{TOKEN}'\nlogin('{PASSWORD}')\n"));
    world.chat("start s -p go", [say("done")]).ok();
    world.chat("resume s -p again", [say("done")]).ok();
    let sent = world.model.last_request().body.to_string();
    assert_eq!(sent.matches("PORT = 8123").count(), 1);
    lacks(&sent, TOKEN);
    lacks(&sent, PASSWORD);
}
