//! The Cilium that a cluster has, read from the server itself.

use kube::{Client, api::ListParams};
use reconvoy::{Key, Result};
use serde_json::Value;

use super::{
    comparison::{api, fetch},
    helm::{Helm, Revision},
    owner::Owner,
};
use crate::{
    api::{LiveConfig, names::*},
    spec::cilium::{Release, Version, stamps::Installed},
    support::paths::items,
};

pub(crate) struct Installation {
    pub(crate) config: Option<LiveConfig>,
    /// The agents' DaemonSet; null if there is none.
    pub(crate) agents: Value,
    pub(crate) owner: Option<Owner>,
    /// Flux's `HelmRelease`; null if there is none.
    pub(super) helm_release: Value,
    /// Where the record is kept, and its latest revision.
    pub(crate) release: Release,
    pub(crate) revision: Option<Revision>,
}

impl Installation {
    /// With `is_elsewhere`, the record is the one that the objects point to, wherever that is kept.
    pub(crate) async fn read(
        client: &Client,
        helm: &dyn Helm,
        release: &Release,
        is_elsewhere: bool,
    ) -> Result<Self> {
        let key = |name| Key::new(&release.namespace, name);
        // Helm writes its record first, so objects that are read after it are never behind it.
        let mut revision = if is_elsewhere { None } else { helm.latest(release).await? };
        let config = fetch(client, ["v1", "ConfigMap"], &key(LiveConfig::NAME)).await?;
        let agents = fetch(client, ["apps/v1", "DaemonSet"], &key(Role::Agent.app())).await?;
        let owner = Owner::of(&config).or(Owner::of(&agents));
        let config: Option<LiveConfig> = serde_json::from_value(config)?;
        let (mut release, mut helm_release) = (release.clone(), Value::Null);
        if is_elsewhere {
            let name = config.as_ref().and_then(|it| it.release("name"));
            release.name = name.unwrap_or(&release.name).into();
            if let Some(Owner::Flux(key)) = &owner {
                helm_release =
                    fetch(client, ["helm.toolkit.fluxcd.io/v2", "HelmRelease"], key).await?;
                let home = helm_release["spec"]["storageNamespace"].as_str().or(key.namespace());
                release.namespace = home.unwrap_or_default().into();
            }
            revision = helm.latest(&release).await?;
        }
        Ok(Self { config, agents, owner, helm_release, release, revision })
    }

    /// Also looks for what leaves no trace on the objects: a `HelmChart` of k3s or RKE2.
    pub(crate) async fn any_owner(&self, client: &Client) -> Result<Option<Owner>> {
        if self.owner.is_some() {
            return Ok(self.owner.clone());
        }
        let named = ListParams::default().fields(&format!("metadata.name={}", self.release.name));
        let tool = Owner::Tool(format!("the HelmChart {} of k3s or RKE2", self.release.name));
        match api(client, ["helm.cattle.io/v1", "HelmChart"], None)?.list_metadata(&named).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            charts => Ok(charts?.items.first().map(|_| tool)),
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.config.is_some() || !self.agents.is_null()
    }

    /// The record's version and values, if it is of Cilium's own chart.
    pub(crate) fn recorded(&self) -> Option<Installed<'_>> {
        let revision = self.revision.as_ref().filter(|it| it.other_chart.is_none())?;
        Some(Installed { version: revision.version.split('+').next()?, values: &revision.values })
    }

    fn agent(&self) -> &Value {
        &self.agents["spec"]["template"]["spec"]["containers"][0]
    }

    /// The version in the agents' image, or else in the record.
    pub(crate) fn version(&self) -> Option<Version> {
        let tag = split_image(self.agent()["image"].as_str().unwrap_or_default()).1;
        Version::parse(tag).or_else(|| Version::parse(self.recorded()?.version))
    }

    pub(crate) fn stamp(&self) -> Option<&str> {
        self.agents["metadata"]["annotations"][STAMP].as_str()
    }

    /// The API server's `HOST` or `PORT`, if the agents have it; empty if they take it from elsewhere.
    pub(crate) fn endpoint(&self, part: &str) -> Option<&str> {
        let name = format!("KUBERNETES_SERVICE_{part}");
        let variable = items(&self.agent()["env"]).iter().rfind(|it| it["name"] == name)?;
        Some(variable["value"].as_str().unwrap_or_default())
    }
}
