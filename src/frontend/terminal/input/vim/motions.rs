//! Where Vim's motions lead, and what its text objects cover.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// What an operator takes of the text between the cursor and a motion's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MotionReach {
    Exclusive,
    Inclusive,
    Lines,
}

/// Why keys are no command.
pub enum NoCommand {
    /// More may follow.
    Incomplete,
    Invalid,
}

#[derive(Clone, Copy)]
pub struct DraftText<'a>(pub &'a str);

#[derive(Clone, Copy, PartialEq, Eq)]
enum WordClass {
    Space,
    Word,
    Punctuation,
}

impl DraftText<'_> {
    pub fn next(self, at: usize) -> usize {
        at + self.0[at..].graphemes(true).next().map_or(0, str::len)
    }

    pub fn previous(self, at: usize) -> usize {
        at - self.0[..at].graphemes(true).next_back().map_or(0, str::len)
    }

    /// The line that holds `at`, without its line feed.
    pub fn line(self, at: usize) -> Range<usize> {
        let start = self.0[..at].rfind('\n').map_or(0, |end| end + 1);
        start..self.0[at..].find('\n').map_or(self.0.len(), |end| at + end)
    }

    pub fn first_word(self, at: usize) -> usize {
        let line = self.line(at);
        line.end - self.0[line].trim_start().len()
    }

    pub fn motion(
        self,
        at: usize,
        keys: &str,
        count: Option<usize>,
    ) -> Result<(usize, MotionReach), NoCommand> {
        let (line, times) = (self.line(at), count.unwrap_or(1));
        let repeat = |step: &dyn Fn(usize) -> usize| (0..times).fold(at, |at, _| step(at));
        let is_big = keys.starts_with(char::is_uppercase);
        let numbered = |number: usize| (1..number).fold(0, |at, _| self.below(at));
        Ok(match Vec::from_iter(keys.chars())[..] {
            [] | ['f' | 'F' | 't' | 'T' | 'g'] => return Err(NoCommand::Incomplete),
            ['h'] => (repeat(&|at| self.previous(at).max(line.start)), MotionReach::Exclusive),
            ['l' | ' '] => (repeat(&|at| self.next(at).min(line.end)), MotionReach::Exclusive),
            ['0'] => (line.start, MotionReach::Exclusive),
            ['^'] => (self.first_word(at), MotionReach::Exclusive),
            ['$'] => (line.end, MotionReach::Exclusive),
            ['w' | 'W'] => (
                repeat(&|at| self.skip(self.run_end(at, is_big), WordClass::Space, is_big)),
                MotionReach::Exclusive,
            ),
            ['b' | 'B'] => (repeat(&|at| self.word_before(at, is_big)), MotionReach::Exclusive),
            ['e' | 'E'] => {
                (repeat(&|at| self.word_end(self.next(at), is_big)), MotionReach::Inclusive)
            }
            ['j'] => (repeat(&|at| self.below(at)), MotionReach::Lines),
            ['k'] => (repeat(&|at| self.line(at).start.saturating_sub(1)), MotionReach::Lines),
            ['_'] => ((1..times).fold(at, |at, _| self.below(at)), MotionReach::Lines),
            ['g', 'g'] => (self.first_word(numbered(times)), MotionReach::Lines),
            ['G'] => (self.first_word(count.map_or(self.0.len(), numbered)), MotionReach::Lines),
            [kind @ ('f' | 't'), wanted] => {
                let from = self.next(at).min(line.end);
                let found = self.0[from..line.end].match_indices(wanted).nth(times - 1);
                let found = from + found.ok_or(NoCommand::Invalid)?.0;
                (if kind == 't' { self.previous(found) } else { found }, MotionReach::Inclusive)
            }
            [kind @ ('F' | 'T'), wanted] => {
                let found = self.0[line.start..at].rmatch_indices(wanted).nth(times - 1);
                let found = line.start + found.ok_or(NoCommand::Invalid)?.0;
                (if kind == 'T' { self.next(found) } else { found }, MotionReach::Exclusive)
            }
            _ => return Err(NoCommand::Invalid),
        })
    }

    /// Such as `iw`, `a"` or `i(`.
    pub fn object(self, at: usize, is_inner: bool, kind: char) -> Option<Range<usize>> {
        let line = self.line(at);
        let (open, close) = match kind {
            'w' | 'W' => return Some(self.word(at, is_inner, kind == 'W')),
            '"' | '\'' | '`' => {
                let marks = self.0[line.clone()].match_indices(kind).map(|it| line.start + it.0);
                let marks = Vec::from_iter(marks);
                marks.chunks_exact(2).map(|pair| (pair[0], pair[1])).find(|pair| pair.1 >= at)?
            }
            '(' | ')' | 'b' => self.brackets(at, ['(', ')'])?,
            '[' | ']' => self.brackets(at, ['[', ']'])?,
            '{' | '}' | 'B' => self.brackets(at, ['{', '}'])?,
            '<' | '>' => self.brackets(at, ['<', '>'])?,
            _ => return None,
        };
        Some(if is_inner { open + 1..close } else { open..close + 1 })
    }

    /// The last character of the word at or after this place.
    pub fn word_end(self, at: usize, is_big: bool) -> usize {
        self.previous(self.run_end(self.skip(at, WordClass::Space, is_big), is_big))
    }

    fn word(self, at: usize, is_inner: bool, is_big: bool) -> Range<usize> {
        let line = self.line(at);
        let class = self.class(at, is_big).unwrap_or(WordClass::Space);
        let start = self.skip_back(at, class, is_big).max(line.start);
        let end = self.run_end(at, is_big).min(line.end);
        match self.skip(end, WordClass::Space, is_big).min(line.end) {
            _ if is_inner => start..end,
            after if after > end => start..after,
            _ => self.skip_back(start, WordClass::Space, is_big).max(line.start)..end,
        }
    }

    /// The innermost pair around this place.
    fn brackets(self, at: usize, [open, close]: [char; 2]) -> Option<(usize, usize)> {
        let mut opened = Vec::new();
        self.0.char_indices().find_map(|(place, c)| {
            opened.extend((c == open).then_some(place));
            let start = (c == close).then(|| opened.pop())??;
            (start <= at && at <= place).then_some((start, place))
        })
    }

    fn below(self, at: usize) -> usize {
        Some(self.line(at).end + 1).filter(|next| *next <= self.0.len()).unwrap_or(at)
    }

    fn word_before(self, at: usize, is_big: bool) -> usize {
        let end = self.skip_back(at, WordClass::Space, is_big);
        self.class(self.previous(end), is_big).map_or(0, |class| self.skip_back(end, class, is_big))
    }

    fn run_end(self, at: usize, is_big: bool) -> usize {
        self.class(at, is_big).map_or(at, |class| self.skip(at, class, is_big))
    }

    fn skip(self, mut at: usize, class: WordClass, is_big: bool) -> usize {
        while self.class(at, is_big) == Some(class) {
            at = self.next(at);
        }
        at
    }

    fn skip_back(self, mut at: usize, class: WordClass, is_big: bool) -> usize {
        while at > 0 && self.class(self.previous(at), is_big) == Some(class) {
            at = self.previous(at);
        }
        at
    }

    fn class(self, at: usize, is_big: bool) -> Option<WordClass> {
        Some(match self.0[at..].chars().next()? {
            c if c.is_whitespace() => WordClass::Space,
            c if is_big || c.is_alphanumeric() || c == '_' => WordClass::Word,
            _ => WordClass::Punctuation,
        })
    }
}
