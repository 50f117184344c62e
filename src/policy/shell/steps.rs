//! A parsed command: a flat list of steps, each with what joins it to the next.

use std::rc::Rc;

pub type StepBlock = Vec<Step>;

pub struct Step {
    pub body: StepBody,
    pub redirects: Vec<Redirect>,
    pub negated: bool,
    /// What joins it to the next step.
    pub link: Connector,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connector {
    Then,
    Background,
    And,
    Or,
    Pipe,
}

pub enum StepBody {
    Simple(Vec<RawWord>),
    /// Words that are expanded but not run: a `[[ … ]]`, or what a `case` compares.
    Test(Vec<RawWord>),
    Arithmetic(Vec<Piece>),
    Group(StepBlock),
    Subshell(StepBlock),
    /// Blocks of which any may be skipped.
    Branches(Vec<StepBlock>),
    For {
        variable: String,
        values: Option<Vec<RawWord>>,
        body: StepBlock,
    },
    While(StepBlock),
    Function {
        name: String,
        body: Rc<StepBlock>,
    },
}

pub struct Redirect {
    pub flow: RedirectKind,
    pub target: RawWord,
    pub descriptor: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RedirectKind {
    In,
    Out,
    /// `>&` and `<&`, whose target is a descriptor or else a file to write.
    Duplicate,
    /// A here-document or here-string.
    Text,
}

impl Step {
    pub fn new(body: StepBody) -> Self {
        Self { body, redirects: Vec::new(), negated: false, link: Connector::Then }
    }
}

#[derive(Default)]
pub struct RawWord {
    pub pieces: Vec<Piece>,
    /// The word starts with an unquoted `NAME=`.
    pub assigns: bool,
}

pub enum Piece {
    /// Literal text as a glob pattern, in which whatever was quoted is escaped.
    Text(String),
    Variable {
        name: String,
        quoted: bool,
    },
    Output {
        block: StepBlock,
        quoted: bool,
    },
    /// `<(…)` or `>(…)`.
    Process(StepBlock),
    Arithmetic(Vec<Piece>),
    /// An expansion whose value is not worked out, with what it holds.
    Other {
        inner: Vec<Piece>,
        quoted: bool,
        /// The expansion only computes text, and neither assigns nor runs anything.
        is_inert: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QuoteContext {
    Words,
    /// In `[[ … ]]` and `case` patterns, operators are ordinary.
    Test,
    /// Inside `${…}`, an array or arithmetic.
    Inner,
    Quoted,
    Document,
}
