//! How this copy of clyde was installed, read from what its installer left beside it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::programs::git;
use crate::text;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Debug)]
pub struct Installation {
    pub installer: Installer,
    /// The git repository that it was built from, or the address of its release.
    pub source: String,
    /// Its commit, or the version of its release.
    pub revision: String,
}

#[derive(Clone, Debug)]
pub enum Installer {
    /// `script` is the `install.sh` that came with the release.
    Script {
        prefix: PathBuf,
        script: PathBuf,
    },
    Make {
        prefix: PathBuf,
    },
    Cargo {
        root: PathBuf,
    },
    /// The program runs from the folder that it was built in.
    Checkout {
        root: PathBuf,
        program: PathBuf,
    },
}

impl Installation {
    pub async fn find() -> Result<Self> {
        let program = std::env::current_exe()?.canonicalize()?;
        let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned();
        let records = prefix.join("lib/clyde");
        if let Some(address) = text::read_optional(&records.join("address"))? {
            // Each release is a prefix of its own, in `lib/clyde` of the one that the user chose.
            let prefix = prefix.ancestors().nth(3).unwrap_or(&prefix).to_owned();
            let installer = Installer::Script { prefix, script: records.join("install.sh") };
            return Ok(Self { installer, source: address.trim().into(), revision: VERSION.into() });
        }
        if records.join("wheel").exists() {
            bail!(
                "this copy came from a wheel; `{} WHEEL` installs a newer one",
                wheel_installer(&prefix)
            );
        }
        if let Some(record) = text::read_optional(&records.join("source"))? {
            let [source, commit] = record.lines().collect::<Vec<_>>()[..] else {
                bail!("{} is not a git checkout; install from one", record.trim());
            };
            let installer = Installer::Make { prefix };
            return Ok(Self { installer, source: source.into(), revision: commit.into() });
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
            let revision = url.fragment().unwrap_or_default().into();
            url.set_fragment(None);
            url.set_query(None);
            return Ok(Self { installer, source: url.into(), revision });
        }
        match prefix.parent().filter(|root| root.join("profiles/quick.toml").is_file()) {
            Some(root) => {
                let installer = Installer::Checkout { root: root.into(), program: program.clone() };
                Self::of_checkout(installer, root, &program).await
            }
            None => bail!(
                "nothing records where {} came from; install it with install.sh, `make install` or `cargo install --git`",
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
        let revision = match git(root, &["rev-parse", &format!("HEAD@{{{built}}}")]).await {
            Ok(commit) => commit,
            Err(_) => git(root, &["rev-parse", "HEAD"]).await?,
        };
        let origin = git(root, &["remote", "get-url", "origin"]).await;
        Ok(Self { installer, source: origin.unwrap_or(root.display().to_string()), revision })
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

/// uv and pipx each leave a file in the environment that they make for a tool.
fn wheel_installer(environment: &Path) -> &'static str {
    if environment.join("uv-receipt.toml").exists() {
        "uv tool install --force"
    } else if environment.join("pipx_metadata.json").exists() {
        "pipx install --force"
    } else {
        "pip install --upgrade"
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

pub fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

impl fmt::Display for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (revision, source) = (short(&self.revision), self.shown_source());
        match self.installer {
            Installer::Script { .. } => write!(f, "release {revision} of {source}"),
            _ => write!(f, "commit {revision} of {source}"),
        }
    }
}
