//! `-p`: one turn with nobody to ask.

mod claude_json;
mod options;
pub mod sdk;
mod stream;

use anyhow::{Context, Result};
use options::notice;
pub use options::{OutputFormat, PrintOptions};
use serde_json::Value;
use stream::JsonStream;

use super::output;
use super::signals::{Signals, StopSignal};
use crate::error::Exit;
use crate::protocol::{Event, NoticeLevel, Op, SessionClient, TurnEnd, TurnOutcome, UserInput};
use crate::store;
use crate::text::one_line;

pub async fn run(client: SessionClient, input: UserInput, options: PrintOptions) -> Result<()> {
    let (mut signals, requests) = (Signals::listen()?, client.requests.clone());
    if !options.has_lines() && !options.verbose {
        client.gather_progress();
    }
    let stream = JsonStream::new(options.partial_messages, &client.view.status);
    let mut printer = Printer { client, options, stream, input: Some(input), kept: Vec::new() };
    printer.send_once_idle();
    // A reader that is slow blocks the printing, and signals must be heard meanwhile.
    let mut printing = tokio::task::spawn_blocking(|| futures::executor::block_on(printer.run()));
    let mut was_signalled = false;
    loop {
        tokio::select! {
            printed = &mut printing => return printed?,
            signal = signals.next() => {
                // One hang-up may be heard twice.
                if std::mem::replace(&mut was_signalled, true) && signal != StopSignal::HangUp {
                    return Err(Exit::INTERRUPTED.into());
                }
                requests.send(match signal {
                    StopSignal::Interrupt => Op::Close,
                    StopSignal::Terminate => Op::Stop,
                    StopSignal::HangUp => Op::HangUp,
                });
            }
        }
    }
}

/// A script that asked for JSON gets its result also when no session came to run.
pub fn failed_launch(error: &anyhow::Error, format: OutputFormat) {
    if format != OutputFormat::Text {
        let _ = output::json_line(&claude_json::failed_launch(error));
    }
}

struct Printer {
    client: SessionClient,
    options: PrintOptions,
    stream: JsonStream,
    input: Option<UserInput>,
    /// The lines that `json` with `--verbose` prints together.
    kept: Vec<Value>,
}

impl Printer {
    /// The session may have work of its own to finish first, as `fork --summary` has.
    fn send_once_idle(&mut self) {
        if let Some(input) = self.input.take_if(|_| !self.client.is_busy()) {
            self.client.send(Op::Send(input));
        }
    }

    async fn run(mut self) -> Result<()> {
        let printed = self.follow().await;
        self.client.send(Op::Close);
        while let Some(message) = self.client.next().await {
            match message.event() {
                Some(Event::Notice(level, text)) => notice(*level, text),
                Some(Event::Closed { crash: Some(crash), .. }) => return Err(crash.clone().into()),
                _ => {}
            }
        }
        printed
    }

    async fn follow(&mut self) -> Result<()> {
        let view = &self.client.view;
        view.notices.iter().for_each(|(level, text)| notice(*level, text));
        self.print_init()?;
        loop {
            let message =
                self.client.next().await.context("the session ended before its turn did")?;
            if let Some(event) = message.event().filter(|_| self.options.has_lines()) {
                for line in self.stream.lines(event, &self.client.view.status) {
                    self.print(line)?;
                }
            }
            match message.event() {
                Some(Event::Finished(outcome))
                    if self.input.is_some() && outcome.end == TurnEnd::Done => {}
                Some(Event::Finished(outcome)) => return self.finish(outcome),
                Some(event) => self.show(event)?,
                None => {}
            }
            self.send_once_idle();
        }
    }

    fn show(&mut self, event: &Event) -> Result<()> {
        let is_verbose = self.options.verbose && !self.options.has_lines();
        match event {
            Event::Replaced(_) => self.print_init()?,
            Event::ToolStarted(info) if is_verbose => {
                output::say(format_args!(
                    "{} {}",
                    info.call.name,
                    one_line(&info.call.subject(), 200)
                ));
            }
            Event::ToolFinished { result, took, .. } if is_verbose => {
                let state = if result.is_error { "failed" } else { "done" };
                output::say(format_args!(
                    "  {state} in {took:.0?}: {}",
                    one_line(&result.text, 200)
                ));
            }
            Event::Notice(level, text) => notice(*level, text),
            Event::Activity(text) if text == store::WAITING => notice(NoticeLevel::Warning, text),
            _ => {}
        }
        Ok(())
    }

    fn print_init(&mut self) -> Result<()> {
        match self.options.has_lines() {
            true => self.print(claude_json::init(&self.client.view, self.options.key_source)),
            false => Ok(()),
        }
    }

    fn print(&mut self, line: Value) -> Result<()> {
        let line = claude_json::stamped(line, &self.client.view.status);
        if self.options.format != OutputFormat::StreamJson {
            self.kept.push(line);
            return Ok(());
        }
        // A stream that has lost its reader stops the turn, which must not look like success.
        let cut_short = |error: anyhow::Error| match error.is::<Exit>() {
            true => Exit::READER_GONE.into(),
            false => error,
        };
        output::write(format!("{line}\n").as_bytes()).map_err(cut_short)
    }

    /// The turn is over by now, so a reader that has left does not change the exit code.
    fn print_result(&mut self, outcome: &TurnOutcome) -> Result<()> {
        let status = &self.client.view.status;
        let result =
            || claude_json::stamped(self.options.result(outcome, &outcome.usage, status), status);
        match self.options.format {
            OutputFormat::Text => output::show(&outcome.answer),
            OutputFormat::Json if self.options.has_lines() => {
                self.kept.push(result());
                output::json_line(&self.kept)
            }
            _ => output::json_line(&result()),
        }
    }

    fn finish(&mut self, outcome: &TurnOutcome) -> Result<()> {
        outcome.denied.iter().for_each(|denial| output::say(format_args!("clyde: {denial}")));
        if let Some(problem) = outcome.end.problem() {
            output::say(format_args!("clyde: {problem}"));
        }
        self.print_result(outcome)?;
        match outcome.end {
            TurnEnd::Interrupted => Err(Exit::INTERRUPTED.into()),
            _ if self.options.has_failed(outcome) => Err(Exit::FAILED.into()),
            _ => Ok(()),
        }
    }
}
