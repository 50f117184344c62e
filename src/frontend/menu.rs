//! The choices of an ask, and what a typed answer to it means.

use crate::agent::{Answer, Ask, PermissionAsk};
use crate::sessions::display;
use crate::store::Session;
use crate::tools::{Preview, Question};

/// A longer list is filtered by typing.
const MAX_NUMBERED: usize = 9;

pub struct Menu {
    pub question: Question,
    /// For a permission, what each choice answers.
    verdicts: Vec<Answer>,
    /// Each choice in lower case, label first.
    haystacks: Vec<String>,
}

impl Menu {
    pub fn of(ask: Ask) -> Self {
        match ask {
            Ask::Question(question) => Self::new(question, Vec::new()),
            Ask::Permission(permission) => Self::of_permission(&permission),
        }
    }

    pub fn of_sessions(sessions: &[Session]) -> Self {
        let choices = sessions.iter().map(display::session_choice).collect();
        Self::new(Question { title: "Pick a session".into(), choices, ..<_>::default() }, vec![])
    }

    fn of_permission(permission: &PermissionAsk) -> Self {
        let rules = permission.rules.join(", ");
        let mut options = vec![("Yes", String::new(), Answer::Once)];
        if !rules.is_empty() {
            options.push(("Yes, for this session", format!("allows {rules}"), Answer::ForSession));
            options.push(("Yes, always", format!("saves {rules}"), Answer::Always));
        }
        options.push(("No", String::new(), Answer::No));
        let title = match &permission.preview {
            Preview::Command(command) => match command.lines().count() {
                0 | 1 => "Run this command?".into(),
                lines => format!("Run this command of {lines} lines?"),
            },
            Preview::Change(change) if change.before.is_none() => "Create this file?".into(),
            Preview::Change(_) => "Make this change?".into(),
            Preview::Text(_) => format!("Allow {}?", permission.call.name),
        };
        let (choices, verdicts) = options
            .into_iter()
            .map(|(label, description, verdict)| ((label.into(), description), verdict))
            .unzip();
        Self::new(Question { title, choices, accepts_text: true, ..<_>::default() }, verdicts)
    }

    fn new(question: Question, verdicts: Vec<Answer>) -> Self {
        let haystack =
            |(label, about): &(String, String)| format!("{label}\n{about}").to_lowercase();
        Self { haystacks: question.choices.iter().map(haystack).collect(), question, verdicts }
    }

    pub fn is_permission(&self) -> bool {
        !self.verdicts.is_empty()
    }

    pub fn is_long(&self) -> bool {
        self.question.choices.len() > MAX_NUMBERED
    }

    pub fn takes_text(&self) -> bool {
        self.question.accepts_text || self.question.choices.is_empty()
    }

    /// The choices that hold every word of the filter, the best labels first.
    pub fn matching(&self, filter: &str) -> Vec<usize> {
        let filter = filter.trim().to_lowercase();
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
        let index = |word: &str| {
            word.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < self.haystacks.len())
        };
        let words = typed.split([' ', ',']).filter(|word| !word.is_empty());
        let indices: Vec<_> = words.map(index).collect::<Option<_>>()?;
        (indices.len() == 1 || (self.question.multiple && !indices.is_empty())).then_some(indices)
    }

    pub fn labels(&self, indices: &[usize]) -> Vec<String> {
        let choices = indices.iter().filter_map(|index| self.question.choices.get(*index));
        choices.map(|(label, _)| label.clone()).collect()
    }

    /// The choices in words. Those of a permission name the rules that they add.
    pub fn record(&self, indices: &[usize]) -> String {
        match indices.first().and_then(|index| self.question.choices.get(*index)) {
            Some((label, rules)) if self.is_permission() => format!("{label}: {rules}"),
            _ => self.labels(indices).join(", "),
        }
    }

    pub fn answer(&self, indices: &[usize]) -> Answer {
        let verdict = indices.first().and_then(|index| self.verdicts.get(*index));
        verdict.cloned().unwrap_or_else(|| Answer::Chosen(self.labels(indices)))
    }
}
