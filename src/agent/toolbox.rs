//! The tools of one agent, and the way to those that the prefix does not list.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::conversation::{Prefix, ToolCall, ToolDefinition};
use crate::policy::{Policy, Touch};
use crate::text;
use crate::tools::builtin::patch;
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput, ToolSource, near_forms};

const SEARCH: &str = "ToolSearch";
const DISPATCHER: &str = "UseTool";
const MAX_FOUND: usize = 5;
const MAX_QUERY_BYTES: usize = 4 << 10;
/// The relevance of a tool that the query names outright.
const NAMED: u32 = 1_000;
/// The most that the names of unlisted tools may add to a request.
const INDEX_BYTES: usize = 1_500;

type ToolFilter = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub struct Toolbox {
    fixed: Vec<Arc<dyn Tool>>,
    sources: Vec<Arc<dyn ToolSource>>,
    keeps: ToolFilter,
}

impl Toolbox {
    /// The names of the tools that every toolbox adds.
    pub const OWN_NAMES: [&str; 2] = [SEARCH, DISPATCHER];

    pub fn new(
        mut fixed: Vec<Arc<dyn Tool>>,
        sources: Vec<Arc<dyn ToolSource>>,
        keeps: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new_cyclic(|toolbox| {
            fixed.push(Arc::new(ToolSearch(toolbox.clone())));
            fixed.retain(|tool| keeps(tool.name()));
            Self { fixed, sources, keeps: Box::new(keeps) }
        })
    }

    pub fn all(&self) -> impl Iterator<Item = Arc<dyn Tool>> {
        let late = self.sources.iter().flat_map(|source| source.tools());
        self.fixed.iter().cloned().chain(late.filter(|tool| (self.keeps)(tool.name())))
    }

    pub(super) fn find(&self, name: &str) -> Result<Arc<dyn Tool>> {
        self.all().find(|tool| tool.name() == name).ok_or_else(|| {
            let tools: Vec<_> = self.all().collect();
            match text::nearest(name, tools.iter().map(|tool| tool.name())) {
                Some(near) => {
                    anyhow!("this session has no tool named {name}; did you mean {near}?")
                }
                None => anyhow!("this session has no tool named {name}"),
            }
        })
    }

    /// The call that is meant: with the tool's own name, and its input in the schema's form.
    pub(super) fn understand(&self, call: &ToolCall) -> ToolCall {
        let mut call = unwrapped(call).into_owned();
        let exact = self.all().find(|tool| tool.name() == call.name);
        let near = || {
            let mut near =
                self.all().filter(|tool| near_forms::means_tool(&call.name, tool.name()));
            near.next().filter(|_| near.next().is_none())
        };
        if let Some(tool) = exact.or_else(near) {
            call.name = tool.name().into();
            near_forms::fit_input(&call.name, &mut call.input, &tool.definition().input_schema);
        }
        call
    }

    /// The tools that can work in this session.
    fn usable(&self, policy: &Policy, can_ask: bool) -> impl Iterator<Item = Arc<dyn Tool>> {
        self.all().filter(move |it| !policy.denies_tool(it.name()) && (can_ask || !it.needs_user()))
    }

    pub(super) async fn settle(&self) {
        futures::future::join_all(self.sources.iter().map(|source| source.settle())).await;
    }

    /// The tools of a new prefix. Without ToolSearch nothing can be left for later.
    pub fn definitions(&self, policy: &Policy, can_ask: bool, model: &str) -> Vec<ToolDefinition> {
        let usable: Vec<_> = self.usable(policy, can_ask).collect();
        let can_search = usable.iter().any(|tool| tool.name() == SEARCH);
        let listed = usable.iter().filter(|tool| !(can_search && tool.is_deferred()));
        let definition = |tool: &Arc<dyn Tool>| match tool.name() {
            "Edit" if patch::is_native_to(model) => patch::definition(),
            _ => tool.definition(),
        };
        listed.map(definition).chain(can_search.then(dispatcher)).collect()
    }

    /// Names the tools that the prefix does not list.
    pub(super) fn index(&self, prefix: &Prefix, policy: &Policy, can_ask: bool) -> String {
        let is_listed = |name: &str| prefix.tools.iter().any(|tool| tool.name == name);
        let unlisted = self.usable(policy, can_ask).filter(|tool| !is_listed(tool.name()));
        let names: Vec<_> = unlisted.map(|tool| tool.name().to_owned()).collect();
        if names.is_empty() || !is_listed(SEARCH) {
            return String::new();
        }
        let list = names.join(", ");
        format!("{SEARCH} finds {} more: {}", names.len(), text::clip(&list, INDEX_BYTES))
    }
}

/// The call that a call to the dispatcher stands for.
pub fn unwrapped(call: &ToolCall) -> Cow<'_, ToolCall> {
    let Some(name) = call.input["name"].as_str().filter(|_| call.name == DISPATCHER) else {
        return Cow::Borrowed(call);
    };
    let input = match &call.input["input"] {
        Value::Null => json!({}),
        // Models often write a free-form object as a string.
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        input => input.clone(),
    };
    Cow::Owned(ToolCall { id: call.id.clone(), name: name.into(), input })
}

fn dispatcher() -> ToolDefinition {
    ToolDefinition {
        name: DISPATCHER.into(),
        description: format!("Call a tool that {SEARCH} found."),
        input_schema: json!({
            "type": "object",
            "properties": {"name": {"type": "string"}, "input": {"type": "object"}},
            "required": ["name", "input"],
        }),
    }
}

struct ToolSearch(Weak<Toolbox>);

#[async_trait]
impl Tool for ToolSearch {
    fn name(&self) -> &str {
        SEARCH
    }

    fn definition(&self) -> ToolDefinition {
        ToolDefinition {
            name: SEARCH.into(),
            description: format!(
                "Get the schemas of tools that are not listed here, by name or keywords. Then call \
                 them through {DISPATCHER}."
            ),
            input_schema: json!({
                "type": "object",
                "properties": {"query": {"type": "string"}},
                "required": ["query"],
            }),
        }
    }

    fn touches(&self, input: &Value, _: &ToolContext) -> Result<Vec<Touch>> {
        let query = input["query"].as_str().context("`query` must be a string")?;
        ensure!(query.len() <= MAX_QUERY_BYTES, "`query` is over 4 KiB; use a few names or words");
        Ok(Vec::new())
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let toolbox = self.0.upgrade().context("the session has ended")?;
        toolbox.settle().await;
        let query = input["query"].as_str().unwrap_or_default().to_lowercase();
        let words = query.trim_start_matches("select:").split([' ', ',', '\n']);
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let mut found: Vec<_> = toolbox
            .all()
            .filter(|tool| !call.policy.denies_tool(tool.name()))
            .map(|tool| tool.definition())
            .map(|definition| (relevance(&definition, &words), definition))
            .filter(|(relevance, _)| *relevance > 0)
            .collect();
        found.sort_by_key(|(relevance, _)| std::cmp::Reverse(*relevance));
        let named = found.iter().take_while(|(relevance, _)| *relevance >= NAMED).count();
        found.truncate(if named == words.len() { named } else { MAX_FOUND.max(named) });
        if found.is_empty() {
            return Ok(ToolOutput::text("No tool matches. Try other words."));
        }
        let lines = found.iter().map(|(_, definition)| json!(definition).to_string());
        Ok(ToolOutput::text(lines.collect::<Vec<_>>().join("\n")))
    }
}

fn relevance(tool: &ToolDefinition, words: &[&str]) -> u32 {
    let (name, description) = (tool.name.to_lowercase(), tool.description.to_lowercase());
    let score = |word: &&str| {
        let is_named = name == *word || name.rsplit("__").next() == Some(word);
        NAMED * u32::from(is_named)
            + 5 * u32::from(name.contains(word))
            + u32::from(description.contains(word))
    };
    words.iter().map(score).sum()
}
