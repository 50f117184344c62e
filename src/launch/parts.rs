//! Which tools, hooks and sources of context an agent gets.

use std::sync::Arc;

use parking_lot::Mutex;

use super::shared_tools::{SharedTools, add_own_context_sources};
use super::subagents::SubagentFactory;
use super::{CheckedSpec, SessionServices};
use crate::agent::subagents::{self, SubagentSpawner};
use crate::agent::{self, AgentConfig, NoticeLevel, Toolbox, plan};
use crate::extensions::active_skills::{self, Skills};
use crate::extensions::checks::Checks;
use crate::extensions::hooks::Hooks;
use crate::extensions::installed::InstalledExtensions;
use crate::extensions::instructions::Instructions;
use crate::extensions::map_context::MapContext;
use crate::extensions::notes::{NotesContext, Remember};
use crate::extensions::plugins::python::{self, PythonTools};
use crate::extensions::plugins::{self, Plugin};
use crate::extensions::{DiscoveryOptions, mcp};
use crate::process::ChildEnv;
use crate::provider::Providers;
use crate::spec::SessionSpec;
use crate::tools::ToolContext;
use crate::tools::data::DataTool;
use crate::tools::map::{self, MapTool};

pub(super) fn config(checked: &CheckedSpec, services: SessionServices) -> AgentConfig {
    let CheckedSpec { paths, spec, policy, providers } = checked;
    let SessionServices {
        session_uuid,
        incognito,
        trust_project,
        subagent_journals,
        control,
        costs,
        state,
        jobs,
        mcp,
        checkpoints,
        trace,
    } = services;
    let env = child_env(providers, spec);
    let discovery = DiscoveryOptions { thorough: false, incognito, trust_project };
    let installed = InstalledExtensions::find(paths, spec, policy, discovery);
    installed.warnings().iter().for_each(|warning| control.notify(NoticeLevel::Warning, warning));
    policy.warnings().for_each(|warning| control.notify(NoticeLevel::Warning, warning));
    let servers = mcp::entries(spec, paths)
        .into_iter()
        .chain(installed.loaded_plugins().flat_map(Plugin::server_entries));
    mcp.configure(servers.collect(), &spec.settings.mcp, &env);
    let spec = plugins::with_hooks(spec, &installed.plugins);
    let every_hook: Vec<_> = spec.hooks.iter().chain(installed.header_hooks()).cloned().collect();
    let policy = &Arc::new(policy.with_hooks(&every_hook));
    let hooks =
        Hooks::new(spec.hooks.clone(), paths.clone(), env.clone(), &session_uuid, trace.clone());
    let context = ToolContext {
        paths: paths.clone(),
        spec: spec.clone(),
        env,
        state,
        session_uuid,
        incognito,
    };
    let notified = control.clone();
    let python =
        Arc::new(PythonTools::new(&context, move |it| notified.notify(NoticeLevel::Warning, it)));
    let mut shared_tools =
        SharedTools { shared: vec![Arc::new(DataTool)], sources: vec![python.clone()] };

    let mut config = AgentConfig {
        context,
        toolbox: Toolbox::new(Vec::new(), Vec::new(), |_| false),
        policy: Arc::new(Mutex::new(policy.clone())),
        hooks,
        checks: Arc::new(Checks::new(trust_project)),
        skills: Skills::new(installed),
        context_sources: vec![Arc::new(Instructions { policy: policy.clone() })],
        providers: providers.clone(),
        control,
        costs,
        jobs,
        mcp,
        checkpoints,
        trace,
        trust_project,
        subagent: None,
    };

    if spec.settings.map.enabled && spec.settings.tools.keeps("Map") && !policy.denies_tool("Map") {
        shared_tools.shared.push(Arc::new(MapTool));
        config.context_sources.push(Arc::new(MapContext { policy: policy.clone() }));
        if config.control.attended {
            map::refresh_in_background(&config.context);
        }
    }

    // What follows is for the session's own agent alone.
    let mut tools = [shared_tools.tools(&config.jobs), plan::tools(&config.control)].concat();
    tools.push(Arc::new(Remember));
    let mut spawner = None::<Arc<dyn SubagentSpawner>>;
    let types = config.skills.installed.agent_types();
    let selection = spec.settings.tools.clone();
    if !types.is_empty() && selection.keeps("Agent") {
        let factory = Arc::new(SubagentFactory {
            parent: config.clone(),
            shared_tools: shared_tools.clone(),
            subagent_journals,
            types,
        });
        tools.extend(subagents::tools(factory.clone(), &config.jobs));
        spawner = Some(factory.clone());
        config.context_sources.push(factory);
    }
    tools.extend(agent::skills::tool(&config.skills, spawner));
    config.context_sources.push(Arc::new(NotesContext));
    config.context_sources.push(Arc::new(plan::GoalContext(config.control.clone())));
    let mut files = python::files_in(&paths.clyde_home.join("tools"));
    files.extend(config.skills.installed.loaded_plugins().flat_map(Plugin::tools));
    let names = tools.iter().map(|tool| tool.name()).chain(Toolbox::OWN_NAMES);
    python.offer(files, names.chain([active_skills::TOOL]));
    config.toolbox =
        Toolbox::new(tools, shared_tools.sources(&config), move |name| selection.keeps(name));
    add_own_context_sources(&mut config);
    config
}

/// What commands, hooks and servers get: the session's variables, and no provider's key.
pub fn child_env(providers: &Providers, spec: &SessionSpec) -> ChildEnv {
    let mut withheld = providers.key_variables();
    withheld.retain(|name| !spec.settings.pass_env.contains(name));
    ChildEnv { set: spec.settings.env.clone(), withheld }
}
