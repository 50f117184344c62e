//! Settings, profiles and trust.

mod editing;
mod front_matter;
mod layers;
mod merging;
mod profiles;
mod released;
mod trust;

use serde_json::Value;

use crate::support::World;

const USER: &str = "~/.clyde/settings.toml";
const PROJECT: &str = ".clyde/settings.toml";
const LOCAL: &str = ".clyde/settings.local.toml";

#[track_caller]
fn explain(world: &World, arguments: &str) -> Value {
    world.run(&format!("explain --json {arguments}")).ok().json()
}

#[track_caller]
fn spec(world: &World, arguments: &str) -> Value {
    explain(world, arguments)["spec"].take()
}
