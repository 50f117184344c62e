//! The tiers of cardShuffle, which stand where a model's name does.
use anyhow::Result;

use crate::error::usage;
use crate::spec::{CARD_SHUFFLE, ModelChoice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    HighRoller,
    House,
    Free,
    Small,
}

impl Tier {
    pub const ALL: [Self; 4] = [Self::HighRoller, Self::House, Self::Free, Self::Small];

    /// `None` for a real model.
    pub fn of(choice: &ModelChoice) -> Result<Option<Self>> {
        let (ModelChoice::Named(name) | ModelChoice::Small { displaced: Some(name) }) = choice
        else {
            return Ok(None);
        };
        let (provider, word) = name.trim().split_once(':').unwrap_or((name.trim(), ""));
        if !provider.eq_ignore_ascii_case(CARD_SHUFFLE) {
            return Ok(None);
        }
        let tier = Self::ALL.into_iter().find(|tier| tier.word().eq_ignore_ascii_case(word));
        let tier = tier.ok_or_else(|| {
            usage(format!("{name:?} names no tier; use {}", Self::ALL.map(Self::name).join(", ")))
        })?;
        // `--fast` must not send to a hosted model what was meant to stay on this machine.
        let is_fast = matches!(choice, ModelChoice::Small { .. }) && tier != Self::Free;
        Ok(Some(if is_fast { Self::Small } else { tier }))
    }

    /// `cardShuffle:TIER`.
    pub fn name(self) -> String {
        format!("{CARD_SHUFFLE}:{}", self.word())
    }

    fn word(self) -> &'static str {
        match self {
            Self::HighRoller => "high-roller",
            Self::House => "house",
            Self::Free => "free",
            Self::Small => "small",
        }
    }
}
