//! `@modelcontextprotocol/server-everything`, over each transport.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::{list, results, set_servers, world_with};
use crate::support::{CLYDE, World, say, wait_until};

fn command(transport: &str) -> (String, [String; 2]) {
    let package = "../../mcp-reference/node_modules/@modelcontextprotocol/server-everything";
    let script =
        clyde::internals::files::resolve(&Path::new(CLYDE).join(package).join("dist/index.js"));
    assert!(script.exists(), "{} is missing; `make test` installs it", script.display());
    let node = which::which("node").expect("Node.js");
    (node.display().to_string(), [script.display().to_string(), transport.into()])
}

struct Listening(Child, u16);

impl Listening {
    fn start(world: &World, transport: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (node, args) = command(transport);
        let mut command = world.program(&node);
        command
            .args(args)
            .env("PORT", port.to_string())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let server = Self(command.spawn().unwrap(), port);
        wait_until("the reference server", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.1)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn exercise(world: &World, entry: Value) {
    set_servers(world, json!({"ref": entry}));
    let reports = list(world);
    assert_eq!(reports[0]["state"], "connected", "{reports}");
    let uri = "demo://resource/dynamic/text/1";
    let results = results(
        world,
        [
            ("mcp__ref__get-sum", json!({"a": 2, "b": 40})),
            ("ListMcpResources", json!({})),
            ("ReadMcpResource", json!({"server": "ref", "uri": uri})),
            ("mcp__ref__trigger-long-running-operation", json!({"duration": 0.02, "steps": 2})),
            ("mcp__ref__get-tiny-image", json!({})),
        ],
    );
    let expected = ["42", "demo://resource/dynamic/text/{", "Resource 1", "completed", "image"];
    for (result, expected) in results.iter().zip(expected) {
        assert!(result.contains(expected), "no {expected:?} in {result}");
    }
    assert_eq!(world.model.last_request().images().len(), 1);

    let typed = ["/mcp__ref__args-prompt", "/mcp__ref__args-prompt 'San Jose' New Mexico", "/help"];
    world
        .converse("", &typed, [say("1")])
        .ok()
        .says("city is missing")
        .prints("/mcp__ref__args-prompt CITY [state]");
    assert!(world.model.last_request().text().contains("San Jose, New Mexico"));
}

#[test]
fn over_stdio() {
    let (node, args) = command("stdio");
    exercise(&World::plain(), json!({"command": node, "args": args}));
}

#[test]
fn over_streamable_http() {
    let world = World::plain();
    let server = Listening::start(&world, "streamableHttp");
    exercise(&world, json!({"type": "http", "url": server.url("mcp")}));
}

#[test]
fn over_sse_which_a_bare_url_falls_back_to() {
    let world = World::plain();
    let server = Listening::start(&world, "sse");
    exercise(&world, json!({"type": "sse", "url": server.url("sse")}));
    set_servers(
        &world,
        json!({"bare": {"url": server.url("sse")}, "http": {"httpUrl": server.url("sse")}}),
    );
    let reports = list(&world);
    assert_eq!([&reports[0]["state"], &reports[1]["state"]], ["connected", "failed"]);
}

#[test]
fn a_local_server_gets_its_variables_and_no_provider_key() {
    let (node, args) = command("${MODE:-stdio}");
    let env = json!({"OWN": "${LANG} ${NOT_SET:-fallback} ${1}"});
    let world = world_with(json!({"ref": {"command": node, "args": args, "env": env}}));
    list(&world);
    let env = results(&world, [("mcp__ref__get-env", json!({}))]).remove(0);
    assert!(env.contains("C.UTF-8 fallback ${1}") && !env.contains("ANTHROPIC_API_KEY"), "{env}");
}
