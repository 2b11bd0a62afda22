//! The Secrets in which Helm keeps its revisions, and those that a killed Helm leaves pending.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::core::Selector;
use reconvoy::{Context, Key, Outcome, Result, Source};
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

fn source(release: &Release) -> Source<Stored> {
    let selector = Selector::from_iter([
        ("owner".to_owned(), "helm".to_owned()),
        ("name".into(), release.name.clone()),
    ]);
    Source::<Secret>::all().namespace(&release.namespace).labels(selector).decoded_as()
}

/// Each revision's number and status, as the cache has them.
pub(super) async fn sight(release: &Release, context: &Context) -> Result<Value> {
    let all = context.read(&source(release)).await?.list();
    Ok(all
        .iter()
        .map(|it| serde_json::json!([it.uid(), it.metadata.labels.get("status")]))
        .collect())
}

/// Helm refuses to upgrade past a pending revision. Removing it goes forward; a rollback would not.
pub(super) async fn clear_if_abandoned(
    release: &Release,
    pending: &Revision,
    custody: &Custody,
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
        if let Some(secret) = context.fetch(&source(release), key).await?.filter(is_pending) {
            Custody { is_interrupted: true, ..custody.clone() }.remember(context).await?;
            context.delete(&secret).await?;
        }
        context.recheck_after(Duration::from_secs(1));
    }
    Ok(Outcome::waiting(
        "ReleasePending",
        format!("revision {number} is still being made, or was abandoned"),
    ))
}
