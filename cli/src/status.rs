//! `reconvoy status`.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use kube::runtime::watcher::Event;
use reconvoy::{Env, Source};
use reconvoy_reconcilers::{ClusterNetwork, admin, resource::NAME};

use crate::{
    Failure,
    cluster::{Cluster, answered},
    output::reader_has_gone,
    print, termination,
};

const LEASE_POLL: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Status {
    /// Keep running, and print again after each change
    #[arg(short, long)]
    watch: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: Cluster,
}

impl Status {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        let client = self.cluster.client().await?;
        let look = async || -> Result<_, Failure> {
            let is_running = answered(admin::operator_is_running(&client)).await??;
            let network = answered(admin::network(&client)).await??;
            Ok((admin::Status::of(&network).with_operator(is_running), is_running))
        };
        let (mut last, is_running) = look().await?;
        self.show(&last, "")?;
        if !self.watch {
            return if is_running {
                Ok(())
            } else {
                Err(Failure::runtime("no operator is running"))
            };
        }
        let events =
            Env::new(client.clone()).cache().subscribe(&Source::<ClusterNetwork>::all().only(NAME));
        let mut events = pin!(events.take_until(termination()?).take_until(reader_has_gone()));
        loop {
            // An operator that has stopped causes no event.
            match tokio::time::timeout(LEASE_POLL, events.next()).await {
                Ok(None) => return Ok(()),
                Ok(Some(Event::Delete(_))) => {
                    return Err(Failure::runtime("the ClusterNetwork was deleted"));
                }
                _ => {}
            }
            // The watch outlasts an outage, and so must this.
            if let Some((status, _)) = look().await.ok().filter(|(status, _)| *status != last) {
                self.show(&status, "\n---\n")?;
                last = status;
            }
        }
    }

    fn show(&self, status: &admin::Status, separator: &str) -> Result<(), Failure> {
        print(&if self.json {
            format!("{}\n", serde_json::json!(status))
        } else {
            format!("{separator}{status}")
        })
    }
}
