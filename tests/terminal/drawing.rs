//! Properties of the Markdown renderer and of the editor.

use clyde::internals::frontend::{KeyPress, Line, LineEditor, Markdown, PLAIN};
use crossterm::event::KeyCode;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::seeded;

fn written(lines: &[Line]) -> String {
    let mut out = String::new();
    for line in lines {
        line.write(&mut out, false);
        out.push('\n');
    }
    out
}

fn rendered(text: &str, width: usize) -> Vec<Line> {
    let mut markdown = Markdown::default();
    [markdown.push(text, width), markdown.finish(width)].concat()
}

fn unstyled(markdown: &str, width: usize) -> String {
    let styles = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    styles.replace_all(&written(&rendered(markdown, width)), "").into_owned()
}

fn markdown() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    let parts = select(vec![
        "word ", "日本語", "🦀", "e\u{301}", "\n", "\n\n", "\r\n", "\t", "**", "*", "`", "```\n",
        "```rust\n", "~~~", "# ", "- ", "1. ", "> ", "    ", "| a | b |\n", "|---|--:|\n", "|", "\\",
        "[a](b)", "\"", "'", "/*", "\x1b[2J", "&#27;", "\u{202e}", "---\n", "<b>",
    ]);
    prop::collection::vec(parts, 0..50).prop_map(|parts| parts.concat())
}

fn key() -> impl Strategy<Value = KeyPress> {
    use KeyCode::{Backspace, Delete, End, Home, Left, Right};
    let named = || select(vec![Backspace, Delete, End, Home, Left, Right]);
    prop_oneof![
        select(vec!['a', ' ', '語', '\u{301}', '🦀', '\t', '\x1b']).prop_map(KeyPress::Char),
        select(vec!['a', 'e', 'k', 'u', 'w', 'y', '_']).prop_map(KeyPress::Ctrl),
        named().prop_map(KeyPress::Bare),
        named().prop_map(KeyPress::Strong),
        markdown().prop_map(KeyPress::Paste),
        Just(KeyPress::NewLine),
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn markdown_looks_the_same_however_it_is_split(text in markdown(), width in 1..90usize) {
        let mut streamed = Markdown::default();
        let mut lines: Vec<_> = text.chars().flat_map(|c| streamed.push(&c.to_string(), width)).collect();
        lines.extend(streamed.finish(width));
        prop_assert_eq!(lines, rendered(&text, width));
        prop_assert!(!unstyled(&text, width).contains(|c: char| c.is_control() && c != '\n'));
    }

    #[test]
    fn wrapping_loses_nothing_and_fits(text in markdown(), width in 2..60usize) {
        let line = Line::of(&text, PLAIN);
        let rows = line.wrapped(width);
        prop_assert!(rows.iter().all(|row| row.width() <= width));
        let bare = |lines: &[Line]| written(lines).replace([' ', '\n'], "");
        let whole = line.verbatim(width);
        prop_assert!(whole.iter().all(|row| row.width() <= width));
        prop_assert_eq!(whole.iter().fold(Line::default(), Line::then), line.clone());
        prop_assert_eq!(bare(&rows), bare(&[line]));
    }

    #[test]
    fn the_editors_cursor_is_always_in_view(keys in prop::collection::vec((key(), -1..2isize), 0..12)) {
        let mut editor = LineEditor::default();
        for (key, step) in keys {
            editor.press(&key);
            editor.move_rows(step, 18);
            let frame = editor.view(&Line::of("> ", PLAIN), 20, 4);
            let (row, column) = frame.cursor.unwrap();
            prop_assert!(frame.rows.len() <= 4 && row < frame.rows.len() && column <= 20);
            prop_assert!(frame.rows.iter().all(|row| row.width() <= 20));
        }
    }
}

/// Rendering is linear because little is ever held back, and so rendered again for each frame.
#[test]
fn a_reply_of_any_shape_is_finished_as_it_comes() {
    let shapes = [
        ("", "z"),
        ("", "z words "),
        ("http://", "z"),
        ("**", "z `open "),
        ("", "a z line\n"),
        ("```rust\n", "let z = \"s\";\n"),
        ("```js\n", "z+=1;"),
        ("| a | b |\n|-|-|\n", "| z | cell |\n"),
        ("| a | b |\n|-|-|\n| ", "z "),
    ];
    for (start, unit) in shapes {
        let (mut markdown, mut shown) = (Markdown::default(), 0);
        let count = |lines: &[Line]| written(lines).matches('z').count();
        markdown.push(start, 80);
        for sent in (1..=10).map(|round| round * 1_000) {
            shown += count(&markdown.push(&unit.repeat(1_000), 80));
            assert!((sent - shown) * unit.len() < 5_000, "{start:?} {unit:?} is held back");
            assert_eq!(shown + count(&markdown.clone().finish(80)), sent, "{start:?} {unit:?}");
        }
    }
}

#[test]
fn characters_with_no_width_are_not_held_back_either() {
    let mut markdown = Markdown::default();
    let finished = markdown.push(&"\u{200b}".repeat(50_000), 80);
    let bytes = |lines: &[Line]| written(lines).matches('\u{200b}').count() * 3;
    let held = bytes(&markdown.finish(80));
    assert!(held < 10_000 && held + bytes(&finished) == 150_000, "{held}");
}

#[test]
fn a_long_paragraph_shows_no_seams() {
    let text = "plain **bold words** and `some code` here. ".repeat(60);
    let expected =
        Line::of(text.trim().replace(['*', '`'], ""), PLAIN).hanging(&Line::spaces(2), 70);
    assert_eq!(unstyled(&text, 70), written(&expected));
}

#[test]
fn a_command_breaks_before_a_space_and_a_long_word_after_a_joint() {
    let command = Line::of("rm -rf / tmp/abcdefgh", PLAIN);
    assert_eq!(written(&command.verbatim(10)), "rm -rf /\n tmp/abcde\nfgh\n");
    assert_eq!(written(&Line::of("sandbox.enabled", PLAIN).wrapped(14)), "sandbox.\nenabled\n");
}

#[test]
fn lists_quotes_links_and_narrow_tables_keep_their_meaning() {
    let cases = [
        ("1. one two three four\n   - [x] done", "  1. one two three\n     four\n     ✓ done\n"),
        ("> quoted words that wrap", "  │ quoted words\n  │ that wrap\n"),
        ("[a](b.md) <http://c>", "  a (b.md) http://c\n"),
        (
            "see https://example.com/a/long/one now",
            "  see\n  https://example.com/a/long/one\n  now\n",
        ),
        ("snake_case_name Vec<T>", "  snake_case_name\n  Vec<T>\n"),
        ("a | b\n-|-\n1 | 2\n\n- x | y", "  a   b\n  ──  ──\n  1   2\n\n  • x | y\n"),
        ("| not a table |", "  | not a table |\n"),
        (
            "|first|second|thirdly|\n|-|-|-|\n|1|a\\|b|3|",
            "  first: 1\n  second: a|b\n  thirdly: 3\n\n",
        ),
    ];
    for (markdown, expected) in cases {
        assert_eq!(unstyled(markdown, 20), expected);
    }
}

#[test]
fn a_wide_report_narrows_its_columns_and_breaks_between_words() {
    let report = "ID  STATE  WHAT\n1          one two three four\n\n  five six seven eight nine\n\
                  https://example.com/a/long/address";
    let rows = clyde::internals::frontend::render(report.lines().map(Into::into), 24);
    let written = written(&rows);
    let expected = [
        "  ID  STATE  WHAT",
        "  1          one two",
        "             three four",
        "",
        "    five six seven eight",
        "    nine",
        "  https://example.com/a/long/address",
    ];
    assert_eq!(written.lines().map(str::trim_end).collect::<Vec<_>>(), expected);
}
