//! The local names: those entries of `NO_PROXY` that follow the cluster's Services and nodes.
//!
//! A pod gets them as they are when it starts, and is never restarted for their sake. Every client
//! takes an entry to cover all names below it too, so none may be a domain of the internet.

use std::net::IpAddr;

use ipnet::IpNet;
use xxhash_rust::xxh3::xxh3_64;

/// In a list of omissions, they stand for all entries of their sort.
pub(crate) const ALL_SERVICES: &str = "services";
pub(crate) const ALL_NODES: &str = "nodes";
/// Every container carries them twice.
const MOST_BYTES: usize = 8192;
/// Not delegated, but under them are a company's own hosts, for which the proxy may be needed.
const PRIVATE_DOMAINS: [&str; 11] = [
    "corp",
    "example",
    "home",
    "internal",
    "intranet",
    "invalid",
    "lan",
    "local",
    "localdomain",
    "private",
    "test",
];
/// Older releases of Python's requests match the end of a host without regard to dots.
const COMMON_DOMAINS: [&str; 10] =
    ["app", "biz", "cloud", "com", "dev", "edu", "gov", "info", "net", "org"];

/// Whether hosts outside the cluster may end in this label.
pub(crate) fn is_top_level(label: &str) -> bool {
    tld::exist(label) || PRIVATE_DOMAINS.contains(&label)
}

/// Whether a Service's name can be an entry by itself.
pub(crate) fn can_stand_alone(name: &str) -> bool {
    name.len() > 1 && !is_top_level(name) && COMMON_DOMAINS.iter().all(|it| !it.ends_with(name))
}

/// By which names a Service is reached through the proxy even from a new pod, if by any.
pub(crate) fn leak(
    namespace: &str,
    name: &str,
    is_proxied: impl Fn(&str) -> bool,
) -> Option<String> {
    let qualified = format!("{name}.{namespace}");
    let alone = (!can_stand_alone(name) && is_proxied(name)).then(|| name.to_owned());
    let from_afar = (is_top_level(namespace) && is_proxied(&qualified))
        .then(|| format!("{qualified} from other namespaces"));
    let names = alone.into_iter().chain(from_afar).reduce(|a, b| format!("{a}, and {b}"))?;
    Some(format!(
        "{names}, since that entry would cover hosts of the internet; call it {qualified}.svc"
    ))
}

/// The range in which a node's later neighbours will be. A public address stands only for itself.
pub(crate) fn neighbourhood(address: IpAddr) -> Option<IpNet> {
    let length = match address {
        // The second is the range of carrier-grade NAT.
        IpAddr::V4(it) => (it.is_private() || it.to_bits() >> 22 == 0x191).then_some(24),
        IpAddr::V6(it) => it.is_unique_local().then_some(64),
    };
    IpNet::new(address, length?).ok().as_ref().map(IpNet::trunc)
}

/// What a pod in one namespace may call.
#[derive(Default)]
pub(crate) struct Locality {
    pub(crate) namespace: String,
    /// Those of that namespace.
    pub(crate) services: Vec<String>,
    /// Those that have a Service.
    pub(crate) namespaces: Vec<String>,
    pub(crate) nodes: Vec<IpAddr>,
    pub(crate) api_host: Option<String>,
}

impl Locality {
    /// Each entry and where it comes from, the most needed first.
    fn entries(&self) -> impl Iterator<Item = (String, &'static str)> {
        let Self { namespace, services, namespaces, nodes, api_host } = self;
        let alone = services.iter().filter(|it| can_stand_alone(it)).cloned();
        // Only for its own pods: else a Service `github` in a namespace `com` would get everyone's requests.
        let qualified = services
            .iter()
            .filter(|_| is_top_level(namespace))
            .map(move |it| format!("{it}.{namespace}"));
        let others = namespaces.iter().filter(move |it| *it != namespace);
        let domains = [namespace].into_iter().chain(others).filter(|it| !is_top_level(it));
        let mut ranges: Vec<_> = nodes.iter().filter_map(|it| neighbourhood(*it)).collect();
        ranges.dedup();
        let (private, public): (Vec<&IpAddr>, _) =
            nodes.iter().partition(|it| neighbourhood(**it).is_some());
        let from = |origin| move |entry| (entry, origin);
        (api_host.iter().cloned().map(from("apiServer.host")))
            .chain(alone.chain(qualified).map(from(ALL_SERVICES)))
            .chain(ranges.into_iter().map(|it| it.to_string()).map(from(ALL_NODES)))
            .chain(domains.map(|it| format!(".{it}")).map(from(ALL_SERVICES)))
            // Python's urllib matches no ranges.
            .chain(public.into_iter().chain(private).map(IpAddr::to_string).map(from(ALL_NODES)))
    }

    /// Those that are not omitted and fit, and whether that is all of them.
    pub(crate) fn names(&self, omitted: &[String]) -> (Vec<(String, &'static str)>, bool) {
        let is_omitted = |(entry, origin): &(String, &str)| {
            omitted
                .iter()
                .any(|it| it == entry || it == origin || (it == "ipv6" && entry.contains(':')))
        };
        let (mut all, mut size) = (self.entries().filter(|it| !is_omitted(it)), 0);
        let fits = |(entry, _): &(String, &str)| {
            size += entry.len() + 1;
            size <= MOST_BYTES
        };
        (all.by_ref().take_while(fits).collect(), size <= MOST_BYTES)
    }
}

/// An entry that matches nothing. It shows where the local names begin, and that nobody has edited them.
fn seal(names: &str) -> String {
    format!(",{:08x}.invalid,", xxh3_64(names.as_bytes()) as u32)
}

/// A list with local names at its end.
pub(crate) fn extended(head: &str, names: &str) -> String {
    if names.is_empty() { head.into() } else { format!("{head}{}{names}", seal(names)) }
}

/// The list without its local names, if it has any.
pub(crate) fn head(list: &str) -> Option<&str> {
    let (_, names) = list.rsplit_once(".invalid,")?;
    list.strip_suffix(names)?.strip_suffix(&seal(names))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(namespace: &str, omitted: &[&str]) -> String {
        let texts = |all: &[&str]| all.iter().map(|it| it.to_string()).collect::<Vec<_>>();
        let locality = Locality {
            namespace: namespace.into(),
            services: texts(&["api", "dev", "om"]),
            namespaces: texts(&["billing", "com", "corp", "shop"]),
            nodes: ["10.0.1.4", "10.0.1.5", "198.51.100.7", "fd00::4"]
                .map(|it| it.parse().unwrap())
                .into(),
            api_host: None,
        };
        locality.names(&texts(omitted)).0.into_iter().map(|it| it.0).collect::<Vec<_>>().join(",")
    }

    #[test]
    fn no_entry_is_a_domain_of_the_internet() {
        assert_eq!(names("billing", &["nodes"]), "api,.billing");
        assert_eq!(names("shop", &["nodes"]), "api,api.shop,dev.shop,om.shop,.billing");
    }

    #[test]
    fn only_a_private_address_stands_for_its_neighbours() {
        assert_eq!(
            names("shop", &["services", "ipv6", "10.0.1.5"]),
            "10.0.1.0/24,198.51.100.7,10.0.1.4"
        );
        assert!(names("shop", &[]).contains(",fd00::/64,"));
    }

    #[test]
    fn what_does_not_fit_is_left_out() {
        let services = (0..2000).map(|it| format!("service-{it}")).collect();
        let (names, is_whole) = Locality { services, ..Locality::default() }.names(&[]);
        assert!(!is_whole && (600..800).contains(&names.len()));
    }

    #[test]
    fn an_edit_of_the_local_names_makes_them_count() {
        let list = extended(".svc,a.invalid,localhost", "api,db");
        assert_eq!(head(&list), Some(".svc,a.invalid,localhost"));
        assert_eq!([head(&format!("{list},mine")), head(".svc,a.invalid,localhost")], [None; 2]);
    }
}
