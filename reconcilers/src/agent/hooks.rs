//! The moments of a node's life. None needs the API server, and each can be repeated after a crash.

use reconvoy::{Error, Result};
use strum::IntoEnumIterator;

use super::{
    accept::Choice,
    host::{Action, File, Service},
    session::{Agent, Session},
    state::{LocalState, Role},
};
use crate::{
    model::Placement,
    node_config::{Data, PublicKeys, signed},
};

impl Agent {
    async fn joined(&self, fresh: Option<LocalState>) -> Result<Session<'_>> {
        let why = "this node has not joined a cluster; bootstrap or join it first";
        self.open(fresh).await?.ok_or_else(|| Error::msg(why))
    }

    /// Starts the first node of a cluster, which has no signed configuration yet.
    ///
    /// # Errors
    /// If its state cannot be written, in which case nothing is started, or a service fails.
    pub async fn bootstrap(&self, role: Role, kube_proxy: bool) -> Result<()> {
        self.joined(Some(LocalState::new(role, kube_proxy))).await?.launch().await
    }

    /// Joins a cluster with the data of its signed ConfigMap, of either format, and its public keys in PEM.
    ///
    /// # Errors
    /// If the data is refused or the state cannot be written, in which case nothing is started, or
    /// a service fails.
    pub async fn join(&self, role: Role, config: &Data, public_keys: &str) -> Result<()> {
        PublicKeys::from_pem(public_keys)
            .map_err(|why| Error::msg(format!("the public key {why}")))?;
        let mut session = self.joined(Some(LocalState::new(role, false))).await?;
        let (state, is_new) = (&mut session.state, session.saved.is_none());
        (state.role, state.public_keys) = (role, public_keys.into());
        state
            .accept(config, &self.keys)
            .map_err(|why| Error::msg(format!("the configuration is refused: {why}")))?;
        if is_new {
            let is_placed = |it: Option<Placement>| it.is_some_and(|it| it != Placement::Parked);
            state.kube_proxy.enabled = !state.bans_kube_proxy()
                && state.payload().is_none_or(|it| is_placed(it.kube_proxy));
            state.decide(&Choice::default());
        }
        session.launch().await
    }

    /// Starts the node's services as its state says, at boot or after an upgrade.
    ///
    /// # Errors
    /// If the node has not joined or its state is unreadable, in which case nothing is started, or
    /// a service fails.
    pub async fn start(&self) -> Result<()> {
        self.joined(None).await?.launch().await
    }

    /// Restarts the services that run, so that they take new certificates.
    ///
    /// # Errors
    /// As [`Self::start`].
    pub async fn certificates_refreshed(&self) -> Result<()> {
        let mut session = self.joined(None).await?;
        session.save().await?;
        // The container runtime has no certificate, and restarting it could disturb pods.
        for service in session.services().filter(|it| *it != Service::Containerd) {
            if session.host.inspect(service).await?.is_on() {
                session.control(service, Action::Restart).await?;
            }
        }
        Ok(())
    }

    /// Leaves the node as it was freshly installed. It does not wait for services to end, since a
    /// snap's remove hook has 30 seconds.
    ///
    /// # Errors
    /// If a file cannot be removed or a service cannot be stopped. The rest is still done.
    pub async fn remove(&self, stop_services: bool) -> Result<()> {
        let (_locks, host) = (self.lock().await?, &self.host);
        let mut outcome = host.remove(File::Arguments(Service::Kubelet)).await;
        for service in Service::iter().rev().filter(|_| stop_services) {
            let stop = async {
                match host.inspect(service).await?.is_on() {
                    true if service == Service::KubeProxy => {
                        host.control(service, Action::Stop).await.and(host.remove_rules().await)
                    }
                    true => host.control(service, Action::Abandon).await,
                    false => Ok(()),
                }
            };
            outcome = outcome.and(stop.await);
        }
        for file in Service::iter().map(File::Arguments).chain([File::State]) {
            outcome = outcome.and(host.remove(file).await);
        }
        Ok(outcome?)
    }

    /// Forgets the accepted configuration, so that k8sd's format, an earlier counter or another key
    /// can be accepted again. No service changes.
    ///
    /// # Errors
    /// As [`Self::start`].
    pub async fn reset(&self) -> Result<()> {
        let mut session = self.joined(None).await?;
        // The keys that it was joined with may have been rotated out since.
        if let Some(payload) = session.state.payload() {
            let rsa = PublicKeys::from_pem(&session.state.public_keys).unwrap_or_default().rsa;
            session.state.public_keys = PublicKeys { rsa, ..signed::trusted_by(&payload) }.to_pem();
        }
        session.state.accepted = None;
        session.save().await
    }
}

impl Session<'_> {
    fn services(&self) -> impl Iterator<Item = Service> + use<> {
        let kube_proxy = self.state.kube_proxy.enabled;
        self.state.role.services().filter(move |it| *it != Service::KubeProxy || kube_proxy)
    }

    async fn launch(mut self) -> Result<()> {
        self.save().await?;
        self.edit_kubelet().await?;
        for service in self.services() {
            let found = self.host.inspect(service).await?;
            if found.installed && !found.is_up() {
                self.control(service, Action::Start).await?;
            }
        }
        Ok(())
    }
}
