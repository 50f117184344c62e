//! Paths and arguments in messages. serde refuses a path that is not UTF-8, and any folder may hold
//! such a name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An `OsString` that travels as a string where it can, which is far quicker than as numbers.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum OsText {
    Text(String),
    Bytes(OsString),
}

impl OsText {
    pub fn new(text: impl Into<OsString>) -> Self {
        text.into().into_string().map_or_else(Self::Bytes, Self::Text)
    }

    pub fn into_os(self) -> OsString {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

pub fn serialize<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(OsText::new))
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(Vec::deserialize(from)?.into_iter().map(|path| OsText::into_os(path).into()).collect())
}

pub mod one {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        OsText::new(path).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(OsText::deserialize(from)?.into_os().into())
    }
}
