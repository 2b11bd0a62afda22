//! From a `ClusterNetwork` as written to settings that are known to be valid.

mod accept;
mod accepted;
mod check;
mod file;

pub(crate) use self::accept::{Config, SecretValues};
pub use self::{
    check::{CheckError, EndState, check},
    file::{FileError, node_config_map, parse},
};
