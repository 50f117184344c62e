//! From a declaration, and the session that may exist already, to an assignment.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;

use super::assignment::{Assignment, AssignmentAction, AssignmentRecord};
use crate::config::{Config, LaunchLayers, Paths};
use crate::error::usage;
use crate::sessions::branches::parent_of;
use crate::sessions::verify::Verification;
use crate::sessions::{OpenRequest, OpenTarget};
use crate::spec::{Declaration, KubernetesSettings, SessionSpec, family, tree};
use crate::store::{Session, Store, checked_name};

const CONTINUE_PROMPT: &str = "This session stopped before you had finished. Check where the work \
    stands, and carry on with it.";
const PLACEHOLDER: &str = "{item}";

/// A declaration that has been resolved, once for all its sessions.
pub(super) struct CheckedDeclaration<'a> {
    name: &'a str,
    declaration: &'a Declaration,
    pub spec: SessionSpec,
    cluster: Arc<KubernetesSettings>,
    digest: String,
    pub after: Arc<[String]>,
    is_from_family: bool,
    trust_project: bool,
}

/// Plans one session by itself, whatever it comes after.
pub(super) fn plan_one(
    paths: &Paths,
    store: &Store,
    name: &str,
    item: Option<&str>,
    trust_project: bool,
) -> Result<Assignment> {
    let config = Config::load(paths, trust_project)?;
    let declared_as = item.and_then(|item| family::family_with(name, item)).unwrap_or(name);
    let declaration = config.declaration(declared_as).filter(|it| prompt_of(it).is_some());
    let declaration = declaration.context("it is no longer declared")?;
    CheckedDeclaration::new(&config, declared_as, &declaration, trust_project)?
        .assignment(paths, store, item, false)
}

pub(super) fn prompt_of(declaration: &Declaration) -> Option<&str> {
    declaration.prompt.as_deref().map(str::trim).filter(|prompt| !prompt.is_empty())
}

impl<'a> CheckedDeclaration<'a> {
    pub fn new(
        config: &Config,
        name: &'a str,
        declaration: &'a Declaration,
        trust_project: bool,
    ) -> Result<Self> {
        let launch =
            LaunchLayers { name: Some(name.into()), is_new: true, ..LaunchLayers::default() };
        let mut resolved = config.resolve(&launch)?;
        if let Some(why) = resolved.needs_trust {
            return Err(usage(why));
        }
        let is_family = declaration.each.is_some();
        if is_family && declaration.verify.as_ref().is_some_and(|it| it.contains(PLACEHOLDER)) {
            return Err(usage(format!(
                "sessions.{name}.verify has {PLACEHOLDER}, which is never put into a command; \
                 write \"${}\" in its place",
                family::ITEM_VARIABLE
            )));
        }
        let parent = declaration.from.as_ref().and_then(|parent| config.declaration(parent));
        let is_from_family = parent.is_some_and(|parent| parent.each.is_some());
        if is_from_family && !is_family {
            return Err(usage(format!(
                "sessions.{name} is from a whole family; give it `each` too, or use `after`"
            )));
        }
        // Other items, another order and another cluster change nothing for a session that has begun.
        let mut own = json!(declaration);
        ["each", "after"].into_iter().for_each(|key| drop(tree::take(&mut own, key)));
        tree::take(&mut resolved.layer, "kubernetes");
        let mut whole = json!([own, resolved.layer]);
        whole.sort_all_objects();
        let digest = blake3::hash(whole.to_string().as_bytes()).to_hex()[..16].to_owned();
        let (spec, after) = (resolved.spec, declaration.after.as_slice().into());
        let cluster = spec.settings.kubernetes.clone().into();
        Ok(Self { name, declaration, spec, cluster, digest, after, is_from_family, trust_project })
    }

    pub fn assignment(
        &self,
        paths: &Paths,
        store: &Store,
        item: Option<&str>,
        starts_over: bool,
    ) -> Result<Assignment> {
        let mut assignment = self.first_run(item)?;
        let Some(session) = store.find(&paths.project.main, &assignment.name)? else {
            return Ok(assignment);
        };
        assignment.is_in_pod = session.is_in_pod();
        assignment.is_held = session.pod_hold().is_some();
        if starts_over {
            session.require_no_pod()?;
            return Ok(Assignment { action: AssignmentAction::Restart, ..assignment });
        }
        let (name, record) = (assignment.name.clone(), AssignmentRecord::of(&session));
        let is_done =
            record.as_ref().is_some_and(AssignmentRecord::is_done) && !assignment.is_in_pod;
        let was_asked = match assignment.message.as_ref().filter(|_| !is_done) {
            Some(prompt) => was_asked(store, &session, prompt)?,
            None => true,
        };
        let is_another = item.is_some() && family::family_of(&name, &session.setup.layer).is_none();
        if is_another || (record.is_none() && !was_asked && session.head.is_some()) {
            return Err(usage(format!(
                "the session {name} did not begin with its declared prompt; rename it, or run \
                 `clyde up --fresh {}` to set it aside",
                shlex::try_quote(&name)?
            )));
        }
        if let Some(record) = record {
            assignment.redeclared =
                record.declaration != self.digest || session.parent != assignment.from;
            assignment.record = AssignmentRecord { budget: None, ..record };
        }
        assignment.action = if is_done { AssignmentAction::Skip } else { AssignmentAction::Resume };
        assignment.opening = self.opening(OpenTarget::Resume { name });
        if was_asked {
            assignment.message = message_to_carry_on(&session, assignment.verify.is_some());
        }
        let mut layer = session.setup.layer;
        tree::remove(&mut layer, &["env", family::ITEM_VARIABLE]);
        assignment.likeness = item.map(|_| self.likeness(&json!(["resume", layer])));
        assignment.folder = Some(session.setup.worktree.unwrap_or(session.project));
        Ok(assignment)
    }

    fn first_run(&self, item: Option<&str>) -> Result<Assignment> {
        let Declaration { from, worktree, verify, attempts, .. } = self.declaration;
        let mut assignment = Assignment {
            name: self.name.into(),
            declared_as: self.name.into(),
            item: item.map(Into::into),
            from: from.clone(),
            after: self.after.clone(),
            action: AssignmentAction::Start,
            redeclared: false,
            verify: verify.clone(),
            is_in_pod: false,
            is_held: false,
            cluster: self.cluster.clone(),
            engine: self.spec.settings.other_engine().map(Into::into),
            max_cost: self.spec.settings.max_cost,
            attempts: *attempts,
            opening: self.opening(OpenTarget::New { name: Some(self.name.into()) }),
            message: prompt_of(self.declaration).map(String::from),
            record: AssignmentRecord { declaration: self.digest.clone(), ..<_>::default() },
            folder: None,
            likeness: None,
        };
        let Some(item) = item else { return Ok(assignment) };
        assignment.name = checked_name(&family::member_name(self.name, item))?;
        assignment.message = assignment.message.map(|prompt| prompt.replace(PLACEHOLDER, item));
        if self.is_from_family {
            assignment.from = from.as_ref().map(|parent| family::member_name(parent, item));
        }
        let name = Some(assignment.name.clone());
        assignment.opening.target = match assignment.from.clone() {
            Some(parent) => OpenTarget::Fork { parent, name, at: None },
            None => OpenTarget::New { name },
        };
        assignment.opening.worktree = *worktree;
        assignment.opening.saved.tables.push(family::item_layer(item));
        assignment.likeness = Some(self.likeness(&json!(assignment.from)));
        Ok(assignment)
    }

    fn opening(&self, target: OpenTarget) -> OpenRequest {
        OpenRequest { trust_project: self.trust_project, ..OpenRequest::of(target) }
    }

    fn likeness(&self, source: &serde_json::Value) -> blake3::Hash {
        blake3::hash(format!("{}\0{source}", self.name).as_bytes())
    }
}

/// What a session that has had its prompt is told next. It is told nothing if only its check is left.
pub(super) fn message_to_carry_on(session: &Session, has_check: bool) -> Option<String> {
    let has_answered = Verification::of(session).is_some_and(|check| check.has_answered);
    (!(has_check && has_answered)).then(|| CONTINUE_PROMPT.into())
}

/// Whether the session itself, as opposed to its parent, has been given this prompt.
pub(super) fn was_asked(store: &Store, session: &Session, prompt: &str) -> Result<bool> {
    let mut requests = store.requests(session.head)?;
    requests.retain(|request| request.message.text().trim() == prompt.trim());
    if requests.is_empty() {
        return Ok(false);
    }
    let inherited = store.requests(parent_of(store, session)?.and_then(|parent| parent.head))?;
    Ok(requests.iter().any(|request| inherited.iter().all(|it| it.id != request.id)))
}
