//! Permission prompts and questions, both of which reach an editor as permission requests.

use serde_json::{Value, json};

use super::calls::{self, AcpCalls};
use super::updates::literal;
use crate::agent::{Answer, PermissionAsk};
use crate::sessions::display::{escape_command, escape_invisible};
use crate::text::{self, fenced};
use crate::tools::{Preview, Question};

pub struct PermissionRequest {
    pub call: Value,
    options: Vec<PermissionChoice>,
}

struct PermissionChoice {
    id: String,
    name: String,
    kind: &'static str,
    answer: Answer,
}

impl PermissionRequest {
    pub fn of_permission(permission: &PermissionAsk, calls: &AcpCalls) -> Self {
        let preview = match &permission.preview {
            Preview::Command(command) => calls::markdown(&fenced("sh", &escape_command(command))),
            Preview::Change(change) => calls::diff(change),
            Preview::Text(text) => {
                calls::markdown(&fenced("", &text::printable(&escape_invisible(text))))
            }
        };
        let mut call = calls.describe(&permission.call, "pending");
        call["content"] =
            json!([preview, calls::markdown(&literal(&escape_invisible(&permission.reason)))]);
        let mut options =
            vec![PermissionChoice::new("once", "Allow once", "allow_once", Answer::Once)];
        if !permission.rules.is_empty() {
            let rules = escape_command(&permission.rules.join(", "));
            let (for_now, for_good) =
                (format!("Allow {rules} for this session"), format!("Always allow {rules}"));
            options.push(PermissionChoice::new(
                "session",
                &for_now,
                "allow_always",
                Answer::ForSession,
            ));
            options.push(PermissionChoice::new(
                "always",
                &for_good,
                "allow_always",
                Answer::Always,
            ));
        }
        options.push(PermissionChoice::new("reject", "Reject", "reject_once", Answer::No));
        Self { call, options }
    }

    /// `None` for a question that only text can answer.
    pub fn of_question(question: &Question) -> Option<Self> {
        if question.choices.is_empty() {
            return None;
        }
        let mut options = Vec::new();
        for (number, (label, description)) in question.choices.iter().enumerate() {
            let name = if description.is_empty() {
                label.clone()
            } else {
                format!("{label}: {description}")
            };
            let (name, answer) = (text::one_line(&name, 200), Answer::Chosen(vec![label.clone()]));
            options.push(PermissionChoice::new(&number.to_string(), &name, "allow_once", answer));
        }
        options.push(PermissionChoice::new("reject", "None of these", "reject_once", Answer::No));
        let detail = (!question.detail.is_empty()).then(|| calls::markdown(&question.detail));
        let call = json!({
            "toolCallId": format!("question_{}", uuid::Uuid::new_v4().simple()),
            "title": question.title,
            "kind": "other",
            "status": "pending",
            "content": Vec::from_iter(detail),
        });
        Some(Self { call, options })
    }

    pub fn params(&self, session_id: &str) -> Value {
        let option = |choice: &PermissionChoice| json!({"optionId": choice.id, "name": choice.name, "kind": choice.kind});
        let options: Vec<_> = self.options.iter().map(option).collect();
        json!({"sessionId": session_id, "toolCall": self.call, "options": options})
    }

    /// Anything but an option that was offered is a no.
    pub fn answer(&self, outcome: &Value) -> Answer {
        let is_picked = |choice: &&PermissionChoice| {
            outcome["outcome"] == "selected" && outcome["optionId"] == choice.id
        };
        self.options.iter().find(is_picked).map_or(Answer::No, |choice| choice.answer.clone())
    }
}

impl PermissionChoice {
    fn new(id: &str, name: &str, kind: &'static str, answer: Answer) -> Self {
        Self { id: id.into(), name: name.into(), kind, answer }
    }
}
