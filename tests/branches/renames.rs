//! A merge follows a file that one side has renamed, as git does.

use super::{fork_and_run, tree, with_parent};
use crate::support::World;

fn with_files() -> World {
    let world = with_parent();
    world.sh("seq -f 'line %g' 20 > a; seq -f 'other %g' 20 > c; git add .; git commit -qm files");
    world
}

const FIRST: &str = "sed -i 1s/$/-first/";
const LAST: &str = "sed -i 20s/$/-last/";

#[test]
fn every_pair_of_changes_ends_as_in_git() {
    let sides = |edit: &str| {
        [
            format!("{edit} a"),
            "mv a b".into(),
            format!("mv a b; {edit} b"),
            format!("mkdir d; mv a c d; {edit} d/a"),
            "rm a; seq 5 > unlike".into(),
        ]
    };
    for (fork, parent) in sides(FIRST).iter().flat_map(|fork| sides(LAST).map(|it| (fork, it))) {
        let world = with_files();
        let commit = "git add -A; git commit -qm change";
        let by_git = world.sh(&format!(
            "git clone -q . ../by-git; cd ../by-git; git switch -qc f; {fork}; {commit}
            git switch -q main; {parent}; {commit}; git merge -q f >&2 && echo 0 || echo 1"
        ));
        fork_and_run(&world, "main", "f", fork);
        world.sh(&parent);
        let merged = world.run("merge f");
        assert_eq!(merged.code.to_string(), by_git.trim(), "{fork} | {parent}: {}", merged.stderr);
        if merged.code == 0 {
            assert_eq!(tree(&world.project), tree(&world.root.join("by-git")), "{fork} | {parent}");
            world.run("delete f --yes").ok();
        }
    }
}

#[test]
fn a_followed_rename_is_named_undone_and_followed_again_by_the_next_merge() {
    let world = with_files();
    fork_and_run(&world, "main", "f", &format!("{FIRST} a; mv c e"));
    world.sh(&format!("mv a b; {LAST} c"));
    let before = tree(&world.project);
    world.run("merge f").ok().prints("the rename of a to b").prints("the rename of c to e");
    world.run("rewind main --undo --yes").ok();
    assert_eq!(tree(&world.project), before);
    world.run("merge f").ok();
    super::turn(&world, "f", "more", [super::bash("sed -i 9s/$/-more/ a e")]);
    world.run("merge f").ok();
    let changed = "b:line 1-first\nb:line 9-more\ne:other 9-more\ne:other 20-last\n";
    assert_eq!(world.sh("grep -e - *"), changed);
}

#[test]
fn a_file_that_cannot_be_merged_under_its_new_name_keeps_the_old_one() {
    for (fork, parent) in [("mkdir d; mv a d", "touch d"), ("printf '\\0' >> a; mv a b", "true")] {
        let world = with_files();
        fork_and_run(&world, "main", "f", &format!("{fork}; touch fine"));
        world.sh(&format!("{LAST} a; {parent}"));
        world.run("merge f --markers").exits(1).prints("create fine");
        assert!(world.read("a").contains("-last"));
    }
}
