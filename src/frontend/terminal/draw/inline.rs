//! The Markdown within one line: emphasis, code and links.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::line::{BOLD, CYAN, DIM, ITALIC, Line, STRUCK, TextStyle, UNDERLINE};

/// Put before the text so that the parser takes it for the middle of a paragraph.
const LEAD: &str = ". ";

pub fn render(text: &str, base: TextStyle) -> Line {
    if !text.contains(['*', '_', '`', '[', '~', '\\', '&', '<']) {
        return Line::of(text, base);
    }
    let source = format!("{LEAD}{}", crate::text::printable(text));
    let mut line = Line::default();
    let (mut style, mut outer) = (base, Vec::new());
    let mut target = None;
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        match event {
            Event::Start(tag) => {
                outer.push(style);
                style = match tag {
                    Tag::Emphasis => style | ITALIC,
                    Tag::Strong => style | BOLD,
                    Tag::Strikethrough => style | STRUCK,
                    Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                        target = Some(dest_url);
                        style | UNDERLINE
                    }
                    _ => style,
                };
            }
            Event::End(tag) => {
                style = outer.pop().unwrap_or(base);
                if let Some(url) = target.take_if(|_| matches!(tag, TagEnd::Link | TagEnd::Image)) {
                    line.push(&format!(" ({url})"), base | DIM);
                }
            }
            Event::Text(text) if range.start == 0 => {
                line.push(text.get(LEAD.len()..).unwrap_or_default(), style);
            }
            Event::Text(text) | Event::InlineHtml(text) => {
                target.take_if(|url| *url == text);
                line.push(&text, style);
            }
            Event::Code(code) => line.push(&code, style | CYAN),
            _ => {}
        }
    }
    line
}
