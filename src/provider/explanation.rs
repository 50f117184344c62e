//! Putting a failed request into words for the user.

use super::attempt_error::AttemptCause::*;
use super::attempt_error::AttemptError;
use super::chatgpt::USAGE_PAGE;
use super::endpoint::Endpoint;
use super::keys::KeySource;
use crate::spec::Protocol;

impl Endpoint {
    /// Explains the error in one line, with its cause and the next step.
    pub fn explain(&self, error: &AttemptError, model: Option<&str>) -> String {
        let (name, url, detail) = (&self.provider.name, self.shown_url(), &error.detail);
        let login = format!("run `clyde login {name}`");
        match (error.cause, &self.key_source, model) {
            (Key, None, _) => format!("{name} wants an API key ({detail}); {login}"),
            (Key, Some(KeySource::Stored), _) => {
                format!("{name} refused the API key ({detail}); {login} with a valid one")
            }
            (Key, Some(KeySource::ChatGpt), _) => {
                format!("{name} refused the ChatGPT sign-in ({detail}); {login} to sign in again")
            }
            (Key, Some(KeySource::Cloud), _) => {
                format!("{name} refused your credentials ({detail}); sign in to its cloud again")
            }
            (Key, Some(source), _) => {
                format!("{name} refused the API key from {source} ({detail}); correct it there")
            }
            (NoSuchModel, _, Some(model)) if self.provider.protocol == Protocol::Ollama => {
                format!(
                    "{name} has no model {model}; get it with `clyde models local {model}`, or see `clyde models`"
                )
            }
            (NoSuchModel, _, Some(model)) if !self.provider.lists_models() => format!(
                "{name} has no model {model} at {url} ({detail}); check its name, the region and your access to it"
            ),
            (NoSuchModel, _, Some(model)) => {
                format!(
                    "{name} has no model {model} at {url} ({detail}); `clyde models refresh` lists those that it has"
                )
            }
            (Unreachable, ..) if self.provider.is_local => format!(
                "cannot reach {name} at {url} ({detail}); start it, or set providers.{name}.baseUrl"
            ),
            (Unreachable, ..) => format!(
                "cannot reach {name} at {url} ({detail}); check the network, any proxy and the address"
            ),
            (Certificate, ..) => format!(
                "cannot trust {name} at {url} ({detail}); add its authority to the system's certificates, or name it in SSL_CERT_FILE"
            ),
            (Malformed | NoSuchModel, ..) => format!(
                "{name} at {url} does not answer in its protocol ({detail}); check providers.{name}.baseUrl and .protocol"
            ),
            (Transient, ..) => format!(
                "{name} is unavailable ({detail}); try again later, or choose another model"
            ),
            (Empty, ..) => format!("{name} gave {detail}; try again, or choose another model"),
            (Quota, ..) => {
                format!("{name} refused for lack of credit ({detail}); check the account's billing")
            }
            (NotInPlan, _, model) => {
                let small = self.provider.models.map(|it| it.1).filter(|it| Some(*it) != model);
                let other =
                    small.map_or("another model".into(), |it| format!("`--model {name}:{it}`"));
                format!(
                    "this key's plan does not include the model ({detail}); use {other}, or pay for it"
                )
            }
            (PlanLimit, ..) => {
                format!("the ChatGPT plan's limit is reached ({detail}); see {USAGE_PAGE}")
            }
            (Overflow, ..) if error.mentions(&["per minute"]) => format!(
                "the request is larger than the plan allows in one minute ({detail}); try `--profile minimal`, or a larger plan"
            ),
            (Request, ..) if error.mentions(&["data retention"]) => format!(
                "{name} rejected the request: {detail}; an organisation that keeps no data needs another model, such as claude-opus-5-5"
            ),
            (Overflow, ..) => {
                format!("the conversation does not fit the model's window ({detail})")
            }
            (OverLimit, ..) => format!(
                "the reply from {name} was dropped: {detail}; try again, or choose another model"
            ),
            (KeyCommand, ..) => detail.clone(),
            (Request, ..) => format!("{name} rejected the request: {detail}"),
        }
    }
}
