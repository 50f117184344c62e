//! Signing in to a server: discovery, registration, the browser, and the redirect back.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rmcp::transport::auth::{AuthorizationMetadata, WWWAuthenticateParams};
use rmcp::transport::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialStore,
    InMemoryCredentialStore,
};
use tokio::net::TcpListener;
use url::Url;

use super::endpoint::RemoteEndpoint;
use super::tokens::{Account, TokenStore, new_manager};
use crate::config::Paths;
use crate::process;
use crate::provider::CallbackServer;
use crate::spec::tree;
use crate::text::one_line;

const TIME_TO_SIGN_IN: Duration = Duration::from_secs(600);
const CALLBACK_PATH: &str = "/callback";

/// `challenge` is what the server last refused with. `show` is given the sign-in page.
pub(super) async fn login(
    paths: &Paths,
    remote: &RemoteEndpoint,
    challenge: Option<String>,
    show: &(dyn Fn(&str) + Sync),
) -> Result<()> {
    ensure!(
        remote.may_use_oauth(),
        "it is given an Authorization header, and keeps using that; remove the header to sign in"
    );
    let tokens = TokenStore::of(paths, remote);
    let before = tokens.read()?.unwrap_or_default();
    let challenge = challenge.or(before.challenge.clone());
    let mut manager = new_manager(remote).await?;
    let metadata = discover(remote, &manager, challenge.as_deref()).await?;
    manager.set_metadata(metadata.clone());
    // The old tokens stay in the file until there are new ones.
    let fresh = InMemoryCredentialStore::new();
    manager.set_credential_store(fresh.clone());

    let port = remote.oauth.callback_port;
    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    let redirect = format!("http://127.0.0.1:{}{CALLBACK_PATH}", listener.local_addr()?.port());
    let scopes = scopes(remote, &manager, &before, challenge.as_deref()).await;
    let mut request = AuthorizationRequest::new(&redirect).with_initial_scope_selection();
    request.client_id.clone_from(&remote.oauth.client_id);
    request.client_secret.clone_from(&remote.oauth.client_secret);
    let takes_documents = metadata.additional_fields.get("client_id_metadata_document_supported");
    if takes_documents.is_some_and(|takes| *takes == true) {
        request.client_metadata_url.clone_from(&remote.oauth.client_metadata_url);
    }
    let mut client_secret = None;
    if request.client_id.is_none() && request.client_metadata_url.is_none() {
        // Done here, and not left to the session, because refreshes will need the secret.
        let names: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client = (manager.register_client("clyde", &redirect, &names).await)
            .context("cannot register clyde; if you have a client id, set `oauth.clientId`")?;
        client_secret = client.client_secret;
        (request.client_id, request.client_secret) =
            (Some(client.client_id), client_secret.clone());
    }
    let session = AuthorizationSession::new(manager, request.with_scopes(scopes)).await;
    let session = session.map_err(|(_, error)| error)?;

    let page = Url::parse(session.get_authorization_url())?;
    // An opener would hand any other scheme to some program.
    ensure!(matches!(page.scheme(), "http" | "https"), "its sign-in page is not a web page");
    show(page.as_str());
    process::open_in_browser(page.as_str());
    let state = parameter(&page, "state").unwrap_or_default();
    let mut callback = CallbackServer::start(listener, CALLBACK_PATH, state);
    let query = tokio::time::timeout(TIME_TO_SIGN_IN, callback.answers.recv()).await;
    let query = query.ok().flatten().context("nobody signed in within 10 minutes")?;
    if let Some(error) = query.get("error") {
        let cause = query.get("error_description").unwrap_or(error);
        bail!("the sign-in was refused: {}", one_line(cause, 200));
    }
    session.handle_callback_url(Url::parse_with_params(&redirect, &query)?.as_str()).await?;
    let account = Account {
        credentials: fresh.load().await?,
        metadata: Some(metadata),
        client_secret,
        resource: parameter(&page, "resource"),
        challenge: None,
    };
    tokens.change(|old| *old = Some(account))
}

async fn discover(
    remote: &RemoteEndpoint,
    manager: &AuthorizationManager,
    challenge: Option<&str>,
) -> Result<AuthorizationMetadata> {
    let error = match manager.resolve_metadata_from_challenge(challenge).await {
        Ok(found) => return Ok(found.metadata),
        Err(error) => error,
    };
    // A server of protocol 2025-03-26 is its own authorization server, and has the metadata at its
    // root even where the issuer has a path. Within one origin there is nobody to mix it up with.
    let root = remote.url.join("/")?;
    if let AuthError::AuthorizationServerMismatch { expected_issuer, received_issuer } = &error
        && expected_issuer == root.as_str()
        && received_issuer.starts_with(root.as_str())
    {
        let request = remote.client()?.get(root.join(".well-known/oauth-authorization-server")?);
        let metadata: AuthorizationMetadata =
            request.timeout(Duration::from_secs(30)).send().await?.json().await?;
        if metadata.issuer.as_ref() == Some(received_issuer) {
            return Ok(metadata);
        }
    }
    Err(error.into())
}

/// The scopes to ask for: those in the settings, or else the server's choice. If the server wants
/// more, the scopes that were granted before are kept too.
async fn scopes(
    remote: &RemoteEndpoint,
    manager: &AuthorizationManager,
    before: &Account,
    challenge: Option<&str>,
) -> Vec<String> {
    let written = &remote.oauth.scopes;
    let texts = written.as_str().into_iter();
    let texts = texts.chain(tree::items(written).iter().filter_map(|it| it.as_str()));
    let mut scopes: Vec<_> = texts.flat_map(str::split_whitespace).map(String::from).collect();
    let challenge = challenge.map(|header| WWWAuthenticateParams::parse(header, &remote.url));
    let wants_more = challenge.is_some_and(|challenge| challenge.is_insufficient_scope());
    if scopes.is_empty() || wants_more {
        scopes.extend(manager.select_initial_scopes(&[]).await);
    }
    if wants_more && let Some(credentials) = &before.credentials {
        scopes.extend(credentials.granted_scopes.clone());
    }
    scopes.sort();
    scopes.dedup();
    scopes
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}
