//! Flux's helm-controller, for a release that takes its values from a ConfigMap.

use std::time::Duration;

use reconvoy_sim::{Change, Model, World};

use super::{SYSTEM, helm};

pub(crate) const VALUES_MAP: &str = "cilium-values";
/// Its default for an upgrade.
const TIMEOUT: Duration = Duration::from_secs(300);

/// Some time after the ConfigMap `default/cilium-values` changes, it applies the chart. If there is a
/// `HelmRelease` that waits, it rolls back unless every agent is new in time.
pub(crate) struct Flux;

impl Model for Flux {
    fn observe(&self, world: &mut World, change: &Change) {
        if change.is("configmaps") && change.object().name() == VALUES_MAP && !world.is_setting_up()
        {
            let delay = world.delay(1000..=30_000);
            world.after(delay, |world| upgrade(world).unwrap_or_default());
        }
    }
}

fn upgrade(world: &mut World) -> Option<()> {
    let data = world.get("configmaps", "default", VALUES_MAP)?["data"].clone();
    let (values, earlier) =
        (serde_saphyr::from_str(data["values.yaml"].as_str()?).ok()?, helm::in_force(world));
    helm::install(world, data["version"].as_str()?, &values).ok()?;
    let release = world.list("helmreleases.helm.toolkit.fluxcd.io", "").next()?;
    let earlier = earlier.filter(|_| release["spec"]["upgrade"]["disableWait"] != true)?;
    world.after(TIMEOUT, move |world| {
        let status = world
            .get("daemonsets.apps", SYSTEM, "cilium")
            .map(|it| it["status"].clone())
            .unwrap_or_default();
        if status["updatedNumberScheduled"] != status["desiredNumberScheduled"] {
            world.note("flux", "the upgrade has timed out, and is rolled back");
            earlier.deploy(world).ok();
        }
    });
    Some(())
}
