//! Letting a correction into a StatefulSet, whose controller never replaces a pod that is not Ready.

use std::time::Duration;

use kube::core::Expression;
use reconvoy::{Context, Deletes, Found, Result, Watched};
use tokio::time::Instant;

use crate::{
    model::{Fight, Health},
    proxy_env::{
        model::{
            member::{Condition, Member},
            workload::{Sort, Workload},
        },
        observe::{
            locality::if_allowed,
            pods::{self, Of},
        },
        spec::Identity,
    },
};

/// How long a pod that has not failed gets to become Ready.
const START_UP: Duration = Duration::from_secs(60);

inputs! {
    pub(crate) struct StuckPods(identity: &Identity) {
        pods: Watched<Member> = Watched::on_demand(pods::members(identity)),
        deletes: Deletes<Member> = Deletes::declare(&pods::members(identity)),
    }
}

/// A pod that keeps coming back as it was is not deleted without end.
#[derive(Default)]
struct Deletions(Fight);

impl StuckPods {
    pub(crate) async fn delete(
        &self,
        workload: &Found<Workload>,
        is_in_flight: bool,
        context: &Context,
    ) -> Result<()> {
        if !matches!(workload.sort, Sort::Ordered(_)) || workload.health == Health::Sound {
            return Ok(());
        }
        let of_sets = Expression::Exists("statefulset.kubernetes.io/pod-name".into());
        let pods =
            if_allowed(self.pods.namespace(&workload.namespace).labels(of_sets).read().await)?;
        let owner = Of { kind: "StatefulSet".into(), key: workload.key().clone() };
        let members = pods.map(|it| it.find(&owner)).unwrap_or_default();
        let now = Instant::now().into_std();
        let mut stuck = members.iter().filter(|it| it.is_stuck(workload, is_in_flight));
        let Some(pod) = stuck.find(|it| {
            it.condition == Condition::Failing || context.has_lasted(it.uid(), START_UP)
        }) else {
            return Ok(());
        };
        let attempt = workload.edition.wrapping_add(pod.ordinal.unwrap_or(0) as u32);
        let pause = context.memo(|it: &mut Deletions| it.0.pause(attempt, now));
        if let Some(pause) = pause {
            context.recheck_after(pause);
            return Ok(());
        }
        context.commit(self.deletes.delete(pod)).await?;
        context.memo(|it: &mut Deletions| it.0.wrote(attempt, now));
        let note = format!(
            "its pod {} is not Ready with an earlier proxy, and is deleted",
            pod.key().name()
        );
        context.event(workload, "Unstuck", &note).await;
        Ok(())
    }
}
