//! One pass over one workload: its turn under the budget, its one write, and its outcome.

use std::sync::Arc;

use reconvoy::{Context, Edits, Input, Inputs, Item, Key, Outcome, Result, Source, Turn};

use super::{
    Identity, ProxySettings,
    copies::Copies,
    edit::Edit,
    history::History,
    offer::{self, Offer},
    shape::{Health, Texts},
    surroundings::Surroundings,
    workload::Workload,
    write::Write,
};

pub(super) struct Injector {
    identity: Arc<Identity>,
    workloads: Edits<Workload>,
    copies: Copies,
    surroundings: Surroundings,
}

impl Injector {
    pub(super) fn declare(
        identity: &Arc<Identity>,
        workloads: &[Source<Workload>],
        copies: &Input<Copies>,
    ) -> Input<Self> {
        let (identity, manager) = (identity.clone(), Arc::<str>::from(identity.manager.as_str()));
        (Edits::declare_all(workloads), copies, Surroundings::declare()).given_as(
            move |(edits, copies, surroundings)| Self {
                identity: identity.clone(),
                workloads: edits.writing_as(manager.clone()),
                copies,
                surroundings,
            },
        )
    }
}

pub(super) async fn reconcile<P>(
    (injector, settings): (Injector, Arc<ProxySettings>),
    _: Arc<P>,
    workload: Item<Workload>,
    context: Context,
) -> Result<Outcome> {
    Pass::new(&injector, &workload, &settings, context).run().await
}

pub(super) async fn teardown<P>(
    (injector, settings): (Injector, Option<Arc<ProxySettings>>),
    _: Arc<P>,
    workload: Item<Workload>,
    context: Context,
) -> Result<Outcome> {
    let mut settings = settings.map_or_else(ProxySettings::none, Arc::unwrap_or_clone);
    settings.urls = [None, None];
    Pass::new(&injector, &workload, &settings, context).run().await
}

struct Pass<'a> {
    injector: &'a Injector,
    workload: &'a Item<Workload>,
    settings: &'a ProxySettings,
    context: Context,
    /// Set on a workload that was healthy when we changed it: only such a one can halt the rollout.
    mark: Option<&'a String>,
}

impl<'a> Pass<'a> {
    fn new(
        injector: &'a Injector,
        workload: &'a Item<Workload>,
        settings: &'a ProxySettings,
        context: Context,
    ) -> Self {
        Self {
            injector,
            workload,
            settings,
            context,
            mark: workload.notes.get(&injector.identity.mark()),
        }
    }

    async fn run(&self) -> Result<Outcome> {
        let (workload, context) = (self.workload, &self.context);
        let in_flight = self.is_in_flight();
        match self.mark.filter(|_| in_flight) {
            Some(mark) if context.has_lasted(mark, self.settings.delivery.timeout) => {
                workload.halt_rollout()
            }
            Some(_) => workload.keep_slot(),
            None => {}
        }
        if workload.is_unknown {
            let message = format!(
                "its annotation {} is a newer release's, so it is left alone",
                self.injector.identity.manager
            );
            return Ok(Outcome::blocked("UnknownState", message));
        }
        let (offer, edit) = self.plan().await?;
        if workload.is_job && edit.restarts() {
            let message =
                "a Job's pod template cannot change; inject before creating it, or use a CronJob";
            return Ok(self.told(Outcome::ready_with("Immutable", message)).await);
        }
        let turn = if edit.restarts() { self.await_turn(&edit, in_flight).await? } else { None };
        self.make_copies(&offer, &edit).await?;
        self.write(&edit, turn, in_flight).await?;
        Ok(self.outcome(&edit, in_flight).await)
    }

    fn is_in_flight(&self) -> bool {
        let proven = self.context.memo(|history: &mut History| {
            let is_settled = self.workload.health != Health::Rolling;
            let holds = |mark: &&String| is_settled || history.proven.as_ref() == Some(mark);
            history.proven = self.mark.filter(holds).cloned();
            history.proven.is_some()
        });
        self.mark.is_some() && !proven
    }

    /// Never the mark that it has, so that the workload itself shows whether a write has landed,
    /// even one that puts the same entries back.
    fn next_mark(&self, edit: &Edit<'_>) -> String {
        let [usual, other] = [edit.stamp(), !edit.stamp()].map(|it| format!("{it:08x}"));
        if self.mark == Some(&usual) { other } else { usual }
    }

    async fn plan(&self) -> Result<(Offer, Edit<'a>)> {
        let (workload, surroundings) = (self.workload, &self.injector.surroundings);
        let namespace = workload.key().namespace().unwrap_or_default();
        if workload.opted_in.is_empty() || !self.settings.has_proxy() {
            return Ok((Offer::default(), Edit::new(workload, &Offer::default(), &Vec::new())));
        }
        let labels = if self.settings.has_credentials() {
            surroundings.labels(namespace).await?
        } else {
            Texts::new()
        };
        let offer =
            Offer::new(self.settings, &self.injector.identity, &workload.adjustments, &labels);
        let offer = offer.map_err(|why| Outcome::blocked("InvalidAnnotation", why))?;
        let edit = Edit::new(workload, &offer, &surroundings.imported(workload, namespace).await?);
        Ok((offer, edit))
    }

    /// A new workload, an unhealthy one, and one whose owner opted out are changed at once.
    fn is_paced(&self, in_flight: bool) -> bool {
        let workload = self.workload;
        // To a leader whose cache was behind, one that its predecessor has injected seems new too.
        let is_new = workload.is_new() && !workload.has_our_entries();
        in_flight || (!workload.opted_in.is_empty() && workload.health == Health::Sound && !is_new)
    }

    async fn await_turn(&self, edit: &Edit<'_>, in_flight: bool) -> Result<Option<Turn>> {
        let context = &self.context;
        if let Some(pause) = context.memo(|history: &mut History| history.pause(edit.stamp())) {
            context.recheck_after(pause);
            let message = format!(
                "our entries keep being undone, last by {:?}; have it ignore the field manager {}",
                self.workload.last_writer, self.injector.identity.manager
            );
            return Err(Outcome::blocked("Contested", message).into());
        }
        if in_flight {
            // A correction waits for nobody, and is given its own time to work.
            self.workload.keep_slot();
        }
        if in_flight || !self.is_paced(in_flight) {
            return Ok(None);
        }
        let turn = self.workload.turn(self.settings.delivery.limit);
        if turn.is_err() {
            context
                .event(
                    self.workload,
                    "Waiting",
                    &format!("waits for its turn to {}", self.goal(edit)),
                )
                .await;
        }
        turn.map(Some)
    }

    async fn make_copies(&self, offer: &Offer, edit: &Edit<'_>) -> Result<()> {
        let (Copies { secrets, config_maps }, context) = (&self.injector.copies, &self.context);
        let key = |name: &Option<String>| {
            let name = name.as_ref().filter(|name| edit.uses(name))?;
            Some(Key::new(self.workload.key().namespace()?, name))
        };
        if let Some(key) = key(&offer.login) {
            secrets.ensure(key, || offer::login(self.settings), context).await?;
        }
        if let Some(key) = key(&offer.bundle) {
            config_maps.ensure(key, || offer::bundle(self.settings), context).await?;
        }
        Ok(())
    }

    async fn write(&self, edit: &Edit<'_>, turn: Option<Turn>, in_flight: bool) -> Result<()> {
        let (workload, context) = (self.workload, &self.context);
        let mark = match edit.restarts() {
            true => self.is_paced(in_flight).then(|| self.next_mark(edit)),
            // Left in place while it can mislead nobody, which saves a write.
            false => self
                .mark
                .filter(|_| {
                    in_flight || (workload.health != Health::Rolling && !edit.wants_nothing())
                })
                .cloned(),
        };
        let request =
            Write::new(edit, &self.injector.identity, mark).request(self.settings.delivery.write);
        let Some(request) = request.filter(|_| !workload.is_job) else { return Ok(()) };
        let change = self.injector.workloads.patch(workload, request);
        // One that is not paced has nothing to lose by a restart, unless more than the spec decides its entries.
        let reads_more = self.settings.has_credentials()
            || workload.containers.iter().any(|it| !it.imports.is_empty());
        match turn {
            Some(turn) => context.commit(turn.begin(change)).await?,
            None if edit.restarts() && (in_flight || reads_more) => context.commit(change).await?,
            None => change.await?,
        }
        if edit.restarts() {
            context.memo(|history: &mut History| history.wrote(edit.stamp()));
            context.event(workload, "Applied", &format!("changed to {}", self.goal(edit))).await;
        }
        Ok(())
    }

    async fn outcome(&self, edit: &Edit<'_>, in_flight: bool) -> Outcome {
        let failed = self.mark.is_some_and(|mark| {
            in_flight && self.context.has_lasted(mark, self.settings.delivery.timeout)
        });
        if failed && !edit.restarts() {
            let halted = "it has not become healthy since its proxy changed, so the rollout is halted; correct the proxy or the workload";
            return Outcome::blocked("Unhealthy", halted);
        }
        match edit.remark() {
            _ if in_flight || edit.restarts() => {
                Outcome::waiting("Rolling", "its pods are being replaced")
            }
            Some((reason, message)) => self.told(Outcome::ready_with(reason, message)).await,
            None if edit.wants_nothing() => Outcome::ready_with("NoProxy", ""),
            None => Outcome::ready_with("Applied", ""),
        }
    }

    async fn told(&self, outcome: Outcome) -> Outcome {
        self.context.event(self.workload, outcome.reason(), outcome.message()).await;
        outcome
    }

    fn goal(&self, edit: &Edit<'_>) -> String {
        match self.settings.urls.iter().flatten().last().filter(|_| !edit.wants_nothing()) {
            Some(url) => format!("use the proxy {url} (settings {:08x})", edit.stamp()),
            None => "use no proxy of ours".into(),
        }
    }
}
