//! Mangled input gets a result or an error, never a panic or a hang. The policy's tests do the same
//! for rules and commands.

use serde_json::json;

use super::{Dice, size};
use crate::support::{Reply, Run, World, call, say};

const SHARDS: [&str; 16] = [
    "\n",
    "\r\n",
    "\"",
    "'",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "null",
    "-1",
    "99999999999999999999",
    "1e999",
    "é🦀",
    ": ",
    "---\n",
];

fn mangled(text: &str, dice: &mut Dice) -> String {
    let mut text = text.to_owned();
    for _ in 0..=dice.below(3) {
        let start = text.floor_char_boundary(dice.below(text.len()));
        let end = text.floor_char_boundary(start + dice.below(40));
        // Swapping a whole value keeps the syntax, and so gets past the parser.
        let value = text[start..]
            .find(':')
            .map(|at| start + at + 1)
            .and_then(|from| Some(from..from + text[from..].find([',', '}', '\n'])?));
        let shard = SHARDS[dice.below(SHARDS.len())];
        match (dice.below(6), value) {
            (0, _) => text.replace_range(start..end, ""),
            (1, _) => text.insert_str(start, &text[start..end].repeat(dice.below(300))),
            (2, _) | (_, None) => text.insert_str(start, shard),
            (_, Some(value)) => text.replace_range(
                value,
                ["null", "-1", "\"\"", "[]", "{}", "18446744073709551615"][dice.below(6)],
            ),
        }
    }
    text
}

#[track_caller]
fn survives(run: Run, input: &str) {
    assert!(
        matches!(run.code, 0..=2) && !run.stderr.contains("panicked"),
        "{}\non: {input}",
        run.stderr
    );
}

#[test]
fn streams() {
    let gemini = r#"data: {"candidates":[{"content":{"parts":[{"text":"a","thought":true},{"functionCall":{"name":"Read","args":{"file_path":"x"}},"thoughtSignature":"s"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":9,"cachedContentTokenCount":2}}"#;
    let ollama = r#"{"message":{"content":"a","tool_calls":[{"function":{"name":"Read","arguments":{"file_path":"x"}}}]},"done":true,"done_reason":"stop","prompt_eval_count":9,"eval_count":2}"#;
    let (gemini, ollama) = (format!("{gemini}\n\n"), format!("{ollama}\n"));
    let streams = [
        ("anthropic", include_str!("../providers/recorded/ollama-messages.sse")),
        ("chat", include_str!("../providers/recorded/ollama-chat.sse")),
        ("responses", include_str!("../providers/recorded/llamacpp-responses.sse")),
        ("gemini", &gemini),
        ("ollama", &ollama),
    ];
    let mut dice = Dice(3);
    for (protocol, stream) in streams {
        let world = World::plain();
        let provider = json!({"protocol": protocol, "baseUrl": world.model.url(), "maxRetries": 0});
        world.write(
            "~/.clyde/settings.json",
            json!({"model": "odd:m", "providers": {"odd": provider}}).to_string(),
        );
        for _ in 0..size(8, 600) {
            let stream = mangled(stream, &mut dice);
            survives(
                world
                    .chat("incognito -p go --output-format json", [Reply::raw(&stream), say("ok")]),
                &stream,
            );
            // The server did not sign the reasoning in these streams, so it may refuse it back.
            let mut rejections = world.model.take_rejections();
            rejections.retain(|why| {
                !["signature", "reasoning", "thinking"]
                    .iter()
                    .any(|word| why.to_lowercase().contains(word))
            });
            assert_eq!(rejections, [""; 0], "after {stream}");
        }
    }
}

#[test]
fn front_matter() {
    let sample = "---\nname: a-b\ndescription: >\n  Use when: x\nallowed-tools:\n  - Read\n  - \"Bash(a, b)\"\narguments: [path, 'x']\nbase: &a {k: 1}\nmore: *a\n---\nBody\n";
    let (mut dice, mut parsed) = (Dice(4), 0);
    for _ in 0..size(500, 200_000) {
        if let Ok(matter) = clyde::internals::front_matter::parse(&mangled(sample, &mut dice)) {
            parsed += usize::from(
                matter.text("name").is_some() && matter.list("allowed-tools").is_some(),
            );
        }
    }
    assert!(parsed > 0, "no mangled sample got past the parser");
}

#[test]
fn settings() {
    let sample = r#"{"model":"haiku","maxTurns":3,"timeLimit":"10m","maxCost":1.5,"profile":"a",
"profiles":{"a":{"extends":"ci","sandbox":{"writable":["x"]}}},"permissions":{"deny":["Read(~/x)"],"defaultMode":"ask"},
"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"command":"true","timeout":5}]}]},
"models":{"anthropic:claude-haiku-5-5":{"contextWindow":50000,"maxOutputTokens":4000}},"checkpoints":{"maxMegabytes":5}}"#;
    let (mut dice, world) = (Dice(5), World::plain());
    for _ in 0..size(30, 3_000) {
        let settings = mangled(sample, &mut dice);
        world.write("~/.clyde/settings.json", &settings);
        let replies = [call("Bash", json!({"command": "true"})), say("ok")];
        survives(world.chat("incognito -p go", replies), &settings);
    }
}

#[test]
fn imports() {
    let mut dice = Dice(6);
    let source = World::plain();
    let replies = [say("a").thinking("hm").and_call("Glob", json!({"pattern": "*"})), say("b")];
    source
        .converse(
            "start demo --profile minimal",
            &["one", "/goal x", "two", "/compact"],
            replies.into_iter().chain([say("c")]),
        )
        .ok();
    let export = source.run("export demo --format json").ok().stdout;
    let transcript = [
        json!({"type": "user", "uuid": "a", "parentUuid": null, "message": {"role": "user", "content": "hi"}}),
        json!({"type": "assistant", "uuid": "b", "parentUuid": "a", "message": {"id": "m", "role": "assistant",
            "content": [{"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": "x"}}]}}),
        json!({"type": "user", "uuid": "c", "parentUuid": "b", "message": {"role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "t", "content": "text"}]}}),
    ];
    for _ in 0..size(6, 500) {
        let world = World::plain();
        let bundle = mangled(&export, &mut dice);
        world.write("export.json", &bundle);
        survives(world.run("import export.json"), &bundle);

        let lines = transcript.clone().map(|mut line| {
            line["cwd"] = json!(world.project);
            format!("{line}\n")
        });
        let lines = mangled(&lines.concat(), &mut dice);
        let slug =
            world.project.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        world.write(&format!("~/.claude/projects/{slug}/one.jsonl"), &lines);
        survives(world.run("import --from claude"), &lines);
        for name in world.session_names() {
            world.model.script([say("ok")]);
            survives(
                Run::of(world.command("resume -p go --model haiku").arg(name)),
                &format!("{bundle}\n{lines}"),
            );
        }
    }
}
