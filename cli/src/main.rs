//! The `reconvoy` command. It reads arguments and prints; the libraries do the rest.

mod agent;
mod check;
mod cluster;
mod failure;
mod gauges;
mod init;
mod input;
mod manifests;
mod operator;
mod output;
mod plan;
mod probe;
mod route;
mod serve;
mod status;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, builder::PossibleValuesParser};
use reconvoy_reconcilers::{Reconcilers, cilium::HelmProgram, handover, on_node};
use tracing_subscriber::EnvFilter;

use self::{failure::Failure, output::print};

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
    /// Print a ClusterNetwork that describes the live cluster
    Init(init::Init),
    /// Rehearse a change on a simulated copy of the live cluster; it only reads
    Plan(plan::Plan),
    /// Show the conditions, the nodes by state and the workloads by outcome
    Status(status::Status),
    /// Say whether a URL would go through the proxy, and which entry decides it
    Route(route::Route),
    /// Print what has to be installed in a cluster
    Manifests(manifests::Manifests),
    /// Run the reconcilers against a cluster
    Operator(operator::Options),
    /// Run the node agent, or one of its lifecycle hooks
    #[command(subcommand)]
    Agent(agent::Agent),
    /// Check this node's Service routing; the operator runs this in pods
    Probe(probe::Probe),
    /// Remove kube-proxy's rules from this node, and check that they are gone
    CleanUp {
        /// Keep the ClusterIPs answering until kube-proxy is back, for at most 15 minutes
        #[arg(long)]
        stopgap: bool,
    },
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the sub-reconciler graph and the state machines as Mermaid
    Graph,
}

#[derive(Subcommand)]
enum Sim {
    #[command(flatten)]
    Scenarios(Box<reconvoy_sim::cli::Command>),
    /// Serve the simulated API server on loopback, in real time
    Serve(serve::Serve),
}

fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        // clap would not notice that its help is not written.
        Err(help) if !help.use_stderr() => return exit(print(&help.to_string())),
        Err(mistake) => mistake.exit(),
    };
    exit(match arguments.command {
        Command::Sim(Sim::Scenarios(command)) => {
            if std::env::var_os("RUST_LOG").is_some() {
                start_logging();
            }
            return command.execute(&reconvoy_scenarios::catalog(), "reconvoy sim");
        }
        Command::Sim(Sim::Serve(serve)) => block_on(serve.run()),
        Command::Check(check) => check.run(),
        Command::Manifests(manifests) => manifests.run(),
        Command::Init(init) => block_on(init.run()),
        Command::Plan(plan) => block_on(plan.run()),
        Command::Operator(options) => block_on(options.run()),
        Command::Status(status) => block_on(status.run()),
        Command::Route(route) => block_on(route.run()),
        Command::Agent(agent) => block_on(agent.run()),
        Command::Probe(probe) => block_on(probe.run()),
        Command::CleanUp { stopgap } => block_on(clean_up(stopgap)),
        Command::Completions { shell } => print(&completions(shell)),
        Command::Graph => graph(),
    })
}

fn exit(outcome: Result<(), Failure>) -> ExitCode {
    let (status, message) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Runtime(message)) => (1, message),
        Err(Failure::Input(message)) => (2, message),
    };
    output::complain(&message);
    ExitCode::from(status)
}

fn completions(shell: clap_complete::Shell) -> String {
    let catalog = reconvoy_scenarios::catalog();
    let names = catalog.scenarios().map(|(name, _)| &*name.to_owned().leak());
    let names = PossibleValuesParser::new(names);
    let mut command = Arguments::command().mut_subcommand("sim", |sim| {
        sim.mut_subcommand("show", |show| show.mut_arg("name", |name| name.value_parser(names)))
    });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "reconvoy", &mut script);
    String::from_utf8_lossy(&script).into()
}

fn graph() -> Result<(), Failure> {
    let graph =
        Reconcilers::new(HelmProgram::new("helm")).graph().build().map_err(Failure::runtime)?;
    let blocks = [graph.mermaid()]
        .into_iter()
        .chain(handover::diagrams())
        .map(|it| format!("```mermaid\n{it}```\n"));
    print(&blocks.collect::<Vec<_>>().join("\n"))
}

async fn clean_up(leaves_stopgap: bool) -> Result<(), Failure> {
    start_logging();
    let outcome = match leaves_stopgap {
        true => on_node::remove_rules_but_for_a_stopgap().await,
        false => on_node::remove_rules().await,
    };
    outcome.map_err(Failure::runtime)
}

fn start_logging() {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,kube=off,reconvoy=info".into());
    // It would report a line that it cannot write to the same stream, and panic.
    tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .init();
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

/// Simulations spend a fifth of their time allocating with the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
