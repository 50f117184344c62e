//! cardShuffle, a provider in name only: it gives each turn to a model that has passed its eval.

use anyhow::Result;

use super::eval::Score;
use super::tier::Tier;
use super::{Model, Providers};
use crate::error::usage;
use crate::spec::ModelChoice;

/// The model that gets a turn.
pub struct TierChoice {
    pub model: Model,
    /// The models that the turn can be passed on to, in order.
    pub rest: Vec<String>,
    /// One line for each model that would have come first, but cannot be used.
    pub skipped: Vec<String>,
}

impl Tier {
    /// The names of the models in this tier, in the order in which they are tried.
    pub fn ranked(self, mut scores: Vec<Score>, is_planning: bool) -> Vec<String> {
        scores.retain(|score| score.passed && (score.local || self != Self::Free));
        scores.sort_by(Score::strongest_first);
        match self {
            Self::Small => scores.reverse(),
            // From the median up to the strongest, and only then down.
            Self::House if !is_planning => {
                let upper_half = scores.len().div_ceil(2);
                scores[..upper_half].reverse();
            }
            Self::HighRoller | Self::House | Self::Free => {}
        }
        scores.into_iter().map(|score| score.model).collect()
    }
}

impl Providers {
    /// `current` is used again if it is the one chosen, which keeps its connection.
    pub async fn choose_in_tier(
        &self,
        tier: Tier,
        is_planning: bool,
        current: Option<&Model>,
    ) -> Result<TierChoice> {
        let mut scores: Vec<_> = self.scores()?.into_values().collect();
        // A provider may have lost its key, or have been set up for another project.
        scores.retain(|score| {
            self.split(&score.model).and_then(|(provider, _)| self.endpoint(provider)).is_ok()
        });
        let (mut ranked, mut skipped) = (tier.ranked(scores, is_planning).into_iter(), Vec::new());
        while let Some(name) = ranked.next() {
            let model = match current.filter(|model| model.name() == name) {
                Some(model) => Ok(model.clone()),
                None => self.choose_real(&ModelChoice::Named(name.clone())).await,
            };
            match model {
                Ok(model) => return Ok(TierChoice { model, rest: ranked.collect(), skipped }),
                Err(error) => skipped.push(format!("cannot use {name}: {error:#}")),
            }
        }
        let kind = if tier == Tier::Free { "local model" } else { "model" };
        let why = match skipped.as_slice() {
            [] => format!("no usable {kind} has passed `clyde eval`; run that first"),
            skipped => skipped.join("; "),
        };
        Err(usage(format!("{} has nothing to deal: {why}", tier.name())))
    }
}
