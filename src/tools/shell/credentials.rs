//! The secrets that commands cannot read, and the programs that each belongs to.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::files;
use crate::policy::{HOME_SECRETS, PRIVATE_DATA};
use crate::tools::ToolContext;

/// What commands may read of clyde's own folder, since they run it.
const RUNNABLE: [&str; 3] = ["skills", "plugins", "tools"];

const SSH: &str = "ssh scp sftp ssh-add ssh-keygen";
const GPG: &str = "gpg gpgsm gpgconf gpg-agent gpg-connect-agent keyboxd dirmngr";
const AWS: &str = "aws aws-iam-authenticator sam cdk terraform tofu pulumi eksctl";
const CONTAINERS: &str = "docker docker-compose docker-buildx podman buildah skopeo helm crane";

/// A secret in the home folder, the programs that may read it, and how the names start that they
/// may write in it as they work.
const OWNERS: &[(&str, &str, &[&str])] = &[
    (".ssh", SSH, &["known_hosts"]),
    (
        ".gnupg",
        GPG,
        &[
            ".#lk",
            "S.",
            "random_seed",
            "trustdb",
            "tofu",
            "pubring.kbx.lock",
            "public-keys.d/.#lk",
            "public-keys.d/pubring.db",
            "gnupg_spawn",
        ],
    ),
    (".aws", AWS, &["cli", "sso"]),
    (".azure", "az azure terraform tofu", &[""]),
    (".config/gcloud", "gcloud gsutil bq gke-gcloud-auth-plugin terraform tofu", &[""]),
    (".kube", "kubectl helm oc kustomize skaffold", &["cache", "http-cache"]),
    (".oci", "oci", &[]),
    (".netrc", "curl wget git-remote-http git-remote-https git-lfs pip uv poetry go", &[]),
    (".npmrc", "npm npx pnpm yarn yarnpkg bun deno corepack", &[]),
    (".pypirc", "twine flit hatch", &[]),
    (".pgpass", "psql pg_dump pg_dumpall pg_restore createdb dropdb pg_isready", &[]),
    (".git-credentials", "git git-credential-store", &[""]),
    (".config/git/credentials", "git git-credential-store", &[""]),
    (".config/gh/hosts.yml", "gh", &[]),
    (".dockercfg", CONTAINERS, &[]),
    (".docker/config.json", CONTAINERS, &[]),
    (".config/containers/auth.json", CONTAINERS, &[]),
    (".cargo/credentials", "cargo", &[]),
    (".cargo/credentials.toml", "cargo", &[]),
    (".gem/credentials", "gem bundle", &[]),
    (".vault-token", "vault terraform tofu", &[]),
    (".terraformrc", "terraform tofu", &[]),
    (".terraform.d/credentials.tfrc.json", "terraform tofu", &[]),
    (".boto", "gsutil", &[]),
    (".s3cfg", "s3cmd", &[]),
];

/// Libraries try these as a matter of course, and do without. A prompt would be noise.
const TRIED_BY_HABIT: [&str; 3] = [".netrc", ".pgpass", ".env"];

pub fn secret_paths(context: &ToolContext) -> Vec<PathBuf> {
    let (paths, store) = (&context.paths, &context.spec.settings.store_dir);
    static LINKED: OnceLock<Vec<PathBuf>> = OnceLock::new();
    let in_home = HOME_SECRETS.iter().chain(PRIVATE_DATA).map(|name| paths.home.join(name));
    let database = ["sessions.db", "sessions.db-wal"];
    let moved = store.iter().flat_map(|folder| database.map(|name| folder.join(name)));
    // The folders around a link's target must be watched for new entries too.
    let linked = LINKED.get_or_init(|| {
        let target = |path: PathBuf| Some(files::resolve(&path)).filter(|real| *real != path);
        in_home.clone().filter_map(target).collect()
    });
    in_home.chain(linked.iter().cloned()).chain(moved).chain([paths.clyde_home.clone()]).collect()
}

/// The exceptions among the secrets. The project is one, should it lie in clyde's folder.
pub fn readable_paths(context: &ToolContext) -> Vec<PathBuf> {
    let (own, root) = (&context.paths.clyde_home, &context.paths.project.root);
    let project = (root != own && root.starts_with(own)).then(|| root.clone());
    RUNNABLE.iter().map(|name| own.join(name)).chain(project).collect()
}

/// Whether it lies among secrets, but is none.
pub fn is_public(path: &Path, home: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_for_all = name == "config" || name.starts_with("known_hosts") || name.ends_with(".pub");
    (is_for_all || name == "allowed_signers")
        && path.starts_with(files::resolve(&home.join(".ssh")))
}

pub fn is_tried_by_habit(path: &Path, home: &Path) -> bool {
    TRIED_BY_HABIT.iter().any(|name| files::resolve(&home.join(name)) == path)
        || path.file_name().is_some_and(|name| name.to_string_lossy().ends_with("history"))
}

pub fn belongs_to(program: &str, path: &Path, writes: bool, home: &Path) -> bool {
    let mut owned = OWNERS.iter().filter(|(_, programs, _)| is_among(programs, program));
    owned.any(|(secret, _, state)| {
        let secret = files::resolve(&home.join(secret));
        let is_lock = path.as_os_str().to_string_lossy().strip_suffix(".lock") == secret.to_str();
        let inside = path.strip_prefix(&secret).ok().or(is_lock.then_some(Path::new("")));
        inside.is_some_and(|inside| {
            // GnuPG sets the mode of its folders at each start.
            !writes
                || path.is_dir()
                || state.iter().any(|start| inside.to_string_lossy().starts_with(start))
        })
    })
}

/// Where no listener can tell programs apart, a command gets the secrets of each that it names.
pub fn of_programs_in(command: &str, home: &Path) -> Vec<PathBuf> {
    let words = command.split(|c: char| c.is_whitespace() || ";&|()/".contains(c));
    let programs = Vec::from_iter(words.flat_map(|word| match word {
        "git" => vec![word, "ssh", "gpg", "gh", "git-remote-https"],
        _ => vec![word],
    }));
    let named =
        OWNERS.iter().filter(|(_, owners, _)| programs.iter().any(|it| is_among(owners, it)));
    named.map(|(secret, ..)| home.join(secret)).collect()
}

/// Whether the socket is that of the agent which holds this program's keys.
pub fn is_agent_of(program: &str, socket: &Path, context: &ToolContext) -> bool {
    let of_ssh = context.env.get("SSH_AUTH_SOCK").map(|it| files::resolve(it.as_ref()));
    (is_among(SSH, program) && of_ssh.as_deref() == Some(socket))
        || (is_among(GPG, program) && socket.iter().any(|name| name == "gnupg"))
}

fn is_among(programs: &str, program: &str) -> bool {
    programs.split(' ').any(|known| known.trim_end_matches(char::is_numeric) == program)
}
