//! The manual's pictures: real runs against the scripted model. `make picture` saves them.

use std::fmt::Write;

use serde_json::json;
use vt100::{Cell, Color, Screen};

use super::IDLE;
use crate::support::terminal::{ENTER, Terminal};
use crate::support::{CLYDE, Reply, World, call, say};

const COLUMNS: u16 = 88;
const CELL: (f32, f32) = (8.4, 19.0);
const MARGIN: f32 = 20.0;
const BACKGROUND: &str = "#15181e";
const FOREGROUND: &str = "#d8dce4";
const PALETTE: [&str; 7] =
    [BACKGROUND, "#f07178", "#8fd18a", "#e6c07b", "#73a9f0", "#c792ea", "#63c7d6"];

const CODE: &str = "def delay(attempt, cap=30):\n    \"\"\"Seconds to wait before a retry.\"\"\"\n    \
                    return max(cap, 2 ** attempt)\n";
const CHECK: &str = "grep -n 'return' retry.py";
const ANSWER: &str = "The cap was acting as a floor, so **every** retry waited at least 30 s.\n\n\
                      | Attempt | Before | Now |\n|---|--:|--:|\n| 1 | 30 s | 2 s |\n\
                      | 8 | 256 s | 30 s |\n\n`delay` now grows until it reaches `cap`.";

#[test]
fn a_whole_turn_fits_in_the_readmes_picture() {
    let mut world = World::plain();
    world.project = world.path("~/shop");
    world.write("retry.py", CODE);
    let edit = json!({"file_path": "retry.py", "old_string": "max(", "new_string": "min("});
    world.model.script([
        call("Read", json!({"file_path": "retry.py"})),
        call("Edit", edit),
        call("Bash", json!({"command": CHECK})),
        say(ANSWER),
    ]);
    let command = world.terminal_command(CLYDE, "start retry-bug --accept-edits");
    let mut terminal = Terminal::start(command, COLUMNS, 40);
    terminal.wait_for(IDLE).press("Why does the first retry take so long? Mend it.").press(ENTER);
    terminal.wait_for("reaches cap").wait_for(IDLE);
    let picture = svg(&terminal.screen());
    for shown in ["retry-bug", "(cap, 2 ** attempt)", "Attempt", "acceptEdits"] {
        assert!(
            picture.replace('\u{a0}', " ").contains(shown),
            "no {shown} in:\n{}",
            terminal.text()
        );
    }
    save("session.svg", &picture);
}

#[test]
fn five_sessions_fit_in_the_picture_of_the_board() {
    let mut world = World::plain();
    world.project = world.path("~/shop");
    world.write("retry.py", CODE);
    world.sh("git init -qb main && git add . && git commit -qm init");
    let bash = |command| call("Bash", json!({"command": command})).usage(9_000, 300);
    let notes =
        json!({"file_path": "RETRY.md", "content": "# Retries\n\n`cap` is the longest wait.\n"});
    let written =
        vec![call("Write", notes), say("I have described `cap` in RETRY.md.").usage(14_000, 900)];
    for (line, replies, state) in [
        ("start docs --accept-edits", written, "done"),
        ("fork docs oauth --worktree", vec![say("Starting with the callback.").held()], "working"),
        ("start flaky", vec![bash("tail -f retry.py")], "working"),
        ("start login", vec![Reply::http_error(402, "Your credit balance is too low")], "failed"),
        ("start upgrade --worktree", vec![bash("pip install --upgrade httpx")], "asking"),
    ] {
        let name = line.split(' ').nth(1 + usize::from(line.starts_with("fork"))).unwrap();
        let count = replies.len();
        world.chat(&format!("{line} --bg go"), replies).ok();
        crate::support::wait_until("the script's end", || world.model.request_count() == count);
        world.wait_for_state(name, state);
    }
    let mut board = Terminal::start(world.terminal_command(CLYDE, "board"), COLUMNS, 20);
    board.wait_for("1 asking  1 failed  1 done  2 working").wait_for("+3 -0").wait_for("q quit");
    save("board.svg", &svg(&board.screen()));
}

fn save(name: &str, picture: &str) {
    if let Some(folder) = std::env::var_os("SAVE_PICTURES_IN") {
        std::fs::write(std::path::Path::new(&folder).join(name), picture).unwrap();
    }
}

fn svg(screen: &Screen) -> String {
    let rows = screen.contents().trim_end().lines().count() as u16;
    let width = f32::from(COLUMNS) * CELL.0 + 2.0 * MARGIN;
    let height = f32::from(rows) * CELL.1 + 1.5 * MARGIN;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width:.0}' height='{height:.0}' \
         viewBox='0 0 {width:.0} {height:.0}' font-size='14' \
         font-family='ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace'>\n\
         <title>A real run of clyde against a scripted model</title>\n\
         <rect width='100%' height='100%' rx='10' fill='{BACKGROUND}'/>\n"
    );
    for row in 0..rows {
        let cells: Vec<_> = (0..COLUMNS).filter_map(|column| screen.cell(row, column)).collect();
        let mut x = MARGIN;
        for run in cells.chunk_by(|a, b| look(a) == look(b)) {
            let text: String = run.iter().map(|cell| cell.contents()).collect();
            let text = text.trim_end();
            if !text.is_empty() {
                let (y, length) = (MARGIN + f32::from(row) * CELL.1, text.chars().count() as f32);
                let (look, text) = (look(run[0]), text.replace('&', "&amp;").replace('<', "&lt;"));
                // Browsers collapse ordinary spaces.
                let text = text.replace(' ', "\u{a0}");
                let place = format!("x='{x:.1}' y='{y}' textLength='{:.1}'", length * CELL.0);
                if run[0].inverse() {
                    let (top, fill) = (y - 14.0, colour(run[0]));
                    let size = format!("width='{:.1}' height='{}'", length * CELL.0, CELL.1);
                    writeln!(svg, "<rect x='{x:.1}' y='{top}' {size} fill='{fill}'/>").unwrap();
                }
                writeln!(svg, "<text {place}{look}>{text}</text>").unwrap();
            }
            x += run.len() as f32 * CELL.0;
        }
    }
    svg + "</svg>\n"
}

fn colour(cell: &Cell) -> &'static str {
    match cell.fgcolor() {
        Color::Idx(index) => PALETTE[usize::from(index)],
        _ => FOREGROUND,
    }
}

fn look(cell: &Cell) -> String {
    let colour = if cell.inverse() { BACKGROUND } else { colour(cell) };
    let attributes = [
        (cell.bold(), " font-weight='bold'"),
        (cell.dim(), " opacity='.55'"),
        (cell.italic(), " font-style='italic'"),
    ];
    let set = attributes.into_iter().filter(|(is_set, _)| *is_set).map(|(_, attribute)| attribute);
    format!(" fill='{colour}'{}", set.collect::<String>())
}
