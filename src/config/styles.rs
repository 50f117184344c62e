//! Output styles: by name from a folder, built in, or written out.

use std::path::PathBuf;

use anyhow::Result;

use super::sources::named_files;
use super::{Config, TrustItem};
use crate::error::usage;
use crate::spec::Style;
use crate::{front_matter, text};

/// The name of a style that is written out.
const UNNAMED: &str = "custom";

const BUILT_IN: [(&str, &str); 4] = [
    ("default", ""),
    (
        "Explanatory",
        "Teach while you work. When you find out how part of this codebase works, or choose one \
         approach over another, say why in two or three sentences, and name the trade-off. Prefer \
         what is particular to this code over general programming advice.",
    ),
    (
        "Learning",
        "The user wants to learn by doing. Write the routine parts yourself, but where a few lines \
         hold a real decision, leave a `TODO(human)` comment in their place, explain what the lines \
         must do and what to weigh, and stop for the user to write them. Then review what they \
         wrote, and explain any correction.",
    ),
    (
        "Terse",
        "Answer in as few words as stay correct. No greeting, no restating the request, no summary \
         of what the user has just seen. Keep code, commands, paths, errors and warnings exact.",
    ),
];

impl Config {
    pub fn style_names(&self) -> Vec<String> {
        let mut names: Vec<String> = BUILT_IN.map(|(name, _)| name.into()).into();
        for (name, ..) in self.style_files() {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    pub(super) fn has_style(&self, name: &str) -> bool {
        let found = self.style(name, &mut Vec::new(), &mut Vec::new());
        !found.is_ok_and(|style| style.is_some_and(|style| style.name == UNNAMED))
    }

    /// Returns the style files, the winning one first. A checkout's link to a file outside it comes
    /// with the item to trust.
    pub(super) fn style_files(&self) -> Vec<(String, PathBuf, Option<TrustItem>)> {
        let (root, paths) = (&self.paths.project.root, &self.paths);
        let own = [paths.clyde_home.clone(), paths.claude_home()];
        let mut styles = Vec::new();
        for folder in [root.join(".clyde"), root.join(".claude")].iter().chain(&own) {
            let files = named_files(&folder.join("output-styles")).into_iter();
            for (name, file) in
                files.filter(|(_, file)| file.extension().is_some_and(|it| it == "md"))
            {
                let guarded = (!own.contains(folder)).then(|| paths.guarded_file(&file)).flatten();
                let item = guarded.map(|real| TrustItem {
                    file: file.clone(),
                    kind: "file".into(),
                    content: format!("output style {name} = {real}"),
                });
                styles.push((name, file, item));
            }
        }
        styles
    }

    /// `written` is a style's name or its text.
    pub(super) fn style(
        &self,
        written: &str,
        warnings: &mut Vec<String>,
        untrusted: &mut Vec<TrustItem>,
    ) -> Result<Option<Style>> {
        let could_be_name = !written.contains('\n');
        let mut files = if could_be_name { self.style_files() } else { Vec::new() };
        // A file is known by its own name first, and by the one in its front matter.
        files.sort_by_key(|(name, ..)| name != written);
        for (name, file, item) in files {
            if let Some(item) = item.filter(|item| !self.is_trusted(item)) {
                if name == written {
                    untrusted.push(item);
                    return Ok(None);
                }
                continue;
            }
            match text::read(&file).map_err(Into::into).and_then(|text| parse(&name, &text)) {
                Ok(style) if name == written || style.name == written => return Ok(Some(style)),
                Err(error) if name == written => {
                    return Err(usage(format!("cannot use the style {}: {error}", file.display())));
                }
                _ => {}
            }
        }
        if let Some(&(name, text)) = BUILT_IN.iter().find(|(name, _)| *name == written) {
            let style =
                Style { name: name.into(), text: text.into(), keep_coding_instructions: true };
            return Ok((!text.is_empty()).then_some(style));
        }
        let names =
            if could_be_name && !written.contains(' ') { self.style_names() } else { Vec::new() };
        if let Some(meant) = text::nearest(written, names.iter().map(String::as_str)) {
            warnings.push(format!(
                "no output style is named `{written}`, so it is taken as the style's text; did you \
                 mean `{meant}`?"
            ));
        }
        let style = parse(UNNAMED, written);
        let style =
            style.map_err(|error| usage(format!("cannot use the output style: {error}")))?;
        Ok((!style.text.is_empty()).then_some(style))
    }
}

fn parse(name: &str, text: &str) -> Result<Style> {
    let header = front_matter::parse(text)?;
    // Bare text has no way to ask for the coding instructions, so it keeps them.
    let keeps = header.fields.is_empty();
    Ok(Style {
        name: header.text("name").unwrap_or_else(|| name.into()),
        keep_coding_instructions: header.flag("keep-coding-instructions").unwrap_or(keeps),
        text: header.body.trim().into(),
    })
}
