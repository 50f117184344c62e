//! What a client asks of a session.

use serde::{Deserialize, Serialize};

use super::{Answer, UserInput};
use crate::spec::Mode;

/// Each client picks one at random. The session's own requests come from client 0.
pub type ClientId = u64;

/// Names a request, and with it the input that it carries and the turn that this starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId {
    pub client: ClientId,
    pub number: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub op: Op,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    /// Starts a turn or, while one runs, steers it at its next step. A command then waits for
    /// the turn to end, unless it only reports.
    Send(UserInput),
    /// Starts a turn once those before it have ended.
    Queue(UserInput),
    /// Gives back the input that is still waiting.
    Withdraw,
    /// Stops the turn, and withdraws what is waiting.
    Interrupt,
    /// The first answer to an ask wins, and later ones are refused.
    Answer {
        id: u64,
        answer: Answer,
    },
    SetMode(Mode),
    /// Asks for the settings that are in force.
    Explain {
        with_defaults: bool,
    },
    /// Asks for the drafts that were left in the prompt. They come as [`super::Event::Returned`].
    TakeDrafts,
    /// Keeps what is in this client's prompt for the next one.
    SaveDrafts(Vec<UserInput>),
    /// Says what is in this client's prompt now, which is kept if the client dies.
    NoteDrafts(Vec<UserInput>),
    /// Puts the session in the background, where it outlives its clients.
    KeepRunning,
    /// Makes an idle session let go of its lock until this client has left.
    Borrow,
    /// Ends the process of an idle session in the background now, if only visitors are attached.
    Park,
    /// This client leaves. A session in the foreground ends with its last client.
    Detach,
    /// Like `Detach`, for a client whose terminal has gone.
    HangUp,
    /// Ends the session for every client.
    Close,
    /// Like `Close`, but a turn that it cuts off is left to be carried on.
    Stop,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// As `clyde explain` prints it, with and without `--json`.
    Explained {
        json: serde_json::Value,
        table: String,
    },
}
