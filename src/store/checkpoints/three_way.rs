//! Merging one path's two histories.

use similar::TextMerge;

use super::history::Contents;
use crate::workspace::{ContentId, Item, PathChange};

pub enum PathMerge {
    KeepOurs,
    TakeTheirs,
    /// Both changed the file, and this is their combination.
    Combined {
        item: Item,
        content: Vec<u8>,
        has_markers: bool,
    },
    Conflict(&'static str),
}

/// `theirs` leads from the base to the fork's item. `labels` name the two sides in markers.
pub fn resolve(
    theirs: &PathChange,
    (ours, our_content): (Item, Vec<u8>),
    contents: &mut Contents<'_>,
    labels: [&str; 2],
) -> PathMerge {
    use PathMerge::{Combined, Conflict, KeepOurs, TakeTheirs};
    let (base, their_item) = (theirs.before, theirs.after);
    let (our_mode, their_mode) = match (ours, their_item) {
        _ if ours == their_item => return KeepOurs,
        (Item::Uncovered, _) => return Conflict("it cannot be read"),
        (_, Item::Unsaved(_)) if ours == base => return TakeTheirs,
        _ if ours == base && contents.of(their_item).is_none() => {
            return Conflict("git no longer has its content");
        }
        _ if ours == base => return TakeTheirs,
        (_, Item::Unsaved(_)) | (Item::Unsaved(_), _) => {
            return Conflict("changed on both sides, and too large to merge; copy it by hand");
        }
        (Item::Folder { .. }, Item::Folder { .. }) => return KeepOurs,
        (Item::Folder { .. }, _) if base.is_folder() => return TakeTheirs,
        (Item::Absent, Item::Folder { .. }) => return TakeTheirs,
        (Item::Absent, _) | (_, Item::Absent) => {
            return Conflict("deleted on one side and changed on the other");
        }
        (Item::File { mode: ours, .. }, Item::File { mode: theirs, .. }) => (ours, theirs),
        _ => return Conflict("changed on both sides, and not a plain file"),
    };
    let mode = match base {
        Item::File { mode, .. } if mode == their_mode => our_mode,
        _ => their_mode,
    };
    let (Some(base), Some(theirs)) = (contents.of(base), contents.of(their_item)) else {
        return Conflict("changed on both sides, and their common version is no longer stored");
    };
    let (content, has_markers) = if base == theirs || our_content == theirs {
        (our_content, false)
    } else if base == our_content {
        (theirs, false)
    } else if [&base, &our_content, &theirs].iter().any(|content| content.contains(&0)) {
        return Conflict("a binary file that both sides changed");
    } else {
        merge_lines(&base, &our_content, &theirs, labels)
    };
    Combined { item: Item::File { id: ContentId::of(&content), mode }, content, has_markers }
}

/// Makes one character of each byte, so that code for strings can compare text in any encoding.
pub fn widen(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// Undoes [`widen`].
pub fn narrow(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

/// Returns the merged text, and whether it has conflict markers.
fn merge_lines(base: &[u8], ours: &[u8], theirs: &[u8], labels: [&str; 2]) -> (Vec<u8>, bool) {
    let [base, ours, theirs] = [base, ours, theirs].map(widen);
    let [our_label, their_label] = labels.map(|label| widen(label.as_bytes()));
    let mut merge = TextMerge::from_lines(base.as_str(), ours.as_str(), theirs.as_str());
    merge.labels("base", &our_label, &their_label);
    (narrow(&merge.to_string()), merge.is_conflicted())
}
