//! Whether a host is one of the cluster's Services or nodes.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Node, Service};
use kube::{Client, ResourceExt};
use reconvoy::Result;

use crate::{
    proxy_env::{
        InvalidProxy, ProxySettings, Route,
        local::{self, Locality},
    },
    support::pages,
};

/// The cluster's Services and nodes, as a pod in one namespace calls them.
pub struct Inside {
    /// The namespace and name of each.
    services: Vec<(String, String)>,
    locality: Locality,
}

impl Inside {
    /// Reads them.
    ///
    /// # Errors
    /// If they cannot be listed.
    pub async fn read(client: &Client, namespace: &str) -> Result<Self> {
        let services =
            pages::all(client, "", |it: Service| Some((it.namespace()?, it.name_any()))).await?;
        let addresses = pages::all(client, "", |it: Node| it.status?.addresses).await?;
        let mut nodes: Vec<IpAddr> =
            addresses.iter().flatten().filter_map(|it| it.address.parse().ok()).collect();
        nodes.sort();
        let mut namespaces: Vec<_> = services.iter().map(|it| it.0.clone()).collect();
        namespaces.dedup();
        let own = services.iter().filter(|it| it.0 == namespace).map(|it| it.1.clone()).collect();
        let locality = Locality {
            namespace: namespace.into(),
            services: own,
            namespaces,
            nodes,
            api_host: None,
        };
        Ok(Self { services, locality })
    }

    /// The route of a URL from a pod that starts now.
    ///
    /// # Errors
    /// If the text is not a URL.
    pub fn route(&self, settings: &ProxySettings, url: &str) -> Result<Route, InvalidProxy> {
        Ok(self.explain(settings.route_among(url, &self.locality)?))
    }

    /// Adds a note if the route leads through the proxy to something inside.
    pub fn explain(&self, route: Route) -> Route {
        Route { note: route.proxy.as_ref().and_then(|_| self.what_is(&route.host)), ..route }
    }

    fn what_is(&self, host: &str) -> Option<String> {
        let late =
            "A pod knows only those that were there when it started, and that are not omitted";
        if host.parse().is_ok_and(|it| self.locality.nodes.contains(&it)) {
            return Some(format!(
                "This is a node's address. {late}; put the nodes' range in spec.proxy.noProxy"
            ));
        }
        let is_called = |name: &str| {
            host.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let own = &self.locality.namespace;
        let (namespace, name, can_be_covered) =
            self.services.iter().find_map(|(namespace, name)| {
                let qualified = is_called(&format!("{name}.{namespace}"))
                    .then(|| namespace == own || !local::is_top_level(namespace));
                let is_short = namespace == own
                    && is_called(name)
                    && (host == name || !local::is_top_level(name));
                Some((
                    namespace,
                    name,
                    qualified.or(is_short.then(|| local::can_stand_alone(name)))?,
                ))
            })?;
        let why = if can_be_covered {
            late
        } else {
            "An entry for this name would cover hosts of the internet"
        };
        Some(format!(
            "This is the Service {namespace}/{name}. {why}; call it {name}.{namespace}.svc"
        ))
    }
}
