//! The plugins, skills and agent types that a session can have, found together.

use std::cell::LazyCell;

use anyhow::Result;

use super::agent_types::{self, AgentType};
use super::listing::{self, ExtensionInfo, LoadState, LoadStatus};
use super::plugins::{self, Plugin};
use super::programs::BundledPrograms;
use super::skills::{self, Skill};
use super::{DiscoveryOptions, scanner};
use crate::config::{Config, Paths, TrustItem};
use crate::error::usage;
use crate::policy::Policy;
use crate::spec::{Hook, SessionSpec};

/// The most warnings that a launch spells out.
const MAX_WARNINGS: usize = 5;

/// Everything that was found, including what does not load, with the reason.
pub struct Extensions {
    pub plugins: Vec<Plugin>,
    pub skills: Vec<Skill>,
    pub agents: Vec<(ExtensionInfo, AgentType)>,
}

/// What the project's skills and agent types ask for, for `clyde trust` to show.
pub fn trust_items(paths: &Paths) -> Result<Vec<TrustItem>> {
    let spec = SessionSpec::default();
    let discovery = DiscoveryOptions { thorough: false, incognito: true, trust_project: true };
    let installed = Extensions::find(paths, &spec, &Policy::new(&spec, paths)?, discovery);
    let of_skill = |skill: Skill| skill.programs.trust_items.into_iter().chain(skill.grant_trust);
    let of_skills = installed.skills.into_iter().flat_map(of_skill);
    let of_type = |kind: AgentType| kind.programs.trust_items.into_iter().chain(kind.model_trust);
    let of_agents = installed.agents.into_iter().flat_map(|(_, kind)| of_type(kind));
    Ok(of_skills.chain(of_agents).collect())
}

impl Extensions {
    pub fn find(
        paths: &Paths,
        spec: &SessionSpec,
        policy: &Policy,
        discovery: DiscoveryOptions,
    ) -> Self {
        let settings = &spec.settings;
        let plugins = plugins::installed(paths, settings, discovery);
        let loaded: Vec<_> = plugins.iter().filter(|it| it.info.status.loads()).collect();
        let mut skills = skills::find(paths, settings, policy, &loaded, discovery);
        let mut agents = agent_types::find(paths, settings, policy, &loaded, discovery);

        // Loading a skill without its untrusted hooks would drop a guard, so the whole skill waits.
        let config = LazyCell::new(|| Config::load(paths, false));
        let is_trusted =
            |item| discovery.trust_project || config.as_ref().is_ok_and(|it| it.is_trusted(item));
        let of_skills = skills.iter_mut().map(|skill| (&mut skill.info, &skill.programs));
        let of_agents = agents.iter_mut().map(|(info, kind)| (info, &kind.programs));
        for (ExtensionInfo { status, .. }, programs) in of_skills.chain(of_agents) {
            if status.loads() && !programs.trust_items.iter().all(is_trusted) {
                status.state = LoadState::Untrusted;
                status.reason = Some("it runs programs, which need `clyde trust`".into());
            }
        }
        for skill in &mut skills {
            let is_in = |names: &[String]| {
                names.iter().any(|it| *it == skill.info.name || *it == skill.alias)
            };
            let claude = &settings.claude_code;
            let (is_off, is_users) =
                (is_in(&claude.disabled_skills), is_in(&claude.user_only_skills));
            skill.header.for_model &= !is_users;
            if is_off {
                skill.info.status =
                    LoadStatus::because(LoadState::Disabled, "`skillOverrides` turns it off");
            }
        }
        listing::apply_selection(
            skills.iter_mut().map(|it| &mut it.info),
            "skills",
            &settings.skills,
        );
        listing::apply_selection(agents.iter_mut().map(|it| &mut it.0), "agents", &settings.agents);
        Self { plugins, skills, agents }
    }

    pub fn loaded_plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.plugins.iter().filter(|plugin| plugin.info.status.loads())
    }

    pub fn agent_types(&self) -> Vec<AgentType> {
        let loaded = self.agents.iter().filter(|(info, _)| info.status.loads());
        loaded.map(|(_, kind)| kind.clone()).collect()
    }

    /// The hooks that its skills and agent types may come to run.
    pub fn header_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.loaded_programs().flat_map(|(_, programs)| &programs.hooks)
    }

    /// What each skill and agent type that loads brings with it.
    fn loaded_programs(&self) -> impl Iterator<Item = (&ExtensionInfo, &BundledPrograms)> {
        let of_skills = self.skills.iter().map(|skill| (&skill.info, &skill.programs));
        let of_agents = self.agents.iter().map(|(info, kind)| (info, &kind.programs));
        of_skills.chain(of_agents).filter(|(info, _)| info.status.loads())
    }

    /// Everything, each with the word for its kind.
    pub fn infos(&self) -> impl Iterator<Item = (&'static str, &ExtensionInfo)> {
        let plugins = self.plugins.iter().map(|plugin| ("plugin", &plugin.info));
        let skills = self.skills.iter().map(|skill| ("skill", &skill.info));
        plugins.chain(skills).chain(self.agents.iter().map(|(info, _)| ("agent type", info)))
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut problems: Vec<_> = self
            .infos()
            .filter_map(|(kind, it)| Some((it.status.state, it.status.warning(kind, &it.name)?)))
            .collect();
        problems.sort_by_key(|(state, _)| *state == LoadState::Caution);
        let mut warnings: Vec<_> = problems.into_iter().map(|(_, warning)| warning).collect();
        if let Some(more @ 1..) = warnings.len().checked_sub(MAX_WARNINGS) {
            warnings.truncate(MAX_WARNINGS);
            warnings.push(format!("and {more} more like these; `clyde skills`, `clyde agents` and `clyde plugin list` show all"));
        }
        // Any of these may be a guard, so none is left out.
        warnings.extend(self.loaded_plugins().flat_map(|plugin| plugin.errors()));
        for (ExtensionInfo { name, .. }, programs) in self.loaded_programs() {
            warnings.extend(programs.skipped.iter().map(|skipped| format!("in {name}: {skipped}")));
        }
        warnings
    }

    /// Accepts what the scanner found in whatever has this name, as it is now. A plugin's skills
    /// and agent types are accepted with it. Returns what to tell the user.
    pub fn allow(
        paths: &Paths,
        spec: &SessionSpec,
        policy: &Policy,
        name: &str,
        incognito: bool,
    ) -> Result<String> {
        let of_plugin = format!("plugin {name}");
        let mut allowed = Vec::new();
        let mut is_known = false;
        // Waiting for trust would hide what the scanner found.
        let discovery = DiscoveryOptions { thorough: true, incognito, trust_project: true };
        // What is in a plugin shows only once the plugin loads.
        for _ in 0..2 {
            let installed = Self::find(paths, spec, policy, discovery);
            let named =
                installed.infos().filter(|(_, it)| it.name == name || it.origin == of_plugin);
            for (kind, ExtensionInfo { name, status, .. }) in named {
                is_known = true;
                if status.is_flagged() {
                    scanner::allow(paths, name, &status.hash)?;
                    allowed.push(format!("Allowed the {kind} {name}, until its content changes."));
                }
            }
        }
        match (is_known, allowed.is_empty()) {
            (false, _) => Err(usage(format!(
                "no skill, agent type or plugin is named {name}; `clyde skills` lists them"
            ))),
            (true, true) => Ok(format!("The scanner is not holding back {name}.")),
            (true, false) => Ok(allowed.join("\n")),
        }
    }
}
