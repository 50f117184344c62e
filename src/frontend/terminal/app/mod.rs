//! The state of the full terminal, and what the session's events do to it.

mod dialogs;
mod keys;
mod view;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use self::dialogs::OpenDialog;
use super::calls::EndedCall;
use super::draw::screen::Size;
use super::input::composer::Composer;
use super::input::keys::KeyPress;
use super::input::{interactive, keymap};
use super::stream::StreamKind;
use super::transcript::Transcript;
use super::{messages, tty};
use crate::config::Paths;
use crate::protocol::{
    Ask, CallKind, CallOrigin, Event, Failure, FailureKind, NoticeLevel, Op, RequestId,
    ServerMessage, SessionClient, SessionStatus, SlashCommandOutput, TurnOutcome, UserInput,
};
use crate::sessions::display;
use crate::spec::Mode;
use crate::text;

/// A turn that takes this long says so at its end.
const LONG_TURN: Duration = Duration::from_secs(30);
const DRAFT_PERIOD: Duration = Duration::from_millis(300);
const FOLDED: &str = "… there is more, which is kept (ctrl+o)";
const NO_TERMINAL: &str = "It had no terminal to ask at. `!!command` gives it one.";

pub struct App {
    pub client: SessionClient,
    pub transcript: Transcript,
    pub composer: Composer,
    /// A notification to give with the next frame.
    pub alert: Option<String>,
    pub is_closing: bool,
    pub crash: Option<Failure>,
    pub wants_board: bool,
    /// A command of the user's that is to have the terminal.
    pub wants_to_run: Option<String>,
    /// The transcript viewer is to open, at the latest match of this text if it is not empty.
    pub wants_viewer: Option<String>,
    /// Leaving this session goes back to the board.
    pub is_from_board: bool,
    /// The request to go on in the background, after which the terminal leaves.
    detaching: Option<RequestId>,
    /// The user has interrupted this turn.
    is_stopping: bool,
    /// The interrupted turn has only a long reply left to save, which the prompt does not wait for.
    is_only_saving: bool,
    /// The mode that was asked for last, which the view may not show yet.
    asked_mode: Option<Mode>,
    /// When the ask came that is not on the screen yet.
    ask_came: Option<Instant>,
    open: Option<OpenDialog>,
    /// Words that were left half typed at an ask, until that is on the screen again.
    unsent_answer: Option<UserInput>,
    /// An answer in words, until the model has told whether it is a yes.
    words_being_read: Option<String>,
    /// The drafts that the session has last been told of, and when it is next to be.
    noted_drafts: Vec<UserInput>,
    notes_drafts_at: Option<Instant>,
    /// The messages that the session has yet to accept.
    unconfirmed: Vec<(RequestId, UserInput)>,
    /// The next report is the output of a `!command`.
    ran_own_command: bool,
    /// The jobs whose end has been shown, or came before this terminal did.
    ended_jobs: HashSet<String>,
    /// Ctrl+T has reversed the setting.
    flips_reasoning: bool,
    shows_keys: bool,
    /// A remark under the prompt, until the next key.
    hint: Option<String>,
    /// A key that acts if it is the next one too.
    pressed_once: Option<KeyPress>,
    last_key: Instant,
    last_typed: Option<Instant>,
    /// When Enter was last pressed. At first, that is the Enter which started clyde.
    last_enter: Instant,
}

impl App {
    pub fn new(client: SessionClient, paths: &Paths) -> Self {
        let mut app = Self {
            client,
            transcript: Transcript::new(paths.clone(), Size::now().width),
            composer: Composer::new(paths.clone()),
            alert: None,
            is_closing: false,
            crash: None,
            wants_board: false,
            wants_to_run: None,
            wants_viewer: None,
            is_from_board: false,
            detaching: None,
            is_stopping: false,
            is_only_saving: false,
            asked_mode: None,
            ask_came: None,
            open: None,
            unsent_answer: None,
            words_being_read: None,
            noted_drafts: Vec::new(),
            notes_drafts_at: None,
            unconfirmed: Vec::new(),
            ran_own_command: false,
            ended_jobs: HashSet::new(),
            flips_reasoning: false,
            shows_keys: false,
            hint: None,
            pressed_once: None,
            last_key: Instant::now(),
            last_typed: None,
            last_enter: Instant::now(),
        };
        app.show_view();
        for problem in keymap::problems(&app.client.view.status.terminal.keys) {
            app.transcript.notice(NoticeLevel::Warning, &problem);
        }
        app
    }

    pub fn status(&self) -> &SessionStatus {
        &self.client.view.status
    }

    /// The session keeps the draft. It ends too, unless it is in the background or shown elsewhere.
    pub fn leave(&mut self, how: Op) {
        if !std::mem::replace(&mut self.is_closing, true) {
            self.client.send(Op::SaveDrafts(self.drafts()));
            self.client.send(how);
        }
    }

    fn drafts(&self) -> Vec<UserInput> {
        let words = self.open.as_ref().and_then(OpenDialog::unsent_answer);
        self.unsent_answer.clone().into_iter().chain(words).chain(self.composer.drafts()).collect()
    }

    /// Tells the session of the drafts, so that it has them even if this process is killed.
    fn note_drafts(&mut self) {
        if self.notes_drafts_at.take_if(|at| *at <= Instant::now()).is_none() || self.is_closing {
            return;
        }
        let drafts = if self.composer.is_private() { Vec::new() } else { self.drafts() };
        if drafts != self.noted_drafts {
            self.noted_drafts.clone_from(&drafts);
            self.client.requests.tell(Op::NoteDrafts(drafts));
        }
    }

    fn note_drafts_soon(&mut self) {
        self.notes_drafts_at.get_or_insert_with(|| Instant::now() + DRAFT_PERIOD);
    }

    /// For a session that has gone, and so cannot keep the draft itself.
    fn keep_draft(&mut self) {
        let mut unsent: Vec<_> = self.unconfirmed.drain(..).map(|(_, input)| input).collect();
        unsent.extend(self.unsent_answer.take());
        unsent.extend(self.open.as_ref().and_then(OpenDialog::unsent_answer));
        self.composer.restore(&unsent);
        while !self.composer.drafts().is_empty() {
            let draft = self.composer.input();
            self.transcript.notice(NoticeLevel::Warning, &format!("Not sent: {}", draft.shown()));
            let _ = self.composer.retire(&draft);
        }
    }

    fn detach(&mut self) {
        self.detaching = Some(self.client.send(Op::KeepRunning));
    }

    pub fn on_disconnect(&mut self) {
        if self.client.view.is_closed {
            return;
        }
        self.transcript.end_turn();
        self.transcript.fold_backlog("… there was more");
        match messages::parting(self.status(), self.is_closing) {
            Ok(parting) => self.transcript.notice(NoticeLevel::Info, &parting),
            Err(lost) => {
                self.keep_draft();
                self.crash = Some(lost);
            }
        }
    }

    pub fn on_message(&mut self, message: &ServerMessage) {
        if let ServerMessage::Reply(id, reply) = message
            && let Some((_, input)) = self.unconfirmed.extract_if(.., |(sent, _)| sent == id).next()
            && reply.is_err()
        {
            self.composer.restore(&[input]);
        }
        match message {
            ServerMessage::Event(envelope) => self.on_event(&envelope.event),
            ServerMessage::Reply(_, Err(refusal)) if refusal.kind != FailureKind::TooLate => {
                self.hint = Some(refusal.to_string());
            }
            ServerMessage::Reply(id, Ok(_)) if self.detaching == Some(*id) => {
                self.leave(Op::Detach)
            }
            // An interrupt may have found no turn to stop.
            ServerMessage::Reply(..) if self.is_stopping && !self.client.is_busy() => {
                self.is_stopping = false;
                self.transcript.fold_backlog(FOLDED);
            }
            ServerMessage::Reply(..) => {}
        }
    }

    fn on_event(&mut self, event: &Event) {
        match event {
            Event::Replaced(_) => self.show_view(),
            Event::Status(status) => {
                self.composer.follow(status);
                for job in &status.jobs {
                    if let Some(outcome) = &job.outcome
                        && self.ended_jobs.insert(job.id.clone())
                    {
                        let news = format!("{} ({}) {outcome}.", job.id, job.title);
                        self.transcript.notice(NoticeLevel::Info, &news);
                    }
                }
            }
            Event::Commands(commands) => self.composer.set_commands(commands.to_vec()),
            Event::Command(typed) => self.transcript.request(typed),
            Event::Message { message, is_echo } => self.transcript.message(message, *is_echo),
            Event::Text(text) => self.transcript.stream(StreamKind::Reply, text),
            Event::Reasoning(text) if !self.hides_reasoning() => {
                self.transcript.stream(StreamKind::Reasoning, text);
            }
            Event::Activity(read) if read == Ask::READ_AS_YES => {
                if let Some(words) = self.words_being_read.take() {
                    let record = format!("You answered › {}", text::one_line(&words, 200));
                    self.transcript.notice(NoticeLevel::Info, &record);
                }
            }
            Event::Retracted { .. } => self.transcript.retract(),
            Event::ToolFinished { info, result, change, took, subagent_calls } => {
                let (change, took, subagent_calls) =
                    (change.as_deref(), Some(*took), *subagent_calls);
                let ended = EndedCall { info: Some(info), result, change, took, subagent_calls };
                self.transcript.call_ended(ended);
                self.ran_own_command =
                    info.origin == CallOrigin::User && info.kind == CallKind::Execute;
            }
            Event::Ask(_) => (self.ask_came, self.words_being_read) = (Some(Instant::now()), None),
            Event::AskClosed(_) => self.close_ask(),
            Event::Notice(level, text) => self.transcript.notice(*level, text),
            Event::Report(report) => {
                self.transcript.report(report);
                if std::mem::take(&mut self.ran_own_command)
                    && matches!(report, SlashCommandOutput::Plain(it) if interactive::has_missed_terminal(it))
                {
                    self.transcript.notice(NoticeLevel::Info, NO_TERMINAL);
                }
            }
            Event::Returned { drafts, to, .. } if *to == self.client.requests.client => {
                let mut drafts = drafts.clone();
                let answer = drafts.extract_if(.., |draft| draft.ask.is_some()).next();
                self.unsent_answer = answer.or(self.unsent_answer.take());
                if !drafts.is_empty() {
                    self.composer.restore(&drafts);
                }
                self.note_drafts_soon();
            }
            Event::Finished(outcome) => self.finish(outcome),
            Event::Closed { resumable, crash } => {
                self.crash.clone_from(crash);
                if !self.is_closing {
                    self.keep_draft();
                }
                self.transcript.end_turn();
                self.transcript.fold_backlog("… there was more");
                if let Some(farewell) = messages::farewell(self.status(), *resumable) {
                    self.transcript.notice(NoticeLevel::Info, &farewell);
                }
            }
            _ => {}
        }
    }

    /// Draws the session as it stands.
    fn show_view(&mut self) {
        self.close_ask();
        // After a move the draft belongs to another session.
        if !std::mem::take(&mut self.noted_drafts).is_empty() {
            self.note_drafts_soon();
        }
        let view = &self.client.view;
        self.composer.follow(&view.status);
        self.composer.set_commands(view.commands.to_vec());
        self.transcript.open(view);
        let ended = view.status.jobs.iter().filter(|job| !job.running);
        self.ended_jobs = ended.map(|job| job.id.clone()).collect();
        self.ask_came = view.ask.as_ref().map(|_| Instant::now());
    }

    fn finish(&mut self, outcome: &TurnOutcome) {
        self.transcript.end_turn();
        if std::mem::take(&mut self.is_stopping) {
            self.transcript.fold_backlog(FOLDED);
        }
        if let Some((level, text)) = messages::ending(&outcome.end) {
            self.transcript.notice(level, &text);
        } else if outcome.rounds > 0 && outcome.took >= LONG_TURN {
            let took = display::duration(outcome.took);
            self.transcript.notice(NoticeLevel::Info, &format!("Worked for {took}."));
        }
        if self.status().waiting.is_empty() {
            self.alert_user("has finished");
        }
    }

    fn hides_reasoning(&self) -> bool {
        self.status().terminal.hide_reasoning != self.flips_reasoning
    }

    fn alert_user(&mut self, why: &str) {
        let is_away = tty::is_unfocused() || self.last_key.elapsed() >= tty::AWAY;
        let may_call = is_away && !self.status().terminal.quiet;
        self.alert = may_call.then(|| format!("{} {why}", self.public_name()));
    }

    /// Desktops keep titles and notifications, so an incognito session is not named in them.
    fn public_name(&self) -> String {
        let status = self.status();
        if status.incognito { "clyde".into() } else { format!("clyde {}", status.name) }
    }
}
