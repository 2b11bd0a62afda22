//! Taking turns under the rollout budget.

use std::{collections::BTreeSet, time::Duration};

use super::{
    Context, Item,
    state::{decode, encode},
};
use crate::{Claim, Error, Key, Outcome, Result, budget::Turn};

/// How soon to look again when another leader's slots are in the way.
const CONTENDED: Duration = Duration::from_secs(5);

/// No more slots than this are stored, which keeps the record small and each claim cheap.
const MAX_STORED: usize = 64;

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
        let is_start = matches!(claim, Claim::Start(_));
        let inherited = match claim {
            _ if !item.durable_slots => false,
            Claim::Start(limit) => {
                let capacity = limit.of(item.slots.lock().items);
                self.inherit_slot(item, capacity).await?
            }
            _ => {
                // No guard covers these claims, so a stale cache must not take or free a slot.
                let (_, holders) = self.stored_slots().await?;
                let joins =
                    holders.len() < MAX_STORED && !holders.contains(&item.label.to_string());
                if joins || claim == Claim::Withdraw {
                    item.confirm(self.0.env.cache()).await?;
                }
                false
            }
        };
        let (turn, capacity) = {
            let mut slots = item.slots.lock();
            (
                slots.claim(&item.label, if inherited { Claim::InFlight } else { claim }),
                slots.capacity(),
            )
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
        let (name, mut admitted) = (item.label.to_string(), true);
        self.edit_slots(|holders| {
            admitted = !is_start || holders.contains(&name) || holders.len() < capacity;
            if claim == Claim::Withdraw {
                holders.remove(&name);
            } else if admitted && holders.len() < MAX_STORED {
                holders.insert(name.clone());
            }
        })
        .await?;
        if !admitted {
            self.recheck_after(CONTENDED);
        }
        if admitted { Ok(()) } else { Err(queued()) }
    }

    /// Whether this item has a durable slot, from this leader or an earlier one. The write that was
    /// to use it may still be on its way. So before a pass gives up a slot that it has not seen
    /// used, it should change the object, which makes that write conflict.
    pub async fn has_durable_slot(&self) -> Result<bool> {
        match self.0.item.as_ref().filter(|item| item.durable_slots) {
            Some(item) => Ok(self.stored_slots().await?.1.contains(&item.label.to_string())),
            None => Ok(false),
        }
    }

    /// Whether this item appeared while the fan-out was running, and has not yet ended a pass.
    pub fn is_new_item(&self) -> bool {
        self.0.item.as_ref().is_some_and(|item| item.is_new)
    }

    /// The items that hold a slot of the named fan-out, if it has durable slots.
    pub async fn slot_holders(&self, fan_out: &str) -> Result<BTreeSet<String>> {
        Ok(self.recall(&slots_record(fan_out)).await?.unwrap_or_default())
    }

    /// Ends an item's pass.
    pub(crate) async fn free_unclaimed_slot(&self, item: &Item) -> Result<()> {
        let claimed = self.0.notes.lock().claimed;
        if claimed || !self.has_durable_slot().await? {
            return Ok(());
        }
        item.confirm(self.0.env.cache()).await?;
        self.free_stored_slots(|holder| *holder == item.label).await
    }

    /// Gives back the stored slots of the items for which `done` holds.
    pub(crate) async fn free_stored_slots(
        &self,
        done: impl Fn(&Key) -> bool + Send + Sync,
    ) -> Result<()> {
        self.edit_slots(|holders| holders.retain(|name| !done(&name.as_str().into()))).await
    }

    /// Whether an earlier leader gave it a slot, and may yet make use of it. No write follows that
    /// would show a stale cache up, so the server is asked.
    async fn inherit_slot(&self, item: &Item, capacity: usize) -> Result<bool> {
        let name = item.label.to_string();
        if !self.stored_slots().await?.1.contains(&name) {
            return Ok(false);
        }
        self.confirm_primary().await?;
        item.confirm(self.0.env.cache()).await?;
        let mut is_kept = false;
        self.edit_slots(|holders| {
            // The limit has been lowered, or items that wait for nobody have filled it.
            if holders.len() > capacity {
                holders.remove(&name);
            }
            is_kept = holders.contains(&name);
        })
        .await?;
        Ok(is_kept)
    }

    /// Not tracked, or every item would run whenever any slot changes hands.
    pub(crate) async fn stored_slots(&self) -> Result<(Option<String>, BTreeSet<String>)> {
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
