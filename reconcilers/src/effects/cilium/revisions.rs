//! The Secrets in which Helm keeps its revisions, and those that a killed Helm leaves pending.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::core::Selector;
use reconvoy::{Context, Deletes, Found, Outcome, Result, Source, Stored, Watched};

use crate::{
    api::{Custody, names::STAMP},
    cilium::{Release, Revision},
};

/// A revision that stays pending for this long has lost its Helm process.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

shapes! {
    /// A revision, without its content.
    #[derive(PartialEq)]
    pub(super) struct Record { metadata: Metadata }
    #[derive(PartialEq)]
    struct Metadata { labels: BTreeMap<String, String> }
}

impl Record {
    pub(super) fn status(&self) -> &str {
        self.metadata.labels.get("status").map_or("", String::as_str)
    }
}

inputs! {
    pub(super) struct Revisions() {
        all: Watched<Record> = Watched::on_demand(Source::<Secret>::all().decoded_as()),
        deletes: Deletes<Record> = Deletes::declare(&Source::<Secret>::all().decoded_as()),
    }
}

impl Revisions {
    pub(super) async fn of(&self, release: &Release) -> Result<Vec<Found<Record>>> {
        let labels = [("owner", "helm"), ("name", &release.name)];
        let selector = Selector::from_iter(labels.map(|(key, it)| (key.to_owned(), it.to_owned())));
        Ok(self.all.namespace(&release.namespace).labels(selector).read().await?.list())
    }

    /// Helm refuses to upgrade past a pending revision. Removing it goes forward; a rollback would not.
    pub(super) async fn clear_if_abandoned(
        &self,
        (release, pending): (&Release, &Revision),
        custody: &Stored<Custody>,
        context: &Context,
    ) -> Result<Outcome> {
        let (Release { name, namespace }, number) = (release, pending.number);
        let name = format!("sh.helm.release.v1.{name}.v{number}");
        if context.has_lasted(&format!("pending {number}"), ABANDONED_AFTER) {
            // Someone else's Helm may be waiting for pods, and only its record tells what it changed.
            if !pending.is_ours.unwrap_or(pending.values["annotations"][STAMP].is_string()) {
                let remedy = format!(
                    "once their Helm has ended, `kubectl delete secret -n {namespace} {name}` goes on without it"
                );
                block!(
                    "ReleasePending",
                    "someone else has left revision {number} pending; {remedy}"
                );
            }
            let mut all = self.of(release).await?.into_iter();
            if let Some(it) =
                all.find(|it| it.key().name() == name && it.status().starts_with("pending"))
            {
                let earlier = custody.recall().await?.unwrap_or_default();
                custody.remember(Some(&Custody { is_interrupted: true, ..earlier })).await?;
                context.commit(self.deletes.delete(&it)).await?;
            }
            context.recheck_after(Duration::from_secs(1));
        }
        Ok(waiting!("ReleasePending", "revision {number} is still being made, or was abandoned"))
    }
}
