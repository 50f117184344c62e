//! One attempt to sign in: from the address for the browser to the stored tokens.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::*;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use url::Url;
use uuid::Uuid;

use super::id_token::{self, ExpectedClaims};
use super::tokens::{self, GrantRefused, PLAN_SCOPE, PROVIDER, RESOURCE};
use crate::config::Paths;
use crate::error::usage;
use crate::provider::callback::{CallbackQuery, CallbackServer};
use crate::provider::http::is_loopback;
use crate::provider::keys::{PlanSignIn, edit_stored_keys, stored_keys};
use crate::provider::table::Provider;
use crate::{files, text};

const ISSUER: &str = "https://auth.openai.com";
/// Stands for the client's id the first time. OpenAI then issues one for this user and machine.
const NEW_CLIENT: &str = "dynamic_agent_client";
const CALLBACK_PATH: &str = "/auth/callback";
/// The port that people forward over SSH. Any other will do if it is taken.
const USUAL_PORT: u16 = 1455;

/// What lasts from one sign-in to the next. None of it is secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct AgentRegistration {
    host_id: Option<String>,
    client_id: Option<String>,
    /// The user did not allow the use of their plan, and OpenAI asks again only if it is told to.
    needs_consent: bool,
}

pub struct PendingSignIn {
    /// The address that the user's browser is to open.
    pub url: Url,
    paths: Paths,
    issuer: String,
    base_url: String,
    client_id: Option<String>,
    state: String,
    nonce: String,
    verifier: String,
    redirect: String,
    callback: CallbackServer,
}

impl PendingSignIn {
    /// A client's id belongs to one account, so another account needs a new one.
    pub async fn start(provider: &Provider, paths: &Paths, is_new_account: bool) -> Result<Self> {
        let base_url = provider.base_url()?;
        ensure!(
            provider.name == PROVIDER,
            usage("only `clyde login openai` can sign in with ChatGPT")
        );
        ensure!(
            provider.offers_chatgpt(),
            usage(format!(
                "a ChatGPT plan works only at OpenAI's own address, and clyde is set to {base_url}; unset OPENAI_BASE_URL or providers.openai.baseUrl"
            ))
        );
        let issuer =
            provider.settings.sign_in_url.as_deref().unwrap_or(ISSUER).trim_end_matches('/');
        let url = Url::parse(&format!("{issuer}/api/accounts/authorize")).ok();
        let url = url.filter(|url| url.scheme() == "https" || is_loopback(url));
        let mut url =
            url.ok_or_else(|| usage("providers.openai.signInUrl needs an https:// address"))?;
        // A file that cannot be added to should not come to light only after the user has agreed.
        stored_keys(paths)?;
        let (mut host_id, mut client_id, mut needs_consent) = Default::default();
        edit_registration(paths, |saved| {
            host_id = saved.host_id.get_or_insert_with(|| Uuid::new_v4().urn().to_string()).clone();
            client_id = saved.client_id.clone().filter(|_| !is_new_account);
            needs_consent = saved.needs_consent;
        })?;

        let random = || format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let (state, nonce, verifier) = (random(), random(), random());
        let listener = match TcpListener::bind(("127.0.0.1", USUAL_PORT)).await {
            Ok(listener) => listener,
            Err(_) => {
                TcpListener::bind("127.0.0.1:0").await.context("cannot listen on 127.0.0.1")?
            }
        };
        let redirect = format!("http://{}{CALLBACK_PATH}", listener.local_addr()?);
        let callback = CallbackServer::start(listener, CALLBACK_PATH, state.clone());
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
        url.query_pairs_mut()
            .extend_pairs([
                ("client_id", Option::as_deref(&client_id).unwrap_or(NEW_CLIENT)),
                ("ext_agent_host_id", &host_id),
                ("response_type", "code"),
                ("redirect_uri", &redirect),
                ("resource", RESOURCE),
                (
                    "scope",
                    &format!("openid profile email offline_access resource.invoke {PLAN_SCOPE}"),
                ),
                ("state", &state),
                ("nonce", &nonce),
                ("code_challenge", &challenge),
                ("code_challenge_method", "S256"),
            ])
            .extend_pairs(bool::then_some(needs_consent, ("prompt", "consent")))
            .extend_pairs(client_id.is_none().then_some(("agent_name_hint", "clyde")));
        let (paths, issuer) = (paths.clone(), issuer.into());
        Ok(Self {
            url,
            paths,
            issuer,
            base_url,
            client_id,
            state,
            nonce,
            verifier,
            redirect,
            callback,
        })
    }

    /// Waits for the browser to come back.
    pub async fn browser_answer(&mut self) -> Option<CallbackQuery> {
        self.callback.answers.recv().await
    }

    /// Reads the address at which a browser on another machine has ended up.
    pub fn pasted_answer(&self, address: &str) -> Option<CallbackQuery> {
        let query: CallbackQuery =
            Url::parse(address.trim()).ok()?.query_pairs().into_owned().collect();
        (query.get("state") == Some(&self.state)).then_some(query)
    }

    /// Stores the tokens, and returns the account's email address.
    pub async fn finish(self, answer: CallbackQuery) -> Result<Option<String>> {
        let Self { paths, issuer, .. } = &self;
        if let Some(error) = answer.get("error") {
            bail!("ChatGPT was not connected ({})", text::printable(&text::one_line(error, 80)));
        }
        let client_id = match (&self.client_id, answer.get("client_id")) {
            (Some(own), Some(other)) if own != other => bail!(
                "the answer is for another account than the last one; run `clyde login openai --chatgpt --new-account`"
            ),
            (Some(id), _) | (None, Some(id)) => id.clone(),
            (None, None) => bail!("OpenAI did not register clyde; try again"),
        };
        // Kept even if the rest fails, or each try would add a program to the user's account.
        edit_registration(paths, |saved| saved.client_id = Some(client_id.clone()))?;
        let form = [
            ("grant_type", "authorization_code"),
            ("client_id", &client_id),
            ("code", answer.get("code").context("the answer holds no code; try again")?),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect),
        ];
        let granted = tokens::request_tokens(issuer, &form).await.map_err(|error| {
            match error.is::<GrantRefused>() {
                true => anyhow!("OpenAI refused the sign-in ({error}). It takes a paid plan such as Plus or Pro; if you have one, try again."),
                false => error,
            }
        })?;
        let keys = tokens::ask_issuer(issuer, "/.well-known/jwks.json", &[]).await?;
        let expected = ExpectedClaims { issuer, client_id: &client_id, nonce: &self.nonce };
        let claims =
            id_token::verify(granted.id_token.as_deref().unwrap_or_default(), &keys, &expected);
        let claims = claims.context("nothing was stored, since the ID token is not valid")?;
        let has_plan = granted.scope.iter().flat_map(|it| it.split(' ')).any(|it| it == PLAN_SCOPE);
        edit_registration(paths, |saved| saved.needs_consent = !has_plan)?;
        ensure!(
            has_plan,
            "clyde was not allowed to use the plan; run `clyde login openai` again and allow that, or enter an API key"
        );
        let (refresh_token, expires) = Default::default();
        let sign_in = PlanSignIn { issuer: issuer.clone(), client_id, refresh_token, expires };
        let stored = granted.stored(self.base_url.clone(), sign_in);
        let _lock = tokens::lock(paths)?;
        edit_stored_keys(paths, |keys| drop(keys.insert(PROVIDER.into(), stored)))?;
        Ok(claims["email"].as_str().map(|email| text::printable(email).into_owned()))
    }
}

fn edit_registration(paths: &Paths, edit: impl FnOnce(&mut AgentRegistration)) -> Result<()> {
    let file: PathBuf = paths.clyde_home.join("chatgpt.json");
    let damaged = |_| usage(format!("{} is damaged; delete it", paths.shown(&file)));
    files::update_json(&file, damaged, edit)
}
