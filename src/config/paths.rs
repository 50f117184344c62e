//! The folders that clyde works in and keeps things in.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::error::usage;
use crate::workspace::Project;
use crate::{env, files};

/// All paths are absolute, with symlinks resolved.
#[derive(Clone, Debug)]
pub struct Paths {
    pub cwd: PathBuf,
    pub project: Project,
    /// The user's home folder.
    pub home: PathBuf,
    /// `~/.clyde`, unless `CLYDE_HOME` moves it.
    pub clyde_home: PathBuf,
    /// Holds the sessions' worktrees, outside `clyde_home` because commands may write there.
    pub worktrees: PathBuf,
}

impl Paths {
    pub fn find(folder: &Path) -> Result<Self> {
        let cwd =
            folder.canonicalize().ok().filter(|cwd| cwd.is_dir()).ok_or_else(|| {
                usage(format!("cannot work in {}: no such folder", folder.display()))
            })?;
        let home = std::env::home_dir().context("there is no home folder; set HOME")?;
        let home = files::resolve(&home);
        let clyde_home = env::get("CLYDE_HOME").map_or_else(|| home.join(".clyde"), PathBuf::from);
        let data =
            env::get("XDG_DATA_HOME").map_or_else(|| home.join(".local/share"), PathBuf::from);
        let worktrees = files::resolve(&data.join("clyde/worktrees"));
        let project = Project::around(&cwd, &home, &worktrees);
        Ok(Self { cwd, project, home, clyde_home: files::resolve(&clyde_home), worktrees })
    }

    /// The paths as they are from inside a project, which may be this one.
    pub fn in_project(&self, main: &Path) -> Result<Self> {
        if main == self.project.main { Ok(self.clone()) } else { Self::find(main) }
    }

    /// `~/.claude`, unless `CLAUDE_CONFIG_DIR` moves it.
    pub fn claude_home(&self) -> PathBuf {
        let moved = env::get("CLAUDE_CONFIG_DIR");
        moved.map_or_else(|| self.home.join(".claude"), |moved| files::resolve(moved.as_ref()))
    }

    /// The checkout that a linked worktree belongs to, whoever made that.
    pub fn first_checkout(&self) -> &Path {
        let linked = self.project.git.as_ref().filter(|git| git.own != git.common);
        let linked = linked.filter(|git| git.common.ends_with(".git"));
        linked.and_then(|git| git.common.parent()).unwrap_or(&self.project.main)
    }

    /// What Claude Code calls a project's folder in its `projects`. It cuts a long one short.
    pub fn claude_slug(folder: &Path) -> String {
        let plain = |unit| {
            u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
        };
        folder.to_string_lossy().encode_utf16().map(plain).collect()
    }

    pub fn traces(&self) -> PathBuf {
        self.clyde_home.join("traces")
    }

    pub fn checkpoints(&self) -> PathBuf {
        self.clyde_home.join("checkpoints")
    }

    /// Holds a socket for each live session.
    pub fn sockets(&self) -> PathBuf {
        self.clyde_home.join("run")
    }

    /// A file that sessions write to when their state changes.
    pub fn activity_bell(&self) -> PathBuf {
        self.sockets().join("changed")
    }

    /// Writing to this file or closing it wakes whoever watches the sessions.
    pub fn open_activity_bell(&self) -> Option<File> {
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.activity_bell())
            .ok()
    }

    /// What was typed at a session's prompt. It goes when the session is deleted.
    pub fn input_history(&self, session_uuid: &str) -> PathBuf {
        self.clyde_home.join("history").join(format!("{session_uuid}.jsonl"))
    }

    /// What the browser's prompt holds for a session. It goes when the session is deleted.
    pub fn browser_draft(&self, session_uuid: &str) -> PathBuf {
        self.clyde_home.join("drafts").join(format!("{session_uuid}.json"))
    }

    /// The conversation as hooks last saw it at a stop. It goes when the session is deleted.
    pub fn hook_transcript(&self, session_uuid: &str) -> PathBuf {
        self.clyde_home.join("transcripts").join(format!("{session_uuid}.jsonl"))
    }

    pub fn plan_file(&self, session_uuid: &str) -> PathBuf {
        self.project.main.join(".clyde/plans").join(format!("{session_uuid}.md"))
    }

    /// This folder and those above it, as far as they are in the project.
    pub fn upwards<'a>(&self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        folder.ancestors().take_while(|folder| folder.starts_with(&self.project.root))
    }

    /// An absolute path for one that a user or model wrote, which may start with `~`.
    pub fn absolute(&self, written: &Path, base: &Path) -> PathBuf {
        match written.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => base.join(written),
        }
    }

    /// The shortest plain way to show a path: relative to the working folder, or from `~`.
    pub fn shown(&self, path: &Path) -> String {
        match (path.strip_prefix(&self.cwd), path.strip_prefix(&self.home)) {
            (Ok(inside), _) if inside.as_os_str().is_empty() => ".".into(),
            (Ok(inside), _) => inside.display().to_string(),
            (_, Ok(inside)) => Path::new("~").join(inside).display().to_string(),
            _ => path.display().to_string(),
        }
    }

    /// A folder as it is known from anywhere.
    pub fn shown_from_home(&self, folder: &Path) -> String {
        match folder.strip_prefix(&self.home) {
            Ok(inside) => format!("~/{}", inside.display()),
            Err(_) => folder.display().to_string(),
        }
    }
}
