//! Finding the items of a declaration's `each`.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use globset::GlobBuilder;

use crate::config::Paths;
use crate::launch::child_env;
use crate::process::Command;
use crate::provider::Providers;
use crate::spec::{Each, SessionSpec};
use crate::text;

const MAX_ITEM_BYTES: usize = 4_096;
const COMMAND_TIME_LIMIT: Duration = Duration::from_secs(5 * 60);
const MAX_LIST_BYTES: usize = 2 << 20;

/// Each item once, in the order in which it first comes.
pub(super) async fn items_of(
    each: &Each,
    paths: &Paths,
    spec: &SessionSpec,
) -> Result<Vec<String>> {
    let mut items = match each {
        Each::List(items) => items.clone(),
        Each::Found { glob: Some(glob), command: None } => matches(&paths.project.root, glob)?,
        Each::Found { glob: None, command: Some(script) } => lines_of(script, paths, spec).await?,
        Each::Found { .. } => bail!("give it either `glob` or `command`"),
    };
    let mut seen = HashSet::new();
    items.retain(|item| !item.trim().is_empty() && seen.insert(item.clone()));
    if let Some(item) = items.iter().find(|it| it.len() > MAX_ITEM_BYTES || it.contains('\0')) {
        bail!(
            "the item {:?} has a zero byte or over {MAX_ITEM_BYTES} bytes; put long text in a \
             file, and make its path the item",
            text::clip(item, 40)
        );
    }
    Ok(items)
}

/// Without what git ignores. As in a shell, hidden names count only if the pattern has one.
fn matches(root: &Path, written: &str) -> Result<Vec<String>> {
    let pattern = written.trim_start_matches("./").trim_end_matches('/');
    let names = Vec::from_iter(pattern.split('/'));
    ensure!(
        !names.iter().any(|name| ["", "..", "~"].contains(name)),
        "write the glob from the top of the project, as in packages/*"
    );
    let glob = GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher();
    let is_literal = |name: &&&str| !name.contains(['*', '?', '[', '{', '\\']);
    let start = names.iter().take_while(is_literal).fold(root.to_owned(), |at, it| at.join(it));
    let mut walk = ignore::WalkBuilder::new(root);
    walk.ignore(false)
        .hidden(!pattern.starts_with('.') && !pattern.contains("/."))
        .max_depth((!pattern.contains("**")).then_some(names.len()))
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |it| {
            it.file_name() != ".git"
                && (it.path().starts_with(&start) || start.starts_with(it.path()))
        });
    let mut items = Vec::new();
    for entry in walk.build().skip(1) {
        let entry = entry?;
        let path = entry.path().strip_prefix(root)?;
        if glob.is_match(path) && (!written.ends_with('/') || entry.path().is_dir()) {
            let unfit = || format!("{} is not named in UTF-8; rename it", path.display());
            items.push(path.to_str().with_context(unfit)?.into());
        }
    }
    Ok(items)
}

async fn lines_of(script: &str, paths: &Paths, spec: &SessionSpec) -> Result<Vec<String>> {
    let env = child_env(&Providers::new(&spec.settings, paths), spec, paths);
    let ran = Command::shell(&format!("set -o pipefail; {script}"), &paths.project.root, &env);
    let ran = ran.capture_up_to(MAX_LIST_BYTES, COMMAND_TIME_LIMIT).await?;
    ensure!(
        ran.stdout.len() < MAX_LIST_BYTES,
        "`{script}` printed over 2 MB; have it list fewer items"
    );
    let how = match ran.code {
        _ if ran.timed_out => "ran out of time".into(),
        Some(code) => format!("exited with {code}"),
        None => "was killed".into(),
    };
    let said = text::head_and_tail(ran.stderr.trim_end(), 2_000);
    // `grep` exits with 1 when it finds nothing, and `head` ends the command before it with SIGPIPE.
    let found_nothing = ran.code == Some(1) && ran.stdout.is_empty() && said.is_empty();
    let has_listed = found_nothing || [Some(0), Some(128 + libc::SIGPIPE)].contains(&ran.code);
    ensure!(has_listed, "`{script}` {how}, so nothing was run.{}", format!("\n{said}").trim_end());
    Ok(text::decode(ran.stdout.as_bytes()).lines().map(Into::into).collect())
}
