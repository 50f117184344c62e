//! A redacted record of what a session did, for finding out why.

mod redact;

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use redact::redact;
use serde_json::{Map, Value};

use crate::redact::Redactor;
use crate::{files, text};

const CATEGORIES: [&str; 8] =
    ["turn", "api", "tools", "permissions", "hooks", "compaction", "mcp", "laya"];
const KEPT_TRACES: usize = 50;
/// Past this size a trace starts again, so that a session that runs for days cannot fill the disk.
const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_TURN_EVENTS: usize = 200;

/// The default records nothing.
#[derive(Clone, Default)]
pub struct Trace(Option<Arc<Recorder>>);

pub struct TraceOptions {
    /// Where traces are kept, unless they are off or the session is incognito.
    pub folder: Option<PathBuf>,
    pub session_uuid: String,
    /// The filter of `--debug`, such as `api,hooks` or `!mcp`. Empty prints every category.
    pub debug: Option<String>,
    /// Values to redact besides those that look like keys.
    pub secrets: Vec<String>,
}

struct Recorder {
    path: Option<PathBuf>,
    debug: Option<String>,
    redactor: Redactor,
    state: Mutex<TraceState>,
}

type Sink = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
struct TraceState {
    file: Option<File>,
    size: u64,
    /// Whether this run made the file, so that an older one may have to go.
    must_prune: bool,
    /// The latest turn's events, as they are in the file.
    turn: VecDeque<String>,
    sink: Option<Sink>,
}

impl Trace {
    pub fn new(options: TraceOptions) -> Self {
        let TraceOptions { folder, session_uuid, debug, secrets } = options;
        let mut redactor = Redactor::default();
        secrets.iter().for_each(|secret| redactor.add("key", secret));
        let path = folder.map(|folder| file_of(&folder, &session_uuid));
        Self(Some(Arc::new(Recorder { path, debug, redactor, state: Mutex::default() })))
    }

    /// `category` is one of `CATEGORIES`.
    /// A turn lies between `turn`/`start` and `turn`/`end`. Tracing never fails a session.
    pub fn record(&self, category: &str, event: &str, mut fields: Value) {
        let Some(recorder) = &self.0 else { return };
        redact(&mut fields, &recorder.redactor);
        let time = format!("{:.3}", jiff::Timestamp::now());
        let head = [("time", time.as_str()), ("category", category), ("event", event)];
        let mut entry: Map<_, _> =
            head.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
        let fields = match fields {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            other => Map::from_iter([("value".into(), other)]),
        };
        for (name, value) in fields {
            entry.insert(if entry.contains_key(&name) { name + "_" } else { name }, value);
        }
        let line = serde_json::to_string(&entry).unwrap_or_default() + "\n";
        let echo = recorder
            .debug
            .as_ref()
            .is_some_and(|filter| selects(filter, category))
            .then(|| readable(&line));

        let mut state = recorder.state.lock();
        if let Some(path) = &recorder.path {
            let _ = state.append(path, &line);
            // Not before the model has answered: nothing should delay the first request.
            if matches!((category, event), ("turn", "end") | ("tools", _))
                && std::mem::take(&mut state.must_prune)
            {
                let _ = prune(path);
            }
        }
        if (category, event) == ("turn", "start") {
            state.turn.clear();
        } else if state.turn.len() == MAX_TURN_EVENTS {
            state.turn.pop_front();
        }
        state.turn.push_back(line);
        let sink = state.sink.clone();
        drop(state);
        match (echo, sink) {
            (Some(echo), Some(sink)) => sink(&echo),
            (Some(echo), None) => _ = writeln!(io::stderr(), "{echo}"),
            (None, _) => {}
        }
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.0.as_ref()?.path.clone()
    }

    /// The latest turn, one readable line to an event.
    pub fn last_turn(&self) -> String {
        let Some(recorder) = &self.0 else { return String::new() };
        let mut lines: Vec<String> = recorder.state.lock().turn.iter().cloned().collect();
        // Straight after a resume, the latest turn is only in the file.
        if !lines.iter().any(|line| line.contains(r#""category":"turn""#))
            && lines.len() < MAX_TURN_EVENTS
            && let Some(kept) =
                recorder.path.as_ref().and_then(|path| fs::read_to_string(path).ok())
        {
            lines = kept.lines().rev().take(MAX_TURN_EVENTS).map(Into::into).collect();
            let start =
                lines.iter().position(|line| line.contains(r#""category":"turn","event":"start""#));
            lines.truncate(start.map_or(MAX_TURN_EVENTS, |start| start + 1));
            lines.reverse();
        }
        lines.iter().map(|line| readable(line) + "\n").collect()
    }

    /// Where live `--debug` lines go instead of stderr.
    pub fn echo_to(&self, sink: Box<dyn Fn(&str) + Send + Sync>) {
        if let Some(recorder) = &self.0 {
            recorder.state.lock().sink = Some(sink.into());
        }
    }
}

impl TraceState {
    fn append(&mut self, path: &Path, line: &str) -> anyhow::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                path.parent().map(files::create_private_dir).transpose()?;
                let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
                self.size = file.metadata()?.len();
                self.must_prune = self.size == 0;
                none.insert(file)
            }
        };
        if self.size > MAX_FILE_BYTES {
            file.set_len(0)?;
            self.size = 0;
        }
        self.size += line.len() as u64;
        Ok(file.write_all(line.as_bytes())?)
    }
}

pub fn file_of(folder: &Path, session_uuid: &str) -> PathBuf {
    folder.join(format!("{session_uuid}.jsonl"))
}

/// Removes all but the newest traces beside this one.
fn prune(own: &Path) -> Option<()> {
    let paths = fs::read_dir(own.parent()?).ok()?.flatten().map(|entry| entry.path());
    let mut others: Vec<_> =
        paths.filter(|path| path != own && path.extension() == own.extension()).collect();
    let excess = others.len().checked_sub(KEPT_TRACES)? + 1;
    others.sort_by_cached_key(|path| {
        fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
    });
    others.iter().take(excess).for_each(|path| _ = fs::remove_file(path));
    Some(())
}

/// Since the filter is optional, a prompt or a subcommand after `--debug` would pass for one.
pub fn checked_filter(filter: &str) -> Result<String, String> {
    match wanted(filter).find(|word| !CATEGORIES.iter().any(|it| word.eq_ignore_ascii_case(it))) {
        None => Ok(filter.into()),
        Some(_) => Err(format!(
            "the categories are {}. To show them all, put --debug last",
            CATEGORIES.join(", ")
        )),
    }
}

fn words(filter: &str) -> impl Iterator<Item = &str> {
    filter.split(',').map(str::trim).filter(|word| !word.is_empty())
}

fn wanted(filter: &str) -> impl Iterator<Item = &str> {
    words(filter).filter(|word| !word.starts_with('!'))
}

fn selects(filter: &str, category: &str) -> bool {
    let is_it = |word: &str| word.eq_ignore_ascii_case(category);
    (wanted(filter).next().is_none() || wanted(filter).any(is_it))
        && !words(filter).filter_map(|word| word.strip_prefix('!')).any(is_it)
}

fn readable(line: &str) -> String {
    let mut entry: Map<String, Value> = serde_json::from_str(line).unwrap_or_default();
    let mut take = |name| {
        entry
            .shift_remove(name)
            .and_then(|value| value.as_str().map(String::from))
            .unwrap_or_default()
    };
    let (time, category, event) = (take("time"), take("category"), take("event"));
    let mut shown = format!("{} [{category}] {event}", time.get(11..).unwrap_or_default());
    for (name, value) in entry.iter().filter(|(_, value)| !value.is_null()) {
        shown += &format!(" {name}={value}");
    }
    text::printable(&shown).into_owned()
}
