//! Keeping kubelet's flags as they are wanted, and services as their files say.

use std::{collections::BTreeMap, time::Duration};

use reconvoy::{Error, Result};
use tokio::time::{Instant, sleep};

use super::{
    arguments::{Arguments, STRAYS},
    host::{Action, File, Service},
    session::Session,
};
use crate::model::KubeletSettings;

const MANAGED: [&str; 3] = KubeletSettings::FLAGS;
const FILE: File = File::Arguments(Service::Kubelet);
/// A kubelet that refuses its flags exits well within this.
const STEADY: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(30);

/// The file for which each service was last restarted, so that a launcher that ignores it causes no loop.
pub(super) type Tried = BTreeMap<Service, String>;

impl Session<'_> {
    async fn arguments(&self, service: Service) -> Result<Option<Arguments>> {
        let text = self.host.read(File::Arguments(service)).await?;
        let refused = |why| Error::msg(format!("the arguments file of {}, {why}", service.name()));
        text.map(|it| it.parse().map_err(refused)).transpose()
    }

    /// Brings the file up to date. The restart is owed from before the first byte changes.
    pub(super) async fn edit_kubelet(&mut self) -> Result<Arguments> {
        let present = self.arguments(Service::Kubelet).await?;
        let (mut file, kubelet) = (present.clone().unwrap_or_default(), &mut self.state.kubelet);
        let before = file.to_string();
        if let Some(previous) = kubelet.previous.as_ref().filter(|_| kubelet.refused) {
            file = previous.parse().map_err(Error::other)?;
        } else if let Some(wanted) = kubelet.wanted.as_ref().filter(|_| !kubelet.refused) {
            let mut flags = wanted.kubelet.flags();
            flags.try_for_each(|(name, value)| file.set(name, value)).map_err(Error::other)?;
        }
        if present.as_ref() != Some(&file) {
            kubelet.previous.get_or_insert(before);
            self.save().await?;
            self.host.write(FILE, &file.to_string()).await?;
        }
        Ok(file)
    }

    /// Where kubelet runs inside another service, we can neither restart it nor see its flags.
    pub(super) async fn require_kubelet(&self) -> Result<()> {
        if !self.host.inspect(Service::Kubelet).await?.installed {
            fail!(
                "this host has no service named kubelet, so the agent changes nothing; check --snap, or set the flags by the distribution's own means"
            );
        }
        Ok(())
    }

    pub(super) async fn keep_kubelet(&mut self) -> Result<()> {
        let file = self.edit_kubelet().await?;
        if self.state.kubelet.previous.is_some()
            && !self.restart_kubelet(&file).await?
            && !self.state.kubelet.refused
        {
            self.state.kubelet.refused = true;
            self.save().await?;
            let restored = self.edit_kubelet().await?;
            self.restart_kubelet(&restored).await?;
        }
        let kubelet = &mut self.state.kubelet;
        kubelet.previous = None;
        if !kubelet.refused {
            kubelet.applied = kubelet.wanted.as_ref().map(|it| it.id.clone());
        }
        self.save().await
    }

    /// Returns whether it is up with these flags, or was stopped on purpose and will get them later.
    async fn restart_kubelet(&self, file: &Arguments) -> Result<bool> {
        let service = self.host.inspect(Service::Kubelet).await?;
        if !service.is_on() {
            return Ok(true);
        }
        if !service.process.is_some_and(|(_, running)| file.is_in_effect(&running, &MANAGED)) {
            let restarted = self.control(Service::Kubelet, Action::Restart).await;
            // If the old process is still there, the service manager failed, and the restart is still owed.
            if restarted.is_err() && self.host.inspect(Service::Kubelet).await?.process.is_some() {
                restarted?;
            }
        }
        let (began, mut seen) = (Instant::now(), None);
        while began.elapsed() < PATIENCE {
            // A launcher that has yet to start kubelet, or ignores the file, has other flags.
            let process = self.host.inspect(Service::Kubelet).await?.process;
            let process = process.filter(|(_, running)| file.is_in_effect(running, &MANAGED));
            let since = |id| seen.filter(|(known, _)| *known == id).unwrap_or((id, Instant::now()));
            seen = process.map(|(id, _)| since(id));
            if seen.is_some_and(|(_, since): (u64, Instant)| since.elapsed() >= STEADY) {
                return Ok(true);
            }
            sleep(Duration::from_secs(1)).await;
        }
        Ok(false)
    }

    /// A service's arguments. A launcher has no flags until it has waited for something and become the
    /// service, so it is given time for that.
    async fn launched(
        &self,
        service: Service,
        is_right: impl Fn(&[String]) -> bool,
    ) -> Result<Option<Vec<String>>> {
        let began = Instant::now();
        loop {
            let running = self.host.inspect(service).await?.process.map(|(_, running)| running);
            let is_launcher = |it: &Vec<String>| {
                !is_right(it) && !it.iter().any(|it| it.trim_matches(STRAYS).starts_with("--"))
            };
            if !running.as_ref().is_some_and(is_launcher) || began.elapsed() >= PATIENCE {
                return Ok(running);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Restarts each running service whose flags are not those of its file.
    pub(super) async fn follow_files(&self, tried: &mut Tried) -> Result<()> {
        for (service, managed) in [(Service::Kubelet, &MANAGED[..]), (Service::KubeProxy, &[])] {
            let Some(file) = self.arguments(service).await? else { continue };
            let running = self.launched(service, |it| file.is_in_effect(it, managed)).await?;
            let name = service.name();
            let is_garbled = running.iter().flatten().any(|it| it.contains(STRAYS));
            if is_garbled && file.has_strays() {
                let remedy = "save that with LF line endings and no byte-order mark";
                fail!(
                    "carriage returns or a byte-order mark reach {name} from its arguments file; {remedy}"
                );
            } else if !is_garbled && running.is_none_or(|it| file.is_in_effect(&it, managed)) {
                tried.remove(&service);
            } else if tried.get(&service) == Some(&file.to_string()) {
                fail!("{name} does not take its flags from its arguments file; check its launcher");
            } else {
                self.control(service, Action::Restart).await?;
                tried.insert(service, file.to_string());
            }
        }
        Ok(())
    }
}
