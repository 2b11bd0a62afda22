//! From what users write to settings that are known to be valid.

mod identity;
mod no_proxy;
mod offer;
mod route;
mod section;
mod settings;
mod url;

pub(crate) use self::{
    identity::Identity,
    no_proxy::split,
    offer::Terms,
    section::{OpenShiftProxy, Section},
};
pub use self::{
    route::Route,
    settings::{ProxySettings, ProxySettingsBuilder, WriteMode},
    url::InvalidProxy,
};
