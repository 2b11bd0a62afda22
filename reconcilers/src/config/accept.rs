//! The sub-reconcilers that check each section, and remember the last valid one.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use reconvoy::{Context, Machine, Outcome, Output, Result, Source, Stored};

use super::accepted::{Accepted, Remarks};
use crate::{
    ClusterNetwork,
    api::{StoredCourse, resource::NAME},
    model::Stage,
    proxy_env::Section,
    spec::{NetworkSettings, cilium::SECRET_FIELD},
    support::references::References,
};

inputs! {
    /// A section that is invalid runs on as it was last accepted, and does not affect the others.
    pub(crate) struct Config() {
        accepted: Stored<Accepted> = Stored::declare("accepted"),
        course: Stored<Machine<StoredCourse>> = Stored::machine(),
    }
}

/// Each is `None` while it has never been valid.
#[derive(PartialEq)]
pub(crate) struct Sections {
    pub(crate) proxy: Option<Arc<Section>>,
    pub(crate) network: Option<Arc<NetworkSettings>>,
}

impl Config {
    pub(crate) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        _: Context,
    ) -> Result<(Outcome, Sections)> {
        if network.metadata.name.as_deref() != Some(NAME) {
            block!("Invalid", "metadata.name: must be {NAME:?}; this one is ignored");
        }
        let (mut accepted, mut remarks) =
            (self.accepted.recall().await?.unwrap_or_default(), Remarks::default());
        let proxy = accepted.proxy(&network.spec, &mut remarks).map(Arc::new);
        // A stage that we do not know is for the handover to report.
        let stage =
            self.course.read().await.map_or(Stage::Unknown, |it| it.state().open(None).stage);
        let (spec, deferred) = accepted.without_untimely_edits(&network.spec, stage);
        let mut settings = accepted.network(&spec, &mut remarks);
        self.accepted.remember(Some(&accepted)).await?;
        remarks.problems.dedup();
        let outcome = if network.metadata.deletion_timestamp.is_some() {
            settings = settings.or_else(|| NetworkSettings::from_spec(&Default::default()).ok());
            settings.iter_mut().for_each(|it| (it.frozen, it.kube_proxy.mode) = (true, None));
            Outcome::ready_with("Valid", remarks.warnings.join("; "))
        } else if !remarks.problems.is_empty() {
            Outcome::blocked("Invalid", remarks.problems.join("; "))
        } else if !deferred.is_empty() {
            let effect = "stays as it was until the handover has ended, since nodes depend on it";
            waiting!("Deferred", "{}: {effect}", deferred.join(", "))
        } else {
            Outcome::ready_with("Valid", remarks.warnings.join("; "))
        };
        Ok((outcome, Sections { proxy, network: settings.map(Arc::new) }))
    }
}

inputs! {
    /// It ends with the settings again, with the values of `valuesSecretRef` in them.
    pub(crate) struct SecretValues(settings: Output<NetworkSettings>) {
        settings: Arc<NetworkSettings> = settings,
        secrets: References = References::declare(Source::<Secret>::all()),
    }
}

impl SecretValues {
    pub(crate) async fn reconcile<P>(self, _: P, _: Context) -> Result<(Outcome, NetworkSettings)> {
        let mut settings = Arc::unwrap_or_clone(self.settings);
        let key = settings.cilium.as_ref().and_then(|it| it.secret.clone());
        if let Some(key) = key.filter(|_| !settings.frozen) {
            let secret = self.secrets.required(SECRET_FIELD, &key).await?;
            let added =
                settings.add_secret_values(&secret.text("values.yaml")?, secret.found.uid());
            added.map_err(|problem| blocked!("Invalid", "{problem}"))?;
        }
        Ok((Outcome::ready(), settings))
    }
}
