//! The made-up keys of a project's tests and examples, which are no secrets.

use std::collections::HashMap;
use std::path::Path;

use regex::bytes::RegexBuilder;

const FOLDERS: &str = "test tests __tests__ testdata testing t spec specs e2e fixture fixtures \
    __fixtures__ mocks __mocks__ snapshots __snapshots__ example examples sample samples doc docs";
/// Parts of a file's name, as in `test_a.py`, `a.spec.ts` and `.env.example`.
const NAME_PARTS: &str = "test tests spec conftest fixture fixtures mock example sample template";

const MAX_ENTRIES: usize = 100_000;
const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_BYTES: u64 = 64 << 20;

/// The path starts at the project's root.
pub fn is_fixture(path: &Path) -> bool {
    let path = path.to_string_lossy().to_ascii_lowercase();
    let is_in = |names: &str, name: &str| names.split_ascii_whitespace().any(|it| it == name);
    let name = path.rsplit('/').next().unwrap_or_default();
    path.split('/').any(|part| is_in(FOLDERS, part))
        || name.split(['.', '_', '-']).any(|part| is_in(NAME_PARTS, part))
}

fn start_of_tests(rust: &[u8]) -> Option<usize> {
    ["#[cfg(test)]", "#[test]"]
        .iter()
        .filter_map(|mark| memchr::memmem::find(rust, mark.as_bytes()))
        .min()
}

/// Says of each text whether a test or an example that git does not ignore holds it.
pub fn holding(root: &Path, texts: Vec<String>) -> HashMap<String, bool> {
    let choices: Vec<_> = texts.iter().map(|text| regex::escape(text)).collect();
    let mut found: HashMap<_, _> = texts.into_iter().map(|text| (text, false)).collect();
    let Ok(any) = RegexBuilder::new(&choices.join("|")).build() else { return found };
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    let mut room = MAX_BYTES;
    for entry in walk.build().flatten().take(MAX_ENTRIES) {
        let is_whole = is_fixture(entry.path().strip_prefix(root).unwrap_or(entry.path()));
        // Rust keeps its tests at the end of the file that they test.
        if !is_whole && entry.path().extension().is_none_or(|ending| ending != "rs") {
            continue;
        }
        let size = entry.metadata().ok().filter(|it| it.is_file()).map(|about| about.len());
        let Some(size) = size.filter(|size| *size <= MAX_FILE_BYTES.min(room)) else { continue };
        room -= size;
        let content = std::fs::read(entry.path()).unwrap_or_default();
        let start = if is_whole { Some(0) } else { start_of_tests(&content) };
        for text in start.into_iter().flat_map(|start| any.find_iter(&content[start..])) {
            found.insert(String::from_utf8_lossy(text.as_bytes()).into_owned(), true);
        }
    }
    found
}
