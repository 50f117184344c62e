//! What a session asks the user. An ask arrives ready to show.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{CallInfo, CallOrigin, FileChange};
use crate::escape::{escape_command, escape_invisible};
use crate::text::printable;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ask {
    pub id: u64,
    pub question: Question,
    pub permission: Option<PermissionAsk>,
    /// The ask outlasts its process, because another process can put it again.
    pub is_resumable: bool,
    /// The call that asks had begun to run. If the process ends, the call is cut off, but a later
    /// answer still counts.
    pub is_midway: bool,
    /// The ask comes from a command that the user typed during a turn, and not from the turn's calls.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_aside: bool,
    /// For a resumable ask of a sub-agent, the id of the call that started the sub-agent.
    pub subagent: Option<String>,
    /// Another agent's own interface shows this ask too.
    pub is_on_screen: bool,
    /// The git branch on which a yes would hold.
    pub branch: Option<String>,
}

/// The answer is the chosen labels, or the user's own text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub title: String,
    /// Markdown shown above the choices.
    pub detail: String,
    /// Labels with their descriptions.
    pub choices: Vec<(String, String)>,
    pub multiple: bool,
    pub accepts_text: bool,
    /// Text to edit, in place of an empty line.
    pub draft: String,
    pub secret: bool,
}

/// What a permission is for. Its invisible characters are spelled out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PermissionAsk {
    pub call: CallInfo,
    pub preview: AskPreview,
    pub reason: String,
    /// What "for this session" allows, and the rules that "always" saves.
    pub for_session: String,
    pub rules: String,
    /// What each of the question's choices answers.
    pub answers: Vec<Answer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AskPreview {
    Command(String),
    Change(FileChange),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Once,
    ForSession,
    Always,
    /// Refuses a permission, or declines a question.
    No,
    /// An answer in the user's own words.
    Words(String),
    /// The labels chosen in a question.
    Chosen(Vec<String>),
    /// A program's yes, with any input in place of the call's own, and its `updatedPermissions`.
    Changed {
        input: Option<serde_json::Value>,
        permissions: Vec<serde_json::Value>,
    },
    /// A program's no, with what the model is to be told. The other calls go on.
    Refused(String),
}

impl Ask {
    /// The activities that tell how an answer in the user's own words was read.
    pub const READ_AS_YES: &str = "Going ahead";
    pub const READ_AS_MESSAGE: &str = "Passing on your words";

    /// With nothing `for_session` and no `rules`, only a yes for this once is offered.
    pub fn permission(
        call: CallInfo,
        preview: AskPreview,
        reason: &str,
        for_session: &[String],
        rules: &[String],
    ) -> Self {
        let [for_session, rules] = [for_session, rules].map(|it| escape_command(&it.join(", ")));
        let mut options = vec![("Yes", String::new(), Answer::Once)];
        if !for_session.is_empty() {
            let about = format!("allows {for_session}");
            options.push(("Yes, for this session", about, Answer::ForSession));
        }
        if !rules.is_empty() {
            options.push(("Yes, always", format!("saves {rules}"), Answer::Always));
        }
        options.push(("No", String::new(), Answer::No));
        let title = match &preview {
            AskPreview::Command(command) => match command.lines().count() {
                0 | 1 => "Run this command?".into(),
                lines => format!("Run this command of {lines} lines?"),
            },
            AskPreview::Change(change) if change.before.is_none() => "Create this file?".into(),
            AskPreview::Change(_) => "Make this change?".into(),
            AskPreview::Text(_) => format!("Allow {}?", escape_command(&call.call.name)),
        };
        let (choices, answers) = (options.into_iter())
            .map(|(label, about, answer)| ((label.into(), about), answer))
            .unzip();
        let (preview, reason) = (preview.escaped(), escape_invisible(reason));
        Self {
            permission: Some(PermissionAsk { call, preview, reason, for_session, rules, answers }),
            ..Question { title, choices, accepts_text: true, ..Question::default() }.into()
        }
    }

    /// Makes the ask resumable. It then has the same id in every process, unless what it shows or its
    /// folder has changed.
    pub fn resumable(self, call_id: &str, origin: CallOrigin, cwd: &Path) -> Self {
        let preview = self.permission.as_ref().map(|it| &it.preview);
        let id = digest(&(call_id, &origin, cwd.to_string_lossy(), &self.question, preview));
        let subagent = if let CallOrigin::Subagent(call) = origin { Some(call) } else { None };
        Self { id: short_id(id), is_resumable: true, subagent, ..self }
    }

    /// A digest of what is asked, which is the same if the model repeats the call.
    pub fn content(&self) -> u64 {
        let call = self.permission.as_ref().map(|it| (it.call.call.subject(), &it.preview));
        digest(&(&self.question, call))
    }

    /// Whether the ask comes before its call has begun, so that nothing of the call has run.
    pub fn precedes_its_call(&self) -> bool {
        self.is_resumable && !self.is_midway && self.subagent.is_none()
    }

    pub fn with_id(self) -> Self {
        let random = || short_id(uuid::Uuid::new_v4().as_u64_pair().1);
        Self { id: if self.is_resumable { self.id } else { random() }, ..self }
    }

    /// What it is about, in a few words.
    pub fn headline(&self) -> String {
        match &self.permission {
            // What is asked is then not the call itself, which has been allowed.
            Some(PermissionAsk { call, preview: AskPreview::Text(_), reason, .. })
                if self.is_midway =>
            {
                format!("{reason} ({})", call.title())
            }
            Some(permission) => permission.call.title(),
            None => self.question.title.clone(),
        }
    }

    /// Whether the ask comes from the model's work, and not from a command that the user typed.
    pub fn is_of_work(&self) -> bool {
        self.permission.is_some() || self.is_resumable || self.is_midway
    }

    pub fn takes_text(&self) -> bool {
        self.question.accepts_text || self.question.choices.is_empty()
    }

    pub fn labels(&self, chosen: &[usize]) -> Vec<String> {
        let choices = chosen.iter().filter_map(|index| self.question.choices.get(*index));
        choices.map(|(label, _)| label.clone()).collect()
    }

    /// What picking these choices answers.
    pub fn answer(&self, chosen: &[usize]) -> Answer {
        let verdict = || self.permission.as_ref()?.answers.get(*chosen.first()?).cloned();
        verdict().unwrap_or_else(|| Answer::Chosen(self.labels(chosen)))
    }

    pub fn accepts(&self, answer: &Answer) -> bool {
        match (answer, &self.permission) {
            (Answer::No, _) | (Answer::Chosen(_), None) => true,
            (Answer::Changed { .. } | Answer::Refused(_), permission) => permission.is_some(),
            (Answer::Words(_), _) => self.takes_text(),
            (_, permission) => permission.as_ref().is_some_and(|it| it.answers.contains(answer)),
        }
    }
}

impl Answer {
    pub fn is_yes(&self) -> bool {
        matches!(self, Self::Once | Self::ForSession | Self::Always | Self::Changed { .. })
    }
}

fn digest(value: &impl Serialize) -> u64 {
    let hash = blake3::hash(&serde_json::to_vec(value).unwrap_or_default());
    u64::from_le_bytes(hash.as_bytes().first_chunk().copied().unwrap_or_default())
}

/// Scripts read an id from JSON, where a number holds 53 bits.
fn short_id(bits: u64) -> u64 {
    bits % 1_000_000_000_000
}

impl From<Question> for Ask {
    fn from(question: Question) -> Self {
        Self { question, ..Self::default() }
    }
}

impl AskPreview {
    fn escaped(self) -> Self {
        match self {
            Self::Command(command) => Self::Command(escape_command(&command)),
            Self::Text(text) => Self::Text(printable(&escape_invisible(&text)).into()),
            Self::Change(FileChange { path, before, after }) => Self::Change(FileChange {
                path: escape_command(&path.to_string_lossy()).into(),
                before: before.as_deref().map(escape_invisible),
                after: escape_invisible(&after),
            }),
        }
    }
}
