//! Our own ConfigMap for node agents.

use std::{sync::Arc, time::UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Namespace;
use reconvoy::{
    Access, Context, Key, Outcome, Output, Reader, Result, Rights, Source, Stored, Verb,
};

use super::keys::Keys;
use crate::{
    api::names::{SKIP, SYSTEM},
    effects::config_map::ConfigMaps,
    model::{KubeletSettings, Payload},
    node_config::{CONFIG_MAP, Data, SigningKey, signed},
    observe::{Kinds, NodeView, Sources, occupants::NAMED, terms::*},
    spec::Plan,
};

inputs! {
    pub(super) struct Publisher(kinds: &Kinds, plan: &Output<Plan>) {
        sources: Sources = Sources::declare(kinds),
        plan: Arc<Plan> = plan,
        /// What was last published. It is stored first, so the ConfigMap is never believed.
        publication: Stored<Payload> = Stored::declare("publication"),
        maps: ConfigMaps = ConfigMaps::in_system(CONFIG_MAP),
        keys: Keys = Keys::declare(),
        system: Access =
            Access::declare(Rights::of(&Source::<Namespace>::all().only(SYSTEM), &[Verb::Get])),
    }
}

impl Publisher {
    /// It ends with the settings that every node may take at once.
    pub(super) async fn reconcile<P>(
        self,
        _: P,
        context: Context,
    ) -> Result<(Outcome, KubeletSettings)> {
        let (plan, next) =
            (&self.plan, self.plan.settings.kubelet.as_ref().map(|it| it.edition.clone()));
        let is_left = plan.settings.frozen && !plan.stage().is_under_way();
        if is_left || (next.is_none() && !plan.on_host()) {
            let outcome = ready!("Unneeded", "there is nothing for node agents");
            return Ok((outcome, KubeletSettings::default()));
        }
        let (last, nodes) = (self.publication.recall().await?, self.sources.nodes.read().await?);
        let keys = self.keys.get(last.is_some(), &context).await?;
        let public = keys.iter().map(|key| BASE64_STANDARD.encode(key.public())).collect();
        let placement = (plan.on_host() && !plan.is_idle()).then(|| plan.stage().placement());
        let in_effect: Vec<_> = nodes.terms().into_iter().map(|InEffect(id)| id).collect();
        let mut payload = Payload::after(last.as_ref(), public, placement, next, &in_effect);
        if last.as_ref() != Some(&payload) {
            let system = kube::Api::<Namespace>::all(self.system.client()).get_opt(SYSTEM).await?;
            payload.cluster = system.and_then(|it| it.metadata.uid).unwrap_or_default();
            // The clock keeps it rising even across a ClusterNetwork that is made anew.
            let now = context.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
            payload.counter = (now as u64).max(payload.counter.saturating_add(1));
            self.publication.remember(Some(&payload)).await?;
        }
        // Signing is dear, and most passes would repeat the last.
        let data = context.memo(|last: &mut Option<(Payload, Data)>| {
            last.take_if(|(signed, _)| *signed != payload);
            last.get_or_insert_with(|| (payload.clone(), signed::seal(&payload, &keys))).1.clone()
        });
        self.maps.keep(&Key::new(SYSTEM, CONFIG_MAP), |it| it.data = Some(data), &context).await?;
        Ok((self.outcome(&payload, &keys, &nodes), payload.settled.kubelet))
    }

    fn outcome(&self, payload: &Payload, keys: &[SigningKey], nodes: &Reader<NodeView>) -> Outcome {
        // k8sd takes the settings too, and does not report.
        let kubelet = self.plan.settings.kubelet.as_ref().filter(|it| it.k8sd_key.is_none());
        let needs_agents = kubelet.is_some_and(|it| it.edition.kubelet.flags().next().is_some());
        if needs_agents && nodes.has(&NodeFact::LacksAgent) {
            let silent = nodes.find(&NodeFact::LacksAgent).into_iter().take(NAMED);
            let names = silent.map(|it| it.key().to_string()).collect::<Vec<_>>().join(", ");
            let remedy = format!("run one, or annotate the node with {SKIP}=true");
            let cause = "since no agent reports from there";
            return waiting!(
                "NoAgent",
                "spec.kubelet is not in effect on {names}, {cause}; {remedy}"
            );
        }
        let ids: Vec<_> = keys.iter().map(SigningKey::id).collect();
        let behind = nodes.terms().into_iter().find(|Trusted(known)| *known != ids);
        match behind.and_then(|known| Some(nodes.find(&known).first()?.key().clone())) {
            Some(node) => waiting!(
                "Distributing",
                "{node} does not trust the present keys yet, so remove none"
            ),
            None if payload.next.is_some() => {
                waiting!("Rolling", "new kubelet settings are going out")
            }
            None => ready!("Published", "signed by {}", ids.join(", ")),
        }
    }
}
