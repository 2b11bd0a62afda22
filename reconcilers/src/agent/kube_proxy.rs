//! Starting and stopping kube-proxy as the state says.

use reconvoy::Result;

use super::{
    host::{Action, Service},
    session::Session,
    state::KubeProxy,
};
use crate::api::HostProxy;

impl Session<'_> {
    /// Gives up a stop that an earlier boot left undone, since the replacement has yet to start again.
    pub(super) async fn drop_lapsed_stop(&mut self) -> Result<()> {
        let KubeProxy { owes_stop: true, stop_in_boot: Some(boot), .. } = &self.state.kube_proxy
        else {
            return Ok(());
        };
        if *boot != self.host.boot_id().await?
            && self.host.inspect(Service::KubeProxy).await?.is_on()
        {
            self.state.kube_proxy = KubeProxy { enabled: true, ..KubeProxy::default() };
        }
        Ok(())
    }

    /// One that someone else has started is only reported: the node may need it by now.
    pub(super) async fn keep_kube_proxy(&mut self) -> Result<()> {
        let service = self.host.inspect(Service::KubeProxy).await?;
        // No handover would come for a node that k8sd has told.
        self.state.kube_proxy.owes_stop |= self.state.bans_kube_proxy() && service.is_on();
        self.save().await?;
        if self.state.kube_proxy.owes_stop {
            if service.is_on() {
                self.control(Service::KubeProxy, Action::Stop).await?;
            }
            self.host.remove_rules().await?;
            (self.state.kube_proxy.owes_stop, self.state.kube_proxy.stop_in_boot) = (false, None);
            return self.save().await;
        }
        if self.state.kube_proxy.enabled && self.state.steers_kube_proxy() && !service.is_up() {
            self.control(Service::KubeProxy, Action::Start).await?;
        }
        Ok(())
    }

    pub(super) async fn kube_proxy_now(&self) -> Result<HostProxy> {
        let (service, wanted) =
            (self.host.inspect(Service::KubeProxy).await?, &self.state.kube_proxy);
        Ok(match service.process {
            Some(_) => HostProxy::Running,
            // It is between two starts that are none of ours.
            None if service.enabled && !wanted.enabled => HostProxy::Running,
            None if wanted.owes_stop || wanted.enabled => HostProxy::Stale,
            None => HostProxy::Stopped,
        })
    }
}
