//! What an administrator asks of a live cluster. Nothing here writes.

mod adoption;
mod describe;
mod draft;
mod found;
mod hazards;
mod helm_input;
mod inside;
mod manifests;
mod preview;
mod routes;
mod status;

pub use self::{
    describe::{Description, describe},
    found::cilium_release,
    hazards::{Hazards, hazards},
    helm_input::HelmInput,
    inside::Inside,
    manifests::Manifests,
    preview::{Change, Present, Preview, preview},
    routes::{container_variables, proxy_settings},
    status::{Status, network, operator_is_running},
};
