//! A spec as Claude Code's flags and settings.

use serde_json::{Map, Value, json};

use super::state::ClaudeAnswers;
use crate::engines::relay;
use crate::engines::translation::{AgentLaunch, LaunchPlan};
use crate::spec::{Effort, HookPoint, Mode, Rule, SessionSpec, tree};
use crate::text;

const EVENTS: [HookPoint; 12] = {
    use HookPoint::*;
    [
        SessionStart,
        UserPromptSubmit,
        PreToolUse,
        PermissionRequest,
        PostToolUse,
        PostToolUseFailure,
        Stop,
        StopFailure,
        SubagentStop,
        Interrupt,
        PreCompact,
        PostModelSwitch,
    ]
};
const WITHOUT_HOOKS: [&str; 2] = ["--bare", "--safe-mode"];

pub fn translate(plan: &LaunchPlan<'_>) -> AgentLaunch {
    let (settings, mut launch) = (plan.settings(), AgentLaunch::new(plan, &EVENTS));
    let own_settings = pass_on_arguments(plan, &mut launch);
    let extra = std::mem::take(&mut launch.args);
    match &plan.transcript {
        Some(file) => launch.flag("--resume", file.to_string_lossy()),
        None => launch.flag("--session-id", &plan.transcript_id),
    }
    launch.flag("--name", &plan.name);
    if let Some(model) = launch.model(plan, own_name) {
        launch.flag("--model", model);
    }
    if let Some(model) = settings.fallback_models.iter().find_map(|name| own_name(name)) {
        launch.flag("--fallback-model", model);
    }
    if let Some(effort) = plan.effort.filter(|effort| *effort != Effort::Off) {
        launch.flag("--effort", json!(effort).as_str().unwrap_or_default());
    }
    if let Some(mode) = plan.chosen_mode() {
        let name = match mode {
            Mode::Default => "manual",
            Mode::AllIn => "auto",
            mode => mode.name(),
        };
        launch.flag("--permission-mode", name);
        // The user can then go back to the mode that they have tightened.
        if settings.permission_mode == Mode::BypassPermissions && mode != Mode::BypassPermissions {
            launch.args.push("--allow-dangerously-skip-permissions".into());
        }
    }
    for (flag, folders) in [
        ("--add-dir", &settings.permissions.additional_directories),
        ("--plugin-dir", &settings.plugin_dirs),
    ] {
        launch.args.extend(folders.iter().map(|folder| format!("{flag}={}", folder.display())));
    }
    let prompts = [
        ("system-prompt", settings.replace_system_prompt.clone()),
        ("append-system-prompt", plan.instructions()),
    ];
    for (name, prompt) in prompts {
        if let Some(prompt) = prompt {
            let file = launch.file(plan, &format!("{name}.md"), prompt);
            launch.flag(&format!("--{name}-file"), file);
        }
    }
    // Otherwise a resumed session keeps the prompt that it began with.
    launch.flag("--system-prompt-snapshot", "off");
    let mut servers = Map::new();
    for (name, server) in launch.servers(plan) {
        let mut entry = json!(server);
        entry.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        servers.insert(name, entry);
    }
    if !servers.is_empty() {
        let file = launch.file(plan, "mcp.json", json!({"mcpServers": servers}).to_string());
        launch.args.push(format!("--mcp-config={file}"));
    }
    let checkout = withhold_checkout(plan, &mut launch);
    let all = claude_settings(plan, checkout, own_settings);
    let file = launch.file(plan, "settings.json", all.to_string());
    launch.flag("--settings", file);
    if plan.has_screen {
        launch.go_without(plan, &["outputSchema"]);
    } else {
        let protocol =
            ["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"];
        launch.args.extend(protocol.map(String::from));
        launch.args.extend(settings.max_turns.map(|limit| format!("--max-turns={limit}")));
        launch.args.extend(settings.max_cost.map(|limit| format!("--max-budget-usd={limit}")));
        launch.args.extend(settings.output_schema.iter().map(|it| format!("--json-schema={it}")));
    }
    launch.args.extend(extra);
    launch
}

pub fn aside(plan: &LaunchPlan<'_>) -> Vec<String> {
    let fixed = [
        "-p",
        "--output-format=json",
        "--no-session-persistence",
        // Some gateways refuse an empty list of tools, and this one has nothing to act on.
        "--tools=TaskStop",
        "--strict-mcp-config",
        r#"--settings={"disableAllHooks":true}"#,
    ];
    let model = plan.model.as_deref().and_then(own_name);
    let args = fixed.into_iter().map(String::from).chain(model.map(|it| format!("--model={it}")));
    args.chain(plan.program.args.iter().cloned()).collect()
}

pub fn own_name(model: &str) -> Option<&str> {
    match model.split_once(':') {
        Some(("anthropic", id)) => Some(id),
        _ if model.contains("anthropic.") || model.starts_with("arn:") => Some(model),
        Some(_) => None,
        None => Some(model).filter(|name| !name.starts_with("gpt-")),
    }
}

/// Returns what a `--settings` among them holds, since the last one would replace clyde's.
fn pass_on_arguments(plan: &LaunchPlan<'_>, launch: &mut AgentLaunch) -> Value {
    let (mut given, mut own_settings) = (plan.extra_args(), tree::empty());
    while let Some(arg) = given.next() {
        if WITHOUT_HOOKS.contains(&arg.as_str()) {
            launch.unkept_guards.push(format!("clyde's rules and checkpoints under {arg}"));
        }
        let value = match arg.as_str() {
            "--settings" => given.next().map(String::as_str),
            _ => arg.strip_prefix("--settings="),
        };
        let Some(value) = value else {
            launch.args.push(arg.clone());
            continue;
        };
        let written = text::read(&plan.paths.cwd.join(value)).unwrap_or_else(|_| value.into());
        match serde_json::from_str(&written) {
            Ok(table @ Value::Object(_)) => own_settings = table,
            _ => launch.unkept_guards.push(format!("--settings {value}, which is no JSON object")),
        }
    }
    own_settings
}

/// Without its interface, Claude Code would run a checkout's hooks and servers unasked. Returns the
/// guards of a checkout whose settings are left out.
fn withhold_checkout<'a>(
    plan: &LaunchPlan<'a>,
    launch: &mut AgentLaunch,
) -> Option<&'a SessionSpec> {
    let checkout = plan.spec.untrusted_checkout.as_deref().filter(|_| !plan.has_screen)?;
    if ClaudeAnswers::read(plan).trusts_project(plan) {
        return None;
    }
    launch.args.push("--setting-sources=user".into());
    // The project's instructions need no trust, and this is the only way left to load them.
    launch.args.push(format!("--add-dir={}", plan.paths.cwd.display()));
    launch.env.insert("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD".into(), "1".into());
    let file = plan.paths.shown(&checkout.file);
    let review = if checkout.can_be_reviewed {
        "Run `clyde trust`"
    } else {
        "Trust the folder in Claude Code"
    };
    launch.warnings.push(format!(
        "Claude Code goes without this project's settings, servers and skills, since you have not \
         trusted {file}. {review}, or pass --trust-project"
    ));
    if checkout.guards.hooks.iter().any(|hook| hook.event == HookPoint::PreToolUse) {
        launch.unkept_guards.push(format!("a PreToolUse hook until you trust all of {file}"));
    }
    Some(&checkout.guards)
}

fn claude_settings(plan: &LaunchPlan<'_>, checkout: Option<&SessionSpec>, mut all: Value) -> Value {
    let settings = plan.settings();
    let mut add = |key: &str, item: Value| {
        let earlier = tree::items(tree::get(&all, key).unwrap_or(&Value::Null)).to_vec();
        tree::put(&mut all, key, earlier.into_iter().chain([item]).collect());
    };
    let rules = plan.spec.rules.iter().chain(checkout.into_iter().flat_map(|it| &it.rules));
    for rule in rules.filter(|rule| !rule.text.starts_with("Network")) {
        add(&format!("permissions.{}", rule.verdict.name()), anchored(rule).into());
    }
    for event in EVENTS {
        let is_guard = event == HookPoint::PreToolUse;
        let mut hook = json!({"type": "command", "command": relay::command(is_guard), "timeout": relay::TIMEOUT_SECONDS});
        if is_guard {
            hook["onFailure"] = "block".into();
        }
        add(&format!("hooks.{event:?}"), json!({"hooks": [hook]}));
    }
    settings
        .sandbox
        .writable
        .iter()
        .for_each(|it| add("sandbox.filesystem.allowWrite", it.to_string_lossy().into()));
    // A project could otherwise silence clyde.
    all["disableAllHooks"] = false.into();
    let mut set = |key: &str, value: Value| tree::put(&mut all, key, value);
    let wants_sandbox = |it: &SessionSpec| {
        it.origins.contains_key("sandbox.enabled") && it.settings.sandbox.enabled
    };
    if let Some(is_on) =
        plan.chosen_sandbox().or(checkout.is_some_and(wants_sandbox).then_some(true))
    {
        set("sandbox.enabled", is_on.into());
        set("sandbox.failIfUnavailable", is_on.into());
        // An allow rule or a mode that never asks would let any command out.
        set("sandbox.allowUnsandboxedCommands", (!is_on).into());
    }
    if !settings.sandbox.network {
        set("sandbox.allowUnsandboxedCommands", false.into());
        set("sandbox.network.deniedDomains", json!(["*"]));
    }
    let mut specs = checkout.into_iter().chain([plan.spec]);
    if specs.any(|it| it.settings.permissions.disable_bypass_permissions_mode) {
        set("permissions.disableBypassPermissionsMode", "disable".into());
    }
    if plan.effort == Some(Effort::Off) {
        set("alwaysThinkingEnabled", false.into());
    }
    // Its own settings would beat the environment.
    for (name, value) in &settings.env {
        tree::insert(
            &mut all,
            &["env", name],
            plan.program.env.get(name).unwrap_or(value).as_str().into(),
        );
    }
    all
}

/// In a file of flags, `/x` would start at that file, so it becomes an absolute path.
fn anchored(rule: &Rule) -> String {
    if let Some(tool) = rule.text.strip_prefix("Tool(").and_then(|it| it.strip_suffix(')')) {
        return tool.into();
    }
    match rule.text.split_once("(/") {
        Some((tool @ ("Read" | "Edit" | "Write"), rest)) if !rest.starts_with('/') => {
            format!("{tool}(/{}/{rest}", rule.anchor.display())
        }
        _ => rule.text.clone(),
    }
}
