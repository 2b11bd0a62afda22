//! Comparing what a chart renders with what is in the cluster, key by key.

mod difference;
mod field;
mod managers;
mod objects;

pub(crate) use self::{
    difference::{Difference, differences},
    managers::{inherit, managers},
    objects::{Live, Rendering, api, fetch},
};
