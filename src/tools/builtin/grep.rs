//! Grep: files by content, on ripgrep's crates.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch, sinks,
};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::input::{define, object};
use super::listing::Listing;
use super::walk::{FileSearch, SearchResults, check_glob};
use crate::conversation::ToolDefinition;
use crate::policy::Touch;
use crate::tools::outputs::SavedOutputs;
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput, parse_input};

const DEFAULT_LINES: usize = 250;
/// The results before an offset are held in memory, to be put in order.
const MAX_OFFSET: usize = 100_000;
const MAX_LINE_BYTES: usize = 500;
/// The longest line or, with `multiline`, the largest file that is searched.
const MAX_BUFFER_BYTES: usize = 128 << 20;

pub struct Grep;

#[derive(Deserialize)]
struct GrepInput {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(rename = "type")]
    file_type: Option<String>,
    output_mode: Option<OutputMode>,
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    #[serde(rename = "-n")]
    line_numbers: Option<bool>,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(rename = "-C", alias = "context")]
    around: Option<usize>,
    multiline: Option<bool>,
    head_limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    FilesWithMatches,
    Content,
    Count,
}

#[async_trait]
impl Tool for Grep {
    fn name(&self) -> &str {
        "Grep"
    }

    fn definition(&self) -> ToolDefinition {
        let properties = json!({
            "pattern": {"type": "string"},
            "path": {"type": "string", "description": "File or folder"},
            "glob": {"type": "string", "description": "Such as *.{ts,tsx} or !*.md"},
            "type": {"type": "string", "description": "Such as py or rust"},
            "output_mode": {"type": "string", "enum": ["files_with_matches", "content", "count"]},
            "-i": {"type": "boolean"},
            "-n": {"type": "boolean"},
            "-A": {"type": "integer"},
            "-B": {"type": "integer"},
            "-C": {"type": "integer"},
            "multiline": {"type": "boolean"},
            "head_limit": {"type": "integer"},
            "offset": {"type": "integer"},
        });
        define(
            self.name(),
            "Search files for a ripgrep regex; prefer this to grep in Bash. Lists matching files; \
             output_mode content gives numbered lines, with -A/-B/-C context. Skips binaries and \
             what git ignores. Shows head_limit (250) results after offset.",
            object(&["pattern"], properties),
        )
    }

    fn touches(&self, input: &Value, context: &ToolContext) -> Result<Vec<Touch>> {
        let input: GrepInput = parse_input(input)?;
        if input.output_name().is_some() {
            return Ok(Vec::new());
        }
        let root = input.root(context);
        Ok(vec![if root.is_dir() { Touch::Search(root) } else { Touch::Read(root) }])
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let mut input: GrepInput = parse_input(input)?;
        let root = input.root(call.context);
        // Whoever names one file knows its name.
        if !root.is_dir() && input.output_mode != Some(OutputMode::Count) {
            input.output_mode = Some(OutputMode::Content);
        }
        let saved = input.output_name().map(|name| call.context.state.outputs().text(name));
        let saved = saved.transpose()?;
        let limit = match input.head_limit {
            Some(0) => usize::MAX,
            limit => limit.unwrap_or(DEFAULT_LINES),
        };
        let offset = input.offset.unwrap_or(0);
        ensure!(offset <= MAX_OFFSET, "offset is at most {MAX_OFFSET}. Narrow the search.");
        let search = FileSearch::new(&root, call, offset, limit)?;
        let (mode, cwd) = (input.mode(), call.context.paths.cwd.clone());
        let searching = move || input.search(search, &cwd, saved.as_deref());
        let listing = tokio::task::spawn_blocking(searching).await??;
        let response = json!({
            "mode": mode,
            "numFiles": listing.files,
            "filenames": listing.filenames,
            "content": listing.flat,
        });
        Ok(ToolOutput { hook_response: Some(response), ..ToolOutput::text(listing.text) })
    }
}

impl GrepInput {
    fn output_name(&self) -> Option<&str> {
        self.path.as_deref().filter(|path| SavedOutputs::is_name(path))
    }

    fn root(&self, context: &ToolContext) -> PathBuf {
        let file = || context.path(self.path.as_deref().unwrap_or_default()).components().collect();
        self.output_name().map_or_else(file, PathBuf::from)
    }

    /// Asking for context lines is asking for content.
    fn mode(&self) -> OutputMode {
        let has_context = self.context() != (0, 0);
        self.output_mode.or(has_context.then_some(OutputMode::Content)).unwrap_or_default()
    }

    fn context(&self) -> (usize, usize) {
        let side = |own: Option<usize>| own.filter(|&n| n > 0).or(self.around).unwrap_or(0);
        (side(self.before).min(DEFAULT_LINES), side(self.after).min(DEFAULT_LINES))
    }

    fn matcher(&self) -> Result<RegexMatcher> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(self.ignore_case == Some(true)).multi_line(true).crlf(true);
        if self.multiline == Some(true) {
            builder.dot_matches_new_line(true).line_terminator(None);
        } else {
            builder.line_terminator(Some(b'\n'));
        }
        builder.build(&self.pattern).map_err(|error| {
            anyhow!(
                "{error}\nEscape literal brackets and dots with a backslash, and set multiline to \
                 match across lines. Look-around and backreferences are not supported."
            )
        })
    }

    fn searcher(&self, is_named: bool) -> Searcher {
        let mut builder = SearcherBuilder::new();
        let binary = if is_named { BinaryDetection::convert } else { BinaryDetection::quit };
        builder.binary_detection(binary(0)).heap_limit(Some(MAX_BUFFER_BYTES));
        builder.multi_line(self.multiline == Some(true)).line_number(false);
        if self.mode() == OutputMode::Content {
            let (before, after) = self.context();
            builder.before_context(before).after_context(after);
            builder.line_number(self.line_numbers != Some(false));
        }
        builder.build()
    }

    /// Globs only narrow the search. Given to the walk, they would bring ignored files back.
    fn globs(&self, base: &Path) -> Result<Override> {
        let globs = self.glob.as_deref().unwrap_or_default();
        check_glob(globs)?;
        let mut builder = OverrideBuilder::new(base);
        for word in globs.split_whitespace() {
            for glob in word.split(|c| c == ',' && !word.contains('{')).filter(|it| !it.is_empty())
            {
                builder.add(glob.trim_start_matches("./"))?;
            }
        }
        Ok(builder.build()?)
    }

    fn search(&self, search: FileSearch, cwd: &Path, saved: Option<&str>) -> Result<SearchResults> {
        let matcher = self.matcher()?;
        match saved {
            Some(text) => {
                let searcher = &mut self.searcher(true);
                self.search_in(&search, searcher, &matcher, &search.root, text.as_bytes())?;
            }
            None => self.search_files(&search, &matcher, cwd)?,
        }
        let listing = match self.mode() {
            OutputMode::FilesWithMatches => Listing::Paths,
            OutputMode::Content
                if self.head_limit.or(self.offset.filter(|it| *it > 0)).is_none() =>
            {
                Listing::Overview
            }
            OutputMode::Content => Listing::Content,
            OutputMode::Count => Listing::Counts,
        };
        let more = |passed| format!("Narrow the search, or use offset {passed}.");
        // Plain grep takes this for a choice, and a model that meant one would be misled.
        let nothing = match self.pattern.contains(r"\|") {
            true => r"No matches. Here `\|` is a literal bar, and `|` separates alternatives.",
            false => "No matches.",
        };
        search.finish(listing, nothing, more)
    }

    fn search_files(&self, search: &FileSearch, matcher: &RegexMatcher, cwd: &Path) -> Result<()> {
        let types = match self.file_type.as_deref() {
            None | Some("") => Types::empty(),
            Some(name) => {
                let types = TypesBuilder::new().add_defaults().select(name).build();
                types.context("use glob instead of type")?
            }
        };
        // A glob with folders in it may start at the working folder or at `path`.
        let (from_root, from_cwd) = (self.globs(&search.root)?, self.globs(cwd)?);
        let is_wanted = |path: &Path| {
            let verdicts = [&from_root, &from_cwd].map(|globs| globs.matched(path, false));
            let excludes_folder = || {
                let mut folders = path.ancestors().skip(1).take_while(|&it| it != search.root);
                from_root.num_ignores() > 0
                    && folders.any(|it| from_root.matched(it, true).is_ignore())
            };
            let is_listed = verdicts.iter().any(ignore::Match::is_whitelist);
            (is_listed || !verdicts.iter().any(ignore::Match::is_ignore))
                && !types.matched(path, false).is_ignore()
                && !excludes_folder()
        };
        search.walk(|| {
            let is_wanted = &is_wanted;
            let (matcher, mut searcher) = (matcher.clone(), self.searcher(!search.root.is_dir()));
            move |path, kind| {
                // The gate has judged a file that the call names.
                let is_named = path.as_os_str() == search.root.as_os_str();
                if kind.is_file()
                    && (is_named || (is_wanted(path) && search.may_reveal(path)))
                    && self.search_file(search, &mut searcher, &matcher, path).is_err()
                {
                    search.note_unreadable();
                }
            }
        });
        Ok(())
    }

    fn search_file(
        &self,
        search: &FileSearch,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        path: &Path,
    ) -> io::Result<()> {
        // The searcher first reads three bytes, for a byte-order mark.
        let open = || io::Result::Ok(BufReader::new(Stoppable(File::open(path)?, &search.cancel)));
        if !self.search_in(search, searcher, matcher, path, open()?)? || path == search.root {
            return Ok(());
        }
        // A log may hold NUL bytes after a crash. Programs and pictures are not worth a word.
        let mut file = open()?;
        let start = file.fill_buf()?;
        let start = str::from_utf8(&start[..start.len().min(1_024)]);
        if start.err().is_none_or(|error| error.error_len().is_none()) {
            let note = sinks::Bytes(|_, _| {
                search.note_binary(path);
                Ok(false)
            });
            let mut searcher = SearcherBuilder::new();
            searcher
                .binary_detection(BinaryDetection::convert(0))
                .heap_limit(Some(MAX_BUFFER_BYTES));
            searcher.multi_line(self.multiline == Some(true));
            searcher.build().search_reader(matcher, file, note)?;
        }
        Ok(())
    }

    /// Returns whether it met a NUL byte.
    fn search_in(
        &self,
        search: &FileSearch,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        path: &Path,
        content: impl Read,
    ) -> io::Result<bool> {
        let (mode, lines) = (self.mode(), Vec::new());
        let mut hits = FileMatches {
            search,
            matcher,
            path,
            mode,
            room: None,
            lines,
            total: 0,
            has_nul: false,
        };
        searcher.search_reader(matcher, content, &mut hits)?;
        let FileMatches { lines, total, has_nul, .. } = hits;
        match mode {
            _ if total == 0 => {}
            OutputMode::Content => search.add(path, lines, total),
            _ if search.room_for(path) == 0 => search.add(path, Vec::new(), 1),
            OutputMode::Count => {
                search.add(path, vec![format!("{}:{total}", search.shown(path))], 1)
            }
            OutputMode::FilesWithMatches => search.add(path, vec![search.shown(path)], 1),
        }
        Ok(has_nul)
    }
}

/// Ends early on an interrupt, so that one huge file cannot keep a search going.
struct Stoppable<'a>(File, &'a CancellationToken);

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}

/// What one file gives.
struct FileMatches<'a> {
    search: &'a FileSearch,
    matcher: &'a RegexMatcher,
    path: &'a Path,
    mode: OutputMode,
    room: Option<usize>,
    lines: Vec<String>,
    total: usize,
    has_nul: bool,
}

impl FileMatches<'_> {
    fn push(&mut self, line: impl FnOnce(&Self) -> String) {
        self.total += 1;
        if self.lines.len() < *self.room.get_or_insert_with(|| self.search.room_for(self.path)) {
            self.lines.push(line(self));
        }
    }

    /// A line as grep prints it for one file. Of a long one, only the part around the match is shown.
    fn format(&self, number: Option<u64>, mark: char, line: &[u8]) -> String {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line));
        let find = || self.matcher.find(line.as_bytes()).ok()?;
        let found = (line.len() > MAX_LINE_BYTES).then(find).flatten().map_or(0, |it| it.start());
        let start = line.floor_char_boundary(found.saturating_sub(MAX_LINE_BYTES / 4));
        let end = line.floor_char_boundary(start + MAX_LINE_BYTES);
        let [before, after] = [start > 0, end < line.len()].map(|cut| if cut { "…" } else { "" });
        let number = number.map(|number| format!("{number}{mark}")).unwrap_or_default();
        let text = &line[start..end];
        format!("{number}{before}{text}{after}")
    }
}

impl Sink for FileMatches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        if self.mode != OutputMode::Content {
            self.total += 1;
            return Ok(self.mode == OutputMode::Count);
        }
        for (line, index) in found.lines().zip(0..) {
            self.push(|hits| hits.format(found.line_number().map(|n| n + index), ':', line));
        }
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        self.push(|hits| hits.format(context.line_number(), '-', context.bytes()));
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.has_nul = true;
        Ok(true)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.push(|_| "--".into());
        Ok(true)
    }
}
