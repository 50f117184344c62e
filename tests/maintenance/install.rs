//! `make install` and `make uninstall`, of the programs that the tests have built.

use std::path::Path;

use crate::support::{CLYDE, Run, World};

#[test]
fn an_installed_copy_finds_its_helper_and_uninstall_leaves_no_file() {
    let world = World::plain();
    let built = Path::new(CLYDE).parent().unwrap();
    let make = |target: &str| {
        let mut make = world.program("make");
        make.args(["-C", env!("CARGO_MANIFEST_DIR"), "--assume-old=build", "PREFIX=~/my prefix"]);
        make.arg(format!("BUILT={}", built.display()));
        Run::of(make.arg(target).env("CARGO_TARGET_DIR", built.parent().unwrap())).ok()
    };
    make("install").prints("to your PATH");
    let files = || world.sh("find ~/'my prefix' -type f");
    for file in ["man1/clyde-start.1", "completions/clyde", "/_clyde", "/clyde.fish"] {
        assert!(files().contains(file), "{file} is not in {}", files());
    }
    world.write("sales.csv", "amount\n20\n22\n");
    let query = "~/'my prefix'/bin/clyde data query 'SELECT sum(amount) FROM \"sales.csv\"'";
    assert!(world.sh(query).contains("42"));
    make("uninstall");
    assert_eq!(files(), "");
}
