//! The arguments of a call, as their text streams in.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::conversation::is_shallow;

/// Tracks the JSON's nesting as the text grows, since parsing after each fragment would be
/// quadratic.
#[derive(Default)]
pub struct Arguments {
    text: String,
    state: JsonScanState,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

#[derive(Default, PartialEq)]
enum JsonScanState {
    #[default]
    Open,
    Whole,
    Broken,
}

impl Arguments {
    pub fn of(text: &str) -> Self {
        let mut arguments = Self::default();
        arguments.extend(text);
        arguments
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the text is one JSON object or string.
    pub fn is_whole(&self) -> bool {
        self.state == JsonScanState::Whole
    }

    pub fn push(&mut self, more: &str) {
        // A server may open with `{}` as a placeholder, or repeat whole arguments at the end.
        let starts_afresh = self.is_whole() && more.trim_start().starts_with('{');
        if !starts_afresh {
            self.extend(more);
        } else if more != "{}" {
            *self = Self::of(more);
        }
    }

    /// An object or, where the text is not one that can be kept, the text itself.
    pub fn value(&self) -> Value {
        let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
        let input = match parse(&self.text) {
            _ if self.text.trim().is_empty() => Some(json!({})),
            Some(Value::Null) => Some(json!({})),
            // Some servers encode the arguments twice.
            Some(Value::String(inner)) => parse(&inner),
            other => other,
        };
        input
            .filter(|it| it.is_object() && is_shallow(it))
            .unwrap_or_else(|| self.text.as_str().into())
    }

    fn extend(&mut self, more: &str) {
        self.text.push_str(more);
        let closes = more.bytes().any(|byte| self.closes_at(byte));
        self.state = match self.state {
            JsonScanState::Open if !closes => JsonScanState::Open,
            JsonScanState::Open if serde_json::from_str::<IgnoredAny>(&self.text).is_ok() => {
                JsonScanState::Whole
            }
            JsonScanState::Whole if more.trim_ascii().is_empty() => JsonScanState::Whole,
            _ => JsonScanState::Broken,
        };
    }

    /// Takes one more byte, and says whether it ends the outermost value.
    fn closes_at(&mut self, byte: u8) -> bool {
        match (std::mem::take(&mut self.is_escaped), self.in_string, byte) {
            (true, ..) => {}
            (_, true, b'\\') => self.is_escaped = true,
            (_, _, b'"') => self.in_string = !self.in_string,
            (_, false, b'{') => self.depth += 1,
            (_, false, b'}') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        matches!(byte, b'"' | b'}') && self.depth == 0 && !self.in_string
    }
}
