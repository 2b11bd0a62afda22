//! The host's IPVS services, and which of them are kube-proxy's. Others may be keepalived's or kube-vip's.

use std::{
    collections::BTreeSet,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::Path,
};

use super::tools::Tools;

/// kube-proxy puts every ClusterIP and load balancer's address on this device.
const DEVICE: &str = "kube-ipvs0";

#[derive(Debug, PartialEq)]
pub(super) struct Service {
    pub(super) protocol: String,
    /// `None` for one that goes by a firewall mark.
    pub(super) address: Option<SocketAddr>,
    /// Those that get new connections.
    pub(super) endpoints: BTreeSet<SocketAddr>,
}

/// A kernel without IPVS has none.
pub(super) fn services() -> Vec<Service> {
    parse(&std::fs::read_to_string("/proc/net/ip_vs").unwrap_or_default())
}

pub(super) fn parse(table: &str) -> Vec<Service> {
    let address = |text: &str| {
        let (host, port) = text.rsplit_once(':')?;
        let host = match host.strip_prefix('[') {
            Some(v6) => v6.trim_end_matches(']').parse().ok()?,
            None => IpAddr::from(Ipv4Addr::from(u32::from_str_radix(host, 16).ok()?)),
        };
        Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
    };
    let mut services: Vec<Service> = Vec::new();
    for line in table.lines() {
        match (&line.split_whitespace().collect::<Vec<_>>()[..], services.last_mut()) {
            (&[protocol @ ("TCP" | "UDP" | "SCTP" | "FWM"), own, ..], _) => {
                let (protocol, endpoints) = (protocol.into(), BTreeSet::new());
                services.push(Service { protocol, address: address(own), endpoints });
            }
            (&["->", endpoint, _, weight, ..], Some(service)) if weight != "0" => {
                service.endpoints.extend(address(endpoint));
            }
            _ => {}
        }
    }
    services
}

/// What tells kube-proxy's services from others: its device's addresses, and its sets.
pub(super) struct Traces {
    pub(super) addresses: String,
    pub(super) sets: String,
}

impl Traces {
    pub(super) async fn read(tools: &Tools) -> io::Result<Option<Self>> {
        if !Path::new("/sys/class/net").join(DEVICE).exists() {
            return Ok(None);
        }
        let addresses = tools.run("ip", &["-o", "address", "show", "dev", DEVICE], "").await?;
        Ok(Some(Self { addresses, sets: tools.run("ipset", &["save"], "").await? }))
    }

    pub(super) fn explain(&self, service: &Service) -> bool {
        let Some(address) = service.address else { return false };
        let mut bound = self.addresses.split_whitespace().filter_map(|it| it.split_once('/'));
        let is_node_port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["add", set, member, ..]
                if set.contains("NODE-PORT") && set.contains(&service.protocol) =>
            {
                member.rsplit(':').next() == Some(&address.port().to_string())
            }
            _ => false,
        };
        bound.any(|it| it.0.parse() == Ok(address.ip())) || self.sets.lines().any(is_node_port)
    }

    pub(super) fn is_cluster_ip(&self, service: &Service) -> bool {
        let protocol = service.protocol.to_lowercase();
        let member = |it: SocketAddr| format!("-CLUSTER-IP {},{protocol}:{}\n", it.ip(), it.port());
        service.address.is_some_and(|it| self.sets.contains(&member(it)))
    }

    /// Call it once no iptables rule refers to the sets. The device goes last, so that it can be repeated.
    pub(super) async fn remove(&self, tools: &Tools) -> io::Result<()> {
        for service in services().iter().filter(|it| self.explain(it)) {
            let flag = format!("--{}-service", service.protocol.to_lowercase());
            let address = service.address.map(|it| it.to_string()).unwrap_or_default();
            tools.run("ipvsadm", &["-D", &flag, &address], "").await?;
        }
        let sets = self.sets.lines().filter_map(|it| it.strip_prefix("create ")?.split(' ').next());
        let is_others = |set: &str| set.starts_with("KUBE-SRC-") || set.starts_with("KUBE-DST-");
        for set in sets.filter(|it| it.starts_with("KUBE-") && !is_others(it)) {
            tools.run("ipset", &["destroy", set], "").await?;
        }
        tools.run("ip", &["link", "delete", DEVICE], "").await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cluster_ips_and_node_ports_are_kube_proxys() {
        let table = "IP Virtual Server version 1.2.1 (size=4096)\nProt LocalAddress:Port Scheduler Flags\n\
            TCP  0A600001:01BB rr\n  -> C000020A:192B      Masq    1      0          0\n\
            TCP  C000020B:7580 rr\nUDP  C000020B:7580 rr\nTCP  C0000264:192B rr\nFWM  00000001 rr\n\
            TCP  [fd00:0000:0000:0000:0000:0000:0000:000a]:0035 rr\n";
        let traces = Traces {
            addresses: "4: kube-ipvs0 inet 10.96.0.1/32 scope global\n4: kube-ipvs0 inet6 fd00::a/128 scope global".into(),
            sets: "create KUBE-NODE-PORT-TCP bitmap:port\nadd KUBE-NODE-PORT-TCP 30080\nadd OTHER-TCP 6443".into(),
        };
        let ours: Vec<_> = parse(table).iter().map(|it| traces.explain(it)).collect();
        assert_eq!(ours, [true, true, false, false, false, true]);
    }
}
