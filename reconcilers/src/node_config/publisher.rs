//! Keeping the signed ConfigMaps as the plan wants them.

use std::time::UNIX_EPOCH;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use reconvoy::{
    Context, Error, Graph, GraphBuilder, Key, Outcome, Patch, Result, Source, SubReconciler,
    async_trait,
};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    CONFIG_MAP, Data, K8SD_CONFIG_MAP, K8sdShape, K8sdSigner, KEY_SECRET, KubeletSettings,
    SigningKey, k8sd,
    signed::{self, Payload},
};
use crate::{
    ClusterNetwork, SYSTEM,
    handover::{Plan, SKIP_ANNOTATION},
    node_report::Placement,
    observe::Sources,
    stored,
};

/// The first k8sd that reads the shape `Map`, by its Kubernetes minor version.
const MAP_READER: u32 = 36;
const RECORD: &str = "publication";

pub(crate) fn graph(sources: &Sources) -> GraphBuilder<ClusterNetwork> {
    Graph::builder()
        .add(Publisher(sources.clone()))
        .add(K8sdPublisher(sources.clone()))
        .needs::<Settled>("publisher")
}

/// What was last published. It is stored first, so the ConfigMap is never believed.
#[derive(Serialize, Deserialize)]
struct Publication(Payload);

/// The settings that every node may take at once.
#[derive(PartialEq)]
struct Settled(KubeletSettings);

struct Publisher(Sources);

#[async_trait]
impl SubReconciler<ClusterNetwork> for Publisher {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        let (kubelet, on_host) = (
            plan.settings.kubelet.as_ref().map(|it| &it.settings),
            plan.settings.kube_proxy.on_host,
        );
        if (kubelet.is_none() && !on_host) || (plan.settings.frozen && !plan.stage.is_under_way()) {
            context.publish(Settled(KubeletSettings::default()));
            return Ok(Outcome::ready_with("Unneeded", "there is nothing for node agents"));
        }
        let last = context.recall::<Publication>(RECORD).await?.map(|it| it.0);
        let (keys, nodes) =
            (keys(last.is_some(), context).await?, context.read(&self.0.nodes).await?);
        let mut payload = Payload {
            keys: keys.iter().map(|key| BASE64_STANDARD.encode(key.public())).collect(),
            kube_proxy: (on_host && !plan.is_idle()).then(|| plan.stage.placement()),
            next: kubelet.cloned().map(Into::into),
            ..last.clone().unwrap_or_else(first_payload)
        };
        if let Some(next) = payload.next.take_if(|next| {
            *next == payload.settled || nodes.terms("settings:").iter().all(|id| *id == next.id)
        }) {
            payload.settled = next;
        }
        if last.as_ref() != Some(&payload) {
            let system = context
                .fetch(&Source::<Namespace>::all().project(|_: IgnoredAny| Some(())), SYSTEM)
                .await?;
            payload.cluster = system.map(|it| it.uid().to_owned()).unwrap_or_default();
            // The clock keeps it rising even across a ClusterNetwork that is made anew.
            let now =
                context.now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_millis() as u64);
            payload.counter = now.max(payload.counter.saturating_add(1));
            context.remember(RECORD, Some(&Publication(payload.clone()))).await?;
        }
        keep(CONFIG_MAP, sealed(&payload, &keys, context), &plan, context).await?;
        context.publish(Settled(payload.settled.kubelet));
        let ids: Vec<_> = keys.iter().map(SigningKey::id).collect();
        let behind = nodes.terms("keys:").into_iter().find(|known| *known != ids.join(","));
        // k8sd takes the settings too, and does not report.
        let needs_agents = plan
            .settings
            .kubelet
            .as_ref()
            .is_some_and(|it| it.k8sd_key.is_none() && it.settings.flags().next().is_some());
        if needs_agents && nodes.has("no-agent") {
            let names: Vec<_> =
                nodes.find("no-agent").iter().take(3).map(|it| it.key().to_string()).collect();
            let message = format!(
                "spec.kubelet is not in effect on {}, since no agent reports from there; run one, or annotate the node with {SKIP_ANNOTATION}=true",
                names.join(", ")
            );
            return Ok(Outcome::waiting("NoAgent", message));
        }
        Ok(match behind.and_then(|known| nodes.find(&format!("keys:{known}")).into_iter().next()) {
            Some(node) => Outcome::waiting(
                "Distributing",
                format!("{} does not trust the present keys yet, so remove none", node.key()),
            ),
            None if payload.next.is_some() => {
                Outcome::waiting("Rolling", "new kubelet settings are going out")
            }
            None => Outcome::ready_with("Published", format!("signed by {}", ids.join(", "))),
        })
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

/// The signing keys. The first is generated; a lost one is not, since no node would trust another.
async fn keys(has_published: bool, context: &Context) -> Result<Vec<SigningKey>> {
    let key = Key::new(SYSTEM, KEY_SECRET);
    let source = stored::source::<Secret>(&key);
    let found = match context.read(&source).await?.get(&key)? {
        None => context.fetch(&source, &key).await?,
        cached => cached,
    };
    match found.filter(|it| !it.data.is_empty()) {
        Some(secret) => {
            let read = |(name, text): (&String, &String)| {
                let parsed = SigningKey::from_pem(&stored::decode(text).unwrap_or_default());
                parsed.map_err(|why| {
                    Outcome::blocked("Invalid", format!("the Secret {key}: {name} {why}")).into()
                })
            };
            secret.data.iter().map(read).collect()
        }
        None if has_published => Err(Outcome::blocked(
            "Missing",
            format!("the Secret {key} has no signing key, and nodes trust no other; restore it"),
        )
        .into()),
        None => {
            let first = SigningKey::generate().map_err(Error::other)?;
            let data = json!({format!("{}.pem", first.id()): stored::encode(&first.to_pem())});
            context
                .create(&source, json!({"metadata": {"name": KEY_SECRET}, "data": data}))
                .await?;
            Ok(vec![first])
        }
    }
}

/// Makes a ConfigMap hold exactly this. For k8sd, one key too many voids the signature.
async fn keep(name: &str, data: Data, plan: &Plan, context: &Context) -> Result<()> {
    let key = Key::new(SYSTEM, name);
    let source = stored::source::<ConfigMap>(&key);
    let found = context.read(&source).await?.get(&key)?;
    if found.as_ref().is_some_and(|it| it.data == data) {
        return Ok(());
    }
    plan.confirm(context).await?;
    match found {
        None => context.create(&source, json!({"metadata": {"name": name}, "data": data})).await,
        Some(found) => {
            let removals = found.data.keys().map(|key| (key.clone(), Value::Null));
            let data: Value =
                removals.chain(data.into_iter().map(|(key, text)| (key, text.into()))).collect();
            context.patch(&found, Patch::Merge(json!({"data": data}))).await
        }
    }
}

/// Whether `k8sd-config` turns kube-proxy off.
pub(crate) async fn k8sd_is_told_off(context: &Context) -> Result<bool> {
    let key = Key::new(SYSTEM, K8SD_CONFIG_MAP);
    let found = context.read(&stored::source::<ConfigMap>(&key)).await?.get(key)?;
    Ok(found.is_some_and(|it| it.data.get(k8sd::KUBE_PROXY).is_some_and(|it| it == "false")))
}

struct K8sdPublisher(Sources);

#[async_trait]
impl SubReconciler<ClusterNetwork> for K8sdPublisher {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        const FIELD: &str = "kubelet.k8sd.signingKeySecretRef";
        let plan = context.input::<Plan>()?;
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
        let mut data: Data = context
            .input::<Settled>()?
            .0
            .flags()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let minors = context.read(&self.0.nodes).await?.terms("silent:");
        let has_old_reader =
            minors.iter().any(|it| it.parse::<u32>().is_ok_and(|minor| minor < MAP_READER));
        // By then every node has the replacement, and so has any that joins.
        let is_off =
            plan.settings.kube_proxy.on_host && plan.stage.placement() == Placement::Parked;
        // Going back for an old node that has joined would start kube-proxy on the newer ones.
        let was_off = k8sd_is_told_off(context).await?;
        let shape =
            if is_off && (was_off || !has_old_reader) { K8sdShape::Map } else { K8sdShape::Struct };
        if shape == K8sdShape::Map {
            data.insert(k8sd::KUBE_PROXY.into(), "false".into());
        }
        let pem = stored::required::<Secret>(FIELD, key, context).await?.only_text("key.pem")?;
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
        keep(K8SD_CONFIG_MAP, signed.map_err(invalid)?, &plan, context).await?;
        Ok(match is_off && has_old_reader {
            true => Outcome::blocked(
                "NoCommonShape",
                "k8sd before 1.36 accepts no k8sd-config that turns kube-proxy off, so such nodes run it; give them the Reconvoy agent",
            ),
            false => Outcome::ready(),
        })
    }
}
