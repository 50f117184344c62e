//! The one place that wires a spec, a journal and the parts below into a running agent.

mod parts;
mod servers;
mod services;
mod shared_tools;
mod subagents;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
pub use parts::child_env;
pub use servers::{check_servers, mcp_servers};
pub use services::file_history;

use self::services::SessionServices;
use crate::agent::{Agent, Control, ModelChain, NoticeLevel, context, prompt};
use crate::config::Paths;
use crate::conversation::{Context, Prefix, Usage};
use crate::extensions::plugins;
use crate::policy::Policy;
use crate::provider::{Model, Providers};
use crate::spec::{Mode, SessionSpec};
use crate::store::{Journal, Window};
use crate::tools::shell::{sandbox_status, sandbox_warning};

/// A spec whose rules and model have been checked. Nothing has been started or stored yet.
pub struct Launch {
    checked: CheckedSpec,
    model: Model,
}

struct CheckedSpec {
    paths: Arc<Paths>,
    spec: Arc<SessionSpec>,
    policy: Arc<Policy>,
    providers: Providers,
}

pub struct RunOptions {
    pub control: Arc<Control>,
    pub incognito: bool,
    pub trust_project: bool,
    /// The filter of `--debug`.
    pub debug: Option<String>,
    pub spent: BTreeMap<String, Usage>,
}

impl Launch {
    pub async fn check(paths: Paths, spec: SessionSpec) -> Result<Self> {
        let checked = CheckedSpec::new(paths, spec)?;
        let model = checked.providers.choose(&checked.spec.model).await?;
        Ok(Self { checked, model })
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn start(self, journal: Journal, run: RunOptions) -> Agent {
        let services = SessionServices::new(&self.checked, Some(&journal), run);
        let config = parts::config(&self.checked, services);
        let agent = Agent::new(
            journal,
            config,
            ModelChain::new(self.model),
            self.checked.spec.settings.effort,
        );
        announce(&agent);
        agent
    }

    /// Puts a running agent under this spec. Its journal, jobs and checkpoints carry on.
    pub fn apply_to(self, agent: &mut Agent) {
        agent.config = parts::config(&self.checked, SessionServices::of(agent));
        self.change_model(agent);
        announce(agent);
    }

    /// Like `apply_to`, but the mode and what the user has allowed stay as they are.
    pub fn refresh(mut self, agent: &mut Agent) {
        let mode = agent.config.control.mode();
        self.checked.policy = agent.config.policy();
        self.apply_to(agent);
        agent.config.control.update_status(|status| status.mode = mode);
    }

    /// Takes only the model and effort from this spec, so the mode and what was allowed stay.
    pub fn change_model(self, agent: &mut Agent) {
        agent.models = ModelChain::new(self.model);
        agent.effort = self.checked.spec.settings.effort;
        agent.config.context.spec =
            plugins::with_hooks(&self.checked.spec, &agent.config.skills.installed.plugins);
        agent.config.providers = self.checked.providers;
    }
}

/// What the next request would start with, found without launching anything.
pub fn preview(
    paths: Paths,
    spec: SessionSpec,
    window: &Window,
    trust_project: bool,
) -> Result<(Arc<Prefix>, Vec<Context>)> {
    let checked = CheckedSpec::new(paths, spec)?;
    let control = Arc::new(Control::new(tokio::sync::mpsc::unbounded_channel().0, false));
    control.update_status(|status| status.mode = checked.spec.settings.permission_mode);
    let run =
        RunOptions { control, incognito: true, trust_project, debug: None, spent: BTreeMap::new() };
    let config = parts::config(&checked, SessionServices::new(&checked, None, run));
    config.context.state.restore(window.state.clone());
    let model = checked.providers.full_name(&checked.spec.model).unwrap_or_default();
    let is_stored = window.basis == prompt::basis(&config, &model);
    let prefix = if is_stored { window.prefix.clone() } else { Arc::new(prompt::prefix(&config)) };
    let context = context::unsent(context::current_context(&config, &prefix, Some("")), &[]);
    Ok((prefix, context))
}

fn announce(agent: &Agent) {
    let (config, session) = (&agent.config, agent.journal.session());
    let settings = &config.context.spec.settings;
    let policy = config.policy();
    let tools = config.toolbox.all().map(|tool| tool.name().to_owned());
    let tools = tools.filter(|name| !policy.denies_tool(name)).collect();
    let sandbox = sandbox_status(&settings.sandbox);
    let bypasses = settings.permission_mode == Mode::BypassPermissions;
    if bypasses && let Some(warning) = sandbox_warning(&settings.sandbox) {
        config.control.notify(NoticeLevel::Warning, warning);
    }
    let model = agent.models.current();
    if settings.max_cost.is_some() && !model.has_price() {
        let name = model.name();
        let warning =
            format!("maxCost cannot stop {name}, whose price is not known; set it in `models`");
        config.control.notify(NoticeLevel::Warning, warning);
    }
    config.control.update_status(|status| {
        status.name.clone_from(&session.name);
        status.uuid.clone_from(&session.uuid);
        status.cwd.clone_from(&config.context.paths.cwd);
        status.incognito = config.context.incognito;
        status.profile.clone_from(&settings.profile);
        status.mode = settings.permission_mode;
        status.may_bypass = bypasses;
        status.tools = tools;
        status.mcp_servers =
            config.mcp.reports().into_iter().map(|it| (it.name, it.state)).collect();
        status.sandbox = sandbox;
        status.terminal = settings.terminal.clone();
    });
    agent.publish_status();
}

impl CheckedSpec {
    fn new(paths: Paths, spec: SessionSpec) -> Result<Self> {
        let policy = Arc::new(Policy::new(&spec, &paths)?);
        let providers = Providers::new(&spec.settings, &paths);
        Ok(Self { paths: Arc::new(paths), spec: Arc::new(spec), policy, providers })
    }
}
