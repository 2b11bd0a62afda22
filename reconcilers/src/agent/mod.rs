//! The node agent, for distributions in which kubelet and kube-proxy are host services.
//!
//! It acts on signed configuration only, and keeps what it has accepted in a local file, so that a
//! node boots correctly with the API server down.

mod accept;
mod arguments;
mod hooks;
mod host;
mod keeper;
mod kube_proxy;
mod kubelet;
mod run;
mod session;
mod state;
mod system;
mod unit;

pub use self::{
    arguments::{Arguments, ArgumentsError},
    host::{Action, File, Host, Service, ServiceState},
    session::Agent,
    state::Role,
    system::SystemHost,
};
