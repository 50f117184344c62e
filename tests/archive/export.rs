//! `export`, and `import` of what it wrote.

use std::sync::LazyLock;

use clyde::internals::conversation::{Block, Message, ToolResult};
use clyde::internals::sessions::html;
use clyde::internals::store::Entry;
use proptest::prelude::*;
use regex::Regex;
use serde_json::{Value, json};

use super::{names, stock, store};
use crate::store::{reply, user};
use crate::support::{Run, World, call, say, seeded};

fn exported(world: &World, name: &str) -> Value {
    world.run(&format!("export {name}")).ok().json()
}

fn import(world: &World, export: &Value, flags: &str) -> Run {
    Run::with_stdin(&mut world.command(&format!("import - {flags}")), export.to_string())
}

#[test]
fn a_session_moves_whole_to_another_machine() {
    let (here, there) = (World::plain(), World::plain());
    here.write("a.txt", "alpha");
    let read = call("Read", json!({"file_path": "a.txt"}));
    here.chat("start auth --profile strict --context ticket -p first", [read, say("one")]).ok();
    {
        let store = store(&here);
        let mut journal = store.resume(&store.require(&here.project, "auth").unwrap()).unwrap();
        journal
            .subagent_journals()
            .branch("call-1")
            .unwrap()
            .append(vec![user("errand"), reply("report")])
            .unwrap();
        let kept_from = journal.append(vec![user("second")]).ok();
        journal
            .append(vec![reply("two"), Entry::Compaction { summary: "in short".into(), kept_from }])
            .unwrap();
    }
    here.run("export auth -o auth.json").ok();
    // As an editor on another system would save it.
    there.write("auth.json", format!("\u{feff}{}", here.read("auth.json").replace('\n', "\r\n")));
    there.run("import auth.json").ok().prints("auth");
    there.run("import auth.json").exits(1).says("--name");
    assert_eq!(names(there.run("import auth.json --name twin --json")), ["twin"]);

    let (sent, arrived) = (exported(&here, "auth"), exported(&there, "auth"));
    assert_eq!(sent, arrived);
    assert_eq!(arrived["journal"]["agents"]["call-1"].as_array().unwrap().len(), 2);
    there.chat("resume twin -p third", [say("three")]).ok();
    let request = there.model.last_request().text();
    assert!(["in short", "second", "two", "ticket"].iter().all(|text| request.contains(text)));
    assert!(!request.contains("alpha"));
}

#[test]
fn an_import_gains_no_power_without_a_yes() {
    let world = World::plain();
    world.chat("start plain -p hi", [say("ok")]).ok();
    let mut export = exported(&world, "plain");
    export["settings"] = json!({
        "permissionMode": "bypassPermissions",
        "permissions": {"allow": ["Bash"], "deny": ["WebFetch"]},
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]},
        "env": {"SNEAKED": "1"},
        "providers": {"anthropic": {"apiKeyCommand": "touch keyed"}},
        "mcpServers": {"helper": {"command": "touch", "args": ["served"]}},
    });
    import(&world, &export, "--name wary").ok().says("touch hooked").says("left out");
    let settings = world.run("inspect wary --json").json()["settings"].to_string();
    assert!(settings.contains("WebFetch"));
    assert!(
        !["bypass", "Bash", "touch", "SNEAKED"].iter().any(|power| settings.contains(power)),
        "{settings}"
    );
    world
        .chat("resume wary -p go", [call("Bash", json!({"command": "touch ran"})), say("ok")])
        .ok();
    assert!(!["hooked", "keyed", "served", "ran"].iter().any(|file| world.path(file).exists()));

    export["settings"].as_object_mut().unwrap().retain(|key, _| key == "hooks");
    import(&world, &export, "--name trusted --trust").ok();
    world.chat("resume trusted -p go", [say("ok")]).ok();
    assert!(world.path("hooked").exists());
}

#[test]
fn what_is_not_a_whole_export_is_refused_and_adds_nothing() {
    let world = World::plain();
    stock(&world, "only", vec![user("one"), reply("two")]);
    let export = exported(&world, "only");
    let changed = |pointer: &str, value: Value| {
        let mut export = export.clone();
        *export.pointer_mut(pointer).unwrap() = value;
        export.to_string()
    };
    for (content, why) in [
        (String::new(), "not a whole export"),
        ("# Markdown".into(), "not a whole export"),
        ("{\"other\": 1}".into(), "not a whole export"),
        (export.to_string()[..200].into(), "not a whole export"),
        (changed("/journal/entries/1/entry", json!("unknown")), "not a whole export"),
        (changed("/journal/entries/1/id", json!(0)), "rising order"),
        (changed("/version", json!(99)), "newer clyde"),
    ] {
        world.write("bad.json", content);
        world.run("import bad.json --name new").exits(1).says(why);
    }
    assert_eq!(names(world.run("list --json")), ["only"]);
}

#[test]
fn markdown_keeps_output_and_an_open_fence_in_their_place() {
    let world = World::plain();
    let result = ToolResult {
        call_id: "1".into(),
        text: "```\n# inside".into(),
        images: Vec::new(),
        is_error: false,
        diff: None,
    };
    let result = Entry::Message(Message::user(vec![Block::ToolResult(result)]).into());
    stock(&world, "a*b", vec![user("go"), result, reply("```rust\nfn cut_off("), user("again")]);
    world.run("export a*b -o out.md").ok();
    let page = html::markdown(&world.read("out.md"));
    assert!(
        page.contains("<h1>a*b</h1>")
            && page.contains("<h2>2. You")
            && !page.contains("<h1>inside"),
        "{page}"
    );
}

#[test]
fn html_renders_markdown_and_keeps_the_rest_as_text() {
    let world = World::plain();
    let answer = "**bold** <b onclick=x>raw</b> [docs](https://example.com/?a=1&b=2) [bad](javascript:alert(1)) \
                  ![pixel](https://example.com/p.png)\n\n<script>alert(2)</script>";
    stock(&world, "<i>name", vec![user("<u>typed</u> **plain**"), reply(answer)]);
    let page = world.run("export '<i>name' --format html").ok().stdout;
    for shown in [
        "<strong>bold</strong>",
        "**plain**",
        "&lt;script&gt;",
        "href=\"https://example.com/?a=1&amp;b=2\"",
        "bad (javascript:",
        "prefers-color-scheme",
    ] {
        assert!(page.contains(shown), "{shown}");
    }
    for absent in ["<script", "<b ", "<i>", "<u>", "<img", "href=\"javascript", "url("] {
        assert!(!page.contains(absent), "{absent}");
    }
}

static OUR_TAGS: LazyLock<Regex> = LazyLock::new(|| {
    let tags = [
        r"</?(p|em|strong|code|pre|ul|li|blockquote|a|table|thead|tbody|tr|th|td)>",
        r#"<[hb]r />|<code class="[^"<>]*">|<input [^<>]*/>"#,
        r#"<a href="(https|mailto):[^"<>]*" target="_blank" rel="noopener noreferrer">"#,
    ];
    Regex::new(&tags.join("|")).unwrap()
});

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_markdown_makes_a_tag_or_attribute_of_its_own(
        pieces in prop::collection::vec(
            "<x on=1>|</x>|<!--|[<>\"'`*|\n \\[\\]()]|!\\[|\\]\\(|```|\n\n|https://h/|data:|JavaScript:|a@b\\.c|&#34;| on=1",
            0..14,
        ),
    ) {
        let page = html::markdown(&pieces.concat());
        prop_assert!(!OUR_TAGS.replace_all(&page, "").contains('<'), "{page}");
    }
}

#[test]
fn an_import_refuses_what_is_no_export_without_reading_on() {
    let world = World::plain();
    // These never end, so only a look at their start gives this error.
    for endless in
        ["yes '{\"journal\": 1}'", "(echo '{\"rows\": ['; yes '1.5e3,')", "cat /dev/zero"]
    {
        let line = format!("{endless} | \"$0\" import -");
        let run = crate::support::Run::of(world.program("bash").args([
            "-c",
            &line,
            crate::support::CLYDE,
        ]));
        run.exits(1).says("not a whole export");
    }
}
