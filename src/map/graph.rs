//! The finished map: symbols, and directed edges between them.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::facts::{Relation, StringPool, SymbolKind};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Symbol {
    /// `Class.method`, or the path of a file.
    pub name: u32,
    pub kind: SymbolKind,
    /// The file and the parent are symbols too. A file is its own parent.
    pub file: u32,
    pub parent: u32,
    pub line: u32,
    pub last_line: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    pub relation: Relation,
    /// Whether the link rests on nothing but a matching name.
    pub guess: bool,
    /// Where the first such reference is written.
    pub file: u32,
    pub line: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Graph {
    pub(super) names: StringPool,
    pub(super) symbols: Vec<Symbol>,
    pub(super) edges: Vec<Edge>,
}

impl Graph {
    pub(super) fn symbol(&self, symbol: u32) -> &Symbol {
        &self.symbols[symbol as usize]
    }

    pub(super) fn name(&self, symbol: u32) -> &str {
        self.names.get(self.symbol(symbol).name)
    }

    pub(super) fn path(&self, symbol: u32) -> &str {
        self.name(self.symbol(symbol).file)
    }

    pub(super) fn numbers(&self) -> std::ops::Range<u32> {
        0..self.symbols.len() as u32
    }

    /// How many sure edges lead to each symbol from outside it. A type counts those to its members.
    pub(super) fn dependents(&self) -> Vec<u32> {
        let mut counts = vec![0; self.symbols.len()];
        for edge in self.edges.iter().filter(|it| !it.guess && it.from != it.to) {
            counts[edge.to as usize] += 1;
            let owner = self.symbol(edge.to).parent;
            let is_inside = edge.from == owner || self.symbol(edge.from).parent == owner;
            if self.symbol(owner).kind.is_type() && !is_inside {
                counts[owner as usize] += 1;
            }
        }
        counts
    }

    /// The types and functions that most depends on, with their counts.
    pub(super) fn hubs(&self, limit: usize) -> Vec<(u32, u32)> {
        let mut hubs: Vec<_> = self.numbers().zip(self.dependents()).collect();
        hubs.retain(|(it, count)| {
            *count > 0 && !matches!(self.symbol(*it).kind, SymbolKind::File | SymbolKind::Method)
        });
        hubs.sort_by_key(|(_, count)| Reverse(*count));
        hubs.truncate(limit);
        hubs
    }

    /// Whether every index is in range, so that a stored graph can be used without further checks.
    pub(super) fn is_valid(&self) -> bool {
        let known = |symbol: u32| (symbol as usize) < self.symbols.len();
        self.symbols.iter().all(|it| known(it.file) && known(it.parent))
            && self.edges.iter().all(|it| known(it.from) && known(it.to) && known(it.file))
    }
}
