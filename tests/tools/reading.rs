use serde_json::{Value, json};

use super::{holds, lacks, results};
use crate::support::World;

fn read(path: &str) -> (&'static str, Value) {
    ("Read", json!({"file_path": path}))
}

#[test]
fn lines_are_numbered_and_a_range_says_how_to_go_on() {
    let world = World::new();
    world.write("a.txt", "one\ntwo\nthree\n");
    let [whole, range, quoted, past] = results(
        &world,
        [
            read("a.txt"),
            ("Read", json!({"file_path": world.path("a.txt"), "offset": 2, "limit": 1})),
            ("Read", json!({"file_path": "a.txt", "offset": "3", "limit": null})),
            ("Read", json!({"file_path": "a.txt", "offset": 4})),
        ],
    );
    assert_eq!(whole.trim_end(), "1\tone\n2\ttwo\n3\tthree");
    assert_eq!(range, "2\ttwo\n[Lines 2-2 of 3. Continue with offset 3.]");
    assert_eq!(quoted.trim_end(), "3\tthree");
    holds(&past, "has 3 lines");
}

#[test]
fn files_as_windows_saves_them_read_like_clean_ones() {
    let world = World::new();
    world.write("clean", "é\nb\n");
    world.write("marked", "\u{feff}é\r\nb\r\n");
    world.write(
        "wide",
        "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    let [clean, marked, wide] = results(&world, ["clean", "marked", "wide"].map(read));
    assert_eq!([&marked, &wide], [&clean; 2]);
}

#[test]
fn a_long_file_comes_in_pages_with_nothing_cut_from_the_middle() {
    let world = World::new();
    world.write("long.txt", (1..=1_500).map(|n| format!("{n:0100}\n")).collect::<String>());
    let [page] = results(&world, [read("long.txt")]);
    let (lines, note) = page.rsplit_once('\n').unwrap();
    let count = lines.lines().count();
    let texts = lines.lines().map(|line| line.rsplit(':').next().unwrap());
    assert!(texts.zip(1..).all(|(text, n)| text == format!("{n:0100}")));
    assert_eq!(note, format!("[Lines 1-{count} of 1500. Continue with offset {}.]", count + 1));
}

#[test]
fn a_long_line_is_cut_between_characters_and_can_be_read_alone() {
    let world = World::new();
    world.write("min.js", format!("{}END\nnext\n", "€".repeat(3_000)));
    let alone = ("Read", json!({"file_path": "min.js", "limit": 1}));
    let [cut, alone] = results(&world, [read("min.js"), alone]);
    holds(&cut, "€… [7005 more bytes on this line; limit 1 shows more]\n2\tnext");
    holds(&alone, "€END\n");
}

#[test]
fn a_huge_file_is_read_in_part_and_refused_for_editing() {
    let world = World::new();
    world.sh("seq 5000 > huge.log && truncate -s 2G huge.log");
    let [start, edit] = results(
        &world,
        [
            ("Read", json!({"file_path": "huge.log", "offset": 4_000, "limit": 2})),
            ("Edit", json!({"file_path": "huge.log", "old_string": "4000", "new_string": "x"})),
        ],
    );
    assert_eq!(start, "4000\t4000\n4001\t4001\n[Lines 4000-4001. Continue with offset 4002.]");
    holds(&edit, "limit of 64");
}

#[test]
fn what_is_not_text_gets_a_clear_answer() {
    let world = World::new();
    world.sh(
        "mkdir -p src/util; mkfifo pipe; touch empty src/util/parser.rs; printf 'a\\0b' > blob",
    );
    let paths = ["src", "pipe", "empty", "blob", "src/util/parsr.rs", "src/utils/parser.rs", "zzz"];
    let [folder, pipe, empty, blob, name, parent, missing] = results(&world, paths.map(read));
    holds(&folder, "is a folder");
    holds(&pipe, "not a regular file");
    holds(&empty, "is empty");
    holds(&blob, "binary file of 3 B");
    holds(&name, "Did you mean src/util/parser.rs?");
    holds(&parent, "Did you mean src/util/parser.rs?");
    lacks(&missing, "Did you mean");
}

#[test]
fn an_image_reaches_the_model_and_a_broken_one_does_not() {
    let world = World::new();
    image::RgbImage::new(4, 4)
        .save_with_format(world.path("shot.PNG"), image::ImageFormat::Png)
        .unwrap();
    world.write("broken.png", &std::fs::read(world.path("shot.PNG")).unwrap()[..30]);
    let [_, broken] = results(&world, ["shot.PNG", "broken.png"].map(read));
    holds(&broken, "cannot show the image");
    assert_eq!(world.model.last_request().body.to_string().matches("image/png").count(), 1);
}

#[test]
fn definitions_stay_within_their_share_of_the_request() {
    let size = |tool: &std::sync::Arc<dyn clyde::internals::tools::Tool>| {
        serde_json::to_string(&tool.definition()).unwrap().len()
    };
    let tools = clyde::internals::tools::tools();
    let minimal = tools.iter().filter(|tool| ["Read", "Edit", "Write"].contains(&tool.name()));
    assert!(minimal.map(size).sum::<usize>() <= 1_450);
    assert!(tools.iter().filter(|tool| !tool.is_deferred()).map(size).sum::<usize>() <= 4_800);
}
