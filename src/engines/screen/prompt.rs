//! What the user's keys may have left at an agent's prompt. The screen is never read to find out.

const PASTE_START: &[u8] = b"[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PromptState {
    /// Only in this state may a message be typed for the user.
    #[default]
    Clear,
    /// A menu may be open, but a new start of the agent would lose no text.
    Menu,
    /// After an interrupt, the agent may have put back a message that the journal has.
    Returned,
    /// A command of the agent's own is being typed. No hook tells when it is entered.
    Command,
    Draft,
}

impl PromptState {
    /// Whether it may hold text that exists nowhere else.
    pub fn has_draft(self) -> bool {
        matches!(self, Self::Command | Self::Draft)
    }

    pub fn after(mut self, mut keys: &[u8]) -> Self {
        while let [key, rest @ ..] = keys {
            (self, keys) = match (key, rest) {
                (0x1b, _) if let Some(pasted) = rest.strip_prefix(PASTE_START) => {
                    let Some(end) = memchr::memmem::find(pasted, PASTE_END) else {
                        return Self::Draft;
                    };
                    (self.after_paste(pasted[0]), &pasted[end + PASTE_END.len()..])
                }
                (0x1b, [b'[' | b'O', body @ ..]) => {
                    let end = body.iter().position(|it| *it >= b'@').map_or(0, |at| at + 1);
                    (self.after_sequence(&body[..end]), &body[end..])
                }
                (key, _) => (self.after_key(*key), rest),
            };
        }
        self
    }

    /// Kitty's protocol and xterm's spell out Esc, and the keys that are pressed with Ctrl.
    fn after_sequence(self, body: &[u8]) -> Self {
        match body {
            b"99;5u" | b"99;5:1u" | b"27;5;99~" => self.after_key(3),
            b"27u" | b"27;1u" | b"27;1:1u" | b"9;2u" | b"9;2:1u" => self.after_key(0x1b),
            _ if body.ends_with(b":3u") => self,
            [.., b'u'] | [b'2', b'7', b';', ..] => self.after_text(0),
            _ => self.after_key(0x1b),
        }
    }

    /// A key that is not known may bring in text, as one that pastes an image does.
    fn after_key(self, key: u8) -> Self {
        match (self, key) {
            (_, 3) | (Self::Command, b'\r') => Self::Menu,
            (Self::Clear, b'\r' | b'\t' | b' ' | 0x1b | 0x7f) => Self::Menu,
            (_, b'\r' | b'\t' | b' ' | 0x1b | 0x7f) => self,
            _ => self.after_text(key),
        }
    }

    fn after_paste(self, first: u8) -> Self {
        self.after_text(if first.is_ascii_digit() { 0 } else { first })
    }

    fn after_text(self, first: u8) -> Self {
        match (self, first) {
            // A digit picks an item of the menu.
            (Self::Menu, b'0'..=b'9') => Self::Menu,
            (Self::Clear | Self::Menu, b'/' | b'!') | (Self::Command, _) => Self::Command,
            _ => Self::Draft,
        }
    }
}

/// False for what a terminal sends by itself: answers, focus, the mouse, and the release of a key.
pub fn is_typing(mut input: &[u8]) -> bool {
    while let Some(rest) = input.strip_prefix(b"\x1b") {
        let end = match rest {
            [b']' | b'P' | b'_', ..] => memchr::memchr2(7, b'\\', rest),
            [b'[', body @ ..] => {
                body.iter().position(|it| *it >= b'@').map(|at| at + 1).filter(|at| {
                    b"IORMmcnty".contains(&rest[*at])
                        || body[0] == b'?'
                        || rest[..*at].ends_with(b":3")
                })
            }
            _ => None,
        };
        let Some(end) = end else { return true };
        input = &rest[end + 1..];
    }
    !input.is_empty()
}
