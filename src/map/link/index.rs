//! What spans files: modules, and the types and namespaces that are defined in several parts.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::modules::{Modules, folder};
use super::resolve::Resolver;
use super::{Id, LinkIndex, Referent, Unit};
use crate::map::facts::{Binding, BindingOrigin, EXTENDS, Expr, Scope, SymbolKind};
use crate::map::language::Family;

impl<'a> LinkIndex<'a> {
    pub fn new(units: &'a [Unit<'a>], modules: Modules<'a>) -> Self {
        let find = |unit: &Unit| {
            let written = unit.facts.modules.iter().map(|word| unit.facts.words.get(*word));
            written.map(|name| modules.find(unit, name)).collect()
        };
        let imported = units.par_iter().map(find).collect();
        let (wholes, shared) = Default::default();
        let mut index = Self { units, modules, imported, wholes, shared };
        let same_name = index.same_name();
        index.merge(same_name);
        let extensions = index.extensions();
        index.merge(extensions);
        index
    }

    pub fn unit(&self, file: u32) -> &'a Unit<'a> {
        &self.units[file as usize]
    }

    pub fn scope(&self, id: Id) -> &'a Scope {
        &self.unit(id.file).facts.scopes[id.scope as usize]
    }

    pub fn whole(&self, part: Id) -> Id {
        self.wholes.get(&part).copied().unwrap_or(part)
    }

    pub fn shared(&self, part: Id, name: &'a str) -> &[(u32, &'a Binding)] {
        self.shared.get(&(self.whole(part), name)).map_or(&[], Vec::as_slice)
    }

    /// Pairs each namespace, package or type with the first of the same full name.
    fn same_name(&self) -> Vec<(Id, Id)> {
        let mut groups: Vec<Vec<Id>> = Vec::new();
        let mut numbers = FxHashMap::default();
        for (unit, file) in self.units.iter().zip(0..).filter(|(it, _)| it.family.shares_names()) {
            let mut group_of: Vec<Option<usize>> = Vec::new();
            for (scope, index) in unit.facts.scopes.iter().zip(0..) {
                let key = match (scope.kind, group_of.get(scope.parent as usize)) {
                    (SymbolKind::File, _) if unit.family == Family::Go => {
                        Some((None, folder(unit.path)))
                    }
                    (SymbolKind::File, _) => Some((None, "")),
                    (kind, Some(&Some(outer)))
                        if kind.is_type() || kind == SymbolKind::Namespace =>
                    {
                        Some((Some(outer), unit.facts.words.get(scope.name)))
                    }
                    _ => None,
                };
                let group =
                    key.map(|key| *numbers.entry((unit.family, key)).or_insert(groups.len()));
                if let Some(group) = group {
                    groups.resize(groups.len().max(group + 1), Vec::new());
                    groups[group].push(Id { file, scope: index });
                }
                group_of.push(group);
            }
        }
        let pairs = groups.iter().flat_map(|parts| {
            let whole =
                *parts.iter().find(|it| self.scope(**it).kind.is_type()).unwrap_or(&parts[0]);
            parts.iter().map(move |part| (*part, whole))
        });
        pairs.collect()
    }

    fn extensions(&self) -> Vec<(Id, Id)> {
        let mut pairs = Vec::new();
        for (unit, file) in self.units.iter().zip(0..) {
            for (_, scope) in
                unit.facts.scopes.iter().zip(0..).filter(|(it, _)| it.kind == SymbolKind::Extension)
            {
                if let [binding] = unit.facts.bound(scope, EXTENDS)
                    && let Referent::Scope(whole) =
                        Resolver::new(self).value(file, binding.value, false)
                {
                    pairs.push((Id { file, scope }, whole));
                }
            }
        }
        pairs
    }

    fn merge(&mut self, pairs: Vec<(Id, Id)>) {
        self.wholes.extend(pairs.iter().copied());
        for (part, whole) in pairs {
            let facts = self.unit(part.file).facts;
            let start = facts.bindings.partition_point(|it| it.scope < part.scope);
            for binding in facts.bindings[start..].iter().take_while(|it| it.scope == part.scope) {
                let is_repeat = matches!(facts.exprs[binding.value as usize], Expr::Scope(scope)
                    if self.whole(Id { scope, ..part }) != Id { scope, ..part });
                if binding.origin != BindingOrigin::Local && !is_repeat {
                    let key = (whole, facts.name_of(binding));
                    self.shared.entry(key).or_default().push((part.file, binding));
                }
            }
        }
    }
}
