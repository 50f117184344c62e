//! The gitignore-style pattern of a `Read(…)` or `Edit(…)` rule.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{Filesystem, secrets, wildcard, zones};
use crate::config::Paths;

#[derive(Clone, Debug)]
pub struct PathPattern {
    /// Where the pattern starts, with its leading literal names.
    base: PathBuf,
    /// The base with its symlinks resolved, once a decision has looked.
    real_base: OnceLock<PathBuf>,
    names: Vec<String>,
    /// The pattern matches outside its base too, as a deny or ask rule with no anchor does.
    floats: bool,
    /// What lies in a matching folder matches too.
    covers_below: bool,
    pub names_secret: bool,
}

impl PathPattern {
    /// One rule's patterns: one for each brace choice and each folder that it may start from.
    /// A `guard` is a deny or ask rule, which is read as widely as it can be.
    pub fn parse(text: &str, guard: bool, anchor: &Path, paths: &Paths) -> Option<Vec<Self>> {
        let mut patterns = Vec::new();
        for text in wildcard::expand_braces(text)? {
            let from_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|s| text.strip_prefix(s));
            let (bases, rest) = if let Some(rest) = text.strip_prefix("//") {
                (vec![Path::new("/")], rest)
            } else if let Some(rest) = from_home.or((text == "~").then_some("")) {
                (vec![paths.home.as_path()], rest)
            } else if let Some(rest) = text.strip_prefix('/') {
                (vec![anchor], rest)
            } else {
                let mut bases = vec![paths.project.root.as_path(), paths.cwd.as_path()];
                bases.dedup();
                (bases, text.as_str())
            };
            let unanchored =
                rest.len() == text.len() && !matches!(rest.split('/').next(), Some("." | ".."));
            for base in bases {
                let mut pattern = Self::new(base, rest, guard, paths);
                if unanchored && (guard || !rest.trim_end_matches('/').contains('/')) {
                    // The anchored form stays, since only it can follow a symlink at its base.
                    patterns.push(pattern);
                    pattern = Self::new(base, &format!("**/{rest}"), guard, paths);
                    pattern.floats = guard;
                }
                patterns.push(pattern);
            }
        }
        Some(patterns)
    }

    fn new(base: &Path, text: &str, guard: bool, paths: &Paths) -> Self {
        let mut names = text.split('/').filter(|name| !name.is_empty()).peekable();
        let mut base = base.to_owned();
        while let Some(name) = names.next_if(|name| !wildcard::is_pattern(name)) {
            base.push(wildcard::unescape(name));
        }
        let names: Vec<String> = names.map(|name| fold_case(name).into_owned()).collect();
        let base = zones::tidy(&base);
        let example =
            names.iter().fold(base.clone(), |path, name| path.join(name.replace('*', "x")));
        Self {
            covers_below: guard
                || text.ends_with('/')
                || names.last().is_none_or(|name| !wildcard::is_pattern(name)),
            names_secret: !guard && secrets::is_secret(&example, &paths.clyde_home),
            base,
            real_base: OnceLock::new(),
            names,
            floats: false,
        }
    }

    pub fn resolve_base(&self, disk: &dyn Filesystem) {
        self.real_base.get_or_init(|| disk.resolve(&self.base));
    }

    pub fn matches(&self, path: &Path) -> bool {
        let linked = self.real_base.get().filter(|real| real.as_os_str() != self.base.as_os_str());
        self.matches_from(&self.base, path)
            || linked.is_some_and(|base| self.matches_from(base, path))
    }

    /// Globs that match at least what it does, each with the resolved folder that it starts in. One
    /// that floats starts in its base and in the `others`.
    pub fn globs(&self, others: &[PathBuf], disk: &dyn Filesystem) -> Vec<(PathBuf, String)> {
        let widened = |name: &String| match name.as_str() {
            "**" => "/**".into(),
            _ if name.contains(['[', ']', '{', '}', '\\', '?']) || name.contains("**") => {
                "/*".into()
            }
            _ => format!("/{name}"),
        };
        let names: String = self.names.iter().map(widened).collect();
        let bases = others.iter().filter(|_| self.floats).chain([&self.base]);
        let globs = bases.map(|base| disk.resolve(base)).flat_map(|base| {
            let start = globset::escape(base.to_string_lossy().trim_end_matches('/'));
            let whole = start.replace('\\', "?").replace('\u{fffd}', "*") + &names;
            // A final `**` matches its folder too.
            let own = whole.trim_end_matches("/**");
            [(base.clone(), own.to_owned()), (base, format!("{own}/**"))]
        });
        globs.collect()
    }

    fn matches_from(&self, base: &Path, path: &Path) -> bool {
        // Most paths lie elsewhere, which the lack of one name shows soonest.
        let last = base.as_os_str().as_encoded_bytes().rsplit(|&byte| byte == b'/').next();
        let lacks = |name: &str| path.to_str().is_some_and(|path| !path.contains(name));
        let last = last.and_then(|name| str::from_utf8(name).ok());
        if !self.floats && !cfg!(target_os = "macos") && last.is_some_and(lacks) {
            return false;
        }
        let (base, path) = (base.to_string_lossy(), path.to_string_lossy());
        let (base, path) = (fold_case(&base), fold_case(&path));
        let mut rest = path.split('/').filter(|name| !name.is_empty()).peekable();
        let mut folders = base.split('/').filter(|name| !name.is_empty());
        let inside = folders.all(|folder| rest.next_if_eq(&folder).is_some());
        (inside || self.floats) && self.matches_names(&rest.collect::<Vec<_>>())
    }

    fn matches_names(&self, path: &[&str]) -> bool {
        let (mut wanted, mut at) = (0, 0);
        let mut retry = None;
        loop {
            match (self.names.get(wanted), path.get(at)) {
                (Some(name), _) if name == "**" => {
                    wanted += 1;
                    retry = Some((wanted, at));
                }
                (None, next) if next.is_none() || self.covers_below => return true,
                (Some(name), Some(next)) if wildcard::matches(name, next) => {
                    (wanted, at) = (wanted + 1, at + 1);
                }
                _ => match retry {
                    Some((after, from)) if from < path.len() => {
                        (wanted, at) = (after, from + 1);
                        retry = Some((wanted, at));
                    }
                    _ => return false,
                },
            }
        }
    }
}

/// On macOS `Secret` and `secret` are usually one file.
fn fold_case(text: &str) -> Cow<'_, str> {
    if cfg!(target_os = "macos") { text.to_lowercase().into() } else { text.into() }
}

/// The pattern that matches just this resolved path.
pub fn spell(path: &Path, paths: &Paths) -> String {
    let (start, rest) = match (path.strip_prefix(&paths.cwd), path.strip_prefix(&paths.home)) {
        (Ok(rest), _) if paths.cwd == paths.project.root => ("./", rest),
        (_, Ok(rest)) => ("~/", rest),
        _ => ("/", path),
    };
    format!("{start}{}", wildcard::escape(&rest.to_string_lossy()))
}
