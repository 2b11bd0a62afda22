//! What the engine gives a pass, and takes back from it.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    Env, Key, Source,
    budget::{Budget, Claim},
    cache::{Erased, Identity, Tracker, Written},
    context::commit::Desk,
    context::ledger::{Ledger, Records},
    lease::Fence,
    sync::Lock,
};

pub(crate) struct Pass {
    pub(crate) env: Arc<Env>,
    pub(crate) fence: Arc<Fence>,
    pub(crate) role: Arc<Role>,
    pub(crate) primary: Identity,
    /// Of the primary that it was given.
    pub(crate) fingerprint: u64,
    /// How often any output had changed when it began.
    pub(crate) output_changes: u64,
    pub(crate) is_teardown: bool,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) desk: Arc<Desk>,
    pub(crate) subject: Option<Subject>,
    pub(crate) tracker: Arc<Tracker>,
    /// What the last pass left behind.
    pub(crate) earlier: Memory,
    pub(crate) memo: Arc<Memo>,
    pub(crate) notes: Lock<Notes>,
}

/// What is the same in every pass of one sub-reconciler or chore.
pub(crate) struct Role {
    pub(crate) name: Arc<str>,
    pub(crate) manager: String,
    pub(crate) children: Vec<Source<()>>,
    /// The entries that it comes after, and whether it rests on all that they have read.
    pub(crate) upstream: BTreeMap<usize, bool>,
}

/// The object that a fan-out's pass is about.
pub(crate) struct Subject {
    /// Its name in messages and slots.
    pub(crate) label: Key,
    pub(crate) source: Source<()>,
    pub(crate) key: Key,
    pub(crate) budget: Arc<Budget>,
    pub(crate) is_new: bool,
}

pub(crate) type Memo = Lock<Vec<Box<dyn Any + Send>>>;

/// What one pass leaves for the next. It does not survive a restart, so it only ever saves work or
/// makes a wait longer.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    pub(crate) timers: BTreeMap<String, Instant>,
    /// For each object applied: a hash of what was sent and of what the server made of it.
    pub(crate) applied: BTreeSet<u64>,
}

/// What a pass has done so far, besides its tracked reads.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) status: BTreeMap<String, Value>,
    pub(crate) recheck_at: Option<Instant>,
    pub(crate) memory: Memory,
    /// The value of the item that it was given.
    pub(crate) item: Option<Erased>,
    pub(crate) records: Records,
    pub(crate) written: Vec<Written>,
    /// Whether it has begun a creation or outside work, whose traces look like anyone's.
    pub(crate) has_acted_unguarded: bool,
    pub(crate) claim: Option<Claim>,
    /// The kinds and keys of the children that it wants.
    pub(crate) children: BTreeSet<(String, Key)>,
    /// Whether it has been confirmed that it may make them.
    pub(crate) may_make_children: bool,
}
