//! Types, functions and namespaces.

use tree_sitter::Node;

use super::{
    FactReader, MAX_DEPTH, MAX_NESTED_SCOPES, NodeRole, children, field, has_token, line_of,
    unquoted,
};
use crate::map::facts::BindingOrigin::{Definition, Local, Variable};
use crate::map::facts::{
    BASE, BindingOrigin, CONSTRUCTORS, EXTENDS, Expr, FILE, RETURNS, Relation, SymbolKind, UNKNOWN,
};
use crate::map::language::Family;

impl<'a> FactReader<'a> {
    /// Opens a scope, and binds its name in the scope around it.
    pub(super) fn define(
        &mut self,
        kind: SymbolKind,
        name: &'a str,
        node: Node,
        origin: BindingOrigin,
    ) -> u32 {
        let outer = self.position;
        let scope = self.open(kind, name, node);
        let value = self.add(Expr::Scope(scope));
        let binding = self.bind(outer.scope, name, value, origin);
        (binding.from, binding.until) = (node.start_byte() as u32, outer.until);
        scope
    }

    pub(super) fn function_kind(&self) -> SymbolKind {
        if self.kind_here().has_methods() { SymbolKind::Method } else { SymbolKind::Function }
    }

    pub(super) fn define_type(&mut self, node: Node<'a>, kind: SymbolKind) {
        let inner = field(node, &["type", "value"]);
        let is_typedef = node.kind() == "type_definition";
        let is_mention =
            self.family == Family::C && !is_typedef && field(node, &["body"]).is_none();
        if is_mention {
            return;
        }
        let outer = self.position.scope;
        if node.id() != self.named {
            let name = field(node, &["name", "declarator"]).map(innermost_declarator);
            let mut path: Vec<_> = name.map_or("", |it| self.text(it)).split("::").collect();
            let name = path.pop().unwrap_or_default();
            if name.is_empty() {
                self.open(SymbolKind::Object, "", node);
            } else {
                self.open_namespaces(path, node);
                let is_interface = inner.is_some_and(|it| it.kind() == "interface_type");
                let kind = if is_interface { SymbolKind::Interface } else { kind };
                self.define(kind, name, node, Definition);
            }
        }
        match inner {
            Some(inner) if field(inner, &["body"]).is_some() => self.named = inner.id(),
            // An alias has the members of what it stands for. Go's `type A B` does not.
            Some(inner) if node.kind() != "type_spec" => {
                let target = self.within(outer, |reader| reader.type_expr(inner, 0));
                self.bind(self.position.scope, BASE, target, Variable);
            }
            _ => {}
        }
        for child in children(node) {
            if self.role(child) == NodeRole::Bases || child.kind() == "argument_list" {
                self.inherit_all(child, outer);
            }
        }
    }

    /// Reads something as if it stood in another scope.
    fn within(&mut self, scope: u32, read: impl FnOnce(&mut Self) -> u32) -> u32 {
        let here = std::mem::replace(&mut self.position.scope, scope);
        let expr = read(self);
        self.position.scope = here;
        expr
    }

    pub(super) fn inherit_all(&mut self, list: Node<'a>, seen_from: u32) {
        for base in children(list) {
            if self.role(base) == NodeRole::Bases {
                self.inherit_all(base, seen_from);
            } else {
                self.inherit(base, seen_from);
            }
        }
    }

    pub(super) fn inherit(&mut self, base: Node<'a>, seen_from: u32) {
        let target = self.within(seen_from, |reader| reader.type_expr(base, 0));
        if target != UNKNOWN {
            self.bind(self.position.scope, BASE, target, Variable);
            self.refer(Relation::Inherits, target, line_of(base));
        }
    }

    pub(super) fn extend(&mut self, owner: u32, name: &'a str, node: Node) {
        let scope = self.open(SymbolKind::Extension, name, node);
        self.bind(scope, EXTENDS, owner, Local);
    }

    fn extend_type(&mut self, owner: Node<'a>, node: Node) {
        let target = self.type_expr(owner, 0);
        let name = self.text(owner).split(['<', '[']).next().unwrap_or_default();
        self.extend(target, name.rsplit([' ', '*', '&', ':']).next().unwrap_or(name), node);
    }

    pub(super) fn implementation(&mut self, node: Node<'a>) {
        let (outer, Some(owner)) = (self.position.scope, field(node, &["type"])) else { return };
        self.extend_type(owner, node);
        if let Some(base) = field(node, &["trait"]) {
            self.inherit(base, outer);
        }
    }

    pub(super) fn define_function(&mut self, node: Node<'a>) {
        let Some(mut name) = field(node, &["name", "declarator"]).map(innermost_declarator) else {
            return self.closure(node);
        };
        let receiver = field(node, &["receiver"]).and_then(|list| list.named_child(0));
        if let Some(owner) = receiver.and_then(|it| field(it, &["type"])) {
            self.extend_type(owner, node);
        }
        while let (Some(owner), Some(rest)) = (field(name, &["scope"]), field(name, &["name"])) {
            self.extend_type(owner, node);
            name = rest;
        }
        let name = unquoted(self.text(name));
        let (outer, kind) = (self.position.scope, self.function_kind());
        let is_named_as_type = self.family.has_implicit_receiver()
            && self.facts.words.get(self.scope(outer).name) == name;
        let is_getter = node.id() == self.getter
            || (self.family == Family::Script
                && (has_token(node, "get") || has_token(node, "set")));
        if kind == SymbolKind::Method && (is_named_as_type || CONSTRUCTORS.contains(&name)) {
            // Whoever calls the class reaches its constructor.
            let constructor = self.next_scope();
            self.refer(Relation::Calls, constructor, line_of(node));
        }
        if is_getter || (is_named_as_type && kind == SymbolKind::Method) {
            self.open(kind, name, node);
        } else {
            let is_static = self.family == Family::C
                && kind == SymbolKind::Function
                && children(node).iter().any(|it| self.text(*it) == "static");
            self.define(kind, name, node, if is_static { Local } else { Definition });
        }
        let returned = self.signature(node);
        if is_getter {
            self.bind(outer, name, returned, Variable);
        }
    }

    pub(super) fn closure(&mut self, node: Node<'a>) {
        if node.id() != self.named {
            match field(node, &["name"]) {
                Some(name) => {
                    let outer = self.position.until;
                    self.position.until = outer.min(node.end_byte() as u32);
                    self.define(SymbolKind::Function, self.text(name), node, Local)
                }
                None => self.open(SymbolKind::Closure, "", node),
            };
        }
        if let Some(only) =
            field(node, &["parameter", "parameters"]).filter(|it| self.role(*it) == NodeRole::Name)
        {
            self.bind(self.position.scope, self.text(only), UNKNOWN, Variable);
        }
        self.signature(node);
    }

    /// Notes what the function returns.
    fn signature(&mut self, node: Node<'a>) -> u32 {
        let Some(mut written) = field(node, &["return_type", "returns", "result", "type"]) else {
            return UNKNOWN;
        };
        if written.kind() == "parameter_list" {
            written = written.named_child(0).and_then(|it| field(it, &["type"])).unwrap_or(written);
        }
        let returned = self.instance_of(written);
        self.bind(self.position.scope, RETURNS, returned, Local);
        returned
    }

    /// Where no return type is written, it is inferred from the values that are returned.
    pub(super) fn returns(&mut self, statement: Node<'a>) {
        let Some(mut value) = statement.named_child(0) else { return };
        if self.text(value).ends_with("as const") {
            value = value.named_child(0).unwrap_or(value);
        }
        let returned = match self.role(value) {
            NodeRole::Object => self.next_scope(),
            NodeRole::Name | NodeRole::This | NodeRole::Call | NodeRole::Construction => {
                self.expr(value, 0)
            }
            _ => return,
        };
        self.bind(self.position.scope, RETURNS, returned, Local);
    }

    /// The scope that is about to be opened.
    fn next_scope(&mut self) -> u32 {
        let can_nest = self.position.depth < MAX_NESTED_SCOPES;
        if can_nest { self.add(Expr::Scope(self.facts.scopes.len() as u32)) } else { UNKNOWN }
    }

    pub(super) fn decorated(&mut self, node: Node<'a>) {
        let makes_property = |it: &Node| {
            self.role(*it) == NodeRole::Decorator
                && ["property", ".setter", ".deleter"]
                    .iter()
                    .any(|end| self.text(*it).ends_with(end))
        };
        if children(node).iter().any(makes_property) {
            self.getter = field(node, &["definition"]).map_or(0, |it| it.id());
        }
    }

    pub(super) fn namespace(&mut self, node: Node<'a>) {
        let is_package = node.kind() == "package_declaration";
        let name = if is_package { children(node).pop() } else { field(node, &["name"]) };
        let Some(name) = name.map(|it| self.text(it)) else { return };
        let has_body = field(node, &["body"]).is_some();
        if self.family.shares_names() {
            if !has_body {
                (self.position.scope, self.position.depth) = (FILE, 0);
            }
            self.open_namespaces(name.split(['.', '\\', ':']).collect(), node);
        } else if has_body {
            self.define(SymbolKind::Module, name, node, Definition);
        } else {
            let module = self.module(name);
            self.bind(self.position.scope, name, module, Local);
        }
    }

    fn open_namespaces(&mut self, path: Vec<&'a str>, node: Node) {
        for name in path.into_iter().filter(|name| !name.is_empty()) {
            self.define(SymbolKind::Namespace, name, node, Definition);
        }
    }
}

/// The name inside C's `*name[3]` or `(*name)(int)`.
pub(super) fn innermost_declarator(mut node: Node) -> Node {
    for _ in 0..MAX_DEPTH {
        let inner = match node.kind() {
            "reference_declarator" | "parenthesized_declarator" => node.named_child(0),
            "variable_declarator" | "property_element" | "template_type" => {
                field(node, &["name"]).or(node.named_child(0))
            }
            _ => field(node, &["declarator"]),
        };
        let Some(inner) = inner else { break };
        node = inner;
    }
    node
}
