//! `clyde doctor`

use anyhow::Result;

use crate::config::{Config, Paths};
use crate::error::Exit;
use crate::frontend::output;
use crate::maintenance::doctor::{self, Diagnosis, Health};
use crate::maintenance::live;
use crate::provider::Providers;
use crate::spec::ModelChoice;
use crate::store::Store;
use crate::text::count;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Replace a damaged store with all that can be read of it
    #[arg(long)]
    repair: bool,

    /// Try the model itself with a short conversation, which costs a few cents
    #[arg(long, conflicts_with = "repair")]
    live: bool,

    /// The model to try [default: the one that sessions start on]
    #[arg(long, requires = "live")]
    model: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: DoctorArgs, paths: Paths) -> Result<()> {
    if args.repair {
        repair(&paths)?;
    }
    let findings = match args.live {
        true => try_model(args.model, &paths).await?,
        false => doctor::examine(&paths, false).await,
    };
    if args.json { output::json(&findings) } else { output::report(doctor::report(&findings)) }?;
    let is_well = findings.iter().all(|finding| finding.status != Health::Failed);
    if is_well { Ok(()) } else { Err(Exit::FAILED.into()) }
}

async fn try_model(name: Option<String>, paths: &Paths) -> Result<Vec<Diagnosis>> {
    let mut spec = Config::load(paths, false)?.base()?;
    spec.model = name.map_or(spec.model, ModelChoice::Named);
    let on_check = |check: &str| output::say(format_args!("Trying: {check}"));
    live::examine(&Providers::new(&spec.settings, paths), &spec.model, &on_check).await
}

fn repair(paths: &Paths) -> Result<()> {
    let folder = Config::load(paths, false)?.store_dir();
    if Store::open_existing(&folder).is_ok_and(|store| store.check().is_empty()) {
        output::say("The database of sessions is sound, so it is left as it is.");
        return Ok(());
    }
    doctor::ensure_writable(&folder)?;
    let saved = Store::salvage(&folder, &paths.project.main)?;
    let outcome = match saved.sessions {
        0 => "No session could be read, so the store starts empty".into(),
        sessions => format!(
            "Saved {}, with {} that could not be read",
            count(sessions, "session"),
            count(saved.lost_entries, "record")
        ),
    };
    output::say(format_args!("{outcome}. The damaged file is {}.", paths.shown(&saved.damaged)));
    Ok(())
}
