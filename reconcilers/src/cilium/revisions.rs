//! The Secrets in which Helm keeps its revisions, and those that a killed Helm leaves pending.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::core::Selector;
use reconvoy::{Context, Key, Outcome, Result, Source};
use serde::Deserialize;

use super::Release;

/// A revision that stays pending for this long has lost its Helm process.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// A revision, without its content.
#[derive(PartialEq, Deserialize)]
pub(super) struct Stored {
    metadata: Metadata,
}

#[derive(PartialEq, Deserialize)]
struct Metadata {
    labels: BTreeMap<String, String>,
}

pub(super) fn source(release: &Release) -> Source<Stored> {
    let selector = Selector::from_iter([
        ("owner".to_owned(), "helm".to_owned()),
        ("name".into(), release.name.clone()),
    ]);
    Source::<Secret>::all().namespace(&release.namespace).labels(selector).decoded_as()
}

/// Helm refuses to upgrade past a pending revision. Removing it goes forward; a rollback would not.
pub(super) async fn clear_if_abandoned(
    release: &Release,
    number: u32,
    context: &Context,
) -> Result<Outcome> {
    if context.has_lasted(&format!("pending {number}"), ABANDONED_AFTER) {
        let key =
            Key::new(&release.namespace, &format!("sh.helm.release.v1.{}.v{number}", release.name));
        let is_pending = |it: &reconvoy::Found<Stored>| {
            it.metadata.labels.get("status").is_some_and(|it| it.starts_with("pending"))
        };
        if let Some(secret) = context.fetch(&source(release), key).await?.filter(is_pending) {
            context.delete(&secret).await?;
        }
        context.recheck_after(Duration::from_secs(1));
    }
    Ok(Outcome::waiting(
        "ReleasePending",
        format!("revision {number} is still being made, or was abandoned"),
    ))
}
