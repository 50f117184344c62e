//! What the model sees in place of a secret, and putting the secret back when it edits a file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde_json::Value;

const START: &str = "[clyde-redacted:";
const MAX_BYTES: usize = 80;

/// Each placeholder that this process has made, with its secret. It is never stored.
static ISSUED: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// Makes a placeholder, which reveals nothing about the secret and stays the same until clyde
/// exits.
pub fn issue(name: &str, secret: &str) -> String {
    static KEY: LazyLock<blake3::Hash> =
        LazyLock::new(|| blake3::hash(uuid::Uuid::new_v4().as_bytes()));
    let mark = blake3::keyed_hash(KEY.as_bytes(), secret.as_bytes()).to_hex();
    let placeholder = format!("{START}{name}:{}]", &mark[..8]);
    ISSUED.lock().insert(placeholder.clone(), secret.into());
    placeholder
}

/// A placeholder that stands for no secret in particular, and so cannot be turned back.
pub fn unmarked(name: &str) -> String {
    format!("{START}{name}]")
}

fn all_in(text: &str) -> impl Iterator<Item = &str> {
    memchr::memmem::find_iter(text.as_bytes(), START).filter_map(|at| {
        let end = text.as_bytes()[at..].iter().take(MAX_BYTES).position(|byte| *byte == b']')?;
        Some(&text[at..=at + end])
    })
}

/// Every string in a call's input.
pub fn strings(input: &Value) -> Box<dyn Iterator<Item = &str> + '_> {
    match input {
        Value::String(text) => Box::new(std::iter::once(text.as_str())),
        Value::Array(items) => Box::new(items.iter().flat_map(strings)),
        Value::Object(fields) => Box::new(fields.values().flat_map(strings)),
        _ => Box::new(std::iter::empty()),
    }
}

pub fn first_in(input: &Value) -> Option<&str> {
    strings(input).flat_map(all_in).next()
}

/// Puts back the secrets that the file holds. No other can be written, so none spreads.
pub fn restored(input: &Value, file: &str) -> Result<Value> {
    let mut input = input.clone();
    restore(&mut input, file).map(|()| input)
}

fn restore(input: &mut Value, file: &str) -> Result<()> {
    match input {
        Value::String(text) => {
            let (mut restored, mut rest) = (String::new(), text.as_str());
            while let Some(placeholder) = all_in(rest).next() {
                let (before, after) = rest.split_once(placeholder).unwrap_or_default();
                restored += before;
                restored += &secret_for(placeholder, file)?;
                rest = after;
            }
            *text = restored + rest;
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| restore(item, file)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| restore(field, file)),
        _ => Ok(()),
    }
}

fn secret_for(placeholder: &str, file: &str) -> Result<String> {
    match ISSUED.lock().get(placeholder) {
        Some(secret) if file.contains(secret) => Ok(secret.clone()),
        _ if file.contains(placeholder) => Ok(placeholder.into()),
        _ => bail!(
            "{placeholder} stands for no secret that this file holds. Read \
             the file again for its own placeholders. To bring in a secret from elsewhere, refer \
             to its variable, or have a command copy it."
        ),
    }
}

/// The placeholder of a secret that the old text holds and the new one does not.
pub fn dropped(old: &str, new: &str) -> Option<String> {
    let issued = ISSUED.lock();
    let is_dropped =
        |secret: &str| secret.len() >= 8 && old.contains(secret) && !new.contains(secret);
    issued.iter().find(|(_, secret)| is_dropped(secret)).map(|(placeholder, _)| placeholder.clone())
}
