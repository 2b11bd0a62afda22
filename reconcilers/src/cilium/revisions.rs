//! The Secrets in which Helm keeps its revisions, and those that a killed Helm leaves pending.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::core::Selector;
use reconvoy::{Context, Deletes, Input, Inputs, Key, Outcome, Result, Source, Watched};
use serde::Deserialize;
use serde_json::Value;

use super::{Release, Revision, STAMP, custody::Custody};

/// A revision that stays pending for this long has lost its Helm process.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// A revision, without its content.
#[derive(PartialEq, Deserialize)]
struct Stored {
    metadata: Metadata,
}

#[derive(PartialEq, Deserialize)]
struct Metadata {
    labels: BTreeMap<String, String>,
}

pub(super) struct Revisions(Watched<Stored>, Deletes<Stored>);

impl Revisions {
    pub(super) fn declare() -> Input<Self> {
        let source = Source::<Secret>::all().decoded_as();
        (Deletes::declare(&source), Watched::on_demand(source))
            .given_as(|(deletes, all)| Self(all, deletes))
    }

    fn of(&self, release: &Release) -> Watched<Stored> {
        let selector = Selector::from_iter([
            ("owner".to_owned(), "helm".to_owned()),
            ("name".into(), release.name.clone()),
        ]);
        self.0.namespace(&release.namespace).labels(selector)
    }

    /// Each revision's number and status, as the cache has them.
    pub(super) async fn sight(&self, release: &Release) -> Result<Value> {
        let all = self.of(release).read().await?.list();
        Ok(all
            .iter()
            .map(|it| serde_json::json!([it.uid(), it.metadata.labels.get("status")]))
            .collect())
    }

    /// Helm refuses to upgrade past a pending revision. Removing it goes forward; a rollback would not.
    pub(super) async fn clear_if_abandoned(
        &self,
        release: &Release,
        pending: &Revision,
        (custody, record): (&Custody, &reconvoy::Stored<Custody>),
        context: &Context,
    ) -> Result<Outcome> {
        let (number, name) =
            (pending.number, format!("sh.helm.release.v1.{}.v{}", release.name, pending.number));
        if context.has_lasted(&format!("pending {number}"), ABANDONED_AFTER) {
            // Someone else's Helm may be waiting for pods, and its record is all that tells what it changed.
            if !pending.is_ours.unwrap_or(pending.values["annotations"][STAMP].is_string()) {
                let message = format!(
                    "someone else has left revision {number} pending; once their Helm has ended, `kubectl delete secret -n {} {name}` goes on without it",
                    release.namespace
                );
                return Ok(Outcome::blocked("ReleasePending", message));
            }
            let is_pending = |it: &reconvoy::Found<Stored>| {
                it.metadata.labels.get("status").is_some_and(|it| it.starts_with("pending"))
            };
            let key = Key::new(&release.namespace, &name);
            if let Some(secret) = self.of(release).fetch(key).await?.filter(is_pending) {
                Custody { is_interrupted: true, ..custody.clone() }.remember(record).await?;
                context.commit(self.1.delete(&secret)).await?;
            }
            context.recheck_after(Duration::from_secs(1));
        }
        Ok(Outcome::waiting(
            "ReleasePending",
            format!("revision {number} is still being made, or was abandoned"),
        ))
    }
}
