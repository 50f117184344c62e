//! What users do to stored sessions without running them: look, find, move and delete.

pub mod bundle;
pub mod deletion;
pub mod html;
pub mod import;
pub mod inspection;
pub mod listing;
pub mod other_agents;
pub mod recovery;
pub mod relocation;
pub mod search;
pub mod spending;
pub mod transcript;
pub mod work_status;

pub mod claude;
mod clotilde;
mod codex;
mod transcript_lines;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::config::{Config, Paths};
use crate::store::{Session, Store};

/// The store that the settings name. Where there is none, it is an empty one and nothing is made.
pub fn open(paths: &Paths) -> Result<Store> {
    Store::open_existing(&Config::load(paths, false)?.store_dir())
}

/// For seeing and stopping what runs, which a broken settings file must not prevent. The store is
/// then looked for without the project's settings, or else without any, and `warn` is told.
pub fn open_despite_settings(paths: &Paths, warn: impl FnOnce(String)) -> Result<Store> {
    let config = Config::load(paths, false).or_else(|error| {
        warn(format!("clyde: the settings are left out, with any storeDir of theirs: {error:#}"));
        Config::load(&Paths::find(&paths.home)?, false)
    });
    Store::open_existing(&config.map_or(paths.clyde_home.clone(), |config| config.store_dir()))
}

/// This project's session of that name, with the settings and the store that it was found through.
pub fn find(paths: &Paths, name: &str) -> Result<(Config, Store, Session)> {
    let config = Config::load(paths, false)?;
    let store = Store::open_existing(&config.store_dir())?;
    let project = &paths.project.main;
    let session = store.require(project, name).map_err(|missing| {
        let queued = super::declared::queued(paths, &store, Some(project)).unwrap_or_default();
        match queued.iter().any(|queued| queued.row.session.name == name) {
            true => anyhow::anyhow!("{name} is queued, and has not begun; see `clyde ps`"),
            false => missing,
        }
    })?;
    Ok((config, store, session))
}

/// The start of a date on this machine's clock, or else the moment that lies an age before now.
pub fn moment_of(written: &str) -> Result<Timestamp, String> {
    match written.trim().parse::<jiff::civil::DateTime>() {
        Ok(time) => TimeZone::system().to_timestamp(time).map_err(|error| error.to_string()),
        Err(_) => moment_before(written).map_err(|how| how + ", or a date such as 2027-01-31"),
    }
}

/// The moment that lies an age such as `90d` before now.
pub fn moment_before(age: &str) -> Result<Timestamp, String> {
    let age = age.trim().to_lowercase();
    if age.strip_suffix('m').is_some_and(|number| number.parse::<u64>().is_ok()) {
        return Err(format!("write {age}o for months, or {age}in for minutes"));
    }
    let span = age.parse::<Span>().ok().filter(|span| !span.is_negative());
    let moment = span.and_then(|span| ZonedDateTime::now().checked_sub(span).ok());
    moment.map(|moment| moment.timestamp()).ok_or("give an age such as 12h, 90d, 6mo or 1y".into())
}

/// "2027-01-31 14:05", on this machine's clock.
pub fn local_time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
}
