//! One spelling for a model that clouds and gateways each write in their own way.

/// A model's name in lower case, without a vendor, region or date, and with `-` for a decimal point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlainName(String);

impl PlainName {
    pub fn of(id: &str) -> Self {
        let id = id.rsplit('/').next().unwrap_or(id).to_lowercase();
        let mut name = id.split(['@', ':', '[']).next().unwrap_or_default();
        while let Some((vendor, rest)) = name.split_once('.')
            && !vendor.contains(|c: char| c.is_ascii_digit())
            && rest.starts_with(char::is_alphabetic)
        {
            name = rest;
        }
        // A gateway may put its own name first. But after a size, as in `8b-gpt-…`, a family's name
        // is only a label.
        let starts = ["gpt-", "gemini-", "grok-"].map(|family| name.find(&format!("-{family}")));
        let start = starts.into_iter().flatten().min().map(|dash| dash + 1);
        let start = start.filter(|start| !name[..*start].contains(|c: char| c.is_ascii_digit()));
        name = &name[name.find("claude-").or(start).unwrap_or(0)..];
        // Bedrock adds a version of its own.
        if name.starts_with("claude-") {
            name = name.trim_end_matches("-v1").trim_end_matches("-v2");
        } else if name.starts_with("gpt-oss-") {
            name = name.trim_end_matches("-1");
        }
        let mut bytes = without_date(name).as_bytes().to_vec();
        for at in 1..bytes.len().saturating_sub(1) {
            // Fireworks writes 5.3 as 5p3.
            let is_point = bytes[at] == b'p' && bytes[at - 1].is_ascii_digit();
            if bytes[at] == b'.' || (is_point && bytes[at + 1].is_ascii_digit()) {
                bytes[at] = b'-';
            }
        }
        let name = String::from_utf8_lossy(&bytes);
        let mut words: Vec<_> = name.split('-').collect();
        // Claude's version is written before its line or after it, and 4 also as 4.0.
        if words[0] == "claude" {
            words.sort_by_key(|word| number(word).is_some());
            words.pop_if(|word| *word == "0");
        }
        Self(words.join("-"))
    }

    /// The first word, such as `claude`. OpenAI's open models are a family of their own.
    pub fn family(&self) -> &str {
        let first = self.0.split('-').next().unwrap_or_default();
        if self.0.starts_with("gpt-oss") { "gpt-oss" } else { first }
    }

    /// Such as `[5, 6]`, and empty for a name without one.
    pub fn version(&self) -> Vec<u8> {
        self.0.split('-').filter_map(number).collect()
    }

    /// The words that name a line of the family, such as `sonnet` or `flash`.
    pub fn line(&self) -> Vec<&str> {
        self.0.split('-').skip(1).filter(|word| number(word).is_none()).collect()
    }

    /// Whether it is of this family and not known to be older than this version.
    pub fn is_at_least(&self, family: &str, major: u8) -> bool {
        self.family() == family && self.version().first().is_none_or(|own| *own >= major)
    }
}

/// Reads `5`, `k3`, `v4` and `4o`, but not a size such as `8b`.
fn number(word: &str) -> Option<u8> {
    let digits = word.trim_start_matches(['k', 'm', 'v']).trim_end_matches('o');
    digits.parse().ok().filter(|_| digits.len() <= 2)
}

/// Without a final `-20251001` or `-2025-10-01`.
pub fn without_date(name: &str) -> &str {
    let cut = |shape: &str| {
        let (start, end) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
        let fits =
            |(own, wanted): (u8, u8)| own == wanted || wanted == b'#' && own.is_ascii_digit();
        end.bytes().zip(shape.bytes()).all(fits).then_some(start)
    };
    cut("-20######").or_else(|| cut("-20##-##-##")).unwrap_or(name)
}
