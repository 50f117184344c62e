//! A newer, full, unwritable or damaged store.

use std::fs;
use std::os::unix::fs::FileExt;

use clyde::internals::store::Store;

use super::{fork, new, noise, prefix, reply, user};
use crate::support::{CLYDE, Run, World, say};

#[test]
fn a_newer_store_is_refused_and_left_as_it_is() {
    let world = World::plain();
    world.chat("start one -p hello", [say("hi")]).ok();
    let file = world.path("~/.clyde/sessions.db");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(&file).unwrap();
    for line in ["list", "start two -p hello", "delete one --force"] {
        world.run(line).exits(1).says("newer clyde");
    }
    assert!(Store::salvage(file.parent().unwrap(), &world.project).is_err());
    assert_eq!(fs::read(&file).unwrap(), before);
}

#[test]
fn a_failed_write_is_reported_at_once_and_earlier_turns_still_open() {
    let world = World::plain();
    world.chat("start full -p first", [say("first answer")]).ok();
    // A limit on the size of files stands in for a full disk.
    let limited = "trap '' XFSZ; ulimit -f 300; exec \"$0\" resume full -p second";
    let run = Run::with_stdin(world.program("bash").args(["-c", limited, CLYDE]), noise(800_000));
    run.exits(1).says("sessions.db").says("disk space");
    assert_eq!(world.model.request_count(), 1);

    world.chat("resume full -p third", [say("third answer")]).ok();
    assert!(world.model.last_request().text().contains("first answer"));
}

#[test]
fn a_store_that_cannot_be_made_is_a_clear_error() {
    let world = World::plain();
    fs::create_dir_all(world.path("~/.clyde/sessions.db")).unwrap();
    world.run("start one -p hello").exits(1).says("sessions.db").says("storeDir");
    assert_eq!(world.model.request_count(), 0);
}

/// Ten sessions of forty messages and a fork, all in the database and not in its log.
fn stocked() -> World {
    let world = World::plain();
    let store = Store::open(&world.path("~/.clyde")).unwrap();
    for number in 0..10 {
        let mut journal = store.create(new(&world.project, &format!("s{number}"))).unwrap();
        let turn = |turn| [user(&format!("ask{number}x{turn}")), reply(&noise(2_000))];
        journal
            .append([prefix("system")].into_iter().chain((0..20).flat_map(turn)).collect())
            .unwrap();
        if number == 4 {
            fork(&store, journal.session(), "child").append(vec![user("more")]).unwrap();
        }
    }
    store.scrub().unwrap();
    assert_eq!(store.check(), Vec::<String>::new());
    world
}

fn wreck_page_holding(world: &World, text: &str) {
    let path = world.path("~/.clyde/sessions.db");
    let at = memchr::memmem::find(&fs::read(&path).unwrap(), text.as_bytes()).unwrap() as u64;
    fs::File::options()
        .write(true)
        .open(path)
        .unwrap()
        .write_all_at(&[0xa5; 4096], at - at % 4096)
        .unwrap();
}

fn salvage(world: &World) -> clyde::internals::store::Salvage {
    let folder = world.path("~/.clyde");
    assert!(Store::open(&folder).map_or(true, |store| !store.check().is_empty()));
    let damaged = fs::read(folder.join("sessions.db")).unwrap();
    let salvage = Store::salvage(&folder, &world.project).unwrap();
    assert_eq!(fs::read(&salvage.damaged).unwrap(), damaged);
    assert_eq!(Store::open(&folder).unwrap().check(), Vec::<String>::new());
    salvage
}

#[test]
fn salvage_loses_only_the_messages_on_a_bad_page() {
    let world = stocked();
    wreck_page_holding(&world, "\"ask4x10\"");
    world.run("log s4").exits(1).says("clyde doctor");
    let salvage = salvage(&world);
    assert_eq!(salvage.sessions, 11);
    assert!((1..=8).contains(&salvage.lost_entries), "{salvage:?}");
    world.run("search ask9x19").ok().prints("s9");
    world.chat("resume child -p again", [say("back")]).ok();
    let sent = world.model.last_request().text();
    assert!(sent.contains("ask4x0") && sent.contains("ask4x19") && sent.contains("was lost"));
}

#[test]
fn salvage_names_the_conversations_whose_names_were_lost() {
    let world = stocked();
    wreck_page_holding(&world, "\"interactive\":true");
    let salvage = salvage(&world);
    assert_eq!((salvage.sessions, salvage.lost_entries), (11, 0));
    world.run("search ask7x3").ok().prints("recovered");
}

#[test]
fn salvage_copes_with_a_file_cut_short() {
    let world = stocked();
    let file = fs::File::options().write(true).open(world.path("~/.clyde/sessions.db")).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
    assert_eq!(salvage(&world).sessions, 11);
    world.run("log s0").ok().prints("ask0x19");
}

#[test]
fn salvage_loses_nothing_with_the_first_page() {
    for rewriting in ["", "VACUUM;"] {
        let world = stocked();
        let db = rusqlite::Connection::open(world.path("~/.clyde/sessions.db")).unwrap();
        db.execute_batch(&format!("{rewriting} PRAGMA wal_checkpoint(TRUNCATE)")).unwrap();
        drop(db);
        wreck_page_holding(&world, "SQLite format");
        world.run("list").exits(1).says("clyde doctor --repair");
        let salvage = salvage(&world);
        assert_eq!((salvage.sessions, salvage.lost_entries), (11, 0), "{rewriting}");
        world.run("log child").ok().prints("ask4x19").prints("more");
    }
}
