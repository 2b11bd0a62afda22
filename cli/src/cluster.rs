//! Choosing the cluster that a command talks to.

use std::{path::PathBuf, time::Duration};

use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use reconvoy_reconcilers::cilium::HelmProgram;
use serde_json::{Value, json};

use crate::Failure;

#[derive(clap::Args)]
pub(crate) struct Cluster {
    /// The kubeconfig file [default: KUBECONFIG, then ~/.kube/config, then the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The name that the API server's certificate must have, in place of its address
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct WithHelm {
    #[command(flatten)]
    cluster: Cluster,
    /// The Helm 4 program
    #[arg(long, value_name = "PROGRAM", default_value = "helm")]
    helm: PathBuf,
}

impl WithHelm {
    /// A client and a Helm for the same cluster.
    pub(crate) async fn connect(&self) -> Result<(kube::Client, HelmProgram), Failure> {
        let (config, file) = (self.cluster.config().await?, &self.cluster.kubeconfig);
        let mut helm = HelmProgram::new(&self.helm)
            .bypass_proxy_for(config.cluster_url.host().unwrap_or_default());
        helm = file.iter().fold(helm, |helm, file| helm.kubeconfig(file));
        helm = self.cluster.context.iter().fold(helm, |helm, name| helm.context(name));
        if let Some(name) = &self.cluster.tls_server_name {
            helm = helm.tls_server_name(name);
            // Given any flag about the server, Helm no longer falls back on the pod's own account.
            if self.cluster.file()?.is_none() {
                let path = std::env::temp_dir().join("reconvoy.kubeconfig");
                std::fs::write(&path, own_account(&config).to_string())
                    .map_err(|error| Failure::Runtime(format!("{}: {error}", path.display())))?;
                helm = helm.kubeconfig(&path);
            }
        }
        Ok((config.try_into().map_err(unusable)?, helm))
    }
}

/// A kubeconfig for the pod's own account. It holds paths, and no secret.
fn own_account(config: &Config) -> Value {
    let folder = "/var/run/secrets/kubernetes.io/serviceaccount";
    let cluster = json!({"server": config.cluster_url.to_string(), "certificate-authority": format!("{folder}/ca.crt")});
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "own",
        "clusters": [{"name": "own", "cluster": cluster}],
        "users": [{"name": "own", "user": {"tokenFile": format!("{folder}/token")}}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
    })
}

/// What comes of some quick requests, unless the server leaves them unanswered.
pub(crate) async fn answered<T>(requests: impl Future<Output = T>) -> Result<T, Failure> {
    const PATIENCE: Duration = Duration::from_secs(15);
    let silence =
        "the API server has not answered in 15 s; check --kubeconfig, --context and the way to it";
    tokio::time::timeout(PATIENCE, requests).await.map_err(|_| Failure::runtime(silence))
}

fn unusable(error: impl std::fmt::Display) -> Failure {
    Failure::Input(format!("no cluster to connect to: {error}"))
}

impl Cluster {
    pub(crate) async fn client(&self) -> Result<kube::Client, Failure> {
        self.config().await?.try_into().map_err(unusable)
    }

    /// `None` leaves the pod's own account.
    fn file(&self) -> Result<Option<Kubeconfig>, Failure> {
        // A kubeconfig that was named and cannot be used must not lead to some other cluster.
        match &self.kubeconfig {
            Some(file) => Kubeconfig::read_from(file).map(Some),
            None if self.context.is_some() => Kubeconfig::read().map(Some),
            None => Kubeconfig::from_env().map(|named| named.or_else(|| Kubeconfig::read().ok())),
        }
        .map_err(unusable)
    }

    async fn config(&self) -> Result<Config, Failure> {
        let mut config = match self.file()? {
            Some(file) => self.config_from(file).await?,
            None => Config::incluster()
                .map_err(|_| unusable("there is no kubeconfig; name one with --kubeconfig"))?,
        };
        config.tls_server_name = self.tls_server_name.clone().or(config.tls_server_name);
        // kube would retry a refused eviction for minutes. Passes have retries of their own.
        config.default_retry = false;
        Ok(config)
    }

    async fn config_from(&self, mut file: Kubeconfig) -> Result<Config, Failure> {
        // Only a kubeconfig's own proxy-url counts. The environment's may be the very proxy that we
        // have to repair, and need not even parse, so a stand-in keeps kube from reading it.
        const STAND_IN: &str = "http://direct.invalid/";
        for cluster in file.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()) {
            cluster.proxy_url =
                cluster.proxy_url.take().filter(|it| !it.is_empty()).or(Some(STAND_IN.into()));
        }
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?;
        config.proxy_url.take_if(|url| *url == STAND_IN);
        Ok(config)
    }
}
