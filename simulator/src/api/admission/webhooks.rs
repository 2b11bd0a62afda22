//! The admission webhooks that configurations name.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{conditions, request::Request};
use crate::{
    api::{
        calls::{MUTATING, VALIDATING, review_version},
        codec,
        error::{ApiError, Result},
        resource::Resource,
        scale,
    },
    json::Json,
};

fn configured<'a>(
    request: &Request<'a>,
    resource: &str,
) -> impl Iterator<Item = &'a Value> + use<'a> {
    // A webhook must not be able to keep itself from being removed.
    let applies = request.target.resource.group != "admissionregistration.k8s.io";
    request.list(resource, "").filter(move |_| applies).flat_map(|it| it["webhooks"].items())
}

pub(super) fn validate(request: &Request, object: Option<&Value>) -> Result<()> {
    // Mutating webhooks are asked about deletions too, though they have nothing to change.
    let mutating = configured(request, MUTATING).filter(|_| object.is_none());
    let verdicts: Vec<_> = mutating
        .chain(configured(request, VALIDATING))
        .map(|it| ask(request, it, object))
        .collect();
    request.server.calls.check_replied()?;
    verdicts.into_iter().try_for_each(|it| it.map(drop))
}

/// After any change the plug-ins run once more, and so does each webhook that asks for it and has
/// not seen the latest change.
pub(super) fn mutate(
    request: &Request,
    object: &mut Value,
    plug_ins: &dyn Fn(&mut Value) -> Result<()>,
) -> Result<()> {
    let (first, mut seen) = (object.clone(), Vec::new());
    for webhook in configured(request, MUTATING) {
        if edit(request, webhook, object)? && webhook["reinvocationPolicy"] == "IfNeeded" {
            seen.push((webhook, object.clone()));
        }
    }
    if *object != first {
        plug_ins(object)?;
    }
    seen.iter().try_for_each(|(webhook, seen)| {
        if object == seen { Ok(()) } else { edit(request, webhook, object).map(drop) }
    })
}

/// Returns whether the webhook was asked.
fn edit(request: &Request, webhook: &Value, object: &mut Value) -> Result<bool> {
    let Some((version, response)) = ask(request, webhook, Some(object))? else { return Ok(false) };
    let Some(patch) = response["patch"].as_str().filter(|it| !it.is_empty()) else {
        return Ok(true);
    };
    let broken = |why: String| {
        ApiError::internal(&format!("the patch of webhook {}: {why}", webhook["name"]))
    };
    let patch = BASE64_STANDARD.decode(patch).map_err(|it| broken(it.to_string()))?;
    let patch: json_patch::Patch =
        serde_json::from_slice(&patch).map_err(|it| broken(it.to_string()))?;
    let (resource, mut edited) =
        (request.target.resource, request.describe(Some(object), version)?.unset("object"));
    json_patch::patch(&mut edited, &patch).map_err(|it| broken(it.to_string()))?;
    if request.target.subresource == "scale" {
        *object.within(scale::replicas_path(resource)) = edited["spec"]["replicas"].int().into();
        return Ok(true);
    }
    *object = request.server.convert(edited, resource)?;
    codec::decode(resource, object).map(|_| true).map_err(broken)
}

/// The response of a webhook that allows the write, and the version in which it saw it. There is
/// none if it is not concerned, or fails and is to be ignored.
fn ask<'a>(
    request: &Request<'a>,
    webhook: &Value,
    object: Option<&Value>,
) -> Result<Option<(&'a Resource, Value)>> {
    let version = request.matches(&webhook["rules"], &webhook["matchPolicy"], object);
    let Some(version) = version.filter(|_| request.is_selected(webhook, object)) else {
        return Ok(None);
    };
    let (name, described) = (&webhook["name"], request.describe(object, version)?);
    let fail =
        |error: ApiError| if webhook["failurePolicy"] == "Ignore" { Ok(None) } else { Err(error) };
    if webhook["matchConditions"].is_array() {
        match conditions::hold(
            &webhook["matchConditions"],
            &mut conditions::scope_of(described.clone()),
        ) {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(why) => return fail(ApiError::forbidden(version, request.name(object), &why)),
        }
    }
    let api_version =
        format!("admission.k8s.io/{}", review_version(&webhook["admissionReviewVersions"]));
    let review =
        json!({"apiVersion": api_version, "kind": "AdmissionReview", "request": described});
    let timeout = Duration::from_secs(webhook["timeoutSeconds"].int().unsigned_abs());
    let reply = request.server.call(&webhook["clientConfig"], timeout, review)?.and_then(|it| {
        let is_typed = it["patch"].text().is_empty() || it["patchType"] == "JSONPatch";
        is_typed
            .then_some(it)
            .ok_or("webhook returned response.patch but not response.patchType".into())
    });
    let response = match reply {
        Ok(response) => response,
        Err(why) => {
            return fail(ApiError::internal(&format!("failed calling webhook {name}: {why}")));
        }
    };
    response["warnings"].items().iter().for_each(|it| request.caller.warn(it.text().into()));
    if response["allowed"] == true {
        return Ok(Some((version, response)));
    }
    let status = &response["status"];
    let why = [&status["message"], &status["reason"]]
        .into_iter()
        .map(Json::text)
        .find(|it| !it.is_empty());
    let why = why.map_or(" without explanation".into(), |why| format!(": {why}"));
    let (code, reason) =
        (status["code"].int().clamp(400, 599) as u16, status["reason"].text().to_owned());
    let error =
        ApiError::new(code, reason, format!("admission webhook {name} denied the request{why}"));
    Err(status["details"]
        .entries()
        .fold(error, |error, (field, value)| error.detail(field, value.clone())))
}
