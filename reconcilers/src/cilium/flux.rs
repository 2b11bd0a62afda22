//! The ConfigMap from which Flux takes our values.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use reconvoy::{
    Context, Creates, Edits, Error, Found, Input, Inputs, Key, Outcome, Result, Source, Watched,
};
use serde_json::Value;

use super::{Installation, Owner};

const VALUES: &str = "values.yaml";
/// Beside the values: the chart version that they are for.
const VERSION: &str = "version";

/// The version and values in it. Without a version, they are taken to be for `version`.
pub(crate) fn handed(
    stored: &ConfigMap,
    key: &Key,
    version: &str,
) -> Result<Option<(String, Value)>> {
    let entry = |name| stored.data.as_ref()?.get(name);
    let values = entry(VALUES).map(|it| serde_saphyr::from_str::<Value>(it)).transpose();
    let values = values.map_err(|_| {
        Outcome::blocked(
            "Refused",
            format!("the ConfigMap {key} has a {VALUES} that is not YAML; correct or remove it"),
        )
    })?;
    Ok(values.map(|it| (entry(VERSION).map_or(version, String::as_str).into(), it)))
}

/// The ConfigMaps that a spec can name.
pub(super) struct ValuesMaps {
    all: Watched<ConfigMap>,
    edits: Edits<ConfigMap>,
    creates: Creates<ConfigMap>,
}

impl ValuesMaps {
    pub(super) fn declare() -> Input<Self> {
        (
            Watched::on_demand(Source::all()),
            Edits::declare(&Source::all()),
            Creates::declare(Source::all()),
        )
            .given_as(|(all, edits, creates)| Self { all, edits, creates })
    }

    pub(super) async fn cached(&self, key: &Key) -> Result<Option<Found<ConfigMap>>> {
        self.all.only(key).get(key).await
    }

    pub(super) async fn fetch(&self, key: &Key) -> Result<Option<Found<ConfigMap>>> {
        self.all.fetch(key).await
    }

    pub(super) async fn hand(
        &self,
        key: &Key,
        found: Option<&Found<ConfigMap>>,
        (version, values): (&str, &Value),
        context: &Context,
    ) -> Result<()> {
        let values = serde_saphyr::to_string(values).map_err(Error::other)?;
        let fill = |map: &mut ConfigMap| {
            map.labels_mut().insert("reconcile.fluxcd.io/watch".into(), "Enabled".into());
            map.data
                .get_or_insert_default()
                .extend([(VALUES.into(), values), (VERSION.into(), version.into())]);
        };
        match found {
            Some(found) => context.commit(self.edits.edit(found, fill)).await,
            None => {
                let mut map = ConfigMap::default();
                fill(&mut map);
                context.commit(self.creates.create(key, &map)).await
            }
        }
    }
}

/// Why Flux would fail the release, if it would. From 2.8 it waits until every pod of an `OnDelete`
/// DaemonSet is new, which a paced rollout does not manage in time, and may then roll back.
pub(crate) fn impatience(installation: &Installation) -> Option<String> {
    let (Some(Owner::Flux(key)), spec) = (&installation.owner, &installation.helm_release["spec"])
    else {
        return None;
    };
    let waits = spec.is_object()
        && spec["upgrade"]["disableWait"] != true
        && spec["waitStrategy"]["name"] != "legacy";
    waits.then(|| {
        format!("the HelmRelease {key} waits for pods that spec.rollout restarts one by one, and would fail or roll back; set its spec.upgrade.disableWait to true")
    })
}
