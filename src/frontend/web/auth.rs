//! Who gets in: a browser that has followed a one-time link, and only from the page itself.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::extract::{Request, State};
use axum::http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use url::Url;

use super::links;
use crate::error::usage;
use crate::frontend::output;
use crate::process::open_in_browser;

const HANDOVER_TIME: Duration = Duration::from_secs(60);

const SAFEGUARDS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        // Markdown tables align their cells with style attributes.
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; \
         img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'",
    ),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Auth {
    port: u16,
    /// The origin of the user's HTTPS proxy.
    proxy: Option<String>,
    /// Where the page lives. A browser sends a host's cookies to all of its ports, so ours is
    /// tied to a path that no other server can guess.
    pub base: String,
    cookie: String,
    tokens: Mutex<AuthTokens>,
}

struct AuthTokens {
    printed: String,
    printed_for_proxy: String,
    /// The token for the browser that we open, and the file that takes it there.
    handover: Option<(String, NamedTempFile)>,
}

impl Auth {
    pub fn new(port: u16, proxy: Option<String>) -> Self {
        let tokens = AuthTokens { printed: secret(), printed_for_proxy: secret(), handover: None };
        Self {
            port,
            proxy,
            base: format!("/{}/", secret()),
            cookie: format!("bonnie={}", secret()),
            tokens: Mutex::new(tokens),
        }
    }

    pub fn print_links(&self) -> Result<()> {
        let tokens = self.tokens.lock();
        output::show(self.link_with(&tokens.printed))?;
        let Some(proxy) = &self.proxy else { return Ok(()) };
        output::say("So does this one, through your proxy:");
        links::print_for_phone(&format!("{proxy}/?token={}", tokens.printed_for_proxy))
    }

    /// Any user can read a command line, so the browser is given a private file that leads on.
    pub fn open_browser(self: &Arc<Self>) -> Result<()> {
        let token = secret();
        let mut file = tempfile::Builder::new().prefix("bonnie-").suffix(".html").tempfile()?;
        file.write_all(forwarding_page(&self.link_with(&token)).as_bytes())?;
        let address = Url::from_file_path(file.path())
            .map_err(|()| anyhow!("the temporary folder is not an absolute path"))?;
        self.tokens.lock().handover = Some((token, file));
        open_in_browser(address.as_str());
        let auth = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(HANDOVER_TIME).await;
            auth.withdraw_handover();
        });
        Ok(())
    }

    pub fn withdraw_handover(&self) {
        self.tokens.lock().handover = None;
    }

    fn link_with(&self, token: &str) -> String {
        format!("http://127.0.0.1:{}/?token={token}", self.port)
    }

    /// What the cookie's attributes end with, if the token is good.
    fn redeem(&self, token: &str) -> Option<&'static str> {
        let mut tokens = self.tokens.lock();
        let (used, attributes) = if is_same(token, &tokens.printed) {
            (&mut tokens.printed, "")
        } else if is_same(token, &tokens.printed_for_proxy) {
            (&mut tokens.printed_for_proxy, "; Secure")
        } else {
            return tokens.handover.take_if(|(handed, _)| is_same(token, handed)).map(|_| "");
        };
        *used = secret();
        drop(tokens);
        output::say("A link has been used. For another browser, this one works once:");
        let _ = self.print_links();
        Some(attributes)
    }

    /// The answer to a request that is not to reach the page.
    fn intercept(&self, request: &Request) -> Option<Response> {
        let refuse = |status, why: &'static str| Some((status, why).into_response());
        let (headers, is_get) = (request.headers(), request.method() == Method::GET);
        let Some(ours) = values(headers, HOST).next().and_then(|host| self.origin_of(host)) else {
            let why = "Bonnie answers only as 127.0.0.1 or localhost with its own port, or as the \
                       host in the setting bonnie.proxyHost.";
            return refuse(StatusCode::FORBIDDEN, why);
        };
        // Some proxies put our own address in place of the browser's `Host`.
        let is_from_page = match headers.get(ORIGIN) {
            Some(origin) => *origin == ours || self.proxy.as_ref().is_some_and(|it| origin == it),
            None => is_get,
        };
        if !is_from_page {
            return refuse(StatusCode::FORBIDDEN, "Bonnie answers only its own page.");
        }
        let token = request.uri().query().and_then(|query| query.strip_prefix("token="));
        let token = token.filter(|_| is_get && request.uri().path() == "/");
        if let Some(more) = token.and_then(|token| self.redeem(token)) {
            // A redirect would still count as coming from another site, and go without the cookie.
            let Self { cookie, base, .. } = self;
            let cookie = format!("{cookie}; Path={base}; HttpOnly; SameSite=Strict{more}");
            let page = Html(forwarding_page(base));
            return Some(([(SET_COOKIE, cookie)], page).into_response());
        }
        let mut cookies = values(headers, COOKIE).flat_map(|line| line.split(';'));
        if cookies.any(|cookie| is_same(cookie.trim(), &self.cookie)) {
            return None;
        }
        let why = "Open the latest link that `clyde bonnie` has printed. Each link works once.";
        refuse(StatusCode::UNAUTHORIZED, why)
    }

    /// Returns the origin for a host name of ours. Any other name is one that somebody else has pointed
    /// at this machine.
    fn origin_of(&self, host: &str) -> Option<String> {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        let is_local = (name == "127.0.0.1" || name.eq_ignore_ascii_case("localhost"))
            && port.parse() == Ok(self.port);
        let as_proxy = || proxy_origin(host).ok().filter(|it| Some(it) == self.proxy.as_ref());
        is_local.then(|| format!("http://{host}")).or_else(as_proxy)
    }
}

/// The origin that a browser gives to a page from this host over HTTPS.
pub fn proxy_origin(host: &str) -> Result<String> {
    let bare = host.strip_prefix("https://").unwrap_or(host).trim_end_matches('/');
    let is_plain = bare.chars().all(|c| c.is_alphanumeric() || ".-_:[]".contains(c));
    let url = Url::parse(&format!("https://{bare}")).ok().filter(|_| is_plain);
    url.map(|url| url.origin().ascii_serialization()).ok_or_else(|| {
        usage(format!(
            "bonnie.proxyHost is {host:?}, but must be one host that is served over HTTPS, such as \
             laptop.example.net or laptop.example.net:8443"
        ))
    })
}

pub async fn guard(State(auth): State<Arc<Auth>>, request: Request, next: Next) -> Response {
    let intercepted = auth.intercept(&request);
    let mut response = match intercepted {
        Some(response) => response,
        None => next.run(request).await,
    };
    for (name, value) in SAFEGUARDS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub fn secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Hashes are compared in constant time.
fn is_same(given: &str, secret: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(secret.as_bytes())
}

fn values(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

fn forwarding_page(address: &str) -> String {
    format!(
        "<!doctype html><meta charset=\"utf-8\"><meta name=\"color-scheme\" content=\"light dark\">\
         <meta http-equiv=\"refresh\" content=\"0; url={address}\"><link rel=\"icon\" href=\"data:,\">\
         <title>Bonnie</title><a href=\"{address}\">Open Bonnie</a>"
    )
}
