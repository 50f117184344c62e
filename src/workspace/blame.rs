//! The commit that git gives for each line of a file.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::git;

#[derive(Clone, Default)]
pub struct BlamedCommit {
    pub id: String,
    pub subject: String,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
    /// The name that the file had in it.
    pub path: PathBuf,
}

/// Lines count from 0. Those that are not committed are left out, as all are if git cannot say.
pub fn blame(root: &Path, path: &Path, lines: Range<usize>) -> HashMap<usize, Arc<BlamedCommit>> {
    let range = format!("-L{},{}", lines.start + 1, lines.end);
    let args =
        ["-c", "core.quotePath=false", "blame", "--incremental", "--no-textconv", &range, "--"];
    let args = [&args.map(OsStr::new)[..], &[path.as_os_str()]].concat();
    let printed = git::run_inert(root, &args).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let (mut commits, mut blamed) = (HashMap::<_, BlamedCommit>::new(), HashMap::new());
    let mut rows = printed.lines();
    // A commit's details come only with its first run of lines, and `filename` ends every run.
    while let Some(Ok([id, _, first, count])) =
        rows.next().map(|header| <[_; 4]>::try_from(Vec::from_iter(header.split(' '))))
    {
        let commit = commits.entry(id).or_default();
        commit.id = id.into();
        for row in rows.by_ref() {
            match row.split_once(' ') {
                Some(("summary", subject)) => commit.subject = subject.into(),
                Some(("committer-time", time)) => commit.time = time.parse().unwrap_or_default(),
                Some(("filename", path)) => {
                    commit.path = path.into();
                    break;
                }
                _ => {}
            }
        }
        if let (Ok(first @ 1..), Ok(count)) = (first.parse::<usize>(), count.parse::<usize>())
            && id.bytes().any(|digit| digit != b'0')
        {
            let commit = Arc::new(commit.clone());
            blamed.extend((first - 1..first - 1 + count).map(|line| (line, commit.clone())));
        }
    }
    blamed
}
