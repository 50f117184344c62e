//! The latest score of each model, kept in one file under the user's folder.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::conversation::Usage;
use crate::provider::Providers;
use crate::{files, text};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Score {
    pub model: String,
    /// Whether it called a tool and used the result. A model that did not is given no tasks.
    pub passed: bool,
    pub failure: Option<String>,
    pub solved: usize,
    /// The names of the tasks that it got wrong.
    pub missed: Vec<String>,
    /// The median wait for the first piece of a reply.
    pub latency_ms: u64,
    pub tokens_per_second: Option<f64>,
    pub local: bool,
    /// Dollars for a million tokens of output, or 0 where that is not known.
    pub output_price: f64,
    pub usage: Usage,
    pub at: Timestamp,
}

type Scores = BTreeMap<String, Score>;

impl Score {
    /// So few tasks cannot tell the best models apart, so among equals the costlier ranks higher.
    pub fn strongest_first(&self, other: &Self) -> Ordering {
        ((other.passed, other.solved).cmp(&(self.passed, self.solved)))
            .then(other.output_price.total_cmp(&self.output_price))
            .then(self.latency_ms.cmp(&other.latency_ms))
    }
}

impl Providers {
    /// The saved scores, by `provider:model`.
    pub fn scores(&self) -> Result<Scores> {
        files::read_json(&self.scores_file(), |error| self.damaged_scores(error))
    }

    pub(super) fn keep_score(&self, score: &Score) -> Result<()> {
        let insert = |scores: &mut Scores| drop(scores.insert(score.model.clone(), score.clone()));
        files::update_json(&self.scores_file(), |error| self.damaged_scores(error), insert)
    }

    fn damaged_scores(&self, error: serde_json::Error) -> anyhow::Error {
        let advice = "is damaged; delete it and run `clyde eval`";
        anyhow!(error).context(format!("{} {advice}", self.scores_file().display()))
    }

    fn scores_file(&self) -> PathBuf {
        self.paths.clyde_home.join("evals.json")
    }
}

pub(super) fn table(scores: &[Score]) -> String {
    let row = |score: &Score| {
        let (verdict, tasks, note) = match &score.failure {
            Some(why) => ("fail", "-".into(), text::one_line(why, 100)),
            None => {
                let tasks = format!("{}/{}", score.solved, score.solved + score.missed.len());
                ("pass", tasks, score.missed.join(", "))
            }
        };
        vec![
            score.model.clone(),
            verdict.into(),
            tasks,
            format!("{} ms", score.latency_ms),
            score.tokens_per_second.map_or("-".into(), |speed| format!("{speed:.0}")),
            score.usage.shown_cost(),
            note,
        ]
    };
    let header = ["MODEL", "TOOLS", "TASKS", "LATENCY", "TOKENS/S", "COST", "MISSED"];
    text::table(&header, scores.iter().map(row))
}
