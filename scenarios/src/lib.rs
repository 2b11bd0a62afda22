//! Reconvoy's network reconcilers in simulated clusters: models of Cilium, Helm and each node's
//! datapath, the invariants of a safe handover, and the built-in scenario files.
//!
//! ```no_run
//! let catalog = reconvoy_scenarios::catalog();
//! catalog.parse(catalog.source("upgrade")?)?.seeds(20).check();
//! # Ok::<(), reconvoy_sim::ScenarioError>(())
//! ```

mod actors;
mod catalog;
mod invariants;
mod models;
mod rehearsal;

pub use self::{
    actors::{
        daemon::{NodeAgent, node_daemon},
        host::SimulatedHost,
        operator, operator_with_webhook,
    },
    catalog::catalog,
    models::{chart::render_chart, helm::SimulatedHelm},
    rehearsal::{Forecast, Rehearsal},
};
