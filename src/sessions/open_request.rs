//! Which session to open, and how.
use std::collections::BTreeMap;

use serde_json::Value;

use crate::spec::Declaration;

/// A missing name is generated.
#[derive(Clone, Debug)]
pub enum OpenTarget {
    New {
        name: Option<String>,
    },
    NewOrResume {
        name: String,
    },
    Resume {
        name: String,
    },
    /// The latest interactive session that is not running.
    Latest,
    /// `at` branches from before that message of the user's, counted from 1.
    Fork {
        parent: String,
        name: Option<String>,
        at: Option<usize>,
    },
}

#[derive(Clone, Debug)]
pub struct OpenRequest {
    pub target: OpenTarget,
    /// The flags, as a layer. A new session keeps them; a resumed one has them for this run.
    pub saved: Value,
    pub save_on_resume: bool,
    /// Flags that are never saved.
    pub this_run: Value,
    pub incognito: bool,
    pub worktree: bool,
    /// Compacts the conversation first, and lets the user edit the summary.
    pub summarise: bool,
    /// Whether there is someone to ask.
    pub attended: bool,
    pub trust_project: bool,
    pub debug: Option<String>,
    /// Added to the session's marks.
    pub marks: BTreeMap<String, Value>,
    /// Filled in by resolution, where the settings declare the session.
    pub declared: Option<Declaration>,
}

impl OpenTarget {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::New { name } | Self::Fork { name, .. } => name.as_deref(),
            Self::NewOrResume { name } | Self::Resume { name } => Some(name),
            Self::Latest => None,
        }
    }

    pub fn is_resume(&self) -> bool {
        matches!(self, Self::Resume { .. } | Self::Latest)
    }
}

impl OpenRequest {
    /// With no flags, and nobody to ask.
    pub fn of(target: OpenTarget) -> Self {
        Self {
            target,
            saved: Value::Null,
            save_on_resume: false,
            this_run: Value::Null,
            incognito: false,
            worktree: false,
            summarise: false,
            attended: false,
            trust_project: false,
            debug: None,
            marks: BTreeMap::new(),
            declared: None,
        }
    }

    pub(super) fn flag_layer(&self) -> Value {
        let mut layer = Value::Null;
        if self.target.is_resume() && !self.save_on_resume {
            layer = self.saved.clone();
        }
        overlay(&mut layer, &self.this_run);
        layer
    }
}

/// Puts later flags over earlier ones.
pub(super) fn overlay(earlier: &mut Value, later: &Value) {
    match (earlier, later) {
        (_, Value::Null) => {}
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                overlay(earlier.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(earlier), Value::Array(later)) => earlier.extend_from_slice(later),
        (earlier, later) => *earlier = later.clone(),
    }
}
