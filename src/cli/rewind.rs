//! `clyde rewind`

use anyhow::Result;

use super::complete;
use crate::config::Paths;
use crate::error::Exit;
use crate::frontend::output;
use crate::sessions::branches::history_of;
use crate::sessions::branches::operations::require_no_ask;
use crate::sessions::branches::rewind::{self, RewindPoint, RewindScope, RewindTarget};
use crate::sessions::{archive, status};
use crate::{host, text};

#[derive(clap::Args)]
pub struct RewindArgs {
    /// The session
    #[arg(add = complete::sessions())]
    name: String,
    /// The message to go back to before, counting yours from 1 [default: the last]
    #[arg(long, value_name = "N")]
    to: Option<usize>,
    /// Restore the files and keep the conversation
    #[arg(long, conflicts_with = "conversation")]
    files: bool,
    /// Take back the conversation and keep the files
    #[arg(long)]
    conversation: bool,
    /// Go back to before the last rewind or merge; repeat it to go further
    #[arg(long, conflicts_with_all = ["to", "files", "conversation"])]
    undo: bool,
    /// Take back the last undo
    #[arg(long, conflicts_with_all = ["to", "files", "conversation", "undo"])]
    redo: bool,
    /// Also restore files that may hold someone else's work
    #[arg(long, conflicts_with = "conversation")]
    overwrite: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// List the messages, with the files that each changed
    #[arg(long, conflicts_with_all = ["to", "files", "conversation", "undo", "redo", "overwrite"])]
    list: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: RewindArgs, paths: Paths) -> Result<()> {
    let (config, store, session) = archive::find(&paths, &args.name)?;
    let _borrowed = host::borrow(&paths, &store, &session).await?;
    let mut journal = store.resume(&session)?;
    let checkpoints = history_of(&paths, &config.base()?, &session)?.into();
    if args.list {
        let points = rewind::points(&journal, &checkpoints)?;
        return if args.json { output::json(&points) } else { output::report(table(points)) };
    }
    let scope = match (args.files, args.conversation) {
        (true, _) => RewindScope::Files,
        (_, true) => RewindScope::Conversation,
        _ => RewindScope::Both,
    };
    let target = if args.undo {
        RewindTarget::Undo
    } else if args.redo {
        RewindTarget::Redo
    } else {
        RewindTarget::Message { number: args.to, scope }
    };
    let plan = rewind::plan(&journal, &checkpoints, target, args.overwrite)?;
    if args.json { output::json(&plan.to_json()) } else { output::report(&plan) }?;
    if args.dry_run {
        return Ok(());
    }
    require_no_ask(&session)?;
    let leaves_files_alone = plan.leaves_files_alone();
    if leaves_files_alone && !args.yes {
        output::say("--overwrite restores the files that are left alone as well.");
    }
    if !args.yes && !output::confirm("Rewind?", "--yes")? {
        return Err(Exit::FAILED.into());
    }
    let rewound = rewind::apply(plan, &mut journal, &checkpoints)?;
    status::announce_change(&paths);
    output::say(rewound.summary);
    let name = shlex::try_quote(&session.name)?;
    let back = if rewound.was_undo { "--redo" } else { "--undo" };
    output::say(format_args!("`clyde rewind {name} {back}` takes this back."));
    // The same command again would go back by one more message.
    if leaves_files_alone {
        let to = args.to.map(|number| format!(" --to {number}")).unwrap_or_default();
        let flags = [(args.files, " --files"), (args.undo, " --undo"), (args.redo, " --redo")];
        let flags = String::from_iter(flags.iter().filter(|it| it.0).map(|it| it.1));
        output::say(format_args!(
            "To also restore the files that were left alone, run `clyde rewind {name} {back}` \
             and then `clyde rewind {name}{to}{flags} --overwrite`."
        ));
    }
    if rewound.complete { Ok(()) } else { Err(Exit::FAILED.into()) }
}

fn table(points: Vec<RewindPoint>) -> String {
    let row = |RewindPoint { number, text, files }| {
        vec![number.to_string(), text::one_line(&text, 50), text::one_line(&files.join(" "), 50)]
    };
    text::table(&["N", "MESSAGE", "FILES"], points.into_iter().map(row))
}
