//! What the server tells the page is true and current, and what the page gives it is kept.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::admitted;
use crate::support::{World, call, say, seeded, wait_until};

#[test]
fn a_stored_write_shows_the_lines_that_it_replaced() {
    let world = World::plain();
    world.write("list", "one\ntwo\nthree\n");
    let replace = call("Read", json!({"file_path": "list"}))
        .and_call("Write", json!({"file_path": "list", "content": "all\n"}));
    world.chat("start demo --yolo -p go", [replace, say("Done.")]).ok();
    let bonnie = admitted(&world);
    let counts = "<ins>+1</ins> <del>−3</del>";
    let html = bonnie.page(&bonnie.path_of("demo")).shows("Done.").html();
    assert!(html.contains(counts) && !html.contains("Context:"), "{html}");
    world.run("export demo --format html").ok().prints(counts);
}

#[test]
fn a_lowered_mode_outlasts_the_sessions_process() {
    let world = World::plain();
    world.chat("start demo --profile ci -p hello", [say("Hello.")]).ok();
    let bonnie = admitted(&world);
    let session = bonnie.path_of("demo");
    let mut page = bonnie.page(&session);
    assert_eq!(page.shows("Hello.").parts["session"]["mode"], "allIn");
    bonnie.post(&session, json!({"do": "mode", "mode": "default"})).json();
    page.until(|page| page.parts["session"]["open"] == true);
    bonnie.post(&session, json!({"do": "end"})).json();
    page.until(|page| page.parts["session"]["open"] == false);
    assert_eq!(page.parts["session"]["mode"], "default");

    world.model.script([call("Bash", json!({"command": "touch made"}))]);
    bonnie.send(&session, "go");
    page.card();
}

#[test]
fn fork_moves_only_the_tab_that_it_was_typed_in() {
    let world = World::plain();
    world.chat("start demo -p hello", [say("Hello.")]).ok();
    let bonnie = admitted(&world);
    let session = bonnie.path_of("demo");
    let send = |tab, text| {
        bonnie.post(&format!("{session}?tab={tab}"), json!({"do": "send", "text": text})).json()
    };
    let [mut moving, mut staying] =
        ["a", "b"].map(|tab| bonnie.listen(&format!("{session}/feed?tab={tab}")));
    send("a", "/status");
    for page in [&mut moving, &mut staying] {
        page.until(|page| page.parts["session"]["open"] == true);
    }
    send("a", "/fork side");
    moving.until(|page| page.parts["session"]["name"] == "side");
    world.model.script([say("Still here.")]);
    send("b", "and you?");
    assert_eq!(staying.shows("Still here.").parts["session"]["name"], "demo");
}

#[test]
fn a_command_at_a_card_is_a_command_and_a_refusal_is_shown_as_one() {
    let world = World::plain();
    world.model.script([call("Bash", json!({"command": "touch made"})), say("Fine.")]);
    let bonnie = admitted(&world);
    let session = bonnie.open(json!({}));
    bonnie.send(&session, "go");
    let mut page = bonnie.page(&session);
    let card = page.card()["key"].take();
    let answer =
        |words| bonnie.post(&session, json!({"do": "answer", "card": card, "words": words}));
    answer("/help").json();
    page.shows("List the commands");
    let commands = page.parts["commands"].to_string();
    assert!(commands.contains("\"diff\"") && !commands.contains("multiline"), "{commands}");
    answer("no").json();
    let html = page.shows("Refused").html();
    assert!(!html.contains("failed") && !html.contains("Denied"), "{html}");
    assert!(world.model.side_requests().is_empty());
}

#[test]
fn a_draft_and_a_queued_message_outlast_bonnie_and_go_with_their_session() {
    let world = World::plain();
    world.model.script([say("Half").held()]);
    let bonnie = admitted(&world);
    let session = bonnie.open(json!({"name": "demo"}));
    let draft = format!("{session}/draft");
    bonnie.send(&session, "go");
    let mut page = bonnie.page(&session);
    page.shows("Half");
    bonnie.post(&session, json!({"do": "queue", "text": "for later"})).json();
    bonnie.post(&draft, json!({"text": "half a thought"})).json();
    world.run("stop demo").ok();
    page.until(|page| page.parts["session"]["open"] == false);
    bonnie.interrupt();

    let bonnie = admitted(&world);
    world.model.script([say("Again.")]);
    bonnie.send(&session, "again");
    bonnie.page(&session).shows("Again.").rests();
    let kept = bonnie.get(&draft);
    assert_eq!(kept["text"], "half a thought");
    assert_eq!(
        (&kept["returned"][0][1], &kept["returned"][1]),
        (&json!("for later"), &json!(null))
    );

    world.run("stop demo").ok();
    wait_until("the deletion", || world.run("delete demo --yes").code == 0);
    assert!(world.files_holding("half a thought").is_empty());
}

#[test]
fn a_long_diff_comes_when_it_is_asked_for_and_a_binary_file_is_named() {
    let world = World::new();
    let make = call("Bash", json!({"command": r"seq 1500 > long; printf '\0\1' > binary"}));
    world.chat("start demo --yolo -p go", [make, say("Done.")]).ok();
    let bonnie = admitted(&world);
    let changes = format!("{}/changes", bonnie.path_of("demo"));
    let files = bonnie.get(&changes);
    assert!(files[0]["rows"].to_string().contains("Binary files"), "{files}");
    assert_eq!((&files[1]["added"], &files[1]["rows"]), (&json!(1500), &json!(null)));
    assert_eq!(bonnie.get(&format!("{changes}?file=long"))[0]["rows"][1499]["new"], 1500);

    let session = bonnie.path_of("demo");
    bonnie.send(&session, "/diff");
    let html = bonnie.page(&session).shows("<span>long</span>").html();
    assert!(!html.contains("diff --git"), "{html}");
}

#[test]
fn what_a_command_has_changed_shows_during_the_turn_and_a_stopped_one_has_not_failed() {
    let world = World::new();
    let bash = |command| call("Bash", json!({"command": command}));
    world.model.script([bash("echo new > made"), bash("echo begun; sleep 600")]);
    world.run("start demo --yolo --bg go").ok();
    let bonnie = admitted(&world);
    let session = bonnie.path_of("demo");
    let mut page = bonnie.page(&session);
    page.shows("<pre>begun");
    assert_eq!(bonnie.get(&format!("{session}/changes"))[0]["path"], "made");
    bonnie.post(&session, json!({"do": "stop"})).json();
    let html = page.shows("Stopped.").html();
    assert!(html.contains("call stopped") && !html.contains("interrupted"), "{html}");
}

#[test]
fn a_stored_diff_holds_no_secret_from_the_lines_around_an_edit() {
    let world = World::plain();
    let token = format!("ghp_{}", "Zq8xK2mW7vB4nR9tL5cJ3hF6yD1sG0pAeU2i");
    world.write("config", format!("token = {token}\nport = 1\n"));
    let edit = json!({"file_path": "config", "old_string": "port = 1", "new_string": "port = 2"});
    let replace = call("Read", json!({"file_path": "config"})).and_call("Edit", edit);
    world.chat("start demo --yolo -p go", [replace, say("Done.")]).ok();
    world.run("export demo --format html").ok().prints("<ins>+1</ins> <del>−1</del>");
    assert!(!world.run("export demo --format json").ok().json().to_string().contains(&token));
}

#[test]
fn a_secret_far_from_an_edit_does_not_cost_it_its_stored_diff() {
    let world = World::plain();
    let token = format!("ghp_{}", "Zq8xK2mW7vB4nR9tL5cJ3hF6yD1sG0pAeU2i");
    world.write("config", format!("token = {token}\n{}host = near\nport = 1\n", "#\n".repeat(500)));
    let edit = json!({"file_path": "config", "old_string": "port = 1", "new_string": "port = 2"});
    world.chat("start demo --yolo -p go", [call("Edit", edit), say("Done.")]).ok();
    world.run("export demo --format json").ok().prints("host = near");
}

/// The lines of one side of a file's rows, which must be numbered from 1.
fn side_of(file: &Value, side: &str) -> Vec<String> {
    let rows = file["rows"].as_array().unwrap().iter().filter(|row| row[side] != 0);
    let line = |(row, number): (&Value, usize)| {
        assert_eq!(row[side], number, "{file}");
        let pieces = row["html"].as_str().unwrap().split(['<', '>']).step_by(2);
        let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'")];
        entities.iter().fold(pieces.collect(), |text: String, it| text.replace(it.0, it.1))
    };
    rows.zip(1..).map(line).collect()
}

#[test]
fn the_rows_of_a_whole_file_spell_both_of_its_versions() {
    let line = r#"(let |/\*|\*/|//|"|'|`|\\|<b>|é|語|x| |42|\+|-- |@@){0,6}"#;
    let change =
        prop_oneof![8 => Just(None), 1 => prop::collection::vec(line, 0..3).prop_map(Some)];
    let file = (prop::collection::vec((line, change), 1..40), "\r?\n", any::<bool>());
    let files = prop::collection::vec(file, 40).new_tree(&mut TestRunner::new(seeded(1)));
    let world = World::new();
    let mut versions = std::collections::HashMap::new();
    for (number, (lines, ending, is_open)) in files.unwrap().current().into_iter().enumerate() {
        let old: Vec<_> = lines.iter().map(|(line, _)| line.clone()).collect();
        let new = lines.into_iter().flat_map(|(line, change)| change.unwrap_or(vec![line]));
        let new: Vec<_> = new.chain([format!("last {number}")]).collect();
        let name = format!("{number}.{}", ["rs", "js", "py", "txt"][number % 4]);
        world.write(&name, old.join(&ending) + &ending);
        world.write(
            &format!("~/new/{name}"),
            new.join(&ending) + if is_open { "" } else { &ending },
        );
        versions.insert(name, [old, new]);
    }
    let copy = call("Bash", json!({"command": "cp ~/new/* ."}));
    world.chat("start demo --yolo -p go", [copy, say("Done.")]).ok();
    let bonnie = admitted(&world);
    let files = bonnie.get(&format!("{}/changes?whole=true", bonnie.path_of("demo")));
    assert_eq!(files.as_array().unwrap().len(), versions.len());
    for file in files.as_array().unwrap() {
        let sides = ["old", "new"].map(|side| side_of(file, side));
        assert_eq!(sides, versions[file["path"].as_str().unwrap()], "{file}");
    }
}

#[test]
fn what_needs_a_terminal_is_left_out_of_help_and_refused() {
    let world = World::plain();
    let bonnie = admitted(&world);
    let session = bonnie.open(json!({}));
    let mut page = bonnie.page(&session);
    bonnie.send(&session, "/help");
    let html = page.shows("List the commands").html();
    assert!(!html.contains("/vim") && !html.contains("!!"), "{html}");
    for text in ["/vim", "!! touch made"] {
        let refusal = bonnie.post(&session, json!({"do": "queue", "text": text}));
        assert!(refusal.status >= 400 && refusal.body.contains("terminal"), "{}", refusal.body);
    }
    bonnie.send(&session, "!echo printed");
    let html = page.shows("<pre>printed").html();
    assert!(!html.contains("<pre></pre>") && !html.contains("touch"), "{html}");
}

#[test]
fn pick_deletes_nothing_without_a_yes_and_a_landing() {
    let world = World::new();
    world.chat("start auth -p hello", [say("Hello.")]).ok();
    world.model.respond_with(|request| match request.results().len() {
        0 => call("Write", json!({"file_path": "answer", "content": request.model()})),
        _ => say("Done."),
    });
    world.run("fork auth --try quick,opus --yolo -p solve --verify false --attempts 0").exits(1);
    world.run("resume auth-opus -p /pick").exits(1).says("clyde pick");
    let bonnie = admitted(&world);
    let session = bonnie.path_of("auth-opus");
    let mut page = bonnie.page(&session);
    for (choice, result) in [(1, "Nothing was landed"), (0, "other forks are kept")] {
        bonnie.send(&session, "/pick");
        page.until(|page| page.html().contains("/pick") && page.parts["card"].is_object());
        let card = page.card()["key"].take();
        bonnie.post(&session, json!({"do": "answer", "card": card, "choices": [choice]})).json();
        page.shows(result).rests();
    }
    assert_eq!(world.session_names(), ["auth", "auth-opus", "auth-quick"]);
}
