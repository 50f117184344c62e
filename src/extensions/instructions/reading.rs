//! The text of memory files, with what they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use super::finding::{MemoryFile, MemoryReach};
use crate::config::Paths;
use crate::policy::Policy;
use crate::{files, front_matter, text};

const MAX_IMPORT_HOPS: u32 = 4;
const MAX_BYTES: usize = 256 * 1024;
/// Claude Code reads this many lines of the index of its notes.
const AUTO_MEMORY_LINES: usize = 200;

pub struct MemoryReader<'a> {
    paths: &'a Paths,
    policy: &'a Policy,
    seen: HashSet<PathBuf>,
    /// A copy of a file under another agent's name is given once.
    contents: HashSet<blake3::Hash>,
    pub text: String,
    /// Each file that the text has, and the one that imported it.
    pub included: Vec<(MemoryFile, Option<PathBuf>)>,
    /// A sentence on each file that it lacks.
    pub left_out: Vec<String>,
}

impl<'a> MemoryReader<'a> {
    pub fn new(paths: &'a Paths, policy: &'a Policy) -> Self {
        let (seen, contents, text, included, left_out) = Default::default();
        Self { paths, policy, seen, contents, text, included, left_out }
    }

    /// The `paths` of a rule. It has none if it always applies.
    pub fn patterns_of(&self, rule: &MemoryFile) -> Vec<String> {
        let content = rule
            .rule_base
            .as_ref()
            .and_then(|_| self.load(&files::resolve(&rule.path), &rule.reach).ok());
        let patterns = content.and_then(|it| front_matter::parse(&it).ok()?.list("paths"));
        patterns.filter(|all| !all.iter().any(|it| it == "**")).unwrap_or_default()
    }

    /// What it imports is passed through `redact`, since nobody wrote that for the model.
    pub fn include(&mut self, file: &MemoryFile, redact: &dyn Fn(&str) -> String) {
        self.include_from(file, None, 0, redact);
    }

    fn include_from(
        &mut self,
        file: &MemoryFile,
        importer: Option<&Path>,
        hops: u32,
        redact: &dyn Fn(&str) -> String,
    ) {
        let real = files::resolve(&file.path);
        if !self.seen.insert(real.clone()) {
            return;
        }
        let shown = self.paths.shown(&file.path);
        let content = match self.load(&real, &file.reach).map(|it| body_of(it, file)) {
            Ok(content) if self.text.len() + content.len() <= MAX_BYTES => content,
            Ok(_) => {
                let limit = text::size(MAX_BYTES as u64);
                self.leave_out(&shown, format!("memory files may hold {limit} in all"));
                return self.text.push_str(" Read it if you need it.\n\n");
            }
            Err(why) => {
                self.leave_out(&shown, why.to_string());
                return self.text.push_str("\n\n");
            }
        };
        if !content.is_empty() && self.contents.insert(blake3::hash(content.as_bytes())) {
            let sent = if importer.is_some() { &redact(&content) } else { &content };
            self.text.push_str(&format!("From {shown}:\n{sent}\n\n"));
            self.included.push((file.clone(), importer.map(Into::into)));
        }
        let may_import = hops < MAX_IMPORT_HOPS && file.reach != MemoryReach::Itself;
        for import in imports(&content).iter().filter(|_| may_import) {
            let path =
                self.paths.absolute(import.as_ref(), file.path.parent().unwrap_or(&file.path));
            if path.is_file() {
                let imported = MemoryFile { path, rule_base: None, ..file.clone() };
                self.include_from(&imported, Some(&file.path), hops + 1, redact);
            }
        }
    }

    fn leave_out(&mut self, shown: &str, why: String) {
        self.text.push_str(&format!("{shown} is not included: {why}."));
        self.left_out.push(format!("the memory file {shown} is left out: {why}"));
    }

    fn load(&self, real: &Path, reach: &MemoryReach) -> Result<String> {
        let project = &self.paths.project;
        let is_inside = real.starts_with(&project.root) || real.starts_with(&project.main);
        let is_guarded = match reach {
            MemoryReach::Project if !is_inside => {
                bail!("it lies outside the project, so reading it needs the user's yes")
            }
            MemoryReach::Folder(folder) if !real.starts_with(folder) => {
                bail!("it lies outside {}, so reading it needs the user's yes", folder.display())
            }
            MemoryReach::Folder(_) => true,
            _ => is_inside,
        };
        if is_guarded && (self.policy.hides(real) || real.iter().any(|part| part == ".git")) {
            bail!("it is a secret, or a rule guards it");
        }
        Ok(text::read(real)?)
    }
}

/// A file's text without a rule's header, and without HTML comments, which are only for its
/// editors.
fn body_of(mut content: String, file: &MemoryFile) -> String {
    if file.rule_base.is_some()
        && let Ok(parsed) = front_matter::parse(&content)
    {
        content = parsed.body;
    }
    if file.reach == MemoryReach::Itself {
        content = content.lines().take(AUTO_MEMORY_LINES).collect::<Vec<_>>().join("\n");
    }
    if !content.contains("<!--") {
        return content.trim().into();
    }
    let (mut kept, mut from) = (String::new(), 0);
    for (event, range) in Parser::new(&content).into_offset_iter() {
        let block = &content[range.clone()];
        if let (Event::Start(Tag::HtmlBlock), true) =
            (event, block.trim_start().starts_with("<!--"))
            && let Some(end) = block.find("-->")
        {
            kept.push_str(&content[from..range.start]);
            from = range.start + end + "-->".len();
        }
    }
    (kept + &content[from..]).trim().into()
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
