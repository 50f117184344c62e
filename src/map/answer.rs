//! What the map replies: titled lists of places, cut to a budget of tokens.

use std::fmt;

use serde::Serialize;

use super::facts::SymbolKind;
use super::graph::{Edge, Graph};
use crate::text;

/// Paths and identifiers take more tokens than prose.
const BYTES_PER_TOKEN: usize = 3;
/// What a section's title and its count of omissions may take.
const SECTION_BYTES: usize = 50;

#[derive(Serialize)]
pub struct MapAnswer {
    pub summary: String,
    pub sections: Vec<Section>,
}

#[derive(Serialize)]
pub struct Section {
    pub title: String,
    pub items: Vec<AnswerItem>,
    /// How many more there are than the budget allows.
    pub omitted: usize,
}

#[derive(Serialize)]
pub struct AnswerItem {
    pub name: String,
    pub kind: SymbolKind,
    pub file: String,
    pub line: u32,
    /// Where the reference that links it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SourceLocation>,
    pub guess: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
}

#[derive(Serialize)]
pub struct SourceLocation {
    pub file: String,
    pub line: u32,
}

impl AnswerItem {
    pub(super) fn of(graph: &Graph, symbol: u32) -> Self {
        let (name, file) = (graph.name(symbol).into(), graph.path(symbol).into());
        let (kind, line) = (graph.symbol(symbol).kind, graph.symbol(symbol).line);
        Self { name, kind, file, line, site: None, guess: false, note: String::new() }
    }

    pub(super) fn linked(graph: &Graph, symbol: u32, edge: &Edge) -> Self {
        let site = Some(SourceLocation { file: graph.name(edge.file).into(), line: edge.line });
        Self { site, guess: edge.guess, ..Self::of(graph, symbol) }
    }
}

impl MapAnswer {
    /// The sections take turns, so that a long one cannot crowd out the others.
    pub(super) fn new(
        summary: String,
        lists: Vec<(String, Vec<AnswerItem>)>,
        tokens: usize,
    ) -> Self {
        let section = |(title, items)| Section { title, items, omitted: 0 };
        let mut sections: Vec<_> =
            lists.into_iter().filter(|it| !it.1.is_empty()).map(section).collect();
        let frame = summary.len() + sections.len() * SECTION_BYTES;
        let mut bytes_left = tokens.saturating_mul(BYTES_PER_TOKEN).saturating_sub(frame);
        let mut kept = vec![0; sections.len()];
        for round in 0.. {
            for (section, kept) in
                sections.iter().zip(&mut kept).filter(|(_, kept)| **kept == round)
            {
                let line = section.items.get(round).map(|item| format!("\n  {item}"));
                if let Some(left) = line.and_then(|line| bytes_left.checked_sub(line.len())) {
                    (bytes_left, *kept) = (left, round + 1);
                }
            }
            if !kept.contains(&(round + 1)) {
                break;
            }
        }
        for (section, kept) in sections.iter_mut().zip(kept) {
            section.omitted = section.items.len() - kept;
            section.items.truncate(kept);
        }
        Self { summary, sections }
    }
}

impl fmt::Display for MapAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain(&self.summary))?;
        for section in &self.sections {
            write!(f, "\n{}:", section.title)?;
            section.items.iter().try_for_each(|item| write!(f, "\n  {item}"))?;
            if section.omitted > 0 {
                write!(f, "\n  … {} more", section.omitted)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for AnswerItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind != SymbolKind::File {
            write!(f, "{} ", plain(&self.name))?;
        }
        write!(f, "{}:{}", plain(&self.file), self.line)?;
        match &self.site {
            Some(site) if site.file != self.file => {
                write!(f, " (at {}:{})", plain(&site.file), site.line)?
            }
            Some(site) if site.line != self.line => write!(f, " (at line {})", site.line)?,
            _ => {}
        }
        if !self.note.is_empty() {
            write!(f, " {}", plain(&self.note))?;
        }
        f.write_str(if self.guess { " [guess]" } else { "" })
    }
}

/// Names and paths come from the repository, and stay on their line.
fn plain(text: &str) -> String {
    text::printable(text).replace('\n', "\\n")
}
