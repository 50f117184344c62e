//! Joins the facts of all files into one graph.

mod index;
mod modules;
mod resolve;
mod symbols;

use std::path::Path;

use modules::Modules;
use rayon::prelude::*;
use resolve::Resolver;
use rustc_hash::{FxHashMap, FxHashSet};
use symbols::Symbols;

use super::facts::{CONSTRUCTORS, Expr, FILE, FileFacts, Reference, Relation, SymbolKind};
use super::graph::{Edge, Graph};
use super::language::{Family, Language};
use crate::map::facts::Binding;

/// Methods of the languages' own strings, collections and files. A call to one of these on an
/// unknown receiver says nothing about a method of the project that has the same name.
const COMMON_METHODS: &str = "add all any append apply as_ref as_str bind call catch clear clone \
    close collect concat contains copy count decode default delete each encode endswith entries \
    equals error extend filter find first flush fmt foreach format from get has index insert into \
    is_empty items iter join keys last len length lock log lower map match new next open parse pop \
    push put read reduce remove replace reverse run search send set size slice sort split start \
    startswith string strip take test then to_s to_string tostring trim update upper values \
    write";

struct Unit<'a> {
    path: &'a str,
    family: Family,
    facts: &'a FileFacts,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Id {
    file: u32,
    scope: u32,
}

impl Id {
    fn of_file(file: u32) -> Self {
        Self { file, scope: FILE }
    }
}

pub fn graph(files: &[(&str, &FileFacts)]) -> Graph {
    let (mut units, mut manifests) = (Vec::new(), Vec::new());
    for &(path, facts) in files {
        match Language::of(Path::new(path)) {
            Some(language) if !facts.scopes.is_empty() => {
                units.push(Unit { path, family: Family::of(language), facts })
            }
            _ => manifests.push((path, facts.aliases.as_slice())),
        }
    }
    let mut graph = Graph::default();
    let (index, symbols) = rayon::join(
        || LinkIndex::new(&units, Modules::new(&units, &manifests)),
        || Symbols::of(&units, &mut graph),
    );
    let common_methods = COMMON_METHODS.split(' ').collect();
    let mut linker = Linker { index: &index, symbols, common_methods };
    linker.adopt_extensions(&mut graph);
    graph.edges =
        (0..units.len() as u32).into_par_iter().flat_map_iter(|file| linker.edges(file)).collect();
    graph
}

struct Linker<'i, 'a> {
    index: &'i LinkIndex<'a>,
    symbols: Symbols<'a>,
    common_methods: FxHashSet<&'static str>,
}

impl Linker<'_, '_> {
    /// What an extension holds belongs to the type that it extends.
    fn adopt_extensions(&mut self, graph: &mut Graph) {
        for (unit, file) in self.index.units.iter().zip(0..) {
            for (scope, number) in unit.facts.scopes.iter().zip(0..) {
                let id = Id { file, scope: number };
                let outer = Id { file, scope: scope.parent };
                if scope.kind == SymbolKind::Extension {
                    self.symbols.by_scope[file as usize][number as usize] =
                        self.symbol(self.index.whole(id));
                } else if scope.kind.is_symbol()
                    && self.index.scope(outer).kind == SymbolKind::Extension
                {
                    graph.symbols[self.symbol(id) as usize].parent = self.symbol(outer);
                }
            }
        }
    }

    fn symbol(&self, id: Id) -> u32 {
        self.symbols.by_scope[id.file as usize][id.scope as usize]
    }

    fn listed(&self, value: Referent) -> Option<u32> {
        match value {
            Referent::Scope(id) if self.index.scope(id).kind.is_symbol() => Some(self.symbol(id)),
            _ => None,
        }
    }

    fn edges(&self, file: u32) -> Vec<Edge> {
        let facts = self.index.unit(file).facts;
        let edge = |scope, relation, line, (to, guess)| {
            let from = self.symbol(Id { file, scope });
            Edge { from, to, relation, guess, file: self.symbol(Id::of_file(file)), line }
        };
        let references = facts.references.iter();
        let mut edges: Vec<_> = references
            .filter_map(|it| Some(edge(it.scope, it.relation, it.line, self.target(file, it)?)))
            .collect();
        for (method, scope) in facts.scopes.iter().zip(0..) {
            if method.kind != SymbolKind::Method
                || CONSTRUCTORS.contains(&facts.words.get(method.name))
            {
                continue;
            }
            let bases = Referent::BasesOf(Id { file, scope: method.parent });
            let overridden =
                Resolver::new(self.index).member(bases, facts.words.get(method.name), true);
            let overridden = overridden.and_then(|it| self.listed(it));
            edges.extend(
                overridden.map(|to| edge(scope, Relation::Overrides, method.line, (to, false))),
            );
        }
        edges.retain(|it| it.from != it.to || it.relation == Relation::Calls);
        edges.sort_unstable_by_key(|it| (it.from, it.to, it.relation, it.guess, it.line));
        // A mere use is dropped where the same two symbols have a closer link, such as a call.
        edges.dedup_by(|it, before| {
            (it.from, it.to) == (before.from, before.to)
                && (it.relation == before.relation || it.relation == Relation::Uses)
        });
        edges
    }

    /// The symbol, and whether it is a guess.
    fn target(&self, file: u32, reference: &Reference) -> Option<(u32, bool)> {
        let Unit { family, facts, .. } = *self.index.unit(file);
        let mut resolver = Resolver::new(self.index);
        let expr = facts.exprs[reference.target as usize];
        if reference.relation == Relation::Uses {
            let value = resolver.value(file, reference.target, true);
            let Referent::Scope(id) = value else { return None };
            let kind = self.index.scope(id).kind;
            // A type's own methods name it all the time, so those uses are not links.
            let mut outwards = std::iter::successors(Some(reference.scope), |&scope| {
                (scope != FILE).then(|| facts.scopes[scope as usize].parent)
            });
            let is_inside =
                outwards.any(|scope| self.symbol(Id { file, scope }) == self.symbol(id));
            let counts = (kind.is_function() || kind.is_type()) && !is_inside;
            return self.listed(value).filter(|_| counts).map(|to| (to, false));
        }
        if reference.relation != Relation::Calls {
            let value = resolver.value(file, reference.target, false);
            let inherits = reference.relation == Relation::Inherits;
            let found = self.listed(if inherits { resolver.main_export(value) } else { value });
            // What is imported may be a constant, which the map does not list. Its file will do.
            let found = found.or_else(|| match expr {
                Expr::Member { of, .. }
                    if reference.relation == Relation::Imports && !family.shares_names() =>
                {
                    self.listed(resolver.value(file, of, false))
                }
                _ => None,
            });
            return found.map(|to| (to, false));
        }
        let (kind, word) = match (resolver.callee(file, reference.target), expr) {
            (Referent::Unknown, Expr::Member { word, .. }) => (SymbolKind::Method, word),
            (Referent::Unknown, Expr::Name { word, .. }) if family == Family::Ruby => {
                (SymbolKind::Method, word)
            }
            (Referent::Unknown, Expr::Name { word, .. }) if family == Family::Shell => {
                (SymbolKind::Function, word)
            }
            (value, _) => return self.listed(value).map(|to| (to, false)),
        };
        let name = facts.words.get(word);
        let only = (*self.symbols.by_name.get(&(family, kind, name))?)?;
        (!self.common_methods.contains(&*name.to_ascii_lowercase())).then_some((only, true))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Referent<'a> {
    Unknown,
    /// Not defined in the project, so there is nothing to guess.
    Foreign,
    Scope(Id),
    Instance(Id),
    BasesOf(Id),
    /// A Python package with no `__init__.py`.
    Folder(&'a str),
}

struct LinkIndex<'a> {
    pub units: &'a [Unit<'a>],
    pub modules: Modules<'a>,
    /// For each file, what the modules that it names are.
    pub imported: Vec<Vec<Referent<'a>>>,
    /// Maps each part of a namespace or type to the part that stands for the whole.
    wholes: FxHashMap<Id, Id>,
    /// The members of each whole, with their files.
    shared: FxHashMap<(Id, &'a str), Vec<(u32, &'a Binding)>>,
}
