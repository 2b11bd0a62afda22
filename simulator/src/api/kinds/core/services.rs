//! Services and Endpoints.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    PACKAGE,
    allocation::{allocate, has_node_ports, is_external, needs_health_check, ports_mut},
    is_one_per_family,
};
use crate::{
    api::{
        formats::{
            CIDR, Format, HOST_NAME, IP, LABEL, LETTER_LABEL, QUALIFIED, ROUTABLE_IP, SUBDOMAIN,
        },
        kinds::group::{Group, PLAIN},
        resource::Strategy,
        validation::{Place, Rule::*},
    },
    json::{Json, edit_each},
};

const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const PADDED_CIDR: Format = Format(|it| CIDR.allows(it.trim()), CIDR.1);

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[
        (
            "services",
            Strategy {
                name: LETTER_LABEL,
                created_by_update: true,
                returns_deleted: true,
                selectable: &["spec.clusterIP", "spec.type"],
                defaults,
                prepare: allocate,
                ..PLAIN
            },
        ),
        ("endpoints", Strategy { created_by_update: true, ..PLAIN }),
    ],
    types: &[
        ("Service", &[Also(source_ranges)]),
        (
            "ServiceSpec",
            &[
                Labels("selector"),
                Unique("ports", &["name"]),
                Unique("ports", &["port", "protocol"]),
                Is("externalIPs", ROUTABLE_IP),
                OnlyIf(
                    "allocateLoadBalancerNodePorts loadBalancerClass loadBalancerSourceRanges",
                    "type",
                    "LoadBalancer",
                ),
                Is("loadBalancerClass", QUALIFIED),
                Is("loadBalancerSourceRanges", PADDED_CIDR),
                Between("sessionAffinityConfig.clientIP.timeoutSeconds", 1, 86400),
                Among("trafficDistribution", &["PreferClose", "PreferSameZone", "PreferSameNode"]),
                Unique("ipFamilies", &[]),
                Among("ipFamilies", &["IPv4", "IPv6"]),
                Also(addresses),
                Also(ports),
                Also(exposure),
            ],
        ),
        (
            "ServicePort",
            &[Is("name", LABEL), Port("port targetPort"), Is("appProtocol", QUALIFIED)],
        ),
        (
            "ServiceStatus",
            &[
                Enter("loadBalancer"),
                Also(|it| {
                    if it.object["spec"]["type"] != "LoadBalancer" {
                        it.at("loadBalancer.ingress")
                            .ban("may only be used when `spec.type` is 'LoadBalancer'")
                    }
                }),
            ],
        ),
        (
            "LoadBalancerIngress",
            &[
                Is("ip", IP),
                Is("hostname", HOST_NAME),
                Among("ipMode", &["VIP", "Proxy"]),
                Opaque("ports"),
                Also(|it| {
                    if it["ip"].is_null() {
                        it.at("ipMode").ban("may not be specified when `ip` is not set")
                    }
                }),
            ],
        ),
        ("EndpointSubset", &[Also(subset)]),
        (
            "EndpointAddress",
            &[Is("ip", ROUTABLE_IP), Is("hostname", LABEL), Is("nodeName", SUBDOMAIN)],
        ),
        ("EndpointPort", &[Is("name", LABEL), Port("port"), Is("appProtocol", QUALIFIED)]),
    ],
};

fn defaults(service: &mut Value) {
    let spec = service.field("spec");
    spec.fill("type", "ClusterIP");
    spec.fill("sessionAffinity", "None");
    if spec["sessionAffinity"] == "None" {
        spec.unset("sessionAffinityConfig");
    } else if spec["sessionAffinity"] == "ClientIP" {
        spec.within("sessionAffinityConfig.clientIP").fill("timeoutSeconds", 10800);
    }
    for port in ports_mut(spec) {
        if port["targetPort"].int() == 0 && port["targetPort"].text().is_empty() {
            port.set("targetPort", port["port"].clone());
        }
    }
    if is_external(spec) {
        spec.fill("externalTrafficPolicy", "Cluster");
    }
    if spec["type"] != "ExternalName" {
        spec.fill("internalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        spec.fill("allocateLoadBalancerNodePorts", true);
        edit_each(service, "status.loadBalancer.ingress", &mut |it| {
            it.fill("ipMode", it["ip"].is_string().then_some("VIP"));
        });
    }
}

fn addresses(spec: &Place) {
    let addresses = spec.at("clusterIPs");
    if spec["type"] == "ExternalName" {
        for field in ["clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
            spec.at(field).ban("may not be set for ExternalName services");
        }
        let name = spec.at("externalName");
        name.need();
        return name.must(
            SUBDOMAIN.allows(name.text().strip_suffix('.').unwrap_or(name.text())),
            SUBDOMAIN.1,
        );
    }
    if spec["externalName"].is_string() {
        spec.at("externalName").warn("is ignored when spec.type is not \"ExternalName\"");
    }
    addresses.must(addresses[0] == spec["clusterIP"], "must start with `clusterIP`");
    if addresses[0] == "None" {
        addresses.must(addresses.items().len() == 1, "'None' must be the first and only value");
        addresses.each().for_each(|it| {
            it.must(!has_node_ports(spec), "may not be 'None' for this type of service")
        });
    } else {
        addresses.is(IP);
        addresses.must(
            is_one_per_family(&addresses),
            "may specify no more than one IP for each IP family",
        );
    }
    for first in addresses.each().take(1).filter(|it| it.old.is_string()) {
        first.must(!first.has_changed(), "may not change once set");
    }
}

fn ports(spec: &Place) {
    let list = spec.at("ports");
    if spec["clusterIP"] != "None" && spec["type"] != "ExternalName" {
        list.need();
    }
    names_if_several(&list);
    let mut seen = BTreeSet::new();
    for port in list.each().filter(|it| it["nodePort"].is_number()) {
        port.at("nodePort")
            .holding(&json!([port["nodePort"], port["protocol"]]))
            .differs_from(&mut seen);
        if spec["type"] == "ClusterIP" {
            port.at("nodePort").forbidden("may not be used when `type` is 'ClusterIP'");
        }
    }
}

fn names_if_several(ports: &Place) {
    ports.each().filter(|_| ports.items().len() > 1).for_each(|it| it.at("name").need());
}

fn exposure(spec: &Place) {
    if !is_external(spec) {
        spec.at("externalTrafficPolicy").ban("may only be set for externally-accessible services");
    }
    let port = spec.at("healthCheckNodePort");
    if !needs_health_check(spec) {
        port.ban(
            "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'",
        );
    } else if needs_health_check(spec.old) {
        port.fixed();
    }
    if spec["type"] == "LoadBalancer" && spec.old["type"] == "LoadBalancer" {
        spec.at("loadBalancerClass").fixed();
    }
}

fn source_ranges(service: &Place) {
    let annotations = service.at("metadata.annotations");
    let ranges = annotations.key(SOURCE_RANGES);
    if service["spec"]["type"] != "LoadBalancer" {
        ranges.ban("may only be used when `type` is 'LoadBalancer'");
    } else if !ranges.text().trim().is_empty() {
        ranges.must(ranges.text().split(',').all(|it| PADDED_CIDR.allows(it)), CIDR.1);
    }
}

fn subset(it: &Place) {
    if it["addresses"].is_null() && it["notReadyAddresses"].is_null() {
        it.missing();
    }
    names_if_several(&it.at("ports"));
}
