//! The JSON Schema of a settings file: the types' own, widened to every spelling that is read.

use serde_json::{Value, json};

use super::hook::EVENTS;
use super::powers::{PowerGuard, guard_of};
use super::respell::{NAME_LISTS, SWITCHED_TABLES};
use super::{ACCUMULATING, Declaration, Mode, Settings, TEXT_FILES, tree};

pub fn json_schema() -> Value {
    let mut layer = keys_of::<Settings>();
    let text = |description: &str| json!({"type": "string", "description": description});
    for (file_key, key) in TEXT_FILES {
        layer[file_key] = text(&format!("A file that holds the text of `{key}`."));
    }
    let entries = json!({"type": ["string", "array", "object"]});
    let events: Value = EVENTS.iter().map(|event| (event.0, entries.clone())).collect();
    layer["hooks"] = json!({
        "description": "Commands to run, by event.",
        "type": "object",
        "properties": events,
    });
    widen(&mut layer);
    mark_trust(&mut layer, "");

    let table = |keys: Value| json!({"type": "object", "properties": keys});
    let by_name = |description: &str, mut keys: Value| {
        mark_trust(&mut keys, "");
        for (key, _) in tree::entries(Some(&layer)) {
            if keys.get(key).is_none() {
                keys[key] = json!({"$ref": format!("#/properties/{key}")});
            }
        }
        json!({"type": "object", "description": description, "additionalProperties": table(keys)})
    };
    let profile = json!({
        "extends": text("The profile that this one builds on."),
        "description": text("One line for `clyde profiles`."),
    });
    let profiles = by_name("Named sets of settings.", profile);
    let sessions = by_name("Declared sessions.", keys_of::<Declaration>());
    (layer["profiles"], layer["sessions"]) = (profiles, sessions);
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "clyde settings",
        "type": "object",
        "properties": layer,
    })
}

fn keys_of<T: schemars::JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft2020_12();
    let generator = settings.with(|settings| settings.inline_subschemas = true).into_generator();
    generator.into_root_schema_for::<T>().to_value()["properties"].take()
}

/// Adds the other spellings that are read, such as one word in place of a list.
fn widen(layer: &mut Value) {
    let modes = Mode::ALL.map(Mode::name).into_iter().chain(["hold", "manual", "auto"]);
    layer["permissionMode"]["enum"] = modes.clone().collect();
    layer["permissions"]["properties"]["defaultMode"] = json!({
        "description": "Another way to write `permissionMode`.",
        "enum": modes.chain(["ask", "allow", "deny"]).collect::<Value>(),
    });
    let words = ACCUMULATING.into_iter().filter(|&key| key != "hooks").chain(NAME_LISTS);
    let words = words.chain(SWITCHED_TABLES).chain([super::NO_BYPASS]).map(|key| (key, "string"));
    for (key, kind) in words.chain(SWITCHED_TABLES.map(|key| (key, "boolean"))) {
        if let Some(kinds) =
            tree::get_mut(layer, &format!("{}.type", key.replace('.', ".properties.")))
        {
            let known = kinds.as_array().cloned().unwrap_or_else(|| vec![kinds.clone()]);
            *kinds = known.into_iter().chain([kind.into()]).collect();
        }
    }
    layer["env"]["additionalProperties"] = json!({"type": ["string", "number", "boolean"]});
}

/// `x-needs-trust` says whether a checkout's value always waits for a yes, or only one that loosens.
fn mark_trust(keys: &mut Value, prefix: &str) {
    for (name, schema) in keys.as_object_mut().into_iter().flatten() {
        let key = format!("{prefix}{name}");
        let key = if key == "permissions.defaultMode" { "permissionMode" } else { &key };
        match guard_of(key) {
            None if key == "each" => schema["x-needs-trust"] = "if it is a command".into(),
            None => mark_trust(&mut schema["properties"], &format!("{key}.")),
            Some((PowerGuard::Free, _)) => {}
            Some((PowerGuard::Always | PowerGuard::Each, _)) => {
                schema["x-needs-trust"] = "always".into()
            }
            Some(_) => schema["x-needs-trust"] = "if it loosens".into(),
        }
    }
}
