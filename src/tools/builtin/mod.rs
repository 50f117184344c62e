//! The tools for files, the web and the user.

mod ask;
mod change;
pub mod document;
mod edit;
mod glob;
mod grep;
mod html;
mod input;
mod listing;
mod mismatch;
mod notebook;
mod notebook_edit;
mod open;
pub mod patch;
mod pdf;
mod pending;
mod read;
mod save;
pub mod seen;
mod todo;
mod walk;
mod web_fetch;
pub mod web_search;
mod write;

use std::sync::Arc;

pub use pdf::Pdf;
pub use pending::PendingFiles;
pub use read::CUT_LINE;
pub use todo::TODOS;

use super::Tool;

/// A page of a longer text fills one result.
const PAGE_BYTES: usize = super::outputs::MAX_SHOWN_BYTES;

/// Read, Write, Edit, NotebookEdit, Glob, Grep, WebFetch, TodoWrite and AskUserQuestion.
pub fn tools() -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(read::Read),
        Arc::new(change::FileTool::<write::Write>::new()),
        Arc::new(change::FileTool::<edit::Edit>::new()),
        Arc::new(change::FileTool::<notebook_edit::NotebookEdit>::new()),
        Arc::new(glob::Glob),
        Arc::new(grep::Grep),
        Arc::new(web_fetch::WebFetch),
        Arc::new(todo::TodoWrite),
        Arc::new(ask::AskUserQuestion),
    ]
}
