//! Everyday work that must simply succeed inside the sandbox. None of it needs the network.

use std::path::Path;

use super::*;

#[track_caller]
fn works(world: &World, script: &str) {
    let result = run_script(world, "", &format!("set -e\n{script}\necho worked"));
    assert!(result.ends_with("worked"), "{result}");
}

/// Runs one command in `folder`, with a yes at the prompt.
#[track_caller]
fn approve(world: &World, folder: &str, command: &str) {
    world.model.script([bash(&format!("{command} && echo worked")), say("finished")]);
    let mut terminal = world.terminal(&format!("-C {folder} start"));
    terminal.wait_for("❯").send("go").wait_for("Yes").send("y").wait_for("finished");
    let result = world.model.last_request().last_result();
    assert!(result.ends_with("worked"), "{result}");
}

#[test]
fn cargo_builds_with_a_dependency_that_it_must_cache() {
    let world = World::new();
    let package =
        |name| format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n");
    world.write("~/dep/Cargo.toml", package("dep"));
    world.write("~/dep/src/lib.rs", "");
    world.sh("cd ~/dep; git init -q; git add .; git commit -qm dep; mkdir -p ~/.cargo/git");
    let dependency =
        format!("[dependencies]\ndep.git = 'file://{}'", world.path("~/dep").display());
    world.write("Cargo.toml", package("demo") + &dependency);
    world.write("src/lib.rs", "pub use dep;");
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    works(&world, &format!("PATH='{toolchain}':$PATH cargo build"));
    assert!(world.path("~/.cargo/git/checkouts").is_dir());
}

#[test]
fn pip_installs_into_a_virtual_environment_whose_tests_then_run() {
    let world = World::new();
    let info = "wheel/demo-1.dist-info";
    world.write("wheel/demo.py", "ANSWER = 42");
    world.write(&format!("{info}/METADATA"), "Metadata-Version: 2.1\nName: demo\nVersion: 1\n");
    world.write(&format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n");
    world.write(&format!("{info}/RECORD"), "");
    world.write(
        "test_demo.py",
        "import demo, multiprocessing, os, unittest\n\
        class Demo(unittest.TestCase):\n \
        def test(self): multiprocessing.Lock(); os.openpty(); assert demo.ANSWER == 42",
    );
    works(
        &world,
        "(cd wheel; python3 -m zipfile -c ../demo-1-py3-none-any.whl *)
        python3 -m venv --without-pip venv
        python3 -m pip --python venv/bin/python install --no-index demo-1-py3-none-any.whl
        venv/bin/python -m unittest",
    );
}

/// `make test` installs pytest, and turns on the `data` feature.
#[cfg(feature = "data")]
#[test]
fn pytest_runs_with_its_temporary_folders_and_cache_but_cannot_write_outside() {
    let world = World::new();
    world.write(
        "test_demo.py",
        "import pathlib, pytest\n\
        def test_inside(tmp_path): (tmp_path / 'a').write_text('a')\n\
        def test_outside():\n \
        with pytest.raises(OSError): (pathlib.Path.home() / 'a').write_text('a')",
    );
    let checkers = Path::new(crate::support::CLYDE).ancestors().nth(2).unwrap().join("checkers");
    world.write("~/.clyde/settings.toml", format!("env.PATH = '{}/bin:/bin'", checkers.display()));
    let result = results(&world, "start --all-in", [bash("pytest -q")]).remove(0);
    assert!(result.contains("2 passed in"), "{result}");
    assert!(world.read(".pytest_cache/v/cache/nodeids").contains("test_inside"));
}

#[test]
fn npm_installs_with_a_cache_that_did_not_exist() {
    let world = World::new();
    world.write("package/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    // As husky's step does.
    world.write("package.json", r#"{"scripts": {"prepare": "echo '*' > .husky/.gitignore"}}"#);
    world.sh("mkdir .husky; touch .husky/.gitignore; git config core.hooksPath .husky");
    works(&world, "tar czf dep.tgz package; npm install --offline --no-audit ./dep.tgz");
    assert!(world.path("node_modules/dep/package.json").exists());
}

#[test]
fn a_commit_works_under_a_rule_and_with_a_yes_also_in_a_linked_worktree() {
    let world = World::new();
    works(&world, "git add .; git commit -m one; git switch -c topic; git gc -q");
    world.sh("git worktree add -q ../linked; touch ../linked/{a,b}");
    approve(&world, "../linked", "git add a && git commit -m two");
    let line = "-C ../linked start --allowed-tools 'Bash(git:*)'";
    results(&world, line, [bash("git add b && git commit -m three")]);
    assert_eq!(world.sh("git log --format=%s linked"), "three\ntwo\none\ninit\n");
}

#[test]
fn an_approved_push_records_its_upstream() {
    let world = World::new();
    world.sh("git init -q --bare ~/remote.git; git remote add origin ~/remote.git");
    approve(&world, ".", "git push -u origin main");
    assert_eq!(world.sh("git rev-parse --abbrev-ref @{u}"), "origin/main\n");
    assert_eq!(world.sh("git -C ~/remote.git log --format=%s main"), "init\n");
}

#[test]
fn a_push_to_a_folder_outside_that_got_no_yes_is_put_down_to_the_sandbox() {
    let world = World::new();
    world.sh("git init -q --bare ~/remote.git; git remote add origin ~/remote.git");
    let [result] = run(&world, ["git push origin main"]);
    assert!(result.contains("kept this from writing ~/remote.git. "), "{result}");
}

#[test]
fn an_approved_submodule_update_works_and_its_settings_are_then_protected() {
    let world = World::new();
    world.sh("git config --global protocol.file.allow always; git clone -q . ~/library
        git submodule add -q ~/library libs/one; git commit -qm library
        git submodule deinit -q -f libs/one; rm -rf .git/modules");
    approve(&world, ".", "git submodule update --init");
    assert_eq!(world.read("libs/one/README.md"), "# Demo\n");
    let result = run_script(&world, "", "git -C libs/one config demo.key 1 && echo written");
    assert_has(&result, "could not write config file");
}
