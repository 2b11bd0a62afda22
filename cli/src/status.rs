//! `reconvoy status`.

use std::pin::pin;

use futures::StreamExt;
use kube::runtime::watcher::Event;
use reconvoy::{Env, Source};
use reconvoy_reconcilers::{ClusterNetwork, admin, resource::NAME};

use crate::{Failure, cluster::Cluster, print, termination};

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
        let mut last = admin::Status::of(&admin::network(&client).await?);
        self.show(&last, "");
        if !self.watch {
            return Ok(());
        }
        let events =
            Env::new(client).cache().subscribe(&Source::<ClusterNetwork>::all().only(NAME));
        let mut events = pin!(events.take_until(termination()?));
        while let Some(event) = events.next().await {
            match event {
                Event::Apply(network) | Event::InitApply(network)
                    if admin::Status::of(&network) != last =>
                {
                    last = admin::Status::of(&network);
                    self.show(&last, "\n---\n");
                }
                Event::Delete(_) => return Err(Failure::runtime("the ClusterNetwork was deleted")),
                _ => {}
            }
        }
        Ok(())
    }

    fn show(&self, status: &admin::Status, separator: &str) {
        print(&if self.json {
            format!("{}\n", serde_json::json!(status))
        } else {
            format!("{separator}{status}")
        });
    }
}
