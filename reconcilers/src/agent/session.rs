//! An agent, and its right to change its node.

use std::sync::Arc;

use reconvoy::Result;

use super::{
    host::{Action, File, Host, Service},
    state::LocalState,
};
use crate::node_config::PublicKeys;

/// The agent of one node: its lifecycle hooks, and the loop that [runs](Self::run) between them.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    pub(super) host: Arc<dyn Host>,
    pub(super) keys: PublicKeys,
    /// The loop and the hooks of one process wait for each other; the host's lock does that for several.
    mutex: Arc<futures::lock::Mutex<()>>,
}

/// The right to change the node, and its state as last saved.
pub(super) struct Session<'a> {
    pub(super) host: &'a dyn Host,
    pub(super) state: LocalState,
    pub(super) saved: Option<LocalState>,
    _locks: Locks<'a>,
}

pub(super) type Locks<'a> = (futures::lock::MutexGuard<'a, ()>, Box<dyn Send + Sync>);

impl Agent {
    /// An agent that trusts only the keys that its node was joined with.
    pub fn new(host: impl Host) -> Self {
        Self { host: Arc::new(host), keys: PublicKeys::default(), mutex: Arc::default() }
    }

    /// Also trusts these keys, as on a node that something else has joined. Once a payload of our
    /// format is accepted, only the keys that it lists count.
    pub fn trust(self, keys: PublicKeys) -> Self {
        Self { keys, ..self }
    }

    pub(super) async fn lock(&self) -> Result<Locks<'_>> {
        Ok((self.mutex.lock().await, self.host.lock().await?))
    }

    /// `None` on a node that has not joined. `fresh` is the state to start from if there is none.
    pub(super) async fn open(&self, fresh: Option<LocalState>) -> Result<Option<Session<'_>>> {
        let (locks, host) = (self.lock().await?, &*self.host);
        let saved = LocalState::load(host).await?;
        // The first thing that a removal takes is the kubelet's file.
        let is_member =
            fresh.is_some() || host.read(File::Arguments(Service::Kubelet)).await?.is_some();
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
    pub(super) async fn save(&mut self) -> Result<()> {
        if self.saved.as_ref() != Some(&self.state) {
            self.host.write(File::State, &self.state.text()).await?;
            self.saved = Some(self.state.clone());
        }
        Ok(())
    }

    pub(super) async fn control(&self, service: Service, action: Action) -> Result<()> {
        tracing::info!(service = service.name(), ?action, "controlling");
        Ok(self.host.control(service, action).await?)
    }
}
