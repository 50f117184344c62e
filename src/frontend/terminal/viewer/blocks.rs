//! A conversation as blocks that open and close. It is read from its end, as far as it is looked at.

use std::collections::HashMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use regex::Regex;
use serde_json::Value;

use crate::agent::unwrapped;
use crate::config::Paths;
use crate::conversation::{Message, Role, ToolCall, ToolResult};
use crate::escape::{escape_invisible, strip_ansi};
use crate::frontend::terminal::draw::diff::DiffRenderer;
use crate::frontend::terminal::draw::line::{BOLD, CYAN, DIM, GREEN, Line, PLAIN, RED, TextStyle};
use crate::frontend::terminal::draw::markdown;
use crate::protocol::{CallOrigin, SessionView};
use crate::sessions::archive::transcript::{self, MessagePart};
use crate::sessions::{archive, display};
use crate::store::{Entry, EntryId, LoggedEntry, Store};
use crate::text;
use crate::tools::describe_call;

const ENTRIES_IN_A_PAGE: usize = 200;
/// A longer text shows only its start and end until it is opened.
const CLOSED_BYTES: usize = 20_000;

pub struct ViewerHistory {
    /// The newest first, so that a place holds while older ones are read.
    blocks: Vec<ViewerBlock>,
    /// `None` for an incognito session, of which only the view can be read.
    store: Option<Store>,
    unread: Option<EntryId>,
    /// The results whose calls have yet to be read.
    results: HashMap<String, ToolResult>,
    paths: Paths,
}

pub struct ViewerBlock {
    content: ViewerContent,
    pub entry: Option<(EntryId, Timestamp)>,
    is_open: bool,
    /// The width at which the block was last drawn, and its rows then.
    rows: (usize, Vec<Line>),
}

enum ViewerContent {
    Request(String),
    Reply(String),
    /// A title, and a text that is shown only when it is opened.
    Note(String, String),
    Call {
        subject: String,
        call: ToolCall,
        result: Option<ToolResult>,
    },
}

impl ViewerHistory {
    pub fn of(view: &SessionView, paths: &Paths) -> Result<Self> {
        let (blocks, store, unread, results) = Default::default();
        let mut history = Self { blocks, store, unread, results, paths: paths.clone() };
        if view.status.incognito {
            view.history.messages.iter().rev().for_each(|it| history.add_message(it, None));
        } else {
            let store = archive::open_despite_settings(paths, drop)?;
            let session = store.find_by_uuid(&view.status.uuid)?.context("the session is gone")?;
            (history.store, history.unread) = (Some(store), session.head);
        }
        Ok(history)
    }

    /// The index counts from the end. This returns `None` before the start of the conversation.
    pub fn get(&mut self, index: usize) -> Option<&mut ViewerBlock> {
        while index >= self.blocks.len() && self.unread.is_some() {
            if let Err(error) = self.read_page() {
                let note =
                    ViewerContent::Note("The rest cannot be read".into(), format!("{error:#}"));
                self.add(note, None);
            }
        }
        self.blocks.get_mut(index)
    }

    /// The number and text of the user's message whose turn holds this entry.
    pub fn request_of(&self, entry: EntryId) -> Result<(usize, String)> {
        let store = self.store.as_ref().context("this session is not stored")?;
        let requests = store.request_ids(Some(entry))?;
        let request = store.entry(*requests.last().context("no message comes before this")?)?;
        Ok((requests.len(), request.entry.message().map(|it| it.text()).unwrap_or_default()))
    }

    fn read_page(&mut self) -> Result<()> {
        let Some((store, head)) = self.store.as_ref().zip(self.unread.take()) else {
            return Ok(());
        };
        let mut page = store.latest(Some(head), ENTRIES_IN_A_PAGE + 1)?;
        self.unread = (page.len() > ENTRIES_IN_A_PAGE).then(|| page.remove(0).id);
        for LoggedEntry { id, at, entry } in page.into_iter().rev() {
            let place = Some((id, at));
            match entry {
                Entry::Message(message) => self.add_message(&message, place),
                Entry::Compaction { summary, .. } => {
                    self.add(ViewerContent::Note("Compacted".into(), summary), place)
                }
                _ => self.add(ViewerContent::Note("Cleared".into(), String::new()), place),
            }
        }
        Ok(())
    }

    fn add_message(&mut self, message: &Message, entry: Option<(EntryId, Timestamp)>) {
        for part in transcript::parts(message).into_iter().rev() {
            let content = match part {
                MessagePart::Text(text) if text.trim().is_empty() => continue,
                MessagePart::Text(text) if message.role == Role::Assistant => {
                    ViewerContent::Reply(text.into())
                }
                MessagePart::Text(text) if message.is_from_clyde() => ViewerContent::Note(
                    format!("clyde › {}", text::one_line(text, 200)),
                    text.into(),
                ),
                MessagePart::Text(text) => ViewerContent::Request(text.into()),
                MessagePart::Aside(title, text) if message.role == Role::Assistant => {
                    ViewerContent::Note(title, text.into())
                }
                MessagePart::Aside(title, text)
                    if title.contains(transcript::SHELL_OUTPUT_TOPIC) =>
                {
                    ViewerContent::Note("Output of your command".into(), text.into())
                }
                MessagePart::Aside(..) => continue,
                MessagePart::Image(_) => ViewerContent::Note("Image".into(), String::new()),
                MessagePart::Result(result) => {
                    self.results.insert(
                        result.call_id.clone(),
                        ToolResult { images: Vec::new(), ..result.clone() },
                    );
                    continue;
                }
                MessagePart::Call(call) => {
                    let info =
                        describe_call(unwrapped(call).into_owned(), CallOrigin::Model, &self.paths);
                    ViewerContent::Call {
                        subject: info.subject,
                        call: info.call,
                        result: self.results.remove(&call.id),
                    }
                }
            };
            self.add(content, entry);
        }
    }

    fn add(&mut self, content: ViewerContent, entry: Option<(EntryId, Timestamp)>) {
        self.blocks.push(ViewerBlock { content, entry, is_open: false, rows: Default::default() });
    }
}

impl ViewerBlock {
    pub fn is_request(&self) -> bool {
        matches!(self.content, ViewerContent::Request(_))
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn set_open(&mut self, is_open: bool) {
        (self.is_open, self.rows) = (is_open, Default::default());
    }

    /// What there is to copy: of a call, its result.
    pub fn text(&self) -> &str {
        match &self.content {
            ViewerContent::Request(text)
            | ViewerContent::Reply(text)
            | ViewerContent::Note(_, text) => text,
            ViewerContent::Call { result: None, .. } => "",
            ViewerContent::Call { result: Some(result), .. } => match display::refusal(result) {
                Some((word, "")) => word,
                Some((_, reason)) => reason,
                None => &result.text,
            },
        }
    }

    pub fn holds(&self, query: &Regex) -> bool {
        query.is_match(self.text())
            || matches!(&self.content, ViewerContent::Call { call, .. }
                if query.is_match(&call.name) || arguments(call).any(|(_, it)| query.is_match(&it)))
    }

    /// Returns the block's rows, of which there is always at least one.
    pub fn rows(&mut self, width: usize) -> &[Line] {
        if self.rows.0 != width {
            self.rows = (width, self.draw(width));
        }
        &self.rows.1
    }

    fn draw(&self, width: usize) -> Vec<Line> {
        let shown =
            text::head_and_tail(self.text(), if self.is_open { usize::MAX } else { CLOSED_BYTES });
        let fold = Line::of(if self.is_open { "▾ " } else { "▸ " }, DIM);
        let body =
            |style| if self.is_open { quoted(&shown, "  │ ", style, width) } else { Vec::new() };
        match &self.content {
            ViewerContent::Request(_) => {
                let bar = Line::of("▌ ", CYAN);
                let rows = shown.lines().flat_map(|line| Line::of(line, BOLD).wrapped(width - 2));
                [Line::default()]
                    .into_iter()
                    .chain(rows.map(|row| bar.clone().then(&row)))
                    .collect()
            }
            ViewerContent::Reply(_) => {
                [Line::default()].into_iter().chain(markdown::rows(&shown, width)).collect()
            }
            ViewerContent::Note(title, _) => {
                [vec![fold.with(title, DIM).clipped(width)], body(DIM)].concat()
            }
            ViewerContent::Call { subject, call, result } => {
                let (mark, style) = match result.as_ref().map(|result| result.is_error) {
                    Some(false) => ("✓ ", GREEN),
                    Some(true) => ("✗ ", RED),
                    None => ("● ", CYAN),
                };
                let title = fold
                    .with(mark, style)
                    .with(&call.name, BOLD)
                    .with(format!(" {subject}"), PLAIN);
                let mut rows = vec![title.clipped(width)];
                if self.is_open {
                    let diff = result.as_ref().and_then(DiffRenderer::recorded);
                    let input =
                        arguments(call).filter(|it| diff.is_none() || !it.0.ends_with("_string"));
                    rows.extend(input.flat_map(|it| argument(it, width)));
                    rows.extend(diff.iter().flat_map(|diff| diff.rows(width)).chain(body(PLAIN)));
                }
                rows
            }
        }
    }
}

fn arguments(call: &ToolCall) -> impl Iterator<Item = (&str, String)> {
    let shown = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), Into::into);
    call.input
        .as_object()
        .into_iter()
        .flatten()
        .map(move |(name, value)| (name.as_str(), shown(value)))
}

fn argument((name, value): (&str, String), width: usize) -> Vec<Line> {
    let (label, value) = (Line::of(format!("  {name}: "), DIM), escape_invisible(&value));
    match name {
        "old_string" => quoted(&value, "  - ", RED, width),
        "new_string" => quoted(&value, "  + ", GREEN, width),
        _ if value.contains('\n') => [vec![label], quoted(&value, "    ", PLAIN, width)].concat(),
        _ => label.with(value, PLAIN).verbatim(width),
    }
}

fn quoted(text: &str, gutter: &str, style: TextStyle, width: usize) -> Vec<Line> {
    let rows = text.lines().flat_map(|line| Line::of(strip_ansi(line), style).verbatim(width - 4));
    rows.map(|row| Line::of(gutter, style | DIM).then(&row)).collect()
}
