//! `-p`: one turn with nobody to ask.

mod claude_json;

use anyhow::{Context, Result};
use serde_json::Value;

use super::output;
use super::signals::Signals;
use crate::agent::{Event, NoticeLevel, Op, SessionStatus, TurnEnd, TurnOutcome, UserInput};
use crate::error::Exit;
use crate::sessions::SessionHandle;
use crate::text::one_line;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
    StreamJson,
}

#[derive(Clone, Copy, Default)]
pub struct PrintOptions {
    pub format: OutputFormat,
    /// Adds the reply's pieces to `stream-json` as they arrive.
    pub partial_messages: bool,
    /// Shows tool calls on stderr.
    pub verbose: bool,
    pub fail_on_denied: bool,
    /// The session has work of its own to finish before the input, as `fork --summary` has.
    pub after_other_work: bool,
}

pub async fn run(mut link: SessionHandle, input: UserInput, options: PrintOptions) -> Result<()> {
    let mut signals = Signals::listen()?;
    let mut input = Some(input);
    if !options.after_other_work {
        link.ops.send(Op::Send(input.take().unwrap_or_default()))?;
    }
    let mut printer = Printer { options, status: Box::default() };
    let (mut outcome, mut printed) = (None, Ok(()));
    loop {
        let event = tokio::select! {
            biased;
            event = link.events.recv() => Some(event),
            _ = signals.next() => None,
        };
        let op = match event {
            Some(None | Some(Event::Closed { .. })) => break,
            None => Op::Close,
            Some(Some(Event::Finished(finished))) => match input.take() {
                Some(input) if finished.end == TurnEnd::Done => Op::Send(input),
                _ => {
                    printed = printed.and_then(|()| printer.finish(&finished));
                    outcome = Some(finished);
                    Op::Close
                }
            },
            Some(Some(event)) => {
                printed = printed.and_then(|()| printer.show(event));
                if printed.is_ok() {
                    continue;
                }
                Op::Close
            }
        };
        let _ = link.ops.send(op);
    }
    printed?;
    let outcome = outcome.context("the session ended before its turn did")?;
    match outcome.end {
        TurnEnd::Interrupted => Err(Exit::INTERRUPTED.into()),
        _ if printer.has_failed(&outcome) => Err(Exit::FAILED.into()),
        _ => Ok(()),
    }
}

/// A script that asked for JSON gets its result also when no session came to run.
pub fn failed_launch(error: &anyhow::Error, format: OutputFormat) {
    if format != OutputFormat::Text {
        let printer = Printer { options: PrintOptions::default(), status: Box::default() };
        let outcome =
            TurnOutcome { end: TurnEnd::Failed(format!("{error:#}")), ..TurnOutcome::default() };
        let _ = printer.line(claude_json::result(&outcome, &printer.status, true));
    }
}

struct Printer {
    options: PrintOptions,
    status: Box<SessionStatus>,
}

impl Printer {
    fn show(&mut self, event: Event) -> Result<()> {
        let streams = self.options.format == OutputFormat::StreamJson;
        match event {
            Event::Opened { status, commands, .. } => {
                self.status = status;
                if streams {
                    self.line(claude_json::init(&self.status, &commands))?;
                }
            }
            Event::Status(status) => self.status = status,
            Event::Message(message) if streams => {
                if let Some(line) = claude_json::message(&message) {
                    self.line(line)?;
                }
            }
            Event::Text(text) if streams && self.options.partial_messages => {
                self.line(claude_json::delta("text", &text))?;
            }
            Event::Reasoning(text) if streams && self.options.partial_messages => {
                self.line(claude_json::delta("thinking", &text))?;
            }
            Event::ToolStarted { call, .. } if self.options.verbose && !streams => {
                output::say(format_args!("{} {}", call.name, one_line(&call.subject(), 200)));
            }
            Event::ToolFinished { result, took, .. } if self.options.verbose && !streams => {
                let state = if result.is_error { "failed" } else { "done" };
                output::say(format_args!(
                    "  {state} in {took:.0?}: {}",
                    one_line(&result.text, 200)
                ));
            }
            Event::Notice { level: NoticeLevel::Info, text } => output::say(text),
            Event::Notice { text, .. } => output::say(format_args!("clyde: {text}")),
            _ => {}
        }
        Ok(())
    }

    fn finish(&self, outcome: &TurnOutcome) -> Result<()> {
        for denial in &outcome.denied {
            let (tool, subject) = (&denial.call.name, one_line(&denial.call.subject(), 200));
            output::say(format_args!("clyde: denied {tool}({subject}): {}", denial.reason));
        }
        if let Some(problem) = outcome.end.problem() {
            output::say(format_args!("clyde: {problem}"));
        }
        match self.options.format {
            OutputFormat::Text => output::show(&outcome.answer),
            _ => self.line(claude_json::result(outcome, &self.status, self.has_failed(outcome))),
        }
    }

    fn has_failed(&self, outcome: &TurnOutcome) -> bool {
        outcome.end != TurnEnd::Done || (self.options.fail_on_denied && !outcome.denied.is_empty())
    }

    fn line(&self, mut line: Value) -> Result<()> {
        line["session_id"] = self.status.uuid.as_str().into();
        line["uuid"] = uuid::Uuid::new_v4().to_string().into();
        output::write(format!("{line}\n").as_bytes())
    }
}
