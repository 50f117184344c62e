//! A placeholder is never written over the value that it stands for.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{PLACEHOLDER, TOKEN};
use crate::support::{World, call, say};
use crate::tools::holds;

/// The model reads `config.py`, and then makes this call with `@` standing for what it saw there.
fn after_reading(tool: &'static str, input: Value) -> (World, String) {
    let world = World::plain();
    world.write("config.py", format!("KEY = '{TOKEN}'\nDEBUG = 0\n"));
    let round = AtomicUsize::new(0);
    world.model.respond_with(move |request| match round.fetch_add(1, Ordering::Relaxed) {
        0 => call("Read", json!({"file_path": "config.py"})),
        1 => {
            let seen = request.last_result();
            let seen = seen.split('\'').nth(1).filter(|it| it.starts_with(PLACEHOLDER)).unwrap();
            call(tool, serde_json::from_str(&input.to_string().replace('@', seen)).unwrap())
        }
        _ => say("done"),
    });
    world.run("incognito --yolo -p go").ok();
    let result = world.model.last_request().last_result();
    (world, result)
}

#[test]
fn writing_the_file_back_keeps_its_secret() {
    let input = json!({"file_path": "config.py", "content": "KEY = '@'\nDEBUG = 1\n"});
    let (world, _) = after_reading("Write", input);
    assert_eq!(world.read("config.py"), format!("KEY = '{TOKEN}'\nDEBUG = 1\n"));
}

#[test]
fn an_edit_can_quote_a_secret_to_take_it_out() {
    let input = json!({"file_path": "config.py", "old_string": "'@'", "new_string": "env('KEY')"});
    assert_eq!(after_reading("Edit", input).0.read("config.py"), "KEY = env('KEY')\nDEBUG = 0\n");
}

#[test]
fn nothing_else_writes_a_placeholder_or_moves_the_secret() {
    let write = |file, content| ("Write", json!({"file_path": file, "content": content}));
    for ((tool, input), told) in [
        (write("config.py", "KEY = 'REDACTED'\n"), "a secret that this would drop"),
        (write("config.py", "KEY = '[clyde-redacted:key]'\n"), "stands for no secret"),
        (write("copy.py", "KEY = '@'\n"), "stands for no secret"),
        (("Bash", json!({"command": "cat > config.py <<'END'\nKEY = '@'\nEND"})), "nothing ran"),
    ] {
        let (world, result) = after_reading(tool, input);
        holds(&result, told);
        assert_eq!(world.read("config.py"), format!("KEY = '{TOKEN}'\nDEBUG = 0\n"));
        assert!(!world.path("copy.py").exists());
    }
}
