//! `clyde update`

use anyhow::{Context, Result};
use serde_json::json;

use super::interrupt::until_interrupted;
use crate::config::{self, Config, Paths, SettingsScope};
use crate::error::Exit;
use crate::frontend::output;
use crate::maintenance::Installer;
use crate::maintenance::update::{Release, Updater, VersionStatus, notice_of};

#[derive(clap::Args)]
pub struct UpdateArgs {
    /// Only report: exit with 0 if current, 1 if a newer one exists, 2 if that cannot be told
    #[arg(long)]
    check: bool,

    /// Follow every commit on main, or the release tags, from now on
    #[arg(long, value_parser = ["latest", "stable"])]
    channel: Option<String>,

    /// Install this version, branch, tag or commit, even if it is older
    #[arg(long = "ref", value_name = "REF", conflicts_with = "check")]
    reference: Option<String>,

    /// Print what --check finds as JSON
    #[arg(long, requires = "check")]
    json: bool,
}

pub async fn run(args: UpdateArgs, paths: Paths) -> Result<()> {
    if let Some(channel) = &args.channel {
        config::edit(&paths, SettingsScope::User, &["update_channel"], Some(json!(channel)))?;
    }
    let channel = Config::load(&paths, false)?.base()?.settings.update_channel;
    let find = async {
        let updater = Updater::new(&paths).await?;
        let status = match &args.reference {
            Some(name) => VersionStatus::Behind(updater.named(name).await?),
            None => updater.check(channel).await?,
        };
        anyhow::Ok((updater, status))
    };
    let (updater, status) = find
        .await
        .map_err(|error| crate::error::usage(format!("cannot check for updates: {error:#}")))?;
    let installed = &updater.installed;
    let summary = match &status {
        VersionStatus::Current => format!("clyde is up to date, at {installed}."),
        VersionStatus::Behind(release) if args.check => format!("{} This is {installed}.", notice_of(&release.name)),
        VersionStatus::Behind(release) => format!("Moving to {} from {installed}.", release.name),
        VersionStatus::Ahead => format!("This copy, {installed}, has changes that its channel lacks, so it stays. `--ref` installs any version."),
        VersionStatus::NoRelease => "The source has no release tag yet, so nothing changes. `--channel latest` follows main.".into(),
    };
    if args.json {
        output::json(
            &json!({"channel": channel, "installed": installed.revision, "newest": status}),
        )?;
    } else {
        output::report(summary)?;
    }
    match status {
        VersionStatus::Behind(_) if args.check => Err(Exit::FAILED.into()),
        VersionStatus::Behind(release) => install(&updater, &release).await,
        _ => Ok(()),
    }
}

async fn install(updater: &Updater, release: &Release) -> Result<()> {
    let activity = match updater.installed.installer {
        Installer::Script { .. } => "Downloading",
        _ => "Building, which takes a few minutes",
    };
    let spinner = indicatif::ProgressBar::new_spinner().with_message(activity);
    spinner.enable_steady_tick(std::time::Duration::from_millis(120));
    let installed = until_interrupted(updater.install(release)).await;
    spinner.finish_and_clear();
    installed.context("the update failed, and the installed clyde is unchanged")?;
    output::report(format_args!("Installed {}.", release.name))
}
