//! Turns LiteLLM's table of models into rows of the catalogue.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::names::{PlainName, without_date};
use super::{BEDROCK, CLOSED, RETIRED};
use crate::spec::tree::items;

/// Each provider's name in LiteLLM's table and in clyde. The makers of models come first.
const PROVIDERS: [(&str, &str); 14] = [
    ("anthropic", "anthropic"),
    ("openai", "openai"),
    ("gemini", "google"),
    ("deepseek", "deepseek"),
    ("xai", "xai"),
    ("zai", "zai"),
    ("moonshot", "moonshot"),
    ("minimax", "minimax"),
    ("mistral", "mistral"),
    ("groq", "groq"),
    ("cerebras", "cerebras"),
    ("together_ai", "together"),
    ("fireworks_ai", "fireworks"),
    ("bedrock_converse", BEDROCK),
];
const NOT_FOR_CODING: [&str; 12] = [
    "ft:",
    "audio",
    "realtime",
    "search",
    "robotics",
    "computer-use",
    "voxtral",
    "-exp",
    "guard",
    "healthcare",
    "learnlm",
    "-live",
];

/// One line for each model that calls tools and has a price. Of those that are retired on `today`,
/// only the closed ones are kept, which clouds and gateways may still serve.
pub fn rows(table: &Map<String, Value>, today: &str) -> Vec<String> {
    let mut rows = BTreeMap::new();
    for (key, model) in table {
        let place = PROVIDERS.iter().position(|known| model["litellm_provider"] == known.0);
        let Some(place) = place else { continue };
        let (theirs, ours) = PROVIDERS[place];
        let id = key.strip_prefix(&format!("{theirs}/")).unwrap_or(key);
        let undated = without_date(key);
        let is_retired =
            ours != BEDROCK && model["deprecation_date"].as_str().is_some_and(|end| end <= today);
        // A deployment that is still called `gpt-4` has long been another model.
        let has_room = model["max_input_tokens"].as_f64().is_some_and(|window| window >= 100_000.0);
        // Bedrock's rows are for the ids that cannot be told from a model's name.
        let has_odd_id = (id.starts_with("anthropic.claude-") && id.contains("-v"))
            || (id.starts_with("openai.gpt-oss-") && id.contains(':'));
        let is_wanted = (model["mode"] == "chat" || model["mode"] == "responses")
            && model["supports_function_calling"] == true
            && (!is_retired || (CLOSED.contains(&ours) && has_room))
            && (ours != BEDROCK || has_odd_id)
            && (undated == key || !table.contains_key(undated))
            && (ours != "fireworks" || id.starts_with("accounts/"))
            && id.bytes().all(|byte| byte.is_ascii_graphic())
            && !NOT_FOR_CODING.iter().any(|word| id.contains(word));
        if is_wanted && let Some(cells) = cells(ours, id, model) {
            let owner = if is_retired { RETIRED } else { ours };
            rows.insert((ours == BEDROCK, is_retired, place, id), format!("{owner}:{id} {cells}"));
        }
    }
    rows.into_values().collect()
}

fn cells(provider: &str, id: &str, model: &Value) -> Option<String> {
    let number = |field: &str| model[field].as_f64().filter(|number| *number >= 0.0);
    let price = |field: &str| number(field).map(|each| (each * 1e12).round() / 1e6);
    let cell = |number: Option<f64>| number.map_or("-".into(), |number| number.to_string());
    let (input, output) = (price("input_cost_per_token")?, price("output_cost_per_token")?);
    let long = model.as_object()?.keys().find_map(|field| {
        let size = field.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens")?;
        let times = |dearer: f64, usual: f64| (dearer / usual * 1e3).round() / 1e3;
        let dearer_output = price(&field.replacen("input", "output", 1)).unwrap_or(output);
        let (input, output) = (times(price(field)?, input), times(dearer_output, output));
        Some(format!("{}000,{input},{output}", size.parse::<u32>().ok()?))
    });
    let cells = [
        number("max_input_tokens")?.round().to_string(),
        cell(number("max_output_tokens").map(f64::round)),
        input.to_string(),
        output.to_string(),
        cell(price("cache_read_input_token_cost")),
        cell(price("cache_creation_input_token_cost").filter(|price| *price > 0.0)),
        long.unwrap_or("-".into()),
        if model["supports_vision"] == true { "yes" } else { "no" }.into(),
        efforts(provider, id, model),
    ];
    Some(cells.join(" "))
}

fn efforts(provider: &str, id: &str, model: &Value) -> String {
    let has = |ability: &str| model[ability] == true;
    let listed = items(&model["reasoning_effort_levels"]);
    let levels =
        [("none", 'o'), ("low", 'l'), ("medium", 'm'), ("high", 'h'), ("xhigh", 'x'), ("max", 'M')];
    let name = PlainName::of(id);
    let is_claude = name.family() == "claude";
    let has_level = |word: &str| match word {
        _ if !listed.is_empty() => listed.iter().any(|level| level == word),
        "none" if is_claude => {
            !has("thinking_always_on") && !has("supports_between_tools_thinking")
        }
        "low" | "medium" | "high" => model[format!("supports_{word}_reasoning_effort")] != false,
        _ => has(&format!("supports_{word}_reasoning_effort")),
    };
    let letters: String =
        levels.iter().filter(|level| has_level(level.0)).map(|level| level.1).collect();
    let states_levels = is_claude || matches!(provider, "openai" | "google") || !listed.is_empty();
    if model["supports_reasoning"].is_null() && name.is_at_least("claude", 5) {
        "yes".into()
    } else if !has("supports_reasoning") {
        "no".into()
    } else if (is_claude && !has("supports_adaptive_thinking")) || id.starts_with("gemini-2") {
        "budget".into()
    } else if states_levels && !letters.is_empty() {
        letters
    } else {
        "yes".into()
    }
}
