//! One prompt tried in a worktree fork for each of several profiles or models.

use anyhow::Result;
use serde_json::Value;

use super::assignment::{Assignment, AssignmentAction, AssignmentRecord};
use crate::config::{Config, Paths};
use crate::error::usage;
use crate::sessions::{OpenRequest, OpenTarget, resolve};
use crate::store::{Session, Store};

/// They all run at once, each with a copy of the project.
const MAX_CANDIDATES: usize = 64;

/// The forks of one trial have the same id in this mark.
const MARK: &str = "trial";

pub struct TrialRequest {
    /// The fork to make. Its name, or else its parent's, starts the name of each trial.
    pub opening: OpenRequest,
    /// Profiles or models.
    pub candidates: Vec<String>,
    pub prompt: String,
    pub verify: Option<String>,
    pub attempts: Option<u32>,
}

/// Every candidate is checked before any of them costs anything.
pub async fn trials(
    paths: &Paths,
    config: &Config,
    store: &Store,
    trial: TrialRequest,
) -> Result<Vec<Assignment>> {
    let OpenTarget::Fork { parent, name, at } = &trial.opening.target else {
        return Err(usage("only a fork can be tried"));
    };
    if trial.candidates.len() > MAX_CANDIDATES {
        return Err(usage(format!("--try takes at most {MAX_CANDIDATES} profiles or models")));
    }
    let (profiles, declared) = (config.profile_names(), config.declarations());
    let settings = config.base()?.settings;
    let id = Value::from(uuid::Uuid::new_v4().to_string());
    let mut assignments: Vec<Assignment> = Vec::new();
    for candidate in trial.candidates.iter().map(|text| text.trim()).filter(|text| !text.is_empty())
    {
        let stem =
            format!("{}-{}", name.as_ref().unwrap_or(parent), candidate.replace([':', '/'], "-"));
        let (mut name, mut number) = (stem.clone(), 1);
        while assignments.iter().any(|assignment| assignment.name == name)
            || declared.iter().any(|(declared, _)| *declared == name)
            || store.find(&paths.project.main, &name)?.is_some()
        {
            number += 1;
            name = format!("{stem}-{number}");
        }
        let target = OpenTarget::Fork { parent: parent.clone(), name: Some(name.clone()), at: *at };
        let mut opening =
            OpenRequest { target, worktree: true, attended: false, ..trial.opening.clone() };
        opening.marks.insert(MARK.into(), id.clone());
        let (key, chosen) = match profiles.iter().any(|name| name == candidate) {
            true => ("profile", &mut opening.saved.profile),
            false if settings.engine_names().any(|name| name == candidate) => {
                ("engine", &mut opening.saved.engine)
            }
            false => ("model", &mut opening.saved.model),
        };
        if chosen.replace(candidate.into()).is_some() {
            return Err(usage(format!("--try {candidate} chooses the {key}; leave out --{key}")));
        }
        resolve(paths, opening.clone())?
            .check()
            .await
            .map_err(|error| usage(format!("cannot try {candidate} as a {key}: {error:#}")))?;
        assignments.push(Assignment {
            declared_as: name.clone(),
            name,
            item: None,
            from: Some(parent.clone()),
            after: [].into(),
            action: AssignmentAction::Start,
            redeclared: false,
            verify: trial.verify.clone(),
            is_in_pod: false,
            is_held: false,
            cluster: <_>::default(),
            engine: None,
            max_cost: None,
            attempts: trial.attempts,
            opening,
            message: Some(trial.prompt.clone()),
            record: AssignmentRecord::default(),
            folder: None,
            likeness: None,
        });
    }
    if assignments.is_empty() {
        return Err(usage("--try needs profiles or models, such as --try quick,sonnet"));
    }
    Ok(assignments)
}

pub fn is_trial(session: &Session) -> bool {
    session.setup.marks.contains_key(MARK)
}

/// The other forks of the session's trial.
pub fn rivals(store: &Store, session: &Session) -> Result<Vec<Session>> {
    let Some(id) = session.setup.marks.get(MARK) else {
        let name = shlex::try_quote(&session.name)?;
        return Err(usage(format!(
            "{name} is not known as a fork of --try; use `clyde land {name}`"
        )));
    };
    let mut rivals = store.list(Some(&session.project))?;
    rivals.retain(|other| other.setup.marks.get(MARK) == Some(id) && other.uuid != session.uuid);
    rivals.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(rivals)
}
