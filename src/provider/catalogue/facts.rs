//! What is known about one model, and what its tokens cost.

use super::names::PlainName;
use crate::conversation::Usage;
use crate::spec::{Effort, ModelSettings};

/// The window that is assumed for an unknown model. If the real one is smaller, an overflow leads
/// to compaction.
const DEFAULT_WINDOW: u64 = 128_000;
pub const DEFAULT_OUTPUT: u64 = 8_192;
pub const DEFAULT_LOCAL_WINDOW: u64 = 32_768;
/// Providers count the output limit against the window and rate limits, so all of it is not asked for.
pub const MAX_OUTPUT: u64 = 64_000;

#[derive(Clone, Debug, Default)]
pub struct ModelFacts {
    pub name: PlainName,
    pub known: ModelSettings,
    /// Whether reasoning is set as a number of tokens, not as a level.
    pub has_budget: bool,
    pub(super) efforts: Option<String>,
    pub(super) long_prompt: Option<LongPrompt>,
}

/// Past `tokens`, input and output cost so many times more.
#[derive(Clone, Copy, Debug)]
pub(super) struct LongPrompt {
    tokens: f64,
    input: f64,
    output: f64,
}

impl ModelFacts {
    pub fn unknown(id: &str) -> Self {
        Self { name: PlainName::of(id), ..Self::default() }
    }

    pub(super) fn of_row(name: PlainName, cells: [&str; 9]) -> Self {
        let [window, limit, input, output, read, write, long, vision, efforts] = cells;
        let price = |cell: &str| cell.parse().ok().filter(|price: &f64| price.is_finite());
        let known = ModelSettings {
            same_as: None,
            context_window: window.parse().ok(),
            max_output_tokens: limit.parse().ok(),
            input_price: price(input),
            output_price: price(output),
            cache_read_price: price(read),
            cache_write_price: price(write),
            vision: Some(vision == "yes"),
            reasoning: Some(efforts != "no"),
        };
        let long_prompt = match long.split(',').filter_map(price).collect::<Vec<_>>()[..] {
            [tokens, input, output] => Some(LongPrompt { tokens, input, output }),
            _ => None,
        };
        let has_budget = efforts == "budget";
        let efforts = match efforts {
            "budget" => Some("olmhxM".into()),
            "yes" | "no" | "-" => None,
            letters => Some(letters.into()),
        };
        Self { name, known, has_budget, efforts, long_prompt }
    }

    pub(super) fn unpriced(mut self) -> Self {
        self.prices().into_iter().for_each(|price| *price = None);
        self
    }

    pub fn scale_prices(&mut self, factor: f64) {
        self.prices().into_iter().flatten().for_each(|price| *price *= factor);
    }

    fn prices(&mut self) -> [&mut Option<f64>; 4] {
        let ModelSettings {
            input_price, output_price, cache_read_price, cache_write_price, ..
        } = &mut self.known;
        [input_price, output_price, cache_read_price, cache_write_price]
    }

    pub fn override_with(&mut self, set: &ModelSettings) {
        let known = &self.known;
        self.known = ModelSettings {
            same_as: None,
            context_window: set.context_window.or(known.context_window),
            max_output_tokens: set.max_output_tokens.or(known.max_output_tokens),
            input_price: set.input_price.or(known.input_price),
            output_price: set.output_price.or(known.output_price),
            cache_read_price: set.cache_read_price.or(known.cache_read_price),
            cache_write_price: set.cache_write_price.or(known.cache_write_price),
            vision: set.vision.or(known.vision),
            reasoning: set.reasoning.or(known.reasoning),
        };
        if set.input_price.is_some() {
            self.long_prompt = None;
        }
    }

    pub fn window(&self) -> u64 {
        self.known.context_window.filter(|window| *window > 0).unwrap_or(DEFAULT_WINDOW)
    }

    /// At most a fifth of the window, which is what is left when compaction is due.
    pub fn output_limit(&self) -> u64 {
        self.known.max_output_tokens.unwrap_or(DEFAULT_OUTPUT).min(self.window() / 5).max(1)
    }

    pub fn has_price(&self) -> bool {
        self.known.input_price.is_some() && self.known.output_price.is_some()
    }

    /// The level that this model has nearest to the wanted one, the higher of two as near.
    pub fn nearest(&self, wanted: Effort) -> Option<Effort> {
        use Effort::{High, Low, Max, Medium, Off, Xhigh};
        let letters = self.efforts.as_deref().unwrap_or("olmh");
        let levels = [(Max, 'M'), (Xhigh, 'x'), (High, 'h'), (Medium, 'm'), (Low, 'l'), (Off, 'o')];
        let had = levels.into_iter().filter(|level| letters.contains(level.1)).map(|level| level.0);
        had.min_by_key(|level| (*level as u8).abs_diff(wanted as u8))
            .filter(|_| self.known.reasoning != Some(false))
    }

    /// One request's tokens with their cost: what the provider says it `charged`, else by the prices.
    pub fn priced(&self, usage: Usage, charged: Option<f64>) -> Usage {
        let known = &self.known;
        let by_prices = known.input_price.zip(known.output_price).map(|(input, output)| {
            let long = self.long_prompt.filter(|long| usage.prompt_tokens() as f64 > long.tokens);
            let (input_factor, output_factor) =
                long.map_or((1.0, 1.0), |long| (long.input, long.output));
            let prompt = usage.input_tokens as f64 * input
                + usage.cache_read_tokens as f64 * known.cache_read_price.unwrap_or(input)
                + usage.cache_write_tokens as f64 * known.cache_write_price.unwrap_or(input);
            (prompt * input_factor + usage.output_tokens as f64 * output * output_factor) / 1e6
        });
        let cost = charged.or(by_prices).filter(|cost| *cost >= 0.0);
        let unpriced_requests = cost.is_none().into();
        Usage { cost: cost.unwrap_or(0.0), requests: 1, unpriced_requests, ..usage }
    }
}
