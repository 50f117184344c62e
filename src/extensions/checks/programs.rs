//! Finding the Python checkers, and which of them need trust. Nothing is ever installed.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::config::{Config, Paths, TrustItem};
use crate::process::{Command, Confinement};
use crate::tools::ToolContext;
use crate::{env, files, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checker {
    Ruff,
    Mypy,
    Pytest,
}

impl Checker {
    pub const ALL: [Self; 3] = [Self::Ruff, Self::Mypy, Self::Pytest];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ruff => "ruff",
            Self::Mypy => "mypy",
            Self::Pytest => "pytest",
        }
    }

    pub fn is_configured_in(self, folder: &Path) -> bool {
        let (own_files, section): (&[&str], _) = match self {
            Self::Ruff => (&["ruff.toml", ".ruff.toml"], "ruff"),
            Self::Mypy => (&["mypy.ini", ".mypy.ini"], "mypy"),
            Self::Pytest => (&["pytest.ini", "pytest.toml", "conftest.py"], "pytest"),
        };
        let has_section = |file: &&str| {
            let path = folder.join(file);
            let text = path.is_file().then(|| text::read(&path).ok()).flatten().unwrap_or_default();
            let mut headings = text.lines().filter_map(|line| line.trim().strip_prefix('['));
            headings.any(|it| {
                it.trim_start_matches("tool.").trim_start_matches("tool:").starts_with(section)
            })
        };
        own_files.iter().any(|file| folder.join(file).is_file())
            || ["pyproject.toml", "setup.cfg", "tox.ini"].iter().any(has_section)
    }

    /// The command that runs it in `folder`, `None` if it is not installed, or an error if it is
    /// the project's own and not trusted.
    pub fn command(
        self,
        folder: &Path,
        context: &ToolContext,
        trust_project: bool,
        confinement: Option<Confinement>,
    ) -> Result<Option<Command>> {
        let paths = &context.paths;
        let path = context.env.set.get("PATH").map(OsString::from).or_else(|| env::get("PATH"));
        let Some((program, args)) = self.locate(paths, path) else { return Ok(None) };
        if let Some(item) = trust_item(&program, &args, paths) {
            ensure!(
                is_trusted(&item, paths, trust_project)?,
                "{} comes with the project and is not trusted; `clyde trust` allows it",
                paths.shown(&program)
            );
        }
        Ok(Some(Command { confinement, ..Command::new(program, folder, &context.env).args(args) }))
    }

    fn locate(self, paths: &Paths, path: Option<OsString>) -> Option<(PathBuf, Vec<&'static str>)> {
        let on_path = |name| which::which_in(name, path.as_ref(), &paths.cwd).ok();
        let folders = || paths.upwards(&paths.cwd).chain([paths.project.main.as_path()]);
        let environments =
            folders().flat_map(|it| [".venv/bin", "venv/bin"].map(|bin| it.join(bin)));
        if let Some(own) = environments.map(|bin| bin.join(self.name())).find(|it| it.is_file()) {
            return Some((own, Vec::new()));
        }
        // uv knows of environments that are kept elsewhere.
        let is_locked = |folder: &Path| {
            let lock = folder.join("uv.lock");
            lock.is_file()
                && text::read(&lock)
                    .is_ok_and(|it| it.contains(&format!("\nname = \"{}\"", self.name())))
        };
        let by_uv = || {
            let uv = on_path("uv").filter(|_| folders().any(is_locked))?;
            Some((uv, vec!["run", "--no-sync", "--no-cache", "--offline", self.name()]))
        };
        on_path(self.name()).map(|program| (program, Vec::new())).or_else(by_uv)
    }
}

/// The checkers that this project brings, for `clyde trust` to show.
pub fn trust_items(paths: &Paths) -> Vec<TrustItem> {
    let found = Checker::ALL.into_iter().filter_map(|it| it.locate(paths, env::get("PATH")));
    let programs = found.filter_map(|(program, args)| trust_item(&program, &args, paths));
    let with_mypy = paths.upwards(&paths.cwd).find(|it| Checker::Mypy.is_configured_in(it));
    programs.chain(with_mypy.map(unconfined_mypy)).collect()
}

/// mypy's settings can name plugins, an interpreter and files to write.
pub fn unconfined_mypy(folder: &Path) -> TrustItem {
    let content = "mypy with the project's settings and plugins, where there is no sandbox".into();
    TrustItem { file: folder.into(), kind: "checker".into(), content }
}

pub fn is_trusted(item: &TrustItem, paths: &Paths, trust_project: bool) -> Result<bool> {
    Ok(trust_project || Config::load(paths, false)?.is_trusted(item))
}

fn trust_item(program: &Path, args: &[&str], paths: &Paths) -> Option<TrustItem> {
    let item = |file, content| Some(TrustItem { file, kind: "checker".into(), content });
    let roots = [&paths.project.root, &paths.project.main];
    let real = files::resolve(program);
    let inside = [program, &real]
        .into_iter()
        .find_map(|it| roots.iter().find_map(|root| it.strip_prefix(root).ok()));
    match inside {
        Some(inside) => {
            let mut hasher = blake3::Hasher::new();
            // A file that cannot be read cannot have been shown as this either.
            let _ = File::open(program).and_then(|file| hasher.update_reader(file).map(drop));
            let digest = &hasher.finalize().to_hex()[..32];
            item(program.into(), format!("{} (BLAKE3 {digest})", inside.display()))
        }
        // uv runs what the project's settings and environment tell it to.
        None if !args.is_empty() => {
            item(paths.project.root.join("uv.lock"), format!("uv {}", args.join(" ")))
        }
        None => None,
    }
}
