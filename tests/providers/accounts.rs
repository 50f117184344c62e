//! Keys: where they come from, where they are kept, and where they are never sent.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::terminal::{ENTER, Terminal};
use crate::support::{CLYDE, Model, say, wait_until};

const GOOD: &str = "a-good-key-0123456789";

fn guarded_world() -> World {
    let world = World::plain();
    world.model.require_key(GOOD);
    world.model.serve("/v1/models", Reply::json(json!({"data": [{"id": "claude-new"}]})));
    world
}

fn log_in(world: &World, arguments: &str, key: &str) -> Run {
    Run::with_stdin(&mut keyless(world, &format!("login {arguments}"), &[]), key)
}

#[test]
fn a_key_is_checked_stored_for_its_owner_alone_used_and_forgotten() {
    let world = guarded_world();
    log_in(&world, "anthropic", "a-wrong-key\n").exits(1).says("not stored").says("refused");
    log_in(&world, "anthropic", "").exits(2).says("no key was given");
    log_in(&world, "anthropic", "two words").exits(2).says("not an API key");
    log_in(&world, "anthropic", &"k".repeat(16_385)).exits(2).says("16 KiB");
    log_in(&world, "", GOOD).exits(2).says("name the provider");
    assert!(!world.path("~/.clyde/credentials.json").exists());

    log_in(&world, "Anthropic", &format!("\u{feff} {GOOD}\r\n")).ok();
    world.model.script([say("Hello.")]);
    Run::of(&mut keyless(&world, "start a -p hi", &[])).ok().prints("Hello.");
    let file = world.path("~/.clyde/credentials.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(world.files_holding(GOOD), [file]);

    world.run("logout antropic").exits(2).says("did you mean anthropic?");
    world.run("logout anthropic").ok().says("still has a key from ANTHROPIC_API_KEY");
    assert!(world.files_holding(GOOD).is_empty());
    Run::of(&mut keyless(&world, "start b -p hi", &[]))
        .says("clyde login")
        .says("clyde models local");
}

#[test]
fn a_damaged_key_file_is_named_and_never_overwritten() {
    let world = guarded_world();
    let damaged = r#"{"anthropic": "sk-secret-in-the-wrong-place""#;
    world.write("~/.clyde/credentials.json", damaged);
    let run =
        log_in(&world, "anthropic --no-check", GOOD).exits(2).says("credentials.json is damaged");
    assert!(!run.stderr.contains("sk-secret"));
    assert_eq!(world.read("~/.clyde/credentials.json"), damaged);
}

#[test]
fn a_key_goes_only_to_the_address_that_it_is_for() {
    let (world, elsewhere) = (guarded_world(), Model::start());
    log_in(&world, "anthropic", GOOD).ok();
    let moved = [("ANTHROPIC_BASE_URL", &*elsewhere.url())];
    Run::of(&mut keyless(&world, "start a -p hi", &moved)).exits(2).says("is not sent to");

    let target = format!("{}/v1/messages", elsewhere.url());
    world.model.script([Reply::http_error(307, "").header("location", &target)]);
    Run::of(&mut keyless(&world, "start a -p hi", &[])).exits(1).says("redirects");

    let gateway = json!({"protocol": "anthropic", "baseUrl": elsewhere.url()});
    world.write(".clyde/settings.json", json!({"providers": {"anthropic": gateway}}).to_string());
    world.model.script([say("Here.")]);
    Run::of(&mut keyless(&world, "start b -p hi", &[])).ok().prints("Here.");
    assert_eq!(elsewhere.connections(), 0);

    configure(&world, &json!({"providers": {"gateway": gateway}}));
    elsewhere.script([say("Hi.")]);
    world.run("start c --model gateway:sonnet -p hi").ok();
    let request = elsewhere.last_request();
    assert_eq!((request.key(), request.model().as_str()), (None, "claude-sonnet-5-6"));
}

#[test]
fn each_protocol_sends_the_key_in_its_own_header_with_the_headers_of_the_settings() {
    let world = world_with(json!({"apiKeyEnv": "GATEWAY_KEY", "headers": {"X-Team": "tools"}}));
    let bearer = ("authorization", "Bearer k");
    let headers = [("x-api-key", "k"), bearer, bearer, ("x-goog-api-key", "k"), bearer];
    for (protocol, (name, value)) in Protocol::ALL.into_iter().zip(headers) {
        world.model.script([say("Hi.")]);
        let line = format!("incognito --model {}:m -p hi", name_of(protocol));
        Run::of(&mut keyless(&world, &line, &[("GATEWAY_KEY", "k\n")])).ok();
        let sent = world.model.last_request().headers;
        assert_eq!([&sent[name], &sent["x-team"]], [value, "tools"]);
    }
    world.model.script([say("Hi.")]);
    Run::of(&mut keyless(&world, "incognito -p hi", &[("ANTHROPIC_AUTH_TOKEN", "k")])).ok();
    assert_eq!(world.model.last_request().headers["authorization"], "Bearer k");
}

#[test]
fn a_key_from_a_command_is_fetched_again_when_it_is_refused() {
    let world = world_with(
        json!({"apiKeyCommand": "echo >> ~/runs; echo key-$(wc -l < ~/runs | tr -d ' ')"}),
    );
    let expired = || Reply::http_error(401, "expired");
    world
        .chat(
            "start a --model test-chat:m -p hi",
            [read_notes(), read_notes(), expired(), say("Done.")],
        )
        .ok();
    let keys: Vec<_> =
        world.model.requests().iter().map(|request| request.key().unwrap()).collect();
    assert_eq!(keys, ["key-1", "key-1", "key-1", "key-2"]);

    world
        .chat("resume a -p hi", [expired(), expired(), say("Never.")])
        .exits(1)
        .says("from apiKeyCommand");
    configure(
        &world,
        &settings(&world, json!({"apiKeyCommand": "echo vault is locked >&2; exit 1"})),
    );
    world.run("resume a -p hi").exits(1).says("apiKeyCommand failed: vault is locked");
    configure(&world, &settings(&world, json!({"apiKeyCommand": "yes"})));
    world.run("resume a -p hi").exits(1).says("apiKeyCommand printed over 1");
}

#[test]
fn a_first_run_asks_for_a_key_without_showing_it_and_goes_on_into_the_session() {
    let world = guarded_world();
    world.model.script([say("Hello there.")]);
    let mut command = world.terminal_command(CLYDE, "start a");
    command.env_remove("ANTHROPIC_API_KEY");
    let mut terminal = Terminal::start(command, 100, 30);
    terminal
        .wait_for("Run a model on this machine")
        .press(ENTER)
        .wait_for("openrouter")
        .press(ENTER);
    terminal.wait_for("API key for anthropic");
    wait_until("echo to be off", || !terminal.echoes());
    terminal.press(GOOD).press(ENTER).wait_for("Stored the key");
    terminal.send("hi").wait_for("Hello there.");
    assert!(!terminal.raw().contains(GOOD));
}

#[test]
fn a_proxy_is_used_for_every_address_but_this_machines() {
    let (world, proxy) = (World::plain(), Model::start());
    let url = proxy.url();
    proxy.script([say("Through the proxy.")]);
    let far = [("HTTP_PROXY", url.as_str()), ("ANTHROPIC_BASE_URL", "http://model.invalid")];
    Run::of(world.command("incognito -p hi").envs(far)).ok().prints("Through the proxy.");
    assert_eq!(proxy.last_request().path, "http://model.invalid/v1/messages");

    world.model.script([say("Direct.")]);
    Run::of(world.command("incognito -p hi").env("HTTP_PROXY", &url)).ok().prints("Direct.");
}
