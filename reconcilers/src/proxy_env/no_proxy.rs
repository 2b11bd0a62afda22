//! `NO_PROXY`: one spelling for each entry and one order, so that equal meaning gives equal bytes.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

use ipnet::IpNet;

use crate::config::{Checked, Problem, Ranges};

/// What pods must always reach directly.
pub(super) fn automatic(ranges: &Ranges, domain: &str, api_host: Option<&str>) -> Vec<String> {
    let domain = domain.trim_matches('.');
    let all = || ranges.pods.iter().chain(&ranges.services);
    // Some clients match no ranges, so the API server's Service address is named too.
    let api_services = ranges.services.iter().filter_map(|range| match range {
        IpNet::V4(range) => range.hosts().next().map(IpAddr::V4),
        IpNet::V6(range) => range.hosts().nth(1).map(IpAddr::V6),
    });
    (["localhost", "127.0.0.1", ".svc", "kubernetes.default"].into_iter())
        .chain(all().any(|range| range.addr().is_ipv6()).then_some("::1"))
        .chain(api_host)
        .map(String::from)
        .chain([format!(".{domain}"), format!(".{domain}.")])
        .chain(all().map(ToString::to_string))
        .chain(api_services.map(|address| address.to_string()))
        .collect()
}

pub(super) fn build(
    automatic: Vec<String>,
    listed: &[String],
    warnings: &mut Vec<String>,
) -> Checked<String> {
    if listed.iter().any(|list| list.contains(';')) {
        warnings.push("spec.proxy.noProxy: semicolons are read as commas".into());
    }
    let mut entries = BTreeSet::from_iter(automatic);
    for entry in listed
        .iter()
        .flat_map(|list| list.split(|it: char| it == ',' || it == ';' || it.is_whitespace()))
    {
        match entry {
            "" => {}
            // Clients ignore a star that has company.
            "*" => return Ok("*".into()),
            entry => drop(entries.insert(normalise(entry, warnings)?)),
        }
    }
    if entries.iter().any(|entry| matches!(entry.parse(), Ok(IpNet::V6(_)))) {
        warnings
            .push("NO_PROXY has an IPv6 range, which some clients, such as httpx, fail on".into());
    }
    Ok(entries.into_iter().collect::<Vec<_>>().join(","))
}

fn normalise(entry: &str, warnings: &mut Vec<String>) -> Checked<String> {
    let refuse = |why: String| Err(Problem("proxy.noProxy", why));
    if let Ok(range) = entry.parse::<IpNet>() {
        return Ok(range.trunc().to_string());
    }
    if let Ok(address) = entry.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(address.to_string());
    }
    if let Ok(address) = entry.parse::<SocketAddr>() {
        return Ok(address.to_string());
    }
    if entry.contains(['@', '/']) {
        return refuse(
            "an entry is a URL or an invalid range; give only a host, a domain or a range".into(),
        );
    }
    let mut name = entry.to_ascii_lowercase();
    if name.starts_with("*.") {
        name.remove(0);
        warnings.push(format!(
            "spec.proxy.noProxy: {entry} is written as {name}, since clients know no wildcards"
        ));
    }
    if name.contains('*') {
        let octets: Vec<u8> = name.split('.').map_while(|it| it.parse().ok()).take(3).collect();
        let [a, b, c] = [0, 1, 2].map(|index| octets.get(index).copied().unwrap_or(0));
        let remedy = if octets.is_empty() {
            "use a domain such as .example.com".into()
        } else {
            format!("use {a}.{b}.{c}.0/{}", octets.len() * 8)
        };
        return refuse(format!(
            "{entry} has a wildcard, which clients do not understand; {remedy}"
        ));
    }
    let host = name
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(&*name, |(host, _)| host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    let bare = host.strip_prefix('.').unwrap_or(host);
    match bare.strip_suffix('.').unwrap_or(bare).split('.').all(is_label) {
        true => Ok(name),
        false => refuse(format!("{entry:?} is not a host, a domain, an address or a range")),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn built(list: &str) -> Checked<String> {
        build(Vec::new(), &[list.into()], &mut Vec::new())
    }

    #[test]
    fn the_cluster_itself_is_always_direct() {
        let ranges = Ranges {
            pods: vec!["10.244.0.0/16".parse().unwrap()],
            services: vec!["10.96.0.0/12".parse().unwrap()],
        };
        assert_eq!(
            build(automatic(&ranges, "cluster.local", None), &[], &mut Vec::new()).unwrap(),
            ".cluster.local,.cluster.local.,.svc,10.244.0.0/16,10.96.0.0/12,10.96.0.1,127.0.0.1,kubernetes.default,localhost"
        );
    }

    #[rstest]
    #[case("b.example.com, A.example.com,\nb.example.com;", "a.example.com,b.example.com")]
    #[case("*.example.com", ".example.com")]
    #[case("a.example.com,*", "*")]
    #[case("fd00:10:0::1 [fd00:10::1]:5000", "[fd00:10::1]:5000,fd00:10::1")]
    fn equal_meaning_gives_equal_bytes(#[case] list: &str, #[case] expected: &str) {
        assert_eq!(built(list).unwrap(), expected);
    }

    #[rstest]
    #[case("10.*", "use 10.0.0.0/8")]
    #[case("a*.example.com", "a*.example.com has a wildcard")]
    #[case("a..b", "is not a host")]
    fn a_bad_entry_is_refused_with_a_remedy(#[case] list: &str, #[case] expected: &str) {
        assert!(built(list).unwrap_err().to_string().contains(expected));
    }
}
