//! One shard of the index: how it is made, and how it answers a query.
//!
//! The words of all its entries are numbered as one text, with a gap after each entry. So a phrase
//! is positions in a row, and a shard is merged into another by adding to its positions.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::ops::Range;

use anyhow::{Context, Result};
use fixedbitset::FixedBitSet;
use rusqlite::{Connection, params};
use rustc_hash::FxHashMap;

use super::columns::DAMAGED;
use super::query::{Phrase, Query, QueryWord};
use super::runs::EntryId;
use super::{postings, words};

/// An entry, and the position after its last word and gap.
type EntryEnd = (EntryId, u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shard {
    pub id: i64,
}

/// A shard that is being made. Once written, a shard is only ever replaced.
#[derive(Default)]
pub struct ShardDraft {
    entries: Vec<EntryEnd>,
    positions: Vec<Vec<u32>>,
    /// These two give the place in `positions`. The second spares stemming a word twice.
    by_stem: BTreeMap<String, usize>,
    by_word: FxHashMap<String, usize>,
}

/// Answers one query from shard after shard.
pub struct ShardSearch<'a> {
    query: &'a Query,
    /// How common each word was where it was last looked up. The rarest is looked up first, which
    /// often leaves nothing to look for.
    bytes: FxHashMap<&'a QueryWord, usize>,
    positions: FixedBitSet,
}

impl Shard {
    fn entries(self, db: &Connection) -> Result<Vec<EntryEnd>> {
        let mut query = db.prepare_cached("SELECT entries FROM shards WHERE id = ?")?;
        let read = |row: &rusqlite::Row<'_>| {
            postcard::from_bytes(postings::blob_in(row)?).context(DAMAGED)
        };
        query.query_and_then([self.id], read)?.next().context(DAMAGED)?
    }

    pub fn delete(self, db: &Connection) -> Result<()> {
        db.prepare_cached("DELETE FROM postings WHERE shard = ?")?.execute([self.id])?;
        db.prepare_cached("DELETE FROM shards WHERE id = ?")?.execute([self.id])?;
        Ok(())
    }
}

impl ShardDraft {
    pub fn words(&self) -> u32 {
        self.entries.last().map_or(0, |entry| entry.1)
    }

    pub fn add(&mut self, id: EntryId, text: &str) {
        let mut position = self.words();
        for word in words::split(text).map(|at| &text[at]) {
            let word = words::fold(word);
            let place = self.by_word.get(&*word).copied().unwrap_or_else(|| {
                let place = self.place_of(&words::stem(&word));
                self.by_word.insert(word.into(), place);
                place
            });
            self.positions[place].push(position);
            position += 1;
        }
        self.entries.push((id, position + 1));
    }

    /// Adds those entries of a stored shard that `is_kept` accepts.
    pub fn merge(
        &mut self,
        db: &Connection,
        shard: Shard,
        is_kept: impl Fn(EntryId) -> Result<bool>,
    ) -> Result<()> {
        let mut moved_to: Vec<Option<NonZeroU32>> = Vec::new();
        for (id, end) in shard.entries(db)? {
            let length = end.checked_sub(moved_to.len() as u32).context(DAMAGED)?;
            if is_kept(id)? {
                let new = self.words()..self.words() + length;
                self.entries.push((id, new.end));
                moved_to.extend(new.map(|position| NonZeroU32::new(position + 1)));
            }
            moved_to.resize(end as usize, None);
        }
        postings::read(db, shard.id, ("", None), |postings| {
            let place = self.place_of(postings.stem);
            postings.for_each(|old| {
                let new = moved_to.get(old as usize)?;
                self.positions[place].extend(new.map(|new| new.get() - 1));
                Some(())
            })
        })
    }

    fn place_of(&mut self, stem: &str) -> usize {
        *self.by_stem.entry(stem.into()).or_insert_with(|| {
            self.positions.push(Vec::new());
            self.positions.len() - 1
        })
    }

    pub fn write(self, db: &Connection) -> Result<Shard> {
        db.prepare_cached("INSERT INTO shards VALUES (NULL, ?, FALSE, ?)")?
            .execute(params![self.words(), postcard::to_stdvec(&self.entries)?])?;
        let shard = Shard { id: db.last_insert_rowid() };
        let stems = self.by_stem.iter().map(|(stem, &at)| (&**stem, &*self.positions[at]));
        // A stem that only deleted entries had must not be stored.
        postings::write(db, shard.id, stems.filter(|(_, positions)| !positions.is_empty()))?;
        Ok(shard)
    }
}

impl<'a> ShardSearch<'a> {
    pub fn new(query: &'a Query) -> Self {
        Self { query, bytes: FxHashMap::default(), positions: FixedBitSet::new() }
    }

    pub fn matches(&mut self, db: &Connection, shard: Shard) -> Result<BTreeSet<EntryId>> {
        let words: u32 = db
            .prepare_cached("SELECT words FROM shards WHERE id = ?")?
            .query_row([shard.id], |row| row.get(0))?;
        self.positions.grow(words as usize);
        let mut phrases: Vec<_> = self.query.0.iter().collect();
        phrases.sort_by_key(|phrase| phrase.iter().map(|word| self.commonness(word)).min());

        let mut left = None;
        for phrase in phrases {
            let starts = self.starts(db, shard, phrase)?;
            if starts.is_empty() {
                return Ok(BTreeSet::new());
            }
            // Each entry that is left is kept with the positions that it covers.
            let left = match &mut left {
                Some(left) => left,
                None => left.insert(extents(&shard.entries(db)?)),
            };
            left.retain(|(_, extent): &(EntryId, Range<u32>)| {
                let first = starts.get(starts.partition_point(|&start| start < extent.start));
                first.is_some_and(|start| extent.contains(start))
            });
            if left.is_empty() {
                break;
            }
        }
        Ok(left.into_iter().flatten().map(|(id, _)| id).collect())
    }

    /// Until a word has been looked up it counts as rare, and a beginning a little less so.
    fn commonness(&self, word: &QueryWord) -> usize {
        self.bytes.get(word).copied().unwrap_or(usize::from(word.is_prefix))
    }

    /// The positions at which the phrase begins, in rising order.
    fn starts(&mut self, db: &Connection, shard: Shard, phrase: &'a Phrase) -> Result<Vec<u32>> {
        let mut words: Vec<_> = phrase.iter().enumerate().collect();
        words.sort_by_key(|(_, word)| self.commonness(word));
        let mut starts = Vec::new();
        for (step, (offset, word)) in words.into_iter().enumerate() {
            self.look_up(db, shard, word)?;
            if step == 0 {
                let shifted = self.positions.ones().filter_map(|at| at.checked_sub(offset));
                starts.extend(shifted.map(|start| start as u32));
            } else {
                starts.retain(|&start| self.positions.contains(start as usize + offset));
            }
            if starts.is_empty() {
                break;
            }
        }
        Ok(starts)
    }

    /// Leaves the word's positions in `self.positions`.
    fn look_up(&mut self, db: &Connection, shard: Shard, word: &'a QueryWord) -> Result<()> {
        let (positions, mut bytes) = (&mut self.positions, 0);
        positions.clear();
        let (first, last) = word.bounds();
        postings::read(db, shard.id, (first, Some(&last)), |postings| {
            if !word.matches_stem(postings.stem) {
                return Ok(());
            }
            bytes += postings.bytes();
            postings.for_each(|at| {
                ((at as usize) < positions.len()).then(|| positions.insert(at as usize))
            })
        })?;
        self.bytes.insert(word, bytes);
        Ok(())
    }
}

fn extents(entries: &[EntryEnd]) -> Vec<(EntryId, Range<u32>)> {
    let mut start = 0;
    entries.iter().map(|&(id, end)| (id, std::mem::replace(&mut start, end)..end)).collect()
}
