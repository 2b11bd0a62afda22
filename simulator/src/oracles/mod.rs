//! Checks that need no knowledge of the controller under test.

mod baseline;
mod delays;
mod environments;
mod footprint;
mod order;
mod reruns;
mod unrest;

pub(crate) use self::{
    baseline::{Baseline, Rest},
    delays::stored_delay,
    environments::Environments,
    footprint::{Footprint, Reference},
    unrest::{
        RequestRates, blame_any_write, blame_restart, blame_unrest, find_fight, has_restarted,
        is_being_undone,
    },
};
