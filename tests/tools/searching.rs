use serde_json::{Value, json};

use super::{holds, lacks, results, results_of};
use crate::support::World;

fn tree() -> World {
    let world = World::new();
    world.write(".gitignore", "build/\n*.gen.rs\n");
    world.write("src/a.rs", "one\nNeedle here\nthree\nfour\nfive\nneedle there\n");
    world.write("src/deep/b.py", "needle\r\nend\r\n");
    world.write(".github/ci.yml", "needle\n");
    world.write("build/out.rs", "needle\n");
    world.write("src/x.gen.rs", "needle\n");
    world.write("blob.bin", "needle\0");
    world.write(".git/needle", "needle\n");
    world.sh("mkfifo pipe; ln -s . loop");
    world
}

fn grep(input: Value) -> (&'static str, Value) {
    ("Grep", input)
}

fn glob(pattern: &str) -> (&'static str, Value) {
    ("Glob", json!({"pattern": pattern}))
}

#[test]
fn glob_lists_in_order_and_skips_what_git_ignores_unless_named() {
    let world = tree();
    let absolute = format!("{}/src/*.rs", world.project.display());
    let patterns = ["**/*.{rs,py,yml}", "./src/*", "build/*", &absolute, "*.rs", "[", "scr/*"];
    let [all, one_level, named, absolute, none, broken, missing] =
        results(&world, patterns.map(glob));
    assert_eq!(all, ".github/ci.yml\nsrc/a.rs\nsrc/deep/b.py");
    assert_eq!([one_level, named, absolute], ["src/a.rs", "build/out.rs", "src/a.rs"]);
    holds(&none, "`**/`");
    holds(&broken, "unclosed");
    holds(&missing, "does not exist");
}

const SKIPPED: &str =
    "[Skipped for their NUL bytes, though they match; give one as path: blob.bin]";

#[test]
fn grep_has_three_output_modes() {
    let [files, content, count, bare] = results(
        &tree(),
        [
            grep(json!({"pattern": "needle$"})),
            grep(
                json!({"pattern": "needle", "-i": true, "path": "src/a.rs", "output_mode": "content", "-B": 1}),
            ),
            grep(json!({"pattern": "needle", "-i": true, "path": "src", "output_mode": "count"})),
            grep(json!({"pattern": "needle", "type": "py", "output_mode": "content", "-n": false})),
        ],
    );
    assert_eq!(files, format!(".github/ci.yml\nsrc/deep/b.py\n{SKIPPED}"));
    assert_eq!(content, "1-one\n2:Needle here\n--\n5-five\n6:needle there");
    assert_eq!(count, "src/a.rs:2\nsrc/deep/b.py:1");
    assert_eq!(bare, "src/deep/b.py:needle");
}

#[test]
fn grep_filters_by_glob_and_matches_across_lines_on_request() {
    let [rust, below, excluded, across, refused] = results(
        &tree(),
        [
            grep(json!({"pattern": "needle", "glob": "*.rs"})),
            grep(json!({"pattern": "needle", "path": "src", "glob": "src/deep/*"})),
            grep(json!({"pattern": "needle", "glob": "!deep !*.yml"})),
            grep(json!({"pattern": "three.four", "multiline": true, "output_mode": "content"})),
            grep(json!({"pattern": "call("})),
        ],
    );
    assert_eq!(
        [rust, below, excluded],
        ["src/a.rs", "src/deep/b.py", &format!("src/a.rs\n{SKIPPED}")]
    );
    assert_eq!(across, "src/a.rs:\n3:three\n4:four");
    holds(&refused, "backslash");
}

#[test]
fn pages_of_results_follow_one_order() {
    let world = World::new();
    for file in 0..300 {
        world.write(&format!("d{}/f{file:03}", file / 50), "hit\nhit\n");
    }
    world.write("wide", format!("{}marker{}", "a".repeat(90_000), "b".repeat(90_000)));
    let [page, names, wide] = results(
        &world,
        [
            grep(
                json!({"pattern": "hit", "output_mode": "content", "offset": 99, "head_limit": 2}),
            ),
            glob("*/f*"),
            grep(json!({"pattern": "marker", "output_mode": "content"})),
        ],
    );
    assert_eq!(
        page,
        "d0/f049:2:hit\nd1/f050:1:hit\n[499 more of 600. Narrow the search, or use offset 101.]"
    );
    holds(&names, "f248,f249}\n[50 more of 300.");
    assert!(wide.contains("amarkerb") && wide.len() < 600, "{wide}");
}

#[test]
fn a_broad_search_gives_its_start_and_says_where_the_rest_is() {
    let world = World::new();
    for (file, lines) in [("a", 100), ("b", 30), ("c", 70)] {
        world.write(file, format!("hit {}\n", "x".repeat(60)).repeat(lines));
    }
    let search = |field: &str, value: Value| {
        grep(json!({"pattern": "hit", "output_mode": "content", field: value}))
    };
    let [broad, asked, narrow] = results(
        &world,
        [search("-n", true.into()), search("head_limit", 200.into()), search("path", "a".into())],
    );
    let shown = broad.matches("hit").count();
    assert!(broad.len() < 4_500 && shown > 50, "{broad}");
    holds(&broad, &format!("Most are in c (70), a ({}), b (30).", 100 - shown));
    holds(&broad, &format!("offset {shown}."));
    assert_eq!([asked, narrow].map(|it| it.matches("hit").count()), [200, 100]);
}

#[test]
fn searches_leave_out_secrets_and_denied_files_without_asking() {
    let world = World::new();
    world.write("~/.clyde/settings.json", r#"{"permissions": {"deny": ["Read(vault/**)"]}}"#);
    world.write(".env", "TOKEN=hunter2\n");
    world.write("vault/plan.txt", "TOKEN=hunter3\n");
    world.write("app.txt", "TOKEN=public\n");
    world.write("~/outside.txt", "TOKEN=hunter4\n");
    world.sh("ln -s .env alias.txt; ln -s vault door");
    let found = |path| grep(json!({"pattern": "TOKEN", "output_mode": "content", "path": path}));
    let calls = [
        found("."),
        glob("**/*.txt"),
        found(".env"),
        found("alias.txt"),
        found("door"),
        glob("../home/*"),
    ];
    let [content, names, secret, alias, _, outside] = results_of(&world, "incognito", calls);
    holds(&content, "app.txt:1:TOKEN=public\n[Left out: 2 files");
    holds(&names, "app.txt\n[Left out: 2 files");
    [secret, alias, outside].iter().for_each(|result| holds(result, "Denied"));
    lacks(&world.model.last_request().results().concat(), "hunter");
}

#[test]
fn an_offset_past_the_limit_is_refused() {
    let search = |offset: u32| ("Grep", json!({"pattern": "Demo", "offset": offset}));
    let [within, past] = results(&World::new(), [search(100_000), search(100_001)]);
    holds(&within, "all before this offset");
    holds(&past, "at most 100000");
}

#[test]
fn a_glob_is_refused_past_the_limit_and_answered_below_it() {
    let nested = |depth| format!("{}a{}", "{".repeat(depth), "}".repeat(depth));
    let filtered = |depth| grep(json!({"pattern": "Demo", "glob": nested(depth)}));
    let calls = [glob(&nested(50_000)), filtered(50_000), glob(&nested(2_047)), filtered(2_047)];
    for (index, result) in results(&World::new(), calls).iter().enumerate() {
        assert_eq!(result.contains("at most 4096 bytes"), index < 2, "{result}");
    }
}

#[test]
fn a_long_line_is_cut_between_characters() {
    let world = World::new();
    world.write("wide", format!("{0}mark{0}", "語".repeat(300)));
    let [line] = results(&world, [grep(json!({"pattern": "mark", "output_mode": "content"}))]);
    assert_eq!(line, format!("wide:1:…{}mark{}…", "語".repeat(42), "語".repeat(123)));
}

#[test]
fn a_named_folder_is_searched_even_if_it_ignores_all_of_itself() {
    let world = World::new();
    world.write(".venv/.gitignore", "*\n");
    world.write(".venv/lib/six.py", "needle\n");
    let search = |path| grep(json!({"pattern": "needle", "path": path, "type": "py"}));
    let [named, listed, unnamed] =
        results(&world, [search(".venv/lib"), glob(".venv/**/*.py"), search(".")]);
    assert_eq!([named, listed], [".venv/lib/six.py"; 2]);
    assert_eq!(unnamed, "No matches.");
}
