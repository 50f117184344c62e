//! Numbers and names the definitions.

use rustc_hash::FxHashMap;

use super::Unit;
use crate::map::facts::{Scope, SymbolKind};
use crate::map::graph::{Graph, Symbol};
use crate::map::language::Family;

#[derive(Default)]
pub struct Symbols<'a> {
    /// For each scope of each file, the symbol that it is or lies in.
    pub by_scope: Vec<Vec<u32>>,
    /// The function or method of a name, or `None` if there are several.
    pub by_name: FxHashMap<(Family, SymbolKind, &'a str), Option<u32>>,
}

impl<'a> Symbols<'a> {
    pub fn of(units: &[Unit<'a>], graph: &mut Graph) -> Self {
        let mut symbols = Self::default();
        units.iter().for_each(|unit| symbols.add(unit, graph));
        symbols
    }

    fn add(&mut self, unit: &Unit<'a>, graph: &mut Graph) {
        let Unit { path, family, facts } = *unit;
        let top = graph.symbols.len() as u32;
        let (mut symbols, mut labels) = (Vec::<u32>::new(), Vec::<String>::new());
        let mut overloads = FxHashMap::default();
        for scope in &facts.scopes {
            let name = facts.words.get(scope.name);
            let parent = symbols.get(scope.parent as usize).copied().unwrap_or(top);
            let outer = labels.get(scope.parent as usize).map_or("", String::as_str);
            let label = match scope.kind {
                SymbolKind::Namespace => outer.to_owned(),
                _ if outer.is_empty() || name.is_empty() => [outer, name].concat(),
                _ => [outer, ".", name].concat(),
            };
            let mut add = || {
                let number = graph.symbols.len() as u32;
                let Scope { kind, line, last_line, .. } = *scope;
                let label = graph.names.add(if kind == SymbolKind::File { path } else { &label });
                graph.symbols.push(Symbol {
                    name: label,
                    kind,
                    file: top,
                    parent,
                    line,
                    last_line,
                });
                if kind.is_function() {
                    let entry = self.by_name.entry((family, kind, name));
                    entry.and_modify(|only| *only = None).or_insert(Some(number));
                }
                number
            };
            symbols.push(match scope.kind {
                kind if !kind.is_symbol() => parent,
                kind if kind.is_function() => {
                    *overloads.entry((scope.parent, scope.name)).or_insert_with(add)
                }
                _ => add(),
            });
            labels.push(label);
        }
        self.by_scope.push(symbols);
    }
}
