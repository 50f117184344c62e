//! What `explain` and `doctor` say of other agents.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::program::AgentProgram;
use super::translation::LaunchPlan;
use super::{acp, translate, vendor_of, version};
use crate::config::Paths;
use crate::spec::{KNOWN_ENGINES, SessionSpec, mask_secrets};
use crate::text;

const LONGEST_CHECK: Duration = Duration::from_secs(60);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EngineReport {
    name: String,
    /// As it runs at a terminal.
    command: Vec<String>,
    /// As it runs under `-p` and `up`.
    unattended_command: Vec<String>,
    /// The names of the variables that it gets besides the environment.
    variables: Vec<String>,
    files: BTreeMap<String, String>,
    unsupported: Vec<String>,
    /// Why it would not start.
    refusals: Vec<String>,
}

/// `None` for the built-in loop.
pub fn describe(spec: &SessionSpec, paths: &Paths) -> Option<EngineReport> {
    let name = spec.settings.other_engine()?.to_owned();
    let program = match AgentProgram::find(&name, spec, paths) {
        Ok(program) => program,
        Err(why) => {
            return Some(EngineReport { name, refusals: vec![why.to_string()], ..<_>::default() });
        }
    };
    let [launch, unattended] = [true, false].map(|has_screen| {
        translate(&LaunchPlan { has_screen, ..LaunchPlan::preview(&program, spec, paths) })
    });
    let command = |args| [vec![program.file.to_string_lossy().into()], args].concat();
    let masked = |content: String| match serde_json::from_str::<Value>(&content) {
        Ok(mut settings) if settings.is_object() => {
            mask_secrets(&mut settings);
            settings.to_string()
        }
        _ => content,
    };
    let unkept = launch.unkept_guards.iter().map(|it| format!("it cannot keep {it}"));
    let refusals = unkept.chain(launch.lack_of_trust()).collect();
    Some(EngineReport {
        name,
        command: command(launch.args),
        unattended_command: command(unattended.args),
        variables: launch.env.into_keys().collect(),
        files: launch
            .files
            .into_iter()
            .map(|(path, it)| (path.display().to_string(), masked(it)))
            .collect(),
        unsupported: launch.unsupported,
        refusals,
    })
}

impl fmt::Display for EngineReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |words: &[String]| {
            let joined = shlex::try_join(words.iter().map(String::as_str)).ok();
            Vec::from_iter(joined.filter(|line| !line.is_empty()))
        };
        let differs = self.command != self.unattended_command;
        let files = self.files.iter().map(|(path, content)| format!("{path}: {content}"));
        let sections = [
            (format!("The engine {} runs", self.name), line(&self.command)),
            (
                "Under -p and `up` it runs".into(),
                line(if differs { &self.unattended_command } else { &[] }),
            ),
            ("With the variables".into(), line(&self.variables)),
            ("With the files".into(), files.collect()),
            ("It goes without".into(), self.unsupported.clone()),
            (format!("The engine {} cannot start", self.name), self.refusals.clone()),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "{title}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {}", text::printable(line)))?;
        }
        Ok(())
    }
}

/// Claude Code and Codex, as far as they are on the PATH.
pub fn installed(paths: &Paths) -> Vec<AgentProgram> {
    let find = |name: &&str| AgentProgram::find(name, &SessionSpec::default(), paths).ok();
    KNOWN_ENGINES[1..].iter().filter_map(find).collect()
}

/// Each engine that the settings name or that is installed, with its version and any remark.
pub async fn examine(
    spec: &SessionSpec,
    paths: &Paths,
) -> Vec<(String, Result<(String, Option<String>)>)> {
    let settings = &spec.settings;
    let mut names = Vec::from_iter(installed(paths).into_iter().map(|it| it.name));
    names.extend(
        settings
            .engine
            .iter()
            .chain(&settings.fallback_engines)
            .chain(settings.engines.keys())
            .cloned(),
    );
    names.sort();
    names.dedup();
    names.retain(|name| name != KNOWN_ENGINES[0]);
    let checks = names.into_iter().map(async |name| {
        let checked = check(&name, spec, paths).await;
        (name, checked)
    });
    futures::future::join_all(checks).await
}

async fn check(name: &str, spec: &SessionSpec, paths: &Paths) -> Result<(String, Option<String>)> {
    let program = AgentProgram::find(name, spec, paths)?;
    let Some(vendor) = vendor_of(name) else {
        return Ok((acp::identify(&program, paths).await?, None));
    };
    let version = version::ask(&program, paths, LONGEST_CHECK).await?;
    let version = version.as_deref().unwrap_or("of no known version");
    let (file, login) =
        (paths.shown(&program.file), program.command(&paths.cwd).args(vendor.login_check()));
    let mut remarks = Vec::new();
    if version != vendor.tried_version() {
        remarks.push(format!("clyde was tried with {}", vendor.tried_version()));
    }
    if login.capture(&[], LONGEST_CHECK).await?.code != Some(0) {
        remarks.push(format!(
            "it is not logged in, so run `{file}` by itself, unless it needs no login"
        ));
    }
    let remark = (!remarks.is_empty()).then(|| remarks.join("; "));
    Ok((format!("{} {version}, {file}", program.title()), remark))
}
