//! Putting another agent's requests to the user's hooks and rules, and then to the user.

use serde_json::{Map, Value};

use super::foreign_calls::ForeignCall;
use crate::agent::{AgentConfig, SAID_NO};
use crate::conversation::ToolCall;
use crate::extensions::hooks::HookEvent;
use crate::policy::{Grant, Verdict, in_words};
use crate::protocol::{Answer, Ask, AskPreview, CallInfo, Question};
use crate::spec::{Mode, tree};
use crate::text;

pub const PLAN_TOOL: &str = "ExitPlanMode";

/// A yes, with any input in place of the call's own, or why it is a no.
pub type PermissionOutcome = Result<Option<Value>, String>;

/// Who else could answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AskPlace {
    OnlyHere,
    AlsoOnScreen,
}

/// What the user's hooks and allow rules say to a request for a permission, if anything.
pub async fn settle(
    config: &AgentConfig,
    call: &ForeignCall,
    heeds_rules: bool,
) -> Option<PermissionOutcome> {
    let ToolCall { id, name: tool, input } = &call.main();
    let hooked =
        config.hook(HookEvent::PermissionRequest { tool, id, input, suggestions: &[] }, &[]).await;
    if let Some(why) = hooked.block.or(hooked.halt) {
        return Some(Err(format!("a hook said no: {why}")));
    }
    let decisions = call.decisions(config, Mode::Default);
    let is_allowed = matches!(hooked.permission, Some((Verdict::Allow, _)))
        || heeds_rules
            && decisions.iter().all(|(_, it)| it.verdict == Verdict::Allow && it.rule.is_some());
    (is_allowed && decisions.iter().all(|(is_guarded, _)| !is_guarded)).then_some(Ok(None))
}

pub async fn ask(
    config: &AgentConfig,
    call: &ForeignCall,
    reason: &str,
    place: AskPlace,
) -> PermissionOutcome {
    let (control, info) = (&config.session.control, call.info(config));
    if !control.attended {
        return Err(format!("it needs a yes, and there is nobody to ask: {reason}"));
    }
    if config.mode() == Mode::DontAsk {
        return Err(format!("{reason} (dontAsk mode never asks)"));
    }
    let is_on_screen = place == AskPlace::AlsoOnScreen;
    if info.call.name == "AskUserQuestion" {
        return answer_questions(config, info.call.input, is_on_screen).await;
    }
    let preview = preview(call, &info);
    let decisions = call.decisions(config, Mode::Default).into_iter();
    let rules = Vec::from_iter(decisions.flat_map(|(_, decision)| decision.grant.session_rules));
    let shown = Vec::from_iter(rules.iter().map(|rule| in_words(rule).to_owned()));
    let ask = Ask { is_on_screen, ..Ask::permission(info, preview, reason, &shown, &[]) };
    let answer = control.ask(ask).await;
    config.session.checkpoints.restart_change(&call.edited(config)).await;
    match answer {
        Answer::Once | Answer::Always => Ok(None),
        Answer::ForSession => {
            config.policy.grant(Grant { rules, ..Grant::default() }, true);
            Ok(None)
        }
        Answer::Changed { input, .. } => Ok(input),
        Answer::Refused(why) => Err(why),
        Answer::Words(words) => {
            config.emit(crate::protocol::Event::Activity(Ask::READ_AS_MESSAGE.into()));
            Err(format!("{SAID_NO}, and added: {words}"))
        }
        Answer::No | Answer::Chosen(_) => Err(SAID_NO.into()),
    }
}

fn preview(call: &ForeignCall, info: &CallInfo) -> AskPreview {
    match &call.parts[..] {
        [only] if only.name == "Bash" => AskPreview::Command(only.subject()),
        [only]
            if only.name == PLAN_TOOL
                && let Some(plan) = only.input["plan"].as_str() =>
        {
            AskPreview::Text(plan.into())
        }
        [only]
            if only.input["replace_all"] != true
                && let Some(mut change) = info.change_asked_for() =>
        {
            if change.before.is_none() && change.path.is_file() {
                change.before = Some(text::read(&change.path).unwrap_or_default());
            }
            AskPreview::Change(change)
        }
        parts => {
            let shown = parts.iter().map(|part| format!("{} {:#}", part.name, part.input));
            AskPreview::Text(Vec::from_iter(shown).join("\n"))
        }
    }
}

/// Claude Code takes the answers as part of the call's input.
async fn answer_questions(
    config: &AgentConfig,
    mut input: Value,
    is_on_screen: bool,
) -> PermissionOutcome {
    let (mut answers, text) =
        (Map::new(), |value: &Value| value.as_str().unwrap_or_default().to_owned());
    for asked in tree::items(&input["questions"]) {
        let options = tree::items(&asked["options"]).iter();
        let question = Question {
            title: text(&asked["question"]),
            choices: options.map(|it| (text(&it["label"]), text(&it["description"]))).collect(),
            multiple: asked["multiSelect"] == true,
            accepts_text: true,
            ..Question::default()
        };
        let chosen = config.session.control.question(Ask { is_on_screen, ..question.into() }).await;
        let chosen = chosen.ok_or("the user did not answer")?;
        answers.insert(text(&asked["question"]), chosen.join(", ").into());
    }
    input["answers"] = answers.into();
    Ok(Some(input))
}
