//! Between what clients send or see, and what is stored.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    ApiServer, Caller, UnknownFields,
    calls::review_version,
    error::{ApiError, Result},
    kinds,
    object::Object,
    problems::At,
    resource::Resource,
    schema::{BUILTIN, Unknown},
};
use crate::json::{Json, is_hollow};

const CONVERSION_TIMEOUT: Duration = Duration::from_secs(30);

/// Brings a body into the form that its kind has in memory: pruned, canonical and defaulted.
pub(crate) fn decode(resource: &Resource, body: &mut Value) -> Result<Unknown, String> {
    if !body.is_object() {
        return Err("the body must be an object".into());
    }
    let mut unknown = Unknown::new();
    if resource.custom.is_some() {
        let at = At::Root.field("metadata");
        BUILTIN.object_meta().round_trip(body.field("metadata"), &at, &mut unknown)?;
        resource.schema.prune(body, &At::Root, &mut unknown);
        resource.schema.apply_defaults(body);
    } else {
        resource.schema.round_trip(body, &At::Root, &mut unknown)?;
        kinds::apply_defaults(resource.strategy, body);
    }
    Ok(unknown)
}

/// Decodes a client's body, which must be of the kind that its URL names.
pub(super) fn decode_request(resource: &Resource, body: &mut Value, caller: &Caller) -> Result<()> {
    for (field, expected) in [("apiVersion", &*resource.api_version), ("kind", &resource.kind)] {
        let implied = resource.custom.is_none() || !caller.actor.is_process();
        if body.is_object() && implied && body[field].text().is_empty() {
            body.set(field, expected);
        }
        if body[field] != expected {
            return Err(ApiError::bad_request(format!(
                "the {field} in the data ({}) does not match the expected {field} ({expected})",
                body[field].text()
            )));
        }
    }
    let undecodable = |why: String| {
        let (kind, version) = (&resource.kind, &resource.version);
        ApiError::bad_request(format!(
            "{kind} in version {version:?} cannot be handled as a {kind}: {why}"
        ))
    };
    let unknown = decode(resource, body).map_err(undecodable)?;
    let complaints: Vec<_> = unknown.iter().map(|path| format!("unknown field {path:?}")).collect();
    match caller.unknown_fields {
        UnknownFields::Refuse if !complaints.is_empty() => {
            return Err(undecodable(format!("strict decoding error: {}", complaints.join(", "))));
        }
        UnknownFields::Warn => complaints.into_iter().for_each(|it| caller.warn(it)),
        _ => {}
    }
    Ok(())
}

impl ApiServer {
    /// A stored object as a client of `resource` sees it.
    pub(crate) fn present(&self, resource: &Resource, stored: &Arc<Object>) -> Result<Arc<Object>> {
        let written_as = stored["apiVersion"].text();
        if written_as == &*resource.api_version && stored.edition == resource.edition() {
            return Ok(stored.clone());
        }
        let mut body = stored.to_json();
        // The CRD may have changed since: reading prunes and defaults by today's schema.
        if let Some(version) = self.registry.in_version(&resource.id, written_as) {
            decode(version, &mut body).map_err(|why| ApiError::internal(&why))?;
        }
        let body = self.convert(body, resource)?;
        Ok(Arc::new(Object::new(body, stored.managers.clone(), resource.edition())))
    }

    pub(crate) fn convert(&self, mut body: Value, to: &Resource) -> Result<Value> {
        if body["apiVersion"] == *to.api_version {
            return Ok(body);
        }
        match &to.custom {
            None => (to.strategy.convert)(&mut body, &to.api_version),
            Some(custom) if let Some(converter) = &custom.converter => {
                let mut metadata = body["metadata"].clone();
                body = self.ask_converter(converter, &body, to)?;
                // Of the metadata, a converter may change only these.
                for field in ["labels", "annotations"] {
                    metadata.set(field, body["metadata"][field].clone());
                }
                body.set("metadata", metadata);
            }
            Some(_) => {}
        }
        body.set("apiVersion", &*to.api_version);
        match to.custom {
            Some(_) => to.schema.prune(&mut body, &At::Root, &mut Vec::new()),
            None => drop(decode(to, &mut body)),
        }
        Ok(body)
    }

    fn ask_converter(&self, converter: &Value, body: &Value, to: &Resource) -> Result<Value> {
        let converted = match self.webhooks.run_conversion(&to.id, body, &to.api_version) {
            Some(by_function) => by_function,
            None => {
                let version = review_version(&converter["conversionReviewVersions"]);
                let review = json!({
                    "apiVersion": format!("apiextensions.k8s.io/{version}"), "kind": "ConversionReview",
                    "request": {"desiredAPIVersion": to.api_version, "objects": [body]},
                });
                self.call(&converter["clientConfig"], CONVERSION_TIMEOUT, review)?.and_then(
                    |response| match response["convertedObjects"].items() {
                        _ if response["result"]["status"] != "Success" => {
                            Err(response["result"]["message"].text().into())
                        }
                        [only]
                            if only["apiVersion"] == *to.api_version
                                && only["kind"] == body["kind"] =>
                        {
                            Ok(only.clone())
                        }
                        _ => Err(format!("it must return one {} of {}", to.kind, to.api_version)),
                    },
                )
            }
        };
        converted.map_err(|why| {
            ApiError::unclassified(format!("conversion webhook for {} failed: {why}", to.id))
        })
    }

    /// Asks for the conversions of all these objects at once, and not of one at each attempt.
    pub(crate) fn convert_ahead<'a>(
        &self,
        to: &Resource,
        stored: impl Iterator<Item = &'a Arc<Object>>,
    ) -> Result<()> {
        if to.custom.as_ref().is_some_and(|it| it.converter.is_some()) && self.may_call() {
            stored.for_each(|it| drop(self.present(to, it)));
        }
        self.calls.check_replied()
    }
}

/// Decodes the result of an apply. A custom resource's nulls stay, and validation judges them.
pub(super) fn decode_applied(resource: &Resource, body: &mut Value) -> Result<(), String> {
    if resource.custom.is_none() {
        return decode(resource, body).map(drop);
    }
    let (at, metadata) = (At::Root.field("metadata"), body.field("metadata"));
    // Empty maps and lists stay too, until the object is stored.
    let hollow = metadata.entries().filter(|(_, value)| is_hollow(value) || value.is_null());
    let hollow: Vec<_> = hollow.map(|(name, value)| (name.clone(), value.clone())).collect();
    BUILTIN.object_meta().round_trip(metadata, &at, &mut Vec::new())?;
    metadata.make_map().extend(hollow);
    resource.schema.apply_defaults(body);
    Ok(())
}
