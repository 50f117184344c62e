//! What the user typed, as a search. Nothing in it is an operator but quotes and a final `*`.

use super::words;

/// Where no whole word matches, one of this many letters is tried as a beginning.
const MIN_GUESSED_PREFIX: usize = 3;

/// Phrases that must all be in one entry.
#[derive(Clone, PartialEq)]
pub struct Query(pub Vec<Phrase>);

/// One word, or several in a row.
pub type Phrase = Vec<QueryWord>;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QueryWord {
    folded: String,
    stem: String,
    pub is_prefix: bool,
}

impl Query {
    /// `None` if there is no word in it.
    pub fn parse(typed: &str) -> Option<Self> {
        let parts = typed.split('"').enumerate().flat_map(|(number, part)| match number % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        let phrase = |part: &str| {
            let mut phrase: Phrase =
                words::split(part).map(|at| QueryWord::new(&part[at])).collect();
            phrase.last_mut()?.is_prefix = part.ends_with('*');
            Some(phrase)
        };
        let mut phrases: Vec<_> = parts.filter_map(phrase).collect();
        phrases.sort();
        phrases.dedup();
        (!phrases.is_empty()).then_some(Self(phrases))
    }

    /// The same with the last word of each phrase taken as a beginning, unless it is very short.
    pub fn as_prefixes(&self) -> Self {
        let mut query = self.clone();
        for word in query.0.iter_mut().filter_map(|phrase| phrase.last_mut()) {
            word.is_prefix |= word.folded.chars().count() >= MIN_GUESSED_PREFIX;
        }
        query
    }
}

impl QueryWord {
    fn new(typed: &str) -> Self {
        let folded = words::fold(typed).into_owned();
        Self { stem: words::stem(&folded).into(), folded, is_prefix: false }
    }

    pub fn matches_stem(&self, stem: &str) -> bool {
        match self.is_prefix {
            true => stem.starts_with(&self.stem) || stem.starts_with(&self.folded),
            false => stem == self.stem,
        }
    }

    pub fn matches_folded(&self, word: &str) -> bool {
        // Stemming is slow, and never changes the first letter.
        word.chars().next() == self.folded.chars().next() && self.matches_stem(&words::stem(word))
    }

    /// Every stem that matches is between these two, in the order of the alphabet.
    pub fn bounds(&self) -> (&str, String) {
        let (stem, folded) = (self.stem.as_str(), self.folded.as_str());
        match self.is_prefix {
            true => {
                let end = |start| format!("{start}{}", char::MAX);
                (stem.min(folded), end(stem).max(end(folded)))
            }
            false => (stem, stem.into()),
        }
    }
}
