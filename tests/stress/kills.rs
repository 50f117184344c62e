//! `kill -9` at random moments of everything that writes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Dice, released, size};
use crate::support::{Reply, World, call, say, wait_until};

const BY_HAND: &str = "written by the user\n";
const VERSION_LINES: usize = 2_000;

struct Killer {
    dice: Dice,
    /// How long each kind of work takes when it is left to finish.
    takes: HashMap<&'static str, Duration>,
    kills: usize,
}

impl Killer {
    fn new(seed: u64) -> Self {
        Self { dice: Dice(seed), takes: HashMap::new(), kills: 0 }
    }

    /// The first run of each kind is timed. Later ones are killed at some moment of that time.
    fn run(&mut self, world: &World, kind: &'static str, line: &str, replies: Vec<Reply>) {
        let started = Instant::now();
        let running = world.begin(line, replies);
        match self.takes.get(kind) {
            None => {
                running.finish().ok();
                self.takes.insert(kind, started.elapsed());
            }
            Some(takes) => {
                std::thread::sleep(takes.mul_f64(self.dice.below(1_000) as f64 / 1_000.0));
                self.kills += usize::from(running.signal(libc::SIGKILL).code == -1);
            }
        }
        wait_for_quiet(world);
    }
}

pub fn wait_for_quiet(world: &World) {
    wait_until("every process of the run to end", || processes_in(world) == 0);
    wait_until("the model to read its last request", || world.model.is_drained());
}

fn processes_in(world: &World) -> usize {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let folders =
        processes.filter_map(|process| std::fs::read_link(process.path().join("cwd")).ok());
    let keepers = std::fs::read_dir("/proc").into_iter().flatten().flatten().filter(|process| {
        let environment = std::fs::read(process.path().join("environ")).unwrap_or_default();
        memchr::memmem::find(&environment, world.home.as_os_str().as_encoded_bytes()).is_some()
    });
    folders.filter(|folder| folder.starts_with(&world.root)).count() + keepers.count()
}

/// A turn that streams, rewrites `data.txt` whole, and leaves a process behind.
fn busy_turn(mark: &str) -> Vec<Reply> {
    let content = format!("{mark}\n").repeat(VERSION_LINES);
    vec![
        say(&format!("{mark}-reading"))
            .thinking("hm")
            .and_call("Read", json!({"file_path": "data.txt"})),
        call("Write", json!({"file_path": "data.txt", "content": content})),
        call("Bash", json!({"command": format!("sleep 600 & echo {mark}-ran | tee -a log.txt")})),
        say(&format!("{mark}-done")).bytewise(),
    ]
}

fn project() -> World {
    let world = World::new();
    world.write("data.txt", "first\n".repeat(VERSION_LINES));
    world.sh("git add . && git commit -qm data");
    world.write("by-hand.txt", BY_HAND);
    world
}

#[track_caller]
fn files_are_whole(world: &World) {
    assert_eq!(world.read("by-hand.txt"), BY_HAND);
    let data = world.read("data.txt");
    let first = data.lines().next().unwrap_or_default();
    assert!(
        data == format!("{first}\n").repeat(VERSION_LINES),
        "data.txt is not one whole version"
    );
}

/// What the model is sent when the session is resumed. The server rejects an invalid request.
#[track_caller]
fn resumed(world: &World, name: &str) -> String {
    world.chat(&format!("resume {name} -p probe"), [say("here")]).ok();
    world.model.last_request().text()
}

/// Kills a turn, and checks that whatever the model had been sent was kept.
fn kill_turn(
    killer: &mut Killer,
    world: &World,
    kind: &'static str,
    command: &str,
    name: &str,
    mark: &str,
) {
    killer.run(world, kind, &format!("{command} --yolo -p {mark}-asked"), busy_turn(mark));
    let sent = world.model.requests().last().map(|request| request.text());
    if !world.session_names().iter().any(|known| known == name) {
        assert_eq!(sent, None, "the session {name} made a request and is gone");
        return;
    }
    let kept = resumed(world, name);
    assert!(kept.starts_with(&sent.unwrap_or_default()), "{name} lost part of what was sent");
}

#[test]
fn a_kill_at_any_moment_loses_nothing_and_leaves_nothing_running() {
    let mut killer = Killer::new(1);
    for round in 0.. {
        if round >= 2 && killer.kills >= size(10, 1_000) {
            break;
        }
        let world = project();
        kill_turn(&mut killer, &world, "first store", "start new", "new", "a");
        world.chat("start main --yolo -p begin", busy_turn("b")).ok();
        kill_turn(&mut killer, &world, "turn", "resume main", "main", "c");
        kill_turn(&mut killer, &world, "fork", "fork main twig", "twig", "d");
        files_are_whole(&world);

        killer.run(&world, "compaction", "resume main -p /compact", Vec::new());
        resumed(&world, "main");
        world.run("log main").ok().prints("b-done");

        world.chat("resume main --yolo -p regretted", busy_turn("e")).ok();
        killer.run(&world, "rewind", "rewind main --yes", Vec::new());
        files_are_whole(&world);
        resumed(&world, "main");

        kill_turn(&mut killer, &world, "worktree", "fork main apart --worktree", "apart", "f");
        world.chat("fork main finished --worktree --yolo -p work", busy_turn("g")).ok();
        killer.run(&world, "merge", "merge finished", Vec::new());
        files_are_whole(&world);
        world.run("merge finished").ok();
        assert!(world.read("data.txt").starts_with("g\n"));
        resumed(&world, "main");
        assert_eq!(
            clyde::internals::store::Store::open(&world.path("~/.clyde")).unwrap().check(),
            [""; 0]
        );
    }
}

#[test]
fn a_kill_at_any_moment_of_a_migration_loses_nothing() {
    let mut killer = Killer::new(3);
    while killer.kills < size(9, 1_000) {
        let (world, older) = released::with_store(1);
        // An index large enough for its removal to be most of the first command's time.
        let grow = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
                    INSERT INTO words_data SELECT (1 << 50) + i, zeroblob(4000) FROM n";
        older.execute_batch(grow).unwrap();
        drop(older);
        killer.run(&world, "migration", "list", Vec::new());
        killer.run(&world, "indexing", "search pelican", Vec::new());
        world.run("log naïve-fork").ok().prints("pelican").prints("Noted.");
        killer.run(&world, "first delete", "delete naïve-fork --force", Vec::new());
        released::has_all_of_trunk(&world);
    }
}

#[test]
fn a_kill_half_way_through_a_migration_leaves_the_old_format_whole() {
    const WRITTEN: u64 = 1 << 20;
    let (world, older) = released::with_store(1);
    // Once the old index has been dropped, this writes to the log and then never ends.
    let stall = format!(
        "CREATE TABLE ballast (bytes);
         CREATE TRIGGER stall AFTER INSERT ON unindexed BEGIN
             INSERT INTO ballast VALUES (zeroblob(4 * {WRITTEN}));
             SELECT count(*) FROM (WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n);
         END"
    );
    older.execute_batch(&stall).unwrap();
    drop(older);
    let running = world.begin("list", []);
    let log = world.path("~/.clyde/sessions.db-wal");
    wait_until("the migration to write", || log.metadata().is_ok_and(|it| it.len() > WRITTEN));
    running.signal(libc::SIGKILL).exits(-1);

    let db = rusqlite::Connection::open(world.path("~/.clyde/sessions.db")).unwrap();
    assert_eq!(released::format_of(&db), 1);
    assert!(db.table_exists(None, "words").unwrap());
    db.execute_batch("DROP TRIGGER stall; DROP TABLE ballast").unwrap();
    drop(db);
    released::opens_whole(&world);
}

#[test]
fn a_killed_incognito_session_leaves_not_one_byte() {
    const SECRET: &str = "quince-lantern";
    let (mut killer, world) = (Killer::new(2), project());
    world.chat("start parent -p hello", [say("hi")]).ok();
    while killer.kills < size(6, 1_000) {
        for command in [format!("incognito {SECRET}"), format!("fork parent {SECRET} --incognito")]
        {
            let mut replies = busy_turn(&killer.kills.to_string());
            replies.insert(
                1,
                say(SECRET)
                    .and_call("Bash", json!({"command": format!("yes {SECRET} | head -n 9000")})),
            );
            killer.run(&world, "incognito", &format!("{command} --yolo -p {SECRET}"), replies);
            assert_eq!(world.files_holding(SECRET), Vec::<std::path::PathBuf>::new());
            files_are_whole(&world);
        }
    }
    assert_eq!(world.session_names(), ["parent"]);
}
