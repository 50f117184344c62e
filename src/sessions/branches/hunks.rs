//! Reading a unified diff, in order to show it.

pub enum DiffLine<'a> {
    /// `sign` is `+`, `-` or a space. A removed line has its old number, any other its new one.
    Code {
        sign: &'a str,
        number: usize,
        code: &'a str,
    },
    /// Such as "No newline at end of file".
    Remark(&'a str),
    /// Between two hunks of one file.
    Gap,
    Header(&'a str),
}

/// One side of a hunk.
#[derive(Default)]
struct HunkSide {
    number: usize,
    left: usize,
}

pub fn read(diff: &str) -> impl Iterator<Item = DiffLine<'_>> {
    let (mut old, mut new, mut follows_hunk) = (HunkSide::default(), HunkSide::default(), false);
    diff.lines().filter_map(move |line| {
        let in_hunk = old.left + new.left > 0;
        let (sign, code) = line.split_at_checked(1).unwrap_or((" ", line));
        let number = match sign {
            "-" if in_hunk => old.advance(),
            "+" if in_hunk => new.advance(),
            " " if in_hunk => {
                old.advance();
                new.advance()
            }
            "\\" => return Some(DiffLine::Remark(code.trim())),
            _ => {
                let Some(sides) = hunk_header(line) else {
                    follows_hunk = false;
                    return Some(DiffLine::Header(line));
                };
                (old, new) = sides;
                return std::mem::replace(&mut follows_hunk, true).then_some(DiffLine::Gap);
            }
        };
        Some(DiffLine::Code { sign, number, code })
    })
}

/// The lines added and removed in the hunks of one file.
pub fn tally(hunks: &str) -> (usize, usize) {
    let count = |sign| hunks.lines().filter(|line| line.starts_with(sign)).count();
    (count('+'), count('-'))
}

fn hunk_header(line: &str) -> Option<(HunkSide, HunkSide)> {
    let side = |range: &str| {
        let (number, left) = range.split_once(',').unwrap_or((range, "1"));
        let parse = |digits: &str| digits.parse::<u32>().ok().map(|number| number as usize);
        Some(HunkSide { number: parse(number)?, left: parse(left)? })
    };
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    Some((side(old)?, side(rest.split_once(" @@")?.0)?))
}

impl HunkSide {
    fn advance(&mut self) -> usize {
        self.left = self.left.saturating_sub(1);
        self.number += 1;
        self.number - 1
    }
}
