//! Leader election on a Lease.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease as LeaseObject, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{
    Env, Error, ErrorKind, Result, Rights, Verb,
    cache::{SHORTEST_RESTORE, raw::Version},
    sync::Lock,
};

/// The Lease by which several replicas choose the one that works.
///
/// Expiry is judged by how long a candidate has itself seen the Lease unchanged, so wall clocks
/// need not agree. A Lease cannot recall a request that a frozen leader has already sent: guarded
/// writes and [commits](crate::Context::commit) are what make that safe.
#[derive(Clone, Debug)]
#[must_use]
pub struct Lease {
    namespace: String,
    name: String,
    duration: Duration,
}

impl Lease {
    /// A Lease of 30 seconds.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), duration: Duration::from_secs(30) }
    }

    /// Sets how long a silent leader keeps it, in whole seconds and at least two. It is renewed
    /// after a quarter of that, and the leader stops writing after three quarters.
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration: Duration::from_secs(duration.as_secs().clamp(2, 86_400)), ..self }
    }

    /// The rights to take and hold it.
    pub fn rights(&self) -> Rights {
        let source =
            crate::Source::<LeaseObject>::all().only(crate::Key::new(&self.namespace, &self.name));
        Rights::of(&source, &[Verb::Get, Verb::Create, Verb::Update])
    }
}

/// Says whether a write may start.
pub(crate) enum Fence {
    Open,
    Until(Lock<Instant>),
}

impl Fence {
    pub(crate) fn close(&self) {
        if let Self::Until(end) = self {
            *end.lock() = Instant::now();
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self {
            Self::Until(end) if Instant::now() >= *end.lock() => {
                Err(Error::new(ErrorKind::NotLeader, "this process does not hold the lease"))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) struct Candidate {
    env: Env,
    lease: Lease,
    api: Api<LeaseObject>,
    /// The Lease as last read or written, and since when it has been like that.
    seen: Option<(LeaseObject, Instant)>,
    /// Whether `seen` is the reply to our own last write, so that no read is needed.
    current: bool,
    /// When the server last answered, and the version that it had.
    contact: Option<(Instant, Option<Version>)>,
    /// Whether a request has gone unanswered since.
    is_cut_off: bool,
}

impl Candidate {
    pub(crate) fn new(env: &Env, lease: Lease) -> Self {
        let api = Api::namespaced(env.client.clone(), &lease.namespace);
        Self {
            env: env.clone(),
            lease,
            api,
            seen: None,
            current: false,
            contact: None,
            is_cut_off: false,
        }
    }

    fn interval(&self) -> Duration {
        self.lease.duration / 4
    }

    /// Waits to become the leader. Each term has its own fence, which never opens again.
    pub(crate) async fn acquire(&mut self) -> Arc<Fence> {
        loop {
            let began = Instant::now();
            match timeout_at(began + self.interval() * 2, self.try_hold()).await {
                Ok(Ok(true)) => {
                    return Arc::new(Fence::Until(Lock::new(began + self.interval() * 3)));
                }
                Ok(Ok(false)) | Err(_) => {}
                Ok(Err(error)) => self.log(&error.into()),
            }
            sleep_until(began + self.interval() / 2).await;
        }
    }

    /// Renews the Lease, and returns when it is lost.
    pub(crate) async fn hold(&mut self, fence: &Fence) {
        let Fence::Until(end) = fence else { return };
        let mut next = *end.lock() - self.interval() * 2;
        loop {
            let deadline = *end.lock();
            sleep_until(next.min(deadline)).await;
            let began = Instant::now();
            if began >= deadline {
                return;
            }
            next = began + self.interval() / 4;
            match timeout_at(deadline.min(began + self.interval()), self.try_hold()).await {
                Ok(Ok(true)) if Instant::now() < deadline => {
                    *end.lock() = began + self.interval() * 3;
                    next = began + self.interval();
                }
                Ok(Ok(_)) => return *end.lock() = began,
                Ok(Err(error)) => self.log(&error.into()),
                Err(_) => {}
            }
        }
    }

    /// Hands the Lease back, so that a standby need not wait for it to expire.
    pub(crate) async fn release(&mut self) {
        let deadline = Instant::now() + self.interval().min(Duration::from_secs(3));
        let attempt = async {
            let mut lease = self.api.get(&self.lease.name).await?;
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.take().as_deref() == Some(&self.env.identity) {
                self.api.replace(&self.lease.name, &self.params(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if let Ok(Err(error)) = timeout_at(deadline, attempt).await {
            self.log(&error.into());
        }
    }

    async fn try_hold(&mut self) -> kube::Result<bool> {
        let was_cut_off = std::mem::replace(&mut self.is_cut_off, true);
        if !std::mem::take(&mut self.current) {
            let live = self.api.get_opt(&self.lease.name).await?;
            self.note_contact(live.as_ref(), was_cut_off);
            // A Lease that was deleted under its holder has to expire like any other.
            let vanished = |(old, _): &(LeaseObject, _)| LeaseObject {
                metadata: ObjectMeta::default(),
                ..old.clone()
            };
            let live = live.or_else(|| self.seen.as_ref().map(vanished));
            let since = self
                .seen
                .take()
                .filter(|(old, _)| Some(&old.spec) == live.as_ref().map(|it| &it.spec));
            self.seen =
                live.map(|live| (live, since.map_or_else(Instant::now, |(_, since)| since)));
        }
        let mut lease = self.seen.as_ref().map(|(lease, _)| lease.clone()).unwrap_or_default();
        let unchanged_for = self.seen.as_ref().map_or(Duration::MAX, |(_, since)| since.elapsed());
        let Some(spec) = self.bid(lease.spec.take().unwrap_or_default(), unchanged_for) else {
            return Ok(false);
        };
        (lease.metadata.name, lease.spec) = (Some(self.lease.name.clone()), Some(spec));
        let written = match lease.metadata.resource_version {
            Some(_) => self.api.replace(&self.lease.name, &self.params(), &lease).await?,
            None => self.api.create(&self.params(), &lease).await?,
        };
        self.note_contact(Some(&written), false);
        (self.seen, self.current) = (Some((written, Instant::now())), true);
        Ok(true)
    }

    /// A watch whose server is gone may stay silent for minutes. The Lease is asked for all the time, so
    /// it is the first to show a restore of etcd: by an outage, or by going back.
    fn note_contact(&mut self, live: Option<&LeaseObject>, was_cut_off: bool) {
        let version = live.and_then(|it| it.metadata.resource_version.as_deref()).map(Version::new);
        if let Some((at, before)) = self.contact.replace((Instant::now(), version.clone())) {
            let went_back = version.zip(before).is_some_and(|(now, then)| now.is_before(&then));
            if went_back || (was_cut_off && at.elapsed() > SHORTEST_RESTORE) {
                self.env.cache().doubt();
            }
        }
        self.is_cut_off = false;
    }

    /// The spec to write, unless somebody else still holds the Lease.
    fn bid(&self, mut spec: LeaseSpec, unchanged_for: Duration) -> Option<LeaseSpec> {
        let (holder, now) =
            (spec.holder_identity.as_deref().unwrap_or_default(), MicroTime(self.env.now()));
        if holder != &*self.env.identity {
            let promised =
                Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
            if !holder.is_empty() && unchanged_for < promised {
                return None;
            }
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.holder_identity = Some(self.env.identity.to_string());
        spec.lease_duration_seconds = self.lease.duration.as_secs().try_into().ok();
        spec.renew_time = Some(now);
        Some(spec)
    }

    fn params(&self) -> PostParams {
        PostParams {
            field_manager: Some(format!("{}/lease", self.env.domain)),
            ..PostParams::default()
        }
    }

    fn log(&self, error: &Error) {
        if error.kind() != ErrorKind::Conflict {
            tracing::warn!(%error, namespace = self.lease.namespace, name = self.lease.name, "the Lease cannot be written");
        }
    }
}
