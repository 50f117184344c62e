//! Tells the model that the project has a code map, and what its hubs are.

use std::sync::Arc;

use anyhow::Result;

use super::ContextSource;
use crate::conversation::Context;
use crate::policy::Policy;
use crate::tools::ToolContext;
use crate::{map, text};

pub struct MapContext {
    pub policy: Arc<Policy>,
}

impl ContextSource for MapContext {
    fn topics(&self, context: &ToolContext, request: Option<&str>) -> Result<Vec<Context>> {
        if request.is_none() {
            return Ok(Vec::new());
        }
        let root = &context.paths.project.root;
        let mut hubs = Vec::new();
        for hub in map::stored_hubs(root) {
            let path = root.join(&hub.path);
            if !self.policy.hides(&path) && path.is_file() {
                hubs.push(text::one_line(&format!("{} ({})", hub.name, hub.path), 120));
            }
        }
        // A change in their ranks alone is not worth telling again.
        hubs.sort();
        let text = if hubs.is_empty() {
            String::new()
        } else {
            format!(
                "This project has a code map. To find where something is defined, what calls it or \
                 what a change affects, use the Map tool (see ToolSearch) before Grep or Glob. Its \
                 hubs: {}.",
                hubs.join(", ")
            )
        };
        Ok(vec![Context::new("code map", text)])
    }
}
