//! `make dist`, `install.sh`, and `clyde update` for the copies that a release installs. The programs
//! in these releases are stand-ins, which pack in a moment. `make dist-test` tries the real ones.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::{CLYDE, Run, World, wait_until};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PROGRAM: &str = "~/my prefix/bin/clyde";

/// What the server does to an archive.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    /// It promises the whole length, and hangs up halfway.
    Cut,
    /// It promises no length, so the half that it sends looks whole.
    CutUnseen,
    ChangedByte,
    Stalled,
}

struct Site {
    world: World,
    address: String,
    fault: Arc<Mutex<Fault>>,
}

impl Site {
    /// Serves a release of this version on loopback.
    fn new() -> Self {
        let (world, fault) = (World::plain(), Arc::new(Mutex::new(Fault::None)));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let (folder, chosen) = (world.path("target/dist"), fault.clone());
        std::thread::spawn(move || serve(&listener, &folder, &chosen));
        let site = Self { world, address, fault };
        site.publish(VERSION, &format!("echo stand-in {VERSION}"));
        site
    }

    fn publish(&self, version: &str, script: &str) {
        let world = &self.world;
        world.write("built/clyde", format!("#!/bin/sh\n{script}\n"));
        world.sh("cd built; chmod +x clyde; cp clyde clyde-data; touch libduckdb.so LICENSE LICENSE-packages");
        let mut make = world.program("make");
        make.args(["-C", env!("CARGO_MANIFEST_DIR"), "--assume-old=portable", "dist"]);
        make.args(
            ["PORTABLE", "DUCKDB_LIB_DIR"]
                .map(|it| format!("{it}={}", world.path("built").display())),
        );
        make.args([format!("DIST_VERSION={version}"), format!("DIST_ADDRESS={}", self.address)]);
        Run::of(make.env("CARGO_TARGET_DIR", world.path("target"))).ok();
    }

    fn script(&self, arguments: &[&str]) -> Run {
        let mut shell = self.world.program("sh");
        Run::of(shell.args(["target/dist/install.sh", "--prefix=~/my prefix"]).args(arguments))
    }

    /// Installs the release, and puts the real clyde in the place of its stand-in.
    fn with_clyde_installed() -> Self {
        let site = Self::new();
        site.script(&[]).ok();
        site.replace_with_clyde(PROGRAM);
        site
    }

    fn replace_with_clyde(&self, program: &str) {
        let file = self.world.path(program).canonicalize().unwrap();
        std::fs::remove_file(&file).unwrap();
        self.world.sh(&format!("ln {CLYDE} {file:?} || cp {CLYDE} {file:?}"));
    }

    fn command(&self, program: &str, line: &str) -> std::process::Command {
        let mut command = self.world.program(self.world.path(program).to_str().unwrap());
        command.args(line.split_whitespace());
        command
    }

    fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(PROGRAM, line))
    }

    fn files(&self) -> String {
        self.world.sh("cd ~/'my prefix'; find . ! -type d -printf '%p %l\\n' | sort")
    }

    fn versions_on_disk(&self) -> usize {
        std::fs::read_dir(self.world.path("~/my prefix/lib/clyde")).unwrap().count()
    }
}

fn serve(listener: &TcpListener, folder: &Path, fault: &Mutex<Fault>) {
    let mut stalled = Vec::new();
    for mut stream in listener.incoming().flatten() {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(name) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
        let Ok(mut body) = std::fs::read(folder.join(&name[1..])) else {
            let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\n\r\n");
            continue;
        };
        let fault = if name.ends_with(".tar.gz") { *fault.lock() } else { Fault::None };
        let length = format!("content-length: {}\r\n", body.len());
        match fault {
            Fault::None => {}
            Fault::Cut | Fault::CutUnseen | Fault::Stalled => body.truncate(body.len() / 2),
            // This byte is in gzip's time stamp, so the archive would still unpack.
            Fault::ChangedByte => body[4] ^= 1,
        }
        let length = if fault == Fault::CutUnseen { "" } else { &length };
        let _ = write!(stream, "HTTP/1.1 200 OK\r\n{length}connection: close\r\n\r\n");
        let _ = stream.write_all(&body);
        stalled.extend((fault == Fault::Stalled).then_some(stream));
    }
}

const FAULTS: [(Fault, &str); 3] = [
    (Fault::Cut, "cannot get clyde-"),
    (Fault::CutUnseen, "does not match its checksum"),
    (Fault::ChangedByte, "does not match its checksum"),
];

#[test]
fn the_script_installs_a_whole_release_or_nothing_and_removes_it_again() {
    let site = Site::new();
    site.world.sh("cd target/dist; sha256sum --check SHA256SUMS");
    for (fault, message) in FAULTS {
        *site.fault.lock() = fault;
        site.script(&[]).exits(1).says(message);
        assert_eq!(site.files(), "");
    }
    *site.fault.lock() = Fault::None;
    site.script(&[]).ok().says("to your PATH");
    site.run("").ok().prints("stand-in");
    for file in ["/clyde-data", "/libduckdb.so", "./share/man/man1/clyde-start.1", "/_clyde"] {
        assert!(site.files().contains(file), "{file} is not in {}", site.files());
    }
    site.script(&["target/dist"]).ok();
    assert_eq!(site.versions_on_disk(), 1);
    site.script(&["--uninstall"]).ok();
    assert_eq!(site.files(), "");
    site.script(&["--uninstall"]).exits(1).says("did not install");
}

#[test]
fn the_script_refuses_what_it_cannot_trust_or_find() {
    let site = Site::new();
    let port = site.address.rsplit(':').next().unwrap();
    // Both lead to this test's own server, but neither is spelled as an address on this machine is.
    for address in [format!("http://127.1:{port}"), format!("http://localhost:1@127.1:{port}")] {
        site.script(&[&address]).exits(2).says("https://");
    }
    site.script(&[&format!("{}/elsewhere", site.address)]).exits(1).says("cannot get SHA256SUMS");
    site.script(&["--version", "0.0.1"]).exits(1).says("no version 0.0.1");
    site.world.write("target/dist/SHA256SUMS", "<html>Sign in</html>");
    site.script(&[]).exits(1).says("lists no archive");
    assert!(!site.world.path("~/my prefix").exists());
}

#[test]
fn update_moves_to_a_newer_release_and_to_an_older_one_only_by_name() {
    let site = Site::with_clyde_installed();
    site.run("update").ok().prints("up to date").prints(&site.address);
    site.publish("0.0.9", "echo older");
    site.run("update").ok().prints("so it stays");
    site.run("update --ref main").exits(2).says("name a version");
    site.run("update --ref v0.0.9").ok();
    site.run("").ok().prints("older");

    site.replace_with_clyde(PROGRAM);
    site.publish("10.0.0", "echo newer");
    site.run("update --check").exits(1).prints("v10.0.0");
    site.run("update").ok().prints("Installed v10.0.0");
    site.run("").ok().prints("newer");
    // The version that ran the update keeps its files, and the one before it is gone.
    assert_eq!(site.versions_on_disk(), 2);
}

#[test]
fn an_update_that_fails_or_is_killed_changes_nothing() {
    let site = Site::with_clyde_installed();
    let before = site.files();
    site.publish("10.0.0", "exit 1");
    for (fault, message) in FAULTS.into_iter().chain([(Fault::None, "does not run")]) {
        *site.fault.lock() = fault;
        site.run("update").exits(1).says("unchanged").says(message);
        assert_eq!(site.files(), before);
    }

    site.publish("10.0.1", "echo newer");
    *site.fault.lock() = Fault::Stalled;
    let mut update =
        site.command(PROGRAM, "update").stdout(std::process::Stdio::null()).spawn().unwrap();
    wait_until("the download", || site.versions_on_disk() == 2);
    update.kill().and_then(|()| update.wait()).unwrap();
    site.run("--version").ok().prints(&format!("clyde {VERSION}"));
    *site.fault.lock() = Fault::None;
    site.run("update").ok();
    assert_eq!(site.versions_on_disk(), 2);
}

#[test]
fn a_copy_from_a_wheel_names_its_own_installer() {
    let site = Site::new();
    site.world
        .sh("python3 -m venv ~/tool; ~/tool/bin/pip install --quiet --no-index target/dist/*.whl");
    site.world.sh("test -x ~/tool/bin/clyde; test -x ~/tool/lib/clyde/clyde-data");
    site.replace_with_clyde("~/tool/bin/clyde");
    let update = || Run::of(&mut site.command("~/tool/bin/clyde", "update")).exits(2);
    update().says("`pip install");
    site.world.write("~/tool/pipx_metadata.json", "{}");
    update().says("`pipx install");
    site.world.sh("cd ~/tool; mv pipx_metadata.json uv-receipt.toml");
    update().says("`uv tool install");
}
