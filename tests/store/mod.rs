//! The store, through its API.

mod crowd;
mod damage;
mod index;
mod journal;
mod sessions;

use std::path::{Path, PathBuf};

use clyde::internals::conversation::{Block, Message, Prefix};
use clyde::internals::store::{Entry, Journal, NewSession, Session, SessionSetup, Store};
use tempfile::TempDir;

/// A store and a project in a folder of their own.
pub struct Shelf {
    pub store: Store,
    pub project: PathBuf,
    root: TempDir,
}

impl Shelf {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().canonicalize().unwrap().join("project");
        std::fs::create_dir(&project).unwrap();
        Self { store: Store::open(&root.path().join("store")).unwrap(), project, root }
    }

    pub fn folder(&self) -> PathBuf {
        self.root.path().join("store")
    }

    pub fn start(&self, name: &str) -> Journal {
        self.store.create(new(&self.project, name)).unwrap()
    }

    pub fn session(&self, name: &str) -> Session {
        self.store.require(&self.project, name).unwrap()
    }
}

pub fn new<'a>(project: &'a Path, name: &'a str) -> NewSession<'a> {
    let setup = SessionSetup {
        model: "anthropic:test".into(),
        interactive: true,
        ..SessionSetup::default()
    };
    NewSession { project, name, setup, from: None }
}

pub fn fork(store: &Store, parent: &Session, name: &str) -> Journal {
    let from = Some((parent, parent.head));
    store.create(NewSession { from, ..new(&parent.project, name) }).unwrap()
}

pub fn user(text: &str) -> Entry {
    Entry::Message(Message::user(vec![Block::Text(text.into())]).into())
}

pub fn reply(text: &str) -> Entry {
    Entry::Message(Message::assistant(vec![Block::Text(text.into())], "anthropic:test").into())
}

pub fn prefix(system: &str) -> Entry {
    let prefix = Prefix { system: system.into(), tools: Vec::new() }.into();
    Entry::Prefix { prefix, basis: format!("basis of {}", system.len()) }
}

/// Words that compress to about half of their size, and no further.
pub fn noise(bytes: usize) -> String {
    let word =
        |number: usize| format!("{:.15} ", blake3::hash(&number.to_le_bytes()).to_hex().as_str());
    (0..bytes / 16).map(word).collect()
}
