//! What the leader does for the webhooks.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{
    Applies, Context, Deletes, GraphBuilder, Input, Key, Kind, Output, Result, Source, Watched,
};

use super::hooks::{TERMS, notice};
use crate::{
    proxy_env::{
        effects::copies::Copies,
        model::{member::Member, note},
        observe::{Surroundings, Uses},
        spec::{Identity, ProxySettings, Terms, WriteMode},
    },
    support::macros::constant,
};

pub(in crate::proxy_env) fn add_to<P: Kind>(
    graph: &mut GraphBuilder<P>,
    identity: &Arc<Identity>,
    settings: &Output<ProxySettings>,
    (copies, strays): (&Input<Copies>, &Source<Member>),
) {
    let Some(key) = &identity.notice else { return };
    let publisher = Publisher::declare(identity, key);
    graph
        .add("terms", (&publisher, settings), |it, _, context| it.0.publish(it.1, context))
        .teardown(&publisher, |it, _, context| it.publish(ProxySettings::none().into(), context));
    let supplier = Supplier::declare(identity, copies, strays);
    graph.add("bare-pods", (supplier, settings), |it, _, context| it.0.reconcile(it.1, context));
}

inputs! {
    /// Tells every replica the terms.
    struct Publisher(identity: &Arc<Identity>, key: &Key) {
        identity: Arc<Identity> = constant(identity.clone()),
        key: Key = constant(key.clone()),
        applies: Applies<ConfigMap> = Applies::declare(Source::all().only(key.clone())),
        published: Watched<Option<Terms>> = Watched::declare(notice(key)),
        deletes: Deletes<Option<Terms>> = Deletes::declare(&notice(key)),
    }
}

impl Publisher {
    async fn publish(self, settings: Arc<ProxySettings>, context: Context) -> Result<()> {
        let Self { identity, key, applies, published, deletes } = self;
        match settings.terms(&identity).filter(|_| settings.mode(&identity) == WriteMode::Admission)
        {
            Some(terms) => {
                let data = Some([(TERMS.into(), note::write(&terms.for_pins()))].into());
                applies.apply(key, &ConfigMap { data, ..ConfigMap::default() }).await.map(drop)
            }
            None => context.commit(deletes.delete_all(&published.get(key).await?)).await,
        }
    }
}

inputs! {
    /// Makes the copies for pods that have no workload of ours.
    struct Supplier(identity: &Arc<Identity>, copies: &Input<Copies>, strays: &Source<Member>) {
        identity: Arc<Identity> = constant(identity.clone()),
        copies: Copies = copies,
        strays: Watched<Member> = Watched::declare(strays.clone()),
        surroundings: Surroundings = Surroundings::declare(),
    }
}

impl Supplier {
    async fn reconcile(self, settings: Arc<ProxySettings>, context: Context) -> Result<()> {
        let Some(terms) = settings.terms(&self.identity) else { return Ok(()) };
        let used: Vec<Uses> = self.strays.read().await?.terms();
        let ours = used.iter().filter(|it| terms.names(it.0.name()));
        let mut outcome = Ok(());
        for namespace in ours.filter_map(|it| it.0.namespace()).collect::<BTreeSet<_>>() {
            let labels = match terms.has_credentials() {
                true => self.surroundings.labels(namespace).await?,
                false => Default::default(),
            };
            let is_used = |name: &str| used.binary_search(&Uses(Key::new(namespace, name))).is_ok();
            // One namespace's quota must not hold up the others.
            outcome = outcome.and(
                self.copies
                    .ensure((namespace, &terms.copies(&labels)), is_used, &settings, &context)
                    .await,
            );
        }
        outcome
    }
}
