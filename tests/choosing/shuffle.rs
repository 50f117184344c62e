use clyde::internals::provider::{Score, Tier};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Reply, World, call, say, seeded};

const OPUS: &str = "claude-opus-5-6";
const SONNET: &str = "claude-sonnet-5-6";
const HAIKU: &str = "claude-haiku-5-5";

/// From the strongest that can be used: opus, sonnet, haiku, and two local models.
fn scored() -> World {
    let world = World::plain();
    let scores = [
        ("openai:has-no-key".into(), true, 12),
        (format!("anthropic:{OPUS}"), true, 11),
        (format!("anthropic:{SONNET}"), true, 10),
        (format!("anthropic:{HAIKU}"), true, 8),
        ("ollama:mid".into(), true, 5),
        ("ollama:tiny".into(), true, 2),
        ("ollama:toolless".into(), false, 0),
    ];
    let entry = |(model, passed, solved): (String, bool, u32)| {
        let local = model.starts_with("ollama");
        (model.clone(), json!({"model": model, "passed": passed, "solved": solved, "local": local}))
    };
    world.write("~/.clyde/evals.json", Value::from_iter(scores.map(entry)).to_string());
    world.write("notes.txt", "hello\n");
    world
}

fn asked(world: &World) -> Vec<String> {
    world.model.requests().iter().map(|request| request.model()).collect()
}

fn read() -> Reply {
    call("Read", json!({"file_path": "notes.txt"}))
}

#[test]
fn each_tier_deals_its_model_and_says_so() {
    let world = scored();
    for (flags, model) in [
        ("high-roller", OPUS),
        ("house", HAIKU),
        ("house --plan", OPUS),
        ("free", "mid"),
        ("small", "tiny"),
    ] {
        let run = world.chat(&format!("-p 'hi there' --model cardShuffle:{flags}"), [say("Hi.")]);
        assert_eq!(run.ok().says(" deals ").says(model).stdout, "Hi.\n");
        assert_eq!(asked(&world), [model]);
    }
    world.run("-p 'hi there' --model cardShuffle:poker").exits(2).says("cardShuffle:house");
    World::plain().run("-p 'hi there' --model cardShuffle:free").exits(2).says("clyde eval");
}

#[test]
fn the_tier_lasts_across_resume_and_cost_goes_to_the_real_model() {
    let world = scored();
    let line = "start game --model cardshuffle:House -p one --output-format json";
    let result = world.chat(line, [say("One.").usage(1_000, 100)]).ok().json();
    let charged: Vec<_> = result["modelUsage"].as_object().unwrap().keys().collect();
    assert!(charged.len() == 1 && charged[0].contains(HAIKU), "{charged:?}");
    world.chat("resume game -p two --plan", [say("Two.")]).ok().says("cardShuffle:house deals");
    assert_eq!(asked(&world), [OPUS]);
    world.run("resume game -p /model").ok().prints("cardShuffle:house");

    world.run("resume game -p '/model sonnet'").ok();
    assert!(!world.chat("resume game -p three", [say("Three.")]).ok().stderr.contains("deals"));
    assert_eq!(asked(&world), [SONNET]);
}

#[test]
fn a_tier_from_the_settings_stays_with_its_session() {
    let world = scored();
    world.write("~/.clyde/settings.toml", "model = 'cardShuffle:small'");
    world.chat("start game -p one", [say("One.")]).ok();
    world.write("~/.clyde/settings.toml", "model = 'opus'");
    world.chat("resume game -p two", [say("Two.")]).ok().says("cardShuffle:small deals");
}

#[test]
fn an_error_passes_the_turn_on_a_bounded_number_of_times() {
    let world = scored();
    let broken = || Reply::http_error(400, "not today");
    let replies = [broken(), say("Saved."), say("Next.")];
    world.converse("--model cardShuffle:house", &["turn one", "turn two"], replies).ok();
    assert_eq!(asked(&world), [HAIKU, SONNET, HAIKU]);

    let line = "-p 'hi there' --model cardShuffle:high-roller";
    world.chat(line, vec![broken(); 5]).exits(1).says("takes over this turn");
    assert_eq!(asked(&world), [OPUS, SONNET, HAIKU, "mid"]);

    world.write("~/.clyde/settings.toml", "fallbackModels = ['opus']");
    world.chat("-p 'hi there' --model cardShuffle:free", vec![broken(); 3]).exits(1);
    assert_eq!(asked(&world), ["mid", "tiny"]);
}

#[test]
fn being_stuck_or_out_of_rounds_passes_the_turn_on() {
    let world = scored();
    world.model.respond_with(|request| if request.model() == OPUS { read() } else { say("Done.") });
    let line = "-p 'hi there' --model cardShuffle:high-roller";
    world.run(line).ok().says("is stuck").prints("Done.");
    assert!(world.model.last_request().text().contains("Another model"));

    let replies = [read(), read(), read(), say("Done.")];
    world.chat(&format!("{line} --max-turns 2"), replies).ok().says("is out of rounds");
    assert_eq!(asked(&world), [OPUS, OPUS, SONNET, SONNET]);
}

#[test]
fn limits_of_cost_and_time_stop_the_run() {
    let world = scored();
    let line = "-p 'hi there' --model cardShuffle:high-roller";
    world.write("~/.clyde/settings.toml", "maxCost = 0.01\nmaxTurns = 1");
    world.chat(line, [read().usage(100_000, 10), say("Too late.")]).exits(1).says("maxCost");
    assert_eq!(asked(&world), [OPUS]);
    world.write("~/.clyde/settings.toml", "timeLimit = 1");
    let run = world.chat(line, [say("Slow").held(), say("Too late.")]).exits(1).says("timeLimit");
    assert!(!run.stderr.contains("takes over"));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_deck_holds_each_passing_model_once_and_starts_where_its_tier_says(
        models in prop::collection::vec((any::<bool>(), 0..13usize, any::<bool>()), 0..9),
    ) {
        let score = |(number, &(passed, solved, local)): (usize, &(bool, usize, bool))| {
            Score { model: number.to_string(), passed, solved, local, ..Score::default() }
        };
        let scores: Vec<_> = models.iter().enumerate().map(score).collect();
        for tier in Tier::ALL {
            let eligible = scores.iter().filter(|it| it.passed && (it.local || tier != Tier::Free));
            let (names, mut solved): (Vec<_>, Vec<_>) = eligible.map(|it| (it.model.clone(), it.solved)).unzip();
            solved.sort();
            let mut ranked = tier.ranked(scores.clone(), false);
            let first = ranked.first().map(|name| &models[name.parse::<usize>().unwrap()].1);
            let expected = match tier {
                Tier::HighRoller | Tier::Free => solved.last(),
                Tier::House => solved.get(solved.len() / 2),
                Tier::Small => solved.first(),
            };
            prop_assert_eq!(first, expected);
            ranked.sort();
            prop_assert_eq!(ranked, names);
        }
    }
}
