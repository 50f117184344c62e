//! What the model must always know. Each topic is appended when it differs from what the window
//! last said of it, so it is restated after a compaction or `/clear` with no more ado.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{Agent, AgentConfig, plan};
use crate::conversation::{Block, Context, Message, Prefix};
use crate::spec::Mode;
use crate::store::Entry;
use crate::tools::redaction::CallSecrets;
use crate::tools::shell::shell_folder;
use crate::workspace::PORTS_IN_BLOCK;

const WITHDRAWN: &str = "This no longer applies.";

impl Agent<'_> {
    /// What to append before the next request. With the user's `request`, files are read again.
    pub(super) async fn context_updates(
        &mut self,
        request: Option<&str>,
        new_prefix: Option<&Entry>,
    ) -> Vec<Block> {
        let window = self.conversation.window();
        let prefix = match new_prefix {
            Some(Entry::Prefix { prefix, .. }) => prefix,
            _ => &window.prefix,
        };
        let mut updates = unsent(current_context(&self.config, prefix, request), &window.messages);
        self.hook_loaded_instructions().await;
        if let Some(notices) = self.config.jobs.take_finished_notices(&self.config.context) {
            let notices = self.config.redact(notices, &window.messages, &CallSecrets::UNSEEN).await;
            updates.push(Context::new("jobs", notices));
        }
        if self.config.is_main_agent() {
            for late in self.config.hooks.take_late_context() {
                let late = self.config.redact(late, &window.messages, &CallSecrets::UNSEEN).await;
                updates.push(Context::new("hook", late));
            }
        }
        updates.into_iter().map(Block::Context).chain(self.conversation.pending.drain(..)).collect()
    }
}

/// Every standing topic, with an empty text where there is nothing to say.
pub fn current_context(
    config: &AgentConfig,
    prefix: &Prefix,
    request: Option<&str>,
) -> Vec<Context> {
    let mut topics = Vec::new();
    if request.is_some() {
        topics.push(Context::new("environment", environment(config)));
        topics.push(Context::new("session context", config.settings().context.join("\n\n")));
    }
    let more = config.toolbox.index(prefix, &config.policy(), config.supervisor.can_ask());
    topics.push(Context::new("more tools", more));
    for source in &config.context_sources {
        match source.topics(&config.context, request) {
            Ok(more) => topics.extend(more),
            Err(error) => config.warn(format!("{error:#}")),
        }
    }
    topics.push(Context::new("mode", mode(config)));
    topics
}

/// The topics on which the messages are out of date.
pub fn unsent(topics: Vec<Context>, messages: &[Arc<Message>]) -> Vec<Context> {
    let contexts = messages.iter().flat_map(|message| message.contexts());
    let told: HashMap<_, _> =
        contexts.map(|told| (told.topic.as_str(), told.text.as_str())).collect();
    let update = |mut context: Context| {
        if context.text.trim().is_empty() {
            context.text = WITHDRAWN.into();
        }
        (*told.get(context.topic.as_str()).unwrap_or(&WITHDRAWN) != context.text).then_some(context)
    };
    topics.into_iter().filter_map(update).collect()
}

fn environment(config: &AgentConfig) -> String {
    let paths = &config.context.paths;
    let mut lines = vec![format!("Working folder: {}", paths.cwd.display())];
    if paths.project.root != paths.cwd {
        lines.push(format!("Project root: {}", paths.project.root.display()));
    }
    let shell = shell_folder(&config.context);
    if shell != paths.cwd {
        lines.push(format!("Bash is now in: {}", shell.display()));
    }
    let extra = config.settings().permissions.additional_directories.iter();
    lines.extend(extra.map(|folder| format!("Also open to you: {}", folder.display())));
    lines.push(format!("Platform: {}", std::env::consts::OS));
    lines.push(format!("Date: {}", today()));
    lines.extend(paths.project.branch().map(|branch| format!("Git branch: {branch}")));
    lines.extend(config.context.env.set.get("CLYDE_PORT").map(|port| {
        format!("Ports for servers: {PORTS_IN_BLOCK}, from $CLYDE_PORT, which is {port}")
    }));
    lines.join("\n")
}

/// jiff would find the system's zone by listing every zone on the disk, which slows the launch.
fn today() -> jiff::civil::Date {
    let system =
        std::fs::read("/etc/localtime").ok().filter(|_| crate::env::verbatim("TZ").is_none());
    let zone = system.and_then(|rules| TimeZone::tzif("local", &rules).ok());
    jiff::Timestamp::now().to_zoned_datetime(zone.unwrap_or_else(TimeZone::system)).date()
}

fn mode(config: &AgentConfig) -> String {
    match config.mode() {
        Mode::Plan if config.toolbox.find(plan::EXIT_TOOL).is_ok() => match config
            .supervisor
            .can_ask()
        {
            true => plan::INSTRUCTIONS.into(),
            false => "Plan mode is on: the project is read-only, though you may try its tests. \
                      Nobody can approve a plan, so give yours as your answer."
                .into(),
        },
        Mode::Plan => {
            "Plan mode is on: the project is read-only, though you may try its tests.".into()
        }
        Mode::DontAsk => "Calls that would need the user's yes are denied.".into(),
        _ => String::new(),
    }
}
