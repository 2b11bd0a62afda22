//! Injects the cluster's outbound proxy into the containers that ask for it.

mod edit;
mod no_proxy;
mod settings;
mod workload;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::CronJob,
};
use reconvoy::{Claim, Context, FanOut, Found, Outcome, Patch, Result, Source, async_trait};

use self::workload::Health;
pub use self::{settings::ProxySettings, workload::Workload};

const NAMES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

/// The injector. It works for any primary, and takes the [`ProxySettings`] that a sub-reconciler
/// before it publishes.
///
/// A workload opts in with the annotation `reconvoy.dev/inject-proxy`, on itself or its pod
/// template, which lists container names or `*`. Healthy workloads change under the rollout budget;
/// the others change at once.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ProxyEnv {}

impl ProxyEnv {
    /// An injector for Deployments, DaemonSets, StatefulSets and CronJobs.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl<P: Sync> FanOut<P> for ProxyEnv {
    type Item = Workload;

    fn items(&self) -> Vec<Source<Workload>> {
        vec![
            Source::<Deployment>::all().project(Workload::project),
            Source::<DaemonSet>::all().project(Workload::project),
            Source::<StatefulSet>::all().project(Workload::project),
            Source::<CronJob>::all().project(Workload::project),
        ]
    }

    async fn reconcile(
        &self,
        _: &P,
        workload: &Found<Workload>,
        context: &Context,
    ) -> Result<Outcome> {
        inject(workload, &*context.input::<ProxySettings>()?, context).await
    }

    async fn teardown(
        &self,
        _: &P,
        workload: &Found<Workload>,
        context: &Context,
    ) -> Result<Outcome> {
        inject(workload, &ProxySettings::none(), context).await
    }
}

async fn inject(
    workload: &Found<Workload>,
    settings: &ProxySettings,
    context: &Context,
) -> Result<Outcome> {
    let record = format!("{}/proxy-env", context.domain());
    // Set on a workload that was healthy when we changed it: only such a one can halt the rollout.
    let watched = format!("{record}.was-healthy");
    let Some(mut edit) = edit::plan(workload, settings.variables(), &record) else {
        return Ok(Outcome::blocked(
            "UnknownState",
            format!("its annotation {record} is a newer release's; it is left alone"),
        ));
    };
    let is_ours = workload.health == Health::Rolling
        && workload.notes.as_ref().is_some_and(|it| it.contains_key(&watched));
    let rolling = || Outcome::waiting("Rolling", "its pods are being replaced");

    if !edit.operations.is_empty() {
        let paced = is_ours || workload.health == Health::Sound;
        if paced {
            context
                .claim(if is_ours { Claim::Revert } else { Claim::Start(settings.limit) })
                .await?;
        }
        let mark = (paced && !settings.variables().is_empty() && !workload.opted_in.is_empty())
            .then(|| "true".into());
        edit.operations.extend(edit::annotate("", workload.notes.as_ref(), &watched, mark));
        context.patch(workload, Patch::Json(edit.operations)).await?;
        return Ok(rolling());
    }
    if is_ours {
        let failed =
            context.has_lasted(&format!("{:?}", workload.template_notes), settings.timeout);
        context.claim(if failed { Claim::Failed } else { Claim::InFlight }).await?;
        let halted = "it has not become healthy with the new proxy, so the rollout is halted; correct the proxy or the workload";
        return Ok(if failed { Outcome::blocked("Unhealthy", halted) } else { rolling() });
    }
    let (reason, note) = match (edit.overridden.join(", "), edit.unknown.join(", ")) {
        (_, unknown) if !unknown.is_empty() => {
            ("UnknownContainer", format!("it has no container named {unknown}"))
        }
        (overridden, _) if !overridden.is_empty() => {
            ("Overridden", format!("it sets {overridden} itself"))
        }
        _ => return Ok(Outcome::ready_with("Applied", "")),
    };
    context.event(workload, reason, &note).await;
    Ok(Outcome::ready_with(reason, note))
}
