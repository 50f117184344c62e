//! Listing, reading, finding, moving and deleting sessions, through the binary.

mod completion;
mod deletion;
mod export;
mod foreign;
mod looking;
mod search;

use clyde::internals::store::{Entry, Store};

use crate::store::new;
use crate::support::{Run, World};

fn store(world: &World) -> Store {
    Store::open(&world.path("~/.clyde")).unwrap()
}

/// Adds a session without running it.
fn stock(world: &World, name: &str, entries: Vec<Entry>) {
    store(world).create(new(&world.project, name)).unwrap().append(entries).unwrap();
}

/// Of the sessions that a command printed as JSON.
#[track_caller]
fn names(run: Run) -> Vec<String> {
    let sessions = run.ok().json();
    sessions.as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap().into()).collect()
}
