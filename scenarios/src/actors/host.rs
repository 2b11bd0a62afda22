//! A node's machine as its daemon reaches it, and the process that runs whichever daemon it has.

use std::{io, pin::pin, time::Duration};

use futures::future::select;
use reconvoy::{Env, async_trait};
use reconvoy_reconcilers::{
    agent::{Action, Agent, File, Host, Role, Service, ServiceState},
    node_config::{Data, PublicKeys},
};
use reconvoy_sim::{Process, World};

use super::k8sd;
use crate::models::{
    PUBLIC_KEYS,
    machines::{self, Daemon, Order, machine},
};

#[derive(Clone)]
pub(crate) struct SimulatedHost {
    pub(super) process: Process,
    pub(super) daemon: Daemon,
    life: u64,
}

impl SimulatedHost {
    pub(super) fn node(&self) -> &str {
        self.process.name()
    }

    /// Runs `task` on the machine, unless this daemon has ended. `effect` names one that changes it.
    pub(super) async fn on<T: Send + 'static>(
        &self,
        effect: Option<String>,
        task: impl FnOnce(&mut World, &str) -> Option<T> + Send + 'static,
    ) -> io::Result<T> {
        let (node, life) = (self.node().to_owned(), self.life);
        let job = move |world: &mut World, reply: reconvoy_sim::Responder<T>| {
            if machine(world, &node).is_some_and(|it| it.life == life)
                && let Some(answer) = task(world, &node)
            {
                reply.send(answer);
            }
        };
        let answer = match effect {
            Some(what) => self.process.effect(&what, job).await,
            None => self.process.call(job).await,
        };
        answer.ok_or_else(|| io::Error::other("the machine is gone"))
    }

    async fn next_order(&self) -> Order {
        let (node, life) = (self.node().to_owned(), self.life);
        let listen = move |world: &mut World, reply| {
            if let Some(machine) = machine(world, &node).filter(|it| it.life == life) {
                machine.listener = Some(reply);
            }
        };
        self.process.call(listen).await.unwrap_or(Order::End)
    }
}

#[async_trait]
impl Host for SimulatedHost {
    async fn read(&self, file: File) -> io::Result<Option<String>> {
        self.on(None, move |world, node| Some(machine(world, node)?.files.get(&file).cloned()))
            .await
    }

    async fn write(&self, file: File, text: &str) -> io::Result<()> {
        let text = text.to_owned();
        self.on(Some(format!("writing {file:?}")), move |world, node| {
            machine(world, node).map(|it| drop(it.files.insert(file, text)))
        })
        .await
    }

    async fn remove(&self, file: File) -> io::Result<()> {
        self.on(Some(format!("removing {file:?}")), move |world, node| {
            machine(world, node).map(|it| drop(it.files.remove(&file)))
        })
        .await
    }

    async fn inspect(&self, service: Service) -> io::Result<ServiceState> {
        self.on(None, move |world, node| Some(machine(world, node)?.service(service))).await
    }

    async fn boot_id(&self) -> io::Result<String> {
        self.on(None, |world, node| {
            world.get("nodes", "", node)?["status"]["nodeInfo"]["bootID"].as_str().map(String::from)
        })
        .await
    }

    async fn control(&self, service: Service, action: Action) -> io::Result<()> {
        let by = self.daemon.name();
        self.on(Some(format!("{action:?} {}", service.name())), move |world, node| {
            machines::control(world, node, service, action, by);
            Some(())
        })
        .await
    }

    async fn remove_rules(&self) -> io::Result<()> {
        let by = self.daemon.name();
        self.on(Some("kube-proxy --cleanup".into()), move |world, node| {
            machines::remove_rules(world, node, by);
            Some(())
        })
        .await
    }
}

/// Runs the daemon of the node that this process is named after, for as long as that daemon lasts.
pub(crate) async fn run(process: Process) {
    let (daemon, life, invitation) = loop {
        let node = process.name().to_owned();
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
    let agent =
        Agent::new(host.clone()).trust(PublicKeys::from_pem(PUBLIC_KEYS).unwrap_or_default());
    let work = async {
        match daemon {
            Daemon::Reconvoy => run_agent(&agent, &host, invitation).await,
            _ => k8sd::run(&host, invitation).await,
        }
    };
    let orders = async {
        while host.next_order().await == Order::RefreshCertificates {
            match daemon {
                Daemon::Reconvoy => drop(agent.certificates_refreshed().await),
                _ => drop(k8sd::certificates_refreshed(&host).await),
            }
        }
    };
    select(pin!(orders), pin!(work)).await;
}

pub(super) async fn finish_joining(host: &SimulatedHost) -> io::Result<()> {
    host.on(None, |world, node| machine(world, node).map(|it| it.invitation = None)).await
}

/// `reconvoy agent join` or `start`, and then `reconvoy agent run`.
async fn run_agent(agent: &Agent, host: &SimulatedHost, invitation: Option<Data>) -> Option<()> {
    match invitation {
        Some(config) => {
            agent.join(Role::Worker, &config, PUBLIC_KEYS).await.ok()?;
            finish_joining(host).await.ok()?;
        }
        None => agent.start().await.ok()?,
    }
    let process = &host.process;
    let connect = || async {
        Ok::<_, std::convert::Infallible>(Env::seeded(
            process.client(),
            process.clock(),
            process.seed(),
        ))
    };
    agent.run(host.node(), connect, process.shutdown()).await;
    Some(())
}
