//! The Job of a session. It holds nothing of the work, not even the item.

use anyhow::Result;
use serde_json::{Value, json};

use super::frames::{POD_FLAG, TALLY_FILE, VERSION};
use crate::config::POD_VARIABLE;
use crate::error::usage;
use crate::sessions::declared::assignment::{Assignment, AssignmentAction};
use crate::spec::tree;

pub const CONTAINER: &str = "clyde";
pub const JOB_LABEL: &str = "clyde/job";
const FOLDER: &str = "/work";
const DEFAULT_DEADLINE_SECONDS: u64 = 24 * 60 * 60;
/// A Job whose pod has died stays this long, to say why.
const KEPT_SECONDS: u64 = 60 * 60;

/// These are for `--dry-run`. A Job's name ends in its session's id, which a new one does not have yet.
pub fn manifests(assignments: &[Assignment]) -> Result<Vec<Value>> {
    let due = assignments.iter().filter(|it| it.action != AssignmentAction::Skip && !it.is_in_pod);
    due.map(|it| job(it, &job_name(it, &blake3::hash(it.name.as_bytes()).to_hex()))).collect()
}

/// A session's Job always has the same name, so the cluster refuses it a second Job.
pub fn job_name(assignment: &Assignment, uuid: &str) -> String {
    let lower = assignment.declared_as.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    format!("clyde-{:.30}-{:.12}", Vec::from_iter(words).join("-"), uuid.replace('-', ""))
}

/// Another agent's login and its own transcript are on this machine, and do not travel.
pub fn require_own_engine(subject: &str, other: Option<&str>) -> Result<()> {
    let Some(engine) = other else { return Ok(()) };
    Err(usage(format!(
        "{subject} has the engine {engine}, and a pod runs only clyde's own. Run it without `--on \
         kubernetes`, or declare it with `engine = \"clyde\"`"
    )))
}

pub fn job(assignment: &Assignment, name: &str) -> Result<Value> {
    require_own_engine(
        &format!("sessions.{}", assignment.declared_as),
        assignment.engine.as_deref(),
    )?;
    let settings = &assignment.cluster;
    let is_label = |it: &String| it.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if !settings.namespace.iter().all(|it| !it.is_empty() && is_label(it)) {
        return Err(usage("`kubernetes.namespace` may have only a-z, 0-9 and dashes; correct it"));
    }
    let given = json!(settings.pod_template);
    let mut others = tree::items(&given["spec"]["containers"]).to_vec();
    let own = others.extract_if(.., |it| it["name"] == CONTAINER).last().unwrap_or_default();
    let mut container = layered(
        json!({"securityContext": {"capabilities": {"drop": ["ALL"]}}}),
        &own,
        json!({
            "name": CONTAINER,
            "image": settings.image,
            "command": ["clyde"],
            "args": [POD_FLAG, VERSION],
            "workingDir": FOLDER,
            "env": [
                {"name": POD_VARIABLE, "value": "1"},
                {"name": "CLYDE_HOME", "value": format!("{FOLDER}/state")},
            ],
            "envFrom": settings.secret.as_ref().map(|name| json!([{"secretRef": {"name": name}}])),
            "resources": settings.resources,
            "volumeMounts": [{"name": "work", "mountPath": FOLDER}],
            "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false},
            "terminationMessagePath": format!("{FOLDER}/{TALLY_FILE}"),
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }),
    );
    container["args"] = json!([POD_FLAG, VERSION]);
    container["command"] = json!(["clyde"]);
    if container.get("image").is_none() {
        return Err(usage(format!(
            "sessions.{} has no image to run in; set `kubernetes.image` to one that has clyde {}, \
             git and bash",
            assignment.declared_as,
            env!("CARGO_PKG_VERSION")
        )));
    }
    let labels = json!({"app.kubernetes.io/managed-by": "clyde", JOB_LABEL: name});
    let has_volume = tree::items(&given["spec"]["volumes"]).iter().any(|it| it["name"] == "work");
    let mut template = layered(
        json!({"spec": {
            "enableServiceLinks": false,
            "securityContext": {
                "runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }}),
        &given,
        json!({"metadata": {"labels": labels}, "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true},
            "volumes": (!has_volume).then(|| json!([{"name": "work", "emptyDir": {}}])),
        }}),
    );
    template["spec"]["containers"] = [container].into_iter().chain(others).collect();
    let deadline = settings.deadline.map_or(DEFAULT_DEADLINE_SECONDS, |it| it.duration().as_secs());
    let mut job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            // A new pod would have nothing to work on, so clyde replaces a lost one itself.
            "backoffLimit": 0,
            "activeDeadlineSeconds": deadline.max(1),
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": template,
        },
    });
    settings.namespace.iter().for_each(|it| job["metadata"]["namespace"] = it.as_str().into());
    Ok(job)
}

/// The user's table over the defaults, and under what clyde needs, whose lists add to the user's.
fn layered(mut whole: Value, given: &Value, needed: Value) -> Value {
    tree::overlay(&mut whole, given);
    for (path, value) in tree::leaves(&needed).into_iter().filter(|(_, value)| !value.is_null()) {
        let mut value = value.clone();
        if let (Value::Array(own), Some(earlier)) = (&mut value, tree::at(&whole, &path)) {
            own.splice(..0, tree::items(earlier).iter().cloned());
        }
        tree::insert(&mut whole, &path, value);
    }
    whole
}
