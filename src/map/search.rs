//! Finding symbols: by name, or by the words of a question.

use std::cmp::Reverse;

use anyhow::{Result, bail};

use super::facts::SymbolKind;
use super::graph::Graph;
use crate::text;

const MAX_TERMS: usize = 16;
const FILLER: &str = "a an and are by code do does for how in is it of on or the this to what when where which who why with work works";

/// The symbols that `written` names, the most depended on first. It is a name, a path, or
/// `path:name` or `path:line`.
pub fn named(graph: &Graph, written: &str) -> Result<Vec<u32>> {
    let cleaned = written.trim().trim_end_matches("()").replace("::", ".").replace('#', ".");
    let cleaned = cleaned.trim_start_matches("./");
    let (file, name) = cleaned.rsplit_once(':').unwrap_or(("", cleaned));
    let name = name.trim_start_matches('.');
    let in_file =
        graph.numbers().filter(|it| file.is_empty() || ends_with(graph.path(*it), file, '/'));
    if let (Ok(line), false) = (name.parse::<u32>(), file.is_empty()) {
        let spans =
            |it: &u32| (graph.symbol(*it).line..=graph.symbol(*it).last_line).contains(&line);
        if let Some(innermost) = in_file.clone().rfind(spans) {
            return Ok(vec![innermost]);
        }
    }
    let separator = |it| if graph.symbol(it).kind == SymbolKind::File { '/' } else { '.' };
    let lower = name.to_lowercase();
    let tests: [&dyn Fn(u32) -> bool; 3] = [
        &|it| ends_with(graph.name(it), name, separator(it)) || graph.name(it) == written,
        &|it| is_qualified_by_module(graph, it, name),
        &|it| ends_with(&graph.name(it).to_lowercase(), &lower, separator(it)),
    ];
    for test in tests {
        let mut found: Vec<_> = in_file.clone().filter(|it| test(*it)).collect();
        if found.len() > 1 {
            let dependents = graph.dependents();
            found.sort_by_key(|it| (graph.name(*it) != name, Reverse(dependents[*it as usize])));
        }
        if !found.is_empty() {
            return Ok(found);
        }
    }
    let name = text::one_line(name, 100);
    let hint = text::nearest(&name, in_file.map(|it| last_name(graph.name(it))));
    let hint = hint.map_or("try `query` with a few words".into(), |it| {
        format!("did you mean {}?", text::printable(it))
    });
    bail!(
        "the map has no function, type or file named {}; {hint}",
        text::printable(&text::one_line(written, 100))
    )
}

fn last_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn ends_with(whole: &str, end: &str, separator: char) -> bool {
    whole.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with(separator))
}

/// `auth.login` names `login` in `auth.py` or `auth/mod.rs`.
fn is_qualified_by_module(graph: &Graph, symbol: u32, name: &str) -> bool {
    let module = name.strip_suffix(graph.name(symbol)).and_then(|it| it.strip_suffix('.'));
    module.is_some_and(|it| graph.path(symbol).split(['/', '.']).any(|part| part == last_name(it)))
}

/// The symbols that bear on a question, the best first. Rare words count for more.
pub fn related(graph: &Graph, question: &str) -> Vec<u32> {
    let mut terms: Vec<_> = words(question).map(str::to_lowercase).take(4 * MAX_TERMS).collect();
    let is_filler = |term: &String| FILLER.split(' ').any(|it| it == term);
    if !terms.iter().all(is_filler) {
        terms.retain(|term| !is_filler(term));
    }
    terms.truncate(MAX_TERMS);
    let mut scores = vec![0.0; graph.symbols.len()];
    let lowered: Vec<_> = graph.numbers().map(|it| graph.name(it).to_lowercase()).collect();
    for term in &terms {
        let stem = stem(term);
        let start = &stem[..stem.floor_char_boundary(4)];
        let fit =
            |text: &str| words(text).map(|word| likeness(word, term, stem)).fold(0.0, f32::max);
        let mut fits = vec![0.0; scores.len()];
        let mut in_path = 0.0;
        for (symbol, number) in graph.symbols.iter().zip(0..) {
            let name =
                if lowered[number as usize].contains(start) { graph.name(number) } else { "" };
            if symbol.kind == SymbolKind::File {
                in_path = fit(name);
                fits[number as usize] = 0.6 * in_path;
            } else {
                let own = last_name(name);
                let share = 1.0 + 1.0 / words(own).count().max(1) as f32;
                fits[number as usize] =
                    (fit(own) * share / 1.5).max(0.4 * fit(name)) + 0.3 * in_path;
            }
        }
        let rarity = (1.0 + scores.len() as f32 / fits.iter().sum::<f32>().max(1.0)).ln();
        scores.iter_mut().zip(fits).for_each(|(score, fit)| *score += fit * rarity);
    }
    let dependents = graph.dependents();
    let weigh = |it: u32| {
        let is_test =
            graph.path(it).contains("test") && !terms.iter().any(|term| term.starts_with("test"));
        let is_exact = ends_with(graph.name(it), question.trim(), '.');
        let importance = 1.0 + 0.1 * (dependents[it as usize] as f32).ln_1p();
        scores[it as usize]
            * importance
            * if is_test { 0.5 } else { 1.0 }
            * if is_exact { 3.0 } else { 1.0 }
    };
    let mut found: Vec<_> =
        graph.numbers().filter(|it| scores[*it as usize] > 0.0).map(|it| (it, weigh(it))).collect();
    found.sort_by(|a, b| b.1.total_cmp(&a.1));
    found.into_iter().map(|(it, _)| it).collect()
}

fn stem(term: &str) -> &str {
    let stems =
        ["ation", "ing", "ed", "es", "s", "e"].iter().filter_map(|end| term.strip_suffix(end));
    stems.into_iter().find(|stem| stem.len() >= 3).unwrap_or(term)
}

fn likeness(word: &str, term: &str, stem: &str) -> f32 {
    let word = word.to_lowercase();
    if word == term || self::stem(&word) == stem {
        1.0
    } else if (stem.len() >= 3 && word.starts_with(stem))
        || (word.len() >= 4 && term.starts_with(&word))
    {
        0.7
    } else {
        0.0
    }
}

/// Splits `parseHTTPHeader` and `parse_http_header` alike.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let bytes = rest.as_bytes();
            let starts_word = |at: &usize| {
                bytes[*at].is_ascii_uppercase()
                    && (!bytes[at - 1].is_ascii_uppercase()
                        || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase))
            };
            let word;
            (word, rest) = rest.split_at((1..bytes.len()).find(starts_word).unwrap_or(bytes.len()));
            (!word.is_empty()).then_some(word)
        })
    })
}
