//! The HTTP clients, which load no certificates until `https` is used.

use std::cell::RefCell;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Response;
use reqwest::redirect::Policy;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A shared client for this URL. It honours the proxy variables, except for this machine itself,
/// and loads the system's certificates when `https` is first used.
pub fn http_client(url: &Url, follow_redirects: bool) -> Result<reqwest::Client> {
    // A connection is driven by the runtime that made it, and each session has its own.
    thread_local!(static CLIENTS: RefCell<[[Option<reqwest::Client>; 2]; 2]> = RefCell::default());
    static LOADING: Once = Once::new();
    if url.scheme() == "https" {
        // The certificates load while the name is looked up and the connection made.
        let verifier = LazySystemVerifier(crypto_provider()?);
        LOADING.call_once(|| {
            drop(std::thread::Builder::new().spawn(move || verifier.system().is_ok()))
        });
    }
    let direct = is_loopback(url);
    let (route, redirects) = (usize::from(direct), usize::from(follow_redirects));
    if let Some(client) = CLIENTS.with_borrow(|clients| clients[route][redirects].clone()) {
        return Ok(client);
    }
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls()?)
        .user_agent(concat!("clyde/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(if follow_redirects { Policy::default() } else { Policy::none() });
    let builder = if direct { builder.no_proxy() } else { builder };
    let client = builder.build().context("cannot set up HTTP")?;
    Ok(CLIENTS.with_borrow_mut(|clients| clients[route][redirects].insert(client).clone()))
}

/// A client for plain HTTP to a server on a Unix socket.
pub fn client_on_socket(socket: &std::path::Path) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().tls_backend_preconfigured(tls()?).no_proxy();
    builder.unix_socket(socket).redirect(Policy::none()).build().context("cannot set up HTTP")
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}

fn crypto_provider() -> Result<Arc<CryptoProvider>> {
    // Installed for the whole process, since libraries build clients of their own.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
    let _ = crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().cloned().context("cannot set up TLS")
}

fn tls() -> Result<rustls::ClientConfig> {
    let provider = crypto_provider()?;
    let mut config = rustls::ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(LazySystemVerifier(provider)))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

/// Leaves every decision to the system's verifier, which takes milliseconds to load.
#[derive(Debug)]
struct LazySystemVerifier(Arc<CryptoProvider>);

impl LazySystemVerifier {
    fn system(&self) -> Result<&'static Verifier, rustls::Error> {
        static SYSTEM: OnceLock<Result<Verifier, rustls::Error>> = OnceLock::new();
        SYSTEM.get_or_init(|| Verifier::new(self.0.clone())).as_ref().map_err(Clone::clone)
    }
}

impl ServerCertVerifier for LazySystemVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.system()?.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.system()?.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.system()?.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}

/// The body, or as much of it as first passes the limit.
pub async fn read_up_to(mut response: Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
