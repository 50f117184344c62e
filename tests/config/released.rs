//! Trust, saved rules, notes and a key as 0.1.0 wrote them. They never change, and must always count.

use serde_json::json;

use crate::support::{Run, World, call, say};

fn released() -> World {
    let world = World::new();
    let project = world.project.to_str().unwrap();
    // They were made for a folder and a server that are not on this machine.
    let here = |text: &str| {
        text.replace("/tmp/fixture/project", project)
            .replace("http://127.0.0.1:46363", &world.model.url())
    };
    let id = blake3::hash(project.as_bytes()).to_hex();
    let records = format!("~/.clyde/projects/{}", &id[..16]);
    for (path, text) in [
        (".clyde/settings.json".into(), include_str!("released/settings.json")),
        (format!("{records}/trust.json"), include_str!("released/trust.json")),
        (format!("{records}/rules.json"), include_str!("released/rules.json")),
        ("~/.clyde/credentials.json".into(), include_str!("released/credentials.json")),
        ("~/.clyde/memory.md".into(), include_str!("released/memory.md")),
        (
            format!("~/.clyde/memory/projects/project-{}.md", &id[..12]),
            include_str!("released/project-notes.md"),
        ),
    ] {
        world.write(&path, here(text));
    }
    world
}

#[test]
fn its_trust_and_saved_rule_still_allow_what_they_allowed() {
    let world = released();
    world.write("pelican.py", "import os; print('it is', os.environ['GREETING'])");
    let run = call("Bash", json!({"command": "python3 -m pelican"}));
    world.chat("start one --permission-mode default -p go", [run, say("ok")]).ok();
    assert!(world.model.last_request().last_result().contains("it is trusted"));
    assert!(world.path("hooked").exists());
}

#[test]
fn its_key_is_sent_and_its_notes_reach_the_model() {
    let world = released();
    world.model.require_key("sk-fake-stored-key");
    world.model.script([say("ok")]);
    Run::of(world.command("start one -p go").env_remove("ANTHROPIC_API_KEY")).ok();
    let request = world.model.last_request();
    assert_eq!(request.key().as_deref(), Some("sk-fake-stored-key"));
    assert!(
        request.text().contains("Prefers tabs") && request.text().contains("Deploys on Fridays")
    );
}
