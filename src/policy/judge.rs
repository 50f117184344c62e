//! One call on its way to a decision.

use std::collections::HashSet;
use std::path::PathBuf;

use super::address::Address;
use super::findings::{Concern, Finding, Findings};
use super::programs::Tree;
use super::rule::{ParsedRule, RuleUse, host_of};
use super::{Action, Filesystem, KernelLimits, MAX_PATH_BYTES, Policy, Touch};
use crate::process::SandboxSupport;
use crate::spec::Verdict;
use crate::text;

pub struct Judge<'a> {
    pub policy: &'a Policy,
    pub disk: &'a dyn Filesystem,
    pub findings: Findings,
    /// The trees that have been walked.
    pub searched: HashSet<(PathBuf, Tree, RuleUse)>,
    /// The call is a command that will run in the sandbox, if this system has one.
    pub is_sandboxed: bool,
    /// Any project secret that the call reads can come out only in its result, which is redacted.
    pub is_redacted: bool,
    /// The path in hand is one of several that a word may mean, and the sandbox will see which.
    pub is_unsure: bool,
    /// The part in hand is a program that writes, and not only a redirect.
    pub is_writing_program: bool,
}

impl<'a> Judge<'a> {
    pub fn new(policy: &'a Policy, disk: &'a dyn Filesystem) -> Self {
        let (findings, searched, is_redacted, is_unsure) = Default::default();
        Self {
            policy,
            disk,
            findings,
            searched,
            is_sandboxed: false,
            is_redacted,
            is_unsure,
            is_writing_program: false,
        }
    }

    /// Whether the kernel will keep the call's writes in the writable folders.
    pub fn is_confined(&self) -> bool {
        self.is_sandboxed && !matches!(self.disk.sandbox_support(), SandboxSupport::Unavailable(_))
    }

    /// What else the kernel will enforce on the call.
    pub fn limits(&self) -> KernelLimits {
        if self.is_confined() { self.disk.limits() } else { KernelLimits::default() }
    }

    pub fn examine(mut self, action: Action<'_>) -> Findings {
        self.policy.guards().for_each(|rule| rule.resolve_bases(self.disk));
        // The call that makes a connection, or meets a path, has been judged already.
        let is_under_way = matches!(
            action.touches,
            [Touch::Connect { .. } | Touch::Midway(..) | Touch::Signal(_)]
        );
        if let Some(rule) = self.policy.guards().find(|it| !is_under_way && it.covers_call(action))
        {
            self.findings.guarded(&rule.source, action.tool);
        }
        let blanket = self.policy.rules_of(Verdict::Allow).find(|rule| rule.covers_call(action));
        let tool = Actor::tool(blanket);
        for touch in action.touches {
            match touch {
                Touch::Read(path)
                | Touch::Search(path)
                | Touch::Write(path)
                | Touch::Shell { cwd: path, .. }
                    if path.as_os_str().len() > MAX_PATH_BYTES =>
                {
                    let reason = format!("a path is at most {MAX_PATH_BYTES} bytes long");
                    self.findings.add(Concern::Refused, reason);
                }
                Touch::Read(path) | Touch::Search(path) => self.read(path, Depth::Content, tool),
                Touch::Write(path) => self.write(path, tool),
                Touch::Shell { command, cwd, unconfined } => {
                    self.command(command, cwd, *unconfined)
                }
                Touch::Fetch(url) => self.fetch(url, blanket),
                Touch::Connect { host, port, expected } => match Address::parse(host) {
                    Some(address) => {
                        self.connect(&Address { port: Some(*port), ..address }, *expected)
                    }
                    None => {
                        let reason = format!("{} is not a host", text::one_line(host, 80));
                        self.findings.add(Concern::Refused, reason);
                    }
                },
                Touch::Midway(path, usage) => self.midway(path, *usage),
                Touch::Signal(process) => {
                    let reason = format!("it signals {process}, which this session did not start");
                    self.findings.changes = true;
                    self.findings.add(Concern::Major, reason);
                }
                Touch::WebSearch => {
                    let reason = "it searches the web".into();
                    self.unless_allowed(blanket, Concern::Change, reason, Some(action.tool.into()));
                }
                Touch::Effect => {
                    self.findings.changes = true;
                    let reason = format!("{} may change things", action.tool);
                    self.unless_allowed(blanket, Concern::Change, reason, Some(action.tool.into()));
                }
            }
        }
        self.findings
    }

    fn fetch(&mut self, url: &str, blanket: Option<&ParsedRule>) {
        let Some(host) = host_of(url) else {
            let reason = format!("{} is not a URL with a host", text::one_line(url, 80));
            self.findings.add(Concern::Refused, reason);
            return;
        };
        if let Some(rule) = self.policy.guards().find(|rule| rule.covers_host(&host)) {
            self.findings.guarded(&rule.source, &host);
        }
        let rule = self.policy.rules_of(Verdict::Allow).find(|rule| rule.covers_host(&host));
        let port = url::Url::parse(url.trim()).ok().and_then(|url| url.port_or_known_default());
        let address = Address { host, port };
        let rule = self.host_rule(&address).or(rule).or(blanket);
        if self.policy.zones.hosts.contains(&address.host) {
            return;
        }
        let concern = if address.is_loopback() { Concern::Change } else { Concern::Host };
        let remedy = (!address.host.contains('*')).then(|| format!("WebFetch(domain:{address})"));
        let reason = format!("it fetches from {address}");
        if let Some(finding) = self.unless_allowed(rule, concern, reason, remedy) {
            finding.host = Some(address.host);
        }
    }

    pub fn unless_allowed(
        &mut self,
        rule: Option<&ParsedRule>,
        concern: Concern,
        reason: String,
        remedy: Option<String>,
    ) -> Option<&mut Finding> {
        if let Some(rule) = rule {
            self.findings.allowed(&rule.source);
            return None;
        }
        let finding = self.findings.add(concern, reason);
        finding.remedy = remedy;
        Some(finding)
    }
}

/// How much of a path a read reveals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// The read shows only that the path exists.
    Presence,
    /// Names, sizes and the like.
    Names,
    Content,
    /// The content goes to an unknown program, which nothing keeps from changing the file.
    Any,
    /// The content of all below it.
    Tree,
}

/// Who makes an access, and how far a rule already vouches for it.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub is_command: bool,
    /// The allow rule that matched the tool or the command.
    pub rule: Option<&'a ParsedRule>,
    /// The allow rule has no wildcard, so it names any secret that the command names.
    pub exact: bool,
    /// The command is asked about in its own right, so its ordinary writes need no second ask.
    pub asked: bool,
}

impl<'a> Actor<'a> {
    pub fn tool(rule: Option<&'a ParsedRule>) -> Self {
        Self { is_command: false, rule, exact: false, asked: false }
    }
}
