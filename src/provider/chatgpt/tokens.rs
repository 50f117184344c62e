//! A plan's tokens: fetching, renewing and revoking them.
//!
//! Each renewal uses up the refresh token, and a second use would end the sign-in. So renewals take
//! a lock that all of clyde's processes share, and each runs in a short process of its own, which
//! stores the new tokens even if the session that wanted them has been killed.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use url::Url;
use url::form_urlencoded::Serializer;

use crate::config::Paths;
use crate::provider::http::{http_client, read_up_to};
use crate::provider::keys::{
    Credential, PlanSignIn, StoredKey, edit_stored_keys, is_plausible, key_file, stored_keys,
};
use crate::{files, process, text};

pub const PROVIDER: &str = "openai";
pub const RESOURCE: &str = "https://api.openai.com/v1";
pub const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
/// The hidden option of `clyde login` that runs [`renew`].
pub const RENEW_FLAG: &str = "renew-token";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const SIGN_IN_AGAIN: &str = "run `clyde login openai` to sign in with ChatGPT again";
const CANNOT_RENEW: &str = "cannot renew the ChatGPT sign-in";

#[derive(Deserialize)]
pub struct PlanTokens {
    access_token: String,
    refresh_token: Option<String>,
    pub id_token: Option<String>,
    expires_in: f64,
    pub scope: Option<String>,
}

/// The issuer's own no, as opposed to a failure on the way to it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GrantRefused(String);

/// The issuer could not be asked, and the sign-in is still good for another try.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RenewalDelayed(String);

impl GrantRefused {
    /// The codes with which OpenAI says that a refresh token will never work again.
    fn is_final(&self) -> bool {
        ["invalid_grant", "token_expired"].contains(&self.0.as_str())
            || self.0.contains("refresh_token")
    }
}

impl PlanTokens {
    pub fn stored(self, base_url: String, mut sign_in: PlanSignIn) -> StoredKey {
        let lasts = Duration::from_secs(self.expires_in.clamp(0.0, 30.0 * 86_400.0) as u64);
        sign_in.expires = Timestamp::now() + lasts;
        sign_in.refresh_token = self.refresh_token.unwrap_or(sign_in.refresh_token);
        StoredKey { key: self.access_token, base_url, chatgpt: Some(sign_in) }
    }
}

/// Gets a document of the issuer's or, with a form, posts that.
pub async fn ask_issuer(issuer: &str, path: &str, form: &[(&str, &str)]) -> Result<Value> {
    let url = Url::parse(&format!("{issuer}{path}"))?;
    let client = http_client(&url, false)?;
    let request = match form {
        [] => client.get(url),
        _ => {
            let body = Serializer::new(String::new()).extend_pairs(form).finish();
            client.post(url).header("content-type", "application/x-www-form-urlencoded").body(body)
        }
    };
    let answer = async {
        let response = request.header("accept", "application/json").timeout(TIMEOUT).send().await?;
        anyhow::Ok((response.status(), read_up_to(response, MAX_ANSWER_BYTES).await?))
    };
    let unreachable =
        |error: anyhow::Error| anyhow!("cannot reach {issuer} ({})", error.root_cause());
    let (status, body) = answer.await.map_err(unreachable)?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    // Only the code is shown, since a description may quote a token.
    let code = body["error"].as_str().or(body["error"]["code"].as_str());
    match (status.as_u16(), code) {
        (200..300, _) => Ok(body),
        (400 | 401, Some(code)) => Err(GrantRefused(text::one_line(code, 60)).into()),
        _ => bail!("{issuer} answered {status}"),
    }
}

pub async fn request_tokens(issuer: &str, form: &[(&str, &str)]) -> Result<PlanTokens> {
    let form = [form, &[("resource", RESOURCE)]].concat();
    let answer = ask_issuer(issuer, "/api/accounts/oauth/token", &form).await?;
    let tokens = PlanTokens::deserialize(answer).ok().filter(|it| is_plausible(&it.access_token));
    tokens.with_context(|| format!("{issuer} answered without the tokens"))
}

/// Takes the lock that is held while the stored sign-in is replaced. The kernel frees it if its
/// holder dies.
pub fn lock(paths: &Paths) -> Result<File> {
    files::create_private_dir(&paths.clyde_home)?;
    let path = paths.clyde_home.join("credentials.lock");
    let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot lock {}", path.display()))
}

fn signed_in(paths: &Paths) -> Result<(StoredKey, PlanSignIn)> {
    let stored = stored_keys(paths)?.remove(PROVIDER);
    let both = stored.and_then(|stored| Some((stored.clone(), stored.chatgpt?)));
    both.with_context(|| format!("clyde has been signed out; {SIGN_IN_AGAIN}"))
}

fn fingerprint(token: &str) -> String {
    blake3::hash(token.as_bytes()).to_hex()[..16].into()
}

/// An access token that is still good, and is not the one that was `refused`.
pub async fn current_token(paths: &Paths, refused: Option<&str>) -> Result<Credential> {
    let old = signed_in(paths)?.0.credential();
    if !old.is_stale() && refused != Some(&old.secret) {
        return Ok(old);
    }
    let mut command = process::direct(process::own_program()?);
    command.args(["login", &format!("--{RENEW_FLAG}"), &fingerprint(&old.secret)]);
    command.env("CLYDE_HOME", &paths.clyde_home).current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let renewal = tokio::process::Command::from(command).spawn()?.wait_with_output().await?;
    if renewal.status.success() {
        return Ok(signed_in(paths)?.0.credential());
    }
    // A token is renewed early, so it may well outlast a failure on the way to the issuer.
    let has_time = old.expires.is_some_and(|end| end > Timestamp::now());
    if has_time && refused.is_none() && signed_in(paths).is_ok() {
        return Ok(old);
    }
    let said = String::from_utf8_lossy(&renewal.stderr);
    let said = said.trim().trim_start_matches("clyde: ");
    ensure!(!said.is_empty(), "the renewal of the ChatGPT sign-in was cut off; try again");
    ensure!(!said.starts_with(CANNOT_RENEW), RenewalDelayed(said.into()));
    bail!("{said}")
}

/// Replaces the access token with this fingerprint, unless another process has done so already.
pub async fn renew(paths: &Paths, stale: &str) -> Result<()> {
    let _lock = lock(paths)?;
    let (stored, sign_in) = signed_in(paths)?;
    if fingerprint(&stored.key) != stale {
        return Ok(());
    }
    // The refresh token works once, so it is not spent unless the next one can be stored.
    let file = key_file(paths);
    files::update(&file, files::Readers::OwnerOnly, |old| Ok(format!("{old}\n")))?;
    let form = [
        ("grant_type", "refresh_token"),
        ("client_id", &sign_in.client_id),
        ("refresh_token", &sign_in.refresh_token),
    ];
    match request_tokens(&sign_in.issuer, &form).await {
        Ok(tokens) => {
            let renewed = tokens.stored(stored.base_url, sign_in);
            edit_stored_keys(paths, |keys| drop(keys.insert(PROVIDER.into(), renewed)))
        }
        Err(error) if error.downcast_ref().is_some_and(GrantRefused::is_final) => {
            edit_stored_keys(paths, |keys| drop(keys.remove(PROVIDER)))?;
            bail!("the ChatGPT sign-in has ended ({error}); {SIGN_IN_AGAIN}")
        }
        Err(error) => bail!("{CANNOT_RENEW}: {error:#}"),
    }
}

/// Forgets a plan's tokens, if there are any, and revokes them. The text says what is left to do.
pub async fn sign_out(paths: &Paths) -> Result<Option<String>> {
    if signed_in(paths).is_err() {
        return Ok(None);
    }
    let _lock = lock(paths)?;
    let Ok((_, sign_in)) = signed_in(paths) else { return Ok(None) };
    edit_stored_keys(paths, |keys| drop(keys.remove(PROVIDER)))?;
    let form = [
        ("token", sign_in.refresh_token.as_str()),
        ("token_type_hint", "refresh_token"),
        ("client_id", &sign_in.client_id),
    ];
    let revoked = ask_issuer(&sign_in.issuer, "/api/accounts/oauth/revoke", &form).await;
    Ok(revoked.err().map(|error| {
        format!("OpenAI did not confirm the sign-out: {error:#}. Disconnect clyde in ChatGPT's settings.")
    }))
}
