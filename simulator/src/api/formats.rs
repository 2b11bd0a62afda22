//! The spellings that the server demands of strings.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

/// A spelling, and what is said of a string that lacks it.
#[derive(Clone, Copy)]
pub(crate) struct Format(pub(crate) fn(&str) -> bool, pub(crate) &'static str);

impl Format {
    pub(crate) fn allows(self, text: &str) -> bool {
        self.0(text)
    }
}

pub(crate) const LABEL: Format = Format(
    |it| it.len() <= 63 && is_dns_word(it),
    "must be a lowercase RFC 1123 label of at most 63 characters",
);
pub(crate) const LETTER_LABEL: Format = Format(
    |it| LABEL.allows(it) && it.starts_with(char::is_alphabetic),
    "must be a DNS-1035 label, which starts with a letter",
);
pub(crate) const SUBDOMAIN: Format = Format(
    |it| it.len() <= 253 && it.split('.').all(is_dns_word),
    "must be a lowercase RFC 1123 subdomain of at most 253 characters",
);
pub(crate) const SUBDOMAIN_OR_EMPTY: Format =
    Format(|it| it.is_empty() || SUBDOMAIN.allows(it), SUBDOMAIN.1);
/// The start of a name, which may end in a dash.
pub(crate) const NAME_PREFIX: Format =
    Format(|it| SUBDOMAIN.allows(it.strip_suffix('-').unwrap_or(it)), SUBDOMAIN.1);
pub(crate) const HOST_NAME: Format = Format(
    |it| SUBDOMAIN.allows(it) && address(it).is_none(),
    "must be a lowercase DNS name, and not an IP address",
);
pub(crate) const DOMAIN: Format = Format(
    |it| SUBDOMAIN.allows(it) && it.contains('.'),
    "must be a lowercase domain with at least one dot",
);
pub(crate) const PATH_SEGMENT: Format = Format(
    |it| !matches!(it, "." | "..") && !it.contains(['/', '%']),
    "may not be '.' or '..', or contain '/' or '%'",
);
pub(crate) const LABEL_VALUE: Format = Format(
    |it| {
        it.is_empty() || (it.len() <= 63 && is_bounded(it, |it| it.is_ascii_alphanumeric(), "-_."))
    },
    "must be at most 63 letters, digits, '-', '_' or '.'",
);
pub(crate) const QUALIFIED: Format = Format(
    |it| {
        let (prefix, name) = it.split_once('/').unwrap_or(("a", it));
        SUBDOMAIN.allows(prefix) && !name.is_empty() && LABEL_VALUE.allows(name)
    },
    "must be a name of at most 63 letters, digits, '-', '_' or '.', \
     with an optional DNS prefix and '/'",
);
pub(crate) const DOMAIN_PATH: Format = Format(
    |it| {
        it.split_once('/').is_some_and(|(host, path)| {
            SUBDOMAIN.allows(host) && is_made_of(path, "/-._~%!$&'()*+,;=:")
        })
    },
    "must be a domain-prefixed path, such as \"example.com/name\"",
);
pub(crate) const CONFIG_KEY: Format = Format(
    |it| is_made_of(it, "-_.") && it.len() <= 253 && it != "." && !it.starts_with(".."),
    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
);
pub(crate) const PORT_NAME: Format = Format(
    |it| {
        it.len() <= 15 && is_dns_word(it) && it.contains(char::is_alphabetic) && !it.contains("--")
    },
    "must be at most 15 lowercase letters, digits or single '-', with at least one letter",
);
pub(crate) const DRIVER: Format = Format(
    |it| it.len() <= 63 && SUBDOMAIN.allows(&it.to_lowercase()),
    "must be an RFC 1123 subdomain of at most 63 characters",
);
pub(crate) const IDENTIFIER: Format = Format(
    |it| is_made_of(it, "_") && !it.starts_with(|it: char| it.is_ascii_digit()),
    "must consist of letters, digits and '_', and not start with a digit",
);
pub(crate) const NOT_EMPTY: Format = Format(|it| !it.is_empty(), "must not be empty");
pub(crate) const UNPADDED: Format =
    Format(|it| it.trim() == it, "must not have leading or trailing whitespace");
pub(crate) const NOT_BLANK: Format = Format(|it| !it.trim().is_empty(), "must not be blank");
pub(crate) const NO_BACKSTEPS: Format =
    Format(|it| !it.split('/').any(|it| it == ".."), "must not contain '..'");
pub(crate) const RELATIVE: Format = Format(
    |it| !it.starts_with('/') && NO_BACKSTEPS.allows(it),
    "must be a relative path without '..'",
);
pub(crate) const ABSOLUTE: Format = Format(|it| it.starts_with('/'), "must be an absolute path");
pub(crate) const IP: Format =
    Format(|it| address(it).is_some(), "must be a valid IP address, such as 10.9.8.7");
pub(crate) const CIDR: Format =
    Format(|it| network(it).is_some(), "must be a valid CIDR value, such as 10.9.8.0/24");
/// Newer fields take only the one spelling that every parser reads alike.
pub(crate) const CANONICAL_IP: Format = Format(
    |it| address(it).is_some_and(|address| address.to_string() == it),
    "must be an IP address in canonical form",
);
pub(crate) const CANONICAL_CIDR: Format = Format(
    |it| network(it).is_some_and(|network| network.trunc().to_string() == it),
    "must be a CIDR value in canonical form, with no bits set beyond its prefix",
);
/// One that other machines can reach.
pub(crate) const ROUTABLE_IP: Format = Format(
    |it| {
        address(it).is_some_and(|address| {
            let is_local = match address {
                IpAddr::V4(it) => it.is_link_local() || it.octets().starts_with(&[224, 0, 0]),
                IpAddr::V6(it) => it.is_unicast_link_local() || it.segments()[0] & 0xff0f == 0xff02,
            };
            !(is_local || address.is_unspecified() || address.is_loopback())
        })
    },
    "must be a valid IP address that is not unspecified, loopback or link-local",
);

fn is_dns_word(word: &str) -> bool {
    is_bounded(word, |it| it.is_ascii_lowercase() || it.is_ascii_digit(), "-")
}

/// Whether `text` is made of `ends` and `inner` characters, and starts and ends with the former.
pub(crate) fn is_bounded(text: &str, ends: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(ends)
        && text.ends_with(ends)
        && text.chars().all(|it| ends(it) || inner.contains(it))
}

/// Whether `text` is one or more letters, digits and `others`.
pub(crate) fn is_made_of(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
}

/// An address as older fields are read: an octet may have leading zeros.
pub(crate) fn address(text: &str) -> Option<IpAddr> {
    let padded = || {
        let octet = |it: &str| it.parse::<u8>().ok().filter(|_| !it.starts_with('+'));
        let octets: [u8; 4] =
            text.split('.').map(octet).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Ipv4Addr::from(octets).into())
    };
    text.parse::<IpAddr>().ok().map(|it| it.to_canonical()).or_else(padded)
}

pub(crate) fn network(text: &str) -> Option<IpNet> {
    let (first, bits) = text.split_once('/')?;
    IpNet::new(address(first)?, bits.parse().ok()?).ok()
}

pub(crate) fn percentage(text: &str) -> Option<i64> {
    text.strip_suffix('%').filter(|it| it.bytes().all(|it| it.is_ascii_digit()))?.parse().ok()
}
