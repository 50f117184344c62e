//! Looking after this copy of clyde: where it came from, updating it, and checking its health.

pub mod daily;
pub mod doctor;
mod installation;
pub mod live;
mod programs;
pub mod update;

pub use installation::Installer;
