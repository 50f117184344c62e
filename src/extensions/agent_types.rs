//! The kinds of sub-agent that the model can start.

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::definitions::{self, DefinitionFile, DefinitionFolder};
use super::listing::{ExtensionInfo, LoadState, LoadStatus};
use super::plugins::Plugin;
use super::programs::BundledPrograms;
use super::scanner::ScanCache;
use super::skills::{effort_in, model_in, tool_patterns};
use super::{DiscoveryOptions, GENERAL_PURPOSE};
use crate::config::{Paths, TrustItem};
use crate::front_matter::FrontMatter;
use crate::policy::Policy;
use crate::spec::{Effort, LayerName, Mode, Origin, Selection, Settings, tree};
use crate::text;

/// The first to have a name keeps it.
const FOLDERS: [&str; 4] =
    [".clyde/agents", ".claude/agents", "~/.clyde/agents", "~/.claude/agents"];

#[derive(Clone, Debug, Default)]
pub struct AgentType {
    pub name: String,
    pub description: String,
    /// Text that is added to the sub-agent's system prompt.
    pub instructions: String,
    /// The tools that it may have, in lower case. `None` is all of its parent's.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// The allowed and the disallowed tools as they were written, with patterns such as `Bash(git
    /// diff:*)`.
    pub rules: (Option<Vec<String>>, Vec<String>),
    /// Skills whose instructions it starts with.
    pub skills: Vec<String>,
    /// `None` inherits the parent's.
    pub model: Option<String>,
    /// A checkout needs a yes to this before its model takes requests to another provider.
    pub model_trust: Option<TrustItem>,
    pub effort: Option<Effort>,
    /// A profile and a mode can only narrow what the parent may do.
    pub profile: Option<String>,
    pub mode: Option<Mode>,
    pub max_turns: Option<u32>,
    pub background: bool,
    pub programs: BundledPrograms,
}

impl AgentType {
    pub const READERS: [&str; 2] = ["Explore", "Plan"];

    pub fn general_purpose() -> Self {
        let description = "Any self-contained task, with every tool".into();
        Self { name: GENERAL_PURPOSE.into(), description, ..Self::default() }
    }

    /// Claude Code's two types that only read, which skills written for it name.
    pub fn reader(name: &str, kept: &Selection) -> Option<Self> {
        let name = Self::READERS.into_iter().find(|it| it.eq_ignore_ascii_case(name))?;
        kept.keeps(name).then(|| Self {
            name: name.into(),
            instructions: "You only read: you can change no file, though you may try tests.".into(),
            disallowed_tools: ["write", "edit", "notebookedit"].map(String::from).into(),
            mode: Some(Mode::Plan),
            ..Self::default()
        })
    }
}

pub(super) fn find(
    paths: &Paths,
    settings: &Settings,
    policy: &Policy,
    plugins: &[&Plugin],
    discovery: DiscoveryOptions,
) -> Vec<(ExtensionInfo, AgentType)> {
    let built_in = AgentType::general_purpose();
    let (name, description) = (built_in.name.clone(), built_in.description.clone());
    let info =
        ExtensionInfo { name, description, origin: "built in".into(), ..ExtensionInfo::default() };
    let mut types: Vec<_> =
        settings.agent_types.iter().map(|(name, keys)| declared(name, keys, paths)).collect();
    types.push((info, built_in));

    let own = DefinitionFolder::all_at(paths, settings, &FOLDERS).into_iter();
    let folders = own.chain(plugins.iter().flat_map(|plugin| plugin.folders("agents")));
    let mut cache = ScanCache::open(paths, "agents", discovery);
    for found in definitions::find(folders, paths, policy) {
        let broken = |error| (found.broken(&format!("{error:#}")), AgentType::default());
        types.push(load(&found, &mut cache).unwrap_or_else(broken));
    }
    cache.close();
    types
}

/// A type from `agentTypes`, which has had any trust that it needs.
fn declared(name: &str, keys: &Value, paths: &Paths) -> (ExtensionInfo, AgentType) {
    let body = keys["prompt"].as_str().unwrap_or_default().into();
    let header = FrontMatter { fields: keys.as_object().cloned().unwrap_or_default(), body };
    let read = || {
        let (origin, mut programs) = (Origin::of(LayerName::Flag), BundledPrograms::default());
        let (root, variables) = (&paths.project.root, <_>::default());
        if let Some(hooks) = header.get("hooks") {
            programs.add_hooks(hooks, &origin, root, &variables)?;
        }
        for table in
            tree::one_or_many(header.value("mcpServers")).iter().filter(|it| it.is_object())
        {
            programs.add_servers(table.clone(), root, &variables)?;
        }
        AgentType::of_header(&header, programs)
    };
    let mut info = ExtensionInfo { name: name.into(), origin: "settings".into(), ..<_>::default() };
    let kind = read().unwrap_or_else(|error| {
        info.status = LoadStatus::because(LoadState::Broken, format!("{error:#}"));
        AgentType::default()
    });
    info.description.clone_from(&kind.description);
    (info, AgentType { name: name.into(), ..kind })
}

fn load(found: &DefinitionFile, cache: &mut ScanCache<()>) -> Result<(ExtensionInfo, AgentType)> {
    let (metadata, header) = (found.metadata()?, found.read()?);
    let mut kind = AgentType::of_header(&header, BundledPrograms::of_header(found, &header)?)?;
    kind.model_trust = [("model", &kind.model), ("profile", &kind.profile)]
        .into_iter()
        .find_map(|(key, name)| found.trust_item("choice of model", key, &name.as_deref()?.into()));
    kind.instructions = found.folder.variables.fill(&kind.instructions);
    let (status, ()) = cache.check(&found.file, std::slice::from_ref(metadata), || ());
    let name = header.text("name").map(|name| text::one_line(&name, 100));
    let info = found.info(name.as_deref(), kind.description.clone(), status);
    kind.name.clone_from(&info.name);
    Ok((info, kind))
}

impl AgentType {
    /// Reads a type from its front matter. The caller gives it a name.
    fn of_header(header: &FrontMatter, mut programs: BundledPrograms) -> Result<Self> {
        let description = header.text("description").ok_or_else(|| {
            anyhow!("its front matter has no `description`, which tells the model when to use it")
        })?;
        let mode =
            header.text("permissionMode").filter(|mode| mode != "auto").map(|mode| mode.parse());
        let mode = mode.transpose().map_err(|cause| anyhow!("permissionMode: {cause}"))?;
        let max_turns = header.text("maxTurns").map(|turns| turns.parse()).transpose();
        let max_turns = max_turns.map_err(|_| anyhow!("maxTurns must be a whole number"))?;
        let allowed = header.list("tools");
        let disallowed = header.list("disallowedTools").unwrap_or_default();
        let whole_tools = disallowed.iter().filter(|rule| !rule.contains('('));
        if header.get("isolation").is_some() {
            programs
                .skipped
                .push("`isolation` has no effect: it works in the session's folder".into());
        }
        Ok(Self {
            description,
            instructions: header.body.clone(),
            tools: allowed
                .as_ref()
                .map(|all| all.iter().flat_map(|it| tool_patterns(it)).collect()),
            disallowed_tools: whole_tools.flat_map(|rule| tool_patterns(rule)).collect(),
            rules: (allowed, disallowed),
            skills: header.list("skills").unwrap_or_default(),
            model: model_in(header),
            effort: effort_in(header),
            profile: header.text("profile"),
            mode,
            max_turns,
            background: header.flag("background").unwrap_or(false),
            programs,
            ..Self::default()
        })
    }
}
