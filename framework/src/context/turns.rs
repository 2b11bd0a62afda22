//! Taking turns under the rollout budget.

use std::{collections::BTreeSet, time::Duration};

use super::{
    Context,
    state::{decode, encode},
};
use crate::{Claim, Error, Key, Outcome, Result, budget::Turn};

/// How soon to look again when another leader's slots are in the way.
const CONTENDED: Duration = Duration::from_secs(5);

fn slots_record(fan_out: &str) -> String {
    format!("{}.slots", fan_out.replace('/', "."))
}

impl Context {
    /// Tells the fan-out's rollout budget where this item stands. Call it in every pass for as long
    /// as the item wants or needs a slot; a pass that ends without a claim frees it.
    ///
    /// # Errors
    /// [`Claim::Start`] fails until it is the item's turn. Passed up with `?`, that error leaves the
    /// item Waiting, and it runs again when its turn has come.
    pub async fn claim(&self, claim: Claim) -> Result<()> {
        let item = self
            .0
            .item
            .as_ref()
            .ok_or_else(|| Error::msg("only a fan-out's item can claim a slot"))?;
        self.0.notes.lock().claimed = true;
        // An earlier leader gave it this slot, and may yet make use of it.
        let inherited =
            item.durable_slots && self.stored_slots().await?.1.contains(&item.key.to_string());
        let claim =
            if inherited && matches!(claim, Claim::Start(_)) { Claim::InFlight } else { claim };
        let (turn, capacity) = {
            let mut slots = item.slots.lock();
            (slots.claim(&item.key, claim), slots.capacity())
        };
        let queued = || Outcome::waiting("Queued", "waits for its turn").into();
        match turn {
            Turn::Queued => return Err(queued()),
            Turn::HaltedBy(failed) => {
                return Err(Outcome::waiting(
                    "Queued",
                    format!("the rollout is halted at {failed}"),
                )
                .into());
            }
            Turn::Granted if !item.durable_slots => return Ok(()),
            Turn::Granted => {}
        }
        let (name, mut admitted) = (item.key.to_string(), true);
        self.edit_slots(|holders| {
            admitted = !matches!(claim, Claim::Start(_))
                || holders.contains(&name)
                || holders.len() < capacity;
            holders.extend(admitted.then(|| name.clone()));
        })
        .await?;
        if !admitted {
            self.recheck_after(CONTENDED);
        }
        if admitted { Ok(()) } else { Err(queued()) }
    }

    /// The items that hold a slot of the named fan-out, if it has durable slots.
    pub async fn slot_holders(&self, fan_out: &str) -> Result<BTreeSet<String>> {
        Ok(self.recall(&slots_record(fan_out)).await?.unwrap_or_default())
    }

    /// Gives back the stored slots of the items for which `done` holds.
    pub(crate) async fn free_stored_slots(
        &self,
        done: impl Fn(&Key) -> bool + Send + Sync,
    ) -> Result<()> {
        self.edit_slots(|holders| holders.retain(|name| !done(&name.as_str().into()))).await
    }

    /// Not tracked, or every item would run whenever any slot changes hands.
    async fn stored_slots(&self) -> Result<(Option<String>, BTreeSet<String>)> {
        let name = slots_record(&self.0.name);
        let text = self.0.ledger.load(self, &name, false).await?;
        let holders = text.as_ref().map(|text| decode(&name, text)).transpose()?;
        Ok((text, holders.unwrap_or_default()))
    }

    async fn edit_slots(&self, edit: impl FnOnce(&mut BTreeSet<String>) + Send) -> Result<()> {
        let (name, (stored, before)) = (slots_record(&self.0.name), self.stored_slots().await?);
        let mut holders = before.clone();
        edit(&mut holders);
        if holders == before {
            return Ok(());
        }
        let text = (!holders.is_empty()).then(|| encode(&holders)).transpose()?;
        self.0.ledger.swap(self, &name, stored.as_deref(), text.as_deref()).await
    }
}
