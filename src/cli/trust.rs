//! `clyde trust`

use anyhow::Result;
use serde_json::json;

use crate::config::{self, Config, Paths, TrustItem};
use crate::error::Exit;
use crate::extensions::{checks, installed};
use crate::frontend::output;
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct TrustArgs {
    /// Accept it all without asking
    #[arg(short, long, conflicts_with = "revoke")]
    yes: bool,
    /// Take back every yes in this project
    #[arg(long)]
    revoke: bool,
    /// List the items as JSON; without --yes nothing is accepted
    #[arg(long)]
    json: bool,
}

pub async fn run(args: TrustArgs, paths: Paths) -> Result<()> {
    if args.revoke {
        let revoked = config::revoke_trust(&paths)?;
        output::say(format_args!("Took back the trust in {}.", count(revoked, "item")));
        return if args.json { output::json(&json!({"revoked": revoked})) } else { Ok(()) };
    }
    let config = Config::load(&paths, false)?;
    let items = [
        config.trust_items(),
        config.agent_files(),
        checks::trust_items(&paths),
        installed::trust_items(&paths)?,
    ]
    .concat();
    let new: Vec<_> = items.iter().filter(|item| !config.is_trusted(item)).cloned().collect();
    if args.json {
        if args.yes {
            config::trust(&paths, &new)?;
        }
        let listed = |item: &TrustItem| {
            let mut listed = json!(item);
            listed["trusted"] = (args.yes || config.is_trusted(item)).into();
            listed
        };
        return output::json(&items.iter().map(listed).collect::<Vec<_>>());
    }
    if new.is_empty() {
        output::say(match items.len() {
            0 => "This project asks for nothing that needs trust.".into(),
            all => format!(
                "Nothing new: you trust all that this project asks for ({}).",
                count(all, "item")
            ),
        });
        return Ok(());
    }
    output::show(describe(&paths, &new))?;
    if !args.yes && !ask(&new)? {
        output::say("Nothing was trusted.");
        return Err(Exit::FAILED.into());
    }
    config::trust(&paths, &new)?;
    output::say(format_args!("Trusted {}.", count(new.len(), "item")));
    Ok(())
}

/// Shows the items at a launch, and records the yes if it gets one.
pub fn ask_at_launch(paths: &Paths, items: &[TrustItem]) -> Result<bool> {
    output::say_verbatim(describe(paths, items));
    let accepted = ask(items)?;
    if accepted {
        config::trust(paths, items)?;
    }
    Ok(accepted)
}

fn ask(items: &[TrustItem]) -> Result<bool> {
    output::confirm_by_line(&format!("Trust {}?", count(items.len(), "item")), "--yes")
}

/// Nothing is cut short, and each item keeps to its one line, so that none can hide in another.
fn describe(paths: &Paths, items: &[TrustItem]) -> String {
    let line = |text: &str| printable(text).replace('\n', "\\n");
    let mut shown = String::new();
    for same_file in items.chunk_by(|a, b| a.file == b.file) {
        shown += &format!("{} asks for:\n", line(&paths.shown(&same_file[0].file)));
        for item in same_file {
            shown += &format!("  {}: {}\n", item.kind, line(&item.content));
        }
    }
    shown
}
