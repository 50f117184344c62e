//! `apply_patch`, the edit format of GPT models. A patch stands for one ordinary call for each of
//! its files, so rules, hooks, prompts and checkpoints need know nothing of it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::input::{define, object};
use crate::conversation::{ToolCall, ToolDefinition};
use crate::tools::ToolContext;
use crate::{files, text};

pub const NAME: &str = "apply_patch";
const MAX_FILES: usize = 200;

/// Whether the model, named as `provider:id`, was trained on this format.
pub fn is_native_to(model: &str) -> bool {
    let id = model.split_once(':').map_or(model, |it| it.1).to_lowercase();
    let id = id.rsplit('/').next().unwrap_or_default().trim_start_matches("openai.");
    let is_older = id.starts_with("gpt-3") || id.starts_with("gpt-4") && !id.starts_with("gpt-4.1");
    ["gpt-", "codex", "o3", "o4"].iter().any(|start| id.starts_with(start)) && !is_older
}

pub fn definition() -> ToolDefinition {
    define(
        NAME,
        "Edit files with a patch:\n*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py \
         (optional)\n@@ def enclosing():\n context\n-old\n+new\n*** Add File: c.py\n+line\n\
         *** Delete File: d.py\n*** End Patch\nGive 3 lines of context, without Read's line \
         numbers. If a hunk does not fit, no file changes.",
        object(&["input"], json!({"input": {"type": "string"}})),
    )
}

/// The patch of a command that is nothing but `apply_patch <<'EOF'` and its text, as Codex has it.
pub fn in_command(command: &str) -> Option<&str> {
    let (opening, rest) = command.trim().split_once('\n')?;
    let mark = opening.strip_prefix(NAME)?.trim_start().strip_prefix("<<")?;
    let mark = mark.trim().trim_matches(['\'', '"']);
    let (patch, last) = rest.rsplit_once('\n')?;
    (last == mark && patch.lines().all(|line| line != mark)).then_some(patch)
}

/// The call that makes a patch's change to one file.
pub struct PatchStep {
    /// As the patch writes it.
    pub file: String,
    /// An earlier step bears on one of its paths.
    pub follows_another: bool,
    pub(super) path: PathBuf,
    pub(super) kind: StepKind,
    input: Value,
}

pub(super) enum StepKind {
    Add,
    Update,
    Delete,
    Move(PathBuf),
}

impl PatchStep {
    pub fn call(&self, id: String) -> ToolCall {
        let name = match self.kind {
            StepKind::Add => "Write",
            StepKind::Update => "Edit",
            StepKind::Delete | StepKind::Move(_) => "Bash",
        };
        ToolCall { id, name: name.into(), input: self.input.clone() }
    }

    /// What to say if the call itself says nothing.
    pub fn done(&self) -> String {
        let verb = if matches!(self.kind, StepKind::Delete) { "Deleted" } else { "Moved" };
        format!("{verb} {}.", self.file)
    }

    pub fn real_paths(&self) -> Vec<PathBuf> {
        self.paths().map(files::resolve).collect()
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let target = if let StepKind::Move(target) = &self.kind { Some(&**target) } else { None };
        [&*self.path].into_iter().chain(target)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.paths().any(|a| other.paths().any(|b| a.starts_with(b) || b.starts_with(a)))
    }
}

/// Where a hunk applies: at the first match after the hunk before it and after these lines.
#[derive(Default, Serialize, Deserialize)]
pub struct HunkPlace {
    after: Vec<String>,
    at_end: bool,
}

#[derive(Default, Serialize)]
struct Hunk {
    old_string: String,
    new_string: String,
    hunk: HunkPlace,
}

pub fn steps(input: &Value, context: &ToolContext) -> Result<Vec<PatchStep>> {
    let patch = [&input["input"], &input["patch"], input].into_iter().find_map(Value::as_str);
    let patch = patch.context("give the patch as the string `input`")?;
    let lines: Vec<_> = patch.lines().collect();
    let start = lines.iter().position(|line| line.trim() == "*** Begin Patch");
    let end = lines.iter().rposition(|line| line.trim() == "*** End Patch");
    let body = start.zip(end).and_then(|(start, end)| lines.get(start + 1..end));
    let body = body.context("a patch goes between `*** Begin Patch` and `*** End Patch`")?;
    let is_header = |line: &str| line.starts_with("*** ") && line.contains(" File: ");
    let mut steps = Vec::<PatchStep>::new();
    for section in body.chunk_by(|_, next| !is_header(next)) {
        if section.iter().all(|line| line.trim().is_empty()) {
            continue;
        }
        let last = section.iter().rposition(|line| !line.is_empty()).unwrap_or(0);
        for mut step in section_steps(section[0], &section[1..=last], context)? {
            step.follows_another = steps.iter().any(|earlier| earlier.overlaps(&step));
            steps.push(step);
        }
        ensure!(steps.len() <= MAX_FILES, "a patch changes at most {MAX_FILES} files");
    }
    ensure!(!steps.is_empty(), "the patch names no file");
    Ok(steps)
}

fn section_steps(header: &str, lines: &[&str], context: &ToolContext) -> Result<Vec<PatchStep>> {
    let (verb, file) = header.split_once(" File: ").unwrap_or_default();
    // Hooks are written for absolute paths.
    let (file, path) = (file.trim(), context.path(file.trim()));
    let written = path.to_string_lossy();
    let quoted = |path: &Path| anyhow::Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned());
    let mut steps = Vec::new();
    let mut add = |kind, input| {
        let (file, path) = (file.into(), path.clone());
        steps.push(PatchStep { file, follows_another: false, path, kind, input });
    };
    match verb {
        _ if file.is_empty() => bail!("`{}` names no file", text::clip(header, 100)),
        "*** Add" => add(StepKind::Add, json!({"file_path": written, "content": added(lines)?})),
        "*** Delete" => add(StepKind::Delete, json!({"command": format!("rm {}", quoted(&path)?)})),
        "*** Update" => {
            let target = lines.first().and_then(|line| line.strip_prefix("*** Move to: "));
            let edits = hunks(&lines[usize::from(target.is_some())..])?;
            let target = target.map(|it| context.path(it.trim())).filter(|it| *it != path);
            ensure!(!edits.is_empty() || target.is_some(), "the patch changes nothing in {file}");
            if !edits.is_empty() {
                add(StepKind::Update, json!({"file_path": written, "edits": edits}));
            }
            if let Some(target) = target {
                let mut command = format!("mv {} {}", quoted(&path)?, quoted(&target)?);
                if let Some(folder) = target.parent().filter(|folder| !folder.is_dir()) {
                    command = format!("mkdir -p {} && {command}", quoted(folder)?);
                }
                add(StepKind::Move(target), json!({"command": command}));
            }
        }
        _ => bail!("`{}` is not Add, Update or Delete", text::clip(header, 100)),
    }
    Ok(steps)
}

fn added(lines: &[&str]) -> Result<String> {
    let line = |line: &&str| match line.strip_prefix('+').or(line.is_empty().then_some("")) {
        Some(text) => Ok(format!("{text}\n")),
        None => bail!("each line of a new file starts with +, unlike `{}`", text::clip(line, 100)),
    };
    lines.iter().map(line).collect()
}

fn hunks(lines: &[&str]) -> Result<Vec<Hunk>> {
    let mut hunks = vec![Hunk::default()];
    for &line in lines {
        let has_lines = |it: &Hunk| !(it.old_string.is_empty() && it.new_string.is_empty());
        if line.starts_with("@@") && hunks.last().is_some_and(has_lines) {
            hunks.push(Hunk::default());
        }
        let Some(Hunk { old_string, new_string, hunk }) = hunks.last_mut() else { break };
        // An empty line of context often loses its blank.
        let (mark, text) = line.split_at_checked(1).unwrap_or((" ", line));
        match mark {
            " " | "-" | "+" if mark != " " || line.is_empty() || line.starts_with(' ') => {
                old_string.extend([text, "\n"].into_iter().filter(|_| mark != "+"));
                new_string.extend([text, "\n"].into_iter().filter(|_| mark != "-"));
            }
            _ if line.trim() == "*** End of File" => hunk.at_end = true,
            _ if line.starts_with("\\ No newline") => {}
            _ if let Some(anchor) = line.strip_prefix("@@").map(str::trim) => {
                // The numbers of a unified diff are too often wrong to go by.
                let is_numbers = anchor.starts_with('-') && anchor.contains("@@");
                hunk.after.extend((!anchor.is_empty() && !is_numbers).then(|| anchor.into()));
            }
            _ => bail!(
                "a line of a hunk starts with a blank, - or +, unlike `{}`",
                text::clip(line, 100)
            ),
        }
    }
    hunks.retain(|it| it.old_string != it.new_string || !it.old_string.is_empty());
    Ok(hunks)
}

impl HunkPlace {
    /// Whether the hunk names no place, and its lines stand again after the offset `from`.
    pub(super) fn fits_again(&self, text: &str, from: usize, old: &str) -> bool {
        self.after.is_empty()
            && !old.is_empty()
            && matches!(self.find(text, from, old), Ok(Some(_)))
    }

    /// The whole lines of `text`, from the offset `from` on, that `old` stands for.
    pub(super) fn find(&self, text: &str, from: usize, old: &str) -> Result<Option<Range<usize>>> {
        let lines: Vec<_> = text[from..].split_inclusive('\n').collect();
        let mut first = 0;
        for (index, anchor) in self.after.iter().enumerate() {
            let start = first + usize::from(index > 0);
            let find = |is_it: &dyn Fn(&str) -> bool| {
                (start..lines.len()).find(|at| is_it(lines[*at].trim()))
            };
            let found = find(&|it| it == anchor).or_else(|| find(&|it| it.starts_with(anchor)));
            // A second hunk in one function names it again.
            let is_passed = || text[..from].lines().any(|it| it.trim().starts_with(anchor));
            first = found.or(is_passed().then_some(first)).with_context(|| {
                format!("No line starts with `{}`, which @@ names.", text::clip(anchor, 100))
            })?;
        }
        let wanted: Vec<_> = old.lines().collect();
        let offset = |line: usize| from + lines[..line].iter().map(|it| it.len()).sum::<usize>();
        if wanted.is_empty() {
            let is_anchored = !self.after.is_empty() && !self.at_end;
            let at = offset(if is_anchored { lines.len().min(first + 1) } else { lines.len() });
            return Ok(Some(at..at));
        }
        let Some(last) = lines.len().checked_sub(wanted.len()) else { return Ok(None) };
        let first = if self.at_end { last } else { first };
        let forms: [fn(&str) -> &str; 2] = [|it| it.trim_end_matches('\n'), str::trim_end];
        let start = forms.iter().find_map(|form| {
            let fits =
                |at: &usize| lines[*at..].iter().zip(&wanted).all(|(a, b)| form(a) == form(b));
            (first..=last).find(fits)
        });
        Ok(start.map(|start| offset(start)..offset(start + wanted.len())))
    }
}
