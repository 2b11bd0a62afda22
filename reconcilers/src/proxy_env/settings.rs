//! The `proxy` section, as the variables that it stands for.

use std::time::Duration;

use reconvoy::Limit;

use super::no_proxy;
use crate::{
    ClusterNetworkSpec,
    config::{Checked, Problem, Ranges, budget, duration, unsupported},
};

/// A proxy setting that is known to be valid. Publish one before [`ProxyEnv`](super::ProxyEnv).
#[derive(Clone, Debug, PartialEq)]
pub struct ProxySettings {
    variables: Vec<(String, String)>,
    pub(super) limit: Limit,
    pub(super) timeout: Duration,
}

impl ProxySettings {
    /// No proxy: whatever was injected is removed.
    pub fn none() -> Self {
        Self { variables: Vec::new(), limit: Limit::Percent(25), timeout: Duration::from_secs(600) }
    }

    /// A proxy for both schemes. `no_proxy` is normalised, and nothing is added to it.
    ///
    /// # Errors
    /// If the URL or an entry is invalid. The message never repeats the URL.
    pub fn new(url: &str, no_proxy: &[String]) -> Result<Self, String> {
        let warnings = &mut Vec::new();
        let checked = proxy_url("proxy", url, warnings)
            .and_then(|url| Ok((url, no_proxy::build(Vec::new(), no_proxy, warnings)?)));
        let (url, direct) = checked.map_err(|Problem(_, why)| why)?;
        Ok(Self { variables: in_both_cases([url.clone(), url, direct]), ..Self::none() })
    }

    /// The names and values, in the order in which they are injected.
    pub fn variables(&self) -> &[(String, String)] {
        &self.variables
    }

    pub(crate) fn from_spec(
        spec: &ClusterNetworkSpec,
        warnings: &mut Vec<String>,
    ) -> Checked<Self> {
        let Some(proxy) = &spec.proxy else { return Ok(Self::none()) };
        unsupported(&[
            ("proxy.credentialsSecretRef", proxy.credentials_secret_ref.is_some()),
            ("proxy.credentialNamespaces", proxy.credential_namespaces.is_some()),
            ("proxy.trustedCA", proxy.trusted_ca.is_some()),
            ("proxy.from", proxy.from.is_some()),
        ])?;
        if let Some(mode) = proxy.write.as_ref().filter(|mode| !mode.eq_ignore_ascii_case("Patch"))
        {
            return Err(Problem(
                "proxy.write",
                format!("{mode:?} is not supported by this release; use Patch"),
            ));
        }
        let http = proxy_url(
            "proxy.httpProxy",
            proxy.http_proxy.as_deref().unwrap_or_default(),
            warnings,
        )?;
        let https = proxy_url(
            "proxy.httpsProxy",
            proxy.https_proxy.as_deref().unwrap_or_default(),
            warnings,
        )?;
        let api_host = spec.api_server.as_ref().and_then(|server| server.host.as_deref());
        let domain = spec.cluster_domain.as_deref().unwrap_or("cluster.local");
        let automatic = no_proxy::automatic(&Ranges::from_spec(spec)?, domain, api_host);
        let direct =
            no_proxy::build(automatic, proxy.no_proxy.as_deref().unwrap_or_default(), warnings)?;
        let rollout = proxy.rollout.clone().unwrap_or_default();
        Ok(Self {
            variables: if http.is_empty() && https.is_empty() {
                Vec::new()
            } else {
                in_both_cases([http, https, direct])
            },
            limit: budget(
                "proxy.rollout.maxUnavailable",
                rollout.max_unavailable.as_ref(),
                Limit::Percent(25),
            )?,
            timeout: duration("proxy.rollout.timeout", rollout.timeout.as_deref(), 600)?,
        })
    }
}

/// Clients disagree on which spelling they read.
fn in_both_cases(values: [String; 3]) -> Vec<(String, String)> {
    let set = super::NAMES.into_iter().zip(values).filter(|(_, value)| !value.is_empty());
    set.flat_map(|(name, value)| [(name.into(), value.clone()), (name.to_lowercase(), value)])
        .collect()
}

/// No message quotes the text, which may hold a password.
fn proxy_url(field: &'static str, text: &str, warnings: &mut Vec<String>) -> Checked<String> {
    let mut text = text.trim().to_owned();
    if text.is_empty() {
        return Ok(text);
    }
    if text.contains('@') {
        return Err(Problem(
            field,
            "holds credentials, which this release cannot deliver safely; remove them".into(),
        ));
    }
    if !text.contains("://") {
        text.insert_str(0, "http://");
        warnings.push(format!("spec.{field}: has no scheme, so http:// is assumed"));
    }
    let is_proxy = |url: url::Url| {
        matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h")
            && url.has_host()
            && matches!(url.path(), "" | "/")
            && url.query().is_none()
            && url.fragment().is_none()
    };
    match url::Url::parse(&text).is_ok_and(is_proxy) && !text.contains(char::is_whitespace) {
        true => Ok(text),
        false => Err(Problem(
            field,
            "is not a proxy's URL; write it as http://proxy.example.com:3128".into(),
        )),
    }
}
