//! What the engine keeps of each primary.

use std::sync::Arc;

use serde_json::Value;

use crate::{Kind, Source, context::ledger, sync::hash};

pub(crate) struct Primary<P> {
    pub(crate) object: Arc<P>,
    /// Of everything that passes take as input, so not of the status or of our own state.
    pub(super) fingerprint: u64,
    pub(super) generation: Option<i64>,
    pub(super) deleting: bool,
    /// Whether it has our finalizer.
    pub(super) finalized: bool,
    pub(super) finalizers: Vec<String>,
}

// Every version counts, so that passes get the latest; the fingerprint decides whether they run.
impl<P> PartialEq for Primary<P> {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

pub(super) fn source<P: Kind>(
    of: &Source<()>,
    domain: &str,
    finalizer: Option<String>,
) -> Source<Primary<P>> {
    let state_prefix = ledger::annotation(domain, "");
    of.clone().decode_with(move |json| {
        let object = Arc::new(serde_json::from_str::<P>(json)?);
        let meta = object.meta();
        let finalizers = meta.finalizers.clone().unwrap_or_default();
        let annotations = meta.annotations.iter().flatten();
        let annotations: Vec<_> =
            annotations.filter(|(name, _)| !name.starts_with(&state_prefix)).collect();
        // A host's copy went through its Rust type, so only a generation compares with the server's.
        let content = meta.generation.map_or_else(|| content(json), |it| Ok(it.into()))?;
        let deleting = meta.deletion_timestamp.is_some();
        Ok(Some(Primary {
            fingerprint: hash(serde_json::to_vec(&(content, &meta.labels, annotations, deleting))?),
            generation: meta.generation,
            deleting,
            finalized: finalizer.as_ref().is_some_and(|ours| finalizers.contains(ours)),
            finalizers,
            object,
        }))
    })
}

fn content(json: &str) -> serde_json::Result<Value> {
    let mut fields: serde_json::Map<_, _> = serde_json::from_str(json)?;
    fields
        .retain(|name, _| !matches!(name.as_str(), "status" | "metadata" | "kind" | "apiVersion"));
    Ok(fields.into())
}
