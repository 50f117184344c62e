//! A scratch home, project and model for each test.

mod background;
pub mod cluster;
pub mod editor;
pub mod model;
pub mod pausing;
pub mod running;
pub mod terminal;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use model::{Model, Reply, Request, call, say};
use serde_json::Value;

pub const CLYDE: &str = env!("CARGO_BIN_EXE_clyde");
pub const KEY: &str = "sk-fake-key-for-the-scripted-model";

pub struct World {
    _root: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub tmp: PathBuf,
    pub model: Model,
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    /// A project that is not a git repository.
    pub fn plain() -> Self {
        // Not under /tmp, where every command may write, nor in this checkout, which would
        // become the project.
        let guard = tempfile::tempdir_in(worlds()).unwrap();
        let root = guard.path().canonicalize().unwrap();
        let [home, project, tmp] = ["home", "project", "tmp"].map(|name| root.join(name));
        for folder in [&home, &project, &tmp] {
            fs::create_dir(folder).unwrap();
        }
        Self { _root: guard, root, home, project, tmp, model: Model::start() }
    }

    /// A project that is a git repository with one commit.
    pub fn new() -> Self {
        let world = Self::plain();
        world.write("README.md", "# Demo\n");
        world.sh("git init -qb main && git add . && git commit -qm init");
        world
    }

    /// The whole environment of clyde, and of anything else that a test starts.
    pub fn env(&self) -> Vec<(String, String)> {
        let path = |path: &Path| path.display().to_string();
        let mut env = vec![
            ("PATH", "/usr/local/bin:/usr/bin:/bin".into()),
            ("HOME", path(&self.home)),
            ("TMPDIR", path(&self.tmp)),
            ("LANG", "C.UTF-8".into()),
            ("GIT_CEILING_DIRECTORIES", path(&self.root)),
            ("ANTHROPIC_API_KEY", KEY.into()),
            ("ANTHROPIC_BASE_URL", self.model.url()),
            ("OLLAMA_HOST", self.model.url()),
            ("CLYDE_NO_UPDATE_CHECK", "1".into()),
            ("CLYDE_CATALOGUE_URL", "off".into()),
            // Or a commit leaves git working in the background.
            ("GIT_CONFIG_COUNT", "1".into()),
            ("GIT_CONFIG_KEY_0", "maintenance.auto".into()),
            ("GIT_CONFIG_VALUE_0", "false".into()),
        ];
        env.extend(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|name| (name, "test".into())));
        env.extend(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"].map(|name| (name, "t@test".into())));
        env.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env()).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    /// `clyde` with arguments split as a shell would, to adjust before running.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(CLYDE);
        command.args(shlex::split(line).expect("balanced quotes"));
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    /// Runs clyde while the model gives these replies.
    pub fn chat(&self, line: &str, replies: impl IntoIterator<Item = Reply>) -> Run {
        self.model.script(replies);
        self.run(line)
    }

    /// Runs a shell script in the project, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Run::of(self.program("bash").args(["-ec", script])).ok().stdout
    }

    /// A path in the project or, after `~/`, in the home folder.
    pub fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| self.project.join(path), |rest| self.home.join(rest))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// The files under the home, project and temporary folders that hold this text.
    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        let walk = ignore::WalkBuilder::new(&self.root).standard_filters(false).build();
        let holds = |path: &PathBuf| {
            path.to_string_lossy().contains(text)
                || (path.is_file() && fs::read(path).is_ok_and(|bytes| holds_text(&bytes, text)))
        };
        walk.flatten().map(ignore::DirEntry::into_path).filter(holds).collect()
    }
}

/// Looks inside zstd frames too, since the store compresses long entries.
pub fn holds_text(bytes: &[u8], text: &str) -> bool {
    let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    let unpacked = |start: usize| {
        let length = zstd::zstd_safe::find_frame_compressed_size(&bytes[start..]).ok()?;
        zstd::decode_all(&bytes[start..start + length]).ok()
    };
    let frames = memchr::memmem::find_iter(bytes, b"\x28\xb5\x2f\xfd");
    holds(bytes) || frames.filter_map(unpacked).any(|bytes| holds(&bytes))
}

impl Default for World {
    fn default() -> Self {
        Self::new()
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    pub fn with_stdin(command: &mut Command, stdin: impl AsRef<[u8]>) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // clyde may refuse the input before it has read all of it.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in stdout: {}", self.stdout);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}\nstderr: {}", self.stdout, self.stderr))
    }
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let code = output.status.code().unwrap_or(-1);
        Self { code, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// Waits for something that must happen. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Runs the calling test again with a network and mounts of its own, and calls `test` there.
pub fn with_loopback_alone(test: impl FnOnce()) {
    const INSIDE: &str = "TEST_HAS_OWN_NETWORK";
    if std::env::var_os(INSIDE).is_none() {
        let mut again = Command::new("unshare");
        again.arg("-Urnm").arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
        Run::of(again.args(["--exact", std::thread::current().name().unwrap()]))
            .ok()
            .prints("1 passed");
        return;
    }
    Run::of(Command::new("sh").args(["-c", "PATH=$PATH:/sbin ip link set lo up"])).ok();
    test();
}

/// Settings for a property test that is quick and gives the same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

fn worlds() -> PathBuf {
    let folder = std::env::home_dir().expect("a home folder").join(".cache/clyde-tests");
    fs::create_dir_all(&folder).unwrap();
    folder
}
