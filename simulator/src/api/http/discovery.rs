//! The paths that describe the server: version, health, and discovery in both of its forms.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap};

use bytes::Bytes;
use http::{HeaderValue, Method, Response, header, request::Parts};
use serde_json::{Value, json};

use super::{
    header_text,
    openapi::{self, Group},
    respond,
};
use crate::{
    api::{
        ApiServer,
        error::{ApiError, Result},
        resource::Resource,
        schema::BUILTIN,
    },
    json::Json,
};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const VERBS: [&str; 8] =
    ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

impl ApiServer {
    pub(super) fn describe(&self, head: &Parts, path: &[Cow<str>]) -> Result<Response<Bytes>> {
        if head.method != Method::GET {
            return Err(ApiError::method_not_allowed());
        }
        let groups = self.groups();
        let served = |group: &str, version: &str| {
            let found =
                groups.get(group).and_then(|it| it.iter().find(|(name, _)| *name == version));
            found.map(|(_, resources)| resources.as_slice()).ok_or_else(ApiError::no_such_path)
        };
        let path: Vec<&str> = path.iter().map(|segment| &**segment).collect();
        let document = match path[..] {
            ["healthz" | "livez" | "readyz"] => return Ok(Response::new("ok".into())),
            [root @ ("api" | "apis")] if header_text(head, header::ACCEPT).contains(AGGREGATED) => {
                let wanted = groups.iter().filter(|(name, _)| name.is_empty() == (root == "api"));
                return Ok(aggregated(wanted));
            }
            ["version"] => version(),
            ["api"] => {
                json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
            }
            ["apis"] => {
                let named = groups.iter().filter(|(name, _)| !name.is_empty());
                let groups: Vec<_> =
                    in_order(named).map(|(name, versions)| group(name, versions)).collect();
                json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})
            }
            ["apis", name] => group(name, groups.get(name).ok_or_else(ApiError::no_such_path)?),
            ["api", version] => resource_list(served("", version)?),
            ["apis", group, version] => resource_list(served(group, version)?),
            ["openapi", "v3"] => openapi::index(&groups),
            ["openapi", "v3", "api", version] => openapi::document(served("", version)?),
            ["openapi", "v3", "apis", group, version] => openapi::document(served(group, version)?),
            ["openapi", "v2"] => {
                return openapi::swagger::response(header_text(head, header::ACCEPT));
            }
            ["metrics" | "logs" | "debug", ..] => {
                return Err(ApiError::not_modelled(head.uri.path()));
            }
            _ => return Err(ApiError::no_such_path()),
        };
        Ok(respond(200, document.to_string().into()))
    }

    fn groups(&self) -> BTreeMap<&str, Group<'_>> {
        let mut groups = BTreeMap::<_, Group>::new();
        for resource in self.registry.served() {
            let versions = groups.entry(resource.group.as_str()).or_default();
            match versions.iter_mut().find(|(version, _)| *version == resource.version) {
                Some((_, resources)) => resources.push(resource),
                None => versions.push((&resource.version, vec![resource])),
            }
            versions.sort_by_key(|(version, _)| {
                Reverse(kube::core::Version::parse(version).priority())
            });
        }
        groups
    }
}

/// Built-in groups come first, so that no CRD takes over one of their short names.
fn in_order<'a>(
    groups: impl Iterator<Item = (&'a &'a str, &'a Group<'a>)>,
) -> impl Iterator<Item = (&'a &'a str, &'a Group<'a>)> {
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_key(|(name, _)| {
        BUILTIN.table["resources"]
            .items()
            .iter()
            .position(|it| it["group"] == **name)
            .unwrap_or(usize::MAX)
    });
    groups.into_iter()
}

fn version() -> Value {
    let version = BUILTIN.table["version"].text();
    json!({
        "major": "1", "minor": version.split('.').nth(1), "gitVersion": version,
        "gitCommit": "", "gitTreeState": "clean", "buildDate": "1970-01-01T00:00:00Z",
        "goVersion": "", "compiler": "reconvoy-sim", "platform": "simulated",
    })
}

fn group(name: &str, versions: &Group) -> Value {
    let versions: Vec<_> = (versions.iter())
        .map(
            |(version, _)| json!({"groupVersion": format!("{name}/{version}"), "version": version}),
        )
        .collect();
    json!({
        "kind": "APIGroup", "apiVersion": "v1", "name": name,
        "preferredVersion": versions.first(), "versions": versions,
    })
}

fn verbs(resource: &Resource) -> Vec<&str> {
    VERBS.into_iter().filter(|it| resource.takes(it)).collect()
}

/// The kind that a subresource carries, and its verbs.
fn subresource(resource: &Resource, name: &str) -> (Value, Value) {
    let own = (&*resource.group, &*resource.version, &*resource.kind);
    let ((group, version, kind), verbs) = match name {
        "scale" => (("autoscaling", "v1", "Scale"), json!(["get", "patch", "update"])),
        "eviction" => (("policy", "v1", "Eviction"), json!(["create"])),
        "binding" => (("", "v1", "Binding"), json!(["create"])),
        "token" => (("authentication.k8s.io", "v1", "TokenRequest"), json!(["create"])),
        "finalize" => (own, json!(["update"])),
        _ => (own, json!(["get", "patch", "update"])),
    };
    (json!({"group": group, "version": version, "kind": kind}), verbs)
}

fn with_aliases(mut entry: Value, resource: &Resource) -> Value {
    for field in ["shortNames", "categories"] {
        entry.set(field, resource.names[field].clone());
    }
    entry
}

fn resource_list(resources: &[&Resource]) -> Value {
    let mut entries = Vec::new();
    for resource in resources {
        let Resource { plural, namespaced, kind, .. } = resource;
        let entry = json!({
            "name": plural, "singularName": resource.names["singular"],
            "namespaced": namespaced, "kind": kind, "verbs": verbs(resource),
        });
        entries.push(with_aliases(entry, resource));
        for name in &resource.subresources {
            let (mut entry, verbs) = subresource(resource, name);
            entry.set("name", format!("{plural}/{name}"));
            entry.set("singularName", "");
            entry.set("namespaced", *namespaced);
            entry.set("verbs", verbs);
            entries.push(entry);
        }
    }
    let version = resources.first().map(|resource| &resource.api_version);
    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": entries})
}

fn aggregated<'a>(groups: impl Iterator<Item = (&'a &'a str, &'a Group<'a>)>) -> Response<Bytes> {
    let entry = |resource: &&Resource| {
        let subresources = resource.subresources.iter().map(|name| {
            let (kind, verbs) = subresource(resource, name);
            json!({"subresource": name, "responseKind": kind, "verbs": verbs})
        });
        let entry = json!({
            "resource": resource.plural,
            "singularResource": resource.names["singular"],
            "responseKind": subresource(resource, "").0,
            "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
            "verbs": verbs(resource),
            "subresources": subresources.collect::<Value>(),
        });
        with_aliases(entry, resource)
    };
    let items = in_order(groups).map(|(name, versions)| {
        let versions = versions.iter().map(|(version, resources)| {
            let resources: Value = resources.iter().map(entry).collect();
            json!({"version": version, "freshness": "Current", "resources": resources})
        });
        json!({"metadata": {"name": name}, "versions": versions.collect::<Value>()})
    });
    let list = json!({
        "kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2",
        "metadata": {}, "items": items.collect::<Value>(),
    });
    let mut response = respond(200, list.to_string().into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(AGGREGATED));
    response
}
