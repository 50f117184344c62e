//! Searching and deleting in a store whose index has many shards.

use std::fs;

use clyde::internals::store::Store;
use proptest::prelude::*;

use super::{Shelf, fork, prefix, user};
use crate::support::{holds_text, seeded};

impl Shelf {
    fn sql(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.store.file().unwrap()).unwrap()
    }

    /// Indexes what is new, and makes what follows go to another shard.
    fn fill_shard(&self) {
        self.store.index().unwrap();
        self.sql().execute("UPDATE shards SET words = max(words, 2 << 20)", []).unwrap();
    }

    fn delete(&self, name: &str) {
        self.store.delete(self.store.condemn(&self.session(name)).unwrap()).unwrap();
        self.store.scrub().unwrap();
    }

    fn holds(&self, text: &str) -> bool {
        // Another process reads them: closing one of these files here would drop SQLite's locks.
        let mut cat = std::process::Command::new("find");
        cat.arg(self.folder()).args(["-type", "f", "-exec", "cat", "{}", "+"]);
        holds_text(&cat.output().unwrap().stdout, text)
    }

    fn found(&self, typed: &str) -> Vec<String> {
        let found = self.store.search(typed, None, 99).unwrap();
        found.into_iter().map(|one| one.session.name).collect()
    }
}

#[test]
fn a_delete_rewrites_no_shard_but_its_own() {
    let shelf = Shelf::new();
    for name in ["one", "two"] {
        for number in 0..2 {
            shelf.start(&format!("{name}{number}")).append(vec![user("some words")]).unwrap();
            shelf.store.index().unwrap();
        }
        shelf.fill_shard();
    }
    let blocks = || -> Vec<String> {
        let db = shelf.sql();
        let all = "SELECT group_concat(rowid || hex(block)) FROM postings GROUP BY shard";
        let mut all = db.prepare(all).unwrap();
        all.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let before = blocks();
    shelf.delete("two0");
    assert!(before.len() == 2 && blocks()[0] == before[0] && blocks()[1] != before[1]);
    assert_eq!(shelf.found("words"), ["two1", "one1", "one0"]);
}

#[test]
fn many_small_batches_make_few_shards_and_a_delete_finds_its_words_in_them() {
    let shelf = Shelf::new();
    shelf.start("ballast").append(vec![prefix(&"x".repeat(1 << 20))]).unwrap();
    for number in 0..80 {
        let text = format!("common z{number}lophon {}", "padding ".repeat(100));
        shelf.start(&number.to_string()).append(vec![user(&text)]).unwrap();
        shelf.store.index().unwrap();
    }
    let count = "SELECT count(*) FROM shards";
    assert!(shelf.sql().query_row(count, [], |row| row.get::<_, u32>(0)).unwrap() <= 7);
    assert!(shelf.holds("z17lophon"));
    shelf.delete("17");
    assert!(!shelf.holds("z17lophon"));
    assert_eq!(shelf.found("\"common z18lophon padding\""), ["18"]);
    assert_eq!(shelf.found("\"padding padding\"").len(), 79);
    assert!(shelf.found("\"padding common\"").is_empty());
}

#[test]
fn a_damaged_index_is_an_error_that_the_check_reports() {
    let shelf = Shelf::new();
    shelf.start("one").append(vec![user("some words")]).unwrap();
    shelf.store.index().unwrap();
    shelf.sql().execute("UPDATE postings SET block = substr(block, 1, 7)", []).unwrap();
    let error = shelf.store.search("words", None, 9).err().unwrap().to_string();
    assert!(error.contains("doctor --repair"), "{error}");
    assert_eq!(shelf.store.check(), ["the search index is damaged"]);
}

#[test]
fn a_store_is_little_larger_than_its_text() {
    let shelf = Shelf::new();
    let source = include_str!("../../src/store/journal.rs");
    let messages = (0..2_000).map(|number| &source[number * 5..][..2_100]).map(user).collect();
    shelf.start("long").append(messages).unwrap();
    shelf.store.index().unwrap();
    let pages: u32 = shelf.sql().pragma_query_value(None, "page_count", |row| row.get(0)).unwrap();
    assert!(pages * 4_096 < 2_000 * 2_100 * 13 / 10, "{pages}");
}

#[test]
fn a_delete_wipes_what_an_older_clyde_that_still_runs_has_freed() {
    let shelf = Shelf::new();
    shelf.start("ballast").append(vec![prefix(&"x".repeat(1 << 20))]).unwrap();
    for write in
        ["UPDATE sessions SET name = name", "INSERT OR IGNORE INTO unindexed VALUES (1, 1 << 24)"]
    {
        shelf.start("doomed");
        let older = shelf.sql();
        older
            .execute_batch("CREATE TABLE freed AS SELECT printf('%.99999c xylophone', '.')")
            .unwrap();
        older.execute_batch(&format!("DROP TABLE freed; {write}")).unwrap();
        assert!(shelf.holds("lophon"));
        shelf.delete("doomed");
        assert!(!shelf.holds("lophon"));
    }
}

#[test]
fn a_delete_of_most_of_the_store_gives_the_space_back_and_spares_a_fork() {
    let shelf = Shelf::new();
    let mut journal = shelf.start("long");
    journal.append(vec![user("shared")]).unwrap();
    fork(&shelf.store, journal.session(), "heir");
    journal.append(vec![user("xylophone"); 11_000]).unwrap();
    drop(journal);
    shelf.store.index().unwrap();
    shelf.delete("long");
    assert!(fs::metadata(shelf.store.file().unwrap()).unwrap().len() < 200_000);
    assert!(!shelf.holds("lophon"));
    assert_eq!(shelf.found("shared"), ["heir"]);
}

#[test]
fn a_delete_that_was_cut_short_is_finished_by_the_next() {
    let shelf = Shelf::new();
    for (name, text) in [("cut", "xylophone"), ("next", "other")] {
        shelf.start(name).append(vec![user(text)]).unwrap();
    }
    shelf.store.index().unwrap();
    let killed = Store::open(&shelf.folder()).unwrap();
    killed.delete(killed.condemn(&shelf.session("cut")).unwrap()).unwrap();
    assert!(shelf.holds("lophon") && shelf.found("xylophone").is_empty());
    shelf.delete("next");
    assert!(!shelf.holds("lophon"));
}

#[test]
fn a_session_longer_than_one_batch_is_indexed_to_its_end() {
    let shelf = Shelf::new();
    let long = |word: &str| user(&format!("{word}{}", " ".repeat(3 << 20)));
    shelf.start("long").append(["one", "two", "three"].map(long).into()).unwrap();
    shelf.start("short").append(vec![user("three")]).unwrap();
    assert_eq!(shelf.found("three"), ["short", "long"]);
}

/// No stemmer changes these.
const WORD: &str = "[kxz]{1,4}";

fn matches(message: &[String], terms: &[(Vec<String>, bool)]) -> bool {
    terms.iter().all(|(phrase, is_beginning)| {
        let (last, before) = phrase.split_last().unwrap();
        message.windows(phrase.len()).any(|words| {
            let (word, words) = words.split_last().unwrap();
            words == before && (word == last || *is_beginning && word.starts_with(last))
        })
    })
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn a_search_finds_what_reading_every_message_finds(
        messages in prop::collection::vec((0..8usize, prop::collection::vec(WORD, 1..9)), 90),
        queries in prop::collection::vec(
            prop::collection::vec((prop::collection::vec(WORD, 1..3), any::<bool>()), 1..4), 60),
    ) {
        let shelf = Shelf::new();
        let mut journals: Vec<_> = (0..8).map(|number| shelf.start(&number.to_string())).collect();
        for (at, (session, words)) in messages.iter().enumerate() {
            journals[*session].append(vec![user(&words.join(" "))]).unwrap();
            if at % 35 == 34 {
                shelf.fill_shard();
            }
        }
        drop(journals);
        shelf.delete("3");

        let expected = |terms: &[_]| -> Vec<String> {
            let has = |session| messages.iter().any(|it| it.0 == session && matches(&it.1, terms));
            (0..8).filter(|&session| session != 3 && has(session)).map(|it| it.to_string()).collect()
        };
        for mut terms in queries {
            let quoted = |(phrase, is_beginning): &(Vec<String>, bool)| {
                format!("\"{}{}\" ", phrase.join(" "), if *is_beginning { "*" } else { "" })
            };
            let typed: String = terms.iter().map(quoted).collect();
            if expected(&terms).is_empty() {
                terms.iter_mut().for_each(|term| term.1 |= term.0.last().unwrap().len() >= 3);
            }
            let mut found = shelf.found(&typed);
            found.sort();
            prop_assert_eq!(found, expected(&terms), "{}", typed);
        }
    }
}

proptest! {
    #![proptest_config(seeded(3))]

    /// SQLite moves rows between pages as it balances them, and must leave no copy behind.
    #[test]
    fn deleted_text_is_in_no_page_however_the_rows_were_mixed(
        stages in prop::collection::vec(
            prop::collection::vec((0..12usize, prop_oneof![1..4usize, 4..90usize, 90..500usize]), 600), 6),
    ) {
        let shelf = Shelf::new();
        let mark = |session: usize| format!("x{session}lophon{session}x");
        let mut journals: Vec<_> = (0..12).map(|session| shelf.start(&mark(session))).collect();
        for (stage, messages) in stages.iter().enumerate() {
            for (at, &(session, words)) in messages.iter().enumerate() {
                let session = session % journals.len();
                let text = format!("{stage}n{at}{} ", mark(session)).repeat(words);
                let entry = if at % 50 == 0 { prefix(&text) } else { user(&text) };
                journals[session].append(vec![entry]).unwrap();
                match at % 100 {
                    _ if at == 300 && stage % 2 == 1 => shelf.fill_shard(),
                    0 => shelf.store.index().unwrap(),
                    _ => {}
                }
            }
            journals.pop().unwrap().rename(&format!("{}-renamed", mark(journals.len()))).unwrap();
            let doomed = mark(journals.len());
            prop_assert!(shelf.holds(&doomed));
            shelf.delete(&format!("{doomed}-renamed"));
            prop_assert!(!shelf.holds(&doomed), "{}", doomed);
            let free = shelf.sql().pragma_query_value(None, "freelist_count", |row| row.get(0));
            prop_assert!(free != Ok(0), "the whole file was rewritten");
        }
        prop_assert_eq!(shelf.store.check(), [""; 0]);
    }
}
