//! What users do to sessions.

pub mod archive;
pub mod branches;
mod commands;
pub mod declared;
pub mod display;
pub mod explanation;
mod main_loop;
mod open_request;
mod opening;
pub mod permissions;
mod reconfiguring;
mod resolution;
mod runner;
pub mod thread;

pub use open_request::{OpenRequest, OpenTarget};
pub use resolution::{SessionResolution, resolve};
