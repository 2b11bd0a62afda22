//! A node's machine as its daemon reaches it.

use std::io;

use reconvoy::async_trait;
use reconvoy_reconcilers::agent::{Action, File, Host, Service, ServiceState};
use reconvoy_sim::{Process, World};

use crate::models::machines::{self, Daemon, Order, machine};

/// The machine of a simulated node.
#[derive(Clone)]
pub struct SimulatedHost {
    pub(super) process: Process,
    pub(super) daemon: Daemon,
    pub(super) life: u64,
}

impl SimulatedHost {
    pub(super) fn node(&self) -> &str {
        self.process.group()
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

    pub(super) async fn next_order(&self) -> Order {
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

pub(super) async fn finish_joining(host: &SimulatedHost) -> io::Result<()> {
    host.on(None, |world, node| machine(world, node).map(|it| it.invitation = None)).await
}
