//! Finding and removing the rules that kube-proxy leaves behind.
//!
//! `kube-proxy --cleanup` cannot be trusted with this. It succeeds without removing anything where it
//! finds no iptables or the other backend, and it removes every program's IPVS services.

use std::{io, net::IpAddr, path::Path};

use super::{ipvs, tools::Tools};

/// Its table in the mode nftables.
pub(super) const TABLE: &str = "kube-proxy";
const IPTABLES: [&str; 4] =
    ["iptables-legacy", "ip6tables-legacy", "iptables-nft", "ip6tables-nft"];
/// How its chains' names start, after `KUBE-`. kubelet's stay, and so does `MARK-MASQ`, to which CNI plugins jump.
const CHAINS: &str = "EXT- EXTERNAL-SERVICES FORWARD FW- IPVS- LOAD-BALANCER NODE-PORT NODEPORTS POSTROUTING PROXY- \
    SEP- SERVICES SOURCE-RANGES-FIREWALL SVC- SVL- XLB-";

fn is_its_chain(name: &str) -> bool {
    let rest = name.strip_prefix("KUBE-").unwrap_or_default();
    CHAINS.split_whitespace().any(|it| rest.starts_with(it))
}

/// The input for `iptables-restore --noflush` that removes its chains; empty if there are none.
fn removal(saved: &str) -> String {
    let mut script = String::new();
    for table in saved.split("\n*").skip(1) {
        let names = table.lines().filter_map(|it| it.strip_prefix(':')?.split(' ').next());
        let chains: Vec<_> = names.filter(|it| is_its_chain(it)).collect();
        let jumps = table.lines().filter_map(|it| it.strip_prefix("-A ")).filter(|rule| {
            let words: Vec<_> = rule.split(' ').collect();
            matches!(words[..], [from, .., "-j" | "-g", to] if is_its_chain(to) && !is_its_chain(from))
        });
        if !chains.is_empty() {
            script.extend(["*", table.lines().next().unwrap_or_default(), "\n"]);
            script.extend(chains.iter().map(|it| format!(":{it} - [0:0]\n")));
            script.extend(jumps.map(|it| format!("-D {it}\n")));
            script.extend(chains.iter().map(|it| format!("-X {it}\n")));
            script += "COMMIT\n";
        }
    }
    script
}

/// The iptables programs that could have rules. Merely asking a legacy one would load its tables.
pub(super) fn backends(tools: &Tools) -> io::Result<Vec<&'static str>> {
    let mut usable = Vec::new();
    for program in IPTABLES {
        let family = if program.starts_with("ip6") { "ip6" } else { "ip" };
        let is_loaded = std::fs::read_to_string(format!("/proc/net/{family}_tables_names"))
            .is_ok_and(|it| !it.is_empty());
        match (program.ends_with("legacy"), tools.has(&format!("{program}-save"))) {
            (true, false) if is_loaded => {
                let remedy = format!("install {program}-save to read them");
                return Err(io::Error::other(format!(
                    "the host has legacy iptables rules; {remedy}"
                )));
            }
            (is_legacy, true) if is_loaded || !is_legacy => usable.push(program),
            _ => {}
        }
    }
    match tools.has("nft") || usable.contains(&"iptables-nft") {
        true => Ok(usable),
        false => Err(io::Error::other("the host's rules cannot be read; install nft or iptables")),
    }
}

pub(super) async fn saved(tools: &Tools, backend: &str) -> io::Result<String> {
    Ok(format!("\n{}", tools.run(format!("{backend}-save"), &[], "").await?))
}

async fn nft(tools: &Tools, arguments: &[&str]) -> io::Result<String> {
    if tools.has("nft") { tools.run("nft", arguments, "").await } else { Ok(String::new()) }
}

pub(super) async fn families_with(tools: &Tools, table: &str) -> io::Result<Vec<&'static str>> {
    let tables = nft(tools, &["list", "tables"]).await?;
    let has_table =
        |family: &&str| tables.lines().any(|it| it == format!("table {family} {table}"));
    Ok(["ip", "ip6"].into_iter().filter(has_table).collect())
}

pub(super) async fn delete_table(tools: &Tools, table: &str) -> io::Result<()> {
    for family in families_with(tools, table).await? {
        nft(tools, &["delete", "table", family, table]).await?;
    }
    Ok(())
}

/// Whether kube-proxy has made rules for this ClusterIP, in any mode.
pub(super) async fn kube_proxy_knows(tools: &Tools, address: IpAddr) -> io::Result<bool> {
    let mut text = String::new();
    for backend in backends(tools)? {
        let saved = saved(tools, backend).await?;
        text.extend(saved.split_inclusive('\n').filter(|it| it.contains("KUBE-SVC-")));
    }
    for family in families_with(tools, TABLE).await? {
        text += &nft(tools, &["list", "map", family, TABLE, "service-ips"]).await?;
    }
    let is_named = text.split([' ', '/', '\t', '\n']).any(|word| word.parse() == Ok(address));
    Ok(is_named
        || ipvs::services().iter().any(|it| it.address.is_some_and(|it| it.ip() == address)))
}

/// With `kube_proxy`, that program has the first try, unless it would take someone's IPVS services.
pub(crate) async fn remove_rules_with(tools: &Tools, kube_proxy: Option<&Path>) -> io::Result<()> {
    let (backends, services) = (backends(tools)?, ipvs::services());
    let traces = ipvs::Traces::read(tools).await?;
    let is_its = |service: &ipvs::Service| traces.as_ref().is_some_and(|it| it.explain(service));
    if let Some(program) = kube_proxy.filter(|_| services.iter().all(is_its)) {
        tools.run(program, &["--cleanup"], "").await?;
    }
    for backend in &backends {
        let script = removal(&saved(tools, backend).await?);
        if !script.is_empty() {
            tools.run(format!("{backend}-restore"), &["--noflush", "--wait"], &script).await?;
        }
    }
    delete_table(tools, TABLE).await?;
    if let Some(traces) = ipvs::Traces::read(tools).await? {
        traces.remove(tools).await?;
    }

    let mut left = nft(tools, &["list", "chains"]).await?;
    for backend in &backends {
        left += &saved(tools, backend).await?;
    }
    match left.split([' ', '\n', ':']).find(|it| is_its_chain(it)) {
        Some(chain) => Err(io::Error::other(format!(
            "kube-proxy's chain {chain} is still there; is iptables installed, and kube-proxy stopped?"
        ))),
        None if ipvs::services().iter().any(is_its)
            || !families_with(tools, TABLE).await?.is_empty() =>
        {
            Err(io::Error::other("kube-proxy's rules are back; is it stopped?"))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_kube_proxys_chains_and_the_jumps_to_them_go() {
        let saved = "# Generated\n*mangle\n:KUBE-KUBELET-CANARY - [0:0]\nCOMMIT\n*nat\n:OUTPUT ACCEPT [0:0]\n:KUBE-MARK-MASQ - [0:0]\n:KUBE-SERVICES - [0:0]\n:KUBE-SVC-A - [0:0]\n\
            -A OUTPUT -m comment --comment \"service portals\" -j KUBE-SERVICES\n-A OUTPUT -j CILIUM_OUTPUT_nat\n-A KUBE-SERVICES -j KUBE-SVC-A\nCOMMIT\n";
        let expected = "*nat\n:KUBE-SERVICES - [0:0]\n:KUBE-SVC-A - [0:0]\n-D OUTPUT -m comment --comment \"service portals\" -j KUBE-SERVICES\n-X KUBE-SERVICES\n-X KUBE-SVC-A\nCOMMIT\n";
        assert_eq!(super::removal(saved), expected);
    }
}
