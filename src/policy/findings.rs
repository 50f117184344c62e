//! What stands in a call's way, and what each mode makes of it.

use std::path::PathBuf;

use super::{Decision, ExpectedHosts, Grant, Obstacle};
use crate::spec::{LayerName, Mode, Rule, Verdict};

/// The most reasons that one prompt spells out.
const MAX_REASONS: usize = 4;
/// The most rules that one "always" saves.
const MAX_REMEDIES: usize = 8;

/// Why a call may not simply run, from the gravest reason to the mildest. Modes rely on this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    Refused,
    DenyRule,
    Plan,
    /// A write outside the project, or another step that only a yes allows.
    Barred,
    AskRule,
    /// What cannot be understood, while a deny rule might match it.
    MightBeDenied,
    Unconfined,
    Settings,
    Secret,
    Unclear,
    Outside,
    Major,
    Host,
    /// A program that `allIn` would leave to the sandbox, on a system that has none.
    Unbounded,
    Change,
    /// A path that is only known once the command runs, where the kernel limits what it can be.
    LatePath,
    Edit,
}

impl Concern {
    fn is_final(self) -> bool {
        self <= Self::Plan
    }

    fn obstacle(self) -> Obstacle {
        match self {
            Self::Refused | Self::DenyRule => Obstacle::Forbidden,
            Self::Plan => Obstacle::PlanMode,
            Self::MightBeDenied | Self::Unclear | Self::LatePath => Obstacle::Unjudged,
            _ => Obstacle::NeedsYes,
        }
    }

    fn verdict(self, mode: Mode) -> Verdict {
        match mode {
            _ if self.is_final() => Verdict::Deny,
            Mode::DontAsk => Verdict::Deny,
            Mode::BypassPermissions if self <= Self::Unconfined => Verdict::Deny,
            Mode::BypassPermissions => Verdict::Allow,
            Mode::AllIn if self >= Self::Change => Verdict::Allow,
            Mode::AcceptEdits if self == Self::Edit => Verdict::Allow,
            _ => Verdict::Ask,
        }
    }
}

#[derive(Debug)]
pub struct Finding {
    concern: Concern,
    reason: String,
    rule: Option<Rule>,
    /// The allow rule that would settle it.
    pub remedy: Option<String>,
    /// The rule for its whole kind, which a yes for the session gives.
    pub kind: Option<String>,
    /// The path that a yes opens.
    pub readable: Option<PathBuf>,
    pub writable: Option<PathBuf>,
    pub host: Option<String>,
    /// The kernel or the redactor will enforce what matters of it, so `allIn` need not ask.
    pub is_enforced: bool,
}

impl Finding {
    fn verdict(&self, mode: Mode) -> Verdict {
        let is_waived = self.is_enforced && matches!(mode, Mode::AllIn | Mode::BypassPermissions);
        if is_waived { Verdict::Allow } else { self.concern.verdict(mode) }
    }
}

#[derive(Debug, Default)]
pub struct Findings {
    list: Vec<Finding>,
    pub changes: bool,
    /// The call is a command whose changes the kernel could keep to temporary folders and caches.
    pub can_be_contained: bool,
    /// The call is seen to change something other than a temporary file.
    pub leaves_a_trace: bool,
    pub shows_major: bool,
    pub shows_loss: bool,
    pub brings_other_work: bool,
    pub secrets: Vec<PathBuf>,
    pub files_read: Vec<PathBuf>,
    pub reads_unknown_files: bool,
    pub hosts: ExpectedHosts,
    /// The first allow rule that settled something.
    pub allowed_by: Option<Rule>,
    pub unconfined_rules: Vec<String>,
    pub reads_below: Vec<PathBuf>,
    /// Whether the command may write to settings: after a yes, and without one.
    pub settings_if_approved: bool,
    pub settings_if_allowed: bool,
}

impl Findings {
    pub fn add(&mut self, concern: Concern, reason: String) -> &mut Finding {
        let (rule, remedy, kind, readable, writable, host, is_enforced) = Default::default();
        self.list.push_mut(Finding {
            concern,
            reason,
            rule,
            remedy,
            kind,
            readable,
            writable,
            host,
            is_enforced,
        })
    }

    /// A deny or ask rule matches `subject`.
    pub fn guarded(&mut self, rule: &Rule, subject: &str) {
        let concern =
            if rule.verdict == Verdict::Deny { Concern::DenyRule } else { Concern::AskRule };
        self.add(concern, format!("{subject} matches {}", describe(rule))).rule =
            Some(rule.clone());
    }

    /// A deny or ask rule might match what cannot be known beforehand.
    pub fn might_be_guarded(&mut self, rule: &Rule, cause: &str) {
        let concern =
            if rule.verdict == Verdict::Deny { Concern::MightBeDenied } else { Concern::Unclear };
        let reason = format!("{cause}, so it might match {}; spell it out", describe(rule));
        self.add(concern, reason).rule = Some(rule.clone());
    }

    /// A recursive reader would come to a file that a deny or ask rule guards.
    pub fn reaches_guarded(&mut self, rule: &Rule, cause: &str, advice: &str) {
        let reason = format!("{cause}, under {}; {advice}", describe(rule));
        self.add(Concern::MightBeDenied, reason).rule = Some(rule.clone());
    }

    pub fn allowed(&mut self, rule: &Rule) {
        self.allowed_by.get_or_insert_with(|| rule.clone());
    }

    pub fn name_a_rule(&self) -> bool {
        self.list.iter().any(|finding| finding.rule.is_some())
    }

    pub fn conclude(mut self, mode: Mode) -> Decision {
        let waived = !self.list.is_empty();
        let changes_in_plan = mode == Mode::Plan && self.changes;
        let project_read_only = changes_in_plan && self.can_be_contained && !self.leaves_a_trace;
        if changes_in_plan && !project_read_only {
            let reason = "plan mode only reads; present a plan before changing anything";
            self.add(Concern::Plan, reason.into());
        }
        let is_waived = |finding: &mut Finding| {
            let is_contained = finding.is_enforced || finding.concern >= Concern::Change;
            (project_read_only && is_contained) || finding.verdict(mode) == Verdict::Allow
        };
        let gone: Vec<_> = self.list.extract_if(.., is_waived).collect();
        let waives_secrets = gone.iter().any(|finding| finding.concern == Concern::Secret);
        self.list.sort_by_key(|finding| finding.concern);
        let mut decision = Decision {
            verdict: Verdict::Allow,
            reason: String::new(),
            rule: None,
            would_ask: false,
            only_by_mode: false,
            read_only: !self.changes,
            project_read_only,
            waives_secrets,
            shows_major: self.shows_major,
            shows_loss: self.shows_loss,
            brings_other_work: self.brings_other_work,
            obstacle: Obstacle::NeedsYes,
            grant: Grant::default(),
            secrets: std::mem::take(&mut self.secrets),
            files_read: std::mem::take(&mut self.files_read),
            reads_unknown_files: self.reads_unknown_files,
            hosts: std::mem::take(&mut self.hosts),
            reads_below: std::mem::take(&mut self.reads_below),
        };
        let Some(first) = self.list.first() else {
            decision.grant.touches_settings = self.settings_if_allowed
                || (self.settings_if_approved && mode == Mode::BypassPermissions);
            decision.rule = self.allowed_by.filter(|_| !waived);
            decision.reason = match &decision.rule {
                Some(rule) => format!("it matches {}", describe(rule)),
                None if project_read_only => "it runs with the project read-only".into(),
                None if waived => format!("{} mode allows it", mode.name()),
                None if self.changes => "a yes has opened that path".into(),
                None => "it only reads".into(),
            };
            return decision;
        };
        decision.verdict = first.concern.verdict(mode);
        decision.rule = first.rule.clone();
        decision.obstacle = first.concern.obstacle();
        decision.only_by_mode = first.concern >= Concern::Major;
        if first.concern.is_final() {
            decision.reason = first.reason.clone();
        } else if decision.verdict == Verdict::Deny {
            decision.would_ask = true;
            decision.reason = format!("{} ({} mode never asks)", first.reason, mode.name());
        } else {
            decision.reason = self.reasons(decision.only_by_mode);
            decision.grant = self.into_grant();
        }
        decision
    }

    /// One yes answers all findings, so the prompt names each that is out of the ordinary.
    fn reasons(&self, only_by_mode: bool) -> String {
        let named = self.list.iter().filter(|found| only_by_mode || found.concern <= Concern::Host);
        let mut reasons = distinct(named.map(|finding| finding.reason.clone()));
        if reasons.len() > MAX_REASONS {
            let more = reasons.split_off(MAX_REASONS).len();
            reasons.push(format!("and {more} more"));
        }
        reasons.join("; ")
    }

    fn into_grant(self) -> Grant {
        let list = &self.list;
        let unconfined = |finding: &&Finding| finding.concern == Concern::Unconfined;
        let settling = |remedy: fn(&Finding) -> Option<String>| {
            let rules = list.iter().filter(|finding| !unconfined(finding)).map(remedy);
            rules.collect::<Option<Vec<_>>>().map(distinct).filter(|it| it.len() <= MAX_REMEDIES)
        };
        let rules = settling(|finding| finding.remedy.clone());
        let for_session = settling(|finding| finding.kind.clone().or(finding.remedy.clone()));
        Grant {
            is_routine: list.iter().all(|finding| finding.concern >= Concern::Host),
            session_rules: for_session.unwrap_or_default(),
            unconfined_rules: if rules.is_some() { self.unconfined_rules } else { Vec::new() },
            rules: rules.unwrap_or_default(),
            readable: distinct(list.iter().filter_map(|finding| finding.readable.clone())),
            writable: distinct(list.iter().filter_map(|finding| finding.writable.clone())),
            hosts: distinct(list.iter().filter_map(|finding| finding.host.clone())),
            touches_settings: self.settings_if_approved,
            ..Grant::default()
        }
    }
}

impl Decision {
    pub(super) fn stricter(self, other: Self) -> Self {
        let rank = |one: &Self| (one.verdict, !one.would_ask, !one.only_by_mode);
        let (mut kept, dropped) =
            if rank(&other) > rank(&self) { (other, self) } else { (self, other) };
        kept.reads_below = distinct(kept.reads_below.into_iter().chain(dropped.reads_below));
        kept.project_read_only |= dropped.project_read_only;
        kept.waives_secrets |= dropped.waives_secrets;
        kept
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

pub fn describe(rule: &Rule) -> String {
    let kind = rule.verdict.name();
    let text = crate::text::one_line(&rule.text, 200);
    match (&rule.origin.detail, rule.origin.layer) {
        (Some(how), LayerName::User | LayerName::Session) => {
            format!("the {kind} rule {text} ({how})")
        }
        _ => format!("the {kind} rule {text} from {}", rule.origin),
    }
}

pub fn distinct<T: Clone + Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}
