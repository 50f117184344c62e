//! The commands in a skill's text whose output goes with it: `` !`command` `` and a `!` fence.

use anyhow::{Result, ensure};
use regex::Regex;

use super::arguments::fill;

const MAX_COMMANDS: usize = 100;

/// The commands are found before the arguments are filled in, so that an argument cannot add one.
pub fn commands(body: &str, names: &[String], arguments: &str) -> Result<Vec<String>> {
    if !body.contains("!`") && !body.contains("```!") {
        return Ok(Vec::new());
    }
    let marked = Regex::new(r"(?ms)^[ \t]*```![ \t]*\r?\n(.*?)\s*```|(?:^|[ \t])!`([^`\n]+)`")?;
    let found: Vec<_> = marked.captures_iter(body).map(|found| found.extract::<1>().1[0]).collect();
    ensure!(found.len() <= MAX_COMMANDS, "the skill marks over {MAX_COMMANDS} commands with `!`");
    found.into_iter().map(|command| Ok(fill(command, names, arguments)?.0)).collect()
}
