//! What one file says, in a form that is the same for every language and needs no other file.

use serde::{Deserialize, Serialize};

/// Names that no program can use, under which a scope keeps what else is known of it.
pub const BASE: &str = "<base>";
pub const RETURNS: &str = "<returns>";
pub const EXTENDS: &str = "<extends>";
pub const WILDCARD: &str = "<*>";

pub const CONSTRUCTORS: [&str; 4] = ["__init__", "constructor", "initialize", "__construct"];

/// The first scope of a file is the file itself.
pub const FILE: u32 = 0;
/// The first two expressions of a file.
pub const UNKNOWN: u32 = 0;
pub const FOREIGN: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SymbolKind {
    File,
    Function,
    Method,
    Class,
    Interface,
    Type,
    Module,
    Mixin,
    Namespace,
    /// Adds members to a type that is defined elsewhere, as Rust's `impl` does.
    Extension,
    Object,
    Closure,
}

impl SymbolKind {
    /// Whether the map lists it. The others are only scopes.
    pub fn is_symbol(self) -> bool {
        !matches!(self, Self::Namespace | Self::Extension | Self::Object | Self::Closure)
    }

    pub fn is_type(self) -> bool {
        matches!(self, Self::Class | Self::Interface | Self::Type | Self::Mixin)
    }

    pub fn has_methods(self) -> bool {
        self.is_type() || matches!(self, Self::Extension | Self::Object)
    }

    pub fn is_function(self) -> bool {
        matches!(self, Self::Function | Self::Method | Self::Closure)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    Inherits,
    Overrides,
    Calls,
    Imports,
    /// Names it without calling it: as a value, or as a type.
    Uses,
}

/// Many short strings in one allocation.
#[derive(Default, Serialize, Deserialize)]
pub struct StringPool {
    text: String,
    ends: Vec<u32>,
}

impl StringPool {
    pub fn add(&mut self, word: &str) -> u32 {
        self.text.push_str(word);
        self.ends.push(self.text.len() as u32);
        self.ends.len() as u32 - 1
    }

    pub fn get(&self, word: u32) -> &str {
        let end_of = |word: u32| self.ends.get(word as usize).map_or(0, |end| *end as usize);
        self.text.get(end_of(word.wrapping_sub(1))..end_of(word)).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scope {
    pub kind: SymbolKind,
    pub name: u32,
    pub parent: u32,
    pub line: u32,
    pub last_line: u32,
}

/// As much of an expression as tells what it refers to.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Expr {
    Unknown,
    /// Known to be nothing that the project defines, as a literal is.
    Foreign,
    Name {
        word: u32,
        scope: u32,
        at: u32,
    },
    Member {
        of: u32,
        word: u32,
    },
    ResultOf(u32),
    InstanceOf(u32),
    Scope(u32),
    BasesOf(u32),
    /// An index into `FileFacts::modules`.
    Module(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum BindingOrigin {
    Definition,
    Variable,
    /// An import, or a definition that is private to its file.
    Local,
}

/// Gives a name a meaning between two byte offsets.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Binding {
    pub scope: u32,
    pub name: u32,
    /// The hash of the name, since numbers are quicker to search.
    pub hash: u32,
    pub value: u32,
    pub origin: BindingOrigin,
    pub from: u32,
    pub until: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reference {
    pub relation: Relation,
    pub scope: u32,
    pub target: u32,
    pub line: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct FileFacts {
    pub words: StringPool,
    /// Empty for a manifest or a generated file. A scope comes after its parent.
    pub scopes: Vec<Scope>,
    pub exprs: Vec<Expr>,
    /// Sorted by scope, hash, name and position.
    pub bindings: Vec<Binding>,
    pub references: Vec<Reference>,
    /// The modules that the file names, as it spells them.
    pub modules: Vec<u32>,
    /// From a manifest: the name of a package, and its path from the manifest's folder.
    pub aliases: Vec<(String, String)>,
}

impl FileFacts {
    pub fn bound(&self, scope: u32, name: &str) -> &[Binding] {
        let key = (scope, hash(name));
        let mut rest =
            &self.bindings[self.bindings.partition_point(|it| (it.scope, it.hash) < key)..];
        while let Some(first) = rest.first().filter(|it| (it.scope, it.hash) == key) {
            let is_same = |it: &Binding| it.scope == scope && it.name == first.name;
            let is_alone = !rest.get(1).is_some_and(is_same);
            let same_name;
            (same_name, rest) =
                rest.split_at(if is_alone { 1 } else { rest.partition_point(is_same).max(1) });
            if self.name_of(first) == name {
                return same_name;
            }
        }
        &[]
    }

    pub fn name_of(&self, binding: &Binding) -> &str {
        self.words.get(binding.name)
    }

    /// Whether every index is in range, so that stored facts can be used without further checks.
    pub fn is_valid(&self) -> bool {
        let is_scope = |scope: u32| (scope as usize) < self.scopes.len();
        let is_expr = |expr: u32| (expr as usize) < self.exprs.len();
        self.scopes.first().is_none_or(|it| it.kind == SymbolKind::File && it.parent == FILE)
            && self.scopes.iter().zip(0..).skip(1).all(|(it, index)| it.parent < index)
            && self.bindings.iter().all(|it| is_scope(it.scope) && is_expr(it.value))
            && self.references.iter().all(|it| is_scope(it.scope) && is_expr(it.target))
            && self.exprs.iter().all(|expr| match *expr {
                Expr::Unknown | Expr::Foreign => true,
                Expr::Name { scope, .. } | Expr::Scope(scope) | Expr::BasesOf(scope) => {
                    is_scope(scope)
                }
                Expr::Member { of, .. } | Expr::ResultOf(of) | Expr::InstanceOf(of) => is_expr(of),
                Expr::Module(module) => (module as usize) < self.modules.len(),
            })
    }
}

/// FNV-1a. It is stored, so it must be the same in every build.
pub fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ byte as u32).wrapping_mul(0x0100_0193))
}
