//! `clyde config`

mod files;
mod import;
mod key;

use std::path::Path;

use anyhow::Result;
use key::SettingKey;
use serde_json::{Value, json};

use crate::config::SettingsScope::{Local, Project, User};
use crate::config::{
    self, Config, LaunchLayers, Paths, SettingsDocument, SettingsScope, TrustItem,
};
use crate::frontend::output;
use crate::frontend::terminal::input::keymap;
use crate::spec::{self, tree};

#[derive(clap::Args)]
pub struct ConfigArgs {
    #[command(subcommand)]
    action: ConfigAction,
}

#[derive(clap::Subcommand)]
enum ConfigAction {
    /// List every key that your files set, each with its file
    List {
        #[command(flatten)]
        layer: ConfigLayerFlags,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Open your user settings, or a named layer's, in $EDITOR, and check them afterwards
    Edit {
        #[command(flatten)]
        layer: ConfigLayerFlags,
    },
    /// Print the value in force, or the one in a layer's files
    Get {
        /// A dotted key, such as sandbox.network; all of them if left out
        key: Option<String>,
        #[command(flatten)]
        layer: ConfigLayerFlags,
        /// Print JSON, even for a string
        #[arg(long)]
        json: bool,
    },
    /// Set a key, in your user settings unless a layer is named
    Set {
        /// A dotted key; quote a name that has dots: models."openai:gpt-4.1".vision
        key: String,
        /// Text, or a value in JSON or TOML
        #[arg(allow_hyphen_values = true)]
        value: String,
        /// Add to a list instead of replacing it
        #[arg(long)]
        add: bool,
        #[command(flatten)]
        layer: ConfigLayerFlags,
    },
    /// Remove a key, from your user settings unless a layer is named
    Unset {
        /// A dotted key
        key: String,
        #[command(flatten)]
        layer: ConfigLayerFlags,
    },
    /// Print the JSON Schema of a settings file, for editors
    Schema {
        /// The schema is JSON either way
        #[arg(long)]
        json: bool,
    },
    /// Copy the allow rules of your Claude Code settings
    Import {
        /// Copy them without asking
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(super) struct ConfigLayerFlags {
    /// Your settings for every project, in ~/.clyde
    #[arg(long)]
    user: bool,
    /// The project's shared settings
    #[arg(long)]
    project: bool,
    /// Your own settings for this project
    #[arg(long)]
    local: bool,
}

impl ConfigLayerFlags {
    pub(super) fn named(&self) -> Option<SettingsScope> {
        let scopes = [(self.user, User), (self.project, Project), (self.local, Local)];
        scopes.into_iter().find_map(|(named, scope)| named.then_some(scope))
    }
}

pub async fn run(args: ConfigArgs, paths: Paths) -> Result<()> {
    match args.action {
        ConfigAction::List { layer, json } => files::list(&paths, layer.named(), json),
        ConfigAction::Edit { layer } => files::edit(&paths, layer.named().unwrap_or(User)).await,
        ConfigAction::Get { key, layer, json } => match get(&paths, key.as_deref(), layer.named())?
        {
            Value::String(text) if !json => output::show(text),
            value => output::json(&value),
        },
        ConfigAction::Set { key, value, add, layer } => {
            set(&paths, layer.named().unwrap_or(User), &key, &value, add)
        }
        ConfigAction::Unset { key, layer } => unset(&paths, layer.named().unwrap_or(User), &key),
        ConfigAction::Schema { .. } => output::json(&spec::json_schema()),
        ConfigAction::Import { yes } => import::run(&paths, yes),
    }
}

fn get(paths: &Paths, written: Option<&str>, scope: Option<SettingsScope>) -> Result<Value> {
    let key = written.map(SettingKey::parse).unwrap_or_default();
    if scope.is_none() {
        let resolved = Config::load(paths, false)?.resolve(&LaunchLayers::default())?;
        resolved.warnings.iter().for_each(output::say);
        if let Some(value) = tree::at(&resolved.spec.explained().spec, &key.path()) {
            return Ok(value.clone());
        }
    }
    // Profiles, declarations and other spellings are only in the files.
    for scope in scope.map_or(vec![Local, Project, User], |scope| vec![scope]) {
        let file = config::files_with(paths, scope, &key.path())?.pop();
        if let Some(mut document) =
            file.map(|file| SettingsDocument::read(&file)).transpose()?.flatten()
        {
            spec::mask_secrets(&mut document.value);
            return Ok(tree::at(&document.value, &key.path()).cloned().unwrap_or_default());
        }
    }
    match key.check(&tree::empty()) {
        Err(error) if error.to_string().contains("unknown key") => Err(error),
        _ => anyhow::bail!("`{}` is not set", written.unwrap_or("anything")),
    }
}

fn set(paths: &Paths, scope: SettingsScope, written: &str, text: &str, add: bool) -> Result<()> {
    let key = SettingKey::parse(written);
    let toml = SettingsDocument::parse("value.toml".as_ref(), format!("value = {text}"));
    let typed = serde_json::from_str(text).ok().or_else(|| Some(toml.ok()?.value["value"].take()));
    // As a number, a variable's `1.10` would become `1.1`.
    let typed = typed.filter(|value: &Value| !(value.is_number() && key.takes_as_text(value)));
    let switch = spec::switch(text).ok().map(Value::from);
    let readings =
        typed.filter(|value| !value.is_null()).into_iter().chain([text.into()]).chain(switch);
    let listed = |value: Value| if add && !value.is_array() { json!([value]) } else { value };
    let readings: Vec<_> = readings.map(listed).collect();
    // `8080` is a number for one key and text for another. If no reading fits, the first one's error is
    // shown.
    let value = readings.iter().find(|value| key.check(value).is_ok()).or(readings.first());
    let value = key.check(value.unwrap_or(&Value::Null))?;
    key.check_launch(&value, paths)?;
    if let ([table, keys, name], Some(action)) = (&key.path()[..], value.as_str())
        && format!("{table}.{keys}") == "terminal.keys"
        && let Some(problem) = keymap::problems(&[(name.to_string(), action.into())].into()).next()
    {
        return Err(crate::error::usage(problem));
    }

    let dropped = if add { Vec::new() } else { dropped_items(paths, scope, written, &value) };
    let waited = untrusted(paths);
    let file = if add {
        config::append(paths, scope, &key.path(), tree::items(&value))?
    } else {
        config::edit(paths, scope, &key.path(), Some(value))?
    };
    output::say(format_args!("Set {written} in {}.", paths.shown(&file)));
    if !dropped.is_empty() {
        let dropped = dropped.join(", ");
        output::say(format_args!("It no longer holds {dropped}; --add keeps what a list has."));
    }
    // What the user has just typed is their own, unless it may complete what came with the checkout.
    if scope == Local && waited.is_some_and(|items| items.iter().all(|it| it.file != file)) {
        let mut typed = untrusted(paths).unwrap_or_default();
        typed.retain(|item| item.file == file);
        // If the record cannot be written, the next line says what is left to do.
        let _ = (!typed.is_empty()).then(|| config::trust(paths, &typed));
    }
    say_if_untrusted(paths, &file);
    Ok(())
}

/// `None` if the settings cannot be read.
fn untrusted(paths: &Paths) -> Option<Vec<TrustItem>> {
    Config::load(paths, false).ok().map(|config| config.untrusted_items())
}

fn say_if_untrusted(paths: &Paths, file: &Path) {
    if untrusted(paths).is_some_and(|items| items.iter().any(|item| item.file == file)) {
        output::say("Part of that file waits for `clyde trust`.");
    }
}

/// The texts in a list that it loses by being set to `new`.
fn dropped_items(paths: &Paths, scope: SettingsScope, written: &str, new: &Value) -> Vec<String> {
    let texts = |list: &Value| -> Vec<String> {
        tree::one_or_many(list).iter().filter_map(Value::as_str).map(Into::into).collect()
    };
    let is_list = SettingKey::parse(written).check(&json!([])).is_ok();
    let old = get(paths, Some(written), Some(scope)).ok().filter(|_| is_list);
    let (mut old, new) = (texts(&old.unwrap_or_default()), texts(new));
    old.retain(|item| !new.contains(item));
    old
}

fn unset(paths: &Paths, scope: SettingsScope, written: &str) -> Result<()> {
    let key = SettingKey::parse(written);
    if config::files_with(paths, scope, &key.path())?.is_empty() {
        let layer = format!("{scope:?}").to_lowercase();
        output::say(format_args!(
            "{written} is not in the {layer} settings; `clyde explain` says where a value is from."
        ));
        return Ok(());
    }
    let file = config::edit(paths, scope, &key.path(), None)?;
    output::say(format_args!("Removed {written} from {}.", paths.shown(&file)));
    Ok(())
}
