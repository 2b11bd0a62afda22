//! Checks that need no knowledge of the controller under test.

mod footprint;
mod unrest;

pub(crate) use self::{
    footprint::{Footprint, Reference},
    unrest::{
        RequestRates, blame_any_write, blame_restart, blame_unrest, find_fight, is_being_undone,
    },
};
