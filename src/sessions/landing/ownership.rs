//! Which of a worktree's files are the session's work, and which only came along from the user.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::store::EntryId;
use crate::store::checkpoints::{ChangeCause, FileHistory};
use crate::workspace::generated::{is_compiled_file, is_generated_folder, is_litter};
use crate::workspace::landing::{CheckWrites, Checkout, CheckoutStatus, UnlandedFile};
use crate::workspace::transfer::same_content;
use crate::workspace::{Item, Worktree, head_position};

/// A file is the user's if it is as the worktree was given it, uncommitted, and no turn of the
/// conversation wrote it. What a parent's turns wrote belongs to the work that a fork goes on with.
#[derive(Default)]
pub(super) struct FileOwnership {
    /// The user's files that are still uncommitted.
    pub uncommitted: BTreeSet<PathBuf>,
    /// The user's files that the session's commits have swept up, as `git add -A` does.
    pub committed: BTreeSet<PathBuf>,
    /// Uncommitted files that the worktree was given, and that earlier turns of the conversation
    /// wrote.
    pub carried_on: BTreeMap<PathBuf, Item>,
    /// What the session wrote and git ignores.
    pub ignored: BTreeSet<PathBuf>,
}

impl FileOwnership {
    /// The session's own commits come after `base`, and the target is at `tip`. `main` is the main checkout.
    pub fn of(
        history: &FileHistory,
        messages: &HashSet<EntryId>,
        status: &CheckoutStatus,
        [base, tip]: [&str; 2],
        main: &Path,
    ) -> Result<Self> {
        let (root, mut found) = (history.root(), Self::default());
        let Some(start) = history.start()? else { return Ok(found) };
        let git = Checkout::at(root);
        let mut doubtful = CheckWrites::doubtful(&git);
        for step in history.steps_up_to(messages)? {
            let (path, after) = (step.change.path, step.change.after);
            if !matches!(
                step.cause,
                ChangeCause::Edit | ChangeCause::Command | ChangeCause::Watched
            ) {
                continue;
            }
            doubtful.remove(&path);
            if path.ancestors().any(|above| status.ignored.contains(above)) {
                let is_work = root.join(&path).is_file()
                    && !is_compiled_file(&path)
                    && !is_litter(&path, false);
                found.ignored.extend(is_work.then_some(path));
            } else if after.identity() == start.item(&path).identity() {
                found.carried_on.insert(path, after);
            }
        }
        if !found.carried_on.is_empty() {
            // Someone has committed a version of their own since, and the draft gives way to it.
            git.changes(base, tip)?
                .iter()
                .for_each(|change| _ = found.carried_on.remove(&change.path));
        }
        let first_commit = |folder: &Path| Worktree { root: folder.into() }.first_commit();
        let is_as_given = |path: &PathBuf| {
            let (file, given) = (root.join(path), start.item(path));
            match file.join(".git").exists() {
                _ if found.carried_on.contains_key(path) => false,
                _ if doubtful.contains(path) && status.untracked.contains(path) => true,
                true => head_position(&file).is_some_and(|head| Some(head) == first_commit(&file)),
                false => given.describes(&file) || Item::read(&file).0 == given,
            }
        };
        let changed = status.uncommitted();
        let in_commits = |from: &str| {
            anyhow::Ok(BTreeSet::from_iter(
                git.changes(from, &status.head)?.into_iter().map(|it| it.path),
            ))
        };
        let mut uncommitted: BTreeSet<_> =
            changed.iter().filter(|it| is_as_given(it)).cloned().collect();
        let committed: BTreeSet<_> =
            (&in_commits(base)? - &changed).into_iter().filter(is_as_given).collect();
        if uncommitted.is_empty() && committed.is_empty() {
            return Ok(found);
        }
        // A file that is also as its first commit has it has been put back on purpose.
        let since_first =
            first_commit(root).and_then(|first| in_commits(&first).ok()).unwrap_or_default();
        uncommitted.retain(|path| !since_first.contains(path));
        // One that has only left the index is the session's doing, unless it has in the user's too.
        let staged = &uncommitted & &status.staged;
        let mut only_staged = &staged - &git.unlike(&status.head, &staged)?;
        if !only_staged.is_empty() {
            only_staged = &only_staged
                - &CheckoutStatus::of_tracked(&Checkout::at(main), &only_staged)?.staged;
        }
        Ok(Self {
            uncommitted: &uncommitted - &only_staged,
            committed: &committed & &since_first,
            ..found
        })
    }
}

/// The repositories that have been made in the worktree, and the ignored files and empty folders
/// that the session has written itself. What its programs made are dependencies and build output.
pub(super) fn unlanded_work(
    history: &FileHistory,
    status: &CheckoutStatus,
    [base, head]: [&str; 2],
    main: &Path,
) -> Result<Vec<UnlandedFile>> {
    let (root, mut earlier) = (history.root(), BTreeMap::new());
    for step in history.steps_here()? {
        let is_own = step.cause == ChangeCause::Edit || (step.is_named && step.cause.may_be_own());
        let first = earlier.entry(step.change.path).or_insert((step.change.before, false, false));
        (first.1, first.2) = (first.1 || is_own, step.is_ignored);
    }
    let is_unseen = |path: &Path| {
        path.ancestors().any(|it| status.ignored.contains(it) || status.nested.contains(it))
    };
    let (mut found, mut contents) = (Vec::new(), history.contents());
    if !status.ignored.is_empty() {
        // The commits may have stopped tracking a file.
        let changes = Checkout::at(root).changes(base, head)?.into_iter();
        let untracked = changes.filter(|it| it.is_removed() && is_unseen(&it.path));
        found.extend(untracked.map(|change| UnlandedFile::without_stand_in(change.path)));
    }
    for (path, (before, _, was_ignored)) in
        earlier.into_iter().filter(|(_, (_, is_own, _))| *is_own)
    {
        let file = root.join(&path);
        let is_unlanded = match file.symlink_metadata().is_ok_and(|about| about.is_dir()) {
            true => {
                before == Item::Absent && file.read_dir().is_ok_and(|mut it| it.next().is_none())
            }
            false => {
                // Git does not list an ignored file that is gone.
                (is_unseen(&path) || (was_ignored && !file.exists()))
                    && Item::read(&file).0 != before
                    && !same_content(&file, &main.join(&path))
            }
        };
        // A link may stand for a folder of packages.
        if is_unlanded && !(file.is_dir() && is_generated_folder(&file)) {
            let stand_in =
                contents.of(before).map_or((Item::Absent, Vec::new()), |it| (before, it));
            found.push(UnlandedFile { path, stand_in });
        }
    }
    if !status.nested.is_empty() {
        let start = history.start()?.unwrap_or_default();
        let new = status.nested.iter().filter(|path| start.item(path) == Item::Absent);
        found.extend(new.cloned().map(UnlandedFile::without_stand_in));
    }
    Ok(found)
}
