//! Rewriting a tool's schema into one that every provider accepts. A rewrite only ever loosens it:
//! the server checks the arguments itself.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::spec::tree;

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// This limit also ends a schema that refers to itself.
const MAX_DEPTH: usize = 12;
/// References can multiply a small schema without bound.
const MAX_NODES: usize = 2_000;
const MAX_BYTES: usize = 256 << 10;

/// A schema with an object at its root, no references, and only standard keywords.
pub fn portable(schema: &Value) -> Value {
    let mut rewriter = Rewriter { root: schema, nodes: 0, bytes: 0, followed: Vec::new() };
    let mut root = rewriter.rewrite(schema, 0);
    let (mut properties, mut required) = (Map::new(), Vec::new());
    let has_branches = COMBINATORS.iter().any(|key| root.contains_key(*key));
    gather(&Value::Object(root.clone()), true, &mut properties, &mut required);
    for choices in properties.values_mut() {
        *choices = match tree::items(choices) {
            [only] => only.clone(),
            several => json!({"anyOf": several}),
        };
    }

    // Anthropic refuses other names at the top level, so those are described in words.
    let (properties, odd): (Map<_, _>, Map<_, _>) =
        properties.into_iter().partition(|(name, _)| is_plain_name(name));
    let mut named = HashSet::new();
    required.retain(|name| {
        name.as_str().is_some_and(|it| properties.contains_key(it) && named.insert(it.to_owned()))
    });
    let is_closed = !has_branches && odd.is_empty();
    root.retain(|key, _| key == "description" || (key == "additionalProperties" && is_closed));
    if !odd.is_empty() {
        root.insert("description".into(), format!("Also takes: {}", json!(odd)).into());
    }
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    root.into()
}

/// Flattens combinators, which providers refuse at the root. Each property gets the list of its
/// different schemas.
fn gather(
    schema: &Value,
    always: bool,
    properties: &mut Map<String, Value>,
    required: &mut Vec<Value>,
) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Value::Array(choices) = properties.entry(name).or_insert_with(|| json!([]))
            && !choices.contains(property)
        {
            choices.push(property.clone());
        }
    }
    if always {
        required.extend_from_slice(tree::items(&schema["required"]));
    }
    for key in COMBINATORS {
        for branch in tree::items(&schema[key]) {
            gather(branch, always && key == "allOf", properties, required);
        }
    }
}

fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

struct Rewriter<'a> {
    root: &'a Value,
    nodes: usize,
    bytes: usize,
    followed: Vec<&'a str>,
}

impl<'a> Rewriter<'a> {
    fn rewrite(&mut self, schema: &'a Value, depth: usize) -> Map<String, Value> {
        self.nodes += 1;
        let is_within = depth < MAX_DEPTH && self.nodes < MAX_NODES && self.bytes <= MAX_BYTES;
        let Some(keywords) = schema.as_object().filter(|_| is_within) else { return Map::new() };
        let mut new = self.referred_to(schema, depth).unwrap_or_default();
        for (key, value) in keywords {
            if let Some(value) = self.keyword(key, value, depth + 1) {
                new.insert(if key == "oneOf" { "anyOf".into() } else { key.clone() }, value);
            }
        }
        let is_array =
            |kind: &Value| kind == "array" || tree::items(kind).contains(&json!("array"));
        if new.get("type").is_some_and(is_array) {
            new.entry("items").or_insert_with(|| json!({}));
        }
        if schema["nullable"] == true
            && let Some(kind) =
                new.get_mut("type").filter(|kind| kind.is_string() && **kind != "null")
        {
            *kind = json!([kind.take(), "null"]);
        }
        new
    }

    fn referred_to(&mut self, schema: &'a Value, depth: usize) -> Option<Map<String, Value>> {
        let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
        let target = self.root.pointer(pointer).filter(|_| !self.followed.contains(&pointer))?;
        self.followed.push(pointer);
        let rewritten = self.rewrite(target, depth + 1);
        self.followed.pop();
        Some(rewritten)
    }

    /// The keyword's new value, or `None` to leave it out.
    fn keyword(&mut self, key: &str, value: &'a Value, depth: usize) -> Option<Value> {
        let is_type = |kind: &Value| TYPES.iter().any(|known| kind == known);
        let is_valid = match (key, value) {
            ("properties", Value::Object(properties)) => {
                let each = |(name, it): (&String, &'a Value)| {
                    self.bytes += name.len();
                    (name.clone(), self.rewrite(it, depth).into())
                };
                return Some(Value::Object(properties.iter().map(each).collect()));
            }
            ("items" | "additionalProperties", Value::Object(_)) => {
                return Some(self.rewrite(value, depth).into());
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) if !branches.is_empty() => {
                return Some(branches.iter().map(|branch| self.rewrite(branch, depth)).collect());
            }
            ("items", Value::Array(branches)) => {
                let any = self.keyword("anyOf", value, depth).filter(|_| !branches.is_empty())?;
                return Some(json!({"anyOf": any}));
            }
            ("type", Value::Array(kinds)) => is_set(kinds) && kinds.iter().all(is_type),
            ("type", kind) => is_type(kind),
            ("required", Value::Array(names)) => {
                is_set(names) && names.iter().all(Value::is_string)
            }
            ("enum", Value::Array(values)) => !values.is_empty(),
            ("description" | "format" | "pattern", Value::String(_))
            | ("additionalProperties" | "uniqueItems", Value::Bool(_))
            | ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(_))
            | ("const" | "default", _) => true,
            ("minLength" | "maxLength" | "minItems" | "maxItems", count) => count.is_u64(),
            _ => false,
        };
        (is_valid && self.fits(|| value.to_string().len())).then(|| value.clone())
    }

    fn fits(&mut self, bytes: impl FnOnce() -> usize) -> bool {
        if self.bytes <= MAX_BYTES {
            self.bytes += bytes();
        }
        self.bytes <= MAX_BYTES
    }
}

fn is_set(items: &[Value]) -> bool {
    let distinct: HashSet<_> = items.iter().map(Value::as_str).collect();
    !items.is_empty() && distinct.len() == items.len()
}
