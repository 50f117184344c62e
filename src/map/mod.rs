//! The code map: definitions, and the links between them.
//!
//! Each file is read into facts on its own, and those are cached by content. Linking resolves the
//! facts of all files into a graph, which is cached too. Every answer starts with a [`refresh`].

mod answer;
mod cache;
mod extract;
mod facts;
mod graph;
mod language;
mod link;
mod questions;
mod refresh;
mod search;
mod sources;

pub use cache::FOLDER;
pub use language::Language;
pub use questions::{DEFAULT_DEPTH, DEFAULT_TOKENS, MIN_TOKENS, MapQuestion};
pub use refresh::{FreshMap, refresh, stored_hubs};
pub use sources::{MapTarget, Storage};
