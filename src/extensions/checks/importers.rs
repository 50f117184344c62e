//! The imports that a move or a removal of Python modules leaves with nothing to import.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tree_sitter::Node;

use super::problems::NewProblem;
use crate::config::Paths;
use crate::map::Language;
use crate::workspace::read_plain_file;

const MAX_BYTES: u64 = 2 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);
const PACKAGE_FILE: &str = "__init__.py";

struct GoneModule<'a> {
    /// Its file, or the folder that is gone with it.
    file: &'a Path,
    /// The file without `.py`, or a package's folder.
    path: PathBuf,
    /// The folder in which its outermost package stood.
    top: &'a Path,
}

/// Finds the imports of the `gone` files among the project's Python files.
pub fn broken(gone: &[PathBuf], paths: &Paths) -> Vec<NewProblem> {
    let walk = ignore::WalkBuilder::new(&paths.project.root).build().flatten();
    let mut files =
        Vec::from_iter(walk.map(ignore::DirEntry::into_path).filter(|it| is_python(it)));
    files.sort();
    let modules = Vec::from_iter(gone.iter().filter_map(|file| GoneModule::of(file, &files)));
    let mut found = Vec::new();
    for file in files.iter().filter(|_| !modules.is_empty()) {
        let bytes = read_plain_file(file, MAX_BYTES).unwrap_or_default();
        let source = String::from_utf8_lossy(&bytes);
        let is_named = |module: &GoneModule<'_>| {
            module.path.file_name().is_some_and(|name| source.contains(&*name.to_string_lossy()))
        };
        if !modules.iter().any(is_named) {
            continue;
        }
        for (line, names) in imports(&source) {
            let is_meant = |it: &&GoneModule<'_>| names.iter().any(|name| it.is_meant(name, file));
            found.extend(modules.iter().find(is_meant).map(|module| NewProblem {
                file: file.clone(),
                line,
                message: format!("imports {}, which is gone", paths.shown(module.file)),
                may_be_old: false,
            }));
        }
    }
    found
}

pub fn is_python(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "py")
}

fn module_path(file: &Path) -> PathBuf {
    file.parent()
        .filter(|_| file.ends_with(PACKAGE_FILE))
        .map_or(file.with_extension(""), Into::into)
}

impl<'a> GoneModule<'a> {
    /// `None` if one of the `files` that are left can be imported by its name.
    fn of(file: &'a Path, files: &[PathBuf]) -> Option<Self> {
        // Of a folder that is moved, only one file is among the changes.
        let file = file.ancestors().take_while(|it| !it.exists()).last()?;
        let top = file.ancestors().skip(1).find(|folder| !folder.join(PACKAGE_FILE).exists())?;
        let path = module_path(file);
        let name = path.strip_prefix(top).ok()?;
        let stands_in = |it: &PathBuf| it.starts_with(&path) || module_path(it).ends_with(name);
        (!files.iter().any(stands_in)).then_some(Self { file, path, top })
    }

    /// Whether the dotted `name` means this module, in the `importer`.
    fn is_meant(&self, name: &str, importer: &Path) -> bool {
        let parts = name.trim_start_matches('.');
        let parts_as_path = PathBuf::from(parts.replace('.', "/"));
        let is_meant_from = |folder: &Path| folder.join(&parts_as_path).starts_with(&self.path);
        match name.len() - parts.len() {
            // An outermost name may be that of an installed package, unless the importer is close by.
            0 if is_meant_from(self.top) => {
                self.path.parent() != Some(self.top)
                    || self.top.ends_with("src")
                    || importer.starts_with(self.top)
            }
            // A package needs no `__init__.py`.
            0 => parts.contains('.') && self.path.ends_with(&parts_as_path),
            dots => importer.ancestors().nth(dots).is_some_and(is_meant_from),
        }
    }
}

/// The line of each import, and the dotted names of all that it may import as a module.
fn imports(source: &str) -> Vec<(usize, Vec<String>)> {
    let Some(tree) = Language::Python.parse(source, TIMEOUT) else { return Vec::new() };
    let text = |node: Node<'_>| {
        source[node.child_by_field_name("name").unwrap_or(node).byte_range()].to_owned()
    };
    let (mut pending, mut found) = (vec![tree.root_node()], Vec::new());
    while let Some(node) = pending.pop() {
        if !["import_statement", "import_from_statement"].contains(&node.kind()) {
            pending.extend(node.named_children(&mut node.walk()));
            continue;
        }
        let mut names =
            Vec::from_iter(node.children_by_field_name("name", &mut node.walk()).map(text));
        if let Some(module) = node.child_by_field_name("module_name").map(text) {
            let dot = if module.ends_with('.') { "" } else { "." };
            names.iter_mut().for_each(|name| *name = format!("{module}{dot}{name}"));
            names.push(module);
        }
        found.push((node.start_position().row + 1, names));
    }
    found.sort();
    found
}
