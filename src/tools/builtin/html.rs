//! HTML to Markdown, in bounded time and stack.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};

const MAX_DEPTH: usize = 512;
const MAX_TIME: Duration = Duration::from_secs(30);
const STACK_BYTES: usize = 64 << 20;
const UNSEEN: [&str; 6] = ["script", "style", "noscript", "template", "svg", "iframe"];
/// Elements that are often, or always, left without an end tag.
const UNENDED: [&str; 16] = [
    "br", "hr", "img", "input", "link", "meta", "wbr", "source", "col", "p", "li", "dd", "dt",
    "tr", "td", "option",
];

pub fn to_markdown(html: String) -> Result<String> {
    // Parsing takes time by the square of the depth, so the hopeless are refused before it.
    ensure!(
        !opens_more_than(&html, 10 * MAX_DEPTH),
        "The page is nested more than {MAX_DEPTH} deep."
    );
    let (sender, converted) = mpsc::channel();
    let convert = move || {
        let options = Options {
            nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
            ..Options::default()
        };
        let converter = HtmlToMarkdown::builder().options(options).skip_tags(UNSEEN.into()).build();
        sender.send(converter.convert(&html))
    };
    // The count above misses some deep pages, and the parser cannot be stopped, so it is left behind.
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(convert)?;
    let failure = || format!("The page could not be converted within {} s.", MAX_TIME.as_secs());
    Ok(converted.recv_timeout(MAX_TIME).ok().with_context(failure)??)
}

/// Whether tags of one name are ever open this many times at once.
fn opens_more_than(html: &str, limit: usize) -> bool {
    let mut open: HashMap<String, usize> = HashMap::new();
    html.split('<').skip(1).any(|tag| {
        let rest = tag.strip_prefix('/');
        let name = rest.unwrap_or(tag).split(|c: char| !c.is_ascii_alphanumeric()).next();
        let name = name.unwrap_or_default().to_ascii_lowercase();
        if name.is_empty() || UNENDED.contains(&name.as_str()) || tag.trim_end().ends_with("/>") {
            return false;
        }
        let count = open.entry(name).or_default();
        *count = if rest.is_some() { count.saturating_sub(1) } else { *count + 1 };
        *count > limit
    })
}
