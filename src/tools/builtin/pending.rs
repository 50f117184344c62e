//! The files as the steps of a patch would leave them, so that all of it is tried before any is done.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Access, access};

use super::change::{self, PlannedChange};
use super::document::Document;
use super::edit::Edit;
use super::patch::{PatchStep, StepKind};
use super::write::Write;
use crate::conversation::ToolCall;
use crate::policy::entry;
use crate::tools::{AskPreview, RealFilesystem, ToolContext};

#[derive(Default)]
pub struct PendingFiles {
    /// By resolved path.
    changed: HashMap<PathBuf, PendingFile>,
    /// Where links and folders have come or gone, which changes what the paths through them mean.
    unsettled: Vec<PathBuf>,
}

#[derive(Clone)]
enum PendingFile {
    Absent,
    /// It holds what is now on disk at this path.
    OnDisk(PathBuf),
    Written(Document),
}

impl PendingFiles {
    /// `None` for a call whose preview does not depend on any file.
    pub fn preview(&self, call: &ToolCall, context: &ToolContext) -> Option<Result<AskPreview>> {
        Some(self.plan(call, context)?.map(PlannedChange::into_preview))
    }

    /// Fails where the step would. `call` is the step's, as hooks and the user have left it.
    pub fn apply(
        &mut self,
        step: &PatchStep,
        call: &ToolCall,
        context: &ToolContext,
    ) -> Result<()> {
        let file = &step.file;
        ensure!(
            !step.paths().any(|path| self.unsettled.iter().any(|it| path.starts_with(it))),
            "This patch moves or deletes a link or folder on the way to {file}. Use two patches."
        );
        let applied = match self.plan(call, context) {
            Some(planned) => self.write(planned?, step),
            None => self.move_or_delete(step, context),
        };
        applied.with_context(|| format!("{file} was not changed"))
    }

    fn plan(&self, call: &ToolCall, context: &ToolContext) -> Option<Result<PlannedChange>> {
        let load = |path: &Path, shown: &str| match self.file_at(path) {
            PendingFile::Absent => Ok(None),
            PendingFile::OnDisk(path) => change::load(&path, shown),
            PendingFile::Written(document) => Ok(Some(document)),
        };
        match call.name.as_str() {
            "Edit" => Some(change::plan::<Edit>(&call.input, context, load)),
            "Write" => Some(change::plan::<Write>(&call.input, context, load)),
            _ => None,
        }
    }

    fn write(&mut self, planned: PlannedChange, step: &PatchStep) -> Result<()> {
        let (path, document) = planned.into_content();
        match self.file_at(&path) {
            PendingFile::Absent => self.check_folder_of(&path)?,
            _ if matches!(step.kind, StepKind::Add) && self.changed.contains_key(&path) => {
                bail!("an earlier part of the patch leaves a file there")
            }
            PendingFile::OnDisk(path) => access(&path, Access::WRITE_OK)?,
            PendingFile::Written(_) => {}
        }
        self.changed.insert(path, PendingFile::Written(document));
        Ok(())
    }

    fn move_or_delete(&mut self, step: &PatchStep, context: &ToolContext) -> Result<()> {
        let (from, shown) = (entry(&step.path, &RealFilesystem), |path| context.paths.shown(path));
        let file = self.file_at(&from);
        ensure!(!matches!(file, PendingFile::Absent), "{} does not exist", step.file);
        self.check_folder_of(&from)?;
        let is_on_disk = !self.changed.contains_key(&from);
        if is_on_disk && (from.is_symlink() || from.is_dir()) {
            let is_deleted = matches!(step.kind, StepKind::Delete);
            ensure!(from.is_symlink() || !is_deleted, "it is a folder. Delete its files");
            self.unsettled.extend(step.paths().map(Into::into));
        }
        if let StepKind::Move(target) = &step.kind {
            let to = entry(target, &RealFilesystem);
            // Some file systems take a name in another case for the same file.
            ensure!(
                matches!(self.file_at(&to), PendingFile::Absent)
                    || to.as_os_str().eq_ignore_ascii_case(&from),
                "{} exists. To replace it, delete it earlier in the patch",
                shown(target)
            );
            self.check_folder_of(&to)?;
            self.changed.insert(to, file);
        }
        self.changed.insert(from, PendingFile::Absent);
        Ok(())
    }

    fn file_at(&self, path: &Path) -> PendingFile {
        let on_disk = || match path.symlink_metadata() {
            Ok(_) => PendingFile::OnDisk(path.into()),
            Err(_) => PendingFile::Absent,
        };
        self.changed.get(path).cloned().unwrap_or_else(on_disk)
    }

    /// Fails if no file can be made or removed at the path.
    fn check_folder_of(&self, path: &Path) -> Result<()> {
        for folder in path.ancestors().skip(1) {
            match self.file_at(folder) {
                PendingFile::Absent => {}
                PendingFile::OnDisk(it) if it.is_dir() => {
                    return Ok(access(&it, Access::WRITE_OK)?);
                }
                _ => bail!("{} is not a folder", folder.display()),
            }
        }
        Ok(())
    }
}
