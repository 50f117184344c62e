//! How this copy of clyde was installed, read from what its installer left beside it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::process::{ChildEnv, Command};
use crate::text;
use crate::workspace::REPOSITORY_VARIABLES;

const GIT_TIME_LIMIT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Installation {
    pub installer: Installer,
    /// The git repository that it came from.
    pub source: String,
    pub commit: String,
}

#[derive(Clone, Debug)]
pub enum Installer {
    Make {
        prefix: PathBuf,
    },
    Cargo {
        root: PathBuf,
    },
    /// It runs from the folder that it was built in.
    Checkout {
        root: PathBuf,
        program: PathBuf,
    },
}

impl Installation {
    pub async fn find() -> Result<Self> {
        let program = std::env::current_exe()?.canonicalize()?;
        let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned();
        if let Some(record) = text::read_optional(&prefix.join("lib/clyde/source"))? {
            let [source, commit] = record.lines().collect::<Vec<_>>()[..] else {
                bail!("{} is not a git checkout; install from one", record.trim());
            };
            let installer = Installer::Make { prefix };
            return Ok(Self { installer, source: source.into(), commit: commit.into() });
        }
        if let Some(origin) = cargo_origin(&prefix)? {
            let installer = Installer::Cargo { root: prefix };
            let mut url = url::Url::parse(origin.split_once('+').map_or("", |(_, url)| url))?;
            if let (true, Ok(checkout)) = (origin.starts_with("path+"), url.to_file_path()) {
                return Self::of_checkout(installer, &checkout, &program).await;
            }
            ensure!(
                origin.starts_with("git+"),
                "this copy came from a registry; `cargo install clyde` updates it"
            );
            let commit = url.fragment().unwrap_or_default().into();
            url.set_fragment(None);
            url.set_query(None);
            return Ok(Self { installer, source: url.into(), commit });
        }
        match prefix.parent().filter(|root| root.join("profiles/quick.toml").is_file()) {
            Some(root) => {
                let installer = Installer::Checkout { root: root.into(), program: program.clone() };
                Self::of_checkout(installer, root, &program).await
            }
            None => bail!(
                "nothing records where {} came from; install it with `make install` or `cargo install --git`",
                program.display()
            ),
        }
    }

    async fn of_checkout(installer: Installer, root: &Path, program: &Path) -> Result<Self> {
        ensure!(
            root.join(".git").exists(),
            "{} is not a git checkout; install from one",
            root.display()
        );
        // The checkout may have moved on since. Its reflog tells where it was at the build.
        let built = jiff::Timestamp::try_from(program.metadata()?.modified()?)?.as_second();
        let commit = match git(root, &["rev-parse", &format!("HEAD@{{{built}}}")]).await {
            Ok(commit) => commit,
            Err(_) => git(root, &["rev-parse", "HEAD"]).await?,
        };
        let origin = git(root, &["remote", "get-url", "origin"]).await;
        Ok(Self { installer, source: origin.unwrap_or(root.display().to_string()), commit })
    }

    /// The source, without any password in it.
    pub fn shown_source(&self) -> String {
        let mut url = match url::Url::parse(&self.source) {
            Ok(url) if url.scheme().starts_with("http") => url,
            _ => return self.source.clone(),
        };
        let _ = url.set_password(None).and(url.set_username(""));
        url.into()
    }
}

/// What cargo recorded for clyde, such as `git+URL#COMMIT`.
fn cargo_origin(root: &Path) -> Result<Option<String>> {
    let Some(record) = text::read_optional(&root.join(".crates.toml"))? else { return Ok(None) };
    let record: toml::Table =
        record.parse().context("cannot read cargo's list of installed crates")?;
    let mut packages =
        record.get("v1").and_then(toml::Value::as_table).into_iter().flat_map(|table| table.keys());
    Ok(packages.find_map(|package| {
        Some(package.strip_prefix("clyde ")?.split_once('(')?.1.strip_suffix(')')?.into())
    }))
}

pub(super) async fn git(folder: &Path, args: &[&str]) -> Result<String> {
    run("git", folder, args, GIT_TIME_LIMIT).await
}

/// What the program printed, or an error with the end of its stderr.
pub(super) async fn run(
    program: &str,
    folder: &Path,
    args: &[&str],
    limit: Duration,
) -> Result<String> {
    let env = ChildEnv {
        set: [("GIT_TERMINAL_PROMPT".into(), "0".into())].into(),
        withheld: REPOSITORY_VARIABLES.map(Into::into).into(),
    };
    let ran = Command::new(program, folder, &env).args(args).capture(b"", limit).await?;
    ensure!(!ran.timed_out, "{program} did not finish in time");
    ensure!(
        ran.code == Some(0),
        "{program} failed: {}",
        text::head_and_tail(ran.stderr.trim(), 3_000)
    );
    Ok(ran.stdout.trim().into())
}

pub fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "commit {} of {}", short(&self.commit), self.shown_source())
    }
}
