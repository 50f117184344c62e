//! Values as people write them, in a file, a variable or a flag.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Effort, Mode, Seconds};

/// Lower case without separators, so that `accept-edits` is `acceptEdits`.
pub(super) fn folded(word: &str) -> String {
    word.trim().replace(['-', '_', ' '], "").to_lowercase()
}

pub fn switch(word: &str) -> Result<bool, String> {
    match folded(word).as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err(format!("`{word}` is neither on nor off")),
    }
}

impl Mode {
    /// From the strictest to the loosest.
    pub const ALL: [Self; 6] = [
        Self::Plan,
        Self::DontAsk,
        Self::Default,
        Self::AcceptEdits,
        Self::AllIn,
        Self::BypassPermissions,
    ];

    /// What hooks and programs written for Claude Code call it.
    pub fn claude_name(self) -> &'static str {
        if self == Self::AllIn { "auto" } else { self.name() }
    }

    pub fn is_looser_than(self, other: Self) -> bool {
        let rank = |mode| Self::ALL.iter().position(|&known| known == mode);
        rank(self) > rank(other)
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let name = folded(word);
        match name.as_str() {
            "hold" | "manual" => return Ok(Self::Default),
            "auto" => return Ok(Self::AllIn),
            _ => {}
        }
        Self::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(&name)).ok_or_else(
            || format!("`{word}` is not a mode; use {}", Self::ALL.map(Self::name).join(", ")),
        )
    }
}

impl Effort {
    /// From the least to the most.
    pub const NAMES: [&str; 6] = ["off", "low", "medium", "high", "xhigh", "max"];
}

impl FromStr for Effort {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        serde_json::from_value(folded(word).into())
            .map_err(|_| format!("`{word}` is not an effort; use {}", Self::NAMES.join(", ")))
    }
}

impl Seconds {
    /// Ten years: longer than any run, and short enough to add to a clock.
    const MAX: f64 = 315_360_000.0;

    pub fn duration(self) -> Duration {
        Duration::try_from_secs_f64(self.0).unwrap_or_default()
    }
}

impl FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let with_units = || {
            let span: jiff::Span = text.trim().to_lowercase().parse().ok()?;
            let days = jiff::SpanRelativeTo::days_are_24_hours();
            Some(span.to_duration(days).ok()?.as_secs_f64())
        };
        let seconds: Option<f64> = text.trim().parse().ok().or_else(with_units);
        match seconds {
            Some(seconds) if seconds > Self::MAX => {
                Err(format!("`{text}` is over ten years; give a shorter length of time"))
            }
            Some(seconds) if seconds > 0.0 => Ok(Self(seconds)),
            _ => {
                Err(format!("`{text}` is not a length of time; write seconds, or 90s, 10m, 1h30m"))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

impl JsonSchema for Seconds {
    fn schema_name() -> Cow<'static, str> {
        "Seconds".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": ["number", "string"]})
    }
}
