//! A stand-in for kubectl and its cluster. Each pod is the real clyde, in a folder of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Message, WebSocket};

/// Its proxy is a link to the socket of the server in this process.
const KUBECTL: &str = r#"#!/bin/bash
case "$*" in
*"config view"*) echo '{"contexts": [{"name": "test", "context": {"namespace": "team"}}]}' ;;
*proxy*) ln -s "${0%/*}/api" "${!#}" && echo "Starting to serve" && exec sleep 100000 ;;
*) exit 1 ;;
esac
"#;

pub struct Cluster {
    /// Holds `kubectl`, and the folders and logs of the pods.
    pub folder: PathBuf,
    state: Arc<Mutex<ClusterState>>,
}

#[derive(Default)]
pub struct ClusterState {
    /// The variables of every Secret.
    pub secret: Vec<(String, String)>,
    /// A verb and resource, such as `create jobs`.
    pub forbidden: Option<&'static str>,
    /// How many pods there may be.
    pub quota: Option<usize>,
    /// No pod runs, and each has this status.
    pub status: Option<Value>,
    /// What each `exec` prints, in place of reaching the pod.
    pub forged: Option<Vec<u8>>,
    /// Every manifest so far.
    pub manifests: Vec<Value>,
    /// Of each pod that is gone.
    pub lives: Vec<Duration>,
    jobs: BTreeMap<String, Job>,
    forgotten: Vec<Pod>,
    clyde: PathBuf,
    folder: PathBuf,
    is_down: bool,
}

struct Job {
    /// `None` if the quota has kept it out.
    pod: Option<Pod>,
    has_failed: bool,
}

struct Pod {
    folder: PathBuf,
    process: Option<Child>,
    status: Option<Value>,
    is_deleted: bool,
    /// The file that the manifest names for its termination message.
    message: PathBuf,
    began: Instant,
}

impl Cluster {
    pub fn start(folder: &Path, clyde: &Path, secret: Vec<(String, String)>) -> Self {
        fs::create_dir_all(folder).unwrap();
        // Written by another process, so that no child of this one can hold it open for writing.
        let mut write = Command::new("sh");
        write.args(["-c", r#"printf %s "$0" > kubectl"#, KUBECTL]).current_dir(folder);
        assert!(write.status().unwrap().success());
        fs::set_permissions(folder.join("kubectl"), fs::Permissions::from_mode(0o755)).unwrap();
        let state =
            ClusterState { secret, clyde: clyde.into(), folder: folder.into(), ..<_>::default() };
        let (state, listener) =
            (Arc::new(Mutex::new(state)), UnixListener::bind(folder.join("api")).unwrap());
        let shared = state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !lock(&shared).is_down) {
                let shared = shared.clone();
                std::thread::spawn(move || serve(socket, &shared));
            }
        });
        Self { folder: folder.into(), state }
    }

    /// A PATH on which this is the `kubectl`.
    pub fn path(&self) -> String {
        format!("{}:/usr/local/bin:/usr/bin:/bin", self.folder.display())
    }

    pub fn state(&self) -> MutexGuard<'_, ClusterState> {
        lock(&self.state)
    }

    pub fn job_count(&self) -> usize {
        self.state().jobs.len()
    }

    /// Kills every pod with no warning, and gives it this status.
    pub fn kill_pods(&self, status: &Value) {
        for pod in self.state().jobs.values_mut().filter_map(|job| job.pod.as_mut()) {
            pod.status = Some(status.clone());
            pod.end();
        }
    }

    /// Kills every pod with no warning. Its node reports that, with its termination message.
    pub fn crash_pods(&self) {
        let mut state = self.state();
        for process in state.jobs.values_mut().filter_map(|job| job.pod.as_mut()?.process.as_mut())
        {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// The cluster forgets every pod before its process has ended, as after `delete --force`.
    pub fn force_delete_pods(&self) {
        let state = &mut *self.state();
        for job in state.jobs.values_mut() {
            job.has_failed = true;
            state.forgotten.extend(job.pod.take());
        }
    }

    /// Asks every pod to end, as a node does before it kills one.
    pub fn terminate_pods(&self) {
        for pod in self.state().jobs.values_mut().filter_map(|job| job.pod.as_mut()) {
            pod.is_deleted = true;
            let process = pod.process.as_ref().unwrap();
            // SAFETY: a running pod has not been waited for, so the id is still its own.
            unsafe { libc::kill(process.id() as i32, libc::SIGTERM) };
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.kill_pods(&Value::Null);
        self.state().forgotten.iter_mut().for_each(Pod::end);
        self.state().is_down = true;
        let _ = UnixStream::connect(self.folder.join("api"));
    }
}

fn lock(state: &Mutex<ClusterState>) -> MutexGuard<'_, ClusterState> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pod {
    fn end(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    fn described(&mut self, name: &str) -> Value {
        let exit = self.process.as_mut().and_then(|process| process.try_wait().unwrap());
        let said = || match fs::read_to_string(&self.message) {
            Ok(message) if !message.is_empty() => message,
            _ => fs::read_to_string(self.folder.with_extension("log")).unwrap(),
        };
        let state = match exit.map(|exit| exit.code().unwrap_or(137)) {
            Some(code) => json!({"terminated": {"exitCode": code, "message": said()}}),
            None => json!({"running": {}}),
        };
        let own = json!({"containerStatuses": [{"name": "clyde", "state": state}]});
        json!({
            "metadata": {"name": name, "deletionTimestamp": self.is_deleted.then_some("now")},
            "spec": {"nodeName": "node-7"},
            "status": self.status.clone().unwrap_or(own),
        })
    }
}

impl ClusterState {
    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.clyde);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").current_dir(folder);
        command.env("HOME", folder.join("home")).env("TMPDIR", folder.join("tmp"));
        command.stdin(Stdio::null());
        command
    }

    fn start_pod(&self, container: &Value) -> Pod {
        let folder = self.folder.join(self.manifests.len().to_string());
        ["home", "tmp"].iter().for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
        let (mut command, log) =
            (self.command(&folder), File::create(folder.with_extension("log")).unwrap());
        command.args(container["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
        for variable in container["env"].as_array().unwrap() {
            let value =
                variable["value"].as_str().unwrap().replace("/work", folder.to_str().unwrap());
            command.env(variable["name"].as_str().unwrap(), value);
        }
        command.envs(self.secret.clone()).stdout(log.try_clone().unwrap()).stderr(log);
        let process = self.status.is_none().then(|| command.spawn().unwrap());
        let message = container["terminationMessagePath"].as_str().unwrap_or_default();
        let message = message.replace("/work", folder.to_str().unwrap()).into();
        let (status, began) = (self.status.clone(), Instant::now());
        Pod { folder, process, status, is_deleted: false, message, began }
    }

    fn answer(&mut self, method: &str, rest: &str, body: Value) -> Option<Value> {
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let selected = query.rsplit("%3D").next()?;
        Some(match (method, path.split_once('/').unwrap_or((path, ""))) {
            ("POST", ("jobs", _)) => {
                let pods = self.jobs.values().filter(|job| job.pod.is_some()).count();
                let container = &body["spec"]["template"]["spec"]["containers"][0];
                let pod =
                    self.quota.is_none_or(|most| pods < most).then(|| self.start_pod(container));
                let job = Job { pod, has_failed: false };
                let earlier = self.jobs.insert(body["metadata"]["name"].as_str()?.into(), job);
                assert!(earlier.is_none(), "a session was given a second Job");
                self.manifests.push(body.clone());
                body
            }
            ("POST", _) => {
                let asked = &body["spec"]["resourceAttributes"];
                let asked = format!("{} {}", asked["verb"].as_str()?, asked["resource"].as_str()?);
                json!({"status": {"allowed": self.forbidden != Some(&asked)}})
            }
            ("DELETE", ("jobs", name)) => {
                if let Some(mut pod) = self.jobs.remove(name)?.pod {
                    pod.end();
                    self.lives.push(pod.began.elapsed());
                }
                json!({})
            }
            (_, ("jobs", name)) => {
                let status = if self.jobs.get(name)?.has_failed { "True" } else { "False" };
                let conditions = json!([{"type": "Failed", "status": status}]);
                json!({"metadata": {"uid": name}, "status": {"conditions": conditions}})
            }
            (_, ("pods", _)) => {
                let pod = self.jobs.get_mut(selected).and_then(|job| job.pod.as_mut());
                json!({"items": Vec::from_iter(pod.map(|pod| pod.described(selected)))})
            }
            _ => {
                json!({"items": [{"message": "Error creating: pods \"x\" is forbidden: exceeded quota: few"}]})
            }
        })
    }
}

fn serve(mut socket: UnixStream, state: &Mutex<ClusterState>) -> Option<()> {
    let mut reader = BufReader::new(socket.try_clone().ok()?);
    loop {
        let head = Vec::from_iter(
            (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()),
        );
        let [method, target, _] = Vec::from_iter(head.first()?.split(' '))[..] else { return None };
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        let rest = target.split_once("/namespaces/team/").map_or(target, |it| it.1);
        if let Some((pod, _)) = rest.strip_prefix("pods/").and_then(|it| it.split_once("/exec")) {
            return exec(socket, state, pod);
        }
        if rest.contains("watch=1") {
            std::thread::sleep(Duration::from_millis(10));
        }
        let answer =
            lock(state).answer(method, rest, serde_json::from_slice(&body).unwrap_or_default());
        let (status, body) = answer.map_or((404, "{}".into()), |answer| (200, answer.to_string()));
        write!(socket, "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .ok()?;
    }
}

fn exec(mut socket: UnixStream, state: &Mutex<ClusterState>, pod: &str) -> Option<()> {
    let (mut command, forged) = {
        let state = lock(state);
        (state.command(&state.jobs.get(pod)?.pod.as_ref()?.folder), state.forged.clone())
    };
    socket
        .write_all(b"HTTP/1.1 101 -\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
        .ok()?;
    let side = || WebSocket::from_raw_socket(socket.try_clone().unwrap(), Role::Server, None);
    let (mut incoming, mut outgoing) = (side(), side());
    if let Some(forged) = forged {
        outgoing.send(Message::binary([&[1], &forged[..]].concat())).ok()?;
        while incoming.read().is_ok() {}
        return None;
    }
    command.arg("--pod-link").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut link = command.spawn().ok()?;
    let (mut input, mut output) = (link.stdin.take().unwrap(), link.stdout.take().unwrap());
    std::thread::spawn(move || {
        while incoming
            .read()
            .is_ok_and(|it| input.write_all(it.into_data().get(1..).unwrap_or_default()).is_ok())
        {
        }
    });
    let mut buffer = vec![1; 32 << 10];
    while let Ok(count @ 1..) = output.read(&mut buffer[1..])
        && outgoing.send(Message::binary(buffer[..=count].to_vec())).is_ok()
    {}
    let _ = socket.shutdown(std::net::Shutdown::Both);
    let _ = link.kill();
    link.wait().ok().map(drop)
}
