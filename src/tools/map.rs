//! Map: questions about the project's code map.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Tool, ToolContext, ToolInvocation, ToolOutput, parse_input};
use crate::config::Paths;
use crate::conversation::ToolDefinition;
use crate::map::{self, FreshMap, MapQuestion, MapTarget, Storage};
use crate::policy::{Policy, Touch};
use crate::process::Command;
use crate::spec::{LayerName, Rule, Verdict};

/// Leaves the machine to the first prompt.
const BACKGROUND_DELAY: Duration = Duration::from_millis(300);
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(600);

pub struct MapTool;

#[derive(Deserialize)]
struct MapInput {
    action: String,
    #[serde(alias = "query", alias = "symbol", alias = "name", alias = "from")]
    target: Option<String>,
    to: Option<String>,
}

fn question(input: &Value) -> Result<MapQuestion> {
    let MapInput { action, target, to } = parse_input(input)?;
    let [target, to] = [target, to].map(|it| it.filter(|it| !it.trim().is_empty()));
    Ok(match (action.as_str(), target, to) {
        ("query", Some(words), _) => MapQuestion::Query(words),
        ("explain", Some(name), _) => MapQuestion::Explain(name),
        ("affected", Some(name), _) => MapQuestion::Affected { name, depth: map::DEFAULT_DEPTH },
        ("path", Some(from), Some(to)) => MapQuestion::Path(from, to),
        ("god_nodes", ..) => MapQuestion::Hubs,
        ("update", ..) => MapQuestion::Update,
        _ => bail!(
            "Give action query, explain or affected with target; path with target and to; or god_nodes or update."
        ),
    })
}

/// The map of the files as they are now, without those that the policy hides. `clyde map` uses it too.
pub fn refresh(
    paths: &Paths,
    policy: &Policy,
    storage: Storage,
    cancel: &CancellationToken,
) -> Result<FreshMap> {
    let project = &paths.project;
    ensure!(
        !paths.home.starts_with(&project.root),
        "{} is too wide to map; run clyde in a project's folder",
        project.root.display()
    );
    if storage != Storage::ReadOnly {
        // A read-only .git is no reason to go without an answer.
        let _ = project.exclude_from_git(&[map::FOLDER]);
    }
    map::refresh(&MapTarget {
        root: &project.root,
        in_git: project.git.is_some(),
        storage,
        hides: &|path| policy.hides(path),
        is_cancelled: &|| cancel.is_cancelled(),
    })
}

/// Runs `clyde map update` in a child, so that the session never holds the memory that it takes.
pub fn refresh_in_background(context: &ToolContext) {
    // The child reads the settings files, and knows nothing of this session's own rules.
    let guards_more = |rule: &Rule| {
        rule.origin.layer >= LayerName::Profile
            && rule.verdict != Verdict::Allow
            && rule.text.to_lowercase().starts_with("read")
    };
    if context.incognito
        || context.paths.project.git.is_none()
        || context.spec.rules.iter().any(guards_more)
    {
        return;
    }
    let (cwd, env) = (context.paths.cwd.clone(), context.env.clone());
    tokio::spawn(async move {
        tokio::time::sleep(BACKGROUND_DELAY).await;
        let update = Command::new(std::env::current_exe()?, &cwd, &env).args([
            "map",
            "update",
            "--background",
        ]);
        // If this fails, the first question builds the map or says why it cannot.
        let updated = update.capture(b"", BACKGROUND_TIMEOUT).await;
        crate::process::release_idle();
        updated.map(drop)
    });
}

#[async_trait]
impl Tool for MapTool {
    fn name(&self) -> &str {
        "Map"
    }

    fn definition(&self) -> ToolDefinition {
        let description = "Ask the code map before you Grep. query: symbols \
            for some words. explain: a symbol's callers and callees. path: how target reaches to. \
            affected: what depends on it. god_nodes: hubs. Name a symbol as Class.method, FILE or \
            FILE:NAME.";
        let input_schema = json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["query", "explain", "path", "affected", "god_nodes", "update"]},
                "target": {"type": "string"},
                "to": {"type": "string"},
            },
            "required": ["action"],
        });
        ToolDefinition { name: self.name().into(), description: description.into(), input_schema }
    }

    fn is_deferred(&self) -> bool {
        true
    }

    fn touches(&self, input: &Value, context: &ToolContext) -> Result<Vec<Touch>> {
        question(input).map(|_| vec![Touch::Search(context.paths.project.root.clone())])
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let question = question(input)?;
        let storage = if call.context.incognito { Storage::ReadOnly } else { Storage::Shared };
        let (paths, policy, cancel) =
            (call.context.paths.clone(), call.policy.clone(), call.cancel.clone());
        let question = question.asked_in(&paths.cwd, &paths.project.root);
        let ask = move || {
            refresh(&paths, &policy, storage, &cancel)?.answer(&question, map::DEFAULT_TOKENS)
        };
        Ok(ToolOutput::text(tokio::task::spawn_blocking(ask).await??.to_string()))
    }
}
