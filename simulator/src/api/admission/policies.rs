//! ValidatingAdmissionPolicies.

use serde_json::{Value, json};

use super::{conditions, request::Request};
use crate::{
    api::{
        cel::Scope,
        error::{ApiError, Result},
        object::Object,
        resource::Resource,
        schema::Schema,
        selector::Selector,
    },
    json::Json,
};

const POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
pub(super) const BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";

/// A validation that does not hold: its reason, and its message.
type Denial<'a> = (&'a str, String);

pub(super) fn validate(request: &Request, object: Option<&Value>) -> Result<()> {
    // A policy must not be able to keep itself from being removed.
    if [POLICIES, BINDINGS].contains(&&*request.target.resource.id) {
        return Ok(());
    }
    for binding in request.list(BINDINGS, "") {
        let Some(policy) = request.get(POLICIES, "", binding["spec"]["policyName"].text()) else {
            continue;
        };
        let (spec, narrower) = (&policy["spec"], &binding["spec"]["matchResources"]);
        let Some(version) = matches(request, &spec["matchConstraints"], object) else { continue };
        if narrower.is_object() && matches(request, narrower, object).is_none() {
            continue;
        }
        let on_error = |why: String| {
            Vec::from_iter((spec["failurePolicy"] != "Ignore").then_some(("Invalid", why)))
        };
        let (denials, actions) = match parameters(request, spec, &binding["spec"]["paramRef"]) {
            Err(why) => (on_error(format!("failed to configure binding: {why}")), &json!(["Deny"])),
            Ok(all) => {
                let described = request.describe(object, version)?;
                let judged = all
                    .iter()
                    .map(|it| judge(spec, &mut scope(request, &described, it, spec), on_error));
                (judged.collect::<Vec<_>>().concat(), &binding["spec"]["validationActions"])
            }
        };
        let source = format!(
            "ValidatingAdmissionPolicy '{}' with binding '{}'",
            policy.name(),
            binding.name()
        );
        for (reason, message) in denials {
            if actions.lists("Deny") {
                return Err(refusal(
                    request,
                    object,
                    reason,
                    &format!("{source} denied request: {message}"),
                ));
            } else if actions.lists("Warn") {
                request.caller.warn(format!("Validation failed for {source}: {message}"));
            }
        }
    }
    Ok(())
}

fn matches<'a>(
    request: &Request<'a>,
    filter: &Value,
    object: Option<&Value>,
) -> Option<&'a Resource> {
    let by = |rules: &str| request.matches(&filter[rules], &filter["matchPolicy"], object);
    let version = if filter["resourceRules"].is_null() {
        &**request.target.resource
    } else {
        by("resourceRules")?
    };
    (by("excludeResourceRules").is_none() && request.is_selected(filter, object)).then_some(version)
}

/// The policy is evaluated once for each.
fn parameters(request: &Request, policy: &Value, reference: &Value) -> Result<Vec<Value>, String> {
    let kind = &policy["paramKind"];
    if kind.is_null() || reference.is_null() {
        return Ok(vec![Value::Null]);
    }
    let resource = request.server.registry.by_kind(kind["apiVersion"].text(), kind["kind"].text());
    let resource = resource.ok_or_else(|| {
        format!("failed to find resource referenced by paramKind: {}", kind["kind"])
    })?;
    let namespace = reference["namespace"].as_str().unwrap_or(if resource.namespaced {
        request.target.namespace
    } else {
        ""
    });
    if resource.namespaced == namespace.is_empty() {
        return Err("paramRef.namespace does not go with the scope of paramKind".into());
    }
    let selector = Selector::from_json(&reference["selector"]);
    let is_meant = |it: &Object| {
        reference["name"].as_str().is_none_or(|name| name == it.name())
            && selector.matches(&it["metadata"]["labels"])
    };
    let found: Vec<_> = (request
        .server
        .store
        .list(&resource.id, namespace)
        .filter(|it| is_meant(it)))
    .map(|it| {
        Ok(request.server.present(resource, it).map_err(|error| error.to_string())?.to_json())
    })
    .collect::<Result<_, String>>()?;
    match found.is_empty() && reference["parameterNotFoundAction"] == "Deny" {
        true => {
            Err("no params found for policy binding with `Deny` parameterNotFoundAction".into())
        }
        false => Ok(found),
    }
}

fn scope(request: &Request, described: &Value, parameters: &Value, policy: &Value) -> Scope {
    let (mut scope, any) = (conditions::scope_of(described.clone()), Schema::default());
    scope.bind("params", parameters, &any);
    scope.bind("namespaceObject", request.namespace().map_or(&Value::Null, Object::json), &any);
    policy["variables"]
        .items()
        .iter()
        .for_each(|it| scope.define(it["name"].text(), it["expression"].text()));
    scope
}

fn judge<'a>(
    policy: &'a Value,
    scope: &mut Scope,
    on_error: impl Fn(String) -> Vec<Denial<'a>>,
) -> Vec<Denial<'a>> {
    match conditions::hold(&policy["matchConditions"], scope) {
        Ok(true) => {}
        Ok(false) => return Vec::new(),
        Err(why) => return on_error(why),
    }
    let mut denials = Vec::new();
    for validation in policy["validations"].items() {
        let expression = validation["expression"].text();
        match scope.evaluate(expression) {
            Ok(Value::Bool(true)) => {}
            Ok(_) => {
                let computed =
                    validation["messageExpression"].as_str().and_then(|it| scope.evaluate(it).ok());
                let given = computed
                    .iter()
                    .chain([&validation["message"]])
                    .map(|it| it.text().trim())
                    .find(|it| !it.is_empty());
                let message = given.map_or_else(
                    || format!("failed expression: {}", expression.trim()),
                    String::from,
                );
                denials.push((validation["reason"].as_str().unwrap_or("Invalid"), message));
            }
            Err(why) => denials
                .extend(on_error(format!("expression '{expression}' resulted in error: {why}"))),
        }
    }
    denials
}

fn refusal(request: &Request, object: Option<&Value>, reason: &str, message: &str) -> ApiError {
    let code = match reason {
        "Forbidden" => 403,
        "RequestEntityTooLarge" => 413,
        _ => 422,
    };
    let (resource, name) = (request.target.resource, request.name(object));
    ApiError::new(
        code,
        reason.to_owned(),
        format!("{} {name:?} is forbidden: {message}", resource.id),
    )
    .about(resource, name)
    .detail("causes", vec![json!({"message": message})])
}
