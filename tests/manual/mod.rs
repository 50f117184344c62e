//! The manual is true: its examples do what the text says, and its links lead somewhere.

mod examples;
mod links;
mod page;

use std::path::Path;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}
