//! `reconvoy route`.

use std::path::PathBuf;

use reconvoy::ErrorKind;
use reconvoy_reconcilers::{admin, proxy_env};

use crate::{
    Failure,
    cluster::{Cluster, answered},
    input, print,
};

#[derive(clap::Args)]
pub(crate) struct Route {
    /// A URL, or a host for https
    url: String,
    /// Answer offline, for the ClusterNetwork in this file
    #[arg(short, long, conflicts_with_all = ["workload", "namespace", "container", "kubeconfig", "context"])]
    file: Option<PathBuf>,
    /// Answer for the variables that this workload really has, as in deployment/web
    #[arg(long, value_name = "KIND/NAME")]
    workload: Option<String>,
    /// The namespace of the workload, or else of a pod that starts now [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The workload's container, if it has several
    #[arg(short, long, requires = "workload")]
    container: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: Cluster,
}

impl Route {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        let route = match (&self.file, &self.workload) {
            (Some(file), _) => {
                let settings = admin::proxy_settings(&input::network(file)?.0, None).await;
                settings.map_err(|error| input::refused(file, [error]))?.route(&self.url)
            }
            (None, Some(workload)) => {
                let client = self.cluster.client().await?;
                let namespace = self.namespace.as_deref().unwrap_or(client.default_namespace());
                let variables = admin::container_variables(
                    &client,
                    namespace,
                    workload,
                    self.container.as_deref(),
                );
                let variables = answered(variables).await?.map_err(|error| match error.kind() {
                    ErrorKind::NotFound | ErrorKind::Other => Failure::Input(error.to_string()),
                    _ => error.into(),
                })?;
                // Whoever may read only their own namespace does without the note.
                let inside = admin::Inside::read(&client, namespace).await.ok();
                proxy_env::Route::of(&self.url, &variables)
                    .map(|route| inside.iter().fold(route, |route, it| it.explain(route)))
            }
            (None, None) => {
                let client = self.cluster.client().await?;
                let settings = admin::proxy_settings(
                    &answered(admin::network(&client)).await??,
                    Some(&client),
                )
                .await?;
                let namespace = self.namespace.as_deref().unwrap_or(client.default_namespace());
                let inside = admin::Inside::read(&client, namespace).await;
                inside
                    .map_or_else(|_| settings.route(&self.url), |it| it.route(&settings, &self.url))
            }
        };
        let route = route.map_err(|error| Failure::Input(error.to_string()))?;
        print(&format!(
            "{}\n",
            if self.json { serde_json::json!(route).to_string() } else { route.to_string() }
        ))
    }
}
