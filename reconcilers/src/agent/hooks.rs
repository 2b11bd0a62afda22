//! The moments of a node's life. None needs the API server, and each can be repeated after a crash.

use reconvoy::{Error, Result};

use super::{
    Action, Agent, File, Role, Service, Session,
    accept::Choice,
    state::{Accepted, LocalState},
};
use crate::{
    node_config::{Data, PublicKeys},
    node_report::Placement,
};

fn not_joined() -> Error {
    Error::msg("this node has not joined a cluster; bootstrap or join it first")
}

impl Agent {
    /// Starts the first node of a cluster, which has no signed configuration yet.
    ///
    /// # Errors
    /// If its state cannot be written, in which case nothing is started, or a service fails.
    pub async fn bootstrap(&self, role: Role, kube_proxy: bool) -> Result<()> {
        self.open(Some(LocalState::new(role, kube_proxy)))
            .await?
            .ok_or_else(not_joined)?
            .launch()
            .await
    }

    /// Joins a cluster with the data of its signed ConfigMap, of either format, and its public keys in PEM.
    ///
    /// # Errors
    /// If the data is refused or the state cannot be written, in which case nothing is started, or
    /// a service fails.
    pub async fn join(&self, role: Role, config: &Data, public_keys: &str) -> Result<()> {
        PublicKeys::from_pem(public_keys)
            .map_err(|why| Error::msg(format!("the public key {why}")))?;
        let mut session =
            self.open(Some(LocalState::new(role, false))).await?.ok_or_else(not_joined)?;
        let (state, is_new) = (&mut session.state, session.saved.is_none());
        (state.role, state.public_keys) = (role, public_keys.into());
        state
            .accept(config, &self.keys)
            .map_err(|why| Error::msg(format!("the configuration is refused: {why}")))?;
        if is_new {
            let is_off =
                matches!(state.accepted, Some(Accepted::K8sd { kube_proxy: Some(false), .. }));
            state.kube_proxy.enabled = !is_off
                && state
                    .payload()
                    .is_none_or(|it| it.kube_proxy.is_some_and(|it| it != Placement::Parked));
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
        self.open(None).await?.ok_or_else(not_joined)?.launch().await
    }

    /// Restarts the services that run, so that they take new certificates.
    ///
    /// # Errors
    /// As [`Self::start`].
    pub async fn certificates_refreshed(&self) -> Result<()> {
        let mut session = self.open(None).await?.ok_or_else(not_joined)?;
        session.save().await?;
        // The container runtime has no certificate, and restarting it could disturb pods.
        for service in session.services().filter(|it| *it != Service::Containerd) {
            if session.inspect(service).await?.is_on() {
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
        for service in Service::ALL.into_iter().rev().filter(|_| stop_services) {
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
        for file in Service::ALL.map(File::Arguments).into_iter().chain([File::State]) {
            outcome = outcome.and(host.remove(file).await);
        }
        outcome.map_err(Error::other)
    }

    /// Forgets the accepted configuration, so that k8sd's format, an earlier counter or another key
    /// can be accepted again. No service changes.
    ///
    /// # Errors
    /// As [`Self::start`].
    pub async fn reset(&self) -> Result<()> {
        let mut session = self.open(None).await?.ok_or_else(not_joined)?;
        // The keys that it was joined with may have been rotated out since.
        if let Some(payload) = session.state.payload() {
            let rsa = PublicKeys::from_pem(&session.state.public_keys).unwrap_or_default().rsa;
            session.state.public_keys = PublicKeys { rsa, ..payload.trusted() }.to_pem();
        }
        session.state.accepted = None;
        session.save().await
    }
}

impl Session<'_> {
    fn services(&self) -> impl Iterator<Item = Service> + use<> {
        let kube_proxy = self.state.kube_proxy.enabled;
        self.state
            .role
            .services()
            .filter(move |service| *service != Service::KubeProxy || kube_proxy)
    }

    async fn launch(mut self) -> Result<()> {
        self.save().await?;
        self.edit_kubelet().await?;
        for service in self.services() {
            let found = self.inspect(service).await?;
            if found.installed && !(found.enabled && found.process.is_some()) {
                self.control(service, Action::Start).await?;
            }
        }
        Ok(())
    }
}
