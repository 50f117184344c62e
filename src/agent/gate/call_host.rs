//! What a running tool may ask of the gate.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Gate, ParkPermission, asks_by_itself};
use crate::agent::changed_files::source_at;
use crate::conversation::ToolCall;
use crate::files;
use crate::policy::Touch;
use crate::process::{Confinement, WriteObserver};
use crate::protocol::{Ask, Event};
use crate::spec::{HookPoint, Mode};
use crate::store::checkpoints::{CommandRecorder, NamedWrite};
use crate::tools::{AskPreview, Question, RealFilesystem, ToolHost};

pub(super) struct CallHost<'a> {
    pub gate: &'a Gate<'a>,
    pub call: &'a ToolCall,
    pub was_approved: bool,
    /// What git puts into the files was not written by the model, and is not checked.
    pub is_checked: bool,
    /// `None` for a call that only reads.
    pub command: Option<CommandRecorder>,
    pub has_asked: AtomicBool,
}

#[async_trait]
impl ToolHost for CallHost<'_> {
    fn progress(&self, text: &str) {
        if self.gate.config.session.control.attended {
            let (id, text) = (self.call.id.clone(), text.into());
            self.gate.config.emit(Event::ToolProgress { id, text });
        }
    }

    fn observe_writes(&self) -> Option<Arc<dyn WriteObserver>> {
        let (checkpoint, root) =
            (self.command.as_ref()?.observer()?, &self.gate.config.context.paths.project.root);
        Some(if self.is_checked {
            self.gate.changed.observer(checkpoint, root)
        } else {
            checkpoint
        })
    }

    async fn before_command(&self, command: &str, cwd: &Path, sandbox: &mut Option<Confinement>) {
        let (Some(recorder), config) = (&self.command, self.gate.config) else { return };
        let changes = config.policy().foreseen_changes(command, cwd, &RealFilesystem);
        let root = &config.context.paths.project.root;
        let (mut written, mut removed) = (Vec::new(), Vec::new());
        for named in changes.named.iter().filter(|_| self.is_checked) {
            match named {
                NamedWrite::Write(path) => written.push(path.clone()),
                NamedWrite::Remove(path) => removed.extend(source_at(path, root)),
            }
        }
        // What a move or a removal breaks lies in other files, where only the old problems tell it apart.
        self.gate.prepare_checks(&removed).await;
        // A command that is not watched announces nothing, but its text may name files.
        if sandbox.as_ref().is_none_or(|it| it.watched.is_empty()) {
            written
                .iter()
                .chain(&removed)
                .for_each(|path| self.gate.changed.note_write(path, root));
        }
        recorder.begin(changes, sandbox).await;
    }

    async fn permit(&self, touch: Touch) -> Result<()> {
        let shown = match &touch {
            Touch::Read(path)
            | Touch::Search(path)
            | Touch::Write(path)
            | Touch::Midway(path, _) => files::resolve(path).display().to_string(),
            Touch::Shell { command: text, .. } | Touch::Fetch(text) | Touch::Signal(text) => {
                text.clone()
            }
            Touch::Connect { host, port, .. } => format!("{host}:{port}"),
            Touch::Effect | Touch::WebSearch => self.call.input.to_string(),
        };
        let decision = self.gate.decide(self.call, &[touch]);
        let command = self.call.input["command"].as_str().filter(|_| self.call.name == "Bash");
        let shown = match command {
            Some(command) => format!("{shown}\n\nThis command is running, and waits:\n{command}"),
            None => shown,
        };
        let preview = || Ok(AskPreview::Text(shown));
        self.gate.settle_midway(self.call, &decision, preview).await
    }

    async fn permit_as(&self, tool: &str, input: &Value) -> Result<()> {
        if self.call.name == tool && self.was_approved {
            return Ok(());
        }
        let call = ToolCall { id: self.call.id.clone(), name: tool.into(), input: input.clone() };
        let decision = self.gate.decide(&call, &[]);
        let preview = || Ok(AskPreview::Text(format!("{:#}", self.call.input)));
        self.gate.settle_midway(&call, &decision, preview).await
    }

    async fn hook_form(&self, point: HookPoint, server: &str, fields: Value) -> Option<Value> {
        let hooked =
            self.gate.config.hook_at(point, Some(server), self.gate.messages, || fields).await;
        hooked.block.map(|_| json!({"action": "decline"})).or(hooked.form_answer)
    }

    async fn ask(&self, question: Question) -> Option<Vec<String>> {
        let config = self.gate.config;
        if !config.supervisor.can_ask() || config.mode() == Mode::DontAsk {
            return None;
        }
        let mut ask = Ask::from(question);
        let is_first = !self.has_asked.swap(true, Ordering::Relaxed);
        // Between its questions AskUserQuestion does nothing, and the earlier answers are kept.
        let has_not_acted = is_first || (self.call.name == "AskUserQuestion" && !self.was_approved);
        if has_not_acted && self.gate.parking != ParkPermission::Never && asks_by_itself(self.call)
        {
            ask = ask.resumable(
                &self.call.id,
                config.supervisor.call_origin(),
                &config.context.paths.cwd,
            );
        }
        config.session.control.question(ask).await
    }
}
