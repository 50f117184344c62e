//! Files that hold secrets, known by their names, and the programs that each belongs to.

use std::path::{Path, PathBuf};

use crate::config::Paths;
use crate::env;
use crate::redact::has_secret_name;

pub const SSH_PROGRAMS: &str = "ssh scp sftp ssh-add ssh-keygen";
pub const GPG_PROGRAMS: &str = "gpg gpgsm gpgconf gpg-agent gpg-connect-agent keyboxd dirmngr";
const GPG_STATE: &str = ".#lk S. random_seed trustdb tofu pubring.kbx.lock public-keys.d/.#lk \
    public-keys.d/pubring.db gnupg_spawn";
const AWS: &str = "aws aws-iam-authenticator sam cdk terraform tofu pulumi eksctl";
const GOOGLE: &str = "gcloud gsutil bq gke-gcloud-auth-plugin terraform tofu";
const NETRC: &str = "curl wget git-remote-http git-remote-https git-lfs pip uv poetry go";
const POSTGRES: &str = "psql pg_dump pg_dumpall pg_restore createdb dropdb pg_isready";
const MYSQL: &str = "mysql mysqldump mysqladmin mariadb mariadb-dump mariadb-admin";
const CONTAINERS: &str = "docker docker-compose docker-buildx podman buildah skopeo helm crane";

pub struct HomeSecret {
    /// The secret's usual place in the home folder. The path of a folder ends in a slash.
    path: &'static str,
    /// The variables that move it, each with the rest of the way.
    moved_by: &'static str,
    /// The programs that may read it.
    pub owners: &'static str,
    /// How the names start that they may write in it as they work, or `*` for all.
    pub state: &'static str,
}

const fn row(
    path: &'static str,
    moved_by: &'static str,
    owners: &'static str,
    state: &'static str,
) -> HomeSecret {
    HomeSecret { path, moved_by, owners, state }
}

const HOME_SECRETS: &[HomeSecret] = &[
    row(".ssh/", "", SSH_PROGRAMS, "known_hosts"),
    row(".gnupg/", "GNUPGHOME", GPG_PROGRAMS, GPG_STATE),
    row(".aws/", "AWS_SHARED_CREDENTIALS_FILE", AWS, "cli sso"),
    row(".azure/", "AZURE_CONFIG_DIR", "az azure terraform tofu", "*"),
    row(".config/gcloud/", "CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS", GOOGLE, "*"),
    row(".kube/", "KUBECONFIG", "kubectl helm oc kustomize skaffold", "cache http-cache"),
    row(".oci/", "", "oci", ""),
    row(".password-store/", "PASSWORD_STORE_DIR", "", ""),
    row(".env", "", "", ""),
    row(".netrc", "NETRC", NETRC, ""),
    row(".npmrc", "NPM_CONFIG_USERCONFIG", "npm npx pnpm yarn yarnpkg bun deno corepack", ""),
    row(".pypirc", "", "twine flit hatch", ""),
    row(".pgpass", "PGPASSFILE", POSTGRES, ""),
    row(".git-credentials", "", "git git-credential-store", "*"),
    row(
        ".config/git/credentials",
        "XDG_CONFIG_HOME/git/credentials",
        "git git-credential-store",
        "*",
    ),
    row(".config/gh/hosts.yml", "GH_CONFIG_DIR/hosts.yml XDG_CONFIG_HOME/gh/hosts.yml", "gh", ""),
    row(".dockercfg", "", CONTAINERS, ""),
    row(".docker/config.json", "DOCKER_CONFIG/config.json", CONTAINERS, ""),
    row(".config/containers/auth.json", "XDG_RUNTIME_DIR/containers/auth.json", CONTAINERS, ""),
    row(".cargo/credentials", "CARGO_HOME/credentials", "cargo", ""),
    row(".cargo/credentials.toml", "CARGO_HOME/credentials.toml", "cargo", ""),
    row(".gem/credentials", "", "gem bundle", ""),
    row(".vault-token", "", "vault terraform tofu", ""),
    row(".terraformrc", "TF_CLI_CONFIG_FILE", "terraform tofu", ""),
    row(".terraform.d/credentials.tfrc.json", "", "terraform tofu", ""),
    row(".boto", "", "gsutil", ""),
    row(".s3cfg", "", "s3cmd", ""),
    row(".my.cnf", "", MYSQL, ""),
    row(".mylogin.cnf", "", MYSQL, ""),
    row(".m2/settings.xml", "", "java mvnd", ""),
    row(".m2/settings-security.xml", "", "java mvnd", ""),
    row(".gradle/gradle.properties", "GRADLE_USER_HOME/gradle.properties", "java", ""),
    row(".config/rclone/rclone.conf", "RCLONE_CONFIG", "rclone", "*"),
    row(".config/glab-cli/config.yml", "", "glab", ""),
    row(".config/doctl/config.yaml", "", "doctl", ""),
    row(".config/sops/age/keys.txt", "SOPS_AGE_KEY_FILE", "sops age", ""),
    row(".config/composer/auth.json", "", "composer", ""),
    row(".config/pypoetry/auth.toml", "", "poetry", ""),
    row(".pulumi/credentials.json", "", "pulumi", ""),
    row(".secrets/", "", "", ""),
    row(".codex/auth.json", "CODEX_HOME/auth.json", "", ""),
    row(".claude/.credentials.json", "CLAUDE_CONFIG_DIR/.credentials.json", "", ""),
];

/// Each of the user's secrets where it usually is, and where a variable has moved it.
pub fn home_secrets(paths: &Paths) -> impl Iterator<Item = (PathBuf, &'static HomeSecret)> {
    let moved = |way: &'static str| {
        let (variable, rest) = way.split_once('/').unwrap_or((way, ""));
        let starts = Vec::from_iter(env::get(variable).iter().flat_map(std::env::split_paths));
        starts.into_iter().map(move |start| start.join(rest).components().collect::<PathBuf>())
    };
    // A variable that points into the project names the project's file, not the user's secret.
    let is_the_users = |path: &PathBuf| {
        path.is_absolute()
            && !(path.starts_with(&paths.project.root) || paths.home.starts_with(path))
            && !paths.project.root.starts_with(path)
            && path.exists()
            && !path.starts_with("/dev")
    };
    HOME_SECRETS.iter().flat_map(move |secret| {
        let usual = paths.home.join(secret.path.trim_end_matches('/'));
        let others = secret.moved_by.split_whitespace().flat_map(moved).filter(is_the_users);
        [usual].into_iter().chain(others).map(move |path| (path, secret))
    })
}

/// What else commands cannot read in the home folder: keyrings, browsers' profiles and histories.
pub const PRIVATE_DATA: &[&str] = &[
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/fish/fish_history",
    ".mozilla",
    ".thunderbird",
    ".config/mozilla",
    ".config/google-chrome",
    ".config/chromium",
    ".config/microsoft-edge",
    ".config/BraveSoftware",
    ".bash_history",
    ".zsh_history",
    ".python_history",
    ".psql_history",
    ".mysql_history",
    ".claude.json",
    ".claude/projects",
];

/// The profiles of browsers from Snap and Flatpak, and of rarer ones.
pub const OTHER_PROFILES: &[&str] = &[
    "snap/firefox",
    "snap/thunderbird",
    "snap/chromium",
    "snap/brave",
    ".var/app/org.mozilla.firefox",
    ".var/app/org.mozilla.Thunderbird",
    ".var/app/org.chromium.Chromium",
    ".var/app/com.google.Chrome",
    ".var/app/com.microsoft.Edge",
    ".var/app/com.brave.Browser",
    ".librewolf",
    ".zen",
    ".config/google-chrome-beta",
    ".config/google-chrome-unstable",
    ".config/vivaldi",
    ".config/opera",
];

pub fn is_secret(path: &Path, clyde_home: &Path) -> bool {
    // This is asked of every file in a project, and `to_str` is much the quicker.
    let mut text = path.to_str().map_or_else(|| path.to_string_lossy().into(), String::from);
    text.make_ascii_lowercase();
    let name = text.rsplit('/').next().unwrap_or_default();
    // A copy of the home folder holds the same secrets.
    let is_usual = |rest: &str| {
        let start = rest.as_bytes().first_chunk::<4>();
        let mut alike = HOME_SECRETS
            .iter()
            .filter(|it| it.path.as_bytes().first_chunk().is_none_or(|it| Some(it) == start));
        alike.any(|HomeSecret { path, .. }| match path.strip_suffix('/') {
            Some(folder) => rest == folder || rest.starts_with(path),
            None => rest == *path,
        })
    };
    has_secret_name(name)
        || memchr::memchr_iter(b'.', text.as_bytes())
            .any(|at| text[..at].ends_with('/') && is_usual(&text[at..]))
        || ["/gh/hosts.yml", "/containers/auth.json"].iter().any(|moved| text.ends_with(moved))
        || matches!(text.as_str(), "/etc/shadow" | "/etc/gshadow")
        // The environment of clyde itself holds the provider keys.
        || (text.starts_with("/proc/") && matches!(name, "environ" | "mem"))
        || (is_own_key_file(name) && path.parent() == Some(clyde_home))
}

pub fn is_hidden_from_commands(path: &Path, paths: &Paths) -> bool {
    let is_private =
        |inside: &Path| PRIVATE_DATA.iter().chain(OTHER_PROFILES).any(|it| inside.starts_with(it));
    let is_the_projects =
        path.starts_with(&paths.project.root) && !paths.home.starts_with(&paths.project.root);
    path.starts_with(&paths.clyde_home)
        || (!is_the_projects
            && (path.strip_prefix(&paths.home).is_ok_and(is_private)
                || home_secrets(paths).any(|(secret, _)| path.starts_with(secret))))
}

/// Whether it holds its secrets as `NAME=value`.
pub fn holds_variables(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".env") || name.ends_with(".env") || name == ".npmrc"
}

/// Beside the keys, clyde's settings may hold tokens for servers.
fn is_own_key_file(name: &str) -> bool {
    [".json", ".toml"].iter().any(|ending| name.ends_with(ending))
        || ["key", "credential", "auth"].iter().any(|word| name.contains(word))
}
