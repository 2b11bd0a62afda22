//! What to inject, and at what pace.

use std::{collections::BTreeMap, fmt, time::Duration};

use kube::core::Selector;
use reconvoy::Limit;

use super::{
    identity::Identity,
    no_proxy::{Bypass, is_domain, omissions},
    route::Route,
    url::{self, InvalidProxy, ProxyUrl},
};
use crate::{
    proxy_env::model::{
        local::{self, Locality},
        offer::{ADJUSTMENTS, PROXY_NAMES, spellings},
    },
    spec::{Checked, Problem, Ranges},
};

pub(super) const API_HOST: &str = "apiServer.host";

/// A proxy setting that is known to be valid. Publish one before [`ProxyEnv`](crate::proxy_env::ProxyEnv).
///
/// ```
/// use reconvoy_reconcilers::proxy_env::ProxySettings;
///
/// let settings = ProxySettings::builder()
///     .https_proxy("proxy.example.com:3128")
///     .no_proxy("b.example.com; *.a.example.com")
///     .build()?;
/// assert_eq!(settings.variables()["no_proxy"], ".a.example.com,b.example.com");
/// # Ok::<(), reconvoy_reconcilers::proxy_env::InvalidProxy>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct ProxySettings {
    /// For HTTP and for HTTPS.
    pub(crate) urls: [Option<ProxyUrl>; 2],
    pub(crate) bypass: Bypass,
    /// If `NO_PROXY` gets the local names: which of them are left out.
    pub(crate) local_names_but: Option<Vec<String>>,
    pub(crate) delivery: Delivery,
    warnings: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Delivery {
    pub(crate) upper_case_only: bool,
    write: Option<WriteMode>,
    pub(crate) limit: Limit,
    pub(crate) timeout: Duration,
    pub(crate) credential_namespaces: Option<Selector>,
    /// Goes into the names of copies, so that a name gives no way to guess a password.
    pub(crate) salt: String,
    pub(crate) trusted_ca: Option<String>,
}

/// How a workload is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[non_exhaustive]
pub enum WriteMode {
    /// One guarded JSON patch, which leaves the installer free to remove or rename a container.
    #[default]
    Patch,
    /// One server-side apply. It co-owns each injected container, so an installer that also
    /// applies cannot remove that container until it has opted out.
    Apply,
    /// A webhook gives each pod its entries as it is created, and the workload's own fields stay as
    /// they are. It needs [`ProxyEnv::at_admission`](crate::proxy_env::ProxyEnv::at_admission).
    Admission,
}

/// Builds [`ProxySettings`].
#[derive(Clone, Default, PartialEq)]
#[must_use]
pub struct ProxySettingsBuilder {
    pub(crate) urls: [String; 2],
    login: Option<String>,
    cluster: Option<(String, [Vec<String>; 2])>,
    verbatim: Option<Bypass>,
    additions: Vec<(String, &'static str)>,
    omissions: Vec<String>,
    delivery: Delivery,
}

impl Default for Delivery {
    fn default() -> Self {
        Self {
            upper_case_only: false,
            write: None,
            limit: Limit::Percent(25),
            timeout: Duration::from_secs(600),
            credential_namespaces: None,
            salt: String::new(),
            trusted_ca: None,
        }
    }
}

impl ProxySettings {
    /// Settings with no proxy yet.
    pub fn builder() -> ProxySettingsBuilder {
        ProxySettingsBuilder::default()
    }

    /// No proxy: whatever was injected is removed.
    pub fn none() -> Self {
        let (urls, bypass, local_names_but, delivery, warnings) = Default::default();
        Self { urls, bypass, local_names_but, delivery, warnings }
    }

    /// The proxy variables that a container gets, with credentials masked.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let [http, https] = self.urls.each_ref().map(|url| url.as_ref().map(ToString::to_string));
        let list = Some(self.bypass.text()).filter(|it| !it.is_empty() && self.has_proxy());
        let set = PROXY_NAMES.into_iter().zip([http, https, list]);
        set.flat_map(|(name, it)| {
            spellings(name, self.delivery.upper_case_only)
                .filter_map(move |name| Some((name, it.clone()?)))
        })
        .collect()
    }

    /// Each entry of `NO_PROXY`, and where it comes from.
    pub fn origins(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.bypass.origins().filter(|_| self.has_proxy())
    }

    /// What was repaired in the input, or may surprise.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether a request for this URL would go through the proxy.
    ///
    /// # Errors
    /// If the text is not a URL.
    pub fn route(&self, url: &str) -> Result<Route, InvalidProxy> {
        let route = self.route_among(url, &Locality::default())?;
        let is_short = route.proxy.is_some()
            && self.local_names_but.is_some()
            && local::can_stand_alone(&route.host)
            && !route.host.contains(['.', ':']);
        let note =
            "but a pod goes direct if its namespace has a Service of this name when it starts";
        Ok(Route { note: is_short.then(|| note.into()), ..route })
    }

    /// The same for a pod that starts now.
    pub(crate) fn route_among(
        &self,
        url: &str,
        locality: &Locality,
    ) -> Result<Route, InvalidProxy> {
        let (mut variables, omitted) = (self.variables(), self.local_names_but.iter());
        let local: Vec<_> = omitted.flat_map(|it| locality.names(it).0).collect();
        let lists = variables
            .iter_mut()
            .filter(|it| it.0.eq_ignore_ascii_case(PROXY_NAMES[2]) && it.1 != "*");
        lists.for_each(|(_, list)| list.extend(local.iter().flat_map(|it| [",", &it.0])));
        let route = Route::of(url, &variables)?;
        let mut origins = self.origins().chain(local.iter().map(|it| (&*it.0, it.1)));
        let origin = origins.find(|it| Some(it.0) == route.entry.as_deref()).map(|it| it.1);
        Ok(Route { origin, ..route })
    }

    pub(crate) fn has_proxy(&self) -> bool {
        self.urls.iter().any(Option::is_some)
    }

    pub(crate) fn has_credentials(&self) -> bool {
        self.urls.iter().flatten().any(|url| url.login.is_some())
    }

    pub(crate) fn mode(&self, identity: &Identity) -> WriteMode {
        let usual = identity.notice.as_ref().map_or(WriteMode::Patch, |_| WriteMode::Admission);
        self.delivery.write.unwrap_or(usual)
    }
}

impl fmt::Debug for ProxySettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.variables().fmt(f)
    }
}

impl ProxySettingsBuilder {
    /// Sets the proxy for `http://` URLs. A missing scheme is taken to be `http://`.
    pub fn http_proxy(mut self, url: &str) -> Self {
        self.urls[0] = url.into();
        self
    }

    /// Sets the proxy for `https://` URLs.
    pub fn https_proxy(mut self, url: &str) -> Self {
        self.urls[1] = url.into();
        self
    }

    /// Adds entries to `NO_PROXY`, separated by commas, semicolons or white space.
    pub fn no_proxy(mut self, list: &str) -> Self {
        self.additions.push((list.into(), "noProxy"));
        self
    }

    /// Takes entries out of `NO_PROXY`. The words `ipv6`, `services` and `nodes` stand for all of their sort.
    pub fn omit(mut self, list: &str) -> Self {
        self.omissions.push(list.into());
        self
    }

    /// Adds loopback and the cluster's own names, ranges and API Service to `NO_PROXY`. The running injector
    /// then adds the short names of Services and the nodes' addresses too, if it may read them.
    pub fn cluster(mut self, domain: &str, pods: &[String], services: &[String]) -> Self {
        self.cluster = Some((domain.into(), [pods.into(), services.into()]));
        self
    }

    pub(crate) fn api_host(mut self, host: &str) -> Self {
        self.additions.push((host.into(), API_HOST));
        self
    }

    pub(crate) fn finished_list(mut self, list: &str, origin: &'static str) -> Self {
        self.verbatim = Some(Bypass::verbatim(list, origin));
        self
    }

    /// Logs in to both proxies, in place of any credentials in their URLs.
    pub fn credentials(mut self, user: &str, password: &str) -> Self {
        self.login = Some(url::login(user, password));
        self
    }

    /// Selects the namespaces to which credentials may be copied: none by default. Whoever can
    /// annotate a workload there can read them.
    pub fn credential_namespaces(mut self, selector: impl Into<Selector>) -> Self {
        self.delivery.credential_namespaces = Some(selector.into());
        self
    }

    /// Mixes a text into the digest that names the copies of the credentials, so that the name
    /// cannot be used to test guesses. The UID of the object that holds them serves well.
    pub fn salt(mut self, salt: &str) -> Self {
        self.delivery.salt = salt.into();
        self
    }

    /// Has these PEM certificates mounted, together with the public roots.
    pub fn trusted_ca(mut self, pem: &str) -> Self {
        self.delivery.trusted_ca = Some(pem.trim().replace("\r\n", "\n") + "\n");
        self
    }

    /// Leaves out the lower-case spellings, although curl and APT read only those.
    pub fn upper_case_only(mut self) -> Self {
        self.delivery.upper_case_only = true;
        self
    }

    /// Sets how workloads are written: by default at admission if the injector has webhooks, and
    /// else by a patch.
    pub fn write(mut self, mode: WriteMode) -> Self {
        self.delivery.write = Some(mode);
        self
    }

    /// Sets how many healthy workloads may roll at once, and how long one may take before the
    /// rollout halts: 25% and ten minutes by default.
    pub fn rollout(mut self, limit: Limit, timeout: Duration) -> Self {
        (self.delivery.limit, self.delivery.timeout) = (limit, timeout);
        self
    }

    /// Checks and normalises the settings.
    ///
    /// # Errors
    /// If a URL, an entry or the CA bundle is invalid.
    pub fn build(self) -> Result<ProxySettings, InvalidProxy> {
        self.checked().map_err(InvalidProxy)
    }

    pub(crate) fn checked(self) -> Checked<ProxySettings> {
        let mut warnings = Vec::new();
        let mut urls = [
            ProxyUrl::parse("proxy.httpProxy", &self.urls[0], &mut warnings)?,
            ProxyUrl::parse("proxy.httpsProxy", &self.urls[1], &mut warnings)?,
        ];
        for url in urls.iter_mut().flatten() {
            url.login = self.login.clone().or(url.login.take());
        }
        let is_ours = self.verbatim.is_none() && self.cluster.is_some();
        let local_names_but =
            is_ours.then(|| self.omissions.iter().flat_map(|it| omissions(it)).collect());
        let mut bypass = match (self.verbatim, &self.cluster) {
            (Some(list), _) => list,
            (None, Some((domain, [pods, services]))) => {
                let rule = "is not a domain; write it as cluster.local";
                require!(is_domain(domain.trim()), "clusterDomain", "{domain:?} {rule}");
                Bypass::of_cluster(&Ranges::parse(pods, services)?, domain)
            }
            (None, None) => Bypass::default(),
        };
        for (list, origin) in &self.additions {
            bypass.add(list, origin, &mut warnings)?;
        }
        for list in &self.omissions {
            bypass.omit(list).map_err(|Problem(_, why)| Problem("proxy.noProxyOmit", why))?;
        }
        if let Some(pem) = &self.delivery.trusted_ca {
            let is_bundle =
                pem.contains("-----BEGIN CERTIFICATE-----") && !pem.contains("PRIVATE KEY");
            require!(
                is_bundle,
                "proxy.trustedCA",
                "must hold PEM certificates, and no private key"
            );
        }
        let settings = ProxySettings {
            urls,
            bypass,
            local_names_but,
            delivery: self.delivery,
            warnings: Vec::new(),
        };
        if settings.has_proxy() && settings.bypass.has_ipv6_range() {
            let remedy = format!("annotate such a workload with {}: ipv6", ADJUSTMENTS[1]);
            warnings.push(format!(
                "NO_PROXY has an IPv6 range, which some clients, such as httpx, fail on; {remedy}"
            ));
        }
        if settings.has_credentials() && settings.delivery.credential_namespaces.is_none() {
            warnings.push(
                "spec.proxy.credentialNamespaces: is unset, so no workload gets the credentials"
                    .into(),
            );
        }
        warnings.dedup();
        Ok(ProxySettings { warnings, ..settings })
    }
}
