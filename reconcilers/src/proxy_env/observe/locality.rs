//! The cluster's Services and nodes, from which the local names follow.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Node, Service};
use reconvoy::{ErrorKind, Index, Reader, Result, Source};
use serde::Deserialize;

use super::shape::Metadata;
use crate::proxy_env::model::local::Locality;

shapes! {
    struct Named { metadata: Metadata }
    struct Addressed { status: NodeStatus }
    struct NodeStatus { addresses: Vec<NodeAddress> }
    struct NodeAddress { address: String }
}

/// A Service's namespace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "Named")]
pub(crate) struct Home(String);

#[derive(PartialEq, Deserialize)]
#[serde(from = "Addressed")]
pub(crate) struct Addresses(Box<[IpAddr]>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Has(IpAddr);

impl From<Named> for Home {
    fn from(service: Named) -> Self {
        Self(service.metadata.namespace.unwrap_or_default())
    }
}

impl From<Addressed> for Addresses {
    fn from(node: Addressed) -> Self {
        Self(node.status.addresses.iter().filter_map(|it| it.address.parse().ok()).collect())
    }
}

impl Index<Home> for Home {
    fn terms(home: &Home) -> Vec<Self> {
        vec![home.clone()]
    }
}

impl Index<Addresses> for Has {
    fn terms(addresses: &Addresses) -> Vec<Self> {
        addresses.0.iter().copied().map(Self).collect()
    }
}

pub(crate) fn services() -> Source<Home> {
    Source::<Service>::all().decoded_as()
}

pub(crate) fn nodes() -> Source<Addresses> {
    Source::<Node>::all().decoded_as()
}

/// An embedder's roles may not let it read them, and it then does without.
pub(crate) fn if_allowed<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::Forbidden => Ok(None),
        read => read.map(Some),
    }
}

pub(crate) fn locality(
    namespace: &str,
    services: Result<Reader<Home>>,
    nodes: Result<Reader<Addresses>>,
) -> Result<Locality> {
    let (services, nodes) = (if_allowed(services)?, if_allowed(nodes)?);
    let own = services.iter().flat_map(|it| it.find(&Home(namespace.into())));
    Ok(Locality {
        namespace: namespace.into(),
        services: own.map(|it| it.key().name().into()).collect(),
        namespaces: services.iter().flat_map(Reader::terms).map(|Home(it)| it).collect(),
        nodes: nodes.iter().flat_map(Reader::terms).map(|Has(it)| it).collect(),
        api_host: None,
    })
}
