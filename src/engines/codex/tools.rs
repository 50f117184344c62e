//! Codex's tool calls as clyde's, and back.

use serde_json::{Value, json};

use crate::conversation::{ToolCall, ToolResult};
use crate::engines::foreign_calls::result_of;
use crate::spec::tree;

pub const PATCH: &str = "apply_patch";

/// A patch becomes a call for each of its changes. The first keeps the id.
pub fn from_codex(call: ToolCall) -> Vec<ToolCall> {
    let field = |name: &str| call.input[name].as_str();
    let mut parts = match call.name.as_str() {
        PATCH => changes(field("command").or(field("input")).unwrap_or_default()),
        "exec_command" | "shell_command" | "shell" => {
            let command =
                field("cmd").map_or_else(|| command_line(&call.input["command"]), Into::into);
            let mut input = json!({"command": command});
            field("workdir").into_iter().for_each(|folder| input["cwd"] = folder.into());
            vec![("Bash", input)]
        }
        "view_image" => vec![("Read", json!({"file_path": field("path")}))],
        _ => Vec::new(),
    };
    if parts.is_empty() {
        return vec![call];
    }
    let part = |(number, (name, input)): (usize, (&str, Value))| {
        let id = if number == 0 { call.id.clone() } else { format!("{}_{number}", call.id) };
        ToolCall { id, name: name.into(), input }
    };
    parts.drain(..).enumerate().map(part).collect()
}

/// Codex puts lines of its own before a command's output. Only a failure, or that the command still
/// runs, is worth telling another agent.
pub fn result_from_codex(call: &ToolCall, text: &str, is_error: bool) -> ToolResult {
    let has_header =
        ["Chunk ID: ", "Wall time: ", "Exit code: "].iter().any(|it| text.starts_with(it));
    let parts = text.split_once("\nOutput:").filter(|_| has_header);
    let Some((header, output)) = parts else { return result_of(&call.id, text, is_error) };
    let code = header.lines().find_map(|line| {
        line.strip_prefix("Process exited with code ").or(line.strip_prefix("Exit code: "))
    });
    let failure = code.filter(|code| *code != "0").map(|code| format!("Exit code {code}"));
    let running = header.lines().find(|line| line.starts_with("Process running"));
    // A patch that is given as a command has a second header.
    let inner = result_from_codex(call, output.strip_prefix('\n').unwrap_or(output), is_error);
    let output = Some(inner.text.as_str()).filter(|it| !it.is_empty());
    let lines = Vec::from_iter(failure.as_deref().or(running).into_iter().chain(output));
    result_of(&call.id, &lines.join("\n"), inner.is_error || failure.is_some())
}

/// Codex gives a command as text, or as the arguments of a shell.
pub fn command_line(command: &Value) -> String {
    match Vec::from_iter(tree::one_or_many(command).iter().filter_map(Value::as_str))[..] {
        [line] | [_, "-c" | "-lc", line] => line.into(),
        ref words => shlex::try_join(words.iter().copied()).unwrap_or_default(),
    }
}

/// Every file that the patch names is in one of them, since the rules go by these.
fn changes(patch: &str) -> Vec<(&'static str, Value)> {
    let (mut parts, mut file) = (Vec::<(&str, Value)>::new(), "");
    let edit =
        |file: &str| ("Edit", json!({"file_path": file, "old_string": "", "new_string": ""}));
    let append = |input: &mut Value, key: &str, line: &str| {
        if let Some(Value::String(text)) = input.get_mut(key) {
            text.extend([line, "\n"]);
        }
    };
    for line in patch.lines() {
        let header =
            line.trim().strip_prefix("*** ").map(|it| it.split_once(':').unwrap_or((it, "")));
        match (header.map(|(verb, path)| (verb, path.trim())), parts.last_mut()) {
            (Some(("Add File", path)), _) => {
                parts.push(("Write", json!({"file_path": path, "content": ""})))
            }
            (Some(("Update File", path)), _) => {
                file = path;
                parts.push(edit(path));
            }
            (Some(("Delete File", path)), _) => {
                parts.push(("Edit", json!({"file_path": path, "delete": true})))
            }
            (Some(("Move to", path)), _) => {
                parts.insert(
                    parts.len().saturating_sub(1),
                    ("Write", json!({"file_path": path, "moved_from": file})),
                );
            }
            (Some(_), _) | (None, None) => {}
            (None, Some((_, input))) if line.starts_with("@@") => {
                if input["old_string"] != "" || input["new_string"] != "" {
                    parts.push(edit(file));
                }
            }
            (None, Some((_, input))) => {
                let (mark, rest) = line.split_at_checked(1).unwrap_or((" ", ""));
                let keys: &[&str] = match mark {
                    "+" => &["content", "new_string"],
                    "-" => &["old_string"],
                    _ => &["old_string", "new_string"],
                };
                keys.iter().for_each(|key| append(input, key, rest));
            }
        }
    }
    parts
}

/// The name, and either the arguments or the text of a patch. A tool that Codex has no match for
/// keeps its own.
pub fn to_codex(name: &str, input: &Value) -> (String, Value) {
    let field = |name: &str| input[name].as_str();
    let (path, or_here) = (field("file_path").unwrap_or_default(), field("path").unwrap_or("."));
    let marked = |mark: char, key: &str| {
        String::from_iter(
            field(key).unwrap_or_default().lines().map(|line| format!("{mark}{line}\n")),
        )
    };
    let patch =
        |body: String| (PATCH.into(), format!("*** Begin Patch\n*** {body}*** End Patch").into());
    let shell = |command: String| ("exec_command".into(), json!({"cmd": command}));
    let run = |words: &[&str]| shell(shlex::try_join(words.iter().copied()).unwrap_or_default());
    match (name, field("pattern")) {
        ("Bash", _) => shell(field("command").unwrap_or_default().into()),
        ("Read", _) => run(&["cat", "-n", path]),
        ("Grep", Some(pattern)) => run(&["rg", "-n", pattern, or_here]),
        ("Glob", Some(pattern)) => run(&["rg", "--files", "-g", pattern, or_here]),
        ("Write", _) if let Some(from) = field("moved_from") => run(&["mv", from, path]),
        ("Write", _) => patch(format!("Add File: {path}\n{}", marked('+', "content"))),
        ("Edit", _) if input["delete"] == true => patch(format!("Delete File: {path}\n")),
        ("Edit", _) if field("old_string").is_some() => patch(format!(
            "Update File: {path}\n@@\n{}{}",
            marked('-', "old_string"),
            marked('+', "new_string")
        )),
        _ => (name.into(), input.clone()),
    }
}
