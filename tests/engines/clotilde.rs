//! The examples of clotilde's manual on the real Claude Code. Each of its flags is here once.

use serde_json::json;

use super::{sent, transcripts, with_agents};
use crate::support::World;

/// A project that clotilde has set up, and that has come over as the manual of clyde says.
fn with_project(test: impl FnOnce(&World)) {
    with_agents(|world| {
        let profiles = json!({
            "quick": {"model": "haiku", "permissionMode": "bypassPermissions"},
            "strict": {"permissions": {"deny": ["Bash", "Write"], "defaultMode": "ask"}},
            "research": {"model": "sonnet", "outputStyle": "Explanatory"},
        });
        world.write(".claude/clotilde/config.json", json!({"profiles": profiles}).to_string());
        for line in [
            "config set engine claude",
            "import --from clotilde --keep-engine",
            "trust --yes",
            "init",
        ] {
            world.run(line).ok();
        }
        test(world);
    });
}

/// The request holds each of `marks`, and the model's command runs only if it `may_run`.
#[track_caller]
fn check(world: &World, example: &str, marks: &[&str], may_run: bool) {
    let (own, passed) = example.split_once(" -- ").unwrap_or((example, ""));
    world.run(&format!("{own} -p 'RUN touch made' -- {passed}")).ok();
    let request = sent(world).body.to_string();
    marks.iter().for_each(|mark| assert!(request.contains(mark), "{example}: no {mark}"));
    assert_eq!(std::fs::remove_file(world.path("made")).is_ok(), may_run, "{example}");
}

#[test]
fn sessions_are_started_resumed_forked_and_deleted() {
    with_project(|world| {
        let fast = [r#""model":"claude-haiku"#, "FIRST"];
        check(world, "start auth --dont-ask --context FIRST -- --debug api,hooks", &[], false);
        check(world, "resume auth --fast --accept-edits -- --verbose", &fast, true);
        check(world, "fork auth experiment --plan", &["DID touch made"], false);
        let kept = transcripts(world);
        check(world, "fork auth --incognito --yolo", &["DID touch made"], true);
        check(world, "incognito --profile quick", &fast[..1], true);
        assert_eq!(transcripts(world), kept);
        world.run("inspect auth").ok().prints("/.claude/projects/");
        world.run("delete experiment --force").ok();
        assert_eq!(transcripts(world).len(), 1);
    });
}

#[test]
fn profiles_prompts_styles_and_rules_reach_the_model() {
    with_project(|world| {
        world.write("prompts/architect.md", "ARCHITECT");
        world.write("my-style.md", "FILE-STYLE");
        world.write(".claude/output-styles/my-project-style.md", "PROJECT-STYLE");
        world.write("~/docs/.keep", "");
        let examples: [(&str, &[&str], bool); 4] = [
            (
                "--profile quick --model sonnet --output-style my-project-style \
                 --append-system-prompt-file prompts/architect.md",
                &[r#""model":"claude-sonnet"#, "PROJECT-STYLE", "ARCHITECT"],
                true,
            ),
            (
                "--profile research --append-system-prompt 'Be critical' \
                 --allowed-tools 'Read,Bash(touch:*)' --add-dir ~/docs",
                &["Be critical", "/docs"],
                true,
            ),
            (
                "--replace-system-prompt 'You are focused' --output-style-file ./my-style.md \
                 --permission-mode acceptEdits --disallowed-tools 'Write,Bash(touch:*)'",
                &["You are focused", "FILE-STYLE"],
                false,
            ),
            (
                "--profile strict --replace-system-prompt-file prompts/architect.md \
                 --output-style 'Be concise and use bullet points'",
                &["ARCHITECT", "use bullet points"],
                false,
            ),
        ];
        for (flags, marks, may_run) in examples {
            check(world, &format!("start {flags}"), marks, may_run);
        }
        world.run("list --unnamed").ok().prints("engine:claude:sonnet");
    });
}
