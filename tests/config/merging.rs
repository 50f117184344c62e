//! Properties of resolution, over random stacks of layers.

use clyde::internals::spec;
use clyde::internals::spec::{
    Layer, LayerName, Mode, Origin, PowerBaseline, Selection, Settings, TableKind,
};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::support::seeded;

fn normalised(mut values: Value) -> Value {
    let mut warnings = Vec::new();
    spec::normalise(&mut values, TableKind::Plain, &mut warnings).unwrap();
    assert_eq!(warnings, []);
    values
}

fn values() -> impl Strategy<Value = Value> {
    let maybe =
        |choices: Value| select([vec![Value::Null], choices.as_array().unwrap().clone()].concat());
    let rules =
        || proptest::option::of(subsequence(vec!["Bash", "Read(a)", "Edit(b)", "WebFetch"], 0..3));
    (
        maybe(json!(["haiku", "a:1", "b:2"])),
        maybe(json!([null, true])),
        maybe(json!(Mode::ALL)),
        maybe(json!(["off", true, "no-network", {"network": true}])),
        maybe(json!([true, false, "disable"])),
        maybe(json!([{"Stop": "a"}, {"BeforeTool": {"write_file": ["b", "c"]}}])),
        maybe(json!([{"s": {"command": "x"}}, {"s": {"url": "y"}, "t": {"command": "z"}}])),
        (rules(), rules(), rules()),
    )
        .prop_map(|(model, fast, mode, sandbox, no_bypass, hooks, servers, (deny, ask, allow))| {
            normalised(json!({
                "model": model, "fast": fast, "permissionMode": mode, "sandbox": sandbox,
                "hooks": hooks, "mcpServers": servers,
                "permissions": {
                    "deny": deny, "ask": ask, "allow": allow, "disableBypassPermissionsMode": no_bypass,
                },
            }))
        })
}

fn layer(name: LayerName, values: Value) -> Layer {
    Layer { values, origin: Origin::of(name), ..Layer::default() }
}

fn stack() -> impl Strategy<Value = Vec<Layer>> {
    use LayerName::*;
    let names = [User, Project, Local, Env, Profile, Session, Flag];
    prop::collection::vec(values(), names.len()).prop_map(move |all| {
        names.into_iter().zip(all).map(|(name, values)| layer(name, values)).collect()
    })
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn no_layer_removes_anothers_guards(layers in stack()) {
        let resolved = spec::resolve(&layers).unwrap().settings.permissions;
        for layer in &layers {
            let own = spec::resolve(std::slice::from_ref(layer)).unwrap().settings.permissions;
            prop_assert!(own.deny.iter().all(|rule| resolved.deny.contains(rule)));
            prop_assert!(own.ask.iter().all(|rule| resolved.ask.contains(rule)));
            prop_assert!(resolved.disable_bypass_permissions_mode >= own.disable_bypass_permissions_mode);
        }
    }

    #[test]
    fn every_value_is_in_the_layer_that_is_named_as_its_origin(layers in stack()) {
        for row in spec::resolve(&layers).unwrap().explained().rows {
            let Some(layer) = layers.iter().find(|layer| layer.origin == row.origin) else { continue };
            let written = spec::tree::get(&layer.values, &row.key).unwrap();
            let listed = written.as_array().is_some_and(|items| items.contains(&row.value));
            prop_assert!(*written == row.value || listed, "{row:?}");
        }
    }

    #[test]
    fn the_highest_layer_that_sets_a_scalar_wins(layers in stack()) {
        let highest = layers.iter().rfind(|layer| layer.values.get("permissionMode").is_some());
        let resolved = spec::resolve(&layers).unwrap();
        let mode = highest.map_or(json!("default"), |layer| layer.values["permissionMode"].clone());
        prop_assert_eq!(json!(resolved.settings.permission_mode), mode);
        prop_assert_eq!(resolved.origin("permissionMode"), highest.map(|it| it.origin.clone()).unwrap_or_default());
    }

    #[test]
    fn a_stored_layer_means_what_its_parts_did(below in values(), above in values()) {
        let parts = [below, above].map(|values| layer(LayerName::Session, values));
        let stored = layer(LayerName::Session, normalised(spec::flatten(&parts).unwrap()));
        let (apart, together) = (spec::resolve(&parts).unwrap(), spec::resolve(&[stored]).unwrap());
        prop_assert_eq!((apart.settings, apart.hooks), (together.settings, together.hooks));
    }

    #[test]
    fn an_untrusted_layer_loosens_nothing(own in values(), mut checkout in values()) {
        let own = layer(LayerName::User, own);
        let before = spec::resolve(std::slice::from_ref(&own)).unwrap();
        PowerBaseline::new(&before.settings, &|_| None, &|_| false).withhold(&mut checkout, &mut |_| false);
        let after = spec::resolve(&[own, layer(LayerName::Project, checkout)]).unwrap();
        prop_assert_eq!(before.hooks, after.hooks);
        let (before, after): (Settings, Settings) = (before.settings, after.settings);
        prop_assert!(!after.permission_mode.is_looser_than(before.permission_mode));
        prop_assert!(after.sandbox.enabled >= before.sandbox.enabled);
        prop_assert!(after.sandbox.network <= before.sandbox.network);
        prop_assert_eq!(before.permissions.allow, after.permissions.allow);
        prop_assert_eq!(before.mcp_servers, after.mcp_servers);
    }

    #[test]
    fn a_selections_star_is_any_run_of_characters(pattern in "[ab*]{0,5}", name in "[ab]{0,5}") {
        let expected = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
        prop_assert_eq!(Selection(Some(vec![pattern])).keeps(&name), expected.is_match(&name));
    }
}
