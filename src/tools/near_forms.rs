//! Calls as models really write them, put into the form that a tool's schema has.

use serde_json::{Map, Number, Value};

/// Each tool, with the names that other agents have for it, folded.
const TOOL_NAMES: [(&str, &[&str]); 11] = [
    ("Agent", &["task"]),
    ("Bash", &["shell", "shellcommand", "runshellcommand", "execcommand"]),
    ("Edit", &["multiedit", "editfile", "strreplace", "replace"]),
    ("Glob", &["findfiles"]),
    ("Grep", &["grepsearch", "searchfilecontent"]),
    ("Read", &["readfile", "view"]),
    ("TaskOutput", &["bashoutput"]),
    ("TaskStop", &["killshell", "killbash"]),
    ("TodoWrite", &["writetodos"]),
    ("WebFetch", &["fetch"]),
    ("Write", &["writefile", "createfile"]),
];

/// The same for fields.
const FIELD_NAMES: [(&str, &[&str]); 15] = [
    ("file_path", &["path", "file", "filename", "absolutepath"]),
    ("notebook_path", &["filepath", "path"]),
    ("path", &["filepath", "file", "directory", "dir", "dirpath"]),
    ("old_string", &["oldstr", "oldtext", "old"]),
    ("new_string", &["newstr", "newtext", "new"]),
    ("content", &["contents", "filetext", "text"]),
    ("command", &["cmd"]),
    ("cwd", &["workdir", "directory"]),
    ("timeout", &["timeoutms"]),
    ("run_in_background", &["background"]),
    ("pattern", &["query", "regex", "glob"]),
    ("glob", &["include"]),
    ("-i", &["ignorecase", "caseinsensitive"]),
    ("head_limit", &["limit"]),
    ("offset", &["startline"]),
];

fn folded(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn stands_for(written: &str, name: &str, others: &[(&str, &[&str])]) -> bool {
    let written = folded(written);
    written == folded(name) || others.iter().any(|it| it.0 == name && it.1.contains(&&*written))
}

/// Whether a call to `written`, which is no tool's name, plainly means the tool `name`.
pub fn means_tool(written: &str, name: &str) -> bool {
    stands_for(written.trim_start_matches("functions."), name, &TOOL_NAMES)
}

/// Changes only what the schema would refuse or not know. What has no plain meaning is left for the
/// tool to refuse.
pub fn fit_input(tool: &str, input: &mut Value, schema: &Value) {
    if !input.is_object() {
        return;
    }
    // What a word means to another program's tool is not known.
    fit(input, schema, if tool.starts_with("mcp__") { &[] } else { &FIELD_NAMES });
    match (tool, input.as_object_mut()) {
        ("Read", Some(fields)) => fit_line_range(fields),
        ("Grep", Some(fields)) => _ = fit_glob_in_path(fields),
        _ => {}
    }
}

/// Other agents' tools take the last line to read, and not a count.
fn fit_line_range(fields: &mut Map<String, Value>) {
    let number = |it: &Value| it.as_u64().or_else(|| it.as_str()?.trim().parse().ok());
    let (first, last) = match fields.get("view_range").and_then(Value::as_array) {
        Some(range) => (range.first(), range.get(1)),
        None => {
            let end = fields.iter().find(|(name, _)| folded(name) == "endline");
            (fields.get("offset"), end.map(|(_, last)| last))
        }
    };
    let (first, last) = (first.and_then(number), last.and_then(number));
    let count = last.and_then(|last| last.checked_sub(first.unwrap_or(1).saturating_sub(1)));
    for (name, value) in [("offset", first), ("limit", count)] {
        if let Some(value) = value {
            fields.entry(name).or_insert(value.into());
        }
    }
}

/// A path such as `src/*.py` is a folder and a glob.
fn fit_glob_in_path(fields: &mut Map<String, Value>) -> Option<()> {
    let path = fields.get("path")?.as_str()?.to_owned();
    let names_files = path.rsplit('/').next()?.contains("*.") && !fields.contains_key("glob");
    let star = path.find('*').filter(|_| names_files)?;
    let (folder, glob) = path.split_at(path[..star].rfind('/').map_or(0, |slash| slash + 1));
    fields.extend([("path".into(), folder.into()), ("glob".into(), format!("/{glob}").into())]);
    Some(())
}

fn fit(value: &mut Value, schema: &Value, synonyms: &[(&str, &[&str])]) {
    if let Some(converted) = converted(value, schema) {
        *value = converted;
    }
    match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) => {
            items.iter_mut().for_each(|item| fit(item, &schema["items"], synonyms));
        }
        (Value::Object(fields), Some(known)) => {
            rename(fields, known, synonyms);
            let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
            fields.retain(|name, value| {
                let Some(schema) = known.get(name) else { return true };
                if name == "command" && schema["type"] == "string" {
                    join_words(value);
                }
                // Some models fill every field, and leave the unused ones empty.
                let is_unused = schema["type"].as_str().is_some_and(|kind| {
                    schema["nullable"] != true && value.is_null() || kind != "string" && value == ""
                });
                fit(value, schema, synonyms);
                !is_unused || required.iter().any(|it| it == name)
            });
        }
        _ => {}
    }
}

fn rename(fields: &mut Map<String, Value>, known: &Map<String, Value>, others: &[(&str, &[&str])]) {
    let unknown: Vec<_> = fields.keys().filter(|it| !known.contains_key(*it)).cloned().collect();
    for written in unknown {
        let mut meant = known.keys().filter(|name| stands_for(&written, name, others));
        if let (Some(name), None) = (meant.next(), meant.next())
            && !fields.contains_key(name)
            && let Some(value) = fields.shift_remove(&written)
        {
            fields.insert(name.clone(), value);
        }
    }
}

/// A command may come as the list of its arguments.
fn join_words(command: &mut Value) {
    let words = command.as_array().and_then(|it| it.iter().map(Value::as_str).collect());
    let line = words.and_then(|words: Vec<_>| match words[..] {
        [line] | ["bash" | "sh", "-c" | "-lc", line] => Some(line.to_owned()),
        _ => shlex::try_join(words).ok(),
    });
    if let Some(line) = line {
        *command = line.into();
    }
}

fn converted(value: &Value, schema: &Value) -> Option<Value> {
    let parsed = || serde_json::from_str::<Value>(value.as_str()?.trim()).ok();
    match (schema["type"].as_str()?, value) {
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("string", Value::String(word)) => {
            let choices = schema["enum"].as_array().filter(|all| !all.contains(value))?;
            choices
                .iter()
                .find(|it| it.as_str().is_some_and(|it| folded(it) == folded(word)))
                .cloned()
        }
        ("number", Value::String(_)) => parsed().filter(Value::is_number),
        ("integer", Value::String(_)) => whole(parsed()?.as_number()?),
        ("integer", Value::Number(number)) => whole(number),
        ("boolean", Value::String(_) | Value::Number(_)) => {
            match value.to_string().trim_matches(['"', ' ']).to_lowercase().as_str() {
                "true" | "yes" | "1" => Some(true.into()),
                "false" | "no" | "0" => Some(false.into()),
                _ => None,
            }
        }
        ("object", Value::String(_)) => parsed().filter(Value::is_object),
        ("array", Value::Array(_) | Value::Null) => None,
        ("array", one) => match parsed().filter(|it| it.is_array() || it.is_object()) {
            Some(Value::Array(items)) => Some(items.into()),
            // A list that is not valid JSON is not one item.
            None if one.as_str().is_some_and(|it| it.trim_start().starts_with('[')) => None,
            item => Some(vec![item.unwrap_or_else(|| one.clone())].into()),
        },
        _ => None,
    }
}

fn whole(number: &Number) -> Option<Value> {
    let exact = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 9e15);
    if number.is_f64() { exact.map(|it| (it as i64).into()) } else { Some(number.clone().into()) }
}
