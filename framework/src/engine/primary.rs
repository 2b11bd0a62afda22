//! What the engine keeps of each primary.

use std::sync::Arc;

use serde_json::Value;

use crate::{Kind, Source, place, sync::hash};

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
    let state_prefix = place::annotation(domain, "");
    of.clone().decode_with(move |json| {
        let mut body: Value = serde_json::from_str(json)?;
        let object = Arc::new(P::deserialize(&body)?);
        let meta = object.meta();
        let finalizers = meta.finalizers.clone().unwrap_or_default();
        let mut annotations = meta.annotations.clone().unwrap_or_default();
        annotations.retain(|name, _| !name.starts_with(&state_prefix));
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|name, _| {
                !matches!(name.as_str(), "status" | "metadata" | "kind" | "apiVersion")
            });
        }
        // A host's copy went through its Rust type, so only a generation compares with the server's.
        let content = meta.generation.map_or(body, Value::from);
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
