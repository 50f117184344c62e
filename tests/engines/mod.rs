//! Claude Code, Codex and opencode as engines. The real programs run only where there is no network.

mod clotilde;
mod screens;
mod settings;
mod unattended;

use serde_json::{Value, json};

use crate::claude_code::{installed, offline};
use crate::support::{KEY, Reply, Request, Run, World, call, say};

const VENDORS: [&str; 2] = ["claude", "codex"];

/// Each agent is past its first run, trusts the project, and talks to the scripted model.
pub fn with_agents(test: impl FnOnce(&World)) {
    offline(|| {
        let (world, is_arm) = (World::new(), cfg!(target_arch = "aarch64"));
        let (cpu, platform) =
            if is_arm { ("aarch64", "linux-arm64") } else { ("x86_64", "linux-x64") };
        let program = |path: String| installed(&format!("node_modules/{path}"));
        let (url, project) = (world.model.url(), world.project.to_str().unwrap());
        let opencode = json!({
            "model": "anthropic/claude-sonnet-4-5", "enabled_providers": ["anthropic"], "permission": {"*": "ask"},
            "provider": {"anthropic": {"options": {"baseURL": format!("{url}/v1"), "apiKey": KEY}}},
        });
        let mut engines = json!({
            "claude": {
                "command": program(format!("@anthropic-ai/claude-agent-sdk-{platform}/claude")),
                "env": {
                    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
                    "CLAUDE_CODE_MAX_RETRIES": "0", "ANTHROPIC_MODEL": "claude-sonnet-4-5", "IS_SANDBOX": "1",
                },
            },
            "codex": {"command": program(format!("@openai/codex-{platform}/vendor/{cpu}-unknown-linux-musl/bin/codex"))},
            "opencode": {
                "command": program(format!("opencode-{platform}/bin/opencode")), "args": ["acp"], "asksFirst": true,
                "env": {"OPENCODE_CONFIG_CONTENT": opencode.to_string(), "npm_config_offline": "true"},
            },
        });
        for part in ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"] {
            engines["opencode"]["env"][format!("OPENCODE_DISABLE_{part}")] = "1".into();
        }
        world.write(
            "~/.clyde/settings.toml",
            toml::to_string(&json!({"engines": engines})).unwrap(),
        );
        let state = json!({
            "hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": [KEY[KEY.len() - 20..]]},
            "projects": {project: {"hasTrustDialogAccepted": true}},
        });
        world.write("~/.claude.json", state.to_string());
        let config = json!({
            "model": "gpt-5.5", "model_provider": "scripted", "check_for_update_on_startup": false,
            "analytics": {"enabled": false}, "features": {"plugins": false, "shell_snapshot": false},
            "notice": {"model_migrations": {"gpt-5.5": "gpt-6-sol"}}, "projects": {project: {"trust_level": "trusted"}},
            "model_providers": {"scripted": {
                "name": "scripted", "base_url": format!("{url}/v1"), "wire_api": "responses", "request_max_retries": 0, "stream_max_retries": 0,
            }},
        });
        world.write("~/.codex/config.toml", toml::to_string(&config).unwrap());
        world.model.respond_with(obey);
        test(&world);
        // The agents' own side requests send an empty list of tools, which their vendors allow.
        let mut rejections = world.model.take_rejections();
        rejections.retain(|why| !why.ends_with("an empty list of tools"));
        assert_eq!(rejections, [""; 0]);
    });
}

/// Runs the command of a last message `RUN command`, and otherwise answers `DID` and its word.
fn obey(request: &Request) -> Reply {
    use crate::support::model::Item;
    let order = |item: &Item| match item {
        Item::Text(text) => text
            .lines()
            .last()
            .filter(|it| it.starts_with("RUN ") || it.starts_with("SAY "))
            .map(String::from),
        _ => None,
    };
    let items = Vec::from_iter(request.items());
    let Some(at) = items.iter().rposition(|item| order(item).is_some()) else {
        return say("DID nothing");
    };
    let (order, tools) = (order(items[at]).unwrap(), request.tool_names());
    let has_run = items[at..].iter().any(|item| matches!(item, Item::Result { .. }));
    let is_title = request.body["text"]["format"]["type"] == "json_schema";
    match order.strip_prefix("RUN ").filter(|_| !has_run && !is_title) {
        None => say(&format!("DID {}", &order[4..])),
        Some(command) if tools.contains(&"Bash".into()) => {
            call("Bash", json!({"command": command})).thinking("PONDERED")
        }
        Some(command) if tools.contains(&"bash".into()) => {
            call("bash", json!({"command": command, "description": "d"}))
        }
        Some(command) => {
            let mut input = json!({"cmd": command, "login": false});
            if request.body.to_string().contains("require_escalated")
                && !request.body.to_string().contains("policy is currently never")
            {
                (input["sandbox_permissions"], input["justification"]) =
                    ("require_escalated".into(), "May I?".into());
            }
            call("exec_command", input).thinking("PONDERED")
        }
    }
}

/// The last request of a turn, and not one for a title.
fn sent(world: &World) -> Request {
    world
        .model
        .requests()
        .into_iter()
        .rfind(|it| it.body["text"]["format"]["type"] != "json_schema")
        .unwrap()
}

fn transcripts(world: &World) -> Vec<String> {
    let found =
        world.sh("find ~/.claude/projects ~/.codex/sessions -name '*.jsonl' 2>/dev/null || true");
    found.lines().map(Into::into).collect()
}

/// Runs Claude Code by itself on the only transcript, and then has the session `s` take that in.
fn resume_in_plain_claude(world: &World, args: &[&str]) {
    let program = world.run("explain s --json").ok().json()["engine"]["command"][0].take();
    let mut plain = world.program(program.as_str().unwrap());
    plain
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .env("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1");
    let file = transcripts(world).remove(0);
    Run::of(plain.args(["--model", "claude-sonnet-4-5", "--resume", &file, "-p"]).args(args)).ok();
    world.run("resume s -p /status").ok();
}

/// The id that Claude Code has given its first reply.
fn first_reply(world: &World) -> String {
    let rows = world.read(&transcripts(world)[0]);
    let row = rows.lines().find(|row| row.contains(r#""type":"assistant""#)).unwrap();
    serde_json::from_str::<Value>(row).unwrap()["uuid"].as_str().unwrap().into()
}

/// What the user and the model have said, as the journal has it.
fn said(world: &World, name: &str) -> Vec<String> {
    let export = world.run(&format!("export {name}")).ok().json();
    let text = |logged: &Value| match &logged["entry"] {
        Value::String(mark) => Some(mark.clone()),
        entry => entry["message"]["blocks"]
            .as_array()?
            .iter()
            .find_map(|it| it["text"].as_str())
            .map(Into::into),
    };
    export["journal"]["entries"].as_array().unwrap().iter().filter_map(text).collect()
}
