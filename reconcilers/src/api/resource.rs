//! The `ClusterNetwork` resource.
//!
//! Values are kept as they were written, and checked by `config`. That way one bad value
//! cannot make the whole object undecodable, and its section can say what is wrong.

#![expect(
    unreachable_pub,
    reason = "kube's derive makes a hidden copy of the spec for its CEL rules"
)]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{
    apis::meta::v1::{Condition, LabelSelector},
    util::intstr::IntOrString,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::rules;

/// The only name that a `ClusterNetwork` may have.
pub const NAME: &str = "cluster";

macro_rules! sections {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        $(#[$meta])*
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {$(
            $(#[$field_meta])*
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub $field: Option<$kind>,
        )*}
    )*};
}

sections! {
    /// The cluster's network: its outbound proxy, its CNI, and who routes Services.
    #[derive(CustomResource)]
    #[kube(group = "reconvoy.dev", version = "v1alpha1", kind = "ClusterNetwork")]
    #[kube(validation = Rule::new("self.metadata.name == 'cluster'").message("the only ClusterNetwork is named cluster"))]
    #[schemars(extend("x-kubernetes-validations" = rules::spec()))]
    #[kube(status = "ClusterNetworkStatus", doc = "The network of a cluster. There is one, named cluster.")]
    #[kube(printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#)]
    #[kube(printcolumn = r#"{"name":"Detail","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#)]
    pub struct ClusterNetworkSpec {
        /// The ranges of pod addresses. They may only grow.
        #[serde(rename = "podCIDRs")]
        pub pod_cidrs: Vec<String>,
        /// The ranges of Service addresses.
        #[serde(rename = "serviceCIDRs")]
        pub service_cidrs: Vec<String>,
        /// The DNS domain of Services: cluster.local by default.
        pub cluster_domain: String,
        /// An address of the API server that needs neither a Service nor cluster DNS.
        pub api_server: ApiServer,
        /// The outbound proxy to inject into workloads that opt in.
        pub proxy: Proxy,
        /// Whether kube-proxy runs.
        pub kube_proxy: KubeProxy,
        /// The Cilium release.
        pub cilium: Cilium,
        /// Kubelet flags for node agents.
        pub kubelet: Kubelet,
        /// The pace of all work on nodes.
        pub rollout: NodeRollout,
    }

    /// An address of the API server.
    pub struct ApiServer {
        /// A name or an IP address.
        pub host: String,
        /// 6443 by default.
        pub port: i64,
    }

    /// An outbound proxy.
    pub struct Proxy {
        /// The value of HTTP_PROXY.
        pub http_proxy: String,
        /// The value of HTTPS_PROXY.
        pub https_proxy: String,
        /// What is reached directly, besides the cluster's own names and ranges.
        pub no_proxy: Vec<String>,
        /// Entries to leave out of NO_PROXY, such as the API server's host. ipv6, services and nodes stand for all of their sort.
        pub no_proxy_omit: Vec<String>,
        /// Leaves out the lower-case spellings, although curl and APT read only those.
        pub upper_case_only: bool,
        /// A Secret with the keys username and password.
        pub credentials_secret_ref: Reference,
        /// The namespaces to which credentials may go.
        pub credential_namespaces: LabelSelector,
        /// A ConfigMap with the key ca-bundle.crt.
        #[serde(rename = "trustedCA")]
        pub trusted_ca: Reference,
        /// OpenShift, to take the values from its Proxy.
        pub from: String,
        /// Admission, Patch or Apply. By default Admission, or Patch if the operator serves no webhook.
        pub write: String,
        /// The pace at which healthy workloads are changed.
        pub rollout: WorkloadRollout,
    }

    /// The pace at which healthy workloads are changed.
    pub struct WorkloadRollout {
        /// How many may be rolling at once: 25% by default.
        pub max_unavailable: IntOrString,
        /// How long one may take before the rollout halts: 10m by default.
        pub timeout: String,
    }

    /// kube-proxy's settings, as in an AKS kubeProxyConfig block.
    #[schemars(extend("x-kubernetes-validations" = rules::kube_proxy()))]
    pub struct KubeProxy {
        /// False hands every node over to the CNI, and true brings kube-proxy back. Unset keeps the last goal.
        pub enabled: bool,
        /// DaemonSet or HostService.
        #[schemars(length(max = 32))]
        pub runs_as: String,
        /// IPTABLES, IPVS or NFTABLES.
        #[schemars(length(max = 32))]
        pub mode: String,
        /// Settings for the mode IPVS.
        pub ipvs_config: IpvsConfig,
    }

    /// Settings for the mode IPVS.
    #[schemars(extend("x-kubernetes-validations" = rules::ipvs()))]
    pub struct IpvsConfig {
        /// RoundRobin or LeastConnection.
        #[schemars(length(max = 32))]
        pub scheduler: String,
        /// The timeout of idle TCP sessions.
        #[schemars(range(min = 1))]
        pub tcp_timeout_seconds: i32,
        /// The timeout of TCP sessions after a FIN.
        #[schemars(range(min = 1))]
        pub tcp_fin_timeout_seconds: i32,
        /// The timeout of UDP packets.
        #[schemars(range(min = 1))]
        pub udp_timeout_seconds: i32,
        /// Another spelling of tcpTimeoutSeconds.
        #[serde(rename = "TCPTimeoutSeconds")]
        #[schemars(range(min = 1))]
        pub tcp_timeout_in_capitals: i32,
        /// Another spelling of tcpFinTimeoutSeconds.
        #[serde(rename = "TCPFINTimeoutSeconds")]
        #[schemars(range(min = 1))]
        pub tcp_fin_timeout_in_capitals: i32,
        /// Another spelling of udpTimeoutSeconds.
        #[serde(rename = "UDPTimeoutSeconds")]
        #[schemars(range(min = 1))]
        pub udp_timeout_in_capitals: i32,
    }

    /// The Cilium release. Whoever may edit its chart or values is in effect cluster-admin.
    #[schemars(extend("x-kubernetes-validations" = rules::cilium()))]
    pub struct Cilium {
        /// Someone else's CNI, vouched to replace kube-proxy.
        pub external: bool,
        /// The chart's version, such as 1.19.4.
        pub version: String,
        /// Where the chart comes from and what the release is called.
        pub helm: HelmRelease,
        /// A ConfigMap to write the values to, instead of running Helm.
        pub config_map: Reference,
        /// Where the replacement answers load balancers: 0.0.0.0:10256 by default, and nowhere if empty.
        pub healthz_bind_address: String,
        /// Whether the replacement serves each Service's healthCheckNodePort: true by default.
        pub node_port_health_check: bool,
        /// Your own Helm values.
        #[schemars(schema_with = "any_object")]
        pub values: Map<String, Value>,
        /// Paths of values to set to null, which removes the chart's default. kubectl may drop a null in values.
        pub null_values: Vec<String>,
        /// A Secret with further values under the key values.yaml.
        pub values_secret_ref: Reference,
    }

    /// A Helm release.
    pub struct HelmRelease {
        /// An OCI reference, a repository or chart URL, a chart file, or a folder of cilium-VERSION.tgz files.
        pub chart: String,
        /// cilium by default.
        pub release: String,
        /// kube-system by default.
        pub namespace: String,
    }

    /// Kubelet flags. Unset leaves a flag alone, and an empty string removes it.
    pub struct Kubelet {
        /// The flag --cluster-dns.
        #[serde(rename = "clusterDNS")]
        pub cluster_dns: String,
        /// The flag --cluster-domain.
        pub cluster_domain: String,
        /// The flag --cloud-provider.
        pub cloud_provider: String,
        /// Publishing for k8sd nodes.
        pub k8sd: K8sd,
    }

    /// Publishing for k8sd nodes.
    pub struct K8sd {
        /// The Secret with k8sd's signing key.
        pub signing_key_secret_ref: Reference,
    }

    /// The pace of all work on nodes.
    pub struct NodeRollout {
        /// How many nodes may be in transit: 1 by default.
        pub max_unavailable: IntOrString,
        /// How long one step on one node may take before the rollout halts: 10m by default.
        pub timeout: String,
        /// How long a node must stay healthy before the next starts: 30s by default.
        pub soak: String,
        /// Whether to empty a node and take it out of load balancers before it switches: true by default.
        pub drain: bool,
        /// The risks that are accepted, by the names that refusals give.
        pub accept: Vec<String>,
        /// Starts no further node.
        pub paused: bool,
        /// Only these nodes, for now. One that has switched and is taken out of it goes back.
        pub node_selector: LabelSelector,
    }

    /// A namespaced object.
    pub struct Reference {
        /// Its namespace.
        pub namespace: String,
        /// Its name.
        pub name: String,
    }

    /// How things stand.
    pub struct ClusterNetworkStatus {
        /// One per sub-reconciler, and Ready for all of them.
        pub conditions: Vec<Condition>,
        /// Whether the cluster has, or is moving to, kube-proxy.
        pub kube_proxy_enabled: bool,
        /// The handover's stage.
        pub stage: String,
        /// Cilium's release, once it has been taken over. The admission policy guards it.
        pub cilium_release: Reference,
        /// Whether we decide where kube-proxy's DaemonSet runs. The admission policy then guards that.
        pub kube_proxy_steered: bool,
        /// The number of nodes in each state.
        pub nodes: BTreeMap<String, u32>,
        /// The number of opted-in workloads with each outcome.
        pub workloads: BTreeMap<String, u32>,
        /// Up to 20 nodes that need attention, worst first.
        pub node_remarks: Vec<Remark>,
        /// Up to 20 workloads that need attention, worst first. Events tell of all.
        pub workload_remarks: Vec<Remark>,
        /// Up to 20 names inside the cluster that NO_PROXY cannot cover.
        pub proxied_inside: Vec<String>,
    }

    /// What there is to say about one node or workload.
    pub struct Remark {
        /// Which it is.
        pub name: String,
        /// Why, in one word.
        pub reason: String,
        /// Why, for a person.
        pub message: String,
    }
}

fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
