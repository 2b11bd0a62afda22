//! `k8sd-config`, for the nodes that k8sd still manages.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use reconvoy::{Context, Key, Outcome, Output, Result, Source};

use crate::{
    api::names::SYSTEM,
    effects::config_map::ConfigMaps,
    model::{KubeletSettings, Placement, k8sd_turns_kube_proxy_off},
    node_config::{Data, K8SD_CONFIG_MAP, K8sdShape, K8sdSigner, k8sd::KUBE_PROXY},
    observe::{Kinds, Sources, terms::SilentMinor},
    spec::{K8SD_KEY_FIELD as FIELD, Plan},
    support::references::References,
};

/// The first k8sd that reads the shape `Map`, by its Kubernetes minor version.
const MAP_READER: u32 = 36;

inputs! {
    pub(super) struct K8sdPublisher(kinds: &Kinds, plan: &Output<Plan>, settled: Output<KubeletSettings>) {
        sources: Sources = Sources::declare(kinds),
        plan: Arc<Plan> = plan,
        settled: Arc<KubeletSettings> = settled,
        maps: ConfigMaps = ConfigMaps::in_system(K8SD_CONFIG_MAP),
        secrets: References = References::declare(Source::<Secret>::all().namespace(SYSTEM)),
    }
}

impl K8sdPublisher {
    pub(super) async fn reconcile<P>(self, _: P, context: Context) -> Result<Outcome> {
        let Self { sources, plan, settled, .. } = &self;
        let kubelet = plan.settings.kubelet.as_ref().filter(|_| !plan.settings.frozen);
        let Some(key) = kubelet.and_then(|it| it.k8sd_key.as_ref()) else {
            return Ok(Outcome::ready());
        };
        // Without taints, which no node applies from here, both readers accept the same signature.
        let mut data: Data = settled.flags().map(|(name, it)| (name.into(), it.into())).collect();
        let has_old =
            sources.nodes.read().await?.terms().iter().any(|SilentMinor(it)| *it < MAP_READER);
        // By then every node has the replacement, and so has any that joins.
        let is_parked = plan.on_host() && plan.stage().placement() == Placement::Parked;
        let mut shape = K8sdShape::Struct;
        if k8sd_turns_kube_proxy_off(is_parked, sources.k8sd_is_told_off().await?, has_old) {
            data.insert(KUBE_PROXY.into(), "false".into());
            shape = K8sdShape::Map;
        }
        let input = (self.secrets.required(FIELD, key).await?.only_text("key.pem")?, data);
        let sign = || K8sdSigner::from_pem(&input.0)?.sign(shape, input.1.clone());
        let signed = context.memo(|last: &mut Option<(_, Result<Data, _>)>| {
            last.take_if(|(signed, _)| *signed != input);
            last.get_or_insert_with(|| (input.clone(), sign())).1.clone()
        });
        let data =
            signed.map_err(|why| blocked!("Invalid", "spec.{FIELD}: the key in {key} {why}"))?;
        // One key too many would void the signature.
        self.maps
            .keep(&Key::new(SYSTEM, K8SD_CONFIG_MAP), |it| it.data = Some(data), &context)
            .await?;
        let why = "k8sd before 1.36 accepts no k8sd-config that turns kube-proxy off, so such nodes run it; give them the Reconvoy agent";
        Ok(if is_parked && has_old { blocked!("NoCommonShape", "{why}") } else { Outcome::ready() })
    }
}
