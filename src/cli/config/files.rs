//! `clyde config list` and `clyde config edit`

use anyhow::Result;
use serde_json::{Value, json};

use crate::config::{self, Config, LaunchLayers, Paths, SettingsDocument, SettingsScope};
use crate::error::usage;
use crate::frontend::output;
use crate::frontend::terminal::input::external;
use crate::spec::{self, tree};
use crate::text;

/// Every key that the files set, the layer that wins last.
pub fn list(paths: &Paths, only: Option<SettingsScope>, as_json: bool) -> Result<()> {
    let mut rows = Vec::new();
    for scope in only.map_or(SettingsScope::ALL.into(), |scope| vec![scope]) {
        for file in paths.settings_files(scope) {
            let Some(mut document) = SettingsDocument::read(&file)? else { continue };
            spec::mask_secrets(&mut document.value);
            let layer = format!("{scope:?}").to_lowercase();
            for (path, value) in tree::leaves(&document.value) {
                let parts = path.iter().map(|part| toml_edit::Key::new(*part).to_string());
                let (key, file) = (Vec::from_iter(parts).join("."), paths.shown(&file));
                rows.push(json!({"key": key, "value": value, "layer": layer, "file": file}));
            }
        }
    }
    rows.retain(|row| row["key"] != "");
    if as_json {
        return output::json(&rows);
    }
    if rows.is_empty() {
        output::say("Nothing is set. `clyde explain` shows the settings in force.");
        return Ok(());
    }
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let cells = |row: &Value| ["key", "value", "file"].map(|name| cell(&row[name])).into();
    output::report(text::table(&["KEY", "VALUE", "FILE"], rows.iter().map(cells)))
}

pub async fn edit(paths: &Paths, scope: SettingsScope) -> Result<()> {
    if !output::can_ask() {
        return Err(usage("an editor needs a terminal; use `clyde config set KEY VALUE`"));
    }
    let (file, _) = config::start_file(paths, scope)?;
    config::keep_out_of_git(paths, scope)?;
    loop {
        external::edit_file(&file).await?;
        let read = Config::load(paths, false).and_then(|it| it.resolve(&LaunchLayers::default()));
        match read {
            Ok(resolved) => {
                resolved.warnings.iter().for_each(output::say);
                super::say_if_untrusted(paths, &file);
                return Ok(());
            }
            Err(error) => output::say(format_args!("{error:#}")),
        }
        if !output::yes_or_no("Edit it again?", true)? {
            return Err(usage(format!("{} is saved, and still wrong", paths.shown(&file))));
        }
    }
}
