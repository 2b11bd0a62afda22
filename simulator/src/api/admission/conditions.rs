//! The CEL that webhooks and policies have in common.

use serde_json::Value;

use crate::{
    api::{cel::Scope, schema::Schema},
    json::Json,
};

/// With `object`, `oldObject` and `request`, from an `AdmissionRequest`.
pub(super) fn scope_of(mut described: Value) -> Scope {
    let (mut scope, any) = (Scope::new(), Schema::default());
    ["object", "oldObject"].iter().for_each(|name| scope.bind(name, &described.unset(name), &any));
    ["name", "namespace", "subResource"].iter().for_each(|field| described.fill(field, ""));
    scope.bind("request", &described, &any);
    scope
}

/// Whether all `matchConditions` hold. One that is false outweighs any that fails.
pub(super) fn hold(conditions: &Value, scope: &mut Scope) -> Result<bool, String> {
    let mut outcome = Ok(true);
    for expression in conditions.items().iter().map(|it| it["expression"].text()) {
        match scope.evaluate(expression) {
            Ok(Value::Bool(false)) => return Ok(false),
            Ok(_) => {}
            Err(why) => {
                outcome = Err(format!("expression '{expression}' resulted in error: {why}"))
            }
        }
    }
    outcome
}
