//! `reconvoy operator`.

use std::{io, net::SocketAddr, pin::pin, time::Duration};

use futures::future::{Either, select};
use k8s_openapi::api::apps::v1::Deployment;
use prometheus_client::registry::Registry;
use reconvoy::{Env, Lease, Operator, serve_probes};
use reconvoy_reconcilers::Reconcilers;
use tokio::net::TcpListener;

use crate::{Failure, cluster::WithHelm, gauges::Gauges, start_logging, termination};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    cluster: WithHelm,
    /// Turn a sub-reconciler off; may be repeated
    #[arg(long, value_name = "NAME", value_parser = ["proxy-env", "handover", "cilium", "kube-proxy", "node-config"])]
    disable: Vec<String>,
    /// A further annotation by which workloads opt in to the proxy; may be repeated
    #[arg(long, value_name = "KEY")]
    inject_annotation: Vec<String>,
    /// Allow only charts at or under this reference or path; may be repeated [default: Cilium's own]
    #[arg(long, value_name = "SOURCE")]
    allow_charts: Vec<String>,
    /// The image of reconvoy for the pods that probe nodes [default: that of the Deployment "reconvoy" beside the Lease]
    #[arg(long, value_name = "IMAGE")]
    probe_image: Option<String>,
    /// The namespace of the Lease "reconvoy"
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system")]
    lease_namespace: String,
    /// How long a silent leader keeps the Lease
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = lease_duration)]
    lease_duration: Duration,
    /// Serve /healthz, /readyz and /metrics here, as in 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    probes: Option<SocketAddr>,
    /// While another replica has the port of --probes, wait for it and do not lead
    #[arg(long, requires = "probes")]
    wait_for_port: bool,
    /// Inject at admission, and answer the webhook here, as in 127.0.0.1:9473. `manifests` sets it
    #[arg(long, value_name = "ADDRESS")]
    webhook: Option<String>,
}

fn lease_duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = humantime::parse_duration(text).ok();
    parsed.filter(|it| (2..=86_400).contains(&it.as_secs())).ok_or("give from 2s to 24h")
}

/// If this cannot be had at once, a handover is refused and says why.
async fn installed_image(client: &kube::Client, namespace: &str) -> Option<String> {
    let deployments = kube::Api::<Deployment>::namespaced(client.clone(), namespace);
    let deployment = tokio::time::timeout(Duration::from_secs(3), deployments.get("reconvoy"))
        .await
        .ok()?
        .ok()?;
    deployment.spec?.template.spec?.containers.into_iter().next()?.image
}

/// Of two replicas on one node only that with the port may lead, so the metrics there are the leader's.
async fn listen(address: SocketAddr, waits: bool) -> io::Result<TcpListener> {
    let is_taken = |it: &io::Result<_>| {
        waits && it.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::AddrInUse)
    };
    let mut listener = TcpListener::bind(address).await;
    if is_taken(&listener) {
        tracing::info!("{address} is taken; standing by until it is free");
    }
    while is_taken(&listener) {
        tokio::time::sleep(Duration::from_secs(1)).await;
        listener = TcpListener::bind(address).await;
    }
    listener
}

impl Options {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        let mut stop = pin!(termination()?);
        start_logging();

        let (client, helm) = self.cluster.connect().await?;
        let reconcilers = Reconcilers::new(
            self.allow_charts.iter().fold(helm, |helm, source| helm.allow_charts(source)),
        )
        .proxy_env(|injector| {
            let injector =
                self.inject_annotation.iter().fold(injector, |it, key| it.also_annotation(key));
            if self.webhook.is_some() {
                injector.at_admission(&self.lease_namespace)
            } else {
                injector
            }
        });
        let image = match self.probe_image {
            Some(image) => Some(image),
            None => installed_image(&client, &self.lease_namespace).await,
        };
        let reconcilers = image.iter().fold(reconcilers, |it, image| it.probe_image(image));
        let webhooks = reconcilers.webhooks(&self.lease_namespace);
        let (gauges, followed) = (Gauges::default(), reconcilers.graph());
        let follower = gauges.clone();
        let followed = followed.on_report(move |_, report| follower.follow(report));
        let graph = self.disable.iter().fold(followed, |graph, name| graph.disable(name));
        let graph = graph.build().map_err(Failure::runtime)?;
        let env = Env::new(client)
            .instance(&std::env::var("HOSTNAME").unwrap_or_else(|_| "reconvoy".into()));
        let lease = Lease::new(&self.lease_namespace, "reconvoy").duration(self.lease_duration);
        let operator = Operator::new(env.clone()).add(graph).lease(lease);
        if let Some(address) = self.webhook {
            let server = webhooks.serve(env.clone(), &address);
            tokio::spawn(
                server.map_err(|error| Failure::Input(format!("--webhook {address}: {error}")))?,
            );
        }
        if let Some(address) = self.probes {
            let listener = match select(pin!(listen(address, self.wait_for_port)), &mut stop).await
            {
                Either::Left((listener, _)) => listener,
                Either::Right(_) => return Ok(()),
            };
            let listener = listener
                .map_err(|error| Failure::Runtime(format!("--probes {address}: {error}")))?;
            let mut registry = Registry::default();
            env.register_metrics(&mut registry);
            gauges.register(&mut registry);
            tokio::spawn(serve_probes(listener, operator.health(), registry));
        }
        operator.run(stop).await;
        Ok(())
    }
}
