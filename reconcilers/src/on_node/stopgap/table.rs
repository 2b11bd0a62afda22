//! The stopgap as a table of nftables, which no mode of kube-proxy touches.

use std::{collections::BTreeSet, net::IpAddr};

use super::routes::{Port, Routes};

pub(super) const NAME: &str = "reconvoy-stopgap";
/// It ends by itself, should nothing lift it.
const LIFETIME: &str = "15m";

pub(super) struct Family {
    name: &'static str,
    address_type: &'static str,
    has: fn(&IpAddr) -> bool,
}

pub(super) const FAMILIES: [Family; 2] = [
    Family { name: "ip", address_type: "ipv4_addr", has: IpAddr::is_ipv4 },
    Family { name: "ip6", address_type: "ipv6_addr", has: IpAddr::is_ipv6 },
];

/// The input for `nft` that replaces the table, if the family has routes. Its hooks come after
/// kube-proxy's, and the first translation wins. Like kube-proxy, it masquerades what comes from
/// the host, and what goes back to the pod that sent it.
pub(super) fn script(family: &Family, routes: &Routes) -> Option<String> {
    let Family { name: ip, address_type, has } = family;
    let routes: Vec<_> = routes.iter().filter(|(port, _)| has(&port.address.ip())).collect();
    routes.first()?;
    let mut script = format!(
        "add table {ip} {NAME}
        delete table {ip} {NAME}
        table {ip} {NAME} {{
            map ports {{ type {address_type} . inet_proto . inet_service : verdict; timeout {LIFETIME}; }}
            set cluster-ips {{ type {address_type}; timeout {LIFETIME}; }}
            set hairpins {{ type {address_type} . {address_type}; timeout {LIFETIME}; }}
            chain services {{ {ip} daddr . meta l4proto . th dport vmap @ports; }}
            chain prerouting {{ type nat hook prerouting priority -90; jump services; }}
            chain output {{ type nat hook output priority -90; jump services; }}
            chain postrouting {{
                type nat hook postrouting priority 110
                ct original {ip} daddr != @cluster-ips return
                ct status dnat fib saddr type local masquerade
                ct status dnat {ip} saddr . {ip} daddr @hairpins masquerade
            }}
        }}
"
    );
    let mut add = |what: &str, rest: String| script += &format!("add {what} {ip} {NAME} {rest}\n");
    let (mut cluster_ips, mut backends) = (BTreeSet::new(), BTreeSet::new());
    for (number, (Port { protocol, address }, endpoints)) in routes.into_iter().enumerate() {
        add("chain", format!("port-{number}"));
        for (left, endpoint) in (1..=endpoints.len()).rev().zip(endpoints) {
            let share = format!("meta l4proto {protocol} numgen random mod {left} 0");
            add("rule", format!("port-{number} {share} dnat to {endpoint}"));
            backends.insert(endpoint.ip());
        }
        let key = format!("{} . {protocol} . {}", address.ip(), address.port());
        add("element", format!("ports {{ {key} : goto port-{number} }}"));
        cluster_ips.insert(address.ip());
    }
    cluster_ips.iter().for_each(|it| add("element", format!("cluster-ips {{ {it} }}")));
    backends.iter().for_each(|it| add("element", format!("hairpins {{ {it} . {it} }}")));
    Some(script)
}

/// IPVS comes after every hook, and makes the addresses that it serves local ones.
pub(super) fn giving_way(family: &str) -> String {
    format!("insert rule {family} {NAME} services fib daddr type local return")
}
