//! Telling files of secrets by their names and by what they hold.

use super::words::{has_ending, is_stand_in, looks_random};
use super::{Suspicion, private_keys, shapes, values};

const NAMES: &[&str] = &[
    "_netrc",
    ".credentials.json",
    "credentials.json",
    "credentials.tfrc.json",
    "application_default_credentials.json",
    "kubeconfig",
];
const KEY_NAMES: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const KEY_ENDINGS: &[&str] = &["key", "p12", "pfx", "ppk", "jks", "keystore", "kubeconfig"];
const SAMPLES: &[&str] = &["example", "sample", "template"];

/// The name must be in small letters.
pub fn has_secret_name(name: &str) -> bool {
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

/// Whether programs keep a login under such a name. Other files have these names too.
pub fn suggests_credentials(name: &str) -> bool {
    const WORDS: &str = "token tokens accesstokens credential credentials creds secret secrets \
        auth password passwords passwd key keys apikey accesskeys";
    const ENDINGS: &str = "json toml yaml yml ini cfg conf txt csv xml properties db sqlite";
    let (stem, ending) = name.trim_start_matches('.').rsplit_once('.').unwrap_or((name, ""));
    let is_in = |list: &str, word: &str| list.split_ascii_whitespace().any(|it| it == word);
    has_secret_name(name)
        || ((ending.is_empty() || is_in(ENDINGS, ending))
            && stem.split(['.', '_', '-']).any(|word| is_in(WORDS, word)))
}

/// Whether the name is like that of a browser's export of passwords, or a site's recovery codes.
pub fn lists_passwords(name: &str) -> bool {
    let Some((stem, "csv" | "txt")) = name.rsplit_once('.') else { return false };
    let has = |words: &[&str]| stem.split([' ', '_', '-']).any(|word| words.contains(&word));
    (has(&["passwords"]) && name.ends_with("csv"))
        || (has(&["codes"]) && has(&["recovery", "backup"]))
}

/// A stricter test for a file that anyone may read, where `tokens.json` may hold colours and
/// `auth.json` a translation. Under such a name, only a value that no person would choose counts.
pub fn surely_holds_credentials(name: &str, content: &str) -> bool {
    let is_doubtful = !has_secret_name(name)
        && !["secret", "cred"].iter().any(|word| name.contains(word))
        && values::entries(content).next().is_some();
    let is_login = |(name, value)| values::in_variable(name, value).is_some_and(looks_random);
    match is_doubtful {
        true => values::entries(content).any(is_login) || holds_keys(content),
        false => holds_credentials(name, content),
    }
}

/// A random value alone proves nothing, since programs keep ids and hashes too.
pub fn holds_credentials(name: &str, content: &str) -> bool {
    let is_login = |value: &str| value.len() >= 6 && !is_stand_in(value);
    let is_named = |(name, value): (&str, &str)| {
        values::in_variable(name, value).is_some_and(is_login)
            || (has_ending(name, "key auth session session_id sessionid sid jwt")
                && looks_random(value))
    };
    let is_bare = || match content.split_whitespace().take(2).collect::<Vec<_>>()[..] {
        [only] if !only.starts_with(['{', '[']) => {
            (suggests_credentials(name) && is_login(only))
                || (looks_random(only) && !name.ends_with("id") && !only.contains(['=', ':']))
        }
        [only] => is_list_of_bytes(only),
        _ => false,
    };
    is_bare()
        || values::entries(content).chain(values::spaced_passwords(content)).any(is_named)
        || holds_keys(content)
}

/// Wallets keep a key as such a list.
fn is_list_of_bytes(text: &str) -> bool {
    let mut numbers = text.trim_matches(['[', ']']).split(',');
    matches!(numbers.clone().count(), 32 | 64) && numbers.all(|it| it.parse::<u8>().is_ok())
}

fn holds_keys(content: &str) -> bool {
    !shapes::find(content, Suspicion::Low).is_empty()
        || !private_keys::find(content, Suspicion::Low).is_empty()
}
