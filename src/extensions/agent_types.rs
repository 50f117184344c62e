//! The kinds of sub-agent that the model can start.

use anyhow::{Result, anyhow};

use super::definitions::{self, DefinitionFile, DefinitionFolder};
use super::listing::ExtensionInfo;
use super::plugins::Plugin;
use super::programs::BundledPrograms;
use super::scanner::ScanCache;
use super::skills::{effort_in, model_in, tool_patterns};
use super::{DiscoveryOptions, GENERAL_PURPOSE};
use crate::config::{Paths, TrustItem};
use crate::policy::Policy;
use crate::spec::{Effort, Mode, Selection};
use crate::text;

/// The first to have a name keeps it.
const FOLDERS: [&str; 4] =
    [".clyde/agents", ".claude/agents", "~/.clyde/agents", "~/.claude/agents"];

#[derive(Clone, Debug, Default)]
pub struct AgentType {
    pub name: String,
    pub description: String,
    /// Added to the sub-agent's system prompt.
    pub instructions: String,
    /// The tools that it may have, in lower case. `None` is all of its parent's.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// Both lists as they were written, for patterns such as `Bash(git diff:*)`.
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
    pub fn general_purpose() -> Self {
        let description = "Any self-contained task, with every tool".into();
        Self { name: GENERAL_PURPOSE.into(), description, ..Self::default() }
    }

    /// Claude Code's two types that only read, which skills written for it name.
    pub fn reader(name: &str, kept: &Selection) -> Option<Self> {
        let name = ["Explore", "Plan"].into_iter().find(|it| it.eq_ignore_ascii_case(name))?;
        kept.keeps(name).then(|| Self {
            name: name.into(),
            mode: Some(Mode::Plan),
            ..Self::default()
        })
    }
}

pub(super) fn find(
    paths: &Paths,
    policy: &Policy,
    plugins: &[&Plugin],
    discovery: DiscoveryOptions,
) -> Vec<(ExtensionInfo, AgentType)> {
    let built_in = AgentType::general_purpose();
    let (name, description) = (built_in.name.clone(), built_in.description.clone());
    let info =
        ExtensionInfo { name, description, origin: "built in".into(), ..ExtensionInfo::default() };
    let mut types = vec![(info, built_in)];

    let own = FOLDERS.iter().map(|location| DefinitionFolder::at(paths, location));
    let folders = own.chain(plugins.iter().flat_map(|plugin| plugin.folders("agents")));
    let mut cache = ScanCache::open(paths, "agents", discovery);
    for found in definitions::find(folders, paths, policy) {
        let broken = |error| (found.broken(&format!("{error:#}")), AgentType::default());
        types.push(load(&found, &mut cache).unwrap_or_else(broken));
    }
    cache.close();
    types
}

fn load(found: &DefinitionFile, cache: &mut ScanCache<()>) -> Result<(ExtensionInfo, AgentType)> {
    let (metadata, header) = (found.metadata()?, found.read()?);
    let description = header.text("description").ok_or_else(|| {
        anyhow!("its front matter has no `description`, which tells the model when to use it")
    })?;
    let mode = header.text("permissionMode").filter(|mode| mode != "auto").map(|mode| mode.parse());
    let mode = mode.transpose().map_err(|cause| anyhow!("permissionMode: {cause}"))?;
    let max_turns = header.text("maxTurns").map(|turns| turns.parse()).transpose();
    let max_turns = max_turns.map_err(|_| anyhow!("maxTurns must be a whole number"))?;
    let allowed = header.list("tools");
    let disallowed = header.list("disallowedTools").unwrap_or_default();
    let whole_tools = disallowed.iter().filter(|rule| !rule.contains('('));

    let mut programs = BundledPrograms::of_header(found, &header)?;
    if header.get("isolation").is_some() {
        programs.skipped.push("`isolation` has no effect: it works in the session's folder".into());
    }
    let (model, profile) = (model_in(&header), header.text("profile"));
    let model_trust = [("model", &model), ("profile", &profile)]
        .into_iter()
        .find_map(|(key, name)| found.trust_item("choice of model", key, &name.as_deref()?.into()));

    let (status, ()) = cache.check(&found.file, std::slice::from_ref(metadata), || ());
    let name = header.text("name").map(|name| text::one_line(&name, 100));
    let info = found.info(name.as_deref(), description.clone(), status);
    let kind = AgentType {
        name: info.name.clone(),
        description,
        instructions: found.folder.variables.fill(&header.body),
        tools: allowed.as_ref().map(|all| all.iter().flat_map(|it| tool_patterns(it)).collect()),
        disallowed_tools: whole_tools.flat_map(|rule| tool_patterns(rule)).collect(),
        rules: (allowed, disallowed),
        skills: header.list("skills").unwrap_or_default(),
        model,
        model_trust,
        effort: effort_in(&header),
        profile,
        mode,
        max_turns,
        background: header.flag("background").unwrap_or(false),
        programs,
    };
    Ok((info, kind))
}
