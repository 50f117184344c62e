//! Variables, parameters and fields: they hide other names, and tell whose method is called.

use tree_sitter::Node;

use super::definitions::innermost_declarator;
use super::{FactReader, MAX_DEPTH, NodeRole, children, field, has_token, unquoted};
use crate::map::facts::BindingOrigin::{Definition, Variable};
use crate::map::facts::{Expr, FILE, SymbolKind, UNKNOWN};
use crate::map::language::Family;

const TARGET_FIELDS: [&str; 7] =
    ["name", "pattern", "left", "declarator", "property", "alias", "parameter"];

impl<'a> FactReader<'a> {
    pub(super) fn parameters(&mut self, node: Node<'a>) {
        for parameter in children(node) {
            if self.role(parameter) != NodeRole::Parameter {
                let value = self.receiver_named(self.text(parameter));
                self.bind_pattern(parameter, value, 0, 0);
            }
        }
    }

    /// What Python's `self` and `cls` stand for.
    fn receiver_named(&mut self, name: &str) -> u32 {
        match name {
            _ if self.family != Family::Python || self.kind_here() != SymbolKind::Method => UNKNOWN,
            "self" => self.this(),
            "cls" => self.own_type(),
            _ => UNKNOWN,
        }
    }

    pub(super) fn declare(&mut self, node: Node<'a>, role: NodeRole) {
        let is_record_field = self.kind_here().is_type() && self.family != Family::C;
        if role == NodeRole::Parameter && !self.kind_here().is_function() && !is_record_field {
            return;
        }
        if role == NodeRole::Pattern && node.kind() != "range_clause" {
            self.enter_block(node);
        }
        let written = field(node, &["type"])
            .filter(|it| !matches!(self.text(*it), "var" | "auto" | "const auto"));
        let mut targets = self.targets(node);
        if targets.is_empty() {
            match (self.family, written) {
                (Family::Go, Some(embedded)) if role == NodeRole::Variable => {
                    return self.inherit(embedded, FILE);
                }
                (Family::Python, _) => targets.extend(node.named_child(0)),
                _ => {}
            }
        }
        let declared = written.map(|it| self.instance_of(it));
        for target in targets {
            let value = match (role, node.kind()) {
                (NodeRole::Variable, "as_pattern") => node.named_child(0),
                (NodeRole::Variable, _) => {
                    self.initializer(target).or(field(node, &["value", "right"]))
                }
                _ => None,
            };
            let name = innermost_declarator(target);
            if self.family == Family::C && role != NodeRole::Parameter && is_prototype(target) {
                continue;
            }
            if self.role(name) == NodeRole::Name
                && self.define_by_value(self.text(name), node, value)
            {
                continue;
            }
            let expr = declared.or_else(|| value.map(|it| self.expr(it, 0))).unwrap_or(UNKNOWN);
            let from = if role == NodeRole::Variable { node.end_byte() as u32 } else { 0 };
            let from = if node.kind() == "match_arm" { node.start_byte() as u32 } else { from };
            let from = field(node, &["body"]).map_or(from, |body| body.start_byte() as u32);
            self.bind_pattern(name, expr, from, 0);
            if role == NodeRole::Parameter && self.is_promoted(node) {
                self.bind_field(self.text(name), expr);
            }
        }
    }

    fn targets(&self, node: Node<'a>) -> Vec<Node<'a>> {
        let mut targets = Vec::new();
        let mut cursor = node.walk();
        let mut more = cursor.goto_first_child();
        while more {
            let child = cursor.node();
            if cursor.field_name().is_some_and(|name| TARGET_FIELDS.contains(&name))
                || matches!(child.kind(), "variable_declarator" | "property_element")
            {
                targets.push(child);
            }
            more = cursor.goto_next_sibling();
        }
        targets
    }

    fn initializer(&self, declarator: Node<'a>) -> Option<Node<'a>> {
        match declarator.kind() {
            "variable_declarator" if self.family == Family::CSharp => declarator.named_child(1),
            "variable_declarator" | "init_declarator" => field(declarator, &["value"]),
            _ => None,
        }
    }

    /// A constructor's parameter that also declares a field.
    fn is_promoted(&self, parameter: Node) -> bool {
        parameter.kind() == "property_promotion_parameter"
            || (self.family == Family::Script
                && (has_token(parameter, "accessibility_modifier")
                    || has_token(parameter, "readonly")))
    }

    /// Makes `name = () => …`, `name = class {…}` and `name = {…}` definitions.
    pub(super) fn define_by_value(
        &mut self,
        name: &'a str,
        node: Node,
        value: Option<Node>,
    ) -> bool {
        let Some(value) = value.filter(|_| self.family == Family::Script) else { return false };
        let kind = match self.role(value) {
            NodeRole::Closure => self.function_kind(),
            NodeRole::Type(kind) => kind,
            NodeRole::Object if field(node, &["type"]).is_none() => SymbolKind::Object,
            _ => return false,
        };
        let scope = self.define(kind, name, node, Definition);
        if value.kind() == "arrow_function" {
            self.arrows.insert(scope);
        }
        self.named = value.id();
        true
    }

    /// JavaScript's and PHP's assignments, and the pairs of an object.
    pub(super) fn assign(&mut self, node: Node<'a>) {
        let (Some(left), Some(right)) =
            (field(node, &["left", "key"]), field(node, &["right", "value"]))
        else {
            return;
        };
        let target = unquoted(self.text(left));
        let exported = target.strip_prefix("module.").unwrap_or(target).strip_prefix("exports");
        let name = match exported {
            _ if node.kind() == "pair" => Some(target),
            Some("") if self.role(right) == NodeRole::Object => return self.named = right.id(),
            Some("") => Some("default"),
            Some(rest) => rest.strip_prefix('.'),
            None => None,
        };
        if let Some(name) = name {
            if !self.define_by_value(name, node, Some(right)) {
                let value = self.expr(right, 0);
                self.bind(self.position.scope, name, value, Variable).until = 0;
            }
        } else if self.family == Family::Script
            && self.role(right) == NodeRole::Closure
            && let Some((owner, name)) = target.split_once(".prototype.").or(target.split_once('.'))
            && owner != "this"
            && !name.contains('.')
        {
            let target = self.name(owner, left);
            self.extend(target, owner, node);
            self.define_by_value(name, node, Some(right));
        } else if self.family == Family::Php || self.role(left) == NodeRole::Member {
            let value = self.expr(right, 0);
            self.bind_pattern(left, value, node.end_byte() as u32, 0);
        }
    }

    fn bind_field(&mut self, name: &'a str, value: u32) {
        let owner = self.enclosing(self.position.scope, SymbolKind::has_methods);
        if owner != FILE {
            self.bind(owner, name.trim_start_matches('$'), value, Variable).from = u32::MAX;
        }
    }

    fn bind_pattern(&mut self, pattern: Node<'a>, value: u32, from: u32, depth: u32) {
        let text = self.text(pattern);
        match (self.role(pattern), pattern.kind()) {
            _ if depth > MAX_DEPTH => {}
            (_, "instance_variable") => self.bind_field(text, value),
            (NodeRole::Name, "variable_name") if self.kind_here().is_type() => {
                self.bind_field(text, value)
            }
            (NodeRole::Name, kind) => {
                let is_variant = self.family == Family::Rust
                    && depth > 0
                    && text.starts_with(char::is_uppercase);
                if !is_variant {
                    let is_key = kind.starts_with("shorthand");
                    let value = if is_key { self.member(value, text) } else { value };
                    let until = self.position.until;
                    let binding = self.bind(self.position.scope, text, value, Variable);
                    (binding.from, binding.until) = (from, until);
                }
            }
            (NodeRole::Member, _) => {
                if let [owner, .., name] = children(pattern)[..]
                    && matches!(self.text(owner), "self" | "this" | "$this")
                {
                    self.bind_field(self.text(name), value);
                }
            }
            (_, "pair_pattern") => {
                if let [key, inner] = children(pattern)[..] {
                    let value = self.member(value, self.text(key));
                    self.bind_pattern(inner, value, from, depth + 1);
                }
            }
            (_, "assignment_pattern" | "object_assignment_pattern" | "match_pattern") => {
                if let Some(left) = pattern.named_child(0) {
                    self.bind_pattern(left, value, from, depth + 1);
                }
            }
            (_, kind)
                if kind.contains("pattern")
                    || kind.ends_with("_list")
                    || kind.ends_with("_parameter") =>
            {
                let passes = matches!(
                    kind,
                    "object_pattern"
                        | "struct_pattern"
                        | "field_pattern"
                        | "mut_pattern"
                        | "as_pattern_target"
                ) || text.starts_with("Some(")
                    || text.starts_with("Ok(");
                let passes = passes && field(pattern, &["pattern"]).is_none();
                for (index, part) in children(pattern).into_iter().enumerate() {
                    // Go's `value, err := open()`.
                    let is_first_result = kind == "expression_list" && index == 0;
                    let value = if passes || is_first_result { value } else { UNKNOWN };
                    self.bind_pattern(part, value, from, depth + 1);
                }
            }
            _ => {}
        }
    }

    pub(super) fn own_type(&mut self) -> u32 {
        let (mut scope, mut in_method) = (self.position.scope, false);
        while scope != FILE {
            let kind = self.scope(scope).kind;
            if kind.has_methods() && (kind != SymbolKind::Object || in_method) {
                return self.add(Expr::Scope(scope));
            }
            in_method = kind == SymbolKind::Method && !self.arrows.contains(&scope);
            scope = self.scope(scope).parent;
        }
        UNKNOWN
    }

    pub(super) fn this(&mut self) -> u32 {
        let own_type = self.own_type();
        self.add(Expr::InstanceOf(own_type))
    }
}

fn is_prototype(declarator: Node) -> bool {
    let inner = |node: &Node<'_>| node.named_child(0).map(|it| it.kind() == "function_declarator");
    declarator.kind() == "function_declarator" || inner(&declarator) == Some(true)
}
