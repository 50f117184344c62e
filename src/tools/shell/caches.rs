//! The package and build caches that commands may write to.
//!
//! None holds a tool's settings. What is run from one outside the sandbox stays protected.

use std::path::PathBuf;
use std::sync::Once;
use std::{env, fs};

use crate::tools::ToolContext;

struct Cache {
    program: &'static str,
    /// The variable that moves `base`.
    variable: &'static str,
    /// From the home folder.
    base: &'static str,
    names: &'static [&'static str],
}

/// Every program may keep what it likes here.
const SHARED: Cache =
    Cache { program: "bash", variable: "XDG_CACHE_HOME", base: ".cache", names: &[""] };

/// Shells and editors load code from these at each start.
const LOADED: [&str; 5] = ["zsh", "oh-my-zsh", "antidote", "fish", "nvim"];

const CARGO: Cache =
    Cache { program: "cargo", variable: "CARGO_HOME", base: ".cargo", names: &["registry", "git"] };

const CACHES: &[Cache] = &[
    CARGO,
    SHARED,
    Cache { program: "npm", variable: "npm_config_cache", base: ".npm", names: &[""] },
    Cache {
        program: "pnpm",
        variable: "XDG_DATA_HOME",
        base: ".local/share",
        names: &["pnpm/store"],
    },
    Cache { program: "yarn", variable: "", base: ".yarn/berry", names: &["cache", "metadata"] },
    Cache { program: "bun", variable: "BUN_INSTALL", base: ".bun", names: &["install/cache"] },
    Cache { program: "go", variable: "GOPATH", base: "go", names: &["pkg/mod", "pkg/sumdb"] },
    Cache { program: "mvn", variable: "", base: ".m2", names: &["repository"] },
    Cache {
        program: "gradle",
        variable: "GRADLE_USER_HOME",
        base: ".gradle",
        names: &["caches", "daemon", "native", "wrapper", ".tmp"],
    },
    Cache { program: "dotnet", variable: "", base: ".nuget", names: &["packages"] },
];

/// These files lie beside cargo's settings.
const CARGO_LOCKS: Cache = Cache { names: &[".package-cache", ".package-cache-mutate"], ..CARGO };

/// A confined tool cannot make its own cache, so each one that is installed is given it.
pub fn create(context: &ToolContext) {
    static CREATED: Once = Once::new();
    CREATED.call_once(|| {
        let search = context.env.get("PATH");
        for cache in CACHES {
            let missing: Vec<_> = cache.paths(context).filter(|folder| !folder.exists()).collect();
            if !missing.is_empty() && which::which_in(cache.program, search.as_ref(), "/").is_ok() {
                missing.iter().for_each(|folder| drop(fs::create_dir_all(folder)));
            }
        }
        // Without them, two builds would share the cache with no lock.
        CARGO_LOCKS.paths(context).for_each(|file| drop(fs::File::create_new(file)));
    });
}

pub fn writable(context: &ToolContext) -> Vec<PathBuf> {
    let paths = CACHES.iter().chain([&CARGO_LOCKS]).flat_map(|cache| cache.paths(context));
    // A variable can name any folder.
    paths.filter(|path| !context.paths.home.starts_with(path) && path.exists()).collect()
}

/// What the user runs from these caches.
pub fn programs_in(caches: &[PathBuf], context: &ToolContext) -> Vec<PathBuf> {
    let (search, user) = (context.env.get("PATH"), context.env.get("USER").unwrap_or_default());
    let mut programs = Vec::from_iter(search.iter().flat_map(env::split_paths));
    programs.retain(|folder| caches.iter().any(|cache| folder.starts_with(cache)));
    let prompt = format!("p10k-instant-prompt-{}.zsh", user.display());
    for shared in SHARED.paths(context) {
        let loaded = LOADED
            .iter()
            .chain([&prompt.as_str()])
            .map(|name| shared.join(name))
            .collect::<Vec<_>>();
        programs.extend(loaded.into_iter().filter(|path| path.exists()));
    }
    programs
}

/// Has tests keep their builds and caches out of a project that is read-only.
pub fn variables_for_read_only_project(context: &ToolContext) -> Vec<(String, String)> {
    let project = blake3::hash(context.paths.project.root.as_os_str().as_encoded_bytes()).to_hex();
    let folder: PathBuf =
        SHARED.paths(context).collect::<PathBuf>().join("clyde-builds").join(&project[..16]);
    let moved = ["CARGO_TARGET_DIR", "MYPY_CACHE_DIR", "RUFF_CACHE_DIR", "COVERAGE_FILE"];
    let moved =
        moved.map(|name| (name.to_owned(), folder.join(name.to_lowercase()).display().to_string()));
    let options = context.env.get("PYTEST_ADDOPTS").unwrap_or_default();
    let pytest = format!("{} -p no:cacheprovider", options.display());
    moved.into_iter().chain([("PYTEST_ADDOPTS".into(), pytest)]).collect()
}

impl Cache {
    fn paths(&self, context: &ToolContext) -> impl Iterator<Item = PathBuf> + use<> {
        // `GOPATH` may be a list, whose first folder holds the cache.
        let moved = context.env.get(self.variable).and_then(|list| env::split_paths(&list).next());
        let moved = moved.filter(|base| base.is_absolute());
        let base = moved.unwrap_or_else(|| context.paths.home.join(self.base));
        self.names.iter().map(move |name| base.join(name).components().collect())
    }
}
