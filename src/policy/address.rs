//! Hosts, as commands write them and as `Network(…)` rules match them.

use std::fmt;
use std::net::IpAddr;

use super::wildcard;
use super::word::MARKS;

/// A host in lower case, with no final dot or IPv6 brackets. In a rule it may hold `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    /// Reads a URL, or `[user@]host[:port][/path]`. `None` if the host is not known yet.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let authority = rest.split(['/', '?', '#']).next().filter(|it| !it.contains('\\'))?;
        let place = authority.rsplit('@').next()?;
        let (host, port) = match place.rsplit_once(':') {
            _ if place.parse::<IpAddr>().is_ok() => (place, ""),
            Some((host, port)) if !port.ends_with(']') => (host, port),
            _ => (place, ""),
        };
        let usual = match scheme {
            "http" | "ws" => Some(80),
            "https" | "wss" => Some(443),
            _ => None,
        };
        let port = if port.is_empty() { usual } else { port.parse().ok() };
        Some(Self { host: normalised(host)?, port })
    }

    /// Reads what stands in a rule's brackets, where a URL names every port of its host.
    pub fn parse_pattern(text: &str) -> Option<Self> {
        let text = text.split_once("://").map_or(text, |(_, rest)| rest.trim_end_matches('/'));
        let address = Self::parse(text).filter(|_| !text.contains(['/', '@']))?;
        let has_bad_port = address.port.is_none()
            && !address.host.contains(':')
            && text.split_once(':').is_some_and(|(_, port)| port != "*");
        (!has_bad_port).then_some(address)
    }

    pub fn is_loopback(&self) -> bool {
        match self.host.parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => self.host == "localhost" || self.host.ends_with(".localhost"),
        }
    }

    /// Whether this pattern matches. Only one that names loopback matches loopback, and only a
    /// `guard` with a port matches an address whose port is not known.
    pub fn covers(&self, address: &Self, guard: bool) -> bool {
        let fits_host = match address.is_loopback() {
            true => self.is_loopback(),
            false => wildcard::matches(&self.host, &address.host),
        };
        fits_host && self.port.is_none_or(|port| address.port.map_or(guard, |given| given == port))
    }
}

/// The host alone, as a rule spells it.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = &self.host;
        if host.contains(':') { write!(f, "[{host}]") } else { write!(f, "{host}") }
    }
}

pub const ANY_HOST: &str = "*";

/// The hosts that a command was judged with, which therefore need no second yes once it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExpectedHosts {
    pub(super) always: Vec<String>,
    pub(super) if_approved: Vec<String>,
}

impl ExpectedHosts {
    /// `approved` says that the user said yes to this very command.
    pub fn expects(&self, host: &str, approved: bool) -> bool {
        let host = Address::parse(host).map(|address| address.host);
        let mut hosts = self.always.iter().chain(self.if_approved.iter().filter(|_| approved));
        hosts.any(|known| known == ANY_HOST || Some(known) == host.as_ref())
    }
}

fn normalised(host: &str) -> Option<String> {
    let bare = host.trim_matches(['[', ']']).trim_end_matches('.');
    if let Ok(address) = bare.parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    if bare.contains(MARKS) || bare.contains(char::is_whitespace) {
        return None;
    }
    // A pattern such as `10.*.0.1` is no valid host.
    let pattern = || bare.contains('*').then(|| bare.to_lowercase());
    url::Host::parse(bare).ok().map(|host| host.to_string()).or_else(pattern)
}
