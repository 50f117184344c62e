//! Finding out which models can do an agent's work, and how well.

mod model_run;
mod scores;
mod tasks;

use anyhow::Result;
use model_run::ModelRun;
pub use scores::Score;
pub use tasks::TASKS;

use super::{ListingScope, Model, NoModel, ProviderError, Providers};
use crate::conversation::Usage;
use crate::error::usage;
use crate::spec::ModelChoice;
use crate::text::{count, money};

/// Rough sizes of one request, for the estimate.
const PROMPT_TOKENS: u64 = 250;
const USUAL_REPLY_TOKENS: u64 = 100;

/// Models that are about to be evaluated. Nothing has been spent yet.
pub struct Evaluation {
    providers: Providers,
    models: Vec<Model>,
    problems: Vec<String>,
}

pub enum EvalStep<'a> {
    Asking {
        model: &'a str,
        part: &'a str,
    },
    /// Reported after each request, so that an evaluation that is cut short is still counted.
    Spent {
        model: &'a str,
        usage: Usage,
    },
}

pub type Observer<'a> = &'a mut (dyn FnMut(EvalStep<'_>) -> Result<()> + Send);

#[derive(Default)]
pub struct EvalResults {
    /// The strongest first.
    pub scores: Vec<Score>,
    /// One line for each model that could not be scored. Its earlier score stands.
    pub problems: Vec<String>,
    pub spent: Usage,
}

impl Providers {
    /// The model with this name, or else the usable models whose names hold it.
    pub async fn evaluation(&self, filter: &str) -> Result<Evaluation> {
        // A file that could not take the results is found before anything is spent.
        self.scores()?;
        let filter = filter.trim();
        let listing = self.list_with_failures(ListingScope::Usable).await;
        let mut names: Vec<_> = listing.models.into_iter().map(|model| model.name).collect();
        names.retain(|name| name.to_lowercase().contains(&filter.to_lowercase()));
        let named = self.split(filter).ok().map(|(provider, id)| format!("{}:{id}", provider.name));
        if let Some(named) = named.filter(|named| names.is_empty() || names.contains(named)) {
            names = vec![named];
        }
        if names.is_empty() {
            return Err(match filter {
                "" => NoModel.into(),
                _ => {
                    usage(format!("no usable model matches {filter:?}; `clyde models` lists them"))
                }
            });
        }
        let problems = if filter.is_empty() { listing.problems } else { Vec::new() };
        let mut evaluation = Evaluation { providers: self.clone(), models: Vec::new(), problems };
        for name in names {
            match self.choose(&ModelChoice::Named(name.clone())).await {
                Ok(model) => evaluation.models.push(model),
                Err(error) => evaluation.problems.push(format!("{name} was not scored: {error:#}")),
            }
        }
        Ok(evaluation)
    }
}

impl Evaluation {
    /// What to ask the user first, if this may cost money.
    pub fn question(&self) -> Option<String> {
        let cost = |reply_tokens: fn(&Model) -> u64| -> f64 {
            let each = self.models.iter().map(|model| {
                let (input_tokens, output_tokens) = (PROMPT_TOKENS, reply_tokens(model));
                model.cost_of(Usage { input_tokens, output_tokens, ..Usage::default() })
            });
            each.sum::<f64>() * model_run::REQUESTS as f64
        };
        let (usual, most) = (cost(|_| USUAL_REPLY_TOKENS), cost(model_run::output_limit));
        let unpriced = self.models.iter().filter(|it| !it.has_price() && !it.is_local()).count();
        let mut parts = Vec::new();
        if most > 0.0 {
            parts.push(format!("about {} (at most {})", money(usual), money(most)));
        }
        if unpriced > 0 {
            let (requests, models) = (model_run::REQUESTS, count(unpriced, "model"));
            parts.push(format!("{requests} small requests each to {models} of unknown price"));
        }
        let (models, price) = (count(self.models.len(), "model"), parts.join(", and "));
        (!parts.is_empty()).then(|| format!("Evaluate {models} for {price}?"))
    }

    /// Scores one model at a time, so that none slows another. Each score is saved as soon as it is
    /// known.
    pub async fn run(self, observer: Observer<'_>) -> Result<EvalResults> {
        let (mut scores, mut problems, mut spent) = (Vec::new(), self.problems, Usage::default());
        let mut counting = |step: EvalStep<'_>| {
            if let EvalStep::Spent { usage, .. } = step {
                spent += usage;
            }
            observer(step)
        };
        for model in &self.models {
            match ModelRun::new(model, &mut counting).score().await {
                Ok(score) => {
                    self.providers.keep_score(&score)?;
                    scores.push(score);
                }
                Err(error) if error.is::<ProviderError>() => {
                    problems.push(format!("{} was not scored: {error}", model.name()));
                }
                Err(error) => return Err(error),
            }
        }
        scores.sort_by(Score::strongest_first);
        Ok(EvalResults { scores, problems, spent })
    }
}

impl EvalResults {
    pub fn table(&self) -> String {
        if self.scores.is_empty() { String::new() } else { scores::table(&self.scores) }
    }

    pub fn cost_summary(&self) -> String {
        let (read, written) = (self.spent.prompt_tokens(), self.spent.output_tokens);
        format!("Spent {read} tokens in and {written} out: {}.", self.spent.shown_cost())
    }
}
