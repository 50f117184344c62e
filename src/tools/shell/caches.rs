//! The package and build caches that commands may write to.
//!
//! Each is the exact folder that holds downloads or build products. None holds a tool's
//! settings, or programs on the PATH.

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

const fn xdg(program: &'static str, names: &'static [&'static str]) -> Cache {
    Cache { program, variable: "XDG_CACHE_HOME", base: ".cache", names }
}

const CARGO: Cache =
    Cache { program: "cargo", variable: "CARGO_HOME", base: ".cargo", names: &["registry", "git"] };

const CACHES: &[Cache] = &[
    CARGO,
    Cache {
        program: "npm",
        variable: "npm_config_cache",
        base: ".npm",
        names: &["_cacache", "_logs", "_npx"],
    },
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
    xdg("python3", &["pip"]),
    xdg("uv", &["uv"]),
    xdg("poetry", &["pypoetry/cache", "pypoetry/artifacts"]),
    xdg("npm", &["node-gyp"]),
    xdg("pnpm", &["pnpm"]),
    xdg("yarn", &["yarn"]),
    xdg("deno", &["deno"]),
    xdg("go", &["go-build"]),
    xdg("golangci-lint", &["golangci-lint"]),
    xdg("composer", &["composer"]),
    xdg("ccache", &["ccache"]),
    xdg("sccache", &["sccache"]),
    xdg("zig", &["zig"]),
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
    let search = context.env.get("PATH");
    let programs: Vec<_> = search.iter().flat_map(env::split_paths).collect();
    let paths = CACHES.iter().chain([&CARGO_LOCKS]).flat_map(|cache| cache.paths(context));
    paths.filter(|path| path.exists() && !programs.iter().any(|it| it.starts_with(path))).collect()
}

impl Cache {
    fn paths(&self, context: &ToolContext) -> impl Iterator<Item = PathBuf> + use<> {
        // `GOPATH` may be a list, whose first folder holds the cache.
        let moved = context.env.get(self.variable).and_then(|list| env::split_paths(&list).next());
        let moved = moved.filter(|base| base.is_absolute());
        let base = moved.unwrap_or_else(|| context.paths.home.join(self.base));
        self.names.iter().map(move |name| base.join(name))
    }
}
