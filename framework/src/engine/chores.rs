//! The passes that the framework makes for itself.

use std::time::Duration;

use serde_json::json;

use super::{fan, pass::Job, primary::Primary};
use crate::{
    Error, Found, Kind, Result, Source,
    context::commit::Intent,
    record,
    write::{Method, Write},
};

/// How long the record of intents stays after the last commit.
const LINGER: Duration = Duration::from_secs(2);
/// The same during a rollout, in which an item that begins without the record costs a list of all.
const LINGER_IN_ROLLOUT: Duration = Duration::from_secs(90);
const ROLLOUT_POLL: Duration = Duration::from_secs(10);

impl<P: Kind> Job<P> {
    pub(super) async fn tidy(&self) -> Result<()> {
        let linger = if self.is_rolling_out { LINGER_IN_ROLLOUT } else { LINGER };
        if self.context.0.desk.tidy(&self.context, linger).await? && self.is_rolling_out {
            self.context.recheck_after(ROLLOUT_POLL);
        }
        Ok(())
    }

    pub(super) async fn finalizer(&self) -> Result<()> {
        let (setup, desk) = (&self.setup, &self.context.0.desk);
        // A write that is still on its way could undo the teardown, so that is judged again after it.
        if self.primary.deleting && setup.graph.keeps_state() {
            if let Some(place) =
                self.context.0.ledger.address().filter(|it| *it != self.primary.identity.address)
            {
                setup.env.cache().fetch(&place).await?;
            }
            let tidied = desk.tidy(&self.context, Duration::ZERO).await;
            if tidied.map_err(|error| Error::new(error.kind(), error.to_string()))? {
                return Ok(());
            }
        }
        let _pen = desk.pen.lock().await;
        let latest = setup.env.cache().open(&setup.primaries).get(&self.id.primary)?;
        // Only the primary that was seen torn down may be let go.
        let same = |it: &Found<Primary<P>>| {
            it.uid() == self.primary.uid() && it.deleting == self.primary.deleting
        };
        let (Some(primary), Some(ours)) = (latest.filter(same), &setup.finalizer) else {
            return Ok(());
        };
        if primary.finalized != primary.deleting {
            return Ok(());
        }
        let others = primary.finalizers.iter().filter(|it| *it != ours);
        let finalizers: Vec<_> = others.chain((!primary.deleting).then_some(ours)).collect();
        let patch = json!({"metadata": {"finalizers": finalizers}});
        self.context.write_place(Write::merge(&primary.identity, patch)).await
    }

    pub(super) async fn status(&self) -> Result<()> {
        let (setup, context) = (&self.setup, &self.context);
        let (Some(report), Some(source), Some(place)) =
            (&self.report, &setup.statuses, &setup.graph.settings.conditions)
        else {
            return Ok(());
        };
        let (key, _pen) = (place.key(&self.primary.object), context.0.desk.pen.lock().await);
        let tracked = context.read(source).await?;
        let Some(status) = tracked.untracked().get(&key)? else {
            return tracked.get(&key).map(drop);
        };
        let namesake = place.0.is_none() && status.uid() != self.primary.uid();
        if let Some(patch) = report.status_patch(&status, context.now()).filter(|_| !namesake) {
            let write =
                Write { method: Method::MergeStatus, ..Write::merge(&status.identity, patch) };
            context.write_place(write).await?;
        }
        // Listening only now keeps our own write from waking us, even if the server pruned it.
        tracked.get(&key).map(drop)
    }

    /// Migrates the record in which earlier releases named the holders of a fan-out's slots. Each may
    /// have a write on its way, for the version that it has now.
    pub(super) async fn settle_stored_slots(&self, sources: &[Source<()>]) -> Result<()> {
        let context = &self.context;
        if !self.setup.graph.keeps_state() {
            return Ok(());
        }
        let name: std::sync::Arc<str> =
            format!("{}.slots", context.0.role.name.replace('/', ".")).into();
        let Some(text) = context.0.ledger.read_if_placed(context, &name).await? else {
            return Ok(());
        };
        for holder in record::decode::<Vec<String>>(&name, &text)? {
            for (number, source) in sources.iter().enumerate() {
                if let Some(key) = fan::key_of(sources, number, &holder)
                    && let Some(raw) = context.0.env.cache().fetch(&source.address(key)).await?
                {
                    Intent::on(&raw.identity(&source.scope.resource)).settle(context).await?;
                }
            }
        }
        context.0.notes.lock().records.insert(name.clone(), Some(text));
        context.store(&name, None).await
    }
}
