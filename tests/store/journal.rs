//! Random histories, compared with a model in which every session is a plain list.

use std::collections::BTreeMap;

use clyde::internals::conversation::{Block, Context, Message, Reasoning};
use clyde::internals::store::{Entry, EntryId, Journal, Store, Window};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Shelf, fork, new, prefix, user};
use crate::support::seeded;

type History = Vec<(EntryId, Entry)>;

#[derive(Clone, Debug)]
enum Step {
    Append(Vec<(u8, usize)>),
    Fork,
    Rewind(usize),
    Reopen,
    Delete,
    SubAgent,
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let step = prop_oneof![
        6 => prop::collection::vec((0..12u8, 0..50usize), 1..5).prop_map(Step::Append),
        2 => Just(Step::Fork),
        1 => (0..50usize).prop_map(Step::Rewind),
        1 => Just(Step::Reopen),
        1 => Just(Step::Delete),
        1 => Just(Step::SubAgent),
    ];
    prop::collection::vec((0..8usize, step), 1..30)
}

fn entry(kind: u8, number: usize, window: &Window) -> Entry {
    let thought = Block::Reasoning(Reasoning { text: "hm".into(), replay: Value::Null });
    match kind {
        0..4 => user(&format!("request {number}")),
        4..7 => Entry::Message(
            Message::assistant(vec![thought, Block::Text(number.to_string())], "m").into(),
        ),
        7 => prefix(&"p".repeat(number % 3)),
        8 => Entry::State {
            key: (number % 2).to_string(),
            value: json!((number > 15).then_some(number)),
        },
        9 | 10 => Entry::Compaction {
            summary: format!("summary {number}"),
            kept_from: window.ids.get(number % 6).copied(),
        },
        _ => Entry::Clear,
    }
}

fn check_window(window: &Window, history: &History) {
    let (mut messages, mut state) = (Vec::<(EntryId, Message)>::new(), BTreeMap::new());
    let mut expected_prefix = Default::default();
    for (id, entry) in history.iter().cloned() {
        if matches!(entry, Entry::Prefix { .. } | Entry::Compaction { .. }) {
            for (_, message) in &mut messages {
                message.blocks.retain(|block| !matches!(block, Block::Reasoning(_)));
            }
        }
        match entry {
            Entry::Message(message) => messages.push((id, Message::clone(&message))),
            Entry::Prefix { prefix, basis } => expected_prefix = (prefix, basis),
            Entry::State { key, value } => drop(state.insert(key, value)),
            Entry::Clear => messages.clear(),
            Entry::Compaction { summary, kept_from } => {
                let kept = kept_from.map(|first| {
                    let after = |(id, _): &(EntryId, _)| *id != first;
                    let kept: Vec<_> = messages.iter().cloned().skip_while(after).collect();
                    assert!(!kept.is_empty());
                    kept
                });
                let summary = Block::Context(Context::new("summary", summary));
                messages =
                    [vec![(id, Message::user(vec![summary]))], kept.unwrap_or_default()].concat();
            }
        }
    }
    state.retain(|_, value| !value.is_null());
    let found = window.ids.iter().zip(&window.messages).map(|(id, m)| (*id, Message::clone(m)));
    assert_eq!(found.collect::<Vec<_>>(), messages);
    assert_eq!((window.prefix.clone(), window.basis.clone()), expected_prefix);
    assert_eq!(window.state, state);
}

fn check(store: &Store, journal: &Journal, history: &History) {
    let head = store.find_by_uuid(&journal.session().uuid).unwrap().unwrap().head;
    assert_eq!(head, history.last().map(|(id, _)| *id));
    assert_eq!(journal.session().head, head);
    assert_eq!(&store.history(head).unwrap(), history);
    let is_shown = |entry: &Entry| !matches!(entry, Entry::State { .. } | Entry::Prefix { .. });
    let latest = history.iter().rev().filter(|(_, entry)| is_shown(entry)).take(3);
    assert!(store.latest(head, 3).unwrap().iter().rev().map(|it| it.id).eq(latest.map(|it| it.0)));
    assert!(history.is_sorted_by(|a, b| a.0 < b.0));
    check_window(journal.window(), history);
    check_window(&store.window(head).unwrap(), history);

    let requests = history
        .iter()
        .enumerate()
        .filter(|(_, (_, entry))| entry.message().is_some_and(|m| m.is_request()));
    let expected: Vec<_> =
        requests.map(|(at, (id, _))| (*id, at.checked_sub(1).map(|at| history[at].0))).collect();
    let found = store.requests(head).unwrap();
    assert_eq!(
        found.iter().map(|request| (request.id, request.before)).collect::<Vec<_>>(),
        expected
    );
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_mix_of_appends_forks_rewinds_and_deletes_matches_plain_lists(steps in steps()) {
        play(steps);
    }
}

fn play(steps: Vec<(usize, Step)>) {
    let store = Store::in_memory().unwrap();
    let start = |name: &str| (store.create(new("/p".as_ref(), name)).unwrap(), History::new());
    let mut sessions = vec![start("first")];
    for (number, (which, step)) in steps.into_iter().enumerate() {
        let (mut journal, mut history) = sessions.swap_remove(which % sessions.len());
        let session = journal.session().clone();
        match step {
            Step::Append(kinds) => {
                // Only the first of a batch can name a message that is sure to be in the window.
                let windows = [journal.window().clone(), Window::default()];
                let entries = kinds
                    .iter()
                    .enumerate()
                    .map(|(at, &(kind, n))| entry(kind, n, &windows[at.min(1)]));
                let entries: Vec<_> = entries.collect();
                let head = journal.append(entries.clone()).unwrap();
                let ids = store.history(Some(head)).unwrap().into_iter().skip(history.len());
                history.extend(ids.map(|(id, _)| id).zip(entries));
            }
            Step::Fork => {
                sessions.push((fork(&store, &session, &format!("f{number}")), history.clone()))
            }
            Step::Rewind(kept) => {
                history.truncate(kept % (history.len() + 1));
                journal.move_head(history.last().map(|(id, _)| *id)).unwrap();
            }
            Step::Reopen => journal = store.resume(&session).unwrap(),
            Step::Delete => {
                store.delete(store.condemn(&session).unwrap()).unwrap();
                store.scrub().unwrap();
                (journal, history) = start(&session.name);
            }
            Step::SubAgent => {
                journal
                    .subagent_journals()
                    .branch("call")
                    .unwrap()
                    .append(vec![user("task")])
                    .unwrap();
            }
        }
        sessions.push((journal, history));
    }
    for (journal, history) in &sessions {
        check(&store, journal, history);
        let other = Store::in_memory().unwrap();
        let copy =
            other.copy_from(&store, journal.session().head, new("/q".as_ref(), "copy")).unwrap();
        assert_eq!(copy.window().messages, journal.window().messages);
        assert_eq!(copy.window().state, journal.window().state);
    }
}

#[test]
fn a_session_is_whole_when_the_store_is_opened_again() {
    let shelf = Shelf::new();
    let mut journal = shelf.start("auth");
    journal.append(vec![prefix("be brief"), user("fix\nthe login")]).unwrap();
    journal.change_setup(|setup| setup.model = "other".into()).unwrap();
    journal.sync().unwrap();
    let written = journal.window().clone();
    drop(journal);

    let store = Store::open(&shelf.folder()).unwrap();
    let journal = store.resume(&shelf.session("auth")).unwrap();
    assert_eq!(journal.window().messages, written.messages);
    assert_eq!(journal.window().prefix.system, "be brief");
    assert_eq!(journal.session().setup.model, "other");
    assert_eq!(journal.session().last_request, "fix the login");
    assert_eq!(shelf.session("auth").running, Some(std::process::id()));
}
