//! The questions that the map answers.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::answer::{AnswerItem, MapAnswer};
use super::facts::{Relation, SymbolKind};
use super::graph::{Edge, Graph};
use super::refresh::FreshMap;
use super::search;
use super::sources::MAX_FILE_BYTES;
use crate::files;
use crate::text::count;
use crate::workspace::read_plain_file;

pub const DEFAULT_TOKENS: usize = 2_000;
pub const MIN_TOKENS: usize = 300;
pub const DEFAULT_DEPTH: u32 = 3;
const MAX_MATCHES: usize = 25;
const MAX_HUBS: usize = 20;

/// Each relation as a verb, and as the titles of its outgoing and incoming edges.
const RELATIONS: [(Relation, &str, &str, &str); 5] = [
    (Relation::Inherits, "inherits", "Inherits", "Inherited by"),
    (Relation::Overrides, "overrides", "Overrides", "Overridden by"),
    (Relation::Calls, "calls", "Calls", "Called by"),
    (Relation::Imports, "imports", "Imports", "Imported by"),
    (Relation::Uses, "uses", "Uses", "Used by"),
];

pub enum MapQuestion {
    Query(String),
    Explain(String),
    Path(String, String),
    Affected { name: String, depth: u32 },
    Hubs,
    Update,
}

impl MapQuestion {
    /// Spells the files that are named absolutely or from `cwd` as the map does, from `root`.
    pub fn asked_in(self, cwd: &Path, root: &Path) -> Self {
        let respell = |name: String| {
            let (file, rest) = name.split_at(name.find(':').unwrap_or(name.len()));
            if !["/", "./", "../"].iter().any(|start| file.starts_with(start)) {
                return name;
            }
            let path = files::resolve(&cwd.join(file));
            match path.strip_prefix(root) {
                Ok(inside) if path.is_file() => format!("{}{rest}", inside.display()),
                _ => name,
            }
        };
        match self {
            Self::Explain(name) => Self::Explain(respell(name)),
            Self::Path(from, to) => Self::Path(respell(from), respell(to)),
            Self::Affected { name, depth } => Self::Affected { name: respell(name), depth },
            other => other,
        }
    }
}

type AnswerSections = (String, Vec<(String, Vec<AnswerItem>)>);

impl FreshMap {
    pub fn answer(&self, question: &MapQuestion, tokens: usize) -> Result<MapAnswer> {
        let graph = &self.graph;
        let (summary, lists) = match question {
            MapQuestion::Query(words) => query(graph, words),
            MapQuestion::Explain(name) => explain(graph, &search::named(graph, name)?),
            MapQuestion::Path(from, to) => {
                path(graph, &search::named(graph, from)?, &search::named(graph, to)?)
            }
            MapQuestion::Affected { name, depth } => {
                affected(graph, &self.root, &search::named(graph, name)?, *depth)
            }
            MapQuestion::Hubs => {
                let item = |(it, uses)| AnswerItem {
                    note: count(uses as usize, "dependent"),
                    ..AnswerItem::of(graph, it)
                };
                let hubs = graph.hubs(MAX_HUBS).into_iter().map(item).collect();
                (size(graph), vec![("Hubs".into(), hubs)])
            }
            MapQuestion::Update => {
                (format!("{} Parsed {}.", size(graph), count(self.parsed, "file")), Vec::new())
            }
        };
        Ok(MapAnswer::new(summary, lists, tokens.max(MIN_TOKENS)))
    }
}

fn size(graph: &Graph) -> String {
    let files = graph.symbols.iter().filter(|it| it.kind == SymbolKind::File).count();
    format!(
        "The map has {}, {} and {} ({} guessed).",
        count(files, "file"),
        count(graph.symbols.len() - files, "definition"),
        count(graph.edges.len(), "link"),
        graph.edges.iter().filter(|it| it.guess).count()
    )
}

fn items(graph: &Graph, symbols: &[u32]) -> Vec<AnswerItem> {
    symbols.iter().map(|it| AnswerItem::of(graph, *it)).collect()
}

fn verb(edge: &Edge) -> &'static str {
    RELATIONS.iter().find(|it| it.0 == edge.relation).map_or("", |it| it.1)
}

fn query(graph: &Graph, words: &str) -> AnswerSections {
    let mut found = search::related(graph, words);
    let summary = match found.len() {
        0 => "No name or path holds these words. Try others, or search the text.".into(),
        total => format!("Found {}; the best come first.", count(total, "symbol")),
    };
    found.truncate(MAX_MATCHES);
    let among = graph.edges.iter().filter(|it| it.from != it.to);
    let among = among.filter(|it| found.contains(&it.from) && found.contains(&it.to));
    let links = among.map(|it| AnswerItem {
        note: format!("{} {}", verb(it), graph.name(it.to)),
        ..AnswerItem::linked(graph, it.from, it)
    });
    let matches = ("Matches".into(), items(graph, &found));
    (summary, vec![matches, ("Links between them".into(), links.collect())])
}

fn describe(graph: &Graph, symbol: u32) -> String {
    let it = graph.symbol(symbol);
    let place = format!("{}:{}-{}", graph.path(symbol), it.line, it.last_line);
    match it.kind {
        SymbolKind::File => format!("file {place}"),
        kind => format!("{} {} {place}", format!("{kind:?}").to_lowercase(), graph.name(symbol)),
    }
}

fn same_name(graph: &Graph, found: &[u32]) -> (String, Vec<AnswerItem>) {
    ("Same name (ask for FILE:NAME)".into(), items(graph, &found[1..]))
}

fn explain(graph: &Graph, found: &[u32]) -> AnswerSections {
    let symbol = found[0];
    let members: Vec<_> =
        graph.numbers().filter(|it| *it != symbol && graph.symbol(*it).parent == symbol).collect();
    let mut lists = vec![same_name(graph, found), ("Defines".into(), items(graph, &members))];
    let is_file = graph.symbol(symbol).kind == SymbolKind::File;
    // A file is imported through its definitions too.
    let leads_here = |it: &Edge| {
        it.to == symbol
            || (is_file && it.relation == Relation::Imports && graph.symbol(it.to).file == symbol)
    };
    let mut edges: Vec<_> =
        graph.edges.iter().filter(|it| it.from == symbol || leads_here(it)).collect();
    edges.sort_by_key(|it| (it.guess, it.file, it.line));
    for (relation, _, outgoing, incoming) in RELATIONS {
        let edges = edges.iter().filter(|it| it.relation == relation);
        let targets = edges.clone().filter(|it| it.from == symbol);
        let targets = targets.map(|it| AnswerItem::linked(graph, it.to, it));
        let mut sources: Vec<_> = edges.filter(|it| leads_here(it)).collect();
        sources.dedup_by_key(|it| it.from);
        let sources = sources.iter().map(|it| AnswerItem::linked(graph, it.from, it));
        lists.extend([(outgoing.into(), targets.collect()), (incoming.into(), sources.collect())]);
    }
    (describe(graph, symbol), lists)
}

/// The symbols, and all that is defined in them.
fn with_members(graph: &Graph, symbols: &[u32]) -> Vec<u32> {
    let mut inside = vec![false; graph.symbols.len()];
    symbols.iter().for_each(|it| inside[*it as usize] = true);
    // The symbols are visited twice, since a method may be in an earlier file than its type.
    for number in graph.numbers().chain(graph.numbers()) {
        let symbol = graph.symbol(number);
        inside[number as usize] |= inside[symbol.parent as usize] || inside[symbol.file as usize];
    }
    graph.numbers().filter(|it| inside[*it as usize]).collect()
}

/// One way from a symbol to another.
#[derive(Clone, Copy)]
struct Hop<'g> {
    from: u32,
    to: u32,
    edge: &'g Edge,
}

/// Walks outward from `starts`, and returns the hop that first reached each symbol, with its
/// distance. A call to a method may land in any that overrides it, so those edges go both ways;
/// but one override does not lead to its siblings.
fn walk<'g>(
    graph: &'g Graph,
    starts: &[u32],
    backwards: bool,
    guesses: bool,
    depth: u32,
) -> Vec<(Hop<'g>, u32)> {
    let mut hops = Vec::new();
    for edge in graph.edges.iter().filter(|it| guesses || !it.guess) {
        let (from, to) = if backwards { (edge.to, edge.from) } else { (edge.from, edge.to) };
        hops.push(Hop { from, to, edge });
        if edge.relation == Relation::Overrides {
            hops.push(Hop { from: to, to: from, edge });
        }
    }
    hops.sort_by_key(|it| (it.from, it.edge.guess));
    let mut seen = vec![false; graph.symbols.len()];
    starts.iter().for_each(|it| seen[*it as usize] = true);
    let mut queue: VecDeque<_> = starts.iter().map(|it| (*it, 0, None)).collect();
    let mut reached = Vec::new();
    while let Some((symbol, distance, came_up)) = queue.pop_front().filter(|it| it.1 < depth) {
        let first = hops.partition_point(|it| it.from < symbol);
        for hop in hops[first..].iter().take_while(|it| it.from == symbol) {
            let goes_up =
                (hop.edge.relation == Relation::Overrides).then_some(hop.to == hop.edge.to);
            let turns = came_up.zip(goes_up).is_some_and(|(came, goes)| came != goes);
            if !turns && !std::mem::replace(&mut seen[hop.to as usize], true) {
                reached.push((*hop, distance + 1));
                queue.push_back((hop.to, distance + 1, goes_up));
            }
        }
    }
    reached
}

fn hop_note(graph: &Graph, hop: &Hop) -> String {
    let backwards = RELATIONS.iter().find(|it| it.0 == hop.edge.relation).map_or("", |it| it.3);
    let relation =
        if hop.edge.from == hop.to { verb(hop.edge).into() } else { backwards.to_lowercase() };
    format!("{relation} {}", graph.name(hop.from))
}

fn path(graph: &Graph, from: &[u32], to: &[u32]) -> AnswerSections {
    let (first, second) = (graph.name(from[0]), graph.name(to[0]));
    let ways = [
        (from, to, format!("{first} reaches {second}")),
        (to, from, format!("{first} does not reach {second}, but is reached by it")),
    ];
    for (from, to, summary) in ways {
        let (starts, ends) = (with_members(graph, from), with_members(graph, to));
        for guesses in [false, true] {
            let reached = walk(graph, &starts, false, guesses, u32::MAX);
            let Some(last) =
                reached.iter().position(|(hop, _)| ends.binary_search(&hop.to).is_ok())
            else {
                continue;
            };
            let (mut steps, mut at) = (Vec::new(), reached[last].0.to);
            for (hop, _) in reached[..=last].iter().rev() {
                if hop.to == at {
                    steps.push(AnswerItem {
                        note: hop_note(graph, hop),
                        ..AnswerItem::linked(graph, hop.to, hop.edge)
                    });
                    at = hop.from;
                }
            }
            let summary = format!("{summary} in {}.", count(steps.len(), "step"));
            steps.push(AnswerItem::of(graph, at));
            steps.reverse();
            return (summary, vec![("Path".into(), steps)]);
        }
    }
    let summary =
        format!("The map knows no path between {first} and {second}, in either direction.");
    (summary, Vec::new())
}

/// The lines outside a symbol that hold its name as a word. Comments and strings count.
fn mentions(graph: &Graph, root: &Path, symbol: u32) -> Vec<AnswerItem> {
    let own = graph.symbol(symbol);
    let name = match own.kind {
        SymbolKind::File => Path::new(graph.name(symbol)).file_stem().and_then(|it| it.to_str()),
        _ => graph.name(symbol).rsplit(['.', ':']).next(),
    };
    let Some(name) = name.filter(|name| !name.is_empty()) else { return Vec::new() };
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let has_word = |line: &str| {
        line.match_indices(name).any(|(at, _)| {
            !line[..at].ends_with(is_part) && !line[at + name.len()..].starts_with(is_part)
        })
    };
    let in_file = |file: u32| {
        let bytes =
            read_plain_file(&root.join(graph.name(file)), MAX_FILE_BYTES).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let is_own = |line: u32| file == own.file && (own.line..=own.last_line).contains(&line);
        let lines = text.lines().zip(1..).filter(|(text, line)| has_word(text) && !is_own(*line));
        Vec::from_iter(lines.map(|(_, line)| AnswerItem { line, ..AnswerItem::of(graph, file) }))
    };
    let files =
        graph.numbers().into_par_iter().filter(|it| graph.symbol(*it).kind == SymbolKind::File);
    files.flat_map_iter(in_file).collect()
}

fn affected(graph: &Graph, root: &Path, found: &[u32], depth: u32) -> AnswerSections {
    let starts = with_members(graph, &found[..1]);
    let mut reached = walk(graph, &starts, true, false, depth);
    let sure = reached.len();
    let mut is_sure = vec![false; graph.symbols.len()];
    reached.iter().for_each(|(hop, _)| is_sure[hop.to as usize] = true);
    let with_guesses = walk(graph, &starts, true, true, depth);
    reached.extend(with_guesses.into_iter().filter(|(hop, _)| !is_sure[hop.to as usize]));
    if reached.is_empty()
        && let mentions = mentions(graph, root, found[0])
        && !mentions.is_empty()
    {
        let (what, lines) = (describe(graph, found[0]), count(mentions.len(), "other line"));
        let summary = format!("{what}: the map links nothing to it, but its name is on {lines}.");
        return (summary, vec![same_name(graph, found), ("Mentioned in".into(), mentions)]);
    }
    let (mut direct, mut indirect) = (Vec::new(), Vec::new());
    for (index, (hop, distance)) in reached.iter().enumerate() {
        let item = AnswerItem {
            note: hop_note(graph, hop),
            guess: index >= sure,
            ..AnswerItem::linked(graph, hop.to, hop.edge)
        };
        if *distance == 1 { &mut direct } else { &mut indirect }.push(item);
    }
    let summary = format!(
        "{}: {} within {}.",
        describe(graph, found[0]),
        count(reached.len(), "dependent"),
        count(depth as usize, "step")
    );
    let (direct, indirect) = (("Directly".into(), direct), ("Indirectly".into(), indirect));
    (summary, vec![same_name(graph, found), direct, indirect])
}
