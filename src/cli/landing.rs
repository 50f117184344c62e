//! What `sync` and `land` share: having each session do it, wherever that runs, and telling how it went.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::flags::Flags;
use super::run::say_notices;
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::output;
use crate::frontend::signals::Signals;
use crate::host;
use crate::protocol::wire::{ClientRole, Hello};
use crate::protocol::{Answer, Ask, Event, Op, ServerMessage, SessionClient, TurnEnd};
use crate::sessions::branches::operations::require_no_ask;
use crate::sessions::declared::{self, AssignmentRecord};
use crate::sessions::landing::{LandOptions, LandingCheck, LandingPlan, LandingPreview, summary};

use crate::sessions::{self, OpenRequest, OpenTarget, ResolvedSession, archive, status};
use crate::store::{Session, Store};
use crate::text::{count, one_line};
use crate::workspace::landing::{LandingLog, LandingOutcome, LandingRecord};

pub struct LandingQueue<'a> {
    pub paths: &'a Paths,
    pub options: LandOptions,
    pub flags: &'a Flags,
    pub json: bool,
}

impl LandingQueue<'_> {
    /// Asks if need be, and then takes the sessions in turn. One that fails does not stop the rest.
    pub async fn run(mut self, names: &[String]) -> Result<()> {
        let (store, mut sessions) = (archive::open(self.paths)?, Vec::<Session>::new());
        for name in names {
            sessions.extend(self.sessions_named(&store, name).await?);
        }
        let mut seen = HashSet::new();
        sessions.retain(|session| seen.insert(session.uuid.clone()));
        if self.options.dry_run {
            return self.show_plans(&sessions);
        }
        let asks = !self.options.yes && !self.options.only_sync;
        if asks {
            self.confirm(&sessions)?;
        }
        let (mut signals, mut records) = (Signals::listen()?, Vec::new());
        for session in &sessions {
            let shown = if asks { require_unchanged(&store, session) } else { Ok(()) };
            let record = self.land_one(session, shown, &mut signals).await;
            match record.outcome {
                LandingOutcome::Failed | LandingOutcome::Interrupted => {
                    output::say(format_args!("clyde: {}", summary(&record)));
                }
                _ if self.json => {}
                _ => output::report(summary(&record))?,
            }
            records.push(record);
            if records.iter().any(|record| record.outcome == LandingOutcome::Interrupted) {
                break;
            }
        }
        self.json.then(|| output::json(&records)).transpose()?;
        let failed = records.iter().filter(|record| record.outcome == LandingOutcome::Failed);
        let failed = Vec::from_iter(failed.map(|record| record.name.as_str()));
        if sessions.len() > 1 && !failed.is_empty() {
            let (all, names) = (sessions.len(), one_line(&failed.join(", "), 1_000));
            output::say(format_args!("{} of {all} failed: {names}", failed.len()));
        }
        match records.iter().rfind(|record| record.problem.is_some()).map(|record| record.outcome) {
            Some(LandingOutcome::Interrupted) => Err(Exit::INTERRUPTED.into()),
            Some(_) => Err(Exit::FAILED.into()),
            None => Ok(()),
        }
    }

    /// The name of a family stands for those of its sessions that are declared and done.
    async fn sessions_named(&self, store: &Store, name: &str) -> Result<Vec<Session>> {
        let project = &self.paths.project.main;
        let mut family = declared::members(store, project, name)?;
        if family.is_empty() || store.find(project, name)?.is_some() {
            return Ok(vec![store.require(project, name)?]);
        }
        let declared = declared::declared_names(self.paths, name, self.flags.trust_project).await;
        let declared = declared.with_context(|| {
            format!("name the sessions, since the items of {name} cannot be found")
        })?;
        let is_dropped =
            |it: &mut Session| declared.as_ref().is_some_and(|all| !all.contains(&it.name));
        let dropped = Vec::from_iter(family.extract_if(.., is_dropped).map(|it| it.name));
        if !dropped.is_empty() {
            output::say(format_args!(
                "Leaving out what is no longer declared, unless you name it: {}",
                one_line(&dropped.join(", "), 1_000)
            ));
        }
        let (all, quoted) = (family.len(), shlex::try_quote(name)?);
        family.retain(|it| AssignmentRecord::of(it).is_some_and(|record| record.is_done()));
        ensure!(!family.is_empty(), "no session of {name} is done; run `clyde up {quoted}`");
        if family.len() < all {
            let rest = count(all - family.len(), "unfinished session");
            output::say(format_args!("Leaving out {rest} of {name}; see `clyde up {quoted}`."));
        }
        Ok(family)
    }

    fn resolve(&self, session: &Session, attended: bool) -> Result<ResolvedSession> {
        require_no_ask(session)?;
        let opening = OpenRequest {
            this_run: self.flags.patch(self.paths)?,
            trust_project: self.flags.trust_project,
            attended,
            may_lack_model: true,
            ..OpenRequest::of(OpenTarget::Resume { name: session.uuid.clone() })
        };
        sessions::resolve(self.paths, opening)
    }

    pub fn preview(&self, session: &Session) -> Result<LandingPreview> {
        let resolution = self.resolve(session, false)?;
        let plan = LandingPlan::of(self.paths, &resolution.store()?, session, &self.options)?;
        let check =
            LandingCheck::of(&resolution.paths, session, &resolution.opening, &self.options)?;
        LandingPreview::of(&plan, &self.options, check)
    }

    fn show_plans(&self, sessions: &[Session]) -> Result<()> {
        let (mut plans, mut has_failed) = (Vec::new(), false);
        for session in sessions {
            match self.preview(session) {
                Ok(preview) if self.json => plans.push(json!(preview)),
                Ok(preview) => output::report(preview)?,
                Err(error) => {
                    output::say(format_args!("clyde: {} would fail: {error:#}", session.name));
                    plans.push(json!({"name": session.name, "problem": format!("{error:#}")}));
                    has_failed = true;
                }
            }
        }
        self.json.then(|| output::json(&plans)).transpose()?;
        if has_failed { Err(Exit::FAILED.into()) } else { Ok(()) }
    }

    /// A session asks about its pull request itself, once the text is written.
    fn confirm(&mut self, sessions: &[Session]) -> Result<()> {
        if self.options.pr && output::can_ask() {
            return Ok(());
        }
        let mut has_work = false;
        for session in sessions {
            match self.preview(session) {
                Ok(preview) => {
                    has_work |= preview.has_work();
                    output::say(preview);
                }
                Err(error) if sessions.len() == 1 => {
                    return Err(error.context(format!("{} cannot land", session.name)));
                }
                Err(error) => {
                    has_work = true;
                    output::say(format_args!("clyde: {} would fail: {error:#}", session.name));
                }
            }
        }
        ensure!(!has_work || output::confirm("Land?", "--yes")?, Exit::FAILED);
        self.options.yes = true;
        Ok(())
    }

    async fn land_one(
        &self,
        session: &Session,
        ready: Result<()>,
        signals: &mut Signals,
    ) -> LandingRecord {
        let began = Timestamp::now();
        let end = async {
            ready?;
            self.command(session, signals).await
        }
        .await;
        let log = LandingLog::of(&self.paths.project);
        let mut record =
            log.last_of(&session.uuid).filter(|it| it.at >= began).cloned().unwrap_or_else(|| {
                let (session, name) = (session.uuid.clone(), session.name.clone());
                LandingRecord { session, name, at: began, ..LandingRecord::default() }
            });
        if record.outcome == LandingOutcome::Failed {
            record.outcome = match end {
                Ok(TurnEnd::Interrupted) => LandingOutcome::Interrupted,
                _ => LandingOutcome::Failed,
            };
            let problem = end.map(|end| end.problem().unwrap_or(end.name().into()));
            record.problem = Some(problem.unwrap_or_else(|error| format!("{error:#}")));
        }
        record
    }

    /// A session that is live, or belongs in the background, runs the command in its host. Any other is
    /// opened here.
    async fn command(&self, session: &Session, signals: &mut Signals) -> Result<TurnEnd> {
        let mut resolution = self.resolve(session, true)?;
        let is_hosted = resolution.is_live() || resolution.opening.background;
        let mut client = if is_hosted {
            host::open(self.paths, resolution, Hello::new(ClientRole::Visitor, 0), None).await?
        } else {
            resolution.opening.attended = output::can_ask();
            resolution.open().await?
        };
        say_notices(&client.view);
        let quoted = shlex::try_quote(&session.name)?;
        ensure!(
            !client.is_busy(),
            "it is at work; `clyde wait {quoted}` waits for it, and `clyde stop {quoted}` stops it"
        );
        let end = follow(&mut client, self.options.command()?, signals).await;
        if !is_hosted {
            client.close().await;
        }
        end
    }
}

/// A yes is for the work that was shown.
pub fn require_unchanged(store: &Store, shown: &Session) -> Result<()> {
    let now = store.find_by_uuid(&shown.uuid)?;
    ensure!(
        now.is_some_and(|now| now.head == shown.head),
        "it has worked since the plan was shown; try again"
    );
    Ok(())
}

/// Runs a command of the session's, shows what it does, and passes on what it asks.
async fn follow(
    client: &mut SessionClient,
    command: String,
    signals: &mut Signals,
) -> Result<TurnEnd> {
    let (name, turn) = (client.view.status.name.clone(), client.send(Op::Queue(command.into())));
    loop {
        let message = tokio::select! {
            message = client.next() => message.context("its process ended before it had finished")?,
            _ = signals.next() => {
                client.send(Op::Interrupt);
                continue;
            }
        };
        let envelope = match message {
            ServerMessage::Reply(id, Err(refusal)) if id == turn => return Err(refusal.into()),
            ServerMessage::Event(envelope) => envelope,
            ServerMessage::Reply(..) => continue,
        };
        match &envelope.event {
            Event::Returned { inputs, .. } if inputs.contains(&turn) => {
                return Ok(TurnEnd::Interrupted);
            }
            _ if envelope.turn != Some(turn) => {}
            Event::Finished(outcome) => return Ok(outcome.end.clone()),
            Event::Activity(doing) => output::say(format_args!("{name}: {doing}")),
            Event::ToolStarted(info) => {
                output::say(format_args!("{name}:   {}", one_line(&info.title(), 100)))
            }
            Event::Notice(_, text) => output::say(format_args!("{name}: {text}")),
            Event::Ask(ask) => {
                client.send(
                    answer_to(ask)
                        .map_or(Op::Interrupt, |answer| Op::Answer { id: ask.id, answer }),
                );
            }
            _ => {}
        }
    }
}

/// With no terminal, the answer is no. This fails if the user breaks off.
fn answer_to(ask: &Ask) -> Result<Answer> {
    let labels: Vec<_> = ask.question.choices.iter().map(|(label, _)| label).collect();
    if !output::can_ask() || labels.is_empty() {
        return Ok(Answer::No);
    }
    status::ask_details(ask).into_iter().for_each(output::say);
    Ok(ask.answer(&[output::select(&ask.question.title, &labels)?]))
}
