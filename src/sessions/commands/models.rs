//! Commands about the model.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::json;

use super::{BusySession, CommandOutcome, SessionRunner, plain, value_choices};
use crate::agent::AgentConfig;
use crate::protocol::{Ask, Event, Op};
use crate::provider::eval::EvalStep;
use crate::provider::local::{self, PullProgress};
use crate::provider::{ListingScope, Tier};
use crate::spec::{Effort, SettingsPatch};
use crate::tools::Question;

pub const EFFORTS: &[&str] = &Effort::NAMES;
const WHICH_MODEL: &str = "Which model for this session?";

pub async fn model(runner: &mut SessionRunner, name: &str) -> Result<CommandOutcome> {
    let mut name = name.to_owned();
    if name.is_empty() && runner.control.attended {
        let (names, current) = (usable(runner.config()).await, in_use(runner)?);
        let picked = runner.choose_value(WHICH_MODEL, names, &current).await?;
        name = picked.filter(|picked| *picked != current).unwrap_or_default();
    }
    if !name.is_empty() {
        runner.reconfigure(SettingsPatch { model: Some(name), ..<_>::default() }).await?;
    }
    plain(format!("This session is on {}.", in_use(runner)?))
}

/// What is picked waits for the turn's next request, as if it had been typed.
pub async fn pick_during_turn(view: &BusySession) -> Result<CommandOutcome> {
    let control = &view.config.session.control;
    let current = control.status().model;
    let choices = value_choices(usable(&view.config).await, &current);
    let question = Question { title: WHICH_MODEL.into(), choices, ..Question::default() };
    let picked = control.question(Ask { is_aside: true, ..question.into() }).await;
    if let Some(name) = picked.map(|labels| labels.concat()).filter(|name| *name != current) {
        control.apply(Op::Send(format!("/model {name}").into()));
    }
    Ok(CommandOutcome::Nothing)
}

async fn usable(AgentConfig { providers, .. }: &AgentConfig) -> Vec<String> {
    let models = providers.list(ListingScope::Usable).await.models;
    let mut names: Vec<_> = models.into_iter().map(|model| model.name).collect();
    if providers.scores().is_ok_and(|scores| scores.values().any(|score| score.passed)) {
        names.extend(Tier::ALL.map(Tier::name));
    }
    names
}

fn in_use(runner: &SessionRunner) -> Result<String> {
    let tier = Tier::of(&runner.config().context.spec.model)?;
    Ok(tier.map_or_else(|| runner.engine.model_name().into(), Tier::name))
}

pub async fn eval(runner: &mut SessionRunner, filter: &str) -> Result<CommandOutcome> {
    let evaluation = runner.config().providers.evaluation(filter).await?;
    if let Some(question) = evaluation.question() {
        ensure!(
            runner.control.attended,
            "{question} There is nobody to ask; use `clyde eval --yes`"
        );
        if !runner.confirm(&question, "", "Evaluate").await {
            return Ok(CommandOutcome::Nothing);
        }
    }
    let mut follow = |step: EvalStep<'_>| match step {
        EvalStep::Asking { model, part } => {
            runner.control.emit(Event::Activity(format!("Evaluating {model}: {part}")));
            Ok(())
        }
        EvalStep::Spent { model, usage } => {
            runner.conversation.commit_charged(Vec::new(), Some((model, usage)))
        }
    };
    let results = evaluation.run(&mut follow).await?;
    let problems: String = results.problems.iter().flat_map(|line| [line.as_str(), "\n"]).collect();
    plain(format!("{}{problems}{}", results.table(), results.cost_summary()))
}

pub async fn models(runner: &mut SessionRunner, arguments: &str) -> Result<CommandOutcome> {
    match arguments.split_once(' ').unwrap_or((arguments, "")) {
        ("refresh", _) => list(&BusySession::of(runner), "refresh").await,
        ("local", name) => local(runner, name.trim()).await,
        _ => bail!("use /models [all|refresh|local [NAME]]"),
    }
}

pub async fn list(view: &BusySession, scope: &str) -> Result<CommandOutcome> {
    let scope = match scope {
        "all" => ListingScope::All,
        "refresh" => ListingScope::Refresh,
        _ => ListingScope::Usable,
    };
    let listing = view.config.providers.list(scope).await;
    plain(format!("{}\n{}", listing.table(), listing.problems.join("\n")).trim_end())
}

async fn local(runner: &SessionRunner, name: &str) -> Result<CommandOutcome> {
    let providers = &runner.config().providers;
    let mut name = name.trim_start_matches("ollama:").to_owned();
    if name.is_empty() {
        let mut models = local::fitting(local::memory_bytes(), &providers.installed().await?);
        if !runner.control.attended {
            return plain(local::table(&models));
        }
        let choices = models.iter().map(|model| (model.name.clone(), model.summary()));
        let Some(picked) = runner.choose("Download which model?", choices.collect(), "").await?
        else {
            return Ok(CommandOutcome::Nothing);
        };
        name = models.swap_remove(picked).name;
    }
    let mut show = |PullProgress { status, done, total }: PullProgress<'_>| {
        let percent = (done * 100).checked_div(total).map(|percent| format!(" {percent}%"));
        runner
            .control
            .emit(Event::Activity(format!("{name}: {status}{}", percent.unwrap_or_default())));
    };
    providers.pull(&name, &mut show).await?;
    plain(format!("Downloaded {name}. `/model ollama:{name}` uses it."))
}

pub async fn login(runner: &mut SessionRunner, name: &str) -> Result<CommandOutcome> {
    ensure!(runner.control.attended, "there is nobody to ask for a key; use `clyde login`");
    ensure!(
        !name.contains(' '),
        "name only the provider; the key is asked for next, and not shown"
    );
    let providers = runner.config().providers.clone();
    let provider = if name.is_empty() {
        let mut hosted: Vec<_> = providers.all().filter(|provider| !provider.is_local).collect();
        let choices =
            hosted.iter().map(|provider| (provider.name.clone(), String::new())).collect();
        let Some(picked) = runner.choose("Which provider?", choices, "").await? else {
            return Ok(CommandOutcome::Nothing);
        };
        hosted.swap_remove(picked)
    } else {
        providers.get(name)?
    };
    let title = format!("API key for {} (not shown)", provider.name);
    let question = Question { title, accepts_text: true, secret: true, ..Question::default() };
    let Some(key) = runner.control.question(question).await else {
        return Ok(CommandOutcome::Nothing);
    };
    providers.log_in(&provider, &key.concat(), true).await?;
    // The model in use may hold the old key.
    runner.reconfigure(SettingsPatch::default()).await?;
    plain(format!("Stored the key of {}.", provider.name))
}

pub async fn think(runner: &mut SessionRunner, level: &str) -> Result<CommandOutcome> {
    let mut level = level.to_owned();
    if level.is_empty() && runner.control.attended {
        let levels = EFFORTS.iter().chain(&["default"]).map(|&level| level.into()).collect();
        let current = json!(runner.config().settings().effort);
        let picked =
            runner.choose_value("Think how hard?", levels, current.as_str().unwrap_or("default"));
        level = picked.await?.unwrap_or_default();
    }
    let usage = |_| anyhow!("use /think {}|on|default", EFFORTS.join("|"));
    let effort = match level.as_str() {
        "" => runner.config().settings().effort,
        "default" => None,
        "on" => Some(Effort::Medium),
        level => Some(level.parse().map_err(usage)?),
    };
    if !level.is_empty() {
        runner.reconfigure(SettingsPatch { effort: Some(effort), ..<_>::default() }).await?;
    }
    let effort = json!(runner.config().settings().effort);
    plain(format!("Thinking: {}.", effort.as_str().unwrap_or("the model's default")))
}
