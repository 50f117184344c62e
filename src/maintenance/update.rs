//! Finding the newest commit of a channel, and installing exactly that.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::installation::{Installation, Installer, git, run, short};
use crate::config::Paths;
use crate::files;
use crate::spec::UpdateChannel;

const BUILD_TIME_LIMIT: Duration = Duration::from_secs(2 * 3_600);

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum VersionStatus {
    Current,
    Behind(Release),
    /// This copy has commits that the channel lacks, so moving to it would lose them.
    Ahead,
    NoRelease,
}

#[derive(Clone, Debug, Serialize)]
pub struct Release {
    pub name: String,
    pub commit: String,
}

pub struct Updater {
    pub installed: Installation,
    /// A bare copy of the source, for comparing commits and building from.
    mirror: PathBuf,
}

impl Updater {
    pub async fn new(paths: &Paths) -> Result<Self> {
        Ok(Self {
            installed: Installation::find().await?,
            mirror: paths.clyde_home.join("source.git"),
        })
    }

    pub async fn check(&self, channel: UpdateChannel) -> Result<VersionStatus> {
        let Installation { source, commit: installed, .. } = &self.installed;
        let args = ["ls-remote", "--", source, "refs/heads/main", "refs/tags/v*"];
        let listed = git(Path::new("/"), &args).await;
        let listed =
            listed.with_context(|| format!("cannot reach {}", self.installed.shown_source()))?;
        let refs = listed.lines().filter_map(|line| line.split_once('\t'));
        let newest = match channel {
            UpdateChannel::Latest => {
                let main = refs.rev().find(|(_, name)| *name == "refs/heads/main");
                let (commit, _) = main.context("the source has no branch main")?;
                Release { name: format!("main at {}", short(commit)), commit: commit.into() }
            }
            UpdateChannel::Stable => {
                // An annotated tag is listed twice, and the later line has its commit.
                let tags = refs.filter_map(|(commit, name)| {
                    let tag = name.strip_prefix("refs/tags/")?.trim_end_matches("^{}");
                    let release = Release { name: tag.into(), commit: commit.into() };
                    Some((version(tag.strip_prefix('v')?)?, release))
                });
                match tags.max_by_key(|(version, _)| *version) {
                    None => return Ok(VersionStatus::NoRelease),
                    Some((newest, _)) if Some(newest) < version(env!("CARGO_PKG_VERSION")) => {
                        return Ok(VersionStatus::Ahead);
                    }
                    Some((_, release)) => release,
                }
            }
        };
        if newest.commit == *installed {
            return Ok(VersionStatus::Current);
        }
        self.fetch().await?;
        let follows =
            git(&self.mirror, &["merge-base", "--is-ancestor", installed, &newest.commit]).await;
        Ok(if follows.is_ok() { VersionStatus::Behind(newest) } else { VersionStatus::Ahead })
    }

    /// A branch, tag or commit that the user has named.
    pub async fn named(&self, name: &str) -> Result<Release> {
        self.fetch().await?;
        let args = ["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")];
        let commit = git(&self.mirror, &args).await.ok();
        let commit =
            commit.with_context(|| format!("the source has no branch, tag or commit {name}"))?;
        Ok(Release { name: name.into(), commit })
    }

    async fn fetch(&self) -> Result<()> {
        files::create_private_dir(&self.mirror)?;
        git(&self.mirror, &["init", "--quiet", "--bare"]).await?;
        let refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        let args = ["fetch", "--quiet", "--prune", "--", &self.installed.source, refs[0], refs[1]];
        git(&self.mirror, &args).await.map(drop)
    }

    /// Each installer replaces the program in one step, and only once the new one is built.
    pub async fn install(&self, Release { commit, .. }: &Release) -> Result<()> {
        let (source, mirror) = (self.installed.source.as_str(), self.mirror.to_string_lossy());
        let build = async |program, folder: &Path, args: &[&str]| {
            run(program, folder, args, BUILD_TIME_LIMIT).await.map(drop)
        };
        let scratch = || tempfile::Builder::new().prefix("build-").tempdir_in(&self.mirror);
        match &self.installed.installer {
            Installer::Make { prefix } => {
                let checkout = scratch()?;
                git(checkout.path(), &["clone", "--quiet", "--no-checkout", &mirror, "."]).await?;
                git(checkout.path(), &["checkout", "--quiet", "--detach", commit]).await?;
                let (prefix, source) =
                    (format!("PREFIX={}", prefix.display()), format!("SOURCE={source}"));
                build("make", checkout.path(), &["install", &prefix, &source]).await
            }
            Installer::Cargo { root } => {
                let url = match (url::Url::from_file_path(source), source.split_once(':')) {
                    (Ok(url), _) => url.into(),
                    // cargo does not take git's short form, `user@host:path`.
                    (_, Some((host, path))) if !path.starts_with("//") => {
                        format!("ssh://{host}/{path}")
                    }
                    _ => source.to_owned(),
                };
                // In a folder that builds share, cargo takes the last commit's program for this one's.
                let target = scratch()?;
                let args = [
                    "install",
                    "--target-dir",
                    &target.path().to_string_lossy(),
                    "--locked",
                    "--force",
                    "--git",
                    &url,
                    "--rev",
                    commit,
                    "--root",
                    &root.to_string_lossy(),
                    "clyde",
                ];
                build("cargo", root, &args).await
            }
            Installer::Checkout { root, program } => {
                let changes = git(root, &["status", "--porcelain", "--untracked-files=no"]).await?;
                ensure!(
                    changes.is_empty(),
                    "{} has uncommitted changes; commit or stash them",
                    root.display()
                );
                git(root, &["pull", "--quiet", "--ff-only", &mirror, commit]).await?;
                ensure!(
                    git(root, &["rev-parse", "HEAD"]).await? == *commit,
                    "{} is past that commit; run `git checkout {}` there, and try again",
                    root.display(),
                    short(commit)
                );
                let is_debug = program.parent().is_some_and(|folder| folder.ends_with("debug"));
                let profile = if is_debug { "dev" } else { "release" };
                build("cargo", root, &["build", "--locked", "--profile", profile]).await?;
                // Its time tells its commit, and cargo leaves a program whose code is unchanged.
                Ok(File::open(program)?.set_modified(SystemTime::now())?)
            }
        }
    }
}

fn version(text: &str) -> Option<[u64; 3]> {
    text.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}
