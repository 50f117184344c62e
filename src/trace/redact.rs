//! Keeping secrets and bulk out of a trace.

use serde_json::Value;

use crate::redact::{self, Redactor, Suspicion, names_a_secret};
use crate::text;

const MAX_VALUE_CHARS: usize = 500;
/// More than is kept is searched, so that a secret which the cut would split is seen whole.
const MAX_SEARCHED_BYTES: usize = 3 << 10;
const MAX_LIST_ITEMS: usize = 50;
const REDACTED: &str = "[redacted]";

pub fn redact(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => {
            let start = &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)];
            let secrets = redactor.find(start, Suspicion::High);
            let clean = redact::replace(start, &secrets, |_| REDACTED.into());
            *text = text::clip(&clean, MAX_VALUE_CHARS).into_owned();
        }
        Value::Array(items) => {
            items.truncate(MAX_LIST_ITEMS);
            items.iter_mut().for_each(|item| redact(item, redactor));
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                if value.is_string() && names_a_secret(name) {
                    *value = REDACTED.into()
                } else {
                    redact(value, redactor)
                }
            }
        }
        _ => {}
    }
}
