//! A confinement with its paths resolved, as Landlock, the mounts and the listener all see it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::{GlobBuilder, GlobSet};
use rustc_hash::FxHashSet;

use crate::files;
use crate::process::{Confinement, DeniedPaths};

/// Paths, each of which stands for all that lies below it too.
#[derive(Default)]
pub struct PathSet(FxHashSet<PathBuf>);

impl PathSet {
    /// The innermost member that is the path or lies above it.
    pub fn holder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().take_while(|_| !self.0.is_empty()).find(|above| self.0.contains(*above))
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.holder(path).is_some()
    }

    pub fn insert(&mut self, path: PathBuf) {
        self.0.insert(path);
    }

    pub fn iter(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter()
    }

    /// A member that lies below the path.
    pub fn below(&self, path: &Path) -> Option<&PathBuf> {
        self.iter().find(|member| member.starts_with(path) && *member != path)
    }

    /// Landlock cannot except a path from a folder. So a folder that holds an excepted path gives
    /// way to its other entries, at the price that what is made directly in it later is left out.
    pub fn around(&self, excepted: &Self) -> Self {
        let holders: FxHashSet<_> = excepted.iter().flat_map(|path| path.ancestors()).collect();
        let (mut pending, mut kept) = (Vec::from_iter(self.iter().cloned()), Self::default());
        while let Some(path) = pending.pop() {
            if excepted.0.contains(&path) {
                continue;
            }
            if holders.contains(&*path) {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                let real = entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_symlink()));
                pending.extend(real.map(|entry| entry.path()));
            } else {
                kept.insert(path);
            }
        }
        kept
    }
}

impl FromIterator<PathBuf> for PathSet {
    fn from_iter<T: IntoIterator<Item = PathBuf>>(paths: T) -> Self {
        Self(paths.into_iter().collect())
    }
}

pub struct Layout {
    pub writable: PathSet,
    pub sealed: PathSet,
    /// The protected and sealed paths. One in a writable folder is cut after its first missing name.
    pub protected: PathSet,
    /// The folders and links in writable folders that lead to a protected path.
    pub pinned: BTreeSet<PathBuf>,
    pub secret: PathSet,
    /// The exceptions inside `secret`.
    pub readable: PathSet,
    /// What Landlock lets be read, if it bars anything.
    pub read_grants: Option<PathSet>,
    /// Some file that Landlock lets be read must not be, so every name has to be resolved.
    pub checks_reads: bool,
    pub denied_reads: DeniedSet,
    pub denied_writes: DeniedSet,
}

pub struct DeniedSet {
    pub globs: GlobSet,
    pub bases: PathSet,
}

impl Layout {
    pub fn new(confinement: &Confinement) -> Result<Self> {
        let existing = |paths: &[PathBuf]| -> PathSet {
            paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
        };
        let sealed: PathSet = confinement.sealed.iter().map(|path| files::resolve(path)).collect();
        let mut writable = existing(&confinement.writable);
        writable.0.retain(|path| !sealed.holds(path));

        let (mut protected, mut links) = (PathSet::default(), BTreeSet::new());
        for path in confinement.protected.iter().chain(&confinement.sealed) {
            let real = files::resolve(path);
            let missing = real.ancestors().take_while(|above| !above.exists()).last();
            protected.insert(missing.filter(|it| writable.holds(it)).unwrap_or(&real).into());
            find_links(path, &mut links);
        }
        let above = protected.iter().flat_map(|path| path.ancestors().skip(1));
        let pinned = above.chain(links.iter().flat_map(|link| link.ancestors()));
        let pinned = pinned.filter(|path| path.parent().is_some_and(|it| writable.holds(it)));
        let pinned = pinned.map(Path::to_owned).collect();

        let secret: PathSet = confinement.secret.iter().map(|path| files::resolve(path)).collect();
        let readable = existing(&confinement.readable);
        // Programs that are built in a writable folder must run, so Landlock leaves those whole.
        let present = secret.iter().filter(|path| path.exists()).cloned();
        let (exposed, barred): (Vec<_>, Vec<_>) = present.partition(|path| writable.holds(path));
        let read_grants = (!barred.is_empty()).then(|| {
            let mut grants = PathSet::from_iter(["/".into()]).around(&barred.into_iter().collect());
            grants.0.extend(writable.iter().chain(readable.iter()).cloned());
            grants
        });
        let denied_reads = DeniedSet::new(confinement.denied.iter().filter(|it| it.bars_reading))?;
        Ok(Self {
            checks_reads: !exposed.is_empty() || !denied_reads.globs.is_empty(),
            denied_writes: DeniedSet::new(confinement.denied.iter())?,
            denied_reads,
            writable,
            sealed,
            protected,
            pinned,
            secret,
            readable,
            read_grants,
        })
    }

    /// The protected path that it lies in, unless a writable one lies between them.
    pub fn protector<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let protector = self.protected.holder(path)?;
        self.writable
            .holder(path)
            .is_none_or(|open| protector.starts_with(open))
            .then_some(protector)
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        self.secret.holder(path).is_some_and(|secret| {
            let is_reopened = |open: &Path| open.starts_with(secret);
            !self.readable.holder(path).is_some_and(is_reopened)
                && !self.writable.holder(path).is_some_and(is_reopened)
        })
    }
}

impl DeniedSet {
    fn new<'a>(denied: impl Iterator<Item = &'a DeniedPaths>) -> Result<Self> {
        let (mut globs, mut bases) = (GlobSet::builder(), PathSet::default());
        for DeniedPaths { base, glob, .. } in denied {
            globs.add(GlobBuilder::new(glob).literal_separator(true).build()?);
            bases.insert(base.clone());
        }
        Ok(Self { globs: globs.build()?, bases })
    }
}

fn find_links(path: &Path, links: &mut BTreeSet<PathBuf>) {
    for link in path.ancestors() {
        if let (Ok(target), Some(folder), Some(name)) =
            (link.read_link(), link.parent(), link.file_name())
        {
            let folder = files::resolve(folder);
            if links.insert(folder.join(name)) {
                find_links(&folder.join(target), links);
            }
        }
    }
}
