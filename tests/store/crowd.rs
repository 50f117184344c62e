//! Many processes in one store.

use std::thread;

use crate::support::{World, say};

#[test]
fn sixty_four_processes_create_and_share_a_store_with_no_lock_error() {
    let world = World::plain();
    world.model.respond_with(|_| say("done"));
    thread::scope(|scope| {
        for number in 0..64 {
            let world = &world;
            scope.spawn(move || {
                world.run(&format!("start s{number} -p topic{number}z")).ok();
                if number % 4 == 0 {
                    world.run(&format!("fork s{number} f{number} -p more")).ok();
                    world.run(&format!("delete s{number} --force")).ok();
                    world
                        .run(&format!("search topic{number}z"))
                        .ok()
                        .prints(&format!("f{number} "));
                }
            });
        }
    });
    assert_eq!(world.run("list --json").ok().json().as_array().unwrap().len(), 64);
    let store = clyde::internals::store::Store::open(&world.path("~/.clyde")).unwrap();
    assert_eq!(store.check(), Vec::<String>::new());
}

#[test]
fn of_those_who_start_one_name_at_once_exactly_one_gets_it() {
    let world = World::plain();
    world.model.respond_with(|_| say("done"));
    let runs = thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| world.run("start same -p hello")))
            .map(|run| run.join().unwrap())
    });
    assert_eq!(runs.iter().filter(|run| run.code == 0).count(), 1);
    assert_eq!(runs.iter().filter(|run| run.stderr.contains("--or-resume")).count(), 7);
}
