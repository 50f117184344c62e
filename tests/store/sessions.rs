//! Names, locks, moves and what is stored once.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use clyde::internals::conversation::Usage;
use clyde::internals::store::{Entry, Journal, NameTaken, Store};
use serde_json::json;

use super::{Shelf, fork, new, prefix, reply, user};
use crate::support::{World, call, say, wait_until};

fn database_bytes(shelf: &Shelf) -> i64 {
    let db = rusqlite::Connection::open(shelf.store.file().unwrap()).unwrap();
    db.query_row(
        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        [],
        |row| row.get(0),
    )
    .unwrap()
}

#[test]
fn names_are_what_people_type_and_never_paths() {
    let shelf = Shelf::new();
    for name in [
        "AUTH-123",
        "fix_db.v2",
        "two words",
        "../../up",
        "a/b",
        "日本語",
        "'; DROP TABLE sessions; --",
    ] {
        shelf.start(name);
        assert_eq!(shelf.session(name).name, name);
    }
    shelf.start("nai\u{308}ve");
    assert_eq!(shelf.session("na\u{ef}ve").name, "na\u{ef}ve");
    assert!(shelf.store.create(new(&shelf.project, "naïve")).err().unwrap().is::<NameTaken>());
    assert_eq!(fs::read_dir(shelf.folder().parent().unwrap()).unwrap().count(), 2);

    let long = "x".repeat(129);
    for (name, why) in [
        (" ", "empty"),
        ("-x", "dash"),
        ("a\nb", "control"),
        ("a\u{202e}b", "control"),
        (&long, "128"),
    ] {
        let error = shelf.store.create(new(&shelf.project, name)).err().unwrap();
        assert!(
            error.is::<clyde::internals::error::UsageError>() && error.to_string().contains(why),
            "{error}"
        );
    }
}

#[test]
fn an_unknown_name_suggests_the_nearest_or_the_project_that_has_it() {
    let shelf = Shelf::new();
    shelf.start("auth-feature");
    shelf.store.create(new("/usr".as_ref(), "billing")).unwrap();
    let error = |name| shelf.store.require(&shelf.project, name).unwrap_err().to_string();
    assert!(error("auth-faeture").contains("Did you mean auth-feature?"));
    assert!(error("billing").contains("The project /usr has one"));
}

#[test]
fn a_session_has_one_writer_even_within_a_process() {
    fn can_be_shared<T: Send + Sync>(_: &T) {}
    let shelf = Shelf::new();
    let journals: Vec<Journal> = (0..9).map(|number| shelf.start(&format!("s{number}"))).collect();
    can_be_shared(&journals[0]);
    let brancher = journals[0].subagent_journals();
    let running =
        || shelf.store.list(None).unwrap().iter().filter(|one| one.running.is_some()).count();
    assert_eq!(running(), 9);
    assert!(shelf.store.latest_idle(&shelf.project, None, "").unwrap().is_none());
    let refusal = shelf.store.resume(&shelf.session("s0")).err().unwrap().to_string();
    assert!(
        refusal.contains(&format!("process {}", std::process::id()))
            && refusal.contains("clyde fork s0")
    );

    let still_open = journals.into_iter().last();
    assert_eq!(running(), 1);
    assert_eq!(shelf.store.latest_idle(&shelf.project, None, "").unwrap().unwrap().name, "s7");
    assert!(brancher.branch("call").is_err());
    shelf.store.resume(&shelf.session("s0")).unwrap();
    drop(still_open);
}

#[test]
fn a_second_opener_is_refused_before_any_request_and_a_kill_frees_the_session() {
    let world = World::plain();
    world.model.script([call("Bash", json!({"command": "touch started; sleep 60"}))]);
    let mut first = world.command("start busy --yolo -p go").spawn().unwrap();
    wait_until("the command", || world.path("started").exists());

    world
        .run("resume busy -p again")
        .exits(1)
        .says(&format!("process {}", first.id()))
        .says("clyde fork busy");
    world.run("delete busy --force").exits(1).says("running");
    world.run("rename busy other").exits(1).says("clyde stop busy");
    world.run("prune --older-than 0s").ok().says("Deleted 0 sessions");
    assert_eq!(world.model.request_count(), 1);
    assert_eq!(world.run("list --json").json()[0]["running"], true);

    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(world.run("list --json").json()[0]["running"], false);
    world.chat("resume busy -p again", [say("back")]).ok().prints("back");
}

#[test]
fn forks_prefixes_and_compactions_store_only_what_is_new() {
    let shelf = Shelf::new();
    let system = prefix(&"a long prompt ".repeat(4_000));
    let mut parent = shelf.start("parent");
    parent.append(vec![system.clone()]).unwrap();
    parent
        .append((0..300).map(|number| reply(&format!("{number} ").repeat(1_000))).collect())
        .unwrap();
    let before = database_bytes(&shelf);

    let mut child = fork(&shelf.store, parent.session(), "child");
    let kept_from = child.window().ids.get(200).copied();
    child
        .append(vec![user("go on"), Entry::Compaction { summary: "so far".into(), kept_from }])
        .unwrap();
    child
        .subagent_journals()
        .branch("call")
        .unwrap()
        .append(vec![system.clone(), user("look")])
        .unwrap();
    shelf.start("stranger").append(vec![system, user("hello")]).unwrap();
    assert!(database_bytes(&shelf) - before < 14_000);
}

#[test]
fn listing_and_resuming_read_nothing_from_before_the_last_compaction() {
    let shelf = Shelf::new();
    let mut journal = shelf.start("old");
    let goal = Entry::State { key: "goal".into(), value: json!("ship") };
    journal
        .append(vec![prefix("system"), goal, user("ancient"), reply("ancient"), user("kept")])
        .unwrap();
    let kept_from = journal.window().ids.last().copied();
    journal.append(vec![Entry::Compaction { summary: "so far".into(), kept_from }]).unwrap();
    drop(journal);
    let db = rusqlite::Connection::open(shelf.store.file().unwrap()).unwrap();
    let spoil =
        "UPDATE entries SET body = 'unreadable' WHERE body LIKE '%ancient%' OR body LIKE '%ship%'";
    assert_eq!(db.execute(spoil, []).unwrap(), 3);

    let journal = shelf.store.resume(&shelf.session("old")).unwrap();
    let window = journal.window();
    assert_eq!((window.prefix.system.as_str(), &window.state["goal"]), ("system", &json!("ship")));
    assert_eq!(window.messages[1].text(), "kept");
    assert!(shelf.store.history(journal.session().head).is_err());

    db.execute("DROP TABLE entries", []).unwrap();
    assert_eq!(shelf.store.list(None).unwrap()[0].last_request, "kept");
}

#[test]
fn a_failed_append_changes_nothing() {
    let shelf = Shelf::new();
    let mut journal = shelf.start("deep");
    let value = (0..130).fold(json!(1), |inner, _| json!([inner]));
    assert!(
        journal.append(vec![user("lost"), Entry::State { key: "deep".into(), value }]).is_err()
    );
    assert!(journal.window().messages.is_empty() && journal.session().head.is_none());
    let head = journal.append(vec![user("kept")]).unwrap();
    assert_eq!(shelf.store.history(Some(head)).unwrap(), [(head, user("kept"))]);
}

#[test]
fn a_session_pays_for_its_sub_agents_and_not_for_its_parent() {
    let shelf = Shelf::new();
    let usage = Usage { output_tokens: 10, cost: 0.5, requests: 1, ..Usage::default() };
    let mut parent = shelf.start("parent");
    parent.append_charged(vec![reply("one")], "big", usage).unwrap();
    let mut child = fork(&shelf.store, parent.session(), "child");
    child.append_charged(Vec::new(), "small", usage).unwrap();
    child
        .subagent_journals()
        .branch("call")
        .unwrap()
        .append_charged(vec![reply("two")], "small", usage)
        .unwrap();

    let spent = shelf.store.usage_of(&child.session().uuid).unwrap();
    assert_eq!(spent.keys().collect::<Vec<_>>(), ["small"]);
    assert_eq!((spent["small"].cost, spent["small"].requests), (1.0, 2));
    assert_eq!(shelf.session("child").head, parent.session().head);
}

#[test]
fn sessions_follow_a_moved_project_but_not_a_copy() {
    let world = World::plain();
    world.chat("start auth -p hello", [say("hi")]).ok();
    let names = |folder: &str| {
        let list = world.run(&format!("-C ../{folder} list --json")).ok().json();
        list.as_array()
            .unwrap()
            .iter()
            .map(|one| one["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    world.sh("cp -a ../project ../copy");
    assert!(names("copy").is_empty());

    world.sh("cd .. && mv project moved && mkdir project");
    world.chat("start newer -p hello", [say("hi")]).ok();
    assert_eq!(names("moved"), ["auth"]);
    assert_eq!(names("project"), ["newer"]);
    world.chat("-C ../moved resume auth -p again", [say("back")]).ok();
    assert!(world.model.last_request().text().contains("hello"));
}

#[test]
fn a_move_onto_a_path_with_sessions_keeps_both() {
    let shelf = Shelf::new();
    let other = shelf.project.with_file_name("other");
    fs::create_dir(&other).unwrap();
    shelf.start("main");
    shelf.store.create(new(&other, "main")).unwrap();
    fs::remove_dir(&shelf.project).unwrap();
    fs::rename(&other, &shelf.project).unwrap();
    assert_eq!(shelf.store.names(&shelf.project, "").unwrap(), ["main", "main-2"]);
    assert_eq!(shelf.store.names(&shelf.project, "main-").unwrap(), ["main-2"]);
}

#[test]
fn only_the_owner_can_read_the_store() {
    let shelf = Shelf::new();
    shelf.start("private").append(vec![user("hello")]).unwrap();
    let files = fs::read_dir(shelf.folder()).unwrap().map(|file| file.unwrap().path());
    for path in files.chain([shelf.folder()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn looking_creates_no_store_and_discarding_leaves_no_session() {
    let shelf = Shelf::new();
    let nowhere = shelf.folder().join("nowhere");
    assert!(Store::open_existing(&nowhere).unwrap().list(None).unwrap().is_empty());
    assert!(!nowhere.exists());
    shelf.start("unused").discard().unwrap();
    assert!(shelf.store.list(None).unwrap().is_empty());
}

#[test]
fn a_long_log_is_emptied_at_exit() {
    let shelf = Shelf::new();
    let store = Store::open(&shelf.folder()).unwrap();
    store
        .create(new(&shelf.project, "long"))
        .unwrap()
        .append(vec![user(&super::noise(2_000_000))])
        .unwrap();
    drop(store);
    assert!(shelf.folder().join("sessions.db-wal").metadata().unwrap().len() < 10_000);
    assert_eq!(shelf.store.requests(shelf.session("long").head).unwrap().len(), 1);
}
