//! Running declared sessions as Kubernetes Jobs.
//!
//! The session lives here, with its journal and worktree, and is lent to one pod at a time. The pod
//! starts empty. It is given its work through `exec`, and sends back what happens the same way.

mod api;
mod cancellation;
mod fleet;
mod frames;
mod inbound;
mod job_state;
mod lease;
mod lent;
mod link;
mod manifest;
mod outbound;
mod pod;
mod removal;
mod run;
mod shares;

pub use cancellation::{HeldSessions, cancel};
pub use fleet::Fleet;
pub use lease::PodLease;
pub use manifest::manifests;
pub use pod::run_if_pod;
pub use run::PodRun;
