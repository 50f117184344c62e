//! Changes that clyde itself makes to files. All that they replace can be brought back.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;

use super::history::{Contents, FileHistory};
use super::kept::KeptFolder;
use super::records::{self, ChangeCause, FileStep, RecordDetails, RecordId, RecordKind};
use crate::files::{self, Readers};
use crate::store::EntryId;
use crate::workspace::transfer::{copy_file, move_file};
use crate::workspace::{
    ContentKeeper, Copies, FileStatus, IndexChanges, Item, LossConsent, Losses, NewContent,
    PathChange, Permit, permit, restore,
};

#[derive(Debug, Default)]
pub struct FileEdit {
    /// From what each path holds now to what it shall hold.
    pub changes: Vec<PathChange>,
    /// Content that is not stored yet.
    pub made: Copies,
    /// Where to get the content of each file that is too large for the database.
    pub large: HashMap<PathBuf, LargeSource>,
    /// Git folders that have content which the project's repository has lost.
    pub repositories: Vec<PathBuf>,
    /// The paths that may hold someone else's work. What they hold is set aside.
    pub overwritten: HashSet<PathBuf>,
    pub index: IndexChanges,
    /// The user's versions that only the checkpoints have. They are set aside too.
    pub passed_over: Vec<EarlierVersion>,
}

/// A path, and what it once held.
pub type EarlierVersion = (PathBuf, Item);

#[derive(Clone, Debug)]
pub enum LargeSource {
    CopyOf(PathBuf),
    SetAside(PathBuf),
    /// What this edit takes from another path.
    Replaced(PathBuf, Item),
}

/// An edit that is recorded, with all that it replaces, and not yet made.
pub struct PreparedEdit<'a> {
    pub record: RecordId,
    history: &'a FileHistory,
    edit: &'a FileEdit,
    contents: Mutex<Contents<'a>>,
    /// Each file as it was when it was saved.
    saved: HashMap<&'a PathBuf, Option<FileStatus>>,
    aside: Option<KeptFolder>,
    permit: Permit,
}

impl FileHistory {
    pub fn prepare<'a>(
        &'a self,
        kind: RecordKind,
        position: EntryId,
        edit: &'a FileEdit,
    ) -> Result<PreparedEdit<'a>> {
        let mut losses = Losses::default();
        for change in edit.changes.iter().filter(|change| change.before == Item::Uncovered) {
            losses.add(&change.path, "it can be neither saved nor set aside");
        }
        let permit = permit(losses, LossConsent::Withheld)
            .map_err(|losses| anyhow!("nothing was done, since this would be lost:{losses}"))?;
        let sets_aside = !edit.overwritten.is_empty()
            || !edit.passed_over.is_empty()
            || edit.changes.iter().any(|change| !change.before.is_known());
        let facts = RecordDetails {
            kind,
            folder: sets_aside.then(|| KeptFolder::new_name(true)),
            is_precious: sets_aside,
            index: Some(edit.index.clone()).filter(|index| !index.entries.is_empty()),
            ..RecordDetails::default()
        };
        let store = self.store()?;
        let _held = store.hold()?;
        store.keep(&edit.made)?;
        let mut saved = HashMap::new();
        let record = store.write(|db| {
            let id = records::insert(db, &self.session, position, &self.root, &facts, None)?;
            for change in &edit.changes {
                saved.insert(&change.path, FileStatus::at(&self.root.join(&change.path)));
                ensure!(
                    self.save_item(db, &change.path)? == change.before,
                    "{} has just changed, so nothing was done; try again",
                    change.path.display()
                );
                records::add_step(db, id, &FileStep::new(change.clone(), ChangeCause::Edit))?;
            }
            Ok(id)
        })?;
        let mut contents = self.contents().also_in(&edit.repositories);
        let aside = self.kept(&facts);
        if let Some(aside) = aside.as_ref().filter(|_| self.folder.is_none()) {
            aside.hide_from_git()?;
        }
        for (aside, (path, item)) in
            aside.iter().flat_map(|it| edit.passed_over.iter().map(move |file| (it, file)))
        {
            let content = contents.of(*item).context("a version of yours is no longer stored")?;
            files::replace(&aside.make_place(path, *item)?, &content, Readers::OwnerOnly)?;
        }
        let contents = contents.into();
        Ok(PreparedEdit { record, history: self, edit, contents, saved, aside, permit })
    }
}

impl PreparedEdit<'_> {
    /// Returns the changes that failed, with the cause.
    pub fn carry_out(&self) -> Vec<(PathBuf, String)> {
        let root = &self.history.root;
        match self.edit.index.apply(root) {
            Ok(()) => restore(root, &self.edit.changes, self, &self.permit),
            Err(error) => vec![(".git/index".into(), format!("{error:#}"))],
        }
    }

    /// The large and the overwritten files that have left the project, where they are now.
    pub fn set_aside(&self) -> Vec<PathBuf> {
        self.aside.iter().flat_map(KeptFolder::files).collect()
    }
}

impl ContentKeeper for PreparedEdit<'_> {
    fn supply(&self, change: &PathChange) -> Result<NewContent> {
        let content = match self.edit.large.get(&change.path) {
            None => self.contents.lock().of(change.after).map(NewContent::Bytes),
            Some(LargeSource::CopyOf(file)) => Some(NewContent::CopyOf(file.clone())),
            Some(LargeSource::SetAside(file)) => Some(NewContent::Moved(file.clone())),
            Some(LargeSource::Replaced(path, item)) => {
                self.aside.as_ref().and_then(|aside| aside.find(path, *item)).map(NewContent::Moved)
            }
        };
        content.context("its content is no longer stored")
    }

    fn release(&self, change: &PathChange) -> Result<()> {
        let file = self.history.root.join(&change.path);
        // Removing one link to a file changes the status of the others, and not what they hold.
        let is_unchanged = self.saved.get(&change.path) == Some(&FileStatus::at(&file))
            || Item::read(&file).0 == change.before;
        ensure!(is_unchanged, "it has just been changed");
        if !change.before.is_known() {
            let aside = self.aside.as_ref().context("there is no place for it")?;
            let place = aside.make_place(&change.path, change.before)?;
            move_file(&file, &place).context("it cannot be set aside")?;
        } else if let Some(aside) = &self.aside
            && change.before.has_bytes()
            && self.edit.overwritten.contains(&change.path)
        {
            // An undo reads the database. This copy is for the user, who cannot.
            let place = aside.make_place(&change.path, change.before)?;
            copy_file(&file, &place).context("it cannot be set aside")?;
        }
        Ok(())
    }
}
