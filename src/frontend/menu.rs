//! Finding the choices of an ask by what is typed.

use std::sync::Arc;

use anyhow::Result;

use crate::error::usage;
use crate::protocol::{Answer, Ask, Question};
use crate::sessions::display;
use crate::store::Session;

/// A longer list is filtered by typing.
const MAX_NUMBERED: usize = 9;

pub struct Menu {
    pub ask: Arc<Ask>,
    /// Each choice in lower case, label first.
    haystacks: Vec<String>,
}

impl Menu {
    pub fn of(ask: Arc<Ask>) -> Self {
        let haystack =
            |(label, about): &(String, String)| format!("{label}\n{about}").to_lowercase();
        Self { haystacks: ask.question.choices.iter().map(haystack).collect(), ask }
    }

    pub fn picker(title: &str, choices: Vec<(String, String)>) -> Self {
        Self::of(Arc::new(Question { title: title.into(), choices, ..<_>::default() }.into()))
    }

    pub fn of_sessions(sessions: &[Session]) -> Self {
        Self::picker("Pick a session", sessions.iter().map(display::session_choice).collect())
    }

    pub fn is_permission(&self) -> bool {
        self.ask.permission.is_some()
    }

    pub fn is_long(&self) -> bool {
        self.ask.question.choices.len() > MAX_NUMBERED
    }

    /// The choices that hold every word of the filter, the best labels first.
    pub fn matching(&self, filter: &str) -> Vec<usize> {
        let filter = filter.trim().to_lowercase();
        if filter.is_empty() {
            return (0..self.haystacks.len()).collect();
        }
        let rank = |haystack: &str| {
            let label = haystack.lines().next().unwrap_or_default();
            (label != filter, !label.starts_with(&filter), !label.contains(&filter))
        };
        let mut found: Vec<_> = (self.haystacks.iter().enumerate())
            .filter(|(_, haystack)| filter.split_whitespace().all(|word| haystack.contains(word)))
            .map(|(index, haystack)| (rank(haystack), index))
            .collect();
        found.sort_unstable();
        found.into_iter().map(|(_, index)| index).collect()
    }

    /// The choices that the whole of `typed` names: by label, by number, or as a bare yes or no.
    pub fn named(&self, typed: &str) -> Option<Vec<usize>> {
        let typed = typed.trim().to_lowercase();
        let label = match typed.as_str() {
            "y" => "yes",
            "n" => "no",
            "session" if self.is_permission() => "yes, for this session",
            "always" if self.is_permission() => "yes, always",
            other => other,
        };
        if let Some(index) = self.haystacks.iter().position(|h| h.lines().next() == Some(label)) {
            return Some(vec![index]);
        }
        if let Some(index) = self.verdict(label) {
            return Some(vec![index]);
        }
        let index = |word: &str| {
            word.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < self.haystacks.len())
        };
        let words = typed.split([' ', ',']).filter(|word| !word.is_empty());
        let indices: Vec<_> = words.map(index).collect::<Option<_>>()?;
        (indices.len() == 1 || (self.ask.question.multiple && !indices.is_empty()))
            .then_some(indices)
    }

    /// The choice that a bare yes or no means, where none is labelled so.
    fn verdict(&self, word: &str) -> Option<usize> {
        let labels = Vec::from_iter(self.haystacks.iter().map(|it| it.split([',', '\n']).next()));
        match (word, &labels[..]) {
            ("yes", [_, Some("cancel")]) => Some(0),
            ("no", [_, Some("cancel")]) => Some(1),
            // Of several kinds of yes, the last is the most careful.
            ("yes" | "no", _) => labels.iter().rposition(|label| *label == Some(word)),
            _ => None,
        }
    }

    /// What the whole of a line answers.
    pub fn read(&self, typed: &str) -> Result<Answer> {
        let word = typed.trim().to_lowercase();
        let starts_so = |label: &String| label.split([',', '\n']).next() == Some(&word);
        let by_start = || Some(vec![self.haystacks.iter().rposition(starts_so)?]);
        let is_verdict = self.is_permission() && matches!(word.as_str(), "" | "session" | "always");
        let is_number = !self.haystacks.is_empty() && word.parse::<u8>().is_ok_and(|it| it < 10);
        match self.named(typed).or_else(by_start) {
            Some(chosen) => Ok(self.ask.answer(&chosen)),
            None if self.ask.takes_text() && !is_verdict && !is_number => {
                Ok(Answer::Words(typed.trim().into()))
            }
            None if word == "no" => Ok(Answer::No),
            None => {
                let labels: Vec<_> =
                    self.ask.question.choices.iter().map(|it| it.0.as_str()).collect();
                Err(usage(format!(
                    "this ask does not offer that; its choices are: {}",
                    labels.join("; ")
                )))
            }
        }
    }

    pub fn in_words(&self, answer: &Answer) -> String {
        let answers = self.ask.permission.iter().flat_map(|permission| &permission.answers);
        match (answer, answers.into_iter().position(|offered| offered == answer)) {
            (_, Some(index)) => self.record(&[index]).trim_end_matches([':', ' ']).into(),
            (Answer::Words(_), _) if self.ask.question.secret => "••••".into(),
            (Answer::Words(words), _) => words.clone(),
            (Answer::Chosen(labels), _) => labels.join(", "),
            _ => "No".into(),
        }
    }

    /// The choices in words. Those of a permission name the rules that they add.
    pub fn record(&self, indices: &[usize]) -> String {
        match indices.first().and_then(|index| self.ask.question.choices.get(*index)) {
            Some((label, rules)) if self.is_permission() => format!("{label}: {rules}"),
            _ => self.ask.labels(indices).join(", "),
        }
    }
}
