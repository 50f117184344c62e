//! What Write, Edit and NotebookEdit share: load, check, propose, save.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::document::Document;
use super::{open, save, seen};
use crate::conversation::ToolDefinition;
use crate::files::{self, Readers};
use crate::policy::Touch;
use crate::redact::placeholder;
use crate::tools::{
    AskPreview, FileChange, Tool, ToolContext, ToolInvocation, ToolOutput, parse_input,
};

/// The input of a tool that changes one file.
pub trait ChangeInput: DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    const IS_DEFERRED: bool = false;
    /// Whether it discards content that the input does not quote or name.
    const OVERWRITES: bool = false;

    fn definition() -> ToolDefinition;

    fn path(&self) -> &str;

    /// Whether it quotes the text that it changes, and so is safe in a file that has changed since.
    fn finds_its_place(&self) -> bool {
        false
    }

    /// The file that results where there was none, if this change can make one.
    fn create(&self) -> Option<ProposedContent>;

    fn apply(&self, old: &Document) -> Result<ProposedContent>;
}

pub struct ProposedContent {
    pub new: Document,
    /// Follows "Changed FILE: " or "Created FILE: ".
    pub summary: String,
    /// This tool's own fields of the hook response.
    pub hook_response: Value,
}

pub struct FileTool<C>(PhantomData<fn() -> C>);

impl<C> FileTool<C> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

#[async_trait]
impl<C: ChangeInput> Tool for FileTool<C> {
    fn name(&self) -> &str {
        C::NAME
    }

    fn definition(&self) -> ToolDefinition {
        C::definition()
    }

    fn is_deferred(&self) -> bool {
        C::IS_DEFERRED
    }

    /// A write that has begun is seen through, so that the model and the checkpoint know of it.
    fn handles_cancel(&self) -> bool {
        true
    }

    fn touches(&self, input: &Value, context: &ToolContext) -> Result<Vec<Touch>> {
        let change: C = parse_input(input)?;
        let names_a_file = !change.path().is_empty() && !change.path().ends_with('/');
        ensure!(names_a_file, "The path must name a file.");
        Ok(vec![Touch::Write(context.path(change.path()))])
    }

    fn preview(&self, input: &Value, context: &ToolContext) -> Result<AskPreview> {
        Ok(plan::<C>(input, context, load)?.into_preview())
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let (input, context) = (input.clone(), call.context.clone());
        // Syncing to disk can take long enough to stall the screen.
        tokio::task::spawn_blocking(move || plan::<C>(&input, &context, load)?.carry_out(&context))
            .await?
    }
}

pub struct PlannedChange {
    path: PathBuf,
    shown: String,
    old: Option<Document>,
    proposal: ProposedContent,
    /// Whether the model will know the whole of the new content.
    is_known: bool,
}

/// `None` if there is nothing at the path.
pub fn load(path: &Path, shown: &str) -> Result<Option<Document>> {
    let read = |(file, size)| open::whole(file, size, shown).map(Document::new);
    open::regular(path, shown)?.map(read).transpose()
}

pub fn plan<C: ChangeInput>(
    input: &Value,
    context: &ToolContext,
    load: impl FnOnce(&Path, &str) -> Result<Option<Document>>,
) -> Result<PlannedChange> {
    let change: C = parse_input(input)?;
    let with_secrets_of = |change: C, file: &str| match placeholder::first_in(input) {
        None => Ok(change),
        Some(_) => parse_input::<C>(&placeholder::restored(input, file)?),
    };
    let written = context.path(change.path());
    let (path, shown) = (files::resolve(&written), context.paths.shown(&written));
    let Some(old) = load(&path, &shown)? else {
        let proposal = with_secrets_of(change, "")?
            .create()
            .ok_or_else(|| open::missing(&written, context))?;
        return Ok(PlannedChange { path, shown, old: None, proposal, is_known: true });
    };
    let is_current = seen::is_current(context, &path, &old.bytes);
    match is_current {
        Some(false) if !change.finds_its_place() => bail!(
            "{shown} has changed since you last read it, perhaps by the user or a formatter. \
             Nothing was written. Read it again, then redo your change."
        ),
        None if C::OVERWRITES && !old.bytes.is_empty() => bail!(
            "{shown} already exists and you have not read it. Nothing was written. \
             Read it first, or change a part of it with Edit."
        ),
        _ => {}
    }
    let proposal = with_secrets_of(change, &old.text).and_then(|change| change.apply(&old));
    let is_stale = is_current == Some(false);
    let since = if is_stale { ", and differs from what you last read" } else { "" };
    let mut proposal = proposal.with_context(|| format!("{shown} was not changed{since}"))?;
    if is_stale {
        proposal.summary += ". Other parts have changed since you read it";
    }
    if C::OVERWRITES
        && let Some(secret) = placeholder::dropped(&old.text, &proposal.new.text)
    {
        bail!(
            "{shown} holds a secret that this would drop. Nothing was written. Keep {secret} as \
             it is, or take it out with Edit."
        );
    }
    let is_known = is_current == Some(true) || old.bytes.is_empty();
    Ok(PlannedChange { path, shown, old: Some(old), proposal, is_known })
}

impl PlannedChange {
    pub fn into_preview(self) -> AskPreview {
        let (before, after) = (self.old.map(|old| old.text), self.proposal.new.text);
        AskPreview::Change(FileChange { path: self.path, before, after })
    }

    pub fn into_content(self) -> (PathBuf, Document) {
        (self.path, self.proposal.new)
    }

    fn carry_out(self, context: &ToolContext) -> Result<ToolOutput> {
        let Self { path, shown, old, proposal, is_known } = self;
        let ProposedContent { new, summary, mut hook_response } = proposal;
        let text = match &old {
            Some(old) if old.bytes == new.bytes => format!("{shown} already has this content."),
            Some(old) => {
                save::overwrite(&path, &old.bytes, &new.bytes)
                    .with_context(|| format!("cannot write {shown}"))?;
                format!("Changed {shown}: {summary}.")
            }
            None => {
                files::replace(&path, &new.bytes, Readers::Unchanged)?;
                format!("Created {shown}: {summary}.")
            }
        };
        if is_known {
            seen::record(context, &path, &new.bytes);
        }
        let change = FileChange { path, before: old.map(|old| old.text), after: new.text };
        hook_response["filePath"] = json!(change.path.to_string_lossy());
        hook_response["success"] = json!(true);
        hook_response["originalFile"] = json!(change.before);
        hook_response["structuredPatch"] = structured_patch(&change);
        let (change, hook_response) = (Some(Arc::new(change)), Some(hook_response));
        Ok(ToolOutput { change, hook_response, ..ToolOutput::text(text) })
    }
}

fn structured_patch(change: &FileChange) -> Value {
    let Some(before) = &change.before else { return json!([]) };
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_millis(100))
        .diff_lines(before, &change.after);
    let hunk = |ops: &Vec<similar::DiffOp>| {
        let (first, last) = (ops.first()?, ops.last()?);
        let (old_start, new_start) = (first.old_range().start, first.new_range().start);
        let lines = ops.iter().flat_map(|op| diff.iter_changes(op));
        let lines =
            lines.map(|line| format!("{}{}", line.tag(), line.value().trim_end_matches('\n')));
        Some(json!({
            "oldStart": old_start + 1,
            "oldLines": last.old_range().end - old_start,
            "newStart": new_start + 1,
            "newLines": last.new_range().end - new_start,
            "lines": lines.collect::<Vec<_>>(),
        }))
    };
    diff.grouped_ops(3).iter().filter_map(hunk).collect()
}
