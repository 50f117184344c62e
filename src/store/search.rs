//! Finding sessions by their words.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::path::Path;

use anyhow::{Result, ensure};
use rusqlite::{Connection, params};
use rustc_hash::FxHashMap;

use super::columns::key;
use super::entries::{LoggedEntry, kind};
use super::index::ShardDirectory;
use super::query::Query;
use super::runs::{self, EntryId, RunSpan};
use super::shards::ShardSearch;
use super::{Session, Store, entries, excerpts, sessions, words};

const MAX_QUERY_CHARS: usize = 1_000;
const HITS_SHOWN: usize = 3;
/// Of a session's latest hits, those in what was said are shown before those in tool output.
const HITS_CONSIDERED: usize = 24;

pub struct SessionMatch {
    pub session: Session,
    pub hits: Vec<SearchHit>,
}

pub struct SearchHit {
    pub logged: LoggedEntry,
    /// The number of the user's message that it belongs to.
    pub number: usize,
    /// Text around the words, in parts: every second part is a match.
    pub excerpt: Vec<String>,
}

impl Store {
    /// The most recently used sessions whose conversation has a message with all of the words. A
    /// message that forks share counts for the oldest of them. `None` covers every project.
    pub fn search(
        &self,
        typed: &str,
        project: Option<&Path>,
        limit: usize,
    ) -> Result<Vec<SessionMatch>> {
        ensure!(
            typed.chars().count() <= MAX_QUERY_CHARS,
            "a search takes up to {MAX_QUERY_CHARS} characters; use fewer words"
        );
        let Some(typed) = Query::parse(typed) else { return Ok(Vec::new()) };
        project.map_or(Ok(()), |project| self.follow(project))?;
        self.index()?;
        // Where no whole word matches, the words are taken as beginnings.
        let mut queries = vec![typed.clone(), typed.as_prefixes()];
        queries.dedup();
        let mut found = self.database.read(|db| {
            let (owned, directory) = (owned(db, project)?, ShardDirectory::of(db, RunSpan::ALL)?);
            for query in &queries {
                let found = find(db, query, &owned, &directory, limit)?;
                if !found.is_empty() {
                    return Ok(found);
                }
            }
            Ok(Vec::new())
        })?;
        let holders = self.holders();
        for SessionMatch { session, hits } in &mut found {
            session.running = holders.of(&session.uuid);
            let requests = self.request_ids(hits.last().map(|hit| hit.logged.id))?;
            for hit in hits {
                hit.number = requests.partition_point(|id| *id <= hit.logged.id);
            }
        }
        Ok(found)
    }
}

/// The part of a session's conversation that no older session has, the latest span first.
struct OwnEntries {
    session: i64,
    last_used: i64,
    spans: Vec<RunSpan>,
}

/// The most recently used first.
fn owned(db: &Connection, project: Option<&Path>) -> Result<Vec<OwnEntries>> {
    let bases = runs::bases(db)?;
    let mut oldest_first = db.prepare(
        "SELECT id, last_used, head FROM sessions WHERE ifnull(project = ?, 1) ORDER BY id",
    )?;
    let (mut owned, mut taken) = (Vec::new(), FxHashMap::<i64, EntryId>::default());
    for row in oldest_first.query_map([project.map(key)], |row| row.try_into())? {
        let (session, last_used, mut next): (_, _, Option<EntryId>) = row?;
        let mut spans = Vec::new();
        while let Some(last) = next.take() {
            match taken.get(&last.run()) {
                Some(&end) if end >= last => break,
                Some(&end) => spans.push(RunSpan { first: EntryId(end.0 + 1), last }),
                None => {
                    spans.push(RunSpan::up_to(last));
                    next = bases.get(&last.run()).copied();
                }
            }
            taken.insert(last.run(), last);
        }
        owned.push(OwnEntries { session, last_used, spans });
    }
    owned.sort_unstable_by_key(|own| Reverse((own.last_used, own.session)));
    Ok(owned)
}

fn find(
    db: &Connection,
    query: &Query,
    owned: &[OwnEntries],
    directory: &ShardDirectory,
    limit: usize,
) -> Result<Vec<SessionMatch>> {
    let mut search = ShardSearch::new(query);
    let (mut answers, mut found) = (FxHashMap::default(), Vec::new());
    for own in owned {
        if found.len() == limit {
            break;
        }
        let mut ids = Vec::new();
        for (span, shard) in own.spans.iter().flat_map(|&span| directory.parts(span)) {
            let matches = match answers.entry(shard) {
                Entry::Occupied(answer) => answer.into_mut(),
                Entry::Vacant(_) if ids.len() >= HITS_SHOWN => break,
                Entry::Vacant(unasked) => unasked.insert(search.matches(db, shard)?),
            };
            ids.extend(
                matches.range(span.first..=span.last).rev().take(HITS_CONSIDERED - ids.len()),
            );
        }
        if !ids.is_empty() {
            found.push(SessionMatch {
                session: sessions::get(db, own.session)?,
                hits: best(db, query, ids)?,
            });
        }
    }
    Ok(found)
}

fn best(db: &Connection, query: &Query, ids: Vec<EntryId>) -> Result<Vec<SearchHit>> {
    let mut is_output = db.prepare_cached("SELECT kind = ? FROM entries WHERE id = ?")?;
    let (mut said, mut output) = (Vec::new(), Vec::new());
    for id in ids {
        match is_output.query_row(params![kind::FEEDBACK, id], |row| row.get(0))? {
            true => output.push(id),
            false => said.push(id),
        }
        if said.len() == HITS_SHOWN {
            break;
        }
    }
    let in_order: BTreeSet<_> = said.into_iter().chain(output).take(HITS_SHOWN).collect();
    let hit = |id| {
        let logged = entries::get(db, id)?;
        let excerpt = excerpts::excerpt(&words::text_of(&logged.entry), query);
        Ok(SearchHit { logged, number: 0, excerpt })
    };
    in_order.into_iter().map(hit).collect()
}
