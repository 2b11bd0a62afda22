//! `reconvoy sim serve`.

use std::{path::PathBuf, pin::pin};

use futures::future::{Either, select};
use reconvoy_sim::{Cluster, User};

use crate::{Failure, input, print, termination};

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long)]
    port: u16,
    /// Write a kubeconfig for it to this file
    #[arg(long, value_name = "FILE")]
    kubeconfig_out: Option<PathBuf>,
    /// Manifests to apply first, such as CRDs and roles; may be repeated
    #[arg(long, value_name = "FILE")]
    load: Vec<PathBuf>,
    /// Give every client only this account's rights, and print at the end which it used
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service_account: Option<User>,
    /// Also run the built-in controllers, a scheduler, and a kubelet for every Node
    #[arg(long)]
    controllers: bool,
    /// How many Nodes to start with, given --controllers
    #[arg(long, default_value_t = 3, requires = "controllers")]
    nodes: u16,
}

impl Serve {
    pub(crate) async fn run(self) -> Result<(), Failure> {
        let stop = termination()?;
        let cluster = match self.controllers {
            true => Cluster::builder().controllers().nodes(self.nodes.into()).start(),
            false => Cluster::new(),
        };
        for file in &self.load {
            let refused = |error| Failure::Input(format!("{}: {error}", file.display()));
            cluster.load(&input::text(file)?).map_err(refused)?;
        }
        let cluster = self.service_account.into_iter().fold(cluster, |it, user| it.as_user(user));
        let server = cluster.listen(self.port).await;
        let server = server.map_err(|error| {
            Failure::Runtime(format!("port {}: {error}; choose another with --port", self.port))
        })?;
        if let Some(file) = &self.kubeconfig_out {
            std::fs::write(file, server.kubeconfig())
                .map_err(|error| Failure::Input(format!("{}: {error}", file.display())))?;
        }
        print(&format!("{}\n", server.url()))?;
        match select(pin!(stop), pin!(server.run())).await {
            Either::Left(_) => {
                print(&cluster.rights().to_string())?;
                Ok(())
            }
            Either::Right((Err(error), _)) => Err(Failure::runtime(error)),
        }
    }
}
