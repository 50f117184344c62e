//! The one place that reads clyde's own environment. A variable that is empty counts as unset.
#![expect(clippy::disallowed_methods)]

use std::ffi::OsString;

pub fn get(name: &str) -> Option<OsString> {
    verbatim(name).filter(|value| !value.is_empty())
}

pub fn text(name: &str) -> Option<String> {
    get(name)?.into_string().ok()
}

pub fn is_set(name: &str) -> bool {
    get(name).is_some()
}

/// The value even if it is empty, for handing on to another program.
pub fn verbatim(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

pub fn all() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
}
