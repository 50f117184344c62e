//! Secrets that are known by how they look, or by the name that stands before them.

use std::ops::Range;

use super::positions::{range_of, with_padding};
use super::words::{has_ending, is_stand_in, looks_random, names_a_secret, url_passwords};
use super::{SecretSpan, Suspicion};

/// No key is shorter, so shorter words are skipped.
const SHORTEST_KEY: usize = 20;

/// How services start their keys, and the fewest characters that follow.
const KEYS: &[(&str, usize)] = &[
    (
        "ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ hf_ npm_ gsk_ xai- csk- pplx- dop_v1_ shpat_ lin_api_",
        30,
    ),
    ("sk- sk_live_ sk_test_ rk_live_ whsec_ glpat- dckr_pat_ tskey- hvs. GOCSPX-", 20),
    ("xoxb- xoxp- xoxa- xoxs- xapp-", 20),
    ("AIza ya29.", 35),
    ("SG. pypi-AgE AGE-SECRET-KEY-1", 50),
];

/// Before a random word, these names leave no doubt. A mere `key` or `token` does.
const SURE_NAMES: &str = "secret password passwd apikey api_key api-key secret_key secretkey \
    access_key accesskey private_key access_token accesstoken auth_token authtoken api_token \
    refresh_token refreshtoken session_token sessiontoken private-token";

pub fn find(text: &str, suspicion: Suspicion) -> Vec<SecretSpan> {
    let is_real = |password: &str| {
        // Documents write `user:mypassword@host`.
        let is_phrase = password.bytes().all(|it| it.is_ascii_alphabetic() || b"-_.".contains(&it));
        let lower = password.to_ascii_lowercase();
        let describes_itself =
            ["pass", "secret", "token", "key", "xxx"].iter().any(|it| lower.contains(it));
        let is_syntax = password.contains(['[', ']', '<', '>']);
        let is_sample = is_stand_in(password) || (is_phrase && describes_itself);
        password.len() >= 6 && !is_syntax && !is_sample
    };
    let passwords = url_passwords(text).filter(|it| suspicion == Suspicion::High || is_real(it.1));
    let mut found: Vec<_> =
        passwords.map(|(at, it)| SecretSpan::shaped(at..at + it.len(), "password")).collect();
    for word in long_words(text.as_bytes()) {
        let keys = starts_in(text, &word).filter_map(|at| {
            key_length(&text[at..word.end], suspicion).map(|length| at..at + length)
        });
        let before = found.len();
        found.extend(keys.map(|key| SecretSpan::shaped(key, "key")));
        if found.len() == before && is_named_key(text, &word) {
            found.push(SecretSpan::shaped(with_padding(word, text), "key"));
        }
    }
    found.extend(named_passwords(text).map(|value| SecretSpan::shaped(value, "password")));
    if suspicion == Suspicion::High {
        found.extend(named_values(text).map(|value| SecretSpan::shaped(value, "value")));
    }
    found
}

fn is_key_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'+' | b'/')
}

/// Looks from the end of each stretch that could hold one, which skips most of ordinary text.
pub fn long_words(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        while let Some(stretch) = bytes.get(start..start + SHORTEST_KEY) {
            if let Some(gap) = stretch.iter().rposition(|byte| !is_key_byte(byte)) {
                start += gap + 1;
                continue;
            }
            let word =
                start..start + bytes[start..].iter().take_while(|it| is_key_byte(it)).count();
            start = word.end;
            return Some(word);
        }
        None
    })
}

/// Where in a word a key could start: also after a slash, a diff's sign, `\n` or a colour's code.
fn starts_in<'a>(text: &'a str, word: &Range<usize>) -> impl Iterator<Item = usize> + use<'a> {
    let (start, letters) = (word.start, &text.as_bytes()[word.clone()]);
    let lead = match text.as_bytes()[..start].last() {
        _ if letters[0] == b'-' => Some(1),
        Some(b'\\') => Some(1),
        Some(b'%') => Some(2),
        Some(b'[' | b';') => letters.iter().take(4).position(|it| *it == b'm').map(|at| at + 1),
        _ => None,
    };
    let after_signs = memchr::memchr2_iter(b'/', b'+', letters).map(|at| at + 1);
    [0].into_iter().chain(lead).chain(after_signs).map(move |at| start + at)
}

/// The length of the key that the word starts with.
fn key_length(word: &str, suspicion: Suspicion) -> Option<usize> {
    // Every key has one of these near its start, and most words are gone with this test.
    let head = word.as_bytes().get(..SHORTEST_KEY)?;
    if !matches!(head[0], b'A' | b'e') && !head[..8].iter().any(|it| b"_-.".contains(it)) {
        return None;
    }
    let whole = word.split(['/', '+']).next()?.trim_end_matches('.');
    if whole.starts_with("eyJ") {
        let parts: Vec<_> = whole.splitn(4, '.').collect();
        let is_signed =
            matches!(parts[..], [_, claims, sign] if claims.starts_with("eyJ") && sign.len() >= 16);
        return (is_signed || suspicion == Suspicion::High).then_some(whole.len());
    }
    let is_sample = ["EXAMPLE", "xxxxxxxx", "XXXXXXXX"].iter().any(|mark| whole.contains(mark));
    if whole.starts_with("AKIA") || whole.starts_with("ASIA") {
        let is_id = whole.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
        return (is_id && whole.len() == SHORTEST_KEY && !is_sample).then_some(SHORTEST_KEY);
    }
    let (prefix, shortest) = KEYS.iter().find_map(|(prefixes, shortest)| {
        Some((prefixes.split(' ').find(|prefix| whole.starts_with(prefix))?, *shortest))
    })?;
    let body = &whole[prefix.len()..];
    let body = if prefix.ends_with('.') { body } else { body.split('.').next()? };
    // A name such as `sk-circle-bounce-delay` is made of short words.
    let is_no_word = |part: &str| {
        part.len() >= 12 && (looks_random(part) || part.contains(|it: char| it.is_ascii_digit()))
    };
    let is_key = body.len() >= shortest
        && (looks_random(body) || body.split(['-', '_', '.']).any(is_no_word))
        && !is_sample;
    (is_key || suspicion == Suspicion::High).then_some(prefix.len() + body.len())
}

fn is_named_key(text: &str, word: &Range<usize>) -> bool {
    let before = &text[text.ceil_char_boundary(word.start.saturating_sub(48))..word.start];
    let name = before.trim_end_matches([' ', '"', '\'', '\\', '=', ':', '>']);
    let is_assigned = before[name.len()..].contains(['=', ':']) && has_ending(name, SURE_NAMES);
    let is_credential = before.ends_with("Bearer ") || before.ends_with(": Basic ");
    let letters = &text[word.clone()];
    (is_assigned || is_credential) && looks_random(letters) && !letters.contains("EXAMPLE")
}

/// What is set under a name such as `password`, unless it could be code or a sample.
fn named_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    const NAMES: &str = "password passwd passphrase secret _pass _pwd _token apikey api_key \
        secret_key access_key";
    const MAX_BYTES: usize = 128;
    memchr::memchr3_iter(b'=', b':', b'>', text.as_bytes()).filter_map(|at| {
        let before = &text[text.ceil_char_boundary(at.saturating_sub(32))..at];
        let name = before.trim_end_matches([' ', '"', '\'', '\\', ']', '=']);
        name.bytes().last().filter(|last| b"detsny".contains(&last.to_ascii_lowercase()))?;
        let rest =
            text[at + 1..text.floor_char_boundary(at + MAX_BYTES)].trim_start_matches([' ', '\\']);
        let quote = rest.chars().next().filter(|first| matches!(first, '"' | '\''));
        let rest = &rest[usize::from(quote.is_some())..];
        let ends = |it: char| {
            it.is_whitespace()
                || "\"'\\`".contains(it)
                || (quote.is_none() && ",;&<)}".contains(it))
        };
        let value = rest.split(ends).next().filter(|value| value.len() >= 8)?;
        let has = |kind: fn(&u8) -> bool| value.as_bytes().iter().any(kind);
        let is_mixed =
            has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
        let is_code = value.contains(['(', '[', '<', '.', '/', ':']);
        let is_password = (quote.is_some() && is_mixed) || looks_random(value);
        if !is_password || is_code || !has_ending(name, NAMES) {
            return None;
        }
        let lower = value.to_ascii_lowercase();
        let is_sample = is_stand_in(value)
            || ["pass", "secret", "token", "key", "xxx", "example", "123"]
                .iter()
                .any(|it| lower.contains(it));
        (!is_sample).then(|| range_of(value, text))
    })
}

/// Whatever follows a name such as `password`, or a scheme such as `Bearer`.
fn named_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let is_scheme = |word: &str| matches!(word, "Bearer" | "bearer" | "Basic" | "token");
    let words = text.split(move |c| !is_word(c)).filter(|word| !word.is_empty());
    words.filter_map(move |word| {
        let after = &text[range_of(word, text).end..];
        let value = after.trim_start_matches([' ', '"', '\'', '\\', '=', ':']);
        let gap = &after[..after.len() - value.len()];
        let is_named = (gap.contains(['=', ':']) || word.starts_with("--")) && names_a_secret(word);
        if !is_named && !is_scheme(word) {
            return None;
        }
        let ends = |c: char| match gap.chars().last() {
            Some(quote @ ('"' | '\'')) => c == quote,
            _ => c.is_whitespace() || "\"'\\&,;".contains(c),
        };
        let (start, length) = (text.len() - value.len(), value.find(ends).unwrap_or(value.len()));
        let is_named = is_named && !is_scheme(&value[..length]);
        let is_credential = is_scheme(word) && gap == " " && length >= 16;
        ((is_named && length > 0) || is_credential).then_some(start..start + length)
    })
}
