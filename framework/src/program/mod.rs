//! A whole operator program: its command line, and what has to be installed for it.

mod manifests;

use std::{io::Write, net::SocketAddr, pin::pin, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use futures::{FutureExt, future::select};
use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::CustomResourceExt;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::{Env, Graph, Kind, Lease, Operator, Rights, Webhook, Webhooks, serve_probes};

type Failure = Box<dyn std::error::Error>;

/// The status of a custom resource that has nothing but its conditions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Status {
    /// One for each sub-reconciler, and `Ready`.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

/// An operator with a `main` function. It runs under a Lease of its own name, and prints its CRDs,
/// roles and Deployment.
#[must_use]
pub struct Program {
    name: String,
    crds: Vec<CustomResourceDefinition>,
    rights: Rights,
    graphs: Vec<Box<dyn FnOnce(Operator) -> Operator + Send>>,
    hooks: Vec<Webhook>,
}

/// A Kubernetes operator. Without a command it runs against the cluster of its kubeconfig or its pod
#[derive(Parser)]
struct Arguments {
    /// Serve /healthz, /readyz and /metrics here, as in 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    probes: Option<SocketAddr>,
    /// Serve its webhooks here, as in 127.0.0.1:9443
    #[arg(long, value_name = "ADDRESS")]
    webhooks: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print its CRDs
    Crd,
    /// Print its CRDs, ServiceAccount, roles, Deployment and webhooks
    Manifests {
        /// An image whose entry point is this program
        image: String,
        /// The namespace to run in, which must exist
        #[arg(short, long, default_value = "default")]
        namespace: String,
    },
}

impl Program {
    /// The name is that of its Deployment, roles and Lease.
    pub fn new(name: &str) -> Self {
        let (crds, rights, graphs, hooks) = Default::default();
        Self { name: name.into(), crds, rights, graphs, hooks }
    }

    /// Adds a CRD to what it prints.
    pub fn crd<K: CustomResourceExt>(mut self) -> Self {
        self.crds.push(K::crd());
        self
    }

    /// Adds a graph, and so its rights.
    #[expect(clippy::should_implement_trait, reason = "it is no sum")]
    pub fn add<P: Kind>(mut self, graph: Graph<P>) -> Self {
        self.rights = self.rights.and(graph.rights());
        self.graphs.push(Box::new(|operator| operator.add(graph)));
        self
    }

    /// Adds a webhook, which every replica then answers.
    pub fn webhook(mut self, webhook: Webhook) -> Self {
        self.hooks.push(webhook);
        self
    }

    /// The webhooks that [`Self::main`] serves in this namespace, for a simulation.
    pub fn webhooks(&self, namespace: &str) -> Webhooks {
        self.hooks.iter().cloned().fold(Webhooks::new(namespace, &self.name), Webhooks::add)
    }

    /// The operator that [`Self::main`] runs, for a simulation. Its Lease is in the client's namespace.
    pub fn operator(self, env: Env) -> Operator {
        let lease = Lease::new(env.client.default_namespace(), &self.name);
        self.graphs.into_iter().fold(Operator::new(env).lease(lease), |operator, add| add(operator))
    }

    /// Does what the command line says. Running, it logs to standard error as `RUST_LOG` says, and ends
    /// at SIGTERM or SIGINT.
    pub fn main(self) -> ExitCode {
        let matches = Arguments::command().bin_name(&self.name).get_matches();
        let Arguments { probes, webhooks, command } =
            Arguments::from_arg_matches(&matches).unwrap_or_else(|it| it.exit());
        let outcome = match command {
            Some(Command::Crd) => print(&self.crds),
            Some(Command::Manifests { image, namespace }) => {
                print(&self.manifests(&image, &namespace))
            }
            None => self.serve(probes, webhooks),
        };
        outcome.map_or_else(
            |error| {
                writeln!(std::io::stderr(), "error: {error}").ok();
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        )
    }

    fn serve(self, probes: Option<SocketAddr>, webhooks: Option<String>) -> Result<(), Failure> {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,kube=off".into());
        // It would report a line that it cannot write to the same stream, and panic.
        let logger = tracing_subscriber::fmt().log_internal_errors(false);
        logger.with_env_filter(filter).with_writer(std::io::stderr).try_init().ok();
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (mut end, mut interrupt) =
                (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let instance = std::env::var("HOSTNAME").unwrap_or_else(|_| self.name.clone());
            let env = Env::new(kube::Client::try_default().await?).instance(&instance);
            let mut registry = Default::default();
            env.register_metrics(&mut registry);
            if let Some(address) = webhooks {
                let server =
                    self.webhooks(env.client.default_namespace()).serve(env.clone(), &address);
                tokio::spawn(server.map_err(|error| format!("--webhooks {address}: {error}"))?);
            }
            let operator = self.operator(env);
            if let Some(address) = probes {
                let listener = tokio::net::TcpListener::bind(address).await;
                let listener = listener.map_err(|error| format!("--probes {address}: {error}"))?;
                tokio::spawn(serve_probes(listener, operator.health(), registry));
            }
            operator.run(select(pin!(end.recv()), pin!(interrupt.recv())).map(drop)).await;
            Ok(())
        })
    }
}

fn print(objects: &[impl Serialize]) -> Result<(), Failure> {
    let documents: Vec<_> =
        objects.iter().map(serde_saphyr::to_string).collect::<Result<_, _>>()?;
    Ok(std::io::stdout().write_all(documents.join("---\n").as_bytes())?)
}
