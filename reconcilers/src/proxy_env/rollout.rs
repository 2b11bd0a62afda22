//! One pass over one workload: its turn under the budget, its one write, and its outcome.

use std::{collections::BTreeMap, sync::Arc};

use reconvoy::{Context, Edits, Input, Inputs, Item, Outcome, Result, Source, Turn, Watched};
use tokio::time::Instant;

use super::{
    effects::{copies::Copies, stuck::StuckPods, write::Write},
    model::{
        edit::Edit,
        member::{Label, Member},
        offer::Offer,
        plan::{Goal, Plan, Stray},
        workload::{Sort, Workload},
    },
    observe::{Surroundings, pods::Of},
    spec::{Identity, ProxySettings, WriteMode},
};
use crate::{
    model::{Fight, History, Misses, Pacing, WorkloadFacts},
    support::macros::constant,
};

inputs! {
    pub(super) struct Injector(identity: &Arc<Identity>, workloads: &[Source<Workload>], copies: &Input<Copies>, strays: &Source<Member>) {
        identity: Arc<Identity> = constant(identity.clone()),
        workloads: Edits<Workload> = (Edits::declare_all(workloads), constant(Arc::from(&*identity.manager)))
            .given_as(|(edits, manager)| edits.writing_as(manager)),
        copies: Copies = copies,
        surroundings: Surroundings = Surroundings::declare(),
        strays: Watched<Member> = Watched::on_demand(strays.clone()),
        stuck: StuckPods = StuckPods::declare(identity),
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
        if let Some(key) = workload.newer_note() {
            let remedy = "run that release, or remove the annotation";
            block!(
                "UnknownState",
                "its annotation {key} is a newer release's, so it is left alone; {remedy}"
            );
        }
        let plan = self.plan().await?;
        if workload.sort == Sort::Job && plan.restarts() {
            // The webhook may have given it a pin, or its pods their entries.
            self.make_copies(&plan).await?;
            let remedy = "create it again, or use a CronJob";
            return self
                .told(ready!("Immutable", "a Job's pod template cannot change; {remedy}"))
                .await;
        }
        let turn = if plan.restarts() { self.await_turn(&plan, pacing).await? } else { None };
        self.make_copies(&plan).await?;
        // A change is named for the generation that it is made to, so no two have one name.
        let change = plan.restarts().then(|| workload.generation.to_string());
        self.write(&plan, pacing.annotation(facts, change, !plan.wanted.wants_nothing()), turn)
            .await?;
        if !plan.restarts() {
            self.injector.stuck.delete(workload, in_flight.is_some(), context).await?;
        }
        Ok(match plan.remark() {
            _ if has_failed && !plan.restarts() => {
                let why =
                    "it has not become healthy since its proxy changed, so the rollout is halted";
                blocked!("Unhealthy", "{why}; correct the proxy or the workload")
            }
            _ if in_flight.is_some() || plan.restarts() => {
                waiting!("Rolling", "its pods are being replaced")
            }
            Some((reason, message)) => self.told(Outcome::ready_with(reason, message)).await?,
            None => Outcome::ready_with(
                if plan.wanted.wants_nothing() { "NoProxy" } else { "Applied" },
                "",
            ),
        })
    }

    async fn plan(&self) -> Result<Plan<'_>> {
        let Self { injector: Injector { identity, surroundings, .. }, workload, .. } = self;
        let (goal, pin) = (self.goal().await?, workload.template_notes.get(&identity.pin()));
        let imported = surroundings.imported(workload, &goal.offer.containers).await?;
        let plan = Plan::new(workload, goal, pin, imported);
        if plan.needs_local_names() {
            return Ok(plan.localised(&surroundings.locality(&workload.namespace).await?));
        }
        if identity.notice.is_none() || plan.restarts() {
            return Ok(plan);
        }
        let owner = Of { kind: workload.kind.into(), key: workload.key().clone() };
        let strays = self.injector.strays.read().await?.find(&owner);
        Ok(plan.given(strays.iter().map(|it| Stray::of(it, workload))))
    }

    async fn goal(&self) -> Result<Goal> {
        let Self { injector: Injector { identity, surroundings, .. }, settings, workload, .. } =
            self;
        let Some(terms) = settings.terms(identity).filter(|_| !workload.opted_in.is_empty()) else {
            return Ok(Goal::default());
        };
        let labels = match terms.has_credentials() {
            true => surroundings.labels(&workload.namespace).await?,
            false => BTreeMap::new(),
        };
        let invalid = |why| Outcome::blocked("InvalidAnnotation", why);
        let offer = terms.offer(workload, &labels).map_err(invalid)?;
        match settings.mode(identity) {
            WriteMode::Admission if identity.notice.is_none() => {
                let remedy = "install it with its webhook, or unset spec.proxy.write";
                block!("NoWebhook", "this operator serves no webhook; {remedy}")
            }
            WriteMode::Admission => {
                let pin = terms.for_pins().offer(workload, &labels).map_err(invalid)?;
                Ok(Goal { offer: pin, if_in_template: Some(offer) })
            }
            _ => Ok(Goal { offer, if_in_template: None }),
        }
    }

    async fn await_turn(&self, plan: &Plan<'_>, pacing: Pacing) -> Result<Option<Turn>> {
        let (Self { workload, context, .. }, edit) = (self, &plan.wanted);
        let (stamp, now) = (edit.stamp(), Instant::now().into_std());
        let pause = match plan.only_restarts() {
            true => context.memo(|it: &mut Misses| it.pause(stamp, now)),
            false => context.memo(|it: &mut Fight| it.pause(stamp, now)),
        };
        if let Some(pause) = pause {
            context.recheck_after(pause);
            if plan.only_restarts() {
                block!(
                    "Missed",
                    "its pods keep missing the webhook; see that the API server reaches every replica"
                );
            }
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
            let note = format!("waits for its turn to {}", self.aim(edit));
            context.event(workload, "Waiting", &note).await;
        }
        turn.transpose()
    }

    async fn make_copies(&self, plan: &Plan<'_>) -> Result<()> {
        let (place, is_used) =
            ((&*self.workload.namespace, plan.offer()), |name: &str| plan.wanted.uses(name));
        self.injector.copies.ensure(place, is_used, &self.settings, &self.context).await
    }

    async fn write(
        &self,
        plan: &Plan<'_>,
        was_healthy: Option<String>,
        turn: Option<Turn>,
    ) -> Result<()> {
        let Self { injector, settings, workload, context } = self;
        let mut write = Write::new(plan.template(), &injector.identity).was_healthy(was_healthy);
        if plan.restarts() {
            let now = || humantime::format_rfc3339_millis(context.now()).to_string();
            write = write.pinning(plan.pin().unwrap_or(&Offer::default()), Label::Unconfirmed);
            write = write.restarted_at(plan.only_restarts().then(now));
        }
        let request = write.request(settings.mode(&injector.identity));
        let Some(request) = request.filter(|_| workload.sort != Sort::Job) else { return Ok(()) };
        let change = injector.workloads.patch(workload, request);
        let outcome = match turn {
            Some(turn) => context.commit(turn.begin(change)).await,
            None if plan.restarts() => context.commit(change).await,
            // It only changes our notes.
            None => return change.await,
        };
        if outcome.as_ref().is_err_and(|it| it.to_string().contains(Label::Unconfirmed.text())) {
            let remedy = "let it reach the operator's port, or set spec.proxy.write to Patch";
            fail!(
                "the API server gets no answer from the webhook, so new pods would get no proxy; {remedy}"
            );
        }
        outcome?;
        let (stamp, now) = (plan.wanted.stamp(), Instant::now().into_std());
        match plan.only_restarts() {
            true => context.memo(|it: &mut Misses| it.wrote(stamp, now)),
            false => context.memo(|it: &mut Fight| it.wrote(stamp, now)),
        }
        context.event(workload, "Applied", &format!("changed to {}", self.aim(&plan.wanted))).await;
        Ok(())
    }

    async fn told(&self, outcome: Outcome) -> Result<Outcome> {
        self.context.event(&self.workload, outcome.reason(), outcome.message()).await;
        Ok(outcome)
    }

    fn aim(&self, edit: &Edit<'_>) -> String {
        match self.settings.urls.iter().flatten().last().filter(|_| !edit.wants_nothing()) {
            Some(url) => format!("use the proxy {url} (settings {:08x})", edit.stamp()),
            None => "use no proxy of ours".into(),
        }
    }
}
