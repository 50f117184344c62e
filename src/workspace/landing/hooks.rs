//! Where a repository's hooks are.

use std::path::{Path, PathBuf};

use super::checkout::Checkout;

pub struct GitHooks {
    /// Git's arguments that make the hooks run in the worktree too. A tool such as husky keeps
    /// hooks in an ignored folder, which only the main checkout has.
    pub settings: Vec<String>,
    /// False if there is certainly no post-merge hook, which saves asking git to run it.
    pub may_have_post_merge: bool,
    /// False if there is certainly no hook, so that git runs nothing that could change a file.
    pub may_have_any: bool,
}

impl GitHooks {
    pub fn of(worktree: &Checkout, main: &Path) -> Self {
        let mut ask = crate::process::direct("git");
        ask.args(["config", "--type=path", "--get-regexp", r"^(core\.hookspath$|hook\.)"]);
        let listed =
            ask.current_dir(&worktree.root).output().map(|it| it.stdout).unwrap_or_default();
        let listed = String::from_utf8_lossy(&listed);
        let named = listed.lines().rev().find_map(|line| line.strip_prefix("core.hookspath "));
        let elsewhere =
            named.filter(|it| !worktree.root.join(it).exists() && main.join(it).is_dir());
        let setting = |it| ["-c".into(), format!("core.hooksPath={}", main.join(it).display())];
        // Each checkout may have settings of its own.
        let is_plain = worktree.git_dirs().is_ok_and(|git| {
            ["hooks/post-merge", "config.worktree"].iter().all(|it| !git.common.join(it).exists())
        });
        let may_have_post_merge = !listed.is_empty() || !is_plain;
        let usual =
            worktree.git_dirs().map(|git| crate::files::children(&git.common.join("hooks")));
        let is_hook = |file: &PathBuf| file.extension().is_none_or(|it| it != "sample");
        Self {
            settings: elsewhere.into_iter().flat_map(setting).collect(),
            may_have_post_merge,
            may_have_any: may_have_post_merge || usual.unwrap_or_default().iter().any(is_hook),
        }
    }
}
