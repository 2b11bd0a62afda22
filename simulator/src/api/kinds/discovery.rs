//! EndpointSlices.

use super::group::{Group, PLAIN};
use crate::{
    api::{
        formats::{DOMAIN, LABEL, LABEL_VALUE, QUALIFIED, ROUTABLE_IP, SUBDOMAIN, address},
        resource::{Generation, Strategy},
        validation::{Place, Rule::*},
    },
    json::{Json, edit_each},
};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.discovery.v1",
    kinds: &[(
        "endpointslices",
        Strategy {
            generation: Generation::Of(&["endpoints", "ports", "metadata.labels"]),
            gated: &["endpoints.deprecatedTopology"],
            defaults: |it| edit_each(it, "ports", &mut |port| port.fill("name", "")),
            ..PLAIN
        },
    )],
    types: &[
        (
            "EndpointSlice",
            &[
                Lax("endpoints"),
                Fixed("addressType"),
                Longest("endpoints", 1000),
                Longest("ports", 20000),
                Unique("ports", &["name"]),
                Also(addresses),
            ],
        ),
        (
            "Endpoint",
            &[Longest("addresses", 100), Is("nodeName", SUBDOMAIN), Is("hostname", LABEL)],
        ),
        (
            "EndpointHints",
            &[Longest("forZones forNodes", 8), Unique("forZones forNodes", &["name"])],
        ),
        ("ForZone", &[Lax("name"), Is("name", LABEL_VALUE)]),
        ("ForNode", &[Is("name", SUBDOMAIN)]),
        (
            "EndpointPort",
            &[
                Is("appProtocol", QUALIFIED),
                Also(|it| {
                    it.at("name").must(it["name"] == "" || LABEL.allows(it["name"].text()), LABEL.1)
                }),
            ],
        ),
    ],
};

fn addresses(slice: &Place) {
    let kind = slice["addressType"].text();
    if kind == "FQDN" {
        slice.at("addressType").warn("FQDN endpoints are deprecated");
    }
    for endpoint in slice.at("endpoints").each() {
        for it in endpoint.at("addresses").each() {
            if kind == "FQDN" {
                let name = it.text().strip_suffix('.').unwrap_or(it.text());
                it.must(DOMAIN.allows(name) && name.split('.').all(|it| it.len() <= 63), DOMAIN.1);
            } else {
                it.is(ROUTABLE_IP);
                it.must(
                    address(it.text()).is_none_or(|it| it.is_ipv4() == (kind == "IPv4")),
                    "must be of the slice's addressType",
                );
            }
        }
    }
}
