//! A spec as Codex's flags.

use std::fmt::Write;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::engines::relay;
use crate::engines::translation::{AgentLaunch, LaunchPlan};
use crate::engines::vendor::AgentChoices;
use crate::spec::{Effort, HookPoint, McpServer, Mode, tree};

/// Each with the name under which Codex knows whether it is trusted.
const EVENTS: [(HookPoint, &str); 8] = [
    (HookPoint::SessionStart, "session_start"),
    (HookPoint::UserPromptSubmit, "user_prompt_submit"),
    (HookPoint::PreToolUse, "pre_tool_use"),
    (HookPoint::PermissionRequest, "permission_request"),
    (HookPoint::PostToolUse, "post_tool_use"),
    (HookPoint::Stop, "stop"),
    (HookPoint::Interrupt, "interrupt"),
    (HookPoint::PreCompact, "pre_compact"),
];
const TERMINALS: &str = "unified_exec_tty";
pub const GUARD_KEY: &str = "/<session-flags>/config.toml:pre_tool_use:0:0";

pub fn translate(plan: &LaunchPlan<'_>) -> AgentLaunch {
    let (settings, mut launch) = (plan.settings(), AgentLaunch::new(plan, &EVENTS.map(|it| it.0)));
    launch.go_without(plan, &["pluginDirs", "fallbackModels"]);
    let mut config = Vec::<(String, Value)>::new();
    let mut set = |key: &str, value: Value| config.push((key.into(), value));
    launch.model(plan, own_name).into_iter().for_each(|model| set("model", model.into()));
    effort(plan).into_iter().for_each(|effort| set("model_reasoning_effort", effort));
    let (approval, sandbox) = confinement(plan);
    if plan.chosen_sandbox() == Some(false) && sandbox == Some("read-only") {
        launch.go_without(plan, &["sandbox.enabled"]);
    }
    approval.into_iter().for_each(|it| set("approval_policy", it.into()));
    sandbox.into_iter().for_each(|it| set("sandbox_mode", it.into()));
    if plan.is_set("sandbox.network") {
        set("sandbox_workspace_write.network_access", settings.sandbox.network.into());
    }
    let folders =
        settings.permissions.additional_directories.iter().chain(&settings.sandbox.writable);
    let folders = Vec::from_iter(folders.map(|folder| folder.to_string_lossy()));
    if !folders.is_empty() {
        set("sandbox_workspace_write.writable_roots", json!(folders));
    }
    plan.instructions().into_iter().for_each(|text| set("developer_instructions", text.into()));
    if let Some(prompt) = settings.replace_system_prompt.clone() {
        set("model_instructions_file", launch.file(plan, "instructions.md", prompt).into());
    }
    let mut servers = Map::new();
    for (name, server) in launch.servers(plan) {
        match server.transport.as_deref() {
            Some("sse") => {
                launch.unsupported.push(format!("the MCP server {name}, which speaks SSE"))
            }
            _ => drop(servers.insert(name, server_entry(server, &mut launch))),
        }
    }
    if !servers.is_empty() {
        set("mcp_servers", servers.into());
    }
    set("features.hooks", true.into());
    set("hooks", hooks());
    // No hook reports what it types into a command, and without a terminal it can type nothing.
    if let Some(guard) = plan.call_guards().first() {
        set(&format!("features.{TERMINALS}"), false.into());
        if plan.extra_args().any(|arg| arg.contains(TERMINALS)) {
            launch.unkept_guards.push(format!("{guard} with {TERMINALS} among its arguments"));
        }
    }
    if plan.has_screen {
        launch.go_without(plan, &["outputSchema"]);
        // The shared daemon's hooks would not have this session's variables.
        launch.args.extend(["resume", &plan.transcript_id, "--no-daemon"].map(String::from));
        launch.flag("-C", plan.paths.cwd.to_string_lossy());
    }
    config.iter().for_each(|(key, value)| launch.flag("-c", format!("{key}={}", toml_of(value))));
    launch.args.extend(plan.extra_args().cloned());
    launch.args.extend((!plan.has_screen).then(|| "app-server".into()));
    launch
}

fn effort(plan: &LaunchPlan<'_>) -> Option<Value> {
    plan.effort.map(|effort| match effort {
        Effort::Off => "none".into(),
        effort => json!(effort.min(Effort::Xhigh)),
    })
}

fn of_mode(mode: Mode) -> (&'static str, &'static str) {
    match mode {
        Mode::Plan => ("never", "read-only"),
        Mode::Default | Mode::DontAsk => ("on-request", "read-only"),
        Mode::AcceptEdits | Mode::AllIn => ("on-request", "workspace-write"),
        Mode::BypassPermissions => ("never", "workspace-write"),
    }
}

/// How a thread's settings differ from those of its launch.
pub fn choices(thread: &Value, plan: &LaunchPlan<'_>) -> AgentChoices {
    let files = &thread["permission_profile"]["file_system"];
    let only_reads = files["type"] == "restricted"
        && tree::items(&files["entries"]).iter().all(|it| it["access"] != "write");
    let mode = match (thread["approval_policy"] == "never", only_reads) {
        (true, true) => Mode::Plan,
        (false, true) => Mode::Default,
        (false, false) => Mode::AcceptEdits,
        (true, false) => Mode::BypassPermissions,
    };
    let is_new = |key: &str, given: Option<Value>| given.is_some_and(|it| it != thread[key]);
    let given_model = plan.model.as_deref().and_then(own_name).map(Value::from);
    AgentChoices {
        mode: plan.chosen_mode().filter(|it| of_mode(*it) != of_mode(mode)).and(Some(mode)),
        model: thread["model"].as_str().filter(|_| is_new("model", given_model)).map(Into::into),
        effort: serde_json::from_value(thread["reasoning_effort"].clone())
            .ok()
            .filter(|_| is_new("reasoning_effort", effort(plan))),
    }
}

/// Its approval policy and its sandbox, as far as a layer has chosen them.
pub fn confinement(plan: &LaunchPlan<'_>) -> (Option<&'static str>, Option<&'static str>) {
    let (approval, sandbox) = plan.chosen_mode().map(of_mode).unzip();
    let sandbox = match plan.chosen_sandbox() {
        // A read-only sandbox is all that makes it ask, or keeps it to reading.
        Some(false) if sandbox != Some("read-only") => Some("danger-full-access"),
        Some(true) => sandbox.or(Some("workspace-write")),
        _ => sandbox,
    };
    (approval, sandbox)
}

/// Its hooks have no session to reach there, so they deny any call.
pub fn aside(plan: &LaunchPlan<'_>) -> Vec<String> {
    let model = plan.model.as_deref().and_then(own_name);
    let config = [("features.hooks", true.into()), ("hooks", hooks())].into_iter();
    let config = config.chain(model.map(|model| ("model", model.into())));
    let config =
        config.flat_map(|(key, value)| ["-c".into(), format!("{key}={}", toml_of(&value))]);
    let run =
        ["exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only", "-"];
    config.chain(plan.extra_args().cloned()).chain(run.map(String::from)).collect()
}

fn own_name(model: &str) -> Option<&str> {
    match model.split_once(':') {
        Some(("openai" | "chatgpt", id)) => Some(id),
        Some(_) => None,
        None => Some(model).filter(|it| {
            !["claude", "haiku", "sonnet", "opus"].iter().any(|other| it.starts_with(other))
        }),
    }
}

/// Values that may be secret go through variables, since anyone can read a command line.
fn server_entry(server: McpServer, launch: &mut AgentLaunch) -> Value {
    let McpServer { command, args, env, cwd, url, headers, timeout, .. } = server;
    let mut entry = json!({"url": url, "tool_timeout_sec": timeout.map(|it| it.div_ceil(1000))});
    for (header, value) in headers {
        let variable = format!("MCP_SECRET_{}", launch.env.len());
        entry["env_http_headers"][header] = variable.as_str().into();
        launch.env.insert(variable, value);
    }
    if let Some(command) = command {
        // A shell gives each value its real name, which two servers may share.
        let (mut script, mut variables) = (String::from("exec env"), Vec::new());
        for (name, value) in env {
            let variable = variables.push_mut(format!("MCP_SECRET_{}", launch.env.len()));
            let _ =
                write!(script, " {}=\"${variable}\"", shlex::try_quote(&name).unwrap_or_default());
            launch.env.insert(variable.clone(), value);
        }
        let wrapper = ["sh".into(), "-c".into(), script + " \"$@\"", "sh".into()];
        let wrapper = wrapper.into_iter().filter(|_| !variables.is_empty());
        let words = Vec::from_iter(wrapper.chain([command]).chain(args));
        (entry["command"], entry["args"]) = (json!(words[0]), json!(words[1..]));
        (entry["env_vars"], entry["cwd"]) =
            (json!(variables), json!(cwd.map(|it| it.display().to_string())));
    }
    entry
}

/// Codex runs only hooks that are trusted. These are, by their digests, for this launch alone.
fn hooks() -> Value {
    let mut all = json!({});
    for (event, key) in EVENTS {
        let command = relay::command(event == HookPoint::PreToolUse);
        let timeout = if event == HookPoint::Interrupt { 3 } else { relay::TIMEOUT_SECONDS };
        // The digest is of this text, with its keys in this order.
        let hook =
            json!({"async": false, "command": command, "timeout": timeout, "type": "command"});
        let identity = json!({"event_name": key, "hooks": [hook]}).to_string();
        let digest = ring::digest::digest(&ring::digest::SHA256, identity.as_bytes());
        let digest = crate::text::hex(digest.as_ref());
        all[format!("{event:?}")] = json!([{"hooks": [hook]}]);
        all["state"][GUARD_KEY.replace("pre_tool_use", key)] =
            json!({"trusted_hash": format!("sha256:{digest}")});
    }
    all
}

/// On one line. TOML has no null, so such a field is left out.
fn toml_of(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(toml_of)).join(",")),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(_, value)| !value.is_null());
            let fields = fields.map(|(key, value)| format!("{}={}", json!(key), toml_of(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        other => other.to_string().replace('\x7f', "\\u007f"),
    }
}

/// Its terminal locks a conversation that names another provider than the one that it is set to.
pub fn model_provider(plan: &LaunchPlan<'_>, home: &Path) -> String {
    let args = Vec::from_iter(plan.extra_args());
    let given = args.iter().rev().find_map(|arg| Some(arg.split_once("model_provider=")?.1));
    let profile = args.windows(2).find(|pair| ["-p", "--profile"].contains(&pair[0].as_str()));
    let profile = profile.map(|pair| home.join(format!("{}.config.toml", pair[1])));
    let mut files =
        profile.into_iter().chain([home.join("config.toml"), "/etc/codex/config.toml".into()]);
    let in_file = |file: std::path::PathBuf| {
        let config: toml::Table = crate::text::read(&file).ok()?.parse().ok()?;
        config.get("model_provider")?.as_str().map(String::from)
    };
    let given = given.map(|name| name.trim_matches(['"', '\'']).into());
    given.or_else(|| files.find_map(in_file)).unwrap_or_else(|| "openai".into())
}
