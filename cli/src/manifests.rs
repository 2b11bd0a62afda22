//! `reconvoy manifests`.

use clap::builder::PossibleValuesParser;
use reconvoy_reconcilers::admin::{self, HelmInput};

use crate::{Failure, print};

#[derive(clap::Args)]
pub(crate) struct Manifests {
    /// Only the ClusterNetwork CRD
    #[arg(long)]
    crd_only: bool,
    /// The operator's image, as built from the Containerfile [default: reconvoy, tagged with this version]
    #[arg(long)]
    image: Option<String>,
    /// The operator's namespace, which must exist
    #[arg(short, long, default_value = "kube-system", value_parser = namespace)]
    namespace: String,
    /// An address of the API server that needs no Service [default: port 6443 of a control-plane node]
    #[arg(long, value_name = "HOST:PORT", value_parser = endpoint)]
    api_server: Option<(String, u16)>,
    /// Leave out a feature and its rights; may be repeated
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(admin::Manifests::FEATURES))]
    disable: Vec<String>,
    /// Allow charts at or under this reference or path; may be repeated [default: Cilium's own]
    #[arg(long, value_name = "SOURCE")]
    allow_charts: Vec<String>,
    /// A Secret of environment variables for Helm, such as HTTPS_PROXY
    #[arg(long, value_name = "SECRET")]
    helm_env: Option<String>,
    /// A ConfigMap of CA certificates that Helm is to trust
    #[arg(long, value_name = "CONFIGMAP")]
    helm_ca: Option<String>,
    /// A docker-registry Secret with which Helm logs in to the chart's registry
    #[arg(long, value_name = "SECRET")]
    registry_login: Option<String>,
    /// Mount cilium-VERSION.tgz files at /charts, and allow them: configmap/NAME or pvc/NAME
    #[arg(long, value_name = "KIND/NAME", value_parser = chart_volume)]
    chart_volume: Option<HelmInput>,
    /// A further annotation by which workloads opt in to the proxy; may be repeated
    #[arg(long, value_name = "KEY")]
    inject_annotation: Vec<String>,
    /// Serve metrics and a liveness probe on this port of the operator's nodes
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    probes_port: Option<u16>,
    /// Answer the webhook on this port of the operator's nodes
    #[arg(long, value_name = "PORT", default_value_t = admin::Manifests::WEBHOOK_PORT, value_parser = clap::value_parser!(u16).range(1024..))]
    webhook_port: u16,
    /// Have the API server call the webhook here, for an operator outside the cluster
    #[arg(long, value_name = "URL", value_parser = https_url, conflicts_with = "webhook_port")]
    webhook_url: Option<String>,
}

fn https_url(text: &str) -> Result<String, &'static str> {
    let host = text.strip_prefix("https://").map(|it| it.trim_end_matches('/'));
    let is_plain = host.is_some_and(|it| !it.is_empty() && !it.contains(['/', '?', '#', '@']));
    is_plain.then(|| text.into()).ok_or("write it as https://192.0.2.10:9473")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let spelt = text.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
    let is_name = spelt && (1..=63).contains(&text.len()) && text.trim_matches('-') == text;
    is_name.then(|| text.into()).ok_or("use lower-case letters, digits and '-'")
}

fn endpoint(text: &str) -> Result<(String, u16), &'static str> {
    let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'));
    parts
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']).into(), port.parse().ok()?)))
        .ok_or("write it as 192.0.2.10:6443")
}

fn chart_volume(text: &str) -> Result<HelmInput, &'static str> {
    match text.split_once('/').filter(|(_, name)| !name.is_empty()) {
        Some(("configmap" | "cm", name)) => Ok(HelmInput::ChartConfigMap(name.into())),
        Some(("pvc" | "persistentvolumeclaim", name)) => Ok(HelmInput::ChartClaim(name.into())),
        _ => Err("write it as configmap/NAME or pvc/NAME"),
    }
}

impl Manifests {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let mut manifests = admin::Manifests::default().namespace(&self.namespace);
        manifests = self.image.iter().fold(manifests, |it, image| it.image(image));
        manifests =
            self.api_server.iter().fold(manifests, |it, (host, port)| it.api_server(host, *port));
        manifests = self.disable.iter().fold(manifests, |it, feature| it.disable(feature));
        manifests = self.allow_charts.iter().fold(manifests, |it, source| it.allow_charts(source));
        manifests =
            self.inject_annotation.iter().fold(manifests, |it, key| it.inject_annotation(key));
        manifests = self.probes_port.into_iter().fold(manifests, admin::Manifests::probes_port);
        manifests = self
            .webhook_url
            .iter()
            .fold(manifests.webhook_port(self.webhook_port), |it, url| it.webhook_url(url));
        let inputs = [
            self.helm_env.map(HelmInput::Environment),
            self.helm_ca.map(HelmInput::Certificates),
            self.registry_login.map(HelmInput::RegistryLogin),
            self.chart_volume,
        ];
        manifests = inputs.into_iter().flatten().fold(manifests, admin::Manifests::helm_input);
        if self.namespace != "kube-system" && !self.crd_only {
            print(&format!(
                "# The namespace must exist, and admit pods on the host's network:\n\
                 #   kubectl create namespace {0}\n\
                 #   kubectl label namespace {0} pod-security.kubernetes.io/enforce=privileged\n",
                self.namespace
            ))?;
        }
        let objects = manifests
            .objects()
            .into_iter()
            .filter(|it| !self.crd_only || it["kind"] == "CustomResourceDefinition");
        let documents: Vec<_> = objects
            .map(|it| serde_saphyr::to_string(&it))
            .collect::<Result<_, _>>()
            .map_err(Failure::runtime)?;
        print(&documents.join("---\n"))
    }
}
