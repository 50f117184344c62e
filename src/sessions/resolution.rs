//! From what was asked for to the spec that it would run under. Nothing is created here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::branches::folder_of;
use super::saved_run::SavedState;
use super::{OpenRequest, OpenTarget};
use crate::config::{CheckoutPowers, Config, CurrentModel, LaunchLayers, Paths, ResolvedSpec};
use crate::engines::ENGINE_PREFIX;
use crate::error::usage;
use crate::extensions::plugins;
use crate::protocol::UserInput;
use crate::provider::{Providers, Tier};
use crate::spec::{Mode, ModelChoice, SessionSpec, SettingsPatch, tree};
use crate::store::{FOLDER_MARK, Session, SessionSetup, SessionState, Store};

/// The mark that remembers the settings of a session's last run.
const SETTINGS_MARK: &str = "settings";
const LOANS_MARK: &str = "loans";

pub struct ResolvedSession {
    /// Those of the folder that the session works in.
    pub paths: Paths,
    pub config: Config,
    pub resolved: ResolvedSpec,
    pub opening: OpenRequest,
    /// The session that is resumed or forked.
    pub source: Option<Session>,
    lasting: StoredSpec,
    store: Option<Store>,
}

/// The spec without this run's flags.
enum StoredSpec {
    Same,
    Other(Box<SessionSpec>),
    /// The session's own profile has gone, and another stands in for this run.
    Unknown,
}

/// Afterwards the opening's target is `New`, `Resume` or `Fork`.
pub fn resolve(paths: &Paths, mut opening: OpenRequest) -> Result<ResolvedSession> {
    let config = Config::load(paths, opening.trust_project)?;
    if let OpenTarget::New { name: Some(name) } | OpenTarget::NewOrResume { name } = &opening.target
        && let Some(declared) = config.declaration(name)
    {
        if declared.each.is_some() {
            return Err(usage(format!(
                "{name} is declared with `each`, so it stands for many sessions; run `clyde up {}`",
                shlex::try_quote(name)?
            )));
        }
        opening.declared = Some(declared);
    }
    let project = &paths.project.main;
    let mut store = None;
    let mut open_store = || -> Result<Store> {
        Ok(store.insert(Store::open_existing(&config.store_dir())?).clone())
    };
    let mut source = None;
    if let OpenTarget::NewOrResume { name } = &opening.target {
        source = open_store()?.find(project, name)?;
        let name = name.clone();
        opening.target = if source.is_some() {
            OpenTarget::Resume { name }
        } else {
            OpenTarget::New { name: Some(name) }
        };
    }
    if let (OpenTarget::New { name }, Some(declared)) = (&opening.target, &opening.declared) {
        opening.worktree |= declared.worktree;
        if let Some(parent) = declared.from.clone() {
            opening.target = OpenTarget::Fork { parent, name: name.clone(), at: None };
        }
    }
    match &mut opening.target {
        OpenTarget::Resume { name } | OpenTarget::Fork { parent: name, .. } if source.is_none() => {
            // It may have been given by its id, and its declaration goes by its name.
            *name = source.insert(open_store()?.require(project, name)?).name.clone();
        }
        OpenTarget::Latest => {
            let worktree = (paths.project.root != *project).then_some(&*paths.project.root);
            let latest = open_store()?.latest_idle(project, worktree, &folder_inside(paths))?;
            opening.target = match &latest {
                Some(latest) => OpenTarget::Resume { name: latest.name.clone() },
                // A script's first run has the same command line as its later ones.
                None if !opening.is_interactive() => OpenTarget::New { name: None },
                None => {
                    return Err(usage(
                        "there is no idle session in this folder; `clyde list` shows the project's",
                    ));
                }
            };
            source = latest;
        }
        _ => {}
    }
    if let (true, OpenTarget::Resume { name }) = (opening.forks, &opening.target) {
        opening.target =
            OpenTarget::Fork { parent: name.clone(), name: opening.fork_name.take(), at: None };
    }
    // A folder that is gone is replaced at the launch, which an incognito fork may not do.
    let folder = source.as_ref().map(|session| folder_of(paths, session)).transpose();
    let folder = if opening.incognito { folder? } else { folder.unwrap_or_default() };
    let (was_trusted, mut cwd) = (opening.trust_project, None);
    if let (Some(store), Some(session)) = (&store, &source)
        && opening.is_interactive()
        && opening.target.is_resume()
        && let Some(stored) = store.activity::<SavedState>(&session.uuid)?
        && let Some(run) = stored.saved.run
    {
        let is_there = |cwd: &PathBuf| cwd.is_dir() && folder.iter().any(|it| cwd.starts_with(it));
        let goes_on = run.is_background || stored.saved.ask.is_some();
        cwd = run.cwd.map(PathBuf::from).filter(|cwd| goes_on && is_there(cwd));
        if goes_on {
            opening.restrictions = Some(run.restrictions);
        }
        if run.is_background {
            let flags = config.yielding(run.flags, &opening.own_flags());
            (opening.background, opening.run_flags) = (true, Some(flags));
            opening.trust_project |= run.trust_project;
        }
    }
    let folder = cwd.or(folder.filter(|folder| *folder != paths.project.root));
    match folder.or_else(|| (opening.trust_project != was_trusted).then(|| paths.cwd.clone())) {
        Some(folder) => ResolvedSession::in_folder(&folder, opening, source, store),
        None => ResolvedSession::new(paths.clone(), config, opening, source, store),
    }?
    .in_parents_mode()
}

impl ResolvedSession {
    /// A mode that was tightened lasts in a fork too, unless that is given a mode of its own.
    fn in_parents_mode(mut self) -> Result<Self> {
        let (own, mode) = (self.opening.own_flags(), self.resolved.spec.settings.permission_mode);
        let inherits = self.resumed().is_none() && own.mode.is_none() && own.profile.is_none();
        let Some(parent) = self.source.as_ref().filter(|_| inherits) else { return Ok(self) };
        let stored = self.store()?.activity::<SavedState>(&parent.uuid)?;
        let is_inherited = || {
            let usual = self.config.resolve(&choice_of(parent));
            usual.is_ok_and(|usual| !mode.is_looser_than(usual.spec.settings.permission_mode))
        };
        let tightened = stored.and_then(|stored| stored.saved.strictest_mode());
        self.opening.saved.mode = tightened.filter(|it| mode.is_looser_than(*it) && is_inherited());
        match self.opening.saved.mode {
            Some(_) => Self::new(self.paths, self.config, self.opening, self.source, self.store),
            None => Ok(self),
        }
    }

    fn in_folder(
        folder: &Path,
        opening: OpenRequest,
        source: Option<Session>,
        store: Option<Store>,
    ) -> Result<Self> {
        let paths = Paths::find(folder)?;
        let config = Config::load(&paths, opening.trust_project)?;
        Self::new(paths, config, opening, source, store)
    }

    /// The same opening, resolved against the files of another folder.
    pub(super) fn moved_to(self, folder: &Path) -> Result<Self> {
        Self::in_folder(folder, self.opening, self.source, self.store)
    }

    /// Resolves a session that is running, with `opening` for what changes.
    pub(super) fn again(paths: &Paths, opening: OpenRequest, session: &Session) -> Result<Self> {
        Self::in_folder(&paths.cwd, opening, Some(session.clone()), None)
    }

    fn new(
        paths: Paths,
        mut config: Config,
        opening: OpenRequest,
        source: Option<Session>,
        store: Option<Store>,
    ) -> Result<Self> {
        let mut choice = LaunchLayers {
            name: opening.target.name().map(String::from),
            is_new: !opening.target.is_resume(),
            ..source.as_ref().map(choice_of).unwrap_or_default()
        };
        if choice.is_new || opening.save_on_resume {
            choice.saved = opening.saved.layer();
        }
        if opening.restrictions.is_some() {
            config.ignore_profile_variable();
        }
        let resolve = |choice: &LaunchLayers| -> Result<ResolvedSpec> {
            let mut resolved = config.resolve(choice)?;
            opening.restrictions.iter().for_each(|it| it.enforce(&mut resolved.spec));
            Ok(resolved)
        };
        let unflagged = resolve(&choice);
        let flags = opening.unsaved_flags();
        choice.this_run = flags.layer();
        let of_caller = opening.caller.as_ref().map(|caller| caller.settings()).unwrap_or_default();
        tree::overlay(&mut choice.this_run, &of_caller);
        let (mut resolved, lasting) = match unflagged {
            Err(_) if flags.profile.is_some() => (resolve(&choice)?, StoredSpec::Unknown),
            Ok(unflagged) if flags != SettingsPatch::default() || !of_caller.is_null() => {
                let resolved = ResolvedSpec { layer: unflagged.layer, ..resolve(&choice)? };
                (resolved, StoredSpec::Other(Box::new(unflagged.spec)))
            }
            unflagged => (unflagged?, StoredSpec::Same),
        };
        resolved.unsupported.extend(plugins::missing(&paths, &resolved.spec));
        Ok(Self { paths, config, resolved, opening, source, lasting, store })
    }

    /// The store that the source came from or, for a new session, the user's.
    pub fn store(&self) -> Result<Store> {
        match (&self.store, &self.source) {
            (Some(store), Some(_)) => Ok(store.clone()),
            _ => Store::open(&self.config.store_dir()),
        }
    }

    pub fn resumed(&self) -> Option<&Session> {
        self.source.as_ref().filter(|_| self.opening.target.is_resume())
    }

    /// Whether it resumes a session that some process has open.
    pub fn is_live(&self) -> bool {
        self.resumed().is_some_and(|session| session.running.is_some())
    }

    /// The mode that it has without this run's flags.
    pub(super) fn usual_mode(&self) -> Mode {
        self.lasting().map_or(Mode::Default, |spec| spec.settings.permission_mode)
    }

    /// The mode that it would open in, given what its earlier runs have left.
    pub(super) fn opening_mode(&self) -> Result<Mode> {
        let resolved = self.resolved.spec.settings.permission_mode;
        let Some(session) = self.resumed() else { return Ok(resolved) };
        let mode = self.store()?.activity::<SavedState>(&session.uuid)?.and_then(|stored| {
            let is_mid_turn = stored.activity.state == SessionState::Asking;
            stored.saved.mode_on_waking(&self.opening, resolved, self.usual_mode(), is_mid_turn)
        });
        Ok(mode.unwrap_or(resolved))
    }

    /// The prompt that a declared session starts with, unless it has started already.
    pub fn declared_prompt(&self) -> Option<UserInput> {
        self.opening
            .declared
            .as_ref()
            .filter(|_| !self.opening.target.is_resume())?
            .prompt
            .clone()
            .map(UserInput::plain)
    }

    /// `None` if it is left to the keys of wherever the session runs.
    pub(super) fn model_name(&self) -> Option<String> {
        let spec = &self.resolved.spec;
        full_model_name(spec, &self.paths).filter(|_| spec.model != ModelChoice::Automatic)
    }

    fn lasting(&self) -> Option<&SessionSpec> {
        match &self.lasting {
            StoredSpec::Same => Some(&self.resolved.spec),
            StoredSpec::Other(spec) => Some(spec),
            StoredSpec::Unknown => None,
        }
    }

    /// Writes what outlasts this run into the session's setup.
    pub(super) fn record(&self, setup: &mut SessionSetup, running_on: &str) {
        setup.layer = self.resolved.layer.clone();
        setup.interactive |= self.opening.is_interactive();
        setup.marks.insert(FOLDER_MARK.into(), folder_inside(&self.paths).into());
        setup.marks.extend(self.opening.marks.clone());
        let Some(lasting) = self.lasting() else {
            setup.profile = setup.layer["profile"].as_str().map(String::from);
            setup.model =
                self.source.as_ref().map_or(running_on, |it| it.setup.model.as_str()).into();
            return;
        };
        setup.profile.clone_from(&lasting.settings.profile);
        let is_shuffled = matches!(Tier::of(&lasting.model), Ok(Some(_)));
        let engine = lasting.settings.other_engine();
        setup.model = match full_model_name(lasting, &self.paths) {
            _ if let Some(name) = engine => match &lasting.settings.model {
                Some(model) => format!("{ENGINE_PREFIX}{name}:{model}"),
                None => format!("{ENGINE_PREFIX}{name}"),
            },
            // Another engine stands in for this run.
            _ if running_on.starts_with(ENGINE_PREFIX) => std::mem::take(&mut setup.model),
            Some(name) if is_shuffled || lasting.model != self.resolved.spec.model => name,
            _ => running_on.into(),
        };
        setup.marks.insert(LOANS_MARK.into(), json!(self.resolved.checkout_powers));
        setup.marks.insert(SETTINGS_MARK.into(), json!(digests(lasting)));
    }

    /// One line on the settings that differ from those of the session's last run.
    pub(super) fn changes(&self) -> Option<String> {
        let session = self.resumed()?;
        let before: BTreeMap<String, String> =
            serde_json::from_value(session.setup.marks.get(SETTINGS_MARK)?.clone()).ok()?;
        let now = digests(self.lasting()?);
        let mut changed: Vec<_> = before
            .keys()
            .chain(now.keys())
            .filter(|key| before.get(*key) != now.get(*key))
            .cloned()
            .collect();
        changed.sort();
        changed.dedup();
        let was_asked_for = self.opening.save_on_resume;
        (!changed.is_empty() && !was_asked_for).then(|| {
            format!("Settings changed since {} last ran: {}.", session.name, changed.join(", "))
        })
    }
}

/// The working folder, from the root of its checkout.
fn folder_inside(paths: &Paths) -> String {
    paths.cwd.strip_prefix(&paths.project.root).unwrap_or(&paths.cwd).to_string_lossy().into()
}

/// What a stored session adds to the files when it is resumed.
pub(super) fn choice_of(session: &Session) -> LaunchLayers {
    let setup = &session.setup;
    LaunchLayers {
        name: Some(session.name.clone()),
        inherited: setup.layer.clone(),
        checkout_powers: checkout_powers_of(setup),
        current_model: (!setup.model.is_empty() && !setup.model.starts_with(ENGINE_PREFIX))
            .then(|| CurrentModel { name: setup.model.clone(), name_in: full_model_name }),
        ..LaunchLayers::default()
    }
}

fn checkout_powers_of(setup: &SessionSetup) -> CheckoutPowers {
    let mark = setup.marks.get(LOANS_MARK).cloned();
    mark.and_then(|mark| serde_json::from_value(mark).ok()).unwrap_or_default()
}

fn full_model_name(spec: &SessionSpec, paths: &Paths) -> Option<String> {
    Providers::new(&spec.settings, paths).full_name(&spec.model)
}

/// A short digest of each setting that is not at its default. Values may be secret.
fn digests(spec: &SessionSpec) -> BTreeMap<String, String> {
    let digest =
        |value: &Value| blake3::hash(value.to_string().as_bytes()).to_hex()[..6].to_owned();
    let (settings, defaults) = (json!(spec.settings), json!(crate::spec::Settings::default()));
    let told_apart =
        |key: &str| matches!(key, "model" | "permissions" | "profiles" | "sessions" | "kubernetes");
    let mut values: BTreeMap<String, Value> = (settings.as_object().into_iter().flatten())
        .filter(|(key, value)| !told_apart(key) && defaults[key.as_str()] != **value)
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let mut list = |key: String, item: Value| {
        if let Value::Array(items) = values.entry(key).or_insert_with(|| json!([])) {
            items.push(item);
        }
    };
    for rule in &spec.rules {
        list(
            format!("permissions.{}", json!(rule.verdict).as_str().unwrap_or_default()),
            json!(rule.text),
        );
    }
    for folder in &spec.settings.permissions.additional_directories {
        list("permissions.additionalDirectories".into(), json!(folder));
    }
    for hook in &spec.hooks {
        list("hooks".into(), json!(hook.command));
    }
    values.iter().map(|(key, value)| (key.clone(), digest(value))).collect()
}
