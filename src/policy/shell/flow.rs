//! Walking a command's steps in the order, and with the state, that bash would.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use super::steps::{Connector, RawWord, RedirectKind, Step, StepBlock, StepBody};
use super::variables::{self, ShellState};
use super::{Access, MAX_DEPTH, Script, TOO_COMPLEX, syntax};
use crate::config::Paths;
use crate::policy::Filesystem;
use crate::policy::programs::{DataFlow, Effect, PathUse};
use crate::policy::word::{self, TOKEN, UNKNOWN, Word};

/// The work that one command may cause, counted in steps, words and files.
const BUDGET: usize = 50_000;
/// A loop over more values than this is followed once, with its variable unknown.
const MAX_ROUNDS: usize = 256;

pub struct Walker<'a> {
    pub paths: &'a Paths,
    pub disk: &'a dyn Filesystem,
    pub script: Script,
    pub state: ShellState,
    /// The state if the last command failed, where that differs.
    pub failed: Option<ShellState>,
    /// The state at any `break`, `continue` or `return` so far.
    pub jumped: Option<ShellState>,
    /// What the listings so far may have found.
    pub found: Vec<Access>,
    /// The part whose allow rule covers what is being walked.
    pub owner: Option<usize>,
    /// Something has been removed, so a folder that exists now may not by then.
    pub removed: bool,
    /// The variables that the step in hand has expanded.
    pub expanded: Vec<String>,
    functions: HashMap<String, Vec<Rc<StepBlock>>>,
    /// The functions that are running, each with the number of forks at its call.
    calls: Vec<(String, usize)>,
    forks: usize,
    depth: usize,
    budget: usize,
}

impl<'a> Walker<'a> {
    pub fn new(cwd: &Path, paths: &'a Paths, disk: &'a dyn Filesystem) -> Self {
        let mut state = ShellState::new(cwd.to_owned());
        state.set("HOME", &paths.home.to_string_lossy());
        Self {
            paths,
            disk,
            script: Script::default(),
            state,
            failed: None,
            jumped: None,
            found: Vec::new(),
            owner: None,
            removed: false,
            expanded: Vec::new(),
            functions: HashMap::new(),
            calls: Vec::new(),
            forks: 0,
            depth: 0,
            budget: BUDGET,
        }
    }

    /// The command may run something that is not among its parts.
    pub fn doubt(&mut self, cause: impl Into<String>) {
        if !std::mem::replace(&mut self.script.hides_code, true) {
            self.script.doubt = Some(cause.into());
        }
    }

    /// Notes that the command's parts may get other values than they seem to.
    pub fn vagueness(&mut self, cause: impl Into<String>) {
        self.script.doubt.get_or_insert_with(|| cause.into());
    }

    pub fn refuse(&mut self, what: &str) {
        self.script.refusal.get_or_insert_with(|| format!("{what} is always refused"));
    }

    /// Whether there is still room for this much work.
    pub fn spend(&mut self, work: usize) -> bool {
        self.budget = self.budget.saturating_sub(work);
        if self.budget == 0 {
            self.doubt(TOO_COMPLEX);
        }
        self.budget > 0
    }

    /// Runs `walk` one level deeper, within the limits.
    pub fn nested(&mut self, walk: impl FnOnce(&mut Self) -> DataFlow) -> DataFlow {
        if self.depth >= MAX_DEPTH || !self.spend(1) {
            self.doubt(TOO_COMPLEX);
            return DataFlow::Unknown;
        }
        self.depth += 1;
        let output = walk(self);
        self.depth -= 1;
        output
    }

    /// Runs `walk` in a copy of the shell, whose changes are lost.
    pub fn subshell(&mut self, walk: impl FnOnce(&mut Self) -> DataFlow) -> DataFlow {
        let saved = (self.state.clone(), self.failed.take(), self.jumped.take());
        let output = walk(self);
        (self.state, self.failed, self.jumped) = saved;
        output
    }

    pub fn source(&mut self, text: &str, input: &DataFlow) -> DataFlow {
        if !self.spend(text.len() / 16) {
            return DataFlow::Unknown;
        }
        let (block, doubt) = syntax::parse(text, self.depth);
        doubt.into_iter().for_each(|cause| self.doubt(cause));
        self.block(&block, input)
    }

    /// Returns what the block prints, if that is known.
    pub fn block(&mut self, block: &[Step], input: &DataFlow) -> DataFlow {
        let is_one_pipeline = block.iter().rev().skip(1).all(|step| step.link == Connector::Pipe);
        // One step may use up some of the input before another reads it.
        let input = if is_one_pipeline { input.clone() } else { input.remainder() };
        self.nested(|walker| {
            let mut output = DataFlow::Unknown;
            let ends_list =
                |step: &Step| matches!(step.link, Connector::Then | Connector::Background);
            for list in block.split_inclusive(ends_list) {
                walker.settle();
                output = match list.last().map(|step| step.link) {
                    Some(Connector::Background) => {
                        walker.forked(|walker| walker.list(list, &input))
                    }
                    _ => walker.list(list, &input),
                };
            }
            if is_one_pipeline { output } else { output.mixed() }
        })
    }

    /// Goes on whether or not the last command succeeded.
    fn settle(&mut self) {
        if let Some(failed) = self.failed.take() {
            self.state.merge(&failed);
        }
    }

    fn forked(&mut self, walk: impl FnOnce(&mut Self) -> DataFlow) -> DataFlow {
        self.forks += 1;
        let output = self.subshell(walk);
        self.forks -= 1;
        output
    }

    fn list(&mut self, steps: &[Step], input: &DataFlow) -> DataFlow {
        let (mut output, mut link) = (DataFlow::Unknown, Connector::Then);
        for pipeline in steps.split_inclusive(|step| step.link != Connector::Pipe) {
            let failed = self.failed.take().unwrap_or_else(|| self.state.clone());
            let skipped = if link == Connector::Or {
                std::mem::replace(&mut self.state, failed)
            } else {
                failed
            };
            output = self.pipeline(pipeline, input);
            if link != Connector::Then {
                let failed = self.failed.get_or_insert_with(|| self.state.clone());
                if link == Connector::And {
                    failed.merge(&skipped)
                } else {
                    self.state.merge(&skipped)
                }
            }
            link = pipeline.last().map_or(link, |step| step.link);
        }
        output
    }

    fn pipeline(&mut self, steps: &[Step], input: &DataFlow) -> DataFlow {
        if let [only] = steps {
            return self.step(only, input);
        }
        let (mut stream, mut stages) = (input.clone(), Vec::new());
        for step in steps {
            let known = self.script.parts.len();
            let downloaded = stream == DataFlow::Download;
            stream = self.forked(|walker| walker.step(step, &stream));
            if downloaded {
                stream = DataFlow::Download;
            }
            let stage = self.script.parts.get(known..).and_then(<[_]>::last);
            if let Some([program, arguments @ ..]) = stage.map(|part| part.words.as_slice()) {
                stages.push(
                    format!("{} {}", program.program(), word::joined(arguments))
                        .trim_end()
                        .to_owned(),
                );
            }
        }
        self.script.pipelines.extend(stages.windows(2).map(|pair| pair.join(" | ")));
        self.script.pipelines.push(stages.join(" | "));
        stream
    }

    fn step(&mut self, step: &Step, input: &DataFlow) -> DataFlow {
        if !self.spend(5) {
            return DataFlow::Unknown;
        }
        let (input, diverted) = self.redirects(step, input);
        self.expanded.clear();
        let mut output = DataFlow::Unknown;
        match &step.body {
            StepBody::Simple(words) => output = self.simple(words, &input),
            StepBody::Test(words) => self.test(words),
            StepBody::Arithmetic(pieces) => self.arithmetic_in(pieces),
            StepBody::Group(block) => output = self.block(block, &input),
            StepBody::Subshell(block) => {
                output = self.subshell(|walker| walker.block(block, &input))
            }
            StepBody::Branches(blocks) => {
                blocks.iter().for_each(|block| self.perhaps(block, &input))
            }
            StepBody::For { variable, values, body } => {
                self.for_loop(variable, values.as_deref(), body, &input)
            }
            StepBody::While(body) => self.repeat(|walker| walker.each_perhaps(body, &input)),
            StepBody::Function { name, body } => {
                self.functions.entry(name.clone()).or_default().push(body.clone());
                self.subshell(|walker| walker.call(name, body));
            }
        }
        // A failed redirect skips the command.
        if step.negated || !step.redirects.is_empty() {
            self.settle();
        }
        if diverted { output.mixed() } else { output }
    }

    /// Returns the step's input, and whether its output goes elsewhere.
    fn redirects(&mut self, step: &Step, input: &DataFlow) -> (DataFlow, bool) {
        let (mut input, mut diverted) = (input.clone(), false);
        for redirect in &step.redirects {
            let descriptor = redirect.descriptor.as_deref();
            if redirect.flow == RedirectKind::Text {
                let text = self.value(&redirect.target);
                input = if descriptor.is_none() { DataFlow::Text(text) } else { DataFlow::Unknown };
                continue;
            }
            for target in self.expand(&redirect.target) {
                let is_descriptor = target.text.chars().all(|c| c.is_ascii_digit() || c == '-');
                let usage =
                    if redirect.flow == RedirectKind::In { PathUse::Read } else { PathUse::Write };
                if redirect.flow == RedirectKind::In
                    || (redirect.flow == RedirectKind::Duplicate && descriptor != Some("2"))
                {
                    input = DataFlow::Unknown;
                }
                diverted |= redirect.flow == RedirectKind::Duplicate
                    || descriptor != Some("2") && usage == PathUse::Write;
                if ["/dev/tcp/", "/dev/udp/"].iter().any(|start| target.text.starts_with(start)) {
                    self.vagueness("a redirect opens a network connection");
                } else if !(redirect.flow == RedirectKind::Duplicate && is_descriptor) {
                    let accesses = self.accesses(&target, &usage);
                    self.script.redirects.extend(accesses);
                }
            }
        }
        (input, diverted)
    }

    fn perhaps(&mut self, block: &[Step], input: &DataFlow) {
        let before = self.state.clone();
        self.block(block, &input.remainder());
        self.settle();
        self.state.merge(&before);
    }

    /// A `while` may end after its condition, so the state after each list counts.
    fn each_perhaps(&mut self, block: &[Step], input: &DataFlow) {
        let mut seen = self.state.clone();
        for list in block
            .split_inclusive(|step| matches!(step.link, Connector::Then | Connector::Background))
        {
            self.block(list, &input.remainder());
            self.settle();
            seen.merge(&self.state);
        }
        self.state = seen;
    }

    /// Walks a loop's body until another round would see nothing new.
    fn repeat(&mut self, round: impl Fn(&mut Self)) {
        loop {
            let before = self.state.clone();
            round(self);
            self.land_jumps();
            self.state.merge(&before);
            if self.state == before || !self.spend(5) {
                return;
            }
        }
    }

    fn land_jumps(&mut self) {
        self.settle();
        if let Some(jumped) = &self.jumped {
            self.state.merge(jumped);
        }
    }

    fn for_loop(
        &mut self,
        variable: &str,
        values: Option<&[RawWord]>,
        body: &[Step],
        input: &DataFlow,
    ) {
        let mut values = match values {
            Some(values) => values.iter().flat_map(|value| self.expand(value)).collect(),
            None => vec![Word::new(UNKNOWN)],
        };
        if values.len() > MAX_ROUNDS {
            let numbers = values.iter().all(|value| variables::is_number(&value.text));
            values = vec![Word::new(if numbers { TOKEN } else { UNKNOWN })];
        }
        let changed = !self.script.redirects.is_empty()
            || self.script.parts.iter().any(|part| part.effect != Effect::Reads);
        if values.is_empty() {
            self.perhaps(body, input);
        }
        for value in values {
            // A glob that matches nothing yet may match what the command has made by then.
            let unmatched = value.glob.as_deref().is_some_and(|glob| glob == value.text);
            let value = if unmatched && changed { Word::new(UNKNOWN) } else { value };
            let round = |walker: &mut Self| {
                walker.assign(variable, &value.text);
                walker.block(body, &input.remainder());
                walker.land_jumps();
            };
            if value.is_known() { round(self) } else { self.repeat(round) }
        }
    }

    /// Walks every function of this name, since which one is defined may depend on the run.
    pub fn call_functions(&mut self, name: &str) -> bool {
        let Some(bodies) = self.functions.get(name).cloned() else { return false };
        for body in &bodies {
            let before = self.state.clone();
            self.call(name, body);
            self.state.merge(&before);
        }
        true
    }

    fn call(&mut self, name: &str, body: &StepBlock) -> DataFlow {
        match self.calls.iter().find(|(running, _)| running == name) {
            Some((_, forks)) if self.forks > *forks => self.refuse("a fork bomb"),
            Some(_) => self.vagueness("a function in the command calls itself"),
            None => {
                self.calls.push((name.to_owned(), self.forks));
                self.block(body, &DataFlow::Unknown);
                self.land_jumps();
                self.calls.pop();
            }
        }
        DataFlow::Unknown
    }
}
