//! Commands that show how the session stands, and change nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;
use serde_json::Value;

use super::{BusySession, CommandOutcome, plain};
use crate::agent::plan::{GOAL, Plan};
use crate::conversation::tokens::{block_tokens, prefix_tokens, text_tokens};
use crate::conversation::{Block, Role, Usage};
use crate::maintenance::doctor;
use crate::protocol::{Event, SlashCommandOutput};
use crate::sessions::branches::diff::{SessionDiff, net_text};
use crate::sessions::{archive, explanation};
use crate::text::table;

const BAR_CELLS: u64 = 20;
const SESSIONS_FOUND: usize = 8;

pub fn status(view: &BusySession, _: &str) -> Result<String> {
    let (status, context) = (view.config.session.control.status(), &view.config.context);
    let incognito = if status.incognito { " (incognito)" } else { "" };
    let rows = [
        ("Session", Some(format!("{}{incognito}", status.name))),
        ("Forked from", view.run.session.parent.clone()),
        ("Folder", Some(status.cwd.display().to_string())),
        ("Branch", context.paths.project.branch()),
        ("Profile", status.profile),
        ("Model", Some(status.model)),
        ("Effort", status.effort.map(|effort| format!("{effort:?}").to_lowercase())),
        ("Mode", Some(status.mode.name().into())),
        ("Sandbox", Some(status.sandbox)),
        ("Context", Some(fullness(status.context_tokens, status.context_window))),
        ("Cost", Some(status.usage.shown_cost())),
        ("Goal", context.state.get(GOAL)),
        ("Plan", Plan::load(context).map(|plan| plan.progress_in_words())),
        ("Version", Some(env!("CARGO_PKG_VERSION").into())),
    ];
    Ok(table(&[], rows.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?]))))
}

pub fn cost(view: &BusySession, _: &str) -> Result<String> {
    let mut by_model: Vec<_> =
        view.run.store.usage_of(&view.run.session.uuid)?.into_iter().collect();
    if by_model.len() != 1 {
        by_model.push(("total".into(), view.config.session.costs.session_total()));
    }
    // A model's name and six figures would not fit side by side in a narrow terminal.
    let account = |(model, usage): (String, Usage)| {
        let counts = [
            ("Requests", usage.requests),
            ("Input tokens", usage.input_tokens),
            ("Read from cache", usage.cache_read_tokens),
            ("Written to cache", usage.cache_write_tokens),
            ("Output tokens", usage.output_tokens),
        ];
        let row = |(name, count)| format!("\n  {name:<16} {:>13}", HumanCount(count).to_string());
        format!("{model}  {}{}", usage.shown_cost(), counts.map(row).concat())
    };
    Ok(by_model.into_iter().map(account).collect::<Vec<_>>().join("\n\n"))
}

pub async fn context(view: &BusySession, _: &str) -> Result<CommandOutcome> {
    let (window, status) = (view.window()?, view.config.session.control.status());
    let prefix = match window.basis.is_empty() {
        true => &crate::agent::prompt::prefix(&view.config, &status.model),
        false => &*window.prefix,
    };
    let system = text_tokens(&prefix.system);
    let mut parts =
        BTreeMap::from([("System prompt", system), ("Tools", prefix_tokens(prefix) - system)]);
    for message in &window.messages {
        for block in &message.blocks {
            let part = match block {
                Block::Context(context) if context.topic == "summary" => "Summary",
                Block::Context(_) => "Memory and context",
                Block::ToolCall(_) => "Tool calls",
                Block::ToolResult(_) => "Tool results",
                Block::Reasoning(_) => "Reasoning",
                _ if message.role == Role::User => "Your messages",
                _ => "Replies",
            };
            *parts.entry(part).or_default() += block_tokens(block);
        }
    }
    let mut parts: Vec<_> = parts.into_iter().collect();
    parts.sort_by_key(|(_, tokens)| std::cmp::Reverse(*tokens));
    let estimated: u64 = parts.iter().map(|(_, tokens)| tokens).sum();
    let used = if window.basis.is_empty() { estimated } else { status.context_tokens };
    let size = status.context_window;
    let row = |(part, tokens): (&str, u64)| {
        let share = tokens * used / estimated.max(1);
        vec![part.into(), bar(tokens, estimated), format!("{:>7}", HumanCount(share).to_string())]
    };
    let whole = format!("{} {}", bar(used, size), fullness(used, size));
    plain(format!("{whole}\n\n{}", table(&[], parts.into_iter().map(row))))
}

fn fullness(used: u64, size: u64) -> String {
    format!("{} of {} tokens ({}%)", HumanCount(used), HumanCount(size), used * 100 / size.max(1))
}

fn bar(part: u64, whole: u64) -> String {
    let filled = (part * BAR_CELLS).div_ceil(whole.max(1)).min(BAR_CELLS);
    "█".repeat(filled as usize) + &"░".repeat((BAR_CELLS - filled) as usize)
}

pub fn explain(view: &BusySession, _: &str) -> Result<String> {
    explanation::text(&explanation::in_force(&view.config), &view.config.context.paths, false)
}

pub async fn diff(view: &BusySession, _: &str) -> Result<CommandOutcome> {
    let (config, store, session) =
        (view.config.clone(), view.run.store.clone(), view.session_now()?);
    let compare = move || -> Result<String> {
        let context = &config.context;
        if context.incognito {
            // Its checkpoints are not on disk, so only the running session can reach them.
            return net_text(config.session.checkpoints.history());
        }
        Ok(SessionDiff::of(&context.paths, &context.spec, &store, &session)?.text())
    };
    let patch = tokio::task::spawn_blocking(compare).await??;
    if patch.is_empty() {
        plain("This session has changed no file.")
    } else {
        Ok(CommandOutcome::Show(SlashCommandOutput::Diff(patch)))
    }
}

pub async fn btw(view: &BusySession, question: &str) -> Result<CommandOutcome> {
    ensure!(!question.is_empty(), "use /btw QUESTION");
    view.config.emit(Event::Activity("Answering on the side".into()));
    let answer = view.config.ask_on_the_side(view.window()?, question).await?;
    let shown = format!("*On the side, and not kept:*\n\n{answer}");
    Ok(CommandOutcome::Show(SlashCommandOutput::Markdown(shown)))
}

pub async fn search(view: &BusySession, words: &str) -> Result<CommandOutcome> {
    ensure!(!words.is_empty(), "use /search WORDS");
    let (paths, words) = (view.config.context.paths.clone(), words.to_owned());
    // The first search has to index what was said, which the turn must not wait for.
    let find =
        move || archive::open(&paths)?.search(&words, Some(&paths.project.main), SESSIONS_FOUND);
    let found = tokio::task::spawn_blocking(find).await??;
    if found.is_empty() {
        return plain(
            "Nothing matches in this project. `clyde search --all` covers every project.",
        );
    }
    let text = archive::search::text(&found, archive::search::BRACKETED, None);
    plain(format!("{text}\n`/resume NAME` goes to one."))
}

pub async fn doctor(view: &BusySession, _: &str) -> Result<CommandOutcome> {
    plain(doctor::report(
        &doctor::examine(&view.config.context.paths, view.run.opening.trust_project).await,
    ))
}

pub async fn debug(view: &BusySession, arguments: &str) -> Result<CommandOutcome> {
    let trace = &view.config.session.trace;
    if arguments == "path" {
        let path = trace
            .path()
            .context("this session keeps no trace file: it is incognito, or traces are off")?;
        return plain(path.display().to_string());
    }
    let turn = trace.last_turn();
    plain(if turn.is_empty() { "No turn has been traced yet.".into() } else { turn })
}

pub async fn laya(view: &BusySession, _: &str) -> Result<CommandOutcome> {
    const JUDGMENTS: [&str; 3] = ["progress", "warned", "stuck"];
    let mut turns: BTreeMap<(usize, String), u32> = BTreeMap::new();
    for file in
        std::fs::read_dir(view.config.context.paths.traces()).into_iter().flatten().flatten()
    {
        let mut worst = 0;
        for line in BufReader::new(File::open(file.path())?).lines().map_while(Result::ok) {
            let entry: Value = serde_json::from_str(&line).unwrap_or_default();
            let field = |name: &str| entry[name].as_str().unwrap_or_default();
            match (field("category"), field("event")) {
                ("turn", "start") => worst = 0,
                ("turn", "end") => *turns.entry((worst, field("end").into())).or_default() += 1,
                ("laya", judgment) => {
                    worst = worst
                        .max(JUDGMENTS.iter().position(|known| *known == judgment).unwrap_or(0));
                }
                _ => {}
            }
        }
    }
    if turns.is_empty() {
        return plain("No turn has been traced yet.");
    }
    let rows = turns
        .into_iter()
        .map(|((worst, end), turns)| vec![JUDGMENTS[worst].into(), end, turns.to_string()]);
    plain(table(&["LAYA JUDGED", "THE TURN ENDED", "TURNS"], rows))
}
