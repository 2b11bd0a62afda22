//! The process that runs whichever daemon a node has.

use std::{convert::Infallible, pin::pin, time::Duration};

use futures::future::select;
use reconvoy::{Env, async_trait};
use reconvoy_reconcilers::{
    agent::{Agent, Role},
    node_config::{Data, PublicKeys},
};
use reconvoy_sim::{Process, User};

use super::{
    host::{SimulatedHost, finish_joining},
    k8sd,
};
use crate::models::{
    PUBLIC_KEYS,
    machines::{Daemon, Order, machine},
};

/// A release of the node agent, as its service manager and the snap's hooks call it.
#[async_trait]
pub trait NodeAgent: Send + Sync {
    /// The agent of a host that trusts these public keys.
    fn on(host: SimulatedHost, public_keys: &str) -> Self;

    /// `reconvoy agent join` if there is an invitation, and `start` otherwise. Says whether it worked.
    async fn begin(&self, invitation: Option<&Data>, public_keys: &str) -> bool;

    /// `reconvoy agent run`, for the node that the process is named after.
    async fn serve(&self, process: &Process);

    /// `reconvoy agent certificates-refreshed`.
    async fn refresh(&self);
}

/// Runs the daemon of the node that this process is named after, for as long as that daemon lasts.
/// That is k8sd until the node gets Reconvoy's agent, and then `A`.
pub async fn node_daemon<A: NodeAgent>(process: Process) {
    let (daemon, life, invitation) = loop {
        let node = process.group().to_owned();
        let look = process.call(move |world, reply| {
            reply.send(
                machine(world, &node)
                    .filter(|it| it.is_on)
                    .map(|it| (it.daemon, it.life, it.invitation.clone())),
            )
        });
        match look.await.flatten() {
            Some(found) => break found,
            None => tokio::time::sleep(Duration::from_secs(5)).await,
        }
    };
    let host = SimulatedHost { process, daemon, life };
    let agent = A::on(host.clone(), PUBLIC_KEYS);
    let work = async {
        match daemon {
            Daemon::Reconvoy => run_agent(&agent, &host, invitation).await,
            _ => k8sd::run(&host, invitation).await,
        }
    };
    let orders = async {
        while host.next_order().await == Order::RefreshCertificates {
            match daemon {
                Daemon::Reconvoy => agent.refresh().await,
                _ => drop(k8sd::certificates_refreshed(&host).await),
            }
        }
    };
    select(pin!(orders), pin!(work)).await;
}

async fn run_agent(
    agent: &impl NodeAgent,
    host: &SimulatedHost,
    invitation: Option<Data>,
) -> Option<()> {
    agent.begin(invitation.as_ref(), PUBLIC_KEYS).await.then_some(())?;
    if invitation.is_some() {
        finish_joining(host).await.ok()?;
    }
    agent.serve(&host.process.as_user(User::node(host.process.group()))).await;
    Some(())
}

#[async_trait]
impl NodeAgent for Agent {
    fn on(host: SimulatedHost, public_keys: &str) -> Self {
        Self::new(host).trust(PublicKeys::from_pem(public_keys).unwrap_or_default())
    }

    async fn begin(&self, invitation: Option<&Data>, public_keys: &str) -> bool {
        match invitation {
            Some(config) => self.join(Role::Worker, config, public_keys).await.is_ok(),
            None => self.start().await.is_ok(),
        }
    }

    async fn serve(&self, process: &Process) {
        let env = || Env::seeded(process.client(), process.clock(), process.seed());
        self.run(process.group(), || async { Ok::<_, Infallible>(env()) }, process.shutdown())
            .await;
    }

    async fn refresh(&self) {
        self.certificates_refreshed().await.ok();
    }
}
