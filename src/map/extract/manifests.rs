//! The files that give the project's own packages their names.

use tree_sitter::Node;

use super::{MAX_PARSE_TIME, children, field, unquoted};
use crate::map::Language;
use crate::map::facts::FileFacts;

pub const NAMES: [&str; 5] =
    ["go.mod", "Cargo.toml", "package.json", "tsconfig.json", "jsconfig.json"];

pub fn facts(file_name: &str, source: &str) -> FileFacts {
    let aliases = match file_name {
        "go.mod" => {
            let module = source
                .lines()
                .find_map(|line| line.strip_prefix("module")?.split_whitespace().next());
            module.map(|name| vec![(unquoted(name).into(), String::new())])
        }
        "Cargo.toml" => crate_name(source).map(|name| vec![(name, "src/lib.rs".into())]),
        _ => script_aliases(source),
    };
    FileFacts { aliases: aliases.unwrap_or_default(), ..FileFacts::default() }
}

fn crate_name(source: &str) -> Option<String> {
    let manifest: toml::Table = source.parse().ok()?;
    let name = ["lib", "package"].iter().find_map(|table| manifest.get(*table)?.get("name"))?;
    Some(name.as_str()?.replace('-', "_"))
}

/// A tsconfig may hold comments and trailing commas, so it is read as JavaScript.
fn script_aliases(source: &str) -> Option<Vec<(String, String)>> {
    let source = format!("({source}\n)");
    let tree = Language::JavaScript.parse(&source, MAX_PARSE_TIME)?;
    let text = |node: Node| unquoted(source.get(node.byte_range()).unwrap_or_default());
    let get =
        |object, key: &str| pairs(object).find(|(name, _)| text(*name) == key).map(|(_, it)| it);
    let top = *children(*children(*children(tree.root_node()).first()?).first()?).first()?;
    let Some(options) = get(top, "compilerOptions") else {
        return Some(vec![(text(get(top, "name")?).into(), String::new())]);
    };
    let base = get(options, "baseUrl").map(text);
    let mut aliases = Vec::new();
    for (pattern, targets) in get(options, "paths").into_iter().flat_map(pairs) {
        let path = |target| format!("{}/{}", base.unwrap_or("."), text(target));
        aliases.extend(children(targets).into_iter().map(|it| (text(pattern).into(), path(it))));
    }
    aliases.extend(base.map(|base| ("*".into(), format!("{base}/*"))));
    Some(aliases)
}

fn pairs(object: Node) -> impl Iterator<Item = (Node, Node)> {
    children(object)
        .into_iter()
        .filter_map(|pair| field(pair, &["key"]).zip(field(pair, &["value"])))
}
