//! Reading another agent's transcript a line at a time, so that no more of it is held than is kept.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};

use super::bundle::open_within_limit;
use crate::text;

const MAX_LINE_BYTES: u64 = 128 << 20;

/// `take` returns whether it could read the line. Returns a remark on the lines that are left out.
pub(super) fn each_line(file: &Path, mut take: impl FnMut(&str) -> bool) -> Result<Option<String>> {
    let mut read = || {
        let mut input = BufReader::with_capacity(64 << 10, open_within_limit(file)?);
        let (mut line, mut number, mut first, mut damaged) = (Vec::new(), 0, None, 0);
        while let length @ 1.. = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? {
            number += 1;
            let is_too_long = length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n");
            if is_too_long {
                input.skip_until(b'\n')?;
            }
            if is_too_long || !(line.trim_ascii().is_empty() || take(&text::decode(&line))) {
                (first, damaged) = (first.or(Some(number)), damaged + 1);
            }
            line.clear();
        }
        anyhow::Ok(first.map(|first| {
            format!(
                "Left out {} that cannot be read, the first at {}:{first}.",
                text::count(damaged, "line"),
                file.display()
            )
        }))
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}
