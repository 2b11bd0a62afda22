//! Where kube-proxy's rules send each ClusterIP, in any mode.
//!
//! They are read from the kernel, so traffic policies and topology have been applied already.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::SocketAddr,
};

use serde_json::Value;
use strum::{Display, EnumString};

use crate::on_node::{ipvs, rules, tools::Tools};

/// Only ports that have an endpoint.
pub(super) type Routes = BTreeMap<Port, BTreeSet<SocketAddr>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Port {
    pub(super) protocol: Protocol,
    pub(super) address: SocketAddr,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub(super) enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

/// Of two modes' rules for one port, those count that a packet would meet first.
pub(super) async fn read(tools: &Tools) -> io::Result<Routes> {
    let mut routes = match ipvs::Traces::read(tools).await? {
        Some(traces) => of_ipvs(ipvs::services(), &traces),
        None => Routes::new(),
    };
    for backend in rules::backends(tools)? {
        routes.extend(of_iptables(&rules::saved(tools, backend).await?));
    }
    for family in rules::families_with(tools, rules::TABLE).await? {
        let list = ["--json", "list", "table", family, rules::TABLE];
        routes.extend(of_nftables(&serde_json::from_str(&tools.run("nft", &list, "").await?)?));
    }
    Ok(routes)
}

fn of_ipvs(services: Vec<ipvs::Service>, traces: &ipvs::Traces) -> Routes {
    let route = |it: ipvs::Service| {
        let port = Port { protocol: it.protocol.parse().ok()?, address: it.address? };
        (!it.endpoints.is_empty()).then_some((port, it.endpoints))
    };
    services.into_iter().filter(|it| traces.is_cluster_ip(it)).filter_map(route).collect()
}

/// In both other modes, a port's chain translates, or leads to chains that do.
#[derive(Default)]
struct Chains<'a> {
    ports: Vec<(Port, &'a str)>,
    jumps: BTreeMap<&'a str, Vec<&'a str>>,
    translations: BTreeMap<&'a str, Vec<SocketAddr>>,
}

impl Chains<'_> {
    /// The chains of ClusterIPs have these prefixes. Other addresses may have a firewall.
    fn routes(&self, prefixes: [&str; 2]) -> Routes {
        let route = |(port, chain): &(Port, &str)| {
            let chains = self.jumps.get(chain).into_iter().flatten().chain([chain]);
            let found = chains.filter_map(|it| self.translations.get(it)).flatten().copied();
            Some((*port, found.collect::<BTreeSet<_>>())).filter(|it| !it.1.is_empty())
        };
        let ports = self.ports.iter().filter(|it| prefixes.iter().any(|of| it.1.starts_with(of)));
        ports.filter_map(route).collect()
    }
}

fn of_iptables(saved: &str) -> Routes {
    let mut chains = Chains::default();
    for rule in saved.lines() {
        let after = |flag: &str| rule.split(' ').skip_while(|it| *it != flag).nth(1);
        let (Some(chain), Some(target)) = (after("-A"), after("-j")) else { continue };
        let port = || {
            let ip = after("-d")?.split('/').next()?.parse().ok()?;
            let address = SocketAddr::new(ip, after("--dport")?.parse().ok()?);
            Some((Port { protocol: after("-p")?.parse().ok()?, address }, target))
        };
        match after("--to-destination") {
            Some(to) => {
                chains.translations.entry(chain).or_default().extend(to.parse::<SocketAddr>())
            }
            None if chain == "KUBE-SERVICES" => chains.ports.extend(port()),
            None => chains.jumps.entry(chain).or_default().push(target),
        }
    }
    chains.routes(["KUBE-SVC-", "KUBE-SVL-"])
}

fn of_nftables(listing: &Value) -> Routes {
    let mut chains = Chains::default();
    for item in listing["nftables"].as_array().into_iter().flatten() {
        if item["map"]["name"] == "service-ips" {
            chains
                .ports
                .extend(item["map"]["elem"].as_array().into_iter().flatten().filter_map(entry));
        }
        let Some(chain) = item["rule"]["chain"].as_str() else { continue };
        let parts = parts_of(&item["rule"]["expr"]);
        let jumps = parts.iter().filter_map(|it| it["goto"]["target"].as_str());
        chains.jumps.entry(chain).or_default().extend(jumps);
        // One endpoint, or a map of several.
        let targets = parts.iter().flat_map(|it| parts_of(&it["dnat"])).filter_map(|it| {
            address(&it["addr"], &it["port"]).or(address(&it["concat"][0], &it["concat"][1]))
        });
        chains.translations.entry(chain).or_default().extend(targets);
    }
    chains.routes(["service-", "local-"])
}

/// An element of the map of Services.
fn entry(element: &Value) -> Option<(Port, &str)> {
    let key = parts_of(&element[0]).into_iter().find_map(|it| it.get("concat"))?;
    let port =
        Port { protocol: key[1].as_str()?.parse().ok()?, address: address(&key[0], &key[2])? };
    Some((port, element[1]["goto"]["target"].as_str()?))
}

fn address(ip: &Value, port: &Value) -> Option<SocketAddr> {
    Some(SocketAddr::new(ip.as_str()?.parse().ok()?, port.as_u64()?.try_into().ok()?))
}

/// The value, and all that it holds.
fn parts_of(value: &Value) -> Vec<&Value> {
    let fields = value.as_object().into_iter().flat_map(|it| it.values());
    let inner = fields.chain(value.as_array().into_iter().flatten()).flat_map(parts_of);
    [value].into_iter().chain(inner).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn in_words(routes: Routes) -> Vec<String> {
        routes.iter().map(|(it, to)| format!("{} {} {to:?}", it.protocol, it.address)).collect()
    }

    #[test]
    fn only_cluster_ips_with_endpoints_are_copied_from_iptables() {
        let saved = "
-A KUBE-SERVICES -d fd00::a/128 -p udp -m comment --comment \"a/dns cluster IP\" -m udp --dport 53 -j KUBE-SVL-A
-A KUBE-SERVICES -d fd01::a/128 -p udp -m udp --dport 53 -j KUBE-FW-A
-A KUBE-SERVICES -d fd00::b/128 -p tcp -m tcp --dport 80 -j KUBE-SVC-B
-A KUBE-FW-A -j KUBE-SEP-1
-A KUBE-SVL-A -j KUBE-MARK-MASQ
-A KUBE-SVL-A -m recent --rcheck -j KUBE-SEP-1
-A KUBE-SVL-A -j KUBE-SEP-1
-A KUBE-SVC-A -j KUBE-SEP-2
-A KUBE-SEP-1 -p udp -m udp -j DNAT --to-destination [fd02::1]:5353
-A KUBE-SEP-2 -p udp -m udp -j DNAT --to-destination [fd02::2]:5353";
        assert_eq!(in_words(of_iptables(saved)), ["udp [fd00::a]:53 {[fd02::1]:5353}"]);
    }

    #[test]
    fn only_cluster_ips_are_copied_from_ipvs_and_without_endpoints_that_are_leaving() {
        let table = "TCP  0A600001:01BB rr\n  -> C000020A:192B Masq 1 0 0\n  -> C000020B:192B Masq 0 3 0\n\
            TCP  0A600002:0050 rr\nTCP  C0000264:01BB rr\n  -> C000020A:192B Masq 1 0 0\n\
            UDP  [fd00:0000:0000:0000:0000:0000:0000:000a]:0035 rr\n  -> [fd02:0000:0000:0000:0000:0000:0000:0001]:0035 Masq 1 0 0";
        let sets = "add KUBE-CLUSTER-IP 10.96.0.1,tcp:443\nadd KUBE-CLUSTER-IP 10.96.0.2,tcp:80\n\
            add KUBE-LOAD-BALANCER 192.0.2.100,tcp:443\nadd KUBE-6-CLUSTER-IP fd00::a,udp:53\n";
        let traces = ipvs::Traces { addresses: String::new(), sets: sets.into() };
        assert_eq!(
            in_words(of_ipvs(ipvs::parse(table), &traces)),
            ["tcp 10.96.0.1:443 {192.0.2.10:6443}", "udp [fd00::a]:53 {[fd02::1]:53}"]
        );
    }

    /// A real test has the chains of 1.34. From 1.37 a Service's own chain translates.
    #[test]
    fn endpoints_in_a_map_are_copied_from_nftables() {
        let element = |ip, to| json!([{"concat": [ip, "tcp", 80]}, {"goto": {"target": to}}]);
        let set =
            json!([[0, {"concat": ["10.244.1.2", 8080]}], [1, {"concat": ["10.244.2.2", 8080]}]]);
        let expr = json!([{"dnat": {"addr": {"map": {"data": {"set": set}}}}}]);
        let elem = [element("10.96.0.9", "service-A"), element("192.0.2.100", "external-A")];
        let listing = json!({"nftables": [
            {"map": {"name": "service-ips", "elem": elem}},
            {"rule": {"chain": "external-A", "expr": [{"goto": {"target": "service-A"}}]}},
            {"rule": {"chain": "service-A", "expr": expr}},
        ]});
        let expected = "tcp 10.96.0.9:80 {10.244.1.2:8080, 10.244.2.2:8080}";
        assert_eq!(in_words(of_nftables(&listing)), [expected]);
    }
}
