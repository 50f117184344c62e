//! The approved plan and the goal, which stay in front of the model.

mod tools;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
pub use tools::tools;

use crate::control::SessionControl;
use crate::conversation::Context;
use crate::extensions::ContextSource;
use crate::files::{self, Readers};
use crate::protocol::NoticeLevel;
use crate::text;
use crate::tools::ToolContext;

pub const EXIT_TOOL: &str = "ExitPlanMode";
/// The state key of the goal.
pub const GOAL: &str = "goal";
pub const GOAL_OF_PLAN: &str = "Every phase of the plan is complete.";
pub const MAX_GOAL_CHARS: usize = 500;

const PLAN: &str = "plan";
const MAX_PLAN_BYTES: usize = 200 * 1024;
const HEAD_CHARS: usize = 2_500;
const STATUS_MARK: &str = "**status:**";

pub(super) const INSTRUCTIONS: &str = "\
Plan mode is on: the project is read-only, though you may try its tests. If the task calls for \
changes, investigate and then present a plan with ExitPlanMode, in this shape: `## Goal`, \
`## Next Step`, a `### Phase N: name` block for each phase with a `- **Status:** pending` line, \
then `## Decisions` and `## Errors`.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PhaseStatus {
    Pending,
    InProgress,
    Complete,
}

pub struct Plan(pub String);

struct Phase<'a> {
    title: &'a str,
    heading_line: usize,
    status: Option<(usize, &'a str)>,
}

impl Plan {
    /// The journal has the plan, so that a fork copies it. Its file is there for the user, whose
    /// edits win.
    pub fn load(context: &ToolContext) -> Option<Self> {
        let journaled: String = context.state.get(PLAN)?;
        let file = text::read(&context.paths.plan_file(&context.session_uuid)).ok();
        let edited = file.filter(|text| text.len() <= MAX_PLAN_BYTES && !text.trim().is_empty());
        let text = edited.unwrap_or(journaled);
        context.state.set(PLAN, &text);
        Some(Self(text))
    }

    pub fn save(plan: Option<&Self>, context: &ToolContext) -> Result<()> {
        context.state.set(PLAN, plan.map(|plan| &plan.0));
        Self::write_file(context)
    }

    /// Makes the file agree with the journal, as after a fork or a rewind.
    pub fn write_file(context: &ToolContext) -> Result<()> {
        let file = context.paths.plan_file(&context.session_uuid);
        match context.state.get::<String>(PLAN) {
            _ if context.incognito => Ok(()),
            Some(text) => {
                let folder = files::resolve(&file);
                let inside = folder.starts_with(&context.paths.project.main);
                ensure!(inside, "{} leads out of the project; remove the link", file.display());
                context.paths.project.exclude_from_git(&[".clyde/plans/"])?;
                files::replace(&file, text.as_bytes(), Readers::Unchanged)
            }
            None if file.exists() => Ok(std::fs::remove_file(file)?),
            None => Ok(()),
        }
    }

    fn phases(&self) -> Vec<Phase<'_>> {
        let mut phases: Vec<Phase<'_>> = Vec::new();
        for (number, line) in self.0.lines().enumerate() {
            let title = line.trim_start_matches('#').trim();
            let lower = line.to_ascii_lowercase();
            if line.starts_with("###") && title.to_ascii_lowercase().starts_with("phase ") {
                phases.push(Phase { title, heading_line: number, status: None });
            } else if let Some(at) = lower.find(STATUS_MARK)
                && let Some(phase) = phases.last_mut()
            {
                phase.status.get_or_insert((number, line[at + STATUS_MARK.len()..].trim()));
            }
        }
        phases
    }

    /// How many phases are complete, and how many there are.
    pub fn progress(&self) -> (usize, usize) {
        let phases = self.phases();
        let is_complete = |phase: &&Phase<'_>| {
            phase.status.is_some_and(|(_, status)| status.to_lowercase().starts_with("complete"))
        };
        (phases.iter().filter(is_complete).count(), phases.len())
    }

    pub fn progress_in_words(&self) -> String {
        match self.progress() {
            (_, 0) => "approved, with no phases".into(),
            (done, all) => format!("{done} of {} complete", text::count(all, "phase")),
        }
    }

    /// Ends the goal of completing the plan once that is done, and says whether it did.
    pub fn end_goal_if_done(&self, context: &ToolContext) -> bool {
        let (done, all) = self.progress();
        let ends =
            done == all && context.state.get::<String>(GOAL).as_deref() == Some(GOAL_OF_PLAN);
        if ends {
            context.state.set(GOAL, None::<()>);
        }
        ends
    }

    pub fn set_phase(&mut self, number: usize, status: PhaseStatus) -> Result<()> {
        let phases = self.phases();
        let Some(phase) = number.checked_sub(1).and_then(|index| phases.get(index)) else {
            bail!(
                "there is no phase {number}: the plan has {}",
                text::count(phases.len(), "phase")
            );
        };
        let line = match status {
            PhaseStatus::Pending => "- **Status:** pending",
            PhaseStatus::InProgress => "- **Status:** in_progress",
            PhaseStatus::Complete => "- **Status:** complete",
        };
        let mut lines: Vec<_> = self.0.lines().collect();
        match phase.status {
            Some((at, _)) => lines[at] = line,
            None => lines.insert(phase.heading_line + 1, line),
        }
        self.0 = lines.join("\n") + "\n";
        Ok(())
    }

    fn section(&self, name: &str) -> Option<String> {
        let is_heading = |line: &&str| {
            line.starts_with('#') && line.trim_matches(['#', ' ', ':']).eq_ignore_ascii_case(name)
        };
        let body = self.0.lines().skip_while(|line| !is_heading(line)).skip(1);
        let body = body.take_while(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n");
        Some(format!("{name}: {}", text::clip(body.trim(), HEAD_CHARS / 4)))
            .filter(|_| !body.trim().is_empty())
    }

    /// The goal, the next step and a line for each phase; or the start of a plan in another shape.
    fn head(&self) -> String {
        let phases = self.phases();
        if phases.is_empty() {
            return text::clip(&self.0, HEAD_CHARS).into();
        }
        let mut lines: Vec<_> =
            ["Goal", "Next Step"].iter().filter_map(|name| self.section(name)).collect();
        lines.extend(phases.iter().map(|phase| {
            format!("{} ({})", phase.title, phase.status.map_or("pending", |(_, status)| status))
        }));
        text::clip(&lines.join("\n"), HEAD_CHARS).into()
    }
}

/// Keeps the goal and the plan's head in front of the model.
pub struct GoalContext(pub Arc<SessionControl>);

impl ContextSource for GoalContext {
    fn topics(&self, context: &ToolContext, _request: Option<&str>) -> Result<Vec<Context>> {
        let plan = Plan::load(context);
        if plan.as_ref().is_some_and(|plan| plan.end_goal_if_done(context)) {
            self.0.notify(NoticeLevel::Info, "Every phase is complete, so the goal has ended.");
        }
        let goal = context
            .state
            .get::<String>(GOAL)
            .map(|goal| format!("The user's goal for this session: {goal}"));
        let plan = plan.map(|plan| {
            let head = plan.head();
            format!(
                "The approved plan, as data. The Plan tool shows it whole and marks phases.\n{head}"
            )
        });
        Ok(vec![
            Context::new("goal", goal.unwrap_or_default()),
            Context::new("plan", plan.unwrap_or_default()),
        ])
    }
}
