//! The node agent, for distributions in which kubelet and kube-proxy are host services.
//!
//! It acts on signed configuration only, and keeps what it has accepted in a local file, so that a
//! node boots correctly with the API server down.

mod accept;
mod arguments;
mod hooks;
mod host;
mod kube_proxy;
mod kubelet;
mod run;
mod state;
mod system;

use std::sync::Arc;

use reconvoy::Error;

use self::state::LocalState;
pub use self::{
    arguments::{Arguments, ArgumentsError},
    host::{Action, File, Host, Service, ServiceState},
    state::Role,
    system::SystemHost,
};
use crate::node_config::PublicKeys;

/// The agent of one node: its lifecycle hooks, and the loop that [runs](Self::run) between them.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    host: Arc<dyn Host>,
    keys: PublicKeys,
    /// The loop and the hooks of one process take turns; the host's lock does that for several.
    turn: Arc<futures::lock::Mutex<()>>,
}

/// The right to change the node, and its state as last saved.
struct Session<'a> {
    host: &'a dyn Host,
    state: LocalState,
    saved: Option<LocalState>,
    _locks: Locks<'a>,
}

type Locks<'a> = (futures::lock::MutexGuard<'a, ()>, Box<dyn Send + Sync>);

impl Agent {
    /// An agent that trusts only the keys that its node was joined with.
    pub fn new(host: impl Host) -> Self {
        Self { host: Arc::new(host), keys: PublicKeys::default(), turn: Arc::default() }
    }

    /// Also trusts these keys, as on a node that something else has joined. Once a payload of our
    /// format is accepted, only the keys that it lists count.
    pub fn trust(self, keys: PublicKeys) -> Self {
        Self { keys, ..self }
    }

    async fn lock(&self) -> reconvoy::Result<Locks<'_>> {
        let turn = self.turn.lock().await;
        Ok((turn, self.host.lock().await.map_err(Error::other)?))
    }

    /// `None` on a node that has not joined. `fresh` is the state to start from if there is none.
    async fn open(&self, fresh: Option<LocalState>) -> reconvoy::Result<Option<Session<'_>>> {
        let (locks, host) = (self.lock().await?, &*self.host);
        let saved = LocalState::load(host).await?;
        // The first thing that a removal takes is the kubelet's file.
        let is_member = fresh.is_some()
            || host.read(File::Arguments(Service::Kubelet)).await.map_err(Error::other)?.is_some();
        let state = match saved.clone().or(fresh) {
            _ if !is_member => return Ok(None),
            Some(state) => state,
            None => LocalState::rebuild(host).await?,
        };
        let mut session = Session { host, state, saved, _locks: locks };
        session.drop_lapsed_stop().await.map(|()| Some(session))
    }
}

impl Session<'_> {
    /// Every effect comes after the save that records the intent.
    async fn save(&mut self) -> reconvoy::Result<()> {
        if self.saved.as_ref() != Some(&self.state) {
            self.host.write(File::State, &self.state.text()).await.map_err(Error::other)?;
            self.saved = Some(self.state.clone());
        }
        Ok(())
    }

    async fn inspect(&self, service: Service) -> reconvoy::Result<ServiceState> {
        self.host.inspect(service).await.map_err(Error::other)
    }

    async fn boot_id(&self) -> reconvoy::Result<String> {
        self.host.boot_id().await.map_err(Error::other)
    }

    async fn control(&self, service: Service, action: Action) -> reconvoy::Result<()> {
        tracing::info!(service = service.name(), ?action, "controlling");
        self.host.control(service, action).await.map_err(Error::other)
    }
}
