//! The Cilium that a cluster has, read from the server itself.

use kube::{Client, api::ListParams};
use reconvoy::Result;
use serde_json::Value;

use super::{
    CiliumSettings, Helm, LiveConfig, Owner, Profile, Release, Revision, STAMP, Version,
    comparison::{api, fetch},
    live_config,
    stamps::Installed,
};
use crate::observe::{Role, split_image};

pub(crate) struct Installation {
    pub(crate) config: Option<LiveConfig>,
    /// The agents' DaemonSet; null if there is none.
    pub(crate) agents: Value,
    pub(crate) owner: Option<Owner>,
    /// Flux's `HelmRelease`; null if there is none.
    pub(crate) helm_release: Value,
    /// Where the record is kept, and its latest revision.
    pub(crate) release: Release,
    pub(crate) revision: Option<Revision>,
}

impl Installation {
    /// With `follows_marks`, the record is the one that the objects point to, wherever that is kept.
    pub(crate) async fn read(
        client: &Client,
        helm: &dyn Helm,
        release: &Release,
        follows_marks: bool,
    ) -> Result<Self> {
        let namespace = &release.namespace;
        // Helm writes its record first, so objects that are read after it are never behind it.
        let mut revision = if follows_marks { None } else { helm.latest(release).await? };
        let config = fetch(client, ["v1", "ConfigMap"], namespace, live_config::NAME).await?;
        let agents = fetch(client, ["apps/v1", "DaemonSet"], namespace, Role::Agent.app()).await?;
        let owner = config.iter().chain(&agents).find_map(Owner::of);
        let config: Option<LiveConfig> = config.map(serde_json::from_value).transpose()?;
        let (mut release, mut helm_release) = (release.clone(), Value::Null);
        if follows_marks {
            release.name =
                config.as_ref().and_then(LiveConfig::release).unwrap_or(&release.name).into();
            if let Some(Owner::Flux(key)) = &owner {
                let (kind, home) = (
                    ["helm.toolkit.fluxcd.io/v2", "HelmRelease"],
                    key.namespace().unwrap_or_default(),
                );
                helm_release = fetch(client, kind, home, key.name()).await?.unwrap_or_default();
                release.namespace =
                    helm_release["spec"]["storageNamespace"].as_str().unwrap_or(home).into();
            }
            revision = helm.latest(&release).await?;
        }
        Ok(Self {
            config,
            agents: agents.unwrap_or_default(),
            owner,
            helm_release,
            release,
            revision,
        })
    }

    /// Also looks for what leaves no mark on the objects: a `HelmChart` of k3s or RKE2.
    pub(crate) async fn any_owner(&self, client: &Client) -> Result<Option<Owner>> {
        if self.owner.is_some() {
            return Ok(self.owner.clone());
        }
        let named = ListParams::default().fields(&format!("metadata.name={}", self.release.name));
        match api(client, "helm.cattle.io/v1", "HelmChart", "")?.list_metadata(&named).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            charts => Ok(charts?.items.first().map(|_| {
                Owner::Tool(format!("the HelmChart {} of k3s or RKE2", self.release.name))
            })),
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

    /// The version in the agents' image, or else in the record.
    pub(crate) fn version(&self) -> Option<Version> {
        let image = self.agents["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
        Version::parse(split_image(image.unwrap_or_default()).1)
            .or_else(|| Version::parse(self.recorded()?.version))
    }

    pub(super) fn stamp(&self) -> Option<&str> {
        self.agents["metadata"]["annotations"][STAMP].as_str()
    }

    /// A variable of the agents, if they have it; empty if they take its value from elsewhere.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        let env = self.agents["spec"]["template"]["spec"]["containers"][0]["env"].as_array()?;
        env.iter().rfind(|it| it["name"] == name).map(|it| it["value"].as_str().unwrap_or_default())
    }

    /// The values for this default, spelt as what runs.
    pub(super) fn values(&self, cilium: &CiliumSettings, default: Profile) -> Value {
        match &self.config {
            Some(live) => cilium.values_beside(
                default,
                live,
                self.variable("KUBERNETES_SERVICE_HOST").unwrap_or_default(),
            ),
            None => cilium.values_with(default),
        }
    }
}
