//! Runs the client scenarios of `@modelcontextprotocol/conformance` against the real binary. It is
//! a program of its own because the suite needs Node.js 22: see `make conformance`.
//!
//! The suite starts this program again for each scenario, with a server's URL, to act as the user.
#![allow(clippy::disallowed_methods, reason = "those rules are for the product")]

#[path = "../support/mod.rs"]
pub mod support;

use std::process::ExitCode;

use serde_json::{Value, json};
use support::{Run, World, call, say};

/// It wants a schema passed on unchanged, where clyde rewrites it for the model's provider.
const NOT_APPLICABLE: &str = "json-schema-2020-12-preservation";
const MAX_SIGN_INS: usize = 3;

fn main() -> ExitCode {
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [word, url] if word == "drive" => drive(url),
        [suite] => run_scenarios(suite),
        _ => panic!("give the path of the conformance program"),
    }
}

fn run_scenarios(suite: &str) -> ExitCode {
    let world = World::plain();
    let run = |args: &[&str]| {
        Run::of(world.program(suite).env("PATH", std::env::var_os("PATH").unwrap()).args(args))
    };
    let driver = format!("{} drive", std::env::current_exe().unwrap().display());
    let listed = run(&["list", "--client"]).ok().stdout;
    let core = listed.lines().filter(|line| !line.ends_with("[extension]"));
    let scenarios = core.filter_map(|line| line.strip_prefix("  - ")?.split(' ').next());
    let (mut passed, mut failed) = (0, 0);
    for scenario in scenarios.filter(|name| *name != NOT_APPLICABLE) {
        let Run { code, stdout, stderr } =
            run(&["client", "--command", &driver, "--scenario", scenario]);
        if code == 0 {
            passed += 1;
            println!(
                "pass {scenario}: {}",
                stderr.lines().rfind(|line| line.contains("Passed:")).unwrap_or_default()
            );
        } else {
            failed += 1;
            println!("FAIL {scenario}\n{stdout}{stderr}");
        }
    }
    println!("{passed} passed, {failed} failed");
    if failed == 0 && passed > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Has the model make the scenario's calls or try each tool, takes a form's defaults, and signs in when told to.
fn drive(url: &str) -> ExitCode {
    let world = World::plain();
    let given = std::env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_default();
    let given: Value = serde_json::from_str(&given).unwrap_or_default();
    let mut oauth =
        json!({"clientMetadataUrl": "https://conformance-test.local/client-metadata.json"});
    if given["client_id"].is_string() {
        oauth = json!({"clientId": given["client_id"], "clientSecret": given["client_secret"]});
    }
    let server = json!({"type": "http", "url": url, "oauth": oauth});
    let settings = json!({"mcpServers": {"s": server}, "permissions": {"allow": ["mcp__s"]}});
    world.write("~/.clyde/settings.json", settings.to_string());
    world.model.respond_with(move |request| {
        if let Some(wanted) = given["toolCalls"].get(request.results().len()) {
            return call(
                &format!("mcp__s__{}", wanted["name"].as_str().unwrap()),
                wanted["arguments"].clone(),
            );
        }
        let mut tools = request.tool_names().into_iter().filter(|name| name.starts_with("mcp__"));
        match tools.nth(request.results().len()) {
            Some(tool) => call(&tool, json!({"a": 5, "b": 3})),
            None => say(&request.results().join("\n")),
        }
    });
    let has_form =
        std::env::var("MCP_CONFORMANCE_SCENARIO").is_ok_and(|it| it.contains("elicitation"));
    let typed = if has_form { "go\n1\n\n\n\n\n\n" } else { "go\n" };
    for _ in 0..MAX_SIGN_INS {
        let Run { stdout, stderr, .. } = Run::with_stdin(&mut world.command(""), typed);
        let said = stdout + &stderr;
        eprintln!("{said}");
        if !said.contains("needs sign-in") {
            return ExitCode::SUCCESS;
        }
        let login = Run::of(world.command("mcp login s").env("BROWSER", "curl -sL"));
        eprintln!("{}", login.stderr);
        if login.code != 0 {
            break;
        }
    }
    ExitCode::FAILURE
}
