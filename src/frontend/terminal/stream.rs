//! A reply or its reasoning, rendered as fast as the screen takes it, however fast it arrives.

use super::backlog::Steps;
use super::draw::line::{DIM, ITALIC, Line, PLAIN};
use super::draw::markdown::Markdown;

const BYTES_IN_A_STEP: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    Reply,
    Reasoning,
}

pub struct ReplyStream {
    pub voice: StreamKind,
    /// Whether its lines are the last in the scrollback, so that the next needs no gap above it.
    pub has_begun: bool,
    markdown: Markdown,
    text: String,
    rendered: usize,
}

impl ReplyStream {
    pub fn new(voice: StreamKind) -> Self {
        let markdown = Markdown::new(if voice == StreamKind::Reply { PLAIN } else { DIM | ITALIC });
        Self { voice, has_begun: false, markdown, text: String::new(), rendered: 0 }
    }

    pub fn push(&mut self, text: &str) {
        if !self.is_behind() {
            (self.text, self.rendered) = (String::new(), 0);
        }
        self.text.push_str(text);
    }

    pub fn is_behind(&self) -> bool {
        self.rendered < self.text.len()
    }

    /// The lines that a little more of the text finishes. `None` if there is no more.
    pub fn step(&mut self, width: usize) -> Option<Vec<Line>> {
        let rest = Some(&self.text[self.rendered..]).filter(|rest| !rest.is_empty())?;
        let piece = &rest[..rest.ceil_char_boundary(BYTES_IN_A_STEP)];
        self.rendered += piece.len();
        let lines = self.markdown.push(piece, width);
        let lines = self.after_gap(lines);
        self.has_begun |= !lines.is_empty();
        Some(lines)
    }

    /// What is held back, as it would look if the text stopped here.
    pub fn unfinished(&self, width: usize) -> Vec<Line> {
        self.after_gap(self.markdown.clone().finish(width))
    }

    pub fn finish(self, width: usize) -> Steps {
        let mut rest = Some(self);
        Box::new(std::iter::from_fn(move || {
            rest.as_mut()?.step(width).or_else(|| Some(rest.take()?.unfinished(width)))
        }))
    }

    fn after_gap(&self, mut lines: Vec<Line>) -> Vec<Line> {
        if !self.has_begun && !lines.is_empty() {
            lines.insert(0, Line::default());
        }
        lines
    }
}
