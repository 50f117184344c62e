//! Keeping secrets out of what tools tell the model.

mod sources;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sources::SecretSources;
use tokio::task::spawn_blocking;

use super::secret_files::fixtures;
use super::shell::{private_files_met, shell_folder};
use super::{RealFilesystem, ToolContext};
use crate::conversation::{Block, Message};
use crate::policy::Policy;
use crate::process::Privacy;
use crate::redact::{self, Evidence, SecretSpan, Suspicion, placeholder};

/// How long a search for guarded files is good for.
const SEARCH_LIFE: Duration = Duration::from_secs(2);
/// A turn that fails or ends sooner than this starts no search.
const LOOK_AHEAD_DELAY: Duration = Duration::from_millis(10);
/// The most secrets of one result that are looked for in the conversation. The rest stay hidden.
const MAX_RECALLED: usize = 200;
const MAX_FILES_READ: usize = 64;

const NOTE: &str = "[Secrets were replaced here; files and variables still hold the real values. \
    Edit and Write put a file's own back. In a command, use the variable or the file.]";

/// One session's knowledge of its secrets. Making it does no I/O.
#[derive(Default)]
pub struct Redaction {
    sources: Mutex<Option<(Instant, SecretSources)>>,
    /// Whether each text that has been looked for is among the project's tests and examples.
    in_fixtures: Mutex<HashMap<String, bool>>,
}

/// Where a text comes from, and where it is going.
pub struct RedactionScope<'a> {
    pub context: &'a ToolContext,
    pub policy: Arc<Policy>,
    pub provider_keys: &'a (dyn Fn() -> Vec<String> + Sync),
    /// What is in them already is not hidden again.
    pub messages: &'a [Arc<Message>],
    pub call: &'a CallSecrets,
}

/// What the call behind a text had to do with secrets.
#[derive(Default)]
pub struct CallSecrets {
    /// The files of secrets that it named.
    pub files: Vec<PathBuf>,
    /// All that it read, any of which may hold a private key.
    pub files_read: Vec<PathBuf>,
    /// A yes or a rule let it read its secrets, and not the mode alone.
    pub are_permitted: bool,
    /// It may have made or changed such a file.
    pub changed_files: bool,
}

impl CallSecrets {
    /// This stands for a command that was not judged as this text was made, such as a job or the user's own.
    pub const UNSEEN: Self = Self {
        files: Vec::new(),
        files_read: Vec::new(),
        are_permitted: false,
        changed_files: true,
    };
}

impl Redaction {
    /// Searches the project while the model thinks, so that the first result need not wait for that.
    pub fn look_ahead(&self, context: &ToolContext, policy: Arc<Policy>) {
        if self.sources.lock().is_some() {
            return;
        }
        let context = context.clone();
        tokio::spawn(async move {
            tokio::time::sleep(LOOK_AHEAD_DELAY).await;
            spawn_blocking(move || sources::in_project(&context, &policy));
        });
    }

    pub async fn apply(&self, text: String, scope: &RedactionScope<'_>) -> String {
        if text.is_empty() {
            return text;
        }
        let mut spans = self.find(&text, scope).await;
        if spans.is_empty() {
            return text;
        }
        let secret = |span: &SecretSpan| &text[span.range.clone()];
        let is_permitted = |file: &&PathBuf| {
            scope.call.are_permitted || !scope.policy.hides_file(file, &RealFilesystem)
        };
        let permitted: Vec<_> = scope
            .call
            .files
            .iter()
            .filter(is_permitted)
            .filter_map(|it| sources::read(it))
            .collect();
        let distinct: BTreeSet<_> = spans.iter().map(secret).collect();
        let recalled: BTreeSet<_> = (distinct.into_iter().take(MAX_RECALLED))
            .filter(|secret| is_in_conversation(secret, scope.messages))
            .collect();
        spans.retain(|span| {
            // A developer's database often has the project's name for its password.
            !(scope.context.paths.project.root.ends_with(secret(span))
                || recalled.contains(secret(span))
                || permitted.iter().any(|file| file.contains(secret(span)))
                || scope.policy.shows_secret(&span.name))
        });
        let doubtful = spans.iter().filter(|span| span.evidence != Evidence::Value);
        self.look_in_fixtures(doubtful.map(secret).collect(), scope).await;
        let in_fixtures = self.in_fixtures.lock();
        spans.retain(|it| {
            it.evidence == Evidence::Value || in_fixtures.get(secret(it)) != Some(&true)
        });
        if spans.is_empty() {
            return text;
        }
        let clean =
            redact::replace(&text, &spans, |span| placeholder::issue(&span.name, secret(span)));
        format!("{}\n{NOTE}", clean.trim_end_matches('\n'))
    }

    async fn find(&self, text: &str, scope: &RedactionScope<'_>) -> Vec<SecretSpan> {
        let is_fresh = |(searched, _): &(Instant, _)| searched.elapsed() < SEARCH_LIFE;
        if !self.sources.lock().as_ref().is_some_and(is_fresh) {
            let known = self.sources.lock().as_ref().map(|(_, it)| it.files.clone());
            let (context, policy) = (scope.context.clone(), scope.policy.clone());
            let keys = (scope.provider_keys)();
            let search =
                move || SecretSources::search(&context, &policy, &keys, known.unwrap_or_default());
            let found = spawn_blocking(search).await.unwrap_or_default();
            *self.sources.lock() = Some((Instant::now(), found));
        }
        let mut sources = self.sources.lock();
        let (_, sources) =
            sources.get_or_insert_with(|| (Instant::now(), SecretSources::default()));
        if scope.call.changed_files {
            sources.read_again(scope.context, &scope.policy, &scope.call.files_read);
        }
        scope.call.files.iter().for_each(|file| sources.add_file(file));
        for (file, privacy) in private_files_met() {
            match privacy {
                Privacy::Credentials => sources.add_file(&file),
                Privacy::Settings => sources.add_settings(&file),
            }
        }
        // Lines from the middle of a private key come without its markers, so their files must tell.
        let origins = redact::files_of_key_lines(text).map(|named| {
            let folders = [shell_folder(scope.context), scope.context.paths.cwd.clone()];
            let named = named.into_iter().flat_map(|it| folders.each_ref().map(|at| at.join(it)));
            let mut seen = HashSet::new();
            let files = scope.call.files_read.iter().cloned().chain(named);
            let files = files.filter(|file| seen.insert(file.clone()) && file.is_file());
            let read =
                |file: PathBuf| Some((sources::read_large(&file)?, scope.policy.hides(&file)));
            Vec::from_iter(files.take(MAX_FILES_READ).filter_map(read))
        });
        let origins = origins.unwrap_or_default();
        origins.iter().for_each(|(content, _)| sources.redactor.add_private_keys(content));
        let mut spans = sources.redactor.find(text, Suspicion::Low);
        spans.retain(|span| {
            let explains = |(content, is_secret): &(String, bool)| {
                !is_secret && content.contains(&text[span.range.clone()])
            };
            span.evidence != Evidence::Resemblance || !origins.iter().any(explains)
        });
        spans
    }

    async fn look_in_fixtures(&self, texts: BTreeSet<&str>, scope: &RedactionScope<'_>) {
        let is_new = |text: &&str| !self.in_fixtures.lock().contains_key(*text);
        let new: Vec<String> = texts.into_iter().filter(is_new).map(Into::into).collect();
        let paths = scope.context.paths.clone();
        if !new.is_empty() && !paths.home.starts_with(&paths.project.root) {
            let found = spawn_blocking(move || fixtures::holding(&paths.project.root, new)).await;
            self.in_fixtures.lock().extend(found.unwrap_or_default());
        }
    }
}

/// Redacts text that joins the prompt, such as an imported file or a hook's context. The
/// placeholders are the same in every run, which keeps the prompt as it is.
pub fn before_request(text: &str, context: &ToolContext, policy: &Policy) -> String {
    let sources = SecretSources::search(context, policy, &[], BTreeSet::new());
    let mut spans = sources.redactor.find(text, Suspicion::Low);
    let root = &context.paths.project.root;
    spans.retain(|it| !policy.shows_secret(&it.name) && !root.ends_with(&text[it.range.clone()]));
    redact::replace(text, &spans, |span| placeholder::unmarked(&span.name))
}

/// An ordinary word may be there by chance, without anyone knowing it for a password.
fn is_in_conversation(secret: &str, messages: &[Arc<Message>]) -> bool {
    let holds = |block: &Block| match block {
        Block::Text(text) => text.contains(secret),
        Block::ToolCall(call) => placeholder::strings(&call.input).any(|it| it.contains(secret)),
        Block::ToolResult(result) => result.text.contains(secret),
        _ => false,
    };
    secret.len() > 12 && messages.iter().flat_map(|message| &message.blocks).any(holds)
}
