//! Ingresses, network policies and the ranges of Services.

use serde_json::{Value, json};

use super::{
    core::is_one_per_family,
    group::{Group, PLAIN, WITH_SPEC},
};
use crate::{
    api::{
        formats::{
            CANONICAL_CIDR, CANONICAL_IP, CIDR, DOMAIN_PATH, Format, HOST_NAME, IP, LABEL,
            LETTER_LABEL, PATH_SEGMENT, SUBDOMAIN, address, network,
        },
        resource::Strategy,
        validation::{Place, Rule::*},
    },
    json::Json,
};

const WILDCARD_HOST: Format = Format(
    |it| SUBDOMAIN.allows(it.strip_prefix("*.").unwrap_or(it)),
    "must be a lowercase DNS name, which may start with '*.'",
);

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.networking.v1",
    kinds: &[
        ("ingresses ingressclasses", WITH_SPEC),
        ("networkpolicies", Strategy { defaults: default_policy_types, ..WITH_SPEC }),
        ("ipaddresses", Strategy { name: CANONICAL_IP, ..PLAIN }),
    ],
    types: &[
        ("Ingress", &[Also(ingress)]),
        ("IngressSpec", &[Is("ingressClassName", SUBDOMAIN)]),
        ("IngressTLS", &[Is("hosts", WILDCARD_HOST), Is("secretName", SUBDOMAIN)]),
        (
            "IngressRule",
            &[
                Is("host", WILDCARD_HOST),
                Also(|it| {
                    it.at("host").must(
                        address(it["host"].text()).is_none(),
                        "must be a DNS name, not an IP address",
                    )
                }),
            ],
        ),
        ("HTTPIngressPath", &[Also(path)]),
        (
            "IngressBackend",
            &[
                ExactlyOne("service resource"),
                Is("resource.kind resource.name", PATH_SEGMENT),
                Is("resource.apiGroup", SUBDOMAIN),
            ],
        ),
        (
            "IngressServiceBackend",
            &[
                Is("name", LETTER_LABEL),
                ExactlyOne("port.name port.number"),
                Port("port.name port.number"),
            ],
        ),
        ("IngressStatus", &[Enter("loadBalancer")]),
        ("IngressLoadBalancerIngress", &[Is("ip", IP), Is("hostname", HOST_NAME), Opaque("ports")]),
        (
            "IngressClassSpec",
            &[
                Needs("controller"),
                Is("controller", DOMAIN_PATH),
                Longest("controller", 250),
                Fixed("controller"),
            ],
        ),
        (
            "IngressClassParametersReference",
            &[
                Is("apiGroup", SUBDOMAIN),
                Is("kind name", PATH_SEGMENT),
                Among("scope", &["Cluster", "Namespace"]),
                Iff("namespace", "scope", "Namespace"),
                Is("namespace", LABEL),
            ],
        ),
        ("NetworkPolicySpec", &[Longest("policyTypes", 2)]),
        ("NetworkPolicyPort", &[Port("port endPort"), Also(port_range)]),
        ("NetworkPolicyPeer", &[Also(peer)]),
        ("IPBlock", &[Is("cidr except", CIDR), Also(exceptions)]),
        ("IPAddressSpec", &[Fixed("parentRef")]),
        ("ParentReference", &[Is("group", SUBDOMAIN), Is("resource name namespace", PATH_SEGMENT)]),
        ("ServiceCIDRSpec", &[Needs("cidrs"), Is("cidrs", CANONICAL_CIDR), Also(service_ranges)]),
    ],
};

fn ingress(it: &Place) {
    let (spec, annotations) = (it.at("spec"), it.at("metadata.annotations"));
    spec.must(
        spec["rules"].is_array() || spec["defaultBackend"].is_object(),
        "either `defaultBackend` or `rules` must be specified",
    );
    let class = annotations.key("kubernetes.io/ingress.class");
    match spec.get("ingressClassName") {
        _ if it.is_update || class.is_null() => {}
        Some(name) => {
            class.must(*class == *name, "must match `ingressClassName` when both are specified")
        }
        None => class.warn("is deprecated, please use 'spec.ingressClassName' instead"),
    }
}

fn path(it: &Place) {
    let (path, is_free) = (it.at("path"), it["pathType"] == "ImplementationSpecific");
    let text = path.text().to_lowercase();
    path.must(text.starts_with('/') || (is_free && text.is_empty()), "must be an absolute path");
    let is_odd = ["//", "/./", "/../", "%2f"].iter().any(|it| text.contains(it))
        || ["/..", "/."].iter().any(|it| text.ends_with(it));
    path.must(is_free || !is_odd, "must not contain '//', '.', '..' or an escaped '/'");
}

fn default_policy_types(policy: &mut Value) {
    let spec = policy.field("spec");
    spec.fill(
        "policyTypes",
        if spec["egress"].is_array() { json!(["Ingress", "Egress"]) } else { json!(["Ingress"]) },
    );
}

fn port_range(it: &Place) {
    let (first, last) = (it["port"].as_i64(), it.at("endPort"));
    last.must(
        last.is_null() || first.is_some_and(|it| it <= last.int()),
        "needs a numeric `port` that is no greater",
    );
}

fn peer(it: &Place) {
    match it.entries().count() {
        0 => it.missing(),
        2.. if it["ipBlock"].is_object() => {
            it.forbidden("may not specify both ipBlock and another peer")
        }
        _ => {}
    }
}

fn exceptions(block: &Place) {
    let Some(whole) = network(block["cidr"].text()) else { return };
    for it in block.at("except").each() {
        let is_inside =
            |part: ipnet::IpNet| whole.contains(&part) && part.prefix_len() > whole.prefix_len();
        it.must(network(it.text()).is_none_or(is_inside), "must be a strict subset of `cidr`");
    }
}

fn service_ranges(spec: &Place) {
    let ranges = spec.at("cidrs");
    ranges.must(is_one_per_family(&ranges), "may specify no more than one CIDR for each IP family");
    ranges.must(ranges.items().starts_with(ranges.old.items()), "field is immutable");
}
