//! The `agent` setting: a session that is itself of an agent type, which can only restrict it.

use anyhow::Result;

use crate::config::Paths;
use crate::error::usage;
use crate::extensions::DiscoveryOptions;
use crate::extensions::agent_types::AgentType;
use crate::extensions::installed::Extensions;
use crate::policy::Policy;
use crate::provider::Providers;
use crate::spec::{LayerName, ModelChoice, Rule, Selection, SessionSpec, Style, Verdict};

/// Not inlined, so that a launch without the setting does not touch the stack that this needs.
#[inline(never)]
pub(super) fn apply(
    name: &str,
    spec: &mut SessionSpec,
    paths: &Paths,
    trust_project: bool,
) -> Result<()> {
    let (kind, origin) = (find(name, spec, paths, trust_project)?, spec.origin("agent"));
    let is_open = |key| spec.origin(key).layer < LayerName::Profile;
    let (model_is_open, effort_is_open) = (is_open("model"), is_open("effort"));
    if let Some(model) = kind.model.filter(|_| model_is_open) {
        // An agent type cannot take the conversation to another provider.
        let providers = Providers::new(&spec.settings, paths);
        if providers
            .full_name(&spec.model)
            .is_some_and(|usual| providers.share_provider(&model, &usual))
        {
            spec.model = ModelChoice::Named(model);
        }
    }
    let denied = |text| Rule {
        verdict: Verdict::Deny,
        text,
        origin: origin.clone(),
        anchor: paths.project.root.clone(),
    };
    spec.rules.extend(kind.rules.1.into_iter().map(denied));
    spec.hooks.extend(kind.programs.hooks);
    spec.style =
        Some(Style { name: kind.name, text: kind.instructions, keep_coding_instructions: true });
    let settings = &mut spec.settings;
    if let Some(tools) = kind.tools {
        settings.tools =
            Selection(Some(tools.into_iter().filter(|it| settings.tools.keeps(it)).collect()));
    }
    for (name, server) in kind.programs.servers {
        settings.mcp_servers.entry(name).or_insert(server);
    }
    let mode = settings.permission_mode;
    settings.permission_mode = kind.mode.filter(|own| mode.is_looser_than(*own)).unwrap_or(mode);
    settings.effort = kind.effort.filter(|_| effort_is_open).or(settings.effort);
    settings.max_turns = kind.max_turns.into_iter().chain(settings.max_turns).min();
    Ok(())
}

/// A missing agent type is an error, because going on without it would drop its limits.
fn find(name: &str, spec: &SessionSpec, paths: &Paths, trust_project: bool) -> Result<AgentType> {
    let discovery = DiscoveryOptions { thorough: false, incognito: true, trust_project };
    let all = Extensions::find(paths, spec, &Policy::new(spec, paths)?, discovery).agents;
    let is_named = |own: &str| own.eq_ignore_ascii_case(name) || own.ends_with(&format!(":{name}"));
    let named = all.into_iter().filter(|(info, _)| is_named(&info.name));
    let cause = match named.min_by_key(|(info, _)| (!info.status.loads(), info.name.len())) {
        Some((_, kind)) if kind.profile.is_some() => "it names a profile; use --profile".into(),
        Some((info, kind)) if info.status.loads() => return Ok(kind),
        Some((info, _)) => info.status.reason.unwrap_or_default(),
        None if let Some(reader) = AgentType::reader(name, &spec.settings.agents) => {
            return Ok(reader);
        }
        None => "there is none of that name; `clyde agents` lists them".into(),
    };
    Err(usage(format!("{} asks for the agent type {name}, but {cause}", spec.origin("agent"))))
}
