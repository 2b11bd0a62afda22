//! The `reconvoy` command. It reads arguments and prints; the libraries do the rest.

mod check;
mod operator;
mod serve;

use std::{io::Write, process::ExitCode};

use clap::{Parser, Subcommand};
use kube::CustomResourceExt;
use reconvoy_reconcilers::{ClusterNetwork, cilium::HelmProgram, handover};

/// State-machine reconcilers for a cluster's network, and a simulator that runs them through faults
#[derive(Parser)]
#[command(
    name = "reconvoy",
    version,
    after_help = "Exit status: 0 fine, 1 a violation or failure, 2 bad input or usage"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run scenarios in the simulator, or serve its API server
    #[command(subcommand)]
    Sim(Sim),
    /// Validate a ClusterNetwork offline, and print the state that it leads to
    Check(check::Check),
    /// Print what has to be installed in a cluster
    Manifests {
        /// Only the ClusterNetwork CRD
        #[arg(long, required = true)]
        crd_only: bool,
    },
    /// Run the reconcilers against a cluster
    Operator(operator::Options),
    /// Print the sub-reconciler graph and the state machines as Mermaid
    Graph,
}

#[derive(Subcommand)]
enum Sim {
    #[command(flatten)]
    Scenarios(reconvoy_sim::cli::Command),
    /// Serve the simulated API server on loopback, in real time
    Serve(serve::Serve),
}

/// Why a command ends early.
enum Failure {
    Input(String),
    Runtime(String),
}

impl Failure {
    fn runtime(error: impl ToString) -> Self {
        Self::Runtime(error.to_string())
    }
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Sim(Sim::Scenarios(command)) => {
            return command.execute(&reconvoy_scenarios::catalog(), "reconvoy sim");
        }
        Command::Sim(Sim::Serve(serve)) => block_on(serve.run()),
        Command::Check(check) => check.run(),
        Command::Manifests { .. } => serde_saphyr::to_string(&ClusterNetwork::crd())
            .map_err(Failure::runtime)
            .map(|yaml| print(&yaml)),
        Command::Operator(options) => block_on(options.run()),
        Command::Graph => graph(),
    };
    let (status, message) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Runtime(message)) => (1, message),
        Err(Failure::Input(message)) => (2, message),
    };
    message.lines().for_each(|line| eprintln!("error: {line}"));
    ExitCode::from(status)
}

fn graph() -> Result<(), Failure> {
    let graph =
        reconvoy_reconcilers::graph(HelmProgram::new("helm")).build().map_err(Failure::runtime)?;
    let blocks = [graph.mermaid()]
        .into_iter()
        .chain(handover::diagrams())
        .map(|it| format!("```mermaid\n{it}```\n"));
    print(&blocks.collect::<Vec<_>>().join("\n"));
    Ok(())
}

/// A reader that has gone, as `head` does, is no failure.
fn print(text: &str) {
    std::io::stdout().write_all(text.as_bytes()).ok();
}

fn block_on(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Failure::runtime)?
        .block_on(command)
}

/// Completes on SIGTERM or SIGINT.
fn termination() -> Result<impl Future<Output = ()>, Failure> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::runtime)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::runtime)?;
    Ok(async move {
        futures::future::select(std::pin::pin!(terminate.recv()), std::pin::pin!(interrupt.recv()))
            .await;
    })
}
