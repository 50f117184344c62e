//! Imports and exports, which differ most between the languages.

use tree_sitter::Node;

use super::{FactReader, MAX_DEPTH, children, field, has_token, line_of, unquoted};
use crate::map::facts::BindingOrigin::Local;
use crate::map::facts::{Expr, FILE, Relation, SymbolKind, WILDCARD};
use crate::map::language::Family;

impl<'a> FactReader<'a> {
    pub(super) fn module(&mut self, written: &'a str) -> u32 {
        let word = self.word(written);
        self.facts.modules.push(word);
        self.add(Expr::Module(self.facts.modules.len() as u32 - 1))
    }

    fn import_as(&mut self, name: &'a str, target: u32, node: Node) {
        self.bind(self.position.scope, name, target, Local).from = node.start_byte() as u32;
        self.refer(Relation::Imports, target, line_of(node));
    }

    fn text_of(&self, node: Node, name: &str) -> Option<&'a str> {
        field(node, &[name]).map(|it| unquoted(self.text(it)))
    }

    pub(super) fn import(&mut self, node: Node<'a>) {
        match self.family {
            Family::Python => self.python_import(node),
            Family::Script => self.script_import(node),
            Family::Rust => {
                if let Some(tree) = field(node, &["argument"]) {
                    self.rust_use(tree, None, 0);
                }
            }
            Family::Go => {
                let path = self.text_of(node, "path").unwrap_or_default();
                let is_version =
                    |part: &str| part.strip_prefix('v').is_some_and(|it| it.parse::<u8>().is_ok());
                let name =
                    self.text_of(node, "name").or(path.rsplit('/').find(|it| !is_version(it)));
                let module = self.module(path);
                self.import_as(name.filter(|name| *name != ".").unwrap_or(WILDCARD), module, node);
            }
            Family::Php => self.php_use(node),
            _ if node.kind() == "preproc_include" => {
                let module = self.module(self.text_of(node, "path").unwrap_or_default());
                self.refer(Relation::Imports, module, line_of(node));
            }
            _ => self.namespace_import(node),
        }
    }

    /// The module that a call such as `require("a")` or `source a.sh` loads.
    pub(super) fn loaded_module(&mut self, call: Node<'a>, function: &str) -> Option<u32> {
        let argument = match (self.family, function) {
            (Family::Script, "require" | "import")
            | (Family::Ruby, "require" | "require_relative") => {
                field(call, &["arguments"])?.named_child(0).filter(|it| it.kind() == "string")?
            }
            (Family::Shell, "source" | ".") => field(call, &["argument"])?,
            _ => return None,
        };
        let module = self.module(unquoted(self.text(argument)));
        if self.family == Family::Shell {
            self.bind(FILE, WILDCARD, module, Local);
        }
        Some(module)
    }

    fn python_import(&mut self, node: Node<'a>) {
        let from = self.text_of(node, "module_name").map(|it| self.module(it));
        if let Some(module) = from.filter(|_| has_token(node, "wildcard_import")) {
            self.import_as(WILDCARD, module, node);
        }
        for item in node.children_by_field_name("name", &mut node.walk()) {
            let name = self.text_of(item, "name").unwrap_or(self.text(item));
            let target = match from {
                Some(module) => self.member(module, name),
                None => self.module(name),
            };
            match (self.text_of(item, "alias"), name.split_once('.')) {
                (None, Some((top, _))) => {
                    let package = self.module(top);
                    self.bind(self.position.scope, top, package, Local);
                    self.refer(Relation::Imports, target, line_of(item));
                }
                (alias, _) => self.import_as(alias.unwrap_or(name), target, item),
            }
        }
    }

    fn script_import(&mut self, node: Node<'a>) {
        let clause = children(node).into_iter().find(|it| it.kind().ends_with("_clause"));
        let source =
            self.text_of(node, "source").or(clause.and_then(|it| self.text_of(it, "source")));
        let Some(module) = source.map(|it| self.module(it)) else { return };
        let Some(clause) = clause else {
            return self.refer(Relation::Imports, module, line_of(node));
        };
        for item in children(clause) {
            match (item.kind(), item.named_child(0)) {
                ("identifier", _) if clause.kind() == "import_require_clause" => {
                    self.import_as(self.text(item), module, item)
                }
                ("identifier", _) => {
                    let target = self.member(module, "default");
                    self.import_as(self.text(item), target, item);
                }
                ("namespace_import", Some(name)) => self.import_as(self.text(name), module, item),
                ("named_imports", _) => {
                    for (name, alias, item) in self.specifiers(item) {
                        let target = self.member(module, name);
                        self.import_as(alias, target, item);
                    }
                }
                _ => {}
            }
        }
    }

    fn specifiers(&self, list: Node<'a>) -> Vec<(&'a str, &'a str, Node<'a>)> {
        let read = |item| {
            let name = self.text_of(item, "name")?;
            Some((name, self.text_of(item, "alias").unwrap_or(name), item))
        };
        children(list).into_iter().filter_map(read).collect()
    }

    pub(super) fn export(&mut self, node: Node<'a>) {
        let module = self.text_of(node, "source").map(|it| self.module(it));
        let mut exports = Vec::new();
        for part in children(node) {
            match (part.kind(), module, part.named_child(0)) {
                ("export_clause", ..) => {
                    for (name, alias, item) in self.specifiers(part) {
                        match module {
                            Some(module) => exports.push((alias, self.member(module, name))),
                            None if name != alias => exports.push((alias, self.name(name, item))),
                            None => {}
                        }
                    }
                }
                ("namespace_export", Some(module), Some(name)) => {
                    exports.push((self.text(name), module))
                }
                _ => {}
            }
        }
        if let Some(module) = module {
            self.refer(Relation::Imports, module, line_of(node));
            exports.extend(has_token(node, "*").then_some((WILDCARD, module)));
        }
        let scope = self.position.scope;
        if has_token(node, "default") {
            let value = field(node, &["value"]);
            let name = field(node, &["declaration"]).and_then(|it| field(it, &["name"]));
            if !self.define_by_value("default", node, value) {
                exports.extend(name.or(value).map(|it| ("default", self.expr(it, 0))));
            }
        }
        for (name, target) in exports {
            // A re-export is visible to other files, and not to this one.
            self.bind(scope, name, target, Local).until = 0;
        }
    }

    fn rust_use(&mut self, tree: Node<'a>, prefix: Option<u32>, depth: u32) {
        match tree.kind() {
            _ if depth > MAX_DEPTH => {}
            "use_list" => {
                children(tree).into_iter().for_each(|it| self.rust_use(it, prefix, depth + 1))
            }
            "scoped_use_list" => {
                let prefix =
                    field(tree, &["path"]).map(|path| self.rust_path(path, prefix)).or(prefix);
                if let Some(list) = field(tree, &["list"]) {
                    self.rust_use(list, prefix, depth + 1);
                }
            }
            "use_wildcard" => {
                if let Some(module) =
                    tree.named_child(0).map(|path| self.rust_path(path, prefix)).or(prefix)
                {
                    self.import_as(WILDCARD, module, tree);
                }
            }
            kind => {
                let path =
                    field(tree, &["path"]).filter(|_| kind == "use_as_clause").unwrap_or(tree);
                let last = |node| self.text(node).rsplit(':').next().unwrap_or_default();
                let name = match self.text_of(tree, "alias").unwrap_or(last(path)) {
                    "self" => tree
                        .parent()
                        .and_then(|list| field(list.parent()?, &["path"]))
                        .map_or("", last),
                    name => name,
                };
                let target = self.rust_path(path, prefix);
                self.import_as(name, target, tree);
            }
        }
    }

    fn rust_path(&mut self, path: Node<'a>, prefix: Option<u32>) -> u32 {
        let mut names = self.text(path).split("::").map(str::trim).filter(|it| !it.is_empty());
        let start =
            prefix.unwrap_or_else(|| self.rust_path_start(names.next().unwrap_or_default(), path));
        self.members(start, names.filter(|name| *name != "self"))
    }

    fn php_use(&mut self, node: Node<'a>) {
        let mut start = self.add(Expr::Scope(FILE));
        for item in
            children(node).into_iter().chain(field(node, &["body"]).into_iter().flat_map(children))
        {
            match (item.kind(), item.named_child(0).map(|it| self.text(it))) {
                ("namespace_name", _) => start = self.members(start, self.text(item).split('\\')),
                ("namespace_use_clause", Some(path)) => {
                    let target = self.members(start, path.split('\\'));
                    let name = self.text_of(item, "alias").or(path.rsplit('\\').next());
                    self.import_as(name.unwrap_or(path), target, item);
                }
                _ => {}
            }
        }
    }

    /// Java's `import`, and `using` in C# and C++.
    fn namespace_import(&mut self, node: Node<'a>) {
        let Some(path) = children(node).into_iter().rfind(|it| it.kind() != "asterisk") else {
            return;
        };
        let names = self.text(path).split(['.', ':']);
        let opens_all = match self.family {
            Family::Java => has_token(node, "asterisk"),
            Family::C => has_token(node, "namespace"),
            _ => !has_token(node, "="),
        };
        let alias = self.text_of(node, "name").filter(|_| self.family == Family::CSharp);
        let name = if opens_all { Some(WILDCARD) } else { alias.or(names.clone().next_back()) };
        let top = self.add(Expr::Scope(FILE));
        let target = self.members(top, names);
        if self.kind_here() != SymbolKind::Class {
            self.import_as(name.unwrap_or_default(), target, node);
        }
    }
}
