//! The pickers that an editor shows for a session: its mode, model and effort.

use agent_client_protocol_schema::v1::{self as acp, SessionConfigOptionCategory as Category};
use serde_json::json;

use crate::protocol::SessionStatus;
use crate::provider::Providers;
use crate::spec::{Effort, Mode};

pub const MODE: &str = "mode";
pub const MODEL: &str = "model";
pub const EFFORT: &str = "effort";
const USUAL_EFFORT: &str = "default";

pub fn efforts() -> impl Iterator<Item = &'static str> {
    std::iter::once(USUAL_EFFORT).chain(Effort::NAMES)
}

/// The known models of the providers that have a key or run here. No server is asked.
pub fn usable_models(providers: &Providers) -> Vec<String> {
    let usable = providers
        .all()
        .filter(|it| it.is_local || providers.key_source(it).is_ok_and(|key| key.is_some()));
    let usable: Vec<_> = usable.map(|provider| format!("{}:", provider.name)).collect();
    let mut names = providers.known_names();
    names.retain(|name| usable.iter().any(|provider| name.starts_with(provider)));
    names
}

pub fn pickers(status: &SessionStatus, models: &[String]) -> Vec<acp::SessionConfigOption> {
    let choice =
        |value: &str, name: &str| acp::SessionConfigSelectOption::new(value.to_owned(), name);
    let picker = |id: &'static str, name: &str, category, current: &str, choices: Vec<_>| {
        acp::SessionConfigOption::select(id, name, current.to_owned(), choices).category(category)
    };
    let modes = modes(status)
        .available_modes
        .into_iter()
        .map(|it| choice(&it.id.0, &it.name).description(it.description));
    let unlisted = Some(&status.model).filter(|current| !models.contains(current));
    let models = unlisted.into_iter().chain(models).map(|name| choice(name, name));
    let effort = json!(status.effort);
    let efforts = efforts().map(|level| choice(level, level));
    vec![
        picker(MODE, "Mode", Category::Mode, status.mode.name(), modes.collect()),
        picker(MODEL, "Model", Category::Model, &status.model, models.collect()),
        picker(
            EFFORT,
            "Effort",
            Category::ThoughtLevel,
            effort.as_str().unwrap_or(USUAL_EFFORT),
            efforts.collect(),
        ),
    ]
}

pub fn modes(status: &SessionStatus) -> acp::SessionModeState {
    let describe = |mode: Mode| {
        let (name, description) = match mode {
            Mode::Plan => ("Plan", "Only reads, and then presents a plan"),
            Mode::DontAsk => ("Don't ask", "Denies whatever would need a yes"),
            Mode::Default => ("Default", "Asks before anything that changes things"),
            Mode::AcceptEdits => ("Accept edits", "Edits inside the project need no yes"),
            Mode::AllIn => ("All in", "Asks only for major moves, secrets and outside paths"),
            Mode::BypassPermissions => ("Bypass permissions", "Never asks"),
        };
        acp::SessionMode::new(mode.name(), name).description(description)
    };
    let offered =
        Mode::ALL.into_iter().filter(|it| *it != Mode::BypassPermissions || status.may_bypass);
    acp::SessionModeState::new(status.mode.name(), offered.map(describe).collect())
}
