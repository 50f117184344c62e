//! What has become of a Job, from what the cluster says of it and its pod.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::api::ClusterApi;
use super::frames::VERSION;
use super::manifest::{CONTAINER, JOB_LABEL};
use crate::conversation::Usage;
use crate::spec::tree::items;
use crate::text::one_line;

pub enum JobState {
    Missing,
    /// It holds what keeps the pod waiting, if the user should hear of that.
    Starting(Option<String>),
    /// It holds the pod's name.
    Running(String),
    Over(JobFault),
}

/// Each has its cause and, where the user must act, the next step.
pub enum JobFault {
    /// Another pod can carry on.
    Lost(String),
    /// It may start once another has ended.
    QuotaFull(String),
    Expired,
    Failed(String),
    /// Every session with these settings would fail alike.
    Misconfigured(String),
}

impl JobFault {
    pub fn cause(&self) -> &str {
        match self {
            Self::Expired => "its pod has passed its deadline",
            Self::Lost(why)
            | Self::QuotaFull(why)
            | Self::Failed(why)
            | Self::Misconfigured(why) => why,
        }
    }
}

/// What a pod's node has said of clyde's process in it. The cluster also marks a pod as failed when
/// its node stops answering, so the phase alone shows nothing.
pub enum PodProcess {
    /// It holds the pod's name.
    Running(String),
    /// It holds all that the pod had spent, by model, unless the node has lost that.
    Ended(Option<BTreeMap<String, Usage>>),
    Unknown,
}

impl PodProcess {
    pub fn of(pod: &Value) -> Self {
        let (status, state) = (&pod["status"], &own_container(pod)["state"]);
        let is_evicted = status["phase"] == "Failed" && status["reason"] == "Evicted";
        if is_evicted || !state["terminated"].is_null() {
            Self::Ended(tally_in(&state["terminated"]))
        } else if state["running"].is_null() {
            Self::Unknown
        } else {
            Self::Running(text(&pod["metadata"]["name"]))
        }
    }
}

fn tally_in(ended: &Value) -> Option<BTreeMap<String, Usage>> {
    serde_json::from_str(ended["message"].as_str()?).ok()
}

fn own_container(pod: &Value) -> &Value {
    let all = items(&pod["status"]["containerStatuses"]);
    all.iter().find(|it| it["name"] == CONTAINER).unwrap_or(&Value::Null)
}

pub fn pods_query(job: &str) -> String {
    format!("pods?labelSelector={JOB_LABEL}%3D{job}")
}

/// Also returns the list of the Job's pods.
pub async fn observe(api: &ClusterApi, name: &str) -> Result<(JobState, Value)> {
    let pods = api.get(&pods_query(name)).await?;
    let job = api.get(&format!("jobs/{name}")).await?;
    let conditions = items(&job["status"]["conditions"]);
    let has_ended = conditions.iter().any(|it| it["status"] == "True" && it["type"] != "Suspended");
    let state = match items(&pods["items"]).first() {
        _ if job.is_null() => JobState::Missing,
        _ if conditions.iter().any(|it| it["reason"] == "DeadlineExceeded") => {
            JobState::Over(JobFault::Expired)
        }
        Some(pod) => match state_of(pod, &api.place.kubectl()) {
            JobState::Starting(None) => state_of_volumes(api, pod).await?,
            state => state,
        },
        None if has_ended => {
            JobState::Over(JobFault::Lost("its pod was evicted or deleted".into()))
        }
        None => match last_event(api, &job, "FailedCreate").await? {
            Some(message) => JobState::Over(refused(&message, &api.place.kubectl())),
            None => JobState::Starting(None),
        },
    };
    Ok((state, pods))
}

/// The message of the newest event of this Job or pod that has this reason.
async fn last_event(api: &ClusterApi, object: &Value, reason: &str) -> Result<Option<String>> {
    let uid = text(&object["metadata"]["uid"]);
    let query = format!("events?fieldSelector=reason%3D{reason},involvedObject.uid%3D{uid}");
    Ok(items(&api.get(&query).await?["items"]).last().map(|event| text(&event["message"])))
}

/// A pod's status does not show that a volume keeps it from starting. Only its events do.
async fn state_of_volumes(api: &ClusterApi, pod: &Value) -> Result<JobState> {
    Ok(match last_event(api, pod, "FailedMount").await? {
        Some(said) if said.ends_with("\" not found") => {
            JobState::Over(JobFault::Misconfigured(format!(
                "its pod lacks a volume: {said}. Make that, or correct `kubernetes.podTemplate`"
            )))
        }
        said => JobState::Starting(said.map(|said| format!("its pod waits for a volume: {said}"))),
    })
}

/// The fault of a Job or a pod that the cluster will not make.
pub fn refused(message: &str, kubectl: &str) -> JobFault {
    match message.find("exceeded quota") {
        Some(at) => JobFault::QuotaFull(format!(
            "the namespace's quota is full ({}). See `{kubectl} describe quota`, and make room or \
             lower `kubernetes.resources`",
            &message[at..]
        )),
        None => JobFault::Misconfigured(format!(
            "the cluster refuses its Job: {message}. Correct the `kubernetes` settings; `clyde up \
             --on kubernetes --dry-run` shows the Job"
        )),
    }
}

fn text(value: &Value) -> String {
    one_line(value.as_str().unwrap_or_default(), 600)
}

fn state_of(pod: &Value, kubectl: &str) -> JobState {
    let status = &pod["status"];
    let containers = [&status["containerStatuses"], &status["initContainerStatuses"]].map(items);
    let own = own_container(pod);
    let condition = |kind: &str, holds: &str| {
        items(&status["conditions"]).iter().find(|it| it["type"] == kind && it["status"] == holds)
    };
    let lost = |why: String| JobState::Over(JobFault::Lost(why));
    let ended = &own["state"]["terminated"];
    // A runtime also gives this reason to a container that was asked to end, if any of its processes
    // was ever killed for memory.
    if ended["reason"] == "OOMKilled" && ended["exitCode"] != 0 && ended["exitCode"] != 143 {
        return JobState::Over(JobFault::Failed(
            "its pod was killed for using too much memory. Raise \
             `kubernetes.resources.limits.memory`, and run `clyde up --on kubernetes` again"
                .into(),
        ));
    }
    if status["reason"] == "Evicted" || condition("DisruptionTarget", "True").is_some() {
        let why =
            condition("DisruptionTarget", "True").map_or(&status["message"], |it| &it["message"]);
        return lost(format!("its pod was evicted ({})", text(why)));
    }
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return lost("its pod was deleted".into());
    }
    if !ended.is_null() {
        return JobState::Over(fault_of_exit(ended, &text(&own["image"])));
    }
    if let Some(fault) = containers.into_iter().flatten().find_map(|it| fault_of_wait(it, kubectl))
    {
        return JobState::Over(JobFault::Misconfigured(fault));
    }
    if status["phase"] == "Failed" {
        if let Some(fault) = containers[1].iter().find_map(fault_of_init) {
            return JobState::Over(JobFault::Failed(fault));
        }
        return lost(format!(
            "its pod failed ({} {})",
            text(&status["reason"]),
            text(&status["message"])
        ));
    }
    match own["state"]["running"].is_null() {
        false => JobState::Running(text(&pod["metadata"]["name"])),
        true => JobState::Starting(
            condition("PodScheduled", "False")
                .map(|it| format!("its pod waits for a node: {}", text(&it["message"]))),
        ),
    }
}

fn fault_of_exit(ended: &Value, image: &str) -> JobFault {
    let said = text(&ended[if tally_in(ended).is_some() { "reason" } else { "message" }]);
    let next = "Build it from this version's Containerfile, under a new tag";
    match ended["exitCode"].as_i64() {
        Some(2) => {
            let other = said.strip_prefix("this is clyde ").unwrap_or("an older one");
            JobFault::Misconfigured(format!(
                "the image {image} has another version of clyde: {other}, where this is {VERSION}. {next}"
            ))
        }
        // The runtime exits with 1 for a program of another processor or C library.
        Some(code) if (126..=128).contains(&code) || said.starts_with("exec ") => {
            JobFault::Misconfigured(format!(
                "clyde cannot start in the image {image}: {said}. {next}"
            ))
        }
        // A runtime does not always report a kill for memory as one.
        Some(137) => JobFault::Lost(
            "its pod was killed, perhaps for using more than `kubernetes.resources` gives it"
                .into(),
        ),
        Some(0 | 129..) | None => JobFault::Lost("its pod was stopped".into()),
        Some(code) => JobFault::Failed(format!(
            "its pod exited with {code}: {said}. `clyde up --on kubernetes` carries on in another"
        )),
    }
}

fn fault_of_init(container: &Value) -> Option<String> {
    let ended = &container["state"]["terminated"];
    // A higher code is that of a signal, as when the node shuts down.
    let is_own = |code: &i64| (1..=128).contains(code) || ended["reason"] == "OOMKilled";
    let code = ended["exitCode"].as_i64().filter(is_own)?;
    let said = format!("{} {}", text(&ended["reason"]), text(&ended["message"]));
    Some(format!(
        "its init container {} exited with {code} ({}). Correct it in `kubernetes.podTemplate`",
        text(&container["name"]),
        said.trim()
    ))
}

fn fault_of_wait(container: &Value, kubectl: &str) -> Option<String> {
    let waiting = &container["state"]["waiting"];
    let (said, image) = (text(&waiting["message"]), text(&container["image"]));
    match waiting["reason"].as_str()? {
        // The node only spaces out its pulls.
        _ if said.contains("pull QPS exceeded") => None,
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            Some(format!(
                "the image {image} cannot be pulled: {said}. Correct `kubernetes.image`, or give \
             `kubernetes.podTemplate` its imagePullSecrets"
            ))
        }
        "CreateContainerConfigError" | "CreateContainerError" => Some(
            match said.strip_prefix("secret \"").and_then(|it| it.strip_suffix("\" not found")) {
                Some(name) => format!(
                    "there is no Secret {name}. Make it with `{kubectl} create secret generic {name} \
                     --from-env-file=FILE`, or correct `kubernetes.secret`"
                ),
                None => format!(
                    "its container cannot be made: {said}. Correct `kubernetes.podTemplate`"
                ),
            },
        ),
        _ => None,
    }
}
