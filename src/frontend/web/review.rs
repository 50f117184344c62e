//! What the Changes tab reads: diffs, the ways to finish, and the forks of a trial.

use anyhow::Context;
use axum::Json;
use axum::extract::{Path, Query, State};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::HttpResult;
use super::registry::RegistryState;
use crate::config::Config;
use crate::sessions::archive::html::diff::{self, DiffRow, DiffSource};
use crate::sessions::archive::listing::SessionSummary;
use crate::sessions::archive::work_status::WorkStatuses;
use crate::sessions::branches::diff::{FilePatch, SessionDiff};
use crate::sessions::declared::{self, AssignmentRecord};
use crate::sessions::display;
use crate::store::Session;

/// The most that one answer shows, of all files or of one. The other files are only listed.
const MAX_SHOWN_BYTES: usize = 2 << 20;
/// A longer diff, such as a lock file's, is shown only when it is asked for.
const MAX_UNASKED_LINES: usize = 1_000;

#[derive(Deserialize)]
pub struct ChangesParams {
    /// The id of a session whose files are the old side.
    against: Option<String>,
    /// Only this file.
    file: Option<String>,
    #[serde(default)]
    whole: bool,
}

#[derive(Serialize)]
pub struct ReviewedFile {
    path: String,
    action: &'static str,
    added: usize,
    removed: usize,
    /// A digest that changes with the file's diff.
    digest: String,
    rows: Option<Vec<DiffRow>>,
}

pub async fn changes(
    State(registry): RegistryState,
    Path(id): Path<String>,
    Query(ChangesParams { against, file, whole }): Query<ChangesParams>,
) -> HttpResult<Json<Vec<ReviewedFile>>> {
    let comparing = registry.read_session(&id, move |paths, store, session| {
        let spec = Config::load(paths, false)?.base()?;
        let mut diff = match against {
            Some(id) => {
                let other = store.find_by_uuid(&id)?.filter(|it| it.project == session.project);
                let other = other.context("the other session is not in this project any more")?;
                SessionDiff::between(paths, &spec, store, [&other, &session])?
            }
            None => SessionDiff::of(paths, &spec, store, &session)?,
        };
        for changes in [&mut diff.changes, &mut diff.ignored] {
            changes
                .retain(|it| file.as_ref().is_none_or(|file| it.path.to_string_lossy() == *file));
        }
        let mut room = MAX_SHOWN_BYTES;
        let admit = |(mut patch, text): (FilePatch, Option<String>)| {
            let bytes = patch.patch.len() + text.as_ref().filter(|_| whole).map_or(0, String::len);
            let is_wanted = file.is_some() || patch.added + patch.removed <= MAX_UNASKED_LINES;
            let is_shown = is_wanted && bytes <= room;
            room -= if is_shown { bytes } else { 0 };
            let digest = blake3::hash(patch.patch.as_bytes()).to_hex()[..16].into();
            let hunks = Some(std::mem::take(&mut patch.patch)).filter(|_| is_shown);
            (patch, digest, hunks.map(|hunks| (hunks, text)))
        };
        let ignored = diff.ignored_patches().map(|patch| (patch, None));
        let admitted: Vec<_> = diff.patches_with_texts().chain(ignored).map(admit).collect();
        let reviewed = admitted.into_par_iter().map(|(patch, digest, shown)| {
            let FilePatch { path, action, added, removed, .. } = patch;
            let rows = shown.map(|(hunks, text)| {
                let (path, text) = (path.as_ref(), text.as_deref());
                diff::rows(below_title(&hunks), DiffSource { path, text, is_whole: whole })
            });
            ReviewedFile { path, action, added, removed, digest, rows }
        });
        Ok(reviewed.collect())
    });
    Ok(Json(comparing.await?))
}

/// The page names the file, and says whether it is new or deleted.
fn below_title(patch: &str) -> &str {
    let below = patch.split_once('\n').map_or("", |(_, rest)| rest);
    let usual_modes = ["new file mode 100644\n", "deleted file mode 100644\n"];
    usual_modes.iter().find_map(|line| below.strip_prefix(line)).unwrap_or(below)
}

pub async fn steps(
    State(registry): RegistryState,
    Path(id): Path<String>,
) -> HttpResult<Json<Value>> {
    let steps = registry.read_session(&id, |_, store, session| {
        let mut steps = display::finishing_steps(&session);
        if declared::is_trial(&session) && !declared::rivals(store, &session)?.is_empty() {
            let description = "Land this fork and delete the others; it asks first";
            steps.push(display::FinishingCommand { label: "Pick", command: "/pick", description });
        }
        Ok(json!(steps))
    });
    Ok(Json(steps.await?))
}

/// All the forks of the session's trial, each with how its run ended. None for another session.
pub async fn trial(
    State(registry): RegistryState,
    Path(id): Path<String>,
) -> HttpResult<Json<Value>> {
    let listing = registry.read_session(&id, |paths, store, session| {
        if !declared::is_trial(&session) {
            return Ok(json!([]));
        }
        let mut forks = declared::rivals(store, &session)?;
        forks.push(session);
        forks.sort_by(|a, b| a.name.cmp(&b.name));
        let work = WorkStatuses::of(paths, &forks);
        let row = |fork: &Session| {
            let run = AssignmentRecord::of(fork).unwrap_or_default().last;
            let took = std::time::Duration::try_from_secs_f64(run.seconds).unwrap_or_default();
            json!({
                "session": SessionSummary::with_work(fork, &work),
                "cost": run.usage.shown_cost(),
                "took": display::duration(took),
                "run": run,
            })
        };
        Ok(forks.iter().map(row).collect())
    });
    Ok(Json(listing.await?))
}
