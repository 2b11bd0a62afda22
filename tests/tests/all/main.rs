//! Tests across crates. Those under `real` need the feature of that name.

mod agent;
mod controllers;
mod framework;
mod fuzz;
mod imports;
mod invariants;
mod network;
mod proxy;
#[cfg(feature = "real")]
mod real;
