//! Whether a URL would go through the proxy. There is no standard, so four clients are modelled.

use std::{collections::BTreeMap, fmt, net::IpAddr};

use ipnet::IpNet;
use serde::Serialize;
use strum::{IntoStaticStr, VariantArray};

use super::url::InvalidProxy;
use crate::{spec::Problem, support::secrecy::redact};

/// The way that a request takes. Its `Display` is an explanation for a person.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// The proxy, with credentials masked; `None` if the request goes direct.
    pub proxy: Option<String>,
    /// The entry of `NO_PROXY` that makes it go direct.
    pub entry: Option<String>,
    /// Where that entry comes from, if that is known.
    pub origin: Option<&'static str>,
    /// The clients that decide the other way.
    pub differing: Vec<&'static str>,
    /// What else there is to know, as that the host is inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip)]
    pub(crate) host: String,
}

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
enum Client {
    /// What the author of the list means.
    Intended,
    Go,
    #[strum(serialize = "curl")]
    Curl,
    #[strum(serialize = "Python urllib")]
    Urllib,
    #[strum(serialize = "Python requests")]
    Requests,
}

struct Target {
    scheme: String,
    /// An IPv6 address has no brackets here.
    host: String,
    port: Option<u16>,
}

impl Route {
    /// The route of a URL under these environment variables.
    ///
    /// # Errors
    /// If the text is not a URL.
    pub fn of(url: &str, variables: &BTreeMap<String, String>) -> Result<Self, InvalidProxy> {
        let full = if url.contains("://") { url.into() } else { format!("https://{url}") };
        let parsed =
            url::Url::parse(&full).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let target = parsed.and_then(|url| {
            let host = url.host_str()?.trim_matches(['[', ']']).into();
            Some(Target { scheme: url.scheme().into(), host, port: url.port_or_known_default() })
        });
        let rule = "needs a host and http or https, as in https://example.com";
        let target = target.ok_or(InvalidProxy(Problem("URL", rule.into())))?;
        let (proxy, entry) = Client::Intended.decide(&target, variables);
        let differs = |it: &&Client| it.decide(&target, variables).0.is_some() != proxy.is_some();
        let differing = Client::VARIANTS.iter().filter(differs).map(Into::into).collect();
        Ok(Self {
            differing,
            proxy: proxy.map(redact),
            entry: entry.map(String::from),
            origin: None,
            note: None,
            host: target.host,
        })
    }
}

impl Client {
    /// The proxy that it uses, or else the entry that stops it.
    fn decide<'a>(
        self,
        target: &Target,
        variables: &'a BTreeMap<String, String>,
    ) -> (Option<&'a str>, Option<&'a str>) {
        let read = |name: &str| {
            let get =
                |name: &str| variables.get(name).map(String::as_str).filter(|it| !it.is_empty());
            match (self, get(name), get(&name.to_uppercase())) {
                (Self::Go, lower, upper) => upper.or(lower),
                (Self::Curl, lower, _) if name == "http_proxy" => lower,
                (_, lower, upper) => lower.or(upper),
            }
        };
        let is_loopback = target.host == "localhost"
            || target.host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        let proxy = read(&format!("{}_proxy", target.scheme))
            .filter(|_| !(self == Self::Go && is_loopback));
        let list = read("no_proxy").filter(|_| proxy.is_some()).unwrap_or_default();
        let entry = list.split(',').map(str::trim).find(|entry| match *entry {
            "*" => list == "*" || self == Self::Go,
            entry => !entry.is_empty() && self.matches(&entry.to_ascii_lowercase(), target),
        });
        (proxy.filter(|_| entry.is_none()), entry)
    }

    fn matches(self, entry: &str, target: &Target) -> bool {
        let address = target.host.parse::<IpAddr>().ok();
        if let Ok(range) = entry.parse::<IpNet>() {
            let understood = match self {
                Self::Intended | Self::Go => true,
                Self::Curl | Self::Requests => range.addr().is_ipv4(),
                Self::Urllib => false,
            };
            return understood && address.is_some_and(|it| range.contains(&it));
        }
        if let Ok(bare) = entry.parse::<IpAddr>() {
            return address == Some(bare) && (bare.is_ipv4() || self != Self::Urllib);
        }
        let with_port = entry
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, Some(port.parse::<u16>().ok()?))));
        let (name, port) = with_port.unwrap_or((entry, None));
        if port.is_some() && (port != target.port || self == Self::Curl) {
            return false;
        }
        if let Ok(bracketed) = name.trim_matches(['[', ']']).parse::<IpAddr>() {
            return address == Some(bracketed)
                && (port.is_some() || matches!(self, Self::Intended | Self::Urllib));
        }
        let (name, host) = match self {
            Self::Intended | Self::Curl => {
                (name.trim_end_matches('.'), target.host.trim_end_matches('.'))
            }
            Self::Go => (name.trim_start_matches('*'), target.host.as_str()),
            _ => (name, target.host.as_str()),
        };
        let domain = name.trim_start_matches('.');
        match host.strip_suffix(domain).filter(|_| address.is_none()) {
            // For Go a leading dot means subdomains only.
            Some("") => self != Self::Go || domain == name,
            Some(rest) => rest.ends_with('.'),
            None => false,
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.proxy, &self.entry) {
            (Some(proxy), _) => write!(f, "proxied through {proxy}: no entry of NO_PROXY matches")?,
            (None, Some(entry)) => write!(f, "direct: the entry {entry} of NO_PROXY matches")?,
            (None, None) => f.write_str("direct: no proxy is set for this scheme")?,
        }
        self.origin.iter().try_for_each(|origin| write!(f, " (from {origin})"))?;
        if !self.differing.is_empty() {
            let other = if self.proxy.is_some() { "go direct" } else { "use the proxy" };
            write!(f, "\nbut these would {other}: {}", self.differing.join(", "))?;
        }
        self.note.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// Observed with curl 7.88, urllib 3.11 and requests 2.34: `d` is direct and `p` proxied.
    #[rstest]
    #[case("10.96.0.0/12", "10.96.0.1", "dpd")]
    #[case("*.example.com", "a.example.com", "ppp")]
    #[case(".example.com", "example.com", "ddd")]
    #[case(".example.com", "badexample.com", "ppp")]
    #[case(".cluster.local", "a.b.svc.cluster.local.", "dpp")]
    #[case(".cluster.local.", "a.b.svc.cluster.local.", "ddd")]
    #[case(".svc", "kubernetes.default", "ppp")]
    #[case("*", "a.example.com", "ddd")]
    #[case("*,.svc", "a.example.com", "ppp")]
    #[case("a.com;b.com", "b.com", "ppp")]
    #[case("fd00:96::1", "[fd00:96::1]", "dpd")]
    #[case("[fd00:96::1]", "[fd00:96::1]", "pdp")]
    #[case("fd00:96::/112", "[fd00:96::1]", "ppp")]
    fn the_clients_are_modelled_as_observed(
        #[case] list: &str,
        #[case] host: &str,
        #[case] observed: &str,
    ) {
        let variables =
            [("https_proxy".into(), "http://proxy".into()), ("no_proxy".into(), list.into())];
        let route = Route::of(host, &variables.into()).unwrap();
        let way = |client: &Client| {
            if route.proxy.is_some() != route.differing.contains(&client.into()) {
                'p'
            } else {
                'd'
            }
        };
        assert_eq!(Client::VARIANTS[2..].iter().map(way).collect::<String>(), observed);
    }
}
