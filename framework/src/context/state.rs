//! Durable state: machines, and plain records.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Context, Patch};
use crate::{
    Found, Machine, Outcome, Result, State, Transition, machine::unknown_field, sync::hash,
};

/// The format of a record's envelope.
const RECORD_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    version: u32,
    value: Value,
}

impl Context {
    /// Reads the primary's machine from where the graph keeps its state.
    pub async fn machine<S: State>(&self) -> Result<Machine<S>> {
        Machine::read(self.0.ledger.load(self, S::NAME, true).await?.as_deref())
    }

    /// Stores the next state, provided that neither the machine nor the primary's spec has changed
    /// since they were read. The pass then runs again, so it can simply end.
    pub async fn advance<S: State>(&self, machine: &Machine<S>, next: S) -> Result<Machine<S>> {
        let (moved, transition) = machine.moved(next, self.0.env.now())?;
        self.0
            .ledger
            .swap(self, S::NAME, machine.stored.as_deref(), moved.stored.as_deref())
            .await?;
        self.observe(transition);
        Ok(moved)
    }

    /// The annotation in which a machine of this name is kept.
    pub fn state_annotation(&self, name: &str) -> String {
        crate::place::annotation(self.domain(), name)
    }

    /// Advances a machine that is kept on some other object, such as a fan-out's item. The state
    /// and the merge patch `also` go out in one guarded write. With `None` for `next` the machine
    /// returns to its initial state, and its annotation is removed.
    pub async fn advance_on<T, S: State>(
        &self,
        object: &Found<T>,
        machine: &Machine<S>,
        next: Option<S>,
        mut also: Value,
    ) -> Result<()> {
        let kept = next.is_some();
        let (moved, transition) =
            machine.moved(next.unwrap_or_else(S::initial), self.0.env.now())?;
        let name = self.state_annotation(S::NAME);
        json_patch::merge(&mut also, &json!({"metadata": {"annotations": {&name: ""}}}));
        also["metadata"]["annotations"][&name] = json!(moved.stored.filter(|_| kept));
        self.patch(object, Patch::Merge(also)).await?;
        self.observe(transition);
        Ok(())
    }

    /// Whether the machine has been in its state for longer than [`State::timeout`] allows, in the
    /// sense of [`Self::has_lasted`].
    pub fn timed_out<S: State>(&self, machine: &Machine<S>) -> bool {
        let label =
            || format!("{} {:x}", S::NAME, hash(machine.stored.as_deref().unwrap_or_default()));
        machine.state().timeout().is_some_and(|limit| self.has_lasted(&label(), limit))
    }

    /// Reads a durable record from where the graph keeps its state. One that has a field which `T`
    /// lacks is a newer release's, and blocks the pass as an unknown state does.
    pub async fn recall<T: Serialize + DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.0.ledger.load(self, name, true).await?.map(|text| decode(name, &text)).transpose()
    }

    /// Stores a durable record, or removes it, unless it is like that already.
    pub async fn remember<T: Serialize>(&self, name: &str, value: Option<&T>) -> Result<()> {
        let (old, new) =
            (self.0.ledger.load(self, name, false).await?, value.map(encode).transpose()?);
        if old != new {
            self.0.ledger.swap(self, name, old.as_deref(), new.as_deref()).await?;
        }
        Ok(())
    }

    fn observe(&self, transition: Option<Transition>) {
        if let Some(transition) = transition {
            tracing::info!(%transition, "moved");
            (self.0.env.observer)(&transition);
        }
    }
}

pub(super) fn encode(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&Record {
        version: RECORD_VERSION,
        value: serde_json::to_value(value)?,
    })?)
}

pub(super) fn decode<T: Serialize + DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    let record =
        serde_json::from_str::<Record>(text).ok().filter(|it| it.version == RECORD_VERSION);
    let understood = record.and_then(|Record { value, .. }| {
        let decoded = T::deserialize(&value).ok()?;
        unknown_field(&value, &serde_json::to_value(&decoded).ok()?).is_none().then_some(decoded)
    });
    understood.ok_or_else(|| {
        let message = format!(
            "the record {name:?} is not understood; it is kept until a release that knows it runs"
        );
        Outcome::blocked("UnknownState", message).into()
    })
}
