//! Errors that choose the exit code. Any other error exits with 1.

use std::fmt;

/// The command line or the settings are wrong.
#[derive(Debug)]
pub struct UsageError(pub String);

/// Ends the program with this code, when the cause has been shown already.
#[derive(Debug)]
pub struct Exit(pub u8);

impl Exit {
    pub const FAILED: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const INTERRUPTED: Self = Self(130);
}

/// An error that exits with 2. The message names the cause and the next step.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    UsageError(message.into()).into()
}

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stopped with exit code {}", self.0)
    }
}

impl std::error::Error for UsageError {}
impl std::error::Error for Exit {}
