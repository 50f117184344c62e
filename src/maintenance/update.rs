//! Finding the newest version of a channel, and installing exactly that.

use std::cmp::Ordering;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::installation::{Installation, Installer, VERSION, short};
use super::programs::{INSTALL_TIME_LIMIT, QUERY_TIME_LIMIT, git, run};
use crate::config::Paths;
use crate::files;
use crate::spec::UpdateChannel;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum VersionStatus {
    Current,
    Behind(Release),
    /// This copy has changes that the channel lacks, so moving to it would lose them.
    Ahead,
    NoRelease,
}

#[derive(Clone, Debug, Serialize)]
pub struct Release {
    pub name: String,
    /// What the installer is asked for: a commit, or the version of a release.
    #[serde(rename = "commit")]
    pub revision: String,
}

impl Release {
    fn numbered(version: &str) -> Self {
        Self { name: format!("v{version}"), revision: version.into() }
    }
}

pub fn notice_of(name: &str) -> String {
    format!("A newer clyde exists ({name}); `clyde update` installs it.")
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
        match &self.installed.installer {
            Installer::Script { script, .. } => self.check_address(script).await,
            _ => self.check_repository(channel).await,
        }
    }

    /// An address has only releases, so both channels follow it.
    async fn check_address(&self, script: &Path) -> Result<VersionStatus> {
        let args = [&*script.to_string_lossy(), "--list", &self.installed.source];
        let listed = run("sh", Path::new("/"), &args, QUERY_TIME_LIMIT).await;
        let listed = listed.with_context(|| self.unreachable())?;
        let Some(newest) = listed.lines().max_by_key(|line| version(line)) else {
            return Ok(VersionStatus::NoRelease);
        };
        Ok(match version(newest).cmp(&version(VERSION)) {
            Ordering::Less => VersionStatus::Ahead,
            Ordering::Equal => VersionStatus::Current,
            Ordering::Greater => VersionStatus::Behind(Release::numbered(newest)),
        })
    }

    async fn check_repository(&self, channel: UpdateChannel) -> Result<VersionStatus> {
        let Installation { source, revision: installed, .. } = &self.installed;
        let args = ["ls-remote", "--", source, "refs/heads/main", "refs/tags/v*"];
        let listed = git(Path::new("/"), &args).await.with_context(|| self.unreachable())?;
        let refs = listed.lines().filter_map(|line| line.split_once('\t'));
        let newest = match channel {
            UpdateChannel::Latest => {
                let main = refs.rev().find(|(_, name)| *name == "refs/heads/main");
                let (commit, _) = main.context("the source has no branch main")?;
                Release { name: format!("main at {}", short(commit)), revision: commit.into() }
            }
            UpdateChannel::Stable => {
                // An annotated tag is listed twice, and the later line has its commit.
                let tags = refs.filter_map(|(commit, name)| {
                    let tag = name.strip_prefix("refs/tags/")?.trim_end_matches("^{}");
                    let release = Release { name: tag.into(), revision: commit.into() };
                    Some((version(tag.strip_prefix('v')?)?, release))
                });
                match tags.max_by_key(|(version, _)| *version) {
                    None => return Ok(VersionStatus::NoRelease),
                    Some((newest, _)) if Some(newest) < version(VERSION) => {
                        return Ok(VersionStatus::Ahead);
                    }
                    Some((_, release)) => release,
                }
            }
        };
        if newest.revision == *installed {
            return Ok(VersionStatus::Current);
        }
        self.fetch().await?;
        let follows =
            git(&self.mirror, &["merge-base", "--is-ancestor", installed, &newest.revision]).await;
        Ok(if follows.is_ok() { VersionStatus::Behind(newest) } else { VersionStatus::Ahead })
    }

    fn unreachable(&self) -> String {
        format!("cannot reach {}", self.installed.shown_source())
    }

    /// Finds the branch, tag, commit or version that the user has named.
    pub async fn named(&self, name: &str) -> Result<Release> {
        if let Installer::Script { .. } = self.installed.installer {
            let number = name.trim_start_matches('v');
            ensure!(
                version(number).is_some(),
                "this copy is a release, so name a version, such as {VERSION}"
            );
            return Ok(Release::numbered(number));
        }
        self.fetch().await?;
        let args = ["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")];
        let commit = git(&self.mirror, &args).await.ok();
        let revision =
            commit.with_context(|| format!("the source has no branch, tag or commit {name}"))?;
        Ok(Release { name: name.into(), revision })
    }

    async fn fetch(&self) -> Result<()> {
        files::create_private_dir(&self.mirror)?;
        git(&self.mirror, &["init", "--quiet", "--bare"]).await?;
        let refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        let args = ["fetch", "--quiet", "--prune", "--", &self.installed.source, refs[0], refs[1]];
        git(&self.mirror, &args).await.map(drop)
    }

    /// Each installer replaces the program in one step, and only once the new one is ready.
    pub async fn install(&self, Release { revision, .. }: &Release) -> Result<()> {
        let (source, mirror) = (self.installed.source.as_str(), self.mirror.to_string_lossy());
        let build = async |program, folder: &Path, args: &[&str]| {
            run(program, folder, args, INSTALL_TIME_LIMIT).await.map(drop)
        };
        let scratch = || tempfile::Builder::new().prefix("build-").tempdir_in(&self.mirror);
        match &self.installed.installer {
            Installer::Script { prefix, script } => {
                let (script, to) = (script.to_string_lossy(), prefix.to_string_lossy());
                build("sh", prefix, &[&script, "--prefix", &to, "--version", revision, source])
                    .await
            }
            Installer::Make { prefix } => {
                let checkout = scratch()?;
                git(checkout.path(), &["clone", "--quiet", "--no-checkout", &mirror, "."]).await?;
                git(checkout.path(), &["checkout", "--quiet", "--detach", revision]).await?;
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
                    revision,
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
                git(root, &["pull", "--quiet", "--ff-only", &mirror, revision]).await?;
                ensure!(
                    git(root, &["rev-parse", "HEAD"]).await? == *revision,
                    "{} is past that commit; run `git checkout {}` there, and try again",
                    root.display(),
                    short(revision)
                );
                let is_debug = program.parent().is_some_and(|folder| folder.ends_with("debug"));
                let profile = if is_debug { "dev" } else { "release" };
                build("cargo", root, &["build", "--locked", "--profile", profile]).await?;
                // The program's time tells its commit, but cargo does not touch an unchanged program.
                Ok(File::open(program)?.set_modified(SystemTime::now())?)
            }
        }
    }
}

fn version(text: &str) -> Option<[u64; 3]> {
    text.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}
