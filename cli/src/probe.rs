//! `reconvoy probe`, which the operator runs on a node.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use reconvoy_reconcilers::on_node;

use crate::Failure;

#[derive(clap::Args)]
pub(crate) struct Probe {
    /// The ClusterIP of a Service on port 8080, whose backend is the pod's half of this probe
    #[arg(long, value_name = "ADDRESS")]
    cluster_ip: IpAddr,
    /// This node's address
    #[arg(long, value_name = "ADDRESS")]
    node_ip: IpAddr,
    /// The Service's NodePort
    #[arg(long, value_name = "PORT")]
    node_port: u16,
    /// What the backend answers
    #[arg(long)]
    token: String,
    /// Be the host's half, and look for this router [default: be the pod's half]
    #[arg(long, value_enum, value_name = "ROUTER")]
    from_host: Option<Router>,
    /// How long to keep trying [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    patience: Option<Duration>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Router {
    Any,
    Replacement,
    KubeProxy,
}

impl Probe {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        let mut probe = on_node::Probe::new(
            self.cluster_ip,
            SocketAddr::new(self.node_ip, self.node_port),
            &self.token,
        );
        probe.patience = self.patience.unwrap_or(probe.patience);
        match self.from_host {
            None => probe.from_pod().await,
            Some(Router::Any) => probe.from_host(on_node::Router::Any).await,
            Some(Router::Replacement) => probe.from_host(on_node::Router::Replacement).await,
            Some(Router::KubeProxy) => probe.from_host(on_node::Router::KubeProxy).await,
        }
        .map_err(Failure::runtime)
    }
}
