//! `reconvoy agent`.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand, ValueEnum};
use reconvoy::Env;
use reconvoy_reconcilers::{
    agent::{self, SystemHost},
    config,
    node_config::{self, Data, PublicKeys, SigningKey},
};
use serde_json::json;

use crate::{
    Failure, cluster::Cluster, input, output::hand_over, print, start_logging, termination,
};

#[derive(Subcommand)]
pub(crate) enum Agent {
    /// Keep this node as the signed configuration says, with the kubelet's credentials
    Run {
        /// The Node's name [default: the host's]
        #[arg(long, value_name = "NAME", env = "NODE_NAME")]
        node_name: Option<String>,
        /// Public keys to trust besides those that the node was joined with, in PEM
        #[arg(long, value_name = "FILE")]
        public_key: Option<PathBuf>,
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        host: Host,
    },
    /// Print a hardened systemd unit for `agent run` with these flags
    Unit {
        /// Public keys to trust besides those that the node was joined with, in PEM
        #[arg(long, value_name = "FILE")]
        public_key: Option<PathBuf>,
        /// The kubelet's kubeconfig
        #[arg(long, value_name = "FILE", default_value = "/etc/kubernetes/kubelet.conf")]
        kubeconfig: PathBuf,
        /// The Node's name [default: the host's]
        #[arg(long, value_name = "NAME")]
        node_name: Option<String>,
        #[command(flatten)]
        host: Host,
    },
    /// Check a node ConfigMap of any supported format; exit 1 if it is refused
    Verify {
        #[command(flatten)]
        config: Signed,
        /// Print the verdict as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a Secret with a new signing key, for `kubectl create`, or to patch into the one that exists
    Keygen {
        /// Write the public key to this new file
        #[arg(long, value_name = "FILE")]
        public_key_out: Option<PathBuf>,
    },
    /// Start the first node of a cluster
    Bootstrap {
        /// What the node runs
        #[arg(long, value_enum, default_value = "control-plane")]
        role: Role,
        /// Leave kube-proxy off, for a CNI that replaces it
        #[arg(long)]
        without_kube_proxy: bool,
        #[command(flatten)]
        host: Host,
    },
    /// Join a cluster with its signed configuration, before any access to the API server
    Join {
        /// What the node runs
        #[arg(long, value_enum, default_value = "worker")]
        role: Role,
        #[command(flatten)]
        config: Signed,
        #[command(flatten)]
        host: Host,
    },
    /// Start the node's services as its state file says
    Start(Host),
    /// Restart the services that run, after their certificates were refreshed
    CertificatesRefreshed(Host),
    /// Leave the node as it was freshly installed
    Remove {
        /// Do not stop any service
        #[arg(long)]
        keep_services: bool,
        #[command(flatten)]
        host: Host,
    },
    /// Forget the accepted configuration, so that k8sd's format or another key is accepted again
    Reset(Host),
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Role {
    ControlPlane,
    Worker,
}

#[derive(Args)]
pub(crate) struct Signed {
    /// The ConfigMap as YAML or JSON, or - for standard input
    #[arg(short, long, value_name = "CONFIGMAP")]
    file: PathBuf,
    /// The cluster's public keys, in PEM
    #[arg(long, value_name = "FILE")]
    public_key: PathBuf,
}

#[derive(Args)]
pub(crate) struct Host {
    /// The snap whose services these are [default: plain systemd units]
    #[arg(long, value_name = "NAME")]
    snap: Option<String>,
    /// The folder of the state file [default: /var/lib/reconvoy, or in the snap's common folder]
    #[arg(long, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// The folder of the arguments files [default: /etc/kubernetes/args, or the snap's]
    #[arg(long, value_name = "FOLDER")]
    args_dir: Option<PathBuf>,
    /// The kube-proxy program, for removing its rules
    #[arg(long, value_name = "PROGRAM")]
    kube_proxy: Option<PathBuf>,
}

impl From<Role> for agent::Role {
    fn from(role: Role) -> Self {
        match role {
            Role::ControlPlane => Self::ControlPlane,
            Role::Worker => Self::Worker,
        }
    }
}

impl Host {
    fn agent(&self) -> agent::Agent {
        agent::Agent::new(self.system())
    }

    fn system(&self) -> SystemHost {
        let host = self.snap.as_deref().map_or_else(SystemHost::systemd, SystemHost::snap);
        let host = self.state_dir.iter().fold(host, SystemHost::state_in);
        let host = self.args_dir.iter().fold(host, SystemHost::arguments_in);
        self.kube_proxy.iter().fold(host, SystemHost::kube_proxy)
    }
}

fn public_keys(file: &Path) -> Result<(PublicKeys, String), Failure> {
    let text = input::text(file)?;
    Ok((PublicKeys::from_pem(&text).map_err(|why| input::refused(file, [why]))?, text))
}

fn config_map(file: &Path) -> Result<Data, Failure> {
    config::node_config_map(&input::text(file)?).map_err(|why| input::refused(file, [why]))
}

impl Agent {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        start_logging();
        match self {
            Self::Run { node_name, public_key, cluster, host } => {
                let (stop, keys) =
                    (termination()?, public_key.as_deref().map(public_keys).transpose()?);
                let host_name = || {
                    std::fs::read_to_string("/proc/sys/kernel/hostname")
                        .map(|it| it.trim().to_lowercase())
                };
                let name = node_name
                    .map_or_else(host_name, Ok)
                    .map_err(|_| Failure::Input("name the node with --node-name".into()))?;
                let connect = || async {
                    cluster.client().await.map(|client| Env::new(client).instance(&name))
                };
                host.agent().trust(keys.unwrap_or_default().0).run(&name, connect, stop).await;
            }
            Self::Unit { public_key, kubeconfig, node_name, host } => {
                let files = [("--kubeconfig", Some(kubeconfig)), ("--public-key", public_key)];
                let program = std::env::current_exe().map_err(Failure::runtime)?;
                let files: Vec<_> =
                    files.into_iter().filter_map(|(flag, it)| Some((flag, it?))).collect();
                let unit = host.system().unit_file(&program, node_name.as_deref(), &files);
                print(&unit.map_err(|error| Failure::Input(error.to_string()))?)?;
            }
            Self::Verify { config, json } => {
                let verdict = node_config::verify(
                    &config_map(&config.file)?,
                    &public_keys(&config.public_key)?.0,
                );
                print(&match (&verdict, json) {
                    (Ok(it), false) => format!("accepted as {}: {}\n", it.format, it.signed),
                    (Ok(it), true) => format!(
                        "{}\n",
                        json!({"accepted": true, "format": it.format, "signed": it.signed})
                    ),
                    (Err(why), true) => {
                        format!("{}\n", json!({"accepted": false, "reason": why.to_string()}))
                    }
                    (Err(_), false) => String::new(),
                })?;
                verdict.map_err(|why| {
                    Failure::Runtime(format!("{} is refused: {why}", config.file.display()))
                })?;
            }
            Self::Keygen { public_key_out } => {
                let key = SigningKey::generate().map_err(Failure::runtime)?;
                public_key_out.iter().try_for_each(|file| {
                    File::create_new(file)
                        .and_then(|mut it| it.write_all(key.public_pem().as_bytes()))
                        .map_err(|why| input::refused(file, [why]))
                })?;
                let metadata = json!({"name": node_config::KEY_SECRET, "namespace": "kube-system"});
                let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {format!("{}.pem", key.id()): key.to_pem()}});
                let handed =
                    hand_over(&serde_saphyr::to_string(&secret).map_err(Failure::runtime)?);
                // Nobody must come to trust a key that is lost.
                handed.inspect_err(|_| drop(public_key_out.map(std::fs::remove_file)))?;
            }
            Self::Bootstrap { role, without_kube_proxy, host } => {
                host.agent().bootstrap(role.into(), !without_kube_proxy).await?
            }
            Self::Join { role, config, host } => {
                host.agent()
                    .join(
                        role.into(),
                        &config_map(&config.file)?,
                        &public_keys(&config.public_key)?.1,
                    )
                    .await?
            }
            Self::Start(host) => host.agent().start().await?,
            Self::CertificatesRefreshed(host) => host.agent().certificates_refreshed().await?,
            Self::Remove { keep_services, host } => host.agent().remove(!keep_services).await?,
            Self::Reset(host) => host.agent().reset().await?,
        }
        Ok(())
    }
}
