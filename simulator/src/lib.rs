//! A deterministic Kubernetes simulator for any controller that is built on kube.
//!
//! There are two ways in:
//!
//! - [`client`] and [`Cluster`] give an ordinary async test an in-memory API server with watches,
//!   server-side apply and, if asked, the built-in controllers.
//! - [`Sim`] runs whole processes in virtual time, through crashes, stale caches and upgrades, and
//!   checks every run with [`Oracle`]s and your own invariants.

mod api;
#[cfg(feature = "serve")]
mod calling;
#[cfg(feature = "cli")]
pub mod cli;
mod cluster;
mod connection;
mod controllers;
mod diff;
#[cfg(feature = "external")]
mod external;
mod faults;
mod feed;
mod hint;
mod invariant;
mod io_driver;
mod json;
mod matrix;
mod oracles;
mod process;
mod report;
mod run;
mod scenario;
mod search;
#[cfg(feature = "serve")]
mod serve;
mod sim;
mod spelling;
mod step;
mod time;
mod world;
mod wrap;
mod yaml;

#[cfg(feature = "serve")]
pub use self::serve::Server;
pub use self::{
    api::{
        access::RightsUsed,
        admission::functions::{Admission, Webhooks},
        change::{Actor, Change},
        error::ApiError,
        object::Object,
        selector::Selector,
        user::User,
    },
    cluster::{Cluster, ClusterBuilder, client},
    connection::{Body, Connection},
    faults::{Fault, FaultPlan},
    matrix::Matrix,
    process::{Exit, Process, Responder},
    report::{Failure, Report},
    scenario::Catalog,
    search::Search,
    sim::{Sim, Verdict},
    step::Step,
    time::{Moment, Span},
    world::{Model, Oracle, PodProgress, PodStart, StateCopier, Timing, Violation, World, Writer},
    yaml::ScenarioError,
};
