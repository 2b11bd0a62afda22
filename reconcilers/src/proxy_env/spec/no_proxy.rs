//! `NO_PROXY`: one spelling for each entry and one order, so that equal meaning gives equal bytes.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    net::{IpAddr, SocketAddr},
};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::spec::{Checked, Ranges, fields::is_name};

/// In a list of omissions, it stands for every IPv6 address and range.
const ALL_IPV6: &str = "ipv6";

/// What is reached without the proxy.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Plain", from = "Plain")]
pub(crate) struct Bypass {
    /// Each entry, and where it comes from.
    entries: BTreeMap<String, &'static str>,
    /// Someone else's finished list, passed on as it is until it is adjusted.
    verbatim: Option<String>,
}

/// The same without origins.
#[derive(Serialize, Deserialize)]
struct Plain {
    entries: Vec<String>,
    verbatim: Option<String>,
}

impl From<Bypass> for Plain {
    fn from(Bypass { entries, verbatim }: Bypass) -> Self {
        Self { entries: entries.into_keys().collect(), verbatim }
    }
}

impl From<Plain> for Bypass {
    fn from(Plain { entries, verbatim }: Plain) -> Self {
        Self { entries: entries.into_iter().map(|it| (it, "")).collect(), verbatim }
    }
}

/// A valid list of omissions, spelt as entries are.
pub(super) fn omissions(list: &str) -> impl Iterator<Item = String> {
    split(list).filter_map(|it| normalise(it, &mut Vec::new()).ok())
}

pub(crate) fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(|it: char| it == ',' || it == ';' || it.is_whitespace()).filter(|it| !it.is_empty())
}

impl Bypass {
    pub(crate) fn verbatim(list: &str, origin: &'static str) -> Self {
        let entries = split(list).map(|entry| (entry.into(), origin)).collect();
        Self { entries, verbatim: Some(list.into()) }
    }

    /// What pods must always reach directly.
    pub(crate) fn of_cluster(ranges: &Ranges, domain: &str) -> Self {
        let domain = domain.trim().trim_matches('.').to_ascii_lowercase();
        let has_ipv6 = ranges.pods.iter().chain(&ranges.services).any(|it| it.addr().is_ipv6());
        // Some clients match no ranges, so the API server's Service address is named too.
        let api_services = ranges.services.iter().filter_map(|range| match range {
            IpNet::V4(range) => range.hosts().next().map(IpAddr::V4),
            IpNet::V6(range) => range.hosts().nth(1).map(IpAddr::V6),
        });
        let loopback = ["localhost", "127.0.0.1"].into_iter().chain(has_ipv6.then_some("::1"));
        let names = [".svc".into(), format!(".{domain}"), format!(".{domain}.")];
        let api = api_services.map(|it| it.to_string()).chain(["kubernetes.default".into()]);
        let entries = (loopback.map(|it| (it.to_owned(), "loopback")))
            .chain(names.map(|it| (it, "the cluster's DNS names")))
            .chain(ranges.pods.iter().map(|it| (it.to_string(), "the pod ranges")))
            .chain(ranges.services.iter().map(|it| (it.to_string(), "the Service ranges")))
            .chain(api.map(|it| (it, "the API server's Service")));
        Self { entries: entries.collect(), verbatim: None }
    }

    pub(crate) fn add(
        &mut self,
        list: &str,
        origin: &'static str,
        warnings: &mut Vec<String>,
    ) -> Checked<()> {
        if list.contains(';') {
            warnings.push("spec.proxy.noProxy: semicolons are read as commas".into());
        }
        for entry in split(list) {
            let entry = if entry == "*" { entry.into() } else { normalise(entry, warnings)? };
            if let Entry::Vacant(place) = self.entries.entry(entry) {
                place.insert(origin);
                self.verbatim = None;
            }
        }
        Ok(())
    }

    pub(crate) fn omit(&mut self, list: &str) -> Checked<()> {
        let before = self.entries.len();
        for entry in split(list) {
            if entry.eq_ignore_ascii_case(ALL_IPV6) {
                self.entries.retain(|entry, _| entry.matches(':').count() < 2);
            } else if self.entries.remove(entry).is_none() && entry != "*" {
                self.entries.remove(&normalise(entry, &mut Vec::new())?);
            }
        }
        self.verbatim.take_if(|_| self.entries.len() != before);
        Ok(())
    }

    /// Takes out the entry that comes from here.
    pub(crate) fn take(&mut self, origin: &str) -> Option<String> {
        self.entries.extract_if(.., |_, it| *it == origin).next().map(|it| it.0)
    }

    pub(crate) fn origins(&self) -> impl Iterator<Item = (&str, &'static str)> {
        // Clients ignore a star that has company.
        let starred = self.entries.contains_key("*");
        let entries = self.entries.iter().map(|(entry, origin)| (entry.as_str(), *origin));
        entries.filter(move |(entry, _)| !starred || *entry == "*")
    }

    pub(crate) fn text(&self) -> String {
        let joined = || self.origins().map(|(entry, _)| entry).collect::<Vec<_>>().join(",");
        self.verbatim.clone().unwrap_or_else(joined)
    }

    pub(crate) fn has_ipv6_range(&self) -> bool {
        self.origins().any(|(entry, _)| matches!(entry.parse(), Ok(IpNet::V6(_))))
    }
}

fn normalise(entry: &str, warnings: &mut Vec<String>) -> Checked<String> {
    const FIELD: &str = "proxy.noProxy";
    if let Ok(range) = entry.parse::<IpNet>() {
        return Ok(range.trunc().to_string());
    }
    if let Ok(address) = entry.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(address.to_string());
    }
    if let Ok(address) = entry.parse::<SocketAddr>() {
        return Ok(address.to_string());
    }
    let rule = "an entry is a URL or an invalid range; give only a host, a domain or a range";
    require!(!entry.contains(['@', '/']), FIELD, "{rule}");
    let mut name = entry.to_ascii_lowercase();
    if name.starts_with("*.") {
        name.remove(0);
        let reason = "since clients know no wildcards";
        warnings.push(format!("spec.{FIELD}: {entry} is written as {name}, {reason}"));
    }
    if name.contains('*') {
        let octets: Vec<u8> = name.split('.').map_while(|it| it.parse().ok()).take(3).collect();
        let [a, b, c] = [0, 1, 2].map(|index| octets.get(index).copied().unwrap_or(0));
        let better = match octets.len() {
            0 => "a domain such as .example.com".into(),
            known => format!("{a}.{b}.{c}.0/{}", known * 8),
        };
        invalid!(FIELD, "{entry} has a wildcard, which clients do not understand; use {better}");
    }
    let with_port = name.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let is_host = is_domain(with_port.map_or(&name, |it| it.0));
    require!(is_host, FIELD, "{entry:?} is not a host, a domain, an address or a range");
    Ok(name)
}

/// It may have a dot at either end.
pub(crate) fn is_domain(name: &str) -> bool {
    let bare = name.strip_prefix('.').unwrap_or(name).to_ascii_lowercase();
    bare.strip_suffix('.').unwrap_or(&bare).split('.').all(|label| is_name(label, "-_"))
}
