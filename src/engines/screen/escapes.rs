//! What an agent's escape sequences say: its state, and the modes that it puts a terminal in.

use std::collections::BTreeMap;
use std::fmt::Write;

use base64::prelude::*;

const ESC: u8 = 0x1b;
/// None of the sequences that are of interest is longer.
const MAX_SEQUENCE: usize = 4096;
const STATUS: &[u8] = b"]7501;";
const OTHER_SCREEN: u32 = 1049;
/// It only brackets one frame.
const SYNCHRONIZED: u32 = 2026;
/// Wrapping and the cursor.
const USUALLY_ON: [u32; 2] = [7, 25];

/// A report by the Program Status Protocol.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AgentStatus {
    pub state: AgentState,
    /// Its words, or the id of a dialog.
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AgentState {
    /// It has not reported yet, or has withdrawn its report.
    #[default]
    Unknown,
    Idle,
    Working,
    Blocked,
    Done,
    Error,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Sighting {
    Status(AgentStatus),
    /// It asks whether its reports are understood.
    StatusQuery,
    AttributesQuery,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct EscapeScanner {
    /// A sequence that the last piece ended in.
    unfinished: Vec<u8>,
    modes: BTreeMap<u32, bool>,
    /// The stacks of kitty's key flags, for the main screen and the other one.
    key_flags: [Vec<u32>; 2],
    other_keys: u32,
}

impl AgentState {
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Idle | Self::Done | Self::Error)
    }
}

impl EscapeScanner {
    pub fn scan(&mut self, piece: &[u8]) -> Vec<Sighting> {
        let (mut joined, mut seen) = (std::mem::take(&mut self.unfinished), Vec::new());
        let bytes = if joined.is_empty() {
            piece
        } else {
            joined.extend_from_slice(piece);
            &joined
        };
        for at in uncommon_escapes(bytes) {
            let rest = &bytes[at + 1..bytes.len().min(at + MAX_SEQUENCE)];
            let end = match rest {
                [] | [b'['] => None,
                [b'[', b'c', ..] => {
                    seen.push(Sighting::AttributesQuery);
                    continue;
                }
                [b'[', b'?' | b'>' | b'<' | b'=', ..] => {
                    rest[1..].iter().position(|it| *it >= b'@' || *it == ESC).map(|it| it + 1)
                }
                _ if rest.starts_with(STATUS) || STATUS.starts_with(rest) => {
                    memchr::memchr2(ESC, 7, rest)
                }
                _ => continue,
            };
            match end {
                Some(end) if rest[0] == b'[' => self.take_mode(rest[1], &rest[2..end], rest[end]),
                Some(end) => {
                    seen.extend(status(&String::from_utf8_lossy(&rest[STATUS.len()..end])))
                }
                None if bytes.len() - at < MAX_SEQUENCE => self.unfinished = bytes[at..].to_vec(),
                None => {}
            }
        }
        seen
    }

    fn take_mode(&mut self, mark: u8, numbers: &[u8], last: u8) {
        let numbers = str::from_utf8(numbers).unwrap_or_default().split(';');
        let mut numbers = numbers.filter_map(|number| number.parse::<u32>().ok());
        let flags = &mut self.key_flags[usize::from(self.modes.get(&OTHER_SCREEN) == Some(&true))];
        match (mark, last) {
            (b'?', b'h' | b'l') => {
                let modes = numbers.filter(|mode| *mode != SYNCHRONIZED && *mode < 10_000);
                self.modes.extend(modes.map(|mode| (mode, last == b'h')));
            }
            (b'>', b'u') if flags.len() < 64 => flags.push(numbers.next().unwrap_or(0)),
            (b'<', b'u') => {
                flags.truncate(flags.len().saturating_sub(numbers.next().unwrap_or(1) as usize))
            }
            (b'=', b'u') => {
                flags.pop();
                flags.push(numbers.next().unwrap_or(0));
            }
            (b'>', b'm') if numbers.next() == Some(4) => {
                self.other_keys = numbers.next().unwrap_or(0)
            }
            _ => {}
        }
    }

    /// What puts another terminal in these modes or, unless `enters`, takes this one out of them.
    pub fn sequence(&self, enters: bool) -> String {
        let keys = |flags: &[u32]| match (enters, flags.len()) {
            (false, count @ 1..) => format!("\x1b[<{count}u"),
            _ => flags.iter().map(|flags| format!("\x1b[>{flags}u")).collect(),
        };
        let mut steps = vec![keys(&self.key_flags[0])];
        let mut changed = String::new();
        for (mode, is_on) in
            self.modes.iter().filter(|(mode, is_on)| USUALLY_ON.contains(mode) != **is_on)
        {
            let _ = write!(changed, "\x1b[?{mode}{}", if *is_on == enters { 'h' } else { 'l' });
        }
        steps.push(changed);
        if self.modes.get(&OTHER_SCREEN) == Some(&true) {
            steps.push(keys(&self.key_flags[1]));
        }
        if self.other_keys > 0 {
            steps.push(format!("\x1b[>4;{}m", if enters { self.other_keys } else { 0 }));
        }
        if !enters {
            steps.push("\x1b[?2026l\x1b[0m".into());
            steps.reverse();
        }
        steps.concat()
    }
}

/// Nearly all sequences are colours and moves of the cursor. The compiler turns this test of a
/// whole block into vector instructions, so those cost next to nothing.
fn uncommon_escapes(bytes: &[u8]) -> impl Iterator<Item = usize> {
    const BLOCK: usize = 64;
    let is_uncommon = |a: u8, b: u8, c: u8| (a == ESC) & !((b == b'[') & c.is_ascii_digit());
    let may_hold_one = move |start: &usize| {
        bytes[*start..].first_chunk::<{ BLOCK + 2 }>().is_none_or(|block| {
            (0..BLOCK)
                .fold(false, |any, at| any | is_uncommon(block[at], block[at + 1], block[at + 2]))
        })
    };
    let byte = move |at: usize| bytes.get(at).copied().unwrap_or_default();
    let blocks = (0..bytes.len()).step_by(BLOCK).filter(may_hold_one);
    let places = blocks.flat_map(|start| start..start + BLOCK);
    places.filter(move |&at| is_uncommon(byte(at), byte(at + 1), byte(at + 2)))
}

fn status(fields: &str) -> Option<Sighting> {
    let field =
        |name: &str| fields.split(':').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    let state = match field("state") {
        None => return (fields == "?").then_some(Sighting::StatusQuery),
        // Any other report with an id is about one of its tasks.
        _ if field("id").is_some_and(|id| !id.starts_with("startup/")) => return None,
        Some("clear") => AgentState::Unknown,
        Some("idle") => AgentState::Idle,
        Some("working") => AgentState::Working,
        Some("blocked") => AgentState::Blocked,
        Some("done") => AgentState::Done,
        Some("error") => AgentState::Error,
        Some(_) => return None,
    };
    let message =
        field("msg").and_then(|it| BASE64_STANDARD_NO_PAD.decode(it.trim_end_matches('=')).ok());
    let message = String::from_utf8_lossy(&message.unwrap_or_default()).into_owned();
    let message = field("id").map_or(message, String::from);
    Some(Sighting::Status(AgentStatus { state, message }))
}
