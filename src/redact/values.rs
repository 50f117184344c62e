//! Values that are known to be secret, and picking them out of variables and files.

use std::ops::Range;

use memchr::memmem;

use super::words::{has_ending, is_stand_in, looks_random, names_a_secret, url_passwords};
use super::{Evidence, SecretSpan, encodings};

/// Either end of a long random value gives it away, as when output is cut in the middle of one.
const END_BYTES: usize = 20;
/// Fewer bytes are enough if they look random, unlike a common prefix such as `sk-ant-api03`.
const RANDOM_END_BYTES: usize = 12;
const MAX_NAME_BYTES: usize = 40;

#[derive(Clone, Debug)]
pub struct SecretValue {
    name: String,
    value: String,
    /// What the value becomes in a flattened text, where that differs.
    flat_forms: Vec<Vec<u8>>,
    evidence: Evidence,
    /// The value is short or an ordinary word, so it counts only after its name or alone on a line.
    is_weak: bool,
}

impl SecretValue {
    pub fn new(name: &str, value: &str) -> Option<Self> {
        let is_word = value.len() <= 12 && value.bytes().skip(1).all(|it| it.is_ascii_lowercase());
        let is_name_letter = |c: &char| c.is_ascii_alphanumeric() || "_-.".contains(*c);
        (value.len() >= 4 && !is_stand_in(value)).then(|| Self {
            name: name.chars().filter(is_name_letter).take(MAX_NAME_BYTES).collect(),
            value: value.into(),
            // A form's fields have `+` for a space.
            flat_forms: [encodings::flattened(value, false).bytes, value.replace(' ', "+").into()]
                .into_iter()
                .filter(|form| form.len() >= 8 && form != value.as_bytes())
                .collect(),
            evidence: if looks_random(value) { Evidence::Value } else { Evidence::Phrase },
            is_weak: value.len() < 8 || is_word,
        })
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.value == value && (!self.is_weak || self.name == name)
    }

    pub fn has_spaces(&self) -> bool {
        self.value.contains(' ')
    }

    pub fn find(&self, text: &str, found: &mut Vec<SecretSpan>) {
        let spans = self.spans(text.as_bytes(), self.value.as_bytes());
        found.extend(
            spans.into_iter().filter(|it| !self.is_weak || self.stands_out(text, &it.range)),
        );
    }

    /// Finds what is left of the value on either side of an ellipsis, as when a test runner
    /// shortens it.
    pub fn find_around(&self, text: &str, ellipsis: &Range<usize>, found: &mut Vec<SecretSpan>) {
        const SHORTEST: usize = 8;
        let value = self.value.as_bytes();
        let (before, after) =
            (&text.as_bytes()[..ellipsis.start], &text.as_bytes()[ellipsis.end..]);
        let lengths = (SHORTEST..value.len().min(END_BYTES))
            .rev()
            .filter(|_| value.is_ascii() && !self.is_weak);
        let start = lengths.clone().find(|&length| before.ends_with(&value[..length]));
        let end = lengths.clone().find(|&length| after.starts_with(&value[value.len() - length..]));
        let start = start.map(|length| ellipsis.start - length..ellipsis.start);
        let ranges = start.into_iter().chain(end.map(|length| ellipsis.end..ellipsis.end + length));
        let evidence = self.evidence;
        found.extend(ranges.map(|range| SecretSpan { range, name: self.name.clone(), evidence }));
    }

    pub fn find_in_flattened(&self, bytes: &[u8]) -> impl Iterator<Item = SecretSpan> {
        let forms = self.flat_forms.iter().map(Vec::as_slice).chain([self.value.as_bytes()]);
        forms.filter(|_| !self.is_weak).flat_map(|form| self.spans(bytes, form))
    }

    /// Nobody reads what is encoded, so a plain word counts there too.
    pub fn find_in_decoded(&self, bytes: &[u8]) -> Vec<SecretSpan> {
        if self.value.len() < 6 { Vec::new() } else { self.spans(bytes, self.value.as_bytes()) }
    }

    fn spans(&self, bytes: &[u8], value: &[u8]) -> Vec<SecretSpan> {
        let evidence = if self.is_weak { Evidence::Value } else { self.evidence };
        let span = |range| SecretSpan { range, name: self.name.clone(), evidence };
        if bytes.len() < value.len().min(RANDOM_END_BYTES) {
            return Vec::new();
        }
        let is_long = value.len() >= END_BYTES + 8 && self.evidence == Evidence::Value;
        if !is_long || !value.is_ascii() {
            return memmem::find_iter(bytes, value).map(|at| span(at..at + value.len())).collect();
        }
        let enough = |end: &[u8]| match str::from_utf8(end).is_ok_and(looks_random) {
            true => RANDOM_END_BYTES,
            false => END_BYTES,
        };
        let first = enough(&value[..RANDOM_END_BYTES]);
        let last = enough(&value[value.len() - RANDOM_END_BYTES..]);
        let starts = memmem::find_iter(bytes, &value[..first])
            .map(|at| at..at + bytes[at..].iter().zip(value).take_while(|(a, b)| a == b).count());
        let ends = memmem::find_iter(bytes, &value[value.len() - last..]).map(|at| {
            let end = at + last;
            let pairs = bytes[..end].iter().rev().zip(value.iter().rev());
            end - pairs.take_while(|(a, b)| a == b).count()..end
        });
        starts.chain(ends).map(span).collect()
    }

    fn stands_out(&self, text: &str, range: &Range<usize>) -> bool {
        let before = &text[text.ceil_char_boundary(range.start.saturating_sub(80))..range.start];
        let next = text[range.end..].chars().next();
        let is_alone =
            (before.is_empty() || before.ends_with('\n')) && next.is_none_or(|c| c == '\n');
        let is_named = before.trim_end_matches([' ', '=', ':', '"', '\'']).ends_with(&self.name)
            && !before.ends_with(&self.name)
            && next.is_none_or(|c| !c.is_alphanumeric());
        let is_in_url = before.ends_with(':') && next == Some('@');
        is_named || is_in_url || (is_alone && self.value.len() >= 6)
    }
}

/// The secret in a variable: all of its value, or the password in a URL or connection string.
pub fn in_variable<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    const SECRET_PARTS: [&str; 4] = ["secret", "password", "token", "webhook"];
    let (name, value) = (name.to_ascii_lowercase(), value.trim());
    let has_part = name.split(['_', '-']).any(|part| SECRET_PARTS.contains(&part));
    let is_terse = matches!(&*name, "pass" | "auth") && looks_random(value);
    let is_secret =
        (names_a_secret(&name) || is_terse || (has_part && holds_random_text(&name, value)))
            && !is_path(value)
            && !is_public(&name)
            && !names_a_field(&name, value)
            && (value.len() > 5 || value.parse::<f64>().is_err());
    if is_secret {
        return Some(value.strip_prefix("Bearer ").unwrap_or(value));
    }
    // curl's settings have `user = NAME:PASSWORD`.
    let login = value.split_once(':').filter(|(_, it)| name.ends_with("user") && looks_random(it));
    let password = url_passwords(value).next().map(|(_, password)| password);
    let password = password.or(login.map(|(_, password)| password));
    password.or_else(|| secret_field(value).or(token_as_user(value)).filter(|_| !is_public(&name)))
}

/// Finds the secret in `Server=db;Password=…`, `host=db password=…` or
/// `jdbc:mysql://db?password=…`.
fn secret_field(value: &str) -> Option<&str> {
    const NAMES: &str = "password pwd secret token accountkey accesskey apikey api_key";
    let fields = value.split([';', '&', '?', ' ']).filter_map(|field| field.split_once('='));
    fields
        .map(|(name, secret)| (name, secret.trim_matches(['"', '\''])))
        .find(|(name, secret)| has_ending(name, NAMES) && !is_path(secret))
        .map(|(_, secret)| secret)
}

/// Finds the token in `https://TOKEN@host`.
fn token_as_user(value: &str) -> Option<&str> {
    let (user, _) = value.split_once("://")?.1.split('/').next()?.split_once('@')?;
    (user.len() >= 20 && looks_random(user)).then_some(user)
}

fn is_path(value: &str) -> bool {
    value.starts_with(['/', '~', '.']) && !looks_random(value)
}

/// Whether the variable only names a field, as `SORT_KEY=created_at` does.
fn names_a_field(name: &str, value: &str) -> bool {
    const SURE: &str =
        "api_key secret_key access_key private_key signing_key encryption_key master_key";
    name.ends_with("_key")
        && !has_ending(name, SURE)
        && value.len() <= 24
        && value.bytes().all(|it| it.is_ascii_lowercase() || it == b'_')
}

fn is_public(name: &str) -> bool {
    name.contains("public") || name.contains("publishable")
}

/// Whether the value ends in something random that its name does not explain.
fn holds_random_text(name: &str, value: &str) -> bool {
    const EXPLAINED: &str = "id sha hash digest checksum commit rev version arn name file path dir \
        fingerprint certificate-authority-data certificate-data";
    let last = value.rsplit('/').next().filter(|_| value.contains("://")).unwrap_or(value);
    last.len() >= 16 && !last.contains(' ') && looks_random(last) && !has_ending(name, EXPLAINED)
}

/// Reads lines such as `NAME=value`, `name: value` and `"name": "value"`, and the few files that
/// have a form of their own.
pub fn in_file<'a>(file_name: &'a str, content: &'a str) -> Vec<(&'a str, &'a str)> {
    let mut found = Vec::from_iter(url_passwords(content).map(|(_, secret)| ("password", secret)));
    let words: Vec<_> = content.split_whitespace().collect();
    if let [only] = words[..]
        && !only.trim_end_matches('=').contains(['=', ':'])
    {
        found.push((file_name, only));
    }
    found.extend(spaced_passwords(content));
    if file_name.ends_with("netrc") {
        let pairs = words.windows(2).filter(|pair| pair[0] == "password");
        found.extend(pairs.map(|pair| ("password", pair[1])));
    }
    if file_name == ".pgpass" {
        let passwords = content.lines().filter_map(|line| line.splitn(5, ':').nth(4));
        found.extend(passwords.map(|password| ("password", password)));
    }
    for (name, value) in entries(content) {
        let lower = name.to_ascii_lowercase();
        let is_secret = lower == "auth" || (holds_random_text(&lower, value) && !is_public(&lower));
        found.extend(in_variable(name, value).or(is_secret.then_some(value)).map(|it| (name, it)));
    }
    found
}

/// Finds passwords written as in `machine a login b password c`, a form that mail programs share
/// with `.netrc`.
pub fn spaced_passwords(content: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = content.contains("password").then(|| content.lines()).into_iter().flatten();
    lines.filter(|line| !line.trim_start().starts_with(['#', '/', ';'])).filter_map(|line| {
        let (before, rest) = line.split_once("password")?;
        let rest = rest.strip_prefix([' ', '\t'])?.trim_start().trim_start_matches("is ");
        let value = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split(quote).next()?,
            '=' | ':' => return None,
            _ => rest.split_whitespace().next()?,
        };
        // A sentence about a password goes on with ordinary words.
        let is_setting = (before.trim().is_empty() && rest.trim_end() == value)
            || before.starts_with("machine ")
            || rest.starts_with(['"', '\''])
            || looks_random(value);
        (is_setting && before.chars().next_back().is_none_or(char::is_whitespace))
            .then_some(("password", value))
    })
}

pub fn entries(content: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_json = content.trim_start().starts_with('{');
    content
        .split(move |letter| letter == '\n' || (is_json && ",{}".contains(letter)))
        .filter_map(entry)
}

fn entry(line: &str) -> Option<(&str, &str)> {
    if let Some((name, rest)) =
        line.trim_start().strip_prefix('<').and_then(|it| it.split_once('>'))
    {
        return Some((name, rest.split_once("</")?.0));
    }
    if let ["set", flags, name, value] = line.split_whitespace().take(5).collect::<Vec<_>>()[..] {
        return flags.starts_with('-').then(|| (name, value.trim_matches(['"', '\''])));
    }
    // A key that was commented out may still work. npm puts its registry before the name.
    let line = line.trim_start_matches([' ', '\t', '#', '-']);
    let line = if line.starts_with("//") { line.rsplit_once("/:")?.1 } else { line };
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once(['=', ':'])?;
    let (name, value) = (name.trim().trim_matches(['"', '\'']), value.trim());
    let value = match value.chars().next()? {
        quote @ ('"' | '\'') => value[1..].split(quote).next()?,
        _ => value.split(" #").next()?.trim_end(),
    };
    // A private key is known by its shape, and its first line is no secret.
    let is_plain = !name.is_empty() && !name.contains(' ') && !value.starts_with("-----");
    is_plain.then_some((name, value))
}
