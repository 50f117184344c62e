//! Working out from their arguments which hosts network programs connect to.

use super::wrappers::unversioned;
use super::{ProgramOptions, databases, is_flag};
use crate::policy::address::Address;
use crate::policy::word::{Word, listed};

const WEB_CLIENTS: &str = "curl wget http https xh aria2c lynx w3m grpcurl websocat";
/// The flags of those programs that take a value, which must not be taken for a host.
const CURL: &str = "-A= -b= -c= -C= -d= -D= -e= -E= -F= -H= -K= -m= -o= -r= -T= -u= -U= -w= -x= -X= \
    --output= --output-dir= --header= --data= --data-raw= --data-binary= --data-urlencode= --json= \
    --form= --request= --user= --user-agent= --referer= --cookie= --cookie-jar= --dump-header= \
    --max-time= --connect-timeout= --retry= --retry-delay= --write-out= --upload-file= --cacert= \
    --cert= --key= --config= --proxy= --resolve= --connect-to= --url= --unix-socket= --noproxy=";
const WGET: &str = "-O= -o= -a= -P= -i= -T= -t= -U= --output-document= --header= --post-data= \
    --post-file= --input-file= --directory-prefix= --timeout= --tries=";
/// With these flags, the program also reaches hosts other than the one that is written.
const DETOURS: &str = "-K -x --config --proxy --resolve --connect-to --input-file";

pub const SSH: &str = "-b= -c= -D= -e= -E= -F= -i= -J= -l= -L= -m= -o= -O= -p= -R= -S= -W= -w=";
/// Programs whose first operand is a host.
const TERMINALS: &str = "ssh mosh sftp ftp lftp telnet nc ncat netcat ssh-copy-id ssh-keyscan";
const PROBES: &str = "ping ping6 traceroute mtr dig nslookup host whois nmap";

/// Programs that talk to whatever account or cluster they are signed in to.
pub const CLOUD_CLIENTS: &str = "aws gcloud gsutil az oci ibmcloud doctl hcloud linode-cli scw \
    eksctl kubectl oc argocd flux nomad vault consul fly flyctl heroku vercel netlify wrangler \
    firebase railway s3cmd rclone gh glab";

const PACKAGE_MANAGERS: &str = "npm npx pnpm pnpx yarn corepack bunx pip pipx pipenv uv uvx poetry \
    pdm hatch pixi conda mamba micromamba cargo rustup go gem bundle composer mvn gradle sbt nuget \
    mix cabal stack opam brew apt apt-get mise";

#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub addresses: Vec<Address>,
    /// The program connects to a host that its arguments do not name.
    pub elsewhere: bool,
    /// The program sends to a remote or registry from its settings, which is asked about as a major
    /// move.
    pub publishes: bool,
}

impl Reach {
    fn to<'a>(targets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut reach = Self::default();
        for target in targets.into_iter().filter(|target| !target.starts_with("file://")) {
            match Address::parse(target) {
                Some(address) => reach.addresses.push(address),
                None => reach.elsewhere = true,
            }
        }
        reach
    }

    pub fn leaves_the_machine(&self) -> bool {
        self.elsewhere || self.addresses.iter().any(|address| !address.is_loopback())
    }
}

pub fn reach(name: &str, arguments: &[Word], is_major: bool) -> Reach {
    let texts = || arguments.iter().map(|word| word.text.as_str());
    if arguments.is_empty() || texts().any(|text| listed("--help --version", text)) {
        return Reach::default();
    }
    let options = |described| ProgramOptions::parse(arguments, described);
    let mut reach = match name {
        _ if listed(WEB_CLIENTS, name) => web_client(name, arguments),
        "nc" | "ncat" | "netcat" if options("").has("-l -U --listen") => Reach::default(),
        _ if listed(TERMINALS, name) => {
            let described = if name.starts_with('n') { "-w= -i= -q= -p= -s=" } else { SSH };
            let (_, rest) = ProgramOptions::leading(arguments, described);
            Reach::to(rest.first().map(|word| word.text.as_str()))
        }
        _ if listed(PROBES, name) => {
            let hosts = texts().map(|text| text.trim_start_matches('@'));
            Reach::to(hosts.filter(|text| looks_like_a_host(text)))
        }
        "scp" | "rsync" => Reach::to(texts().filter_map(remote_place)),
        "socat" => Reach::to(texts().filter_map(|text| {
            let (kind, place) = text.split_once(':')?;
            let kind = kind.to_lowercase();
            let connects = ["tcp", "udp", "openssl"].iter().any(|start| kind.starts_with(start));
            place.split(',').next().filter(|_| connects && !kind.contains("listen"))
        })),
        "openssl" => {
            let pairs = arguments.windows(2).filter(|pair| pair[0].text == "-connect");
            Reach::to(pairs.map(|pair| pair[1].text.as_str()))
        }
        "git" if texts().any(|text| listed("clone fetch pull push ls-remote submodule", text)) => {
            let is_message = |text: &&str| text.contains(' ');
            Reach::to(texts().filter(|text| !is_message(text)).filter_map(repository))
        }
        _ if databases::is_client(name) => {
            let options = options("-h= --host= --hostname=");
            let hosts = options.values("-h --host --hostname").map(|word| word.text.as_str());
            let urls = texts().filter(|text| text.contains("://") && !text.contains(":///"));
            Reach::to(hosts.filter(|host| !host.starts_with('/')).chain(urls))
        }
        _ if listed(CLOUD_CLIENTS, name) => Reach { elsewhere: true, ..Reach::default() },
        _ if is_package_manager(name) => {
            // What follows these is another command's words.
            let own =
                texts().take_while(|text| !listed("-- run exec test start source config", text));
            let own = own.take_while(|text| is_flag(text) || !listed("npx pnpx bunx uvx", name));
            Reach::to(own.filter_map(repository))
        }
        _ => Reach::default(),
    };
    reach.publishes = is_major && (name == "git" || name == "twine" || is_package_manager(name));
    reach
}

fn web_client(name: &str, arguments: &[Word]) -> Reach {
    let options = ProgramOptions::parse(arguments, if name == "curl" { CURL } else { WGET });
    let operands = options.operands.iter().copied().chain(options.values("--url"));
    let targets = operands.map(|word| word.text.as_str());
    let mut targets: Vec<_> =
        targets.filter(|text| text.contains("://") || looks_like_a_host(text)).collect();
    if !listed("curl wget", name) {
        // HTTPie's later operands are fields, and its `:3000` is a port of this machine.
        let is_local = options.operands.iter().take(2).any(|word| word.text.starts_with(':'));
        targets.truncate(usize::from(!is_local));
    }
    let mut reach = Reach::to(targets);
    reach.elsewhere |= options.has(DETOURS) || (name == "wget" && options.has("-i"));
    reach
}

/// Whether a word with no scheme could be an address, as a number or a method could not.
fn looks_like_a_host(text: &str) -> bool {
    let place = text.split('/').next().unwrap_or_default();
    !is_flag(text)
        && place.parse::<f64>().is_err()
        && (place.contains(['.', ':']) || !Word::new(place).is_known())
}

/// The host of `host:path` or of a URL.
pub fn remote_place(text: &str) -> Option<&str> {
    let (host, _) = text.split_once(':').filter(|_| !is_flag(text))?;
    let is_host = !host.is_empty() && !host.contains('/');
    is_host.then_some(if text.contains("://") { text } else { host })
}

/// The address in a URL, `--flag=URL` or `user@host:path`.
pub fn repository(text: &str) -> Option<&str> {
    match text.find("://") {
        Some(at) => {
            let scheme = text[..at].rfind(|letter: char| !letter.is_ascii_alphanumeric());
            Some(&text[scheme.map_or(0, |before| text.ceil_char_boundary(before + 1))..])
        }
        None => remote_place(text)
            .filter(|place| place.split_once('@').is_some_and(|(_, host)| host.contains('.'))),
    }
}

pub fn is_package_manager(name: &str) -> bool {
    listed(PACKAGE_MANAGERS, unversioned(name))
}
