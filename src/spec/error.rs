//! A mistake in the settings, and the key at which it stands.
use std::fmt;

/// What is wrong at one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingError {
    pub path: Vec<String>,
    pub cause: String,
}

impl SettingError {
    pub fn new(path: &[&str], cause: impl Into<String>) -> Self {
        Self { path: path.iter().map(|&name| name.into()).collect(), cause: cause.into() }
    }

    pub(super) fn under(mut self, parents: [&str; 2]) -> Self {
        self.path.splice(..0, parents.map(String::from));
        self
    }
}

impl fmt::Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "`{}`: ", self.path.join("."))?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for SettingError {}
