//! What a text says once the encodings that programs commonly print are undone.

use std::ops::Range;

use super::positions::range_of;

/// The base64 of six bytes, which is the shortest value that is looked for in it.
const SHORTEST_RUN: usize = 8;

/// Bytes that were made from another text, and the way back to it.
#[derive(Default)]
pub struct Decoded {
    pub bytes: Vec<u8>,
    /// Where each piece starts in `bytes`, and what it was made from.
    pieces: Vec<(usize, Range<usize>)>,
}

impl Decoded {
    fn push(&mut self, bytes: impl IntoIterator<Item = u8>, source: Range<usize>) {
        let start = self.bytes.len();
        self.bytes.extend(bytes);
        self.pieces.extend((self.bytes.len() > start).then_some((start, source)));
    }

    /// What these bytes were made from, piece by piece.
    pub fn sources(&self, range: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let first = self.pieces.partition_point(|(start, _)| *start <= range.start).max(1) - 1;
        let last = self.pieces.partition_point(|(start, _)| *start < range.end);
        (first..last).map(|index| {
            let (start, source) = &self.pieces[index];
            let end = self.pieces.get(index + 1).map_or(self.bytes.len(), |(next, _)| *next);
            let scaled = |at: usize| (at.clamp(*start, end) - start) * source.len();
            let (from, to) = (scaled(range.start), scaled(range.end));
            source.start + from / (end - start)..source.start + to.div_ceil(end - start)
        })
    }
}

/// The text on one line, without colours or the escapes of URLs, JSON, shells and HTML. A line may be
/// broken at a space, so a phrase is only found whole without any.
pub fn flattened(text: &str, keeps_spaces: bool) -> Decoded {
    let mut flat = Decoded { bytes: Vec::with_capacity(text.len()), pieces: Vec::new() };
    let is_simple = keeps_spaces && !text.contains('\x1b');
    let (mut last_file, mut last_mark) = (None, None);
    for line in text.split('\n') {
        let (file, named) = named_file(line).unzip();
        let is_same_file = std::mem::replace(&mut last_file, file) == file;
        let mut rest =
            named.filter(|_| is_same_file).unwrap_or_else(|| without_number(line)).trim_ascii();
        // A diff, a quotation or a comment has its mark on each line.
        let mark = rest.bytes().next().filter(|byte| b"+->#|".contains(byte));
        if std::mem::replace(&mut last_mark, mark) == mark && mark.is_some() {
            rest = rest[1..].trim_ascii_start();
        }
        let mut at = range_of(rest, text).start;
        while !rest.is_empty() {
            let plain = match is_simple {
                true => memchr::memchr3(b'\\', b'%', b'&', rest.as_bytes()),
                false => rest.find(|it| "\\%&\x1b".contains(it) || (it == ' ' && !keeps_spaces)),
            };
            let plain = plain.unwrap_or(rest.len());
            flat.push(rest.as_bytes()[..plain].iter().copied(), at..at + plain);
            let (bytes, length) = escape(&rest[plain..]);
            flat.push(bytes, at + plain..at + plain + length);
            (rest, at) = (&rest[plain + length..], at + plain + length);
        }
    }
    flat
}

/// The line without the number that Read or `grep -n` puts before it.
fn without_number(line: &str) -> &str {
    let line = line.trim_ascii_start();
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let numbered =
        line[digits..].strip_prefix(['\t', ':', '-']).filter(|_| (1..8).contains(&digits));
    numbered.unwrap_or(line)
}

/// Splits a line of grep's that starts `file:12:` or `file-12-`.
pub fn named_file(line: &str) -> Option<(&str, &str)> {
    let word = &line.as_bytes()
        [..memchr::memchr3(b' ', b'=', b'"', line.as_bytes()).unwrap_or(line.len())];
    memchr::memchr2_iter(b':', b'-', word).find_map(|at| {
        let digits = word[at + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let is_number = digits > 0 && word.get(at + 1 + digits) == Some(&word[at]);
        is_number.then(|| (&line[..at], &line[at + digits + 2..]))
    })
}

/// What the escape at the start of the text stands for, and its length. Escapes may be escaped
/// again, so a backslash stands for nothing.
fn escape(text: &str) -> (Vec<u8>, usize) {
    const ENTITIES: [(&str, u8); 7] = [
        ("&amp;", b'&'),
        ("&lt;", b'<'),
        ("&gt;", b'>'),
        ("&quot;", b'"'),
        ("&#34;", b'"'),
        ("&#39;", b'\''),
        ("&#x27;", b'\''),
    ];
    let number = |digits: Range<usize>| {
        let digits = text.get(digits).filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
        u32::from_str_radix(digits?, 16).ok()
    };
    let known = match text.as_bytes() {
        [] => Some((Vec::new(), 0)),
        [b' ', ..] => Some((Vec::new(), 1)),
        [0x1b, b'[', code @ ..] => {
            code.iter().take(24).position(u8::is_ascii_alphabetic).map(|end| (Vec::new(), end + 3))
        }
        [b'%', b'0', b'A' | b'a' | b'D' | b'd', ..] => Some((Vec::new(), 3)),
        [b'%', ..] => number(1..3).map(|byte| (vec![byte as u8], 3)),
        [b'\\', b'x', ..] => number(2..4).map(|byte| (vec![byte as u8], 4)),
        [b'\\', b'u', ..] => {
            number(2..6).and_then(char::from_u32).map(|letter| (String::from(letter).into(), 6))
        }
        [b'\\', b'n' | b'r', ..] => Some((Vec::new(), 2)),
        _ => {
            let entity = ENTITIES.iter().find(|(name, _)| text.starts_with(name));
            entity.map(|(name, byte)| (vec![*byte], name.len()))
        }
    };
    known.unwrap_or_else(|| (text.bytes().take(1).filter(|byte| *byte != b'\\').collect(), 1))
}

/// What the runs of base64 and hex would say, wherever in a run the encoding starts.
pub fn unpacked(text: &[u8]) -> Decoded {
    let mut decoded = Decoded::default();
    for run in text.split(|byte| base64_digit(*byte).is_none()) {
        let is_word =
            |run: &[u8]| !run[1..].iter().any(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9'));
        if run.len() < SHORTEST_RUN || is_word(run) {
            continue;
        }
        let mut push = |digits: &[u8], width: usize, value: fn(u8) -> Option<u8>| {
            let (mut bits, mut count) = (0u32, 0);
            let bytes = digits.iter().filter_map(|digit| {
                (bits, count) = (bits << width | u32::from(value(*digit)?), count + width);
                count = count.checked_sub(8)?;
                Some((bits >> count) as u8)
            });
            decoded.push(bytes, range_of(digits, text));
            decoded.push([0], 0..0);
        };
        (0..4).for_each(|skipped| push(&run[skipped..], 6, base64_digit));
        for hex in run.split(|byte| !byte.is_ascii_hexdigit()).filter(|hex| hex.len() >= 12) {
            (0..2).for_each(|skipped| push(&hex[skipped..], 4, hex_digit));
        }
    }
    decoded
}

/// The bytes in the lines of `xxd`, `hexdump -C`, `od -c` and `od -tx1`.
pub fn undumped(text: &str) -> Decoded {
    let mut decoded = Decoded::default();
    for line in text.lines() {
        let offset = line.bytes().take_while(u8::is_ascii_hexdigit).count();
        let Some(rest) = line[offset..].strip_prefix([' ', ':']) else { continue };
        let is_indented = offset == 0;
        if !(is_indented || (6..=8).contains(&offset)) {
            continue;
        }
        let is_hex = |word: &&str| {
            matches!(word.len(), 2 | 4) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let words = rest.split_ascii_whitespace();
        let source = range_of(rest, text);
        if words.clone().next().is_some_and(|word| is_hex(&word)) {
            let pairs = words.take_while(is_hex).flat_map(|it| it.as_bytes().chunks(2));
            let byte = |pair: &[u8]| Some(hex_digit(pair[0])? << 4 | hex_digit(pair[1])?);
            decoded.push(pairs.filter_map(byte), source);
        } else if rest.starts_with("  ") && words.clone().all(|word| word.len() <= 3) {
            let cell = |cell: &[u8]| if let [b' ', b' ', letter, ..] = cell { *letter } else { 0 };
            decoded.push(rest.as_bytes().chunks(4).map(cell), source);
        }
    }
    decoded
}

/// The value of a digit of base64, in the usual alphabet or the one for URLs.
pub fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    }
}

fn hex_digit(byte: u8) -> Option<u8> {
    char::from(byte).to_digit(16).map(|digit| digit as u8)
}
