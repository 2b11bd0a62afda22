//! Naming what is inside the cluster, and that no `NO_PROXY` can cover.

use std::sync::Arc;

use reconvoy::{Context, Result, Watched};

use super::{
    model::local,
    observe::locality::{self, Addresses, Home, if_allowed},
    spec::ProxySettings,
};

const MOST_LISTED: usize = 20;

inputs! {
    pub(crate) struct Leaks() {
        services: Watched<Home> = Watched::on_demand(locality::services()),
        nodes: Watched<Addresses> = Watched::on_demand(locality::nodes()),
    }
}

impl Leaks {
    pub(crate) async fn report(self, settings: Arc<ProxySettings>, context: Context) -> Result<()> {
        let mut leaks = Vec::new();
        if let Some(omitted) = settings.local_names_but.as_ref().filter(|_| settings.has_proxy()) {
            let services = self.services.read().await;
            let all = if_allowed(services.clone())?.map(|it| it.list()).unwrap_or_default();
            let is_proxied = |host: &str| {
                ["http", "https"].iter().any(|it| {
                    settings.route(&format!("{it}://{host}")).is_ok_and(|it| it.proxy.is_some())
                })
            };
            let told = all
                .iter()
                .filter_map(|it| local::leak(it.key().namespace()?, it.key().name(), is_proxied));
            leaks.extend(told.take(MOST_LISTED));
            if !locality::locality("default", services, self.nodes.read().await)?.names(omitted).1 {
                leaks.insert(0, "some namespaces and nodes, for which NO_PROXY has no room; put the nodes' range in spec.proxy.noProxy, and call Services as NAME.NAMESPACE.svc".into());
            }
        }
        context.report("proxiedInside", (!leaks.is_empty()).then_some(leaks))
    }
}
