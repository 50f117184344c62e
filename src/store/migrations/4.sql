-- The index is made again, without FTS5. `migrate` has dropped the shards' own tables.
DROP TABLE shards;
DELETE FROM indexed;
INSERT OR REPLACE INTO unindexed SELECT id, id << 24 FROM runs;

-- A stale shard still holds the words of entries that were deleted.
CREATE TABLE shards (
    id INTEGER PRIMARY KEY,
    words INTEGER NOT NULL,
    stale INTEGER NOT NULL,
    entries BLOB NOT NULL
);

-- A block has the positions of some stems, in the order of the alphabet.
CREATE TABLE postings (shard INTEGER NOT NULL, last_stem TEXT NOT NULL, block BLOB NOT NULL);
CREATE INDEX postings_by_stem ON postings (shard, last_stem);

-- From this format on, the body of a long entry is a blob: its JSON, compressed with zstd.
