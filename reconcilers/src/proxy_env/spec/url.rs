//! A proxy's URL, with its credentials kept apart. No message quotes the text.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    spec::{Checked, Problem},
    support::secrecy::MASK,
};

/// What RFC 3986 does not allow as it is in a user name or password.
#[rustfmt::skip]
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'!').remove(b'$').remove(b'&')
    .remove(b'(').remove(b')').remove(b'*').remove(b',').remove(b';').remove(b'=');

/// A proxy setting that cannot be used. Its text never repeats a URL.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", .0.0.trim_start_matches("proxy."), .0.1)]
pub struct InvalidProxy(pub(crate) Problem);

#[derive(Clone, PartialEq)]
pub(crate) struct ProxyUrl {
    scheme: String,
    /// `user:password`, percent-encoded.
    pub(crate) login: Option<String>,
    address: String,
}

pub(crate) fn login(user: &str, password: &str) -> String {
    format!("{}:{}", utf8_percent_encode(user, RESERVED), utf8_percent_encode(password, RESERVED))
}

impl ProxyUrl {
    /// `None` for an empty text.
    pub(crate) fn parse(
        field: &'static str,
        text: &str,
        warnings: &mut Vec<String>,
    ) -> Checked<Option<Self>> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        let is_scheme =
            |(scheme, _): &(&str, &str)| scheme.bytes().all(|it| it.is_ascii_alphanumeric());
        let (scheme, rest) = text.split_once("://").filter(is_scheme).unwrap_or_else(|| {
            warnings.push(format!("spec.{field}: has no scheme, so http:// is assumed"));
            ("http", text)
        });
        let (login, address) =
            rest.rsplit_once('@').map_or((None, rest), |(login, address)| (Some(login), address));
        let rule = "its credentials have a character that must be percent-encoded: write # as %23, / as %2F, ? as %3F, @ as %40, % as %25 and a space as %20";
        require!(login.is_none_or(is_encoded), field, "{rule}");
        let login = login.filter(|it| !it.is_empty()).map(String::from);
        let url = Self { scheme: scheme.to_ascii_lowercase(), login, address: address.into() };
        let is_proxy = |url: url::Url| {
            matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h")
                && url.has_host()
                && url.port() != Some(0)
        };
        // The parser forgives much that other clients do not.
        let bare = address.strip_suffix('/').unwrap_or(address);
        let is_plain = bare.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._:[]".contains(&it));
        let is_valid = is_plain && url::Url::parse(&url.without_login()).is_ok_and(is_proxy);
        require!(
            is_valid,
            field,
            "is not a proxy's URL; write it as http://proxy.example.com:3128"
        );
        Ok(Some(url))
    }

    pub(crate) fn without_login(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// The whole URL if it has credentials. It belongs in a Secret and nowhere else.
    pub(crate) fn secret(&self) -> Option<String> {
        Some(format!("{}://{}@{}", self.scheme, self.login.as_ref()?, self.address))
    }
}

impl fmt::Display for ProxyUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.login {
            Some(_) => write!(f, "{}://{MASK}@{}", self.scheme, self.address),
            None => f.write_str(&self.without_login()),
        }
    }
}

fn is_encoded(login: &str) -> bool {
    let is_escape =
        |rest: &str| rest.get(..2).is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
    login.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:%".contains(&it))
        && login.split('%').skip(1).all(is_escape)
}
