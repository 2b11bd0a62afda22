//! `spec.cilium`, and the Helm values that follow from it.

mod features;
mod profile;
mod settings;
pub(crate) mod stamps;
pub(crate) mod values;
mod version;

pub use self::settings::Release;
pub(crate) use self::{
    settings::{CiliumSettings, OWN_CHARTS, SECRET_FIELD},
    version::Version,
};
