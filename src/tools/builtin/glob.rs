//! Glob: files by name.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use globset::GlobBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::input::{define, object};
use super::listing::Listing;
use super::walk::{FileSearch, check_glob};
use crate::conversation::ToolDefinition;
use crate::files;
use crate::policy::Touch;
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput, parse_input};

const MAX_FILES: usize = 250;

pub struct Glob;

#[derive(Deserialize)]
struct GlobInput {
    pattern: String,
    path: Option<String>,
}

impl GlobInput {
    /// The deepest folder that holds every match, and the pattern below it. The pattern's plain
    /// leading folders count, so that the policy sees where `../*` or `/etc/*` leads.
    fn split(&self, context: &ToolContext) -> (PathBuf, &str) {
        let base = context.path(self.path.as_deref().unwrap_or_default());
        let plain = self.pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let (folders, rest) = self.pattern.split_at(plain.rfind('/').map_or(0, |slash| slash + 1));
        (context.paths.absolute(Path::new(folders), &base).components().collect(), rest)
    }
}

#[async_trait]
impl Tool for Glob {
    fn name(&self) -> &str {
        "Glob"
    }

    fn definition(&self) -> ToolDefinition {
        let properties = json!({
            "pattern": {"type": "string"},
            "path": {"type": "string", "description": "Folder to search; default: the working folder"},
        });
        define(
            self.name(),
            "List files that match a pattern such as src/**/*.{ts,tsx}. Skips what git ignores.",
            object(&["pattern"], properties),
        )
    }

    fn touches(&self, input: &Value, context: &ToolContext) -> Result<Vec<Touch>> {
        Ok(vec![Touch::Search(parse_input::<GlobInput>(input)?.split(context).0)])
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let input: GlobInput = parse_input(input)?;
        check_glob(&input.pattern)?;
        let (root, pattern) = input.split(call.context);
        let pattern = if pattern.is_empty() { "*" } else { pattern };
        let glob =
            GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build()?;
        let globs = globset::GlobSet::new([glob])?;
        let mut search = FileSearch::new(&root, call, 0, MAX_FILES)?;
        ensure!(search.root.is_dir(), "{} is not a folder.", search.shown(&root));
        let mut nothing = "No files match. Those that git ignores are skipped.".to_owned();
        if !pattern.contains("**") {
            search.limit_depth(pattern.matches('/').count() + 1);
            nothing += " Only `**/` reaches into subfolders.";
        }
        let list = move || {
            search.walk(|| {
                |path, kind| {
                    let may_reveal = || {
                        search.may_reveal(path)
                            && (!kind.is_symlink() || search.may_reveal(&files::resolve(path)))
                    };
                    if globs.is_match(files::below(path, &search.root)) && may_reveal() {
                        let line = (search.room_for(path) > 0).then(|| search.shown(path));
                        search.add(path, line.into_iter().collect(), 1);
                    }
                }
            });
            search.finish(Listing::Paths, &nothing, |_| "Narrow the pattern or path.".into())
        };
        let listing = tokio::task::spawn_blocking(list).await??;
        let response = json!({
            "filenames": listing.filenames,
            "numFiles": listing.files,
            "truncated": listing.is_cut,
        });
        Ok(ToolOutput { hook_response: Some(response), ..ToolOutput::text(listing.text) })
    }
}
