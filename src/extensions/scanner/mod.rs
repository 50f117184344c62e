//! A heuristic look at what others wrote, before the model reads it or anything in it runs.

mod cache;
mod examples;
mod hidden_text;
mod rules;

use std::cell::LazyCell;
use std::fs;
use std::path::{Path, PathBuf};

pub use cache::{ScanCache, allow, scan_server};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;

/// The most that is scanned of one skill or plugin.
const MAX_FILES: usize = 5_000;
const MAX_BYTES: u64 = 64 << 20;
const MAX_FINDINGS_IN_FILE: usize = 20;
const SKIPPED_FOLDERS: [&str; 4] = [".git", "node_modules", "__pycache__", ".venv"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ScanVerdict {
    Safe,
    Caution,
    Held,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanFinding {
    pub file: String,
    pub line: usize,
    pub verdict: ScanVerdict,
    pub what: String,
    pub excerpt: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// The hash of all the content that was scanned.
    pub hash: String,
    pub findings: Vec<ScanFinding>,
}

/// The files of one skill, agent type or plugin, by their names within it.
pub struct ScannedFiles {
    files: Vec<(String, Result<String, String>)>,
    hash: String,
}

impl ScanVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Caution => "caution",
            Self::Held => "held back",
        }
    }
}

impl Scan {
    pub fn verdict(&self) -> ScanVerdict {
        self.worst().map_or(ScanVerdict::Safe, |finding| finding.verdict)
    }

    pub fn worst(&self) -> Option<&ScanFinding> {
        self.findings.iter().rev().max_by_key(|finding| finding.verdict)
    }
}

impl std::fmt::Display for ScanFinding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { file, line, verdict, what, excerpt } = self;
        write!(f, "{file}:{line}: {}: {what}: {excerpt}", verdict.name())
    }
}

impl ScannedFiles {
    /// A file, or everything below a folder. Links in a folder are not followed.
    pub fn at(path: &Path) -> Self {
        let (mut files, mut hasher, mut bytes_left) =
            (Vec::new(), blake3::Hasher::new(), MAX_BYTES);
        for (number, file) in files_below(path).enumerate() {
            let inside = file.strip_prefix(path).ok().filter(|it| !it.as_os_str().is_empty());
            let name = inside.map(Path::as_os_str).or(file.file_name()).unwrap_or_default();
            let name = name.to_string_lossy().into_owned();
            let size = fs::metadata(&file).map_or(0, |metadata| metadata.len());
            hasher.update(format!("{name}\0{size}\0").as_bytes());
            if number == MAX_FILES {
                files.push((name, Err(format!("it comes after the first {MAX_FILES} files"))));
                break;
            }
            let Some(left) = bytes_left.checked_sub(size) else {
                let limit = text::size(MAX_BYTES);
                files.push((name, Err(format!("it passes the limit of {limit}"))));
                continue;
            };
            bytes_left = left;
            match fs::read(&file) {
                Ok(bytes) => {
                    hasher.update(&bytes);
                    let text = text::decode(&bytes);
                    if is_markdown(&file) || !looks_binary(&text) {
                        files.push((name, Ok(text)));
                    }
                }
                Err(error) => files.push((name, Err(error.to_string()))),
            }
        }
        Self { files, hash: hasher.finalize().to_hex().to_string() }
    }

    /// Every string in a value, such as what an MCP server says of its tools.
    pub fn of_value(name: &str, value: &Value) -> Self {
        fn gather<'a>(value: &'a Value, lines: &mut Vec<&'a str>) {
            match value {
                Value::String(text) => lines.push(text),
                Value::Array(items) => items.iter().for_each(|item| gather(item, lines)),
                Value::Object(fields) => fields.iter().for_each(|(key, field)| {
                    lines.push(key);
                    gather(field, lines);
                }),
                _ => {}
            }
        }
        let mut lines = vec![name];
        gather(value, &mut lines);
        let text = lines.join("\n");
        let hash = blake3::hash(text.as_bytes()).to_hex().to_string();
        Self { files: vec![(name.into(), Ok(text))], hash }
    }

    pub fn hash(&self) -> &str {
        &self.hash
    }

    pub fn scan(&self) -> Scan {
        let findings = self.files.iter().flat_map(|(name, text)| match text {
            Ok(text) => scan_text(name, text),
            Err(cause) => {
                let (file, what, excerpt) = (name.clone(), "not scanned".into(), cause.clone());
                vec![ScanFinding { file, line: 1, verdict: ScanVerdict::Held, what, excerpt }]
            }
        });
        Scan { hash: self.hash.clone(), findings: findings.collect() }
    }
}

pub fn scan_text(file: &str, text: &str) -> Vec<ScanFinding> {
    let mut hits = hidden_text::find(text);
    let mut matched = rules::find(&hidden_text::removed(text));
    // The user still hears of an example, since a file may only claim to give one.
    let (is_prose, lines) =
        (is_markdown(file.as_ref()), LazyCell::new(|| Vec::from_iter(text.lines())));
    let examples = LazyCell::new(|| examples::in_markdown(text));
    for hit in matched.iter_mut().filter(|hit| hit.verdict == ScanVerdict::Held) {
        let is_script = [".py", ".js", ".ts"].iter().any(|ending| file.ends_with(ending));
        let is_pattern = || lines.get(hit.line).is_some_and(|line| examples::is_pattern(line));
        if (is_prose && examples.contains(&hit.line))
            || (is_script && hit.what == rules::OVERRIDES && is_pattern())
        {
            (hit.verdict, hit.what) = (ScanVerdict::Caution, "quotes an attack as an example");
        }
    }
    hits.extend(matched);
    // The gravest are the ones to keep, one to a line.
    hits.sort_by_key(|hit| (hit.line, std::cmp::Reverse(hit.verdict)));
    hits.dedup_by_key(|hit| hit.line);
    hits.sort_by_key(|hit| std::cmp::Reverse(hit.verdict));
    hits.truncate(MAX_FINDINGS_IN_FILE);
    hits.sort_by_key(|hit| hit.line);
    let finding = |hit: RuleMatch| {
        let line = hidden_text::spelled_out(text.lines().nth(hit.line).unwrap_or_default());
        let (what, excerpt) = (hit.what.into(), text::one_line(&line, 120));
        ScanFinding { file: file.into(), line: hit.line + 1, verdict: hit.verdict, what, excerpt }
    };
    hits.into_iter().map(finding).collect()
}

struct RuleMatch {
    /// Lines are counted from 0.
    line: usize,
    verdict: ScanVerdict,
    what: &'static str,
}

pub fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

fn looks_binary(text: &str) -> bool {
    !text.starts_with("#!") && text.bytes().take(8_000).any(|byte| byte == 0)
}

fn files_below(path: &Path) -> impl Iterator<Item = PathBuf> {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| SKIPPED_FOLDERS.iter().all(|name| entry.file_name() != *name));
    let is_file = |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_file());
    walk.build().flatten().filter(is_file).map(ignore::DirEntry::into_path)
}
