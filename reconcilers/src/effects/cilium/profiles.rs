//! Keeping a `CiliumNodeConfig` for each profile, while a handover needs them.

use std::sync::Arc;

use kube::api::DynamicObject;
use reconvoy::{Context, Creates, Deletes, Edits, Output, Result, Source};
use serde_json::json;
use strum::VariantArray;

use crate::{
    model::Profile,
    observe::{Kinds, NodeConfig, Sources, cilium::node_configs},
    spec::Plan,
};

inputs! {
    pub(super) struct Profiles(kinds: &Kinds, plan: &Output<Plan>) {
        sources: Sources = Sources::declare(kinds),
        plan: Arc<Plan> = plan,
        creates: Vec<Creates<DynamicObject>> = Vec::from(NodeConfig::versions().map(Creates::declare)),
        edits: Edits<NodeConfig> = Edits::declare(&any_version()),
        deletes: Deletes<NodeConfig> = Deletes::declare(&any_version()),
    }
}

/// RBAC knows no versions.
fn any_version() -> Source<NodeConfig> {
    NodeConfig::versions()[1].clone().decoded_as()
}

impl Profiles {
    pub(super) async fn reconcile<P>(self, _: P, context: Context) -> Result<()> {
        let (Some(cilium), are_needed) = (&self.plan.cilium, self.plan.orders.needs_profiles())
        else {
            return Ok(());
        };
        let Some(configs) = node_configs(&self.sources, cilium).await? else {
            let lack = "Cilium's operator has not registered CiliumNodeConfig yet";
            return if are_needed { Err(waiting!("NotServed", "{lack}").into()) } else { Ok(()) };
        };
        let mut needless = Vec::new();
        for &profile in Profile::VARIANTS {
            let (key, spec) = (cilium.profile_key(profile), || cilium.profile_spec(profile));
            match configs.get(&key)? {
                found if !are_needed => needless.extend(found),
                Some(it) => context.commit(self.edits.edit(&it, |it| it.spec = spec())).await?,
                None => {
                    let config = serde_json::from_value(json!({"metadata": {}, "spec": spec()}))?;
                    let creates = &self.creates[NodeConfig::version_for(cilium.version.minor())];
                    context.commit(creates.create(key, &config)).await?;
                }
            }
        }
        context.commit(self.deletes.delete_all(&needless)).await
    }
}
