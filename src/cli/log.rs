//! `clyde log`

use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use serde_json::json;

use super::complete;
use super::interrupt::until_interrupted;
use crate::config::Paths;
use crate::frontend::output;
use crate::host::ActivityWatch;
use crate::sessions::archive::transcript::ItemContent;
use crate::sessions::archive::{self, transcript};
use crate::sessions::numbered_request;
use crate::sessions::status::{self, StoredStatus};
use crate::store::Store;
use crate::text::printable;

#[derive(clap::Args)]
pub struct LogArgs {
    /// The session
    #[arg(add = complete::sessions())]
    name: String,
    /// Only these messages of yours and their turns, such as 3, 3-5 or 3-
    #[arg(value_parser = parse_range, conflicts_with = "follow")]
    range: Option<RangeInclusive<usize>>,
    /// Show tool input and output whole, and context and reasoning
    #[arg(long)]
    full: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Go on printing what is added, until Ctrl+C. JSON then takes one line for each item
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(args: LogArgs, paths: Paths) -> Result<()> {
    let store = archive::open_despite_settings(&paths, output::say)?;
    let session = store.require(&paths.project.main, &args.name)?;
    status::mark_seen(&paths, &store, &session)?;
    if args.follow {
        return until_interrupted(follow(&args, &paths, &store, &session.uuid)).await;
    }
    let mut items = transcript::read(&store, &session)?;
    if let Some(range) = &args.range {
        numbered_request(&store, &session, *range.start())?;
        let mut turn = 0;
        items.retain(|item| {
            if let ItemContent::Message { number: Some(number), .. } = item.content {
                turn = number;
            }
            range.contains(&turn)
        });
    }
    if args.json {
        output::json(&items)?;
    } else {
        output::show(transcript::plain(&items, args.full))?;
    }
    StoredStatus::of(&store, &session.uuid)?.failure().inspect(|it| say_failure(it));
    Ok(())
}

fn parse_range(written: &str) -> Result<RangeInclusive<usize>, &'static str> {
    let (first, last) = written.split_once('-').unwrap_or((written, written));
    let last = if last.is_empty() { Some(usize::MAX) } else { last.parse().ok() };
    let range = first.parse().ok().zip(last).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or("give numbers such as 3, 3-5 or 3-")
}

fn say_failure(failure: &str) {
    output::say(format_args!("Its last turn failed: {failure}"));
}

async fn follow(args: &LogArgs, paths: &Paths, store: &Store, uuid: &str) -> Result<()> {
    let (watch, mut head, mut printed) = (ActivityWatch::new(paths)?, None, None);
    let (mut length, mut told) = (0, None);
    loop {
        // The failure is read first, so that all that led to it is printed before it.
        let failure = StoredStatus::of(store, uuid)?.failure();
        let session = store.find_by_uuid(uuid)?.context("the session was deleted")?;
        if std::mem::replace(&mut head, session.head) != session.head {
            let mut items = transcript::read(store, &session)?;
            let kept = items.iter().filter(|item| Some(item.at) <= printed).count();
            if kept < std::mem::replace(&mut length, items.len()) {
                output::say("(The conversation was rewound.)");
            }
            items.retain(|item| Some(item.at) > printed);
            printed = items.last().map(|item| item.at).or(printed);
            let text = match args.json {
                true => items.iter().map(|item| format!("{}\n", json!(item))).collect(),
                false => transcript::plain(&items, args.full),
            };
            let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            output::write(format!("{}{end}", printable(&text)).as_bytes())?;
        }
        if std::mem::replace(&mut told, failure) != told {
            told.as_deref().inspect(|it| say_failure(it));
        }
        watch.changed().await;
    }
}
