//! Session state that tools keep, such as the to-do list. The agent journals what changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::outputs::SavedOutputs;
use super::secret_files::SecretFiles;

/// It lasts across resume, compaction and `/clear`, is copied by a fork, and rewinds with the
/// conversation.
#[derive(Clone, Default)]
pub struct ToolState(Arc<Mutex<StateValues>>);

#[derive(Default)]
struct StateValues {
    current: BTreeMap<String, Value>,
    changed: BTreeSet<String>,
    exports: BTreeMap<String, String>,
    outputs: Arc<SavedOutputs>,
    secret_files: Arc<Mutex<SecretFiles>>,
}

impl ToolState {
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.values().current.get(key)?).ok()
    }

    /// Setting `None` removes the key.
    pub fn set(&self, key: &str, value: impl Serialize) {
        let value = serde_json::to_value(value).unwrap_or_default();
        let mut values = self.values();
        if values.current.get(key).unwrap_or(&Value::Null) != &value {
            values.changed.insert(key.into());
            values.current.insert(key.into(), value);
        }
    }

    /// Adds to a list that holds what has happened since the journal last took the changes.
    pub fn append(&self, key: &str, item: impl Serialize) {
        let (item, mut values) = (serde_json::to_value(item).unwrap_or_default(), self.values());
        let is_first = values.changed.insert(key.into());
        match values.current.entry(key.into()).or_default() {
            Value::Array(items) if !is_first => items.push(item),
            value => *value = Value::Array(vec![item]),
        }
    }

    pub fn take_changes(&self) -> Vec<(String, Value)> {
        let mut values = self.values();
        let changed = std::mem::take(&mut values.changed);
        changed.into_iter().map(|key| (key.clone(), values.current[&key].clone())).collect()
    }

    /// Replaces everything with what the journal holds.
    pub fn restore(&self, current: BTreeMap<String, Value>) {
        let mut values = self.values();
        (values.current, values.changed) = (current, BTreeSet::new());
    }

    /// Sets variables for commands. They may be secrets, so they never reach the journal.
    pub fn export(&self, variables: BTreeMap<String, String>) {
        self.values().exports.extend(variables);
    }

    pub fn exports(&self) -> BTreeMap<String, String> {
        self.values().exports.clone()
    }

    /// The saved outputs last only as long as the process.
    pub fn outputs(&self) -> Arc<SavedOutputs> {
        self.values().outputs.clone()
    }

    /// What this process has found in the project so far.
    pub(super) fn secret_files(&self) -> Arc<Mutex<SecretFiles>> {
        self.values().secret_files.clone()
    }

    fn values(&self) -> MutexGuard<'_, StateValues> {
        self.0.lock()
    }
}
