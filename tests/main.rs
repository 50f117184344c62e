//! Every test, in one binary. Most drive the real `clyde` against a scripted model.
#![allow(clippy::disallowed_methods, reason = "those rules are for the product")]

mod agent;
mod archive;
mod branches;
mod checks;
mod choosing;
mod claude_code;
mod config;
mod data;
mod editors;
mod engines;
mod families;
mod front_ends;
mod hooks;
mod hosts;
mod landing;
mod layers;
mod maintenance;
mod manual;
mod map;
mod mcp;
mod policy;
mod protocol;
mod providers;
mod secrets;
mod sessions;
mod shell;
mod skills;
mod store;
mod stress;
pub mod support;
mod terminal;
mod tools;
mod traces;
mod web;
