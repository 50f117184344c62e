//! Starting the agent on a transcript that is in step with the journal, and ending it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::aside::AsideRun;
use super::state::{AgentEvent, AgentLink, AgentStation, AgentWork, RunningAgent, VendorEngine};
use crate::agent::{AgentConfig, Conversation};
use crate::conversation::{Block, Message};
use crate::engines::mirror::{Mirror, TranscriptPlace};
use crate::engines::peer::JsonPeer;
use crate::engines::relay::{self, AgentConnection};
use crate::engines::scratch::ScratchFolder;
use crate::engines::screen::PromptState;
use crate::engines::translation::LaunchPlan;
use crate::engines::{handover, summary, version};
use crate::files::{self, Readers};
use crate::process::Command;
use crate::protocol::UserInput;

/// A longer message does not fit in one argument.
const MAX_ARGUMENT_BYTES: usize = 100_000;
const LONGEST_FIRST_HOOK: Duration = Duration::from_secs(15);

impl VendorEngine {
    pub(super) fn open_station(&self, config: &AgentConfig) -> Result<()> {
        let mut station = self.station.lock();
        if station.is_some() {
            return Ok(());
        }
        let mut stand_in = None;
        if config.session.incognito {
            let home = ScratchFolder::fleeting()?;
            let variables =
                self.vendor.stand_in_home(&self.program, &config.context.paths, &home.path)?;
            stand_in = Some((home, variables));
        }
        let folder = ScratchFolder::at(self.folder.clone())?;
        let (sender, screen) = (self.sender.clone(), self.screen.clone());
        let _listening =
            relay::listen(&folder.path, move |connection| match (connection, &screen) {
                (AgentConnection::Hook(call), _) => drop(sender.send(AgentEvent::Hook(call))),
                (AgentConnection::Terminal(stream), Some(screen)) => screen.attach(stream),
                (AgentConnection::Terminal(_), None) => {}
            })?;
        *station = Some(AgentStation { _listening, folder, stand_in });
        Ok(())
    }

    /// Whether the running agent has another conversation or mode than the session.
    pub(super) fn is_out_of_step(&self, conversation: &Conversation) -> bool {
        let has_parted = self.mirror.as_ref().is_none_or(|it| !it.place.is_in_step(conversation));
        self.agent
            .as_ref()
            .is_some_and(|agent| has_parted || agent.mode != conversation.config.mode())
    }

    /// A message that is given at the start is never typed, so no dialog can take it for keys.
    pub(super) async fn start(
        &mut self,
        conversation: &mut Conversation,
        input: &mut Option<UserInput>,
    ) -> Result<()> {
        let config = conversation.config.clone();
        self.open_station(&config)?;
        self.program.version_remark = version::remark(self.vendor, &self.program, &config).await;
        let (mut program, mut folder, paths) =
            (self.program.clone(), self.folder.clone(), &*config.context.paths);
        if let Some((home, variables)) =
            self.station.lock().as_ref().and_then(|it| it.stand_in.as_ref())
        {
            program.env.extend(variables.clone());
            folder = home.path.join("clyde");
        }
        let mut plan = LaunchPlan {
            name: conversation.journal.session().name.clone(),
            folder,
            has_screen: self.screen.is_some(),
            ..self.plan(&program, &config)
        };
        let known = TranscriptPlace::of(&conversation.journal.session().setup);
        if known.is_none_or(|place| place.engine != self.vendor.name()) {
            let mut aside =
                AsideRun { vendor: self.vendor, plan: &plan, screen: self.screen.as_deref() };
            summary::compact_if_too_long(conversation, &mut aside).await?;
        }
        self.mirror = Some(Mirror::open(self.vendor, conversation, &mut plan)?);
        let mut launch = self.vendor.translate(&plan);
        launch.check(&program)?;
        launch.warnings.drain(..).for_each(|warning| config.session.warn_once(warning));
        for (file, content) in &launch.files {
            files::create_private_dir(&plan.folder)?;
            files::replace(file, content.as_bytes(), Readers::OwnerOnly)?;
        }
        launch.env.insert(relay::VARIABLE.into(), self.folder.to_string_lossy().into());
        launch.env.extend(
            config
                .context
                .env
                .set
                .get_key_value("CLYDE_PORT")
                .map(|(name, port)| (name.clone(), port.clone())),
        );
        let env = crate::process::ChildEnv { set: launch.env, withheld: Vec::new() };
        let with_args = |args| Command::new(&program.file, &paths.cwd, &env).args(args);
        let is_guarded = !plan.call_guards().is_empty();
        let is_held = is_guarded && self.vendor.reports_its_start();
        if is_guarded && !is_held && plan.has_screen {
            // Only its structured protocol tells whether hooks run before there is a message.
            plan.has_screen = false;
            let probe = with_args(self.vendor.translate(&plan).args);
            let mut peer = Box::new(JsonPeer::start(&program, probe, <_>::default())?);
            let has_hooks = self.vendor.greet(&mut peer, &plan).await;
            peer.end().await;
            if !has_hooks? {
                self.do_without_hooks(&config)?;
            }
        }
        let (mut command, writes) = (with_args(launch.args), self.calls.writes.clone());
        command.confinement = writes.watch(&program, &config);
        let link = match self.screen.clone() {
            Some(screen) => {
                let fits = |it: &UserInput| {
                    it.text.len() < MAX_ARGUMENT_BYTES && !config.session.incognito && !is_held
                };
                if let Some(first) = input.clone().filter(fits) {
                    command = command.args(["--".into(), as_keys(&first.text)]);
                    self.commit_request(conversation, first)?;
                    *input = None;
                }
                screen.hold_keys(is_held);
                AgentLink::Screen(screen.start(command, writes)?.into())
            }
            None => {
                let mut peer = Box::new(JsonPeer::start(&program, command, writes)?);
                if !self.vendor.greet(&mut peer, &plan).await? {
                    self.do_without_hooks(&config)?;
                }
                self.vendor.open_transcript(&mut peer, &plan).await?;
                AgentLink::Structured(peer)
            }
        };
        let (state, has_hooks, has_jobs, patience) = Default::default();
        self.agent = Some(RunningAgent {
            link,
            mode: plan.mode,
            state,
            has_hooks,
            has_jobs,
            is_held,
            patience,
        });
        // On a screen, a dialog may come first and wait for as long as the user does.
        if self.screen.is_none() {
            self.expect_hooks();
        }
        Ok(())
    }

    pub(super) fn expect_hooks(&mut self) {
        let sender = self.sender.clone();
        let overdue = async move {
            tokio::time::sleep(LONGEST_FIRST_HOOK).await;
            let _ = sender.send(AgentEvent::HooksOverdue);
        };
        if let Some(agent) = self.agent.as_mut().filter(|it| it.is_held) {
            agent.patience.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(overdue)));
        }
    }

    /// For an agent that has begun to work. Without hooks, only its transcript tells of the message,
    /// and the checkpoint that this opens must come before any write.
    pub(super) fn hold_unannounced_writes(&self, config: &AgentConfig) {
        let is_known = self.agent.as_ref().is_some_and(|agent| agent.has_hooks)
            || self.work.as_ref().is_some_and(|work| work.lacks_hooks);
        // A command that the user has run with `!` is no message.
        if !is_known && self.prompt() != PromptState::Menu {
            self.calls.writes.hold(self.vendor.home(&self.program, &config.context.paths));
        }
    }

    pub(super) fn note_hook(&mut self) {
        self.calls.writes.release();
        let Some(agent) = &mut self.agent else { return };
        (agent.has_hooks, agent.patience) = (true, None);
        if std::mem::take(&mut agent.is_held)
            && let Some(screen) = &self.screen
        {
            // The keys that have passed so far went to its first dialogs.
            screen.set_prompt(PromptState::Clear);
            screen.hold_keys(false);
        }
    }

    pub(super) fn do_without_hooks(&self, config: &AgentConfig) -> Result<()> {
        let (title, plan) = (self.program.title(), self.plan(&self.program, config));
        let cause = format!(
            "{title} does not run clyde's hooks, which its settings or its version may forbid"
        );
        let guards = plan.call_guards();
        ensure!(
            guards.is_empty(),
            "{cause}. It cannot keep {} without them, so it was stopped",
            guards[0]
        );
        config.session.warn_once(format!(
            "{cause}. It gets no context from clyde, and only its own dialogs can ask"
        ));
        Ok(())
    }

    fn commit_request(&mut self, conversation: &mut Conversation, input: UserInput) -> Result<()> {
        let mut blocks = handover::take_context(conversation);
        let undelivered = Some(handover::context_text(&blocks));
        if self.screen.is_some() && !input.images.is_empty() {
            conversation
                .config
                .warn("the images were left out; paste them in the agent's own interface");
        }
        blocks.extend(input.images.into_iter().filter(|_| self.screen.is_none()).map(Block::Image));
        blocks.push(Block::Text(input.text));
        let request = Message { typed: input.typed, ..Message::user(blocks) };
        self.mirror
            .as_mut()
            .context("there is no transcript")?
            .commit_request(conversation, request)?;
        self.work = Some(AgentWork { undelivered, has_request: true, ..AgentWork::new() });
        Ok(())
    }

    /// Gives the agent the message, unless it is at work, shows a dialog or is being typed at.
    pub(super) async fn offer(
        &mut self,
        conversation: &mut Conversation,
        input: &mut Option<UserInput>,
    ) -> Result<()> {
        if input.is_none() || self.work.is_some() || self.has_draft() {
            return Ok(());
        }
        if self.may_start_afresh() || self.is_out_of_step(conversation) {
            self.stop(conversation).await;
        }
        if self.agent.is_none() {
            self.start(conversation, input).await?;
        }
        let Some(message) = input.clone().filter(|_| !self.is_held()) else { return Ok(()) };
        match self.screen.clone() {
            None => {
                let schema = conversation
                    .config
                    .settings()
                    .output_schema
                    .as_deref()
                    .map(serde_json::from_str::<Value>);
                let prompt =
                    self.vendor.prompt(self.transcript_id(), &message, schema.transpose()?);
                self.commit_request(conversation, message)?;
                *input = None;
                self.send(prompt);
            }
            Some(screen) if self.state().is_at_rest() && screen.prompt() == PromptState::Clear => {
                let keys = as_keys(&message.text);
                self.commit_request(conversation, message)?;
                *input = None;
                let typing = AbortOnDropHandle::new(tokio::spawn(screen.type_message(keys)));
                if let Some(work) = &mut self.work {
                    work.typing = Some(typing);
                }
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Only a new start is sure to close a menu and to clear the prompt. It must take nothing from a
    /// user who is still there.
    fn may_start_afresh(&self) -> bool {
        !self.has_jobs()
            && match self.prompt() {
                PromptState::Clear | PromptState::Command | PromptState::Draft => false,
                _ if !self.is_attached() => true,
                PromptState::Menu => self.state().is_at_rest() && self.is_left_alone(),
                PromptState::Returned => false,
            }
    }

    /// Whether only the user can make way for a message.
    pub(super) fn is_prompt_in_use(&self) -> bool {
        self.prompt() != PromptState::Clear
            && !self.may_start_afresh()
            && (self.is_left_alone() || !self.is_attached())
    }

    /// Ends the agent. Returns the last words on its screen.
    pub(super) async fn stop(&mut self, conversation: &mut Conversation) -> String {
        self.withdraw_asks();
        self.asks.abort_all();
        self.work.iter_mut().for_each(|work| work.typing = None);
        self.calls.writes.release();
        let started_in = self.agent.as_ref().map(|agent| agent.mode);
        let mut last_words = String::new();
        let ending = async {
            match (self.agent.take().map(|agent| agent.link), &self.screen) {
                (Some(AgentLink::Structured(peer)), _) => peer.end().await,
                (Some(AgentLink::Screen(shown)), Some(screen)) => {
                    shown.process.end().await;
                    drop(shown);
                    last_words = screen.drain().await;
                    screen.hold_keys(false);
                }
                _ => {}
            }
        };
        let (mut ending, mut kept) = (Box::pin(ending), Vec::new());
        loop {
            tokio::select! {
                () = &mut ending => break,
                // A hook that waits would keep it from ending. A guard that is dropped says no.
                Some(event) = self.events.recv() => kept.extend(matches!(event, AgentEvent::Screen(_)).then_some(event)),
            }
        }
        drop(ending);
        kept.into_iter().for_each(|event| drop(self.sender.send(event)));
        let synced = self.sync(conversation, true).await;
        let kept = started_in.map_or(Ok(()), |mode| self.read_choices(conversation, mode));
        if let Err(error) = synced.and(kept) {
            conversation.config.warn(format!("{error:#}"));
        }
        self.calls.end_all(&conversation.config).await;
        conversation.config.session.control.keep_for_agent(false);
        last_words
    }
}

/// Text that an agent's prompt takes for neither keys nor a command of its own.
fn as_keys(text: &str) -> String {
    let text = crate::text::printable(text);
    if text.starts_with(['/', '!', '#']) { format!("\u{200b}{text}") } else { text.into() }
}
