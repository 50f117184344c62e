//! The full-text index. An append only notes where it is behind; it catches up in batches.
//!
//! Each batch makes a shard, and small shards are merged as they pile up. A delete rewrites only the
//! shards that its session wrote to, and a search asks only those of the sessions that it gets to.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};

use super::columns::json_in;
use super::runs::{EntryId, RunSpan};
use super::shards::{Shard, ShardDraft};
use super::{Store, entries, words};

/// A shard of this many words is merged no further. Smaller shards make a delete quicker, and a
/// search for a rare word slower.
const SHARD_WORDS: u32 = 2 << 20;
/// The text that is indexed in one transaction, which other writers wait for.
const BATCH_BYTES: usize = 4 << 20;

/// Which shard has which entries.
pub struct ShardDirectory(BTreeMap<EntryId, Shard>);

impl Store {
    /// Brings the index up to date, so that the next search has nothing to do first.
    pub fn index(&self) -> Result<()> {
        if self.database.read(is_behind)? {
            self.database.write_in_steps(catch_up)?;
        }
        Ok(())
    }
}

pub fn note_new(db: &Connection, first: EntryId) -> Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO unindexed VALUES (?, ?)")?
        .execute(params![first.run(), first])?;
    Ok(())
}

fn is_behind(db: &Connection) -> Result<bool> {
    Ok(db.prepare("SELECT 1 FROM unindexed")?.exists([])?)
}

/// Indexes one batch, and returns whether there is more.
pub fn catch_up(db: &Connection) -> Result<bool> {
    // No search looks at what a sub-agent said.
    db.execute(
        "DELETE FROM unindexed WHERE (SELECT agent_call FROM runs WHERE id = run) NOT NULL",
        [],
    )?;
    let behind: Vec<EntryId> = db
        .prepare("SELECT first FROM unindexed ORDER BY run")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let (mut draft, mut bytes, mut firsts) = (ShardDraft::default(), 0, Vec::new());
    for first in behind {
        let before = draft.words();
        let left = add_run(db, &mut draft, first, &mut bytes)?;
        db.prepare_cached("DELETE FROM unindexed WHERE run = ?")?.execute([first.run()])?;
        left.map_or(Ok(()), |left| note_new(db, left))?;
        firsts.extend((draft.words() > before).then_some(first));
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    if !firsts.is_empty() {
        let merged = merge_smaller(db, &mut draft)?;
        let shard = replace(db, &merged, draft)?;
        let mut note = db.prepare_cached("INSERT OR REPLACE INTO indexed VALUES (?, ?)")?;
        firsts.iter().try_for_each(|first| note.execute(params![first, shard.id]).map(drop))?;
    }
    is_behind(db)
}

/// Adds a run's entries from `first` on, until the batch is full. Returns the first one left.
fn add_run(
    db: &Connection,
    draft: &mut ShardDraft,
    first: EntryId,
    bytes: &mut usize,
) -> Result<Option<EntryId>> {
    let mut new = db.prepare_cached(
        "SELECT id, body FROM entries WHERE id BETWEEN ? AND ? AND prefix IS NULL",
    )?;
    let mut rows = new.query([first, RunSpan::of_run(first.run()).last])?;
    while let Some(row) = rows.next()? {
        let id = row.get(0)?;
        if *bytes >= BATCH_BYTES {
            return Ok(Some(id));
        }
        // One damaged entry must not stop every search; it is reported when its session opens.
        let text = json_in(row, 1).map(|it| words::text_of(&it)).unwrap_or_default();
        if !text.is_empty() {
            draft.add(id, &text);
            *bytes += text.len();
        }
    }
    Ok(None)
}

/// Takes in each shard that is not much larger than the draft, so that a word is rewritten only a
/// few times and few shards are small.
fn merge_smaller(db: &Connection, draft: &mut ShardDraft) -> Result<Vec<Shard>> {
    let mut small = db.prepare("SELECT id, words FROM shards WHERE words < ? ORDER BY words")?;
    let mut merged = Vec::new();
    for row in small.query_map([SHARD_WORDS], |row| row.try_into())? {
        let (id, words): (i64, u32) = row?;
        if draft.words() >= SHARD_WORDS || words > 2 * draft.words() {
            break;
        }
        merge(db, draft, Shard { id })?;
        merged.push(Shard { id });
    }
    Ok(merged)
}

/// Leaves out the entries that have been deleted.
fn merge(db: &Connection, draft: &mut ShardDraft, shard: Shard) -> Result<()> {
    let is_stale: bool =
        db.query_row("SELECT stale FROM shards WHERE id = ?", [shard.id], |row| row.get(0))?;
    draft.merge(db, shard, |id| Ok(!is_stale || entries::exists(db, id)?))
}

fn replace(db: &Connection, old: &[Shard], draft: ShardDraft) -> Result<Shard> {
    // The old ones go first, so that their pages are used again.
    old.iter().try_for_each(|shard| shard.delete(db))?;
    let new = draft.write(db)?;
    let mut redirect = db.prepare("UPDATE indexed SET shard = ? WHERE shard = ?")?;
    old.iter().try_for_each(|shard| redirect.execute([new.id, shard.id]).map(drop))?;
    Ok(new)
}

/// Takes the end of a run out of every answer. Its words stay until `rewrite_stale`.
pub fn remove(db: &Connection, tail: RunSpan) -> Result<()> {
    for (_, shard) in ShardDirectory::of(db, RunSpan::of_run(tail.first.run()))?.parts(tail) {
        db.prepare_cached("UPDATE shards SET stale = TRUE WHERE id = ? AND NOT stale")?
            .execute([shard.id])?;
    }
    db.prepare_cached("DELETE FROM indexed WHERE first BETWEEN ? AND ?")?.execute(tail.bounds())?;
    Ok(())
}

/// Rids one shard of the words that were removed from it, and returns whether there are more.
pub fn rewrite_stale(db: &Connection) -> Result<bool> {
    let stale =
        || db.query_row("SELECT id FROM shards WHERE stale", [], |row| row.get(0)).optional();
    let Some(shard) = stale()?.map(|id| Shard { id }) else { return Ok(false) };
    if db.prepare("SELECT 1 FROM indexed WHERE shard = ?")?.exists([shard.id])? {
        let mut draft = ShardDraft::default();
        merge(db, &mut draft, shard)?;
        replace(db, &[shard], draft)?;
    } else {
        shard.delete(db)?;
    }
    Ok(stale()?.is_some())
}

/// Reads every shard to its end, which fails if one is damaged.
pub fn check(db: &Connection) -> Result<()> {
    let mut shards = db.prepare("SELECT id FROM shards")?;
    for id in shards.query_map([], |row| row.get(0))? {
        ShardDraft::default().merge(db, Shard { id: id? }, |_| Ok(false))?;
    }
    Ok(())
}

impl ShardDirectory {
    pub fn of(db: &Connection, within: RunSpan) -> Result<Self> {
        let mut query =
            db.prepare_cached("SELECT first, shard FROM indexed WHERE first BETWEEN ? AND ?")?;
        let rows =
            query.query_map(within.bounds(), |row| Ok((row.get(0)?, Shard { id: row.get(1)? })))?;
        Ok(Self(rows.collect::<Result<_, _>>()?))
    }

    /// A span of one run, cut where its shard changes, the latest part first.
    pub fn parts(&self, span: RunSpan) -> impl Iterator<Item = (RunSpan, Shard)> {
        let (run, mut last) = (RunSpan::up_to(span.last), span.last);
        self.0.range(run.first..=run.last).rev().map_while(move |(&first, &shard)| {
            let part = RunSpan { first: first.max(span.first), last };
            last = EntryId(first.0 - 1);
            (part.first <= part.last).then_some((part, shard))
        })
    }
}
