//! The rules of the source tree that the compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// A module's path below the crate, such as `["store", "lock"]`.
type Module = Vec<String>;

/// Each library module's source, without its comments.
fn sources() -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let comment = Regex::new(r"(?m)^\s*//.*").unwrap();
    let files = ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path());
    let read = |file: std::path::PathBuf| {
        let name = file.strip_prefix(&root).ok()?.to_str()?.strip_suffix(".rs")?;
        let module: Module = name.trim_end_matches("/mod").split('/').map(Into::into).collect();
        let is_outside = ["bin", "build", "internals", "lib", "main"].contains(&&*module[0]);
        let text = std::fs::read_to_string(&file).unwrap();
        (!is_outside).then(|| (module, comment.replace_all(&text, "").into_owned()))
    };
    files.filter_map(read).collect()
}

fn path_from(roots: &str) -> Regex {
    Regex::new(&format!(r"(?:^|[^:\w])((?:{roots})(?:::\w+)*)(?:::\{{([^}}]*)\}})?")).unwrap()
}

/// The paths in the source of `module`, made absolute.
fn paths_in(module: &Module, source: &str, path: &Regex) -> Vec<Module> {
    let mut found = Vec::new();
    for captures in path.captures_iter(source) {
        for item in captures.get(2).map_or("", |list| list.as_str()).split(',') {
            let item = item.split_whitespace().next().unwrap_or_default();
            let mut absolute = module.clone();
            for segment in captures[1].split("::").chain(item.split("::")) {
                match segment {
                    "crate" => absolute.clear(),
                    "super" => drop(absolute.pop()),
                    "self" | "" => {}
                    name => absolute.push(name.into()),
                }
            }
            found.push(absolute);
        }
    }
    found
}

/// For each module, the siblings that it or its children import, directly or through a re-export.
fn sibling_imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources();
    let re_export = Regex::new(r"(?m)^pub(?:\(\w+\))? use (?:self::)?([^;]*);").unwrap();
    let (any_path, own_path) = (path_from(r"\w+"), path_from("crate|super"));
    let mut defined_at = BTreeMap::new();
    for (module, source) in &sources {
        for captures in re_export.captures_iter(source) {
            for target in paths_in(module, &captures[1], &any_path) {
                defined_at.insert([module, &target[target.len() - 1..]].concat(), target);
            }
        }
    }
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, source) in &sources {
        for path in paths_in(module, source, &own_path) {
            let path = defined_at.get(&path).unwrap_or(&path);
            let fork = module.iter().zip(path).position(|(ours, theirs)| ours != theirs);
            if let Some(fork) = fork.filter(|fork| sources.contains_key(&path[..=*fork])) {
                imports.entry(module[..=fork].to_vec()).or_default().insert(path[..=fork].to_vec());
            }
        }
    }
    imports
}

#[test]
fn modules_import_only_those_listed_below_them() {
    let listed = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let order: Vec<_> = listed.captures_iter(include_str!("../src/lib.rs")).collect();
    let place = |module: &Module| order.iter().position(|line| line[1] == module[0]).unwrap();
    let imports = sibling_imports();
    assert!(imports[&vec!["cli".to_owned()]].contains(&vec!["frontend".to_owned()]));
    for (module, imported) in imports.iter().filter(|(module, _)| module.len() == 1) {
        let upwards: Vec<_> = imported.iter().filter(|it| place(it) < place(module)).collect();
        assert!(upwards.is_empty(), "{module:?} imports {upwards:?}, which lib.rs lists above it");
    }
}

#[test]
fn sibling_modules_form_no_import_circle() {
    let imports = sibling_imports();
    for start in imports.keys() {
        let (mut routes, mut seen) = (vec![vec![start]], BTreeSet::new());
        while let Some(route) = routes.pop() {
            for next in imports.get(route[route.len() - 1]).into_iter().flatten() {
                assert_ne!(next, start, "these import one another: {route:?}");
                routes.extend(seen.insert(next).then(|| [&route[..], &[next]].concat()));
            }
        }
    }
}

#[test]
fn no_two_types_share_a_name() {
    let pattern = r"(?m)^(?:\s*(?:pub\S* )?(?:struct|enum|trait)|(?:pub\S* )?type) (\w+)";
    let (definition, mut homes) = (Regex::new(pattern).unwrap(), BTreeMap::<_, Vec<_>>::new());
    for (module, source) in sources() {
        for captures in definition.captures_iter(&source) {
            homes.entry(captures[1].to_owned()).or_default().push(module.join("::"));
        }
    }
    assert_eq!(homes["SessionSpec"], ["spec"]);
    homes.retain(|_, modules| modules.len() > 1);
    assert_eq!(homes, BTreeMap::new());
}
