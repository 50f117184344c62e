//! The cluster's API, through one `kubectl proxy`.
//!
//! That brings the user's own set-up and sign-in. A `kubectl exec` for each pod would too, but at
//! tens of megabytes each.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::try_join_all;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::config::Paths;
use crate::process::{Child, ChildEnv, Command};
use crate::text::one_line;
use crate::{files, provider};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 7;
/// A group, a resource and its verbs.
const PERMISSIONS: [(&str, &str, &[&str]); 4] = [
    ("batch", "jobs", &["create", "get", "delete"]),
    ("", "pods", &["list", "watch"]),
    ("", "pods/exec", &["get", "create"]),
    ("", "events", &["list"]),
];
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// A namespace of a cluster. Inside a pod there is no context.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct ClusterPlace {
    pub context: Option<String>,
    pub namespace: String,
}

pub struct ClusterApi {
    pub place: ClusterPlace,
    http: reqwest::Client,
    socket: PathBuf,
    /// The last thing that kubectl has complained of.
    complaint: Arc<Mutex<String>>,
    _proxy: Child,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiRefusal {
    pub status: StatusCode,
    pub message: String,
}

fn kubectl(paths: &Paths, context: Option<&str>) -> Result<Command> {
    ensure!(
        which::which("kubectl").is_ok(),
        "kubectl is not on the PATH; install it, and check that `kubectl get pods` works"
    );
    let command = Command::new("kubectl", &paths.home, &ChildEnv::default());
    Ok(command.args(context.map(|context| format!("--context={context}"))))
}

impl ClusterPlace {
    /// Fills in what the settings leave out, so that a later change of context loses no pod.
    pub async fn find(
        paths: &Paths,
        context: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Self> {
        let view = kubectl(paths, context)?.args(["config", "view", "--minify", "--output=json"]);
        let ran = view.capture(b"", TIME_LIMIT).await?;
        let is_in_pod = context.is_none() && crate::env::is_set("KUBERNETES_SERVICE_HOST");
        ensure!(
            ran.code == Some(0) || is_in_pod,
            "kubectl has no cluster to use: {}. `kubectl config get-contexts` lists those that \
             `kubernetes.context` can name",
            one_line(&ran.stderr, 300)
        );
        let config: Value = serde_json::from_str(&ran.stdout).unwrap_or_default();
        let current = &config["contexts"][0];
        let namespace = namespace.or(current["context"]["namespace"].as_str()).unwrap_or("default");
        Ok(Self { context: current["name"].as_str().map(Into::into), namespace: namespace.into() })
    }

    /// The start of a command that the user can run.
    pub fn kubectl(&self) -> String {
        let context = self.context.iter().flat_map(|context| ["--context", context]);
        let words = ["kubectl"].into_iter().chain(context).chain(["-n", &self.namespace]);
        shlex::try_join(words).unwrap_or_default()
    }
}

impl ClusterApi {
    pub async fn connect(paths: &Paths, place: ClusterPlace) -> Result<Self> {
        files::create_private_dir(&paths.sockets())?;
        let socket =
            paths.sockets().join(format!("kubectl-{:.8}", uuid::Uuid::new_v4().to_string()));
        // It passes on only what clyde asks for. By default it would refuse `exec`.
        let namespaced = format!("/namespaces/{}/(jobs|pods|events)", place.namespace);
        let command = kubectl(paths, place.context.as_deref())?
            .args(["proxy", "--append-server-path", "--reject-paths=^$"])
            .args([format!("--accept-paths={namespaced},{REVIEWS}")])
            .args(["--unix-socket".as_ref(), socket.as_os_str()]);
        let mut proxy = command.spawn()?;
        let (out, errors) = proxy.stdout.as_mut().zip(proxy.stderr.take()).context("no pipes")?;
        let complaint = Arc::new(Mutex::new(String::new()));
        let (last, mut lines) = (complaint.clone(), BufReader::new(errors).lines());
        let listening = tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *last.lock() = one_line(line.split_once("] ").map_or(&line, |it| it.1), 300);
            }
        });
        let mut out = BufReader::new(out).lines();
        if !matches!(tokio::time::timeout(TIME_LIMIT, out.next_line()).await, Ok(Ok(Some(_)))) {
            let _ = tokio::time::timeout(Duration::from_secs(1), listening).await;
            let (said, kubectl) = (complaint.lock().clone(), place.kubectl());
            bail!("`kubectl proxy` did not start: {said}. Check that `{kubectl} get pods` works");
        }
        let http = provider::client_on_socket(&socket)?;
        let api = Self { place, http, socket, complaint, _proxy: proxy };
        api.check_permissions().await?;
        Ok(api)
    }

    async fn check_permissions(&self) -> Result<()> {
        let ask = async |(group, whole, verb): (&str, &str, &str)| {
            let (resource, subresource) = whole.split_once('/').unwrap_or((whole, ""));
            let review = json!({
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SelfSubjectAccessReview",
                "spec": {"resourceAttributes": {
                    "namespace": self.place.namespace, "group": group, "resource": resource,
                    "subresource": subresource, "verb": verb,
                }},
            });
            let answer = self.once(Method::POST, REVIEWS, Some(&review)).await?;
            anyhow::Ok((answer["status"]["allowed"] != true).then(|| format!("{verb} {whole}")))
        };
        let mut needed = Vec::new();
        for (group, resource, verbs) in PERMISSIONS {
            needed.extend(verbs.iter().map(|verb| ask((group, resource, verb))));
        }
        let lacking = try_join_all(needed).await.map_err(|error| self.unreachable(&error))?;
        let lacking = Vec::from_iter(lacking.into_iter().flatten());
        ensure!(
            lacking.is_empty(),
            "in the namespace {} you may not {}. Ask its administrator for that, or set \
             `kubernetes.namespace` to one of yours",
            self.place.namespace,
            lacking.join(", ")
        );
        Ok(())
    }

    fn unreachable(&self, error: &anyhow::Error) -> anyhow::Error {
        let kubectl = self.place.kubectl();
        anyhow!("the cluster cannot be used: {error:#}. Check that `{kubectl} get pods` works")
    }

    /// `rest` starts with the kind, such as `jobs/NAME` or `pods?QUERY`.
    pub fn path(&self, rest: &str) -> String {
        let group = if rest.starts_with("jobs") { "apis/batch" } else { "api" };
        format!("/{group}/v1/namespaces/{}/{rest}", self.place.namespace)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://localhost{path}")).timeout(TIME_LIMIT)
    }

    /// Returns null if there is no such thing.
    pub async fn get(&self, rest: &str) -> Result<Value> {
        self.call(Method::GET, rest, None, StatusCode::NOT_FOUND).await
    }

    /// A Job that exists already is left as it is.
    pub async fn create_job(&self, job: &Value) -> Result<()> {
        // Otherwise the cluster drops a misspelt key, such as that of a limit or a node selector.
        let rest = "jobs?fieldValidation=Strict";
        self.call(Method::POST, rest, Some(job), StatusCode::CONFLICT).await.map(drop)
    }

    pub async fn delete_job(&self, name: &str) -> Result<()> {
        let rest = format!("jobs/{name}?propagationPolicy=Background");
        self.call(Method::DELETE, &rest, None, StatusCode::NOT_FOUND).await.map(drop)
    }

    /// Returns once a pod of this list has changed, or after some seconds.
    pub async fn until_changed(&self, query: &str, list: &Value, seconds: u32) {
        let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let rest = format!("{query}&watch=1&resourceVersion={version}&timeoutSeconds={seconds}");
        match self.request(Method::GET, &self.path(&rest)).send().await {
            Ok(mut events) if events.status().is_success() => drop(events.chunk().await),
            _ => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }

    /// Tries again for half a minute, unless the cluster itself says no.
    async fn call(
        &self,
        method: Method,
        rest: &str,
        body: Option<&Value>,
        harmless: StatusCode,
    ) -> Result<Value> {
        let mut tries = 0;
        loop {
            let error = match self.once(method.clone(), &self.path(rest), body).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            match error.downcast_ref::<ApiRefusal>().map(|refusal| refusal.status.as_u16()) {
                Some(status) if status == harmless => return Ok(Value::Null),
                Some(400 | 403..=428) => return Err(error),
                _ if tries == RETRIES => return Err(self.unreachable(&error)),
                _ => tokio::time::sleep(Duration::from_millis(250 << tries)).await,
            }
            tries += 1;
        }
    }

    async fn once(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let request = self.request(method, path);
        let response = body.into_iter().fold(request, RequestBuilder::json).send().await?;
        match response.status().is_success() {
            true => Ok(response.json().await?),
            false => Err(self.refusal(response).await.into()),
        }
    }

    pub async fn refusal(&self, response: reqwest::Response) -> ApiRefusal {
        let (status, body) =
            (response.status(), response.json::<Value>().await.unwrap_or_default());
        if let Some(message) = body["message"].as_str() {
            return ApiRefusal { status, message: one_line(message, 600) };
        }
        // Of a cluster that it cannot reach, kubectl tells only on its standard error.
        tokio::time::sleep(Duration::from_millis(50)).await;
        ApiRefusal { status, message: format!("{status} {}", self.complaint.lock()).trim().into() }
    }
}

impl Drop for ClusterApi {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.socket);
    }
}
