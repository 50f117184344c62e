//! Talking to models: one file for each wire protocol, the catalogue, and retries.

mod arguments;
mod attempt_error;
mod callback;
mod catalogue;
pub mod chatgpt;
mod choose;
mod cloud;
mod draft;
mod endpoint;
pub mod eval;
mod events;
mod explanation;
mod history;
mod http;
mod keys;
mod listing;
pub mod local;
mod login;
mod model;
mod naming;
mod prompt;
mod registry;
mod repairs;
mod rows;
mod search;
mod shuffle;
mod table;
mod think_tags;
mod tier;
mod variables;
mod wire;

use std::sync::Arc;
use std::time::Duration;

pub use callback::CallbackServer;
pub use choose::NoModel;
pub use history::{HistoryRules, ModelPart, UserPart, WireHistory, WireTurn};
pub use http::{client_on_socket, http_client, read_up_to};
pub use keys::{KeySource, key_file};
pub use listing::ListingScope;
pub use model::Model;
pub use registry::Providers;
pub use repairs::Repairs;
pub use shuffle::TierChoice;
pub use table::Provider;
pub use tier::Tier;

use crate::conversation::{Message, Prefix, Usage};
use crate::spec::Effort;

#[derive(Clone)]
pub struct ModelRequest<'a> {
    pub prefix: &'a Arc<Prefix>,
    /// The messages as the journal has them. Whatever they hold, the request that is sent is valid.
    pub messages: &'a [Arc<Message>],
    pub effort: Option<Effort>,
    pub max_output_tokens: Option<u64>,
    /// Shared by a session and its forks, for providers that route caches by key. `None` marks a
    /// side request, which is not worth caching.
    pub cache_key: Option<&'a str>,
    /// The repairs that this conversation's last request to the model needed.
    pub repairs: Repairs,
    /// Has the provider search the web, in a request with no tools. The reply ends with the sources.
    pub searches: bool,
    /// The last reply was empty, so another such reply is a failure.
    pub follows_empty_reply: bool,
}

impl<'a> ModelRequest<'a> {
    /// A side request, with everything left to the model.
    pub fn new(prefix: &'a Arc<Prefix>, messages: &'a [Arc<Message>]) -> Self {
        let (effort, max_output_tokens, cache_key, repairs, searches) = Default::default();
        let follows_empty_reply = false;
        Self {
            prefix,
            messages,
            effort,
            max_output_tokens,
            cache_key,
            repairs,
            searches,
            follows_empty_reply,
        }
    }
}

pub enum Delta<'a> {
    /// The request has been handed to the network.
    Sent,
    Text(&'a str),
    Reasoning(&'a str),
    /// The model has begun a call to this tool.
    ToolCall(&'a str),
    /// What this attempt has used so far, in case it never ends. What the provider has not yet
    /// counted is estimated.
    Usage(Usage),
    /// What a short request has used that only looked for the cause of a refusal.
    ProbeUsage(Usage),
    /// What was streamed so far is void, and the request will be sent again.
    Retry {
        attempt: u32,
        of: u32,
        wait: Duration,
        cause: &'a str,
    },
    Notice(&'a str),
}

#[derive(Clone, Debug)]
pub struct ModelReply {
    /// Holds no half-formed call, and every call has an id of its own.
    pub message: Message,
    pub stop: StopReason,
    pub usage: Usage,
    /// The request's repairs, and any more that were needed to have it accepted.
    pub repairs: Repairs,
    /// The provider says that it left out reasoning that it was sent.
    pub has_dropped_reasoning: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopReason {
    Done,
    /// Cut at the output limit.
    Length,
    /// The provider paused, and carries on when it is sent the conversation again.
    Paused,
    Refused(String),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ProviderError {
    pub kind: ProviderErrorKind,
    /// One line, with the cause and the next step.
    pub message: String,
    /// When the provider says that its limit is reset.
    pub reset_in: Option<Duration>,
    /// A model that the user's plan has, where it lacks the one that clyde chose.
    pub stand_in: Option<String>,
}

impl ProviderErrorKind {
    pub fn because(self, message: String) -> ProviderError {
        ProviderError { kind: self, message, reset_in: None, stand_in: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderErrorKind {
    /// The prompt does not fit the window, or something else is wrong that a summary would mend.
    Overflow,
    /// Still down after every retry.
    Unavailable,
    /// A wrong key, model or request.
    Rejected,
}
