//! Memory files that users write, such as `CLYDE.md`, rules, and the project's context file.

mod finding;
mod reading;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use finding::{MemoryFile, MemoryFinder};
use ignore::gitignore::Gitignore;
use parking_lot::Mutex;
use reading::MemoryReader;
use serde_json::{Value, json};

use super::{ContextSource, skills};
use crate::config::Paths;
use crate::conversation::Context;
use crate::files;
use crate::policy::{Policy, Touch};
use crate::spec::Settings;
use crate::tools::{ToolContext, redaction};

/// The state key of the subfolders whose memory files the model has been given.
const VISITED: &str = "instructedFolders";
/// The state key of the rules whose `paths` the model has touched, as they are shown.
const MATCHED: &str = "matchedRules";

pub struct Instructions {
    policy: Arc<Policy>,
    warn: Box<dyn Fn(String) + Send + Sync>,
    state: Mutex<InstructionState>,
}

#[derive(Default)]
struct InstructionState {
    /// The rules that have `paths`, as they were last read.
    rules: Vec<ScopedRule>,
    announced: HashSet<PathBuf>,
    /// A cache of imported texts without their secrets, since some are read in every round.
    imports: HashMap<blake3::Hash, String>,
    /// What hooks have yet to be told.
    loaded: Vec<Value>,
}

struct ScopedRule {
    file: MemoryFile,
    patterns: Vec<String>,
    matcher: OnceLock<Option<Gitignore>>,
}

/// The memory and context files that a session in this folder starts with, or may come to get.
pub fn sources(paths: &Paths, settings: &Settings) -> Vec<PathBuf> {
    MemoryFinder { paths, settings }.at_start().into_iter().map(|file| file.path).collect()
}

impl ScopedRule {
    /// A rule whose patterns cannot be read is given with the first file that is touched.
    fn is_for(&self, touched: &Path) -> bool {
        let inside = self.file.rule_base.as_ref().and_then(|base| touched.strip_prefix(base).ok());
        let matcher = || self.matcher.get_or_init(|| skills::matcher(&self.patterns).ok()).as_ref();
        inside.is_some_and(|path| {
            matcher().is_none_or(|it| it.matched_path_or_any_parents(path, false).is_ignore())
        })
    }
}

impl Instructions {
    pub fn new(policy: Arc<Policy>, warn: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { policy, warn: Box::new(warn), state: Mutex::default() }
    }

    /// Sets aside the rules that wait for a file, and returns the others.
    fn without_scoped(&self, paths: &Paths, mut files: Vec<MemoryFile>) -> Vec<MemoryFile> {
        let (reader, mut state) = (MemoryReader::new(paths, &self.policy), self.state.lock());
        files.retain(|file| {
            let patterns = reader.patterns_of(file);
            let is_scoped = !patterns.is_empty();
            state.rules.retain(|known| known.file != *file || known.patterns == patterns);
            if is_scoped && state.rules.iter().all(|known| known.file != *file) {
                state.rules.push(ScopedRule {
                    file: file.clone(),
                    patterns,
                    matcher: OnceLock::new(),
                });
            }
            !is_scoped
        });
        files
    }

    fn read(&self, context: &ToolContext, files: &[MemoryFile], reason: &str) -> String {
        let mut reader = MemoryReader::new(&context.paths, &self.policy);
        let redact = |text: &str| {
            let mut state = self.state.lock();
            let known = state.imports.entry(blake3::hash(text.as_bytes()));
            known.or_insert_with(|| redaction::before_request(text, context, &self.policy)).clone()
        };
        // Another agent reads its own memory files, and knows nothing of clyde's.
        let is_wanted = |file: &&MemoryFile| {
            context.spec.settings.other_engine().is_none()
                || file.path.ends_with(".clyde/context.md")
                || file
                    .path
                    .file_name()
                    .is_some_and(|it| it.as_encoded_bytes().starts_with(b"CLYDE"))
        };
        files.iter().filter(is_wanted).for_each(|file| reader.include(file, &redact));
        reader.left_out.into_iter().for_each(&self.warn);
        let mut state = self.state.lock();
        for (file, importer) in reader.included {
            if state.announced.insert(file.path.clone()) {
                let mut fields = json!({
                    "file_path": file.path.to_string_lossy(),
                    "memory_type": format!("{:?}", file.layer),
                    "load_reason": if importer.is_some() { "include" } else { reason },
                });
                if let Some(importer) = importer {
                    fields["parent_file_path"] = importer.to_string_lossy().into();
                }
                state.loaded.push(fields);
            }
        }
        reader.text.trim_end().into()
    }
}

impl ContextSource for Instructions {
    fn topics(&self, context: &ToolContext, request: Option<&str>) -> Result<Vec<Context>> {
        let paths = &*context.paths;
        let finder = MemoryFinder { paths, settings: &context.spec.settings };
        let mut topics = Vec::new();
        if request.is_some() {
            let files = self.without_scoped(paths, finder.at_start());
            topics.push(Context::new("instructions", self.read(context, &files, "session_start")));
        }
        for folder in context.state.get::<Vec<PathBuf>>(VISITED).unwrap_or_default() {
            let files =
                self.without_scoped(paths, finder.in_project(&paths.project.root.join(&folder)));
            let text = self.read(context, &files, "nested_traversal");
            topics.push(Context::new(format!("instructions for {}", folder.display()), text));
        }
        for name in context.state.get::<Vec<String>>(MATCHED).unwrap_or_default() {
            let is_it = |file: &&MemoryFile| paths.shown(&file.path) == name && file.path.is_file();
            let files: Vec<_> =
                self.state.lock().rules.iter().map(|it| &it.file).filter(is_it).cloned().collect();
            topics.push(Context::new(
                format!("rule {name}"),
                self.read(context, &files, "path_glob_match"),
            ));
        }
        Ok(topics)
    }

    fn after_call(&self, touches: &[Touch], context: &ToolContext) {
        let paths = &*context.paths;
        let finder = MemoryFinder { paths, settings: &context.spec.settings };
        let mut visited: BTreeSet<PathBuf> = context.state.get(VISITED).unwrap_or_default();
        let mut matched: BTreeSet<String> = context.state.get(MATCHED).unwrap_or_default();
        let known = (visited.len(), matched.len());
        for touch in touches {
            let (Touch::Read(file) | Touch::Write(file)) = touch else { continue };
            let file = files::resolve(file);
            for folder in
                file.ancestors().skip(1).take_while(|folder| !paths.cwd.starts_with(folder))
            {
                let inside = folder
                    .strip_prefix(&paths.project.root)
                    .ok()
                    .filter(|it| !visited.contains(*it));
                if let Some((inside, files)) = inside.map(|it| (it, finder.in_project(folder)))
                    && !files.is_empty()
                {
                    self.without_scoped(paths, files);
                    visited.insert(inside.into());
                }
            }
            let state = self.state.lock();
            matched.extend(
                state
                    .rules
                    .iter()
                    .filter(|it| it.is_for(&file))
                    .map(|it| paths.shown(&it.file.path)),
            );
        }
        if visited.len() > known.0 {
            context.state.set(VISITED, visited);
        }
        if matched.len() > known.1 {
            context.state.set(MATCHED, matched);
        }
    }

    fn take_loaded(&self) -> Vec<Value> {
        std::mem::take(&mut self.state.lock().loaded)
    }
}
