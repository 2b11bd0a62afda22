//! The node agent on a host in memory, with the operator on a simulated cluster.

mod arguments;
mod hooks;
mod running;
mod stored;
mod vectors;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use kube::CustomResourceExt;
use reconvoy::{Env, async_trait};
use reconvoy_reconcilers::{
    ClusterNetwork,
    agent::{Action, Agent, File, Host, Role, Service, ServiceState},
    node_config::Data,
};
use reconvoy_sim::Cluster;
use reconvoy_tests::Rest;
use serde_json::{Value, json};

use crate::{network::network, proxy};

const CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/reconvoy-node-config";
const KUBELET: File = File::Arguments(Service::Kubelet);

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Machine>>);

#[derive(Default)]
struct Machine {
    files: BTreeMap<File, String>,
    services: BTreeMap<Service, ServiceState>,
    log: Vec<String>,
    is_full: bool,
    reboots: u32,
    /// What every launcher passes on, whatever its file says.
    fixed_flags: Option<String>,
}

impl Memory {
    fn get(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap()
    }

    fn runs(&self, service: Service) -> Option<String> {
        Some(self.get().services.get(&service)?.process.as_ref()?.1.join(" "))
    }

    fn count(&self, entry: &str) -> usize {
        self.get().log.iter().filter(|it| *it == entry).count()
    }
}

#[async_trait]
impl Host for Memory {
    async fn read(&self, file: File) -> io::Result<Option<String>> {
        Ok(self.get().files.get(&file).cloned())
    }

    async fn write(&self, file: File, text: &str) -> io::Result<()> {
        let mut machine = self.get();
        if machine.is_full {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            machine.files.insert(file, text.into());
            Ok(())
        }
    }

    async fn remove(&self, file: File) -> io::Result<()> {
        self.get().files.remove(&file);
        Ok(())
    }

    async fn inspect(&self, service: Service) -> io::Result<ServiceState> {
        Ok(self.get().services.get(&service).cloned().unwrap_or(ServiceState::new(false, None)))
    }

    async fn boot_id(&self) -> io::Result<String> {
        Ok(format!("boot-{}", self.get().reboots))
    }

    async fn control(&self, service: Service, action: Action) -> io::Result<()> {
        let mut machine = self.get();
        machine.log.push(format!("{action:?} {}", service.name()));
        let file = machine.fixed_flags.as_ref().or(machine.files.get(&File::Arguments(service)));
        let flags = file.cloned().unwrap_or_default().replace('"', "");
        let is_on = matches!(action, Action::Start | Action::Restart);
        let process = (is_on && !flags.contains("=unknown"))
            .then(|| (machine.log.len() as u64, flags.lines().map(String::from).collect()));
        machine.services.insert(service, ServiceState::new(is_on, process));
        Ok(())
    }

    async fn remove_rules(&self) -> io::Result<()> {
        self.get().log.push("cleanup".into());
        Ok(())
    }
}

struct Lab {
    cluster: Cluster,
    rest: Rest,
    operator: tokio::task::JoinHandle<()>,
}

impl Lab {
    async fn new(spec: Value) -> Self {
        let cluster = Cluster::builder().nodes(0).start();
        cluster.load(&json!(ClusterNetwork::crd()).to_string()).unwrap();
        cluster.load(&network(spec).to_string()).unwrap();
        let lab = Self {
            rest: Rest(cluster.client()),
            operator: proxy::start_operator(cluster.client()),
            cluster,
        };
        wait(5).await;
        lab
    }

    async fn config(&self) -> Data {
        serde_json::from_value(self.rest.get(CONFIG).await.unwrap()["data"].take()).unwrap()
    }

    async fn join(&self, role: Role) -> (Memory, Agent) {
        let (host, config) = (Memory::default(), self.config().await);
        let agent = Agent::new(host.clone());
        agent.join(role, &config, &config["public-keys.pem"]).await.unwrap();
        (host, agent)
    }

    /// A worker that has joined, with its agent running.
    async fn node(&self, name: &'static str) -> Memory {
        let ((host, agent), client) = (self.join(Role::Worker).await, self.cluster.client());
        self.rest.add_node(name).await;
        let connect = move || std::future::ready(Ok::<_, Infallible>(Env::new(client.clone())));
        tokio::spawn(async move { agent.run(name, connect, std::future::pending()).await });
        wait(10).await;
        host
    }

    async fn set(&self, spec: Value) {
        self.rest.merge(proxy::NETWORK, json!({"spec": spec})).await;
    }

    async fn report(&self, node: &str) -> Value {
        let node = self.rest.get(&format!("/api/v1/nodes/{node}")).await.unwrap();
        node["metadata"]["annotations"]["reconvoy.dev/agent"].as_str().unwrap().parse().unwrap()
    }
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}
