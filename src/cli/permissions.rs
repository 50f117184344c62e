//! `clyde permissions`

use std::cmp::Reverse;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::complete;
use super::flags::Flags;
use crate::config::{Paths, ResolvedSpec};
use crate::error::usage;
use crate::frontend::output;
use crate::policy::{Action, Policy, Touch, Verdict};
use crate::spec::{Rule, SessionSpec};
use crate::text;
use crate::tools::RealFilesystem;

/// Tools that change nothing and name no file.
const HARMLESS_TOOLS: &[&str] = &[
    "TodoWrite",
    "AskUserQuestion",
    "ToolSearch",
    "TaskOutput",
    "TaskStop",
    "ExitPlanMode",
    "Map",
    "Data",
];

#[derive(clap::Args)]
pub struct PermissionsArgs {
    /// Decide on a call without running it
    #[arg(value_name = "test", value_parser = ["test"], hide_possible_values = true, requires = "call")]
    test: Option<String>,

    /// The call, written like a rule: 'Bash(git push)', 'Read(.env)', 'WebFetch(https://…)'
    call: Option<String>,

    /// Test a command as if the model asked to run it outside the sandbox
    #[arg(long, requires = "call")]
    unconfined: bool,

    /// More of the call's input, as a JSON object, for rules such as Agent(model:opus)
    #[arg(long, value_name = "JSON", requires = "call", value_parser = object)]
    input: Option<Map<String, Value>>,

    /// Use this session's settings
    #[arg(long, value_name = "NAME", add = complete::sessions())]
    session: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags,
}

fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

pub async fn run(args: PermissionsArgs, paths: Paths) -> Result<()> {
    let resolution = args.flags.resolution(&paths, args.session.as_deref())?;
    let (paths, resolved) = (&resolution.paths, &resolution.resolved);
    resolved.warnings.iter().for_each(|warning| output::say(format_args!("clyde: {warning}")));
    if !resolved.untrusted.is_empty() {
        let waiting = text::count(resolved.untrusted.len(), "setting");
        output::say(format_args!("Not in force until `clyde trust`: {waiting} of this project."));
    }
    let policy = Policy::new(&resolved.spec, paths)?;
    policy.warnings().for_each(|warning| output::say(format_args!("clyde: {warning}")));
    match &args.call {
        Some(call) => test(call, &args, &policy, &resolved.spec, paths),
        None => list(&policy, resolved, paths, args.json),
    }
}

fn list(policy: &Policy, resolved: &ResolvedSpec, paths: &Paths, as_json: bool) -> Result<()> {
    let settings = &resolved.spec.settings;
    let mut rules: Vec<_> = resolved.spec.rules.iter().collect();
    rules.sort_by_key(|rule| Reverse(rule.verdict));
    let idle =
        |rule: &Rule| policy.idle_rules().find(|(idle, _)| *idle == rule).map(|(_, why)| why);
    let folders = &settings.permissions.additional_directories;
    if as_json {
        let entry = |rule: &&Rule| json!({"decision": rule.verdict, "rule": rule.text, "origin": rule.origin, "ignored": idle(rule)});
        return output::json(&json!({
            "mode": settings.permission_mode,
            "rules": rules.iter().map(entry).collect::<Vec<_>>(),
            "additionalDirectories": folders,
            "unconfined": settings.sandbox.unconfined,
        }));
    }
    let origin_of =
        |key: &str| resolved.spec.origins.get(key).map(ToString::to_string).unwrap_or_default();
    let row =
        |kind: &str, what: &str, origin: String| vec![kind.to_owned(), what.to_owned(), origin];
    let mut rows = vec![row("mode", settings.permission_mode.name(), origin_of("permissionMode"))];
    rows.extend(rules.iter().map(|rule| {
        let note = idle(rule).map(|why| format!("; ignored: {why}")).unwrap_or_default();
        row(rule.verdict.name(), &rule.text, format!("{}{note}", rule.origin))
    }));
    let unconfined = settings.sandbox.unconfined.iter();
    rows.extend(unconfined.map(|rule| row("unconfined", rule, origin_of("sandbox.unconfined"))));
    let origin = || origin_of("permissions.additionalDirectories");
    rows.extend(folders.iter().map(|folder| row("folder", &paths.shown(folder), origin())));
    output::show(text::table(&[], rows))
}

fn test(
    call: &str,
    args: &PermissionsArgs,
    policy: &Policy,
    spec: &SessionSpec,
    paths: &Paths,
) -> Result<()> {
    let (tool, mut input, touches) = parse_call(call.trim(), args.unconfined, paths)?;
    input.extend(args.input.clone().unwrap_or_default());
    let action = Action { tool, input: &Value::Object(input), touches: touches.as_slice() };
    let mode = spec.settings.permission_mode;
    let decision = policy.decide(mode, action, &RealFilesystem);
    let always = [decision.grant.rules, decision.grant.unconfined_rules.clone()];
    if args.json {
        return output::json(&json!({
            "decision": decision.verdict,
            "reason": decision.reason,
            "rule": decision.rule.as_ref().map(|rule| &rule.text),
            "origin": decision.rule.as_ref().map(|rule| &rule.origin),
            "mode": mode,
            "readOnly": decision.read_only,
            "always": always[0],
            "alwaysUnconfined": always[1],
        }));
    }
    output::show(format_args!("{}: {}", decision.verdict.name(), decision.reason))?;
    for (key, rules) in ["permissions.allow", "sandbox.unconfined"].iter().zip(&always) {
        if decision.verdict == Verdict::Ask && !rules.is_empty() {
            output::show(format_args!("\"Always\" would add to {key}: {}", rules.join(", ")))?;
        }
    }
    Ok(())
}

/// The tool, its input and what it would touch.
fn parse_call<'a>(
    call: &'a str,
    unconfined: bool,
    paths: &Paths,
) -> Result<(&'a str, Map<String, Value>, Option<Touch>)> {
    let malformed = || {
        let call = text::one_line(call, 80);
        usage(format!("{call} is not a call; write Tool(argument), as in 'Bash(git push)'"))
    };
    let (tool, argument) = match call.split_once('(') {
        Some((tool, rest)) => (tool.trim(), rest.strip_suffix(')').ok_or_else(malformed)?),
        None => (call, ""),
    };
    if tool.is_empty() || tool.contains(char::is_whitespace) {
        return Err(malformed());
    }
    let path = paths.absolute(argument.as_ref(), &paths.cwd);
    let (field, touch) = match tool.to_ascii_lowercase().as_str() {
        "bash" | "webfetch" if argument.is_empty() => return Err(malformed()),
        "bash" => {
            let cwd = paths.cwd.clone();
            ("command", Some(Touch::Shell { command: argument.into(), cwd, unconfined }))
        }
        "read" => ("file_path", Some(Touch::Read(path))),
        "grep" | "glob" => ("path", Some(Touch::Search(path))),
        "edit" | "write" | "multiedit" | "notebookedit" => ("file_path", Some(Touch::Write(path))),
        "webfetch" => {
            let scheme = if argument.contains("://") { "" } else { "https://" };
            let rest = argument.strip_prefix("domain:").unwrap_or(argument);
            ("url", Some(Touch::Fetch(format!("{scheme}{rest}"))))
        }
        "agent" | "task" => ("subagent_type", None),
        "skill" => ("skill", None),
        _ => ("name", (!HARMLESS_TOOLS.contains(&tool)).then_some(Touch::Effect)),
    };
    let mut input = Map::new();
    input.extend((!argument.is_empty()).then(|| (field.to_owned(), argument.into())));
    input.extend(unconfined.then(|| ("dangerouslyDisableSandbox".to_owned(), true.into())));
    Ok((tool, input, touch))
}
