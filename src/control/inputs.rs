//! Input that has been accepted and is not yet in the journal.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::protocol::{ClientId, RequestId, UserInput};

#[derive(Clone)]
pub struct WaitingInput {
    pub id: RequestId,
    pub input: UserInput,
    /// The input was sent and not queued, so the running turn may take it in.
    pub may_join: bool,
}

#[derive(Default)]
pub struct InputQueue {
    /// The inputs that wait. Those that can steer the running turn come first.
    pub waiting: VecDeque<WaitingInput>,
    /// The input of a turn that the main loop has yet to take.
    pub accepted: Option<UserInput>,
    /// The input that is stored with the session. Its `waiting` list holds what no turn of this process
    /// will take.
    pub unsent: UnsentInput,
    /// Drafts that are in a prompt now, and are kept until that prompt's next draft replaces them.
    pub lent_drafts: Vec<UserInput>,
    /// What each client has last said that its prompt holds.
    pub prompts: BTreeMap<ClientId, Vec<UserInput>>,
}

/// All that the user has typed and the journal does not hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnsentInput {
    /// A message on its way to the journal. It has arrived if a later message of the user's is there.
    pub in_hand: Option<UserInput>,
    /// The waiting inputs, each with whether it may steer a running turn.
    pub waiting: Vec<(UserInput, bool)>,
    pub drafts: Vec<UserInput>,
}

impl WaitingInput {
    pub fn steers(&self) -> bool {
        self.may_join && !self.input.is_command()
    }
}

impl InputQueue {
    pub fn enqueue(&mut self, new: WaitingInput) {
        let steering = self.waiting.partition_point(WaitingInput::steers);
        self.waiting.insert(if new.steers() { steering } else { self.waiting.len() }, new);
    }

    /// A command is not kept once it is taken, so that it never runs twice. Nor is the session's
    /// own empty input, which a later process would take for the end of the turn.
    pub fn take_in_hand(&mut self, input: &UserInput) {
        self.unsent.in_hand =
            (!input.is_command() && *input != UserInput::default()).then(|| input.clone());
    }

    pub fn to_save(&self) -> UnsentInput {
        let mut unsent = self.unsent.clone();
        unsent.waiting.extend(self.accepted.iter().map(|input| (input.clone(), false)));
        unsent.waiting.extend(self.waiting.iter().map(|it| (it.input.clone(), it.may_join)));
        unsent
            .drafts
            .extend(self.lent_drafts.iter().chain(self.prompts.values().flatten()).cloned());
        // A key may have been typed after this command by mistake.
        let is_storable = |input: &UserInput| !matches!(input.slash_command(), Some(("login", _)));
        unsent.waiting.retain(|(input, _)| is_storable(input) && *input != UserInput::default());
        unsent.drafts.retain(is_storable);
        unsent
    }
}
