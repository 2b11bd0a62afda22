//! The three network reconcilers in a binary of your own, with one more sub-reconciler after them.

use futures::FutureExt;
use reconvoy::{Env, Lease, Operator, Outcome, from_fn};
use reconvoy_reconcilers::{Reconcilers, cilium::HelmProgram};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let announce = from_fn("announce", |_, _| async {
        println!("the network is as specified");
        Ok(Outcome::ready())
    });
    let graph = Reconcilers::new(HelmProgram::new("helm"))
        .probe_image("registry.example.com/reconvoy:0.1.0")
        .graph()
        .add(announce)
        .after("proxy-env")
        .after("cilium")
        .after("kube-proxy")
        .build()?;
    Operator::new(Env::new(kube::Client::try_default().await?))
        .add(graph)
        .lease(Lease::new("kube-system", "reconvoy"))
        .run(tokio::signal::ctrl_c().map(drop))
        .await;
    Ok(())
}
