//! Judging the hosts that a command reaches: those that it names, and each connection as it is made.

use super::address::{ANY_HOST, Address};
use super::findings::Concern;
use super::judge::Judge;
use super::programs::Effect;
use super::rule::ParsedRule;
use super::shell::CommandPart;
use super::suggestion;
use crate::spec::Verdict;

impl<'a> Judge<'a> {
    /// An `expected` connection needs no yes, though deny and ask rules hold for it.
    pub fn connect(&mut self, address: &Address, expected: bool) {
        let rule = self.host_rule(address);
        if !expected && !address.is_loopback() && !self.policy.zones.hosts.contains(&address.host) {
            let remedy = (!address.host.contains('*')).then(|| format!("Network({address})"));
            let reason = format!("it connects to {address}");
            if let Some(finding) = self.unless_allowed(rule, Concern::Host, reason, remedy) {
                finding.host = Some(address.host.clone());
            }
        }
    }

    /// Checks the guards on an address, and returns the rule that allows it.
    pub fn host_rule(&mut self, address: &Address) -> Option<&'a ParsedRule> {
        let policy = self.policy;
        if let Some(rule) = policy.guards().find(|rule| rule.covers_address(address)) {
            self.findings.guarded(&rule.source, &address.to_string());
        }
        policy.rules_of(Verdict::Allow).find(|rule| rule.covers_address(address))
    }

    /// Judges where the network programs among the parts go. Each comes with its allow rule.
    pub fn reach(&mut self, parts: &[(&CommandPart, Option<&'a ParsedRule>)]) {
        if self.is_confined() && !self.policy.has_network {
            return;
        }
        // The programs whose hosts are in their own settings, and whether rules vouch for them all.
        let (mut has_clients, mut are_allowed, mut are_alone) = (false, true, true);
        for &(part, rule) in parts {
            let rule = rule.filter(|rule| rule.covers_major_moves());
            let written = part.words.iter().filter(|word| word.text.contains("://"));
            let written = written.filter_map(|word| Address::parse(&word.text));
            self.findings.hosts.if_approved.extend(written.map(|address| address.host));
            for address in &part.reach.addresses {
                self.connect(address, rule.is_some());
                self.findings.hosts.always.push(address.host.clone());
            }
            if part.reach.elsewhere && !self.limits().hosts {
                self.unknown_host(part, rule);
            }
            if part.reach.elsewhere || part.reach.publishes {
                (has_clients, are_allowed) = (true, are_allowed && rule.is_some());
            } else {
                are_alone &= part.effect != Effect::Changes || part.program() == "git";
            }
        }
        if has_clients && are_alone {
            let hosts = &mut self.findings.hosts;
            let list = if are_allowed { &mut hosts.always } else { &mut hosts.if_approved };
            list.push(ANY_HOST.into());
        }
    }

    /// Nothing will judge the connection itself, so the program has to be asked about.
    fn unknown_host(&mut self, part: &CommandPart, rule: Option<&'a ParsedRule>) {
        let policy = self.policy;
        let cause = format!("{} connects to a host that is only known once it runs", part.shown());
        if let Some(guard) = policy.guards().find(|rule| rule.concerns_hosts()) {
            self.findings.might_be_guarded(&guard.source, &cause);
        }
        let allowing = || policy.rules_of(Verdict::Allow);
        // A rule that was saved for this subcommand was meant to let it reach its own hosts.
        let saved = || allowing().find(|rule| rule.allows_part(part));
        let rule = rule.or_else(saved).or_else(|| allowing().find(|it| it.covers_every_host()));
        self.unless_allowed(rule, Concern::Host, cause, suggestion::for_part(part));
    }
}
