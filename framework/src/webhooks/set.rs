//! All webhooks of one operator, and answering for them.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::Secret,
};

use super::{
    hook::Webhook,
    review::{self, Request, Warnings},
};
use crate::{Cache, Env, Error, ErrorKind, Key, Reader, Result, Rights, Source, Verb};

/// An operator's [`Webhook`]s. A [`Program`](crate::Program) has them built in.
#[derive(Clone)]
#[must_use]
pub struct Webhooks {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) hooks: Vec<Webhook>,
}

impl Webhooks {
    /// None yet, for the operator whose pods have this name as their label `app.kubernetes.io/name`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), hooks: Vec::new() }
    }

    /// Adds one, in place of any of the same sort and name.
    #[expect(clippy::should_implement_trait, reason = "it is no sum")]
    pub fn add(mut self, webhook: Webhook) -> Self {
        self.hooks.retain(|it| it.path() != webhook.path());
        self.hooks.push(webhook);
        self
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    /// What they read, and what keeping their certificate takes.
    pub fn rights(&self) -> Rights {
        let verbs = [Verb::READ, &[Verb::Patch]].concat();
        let keeping = |it: Source<()>| {
            Rights::of(&it, &verbs)
                .and(Rights::of(&self.secret(), &[&verbs[..], &[Verb::Create]].concat()))
        };
        let reads = self.hooks.iter().map(|it| it.rights.clone());
        reads.chain(self.configurations().into_iter().map(keeping)).collect()
    }

    /// A function from the path and body of a request to the body of its response, as a simulation needs
    /// it. It keeps what they are watching in the cache.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn answerer(
        &self,
        env: &Env,
    ) -> impl Fn(&str, &[u8]) -> BoxFuture<'static, Result<Vec<u8>>> + Send + Sync + use<> {
        let answerer = Answerer::new(self, env);
        move |path, body| answerer.answer(path, body)
    }

    /// Their Service and their Secret both have it.
    pub(super) fn key(&self) -> Key {
        Key::new(&self.namespace, &format!("{}-webhooks", self.name))
    }

    pub(super) fn secret(&self) -> Source<Secret> {
        Source::all().only(self.key())
    }

    /// Those that have a webhook.
    pub(super) fn configurations(&self) -> Vec<Source<()>> {
        let both = [
            (true, Source::<MutatingWebhookConfiguration>::all().bare()),
            (false, Source::<ValidatingWebhookConfiguration>::all().bare()),
        ];
        let used =
            both.into_iter().filter(|it| self.hooks.iter().any(|hook| hook.is_mutating == it.0));
        used.map(|it| it.1.only(&*self.name)).collect()
    }
}

pub(super) struct Answerer {
    hooks: Vec<Webhook>,
    cache: Cache,
    #[cfg_attr(not(feature = "webhooks"), expect(dead_code, reason = "it keeps the watches open"))]
    pub(super) watches: Vec<Reader<()>>,
}

impl Answerer {
    pub(super) fn new(webhooks: &Webhooks, env: &Env) -> Self {
        let (hooks, cache) = (webhooks.hooks.clone(), env.cache().clone());
        let watches = hooks.iter().flat_map(|it| &it.watches).map(|it| cache.open(it)).collect();
        Self { hooks, cache, watches }
    }

    pub(super) fn answer(&self, path: &str, body: &[u8]) -> BoxFuture<'static, Result<Vec<u8>>> {
        let function = self.hooks.iter().find(|it| it.path() == path).map(|it| it.function.clone());
        let (request, cache) = (Request::parse(body), self.cache.clone());
        async move {
            let unknown = || Error::new(ErrorKind::NotFound, "no webhook has this path");
            let (function, request) = (function.ok_or_else(unknown)?, request?);
            let (uid, warnings) = (request.uid.clone(), Warnings::default());
            let call = async { function(request, cache, Arc::clone(&warnings)).await };
            let verdict = AssertUnwindSafe(call).catch_unwind().await;
            let verdict = verdict.map_err(|_| Error::new(ErrorKind::Panicked, "it panicked"))?;
            review::response(&uid, verdict, &warnings.lock())
        }
        .boxed()
    }
}
