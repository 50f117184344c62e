//! Removing a session's Job, and deciding whether the session may run again.
//!
//! It may if its pod is known to have stopped, and to have paid for nothing that has not come back.
//! Otherwise it is held until the user lifts the hold.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::frames::{PodUpdate, ToPod};
use super::inbound::new_charges;
use super::job_state::{PodProcess, pods_query};
use super::lent::{LentSession, NotStored};
use crate::conversation::Usage;
use crate::spec::tree;
use crate::text::{count, money};

const LONGEST_REMOVAL: Duration = Duration::from_secs(120);

impl LentSession<'_> {
    /// Takes in whatever its pod can still send, and returns once that pod is gone.
    pub async fn remove_job(&mut self) -> Result<()> {
        let (query, began) = (pods_query(&self.lease.job), Instant::now());
        let (mut may_answer, mut is_deleted) = (true, false);
        loop {
            let pods = self.api.get(&query).await?;
            let pod = tree::items(&pods["items"]).first();
            match pod.filter(|_| self.lease.is_unsettled()).map(PodProcess::of) {
                Some(PodProcess::Running(name)) if may_answer => {
                    may_answer = self.ask_for_the_rest(&name).await?;
                }
                Some(PodProcess::Ended(tally)) => self.settle(tally)?,
                _ => {}
            }
            if !std::mem::replace(&mut is_deleted, true) {
                // The pod has the only other copy.
                self.journal.sync()?;
                self.show("removing its pod");
                self.api.delete_job(&self.lease.job).await?;
                continue;
            }
            let Some(pod) = pod else { break };
            ensure!(began.elapsed() < LONGEST_REMOVAL, self.does_not_end(pod));
            self.api.until_changed(&query, &pods, 5).await;
        }
        // The cluster also forgets a pod that is deleted by force, or whose node is cut off.
        if self.lease.is_unsettled() {
            let node = self.lease.node.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            self.lease.hold = Some(format!(
                "its pod is gone, and nothing shows that it has stopped. {}. First make sure that \
                 its node{node} is either ready or switched off",
                self.unseen_work()
            ));
            self.save_lease()?;
        }
        Ok(())
    }

    /// Returns whether it is worth asking again.
    async fn ask_for_the_rest(&mut self, pod: &str) -> Result<bool> {
        match self.stop_pod(pod).await {
            Ok(()) => Ok(false),
            Err(error) if error.is::<NotStored>() => Err(error),
            Err(error) => Ok(error.is::<io::Error>()),
        }
    }

    async fn stop_pod(&mut self, pod: &str) -> Result<()> {
        let (mut link, has_started) = self.greet(pod).await?;
        if !has_started {
            self.lease.at_work = None;
            return self.save_lease();
        }
        link.send(&ToPod::Stop).await?;
        self.follow(&mut link, None).await.map(drop)
    }

    /// Settles with a pod that has ended without its last update. `tally` is all that it had spent.
    fn settle(&mut self, tally: Option<BTreeMap<String, Usage>>) -> Result<()> {
        let Some(usage) = tally else {
            // Even a pod that was followed to its end may have had a reply since its last update.
            self.lease.hold = Some(format!(
                "its pod has ended, and its node has not reported what it spent. {}",
                self.unseen_work()
            ));
            return self.save_lease();
        };
        let mut lost = Usage::default();
        for charge in new_charges(usage.clone(), &mut self.lease.received.usage.clone(), &None) {
            lost += charge.usage;
        }
        self.lease.at_work = None;
        self.lease.hold = (lost.requests > 0).then(|| {
            format!(
                "its pod ended with the work of {} ({}) that had not come back",
                count(lost.requests as usize, "request"),
                lost.shown_cost()
            )
        });
        self.take_in(PodUpdate { usage, ..PodUpdate::default() }).map(drop)
    }

    fn unseen_work(&self) -> String {
        let limit = self.lease.at_work.and_then(|terms| terms.limit);
        let most = limit.map(|limit| (limit - self.lease.received.cost()).max(0.0));
        let bound = most.map(|most| format!(" (up to {}, its share of --max-cost)", money(most)));
        format!("It may have paid for work that has not come back{}", bound.unwrap_or_default())
    }

    fn does_not_end(&self, pod: &Value) -> String {
        format!(
            "its pod does not end, and may still be at work. Once its node is known to be down, \
             run `{} delete pod {} --force`",
            self.api.place.kubectl(),
            pod["metadata"]["name"].as_str().unwrap_or_default()
        )
    }
}
