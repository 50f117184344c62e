//! Runs the commands of the tutorial and the README, as they are written there.

use serde_json::json;

use super::page::Page;
use crate::engines::with_agents;
use crate::support::model::Item;
use crate::support::terminal::Terminal;
use crate::support::{Reply, World, call, say};

const FINISHED: &str = "That is finished.";
const GREETING: &str = "echo \"Hello, $1\"\n";

/// The model makes a task's call when a message names that task, and then says that it is done.
fn assign(world: &World, tasks: Vec<(&'static str, Reply)>) {
    world.model.respond_with(move |request| {
        let items = Vec::from_iter(request.items());
        let since_last_call = items.iter().rev().map_while(|item| match item {
            Item::Text(text) => Some(text),
            _ => None,
        });
        let said = Vec::from_iter(since_last_call.take_while(|text| *text != FINISHED));
        let task = tasks.iter().find(|(name, _)| said.iter().any(|text| text.contains(name)));
        task.map_or_else(|| say(FINISHED), |(_, reply)| reply.clone())
    });
}

fn write(path: &str, content: &str) -> Reply {
    call("Write", json!({"file_path": path, "content": content}))
}

fn bash(command: &str) -> Reply {
    call("Bash", json!({"command": command}))
}

/// Allows the new file that the session asks about, and leaves once the turn is over.
#[track_caller]
fn allow_and_leave(world: &World, name: &str, mut terminal: Terminal) {
    terminal.wait_for("› 1. Yes").send("y").wait_for(FINISHED);
    world.wait_for_state(name, "idle");
    assert_eq!(terminal.send("/exit").exit_code(), 0);
}

/// Says yes to a subcommand's question, and returns all that it printed.
#[track_caller]
fn agree(mut terminal: Terminal) -> String {
    terminal.wait_for("[y/N]").press("y");
    assert_eq!(terminal.exit_code(), 0, "{}", terminal.text());
    terminal.text()
}

#[test]
fn the_tutorial_works_as_written() {
    let (mut page, mut world) = (Page::read("docs/tutorial.md"), World::plain());
    page.run(&world, "git init").ok();
    world.project = world.path(page.take("cd ").trim_start_matches("cd "));
    let world = &world;
    let tasks = vec![
        ("Write greet.sh", write("greet.sh", GREETING)),
        ("Rename greet.sh", bash("mv greet.sh hello.sh")),
        ("Add a --loud option", bash("echo 'echo LOUD' >> greet.sh")),
        ("Write a README", write("README.md", "# Greeter\n")),
    ];
    assign(world, tasks);

    page.run(world, "git commit").ok();
    let mut terminal = page.open(world, "clyde start");
    page.shows(&terminal.wait_for("4. No").text());
    assert!(!world.path("greet.sh").exists());
    allow_and_leave(world, "greet", terminal);
    page.run(world, "clyde list").ok().prints("greet");
    page.run(world, "clyde diff").ok().prints(&format!("+{GREETING}"));
    page.run(world, "git add").ok();
    page.run(world, "git commit").ok();

    page.run(world, "clyde resume").ok().prints(FINISHED);
    assert_eq!(world.sh("ls"), "hello.sh\n");
    let plan = agree(page.open(world, "clyde rewind"));
    page.shows(&plan);
    assert_eq!(world.sh("ls; git status --short"), "greet.sh\n");

    page.run(world, "clyde fork").ok();
    page.run(world, "clyde fork").ok();
    let states = page.run(world, "clyde wait").exits(3);
    page.shows(&states.stdout);
    let heard = world.model.last_request().text();
    assert!(heard.contains("Write greet.sh") && !heard.contains("Rename greet.sh"), "{heard}");
    page.run(world, "clyde answer").ok();
    page.run(world, "clyde wait").ok().prints(FINISHED);
    assert_eq!(world.sh("git status --short"), "");

    page.run(world, "clyde diff").ok().prints("+echo LOUD");
    assert_eq!(agree(page.open(world, "clyde land")).matches(", verified.").count(), 2);
    assert_eq!(world.sh("bash greet.sh Ada; cat README.md"), "Hello, Ada\nLOUD\n# Greeter\n");
    assert_eq!(page.run(world, "git log").ok().stdout.lines().count(), 4);
    page.run(world, "clyde why").ok().prints("Write greet.sh").prints("Add a --loud option");
    agree(page.open(world, "clyde prune"));
    assert_eq!(world.session_names(), ["greet"]);

    page.run(world, "clyde config set").ok();
    let settings = page.run(world, "clyde explain").ok();
    page.shows(&settings.stdout);
    page.finish();
}

#[test]
fn the_readme_works_as_written() {
    with_agents(|world| {
        let mut page = Page::read("README.md");
        page.commands.retain(|line| line.starts_with("clyde ") || line.contains("| clyde "));
        world.write("Makefile", "test:\n\ttest -e oauth.txt\n");
        world.sh("git add . && git commit -qm 'Add a test'");
        let tasks = vec![
            ("Try OAuth", bash("echo oauth > oauth.txt")),
            ("Review this", say("Codex sees no fault.")),
            ("Fix the login", write("timeout.txt", "30\n")),
        ];
        assign(world, tasks);

        allow_and_leave(world, "auth", page.open(world, "clyde start"));
        assert_eq!(world.read("timeout.txt"), "30\n");

        let mut codex = page.open(world, "clyde fork");
        codex.wait_for("Codex sees no fault.");
        assert!(codex.text().contains("OpenAI Codex"), "{}", codex.text());
        let has_both =
            |text: String| text.contains("Review this") && text.contains("Fix the login");
        assert!(world.model.requests().iter().any(|request| has_both(request.text())));
        world.run("stop audit").ok();

        agree(page.open(world, "clyde rewind"));
        assert!(!world.path("timeout.txt").exists());

        page.run(world, "clyde fork").ok();
        world.wait_for_state("oauth", "done");
        let mut board = page.open(world, "clyde board");
        assert_eq!(board.wait_for("oauth").wait_for("done").press("q").exit_code(), 0);
        assert!(!world.path("oauth.txt").exists());
        assert!(agree(page.open(world, "clyde land")).contains(", verified."));
        assert_eq!(world.sh("git show main:oauth.txt"), "oauth\n");

        page.run(world, "git show | clyde incognito").ok().prints(FINISHED);
        assert!(world.model.last_request().text().contains("+oauth"));
        assert_eq!(world.files_holding("Explain this commit").len(), 0);
        page.finish();
    });
}

#[test]
fn the_readmes_first_command_starts_a_session() {
    let (world, command) = (World::new(), Page::read("README.md").take("cargo run"));
    let (_, arguments) = command.split_once(" -- ").unwrap();
    world.converse(arguments, &["Hello"], [say(FINISHED)]).ok().prints(FINISHED);
    assert_eq!(world.session_names(), ["demo"]);
}
