//! Tests across crates. Those under `real` need the feature of that name.

mod controllers;
#[cfg(feature = "real")]
mod real;
