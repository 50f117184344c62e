//! Memory files that users write, such as `CLYDE.md`, and the project's context file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use super::ContextSource;
use crate::config::Paths;
use crate::conversation::Context;
use crate::policy::{Policy, Touch};
use crate::tools::ToolContext;
use crate::{files, text};

/// In each folder, the first of these that exists is read.
const NAMES: [&str; 7] = [
    "CLYDE.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "AGENTS.md",
    "GEMINI.md",
    ".cursorrules",
    ".github/copilot-instructions.md",
];
/// One person's additions, read beside the shared file.
const LOCAL_NAMES: [&str; 2] = ["CLYDE.local.md", "CLAUDE.local.md"];
const MAX_IMPORT_HOPS: u32 = 4;
const MAX_BYTES: usize = 256 * 1024;
/// The state key of the subfolders whose memory files the model has been given.
const VISITED: &str = "instructedFolders";

pub struct Instructions {
    pub policy: Arc<Policy>,
}

/// A memory file with what it imports.
struct MemoryFileReader<'a> {
    paths: &'a Paths,
    policy: &'a Policy,
    /// A checkout's files may bring in nothing from outside it, and no secret.
    from_checkout: bool,
    seen: BTreeSet<PathBuf>,
    text: String,
}

/// The memory and context files that a session in this folder starts with.
pub fn sources(paths: &Paths) -> Vec<PathBuf> {
    let mut found = user_files(paths);
    let down_to_cwd: Vec<_> = paths.upwards(&paths.cwd).collect();
    found.extend(down_to_cwd.into_iter().rev().flat_map(files_in));
    found.extend(context_file(paths));
    found
}

fn user_files(paths: &Paths) -> Vec<PathBuf> {
    let own = NAMES.iter().map(|name| paths.clyde_home.join(name));
    Vec::from_iter(own.chain([paths.home.join(".claude/CLAUDE.md")]).find(|file| file.is_file()))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let first =
        |names: &[&str]| names.iter().map(|name| folder.join(name)).find(|file| file.is_file());
    first(&NAMES).into_iter().chain(first(&LOCAL_NAMES)).collect()
}

fn context_file(paths: &Paths) -> Option<PathBuf> {
    let roots = [&paths.project.root, &paths.project.main];
    roots.iter().map(|root| root.join(".clyde/context.md")).find(|file| file.is_file())
}

impl Instructions {
    fn read(&self, paths: &Paths, files: &[PathBuf]) -> String {
        let mut reader = MemoryFileReader {
            paths,
            policy: &self.policy,
            from_checkout: false,
            seen: BTreeSet::new(),
            text: String::new(),
        };
        let own = user_files(paths);
        for path in files {
            reader.from_checkout = !own.contains(path);
            reader.include(path, 0);
        }
        reader.text.trim_end().into()
    }
}

impl ContextSource for Instructions {
    fn topics(&self, context: &ToolContext, request: Option<&str>) -> Result<Vec<Context>> {
        let paths = &context.paths;
        let mut topics = Vec::new();
        if request.is_some() {
            topics.push(Context::new("instructions", self.read(paths, &sources(paths))));
        }
        for folder in context.state.get::<Vec<PathBuf>>(VISITED).unwrap_or_default() {
            let text = self.read(paths, &files_in(&paths.project.root.join(&folder)));
            topics.push(Context::new(format!("instructions for {}", folder.display()), text));
        }
        Ok(topics)
    }

    fn after_call(&self, touches: &[Touch], context: &ToolContext) {
        let (root, cwd) = (&context.paths.project.root, &context.paths.cwd);
        let mut visited: BTreeSet<PathBuf> = context.state.get(VISITED).unwrap_or_default();
        let known = visited.len();
        for touch in touches {
            let (Touch::Read(file) | Touch::Write(file)) = touch else { continue };
            let file = files::resolve(file);
            let folders = file.ancestors().skip(1).take_while(|folder| !cwd.starts_with(folder));
            let inside = folders.filter_map(|folder| folder.strip_prefix(root).ok());
            let instructed = inside.filter(|folder| !files_in(&root.join(folder)).is_empty());
            visited.extend(instructed.map(PathBuf::from));
        }
        if visited.len() > known {
            context.state.set(VISITED, visited);
        }
    }
}

impl MemoryFileReader<'_> {
    fn include(&mut self, path: &Path, hops: u32) {
        let real = files::resolve(path);
        if !self.seen.insert(real.clone()) {
            return;
        }
        let shown = self.paths.shown(path);
        match self.load(&real) {
            Ok(content) if content.trim().is_empty() => {}
            Ok(content) => {
                self.text.push_str(&format!("From {shown}:\n{}\n\n", content.trim()));
                let folder = path.parent().unwrap_or(path);
                for import in imports(&content).iter().filter(|_| hops < MAX_IMPORT_HOPS) {
                    let file = self.paths.absolute(import.as_ref(), folder);
                    if file.is_file() {
                        self.include(&file, hops + 1);
                    }
                }
            }
            Err(why) => self.text.push_str(&format!("{shown} is not included: {why}.\n\n")),
        }
    }

    fn load(&self, real: &Path) -> Result<String> {
        let project = &self.paths.project;
        let is_inside = real.starts_with(&project.root) || real.starts_with(&project.main);
        if self.from_checkout && !is_inside {
            bail!("it lies outside the project, so reading it needs the user's yes");
        }
        if is_inside && (self.policy.hides(real) || real.iter().any(|part| part == ".git")) {
            bail!("it is a secret, or a rule guards it");
        }
        let content = text::read(real)?;
        if self.text.len() + content.len() > MAX_BYTES {
            let limit = text::size(MAX_BYTES as u64);
            bail!("memory files may hold {limit} in all. Read it if you need it");
        }
        Ok(content)
    }
}

/// The paths after each `@` that stands outside code.
fn imports(markdown: &str) -> Vec<String> {
    let mut paths = Vec::new();
    if !markdown.contains('@') {
        return paths;
    }
    let mut in_code = false;
    for event in TextMergeStream::new(Parser::new(markdown)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if !in_code => {
                let mentions = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
                let bare = mentions.map(|path| path.trim_end_matches(['.', ',', ';', ':', ')']));
                paths.extend(bare.map(String::from));
            }
            _ => {}
        }
    }
    paths
}
