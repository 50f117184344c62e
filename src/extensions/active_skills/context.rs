//! What the model is told of skills.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::{ACTIVE, ActiveSkill, Skills, TOOL};
use crate::conversation::Context;
use crate::extensions::ContextSource;
use crate::extensions::skills::Skill;
use crate::policy::Touch;
use crate::tools::ToolContext;
use crate::{files, text};

/// The state key of the names of the skills whose `paths` the model has touched.
const RELEVANT: &str = "skills for these files";
/// The most that a list of skills adds to a request.
const LIST_BYTES: usize = 8_000;
/// Descriptions are cut to the first of these lengths that lets the whole list fit.
const DESCRIPTION_CHARS: [usize; 6] = [1_024, 500, 250, 120, 60, 0];
const MAX_SUGGESTED: usize = 10;

impl Skills {
    /// The lists are only for an agent that `can_load` skills.
    pub fn context_source(&self, can_load: bool) -> Arc<dyn ContextSource> {
        Arc::new(SkillsContext { skills: self.clone(), can_load })
    }

    fn list(&self, is_listed: impl Fn(&Skill) -> bool) -> String {
        let listed: Vec<_> = self.for_model().filter(|skill| is_listed(skill)).collect();
        let count = listed.len();
        let mut lines = Vec::new();
        for chars in DESCRIPTION_CHARS {
            let mut bytes_left = LIST_BYTES;
            let fitting = listed.iter().map(|skill| line(skill, chars)).take_while(|line| {
                bytes_left.checked_sub(line.len() + 1).inspect(|left| bytes_left = *left).is_some()
            });
            lines = fitting.collect();
            if lines.len() == count {
                break;
            }
        }
        if let more @ 1.. = count - lines.len() {
            lines.push(format!(
                "And {more} more: give {TOOL} keywords in place of a name to find them."
            ));
        }
        lines.join("\n")
    }

    pub(super) fn unknown(&self, asked: &str) -> anyhow::Error {
        let asked_words = asked.to_lowercase();
        let words: Vec<_> =
            asked_words.split([' ', '-', '_', ':']).filter(|word| word.len() > 2).collect();
        let near = text::nearest(asked, self.for_model().map(|skill| skill.info.name.as_str()));
        let score = |skill: &Skill| {
            let summary = line(skill, usize::MAX).to_lowercase();
            words.iter().filter(|word| summary.contains(**word)).count()
                + usize::from(near == Some(&skill.info.name))
        };
        let mut scored: Vec<_> = self.for_model().map(|skill| (score(skill), skill)).collect();
        scored.retain(|(score, _)| *score > 0);
        scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let best = scored.iter().take(MAX_SUGGESTED);
        let close: String = best.map(|(_, skill)| format!("\n{}", line(skill, 250))).collect();
        anyhow!(
            "there is no skill {asked} for you to load.{}{close}",
            if close.is_empty() { "" } else { " These are close:" }
        )
    }
}

fn line(skill: &Skill, chars: usize) -> String {
    let (name, description) = (&skill.info.name, &skill.info.description);
    if chars == 0 { name.clone() } else { format!("{name}: {}", text::clip(description, chars)) }
}

struct SkillsContext {
    skills: Skills,
    can_load: bool,
}

impl ContextSource for SkillsContext {
    fn topics(&self, context: &ToolContext, request: Option<&str>) -> Result<Vec<Context>> {
        let mut topics = Vec::new();
        if request.is_some() {
            let list = self.skills.list(|skill| self.can_load && skill.header.paths.is_empty());
            let active = context.state.get::<ActiveSkill>(ACTIVE).filter(|active| active.restated);
            let active = active.map(|active| active.text).unwrap_or_default();
            topics.extend([Context::new("skills", list), Context::new(ACTIVE, active)]);
        }
        if let Some(names) = context.state.get::<BTreeSet<String>>(RELEVANT) {
            let list = self.skills.list(|it| self.can_load && names.contains(&it.info.name));
            topics.push(Context::new(RELEVANT, list));
        }
        Ok(topics)
    }

    fn after_call(&self, touches: &[Touch], context: &ToolContext) {
        let waiting: Vec<_> =
            self.skills.for_model().filter(|it| !it.header.paths.is_empty()).collect();
        for touch in touches.iter().filter(|_| !waiting.is_empty()) {
            let (Touch::Read(file) | Touch::Write(file)) = touch else { continue };
            let file = files::resolve(file);
            let Ok(file) = file.strip_prefix(&context.paths.project.root) else { continue };
            for skill in waiting.iter().filter(|skill| skill.is_for(file)) {
                let mut names: BTreeSet<String> = context.state.get(RELEVANT).unwrap_or_default();
                names.insert(skill.info.name.clone());
                context.state.set(RELEVANT, names);
            }
        }
    }
}
