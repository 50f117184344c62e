//! The full-text index. An append only notes where it is behind; it catches up in batches.
//!
//! It is kept in shards, filled one after another, because FTS5 can neither forget a word nor
//! gather a beginning at less than the cost of a whole table. A delete rewrites only the shards
//! that its session wrote to, and a search asks only those of the sessions that it gets to.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};

use super::columns::json_in;
use super::runs::{EntryId, RunSpan};
use super::{Store, words};

/// Smaller shards make a delete quicker, and a search for a rare word and every launch slower.
const SHARD_BYTES: i64 = 16 << 20;
/// Of text indexed in one transaction, which other writers wait for.
const BATCH_BYTES: i64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct IndexShard(i64);

/// Which shard has which entries.
pub struct ShardDirectory(BTreeMap<EntryId, IndexShard>);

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
    if behind.is_empty() {
        return Ok(false);
    }
    let (shard, mut bytes) = IndexShard::unfilled(db)?;
    let enough = SHARD_BYTES.min(bytes + BATCH_BYTES);
    for first in behind {
        let left = shard.add(db, first, &mut bytes, enough)?;
        db.prepare_cached("DELETE FROM unindexed WHERE run = ?")?.execute([first.run()])?;
        left.map_or(Ok(()), |left| note_new(db, left))?;
        if bytes >= enough {
            break;
        }
    }
    db.execute("UPDATE shards SET bytes = ? WHERE id = ?", [bytes, shard.0])?;
    if bytes >= SHARD_BYTES {
        shard.rewrite(db)?;
    }
    is_behind(db)
}

/// Takes the end of a run out of every answer. Its words stay until `rewrite_stale`.
pub fn remove(db: &Connection, tail: RunSpan) -> Result<()> {
    for (_, shard) in ShardDirectory::of(db, RunSpan::of_run(tail.first.run()))?.parts(tail) {
        let removed = db
            .prepare_cached(&format!("DELETE FROM {} WHERE rowid BETWEEN ? AND ?", shard.table()))?
            .execute(tail.bounds())?;
        db.prepare_cached("UPDATE shards SET stale = stale OR ? WHERE id = ?")?
            .execute(params![removed > 0, shard.0])?;
    }
    db.prepare_cached("DELETE FROM indexed WHERE first BETWEEN ? AND ?")?.execute(tail.bounds())?;
    Ok(())
}

/// Rids one shard of the words that were removed from it, and returns whether there are more.
pub fn rewrite_stale(db: &Connection) -> Result<bool> {
    let stale =
        || db.query_row("SELECT id FROM shards WHERE stale", [], |row| row.get(0)).optional();
    let Some(shard) = stale()?.map(IndexShard) else { return Ok(false) };
    if db.prepare("SELECT 1 FROM indexed WHERE shard = ?")?.exists([shard.0])? {
        shard.rewrite(db)?;
    } else {
        db.execute(&format!("DROP TABLE {}", shard.table()), [])?;
        db.execute("DELETE FROM shards WHERE id = ?", [shard.0])?;
    }
    Ok(stale()?.is_some())
}

impl IndexShard {
    fn table(self) -> String {
        format!("words_{}", self.0)
    }

    /// The one to add to, and the bytes of text that it has.
    fn unfilled(db: &Connection) -> Result<(Self, i64)> {
        let select = "SELECT id, bytes FROM shards WHERE bytes < ?";
        if let Some((id, bytes)) =
            db.query_row(select, [SHARD_BYTES], |row| row.try_into()).optional()?
        {
            return Ok((Self(id), bytes));
        }
        db.execute("INSERT INTO shards VALUES (NULL, 0, FALSE)", [])?;
        let shard = Self(db.last_insert_rowid());
        let (table, tokenizer) = (shard.table(), words::TOKENIZER);
        db.execute_batch(&format!(
            "CREATE VIRTUAL TABLE {table} USING fts5 \
                 (text, content = '', contentless_delete = 1, tokenize = '{tokenizer}');
             INSERT INTO {table} ({table}, rank) VALUES ('deletemerge', 0)"
        ))?;
        Ok((shard, 0))
    }

    /// Adds a run's entries from `first` on, until it has `enough` bytes. Returns the first one left.
    fn add(
        self,
        db: &Connection,
        first: EntryId,
        bytes: &mut i64,
        enough: i64,
    ) -> Result<Option<EntryId>> {
        let run = RunSpan::of_run(first.run());
        if ShardDirectory::of(db, run)?.0.values().last() != Some(&self) {
            db.prepare_cached("INSERT OR REPLACE INTO indexed VALUES (?, ?)")?
                .execute(params![first, self.0])?;
        }
        let mut insert = db
            .prepare_cached(&format!("INSERT INTO {} (rowid, text) VALUES (?, ?)", self.table()))?;
        let mut new = db.prepare_cached(
            "SELECT id, body FROM entries WHERE id BETWEEN ? AND ? AND prefix IS NULL",
        )?;
        let mut rows = new.query([first, run.last])?;
        while let Some(row) = rows.next()? {
            let id = row.get(0)?;
            if *bytes >= enough {
                return Ok(Some(id));
            }
            // One damaged entry must not stop every search; it is reported when its session opens.
            let text = json_in(row, 1).map(|it| words::text_of(&it)).unwrap_or_default();
            if !text.is_empty() {
                insert.execute(params![id, words::with_initials(&text)])?;
                *bytes += text.len() as i64;
            }
        }
        Ok(None)
    }

    /// Merges it into one tree, which is also the quickest to ask.
    ///
    /// A row is added and removed so that there is a new tree to merge, which keeps FTS5 from two
    /// short cuts. It would only finish a merge that is under way, and keep the removed words in
    /// the part that is done. And it would move a lone tree up a level each time, until at 2,000
    /// levels it takes the table for damaged.
    fn rewrite(self, db: &Connection) -> Result<()> {
        let table = self.table();
        db.execute_batch(&format!(
            "INSERT INTO {table} (rowid, text) VALUES (0, 'new');
             DELETE FROM {table} WHERE rowid = 0;
             INSERT INTO {table} ({table}) VALUES ('optimize')"
        ))?;
        db.execute("UPDATE shards SET stale = FALSE WHERE id = ?", [self.0])?;
        Ok(())
    }

    /// In rising order.
    pub fn matches(self, db: &Connection, expression: &str) -> Result<Vec<EntryId>> {
        let mut query =
            db.prepare_cached(&format!("SELECT rowid FROM {}(?) ORDER BY rowid", self.table()))?;
        Ok(query.query_map([expression], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

impl ShardDirectory {
    pub fn of(db: &Connection, within: RunSpan) -> Result<Self> {
        let mut query =
            db.prepare_cached("SELECT first, shard FROM indexed WHERE first BETWEEN ? AND ?")?;
        let rows =
            query.query_map(within.bounds(), |row| Ok((row.get(0)?, IndexShard(row.get(1)?))))?;
        Ok(Self(rows.collect::<Result<_, _>>()?))
    }

    /// A span of one run, cut where its shard changes, the latest part first.
    pub fn parts(&self, span: RunSpan) -> impl Iterator<Item = (RunSpan, IndexShard)> {
        let (run, mut last) = (RunSpan::up_to(span.last), span.last);
        self.0.range(run.first..=run.last).rev().map_while(move |(&first, &shard)| {
            let part = RunSpan { first: first.max(span.first), last };
            last = EntryId(first.0 - 1);
            (part.first <= part.last).then_some((part, shard))
        })
    }
}
