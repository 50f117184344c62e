//! A rewind restores every byte, mode and link.

use super::{bash, tree, turn};
use crate::support::World;

#[track_caller]
fn goes_back_and_forth(world: &World, set_up: &str, change: &str) {
    world.sh(set_up);
    let before = tree(&world.project);
    turn(world, "s", "change it", [bash(&format!("set -e; {change}"))]);
    let after = tree(&world.project);
    assert_ne!(after, before, "{}", world.model.last_request().last_result());
    let rewound = world.run("rewind s --yes").ok();
    assert_eq!(tree(&world.project), before, "{}", rewound.stdout);
    world.run("rewind s --undo --yes").ok();
    assert_eq!(tree(&world.project), after);
}

const COMMIT: &str = "git add -A; git commit -qm more";

#[test]
fn every_kind_of_change_in_a_repository_and_outside_one() {
    let set_up = "mkdir -p d/deep empty to-file; echo a > a; echo b > d/b; echo c > d/deep/c
        echo in > to-file/in; echo f > to-folder; echo l > to-link; ln -s a link; ln -s gone dangling
        printf '\\0\\377\\r\\n' > binary; : > nothing; echo x > script; echo p > private; chmod 600 private";
    let change =
        "echo A > a; mv d e; rmdir empty; mkdir -p new/empty; rm -r to-file; echo f > to-file
        rm to-folder; mkdir to-folder; echo in > to-folder/in; ln -sf a to-link; ln -sfn e link
        rm dangling nothing private; printf '\\0' >> binary; chmod +x script";
    goes_back_and_forth(&World::plain(), set_up, change);
    goes_back_and_forth(&World::new(), &format!("{set_up}; {COMMIT}"), change);
}

#[test]
fn odd_file_names() {
    let names = if cfg!(target_os = "linux") { r"$'bad\377'" } else { "" };
    let names = format!(r#"'a b' $'new\nline' -dash 'é☃' '"q"' 'back\slash' '*' {names}"#);
    let set_up = format!(r#"for f in {names}; do echo old > "./$f"; done; {COMMIT}"#);
    let change = format!(r#"for f in {names}; do mv -- "$f" "$f.moved"; done"#);
    goes_back_and_forth(&World::new(), &set_up, &change);
}

#[test]
fn files_that_git_converts() {
    let set_up = format!(
        "git config core.autocrlf true; git config core.safecrlf false
        git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
        echo 'secret filter=rot -text' > .gitattributes; echo plain > secret
        printf 'a\\r\\nb\\r\\n' > crlf; printf 'a\\nb\\n' > lf; {COMMIT}"
    );
    goes_back_and_forth(&World::new(), &set_up, "rm secret crlf lf");
}

#[test]
fn a_change_that_keeps_the_size_and_the_modification_time() {
    let set_up = format!("echo aaa > f; touch -t 202001010000 f; {COMMIT}");
    goes_back_and_forth(&World::new(), &set_up, "echo bbb > f; touch -t 202001010000 f");
}

#[test]
fn a_file_that_git_was_told_to_assume_unchanged() {
    let set_up = "git update-index --assume-unchanged README.md; echo mine > README.md";
    goes_back_and_forth(&World::new(), set_up, "echo theirs > README.md");
}

#[test]
fn a_folder_that_became_a_link_is_not_followed() {
    let world = World::new();
    world.sh("mkdir ../other; echo theirs > ../other/f");
    goes_back_and_forth(&world, "mkdir d; echo ours > d/f", "rm -r d; ln -s ../other d");
    assert_eq!(world.read("../other/f"), "theirs\n");
}

#[test]
fn submodules_and_nested_repositories() {
    let set_up = format!(
        "git init -q ../lib; (cd ../lib; echo lib > f; {COMMIT})
        git -c protocol.file.allow=always submodule -q add ../lib sub; {COMMIT}
        git init -q nested; (cd nested; echo n > f; {COMMIT})"
    );
    goes_back_and_forth(&World::new(), &set_up, "echo x > sub/f; echo y > sub/g; rm nested/f");
}

#[test]
fn every_form_of_gits_index() {
    for form in [
        "git update-index --index-version 4",
        "echo later > d/later; git add -N d/later",
        "git update-index --split-index",
        "echo damaged > .git/index",
        "rm -rf .git; git init -q --object-format=sha256; git add -A",
    ] {
        let set_up = format!("mkdir d; echo 1 > d/one; echo 2 > d/once; {COMMIT}; {form}");
        goes_back_and_forth(&World::new(), &set_up, "rm -r d README.md");
    }
}
