//! Starting, resuming and forking: taking or making a session's journal, and launching on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::archive::recovery::take_up_interrupted;
use super::branches::{self, NewWorktree, WorktreeRequest};
use super::declared::budget_of;
use super::naming::generated_name;
use super::open_request::{OpenRequest, OpenTarget};
use super::runner::SessionRunner;
use super::{HostContext, ResolvedSession};
use crate::agent::failure_of;
use crate::agent::plan::Plan;
use crate::config;
use crate::control::SessionControl;
use crate::conversation::Context;
use crate::engines::{self, Engine, UnreadyEngine};
use crate::error::usage;
use crate::extensions::plugins;
use crate::launch::{CheckedSpec, RunOptions};
use crate::protocol::NoticeLevel;
use crate::spec::HookPoint;
use crate::store::{
    GENERATED_NAME_MARK, Journal, NameTaken, NewSession, Session, SessionSetup, Store, UserRequest,
    checked_name,
};
use crate::text::count;
use crate::workspace::Project;

/// The mark of a worktree that was made for a pod, where `worktrees.setup` ran instead.
const SETUP_MARK: &str = "owesSetup";

impl ResolvedSession {
    /// Checks all that can fail before anything is stored, so that a failed launch leaves nothing.
    pub(super) async fn launch(
        mut self,
        control: &Arc<SessionControl>,
        hosting: HostContext,
    ) -> Result<SessionRunner> {
        self.report(control)?;
        let (mut checked, mut engine) = self.check().await?;
        let store = match (self.opening.incognito, &self.source) {
            (true, None) => Store::in_memory()?,
            _ => self.store()?,
        };
        if let Some(notice) = store.notice() {
            control.warn(notice);
        }
        // A program that stays open, such as Bonnie, has not looked since it started.
        if self.source.is_some() {
            take_up_interrupted(&self.paths).into_iter().for_each(|notice| control.warn(notice));
        }
        let (mut told, mut generated) = (None, None);
        if let Some(source) = self.source.as_mut().filter(|_| !self.opening.incognito)
            && let Some((folder, notice)) = branches::reopen(&self.paths, &store, source)?
        {
            told = Some(Context::new("new worktree", notice.clone()));
            control.warn(notice);
            self = self.moved_to(&folder)?;
            (checked, engine) = self.check().await?;
        }
        let (journal, spent) = match self.resumed().cloned() {
            Some(session) => {
                let mut journal = store.resume(&session)?;
                if session.setup.marks.contains_key(SETUP_MARK) {
                    let root = &self.paths.project.root;
                    Box::pin(branches::set_up(&self.paths, &self.resolved.spec, root)).await?;
                    journal.change_setup(|setup| drop(setup.marks.remove(SETUP_MARK)))?;
                }
                if let Some(changes) = self.changes() {
                    control.notify(NoticeLevel::Info, changes);
                }
                journal.change_setup(|setup| self.record(setup, engine.model_name()))?;
                (journal, store.usage_of(&session.uuid)?)
            }
            None => {
                let mut worktree = None;
                if self.opening.worktree {
                    let name = generated.insert(self.free_name(&store)?);
                    let made = worktree.insert(self.make_worktree(&store, name).await?);
                    self = self.moved_to(&made.cwd)?;
                    (checked, engine) = self.check().await?;
                }
                let Project { root, main, .. } = &self.paths.project;
                let mut setup = SessionSetup {
                    worktree: (root != main).then(|| root.clone()),
                    ..SessionSetup::default()
                };
                self.record(&mut setup, engine.model_name());
                let journal = self.create(&store, setup, generated)?;
                told = worktree.as_ref().and_then(|made| announce(made, control)).or(told);
                worktree.into_iter().for_each(NewWorktree::keep);
                (journal, BTreeMap::new())
            }
        };
        let OpenRequest { incognito, trust_project, debug, caller, detail, setup, .. } =
            self.opening.clone();
        if self.opening.may_bypass
            && !self.resolved.spec.settings.permissions.disable_bypass_permissions_mode
        {
            control.allow_bypass();
        }
        let run = RunOptions {
            control: control.clone(),
            incognito,
            trust_project,
            debug,
            spent,
            caller,
            detail,
        };
        let mut conversation = checked.start(journal, run);
        let budget = budget_of(&self.paths, &self.opening, conversation.journal.session());
        conversation.config.session.costs.draw_on(budget);
        if let Err(error) = engines::catch_up(&mut conversation) {
            control.warn(format!("{error:#}"));
        }
        conversation.queue_context(told);
        let source = match self.opening.target {
            OpenTarget::Fork { .. } => "fork",
            OpenTarget::Resume { .. } => "resume",
            _ => "startup",
        };
        if source == "fork"
            && let Err(error) = Plan::write_file(&conversation.config.context)
        {
            control.warn(format!("{error:#}"));
        }
        if let Some(trigger) = &setup {
            let fields = || serde_json::json!({"trigger": trigger});
            Box::pin(conversation.tell_hooks(HookPoint::Setup, Some(trigger), fields)).await;
        }
        let first_message =
            conversation.start_session(source).await.filter(|_| !self.opening.is_interactive());
        Ok(SessionRunner {
            first_message,
            ..SessionRunner::new(conversation, engine, self, hosting)
        })
    }

    /// Takes or makes the journal, and a worktree, and launches nothing. So it needs no key. Comes
    /// with what the user should be told.
    pub(super) async fn store_for_pod(
        mut self,
        store: &Store,
    ) -> Result<(Self, Journal, Vec<String>)> {
        self.check_trust(false)?;
        let mut remarks = self.resolved.warnings.clone();
        remarks.extend(self.untrusted_guards().iter().map(|guard| untrusted_guard(guard)));
        if let Some(source) = self.source.as_mut()
            && let Some((folder, notice)) = branches::reopen(&self.paths, store, source)?
        {
            remarks.push(notice);
            self = self.moved_to(&folder)?;
        }
        let model = self.model_name().unwrap_or_default();
        if let Some(session) = self.resumed().cloned() {
            let mut journal = store.resume_lent(&session)?;
            if !journal.session().is_in_pod() {
                journal.change_setup(|setup| self.record(setup, &model))?;
            }
            return Ok((self, journal, remarks));
        }
        let mut setup = SessionSetup::default();
        if self.resolved.spec.settings.worktrees.setup.take().is_some() {
            setup.marks.insert(SETUP_MARK.into(), true.into());
        }
        let worktree = self.make_worktree(store, &self.free_name(store)?).await?;
        self = self.moved_to(&worktree.cwd)?;
        setup.worktree = Some(self.paths.project.root.clone());
        self.record(&mut setup, &model);
        let journal = self.create(store, setup, None)?;
        worktree.keep();
        Ok((self, journal, remarks))
    }

    pub(super) async fn check(&self) -> Result<(CheckedSpec, Box<dyn Engine>)> {
        let checked = CheckedSpec::new(
            self.paths.clone(),
            self.resolved.spec.clone(),
            self.opening.trust_project,
        )?;
        let engine =
            match (engines::prepare(&checked, self.opening.has_terminal).await, self.resumed()) {
                (Err(error), Some(session)) if self.opening.may_lack_model => {
                    let (model, cause) = (session.setup.model.clone(), failure_of(&error));
                    Box::new(UnreadyEngine { model, cause })
                }
                (prepared, _) => prepared?,
            };
        Ok((checked, engine))
    }

    /// The name that the session will have, after which its worktree is named.
    fn free_name(&self, store: &Store) -> Result<String> {
        let project = &self.paths.project.main;
        let Some(given) = self.opening.target.name() else {
            return store.free_name(project, &generated_name(0));
        };
        let name = checked_name(given)?;
        store.find(project, &name)?.map_or(Ok(name.to_string()), |_| Err(taken(&name)))
    }

    async fn make_worktree(&self, store: &Store, name: &str) -> Result<NewWorktree> {
        let OpenRequest { incognito, target, base, branch, .. } = self.opening.clone();
        if incognito {
            return Err(usage(
                "an incognito session cannot have a worktree, which would outlast it",
            ));
        }
        // A fork's conversation is about its parent's files, so only the flag gives it others.
        let base = base.or(self.source.as_ref().map(|_| String::new()));
        let way_to_start_clean = match self.opening.is_assigned() {
            true => self.source.is_none().then_some("worktrees.base = \"HEAD\""),
            false => Some("--base HEAD"),
        };
        let mut request =
            WorktreeRequest { name: name.into(), base, branch, way_to_start_clean, at: None };
        if let (Some(parent), OpenTarget::Fork { at: Some(number), .. }) = (&self.source, target) {
            numbered_request(store, parent, number)?;
            request.at = Some((parent.clone(), number));
        }
        branches::create_worktree(&self.paths, &self.resolved.spec, store, request).await
    }

    /// Fails where skipping what is untrusted would be wrong, unless the user has chosen that.
    pub fn check_trust(&self, user_was_asked: bool) -> Result<()> {
        let user_was_asked = user_was_asked || self.opening.run_flags.is_some();
        self.resolved
            .needs_trust
            .as_ref()
            .filter(|_| !user_was_asked)
            .map_or(Ok(()), |why| Err(usage(why)))
    }

    pub(super) fn report(&self, control: &SessionControl) -> Result<()> {
        self.check_trust(self.opening.is_interactive())?;
        let resolved = &self.resolved;
        for warning in &resolved.warnings {
            control.warn(warning);
        }
        for notice in
            config::notices_of(&resolved.unsupported, &self.paths, !self.opening.incognito)
        {
            control.warn(notice);
        }
        for guard in self.untrusted_guards() {
            // The SDKs drop stderr, so a program would never learn of it.
            if self.opening.caller.is_some() {
                return Err(usage(format!(
                    "this project has a guard that needs trust: {guard}. Run `clyde trust`, or pass \
                     trust-project in the SDK's extra arguments, or leave the project out of its \
                     setting sources"
                )));
            }
            control.warn(untrusted_guard(&guard));
        }
        if !resolved.untrusted.is_empty() {
            let skipped = count(resolved.untrusted.len(), "setting");
            let notice = format!(
                "skipped {skipped} of this project's that you have not trusted; see `clyde trust`"
            );
            control.warn(notice);
        }
        Ok(())
    }

    /// A few words on the hooks that would guard, for each file and event.
    fn untrusted_guards(&self) -> Vec<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        for item in self.resolved.untrusted.iter().filter(|_| !self.resolved.spec.settings.bare) {
            let plugin =
                item.enabled_plugin().filter(|_| self.resolved.spec.settings.claude_code.hooks);
            let of_plugin =
                plugin.map(|id| plugins::guards_in(&self.paths, id)).unwrap_or_default();
            for event in of_plugin.into_iter().chain(item.guarded_event()) {
                *counts.entry((&item.file, plugin, format!("{event:?} hook"))).or_default() += 1;
            }
        }
        let line =
            |((file, plugin, kind), number): ((&std::path::PathBuf, Option<&str>, String), _)| {
                let owner = plugin.map(|id| format!(" of the plugin {id}")).unwrap_or_default();
                format!("{}{owner}, in {}", count(number, &kind), self.paths.shown(file))
            };
        counts.into_iter().map(line).collect()
    }

    /// `chosen` is the name to try first, if the user gave none.
    fn create(
        &self,
        store: &Store,
        setup: SessionSetup,
        mut chosen: Option<String>,
    ) -> Result<Journal> {
        const NAME_ATTEMPTS: u32 = 20;
        let given = self.opening.target.name();
        let head = match (&self.source, &self.opening.target) {
            (Some(parent), OpenTarget::Fork { at: Some(number), .. }) => {
                numbered_request(store, parent, *number)?.before
            }
            (parent, _) => parent.as_ref().and_then(|parent| parent.head),
        };
        let mut attempts = 0;
        loop {
            let name = given
                .map(String::from)
                .or(chosen.take())
                .unwrap_or_else(|| generated_name(attempts));
            let mut new = NewSession {
                project: &self.paths.project.main,
                name: &name,
                setup: setup.clone(),
                from: None,
            };
            if given.is_none() && !self.opening.is_interactive() {
                new.setup.marks.insert(GENERATED_NAME_MARK.into(), name.as_str().into());
            }
            let created = if self.opening.incognito && self.source.is_some() {
                Store::in_memory()?.copy_from(store, head, new)
            } else {
                new.from = self.source.as_ref().map(|parent| (parent, head));
                store.create_as(self.opening.uuid.as_deref(), new)
            };
            attempts += 1;
            match created {
                Err(error) if error.is::<NameTaken>() && given.is_some() => {
                    return Err(taken(&name));
                }
                Err(error) if error.is::<NameTaken>() && attempts < NAME_ATTEMPTS => {}
                created => return created,
            }
        }
    }
}

/// Tells the user of a new worktree, and returns what the model should know of it.
fn announce(made: &NewWorktree, control: &SessionControl) -> Option<Context> {
    let text = [std::slice::from_ref(&made.summary), &made.remarks].concat().join("\n");
    let is_plain = made.remarks.is_empty();
    control.notify(if is_plain { NoticeLevel::Info } else { NoticeLevel::Warning }, text.clone());
    (made.is_from_commit || !is_plain).then(|| Context::new("new worktree", text))
}

fn untrusted_guard(guard: &str) -> String {
    format!("a guard is not in force until `clyde trust`: {guard}")
}

fn taken(name: &str) -> anyhow::Error {
    let quoted = shlex::try_quote(name).unwrap_or(name.into());
    anyhow::anyhow!(
        "a session named {name} already exists in this project. Continue it with `clyde resume \
         {quoted}` or `clyde start {quoted} --or-resume`, or choose another name."
    )
}

/// The user's message with this number, counted from 1.
pub fn numbered_request(store: &Store, session: &Session, number: usize) -> Result<UserRequest> {
    let mut requests = store.requests(session.head)?;
    let index = number.checked_sub(1).filter(|index| *index < requests.len()).ok_or_else(|| {
        let (name, messages) = (&session.name, count(requests.len(), "message"));
        usage(format!(
            "there is no message {number}: {name} has {messages} of yours; see `clyde log`"
        ))
    })?;
    Ok(requests.swap_remove(index))
}
