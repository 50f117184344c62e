//! From tree-sitter's tree to steps. The grammar is more lenient than bash and groups operators
//! differently, so operators are kept flat, words are read again by the lexer, and any text that
//! the two might read differently makes the whole command doubtful.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::steps::{
    Connector, QuoteContext, RawWord, Redirect, RedirectKind, Step, StepBlock, StepBody,
};
use super::{MAX_COMMAND_BYTES, MAX_DEPTH, TOO_COMPLEX};

const NOT_UNDERSTOOD: &str = "the command's syntax is not understood";
/// The parser reports about every hundred operations. Broken input can make it crawl.
const MAX_PARSER_REPORTS: usize = 2_000;

pub struct SyntaxReader<'a> {
    pub source: &'a str,
    /// Substitutions and expansions, by the offset at which they start.
    pub embedded: HashMap<usize, Node<'a>>,
    pub depth: usize,
    pub doubt: Option<&'static str>,
}

/// The steps of a command, and the cause if they may not be all that bash would run.
pub fn parse(source: &str, depth: usize) -> (StepBlock, Option<&'static str>) {
    if source.len() > MAX_COMMAND_BYTES || depth > MAX_DEPTH {
        return (Vec::new(), Some(TOO_COMPLEX));
    }
    // Most commands are plain words, for which the grammar need not be loaded.
    let is_plain =
        !source.contains(|letter: char| letter.is_control() || "$`;&|<>(){}[]!#".contains(letter));
    let tree = if is_plain { None } else { grow(source) };
    let mut reader = SyntaxReader { source, embedded: HashMap::new(), depth, doubt: None };
    let block = match &tree {
        Some(tree) => reader.program(tree.root_node()),
        None if is_plain => {
            vec![Step::new(StepBody::Simple(reader.words(0..source.len(), QuoteContext::Words)))]
        }
        None => return (Vec::new(), Some(TOO_COMPLEX)),
    };
    (block, reader.doubt)
}

/// The source with stand-ins, of the same length, for plain bash on which the grammar fails. The
/// tree only gives positions: words and operators are read from the source itself.
fn for_the_grammar(source: &str) -> Vec<u8> {
    // bash takes a `$` that starts nothing as it is, but the grammar fails on some of them.
    let mut bytes = source.as_bytes().to_vec();
    for (at, _) in source.match_indices('$') {
        let is_name = source[..at].ends_with(['$', '{', '#', '!']);
        if !is_name && source[at + 1..].starts_with(['/', '.', ',', ':', '=', '+', '%', '^', ']']) {
            bytes[at] = b'.';
        }
    }
    // The grammar loses a lone `-` before a here-document or a descriptor, as in `python3 - <<END`.
    for (at, _) in source.match_indices(" - ") {
        let next = source[at + 2..].trim_start_matches(' ');
        let operator = next.trim_start_matches(|letter: char| letter.is_ascii_digit());
        if operator.starts_with(['<', '>']) {
            bytes[at + 1] = b'/';
        }
    }
    // After a here-document's marker and a redirect, it takes `||` but no pipe.
    if source.contains("<<") {
        for (at, found) in source.match_indices(" 2>&1 | ") {
            bytes[at + found.len() - 1] = b'|';
        }
    }
    bytes
}

fn grow(source: &str) -> Option<Tree> {
    let bytes = for_the_grammar(source);
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut reports = 0..MAX_PARSER_REPORTS;
    let mut progress = |_: &ParseState| {
        reports.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
    };
    parser.parse_with_options(
        &mut |offset, _| bytes.get(offset..).unwrap_or_default(),
        None,
        Some(ParseOptions::new().progress_callback(&mut progress)),
    )
}

impl<'a> SyntaxReader<'a> {
    fn program(&mut self, root: Node<'a>) -> StepBlock {
        let edges = [0..root.start_byte(), root.end_byte()..self.source.len()];
        self.expect(!root.has_error() && edges.into_iter().all(|edge| self.is_blank(edge, true)));
        let mut pending = if self.source.contains(['$', '(']) { vec![root] } else { Vec::new() };
        while let Some(node) = pending.pop() {
            let kind = node.kind();
            if kind.ends_with("_substitution")
                || matches!(kind, "expansion" | "arithmetic_expansion" | "array")
            {
                // Inside a string, a node takes in the blanks before it.
                let start = node.end_byte() - self.text(node.byte_range()).trim_start().len();
                self.embedded.insert(start, node);
            }
            pending.extend(node.named_children(&mut node.walk()));
        }
        self.block(vec![root])
    }

    pub fn expect(&mut self, as_bash_reads_it: bool) {
        if !as_bash_reads_it {
            self.doubt.get_or_insert(NOT_UNDERSTOOD);
        }
    }

    pub fn text(&self, range: Range<usize>) -> &'a str {
        self.source.get(range).unwrap_or_default()
    }

    fn is_blank(&self, gap: Range<usize>, lines: bool) -> bool {
        let blank = |letter| matches!(letter, ' ' | '\t') || (lines && letter == '\n');
        self.text(gap).split("\\\n").all(|text| text.chars().all(blank))
    }

    /// A node's children, with nothing but blanks between them.
    pub fn children(&mut self, node: Node<'a>) -> Vec<Node<'a>> {
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        let kind = node.kind();
        let lines = !matches!(kind, "command" | "redirected_statement" | "file_redirect");
        let mut end = node.start_byte();
        for child in &children {
            self.expect(self.is_blank(end..child.start_byte(), lines));
            end = child.end_byte();
        }
        self.expect(self.is_blank(end..node.end_byte(), lines));
        children
    }

    /// Runs `read` one level deeper, or gives nothing past the limit.
    pub fn nested<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_DEPTH {
            self.doubt = Some(TOO_COMPLEX);
            return T::default();
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub fn block(&mut self, nodes: Vec<Node<'a>>) -> StepBlock {
        self.nested(|reader| reader.flatten(nodes))
    }

    /// A long list is a deep tree, so this keeps its own stack.
    fn flatten(&mut self, mut pending: Vec<Node<'a>>) -> StepBlock {
        pending.reverse();
        let (mut steps, mut negated) = (StepBlock::new(), false);
        while let Some(node) = pending.pop() {
            let link = match node.kind() {
                "&&" => Connector::And,
                "||" if self.text(node.byte_range()) == "||" => Connector::Or,
                "|" | "|&" | "||" => Connector::Pipe,
                "&" => Connector::Background,
                _ => {
                    let known = steps.len();
                    pending.extend(self.take(node, &mut steps).into_iter().rev());
                    negated |= node.kind() == "!";
                    if let Some(step) = steps.get_mut(known) {
                        step.negated = std::mem::take(&mut negated);
                    }
                    continue;
                }
            };
            last(&mut steps).link = link;
        }
        steps
    }

    /// Adds what the node stands for to the steps, and returns the nodes to take next.
    fn take(&mut self, node: Node<'a>, steps: &mut StepBlock) -> Vec<Node<'a>> {
        let range = node.byte_range();
        let text = self.text(range.clone());
        let body = match node.kind() {
            "program" | "list" | "pipeline" | "do_group" | "negated_command" | "ERROR"
            | "else_clause" | "elif_clause" => return self.children(node),
            "redirected_statement" => {
                if node.child_by_field_name("body").is_none() {
                    steps.push(Step::new(StepBody::Simple(Vec::new())));
                }
                return self.children(node);
            }
            "file_redirect" | "herestring_redirect" => {
                self.redirect(node, last(steps));
                return Vec::new();
            }
            "heredoc_redirect" => return self.heredoc(node, last(steps)),
            "comment" => {
                let before = self.text(0..range.start).trim_end_matches("\\\n");
                self.expect(
                    before.is_empty() || before.ends_with([' ', '\t', '\n', ';', '&', '|', '(']),
                );
                return Vec::new();
            }
            "command" => {
                steps.push(self.command(node));
                return Vec::new();
            }
            "test_command" if text.starts_with("[[") => StepBody::Test(
                self.words(range.start + 2..range.end.saturating_sub(2), QuoteContext::Test),
            ),
            "variable_assignment"
            | "variable_assignments"
            | "declaration_command"
            | "unset_command"
            | "test_command" => StepBody::Simple(self.words(range, QuoteContext::Words)),
            "compound_statement" if text.starts_with("((") => {
                StepBody::Arithmetic(self.pieces(range, QuoteContext::Inner))
            }
            "compound_statement" => StepBody::Group(self.inside(node)),
            "subshell" => StepBody::Subshell(self.inside(node)),
            "while_statement" => StepBody::While(self.inside(node)),
            "if_statement" => self.branches(node),
            "case_statement" => self.case(node),
            "for_statement" | "c_style_for_statement" => self.for_loop(node),
            "function_definition" => {
                let name = node.child_by_field_name("name");
                let mut rest = self.children(node);
                rest.retain(|child| Some(*child) != name);
                let name = name.map_or("", |name| self.text(name.byte_range())).to_owned();
                StepBody::Function { name, body: Rc::new(self.block(rest)) }
            }
            _ => {
                self.expect(!node.is_named());
                return Vec::new();
            }
        };
        steps.push(Step::new(body));
        Vec::new()
    }

    pub fn inside(&mut self, node: Node<'a>) -> StepBlock {
        let children = self.children(node);
        self.block(children)
    }

    fn command(&mut self, node: Node<'a>) -> Step {
        let mut step = Step::new(StepBody::Simple(Vec::new()));
        let is_redirect = |node: &Node| node.kind().ends_with("_redirect");
        for run in self.children(node).chunk_by(|a, b| !is_redirect(a) && !is_redirect(b)) {
            match run {
                [only] if is_redirect(only) => self.redirect(*only, &mut step),
                _ => {
                    let words = self.words_of(run, QuoteContext::Words);
                    self.append(words, &mut step);
                }
            }
        }
        step
    }

    fn words_of(&mut self, nodes: &[Node<'a>], context: QuoteContext) -> Vec<RawWord> {
        let span = nodes.first().zip(nodes.last());
        span.map_or_else(Vec::new, |(first, last)| {
            self.words(first.start_byte()..last.end_byte(), context)
        })
    }

    fn append(&mut self, words: Vec<RawWord>, step: &mut Step) {
        match &mut step.body {
            StepBody::Simple(known) => known.extend(words),
            _ => self.expect(words.is_empty()),
        }
    }

    /// The grammar gives a redirect all the words after it. Only the first is its target.
    fn redirect(&mut self, node: Node<'a>, step: &mut Step) {
        let children = self.children(node);
        let Some((descriptor, [operator, rest @ ..])) = self.descriptor(&children) else {
            return self.expect(false);
        };
        let mut words = self.words_of(rest, QuoteContext::Words).into_iter();
        let flow = match operator.kind() {
            "<&-" | ">&-" => None,
            "<" => Some(RedirectKind::In),
            "<<<" => Some(RedirectKind::Text),
            "<&" | ">&" => Some(RedirectKind::Duplicate),
            _ => Some(RedirectKind::Out),
        };
        if let Some(flow) = flow {
            match words.next() {
                Some(target) => step.redirects.push(Redirect { flow, target, descriptor }),
                None => self.expect(false),
            }
        }
        self.append(words.collect(), step);
    }

    fn descriptor<'n>(
        &mut self,
        nodes: &'n [Node<'a>],
    ) -> Option<(Option<String>, &'n [Node<'a>])> {
        let (first, rest) = nodes.split_first()?;
        if first.kind() != "file_descriptor" {
            return Some((None, nodes));
        }
        let number = self.text(first.byte_range());
        self.expect(number.bytes().all(|byte| byte.is_ascii_digit()));
        Some((Some(number.to_owned()), rest))
    }

    /// Adds a here-document, and returns what follows its marker on the same line.
    fn heredoc(&mut self, node: Node<'a>, step: &mut Step) -> Vec<Node<'a>> {
        let children = self.children(node);
        let Some((descriptor, [operator, marker, rest @ ..])) = self.descriptor(&children) else {
            self.expect(false);
            return Vec::new();
        };
        let is_text = |node: &Node| matches!(node.kind(), "heredoc_body" | "heredoc_end");
        let mut line: Vec<_> = rest.iter().copied().filter(|node| !is_text(node)).collect();
        let line_end = line.last().unwrap_or(marker).end_byte();
        self.expect(
            self.text(marker.end_byte()..line_end).split("\\\n").all(|text| !text.contains('\n')),
        );
        let written = self.text(marker.byte_range());
        let tabs = operator.kind() == "<<-";
        let target = self.here_document(written, line_end..node.end_byte(), tabs);
        step.redirects.push(Redirect { flow: RedirectKind::Text, target, descriptor });
        let arguments: Vec<_> = node.children_by_field_name("argument", &mut node.walk()).collect();
        let words = self.words_of(&arguments, QuoteContext::Words);
        self.append(words, step);
        line.retain(|node| {
            arguments.last().is_none_or(|last| node.start_byte() >= last.end_byte())
        });
        line
    }

    fn branches(&mut self, node: Node<'a>) -> StepBody {
        let mut nodes = Vec::new();
        for child in self.children(node) {
            if child.kind() == "elif_clause" {
                nodes.extend(self.children(child))
            } else {
                nodes.push(child)
            }
        }
        let parts =
            nodes.chunk_by(|_, next| !matches!(next.kind(), "then" | "elif" | "else_clause"));
        StepBody::Branches(parts.map(|part| self.block(part.to_vec())).collect())
    }

    fn case(&mut self, node: Node<'a>) -> StepBody {
        let value =
            self.words_of(node.child_by_field_name("value").as_slice(), QuoteContext::Words);
        let mut blocks = vec![vec![Step::new(StepBody::Test(value))]];
        for item in self.children(node).into_iter().filter(|child| child.kind() == "case_item") {
            let mut patterns = self.children(item);
            let body = patterns
                .split_off(patterns.iter().position(|node| node.kind() == ")").unwrap_or(0));
            blocks.push(vec![Step::new(StepBody::Test(
                self.words_of(&patterns, QuoteContext::Test),
            ))]);
            blocks.push(self.block(body));
        }
        StepBody::Branches(blocks)
    }

    fn for_loop(&mut self, node: Node<'a>) -> StepBody {
        let inner = node.child_by_field_name("body");
        let mut body = self.block(inner.into_iter().collect());
        let Some(variable) = node.child_by_field_name("variable") else {
            let head = node.start_byte() + "for".len()..inner.map_or(0, |body| body.start_byte());
            body.insert(0, Step::new(StepBody::Arithmetic(self.pieces(head, QuoteContext::Inner))));
            return StepBody::While(body);
        };
        self.children(node);
        let values: Vec<_> = node.children_by_field_name("value", &mut node.walk()).collect();
        let values = (!values.is_empty()).then(|| self.words_of(&values, QuoteContext::Words));
        self.expect(self.text(node.byte_range()).starts_with("for"));
        StepBody::For { variable: self.text(variable.byte_range()).to_owned(), values, body }
    }
}

fn last(steps: &mut StepBlock) -> &mut Step {
    if steps.is_empty() {
        steps.push(Step::new(StepBody::Simple(Vec::new())));
    }
    let end = steps.len() - 1;
    &mut steps[end]
}
