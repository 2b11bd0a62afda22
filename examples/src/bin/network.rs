//! The three network reconcilers in a binary of your own, with one more sub-reconciler after them.

use futures::FutureExt;
use reconvoy::{Env, Lease, Operator};
use reconvoy_reconcilers::{Reconcilers, cilium::HelmProgram};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let reconcilers = Reconcilers::new(HelmProgram::new("helm"));
    let (mut graph, parts) =
        reconcilers.probe_image("registry.example.com/reconvoy:0.1.0").graph_and_parts();
    let announce = |(), _, _| async {
        println!("the network is as specified");
        Ok(())
    };
    graph
        .add("announce", (), announce)
        .after(&parts.proxy_env)
        .after(&parts.cilium)
        .after(&parts.kube_proxy);
    Operator::new(Env::new(kube::Client::try_default().await?))
        .add(graph.build()?)
        .lease(Lease::new("kube-system", "reconvoy"))
        .run(tokio::signal::ctrl_c().map(drop))
        .await;
    Ok(())
}
