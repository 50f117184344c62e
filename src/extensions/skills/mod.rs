//! Skills and Markdown commands: finding them, and turning one into instructions.

mod arguments;
mod inline;
mod limit;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
pub use arguments::substitute;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
pub use limit::{ToolLimit, tool_patterns};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::definitions::{self, DefinitionFile, DefinitionFolder, Owner};
use super::listing::{ExtensionInfo, LoadStatus, is_name};
use super::plugins::Plugin;
use super::programs::BundledPrograms;
use super::scanner::{ScanCache, ScannedFiles};
use super::variables::PluginVariables;
use super::{DiscoveryOptions, GENERAL_PURPOSE};
use crate::config::{Paths, TrustItem};
use crate::front_matter::{self, FrontMatter};
use crate::policy::Policy;
use crate::spec::{Effort, LayerName, Origin, Settings};
use crate::tools::ToolContext;
use crate::{files, text};

/// The first to have a name keeps it.
const FOLDERS: [&str; 13] = [
    "~/.clyde/skills",
    "~/.clyde/commands",
    ".clyde/skills",
    ".clyde/commands",
    "~/.claude/skills",
    "~/.claude/commands",
    "~/.agents/skills",
    "~/.codex/skills",
    "~/.copilot/skills",
    "~/.gemini/skills",
    ".claude/skills",
    ".claude/commands",
    ".agents/skills",
];
const USER_ONLY: &str = "disable-model-invocation";
const MAX_DESCRIPTION_CHARS: usize = 1_024;

pub struct Skill {
    pub info: ExtensionInfo,
    pub header: SkillHeader,
    pub programs: BundledPrograms,
    /// What a checkout needs a yes to before its `allowed-tools` allow anything.
    pub grant_trust: Option<TrustItem>,
    folder: Arc<DefinitionFolder>,
    /// What its folder or file is called, which serves as a second name.
    pub(super) alias: String,
    file: PathBuf,
    bundle: Option<PathBuf>,
    paths: OnceLock<Result<Gitignore>>,
}

/// What a launch needs of a skill, remembered so that the file need not be read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SkillHeader {
    name: Option<String>,
    description: String,
    /// How its arguments are shown in help.
    pub hint: String,
    pub for_model: bool,
    pub for_user: bool,
    /// The type of the sub-agent that it runs in, if it runs in one.
    pub agent: Option<String>,
    /// If there are any patterns, the model hears of the skill only after it has touched a matching
    /// file.
    pub(super) paths: Vec<String>,
    hooks: Value,
    /// For a skill in another agent's folder, the rules that need no yes when the user types its
    /// name.
    allowed_tools: Vec<String>,
}

/// A skill's instructions with the arguments in place, and what it asks of the turn.
pub(super) struct RenderedSkill {
    pub text: String,
    pub limit: Option<ToolLimit>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub attachments: SkillAttachments,
}

/// What a skill's own text asks to have with it.
pub struct SkillAttachments {
    pub name: String,
    pub source: &'static str,
    /// The commands that the skill marks with `!`.
    pub commands: Vec<String>,
    /// The text in which `@path` names a file. The arguments are not in it.
    pub body: String,
}

pub(super) fn model_in(header: &FrontMatter) -> Option<String> {
    header.text("model").filter(|model| !model.eq_ignore_ascii_case("inherit"))
}

pub(super) fn effort_in(header: &FrontMatter) -> Option<Effort> {
    serde_json::from_value(header.text("effort")?.to_lowercase().into()).ok()
}

pub(super) fn find(
    paths: &Paths,
    settings: &Settings,
    policy: &Policy,
    plugins: &[&Plugin],
    discovery: DiscoveryOptions,
) -> Vec<Skill> {
    let own = DefinitionFolder::all_at(paths, settings, &FOLDERS).into_iter();
    let of_plugins =
        plugins.iter().flat_map(|it| ["skills", "commands"].map(|kind| it.folders(kind)));
    let mut cache = ScanCache::open(paths, "skills", discovery);
    let found = definitions::find(own.chain(of_plugins.flatten()), paths, policy);
    let skills = found.into_iter().map(|found| Skill::new(found, &mut cache)).collect();
    cache.close();
    skills
}

impl SkillHeader {
    fn read(found: &DefinitionFile) -> Result<Self> {
        let header = found.read()?;
        let mut lines = header.body.lines().map(|line| line.trim_start_matches('#').trim());
        let first_line = lines.find(|line| !line.is_empty());
        let description =
            header.text("description").or(first_line.map(Into::into)).context("it is empty")?;
        let description =
            format!("{description} {}", header.text("when_to_use").unwrap_or_default());
        let named = header.list("arguments").unwrap_or_default();
        let named: Vec<_> = named.iter().map(|name| format!("[{name}]")).collect();
        let forks = header.text("context").is_some_and(|it| it.eq_ignore_ascii_case("fork"));
        let paths = header.list("paths").unwrap_or_default();
        matcher(&paths).context("paths")?;
        // A slip here must not hand the model a skill that was meant for the user alone.
        if let (Some(written), None) = (header.text(USER_ONLY), header.flag(USER_ONLY)) {
            bail!("its {USER_ONLY} is `{written}`; write true or false");
        }
        Ok(Self {
            name: header.text("name").filter(|name| found.folder.has_bundles && is_name(name)),
            description: text::one_line(&description, MAX_DESCRIPTION_CHARS),
            hint: text::one_line(&header.text("argument-hint").unwrap_or(named.join(" ")), 60),
            for_model: header.flag(USER_ONLY) != Some(true),
            for_user: header.flag("user-invocable") != Some(false),
            agent: forks.then(|| header.text("agent").unwrap_or(GENERAL_PURPOSE.into())),
            paths,
            hooks: header.value("hooks").clone(),
            allowed_tools: header
                .list("allowed-tools")
                .filter(|_| !found.folder.is_native)
                .unwrap_or_default(),
        })
    }
}

pub(super) fn matcher(paths: &[String]) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    for path in paths {
        let anchored = path.strip_prefix('.').filter(|it| it.starts_with('/'));
        builder.add_line(None, anchored.unwrap_or(path))?;
    }
    Ok(builder.build()?)
}

impl Skill {
    fn new(mut found: DefinitionFile, cache: &mut ScanCache<Result<SkillHeader, String>>) -> Self {
        found.name = found.name.replace(char::is_whitespace, "-");
        let (status, header) = match &found.metadata {
            Ok(metadata) => {
                let read = || SkillHeader::read(&found).map_err(|error| format!("{error:#}"));
                let scanned = found.bundle.as_ref().unwrap_or(&found.file);
                cache.check(scanned, std::slice::from_ref(metadata), read)
            }
            Err(error) => (LoadStatus::default(), Err(format!("{error:#}"))),
        };
        let with_programs = header.and_then(|header| {
            let programs = BundledPrograms::new(&found, &header.hooks, &Value::Null);
            Ok((header, programs.map_err(|error| format!("{error:#}"))?))
        });
        let (info, (header, programs)) = match with_programs {
            Ok((mut header, programs)) => {
                let description = std::mem::take(&mut header.description);
                (found.info(header.name.as_deref(), description, status), (header, programs))
            }
            Err(cause) => (found.broken(&cause), Default::default()),
        };
        let SkillHeader { allowed_tools: rules, for_user, .. } = &header;
        let grant_trust = (*for_user && !rules.is_empty())
            .then(|| found.trust_item("allow rule", "allowed-tools", &rules.as_slice().into()));
        let grant_trust = grant_trust.flatten();
        let DefinitionFile { folder, name: alias, file, bundle, .. } = found;
        Self {
            info,
            header,
            programs,
            grant_trust,
            folder,
            alias,
            file,
            bundle,
            paths: OnceLock::new(),
        }
    }

    /// What it allows for the turn in which the user types it, and where that is written.
    pub fn grant(&self, paths: &Paths) -> Option<(Vec<String>, Origin)> {
        let (rules, variables) = (&self.header.allowed_tools, self.variables(paths));
        let origin = Origin::in_file(LayerName::Session, &self.file)
            .with_detail(format!("/{}", self.info.name));
        (!rules.is_empty())
            .then(|| (rules.iter().map(|rule| variables.fill(rule)).collect(), origin))
    }

    /// Where it is from, in Claude Code's words.
    pub fn source(&self) -> &'static str {
        match self.folder.owner {
            Owner::User => "userSettings",
            Owner::Project => "projectSettings",
            Owner::Plugin { .. } => "plugin",
        }
    }

    fn variables(&self, paths: &Paths) -> PluginVariables {
        let directory = self.file.parent().unwrap_or(&self.file).to_string_lossy();
        let variables = self.folder.variables.clone().with("SKILL_DIR", &directory);
        variables.with("PROJECT_DIR", &paths.project.root.to_string_lossy())
    }

    /// `file` is from the project's root.
    pub(super) fn is_for(&self, file: &Path) -> bool {
        let paths = self.paths.get_or_init(|| matcher(&self.header.paths)).as_ref();
        paths.is_ok_and(|paths| paths.matched_path_or_any_parents(file, false).is_ignore())
    }

    /// Where the files are that it may send the model to.
    pub(super) fn folder(&self) -> Option<&Path> {
        match &self.folder.owner {
            Owner::Plugin { root, .. } => Some(root),
            _ => self.bundle.as_deref(),
        }
    }

    pub(super) fn render(&self, arguments: &str, context: &ToolContext) -> Result<RenderedSkill> {
        let name = &self.info.name;
        self.ensure_unchanged(&context.paths)?;
        let header =
            text::read(&self.file).map_err(Into::into).and_then(|text| front_matter::parse(&text));
        let header = header.with_context(|| format!("cannot load {}", self.file.display()))?;
        ensure!(
            *header.value("hooks") == self.header.hooks,
            "the hooks of the skill {name} have changed; `/skills scan` reads them again"
        );

        let directory = self.file.parent().unwrap_or(&self.file).to_string_lossy();
        let body = self
            .variables(&context.paths)
            .with("SESSION_ID", &context.session_uuid)
            .fill(&header.body);
        let mut parts = vec![format!("Follow the skill {name}.")];
        if self.bundle.is_some() {
            parts[0] += &format!(" Its own files are in {directory}; read them as you need them.");
        }
        let names = header.list("arguments").unwrap_or_default();
        let mut commands = inline::commands(&body, &names, arguments)?;
        if !commands.is_empty() && !context.spec.settings.claude_code.skill_commands {
            commands.clear();
            parts[0].push_str(" The settings keep the commands marked with ! from being run.");
        } else if !commands.is_empty() {
            parts[0].push_str(" What came of each command marked with ! is attached.");
        }
        parts.push(substitute(body.trim_end(), &names, arguments)?);

        // Other agents mean by `allowed-tools` that these need no yes, which `grant` sees to.
        let allowed = header.list("allowed-tools").filter(|_| self.folder.is_native);
        if let Some(allowed) = &allowed {
            parts.push(format!("In this turn you may use only: {}", allowed.join(", ")));
        }
        let disallowed = header.list("disallowed-tools").unwrap_or_default();
        let limit = ToolLimit::new(format!("the skill {name}"), allowed, disallowed, context)?;
        let (model, effort) = (model_in(&header), effort_in(&header));
        let attachments =
            SkillAttachments { name: name.clone(), source: self.source(), commands, body };
        Ok(RenderedSkill { text: parts.join("\n\n"), limit, model, effort, attachments })
    }

    /// A launch looks at one file's stamp, and anything may have changed since.
    fn ensure_unchanged(&self, paths: &Paths) -> Result<()> {
        let name = &self.info.name;
        let is_in_place = files::resolve(&self.file) == self.file && self.file.is_file();
        ensure!(is_in_place, "the skill {name} has moved or gone; `/skills scan` looks again");
        let content = ScannedFiles::at(self.bundle.as_ref().unwrap_or(&self.file));
        if content.hash() != self.info.status.hash {
            ensure_loads(name, &content.scan().status(paths))?;
        }
        Ok(())
    }
}

pub(super) fn ensure_loads(name: &str, status: &LoadStatus) -> Result<()> {
    if status.loads() {
        return Ok(());
    }
    let plain_message = || {
        format!("the skill {name} is not loaded: {}", status.reason.as_deref().unwrap_or_default())
    };
    bail!(status.warning("skill", name).unwrap_or_else(plain_message))
}
