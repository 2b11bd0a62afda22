//! Tests across crates. Those under `real` need the feature of that name.

mod controllers;
mod framework;
mod invariants;
#[cfg(feature = "real")]
mod real;
