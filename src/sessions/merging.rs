//! A merge between sessions that may be open, from the command line or from inside one of them.

use anyhow::{Result, bail};

use super::branches::merge::{MergeOptions, MergePlan, merge};
use super::branches::parent_of;
use crate::config::Paths;
use crate::control::connection::borrow;
use crate::spec::SessionSpec;
use crate::store::{Journal, Session, Store};

/// `own` is the journal of the session that asks for it. Any other that is open must be idle.
pub async fn merge_open(
    paths: &Paths,
    spec: &SessionSpec,
    store: &Store,
    fork: &Session,
    options: MergeOptions,
    own: Option<&mut Journal>,
) -> Result<MergePlan> {
    let (parent, mut borrowed) = (parent_of(store, fork)?, Vec::new());
    let own_id = own.as_ref().map(|journal| journal.session().uuid.clone());
    for session in [fork].into_iter().chain(&parent).filter(|it| Some(&it.uuid) != own_id.as_ref())
    {
        borrowed.push(borrow(paths, store, session).await?);
    }
    merge(paths, spec, store, &store.require(&fork.project, &fork.uuid)?, options, own)
}

/// What to say after the plan itself, or why nothing was merged. `command` is how the user asked for
/// the merge, and `undo` how they take it back.
pub fn remarks(
    merged: &MergePlan,
    options: MergeOptions,
    command: &str,
    undo: &str,
) -> Result<Vec<String>> {
    let first = if merged.applied {
        format!("`{undo}` takes this back.")
    } else if merged.has_news {
        "Nothing was changed, since this is a dry run.".into()
    } else if merged.conflicts.is_empty() {
        format!("{} has nothing new to merge into {}.", merged.fork, merged.target())
    } else {
        let again = if options.again { " --again" } else { "" };
        let advice = format!("\n`{command}{again} --markers` merges the rest and marks the lines.");
        let next = if options.markers { "" } else { &advice };
        let (target, conflicts) = (merged.target(), merged.conflict_lines());
        bail!("nothing was changed in {target}, because these files conflict:{conflicts}{next}");
    };
    Ok([first].into_iter().chain(merged.notices()?).collect())
}
