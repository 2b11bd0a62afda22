//! The webhooks.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::{ConfigMap, Pod},
};
use reconvoy::{Error, Key, Kind, Result, Review, Source, Webhook};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    proxy_env::{
        effects::write::Write,
        model::{
            edit::{Edit, Imported},
            member::Label,
            note,
            offer::Offer,
            record::{Record, digest},
            workload::Workload,
        },
        observe::{Shape, locality, project, surroundings},
        spec::{Identity, Terms},
    },
    support::references::Content,
};

pub(super) const TERMS: &str = "terms.json";
/// How long a write waits for an operator that does not answer.
const PATIENCE: Duration = Duration::from_secs(3);

/// `None` for terms that cannot be read.
pub(super) fn notice(key: &Key) -> Source<Option<Terms>> {
    let read = |it: Content| Some(it.data.get(TERMS).and_then(|it| note::read(it).ok()));
    Source::<ConfigMap>::all().only(key.clone()).project(read)
}

struct Hooks {
    identity: Identity,
    key: Key,
    notice: Source<Option<Terms>>,
    importable: [Source<Vec<String>>; 2],
}

pub(in crate::proxy_env) fn webhooks(identity: &Identity) -> Vec<Webhook> {
    let Some(key) = identity.notice.clone() else { return Vec::new() };
    let (notice, importable) = (notice(&key), surroundings::importable());
    let hooks = Arc::new(Hooks { identity: identity.clone(), key, notice, importable });
    let (shared, template) = (hooks.clone(), "spec.?template");
    let pods = Webhook::defaulting("pods", &objects::<Pod>(), move |pod, review| {
        shared.clone().admit_pod(pod, review)
    });
    let pods = pods.only_creations().when(&hooks.concerns("metadata"));
    let pods = pods.watching(&locality::services()).watching(&locality::nodes());
    let all = [
        pods,
        hooks.for_workloads::<Deployment>("Deployment", template),
        hooks.for_workloads::<DaemonSet>("DaemonSet", template),
        hooks.for_workloads::<StatefulSet>("StatefulSet", template),
        hooks.for_workloads::<CronJob>("CronJob", "spec.?jobTemplate.?spec.?template"),
        hooks.for_workloads::<Job>("Job", template).only_creations(),
    ];
    all.map(|it| {
        it.optional(PATIENCE).watching(&hooks.notice).watching(&surroundings::namespaces())
    })
    .into()
}

fn objects<K: Kind>() -> Source<Value> {
    Source::<K>::all().decoded_as()
}

impl Hooks {
    /// In CEL: whether the metadata at this path opts in, or has a pin.
    fn concerns(&self, path: &str) -> String {
        let keys: Value =
            self.identity.annotations.iter().cloned().chain([self.identity.pin()]).collect();
        format!("object.?{path}.?annotations.orValue({{}}).exists(key, key in {keys})")
    }

    fn for_workloads<K: Kind>(self: &Arc<Self>, kind: &'static str, template: &str) -> Webhook {
        let hooks = self.clone();
        let admit = move |workload, review| hooks.clone().admit_workload(kind, workload, review);
        let concerns = [self.concerns("metadata"), self.concerns(&format!("{template}.?metadata"))];
        let path = template.replace('?', "");
        Webhook::defaulting(&K::plural(&()), &objects::<K>(), admit)
            .when(&concerns.join(" || "))
            // So that scaling it or noting its revision does not wait for us.
            .when(&format!("oldObject == null || object.{path} != oldObject.{path}"))
    }

    async fn terms(&self, review: &Review<Value>) -> Result<Option<Terms>> {
        Ok(review
            .read(&self.notice)
            .await?
            .get(self.key.clone())?
            .and_then(|it| Option::clone(&it)))
    }

    /// The offer of the moment, unless a mistake in an annotation is in its way.
    async fn offer(
        &self,
        workload: &Workload,
        terms: &Terms,
        review: &Review<Value>,
    ) -> Result<Option<Offer>> {
        let (source, name) = (surroundings::namespaces(), &*workload.namespace);
        let namespace = match terms.has_credentials() {
            // One manifest often makes a namespace and its workloads.
            true => match review.read(&source).await?.get(name)? {
                None => review.fetch(&source, name).await?,
                found => found,
            },
            false => None,
        };
        let offer = terms.offer(workload, &namespace.map(|it| it.0.clone()).unwrap_or_default());
        Ok(offer.inspect_err(|why| review.warn(format!("its proxy is left as it is: {why}"))).ok())
    }

    async fn admit_workload(
        self: Arc<Self>,
        kind: &'static str,
        mut object: Value,
        review: Review<Value>,
    ) -> Result<Value> {
        let (identity, shape) = (&self.identity, Shape::deserialize(&object)?);
        let Some((pointer, _)) = shape.template() else { return Ok(object) };
        let adopted = record(&object, identity);
        let is_unchanged =
            review.old.as_ref().is_some_and(|it| it.pointer(pointer) == object.pointer(pointer));
        let Some(template) = object.pointer_mut(pointer).filter(|_| !is_unchanged) else {
            return Ok(object);
        };
        if review.field_manager.as_ref() == Some(&identity.manager) {
            let label = template
                .pointer_mut("/metadata/labels")
                .and_then(|it| it.get_mut(&identity.manager));
            label.into_iter().for_each(|it| *it = Label::Wanted.text().into());
            return Ok(object);
        }
        let Some(terms) = self.terms(&review).await? else { return Ok(object) };
        let records = [adopted, record(template, identity)];
        give_way(template, &records);
        let Some(workload) = workload(&object, kind, identity, review.namespace.as_deref())? else {
            return Ok(object);
        };
        if let Some(offer) = self.offer(&workload, &terms, &review).await? {
            let emptied = Edit::new(&workload, &Offer::default(), &Imported::new());
            Write::new(&emptied, identity)
                .pinning(&offer, Label::Wanted)
                .edit(&mut object)
                .map_err(Error::msg)?;
        }
        Ok(object)
    }

    async fn admit_pod(self: Arc<Self>, pod: Value, review: Review<Value>) -> Result<Value> {
        // It only stands for a pod that a kubelet already runs.
        if pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string() {
            return Ok(pod);
        }
        let (identity, terms) = (&self.identity, self.terms(&review).await?);
        let mut wrapped =
            json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": {"template": pod}});
        let Some(workload) = workload(&wrapped, "Pod", identity, review.namespace.as_deref())?
        else {
            return Ok(pod);
        };
        let (offer, label) = match (workload.template_notes.get(&identity.pin()), &terms) {
            (Some(pin), _) => (note::read::<Offer>(pin).ok(), Label::Injected),
            // Entries in a template are changed there, when it is that workload's turn.
            (None, Some(terms)) if !workload.has_our_entries() => {
                (self.offer(&workload, terms, &review).await?, Label::Unpinned)
            }
            (None, _) => return Ok(pod),
        };
        let Some(offer) = offer else { return Ok(pod) };
        let (services, nodes) = (locality::services(), locality::nodes());
        let mut locality = locality::locality(
            &workload.namespace,
            review.read(&services).await,
            review.read(&nodes).await,
        )?;
        locality.api_host = terms.and_then(|it| it.api_host);
        // Read live, since they may have been made a moment ago. The right is the reconciler's.
        let fetch = |sort: usize, key| review.fetch(&self.importable[sort], key);
        let imported = surroundings::imported(&workload, &offer.containers, fetch).await?;
        let edit = Edit::new(&workload, &offer.localised(&locality), &imported);
        if label == Label::Unpinned && edit.wants_nothing() {
            return Ok(pod);
        }
        Write::new(&edit, identity).entries_only().edit(&mut wrapped).map_err(Error::msg)?;
        wrapped["spec"]["template"]["metadata"]["labels"][&identity.manager] = label.text().into();
        Ok(wrapped["spec"]["template"].take())
    }
}

fn workload(
    object: &Value,
    kind: &'static str,
    identity: &Identity,
    namespace: Option<&str>,
) -> Result<Option<Workload>> {
    let workload = project(&Shape::deserialize(object)?, kind, identity)
        .filter(|it| it.newer_note().is_none());
    Ok(workload.map(|it| Workload { namespace: namespace.unwrap_or_default().into(), ..it }))
}

/// Puts into a workload's template what its pin stands for, but for the local names.
pub(in crate::proxy_env) fn expand(object: &mut Value, identity: &Identity) -> Result<()> {
    let Some(workload) = workload(object, "", identity, None)? else { return Ok(()) };
    let Some(Ok(offer)) = workload.template_notes.get(&identity.pin()).map(|it| note::read(it))
    else {
        return Ok(());
    };
    let edit = Edit::new(&workload, &offer, &Imported::new());
    Write::new(&edit, identity).edit(object).map(drop).map_err(Error::msg)
}

fn record(object: &Value, identity: &Identity) -> Record {
    Record::read(
        object["metadata"]["annotations"][&identity.manager].as_str().map(String::from).as_ref(),
    )
}

/// An owner's value that is merged into an entry of ours from before takes that entry's place.
fn give_way(template: &mut Value, records: &[Record]) {
    let lists = template["spec"].as_object_mut().into_iter().flatten();
    let lists = lists.filter(|it| matches!(&**it.0, "containers" | "initContainers"));
    for container in lists.filter_map(|it| it.1.as_array_mut()).flatten() {
        let name = container["name"].as_str().unwrap_or_default().to_owned();
        let entries = container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten();
        for entry in entries.filter_map(Value::as_object_mut).filter(|it| it.len() > 2) {
            let variable = entry.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
            entry.retain(|field, value| {
                let digest = digest(&json!({"name": variable, field: value}));
                !records.iter().any(|it| it.has(&name, &variable, digest))
            });
        }
    }
}
