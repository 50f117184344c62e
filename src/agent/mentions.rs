//! `@path` in a message attaches that file, or that folder's listing.

use std::collections::HashSet;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::gate::{Gate, ParkPermission};
use crate::conversation::{Context, ToolCall, ToolResult};
use crate::protocol::CallOrigin;
use crate::spec::HookPoint;
use crate::text::one_line;

const MAX_ATTACHED: usize = 100;

impl Agent<'_> {
    pub(super) async fn attach_mentions(&mut self, text: &str, cancel: &CancellationToken) {
        let missing = self.attach_files(text, cancel).await;
        if !missing.is_empty() {
            let named = one_line(&missing.join(", @"), 300);
            self.config.warn(format!("not attached, because there is no such file: @{named}"));
        }
    }

    /// Returns the mentions that look like paths, and lead nowhere.
    async fn attach_files<'t>(
        &mut self,
        text: &'t str,
        cancel: &CancellationToken,
    ) -> Vec<&'t str> {
        let context = self.config.context.clone();
        let (mut attached, mut missing) = (Vec::<&str>::new(), Vec::new());
        let mut seen = HashSet::new();
        for mention in mentions(text).filter(|mention| seen.insert(*mention)) {
            let spellings =
                [mention, mention.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])];
            let exists = |path: &str| !path.is_empty() && context.path(path).exists();
            let read = |written| match exists(written) {
                true => Some((written, written, None)),
                false => with_lines(written)
                    .filter(|(path, _)| exists(path))
                    .map(|(path, lines)| (written, path, Some(lines))),
            };
            let Some((written, path, lines)) = spellings.into_iter().find_map(read) else {
                let path = with_lines(spellings[1]).map_or(spellings[1], |(path, _)| path);
                let is_in_folder = path.rsplit_once('/').is_some_and(|it| exists(it.0));
                missing.extend((is_in_folder || has_extension(path)).then_some(path));
                continue;
            };
            if attached.contains(&written) {
                continue;
            }
            if attached.len() == MAX_ATTACHED {
                let notice = format!(
                    "a message attaches at most {MAX_ATTACHED} files, so @{written} and those after \
                     it are only named; the model can read them"
                );
                self.config.warn(notice);
                break;
            }
            attached.push(written);
            let (tool, input) = match lines {
                _ if context.path(path).is_dir() => {
                    ("Glob", json!({"pattern": "**/*", "path": path}))
                }
                Some([first, last]) => {
                    let limit = first.abs_diff(last) + 1;
                    ("Read", json!({"file_path": path, "offset": first.min(last), "limit": limit}))
                }
                None => ("Read", json!({"file_path": path})),
            };
            let result = self.call(tool, input, cancel).await;
            // A front end with somebody at it shows the call itself.
            if result.is_error && !self.config.session.control.attended {
                let why = one_line(&result.text, 300);
                self.config.warn(format!("@{written} is not attached: {why}"));
            }
            self.conversation.attach(&format!("file {written}"), result);
        }
        missing
    }

    /// Attaches the files that newly loaded skills name, and the output of their `!` commands.
    pub(super) async fn attach_for_skills(&mut self, cancel: &CancellationToken) {
        for skill in self.config.skills.take_attachments() {
            // A skill may name files that a project need not have.
            self.attach_files(&skill.body, cancel).await;
            // Making this folder would need a yes, as it may hold settings. Skills keep state in it.
            let folder = self.config.context.paths.cwd.join(".claude");
            let is_made = !skill.commands.is_empty() && std::fs::create_dir(&folder).is_ok();
            for command in &skill.commands {
                let (messages, input) =
                    (&self.conversation.window().messages, json!({"command": command}));
                let is_typed = messages.last().is_some_and(|it| it.typed.is_some());
                let fields = || {
                    json!({
                        "tool_name": "Bash",
                        "tool_input": input,
                        "tool_use_id": uuid::Uuid::new_v4(),
                        "command_name": skill.name,
                        "command_source": skill.source,
                        "invoked_by": if is_typed { "user" } else { "claude" },
                    })
                };
                let hooking =
                    self.config.hook_at(HookPoint::PreSkillShellCommand, None, messages, fields);
                let Some(hooked) = cancel.run_until_cancelled(hooking).await else { break };
                let topic = format!("output of {}", one_line(command, 200));
                if let Some(why) = hooked.block.or(hooked.halt) {
                    self.conversation
                        .queue_context([Context::new(topic, format!("A hook blocked it: {why}"))]);
                } else {
                    let result = self.call("Bash", input, cancel).await;
                    self.conversation.attach(&topic, result);
                }
            }
            if is_made {
                // This fails, as it should, if the folder is now in use.
                let _ = std::fs::remove_dir(&folder);
            }
        }
    }

    /// Calls a tool for the user. The call goes through the gate like any other, since the text
    /// that led to it may have been piped in from anywhere.
    pub async fn call(&self, tool: &str, input: Value, cancel: &CancellationToken) -> ToolResult {
        let messages = &self.conversation.window().messages;
        let gate = Gate {
            config: &self.config,
            model: self.models.current(),
            messages,
            seen: messages,
            cancel,
            parking: ParkPermission::Never,
            changed: <_>::default(),
            checks_now: true,
        };
        let id = format!("attached_{}", uuid::Uuid::new_v4().simple());
        gate.pass(&ToolCall { id, name: tool.into(), input }, CallOrigin::User).await.result
    }
}

/// Tells `@notes.txt` from a person such as `@ada`, and from a decorator such as `@app.route`.
fn has_extension(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| {
        extension.len() <= 4
            && extension.starts_with(|c: char| c.is_ascii_lowercase())
            && extension.chars().all(|c| c.is_ascii_alphanumeric())
    })
}

/// The path and the first and last line of `a.py:10-20`, `a.py#L10-L20` or `a.py:10`.
fn with_lines(mention: &str) -> Option<(&str, [u64; 2])> {
    let (path, lines) = mention.rsplit_once([':', '#'])?;
    let number =
        |text: &str| text.trim_start_matches(['L', 'l']).parse::<u32>().ok().map(u64::from);
    let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
    Some((path, [number(first)?, number(last)?]))
}

/// What follows each `@` that starts a word: up to a space, or between double quotes.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    const MAX_PATH_BYTES: usize = 4_096;
    let starts_word =
        |at: &usize| text[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(');
    text.match_indices('@').map(|(at, _)| at).filter(starts_word).filter_map(|at| {
        let rest = &text[at + 1..text.floor_char_boundary(at + MAX_PATH_BYTES)];
        match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').map(|(path, _)| path),
            None => rest.split(char::is_whitespace).next(),
        }
    })
}
