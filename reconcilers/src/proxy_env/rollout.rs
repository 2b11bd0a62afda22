//! One pass over one workload: its turn under the budget, its one write, and its outcome.

use std::{collections::BTreeMap, sync::Arc};

use reconvoy::{Context, Edits, Input, Inputs, Item, Key, Outcome, Result, Source, Turn};
use tokio::time::Instant;

use super::{
    effects::{copies::Copies, write::Write},
    model::{edit::Edit, offer::Offer, workload::Workload},
    observe::Surroundings,
    spec::{Identity, ProxySettings},
};
use crate::{
    model::{History, Pacing, WorkloadFacts},
    support::macros::constant,
};

inputs! {
    pub(super) struct Injector(identity: &Arc<Identity>, workloads: &[Source<Workload>], copies: &Input<Copies>) {
        identity: Arc<Identity> = constant(identity.clone()),
        workloads: Edits<Workload> = (Edits::declare_all(workloads), constant(Arc::from(&*identity.manager)))
            .given_as(|(edits, manager)| edits.writing_as(manager)),
        copies: Copies = copies,
        surroundings: Surroundings = Surroundings::declare(),
    }
}

pub(super) async fn reconcile<P>(
    (injector, settings): (Injector, Arc<ProxySettings>),
    _: Arc<P>,
    workload: Item<Workload>,
    context: Context,
) -> Result<Outcome> {
    Pass { injector, settings, workload, context }.run().await
}

pub(super) async fn teardown<P>(
    (injector, settings): (Injector, Option<Arc<ProxySettings>>),
    _: Arc<P>,
    workload: Item<Workload>,
    context: Context,
) -> Result<Outcome> {
    let mut settings = settings.map_or_else(ProxySettings::none, Arc::unwrap_or_clone);
    settings.urls = [None, None];
    Pass { injector, settings: settings.into(), workload, context }.run().await
}

struct Pass {
    injector: Injector,
    settings: Arc<ProxySettings>,
    workload: Item<Workload>,
    context: Context,
}

impl Pass {
    async fn run(&self) -> Result<Outcome> {
        let Self { injector: Injector { identity, .. }, settings, workload, context } = self;
        let facts = WorkloadFacts {
            health: workload.health,
            was_healthy: workload.notes.get(&identity.was_healthy()).map(String::as_str),
            is_opted_in: !workload.opted_in.is_empty(),
            // To a leader whose cache was behind, one that its predecessor has injected seems new too.
            is_new: workload.is_new() && !workload.has_our_entries(),
        };
        let pacing = context.memo(|history: &mut History| history.pacing(facts));
        let in_flight = facts.was_healthy.filter(|_| pacing == Pacing::InFlight);
        let has_failed =
            in_flight.is_some_and(|it| context.has_lasted(it, settings.delivery.timeout));
        if has_failed {
            workload.halt_rollout();
        } else if in_flight.is_some() {
            workload.keep_slot();
        }
        if workload.is_unknown {
            let why = "is a newer release's, so it is left alone";
            block!("UnknownState", "its annotation {} {why}", identity.manager);
        }
        let (offer, edit) = self.plan().await?;
        if workload.is_job && edit.restarts() {
            let remedy = "inject before creating it, or use a CronJob";
            return self
                .told(ready!("Immutable", "a Job's pod template cannot change; {remedy}"))
                .await;
        }
        let turn = if edit.restarts() { self.await_turn(&edit, pacing).await? } else { None };
        self.make_copies(&offer, &edit).await?;
        // A change is named for the generation that it is made to, so no two have one name.
        let change = edit.restarts().then(|| workload.generation.to_string());
        self.write(&edit, pacing.annotation(facts, change, !edit.wants_nothing()), turn).await?;
        Ok(match edit.remark() {
            _ if has_failed && !edit.restarts() => {
                let why =
                    "it has not become healthy since its proxy changed, so the rollout is halted";
                blocked!("Unhealthy", "{why}; correct the proxy or the workload")
            }
            _ if in_flight.is_some() || edit.restarts() => {
                waiting!("Rolling", "its pods are being replaced")
            }
            Some((reason, message)) => self.told(Outcome::ready_with(reason, message)).await?,
            None => {
                Outcome::ready_with(if edit.wants_nothing() { "NoProxy" } else { "Applied" }, "")
            }
        })
    }

    async fn plan(&self) -> Result<(Offer, Edit<'_>)> {
        let Self { injector: Injector { identity, surroundings, .. }, settings, workload, .. } =
            self;
        if workload.opted_in.is_empty() || !settings.has_proxy() {
            return Ok((Offer::default(), Edit::new(workload, &Offer::default(), &Vec::new())));
        }
        let labels = match settings.has_credentials() {
            true => surroundings.labels(&workload.namespace).await?,
            false => BTreeMap::new(),
        };
        let offer = settings.offer(identity, &workload.adjustments, &labels);
        let offer = offer.map_err(|why| Outcome::blocked("InvalidAnnotation", why))?;
        let edit = Edit::new(workload, &offer, &surroundings.imported(workload).await?);
        Ok((offer, edit))
    }

    async fn await_turn(&self, edit: &Edit<'_>, pacing: Pacing) -> Result<Option<Turn>> {
        let (Self { workload, context, .. }, now) = (self, Instant::now().into_std());
        if let Some(pause) = context.memo(|history: &mut History| history.pause(edit.stamp(), now))
        {
            context.recheck_after(pause);
            let remedy =
                format!("have it ignore the field manager {}", self.injector.identity.manager);
            let rival = &workload.last_writer;
            block!("Contested", "our entries keep being undone, last by {rival:?}; {remedy}");
        }
        if pacing == Pacing::InFlight {
            // A correction is given its own time to work.
            workload.keep_slot();
        }
        let turn = (pacing == Pacing::Queued).then(|| workload.turn(self.settings.delivery.limit));
        if let Some(Err(_)) = turn {
            let note = format!("waits for its turn to {}", self.goal(edit));
            context.event(workload, "Waiting", &note).await;
        }
        turn.transpose()
    }

    async fn make_copies(&self, offer: &Offer, edit: &Edit<'_>) -> Result<()> {
        let (Copies { secrets, config_maps }, context) = (&self.injector.copies, &self.context);
        let key = |name: &String| edit.uses(name).then(|| Key::new(&self.workload.namespace, name));
        if let Some(key) = offer.login.as_ref().and_then(key) {
            secrets.ensure(key, || self.settings.login(), context).await?;
        }
        if let Some(key) = offer.bundle.as_ref().and_then(key) {
            config_maps.ensure(key, || self.settings.bundle(), context).await?;
        }
        Ok(())
    }

    async fn write(
        &self,
        edit: &Edit<'_>,
        was_healthy: Option<String>,
        turn: Option<Turn>,
    ) -> Result<()> {
        let Self { injector, settings, workload, context } = self;
        let request =
            Write::new(edit, &injector.identity, was_healthy).request(settings.delivery.write);
        let Some(request) = request.filter(|_| !workload.is_job) else { return Ok(()) };
        let change = injector.workloads.patch(workload, request);
        match turn {
            Some(turn) => context.commit(turn.begin(change)).await?,
            None if edit.restarts() => context.commit(change).await?,
            // It only changes our notes.
            None => return change.await,
        }
        context
            .memo(|history: &mut History| history.wrote(edit.stamp(), Instant::now().into_std()));
        context.event(workload, "Applied", &format!("changed to {}", self.goal(edit))).await;
        Ok(())
    }

    async fn told(&self, outcome: Outcome) -> Result<Outcome> {
        self.context.event(&self.workload, outcome.reason(), outcome.message()).await;
        Ok(outcome)
    }

    fn goal(&self, edit: &Edit<'_>) -> String {
        match self.settings.urls.iter().flatten().last().filter(|_| !edit.wants_nothing()) {
            Some(url) => format!("use the proxy {url} (settings {:08x})", edit.stamp()),
            None => "use no proxy of ours".into(),
        }
    }
}
