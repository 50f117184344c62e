//! The daily check for a newer version. It never delays a launch, and never installs anything.

use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::update::{Updater, VersionStatus, notice_of};
use crate::config::Paths;
use crate::files;
use crate::spec::{Settings, UpdateChannel};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateCheck {
    checked: Timestamp,
    /// The answer holds for this channel, and for the program as it was then.
    channel: UpdateChannel,
    program_modified: SystemTime,
    newer: Option<String>,
}

/// Returns the line to show if the last check found a newer version, and starts a check if one is due.
pub fn update_notice(paths: &Paths, settings: &Settings) -> Option<String> {
    if settings.no_update_check {
        return None;
    }
    let (file, channel) = (paths.clyde_home.join("update_check.json"), settings.update_channel);
    let program_modified =
        std::env::current_exe().and_then(|program| program.metadata()?.modified()).ok()?;
    let last = files::read_cache::<UpdateCheck>(&file)
        .filter(|last| last.channel == channel && last.program_modified == program_modified);
    let now = Timestamp::now();
    let age = last.as_ref().map(|last| now.duration_since(last.checked));
    if age.is_none_or(|age| age > SignedDuration::from_hours(24)) {
        let paths = paths.clone();
        tokio::spawn(async move {
            let newer = match async { Updater::new(&paths).await?.check(channel).await }.await {
                Ok(VersionStatus::Behind(release)) => Some(release.name),
                _ => None,
            };
            let check = UpdateCheck { checked: now, channel, program_modified, newer };
            files::write_cache(&file, &check)
        });
    }
    Some(notice_of(&last?.newer?))
}
