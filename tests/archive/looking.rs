//! `list`, `tree`, `inspect`, `rename`, `log` and `usage`.

use clyde::internals::conversation::Usage;
use clyde::internals::store::{Charge, Entry, SessionRecord};
use serde_json::json;

use super::{names, stock, store};
use crate::store::{fork, new, reply, user};
use crate::support::{Run, World, call, say};

#[test]
fn with_no_sessions_the_commands_say_so_and_make_nothing() {
    let world = World::plain();
    assert_eq!(world.run("list").ok().says("clyde start").stdout, "");
    for line in ["list", "tree", "search word", "usage", "prune --older-than 1d"] {
        assert_eq!(world.run(&format!("{line} --json")).ok().json(), json!([]), "{line}");
    }
    world.run("log nothing").exits(1).says("no session named nothing");
    assert!(!world.path("~/.clyde").exists());
}

#[test]
fn list_shows_the_latest_first_and_other_projects_only_when_asked() {
    let world = World::plain();
    world.chat("start auth --profile strict --model haiku -p 'fix the login'", [say("ok")]).ok();
    world.chat("fork auth idea -p 'try cookies'", [say("ok")]).ok();
    store(&world).create(new("/elsewhere".as_ref(), "far")).unwrap();

    assert_eq!(names(world.run("list --json")), ["idea", "auth"]);
    assert_eq!(names(world.run("list --all --json")), ["far", "idea", "auth"]);
    let idea = &world.run("list --json").json()[0];
    assert_eq!(
        [&idea["parent"], &idea["profile"], &idea["running"]],
        [&json!("auth"), &json!("strict"), &json!(false)]
    );
    assert!(idea["model"].as_str().unwrap().contains("haiku"));
    idea["lastUsed"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    world.run("list --all").ok().prints("/elsewhere").prints("try cookies");
}

#[test]
fn tree_draws_families_and_follows_a_rename() {
    let world = World::plain();
    let store = store(&world);
    stock(&world, "alone", vec![user("hi")]);
    stock(&world, "root", vec![user("hi")]);
    for (parent, name) in [("root", "a"), ("root", "b"), ("a", "a1"), ("b", "b1")] {
        fork(&store, &store.require(&world.project, parent).unwrap(), name);
    }
    world.run("rename a first").ok();
    world.run("rename b first").exits(1).says("already has");
    world.run("rename b ''").exits(2);

    let drawn = world.run("tree b1").ok().stdout;
    let drawn: Vec<_> =
        drawn.lines().map(|line| line.split("anthropic").next().unwrap().trim_end()).collect();
    assert_eq!(drawn, ["root", "├─ first", "│  └─ a1", "└─ b", "   └─ b1"]);
    assert_eq!(names(world.run("tree --json")), ["root", "first", "a1", "b", "b1", "alone"]);
}

#[test]
fn inspect_shows_settings_context_usage_forks_and_files() {
    let world = World::plain();
    world.write("CLYDE.md", "Be careful.");
    world.write("~/.clyde/settings.toml", "[profiles.mine]\npermissions.deny = ['WebFetch']");
    world
        .chat("start auth --profile mine --context 'ticket 12' -p hi", [say("ok").usage(100, 7)])
        .ok();
    world.chat("fork auth idea -p more", [say("ok")]).ok();

    let shown = world.run("inspect auth").ok();
    shown
        .prints("deny WebFetch")
        .prints("ticket 12")
        .prints("CLYDE.md")
        .prints("7 out")
        .prints("idea")
        .prints("sessions.db");
    let size = &world.run("inspect idea --json").ok().json()["size"];
    assert_eq!((&size["messages"], &size["requests"]), (&json!(4), &json!(2)));
    assert!(size["inheritedBytes"].as_u64() > size["ownBytes"].as_u64());

    world.write("~/.clyde/settings.toml", "");
    world.run("inspect auth").ok().prints("no profile `mine`");
}

#[test]
fn log_numbers_the_users_messages_and_folds_tool_output() {
    let world = World::plain();
    world.write("notes.txt", format!("{}\nlast line\n", "start ".repeat(40)));
    world
        .chat(
            "start auth -p 'read it'",
            [call("Read", json!({"file_path": "notes.txt"})), say("done")],
        )
        .ok();
    world.chat("resume auth -p thanks", [say("welcome")]).ok();

    let short = world
        .run("log auth")
        .ok()
        .prints("1. You")
        .prints("Read notes.txt")
        .prints("2. You")
        .stdout;
    assert!(!short.contains("last line") && !short.contains("Working folder"));
    world.run("log auth --full").ok().prints("last line").prints("Working folder");
    let items = world.run("log auth --json").ok().json();
    assert_eq!(
        [&items[4]["number"], &items[4]["role"], &items[4]["text"]],
        [&json!(2), &json!("user"), &json!("thanks")]
    );
}

#[test]
fn log_reaches_back_past_compactions_and_clears() {
    let world = World::plain();
    let compaction = Entry::Compaction { summary: "in short".into(), kept_from: None };
    stock(
        &world,
        "long",
        vec![user("first"), reply("one"), compaction, Entry::Clear, user("second")],
    );
    world
        .run("log long")
        .ok()
        .prints("first")
        .prints("in short")
        .prints("Cleared")
        .prints("2. You");
}

#[test]
fn usage_sums_by_local_day_model_profile_and_session() {
    let world = World::plain();
    let charge = |at: &str, model: &str, profile: Option<&str>, cost| Charge {
        at: at.parse().unwrap(),
        model: model.into(),
        profile: profile.map(Into::into),
        usage: Usage { cost, requests: 1, input_tokens: 1_500, ..Usage::default() },
    };
    let sessions = [
        (
            "a",
            vec![
                charge("2020-03-01T18:10Z", "big", None, 4.0),
                charge("2020-03-01T18:20Z", "small", None, 1.0),
            ],
        ),
        ("b", vec![charge("2020-03-01T20:00Z", "small", Some("ci"), 2.0)]),
    ];
    for (name, charges) in sessions {
        store(&world)
            .restore(
                new(&world.project, name),
                SessionRecord { charges, ..SessionRecord::default() },
            )
            .unwrap();
    }
    let sums = |flags: &str| {
        let sums = Run::of(world.command(&format!("usage --json {flags}")).env("TZ", "NPT-5:45"))
            .ok()
            .json();
        let sum =
            |sum: &serde_json::Value| format!("{} {}", sum["key"].as_str().unwrap(), sum["cost"]);
        sums.as_array().unwrap().iter().map(sum).collect::<Vec<_>>()
    };
    assert_eq!(sums(""), ["2020-03-01 4.0", "2020-03-02 3.0"]);
    assert_eq!(sums("--by model"), ["big 4.0", "small 3.0"]);
    assert_eq!(sums("--by profile"), ["(none) 5.0", "ci 2.0"]);
    assert!(sums("--since 30d").is_empty());
    world.run("delete a --force").ok();
    assert_eq!(sums("--by session"), ["(no session) 5.0", "b 2.0"]);
    world.run("usage").ok().prints("4,500").prints("$7.00");
}
