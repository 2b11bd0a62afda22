//! The operator and the agent of the release before, on today's models of Helm and of a machine.

use std::{convert::Infallible, io};

use new::{agent::Host as _, cilium::Helm as _};
use old::{
    agent::{Action, Agent, File, Host, Role, Service, ServiceState},
    cilium::{Helm, Release, Revision, Upgrade},
    node_config::{Data, PublicKeys},
};
use old_framework::{Env, Error, GraphError, Lease, Operator, Result, async_trait};
use reconvoy_scenarios::{NodeAgent, SimulatedHelm, SimulatedHost};
use reconvoy_sim::Process;

fn env(process: &Process) -> Env {
    Env::seeded(process.client(), process.clock(), process.seed())
}

pub async fn operator(process: Process) -> Result<(), GraphError> {
    let graph = old::Reconcilers::new(OldHelm(SimulatedHelm::new(&process))).graph().build()?;
    let operator = Operator::new(env(&process)).add(graph);
    operator.lease(Lease::new("kube-system", "reconvoy")).run(process.shutdown()).await;
    Ok(())
}

struct OldHelm(SimulatedHelm);

#[async_trait]
impl Helm for OldHelm {
    async fn latest(&self, release: &Release) -> Result<Option<Revision>> {
        let release = new::cilium::Release::new(&release.namespace, &release.name);
        let latest = self.0.latest(&release).await.map_err(Error::other)?;
        Ok(latest.map(|it| Revision::new(it.number, &it.status, &it.version, it.values)))
    }

    async fn upgrade(&self, upgrade: &Upgrade) -> Result<()> {
        self.0.upgrade_unlabelled(&upgrade.version, &upgrade.values).await.map_err(Error::other)
    }
}

pub struct OldAgent(Agent);

#[async_trait]
impl NodeAgent for OldAgent {
    fn on(host: SimulatedHost, public_keys: &str) -> Self {
        Self(Agent::new(OldHost(host)).trust(PublicKeys::from_pem(public_keys).unwrap()))
    }

    async fn begin(&self, invitation: Option<&Data>, public_keys: &str) -> bool {
        match invitation {
            Some(config) => self.0.join(Role::Worker, config, public_keys).await.is_ok(),
            None => self.0.start().await.is_ok(),
        }
    }

    async fn serve(&self, process: &Process) {
        let connect = || async { Ok::<_, Infallible>(env(process)) };
        self.0.run(process.group(), connect, process.shutdown()).await;
    }

    async fn refresh(&self) {
        self.0.certificates_refreshed().await.ok();
    }
}

struct OldHost(SimulatedHost);

fn service(old: Service) -> new::agent::Service {
    use new::agent::Service::*;
    let all = [
        Containerd,
        Etcd,
        ApiServer,
        ControllerManager,
        Scheduler,
        ApiServerProxy,
        Kubelet,
        KubeProxy,
    ];
    all.into_iter().find(|it| it.name() == old.name()).unwrap()
}

fn file(old: File) -> new::agent::File {
    match old {
        File::State => new::agent::File::State,
        File::Arguments(of) => new::agent::File::Arguments(service(of)),
        other => panic!("{other:?} is not known"),
    }
}

#[async_trait]
impl Host for OldHost {
    async fn read(&self, old: File) -> io::Result<Option<String>> {
        self.0.read(file(old)).await
    }

    async fn write(&self, old: File, text: &str) -> io::Result<()> {
        self.0.write(file(old), text).await
    }

    async fn remove(&self, old: File) -> io::Result<()> {
        self.0.remove(file(old)).await
    }

    async fn inspect(&self, old: Service) -> io::Result<ServiceState> {
        let state = self.0.inspect(service(old)).await?;
        Ok(match state.installed {
            true => ServiceState::new(state.enabled, state.process),
            false => ServiceState::default(),
        })
    }

    async fn boot_id(&self) -> io::Result<String> {
        self.0.boot_id().await
    }

    async fn control(&self, old: Service, action: Action) -> io::Result<()> {
        let action = match action {
            Action::Start => new::agent::Action::Start,
            Action::Restart => new::agent::Action::Restart,
            Action::Abandon => new::agent::Action::Abandon,
            _ => new::agent::Action::Stop,
        };
        self.0.control(service(old), action).await
    }

    async fn remove_rules(&self) -> io::Result<()> {
        self.0.remove_rules().await
    }
}
