//! Files that are in a worktree and will not land. They are out of it while the check runs.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::checkout::Checkout;
use super::trees::named;
use crate::files::{self, Readers};
use crate::workspace::index::may_hide_changes;
use crate::workspace::item::as_path;
use crate::workspace::transfer::{remove_tree, same_content};
use crate::workspace::{ContentId, Item, git, has_real_parent};

/// In the folder that holds them: the path of each, whether it was there, and the id of its stand-in.
const LIST: &str = "list";

pub struct UnlandedFile {
    pub path: PathBuf,
    /// What the check finds there instead, with its content.
    pub stand_in: (Item, Vec<u8>),
}

impl UnlandedFile {
    pub fn without_stand_in(path: PathBuf) -> Self {
        Self { path, stand_in: (Item::Absent, Vec::new()) }
    }
}

impl Checkout {
    /// The files whose changes git has been told not to see, as by `--assume-unchanged`.
    pub(super) fn hidden_changes(&self) -> Result<Vec<UnlandedFile>> {
        if !may_hide_changes(&self.git_dirs()?) {
            return Ok(Vec::new());
        }
        let listed = self.read(&["ls-files", "-v", "-z"])?;
        let is_hidden = |record: &&[u8]| match record[0] {
            // A sparse checkout marks the files that it leaves out in the same way.
            b'S' | b's' => self.root.join(as_path(&record[2..])).symlink_metadata().is_ok(),
            tag => tag.is_ascii_lowercase(),
        };
        let hidden = git::records(&listed).filter(is_hidden).map(|it| as_path(&it[2..]).to_owned());
        let committed = |path: PathBuf| {
            let content = self.checked_out_version("HEAD", &path)?;
            let id = ContentId::of(&content);
            let item = match Item::read(&self.root.join(&path)).0 {
                Item::Link(_) => Item::Link(id),
                Item::File { mode, .. } => Item::File { id, mode },
                _ => Item::File { id, mode: 0o644 },
            };
            Some(UnlandedFile { path, stand_in: (item, content) })
        };
        Ok(self.unlike("HEAD", &hidden.collect())?.into_iter().filter_map(committed).collect())
    }

    pub(super) fn take_out(&self, files: &[UnlandedFile]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let logs = Vec::from_iter(
            files.iter().flat_map(|it| logs_of(&self.root.join(&it.path), &it.path)),
        );
        let files = Vec::from_iter(files.iter().filter(|file| !logs.contains(&file.path)));
        let folder = self.folder_beside("unlanded");
        let entry = |it: &UnlandedFile| {
            let is_there = self.root.join(&it.path).symlink_metadata().is_ok();
            (it.path.clone().into_os_string(), is_there, it.stand_in.0.content().map(|id| id.0))
        };
        let list = serde_json::to_vec(&Vec::from_iter(files.iter().copied().map(entry)))?;
        files::create_private_dir(&folder)?;
        files::replace(&folder.join(LIST), &list, Readers::OwnerOnly)?;
        for UnlandedFile { path, stand_in: (item, content) } in files {
            let (file, place) = (self.root.join(path), folder.join("files").join(path));
            if !has_real_parent(&file) {
                continue;
            }
            // They go first and come back last, so a database that is out has all its logs with it.
            for log in logs_of(&file, path).filter(|log| self.root.join(log).is_file()) {
                rename_into(&self.root.join(&log), &folder.join("files").join(&log))?;
            }
            if file.symlink_metadata().is_ok() {
                rename_into(&file, &place)?;
            }
            match item {
                Item::File { mode, .. } => {
                    files::replace(&file, content, Readers::OwnerOnly)?;
                    fs::set_permissions(&file, PermissionsExt::from_mode((*mode).into()))?;
                }
                Item::Link(_) if file.parent().is_some_and(Path::is_dir) => {
                    std::os::unix::fs::symlink(as_path(content), &file)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// For a worktree that has gone while files were out of it. Says where they are.
    pub(super) fn keep_stranded(&self) -> Result<Option<String>> {
        let folder = self.folder_beside("unlanded");
        let files = Some(folder.join("files")).filter(|files| files.exists());
        let kept = files.map(|files| self.keep_folder(&files)).transpose()?;
        remove_tree(&folder)?;
        Ok(kept.map(|kept| {
            format!(
                "Its worktree is gone, and the files that were out of it for the check are in {}.",
                kept.display()
            )
        }))
    }

    /// Undoes [`Self::take_out`], however far that got. What someone else than the check may have
    /// saved meanwhile stays, and the notice says where the earlier version is. Unless
    /// `is_sure`, what seems to be the check's is kept too.
    pub(super) fn put_back(
        &self,
        is_checks: impl Fn(&Path) -> bool,
        is_sure: bool,
    ) -> Result<Option<String>> {
        let folder = self.folder_beside("unlanded");
        let Ok(list) = fs::read(folder.join(LIST)) else { return Ok(None) };
        let mut displaced = Vec::new();
        for (path, was_there, stand_in) in
            serde_json::from_slice::<Vec<(OsString, bool, Option<_>)>>(&list)?
        {
            let (file, place) = (self.root.join(&path), folder.join("files").join(&path));
            let (is_out, now) = (place.symlink_metadata().is_ok(), Item::read(&file).0);
            let path = PathBuf::from(path);
            let discard = |path: &Path| {
                let file = self.root.join(path);
                match is_sure && is_checks(path) && !file.is_dir() {
                    true => fs::remove_file(file),
                    false => fs::rename(file, self.place_for_replaced(path)?),
                }
            };
            let is_stand_in = stand_in.is_some_and(|id| now.content() == Some(ContentId(id)));
            match now {
                _ if was_there && !is_out => {}
                Item::Absent => {}
                // Of two folders, an empty one gives way.
                Item::Folder { .. } if fs::remove_dir(&place).is_ok() => continue,
                Item::Folder { .. } if fs::remove_dir(&file).is_ok() => {}
                _ if is_stand_in || same_content(&file, &place) => fs::remove_file(&file)?,
                _ if is_out && is_checks(&path) => discard(&path)?,
                _ => {}
            }
            if is_out {
                let is_free = file.symlink_metadata().is_err() && has_real_parent(&file);
                // The logs of the check's database would ruin this one.
                for log in
                    logs_of(&place, &path).filter(|it| is_free && self.root.join(it).is_file())
                {
                    discard(&log)?;
                }
                if !(is_free && rename_into(&place, &file).is_ok()) {
                    displaced.push(path);
                    continue;
                }
                if stand_in.is_some() && !file.is_symlink() {
                    // A build tool would take what it made from the stand-in for up to date.
                    let _ = File::open(&file).and_then(|it| it.set_modified(SystemTime::now()));
                }
            }
            for log in logs_of(&file, &path) {
                let (file, place) = (self.root.join(&log), folder.join("files").join(&log));
                if place.exists() && (file.exists() || rename_into(&place, &file).is_err()) {
                    displaced.push(log);
                }
            }
        }
        let mut notice = None;
        if !displaced.is_empty() {
            let kept = self.keep_folder(&folder.join("files"))?;
            notice = Some(format!(
                "{} changed while the check ran. The earlier versions are in {}.",
                named(&displaced),
                kept.display()
            ));
        }
        fs::remove_file(folder.join(LIST))?;
        Ok(remove_tree(&folder).map(|()| notice)?)
    }
}

/// If `file` is an SQLite or DuckDB database at `path`, the paths that may hold its latest changes.
fn logs_of(file: &Path, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut start = [0; 16];
    let is_read = file.symlink_metadata().is_ok_and(|about| about.is_file())
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    let endings: &[&str] = match &start {
        b"SQLite format 3\0" if is_read => &["-wal", "-shm", "-journal"],
        _ if is_read && start[8..].starts_with(b"DUCK") => &[".wal"],
        _ => &[],
    };
    let path = path.as_os_str().to_owned();
    endings.iter().map(move |ending| [&path, OsStr::new(ending)].join(OsStr::new("")).into())
}

fn rename_into(from: &Path, to: &Path) -> Result<()> {
    let moved = to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to));
    moved.with_context(|| format!("cannot move {}", from.display()))
}
