//! The daily look for a newer version. It never delays a launch, and never installs anything.

use std::time::SystemTime;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::update::{Updater, VersionStatus};
use crate::config::Paths;
use crate::files::{self, Readers};
use crate::spec::{Settings, UpdateChannel};
use crate::text;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateCheck {
    checked: Timestamp,
    /// The answer holds for this channel, and for the program as it was then.
    channel: UpdateChannel,
    program_modified: SystemTime,
    newer: Option<String>,
}

/// The line to show if the last look found a newer version. Starts a new look if one is due.
pub fn news(paths: &Paths, settings: &Settings) -> Option<String> {
    if settings.no_update_check {
        return None;
    }
    let (file, channel) = (paths.clyde_home.join("update_check.json"), settings.update_channel);
    let program_modified =
        std::env::current_exe().and_then(|program| program.metadata()?.modified()).ok()?;
    let last =
        text::read(&file).ok().and_then(|text| serde_json::from_str::<UpdateCheck>(&text).ok());
    let last =
        last.filter(|last| last.channel == channel && last.program_modified == program_modified);
    let now = Timestamp::now();
    if last
        .as_ref()
        .is_none_or(|last| now.duration_since(last.checked) > SignedDuration::from_hours(24))
    {
        let paths = paths.clone();
        tokio::spawn(async move {
            let status: Result<_> =
                async { Updater::new(&paths).await?.check(channel).await }.await;
            let newer = if let Ok(VersionStatus::Behind(release)) = status {
                Some(release.name)
            } else {
                None
            };
            let answer = serde_json::to_vec(&UpdateCheck {
                checked: now,
                channel,
                program_modified,
                newer,
            })?;
            files::replace(&file, &answer, Readers::OwnerOnly)
        });
    }
    Some(format!("A newer clyde exists ({}); `clyde update` installs it.", last?.newer?))
}
