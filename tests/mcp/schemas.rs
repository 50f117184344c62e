//! Schemas that a provider would reject.

use clyde::internals::extensions::portable;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::fake::Fake;
use super::{list, world_with};
use crate::support::{say, seeded};

#[test]
fn a_schema_that_providers_reject_is_rewritten_and_keeps_its_meaning() {
    let schema = json!({
        "$defs": {"node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}},
        "allOf": [{"properties": {"id": {"type": "string", "nullable": true}}, "required": ["id", "$top"]}],
        "oneOf": [
            {"properties": {"tags": {"type": "array", "required": true}}, "required": ["tags"]},
            {"properties": {"tree": {"$ref": "#/$defs/node"}, "$top": {"type": "int", "x-own": 1}}},
        ],
    });
    let fake = Fake::with_tools(json!([{"name": "odd", "inputSchema": schema}]));
    let world = world_with(json!({"s": fake.entry()}));
    list(&world);
    world.chat("-p go", [say("1")]).ok();
    let request = world.model.last_request();
    let sent = request.tools().into_iter().find(|(name, ..)| name == "mcp__s__odd").unwrap().2;
    let expected = json!({
        "type": "object",
        "description": r#"Also takes: {"$top":{}}"#,
        "properties": {
            "id": {"type": ["string", "null"]},
            "tags": {"type": "array", "items": {}},
            "tree": {"type": "object", "properties": {"next": {}}},
        },
        "required": ["id"],
    });
    assert_eq!(*sent, expected);
}

#[test]
fn references_cannot_multiply_a_schema() {
    let level = |depth: u32| {
        let next = json!({"$ref": format!("#/$defs/{}", depth + 1)});
        let properties: Value = (0..40).map(|name| (name.to_string(), next.clone())).collect();
        (depth.to_string(), json!({"properties": properties}))
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": (0..30).map(level).collect::<Value>()});
    assert!(portable(&schema).to_string().len() < 100_000);

    let properties: Value =
        (0..900).map(|name| (name.to_string(), json!({"$ref": "#/long"}))).collect();
    let schema = json!({"properties": properties, "long": {"description": "x".repeat(100_000)}});
    assert!(portable(&schema).to_string().len() < 300_000);
}

#[test]
fn a_tool_with_many_actions_gets_a_flat_schema_and_its_session_resumes() {
    let actions: Vec<_> = (0..80).map(|number| json!({"const": number})).collect();
    let branch = |action| json!({"properties": {"action": action, "id": {"type": "string"}}});
    let schema = json!({"oneOf": actions.iter().map(branch).collect::<Value>()});
    let fake = Fake::with_tools(json!([{"name": "many", "inputSchema": schema}]));
    let world = world_with(json!({"s": fake.entry()}));
    list(&world);
    world.chat("start demo -p go", [say("1")]).ok();
    world.chat("resume demo -p again", [say("2")]).ok();
    let request = world.model.last_request();
    let sent = request.tools().into_iter().find(|(name, ..)| name == "mcp__s__many").unwrap().2;
    assert_eq!(sent["properties"], json!({"action": {"anyOf": actions}, "id": {"type": "string"}}));
}

fn schemas() -> impl Strategy<Value = Value> {
    let words = ["object", "array", "any", "#", "#/properties/a", "a"];
    let leaf = prop_oneof![
        prop::sample::select(words.to_vec()).prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        Just(Value::Null),
    ];
    let keys = [
        "type",
        "properties",
        "items",
        "oneOf",
        "allOf",
        "required",
        "$ref",
        "nullable",
        "a",
        "a b",
    ];
    leaf.prop_recursive(5, 60, 5, move |inner| {
        let pair = (prop::sample::select(keys.to_vec()), inner.clone());
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            prop::collection::vec(pair, 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn assert_valid(schema: &Value) {
    let keywords = schema.as_object().expect("a schema is an object");
    assert!(!keywords.contains_key("$ref") && !keywords.contains_key("nullable"));
    assert!(schema["type"] != "any" && (schema["type"] != "array" || schema["items"].is_object()));
    assert!(schema["required"].is_null() || schema["required"].is_array());
    let properties =
        keywords.get("properties").into_iter().flat_map(|it| it.as_object().unwrap().values());
    let branches = ["anyOf", "allOf"].into_iter().filter_map(|key| keywords.get(key));
    let branches = branches.flat_map(|it| it.as_array().unwrap());
    properties.chain(branches).chain(keywords.get("items")).for_each(assert_valid);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_json_becomes_a_valid_schema(schema in schemas()) {
        let rewritten = portable(&schema);
        prop_assert!(rewritten["type"] == "object" && rewritten["properties"].get("a b").is_none());
        prop_assert!(rewritten.get("anyOf").or(rewritten.get("allOf")).is_none());
        assert_valid(&rewritten);
    }
}
