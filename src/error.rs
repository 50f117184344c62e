//! Errors that choose the exit code. Any other error exits with 1.

/// The command line or the settings are wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Ends the program with this code, when the cause has been shown already.
#[derive(Debug, thiserror::Error)]
#[error("stopped with exit code {0}")]
pub struct Exit(pub u8);

impl Exit {
    pub const FAILED: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const INTERRUPTED: Self = Self(130);
    /// A shell reports this for any program that a closed pipe has stopped.
    pub const READER_GONE: Self = Self(141);
}

/// An error that exits with 2. The message names the cause and the next step.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    UsageError(message.into()).into()
}
