//! Checks of everything that clyde depends on. Each failure says how to mend it.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;
use rustix::io::Errno;
use serde::Serialize;

use super::installation::{Installation, VERSION};
use crate::config::{Config, LaunchLayers, Paths, ResolvedSpec, SettingsScope};
use crate::extensions::mcp::{ServerReport, ServerState};
use crate::extensions::plugins;
use crate::policy::Policy;
use crate::process::{self, ChildEnv, Command, SandboxSupport};
use crate::provider::{Providers, key_file};
use crate::spec::SessionSpec;
use crate::store::checkpoints::{CheckpointOptions, FileHistory};
use crate::store::{NewerStore, Store};
use crate::tools::shell::sandbox_warning;
use crate::{data, engines, text};

/// This is about what a short turn adds to the store.
const TEST_WRITE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// Nothing is broken, but the user may want to know.
    Note,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub check: String,
    pub status: Health,
    pub detail: String,
}

impl Diagnosis {
    pub(super) fn new(check: &str, result: CheckResult) -> Self {
        let (status, detail) =
            result.unwrap_or_else(|error| (Health::Failed, format!("{error:#}")));
        Self { check: check.into(), status, detail }
    }
}

pub(super) type CheckResult = Result<(Health, String)>;

pub(super) fn ok(detail: impl Into<String>) -> CheckResult {
    Ok((Health::Ok, detail.into()))
}

pub(super) fn note(detail: impl Into<String>) -> CheckResult {
    Ok((Health::Note, detail.into()))
}

pub async fn examine(paths: &Paths, trust_project: bool) -> Vec<Diagnosis> {
    let mut findings = Vec::new();
    let mut add = |check: &str, result| findings.push(Diagnosis::new(check, result));
    add("version", version().await);
    let config = Config::load(paths, trust_project);
    let store_dir = config.as_ref().map_or(paths.clyde_home.clone(), Config::store_dir);
    let resolved = config.and_then(|config| config.resolve(&LaunchLayers::default()));
    // The other checks go on with the defaults, so that one run shows every failure.
    let spec = resolved.as_ref().map(|resolved| resolved.spec.clone()).unwrap_or_default();
    add("settings", resolved.and_then(|resolved| settings(&resolved, paths)));
    let providers = Providers::new(&spec.settings, paths);
    add("keys", keys(&providers, paths, &store_dir));
    let engine = spec.settings.other_engine();
    if engine.is_none() {
        add("provider", provider(&providers, &spec).await);
    }
    for (name, checked) in engines::examine(&spec, paths).await {
        let is_needed = engine == Some(&name) || spec.settings.fallback_engines.contains(&name);
        let result = match checked {
            Ok((detail, None)) => ok(detail),
            Ok((detail, Some(remark))) => note(format!("{detail}; {remark}")),
            Err(error) if is_needed => Err(error),
            Err(error) => note(format!("{error:#}")),
        };
        add(&format!("engine {name}"), result);
    }
    add("sandbox", sandbox(&spec, paths).await);
    add("store", store(&store_dir, paths));
    add("data helper", data_helper(paths).await);
    let git = which::which("git").map(|git| git.display().to_string());
    add("git", git.map_or_else(|_| note("not on the PATH; worktrees need it"), ok));
    for server in crate::launch::check_servers(paths, &spec).await {
        add(&format!("MCP {}", server.name), mcp_server(server));
    }
    findings
}

pub fn report(findings: &[Diagnosis]) -> String {
    let rows = findings.iter().flat_map(|Diagnosis { check, status, detail }| {
        let status = match status {
            Health::Ok => "ok",
            Health::Note => "note",
            Health::Failed => "FAILED",
        };
        let labels = [(status, check.as_str())].into_iter().chain(std::iter::repeat(("", "")));
        labels
            .zip(detail.lines())
            .map(|((status, check), line)| vec![status.into(), check.into(), line.into()])
    });
    text::table(&[], rows)
}

async fn version() -> CheckResult {
    match Installation::find().await {
        Ok(installation) => ok(format!("{VERSION}, {installation}")),
        Err(why) => note(format!("{VERSION}; {why:#}")),
    }
}

fn mcp_server(server: ServerReport) -> CheckResult {
    let (state, detail) = (server.state.name(), server.detail.unwrap_or("no answer yet".into()));
    match server.state {
        ServerState::Connected => {
            ok(format!("{state}, {}", text::count(server.tools.len(), "tool")))
        }
        ServerState::Failed => bail!("{detail}\nmend its entry, which is from {}", server.origin),
        _ => note(format!("{state}: {detail}")),
    }
}

fn settings(resolved: &ResolvedSpec, paths: &Paths) -> CheckResult {
    let mut notes = resolved.warnings.clone();
    notes.extend(Policy::new(&resolved.spec, paths)?.warnings());
    notes.extend(
        resolved
            .unsupported
            .iter()
            .chain(&plugins::missing(paths, &resolved.spec))
            .map(|it| it.line(paths)),
    );
    let plugins = plugins::to_show(&resolved.spec, paths);
    notes.extend(plugins.iter().filter(|it| it.info.status.loads()).flat_map(|it| it.errors()));
    if !resolved.untrusted.is_empty() {
        let untrusted = text::count(resolved.untrusted.len(), "setting");
        notes.push(format!("not trusted yet: {untrusted} of this project's; see `clyde trust`"));
    }
    let mut files = SettingsScope::ALL.map(|scope| paths.settings_files(scope)).concat();
    files.extend(paths.claude_settings().into_iter().map(|(_, file)| file));
    let files: Vec<_> =
        files.iter().filter(|file| file.exists()).map(|file| paths.shown(file)).collect();
    match (notes.is_empty(), files.is_empty()) {
        (false, _) => note(notes.join("\n")),
        (true, true) => ok("the defaults"),
        (true, false) => ok(files.join(", ")),
    }
}

fn keys(providers: &Providers, paths: &Paths, store_dir: &Path) -> CheckResult {
    let holds_secret = |file: &PathBuf| {
        text::read(file)
            .is_ok_and(|text| text.split(['"', '\'']).any(crate::redact::names_a_secret))
    };
    let private =
        [key_file(paths), paths.clyde_home.join("mcp_oauth.json"), store_dir.join("sessions.db")];
    let is_exposed = |file: &PathBuf| file.metadata().is_ok_and(|it| it.mode() & 0o077 != 0);
    let settings = paths.settings_files(SettingsScope::User).into_iter().filter(holds_secret);
    let exposed = settings.chain(private).filter(is_exposed);
    let exposed: Vec<_> = exposed.map(|file| file.display().to_string()).collect();
    if !exposed.is_empty() {
        let files = shlex::try_join(exposed.iter().map(String::as_str))?;
        bail!("other users may read what should be private; run `chmod 600 {files}`");
    }
    let mut found = Vec::new();
    for provider in providers.all() {
        let source = providers.key_source(&provider)?;
        found.extend(source.map(|source| format!("{} from {source}", provider.name)));
    }
    if found.is_empty() { note("none; `clyde login` stores one") } else { ok(found.join(", ")) }
}

async fn provider(providers: &Providers, spec: &SessionSpec) -> CheckResult {
    let model = providers.choose(&spec.model).await?;
    let (provider, _) = model.name().split_once(':').unwrap_or_default();
    if !providers.get(provider)?.lists_models() {
        model.check_sign_in().await?;
        return note(format!("sessions start on {}; `clyde doctor --live` tries it", model.name()));
    }
    providers.check(&providers.get(provider)?).await?;
    ok(format!("{provider} answers; sessions start on {}", model.name()))
}

/// Tries a write that the kernel must stop.
async fn sandbox(spec: &SessionSpec, paths: &Paths) -> CheckResult {
    which::which("bash").context("bash is not on the PATH, so no command can run; install it")?;
    if !spec.settings.sandbox.enabled {
        return note(format!("turned off by {}", spec.origin("sandbox.enabled")));
    }
    let warning = sandbox_warning(&spec.settings.sandbox);
    if let SandboxSupport::Unavailable(_) = process::support() {
        return note(warning.unwrap_or_default());
    }
    let outside = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let mut command = Command::shell("echo ran; : > written", outside.path(), &ChildEnv::default());
    command.confinement = Some(process::Confinement {
        protected: vec![paths.clyde_home.clone()],
        ..Default::default()
    });
    let ran = command.capture(b"", std::time::Duration::from_secs(30)).await;
    let remedy = "set `sandbox = \"off\"` to rely on the prompts alone";
    ensure!(
        ran.is_ok_and(|ran| ran.stdout.contains("ran")),
        "a confined command cannot start; {remedy}"
    );
    ensure!(
        !outside.path().join("written").exists(),
        "the kernel let a confined command write; {remedy}"
    );
    warning.map_or_else(|| ok("the kernel stopped a test write"), note)
}

/// A store that is only read-only or out of space is not damaged, and must not be repaired.
pub fn ensure_writable(store_dir: &Path) -> Result<()> {
    let existing = store_dir.ancestors().find(|folder| folder.exists()).unwrap_or(store_dir);
    // A full disk still takes an empty file.
    let written = tempfile::tempfile_in(existing)
        .and_then(|mut file| file.write_all(&vec![1; TEST_WRITE_BYTES]));
    if let Err(error) = written {
        bail!(
            "cannot write in {}: {error}\nmake room or make it writable, or move the store with `storeDir`",
            existing.display()
        );
    }
    for name in ["sessions.db", "sessions.db-wal", "sessions.db-shm", "sessions.lock"] {
        // Opening and closing the file would drop the locks that this process holds on it.
        let file = store_dir.join(name);
        match rustix::fs::access(&file, Access::READ_OK | Access::WRITE_OK) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(error) => {
                bail!("cannot write {}: {error}\nmake it yours, with mode 600", file.display())
            }
        }
    }
    Ok(())
}

fn ensure_checkpoints_open(paths: &Paths) -> Result<()> {
    let options = CheckpointOptions {
        folder: Some(paths.checkpoints()),
        project: &paths.project,
        home: &paths.home,
        session_uuid: "",
        max_bytes: u64::MAX,
    };
    FileHistory::new(options, Vec::new()).records_of("").map(drop)
}

fn store(folder: &Path, paths: &Paths) -> CheckResult {
    ensure_writable(folder)?;
    let errors = match Store::open_existing(folder) {
        Ok(store) => match (store.check(), store.list(None)) {
            (errors, Ok(sessions)) if errors.is_empty() => {
                ensure_checkpoints_open(paths)?;
                let sessions = text::count(sessions.len(), "session");
                let summary = format!("{sessions} in {}", paths.shown(folder));
                let with_notice = |notice| note(format!("{summary}\n{notice}"));
                return store.notice().map_or(ok(&summary), with_notice);
            }
            (errors, Err(error)) if errors.is_empty() => vec![format!("{error:#}")],
            (errors, _) => errors,
        },
        Err(error) if error.is::<NewerStore>() => return Err(error),
        Err(error) => vec![format!("{error:#}")],
    };
    let error = text::one_line(errors.first().map_or("", String::as_str), 200);
    bail!("{error}\n`clyde doctor --repair` saves what can be read, and keeps the damaged file")
}

async fn data_helper(paths: &Paths) -> CheckResult {
    match data::helper_version(&paths.cwd).await {
        Ok(Some(version)) => ok(format!("DuckDB {version}")),
        Ok(None) => note(
            "not installed, so only SQLite files can be queried; a release or `make install` has it",
        ),
        Err(error) => bail!("{error:#}; install clyde again"),
    }
}
