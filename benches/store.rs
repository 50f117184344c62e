//! The store with 10,000 sessions and 1 GB of history.

use std::time::Instant;

use anyhow::{Result, ensure};
use clyde::internals::conversation::{Block, Message, Prefix};
use clyde::internals::store::{Entry, Journal, NewSession, SessionSetup, Store};
use clyde::internals::text;

use super::model::{Model, say};
use super::{Bench, output, time};

const SESSIONS: usize = 10_000;
const MESSAGES: usize = 50;
const MESSAGE_BYTES: usize = 2_150;
const RUNS: usize = 15;

pub fn run(bench: &Bench) -> Result<()> {
    let mut words = Words(1);
    fill(bench, &mut words)?;
    journal(bench, &mut words)?;
    for (line, prints) in [
        ("list", true),
        ("list --json", true),
        ("tree", true),
        ("search needle", true),
        ("search w0", true),
        ("search w0 w1 w2", true),
        ("search w900 w901", true),
        ("search '\"w3 w4\"'", true),
        ("search 'w12*'", true),
        ("search 'w1*'", true),
        ("search 'w12*' needle", false),
        ("search w10 absent", false),
        ("search '\"w0 w1 w2 w3 w4 w5 w6 w7\"'", false),
        ("inspect s0", true),
        ("__complete bash clyde resume s99", true),
    ] {
        time(&format!("clyde {line}"), RUNS, |_| {
            let printed = output(&mut bench.command(line))?;
            ensure!(printed.is_empty() != prints, "`clyde {line}` printed {printed:?}");
            Ok(())
        })?;
    }
    let apart = bench.scaled(SESSIONS) / 5;
    time("clyde delete", 5, |run| {
        output(&mut bench.command(&format!("delete s{} --force", run * apart)))
    })?;
    time("clyde prune, of them all", 1, |_| output(&mut bench.command("prune --older-than 0s")))
}

fn open(bench: &Bench) -> Result<Store> {
    Store::open(&bench.home.join(".clyde"))
}

fn start(bench: &Bench, store: &Store, name: &str) -> Result<Journal> {
    let setup = SessionSetup { model: "anthropic:claude-bench".into(), ..SessionSetup::default() };
    store.create(NewSession { project: &bench.project, name, setup, from: None })
}

fn fill(bench: &Bench, words: &mut Words) -> Result<()> {
    let (store, began) = (open(bench)?, Instant::now());
    let sessions = bench.scaled(SESSIONS);
    for number in 0..sessions {
        let mut entries = words.conversation(MESSAGES, MESSAGE_BYTES);
        if number % 1_000 == 0 {
            entries.push(message(0, "a needle".into()));
        }
        start(bench, &store, &format!("s{number}"))?.append(entries)?;
        if number % 100 == 99 {
            output(&mut bench.command("search needle"))?;
        }
    }
    let history = text::size((sessions * MESSAGES * MESSAGE_BYTES) as u64);
    let size = text::size(store.file().map_or(Ok(0), |file| file.metadata().map(|it| it.len()))?);
    println!(
        "  {sessions} sessions, {history} of text, {size} on disk, made in {:.0?}",
        began.elapsed()
    );
    Ok(())
}

/// The parts of a launch, a tool round and an exit, each with the store opened anew.
fn journal(bench: &Bench, words: &mut Words) -> Result<()> {
    let prefix = Prefix { system: words.text(10_000), tools: Vec::new() };
    let first = vec![
        Entry::Prefix { prefix: prefix.into(), basis: "bench".into() },
        message(0, words.text(500)),
    ];
    let launch = |name: String| {
        let mut journal = start(bench, &open(bench)?, &name)?;
        journal.append(first.clone()).map(|_| journal)
    };
    time("open, create and append", RUNS, |run| launch(format!("launch{run}")))?;
    time("the same, then sync and close", RUNS, |run| launch(format!("exit{run}"))?.sync())?;

    let mut journal = launch("long".into())?;
    let mut messages = words.conversation(600, MESSAGE_BYTES).into_iter();
    time("append", 600, |_| journal.append(Vec::from_iter(messages.next())))?;
    let session = journal.session().clone();
    drop(journal);
    time("open and resume 600 messages", RUNS, |_| open(bench)?.resume(&session))
}

/// A session that long has been compacted, as it must be to fit any model.
pub fn forks(bench: &Bench) -> Result<()> {
    let mut words = Words(2);
    let model = Model::start();
    model.respond_with(|_| say("done"));
    for count in [10, bench.scaled(100_000)] {
        let mut journal = start(bench, &open(bench)?, &format!("m{count}"))?;
        for _ in 0..count / 100 {
            let mut entries = words.conversation(100, 200);
            entries.push(Entry::Compaction { summary: words.text(500), kept_from: None });
            journal.append(entries)?;
        }
        journal.append(words.conversation(10, 200))?;
        drop(journal);
        time(&format!("clyde fork -p, at {count} messages"), RUNS, |run| {
            output(&mut bench.talking_to(&model, &format!("fork m{count} m{count}-{run} -p go")))
        })?;
    }
    open(bench)?.index()?;
    let long = format!("m{}", bench.scaled(100_000));
    for line in [
        "log NAME",
        "inspect NAME",
        "export NAME -o long.html",
        "export NAME -o long.json",
        "import long.json --name copy-RUN",
        "fork NAME early-RUN --at 20 -p go",
        "resume NAME -p go",
        "search w0 w1",
        "delete copy-RUN --force",
    ] {
        time(&format!("clyde {}", line.replace("NAME", &long)), 3, |run| {
            let line = line.replace("NAME", &long).replace("RUN", &run.to_string());
            output(&mut bench.talking_to(&model, &line))
        })?;
    }
    Ok(())
}

fn message(number: usize, text: String) -> Entry {
    let blocks = vec![Block::Text(text)];
    let is_users = number.is_multiple_of(2);
    Entry::Message(
        if is_users { Message::user(blocks) } else { Message::assistant(blocks, "bench") }.into(),
    )
}

/// 50,000 words, `w0` the commonest, as unevenly used as those of a language.
struct Words(u64);

impl Words {
    fn text(&mut self, bytes: usize) -> String {
        let mut text = String::with_capacity(bytes + 8);
        while text.len() < bytes {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let rank = 50_000f64.powf((self.0 >> 40) as f64 / f64::from(1 << 24)) as u32 - 1;
            text += &format!("w{rank} ");
        }
        text
    }

    fn conversation(&mut self, messages: usize, bytes: usize) -> Vec<Entry> {
        (0..messages).map(|number| message(number, self.text(bytes))).collect()
    }
}
