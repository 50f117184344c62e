//! One declaration for many items.

mod kubernetes;
mod local;

use serde_json::{Value, json};

use crate::support::{Reply, Request, Run, World, call, say};

/// With these settings, a request of 1,000 tokens costs a dollar.
const PRICED: &str =
    "model = 'anthropic:m'\nmodels.'anthropic:m' = { inputPrice = 1000.0, outputPrice = 0.0 }";

/// The model runs what follows `run:` in the newest message, once, and then says so.
fn obey(request: &Request) -> Reply {
    let newest = request.body["messages"].as_array().unwrap().last().unwrap();
    let texts = newest["content"].as_array().unwrap().iter().filter_map(|it| it["text"].as_str());
    match texts.rev().find_map(|text| text.rsplit_once("run: ")) {
        Some((_, "refuse")) => Reply::http_error(400, "no thank you"),
        Some((_, script)) => call("Bash", json!({"command": script})),
        None => say("Finished."),
    }
}

fn declare(world: &World, settings: &str) {
    let settings = format!("permissionMode = 'bypassPermissions'\n{settings}");
    world.write("~/.clyde/settings.toml", settings);
    world.model.respond_with(obey);
}

fn declaring(settings: &str) -> World {
    let world = World::new();
    declare(&world, settings);
    world
}

#[track_caller]
fn column(run: &Run, key: &str) -> Value {
    run.json().as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

/// The first `cells` words of each line.
fn rows(table: &str, cells: usize) -> Vec<String> {
    let row = |line: &str| Vec::from_iter(line.split_whitespace().take(cells)).join(" ");
    table.lines().map(row).collect()
}
