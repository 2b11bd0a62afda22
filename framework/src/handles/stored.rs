//! Durable state: plain records, and machines.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Context, Input, Machine, Result, State, input::Needs, record};

/// A record or a [`Machine`] of the primary, where the graph keeps its state. Changing it is a
/// [commit](Context::commit).
///
/// What a newer release has stored, and this one does not know, is an error to read. Passed up with
/// `?`, that leaves the pass Blocked and the state untouched.
pub struct Stored<T> {
    name: Arc<str>,
    context: Context,
    value: PhantomData<fn(T) -> T>,
}

impl<T: 'static> Stored<T> {
    fn named(name: &str) -> Input<Self> {
        let name = Arc::<str>::from(name);
        let needs = Needs { records: vec![name.clone()], ..Needs::of_state() };
        Input::new(needs, move |context| Self {
            name: name.clone(),
            context: context.clone(),
            value: PhantomData,
        })
    }

    async fn text(&self) -> Result<Option<String>> {
        let text = self.context.0.ledger.read(&self.context, &self.name).await?;
        self.rest_on(text.clone());
        Ok(text)
    }

    fn rest_on(&self, text: Option<String>) {
        self.context.0.notes.lock().records.entry(self.name.clone()).or_insert(text);
    }

    async fn store(&self, text: Option<String>) -> Result<()> {
        self.context.store(&self.name, text).await?;
        // A host's store is not watched.
        self.context.recheck_after(Duration::ZERO);
        Ok(())
    }
}

impl<T: Serialize + DeserializeOwned + 'static> Stored<T> {
    /// Declares the record that the annotation `DOMAIN/state.NAME` holds.
    pub fn declare(name: &str) -> Input<Self> {
        Self::named(name)
    }

    /// Reads it. The pass runs again when it changes.
    pub async fn recall(&self) -> Result<Option<T>> {
        self.text().await?.map(|text| record::decode(&self.name, &text)).transpose()
    }

    /// Stores it, or removes it, unless it is like that already. The pass then runs again.
    pub async fn remember(&self, value: Option<&T>) -> Result<()> {
        let text = value.map(record::encode).transpose()?;
        match self.context.0.ledger.read(&self.context, &self.name).await? == text {
            true => Ok(()),
            false => self.store(text).await,
        }
    }
}

impl<S: State> Stored<Machine<S>> {
    /// Declares the machine with these states.
    pub fn machine() -> Input<Self> {
        Self::named(S::NAME)
    }

    /// Reads it. The pass runs again when it moves.
    pub async fn read(&self) -> Result<Machine<S>> {
        Machine::read(self.text().await?.as_deref())
    }

    /// Stores the next state. The pass then runs again, so it can simply end.
    pub async fn advance(&self, machine: &Machine<S>, next: S) -> Result<Machine<S>> {
        let (moved, transition) = machine.moved(next, self.context.0.env.now())?;
        self.context.0.notes.lock().records.insert(self.name.clone(), machine.stored.clone());
        self.store(moved.stored.clone()).await?;
        self.context.observe(transition.as_ref());
        Ok(moved)
    }
}
