//! Keeping the signed ConfigMaps as the plan wants them.

use std::{sync::Arc, time::UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Namespace, Secret},
};
use reconvoy::{
    Access, Context, Creates, Edits, Error, GraphBuilder, Input, Inputs, Key, Outcome, Output,
    Result, Rights, Source, Stored, Verb, Watched,
};
use serde::{Deserialize, Serialize};

use super::{
    CONFIG_MAP, Data, K8SD_CONFIG_MAP, K8sdShape, K8sdSigner, KEY_SECRET, KubeletSettings,
    SigningKey, k8sd,
    signed::{self, Payload},
};
use crate::{
    ClusterNetwork, SYSTEM,
    handover::{Plan, SKIP_ANNOTATION},
    node_report::Placement,
    observe::{
        Kinds, Sources,
        terms::{InEffect, NodeFact, SilentMinor, Trusted},
    },
    stored::{self, References},
};

/// The first k8sd that reads the shape `Map`, by its Kubernetes minor version.
const MAP_READER: u32 = 36;

pub(crate) fn add_to(
    graph: &mut GraphBuilder<ClusterNetwork>,
    kinds: &Kinds,
    plan: &Output<Plan>,
) -> Output<()> {
    let settled =
        graph.add("publisher", Publisher::declare(kinds, plan), Publisher::reconcile).output();
    let secrets = References::declare(Source::<Secret>::all().namespace(SYSTEM));
    let inputs = (kinds.sources(), plan, settled, Signed::declare(K8SD_CONFIG_MAP), secrets);
    graph.add("k8sd-publisher", inputs, publish_for_k8sd).output()
}

/// What was last published. It is stored first, so the ConfigMap is never believed.
#[derive(Serialize, Deserialize)]
struct Publication(Payload);

/// The settings that every node may take at once.
#[derive(PartialEq)]
struct Settled(KubeletSettings);

struct Publisher {
    sources: Sources,
    plan: Arc<Plan>,
    publication: Stored<Publication>,
    config_map: Signed,
    keys: Keys,
    system: Access,
}

impl Publisher {
    fn declare(kinds: &Kinds, plan: &Output<Plan>) -> Input<Self> {
        let system =
            Access::declare(Rights::of(&Source::<Namespace>::all().only(SYSTEM), &[Verb::Get]));
        let inputs = (
            kinds.sources(),
            plan,
            Stored::declare("publication"),
            Signed::declare(CONFIG_MAP),
            Keys::declare(),
            system,
        );
        inputs.given_as(|(sources, plan, publication, config_map, keys, system)| Self {
            sources,
            plan,
            publication,
            config_map,
            keys,
            system,
        })
    }

    async fn reconcile(
        self,
        _: Arc<ClusterNetwork>,
        context: Context,
    ) -> Result<(Outcome, Settled)> {
        let plan = &self.plan;
        let (kubelet, on_host) = (
            plan.settings.kubelet.as_ref().map(|it| &it.settings),
            plan.settings.kube_proxy.on_host,
        );
        if (kubelet.is_none() && !on_host) || (plan.settings.frozen && !plan.stage.is_under_way()) {
            let outcome = Outcome::ready_with("Unneeded", "there is nothing for node agents");
            return Ok((outcome, Settled(KubeletSettings::default())));
        }
        let last = self.publication.recall().await?.map(|it| it.0);
        let (keys, nodes) =
            (self.keys.get(last.is_some()).await?, self.sources.nodes.read().await?);
        let mut payload = Payload {
            keys: keys.iter().map(|key| BASE64_STANDARD.encode(key.public())).collect(),
            kube_proxy: (on_host && !plan.is_idle()).then(|| plan.stage.placement()),
            next: kubelet.cloned().map(Into::into),
            ..last.clone().unwrap_or_else(first_payload)
        };
        if let Some(next) = payload.next.take_if(|next| {
            *next == payload.settled
                || nodes.terms().iter().all(|InEffect(id)| id.as_ref() == Some(&next.id))
        }) {
            payload.settled = next;
        }
        if last.as_ref() != Some(&payload) {
            let system = kube::Api::<Namespace>::all(self.system.client()).get_opt(SYSTEM).await?;
            payload.cluster = system.and_then(|it| it.metadata.uid).unwrap_or_default();
            // The clock keeps it rising even across a ClusterNetwork that is made anew.
            let now =
                context.now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_millis() as u64);
            payload.counter = now.max(payload.counter.saturating_add(1));
            self.publication.remember(Some(&Publication(payload.clone()))).await?;
        }
        self.config_map.keep(sealed(&payload, &keys, &context), &context).await?;
        let settled = Settled(payload.settled.kubelet);
        let ids: Vec<_> = keys.iter().map(SigningKey::id).collect();
        let behind = nodes.terms().into_iter().find(|Trusted(known)| *known != ids);
        // k8sd takes the settings too, and does not report.
        let needs_agents = plan
            .settings
            .kubelet
            .as_ref()
            .is_some_and(|it| it.k8sd_key.is_none() && it.settings.flags().next().is_some());
        if needs_agents && nodes.has(&NodeFact::LacksAgent) {
            let names: Vec<_> = nodes
                .find(&NodeFact::LacksAgent)
                .iter()
                .take(3)
                .map(|it| it.key().to_string())
                .collect();
            let message = format!(
                "spec.kubelet is not in effect on {}, since no agent reports from there; run one, or annotate the node with {SKIP_ANNOTATION}=true",
                names.join(", ")
            );
            return Ok((Outcome::waiting("NoAgent", message), settled));
        }
        let outcome = match behind.and_then(|known| nodes.find(&known).into_iter().next()) {
            Some(node) => Outcome::waiting(
                "Distributing",
                format!("{} does not trust the present keys yet, so remove none", node.key()),
            ),
            None if payload.next.is_some() => {
                Outcome::waiting("Rolling", "new kubelet settings are going out")
            }
            None => Outcome::ready_with("Published", format!("signed by {}", ids.join(", "))),
        };
        Ok((outcome, settled))
    }
}

fn first_payload() -> Payload {
    let settled = KubeletSettings::default().into();
    Payload {
        version: signed::VERSION,
        cluster: String::new(),
        counter: 0,
        keys: Vec::new(),
        kube_proxy: None,
        settled,
        next: None,
    }
}

/// Signing is dear, and most passes would repeat the last.
fn sealed(payload: &Payload, keys: &[SigningKey], context: &Context) -> Data {
    context.memo(|last: &mut Option<(Payload, Data)>| {
        last.take_if(|(signed, _)| signed != payload);
        last.get_or_insert_with(|| (payload.clone(), signed::seal(payload, keys))).1.clone()
    })
}

/// The Secret with the signing keys.
struct Keys(Watched<stored::Data>, Creates<Secret>);

impl Keys {
    fn declare() -> Input<Self> {
        let watched = Watched::on_demand(stored::source::<Secret>(&Key::new(SYSTEM, KEY_SECRET)));
        (watched, Creates::declare(Source::all().namespace(SYSTEM)))
            .given_as(|(watched, creates)| Self(watched, creates))
    }

    /// The first is generated; a lost one is not, since no node would trust another.
    async fn get(&self, has_published: bool) -> Result<Vec<SigningKey>> {
        let key = Key::new(SYSTEM, KEY_SECRET);
        let found = match self.0.get(&key).await? {
            None => self.0.fetch(&key).await?,
            cached => cached,
        };
        match found.filter(|it| !it.data.is_empty()) {
            Some(secret) => {
                let read = |(name, text): (&String, &String)| {
                    let parsed = SigningKey::from_pem(&stored::decode(text).unwrap_or_default());
                    parsed.map_err(|why| {
                        Outcome::blocked("Invalid", format!("the Secret {key}: {name} {why}"))
                            .into()
                    })
                };
                secret.data.iter().map(read).collect()
            }
            None if has_published => Err(Outcome::blocked(
                "Missing",
                format!(
                    "the Secret {key} has no signing key, and nodes trust no other; restore it"
                ),
            )
            .into()),
            None => {
                let first = SigningKey::generate().map_err(Error::other)?;
                let data =
                    [(format!("{}.pem", first.id()), ByteString(first.to_pem().into()))].into();
                self.1.create(key, &Secret { data: Some(data), ..Secret::default() }).await?;
                Ok(vec![first])
            }
        }
    }
}

/// One of the two ConfigMaps.
struct Signed {
    key: Key,
    watched: Watched<stored::Data>,
    edits: Edits<stored::Data>,
    creates: Creates<ConfigMap>,
}

impl Signed {
    fn declare(name: &'static str) -> Input<Self> {
        let source = super::source(name);
        (
            Edits::declare(&source),
            Watched::on_demand(source),
            Creates::declare(Source::all().namespace(SYSTEM)),
        )
            .given_as(move |(edits, watched, creates)| Self {
                key: Key::new(SYSTEM, name),
                watched,
                edits,
                creates,
            })
    }

    /// Makes it hold exactly this. For k8sd, one key too many voids the signature.
    async fn keep(&self, data: Data, context: &Context) -> Result<()> {
        match self.watched.get(&self.key).await? {
            Some(found) => context.commit(self.edits.edit(&found, |it| it.data = data)).await,
            None => {
                let config_map = ConfigMap { data: Some(data), ..ConfigMap::default() };
                context.commit(self.creates.create(&self.key, &config_map)).await
            }
        }
    }
}

/// Whether `k8sd-config` turns kube-proxy off.
pub(crate) async fn k8sd_is_told_off(sources: &Sources) -> Result<bool> {
    let found = sources.k8sd_config.get(Key::new(SYSTEM, K8SD_CONFIG_MAP)).await?;
    Ok(found.is_some_and(|it| it.data.get(k8sd::KUBE_PROXY).is_some_and(|it| it == "false")))
}

async fn publish_for_k8sd(
    (sources, plan, settled, config_map, secrets): (
        Sources,
        Arc<Plan>,
        Arc<Settled>,
        Signed,
        References,
    ),
    _: Arc<ClusterNetwork>,
    context: Context,
) -> Result<Outcome> {
    const FIELD: &str = "kubelet.k8sd.signingKeySecretRef";
    let Some(key) = plan
        .settings
        .kubelet
        .as_ref()
        .and_then(|it| it.k8sd_key.as_ref())
        .filter(|_| !plan.settings.frozen)
    else {
        return Ok(Outcome::ready());
    };
    // Without taints, which no node applies from here, both readers accept the same signature.
    let mut data: Data =
        settled.0.flags().map(|(name, value)| (name.into(), value.into())).collect();
    let minors = sources.nodes.read().await?.terms();
    let has_old_reader = minors.into_iter().any(|SilentMinor(minor)| minor < MAP_READER);
    // By then every node has the replacement, and so has any that joins.
    let is_off = plan.settings.kube_proxy.on_host && plan.stage.placement() == Placement::Parked;
    // Going back for an old node that has joined would start kube-proxy on the newer ones.
    let was_off = k8sd_is_told_off(&sources).await?;
    let shape =
        if is_off && (was_off || !has_old_reader) { K8sdShape::Map } else { K8sdShape::Struct };
    if shape == K8sdShape::Map {
        data.insert(k8sd::KUBE_PROXY.into(), "false".into());
    }
    let pem = secrets.required(FIELD, key).await?.only_text("key.pem")?;
    let signed = context.memo(|last: &mut Option<((String, Data), Data)>| {
        if let Some((_, signed)) =
            last.as_ref().filter(|(input, _)| (&input.0, &input.1) == (&pem, &data))
        {
            return Ok(signed.clone());
        }
        let signed =
            K8sdSigner::from_pem(&pem).and_then(|signer| signer.sign(shape, data.clone()))?;
        Ok(last.insert(((pem, data), signed)).1.clone())
    });
    let invalid = |why: super::Refusal| {
        Outcome::blocked("Invalid", format!("spec.{FIELD}: the key in {key} {why}"))
    };
    config_map.keep(signed.map_err(invalid)?, &context).await?;
    Ok(match is_off && has_old_reader {
        true => Outcome::blocked(
            "NoCommonShape",
            "k8sd before 1.36 accepts no k8sd-config that turns kube-proxy off, so such nodes run it; give them the Reconvoy agent",
        ),
        false => Outcome::ready(),
    })
}
