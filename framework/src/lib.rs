//! Kubernetes controllers as graphs of small sub-reconcilers over one shared watch cache.
//!
//! 1. Write each concern as an async function of its [`Inputs`]: the objects that it reads
//!    ([`Watched`]) and writes ([`Children`], [`Edits`], [`Deletes`]), its durable state ([`Stored`]),
//!    and the [`Output`]s of the functions before it. What cannot be undone goes through
//!    [`Context::commit`].
//! 2. [Add](GraphBuilder::add) them to a [`Graph`], whose watches and [`Rights`] follow from that.
//! 3. Run it with an [`Operator`], or [`Graph::embed`] it in the controller that you have.
//!
//! The outside world comes in through an [`Env`] and in no other way, so the same code runs
//! against a cluster and in `reconvoy-sim`.

mod budget;
mod cache;
mod context;
mod embedded;
mod engine;
mod env;
mod error;
mod graph;
mod handles;
mod input;
mod key;
mod lease;
mod machine;
mod merge;
mod metrics;
#[cfg(doctest)]
mod mistakes;
mod operator;
mod outcome;
mod place;
#[cfg(feature = "probes")]
mod probes;
#[cfg(feature = "program")]
mod program;
mod record;
mod recorder;
mod report;
mod retry;
mod rights;
mod sync;
mod webhooks;
mod write;

pub use async_trait::async_trait;

#[cfg(feature = "probes")]
pub use self::probes::serve_probes;
#[cfg(feature = "program")]
pub use self::program::{Program, Status};
pub use self::{
    budget::Limit,
    cache::{Cache, Found, Index, Kind, Reader, Source},
    context::{Context, commit::Effect},
    embedded::Embedded,
    env::Env,
    error::{Error, ErrorKind, Result},
    graph::{Entry, Graph, GraphBuilder, GraphError, Reply},
    handles::{
        Access, Applies, Children, Creates, Creation, Deletes, Edit, Editable, Edits, Item, Stored,
        Turn, Watched,
    },
    input::{Input, Inputs, Output},
    key::Key,
    lease::Lease,
    machine::{Machine, State, Transition},
    operator::{Health, Operator},
    outcome::{Outcome, Phase},
    place::{Place, StateStore},
    report::Report,
    rights::{Rights, Verb},
    webhooks::{Review, Webhook, Webhooks},
    write::Patch,
};
