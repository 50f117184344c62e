//! OAuth tokens in `mcp_oauth.json`. They are kept by the server's URL, never its name, so that no
//! other entry can borrow them.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use rmcp::transport::auth::{AuthorizationMetadata, OAuthClientConfig};
use rmcp::transport::{
    AuthError, AuthorizationManager, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};

use super::endpoint::RemoteEndpoint;
use crate::config::Paths;
use crate::files;

/// The server wants a token, or one with more scopes. It holds the `WWW-Authenticate` challenge.
#[derive(Debug, thiserror::Error)]
#[error("the server refused the credentials")]
pub(super) struct Unauthorised(pub Option<String>);

/// One server's part of the file.
#[derive(Clone)]
pub(super) struct TokenStore {
    file: PathBuf,
    url: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Account {
    pub credentials: Option<StoredCredentials>,
    /// The metadata of the issuer that made the tokens. A refresh token is sent nowhere else.
    pub metadata: Option<AuthorizationMetadata>,
    /// The secret that registration gave. A secret from the settings is not copied here.
    pub client_secret: Option<String>,
    /// What the server calls itself, which need not be its whole URL.
    pub resource: Option<String>,
    /// What a call was last refused with, for the next sign-in to answer.
    pub challenge: Option<String>,
}

type Accounts = BTreeMap<String, Account>;

impl TokenStore {
    pub fn of(paths: &Paths, remote: &RemoteEndpoint) -> Self {
        Self { file: paths.clyde_home.join("mcp_oauth.json"), url: remote.url.to_string() }
    }

    pub fn read(&self) -> Result<Option<Account>> {
        Ok(files::read_json::<Accounts>(&self.file, |error| self.damaged(error))?.remove(&self.url))
    }

    pub fn change(&self, change: impl FnOnce(&mut Option<Account>)) -> Result<()> {
        let edit = |accounts: &mut Accounts| {
            let mut account = accounts.remove(&self.url);
            change(&mut account);
            accounts.extend(account.map(|account| (self.url.clone(), account)));
        };
        files::update_json(&self.file, |error| self.damaged(error), edit)
    }

    /// What sends and refreshes the tokens, if the user has signed in.
    pub async fn manager(&self, remote: &RemoteEndpoint) -> Result<Option<AuthorizationManager>> {
        let account = if remote.may_use_oauth() { self.read()? } else { None };
        let Account { credentials, metadata, client_secret, resource, .. } =
            account.unwrap_or_default();
        let Some((credentials, metadata)) = credentials.zip(metadata) else { return Ok(None) };
        let mut manager = new_manager(remote).await?;
        if resource.is_some_and(|resource| resource != self.url) {
            // A refresh must name the same resource, which rmcp learns only by discovery. If that
            // fails, the token may still be good.
            let _ = manager.resolve_metadata().await;
        }
        manager.set_metadata(metadata);
        manager.set_credential_store(self.clone());
        let mut client = OAuthClientConfig::new(credentials.client_id, &self.url);
        client.client_secret = client_secret.or(remote.oauth.client_secret.clone());
        manager.configure_client(client)?;
        Ok(Some(manager))
    }

    fn damaged(&self, error: serde_json::Error) -> anyhow::Error {
        let file = self.file.display();
        anyhow!(error).context(format!("{file} is damaged; remove it and sign in again"))
    }

    fn set(&self, credentials: Option<StoredCredentials>) -> Result<(), AuthError> {
        // After a logout there is no account, and a refresh under way must not bring it back.
        let set = |account: &mut Option<Account>| {
            if let Some(account) = account {
                account.credentials = credentials;
            }
        };
        self.change(set).map_err(store_error)
    }
}

pub(super) async fn new_manager(remote: &RemoteEndpoint) -> Result<AuthorizationManager> {
    // rmcp builds a client of its own, which needs the TLS provider that ours installs.
    remote.client()?;
    Ok(match remote.oauth.allow_private_addresses {
        true => AuthorizationManager::new_allowing_private_addresses(remote.url.clone()).await?,
        false => AuthorizationManager::new(remote.url.clone()).await?,
    })
}

#[async_trait]
impl CredentialStore for TokenStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(store_error)?.and_then(|account| account.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.set(Some(credentials))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.set(None)
    }

    /// A refresh token may be good for one use, so sessions take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.file.with_extension("lock");
        let lock = move || File::create(path).and_then(|file| file.lock().map(|()| file));
        let file = tokio::task::spawn_blocking(lock).await.map_err(store_error)?;
        Ok(Some(CredentialRefreshGuard::new(file.map_err(store_error)?)))
    }
}

fn store_error(error: impl std::fmt::Display) -> AuthError {
    AuthError::CredentialStoreError(format!("{error:#}"))
}
