//! The positions at which each stem occurs in a shard, packed into blocks.

use anyhow::{Context, Result, ensure};
use bitpacking::{BitPacker, BitPacker4x};
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::columns::DAMAGED;

/// A lookup reads a whole block. Smaller ones would leave more of each page unused.
const BLOCK_BYTES: usize = 24 << 10;
const GROUP: usize = BitPacker4x::BLOCK_LEN;

/// The positions of one stem, as the gaps between them.
#[derive(Serialize, Deserialize)]
pub struct Postings<'a> {
    pub stem: &'a str,
    /// Each full group of gaps is its width in bits, and then the gaps at that width.
    groups: &'a [u8],
    /// The remaining gaps, as a list of postcard's.
    rest: &'a [u8],
}

impl Postings<'_> {
    pub fn bytes(&self) -> usize {
        self.groups.len() + self.rest.len()
    }

    /// Calls `visit` with each position, in rising order.
    pub fn for_each(&self, mut visit: impl FnMut(u32) -> Option<()>) -> Result<()> {
        let (packer, mut group, mut last) = (BitPacker4x::new(), [0; GROUP], 0);
        let mut groups = self.groups;
        while let Some((&bits, packed)) = groups.split_first() {
            ensure!(
                bits <= 32 && packed.len() >= BitPacker4x::compressed_block_size(bits),
                DAMAGED
            );
            groups = &packed[packer.decompress_sorted(last, packed, &mut group, bits)..];
            group.into_iter().try_for_each(&mut visit).context(DAMAGED)?;
            last = group[GROUP - 1];
        }
        for gap in postcard::from_bytes::<Vec<u32>>(self.rest).context(DAMAGED)? {
            last = last.wrapping_add(gap);
            visit(last).context(DAMAGED)?;
        }
        Ok(())
    }
}

/// Stores the rising positions of each stem. The stems come in the order of the alphabet.
pub fn write<'a>(
    db: &Connection,
    shard: i64,
    stems: impl Iterator<Item = (&'a str, &'a [u32])>,
) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO postings VALUES (?, ?, ?)")?;
    let (mut block, mut stems) = (Vec::new(), stems.peekable());
    while let Some((stem, positions)) = stems.next() {
        let (groups, rest) = pack(positions)?;
        block = postcard::to_extend(&Postings { stem, groups: &groups, rest: &rest }, block)?;
        // A common stem begins a block, so that nobody reads it on the way to a rare one.
        if block.len() >= BLOCK_BYTES || stems.peek().is_none_or(|next| next.1.len() >= BLOCK_BYTES)
        {
            insert.execute(params![shard, stem, block])?;
            block.clear();
        }
    }
    Ok(())
}

fn pack(positions: &[u32]) -> Result<(Vec<u8>, Vec<u8>)> {
    let (full, rest) = positions.as_chunks::<GROUP>();
    let (packer, mut groups, mut last) = (BitPacker4x::new(), Vec::new(), 0);
    let mut packed = [0; 4 * GROUP];
    for group in full {
        let bits = packer.num_bits_sorted(last, group);
        let length = packer.compress_sorted(last, group, &mut packed, bits);
        groups.push(bits);
        groups.extend(&packed[..length]);
        last = group[GROUP - 1];
    }
    let gaps: Vec<_> = rest.iter().map(|&at| at - std::mem::replace(&mut last, at)).collect();
    Ok((groups, postcard::to_stdvec(&gaps)?))
}

/// Calls `visit` for each stem from `first` to `last`, or to the end if there is no `last`.
pub fn read(
    db: &Connection,
    shard: i64,
    (first, last): (&str, Option<&str>),
    mut visit: impl FnMut(&Postings<'_>) -> Result<()>,
) -> Result<()> {
    let mut query = db.prepare_cached(
        "SELECT block FROM postings WHERE shard = ? AND last_stem >= ? ORDER BY last_stem",
    )?;
    let mut rows = query.query(params![shard, first])?;
    while let Some(row) = rows.next()? {
        let mut block = blob_in(row)?;
        while !block.is_empty() {
            let postings: Postings<'_>;
            (postings, block) = postcard::take_from_bytes(block).context(DAMAGED)?;
            if postings.stem >= first && last.is_none_or(|last| postings.stem <= last) {
                visit(&postings)?;
            }
            if last.is_some_and(|last| postings.stem >= last) {
                return Ok(());
            }
        }
    }
    Ok(())
}

pub fn blob_in<'a>(row: &'a Row<'_>) -> Result<&'a [u8]> {
    row.get_ref(0)?.as_blob().context(DAMAGED)
}
