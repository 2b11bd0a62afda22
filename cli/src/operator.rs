//! `reconvoy operator`.

use std::{net::SocketAddr, path::PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig};
use prometheus_client::registry::Registry;
use reconvoy::{Env, Lease, Operator, serve_probes};
use reconvoy_reconcilers::cilium::HelmProgram;
use tracing_subscriber::EnvFilter;

use crate::{Failure, termination};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The kubeconfig file [default: KUBECONFIG, then ~/.kube/config, then the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Turn a sub-reconciler off: proxy-env, handover, cilium or kube-proxy
    #[arg(long, value_name = "NAME")]
    disable: Vec<String>,
    /// The Helm 4 program
    #[arg(long, value_name = "PROGRAM", default_value = "helm")]
    helm: PathBuf,
    /// Allow only charts at or under this reference or path; may be repeated [default: any]
    #[arg(long, value_name = "SOURCE")]
    allow_charts: Vec<String>,
    /// The namespace of the Lease "reconvoy"
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system")]
    lease_namespace: String,
    /// How long a silent leader keeps the Lease
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    lease_duration: humantime::Duration,
    /// Serve /healthz, /readyz and /metrics here, as in 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    probes: Option<SocketAddr>,
}

impl Options {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        let stop = termination()?;
        let filter = EnvFilter::try_from_default_env()
            .unwrap_or_else(|_| "warn,kube=off,reconvoy=info".into());
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();

        let graph = self
            .disable
            .iter()
            .fold(reconvoy_reconcilers::graph(self.helm()), |graph, name| graph.disable(name));
        let graph = graph.build().map_err(|error| Failure::Input(format!("--disable: {error}")))?;
        let env = Env::new(self.client().await?)
            .instance(&std::env::var("HOSTNAME").unwrap_or_else(|_| "reconvoy".into()));
        let lease =
            Lease::new(&self.lease_namespace, "reconvoy").duration(self.lease_duration.into());
        let operator = Operator::new(env.clone()).add(graph).lease(lease);
        if let Some(address) = self.probes {
            let listener = tokio::net::TcpListener::bind(address).await;
            let listener = listener
                .map_err(|error| Failure::Runtime(format!("--probes {address}: {error}")))?;
            let mut registry = Registry::default();
            env.register_metrics(&mut registry);
            tokio::spawn(serve_probes(listener, operator.health(), registry));
        }
        operator.run(stop).await;
        Ok(())
    }

    fn helm(&self) -> HelmProgram {
        let helm = self
            .kubeconfig
            .iter()
            .fold(HelmProgram::new(&self.helm), |helm, file| helm.kubeconfig(file));
        let helm = self.context.iter().fold(helm, |helm, name| helm.context(name));
        self.allow_charts.iter().fold(helm, |helm, source| helm.allow_charts(source))
    }

    async fn client(&self) -> Result<kube::Client, Failure> {
        let unusable = |error: &dyn std::error::Error| {
            Failure::Input(format!("no cluster to connect to: {error}"))
        };
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        // A kubeconfig that was named and cannot be used must not lead to some other cluster.
        let named = match &self.kubeconfig {
            Some(file) => Kubeconfig::read_from(file).map(Some),
            None if self.context.is_some() => Kubeconfig::read().map(Some),
            None => Kubeconfig::from_env(),
        };
        let config = match named.map_err(|error| unusable(&error))? {
            Some(file) => kube::Config::from_custom_kubeconfig(file, &options)
                .await
                .map_err(|error| unusable(&error))?,
            None => kube::Config::infer().await.map_err(|error| unusable(&error))?,
        };
        kube::Client::try_from(config).map_err(|error| unusable(&error))
    }
}
