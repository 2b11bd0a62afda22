//! Kubernetes Events, each sent once.

use std::time::Duration;

use k8s_openapi::api::events::v1::Event;
use serde_json::json;

use super::Context;
use crate::{
    ErrorKind, Found, Key, Source,
    cache::Identity,
    sync::hash,
    write::{Method, Write},
};

const MAX_NOTE_BYTES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(5);

impl Context {
    /// Records a Normal Event about an object, unless the same one was recorded within the hour.
    /// Warnings are recorded for you whenever a pass becomes Blocked or fails.
    pub async fn event<T>(&self, about: &Found<T>, reason: &str, note: &str) {
        self.record(&about.identity, "Normal", reason, note).await;
    }

    /// Records a Normal Event about the primary, by the same rule.
    pub async fn tell(&self, reason: &str, note: &str) {
        self.record(&self.0.primary, "Normal", reason, note).await;
    }

    /// Records a Warning about the primary, for what does not stop the pass.
    pub async fn warn(&self, reason: &str, note: &str) {
        self.record(&self.0.primary, "Warning", reason, note).await;
    }

    pub(crate) async fn record(&self, about: &Identity, severity: &str, reason: &str, note: &str) {
        let (env, address) = (&self.0.env, &about.address);
        let id = hash([&*about.uid, &self.0.role.manager, reason, note].join("\n"));
        if !env.recorder.is_news(id) {
            return;
        }
        let name = address.key.name();
        // The name follows from the content, so a restarted process repeats nothing either.
        let key = Key::new(
            address.key.namespace().unwrap_or("default"),
            &format!("{}.{id:016x}", &name[..name.floor_char_boundary(200)]),
        );
        let event = json!({
            "regarding": {
                "apiVersion": address.resource.api_version, "kind": address.resource.kind,
                "namespace": address.key.namespace(), "name": name, "uid": about.uid,
            },
            "eventTime": format!("{:.6}", env.now()),
            "type": severity,
            "action": "Reconcile",
            "reason": reason,
            "note": &note[..note.floor_char_boundary(MAX_NOTE_BYTES)],
            "reportingController": self.0.role.manager,
            "reportingInstance": env.identity,
        });
        let Ok(write) = Write::whole(Method::Create, &Source::<Event>::all(), &key, event) else {
            return;
        };
        let sent = tokio::time::timeout(PATIENCE, self.send(&write)).await;
        // Only an outage is worth another try; a refusal would be repeated.
        if sent.ok().is_none_or(|reply| reply.is_err_and(|it| it.kind() == ErrorKind::Unavailable))
        {
            env.recorder.forget(id);
        }
    }
}
