//! What the API server asks a webhook, and how it is answered.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Cache, Error, Found, Key, Phase, Reader, Result, Source, sync::Lock};

/// The write that a [`Webhook`](crate::Webhook) is asked about.
pub struct Review<T> {
    /// The object as it is stored; `None` for a creation.
    pub old: Option<T>,
    /// Its namespace, which a new object need not name itself.
    pub namespace: Option<String>,
    /// Who writes.
    pub user: String,
    /// The field manager, if the writer has named one.
    pub field_manager: Option<String>,
    /// Whether the object is being deleted.
    pub is_deletion: bool,
    cache: Cache,
    warnings: Warnings,
}

pub(super) type Warnings = Arc<Lock<Vec<String>>>;

impl<T> Review<T> {
    /// Shows the writer a warning, as kubectl prints them.
    pub fn warn(&self, text: impl Into<String>) {
        self.warnings.lock().push(text.into());
    }

    /// The cache of a source that the webhook is [watching](crate::Webhook::watching).
    ///
    /// # Errors
    /// If the kind is forbidden or not installed.
    pub async fn read<U: Send + Sync + 'static>(&self, source: &Source<U>) -> Result<Reader<U>> {
        self.cache.read(source).await
    }

    /// One object from the server itself, of a source that the webhook is
    /// [fetching](crate::Webhook::fetching).
    ///
    /// # Errors
    /// If it cannot be read.
    pub async fn fetch<U: Send + Sync + 'static>(
        &self,
        source: &Source<U>,
        key: impl Into<Key>,
    ) -> Result<Option<Found<U>>> {
        let raw = self.cache.fetch(&source.address(key.into())).await?;
        Ok(raw.map(|raw| source.interpret(&raw)).transpose()?.flatten())
    }
}

/// The `request` of an `AdmissionReview`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Request {
    pub(super) uid: String,
    namespace: Option<String>,
    user_info: Value,
    options: Value,
    object: Value,
    old_object: Value,
}

impl Request {
    pub(super) fn parse(body: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            request: Request,
        }
        // serde's own message could quote a Secret.
        let envelope = serde_json::from_slice::<Envelope>(body);
        Ok(envelope.map_err(|_| Error::msg("the body is not an AdmissionReview"))?.request)
    }

    /// What is to be stored, or else deleted.
    pub(super) fn subject(&self) -> &Value {
        if self.object.is_null() { &self.old_object } else { &self.object }
    }

    pub(super) fn decode<T: DeserializeOwned>(
        &self,
        cache: Cache,
        warnings: Warnings,
    ) -> serde_json::Result<(T, Review<T>)> {
        let old = Some(&self.old_object).filter(|it| !it.is_null());
        let review = Review {
            // An object that is stored in a bad shape must be open to a correction.
            old: old.and_then(|it| T::deserialize(it).ok()),
            namespace: self.namespace.clone(),
            user: self.user_info["username"].as_str().unwrap_or_default().into(),
            field_manager: self.options["fieldManager"].as_str().map(String::from),
            is_deletion: self.object.is_null(),
            cache,
            warnings,
        };
        Ok((T::deserialize(self.subject())?, review))
    }
}

/// The `AdmissionReview` that answers a request. A failure is left to the failure policy.
pub(super) fn response(
    uid: &str,
    verdict: Result<json_patch::Patch>,
    warnings: &[String],
) -> Result<Vec<u8>> {
    let mut response = json!({"uid": uid, "allowed": verdict.is_ok(), "warnings": warnings});
    match verdict {
        Ok(patch) if patch.is_empty() => {}
        Ok(patch) => {
            response["patchType"] = json!("JSONPatch");
            response["patch"] = BASE64_STANDARD.encode(serde_json::to_vec(&patch)?).into();
        }
        Err(error) => {
            let refusal = error.clone().into_outcome().ok();
            let refusal = refusal.filter(|it| it.phase() == Phase::Blocked).ok_or(error)?;
            response["status"] =
                json!({"code": 403, "reason": refusal.reason(), "message": refusal.message()});
        }
    }
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(serde_json::to_vec(&review)?)
}
