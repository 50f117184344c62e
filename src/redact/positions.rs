//! Finding where a piece of a text starts and ends.

use std::ops::Range;

/// The range of `part`, which must be a slice of `text`.
pub fn range_of<T: AsRef<[u8]> + ?Sized>(part: &T, text: &T) -> Range<usize> {
    let (part, text) = (part.as_ref(), text.as_ref());
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Extends a run of base64 over the `=` signs that follow it.
pub fn with_padding(run: Range<usize>, text: &str) -> Range<usize> {
    let after = text.as_bytes()[run.end..].iter();
    run.start..run.end + after.take(2).take_while(|byte| **byte == b'=').count()
}
