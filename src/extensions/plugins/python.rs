//! Tools written in Python. Each call runs in a child process, confined as a command is.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::conversation::ToolDefinition;
use crate::extensions::mcp::schema;
use crate::files::{self, Readers};
use crate::policy::{Policy, Touch};
use crate::process::{Captured, Command, Confinement};
use crate::text;
use crate::tools::shell::{CommandGuard, confinement, reading_confinement};
use crate::tools::{Tool, ToolContext, ToolInvocation, ToolOutput, ToolSource};

const SHIM: &str = include_str!("shim.py");
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(10);
/// More would slow one another down until they all timed out.
const DESCRIBED_AT_ONCE: usize = 16;
const RUN_TIMEOUT: Duration = Duration::from_secs(600);
/// The most that these tools add to a request. The rest are found with ToolSearch.
const LISTED_BYTES: usize = 4_000;

/// A file whose name starts with `_` is a module for the others.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let is_tool = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".py") && !name.starts_with(['_', '.']) && file.is_file()
    };
    files::children(folder).into_iter().filter(is_tool).collect()
}

#[derive(Deserialize)]
struct PythonToolSpec {
    name: String,
    description: Option<String>,
    #[serde(default)]
    input_schema: Value,
    #[serde(default)]
    is_read_only: bool,
}

pub struct PythonTools {
    context: ToolContext,
    policy: Arc<Policy>,
    warn: Box<dyn Fn(String) + Send + Sync>,
    /// Files that Python has yet to describe, each with the file that is to cache its spec.
    undescribed: tokio::sync::Mutex<Vec<(PathBuf, PathBuf)>>,
    list: Mutex<PythonToolList>,
}

#[derive(Default)]
struct PythonToolList {
    tools: Vec<Arc<dyn Tool>>,
    taken: Vec<String>,
    bytes: usize,
}

impl PythonTools {
    pub fn new(
        context: &ToolContext,
        policy: Arc<Policy>,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Self {
        let (undescribed, list) = Default::default();
        Self { context: context.clone(), policy, warn: Box::new(warn), undescribed, list }
    }

    /// Adds the tools of these files, but none that has one of the `taken` names.
    pub fn add_files<'a>(&self, files: Vec<PathBuf>, taken: impl Iterator<Item = &'a str>) {
        let (false, Ok(mut undescribed)) = (files.is_empty(), self.undescribed.try_lock()) else {
            return;
        };
        self.list.lock().taken.extend(taken.map(str::to_lowercase));
        for file in files {
            let hash = blake3::hash(&fs::read(&file).unwrap_or_default());
            let cache_file = self.context.paths.clyde_home.join(format!("cache/tools/{hash}.json"));
            // Once one file waits for Python, so do the later ones, so that the same file always
            // wins a name.
            match cached_spec(&cache_file).filter(|_| undescribed.is_empty()) {
                Some(spec) => self.add_or_warn(file, Ok(spec)),
                None => undescribed.push((file, cache_file)),
            }
        }
    }

    async fn describe(&self, file: &Path, cache_file: &Path) -> Result<PythonToolSpec> {
        if let Some(spec) = cached_spec(cache_file) {
            return Ok(spec);
        }
        // Importing the file runs its code, and whatever that puts in the spec goes to the model.
        let mut confinement = reading_confinement(&self.context, &self.policy);
        if let Some(confinement) = confinement.as_mut().filter(|it| it.supervised) {
            CommandGuard::attach_unattended(confinement, &self.context, &self.policy, None);
        }
        let ran = run_shim(file, json!({}), &self.context, confinement, DESCRIBE_TIMEOUT).await?;
        if ran.code != Some(0) {
            bail!("{}", ran.stderr.trim().lines().last().unwrap_or("Python ended without a word"));
        }
        let spec = parse(&ran.stdout)?;
        if !self.context.incognito {
            // If the cache cannot be written, the next launch only has to ask Python again.
            let _ = files::replace(cache_file, ran.stdout.as_bytes(), Readers::OwnerOnly);
        }
        Ok(spec)
    }

    fn add_or_warn(&self, file: PathBuf, spec: Result<PythonToolSpec>) {
        let shown = self.context.paths.shown(&file);
        if let Err(error) = spec.and_then(|spec| self.list.lock().add(file, spec)) {
            (self.warn)(format!("the Python tool {shown} is skipped: {error:#}"));
        }
    }
}

impl PythonToolList {
    fn add(&mut self, file: PathBuf, spec: PythonToolSpec) -> Result<()> {
        let PythonToolSpec { name, description, input_schema, is_read_only } = spec;
        let folded = name.to_lowercase();
        let is_taken = self.taken.contains(&folded) || folded.starts_with("mcp__");
        ensure!(!is_taken, "the name {name} is taken; give it another");
        self.taken.push(folded);
        let input_schema = schema::portable(&input_schema);
        let description =
            description.filter(|it| !it.trim().is_empty()).unwrap_or_else(|| name.clone());
        let definition = ToolDefinition { name, description, input_schema };
        self.bytes += json!(definition).to_string().len();
        let is_deferred = self.bytes > LISTED_BYTES;
        self.tools.push(Arc::new(PythonTool { file, definition, is_read_only, is_deferred }));
        Ok(())
    }
}

fn cached_spec(file: &Path) -> Option<PythonToolSpec> {
    parse(&fs::read_to_string(file).ok()?).ok()
}

fn parse(text: &str) -> Result<PythonToolSpec> {
    let spec: PythonToolSpec = serde_json::from_str(text).context("its tool_spec is not valid")?;
    let is_plain = spec.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    ensure!(
        is_plain && (1..=64).contains(&spec.name.len()),
        "its name must be 1 to 64 letters, digits, `_` or `-`"
    );
    Ok(spec)
}

#[async_trait]
impl ToolSource for PythonTools {
    async fn settle(&self) {
        let mut undescribed = self.undescribed.lock().await;
        let mut specs = Vec::new();
        for some in undescribed.chunks(DESCRIBED_AT_ONCE) {
            specs.extend(
                join_all(some.iter().map(|(file, cache_file)| self.describe(file, cache_file)))
                    .await,
            );
        }
        undescribed.drain(..).zip(specs).for_each(|((file, _), spec)| self.add_or_warn(file, spec));
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.list.lock().tools.clone()
    }
}

async fn run_shim(
    file: &Path,
    mut request: Value,
    context: &ToolContext,
    confinement: Option<Confinement>,
    timeout: Duration,
) -> Result<Captured> {
    request["file"] = file.to_string_lossy().into();
    let command = Command::new("python3", file.parent().unwrap_or(file), &context.env)
        .args(["-B", "-c", SHIM]);
    let ran =
        Command { confinement, ..command }.capture(request.to_string().as_bytes(), timeout).await;
    let ran = ran.context("cannot run python3")?;
    let limit = text::count(timeout.as_secs() as usize, "second");
    ensure!(!ran.timed_out, "it was stopped after {limit}");
    Ok(ran)
}

struct PythonTool {
    file: PathBuf,
    definition: ToolDefinition,
    is_read_only: bool,
    is_deferred: bool,
}

#[async_trait]
impl Tool for PythonTool {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn definition(&self) -> ToolDefinition {
        self.definition.clone()
    }

    fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    fn touches(&self, input: &Value, _: &ToolContext) -> Result<Vec<Touch>> {
        let required = self.definition.input_schema["required"].as_array().into_iter().flatten();
        if let Some(missing) =
            required.filter_map(Value::as_str).find(|key| input.get(key).is_none())
        {
            bail!("the input is not valid: `{missing}` is missing");
        }
        Ok(if self.is_read_only { Vec::new() } else { vec![Touch::Effect] })
    }

    async fn run(&self, input: &Value, call: &ToolInvocation<'_>) -> Result<ToolOutput> {
        let paths = &call.context.paths;
        let mut confinement = if self.is_read_only {
            reading_confinement(call.context, &call.policy)
        } else {
            confinement(call.context, &call.policy)
        };
        let context = json!({"workspace_root": paths.project.root.to_string_lossy(), "cwd": paths.cwd.to_string_lossy()});
        let request = json!({"input": input, "context": context});
        let supervised = confinement.as_mut().filter(|it| it.supervised);
        let (guard, asker) = supervised.map(|it| CommandGuard::attach(it, call)).unzip();
        let ran = run_shim(&self.file, request, call.context, confinement, RUN_TIMEOUT);
        let mut ran = match asker {
            Some(mut asker) => tokio::select! {
                ran = ran => ran?,
                never = asker.keep_asking() => match never {},
            },
            None => ran.await?,
        };
        for note in guard.iter().flat_map(|guard| guard.finish()) {
            let shown = if ran.code == Some(0) { &mut ran.stdout } else { &mut ran.stderr };
            *shown = format!("{}\n{note}", shown.trim_end());
        }
        Ok(match ran.code {
            Some(0) => ToolOutput::text(ran.stdout),
            _ => ToolOutput::error(format!("The tool failed.\n{}", ran.stderr.trim_end())),
        })
    }
}
