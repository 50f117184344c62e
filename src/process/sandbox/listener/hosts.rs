//! Which host an address stands for, and whether clyde lets the command reach it.
//!
//! A name that needs no yes gets its real addresses. Any other gets a stand-in, and is looked up
//! only once a connection to it has been allowed, so that a lookup carries nothing out.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;

use parking_lot::Mutex;

use crate::process::queries::{HostQuery, KeeperQuery, Ruling};
use crate::process::wire;
use crate::text;

/// The stand-ins start here, in a range that is reserved for tests.
const FIRST_STAND_IN: u32 = Ipv4Addr::new(198, 19, 0, 1).to_bits();
const MAX_NAMES: usize = 65_000;

pub struct Hosts {
    pub name_servers: Vec<IpAddr>,
    search: Vec<String>,
    /// A name with fewer dots is tried with the search domains first.
    dots: usize,
    listed: HashMap<IpAddr, String>,
    known: Mutex<KnownHosts>,
}

#[derive(Default)]
struct KnownHosts {
    real: HashMap<IpAddr, String>,
    stand_ins: Vec<String>,
    allowed: HashSet<(String, u16)>,
}

/// Where a connection goes.
#[derive(Clone)]
pub struct Destination {
    pub host: String,
    pub address: SocketAddr,
    pub is_stand_in: bool,
}

impl Hosts {
    pub fn new() -> Self {
        let read = |file: &str| text::read(Path::new(file)).unwrap_or_default();
        let (resolver, hosts) = (read("/etc/resolv.conf"), read("/etc/hosts"));
        let values = |key: &'static str| {
            let lines = resolver.lines().filter_map(move |line| line.strip_prefix(key));
            lines.flat_map(str::split_whitespace)
        };
        let entry = |line: &str| {
            let mut words = line.split('#').next()?.split_whitespace();
            let address = words.next()?.parse().ok().filter(|address| !is_loopback(*address))?;
            Some((address, words.next()?.to_owned()))
        };
        let dots = values("options").find_map(|it| it.strip_prefix("ndots:")?.parse().ok());
        Self {
            name_servers: values("nameserver").flat_map(str::parse).collect(),
            search: values("search").map(|it| format!(".{}", it.trim_end_matches('.'))).collect(),
            dots: dots.unwrap_or(1),
            listed: hosts.lines().rev().filter_map(entry).collect(),
            known: Mutex::default(),
        }
    }

    pub fn forget(&self) {
        *self.known.lock() = KnownHosts::default();
    }

    pub fn destination(&self, address: SocketAddr) -> Destination {
        let (ip, known) = (address.ip().to_canonical(), self.known.lock());
        let stand_in = match ip {
            IpAddr::V4(ip) => {
                known.stand_ins.get(ip.to_bits().wrapping_sub(FIRST_STAND_IN) as usize)
            }
            IpAddr::V6(_) => None,
        };
        let real = known.real.get(&ip).or(self.listed.get(&ip));
        let host = match real.or(stand_in) {
            Some(name) => name.clone(),
            None if ip.is_ipv6() => format!("[{ip}]"),
            None => ip.to_string(),
        };
        Destination { host, address, is_stand_in: real.is_none() && stand_in.is_some() }
    }

    /// Whether clyde has allowed it for this command already.
    pub fn was_allowed(&self, host: &str, port: u16) -> bool {
        self.known.lock().allowed.contains(&(host.to_owned(), port))
    }

    /// Asks clyde. A job that has outlived it keeps this machine and the hosts that it had.
    pub fn allows(&self, pid: u32, host: &str, port: u16, is_tentative: bool) -> bool {
        let query = HostQuery { pid, host: host.into(), port, is_tentative };
        let Some(ruling) = wire::ask(KeeperQuery::Host(query)) else {
            let is_local = host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback);
            return is_local || self.was_allowed(host, port);
        };
        if ruling != Ruling::Refuse && self.known.lock().allowed.len() < MAX_NAMES {
            self.known.lock().allowed.insert((host.into(), port));
        }
        ruling != Ruling::Refuse
    }

    /// The host that a program meant, if its resolver has only added a search domain.
    pub fn meant<'a>(&self, name: &'a str) -> &'a str {
        let mut short = self.search.iter().filter_map(|domain| name.strip_suffix(domain));
        short.find(|short| (1..self.dots).contains(&short.matches('.').count())).unwrap_or(name)
    }

    /// Looks a name up, and remembers it by its addresses.
    pub fn real_addresses(&self, name: &str) -> Vec<IpAddr> {
        let look_up = |name: &str| (name, 0).to_socket_addrs().ok();
        let short = || self.search.iter().find_map(|domain| look_up(name.strip_suffix(domain)?));
        let found = look_up(name).or_else(short).into_iter().flatten();
        let addresses = Vec::from_iter(found.map(|address| address.ip()));
        let mut known = self.known.lock();
        if known.real.len() < MAX_NAMES {
            let named = addresses.iter().filter(|ip| !is_loopback(**ip) && !is_link_local(**ip));
            known.real.extend(named.map(|&ip| (ip, name.to_owned())));
        }
        addresses
    }

    pub fn stand_in(&self, name: &str) -> Option<IpAddr> {
        let names = &mut self.known.lock().stand_ins;
        let index = names.iter().position(|known| known == name).unwrap_or(names.len());
        if index == names.len() && index < MAX_NAMES {
            names.push(name.into());
        }
        (index < MAX_NAMES).then(|| Ipv4Addr::from_bits(FIRST_STAND_IN + index as u32).into())
    }

    /// The addresses to try for a connection that has been allowed, in the family of its socket.
    pub fn addresses(&self, to: &Destination) -> Vec<SocketAddr> {
        if !to.is_stand_in {
            return vec![to.address];
        }
        // A cloud's metadata service must be named by its address, since any name can lead there.
        let real = self.real_addresses(&to.host).into_iter().filter(|ip| !is_link_local(*ip));
        real.filter_map(|ip| in_family_of(to.address, (ip, to.address.port()).into())).collect()
    }
}

/// The same address for a socket of the family of `model`, if that can reach it.
pub fn in_family_of(model: SocketAddr, address: SocketAddr) -> Option<SocketAddr> {
    match (model, address.ip()) {
        (SocketAddr::V6(_), IpAddr::V4(ip)) => Some((ip.to_ipv6_mapped(), address.port()).into()),
        (SocketAddr::V4(_), IpAddr::V6(_)) => None,
        _ => Some(address),
    }
}

pub fn is_loopback(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    ip.is_loopback() || ip.is_unspecified()
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}
