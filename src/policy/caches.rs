//! Where package managers and builds keep what they can fetch or make again.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub struct PackageCache {
    pub program: &'static str,
    /// The variable that moves `base`.
    pub variable: &'static str,
    /// The cache's usual parent folder, relative to the home folder.
    base: &'static str,
    names: &'static [&'static str],
}

/// Every program may keep what it likes here.
pub const SHARED_CACHE: PackageCache =
    PackageCache { program: "bash", variable: "XDG_CACHE_HOME", base: ".cache", names: &[""] };

const CARGO: PackageCache = PackageCache {
    program: "cargo",
    variable: "CARGO_HOME",
    base: ".cargo",
    names: &["registry", "git"],
};

pub const CACHES: &[PackageCache] = &[
    CARGO,
    SHARED_CACHE,
    PackageCache { program: "npm", variable: "npm_config_cache", base: ".npm", names: &[""] },
    PackageCache {
        program: "pnpm",
        variable: "XDG_DATA_HOME",
        base: ".local/share",
        names: &["pnpm/store"],
    },
    PackageCache {
        program: "yarn",
        variable: "",
        base: ".yarn/berry",
        names: &["cache", "metadata"],
    },
    PackageCache {
        program: "bun",
        variable: "BUN_INSTALL",
        base: ".bun",
        names: &["install/cache"],
    },
    PackageCache {
        program: "go",
        variable: "GOPATH",
        base: "go",
        names: &["pkg/mod", "pkg/sumdb"],
    },
    PackageCache { program: "mvn", variable: "", base: ".m2", names: &["repository", "wrapper"] },
    PackageCache {
        program: "gradle",
        variable: "GRADLE_USER_HOME",
        base: ".gradle",
        names: &["caches", "daemon", "native", "wrapper", ".tmp"],
    },
    PackageCache { program: "dotnet", variable: "", base: ".nuget", names: &["packages"] },
];

/// These files lie beside cargo's settings.
pub const CARGO_LOCKS: PackageCache =
    PackageCache { names: &[".package-cache", ".package-cache-mutate"], ..CARGO };

impl PackageCache {
    /// `moved` is the value of its variable.
    pub fn paths(
        &self,
        home: &Path,
        moved: Option<OsString>,
    ) -> impl Iterator<Item = PathBuf> + use<> {
        // `GOPATH` may be a list, whose first folder holds the cache.
        let moved = moved.and_then(|list| env::split_paths(&list).next());
        let base = moved.filter(|base| base.is_absolute()).unwrap_or_else(|| home.join(self.base));
        self.names.iter().map(move |name| base.join(name).components().collect())
    }
}
