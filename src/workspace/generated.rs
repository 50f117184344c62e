//! Telling caches, dependencies and build output from work. Only ask about what git ignores.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Installers fill these, often with hard links to one store.
const PACKAGE_FOLDERS: &str =
    "node_modules site-packages bower_components __pypackages__ .pnpm-store .pixi .venv venv";
const CACHE_FOLDERS: &str = "__pycache__ .cache .pytest_cache .mypy_cache .ruff_cache .tox .nox \
    .hypothesis .eggs htmlcov .nyc_output .next .nuxt .svelte-kit .turbo .parcel-cache .vite \
    .angular .astro .docusaurus .gradle .dart_tool .zig-cache zig-out .stack-work dist-newstyle \
    .ccls-cache .sass-cache CMakeFiles autom4te.cache .deps DerivedData";
/// The files by which a tool marks a folder as its own.
const MARKS: [&str; 5] =
    ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "CMakeCache.txt", "build.ninja"];
/// People use these names too, so each counts only beside a file of a tool that makes it.
const OUTPUT_FOLDERS: [(&str, &str); 6] = [
    ("target", "Cargo.toml pom.xml build.sbt project.clj"),
    ("dist build out coverage lib", "package.json"),
    ("dist build", "pyproject.toml setup.py"),
    ("build", "build.gradle build.gradle.kts CMakeLists.txt meson.build pubspec.yaml"),
    ("vendor Pods .build", "composer.json go.mod Gemfile Podfile Package.swift"),
    ("_build deps", "mix.exs dune-project rebar.config conf.py"),
];
const COMPILED_EXTENSIONS: &str = "o a lo la so dylib dll exe d gch pch gcda gcno class pyc pyo \
    beam hi elc rlib rmeta tsbuildinfo";
const LITTER_EXTENSIONS: &str = "log pid swp lcov prof";
const LITTER_NAMES: &str = ".DS_Store Thumbs.db .coverage coverage.xml coverage.out lcov.info junit.xml \
    .eslintcache .stylelintcache .phpunit.result.cache next-env.d.ts Cargo.lock package-lock.json \
    yarn.lock pnpm-lock.yaml uv.lock poetry.lock Gemfile.lock composer.lock";

pub(super) fn is_listed(list: &str, word: Option<&std::ffi::OsStr>) -> bool {
    let word = word.and_then(|word| word.to_str());
    word.is_some_and(|word| list.contains(word) && list.split(' ').any(|listed| word == listed))
}

/// The folder need not exist yet.
pub fn is_generated_folder(folder: &Path) -> bool {
    is_named_as_generated(folder) || is_marked(folder)
}

/// Like [`is_generated_folder`], but without looking inside. A caller that lists the folder checks
/// its names with [`is_mark`].
pub fn is_named_as_generated(folder: &Path) -> bool {
    let name = folder.file_name();
    let has_beside = |files: &str| files.split(' ').any(|it| folder.with_file_name(it).exists());
    let is_dotnet_output = || {
        let beside = folder.parent().and_then(|parent| parent.read_dir().ok());
        let mut beside = beside.into_iter().flatten().flatten();
        beside.any(|entry| is_listed("csproj fsproj vbproj", entry.path().extension()))
    };
    is_named_by_tool(folder)
        || OUTPUT_FOLDERS.iter().any(|(names, files)| is_listed(names, name) && has_beside(files))
        || (is_listed("bin obj", name) && is_dotnet_output())
}

/// Whether its name or a mark says that only a tool writes there.
pub fn is_tool_folder(folder: &Path) -> bool {
    is_named_by_tool(folder) || is_marked(folder)
}

fn is_marked(folder: &Path) -> bool {
    MARKS.iter().any(|mark| folder.join(mark).exists())
}

pub fn is_mark(name: &str) -> bool {
    MARKS.contains(&name)
}

pub(super) fn is_named_by_tool(folder: &Path) -> bool {
    is_listed(PACKAGE_FOLDERS, folder.file_name())
        || is_listed(CACHE_FOLDERS, folder.file_name())
        || is_listed("egg-info dSYM", folder.extension())
}

/// What a compiler makes from other files.
pub fn is_compiled_file(file: &Path) -> bool {
    is_listed(COMPILED_EXTENSIONS, file.extension())
}

/// What a compiler or linker made.
pub fn is_built_file(file: &Path) -> bool {
    const PROGRAMS: [&[u8; 4]; 2] = [b"\x7fELF", b"\xcf\xfa\xed\xfe"];
    let is_program = || {
        let mut start = [0; 4];
        file.is_file()
            && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && PROGRAMS.contains(&&start)
    };
    is_compiled_file(file) || is_program()
}

/// What tools leave lying about. `is_put_away` says that its whole folder is ignored, as one of
/// results may be.
pub fn is_litter(file: &Path, is_put_away: bool) -> bool {
    let is_among_logs = is_listed("log logs tmp", file.parent().and_then(Path::file_name));
    is_listed(LITTER_NAMES, file.file_name())
        || (is_listed(LITTER_EXTENSIONS, file.extension()) && (!is_put_away || is_among_logs))
}

/// Whether the file lies among installed packages.
pub fn is_installed(file: &Path) -> bool {
    file.ancestors().skip(1).any(|folder| {
        is_listed(PACKAGE_FOLDERS, folder.file_name())
            || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists())
    })
}
