//! Follows the code blocks of a page from top to bottom, as a reader would.

use std::collections::VecDeque;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TextMergeStream};

use super::repository;
use crate::support::terminal::Terminal;
use crate::support::{CLYDE, Run, World};

pub struct Page {
    /// The lines of the `sh` blocks that have not been run yet.
    pub commands: VecDeque<String>,
    /// The `text` blocks that have not been compared yet. Each is an excerpt of some output.
    excerpts: VecDeque<String>,
}

impl Page {
    pub fn read(path: &str) -> Self {
        let markdown = std::fs::read_to_string(repository().join(path)).unwrap();
        let events = Vec::from_iter(TextMergeStream::new(Parser::new(&markdown)));
        let blocks = |wanted: &'static str| {
            events.windows(2).filter_map(move |pair| match pair {
                [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(kind))), Event::Text(text)] => {
                    (&**kind == wanted).then_some(&**text)
                }
                _ => None,
            })
        };
        Self {
            commands: blocks("sh").flat_map(str::lines).map(String::from).collect(),
            excerpts: blocks("text").map(String::from).collect(),
        }
    }

    /// Takes the next command. Its `start` keeps the test in step with the page.
    #[track_caller]
    pub fn take(&mut self, start: &str) -> String {
        let command = self.commands.pop_front().expect("another command on the page");
        assert!(command.starts_with(start), "expected `{start}`, but the page has `{command}`");
        command
    }

    /// Runs the next command in a shell.
    #[track_caller]
    pub fn run(&mut self, world: &World, start: &str) -> Run {
        Run::of(world.program("bash").args(["-ec", &script(&self.take(start))]))
    }

    /// Runs the next command in a shell at a terminal.
    #[track_caller]
    pub fn open(&mut self, world: &World, start: &str) -> Terminal {
        let mut command = world.terminal_command("bash", "-ec");
        command.arg(script(&self.take(start)));
        Terminal::start(command, 100, 40)
    }

    /// Asserts that `output` has each line of the next excerpt, however it is spaced.
    #[track_caller]
    pub fn shows(&mut self, output: &str) {
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        for line in self.excerpts.pop_front().expect("another excerpt on the page").lines() {
            assert!(words(output).contains(&words(line)), "no {line:?} in:\n{output}");
        }
    }

    #[track_caller]
    pub fn finish(self) {
        let left = Vec::from_iter(self.commands.into_iter().chain(self.excerpts));
        assert!(left.is_empty(), "the test does not cover these parts of the page: {left:#?}");
    }
}

fn script(command: &str) -> String {
    let folder = Path::new(CLYDE).parent().unwrap().to_str().unwrap();
    format!("set -o pipefail; PATH={}:$PATH; {command}", shlex::try_quote(folder).unwrap())
}
