//! Writing a ConfigMap that may not exist yet.

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Context, Creates, Edits, Found, Input, Key, Result, Source, Watched};

use crate::api::names::SYSTEM;

inputs! {
    /// The ConfigMaps that are `watched`. A right to create cannot name an object, so it is apart.
    pub(super) struct ConfigMaps(watched: Source<ConfigMap>, created: Source<ConfigMap>) {
        edits: Edits<ConfigMap> = Edits::declare(&watched),
        watched: Watched<ConfigMap> = Watched::on_demand(watched),
        creates: Creates<ConfigMap> = Creates::declare(created),
    }
}

impl ConfigMaps {
    pub(super) fn in_system(name: &str) -> Input<Self> {
        Self::declare(Source::all().only(Key::new(SYSTEM, name)), Source::all().namespace(SYSTEM))
    }

    pub(super) async fn get(&self, key: &Key) -> Result<Option<Found<ConfigMap>>> {
        self.watched.only(key).get(key).await
    }

    pub(super) async fn keep(
        &self,
        key: &Key,
        fill: impl FnOnce(&mut ConfigMap),
        context: &Context,
    ) -> Result<()> {
        if let Some(found) = self.get(key).await? {
            return context.commit(self.edits.edit(&found, fill)).await;
        }
        let mut map = ConfigMap::default();
        fill(&mut map);
        context.commit(self.creates.create(key, &map)).await
    }
}
