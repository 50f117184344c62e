//! Taking in what a pod sends. It has run whatever the model wrote, so nothing of it is trusted.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::frames::{FileForm, FileFrame};
use super::lease::PodLease;
use crate::conversation::Usage;
use crate::files;
use crate::store::checkpoints::{FileEdit, FileHistory, RecordKind};
use crate::store::{Charge, EntryId};
use crate::workspace::{ContentId, Item, PathChange, add_missing_folders, clock};

/// Git and clyde take settings from these, wherever in the worktree they are run.
const GUARDED_NAMES: [&str; 4] = [".git", ".clyde", ".claude", ".mcp.json"];
/// More than this is written before the rest is read.
const BATCH_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct InboundFiles {
    files: BTreeMap<PathBuf, (FileForm, Vec<u8>)>,
    /// The paths at which the pod began with nothing. This side may have an ignored file there.
    new: HashSet<PathBuf>,
    bytes: usize,
}

impl InboundFiles {
    pub fn add(&mut self, FileFrame { path, form }: FileFrame, content: Vec<u8>) -> Result<()> {
        let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&0);
        ensure!(
            path.as_bytes().split(|byte| *byte == b'/').all(is_name),
            "the path {path:?} is not inside its worktree"
        );
        self.bytes += path.len() + content.len();
        self.files.insert(path.into(), (form, content));
        Ok(())
    }

    pub fn add_new(&mut self, file: FileFrame, content: Vec<u8>) -> Result<()> {
        self.new.insert(file.path.clone().into());
        self.add(file, content)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes > BATCH_BYTES
    }

    /// Writes them as changes of the turn of `message`, so a rewind takes them back. Returns remarks
    /// on those that are left out, and on the user's versions that are set aside.
    pub fn write(
        mut self,
        history: &FileHistory,
        message: EntryId,
        lease: &PodLease,
    ) -> Result<Vec<String>> {
        let (root, mut remarks) = (history.root(), Vec::new());
        let guarded = linked_settings(root);
        self.files.retain(|path, (form, _)| {
            let is_guarded = |part: Component<'_>| {
                GUARDED_NAMES.iter().any(|name| part.as_os_str().eq_ignore_ascii_case(name))
            };
            let is_setting = path.components().any(is_guarded)
                || guarded.iter().any(|it| root.join(path).starts_with(it));
            let displaces = |it: &&Path| it.starts_with(path) || path.starts_with(it);
            let why = match lease.withheld_files.iter().map(Path::new).find(displaces) {
                _ if is_setting => "a pod brings no settings".into(),
                Some(own) => format!("the pod was not given your {}", own.display()),
                None => return true,
            };
            if *form != FileForm::Folder {
                remarks.push(format!("its change to {} is left out, since {why}", path.display()));
            }
            false
        });
        // Files are written side by side, and none may pass through a link that is just being made.
        let (links, others): (Vec<_>, Vec<_>) =
            self.files.into_iter().partition(|(_, (form, _))| *form == FileForm::Link);
        for batch in [others].into_iter().chain(links.into_iter().map(|link| vec![link])) {
            let mut edit = edit_of(root, batch);
            if edit.changes.is_empty() {
                continue;
            }
            edit.overwritten = changed_here(history, &edit.changes, &self.new, lease.given_at)?;
            let prepared = history.prepare(RecordKind::Turn, message, &edit)?;
            if let Some((path, why)) = prepared.carry_out().first() {
                anyhow::bail!("cannot write {}: {why}", path.display());
            }
            remarks.extend(prepared.set_aside().iter().map(|place| {
                format!(
                    "the pod has replaced a file of yours, which is kept at {}",
                    place.display()
                )
            }));
        }
        Ok(remarks)
    }
}

/// The files that hold neither what the pod was given nor what it last sent.
fn changed_here(
    history: &FileHistory,
    changes: &[PathChange],
    new: &HashSet<PathBuf>,
    given_at: i64,
) -> Result<HashSet<PathBuf>> {
    let was_given = |path: &PathBuf| {
        let about = history.root().join(path).symlink_metadata();
        !new.contains(path) && about.is_ok_and(|it| clock::changed_at(&it) < given_at)
    };
    let mut others =
        Vec::from_iter(changes.iter().filter(|it| it.before.has_bytes() && !was_given(&it.path)));
    if !others.is_empty() {
        let sent = history.last_written()?;
        others.retain(|change| sent.get(&change.path) != Some(&change.before));
    }
    Ok(others.into_iter().map(|change| change.path.clone()).collect())
}

/// Where the worktree's settings really are, if links lead to them.
fn linked_settings(root: &Path) -> Vec<PathBuf> {
    let named = GUARDED_NAMES[1..].iter().map(|name| root.join(name));
    let inside = named.flat_map(|it| crate::workspace::transfer::everything_at(&it, |_| true));
    let links = inside.filter(|(_, kind)| kind.is_symlink()).map(|(path, _)| files::resolve(&path));
    links.filter(|real| !root.starts_with(real)).collect()
}

fn edit_of(root: &Path, files: Vec<(PathBuf, (FileForm, Vec<u8>))>) -> FileEdit {
    let mut edit = FileEdit::default();
    for (path, (form, content)) in files {
        let (before, id) = (Item::read(&root.join(&path)).0, ContentId::of(&content));
        let mode = if let Item::File { mode, .. } = before { mode } else { 0o644 };
        let after = match form {
            FileForm::Plain => Item::File { id, mode: mode & !0o111 },
            FileForm::Executable => Item::File { id, mode: mode | (mode & 0o444) >> 2 },
            FileForm::Link => Item::Link(id),
            FileForm::Folder if before.is_folder() => before,
            FileForm::Folder => Item::Folder { mode: 0o755 },
            FileForm::Gone => Item::Absent,
        };
        if after != before {
            edit.made.extend(after.content().map(|id| (id, content)));
            edit.changes.push(PathChange { path, before, after });
        }
    }
    add_missing_folders(root, &mut edit.changes);
    edit
}

/// What a pod's totals add to those that have been `charged`, which are brought up to date.
pub fn new_charges(
    totals: BTreeMap<String, Usage>,
    charged: &mut BTreeMap<String, Usage>,
    profile: &Option<String>,
) -> Vec<Charge> {
    let charge = |(model, total): (String, Usage)| {
        let earlier = charged.entry(model.clone()).or_default();
        let more =
            |count: fn(&Usage) -> u64| count(&total).min(1 << 40).saturating_sub(count(earlier));
        let usage = Usage {
            input_tokens: more(|it| it.input_tokens),
            cache_read_tokens: more(|it| it.cache_read_tokens),
            cache_write_tokens: more(|it| it.cache_write_tokens),
            output_tokens: more(|it| it.output_tokens),
            cost: (total.cost.min(1e9) - earlier.cost).max(0.0),
            requests: more(|it| it.requests),
            unpriced_requests: more(|it| it.unpriced_requests),
            web_searches: 0,
        };
        *earlier += usage;
        let (at, profile) = (Timestamp::now(), profile.clone());
        (usage != Usage::default()).then_some(Charge { at, model, profile, usage })
    };
    totals.into_iter().filter_map(charge).collect()
}
