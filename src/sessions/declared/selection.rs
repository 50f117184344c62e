//! Which sessions one `clyde up` has, and in what order.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use anyhow::Result;

use super::assignment::{Assignment, AssignmentAction};
use super::items::items_of;
use super::planning::{CheckedDeclaration, prompt_of};
use super::queue::queued;
use crate::config::{Config, Paths};
use crate::error::usage;
use crate::spec::{Declaration, family};
use crate::store::{Session, Store};
use crate::text::nearest;

const MAX_DECLARATIONS: usize = 1_000;
const MAX_SESSIONS: usize = 10_000;

pub struct AssignmentChoice {
    /// Declarations, or sessions of a family. With none, all that have something to do.
    pub names: Vec<String>,
    /// Start the chosen sessions over. Those that they only depend on stay.
    pub fresh: bool,
    pub trust_project: bool,
}

/// Each assignment comes after those that it waits for. Nothing is changed. Also returns what the
/// user should be told.
pub async fn select(
    paths: &Paths,
    config: &Config,
    store: &Store,
    choice: &AssignmentChoice,
) -> Result<(Vec<Assignment>, Vec<String>)> {
    let declared = config.declarations();
    let graph = DeclarationGraph::new(&declared)?;
    let chosen: HashSet<_> = choice.names.iter().map(String::as_str).collect();
    let roots = choice.names.iter().map(|name| graph.declaration_for(name));
    let roots = roots.collect::<Result<HashSet<_>>>()?;
    let names = declared.iter().map(|(name, _)| name.as_str());
    let order = graph.order(names.filter(|it| chosen.is_empty() || roots.contains(it)))?;
    if order.is_empty() {
        return Err(usage("no declared session has a prompt; add one, or use `clyde start NAME`"));
    }

    let (mut all, mut notices) = (Vec::new(), Vec::new());
    // A family with no item has no session to wait for, so what it would wait for takes its place.
    let mut stand_ins = HashMap::<&str, BTreeSet<String>>::new();
    for (name, declaration) in order {
        let mut checked = CheckedDeclaration::new(config, name, declaration, choice.trust_project)?;
        let awaited = |name: &String| {
            stand_ins.get(name.as_str()).cloned().unwrap_or_else(|| [name.clone()].into())
        };
        let mut after = BTreeSet::from_iter(declaration.after.iter().flat_map(awaited));
        checked.after = after.iter().cloned().collect();
        let mut items = vec![None];
        if let Some(each) = &declaration.each {
            let found = items_of(each, paths, &checked.spec).await;
            let found = found.map_err(|error| usage(format!("sessions.{name}.each: {error:#}")))?;
            items = found.into_iter().map(Some).collect();
        }
        if items.is_empty() {
            notices.push(format!("{name}: its `each` has no item"));
            let parent = declaration.from.iter().filter(|parent| graph.is_runnable(parent));
            after.extend(parent.flat_map(awaited));
            stand_ins.insert(name, after);
        }
        if all.len() + items.len() > MAX_SESSIONS {
            return Err(usage(format!(
                "with {name} the run has over {MAX_SESSIONS} sessions; narrow its `each`"
            )));
        }
        for item in &items {
            let is_named = |item: &String| chosen.contains(&*family::member_name(name, item));
            let is_chosen = chosen.is_empty() || chosen.contains(name) || item.iter().any(is_named);
            all.push(checked.assignment(
                paths,
                store,
                item.as_deref(),
                choice.fresh && is_chosen,
            )?);
        }
    }
    if !chosen.is_empty() {
        all = only_needed(all, &chosen, &graph)?;
    }
    link(&mut all, store, &paths.project.main)?;
    Ok((all, notices))
}

/// The sessions of a family that exist, by name.
pub fn members(store: &Store, project: &Path, name: &str) -> Result<Vec<Session>> {
    let mut members = Vec::new();
    for name in store.names(project, &format!("{name}/"))? {
        members.extend(store.find(project, &name)?);
    }
    members.retain(|it| family::family_of(&it.name, &it.setup.layer) == Some(name));
    Ok(members)
}

/// The names that a family's items give today. Returns `None` if there is no such declaration.
pub async fn declared_names(
    paths: &Paths,
    name: &str,
    trust_project: bool,
) -> Result<Option<HashSet<String>>> {
    let paths = Paths::find(&paths.project.main)?;
    let config = Config::load(&paths, trust_project)?;
    let Some(declaration) = config.declaration(name) else { return Ok(None) };
    let Some(each) = &declaration.each else { return Ok(None) };
    let checked = CheckedDeclaration::new(&config, name, &declaration, trust_project)?;
    let items = items_of(each, &paths, &checked.spec).await?;
    Ok(Some(items.iter().map(|item| family::member_name(name, item)).collect()))
}

/// The sessions, queued or begun, that the name of a family stands for. A session's name gives none.
pub fn member_names(paths: &Paths, store: &Store, name: &str) -> Result<BTreeSet<String>> {
    let (project, prefix) = (&paths.project.main, format!("{name}/"));
    // The queue is read first, so that one which leaves it meanwhile is found in the store.
    let queued = queued(paths, store, Some(project))?.into_iter().map(|it| it.row.session.name);
    let mut names = BTreeSet::from_iter(queued);
    if names.contains(name) || store.find(project, name)?.is_some() {
        return Ok(BTreeSet::new());
    }
    names.retain(|it| it.starts_with(&prefix));
    names.extend(members(store, project, name)?.into_iter().map(|it| it.name));
    Ok(names)
}

/// Those that are chosen, and those that these wait for.
fn only_needed(
    all: Vec<Assignment>,
    chosen: &HashSet<&str>,
    graph: &DeclarationGraph<'_>,
) -> Result<Vec<Assignment>> {
    let names: HashSet<_> = all.iter().map(|it| it.name.as_str()).collect();
    let is_unknown = |name: &&&str| !names.contains(**name) && !graph.0.contains_key(**name);
    if let Some(name) = chosen.iter().find(is_unknown) {
        let hint = nearest(name, names).map(|near| format!(" Did you mean {near}?"));
        return Err(usage(format!(
            "no item gives a session named {name}.{} `clyde up --dry-run --json` lists them",
            hint.unwrap_or_default()
        )));
    }
    let mut wanted: HashSet<String> = chosen.iter().map(|it| it.to_string()).collect();
    let mut needed = Vec::new();
    for it in all.into_iter().rev() {
        if wanted.contains(&it.name) || wanted.contains(&it.declared_as) {
            wanted.extend(it.from.iter().chain(it.after.iter()).cloned());
            needed.push(it);
        }
    }
    needed.reverse();
    Ok(needed)
}

/// Checks that each has a name of its own, and that each parent is there or will be.
fn link(assignments: &mut [Assignment], store: &Store, project: &Path) -> Result<()> {
    let mut actions = HashMap::new();
    for it in assignments {
        let (name, declared_as) = (&it.name, &it.declared_as);
        if let Some(parent) = &it.from {
            if !actions.contains_key(parent) && store.find(project, parent)?.is_none() {
                return Err(usage(format!(
                    "sessions.{declared_as} is from {parent}, which is neither a session nor \
                     declared with a prompt; start {parent} first, or correct `from`"
                )));
            }
            // A parent that starts over leaves its old forks with the old conversation.
            it.redeclared |=
                it.folder.is_some() && actions.get(parent) == Some(&AssignmentAction::Restart);
        }
        if actions.insert(name.clone(), it.action).is_some() {
            return Err(usage(format!("two declarations make a session {name}; rename one")));
        }
    }
    Ok(())
}

/// The declarations by name, joined by `from` and `after`.
struct DeclarationGraph<'a>(HashMap<&'a str, &'a Declaration>);

#[derive(Default)]
struct GraphWalk<'a> {
    order: Vec<(&'a str, &'a Declaration)>,
    /// Whether each that has been reached is in the order yet.
    is_placed: HashMap<&'a str, bool>,
    /// The names and keys that led here.
    way: Vec<&'a str>,
}

impl<'a> DeclarationGraph<'a> {
    fn new(declared: &'a [(String, Declaration)]) -> Result<Self> {
        match declared.len() {
            0 => Err(usage(
                "no session is declared; add a [sessions.NAME] table with a prompt to .clyde/settings.toml",
            )),
            1..=MAX_DECLARATIONS => {
                Ok(Self(declared.iter().map(|(name, it)| (name.as_str(), it)).collect()))
            }
            _ => Err(usage(format!(
                "more than {MAX_DECLARATIONS} sessions are declared; remove some, or use `each`"
            ))),
        }
    }

    /// The declaration of this name, or of the family that has a session of this name.
    fn find(&self, name: &str) -> Option<(&'a str, &'a Declaration)> {
        let starts = name.rmatch_indices('/').map(|(at, _)| &name[..at]);
        let mut families = starts.filter_map(|start| self.0.get_key_value(start));
        let found = self.0.get_key_value(name).or_else(|| families.find(|it| it.1.each.is_some()));
        found.map(|(name, declaration)| (*name, *declaration))
    }

    fn declaration_for(&self, name: &str) -> Result<&'a str> {
        match self.find(name) {
            None => Err(usage(self.undeclared(name))),
            Some((found, declaration)) if prompt_of(declaration).is_some() => Ok(found),
            Some((found, _)) => Err(usage(format!(
                "sessions.{found} has no prompt to run; add one, or open it with `clyde start {}`",
                shlex::try_quote(found)?
            ))),
        }
    }

    fn is_runnable(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|it| prompt_of(it).is_some())
    }

    fn undeclared(&self, name: &str) -> String {
        let mut names = Vec::from_iter(self.0.keys().copied());
        names.sort_unstable();
        let hint = nearest(name, names.iter().copied()).map_or_else(
            || format!("choose from {}", crate::text::clip(&names.join(", "), 500)),
            |near| format!("did you mean {near}?"),
        );
        format!("no session named {name} is declared; {hint}")
    }

    /// These, each after all that it waits for.
    fn order(
        &self,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<(&'a str, &'a Declaration)>> {
        let mut walk = GraphWalk::default();
        names.into_iter().try_for_each(|name| self.visit(name, &mut walk))?;
        Ok(walk.order)
    }

    fn visit(&self, name: &str, walk: &mut GraphWalk<'a>) -> Result<()> {
        let Some((name, declaration)) = self.find(name).filter(|it| prompt_of(it.1).is_some())
        else {
            return Ok(());
        };
        match walk.is_placed.get(name) {
            Some(true) => return Ok(()),
            Some(false) => {
                let (key, way) = (walk.way.last().unwrap_or(&""), walk.way.join(" "));
                return Err(usage(format!("`{key}` goes in a circle: {way} {name}; remove one")));
            }
            None => walk.is_placed.insert(name, false),
        };
        if let Some(earlier) = declaration.after.iter().find(|it| !self.is_runnable(it)) {
            let why = match self.0.contains_key(earlier.as_str()) {
                true => format!("{earlier} has no prompt to run; add one"),
                false => self.undeclared(earlier),
            };
            return Err(usage(format!("sessions.{name}.after: {why}")));
        }
        let parents = declaration.from.iter().map(|parent| ("from", parent));
        for (key, earlier) in parents.chain(declaration.after.iter().map(|it| ("after", it))) {
            walk.way.extend([name, key]);
            self.visit(earlier, walk)?;
            walk.way.truncate(walk.way.len() - 2);
        }
        walk.is_placed.insert(name, true);
        walk.order.push((name, declaration));
        Ok(())
    }
}
