//! One pass over one workload: its turn under the budget, its one write, and its outcome.

use std::sync::Arc;

use reconvoy::{
    Claim, Context, ErrorKind, FanOut, Found, Key, Outcome, Patch, Result, Source, async_trait,
};

use super::{
    Identity, ProxySettings,
    copies::Copies,
    edit::Edit,
    history::History,
    inputs::Inputs,
    offer::{self, Offer},
    shape::{Health, Texts},
    workload::Workload,
    write::Write,
};

pub(super) struct Workloads {
    pub(super) identity: Arc<Identity>,
    pub(super) sources: Vec<Source<Workload>>,
    pub(super) copies: Copies,
    pub(super) inputs: Inputs,
}

#[async_trait]
impl<P: Sync> FanOut<P> for Workloads {
    type Item = Workload;

    fn items(&self) -> Vec<Source<Workload>> {
        self.sources.clone()
    }

    async fn reconcile(
        &self,
        _: &P,
        workload: &Found<Workload>,
        context: &Context,
    ) -> Result<Outcome> {
        let settings = context.input::<ProxySettings>()?;
        Pass::new(self, workload, &settings, context).run().await
    }

    async fn teardown(
        &self,
        _: &P,
        workload: &Found<Workload>,
        context: &Context,
    ) -> Result<Outcome> {
        let mut settings = context
            .input::<ProxySettings>()
            .map_or_else(|_| ProxySettings::none(), Arc::unwrap_or_clone);
        settings.urls = [None, None];
        Pass::new(self, workload, &settings, context).run().await
    }
}

struct Pass<'a> {
    injector: &'a Workloads,
    workload: &'a Found<Workload>,
    settings: &'a ProxySettings,
    context: Context,
    /// Set on a workload that was healthy when we changed it: only such a one can halt the rollout.
    mark: Option<&'a String>,
}

impl<'a> Pass<'a> {
    fn new(
        injector: &'a Workloads,
        workload: &'a Found<Workload>,
        settings: &'a ProxySettings,
        context: &Context,
    ) -> Self {
        let (identity, mark) = (&injector.identity, workload.notes.get(&injector.identity.mark()));
        Self { injector, workload, settings, context: context.writing_as(&identity.manager), mark }
    }

    async fn run(&self) -> Result<Outcome> {
        let (workload, context) = (self.workload, &self.context);
        if workload.is_unknown {
            let message = format!(
                "its annotation {} is a newer release's, so it is left alone",
                context.manager()
            );
            return Ok(Outcome::blocked("UnknownState", message));
        }
        let in_flight = self.is_in_flight();
        if let Some(mark) = self.mark.filter(|_| in_flight) {
            // Before anything that could end the pass early and so free its slot.
            let failed = context.has_lasted(mark, self.settings.delivery.timeout);
            context.claim(if failed { Claim::Failed } else { Claim::InFlight }).await?;
        }
        let (mut offer, mut edit) = self.plan(false).await?;
        if workload.is_job && edit.restarts() {
            let message =
                "a Job's pod template cannot change; inject before creating it, or use a CronJob";
            return Ok(self.told(Outcome::ready_with("Immutable", message)).await);
        }
        if edit.restarts() {
            self.await_turn(&edit, in_flight).await?;
            let has_imports = workload.containers.iter().any(|it| !it.imports.is_empty());
            if has_imports || self.settings.has_credentials() {
                (offer, edit) = self.plan(true).await?;
            }
        }
        let written = self.carry_out(&offer, &edit, in_flight).await;
        // A write that has timed out may yet land, so only a refusal gives the slot back.
        let is_refused = |error: &reconvoy::Error| {
            ![ErrorKind::Conflict, ErrorKind::Unavailable].contains(&error.kind())
        };
        if edit.restarts() && !in_flight && written.as_ref().is_err_and(is_refused) {
            context.claim(Claim::Withdraw).await?;
        }
        written?;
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

    /// With `live`, whatever it rests on besides the workload is read from the server itself.
    async fn plan(&self, live: bool) -> Result<(Offer, Edit<'a>)> {
        let (workload, context, inputs) = (self.workload, &self.context, &self.injector.inputs);
        let namespace = workload.key().namespace().unwrap_or_default();
        if workload.opted_in.is_empty() || !self.settings.has_proxy() {
            return Ok((Offer::default(), Edit::new(workload, &Offer::default(), &Vec::new())));
        }
        let labels = if self.settings.has_credentials() {
            inputs.labels(namespace, live, context).await?
        } else {
            Texts::new()
        };
        let offer =
            Offer::new(self.settings, &self.injector.identity, &workload.adjustments, &labels);
        let offer = offer.map_err(|why| Outcome::blocked("InvalidAnnotation", why))?;
        let edit = Edit::new(
            workload,
            &offer,
            &inputs.imported(workload, namespace, live, context).await?,
        );
        Ok((offer, edit))
    }

    /// A new workload, an unhealthy one, and one whose owner opted out are changed at once.
    fn is_paced(&self, in_flight: bool) -> bool {
        let workload = self.workload;
        // To a leader whose cache was behind, one that its predecessor has injected seems new too.
        let is_new = self.context.is_new_item() && !workload.has_our_entries();
        in_flight || (!workload.opted_in.is_empty() && workload.health == Health::Sound && !is_new)
    }

    async fn await_turn(&self, edit: &Edit<'_>, in_flight: bool) -> Result<()> {
        let context = &self.context;
        if let Some(pause) = context.memo(|history: &mut History| history.pause(edit.stamp())) {
            context.recheck_after(pause);
            let message = format!(
                "our entries keep being undone, last by {:?}; have it ignore the field manager {}",
                self.workload.last_writer,
                context.manager()
            );
            return Err(Outcome::blocked("Contested", message).into());
        }
        if !self.is_paced(in_flight) {
            return Ok(());
        }
        let turn = context
            .claim(if in_flight {
                Claim::Revert
            } else {
                Claim::Start(self.settings.delivery.limit)
            })
            .await;
        if turn.as_ref().is_err_and(|it| it.kind() == ErrorKind::Other) {
            context
                .event(
                    self.workload,
                    "Waiting",
                    &format!("waits for its turn to {}", self.goal(edit)),
                )
                .await;
        }
        turn
    }

    async fn carry_out(&self, offer: &Offer, edit: &Edit<'_>, in_flight: bool) -> Result<()> {
        let (workload, context, copies) = (self.workload, &self.context, &self.injector.copies);
        let contents = [
            (&offer.login, &copies.secrets, offer::logins as fn(&_) -> _),
            (&offer.bundle, &copies.config_maps, offer::certificates),
        ];
        for (name, source, data) in contents {
            let Some(name) = name.as_ref().filter(|name| edit.uses(name)) else { continue };
            let key = Key::new(workload.key().namespace().unwrap_or_default(), name);
            if !Copies::exists(source, &key, context).await? {
                copies.create(source, &key, data(self.settings), context).await?;
            }
        }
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
        let request: Option<Patch> =
            Write::new(edit, &self.injector.identity, mark).request(self.settings.delivery.write);
        let Some(request) = request.filter(|_| !workload.is_job) else { return Ok(()) };
        context.patch(workload, request).await?;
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
