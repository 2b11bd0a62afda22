//! Choosing the cluster that a command talks to.

use std::path::PathBuf;

use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use reconvoy_reconcilers::cilium::HelmProgram;

use crate::Failure;

#[derive(clap::Args)]
pub(crate) struct Cluster {
    /// The kubeconfig file [default: KUBECONFIG, then ~/.kube/config, then the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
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
        let config = self.cluster.config().await?;
        let helm = HelmProgram::new(&self.helm)
            .bypass_proxy_for(config.cluster_url.host().unwrap_or_default());
        let helm = self.cluster.kubeconfig.iter().fold(helm, |helm, file| helm.kubeconfig(file));
        let helm = self.cluster.context.iter().fold(helm, |helm, name| helm.context(name));
        Ok((config.try_into().map_err(unusable)?, helm))
    }
}

fn unusable(error: impl std::fmt::Display) -> Failure {
    Failure::Input(format!("no cluster to connect to: {error}"))
}

impl Cluster {
    pub(crate) async fn client(&self) -> Result<kube::Client, Failure> {
        self.config().await?.try_into().map_err(unusable)
    }

    async fn config(&self) -> Result<Config, Failure> {
        // A kubeconfig that was named and cannot be used must not lead to some other cluster.
        let file = match &self.kubeconfig {
            Some(file) => Kubeconfig::read_from(file).map(Some),
            None if self.context.is_some() => Kubeconfig::read().map(Some),
            None => Kubeconfig::from_env().map(|named| named.or_else(|| Kubeconfig::read().ok())),
        };
        let Some(mut file) = file.map_err(unusable)? else {
            return Config::incluster()
                .map_err(|_| unusable("there is no kubeconfig; name one with --kubeconfig"));
        };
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
