//! Kubernetes controllers as graphs of small sub-reconcilers over one shared watch cache.
//!
//! 1. Write each concern as a [`SubReconciler`], or as a [`FanOut`] if it has a pass per object.
//!    Its [`Context`] reads, writes, and keeps durable [`State`] machines.
//! 2. Put them in a [`Graph`].
//! 3. Run that with an [`Operator`], or [`Graph::embed`] it in the controller that you have.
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
mod key;
mod lease;
mod machine;
mod metrics;
mod operator;
mod outcome;
mod place;
#[cfg(feature = "probes")]
mod probes;
mod report;
mod sync;

pub use async_trait::async_trait;

#[cfg(feature = "probes")]
pub use self::probes::serve_probes;
pub use self::{
    budget::{Claim, Limit},
    cache::{Cache, Found, Kind, Reader, Source},
    context::{Context, Patch},
    embedded::Embedded,
    env::Env,
    error::{Error, ErrorKind, Result},
    graph::{FanOut, Graph, GraphBuilder, GraphError, Name, SubReconciler, from_fn},
    key::Key,
    lease::Lease,
    machine::{Machine, State, Transition},
    operator::{Health, Operator},
    outcome::{Outcome, Phase},
    place::{Place, StateStore},
    report::Report,
};
