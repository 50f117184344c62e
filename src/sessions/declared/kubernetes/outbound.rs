//! What goes to a pod: the worktree's files, the resolved spec and the conversation, without the
//! user's keys.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use serde_json::{Value, json};

use super::frames::{self, FileForm, FileFrame, PodStart, ToPod};
use super::link::PodLink;
use super::manifest::require_own_engine;
use crate::extensions::plugins;
use crate::provider::Providers;
use crate::redact::Redactor;
use crate::sessions::ResolvedSession;
use crate::spec::{HookPoint, SessionSpec, Verdict, family, tree};
use crate::text;
use crate::workspace::{MAX_FILE_BYTES, files_not_ignored, read_plain_file};

/// These mean something only on this machine, or have been resolved into the rest.
const LOCAL_KEYS: [&str; 8] = [
    "profile",
    "storeDir",
    "kubernetes",
    "statusLine",
    "background",
    "engines",
    "engineArgs",
    "fallbackEngines",
];
/// A shorter key is a stand-in, as for a local server, and may be any word.
const MIN_KEY_BYTES: usize = 12;

/// All of a resolution that a pod needs.
pub struct PodParcel {
    pub settings: Value,
    pub roots: Vec<String>,
    pub trusted: BTreeMap<String, String>,
    /// The keys of the settings that were left out as secrets.
    pub withheld: Vec<String>,
    root: PathBuf,
    keys: Vec<String>,
}

/// A guard that a pod would go without stops the launch.
pub fn require_portable(ResolvedSession { paths, resolved, .. }: &ResolvedSession) -> Result<()> {
    // A session may have its engine from its parent, or from an earlier run.
    require_own_engine("it", resolved.spec.settings.other_engine())?;
    let guards = |spec: &SessionSpec| {
        spec.hooks.iter().filter(|hook| HookPoint::GUARDS.contains(&hook.event)).count()
    };
    ensure!(
        guards(&plugins::with_installed_hooks(&resolved.spec, paths)) == guards(&resolved.spec),
        "a plugin has a hook that guards this session, and plugins do not go to a pod. Leave it \
         out with `plugins` in the declaration, and put its hook in the settings"
    );
    Ok(())
}

impl PodParcel {
    pub fn of(session: &ResolvedSession) -> Result<Self> {
        let (paths, spec) = (&session.paths, &session.resolved.spec);
        let providers = Providers::new(&spec.settings, paths);
        let mut settings = json!(spec.settings);
        settings["hooks"] = json!(spec.hooks);
        settings["permissionMode"] = json!(session.opening_mode()?);
        LOCAL_KEYS.into_iter().for_each(|key| drop(tree::take(&mut settings, key)));
        // With no model named, the Secret's key chooses the provider.
        if let Some(model) = session.model_name() {
            (settings["model"], settings["fast"]) = (model.into(), false.into());
        }
        settings["outputStyle"] = json!(spec.style.as_ref().map(|style| {
            format!(
                "---\nkeep-coding-instructions: {}\n---\n{}",
                style.keep_coding_instructions, style.text
            )
        }));
        // In the pod such a rule would count from the project, and so allow something else.
        let allowed = spec.rules.iter().filter(|rule| {
            let is_anchored = rule.text.contains("(/") && !rule.text.contains("(//");
            let is_project = [&paths.project.root, &paths.project.main].contains(&&rule.anchor);
            rule.verdict == Verdict::Allow && (is_project || !is_anchored)
        });
        settings["permissions"]["allow"] = allowed.map(|rule| rule.text.as_str()).collect();

        let mut keys = providers.secrets();
        keys.retain(|key| key.len() >= MIN_KEY_BYTES);
        let mut withheld = Vec::new();
        withhold_secrets(&mut settings, "", &keys, &mut withheld)?;
        let roots =
            [&paths.project.root, &paths.project.main].map(|it| it.to_string_lossy().into());
        let (trusted, root) = (session.config.trust_record().clone(), paths.project.root.clone());
        Ok(Self { settings, roots: roots.into(), trusted, withheld, root, keys })
    }

    /// Sends what git does not ignore. Returns the files that were left out, each with a remark.
    pub async fn send_files(&self, link: &mut PodLink) -> Result<Vec<(PathBuf, String)>> {
        let (root, mut remarks) = (self.root.clone(), Vec::new());
        let keys = Vec::from_iter(self.keys.iter().map(memmem::Finder::new));
        for path in tokio::task::spawn_blocking(move || files_not_ignored(&root)).await?? {
            let shown = path.display();
            // This must not be an `io::Error`, which would stand for a broken connection.
            match read_file(&self.root.join(&path))
                .map_err(|error| anyhow::anyhow!("cannot read {shown}: {error}"))?
            {
                None => remarks.push((path.clone(), too_large(&path, "is not in the pod"))),
                Some((FileForm::Gone | FileForm::Folder, _)) => {}
                Some((_, content)) if keys.iter().any(|key| key.find(&content).is_some()) => {
                    let remark = format!("{shown} holds a key of yours, so it is not in the pod");
                    remarks.push((path.clone(), remark));
                }
                Some((form, content)) => {
                    let file = ToPod::File(FileFrame { path: path.into(), form });
                    link.queue(frames::encode(&file, &content)?).await?;
                }
            }
        }
        Ok(remarks)
    }

    pub async fn send_start(&self, link: &mut PodLink, start: PodStart) -> Result<()> {
        let mut json = serde_json::to_string(&ToPod::Start(start.into()))?;
        for key in &self.keys {
            json = json.replace(&in_json(key), "[a key]");
        }
        link.queue(frames::framed(json.as_bytes(), &[])?).await?;
        link.flush().await.context("cannot send the session")
    }
}

/// Text as it stands inside a string of JSON.
pub fn in_json(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

pub fn too_large(path: &Path, fate: &str) -> String {
    format!("{} is over {}, so it {fate}", path.display(), text::size(MAX_FILE_BYTES))
}

/// What a path holds, as it travels. Returns `None` if it is too large.
pub fn read_file(path: &Path) -> io::Result<Option<(FileForm, Vec<u8>)>> {
    let about = path.symlink_metadata().ok();
    Ok(Some(match about {
        Some(about) if about.is_symlink() => {
            (FileForm::Link, fs::read_link(path)?.into_os_string().into_vec())
        }
        Some(about) if about.is_dir() => (FileForm::Folder, Vec::new()),
        Some(about) if about.len() > MAX_FILE_BYTES => return Ok(None),
        Some(about) if about.is_file() => {
            let is_executable = about.permissions().mode() & 0o100 != 0;
            let form = if is_executable { FileForm::Executable } else { FileForm::Plain };
            (form, read_plain_file(path, MAX_FILE_BYTES)?)
        }
        _ => (FileForm::Gone, Vec::new()),
    }))
}

/// Takes out the variables and headers that are secrets, and the commands that print keys.
fn withhold_secrets(
    value: &mut Value,
    key: &str,
    keys: &[String],
    withheld: &mut Vec<String>,
) -> Result<()> {
    let has_secrets =
        ["env", "providerEnv", "headers", "oauth"].contains(&key.rsplit('.').next().unwrap_or(key));
    let is_secret = |name: &str, text: &str| {
        let mut found = Redactor::default();
        found.add_variable(name, text);
        let is_named = name.eq_ignore_ascii_case("authorization") || !found.is_empty();
        keys.iter().any(|key| text.contains(key)) || (is_named && !text.contains("${"))
    };
    match value {
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| withhold_secrets(item, key, keys, withheld))?;
        }
        Value::Object(table) => {
            for (name, inner) in table {
                let key = format!("{key}.{name}").trim_start_matches('.').to_owned();
                match (name.as_str(), inner.as_str()) {
                    (family::ITEM_VARIABLE, _) => {}
                    ("url" | "httpUrl" | "baseUrl", Some(url)) if is_secret(name, url) => bail!(
                        "`{key}` has a secret in it, which clyde does not send to a pod; give the \
                         declaration an address with none"
                    ),
                    (_, Some(text))
                        if name == "apiKeyCommand" || (has_secrets && is_secret(name, text)) =>
                    {
                        *inner = Value::Null;
                        withheld.push(key);
                    }
                    _ => withhold_secrets(inner, &key, keys, withheld)?,
                }
            }
        }
        _ => {}
    }
    Ok(())
}
