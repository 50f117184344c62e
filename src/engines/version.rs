//! Which version of Claude Code or Codex is installed, and whether clyde was tried with it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::program::AgentProgram;
use super::vendor::Vendor;
use crate::agent::AgentConfig;
use crate::config::Paths;
use crate::{files, text};

/// A launch goes on without the version after this long.
const LONGEST_DELAY: Duration = Duration::from_secs(10);

/// By engine: what identifies its program's file, and the version that the program gave.
type KnownVersions = BTreeMap<String, (String, Option<String>)>;

/// `None` if the program runs, and prints no version.
pub async fn ask(program: &AgentProgram, paths: &Paths, limit: Duration) -> Result<Option<String>> {
    let asked = program.command(&paths.cwd).args(["--version"]).capture(&[], limit).await?;
    let (file, why) = (paths.shown(&program.file), text::one_line(&asked.stderr, 200));
    ensure!(asked.code == Some(0), "{file} does not run: {why}");
    let is_number = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
    Ok(asked.stdout.split_whitespace().find(is_number).map(|it| text::one_line(it, 40)))
}

/// Says so if this is another version than the one that was tried. The program is asked, and the
/// user warned, only when its file has changed.
pub async fn remark(
    vendor: &dyn Vendor,
    program: &AgentProgram,
    config: &AgentConfig,
) -> Option<String> {
    let (paths, file) = (&config.context.paths, program.file.metadata().ok()?);
    let identity = format!("{} {} {}", file.ino(), file.ctime(), file.len());
    let cache = paths.clyde_home.join("cache/engines.json");
    let mut known: KnownVersions = files::read_cache(&cache).unwrap_or_default();
    let earlier = known.remove(&program.name).filter(|it| it.0 == identity);
    let is_new = earlier.is_none();
    let version = match earlier {
        Some((_, version)) => version,
        None => ask(program, paths, LONGEST_DELAY).await.ok().flatten(),
    };
    if is_new && !config.session.incognito {
        known.insert(program.name.clone(), (identity, version.clone()));
        // Without the cache, the next launch only asks again.
        let _ = files::write_cache(&cache, &known);
    }
    let (title, tried) = (program.title(), vendor.tried_version());
    let version = version.filter(|it| it != tried)?;
    let remark = format!("{title} is version {version}, and clyde was tried with {tried}");
    if is_new {
        config.warn(format!("{remark}. This is said once; `clyde doctor` shows it too"));
    }
    Some(remark)
}
