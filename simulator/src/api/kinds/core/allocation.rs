//! The addresses and node ports that the server hands to Services. The cluster has only IPv4.

use std::{collections::BTreeSet, net::Ipv4Addr, ops::RangeInclusive};

use serde_json::{Value, json};

use crate::{
    api::{
        formats::{address, network},
        resource::Preparation,
    },
    json::Json,
};

/// The first address of 10.96.0.0/12 that is not kept for static use.
const FIRST_ADDRESS: std::net::Ipv4Addr = std::net::Ipv4Addr::new(10, 96, 1, 1);
const NODE_PORTS: RangeInclusive<i64> = 30000..=32767;
const FIRST_NODE_PORT: i64 = 30086;

pub(super) fn has_node_ports(spec: &Value) -> bool {
    matches!(spec["type"].text(), "NodePort" | "LoadBalancer")
}

pub(super) fn is_external(spec: &Value) -> bool {
    has_node_ports(spec) || (spec["type"] == "ClusterIP" && spec["externalIPs"].is_array())
}

pub(super) fn needs_health_check(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local"
}

pub(super) fn ports_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    spec.get_mut("ports").into_iter().flat_map(Json::items_mut)
}

pub(super) fn allocate(service: &mut Value, with: &mut Preparation) {
    let uid = service["metadata"]["uid"].clone();
    let (spec, store) = (service.field("spec"), with.store);
    let old = with.old.map_or(&Value::Null, |old| &old["spec"]);
    if old.is_object() {
        keep_allocated(spec, old);
        drop_what_the_type_has_lost(spec, old);
    }
    if spec["clusterIP"].is_string()
        && (spec["clusterIPs"].is_null()
            || (old.is_object()
                && spec["clusterIPs"] == old["clusterIPs"]
                && spec["clusterIP"] != old["clusterIP"]))
    {
        spec.set("clusterIPs", json!([spec["clusterIP"]]));
    }
    let others: Vec<_> =
        store.list("services", "").filter(|it| uid != it.uid()).map(|it| &it["spec"]).collect();
    if spec["type"] != "ExternalName" {
        choose_families(spec, with);
        allocate_address(spec, old, &others, with);
    } else if matches!(spec["internalTrafficPolicy"].text(), "Cluster" | "Local") {
        spec.unset("internalTrafficPolicy");
    }
    allocate_ports(spec, &others, with);
    if spec["type"] != "LoadBalancer" {
        service.field("status").set("loadBalancer", json!({}));
    }
}

/// An update need not repeat what the server chose.
fn keep_allocated(spec: &mut Value, old: &Value) {
    if spec["type"] != "ExternalName" {
        ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]
            .iter()
            .for_each(|it| spec.fill(it, old[it].clone()));
    }
    if needs_health_check(spec) {
        spec.fill("healthCheckNodePort", old["healthCheckNodePort"].clone());
    }
    if has_node_ports(spec) && spec["allocateLoadBalancerNodePorts"] != false {
        let given: Vec<_> = spec["ports"].items().iter().map(|it| it["nodePort"].clone()).collect();
        for port in ports_mut(spec) {
            let before = old["ports"].items().iter().find(|it| it["name"] == port["name"]);
            port.fill(
                "nodePort",
                before.map(|it| it["nodePort"].clone()).filter(|it| !given.contains(it)),
            );
        }
    }
}

/// Nor need it remove what a change of type makes invalid, unless it changes that too.
fn drop_what_the_type_has_lost(spec: &mut Value, old: &Value) {
    type Has = fn(&Value) -> bool;
    const DEPENDENT: [(Has, &[&str]); 4] = [
        (
            |it| it["type"] != "ExternalName",
            &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"],
        ),
        (
            |it| it["type"] == "LoadBalancer",
            &["allocateLoadBalancerNodePorts", "loadBalancerClass"],
        ),
        (needs_health_check, &["healthCheckNodePort"]),
        (is_external, &["externalTrafficPolicy"]),
    ];
    for (has, fields) in DEPENDENT {
        if has(old) && !has(spec) {
            spec.make_map()
                .retain(|field, value| !fields.contains(&field.as_str()) || old[field] != *value);
        }
    }
    if has_node_ports(old)
        && !has_node_ports(spec)
        && node_ports(spec).all(|it| node_ports(old).any(|old| old == it))
    {
        ports_mut(spec).for_each(|port| drop(port.unset("nodePort")));
    }
}

fn choose_families(spec: &mut Value, with: &mut Preparation) {
    // Without an address or a selector, nothing depends on what the cluster has.
    let is_free = spec["clusterIP"] == "None" && spec["selector"].is_null();
    spec.fill("ipFamilyPolicy", if is_free { "RequireDualStack" } else { "SingleStack" });
    let is_v6 = spec["clusterIP"].text().contains(':');
    spec.fill("ipFamilies", json!([if is_v6 { "IPv6" } else { "IPv4" }]));
    let (policy, out) = (spec["ipFamilyPolicy"].clone(), &mut with.problems);
    if policy == "SingleStack"
        && ["ipFamilies", "clusterIPs"].iter().any(|it| spec[it].items().len() > 1)
    {
        out.invalid(
            "spec.ipFamilyPolicy",
            &policy,
            "must be dual-stack when there are several families or addresses",
        );
    }
    if is_free {
        if policy != "SingleStack" && spec["ipFamilies"].items().len() == 1 {
            let other = if spec["ipFamilies"][0] == "IPv4" { "IPv6" } else { "IPv4" };
            spec.field("ipFamilies").push(other);
        }
    } else if policy == "RequireDualStack" {
        out.invalid(
            "spec.ipFamilyPolicy",
            &policy,
            "this cluster is not configured for dual-stack services",
        );
    } else if is_v6 || spec["ipFamilies"].lists("IPv6") || spec["clusterIPs"].items().len() > 1 {
        out.invalid("spec.ipFamilies[0]", &json!("IPv6"), "not configured on this cluster");
    }
}

fn allocate_address(spec: &mut Value, old: &Value, others: &[&Value], with: &mut Preparation) {
    let taken: BTreeSet<_> = others.iter().map(|spec| spec["clusterIP"].text()).collect();
    if spec["clusterIP"].is_null() && spec["clusterIPs"].is_null() {
        let mut all = (FIRST_ADDRESS.to_bits()..).map(|it| Ipv4Addr::from_bits(it).to_string());
        spec.set("clusterIP", all.find(|address| !taken.contains(address.as_str())));
        return spec.set("clusterIPs", json!([spec["clusterIP"]]));
    }
    let Some(wanted) = address(spec["clusterIP"].text()).filter(|_| old["clusterIP"].is_null())
    else {
        return;
    };
    let ranges = with
        .store
        .list("servicecidrs.networking.k8s.io", "")
        .flat_map(|it| it["spec"]["cidrs"].items());
    let holds = |it: ipnet::IpNet| {
        it.contains(&wanted) && ![it.network(), it.broadcast()].contains(&wanted)
    };
    let why = match ranges.filter_map(|it| network(it.text())).any(holds) {
        false => "the provided IP is not in the valid range",
        true if taken.contains(wanted.to_string().as_str()) => "provided IP is already allocated",
        true => return,
    };
    with.problems.invalid(
        "spec.clusterIPs",
        &spec["clusterIP"],
        &format!("failed to allocate IP: {why}"),
    );
}

fn node_ports(spec: &Value) -> impl Iterator<Item = i64> {
    spec["ports"].items().iter().filter_map(|it| it["nodePort"].as_i64())
}

fn allocate_ports(spec: &mut Value, others: &[&Value], with: &mut Preparation) {
    if !has_node_ports(spec) {
        return;
    }
    let all = |spec| node_ports(spec).chain(spec["healthCheckNodePort"].as_i64());
    let taken: BTreeSet<i64> = others.iter().copied().flat_map(all).collect();
    let mut claim = |field: String, port: &Value, is_own: bool| {
        let why = match port.as_i64() {
            Some(port) if !NODE_PORTS.contains(&port) => {
                "provided port is not in the valid range. The range of valid ports is 30000-32767"
            }
            Some(port) if taken.contains(&port) || is_own => "provided port is already allocated",
            _ => return,
        };
        with.problems.invalid(field, port, why);
    };
    for (index, port) in spec["ports"].items().iter().enumerate() {
        claim(format!("spec.ports[{index}].nodePort"), &port["nodePort"], false);
    }
    let health = &spec["healthCheckNodePort"];
    claim("spec.healthCheckNodePort".into(), health, node_ports(spec).any(|it| *health == it));

    let own: BTreeSet<i64> = node_ports(spec).chain(health.as_i64()).collect();
    let mut free =
        (FIRST_NODE_PORT..=*NODE_PORTS.end()).filter(|it| !taken.contains(it) && !own.contains(it));
    let ports =
        spec["ports"].items().len() * usize::from(spec["allocateLoadBalancerNodePorts"] != false);
    for index in 0..ports {
        // One number serves a port in all of its protocols.
        let twins =
            spec["ports"].items().iter().filter(|it| it["port"] == spec["ports"][index]["port"]);
        let shared = twins.filter_map(|it| it["nodePort"].as_i64()).next();
        if let Some(port) = ports_mut(spec).nth(index).filter(|it| it["nodePort"].is_null()) {
            port.set("nodePort", shared.or_else(|| free.next()));
        }
    }
    if needs_health_check(spec) {
        spec.fill("healthCheckNodePort", free.next());
    }
}
