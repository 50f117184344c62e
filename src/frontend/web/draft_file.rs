//! What the page's prompt holds for a session. It is kept in a file, since a browser's storage goes
//! with the server's port, and does not reach another device.

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::auth::secret;
use crate::config::Paths;
use crate::files;
use crate::protocol::UserInput;

/// Input that has come back unsent: a key by which a page takes it only once, its text, and the
/// addresses of its images.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReturnedInput(pub String, String, Vec<String>);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PageDraft {
    pub text: String,
    /// Other tabs' texts, each of which comes back once those after it have gone.
    pub displaced: Vec<String>,
    pub images: Vec<String>,
    /// The user's comments on lines of the session's changes. Only the page reads them.
    pub comments: Vec<Value>,
    /// What no page has taken into its prompt yet.
    pub returned: Vec<ReturnedInput>,
    /// Digests of what the session gave back as it closed. It gives those again when it wakes.
    pub repeats: Vec<String>,
}

impl ReturnedInput {
    pub fn of(input: &UserInput) -> Self {
        let images = input.images.iter();
        let images = images.map(|it| format!("data:{};base64,{}", it.media_type, it.base64));
        Self(secret(), input.text.clone(), images.collect())
    }
}

pub fn digest(input: &UserInput) -> String {
    blake3::hash(json!([input.text, input.images]).to_string().as_bytes()).to_string()
}

/// This blocks on the disk, so call it off the runtime's thread.
pub fn update(paths: &Paths, uuid: &str, change: impl FnOnce(&mut PageDraft)) -> Result<()> {
    static WRITING: Mutex<()> = Mutex::new(());
    let (_alone, file) = (WRITING.lock(), paths.browser_draft(uuid));
    let mut draft: PageDraft = files::read_cache(&file).unwrap_or_default();
    change(&mut draft);
    // A key may have been typed after this command by mistake.
    let is_login = |text: &str| text.trim_start().starts_with("/login");
    draft.returned.retain(|returned| !is_login(&returned.1));
    if is_login(&draft.text) {
        draft.text.clear();
    }
    if draft != PageDraft::default() {
        files::write_cache(&file, &draft)?;
    } else if file.exists() {
        std::fs::remove_file(file)?;
    }
    Ok(())
}
