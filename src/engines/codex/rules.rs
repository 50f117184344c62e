//! Codex's own rules. A command that they allow runs outside its sandbox, and no flag turns them off.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::engines::translation::LaunchPlan;
use crate::files;

const LONGEST_CHECK: Duration = Duration::from_secs(10);

/// True also if Codex does not say.
pub async fn allow(script: &str, plan: &LaunchPlan<'_>, home: &Path) -> bool {
    let of_project = plan.paths.upwards(&plan.paths.cwd).map(|folder| folder.join(".codex"));
    let folders = of_project.chain([home.into(), "/etc/codex".into()]);
    let found = folders.flat_map(|folder| files::children(&folder.join("rules")));
    let found = found.filter(|file| file.extension().is_some_and(|it| it == "rules"));
    let flags = Vec::from_iter(found.map(|file| format!("--rules={}", file.display())));
    if flags.is_empty() {
        return false;
    }
    let shell =
        plan.program.child_env().get("SHELL").map(|it| Path::new(&it).display().to_string());
    for words in readings(script, shell.as_deref().unwrap_or("bash")) {
        let check = ["execpolicy", "check", "--resolve-host-executables"];
        let check = plan.program.command(&plan.paths.cwd).args(check).args(&flags);
        let checked = check.args(["--"]).args(words).capture(&[], LONGEST_CHECK).await;
        let verdict = checked.ok().and_then(|it| serde_json::from_str::<Value>(&it.stdout).ok());
        if verdict.is_none_or(|it| it["decision"] == "allow") {
            return true;
        }
    }
    false
}

/// Its rules must allow every command of a plain script, so the first one tells. Any other script
/// is judged as an argument of the shell.
fn readings(script: &str, shell: &str) -> BTreeSet<Vec<String>> {
    let first = script.trim_start().split([';', '&', '|', '\n']).next().unwrap_or_default();
    let plain = [script, first].into_iter().filter_map(shlex::split).filter(|it| !it.is_empty());
    plain.chain(["-lc", "-c"].map(|flag| [shell, flag, script].map(String::from).into())).collect()
}
