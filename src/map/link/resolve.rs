//! What an expression refers to, going by scopes, imports, declared types and inheritance.

use super::modules::folder;
use super::{Id, LinkIndex, Referent};
use crate::map::facts::{BASE, Binding, BindingOrigin, Expr, FILE, RETURNS, SymbolKind, WILDCARD};
use crate::map::language::Family;

/// These bound the work on one reference, whatever cycles the code has.
const MAX_STEPS: u32 = 2_000;
const MAX_DEPTH: u32 = 48;
const MAX_CANDIDATES: usize = 16;

pub(super) struct Resolver<'i, 'a> {
    index: &'i LinkIndex<'a>,
    steps: u32,
    depth: u32,
    /// The bindings being followed. None of them can explain itself.
    following: Vec<&'a Binding>,
}

impl<'i, 'a> Resolver<'i, 'a> {
    pub fn new(index: &'i LinkIndex<'a>) -> Self {
        Self { index, steps: 0, depth: 0, following: Vec::new() }
    }

    fn step<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.steps >= MAX_STEPS || self.depth >= MAX_DEPTH {
            return None;
        }
        self.steps += 1;
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// `called` settles it when a function shares its name with a field or a module.
    pub fn value(&mut self, file: u32, expr: u32, called: bool) -> Referent<'a> {
        self.step(|it| Some(it.evaluate(file, expr, called))).unwrap_or(Referent::Unknown)
    }

    fn evaluate(&mut self, file: u32, expr: u32, called: bool) -> Referent<'a> {
        let index = self.index;
        let facts = index.unit(file).facts;
        match facts.exprs[expr as usize] {
            Expr::Unknown => Referent::Unknown,
            Expr::Foreign => Referent::Foreign,
            Expr::Scope(scope) => Referent::Scope(index.whole(Id { file, scope })),
            Expr::BasesOf(scope) => Referent::BasesOf(Id { file, scope }),
            Expr::Module(module) => index.imported[file as usize][module as usize],
            Expr::Name { word, scope, at } => {
                self.lookup(Id { file, scope }, facts.words.get(word), at, called)
            }
            Expr::Member { of, word } => {
                let owner = self.value(file, of, false);
                self.member(owner, facts.words.get(word), called)
                    .unwrap_or_else(|| self.missing_from(owner))
            }
            Expr::InstanceOf(of) => match self.value(file, of, false) {
                Referent::Scope(id) => Referent::Instance(id),
                Referent::Foreign => Referent::Foreign,
                _ => Referent::Unknown,
            },
            Expr::ResultOf(callee) => match self.callee(file, callee) {
                Referent::Scope(id) if index.scope(id).kind.is_type() => Referent::Instance(id),
                Referent::Scope(id) => {
                    self.choose(self.own(id, RETURNS), false).unwrap_or(Referent::Unknown)
                }
                _ => Referent::Unknown,
            },
        }
    }

    pub fn callee(&mut self, file: u32, expr: u32) -> Referent<'a> {
        match self.value(file, expr, true) {
            Referent::BasesOf(id) => self.bases(id).first().copied().unwrap_or(Referent::Foreign),
            value => self.main_export(value),
        }
    }

    /// What `module.exports = …` has made a module stand for.
    pub fn main_export(&mut self, value: Referent<'a>) -> Referent<'a> {
        match value {
            Referent::Scope(id) if id.scope == FILE => {
                self.choose(self.own(id, "default"), true).unwrap_or(Referent::Foreign)
            }
            value => value,
        }
    }

    fn own(
        &self,
        id: Id,
        name: &str,
    ) -> impl DoubleEndedIterator<Item = (u32, &'a Binding)> + use<'a> {
        self.index.unit(id.file).facts.bound(id.scope, name).iter().map(move |it| (id.file, it))
    }

    fn follow(&mut self, file: u32, binding: &'a Binding, called: bool) -> Option<Referent<'a>> {
        if self.following.iter().any(|it| std::ptr::eq(*it, binding)) {
            return None;
        }
        self.following.push(binding);
        let value = self.value(file, binding.value, called);
        self.following.pop();
        Some(value)
    }

    /// The first candidate that suits its use, or else the first that is known.
    fn choose(
        &mut self,
        candidates: impl Iterator<Item = (u32, &'a Binding)>,
        called: bool,
    ) -> Option<Referent<'a>> {
        let mut best = None;
        for (file, binding) in candidates.take(MAX_CANDIDATES) {
            let Some(value) = self.follow(file, binding, called) else { continue };
            let suits = match value {
                Referent::Scope(id) if called => {
                    let kind = self.index.scope(id).kind;
                    kind.is_function() || kind == SymbolKind::Class
                }
                Referent::Scope(id) => !self.index.scope(id).kind.is_function(),
                Referent::Instance(_) | Referent::Folder(_) => !called,
                _ => false,
            };
            if suits {
                return Some(value);
            }
            if best.is_none_or(|it| it == Referent::Unknown) {
                best = Some(value);
            }
        }
        best
    }

    fn lookup(&mut self, start: Id, name: &'a str, at: u32, called: bool) -> Referent<'a> {
        let family = self.index.unit(start.file).family;
        let (mut id, mut runs_later) = (start, false);
        loop {
            let scope = self.index.scope(id);
            let found = if !scope.kind.has_methods() {
                self.in_scope(id, name, at, called, runs_later)
            } else if family.has_implicit_receiver() {
                self.member(Referent::Instance(id), name, called)
            } else if family == Family::Python && id == start {
                self.choose(self.own(id, name).filter(|(_, it)| it.from <= at), called)
            } else {
                None
            };
            if let Some(value) = found {
                return value;
            }
            if id.scope == FILE {
                break;
            }
            runs_later |= scope.kind.is_function();
            id.scope = scope.parent;
        }
        match family {
            Family::Rust => self
                .index
                .modules
                .rust_crate(name)
                .map_or(Referent::Foreign, |it| Referent::Scope(Id::of_file(it))),
            Family::Ruby | Family::Shell if called => Referent::Unknown,
            _ => Referent::Foreign,
        }
    }

    fn in_scope(
        &mut self,
        id: Id,
        name: &'a str,
        at: u32,
        called: bool,
        runs_later: bool,
    ) -> Option<Referent<'a>> {
        let unit = self.index.unit(id.file);
        let all = unit.facts.bound(id.scope, name);
        let (before, after) = all.split_at(all.partition_point(|it| it.from <= at));
        let is_local = self.index.scope(id).kind.is_function();
        // Java's variables cannot be called, so they hide no method.
        let skips_variables = called && unit.family == Family::Java;
        let hoists = runs_later || unit.family == Family::Python && is_local;
        let later = after
            .iter()
            .take(MAX_CANDIDATES)
            .filter(|it| hoists || it.origin != BindingOrigin::Variable);
        let visible = (before.iter().rev().take(MAX_STEPS as usize).chain(later))
            .filter(|it| {
                at < it.until && !(skips_variables && it.origin == BindingOrigin::Variable)
            })
            .map(|it| (id.file, it));
        if let Some(value) =
            self.choose(visible.take(if is_local { 1 } else { MAX_CANDIDATES }), called)
        {
            return Some(value);
        }
        self.in_other_parts(id, name, called)
            .or_else(|| self.through_wildcards(id, name, called, at))
    }

    fn in_other_parts(&mut self, id: Id, name: &'a str, called: bool) -> Option<Referent<'a>> {
        let candidates = self.index.shared(id, name);
        let mut definitions = candidates
            .iter()
            .take(MAX_CANDIDATES)
            .filter(|(_, it)| it.origin == BindingOrigin::Definition);
        if definitions.next().is_some_and(|(first, _)| definitions.any(|(file, _)| file != first)) {
            // Only the build decides which of these definitions counts.
            return Some(Referent::Unknown);
        }
        self.choose(candidates.iter().copied(), called)
    }

    fn through_wildcards(
        &mut self,
        id: Id,
        name: &'a str,
        called: bool,
        at: u32,
    ) -> Option<Referent<'a>> {
        self.own(id, WILDCARD).take(MAX_STEPS as usize).filter(|(_, it)| at <= it.until).find_map(
            |(file, wildcard)| {
                let module = self.follow(file, wildcard, false)?;
                self.following.push(wildcard);
                let found = self.member(module, name, called);
                self.following.pop();
                found
            },
        )
    }

    pub fn member(
        &mut self,
        owner: Referent<'a>,
        name: &'a str,
        called: bool,
    ) -> Option<Referent<'a>> {
        self.step(|it| match owner {
            Referent::Unknown | Referent::Foreign => None,
            Referent::Folder(folder) => it.index.modules.python_in(folder, name),
            Referent::BasesOf(id) => it.inherited(id, name, called),
            Referent::Scope(id) | Referent::Instance(id) => match it.index.scope(id).kind {
                kind if kind.has_methods() => {
                    it.declared(id, name, called).or_else(|| it.inherited(id, name, called))
                }
                kind if kind.is_function() => it.in_other_parts(id, name, called),
                _ => it.exported(id, name, called),
            },
        })
    }

    fn declared(&mut self, id: Id, name: &'a str, called: bool) -> Option<Referent<'a>> {
        let whole = self.index.whole(id);
        let own = self.choose(self.own(whole, name), called);
        // A Rust field and method may share a name, and the method is in another part.
        if own.is_some() && (!called || matches!(own, Some(Referent::Scope(_)))) {
            return own;
        }
        self.in_other_parts(whole, name, called).or(own)
    }

    fn exported(&mut self, id: Id, name: &'a str, called: bool) -> Option<Referent<'a>> {
        let unit = self.index.unit(id.file);
        if unit.family.shares_names() {
            return self.in_other_parts(id, name, called);
        }
        let own = self.choose(self.own(id, name).rev(), called);
        own.or_else(|| match unit.family {
            Family::Python if unit.path.ends_with("__init__.py") => {
                self.index.modules.python_in(folder(unit.path), name)
            }
            Family::Script if name == "default" => Some(Referent::Scope(id)),
            Family::Script => {
                let main = self.main_export(Referent::Scope(id));
                self.member(main, name, called)
            }
            Family::Rust if name == "super" => Some(self.index.modules.find(unit, name)),
            _ => None,
        })
        .or_else(|| self.through_wildcards(id, name, called, 0))
    }

    fn bases(&mut self, id: Id) -> Vec<Referent<'a>> {
        let whole = self.index.whole(id);
        let mut bindings: Vec<_> = self.own(whole, BASE).take(MAX_CANDIDATES).collect();
        let elsewhere = self.index.shared(whole, BASE).iter().take(MAX_CANDIDATES);
        bindings
            .extend(elsewhere.filter(|(file, it)| Id { file: *file, scope: it.scope } != whole));
        let base = |(file, it)| self.follow(file, it, false).map(|base| self.main_export(base));
        bindings.into_iter().filter_map(base).collect()
    }

    fn inherited(&mut self, id: Id, name: &'a str, called: bool) -> Option<Referent<'a>> {
        self.bases(id).into_iter().find_map(|base| self.member(base, name, called))
    }

    /// A member that was not found is foreign, unless a subclass or a mixin may bring it.
    fn missing_from(&mut self, owner: Referent<'a>) -> Referent<'a> {
        match owner {
            Referent::Unknown => Referent::Unknown,
            Referent::Instance(id) if !self.bases(id).contains(&Referent::Foreign) => {
                Referent::Unknown
            }
            _ => Referent::Foreign,
        }
    }
}
