//! Which tools, hooks and sources of context an agent gets.

use std::sync::{Arc, Weak};

use super::shared_tools::{SharedTools, own_context_sources};
use super::subagents::{SubagentFactory, models_of};
use super::{CheckedSpec, SessionResources};
use crate::agent::subagents::{self, SubagentSpawner};
use crate::agent::{
    self, AgentConfig, SessionHookListener, SessionPolicy, StreamDetail, Toolbox, plan,
    structured_output,
};
use crate::config::Paths;
use crate::extensions::active_skills::{self, Skills};
use crate::extensions::checks::Checks;
use crate::extensions::hooks::Hooks;
use crate::extensions::installed::Extensions;
use crate::extensions::instructions::Instructions;
use crate::extensions::map_context::MapContext;
use crate::extensions::notes::{NotesContext, Remember};
use crate::extensions::plugins::python::{self, PythonTools};
use crate::extensions::plugins::{self, Plugin};
use crate::extensions::project_context::ProjectContext;
use crate::extensions::{DiscoveryOptions, mcp};
use crate::process::ChildEnv;
use crate::provider::Providers;
use crate::spec::{Hook, Origin, SessionSpec};
use crate::tools::ToolContext;
use crate::tools::builtin::web_search::WebSearch;
use crate::tools::data::DataTool;
use crate::tools::map::{self, MapTool};

pub(super) fn config(checked: &CheckedSpec, lasting: SessionResources) -> Arc<AgentConfig> {
    Arc::new_cyclic(|itself| assemble(checked, lasting, itself.clone()))
}

fn assemble(
    checked: &CheckedSpec,
    lasting: SessionResources,
    itself: Weak<AgentConfig>,
) -> AgentConfig {
    let CheckedSpec { paths, spec, policy, providers, output_tool } = checked;
    let SessionResources { session, state, jobs, mcp, grants } = lasting;
    let (incognito, trust_project) = (session.incognito, session.trust_project);
    let discovery = DiscoveryOptions { thorough: false, incognito, trust_project };
    let installed = Extensions::find(paths, spec, policy, discovery);
    installed.warnings().into_iter().chain(policy.warnings()).for_each(|it| session.warn_once(it));
    let types = installed.agent_types();
    let models = models_of(&types, paths, trust_project);
    let env = child_env(&providers.with_models(models.iter().map(String::as_str)), spec, paths);
    let of_plugins = installed.loaded_plugins().flat_map(Plugin::server_entries);
    let servers = mcp::entries(spec, paths).into_iter().chain(of_plugins);
    // Another agent starts the servers, and finds its way in the code, by itself.
    let is_own_loop = spec.settings.other_engine().is_none();
    mcp.configure(servers.filter(|_| is_own_loop).collect(), &spec.settings, &env);
    let spec = plugins::with_hooks(spec, &installed.plugins);
    let mut every_hook: Vec<_> =
        spec.hooks.iter().chain(installed.header_hooks()).cloned().collect();
    // The status line's script runs unconfined too.
    let status_line = spec.settings.status_line.clone();
    every_hook.extend(status_line.map(|command| Hook { command, ..Hook::default() }));
    let mut policy = policy.with_hooks(&every_hook);
    if incognito && !session.control.attended {
        // Such a session's checkpoints end with the process, before anyone could rewind.
        policy = policy.with_checkpoint_room(0);
    }
    let policy = Arc::new(policy);
    let (session_uuid, trace) = (session.uuid.clone(), session.trace.clone());
    let hooks = Hooks::new(
        spec.hooks.clone(),
        paths.clone(),
        env.clone(),
        &session_uuid,
        trace,
        session.caller.clone(),
    );
    let listener = SessionHookListener {
        control: session.control.clone(),
        reports: session.detail == StreamDetail::WithHooks,
    };
    let hooks = hooks.in_session(Arc::new(listener), incognito);
    session.watch.restart(&spec.hooks, paths);
    let context = ToolContext { paths: paths.clone(), spec, env, state, session_uuid, incognito };
    let (skills, settings) = (Skills::new(installed), &context.spec.settings);

    let warned = session.clone();
    let warn = move |it| warned.warn_once(it);
    let python = Arc::new(PythonTools::new(&context, policy.clone(), warn.clone()));
    let mut shared = SharedTools {
        tools: vec![
            Arc::new(DataTool),
            Arc::new(WebSearch(agent::provider_search::of(itself.clone()))),
        ],
        sources: vec![python.clone()],
        context_sources: vec![Arc::new(Instructions::new(policy.clone(), warn))],
    };
    if is_own_loop
        && settings.map.enabled
        && settings.tools.keeps("Map")
        && !policy.denies_tool("Map")
    {
        shared.tools.push(Arc::new(MapTool));
        shared.context_sources.push(Arc::new(MapContext { policy: policy.clone() }));
        if session.control.attended {
            map::refresh_in_background(&context);
        }
    }

    // What follows is for the session's own agent alone.
    let mut context_sources = shared.context_sources.clone();
    let mut tools = [shared.tools(&jobs), plan::tools(&session.control)].concat();
    tools.push(Arc::new(Remember));
    tools.extend(output_tool.clone());
    let sources = shared.sources(&mcp);
    let mut spawner = None::<Arc<dyn SubagentSpawner>>;
    let factory = Arc::new(SubagentFactory { parent: itself, shared, types });
    if !factory.types.is_empty() && settings.tools.keeps("Agent") {
        tools.extend(subagents::tools(factory.clone(), &jobs));
        spawner = Some(factory.clone());
        context_sources.push(factory.clone());
    }
    tools.extend(agent::skills::tool(&skills, spawner));
    let may_list =
        settings.tools.keeps("Glob") && !policy.denies_tool("Glob") && !policy.denies_tool("Read");
    if may_list && !paths.home.starts_with(&paths.project.root) {
        context_sources.push(Arc::new(ProjectContext::new(
            paths.clone(),
            policy.clone(),
            !session.control.attended,
        )));
    }
    context_sources.push(Arc::new(NotesContext));
    context_sources.push(Arc::new(plan::GoalContext(session.control.clone())));
    let mut files = python::files_in(&paths.clyde_home.join("tools"));
    files.extend(skills.installed.loaded_plugins().flat_map(Plugin::tools));
    let names = tools.iter().map(|tool| tool.name()).chain(Toolbox::OWN_NAMES);
    python.add_files(files, names.chain([active_skills::TOOL]));
    let selection = settings.tools.clone();
    let toolbox = Toolbox::new(tools, sources, move |name| {
        name == structured_output::TOOL || selection.keeps(name)
    });
    context_sources.extend(own_context_sources(&mcp, &skills, &toolbox, &policy));
    AgentConfig {
        supervisor: session.clone(),
        session,
        context,
        toolbox,
        policy: SessionPolicy::new(policy, grants),
        hooks,
        verifier: Some(factory),
        checks: Arc::new(Checks::new(trust_project)),
        skills,
        context_sources,
        providers: providers.clone(),
        jobs,
        mcp,
    }
}

/// For running commands as a session with this spec would, where no session is open.
pub fn bare_context(paths: &Paths, spec: &SessionSpec) -> ToolContext {
    let env = child_env(&Providers::new(&spec.settings, paths), spec, paths);
    let (paths, spec) = (Arc::new(paths.clone()), Arc::new(spec.clone()));
    let (state, session_uuid) = Default::default();
    ToolContext { paths, spec, env, state, session_uuid, incognito: false }
}

/// What commands, hooks and servers get: the session's variables, and no provider's key.
pub fn child_env(providers: &Providers, spec: &SessionSpec, paths: &Paths) -> ChildEnv {
    let mut withheld = providers.key_variables();
    withheld.retain(|name| !spec.settings.pass_env.contains(name));
    let mut set = spec.settings.env.clone();
    if let Some(port) = paths.project.first_port(&paths.worktrees) {
        set.entry("CLYDE_PORT".into()).or_insert(port.to_string());
    }
    // Scripts that were written for Claude Code tell by this that an agent runs them.
    if spec.origins.values().any(Origin::is_claude_code) {
        set.insert("CLAUDECODE".into(), "1".into());
    }
    ChildEnv { set, withheld }
}
