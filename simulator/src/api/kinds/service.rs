//! Services, and the addresses and node ports that the server hands them.

use std::{collections::BTreeSet, net::Ipv4Addr};

use serde_json::{Value, json};

use super::{metadata, names::Rule};
use crate::{
    api::{
        error::{At, Problems},
        store::Store,
    },
    json::Json,
};

/// The first address of 10.96.0.0/12 that is not kept for static use.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 1, 1);

fn has_node_ports(spec: &Value) -> bool {
    matches!(spec["type"].text(), "NodePort" | "LoadBalancer")
}

fn ports_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    spec.get_mut("ports").into_iter().flat_map(Json::items_mut)
}

pub(super) fn defaults(service: &mut Value) {
    let spec = service.field("spec");
    spec.fill("type", "ClusterIP");
    spec.fill("sessionAffinity", "None");
    if spec["sessionAffinity"] == "None" {
        spec.unset("sessionAffinityConfig");
    } else {
        spec.field("sessionAffinityConfig").field("clientIP").fill("timeoutSeconds", 10800);
    }
    for port in ports_mut(spec) {
        if port["targetPort"].int() == 0 && port["targetPort"].text().is_empty() {
            port.set("targetPort", port["port"].clone());
        }
    }
    if has_node_ports(spec) {
        spec.fill("externalTrafficPolicy", "Cluster");
    }
    if spec["type"] != "ExternalName" {
        spec.fill("internalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        spec.fill("allocateLoadBalancerNodePorts", true);
    }
}

pub(super) fn allocate(service: &mut Value, old: Option<&Value>, store: &Store) {
    let spec = service.field("spec");
    let old = old.map_or(&Value::Null, |old| &old["spec"]);
    if spec["type"] == "ExternalName" {
        for field in ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
            spec.unset(field);
        }
        return;
    }
    let others: Vec<_> = store.list("services", "").map(|service| &service["spec"]).collect();
    spec.fill("clusterIP", old["clusterIP"].clone());
    if spec["clusterIP"].is_null() {
        let taken: BTreeSet<_> = others.iter().map(|spec| spec["clusterIP"].text()).collect();
        let mut addresses =
            (FIRST_ADDRESS.to_bits()..).map(|it| Ipv4Addr::from_bits(it).to_string());
        spec.set("clusterIP", addresses.find(|address| !taken.contains(address.as_str())));
    }
    spec.fill("clusterIPs", json!([spec["clusterIP"]]));
    spec.fill("ipFamilies", json!(["IPv4"]));
    spec.fill("ipFamilyPolicy", "SingleStack");

    let taken: BTreeSet<i64> = (others.into_iter().chain([&*spec]))
        .flat_map(|spec| {
            spec["ports"]
                .items()
                .iter()
                .map(|it| &it["nodePort"])
                .chain([&spec["healthCheckNodePort"]])
        })
        .map(Json::int)
        .collect();
    let mut free = (30086..=32767).filter(|port| !taken.contains(port));
    let (wanted, had) = (has_node_ports(spec), has_node_ports(old));
    for port in ports_mut(spec) {
        let before = old["ports"].items().iter().find(|it| it["name"] == port["name"]);
        if wanted && port["nodePort"].is_null() {
            port.set(
                "nodePort",
                before.and_then(|it| it["nodePort"].as_i64()).or_else(|| free.next()),
            );
        } else if had && !wanted {
            port.unset("nodePort");
        }
    }
    if had && !wanted {
        spec.unset("externalTrafficPolicy");
    }
    if spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local" {
        spec.fill(
            "healthCheckNodePort",
            old["healthCheckNodePort"].as_i64().or_else(|| free.next()),
        );
    } else if !old["healthCheckNodePort"].is_null() {
        spec.unset("healthCheckNodePort");
    }
}

pub(super) fn validate(service: &Value, old: Option<&Value>, out: &mut Problems) {
    let (spec, list) = (&service["spec"], At::Root.field("spec.ports"));
    out.one_of(
        "spec.type",
        &spec["type"],
        &["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"],
    );
    metadata::validate_labels(&spec["selector"], &At::Root.field("spec.selector"), out);
    let ports = spec["ports"].items();
    if ports.is_empty() && spec["clusterIP"] != "None" && spec["type"] != "ExternalName" {
        out.required(list);
    }
    for (index, port) in ports.iter().enumerate() {
        let at = list.index(index);
        if ports.len() > 1 || !port["name"].is_null() {
            Rule::Label.check(at.field("name"), &port["name"], out);
        }
        if !(1..=65535).contains(&port["port"].int()) {
            out.invalid(at.field("port"), &port["port"], "must be between 1 and 65535");
        }
        out.one_of(at.field("protocol"), &port["protocol"], &["SCTP", "TCP", "UDP"]);
        let clashes = |other: &Value| {
            other["name"] == port["name"]
                || (other["port"] == port["port"] && other["protocol"] == port["protocol"])
        };
        if ports[..index].iter().any(clashes) {
            out.duplicate(at, &port["port"]);
        }
        if !has_node_ports(spec) && !port["nodePort"].is_null() {
            out.forbidden(at.field("nodePort"), "may not be used when `type` is 'ClusterIP'");
        }
    }
    let before = old.map(|old| &old["spec"]["clusterIP"]).filter(|it| !it.is_null());
    if let Some(before) = before.filter(|_| spec["type"] != "ExternalName") {
        out.immutable("spec.clusterIP", before, &spec["clusterIP"]);
    }
}
