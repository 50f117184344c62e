//! Files that hold secrets, known by their names.

use std::mem::replace;
use std::path::Path;

const FOLDERS: &[&str] = &[".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".password-store"];

const NAMES: &[&str] = &[
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".dockercfg",
    ".vault-token",
    ".terraformrc",
    ".boto",
    ".s3cfg",
    ".credentials.json",
    "credentials.json",
    "credentials.tfrc.json",
    "application_default_credentials.json",
    "kubeconfig",
];

/// A folder, and the start of the secret name in it.
const IN_FOLDERS: &[(&str, &str)] = &[
    (".docker", "config.json"),
    (".config", "gcloud"),
    (".cargo", "credentials"),
    (".gem", "credentials"),
    (".codex", "auth.json"),
    ("containers", "auth.json"),
    ("gh", "hosts.yml"),
];

/// Where the usual ones are in the home folder.
pub const HOME_SECRETS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".oci",
    ".password-store",
    ".env",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".dockercfg",
    ".vault-token",
    ".terraformrc",
    ".boto",
    ".s3cfg",
    ".docker/config.json",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/containers/auth.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".codex/auth.json",
    ".claude/.credentials.json",
];

/// What else commands cannot read there: keyrings, browsers' profiles and histories.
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

const KEY_NAMES: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const KEY_ENDINGS: &[&str] = &["key", "p12", "pfx", "ppk", "jks", "keystore", "kubeconfig"];
const SAMPLES: &[&str] = &["example", "sample", "template"];

pub fn is_secret(path: &Path, clyde_home: &Path) -> bool {
    let text = path.to_string_lossy().to_ascii_lowercase();
    let name = text.rsplit('/').next().unwrap_or_default();
    let in_folder = |(folder, next): (&str, &str)| {
        IN_FOLDERS.iter().any(|(known, start)| folder == *known && next.starts_with(start))
    };
    let mut parent = "";
    let is_guarded =
        |part| FOLDERS.contains(&part) || in_folder((replace(&mut parent, part), part));
    has_secret_name(name)
        || text.split('/').any(is_guarded)
        || text.ends_with("/.config/git/credentials")
        || matches!(text.as_str(), "/etc/shadow" | "/etc/gshadow")
        // The environment of clyde itself holds the provider keys.
        || (text.starts_with("/proc/") && matches!(name, "environ" | "mem"))
        || (path.parent() == Some(clyde_home) && is_own_key_file(name))
}

pub fn is_hidden_from_commands(path: &Path, paths: &crate::config::Paths) -> bool {
    let is_listed =
        |inside: &Path| HOME_SECRETS.iter().chain(PRIVATE_DATA).any(|it| inside.starts_with(it));
    path.starts_with(&paths.clyde_home) || path.strip_prefix(&paths.home).is_ok_and(is_listed)
}

fn has_secret_name(name: &str) -> bool {
    let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
    let mentions = |words: &[&str]| words.iter().any(|word| stem.contains(word));
    if ending == "pub" || SAMPLES.contains(&ending) {
        return false;
    }
    name.starts_with(".env")
        || NAMES.contains(&name)
        || KEY_NAMES.iter().any(|key| name.starts_with(key))
        || match ending {
            _ if stem.is_empty() => false,
            "env" => !SAMPLES.contains(&stem),
            "pem" => {
                mentions(&["priv"])
                    || !(mentions(&["pub"])
                        || (mentions(&["cert", "chain", "bundle", "roots"]) && !mentions(&["key"])))
            }
            "json" => stem.starts_with("service-account") || stem.starts_with("client_secret"),
            _ => KEY_ENDINGS.contains(&ending),
        }
}

/// Beside the keys, clyde's settings may hold tokens for servers.
fn is_own_key_file(name: &str) -> bool {
    [".json", ".toml"].iter().any(|ending| name.ends_with(ending))
        || ["key", "credential", "auth"].iter().any(|word| name.contains(word))
}
