//! Vim's normal and visual modes for the prompt. In insert mode the usual keys work.

mod motions;
mod visual;

use std::ops::Range;

use crossterm::event::KeyCode::{Backspace, Down, End, Esc, Home, Left, Right, Up};

use self::motions::{DraftText, MotionReach, NoCommand};
use self::visual::VisualRange;
use super::editor::LineEditor;
use super::keys::KeyPress::{self, Alt, Bare, Char, Ctrl};

const MAX_COUNT: usize = 999;
const MAX_PUT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Vim {
    pub is_normal: bool,
    selection: Option<VisualRange>,
    /// The keys of a command that is not complete.
    pending: String,
    /// What was last cut or copied, and whether that is whole lines.
    register: (String, bool),
    last_find: String,
    /// For `.`: the last command that changed the text, and what was typed after it.
    last_change: (String, Vec<KeyPress>),
    is_recording: bool,
    undo: Vec<(String, usize)>,
    redo: Vec<(String, usize)>,
}

impl Vim {
    /// Goes back to insert mode with nothing to undo, as a new draft begins.
    pub fn reset(&mut self) {
        (self.is_normal, self.is_recording, self.pending, self.undo) = Default::default();
        (self.selection, self.redo) = Default::default();
    }

    pub fn mode(&self) -> &'static str {
        match self.selection {
            Some(VisualRange { is_lines: true, .. }) => "VISUAL LINE",
            Some(_) => "VISUAL",
            None if self.is_normal => "NORMAL",
            None => "INSERT",
        }
    }

    /// Returns a key that is left for the prompt to act on.
    pub fn press(&mut self, key: &KeyPress, editor: &mut LineEditor) -> Option<KeyPress> {
        match (key, self.is_normal) {
            // A key that comes right after Esc is read as Alt and that key.
            (Alt(c), _) => {
                self.leave_insert(editor);
                return self.press(&Char(*c), editor);
            }
            (Bare(Esc), false) if !editor.text().is_empty() => self.leave_insert(editor),
            (_, false) => {
                self.last_change.1.extend(self.is_recording.then(|| key.clone()));
                return Some(key.clone());
            }
            (Bare(Esc), _) if !self.pending.is_empty() => self.pending.clear(),
            (Bare(Esc), _) if self.selection.is_some() => self.selection = None,
            (Ctrl('r'), _) => {
                (self.selection, self.pending) = Default::default();
                travel(&mut self.redo, &mut self.undo, editor);
                stay_on_line(editor);
            }
            (Bare(code @ (Up | Down)), _) if self.selection.is_some() => {
                return self.press(&Char(if *code == Up { 'k' } else { 'j' }), editor);
            }
            (Char('/' | '!' | '@'), _) if editor.text().is_empty() => {
                self.reset();
                return Some(key.clone());
            }
            (Char(c @ ('j' | 'k')), _) if self.pending.is_empty() && self.selection.is_none() => {
                return Some(Bare(if *c == 'j' { Down } else { Up }));
            }
            (Bare(Backspace), _) => return self.press(&Char('h'), editor),
            (Char(c), _) => {
                let command = format!("{}{c}", std::mem::take(&mut self.pending));
                if let Err(NoCommand::Incomplete) = self.run(&command, editor) {
                    self.pending = command;
                }
            }
            (Bare(Left | Right | Home | End), _) => return Some(key.clone()),
            _ => {
                self.selection = None;
                return Some(key.clone());
            }
        }
        None
    }

    fn leave_insert(&mut self, editor: &mut LineEditor) {
        (self.is_recording, self.selection) = (false, None);
        if !std::mem::replace(&mut self.is_normal, true) {
            let (text, at) = (DraftText(editor.text()), editor.cursor());
            editor.move_to(text.previous(at).max(text.line(at).start));
        }
    }

    fn run(&mut self, command: &str, editor: &mut LineEditor) -> Result<(), NoCommand> {
        stay_on_line(editor);
        let before = (editor.text().to_owned(), editor.cursor());
        match command {
            _ if let Some(selection) = self.selection => {
                self.act_on_selection(selection, command, DraftText(&before.0), editor)?;
                self.record("", before, editor);
            }
            "v" | "V" => {
                self.selection = Some(VisualRange { anchor: before.1, is_lines: command == "V" });
            }
            "u" => travel(&mut self.undo, &mut self.redo, editor),
            "." => {
                let (command, typed) = self.last_change.clone();
                self.run(&command, editor).map_err(|_| NoCommand::Invalid)?;
                typed.iter().for_each(|key| editor.press(key));
                self.leave_insert(editor);
                self.last_change = (command, typed);
            }
            _ => {
                self.act(command, DraftText(&before.0), editor)?;
                self.record(command, before, editor);
            }
        }
        if self.is_normal {
            stay_on_line(editor);
        }
        Ok(())
    }

    /// Keeps a change for `u`, and its command for `.`.
    fn record(&mut self, command: &str, before: (String, usize), editor: &LineEditor) {
        if !self.is_normal || editor.text() != before.0 {
            (self.last_change, self.is_recording) = ((command.into(), Vec::new()), !self.is_normal);
            self.undo.push(before);
            self.redo.clear();
        }
    }

    fn act(
        &mut self,
        command: &str,
        text: DraftText,
        editor: &mut LineEditor,
    ) -> Result<(), NoCommand> {
        let ((count, keys), at) = (counted(command), editor.cursor());
        let (line, times) = (text.line(at), count.unwrap_or(1));
        let keys = match keys {
            "x" => "dl",
            "X" => "dh",
            "s" => "cl",
            "S" => "cc",
            "D" => "d$",
            "C" => "c$",
            "Y" => "yy",
            keys => keys,
        };
        let onwards = || text.motion(at, "l", count).map(|(end, _)| at..end);
        match Vec::from_iter(keys.chars())[..] {
            ['r'] => return Err(NoCommand::Incomplete),
            [operator @ ('d' | 'c' | 'y'), ..] => {
                let (more, target) = counted(&keys[1..]);
                let count = count.or(more).map(|_| (times * more.unwrap_or(1)).min(MAX_COUNT));
                let (range, is_lines) = self.target(text, at, operator, target, count)?;
                self.operate(operator, text, range, is_lines, editor);
            }
            [key @ ('i' | 'a' | 'I' | 'A' | 'o' | 'O')] => {
                self.is_normal = false;
                match key {
                    'a' => editor.move_to(text.next(at).min(line.end)),
                    'I' => editor.move_to(text.first_word(at)),
                    'A' => editor.move_to(line.end),
                    'o' => editor.replace(line.end..line.end, "\n"),
                    'O' => {
                        editor.replace(line.start..line.start, "\n");
                        editor.move_to(line.start);
                    }
                    _ => {}
                }
            }
            [key @ ('p' | 'P')] => self.put(key == 'p', times, text, editor)?,
            ['r', with] => {
                let range = onwards()?;
                editor.replace(
                    range.clone(),
                    &with.to_string().repeat(text.0[range].chars().count()),
                );
                editor.move_to(DraftText(editor.text()).previous(editor.cursor()).max(at));
            }
            ['~'] => {
                let range = onwards()?;
                editor.replace(range.clone(), &in_other_case(&text.0[range]));
            }
            ['J'] if line.end < text.0.len() => {
                editor.replace(line.end..text.first_word(line.end + 1), " ");
                editor.move_to(line.end);
            }
            _ => editor.move_to(self.motion(text, at, keys, count)?.0),
        }
        Ok(())
    }

    fn motion(
        &mut self,
        text: DraftText,
        at: usize,
        keys: &str,
        count: Option<usize>,
    ) -> Result<(usize, MotionReach), NoCommand> {
        let Some(repeat) = [";", ","].into_iter().find(|repeat| *repeat == keys) else {
            if keys.starts_with(['f', 'F', 't', 'T']) && keys.len() > 1 {
                self.last_find = keys.into();
            }
            return text.motion(at, keys, count);
        };
        let (kind, wanted) = self.last_find.split_at_checked(1).ok_or(NoCommand::Invalid)?;
        let is_forward = matches!(kind, "f" | "t") == (repeat == ";");
        let kind = if is_forward { kind.to_lowercase() } else { kind.to_uppercase() };
        // `t` would otherwise find the character that it has stopped before.
        let from = match kind.as_str() {
            "t" => text.next(at),
            "T" => text.previous(at),
            _ => at,
        };
        text.motion(from, &(kind + wanted), count)
    }

    /// What an operator is to work on, and whether that is whole lines.
    fn target(
        &mut self,
        text: DraftText,
        at: usize,
        operator: char,
        keys: &str,
        count: Option<usize>,
    ) -> Result<(Range<usize>, bool), NoCommand> {
        let is_on_word = text.0[at..].starts_with(|c: char| !c.is_whitespace());
        let (end, reach) = match Vec::from_iter(keys.chars())[..] {
            ['i' | 'a'] => return Err(NoCommand::Incomplete),
            [extent @ ('i' | 'a'), kind] => {
                return Ok((
                    text.object(at, extent == 'i', kind).ok_or(NoCommand::Invalid)?,
                    false,
                ));
            }
            [same] if same == operator => text.motion(at, "_", count)?,
            // `cw` leaves the space after the word.
            [key @ ('w' | 'W')] if operator == 'c' && is_on_word => {
                let word_end = |at| text.word_end(at, key == 'W');
                let end =
                    (1..count.unwrap_or(1)).fold(word_end(at), |at, _| word_end(text.next(at)));
                (end, MotionReach::Inclusive)
            }
            ['w' | 'W'] if count.is_none() => {
                (text.motion(at, keys, count)?.0.min(text.line(at).end), MotionReach::Exclusive)
            }
            _ => self.motion(text, at, keys, count)?,
        };
        let (start, end) = (at.min(end), at.max(end));
        Ok(match reach {
            MotionReach::Exclusive => (start..end, false),
            MotionReach::Inclusive => (start..text.next(end), false),
            MotionReach::Lines => (text.line(start).start..text.line(end).end, true),
        })
    }

    fn operate(
        &mut self,
        operator: char,
        text: DraftText,
        range: Range<usize>,
        is_lines: bool,
        editor: &mut LineEditor,
    ) {
        if is_lines || !range.is_empty() {
            self.register = (text.0[range.clone()].into(), is_lines);
        }
        match operator {
            'y' if is_lines => {}
            'y' => editor.move_to(range.start),
            'd' if is_lines => {
                let is_last = range.end == text.0.len();
                editor.replace(
                    if is_last {
                        range.start.saturating_sub(1)..range.end
                    } else {
                        range.start..range.end + 1
                    },
                    "",
                );
                editor.move_to(DraftText(editor.text()).first_word(editor.cursor()));
            }
            _ => {
                editor.move_to(range.start);
                editor.replace(range, "");
                self.is_normal = operator == 'd';
            }
        }
    }

    fn put(
        &self,
        is_after: bool,
        times: usize,
        text: DraftText,
        editor: &mut LineEditor,
    ) -> Result<(), NoCommand> {
        let ((kept, is_lines), at) = (&self.register, editor.cursor());
        if kept.len() * times > MAX_PUT_BYTES || (kept.is_empty() && !is_lines) {
            return Err(NoCommand::Invalid);
        }
        let (line, lines) = (text.line(at), vec![kept.as_str(); times].join("\n"));
        let (place, put) = match (is_lines, is_after) {
            (true, true) => (line.end, format!("\n{lines}")),
            (true, false) => (line.start, format!("{lines}\n")),
            (false, true) => (text.next(at).min(line.end), kept.repeat(times)),
            (false, false) => (at, kept.repeat(times)),
        };
        editor.replace(place..place, &put);
        let last = DraftText(editor.text()).previous(editor.cursor());
        editor.move_to(if *is_lines { place + usize::from(is_after) } else { last });
        Ok(())
    }
}

/// Goes to the latest text of one stack, and keeps the present one on the other.
fn travel(from: &mut Vec<(String, usize)>, to: &mut Vec<(String, usize)>, editor: &mut LineEditor) {
    if let Some((text, cursor)) = from.pop() {
        to.push((editor.text().into(), editor.cursor()));
        editor.set(&text);
        editor.move_to(cursor);
    }
}

fn in_other_case(text: &str) -> String {
    let flip = |c: char| match c.is_uppercase() {
        true => c.to_lowercase().to_string(),
        false => c.to_uppercase().to_string(),
    };
    text.chars().map(flip).collect()
}

/// In normal mode the cursor is on a character, and not after the last.
fn stay_on_line(editor: &mut LineEditor) {
    let (text, at) = (DraftText(editor.text()), editor.cursor());
    let line = text.line(at);
    if at == line.end && !line.is_empty() {
        editor.move_to(text.previous(at));
    }
}

/// The count that starts these keys, and the rest of them. A lone 0 is a motion.
fn counted(keys: &str) -> (Option<usize>, &str) {
    let rest = keys.trim_start_matches(|c: char| c.is_ascii_digit());
    match &keys[..keys.len() - rest.len()] {
        digits if digits.is_empty() || digits.starts_with('0') => (None, keys),
        digits => (Some(digits.parse().unwrap_or(MAX_COUNT).min(MAX_COUNT)), rest),
    }
}
