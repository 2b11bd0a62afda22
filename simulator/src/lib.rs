//! x
mod api;
mod cluster;
mod connection;
mod controllers;
mod json;
#[cfg(feature = "serve")]
mod serve;
mod time;
mod world;

#[cfg(feature = "serve")]
pub use self::serve::Server;
pub use self::{
    api::{
        error::ApiError,
        object::{Actor, Change, Object},
        selector::Selector,
        webhook::{Admission, Webhooks},
    },
    cluster::{Cluster, ClusterBuilder, client},
    connection::{Body, Connection},
    time::Moment,
    world::{Model, PodStart, World, Writer},
};
