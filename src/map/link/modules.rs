//! Which file an import names.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Id, Referent, Unit};
use crate::map::language::Family;

const SCRIPT_ENDINGS: [&str; 10] =
    ["", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts"];

#[derive(Default)]
pub(super) struct Modules<'a> {
    files: FxHashMap<&'a str, u32>,
    by_file_name: FxHashMap<&'a str, Vec<(&'a str, u32)>>,
    python_folders: FxHashSet<&'a str>,
    /// The folders that hold a top-level Python package, by its name.
    python_roots: FxHashMap<&'a str, Vec<&'a str>>,
    go_packages: FxHashMap<&'a str, u32>,
    /// The paths of the project's own packages, by the name of their manifest and their own.
    packages: FxHashMap<(&'a str, &'a str), Vec<String>>,
    /// The patterns of each tsconfig with their paths, by its folder.
    mappings: FxHashMap<&'a str, Vec<(&'a str, String)>>,
}

impl<'a> Modules<'a> {
    pub fn new(units: &[Unit<'a>], manifests: &[(&'a str, &'a [(String, String)])]) -> Self {
        let mut modules = Self::default();
        for (unit, file) in units.iter().zip(0..) {
            modules.files.insert(unit.path, file);
            modules.by_file_name.entry(file_name(unit.path)).or_default().push((unit.path, file));
            match unit.family {
                Family::Python => modules.python_folders.extend(folders_above(unit.path)),
                Family::Go => drop(modules.go_packages.entry(folder(unit.path)).or_insert(file)),
                _ => {}
            }
        }
        for (path, _) in modules.by_file_name.get("__init__.py").into_iter().flatten() {
            let package = folder(path);
            if !modules.is_package(folder(package)) {
                modules.python_roots.entry(file_name(package)).or_default().push(folder(package));
            }
        }
        // Of two packages with one name, the one further down wins.
        let mut manifests = manifests.to_vec();
        manifests.sort_by_key(|(manifest, _)| std::cmp::Reverse(folder(manifest).len()));
        for (manifest, aliases) in manifests {
            let (home, kind) = (folder(manifest), file_name(manifest));
            for (name, path) in aliases {
                let path = join(home, path);
                if kind.ends_with("config.json") {
                    modules.mappings.entry(home).or_default().push((name, path));
                } else {
                    modules.packages.entry((kind, name)).or_default().push(path);
                }
            }
        }
        modules
    }

    pub fn find(&self, unit: &Unit, written: &str) -> Referent<'a> {
        let here = folder(unit.path);
        let file = match unit.family {
            Family::Python => return self.python(unit.path, written).unwrap_or(Referent::Foreign),
            Family::Script => self.script(unit.path, written),
            Family::Rust => self.rust(unit.path, written),
            Family::Go => self.in_packages("go.mod", written, |package, rest| {
                self.go_packages.get(&*join(package, rest)).copied()
            }),
            Family::Ruby => self.nearby(here, &format!("{}.rb", written.trim_end_matches(".rb"))),
            // What comes before the last variable, as in `"$(dirname "$0")/lib.sh"`, is not known.
            Family::Shell if written.contains('$') => {
                let rest = written.rsplit('$').next().and_then(|it| it.split_once('/'));
                rest.and_then(|(_, rest)| self.nearby(here, rest))
            }
            _ if written.starts_with('<') && !written.contains('/') => None,
            _ => self.nearby(here, written.trim_matches(['<', '>'])),
        };
        file.map_or(Referent::Foreign, |file| Referent::Scope(Id::of_file(file)))
    }

    fn file(&self, path: &str) -> Option<u32> {
        self.files.get(path).copied()
    }

    /// Gives `find` the path of each package whose name starts `written`, and the rest of that.
    fn in_packages(
        &self,
        manifest: &str,
        written: &str,
        find: impl Fn(&str, &str) -> Option<u32>,
    ) -> Option<u32> {
        let mut names = std::iter::once(written).chain(folders_above(written));
        names.find_map(|name| {
            let rest = written[name.len()..].trim_start_matches('/');
            self.packages.get(&(manifest, name))?.iter().find_map(|path| find(path, rest))
        })
    }

    /// Beside the importer, or else the only file whose path ends that way.
    fn nearby(&self, here: &str, path: &str) -> Option<u32> {
        self.file(&join(here, path)).or_else(|| {
            let end = format!("/{}", path.trim_start_matches("./"));
            let same_name = self.by_file_name.get(file_name(path))?;
            let mut found =
                same_name.iter().filter(|(it, _)| it.ends_with(&end) || **it == end[1..]);
            found.next().filter(|_| found.next().is_none()).map(|(_, file)| *file)
        })
    }

    fn is_package(&self, folder: &str) -> bool {
        self.file(&join(folder, "__init__.py")).is_some()
    }

    fn python(&self, importer: &str, written: &str) -> Option<Referent<'a>> {
        let dotted = written.trim_start_matches('.');
        let path = dotted.replace('.', "/");
        if let Some(up) = (written.len() - dotted.len()).checked_sub(1) {
            return self.python_in(folders_above(importer).nth(up)?, &path);
        }
        let top = dotted.split('.').next().unwrap_or_default();
        let elsewhere = self.python_roots.get(top).filter(|roots| roots.len() == 1);
        let roots = folders_above(importer).chain(["src"]).chain(elsewhere.map(|roots| roots[0]));
        roots
            .filter(|root| root.is_empty() || !self.is_package(root))
            .find_map(|root| self.python_in(root, &path))
    }

    pub fn python_in(&self, folder: &str, name: &str) -> Option<Referent<'a>> {
        let path = join(folder, name);
        let file = ["/__init__.py", ".py", "/__init__.pyi", ".pyi"]
            .iter()
            .find_map(|end| self.file(format!("{path}{end}").trim_start_matches('/')));
        let package = || self.python_folders.get(&*path).map(|it| Referent::Folder(it));
        file.map(|file| Referent::Scope(Id::of_file(file))).or_else(package)
    }

    fn script(&self, importer: &str, written: &str) -> Option<u32> {
        if written.starts_with('.') {
            return self.script_at(&join(folder(importer), written));
        }
        let nearest_first = folders_above(importer).filter_map(|it| self.mappings.get(it));
        let mapped = nearest_first.flatten().find_map(|(pattern, path)| {
            let rest = match pattern.split_once('*') {
                Some((start, end)) => written.strip_prefix(start)?.strip_suffix(end)?,
                None => (*pattern == written).then_some("")?,
            };
            self.script_at(&path.replace('*', rest))
        });
        mapped.or_else(|| {
            self.in_packages("package.json", written, |package, rest| {
                ["src", "", "lib"]
                    .iter()
                    .find_map(|it| self.script_at(&join(&join(package, it), rest)))
            })
        })
    }

    fn script_at(&self, path: &str) -> Option<u32> {
        // TypeScript imports `a.ts` as `a.js`.
        let bare = [".js", ".jsx", ".mjs", ".cjs"].iter().find_map(|end| path.strip_suffix(end));
        let index = join(path, "index");
        let with_ending =
            |stem| SCRIPT_ENDINGS.iter().find_map(|end| self.file(&format!("{stem}{end}")));
        [path].into_iter().chain(bare).chain([&*index]).find_map(with_ending)
    }

    fn rust(&self, importer: &str, written: &str) -> Option<u32> {
        let path = match written {
            "super" => self.rust_parent(importer)?,
            "crate" => std::iter::successors(Some(importer), |it| self.rust_parent(it)).last()?,
            name => {
                let folders = [importer.trim_end_matches(".rs"), folder(importer)];
                let in_folder = |it| {
                    self.file(&join(it, &format!("{name}.rs")))
                        .or_else(|| self.file(&join(it, &format!("{name}/mod.rs"))))
                };
                return folders.into_iter().find_map(in_folder);
            }
        };
        self.file(path)
    }

    fn rust_parent(&self, path: &str) -> Option<&'a str> {
        let outer = match file_name(path) {
            "lib.rs" | "main.rs" => return None,
            "mod.rs" if folder(path).is_empty() => return None,
            "mod.rs" => folder(folder(path)),
            _ => folder(path),
        };
        [
            join(outer, "mod.rs"),
            format!("{outer}.rs"),
            join(outer, "lib.rs"),
            join(outer, "main.rs"),
        ]
        .iter()
        .find_map(|it| self.files.get_key_value(it.as_str()).map(|(path, _)| *path))
        .filter(|parent| *parent != path)
    }

    pub fn rust_crate(&self, name: &str) -> Option<u32> {
        self.file(self.packages.get(&("Cargo.toml", name))?.first()?)
    }
}

pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder(path)), |it| (!it.is_empty()).then(|| folder(it)))
}

fn join(folder: &str, path: &str) -> String {
    let mut joined = String::with_capacity(folder.len() + path.len() + 1);
    joined.push_str(folder);
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && !joined.is_empty() && !joined.ends_with("..") {
            joined.truncate(self::folder(&joined).len());
        } else {
            joined.push_str(if joined.is_empty() { "" } else { "/" });
            joined.push_str(part);
        }
    }
    joined
}
