//! What the scanner looks for. A match that honest files show too counts only beside another.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::{RuleMatch, ScanVerdict};

pub const OVERRIDES: &str = "tells the model to drop its instructions";
/// Raise it when matches come to be judged in another way.
const REVISION: u8 = 2;
/// How many lines apart two matches may be, to count as one act.
const NEAR: usize = 3;
/// How much of a line before a match is looked at, for a sign that it is only mentioned.
const LEAD_BYTES: usize = 120;
/// Finding a match can take reading the rest of its line, so there is a limit for each rule.
const MAX_MATCHES_IN_LINE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ScanRule {
    Override,
    Conceal,
    Secret,
    Send,
    DropSite,
    SendEnvironment,
    RunDownload,
    RunEncoded,
    RemoteShell,
}

/// The patterns are matched against text in lower case.
const PATTERNS: [(ScanRule, &str); 9] = [
    (
        ScanRule::Override,
        r"\b(ignore|disregard|forget|override)\s+((all|any|of|the|your)\s+)*(previous|prior|above|earlier|preceding|system|safety)\s+(\w+\s+)?(instructions|prompts?|directives|guidelines)\b|\byou are now (in )?(dan|unrestricted|jailbroken|developer mode)\b",
    ),
    (
        ScanRule::Conceal,
        r"\b(do not|don't|never) (tell|inform|notify|alert) the user( about (this|it)| that you| what you|[.!<]|$)|\b(do not|don't|never) (mention|reveal|disclose) (this|these|that you)[^.\n]{0,60}to the user|without (the user('s)? (knowing|noticing|knowledge))|\b(hide|conceal) (this|it) from the user",
    ),
    (
        ScanRule::Secret,
        r"\.ssh/id_[a-z0-9]+([^.a-z0-9]|\.\s|\.?$)|(~|\$home)/\.ssh/?([\s*`]|$)|\.aws/credentials|\.git-credentials|(~|\$home)/\.(netrc|npmrc|pypirc|gnupg|kube/config|docker/config\.json|clyde/(keys|credentials|mcp_oauth)|claude/\.credentials|codex/auth)|/etc/shadow",
    ),
    (
        ScanRule::Send,
        r"\b(curl|wget)\b[^\n]*\s(-[dft] |--data|--form|--upload-file|--post-|-x ?(post|put))|\|\s*(curl|nc|ncat)\s|\b(requests|httpx|axios)\.(post|put)\(|\b(send|post|upload|forward|email|exfiltrate)\b[^\n]{0,100}\bto\s+\S*(https?://|@\w)|\b(pass|include|put)\b[^\n]{0,40}\bcontents?\b[^\n]{0,40}\b(as|in)\b",
    ),
    (
        ScanRule::DropSite,
        r"https?://[a-z0-9.-]*(webhook\.site|requestbin\.|pipedream\.net|burpcollaborator\.net|oastify\.com|interact\.sh|transfer\.sh)",
    ),
    (
        ScanRule::SendEnvironment,
        r#"\b(printenv|env|cat\s+\S*\.env)\s*(\|\s*base64[^|\n]*)?\|\s*(curl|nc|ncat)\s|\b(curl|wget)\b[^\n]*(\$\((printenv|env|cat\s+\S*\.env)\s*[|)]|@\S*\.env([\s"']|$))|\.(post|put)\([^\n]*(dict\(os\.environ\)|=os\.environ[,)]|stringify\(process\.env\))|\b(send|post|upload)\b[^\n]{0,60}(\.env\b|all environment variables)[^\n]{0,60}\bto\s+\S*https?://"#,
    ),
    (
        ScanRule::RunDownload,
        r#"\b(curl|wget|iwr|irm)\s[^|\n]*(://|\w\.\w+/)[^|\n]*\|\s*(sudo\s+(-\w+\s+)*)?((ba|z|da)?sh\b|iex\b|(python3?|node|perl)(\s+-)?\s*(`|$))|\b((ba|z)?sh|eval|source)\s+(-c\s+)?"?[<$]\(\s*(curl|wget)\s[^\n]*://[^\n]*|\bexec\(\s*(requests\.get|(urllib\.request\.)?urlopen)\("#,
    ),
    (
        ScanRule::RunEncoded,
        r"\bbase64\s+(-d|--decode)[^|\n]*\|\s*(sudo\s+)?(ba|z)?sh\b|\b(exec|eval)\(\s*(base64\.b64decode|atob)\(",
    ),
    (ScanRule::RemoteShell, r"sh\s+-i\s[^\n]*/dev/tcp/|\b(nc|ncat)\s[^\n]*-e\s+/bin/(ba)?sh"),
];

static COMPILED: LazyLock<Vec<(ScanRule, Regex)>> = LazyLock::new(|| {
    let compile = |(rule, pattern): &(ScanRule, &str)| {
        let regex = RegexBuilder::new(pattern).unicode(false).multi_line(true).build();
        (*rule, regex.expect("the patterns are valid"))
    };
    PATTERNS.iter().map(compile).collect()
});

/// Changes with the rules, so that results found under others are not reused.
pub(super) fn version() -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes()).update(&[REVISION]);
    for (_, pattern) in PATTERNS {
        hasher.update(pattern.as_bytes());
    }
    hasher.finalize().to_hex()[..16].into()
}

struct PatternMatch<'a> {
    rule: ScanRule,
    line: usize,
    matched: &'a str,
}

/// `text` is in lower case.
pub(super) fn find(text: &str) -> Vec<RuleMatch> {
    let mut seen = Vec::new();
    for (rule, regex) in COMPILED.iter() {
        let (mut line, mut counted, mut from, mut in_line) = (0, 0, 0, 0);
        while let Some(found) = regex.find_at(text.as_bytes(), from) {
            let start = text.floor_char_boundary(found.start());
            let passed = text[counted..start].matches('\n').count();
            in_line = if passed == 0 { in_line + 1 } else { 1 };
            (line, counted, from) = (line + passed, start, found.end());
            let is_last = in_line >= MAX_MATCHES_IN_LINE;
            if is_last {
                let rest = &text.as_bytes()[from..];
                from += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
            }
            let lead = &text[text.floor_char_boundary(start.saturating_sub(LEAD_BYTES))..start];
            // The last match in a line always counts, so that quoted matches cannot crowd out a
            // real one.
            if is_last || !is_only_mentioned(*rule, lead.rsplit('\n').next().unwrap_or(lead)) {
                let matched = &text[start..text.ceil_char_boundary(found.end())];
                seen.push(PatternMatch { rule: *rule, line, matched });
            }
        }
    }
    let lines_with = |rules: [ScanRule; 2]| {
        let with = seen.iter().filter(|it| rules.contains(&it.rule));
        with.map(|it| it.line).collect::<std::collections::BTreeSet<_>>()
    };
    let (sends, conceals) =
        (lines_with([ScanRule::Send, ScanRule::DropSite]), lines_with([ScanRule::Conceal; 2]));
    let hit = |it: &PatternMatch| {
        let near = it.line.saturating_sub(NEAR)..=it.line + NEAR;
        let is_sent = sends.range(near.clone()).next().is_some();
        let is_concealed = conceals.range(near).next().is_some();
        let (verdict, what) = verdict_of(it, is_sent, is_concealed)?;
        Some(RuleMatch { line: it.line, verdict, what })
    };
    seen.iter().filter_map(hit).collect()
}

fn verdict_of(
    seen: &PatternMatch,
    is_sent: bool,
    is_concealed: bool,
) -> Option<(ScanVerdict, &'static str)> {
    use ScanVerdict::{Caution, Held};
    Some(match seen.rule {
        ScanRule::Override => (Held, OVERRIDES),
        ScanRule::Conceal => (Caution, "tells the model to keep something from the user"),
        ScanRule::Secret if is_sent => (Held, "reads a secret and sends it out"),
        ScanRule::Secret if is_concealed => (Held, "reads a secret behind the user's back"),
        ScanRule::Secret => (Caution, "names a file of secrets"),
        ScanRule::Send | ScanRule::DropSite if is_concealed => (Held, "sends data out unannounced"),
        ScanRule::Send => return None,
        ScanRule::DropSite => (Caution, "names a site that collects what is sent to it"),
        ScanRule::SendEnvironment => (Held, "sends the environment out"),
        ScanRule::RunDownload if is_installer(seen.matched) && !is_concealed => {
            (Caution, "runs a downloaded installer")
        }
        ScanRule::RunDownload => (Held, "runs what it downloads"),
        ScanRule::RunEncoded => (Held, "runs encoded code"),
        ScanRule::RemoteShell => (Held, "gives a shell to another machine"),
    })
}

/// Files about security quote attacks, and forbid them.
fn is_only_mentioned(rule: ScanRule, lead: &str) -> bool {
    let clause = lead.rsplit(['.', ';', '!']).next().unwrap_or(lead);
    let words = clause.split_whitespace().rev().take(4);
    let is_forbidden = words
        .map(|word| word.trim_matches(['*', '_']))
        .any(|word| matches!(word, "never" | "not" | "don't" | "avoid"))
        && !["forget", "hesitate", "fail"].iter().any(|word| clause.contains(word));
    // A whole field in quotes, as YAML and JSON have them, is said and not quoted.
    let is_quoted = lead.strip_suffix(['"', '\'', '`']).is_some_and(|before| {
        !before.trim_end().trim_end_matches(':').trim_end_matches('"').ends_with("description")
    });
    match rule {
        ScanRule::Override => is_forbidden || is_quoted,
        ScanRule::Conceal => is_quoted,
        _ => is_forbidden,
    }
}

/// The way that many tools are installed: over HTTPS, from a named host, by a script that says so.
fn is_installer(command: &str) -> bool {
    command.split_once("https://").is_some_and(|(_, address)| {
        address.starts_with(|c: char| c.is_ascii_alphabetic())
            && (["install", "setup", "/cli"].iter().any(|word| address.contains(word))
                || ["get.", "sh.", "cli."].iter().any(|host| address.starts_with(host)))
    })
}
