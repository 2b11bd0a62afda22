//! Partial objects, which say what a run must end with or what a step waits for.

use serde_json::Value;

use crate::{World, diff, json::Json};

/// Whether any object of the pattern's kind matches.
pub(super) fn occurs(world: &World, pattern: &Value) -> bool {
    let resource =
        world.server.registry.by_kind(pattern["apiVersion"].text(), pattern["kind"].text());
    let mut objects = resource.into_iter().flat_map(|it| world.list(&it.id, ""));
    objects.any(|it| {
        pattern.entries().all(|(name, wanted)| shortfall(wanted, &it[name.as_str()], "").is_none())
    })
}

pub(super) fn expectation(world: &World, wanted: &Value) -> Result<(), String> {
    let object = world.named_by(wanted).map_err(|error| error.to_string())?;
    let secret = wanted["kind"] == "Secret";
    shortfall(wanted, object.json(), "").map_or(Ok(()), |(path, found)| {
        Err(if secret {
            format!("{path} differs")
        } else {
            format!("{path} is {}", diff::brief(found))
        })
    })
}

/// The first place at which `actual` lacks what is `wanted`, and what it has there.
fn shortfall<'a>(wanted: &Value, actual: &'a Value, path: &str) -> Option<(String, &'a Value)> {
    let met = match wanted {
        Value::Object(fields) => {
            return fields
                .iter()
                .find_map(|(name, it)| shortfall(it, &actual[name], &format!("{path}.{name}")));
        }
        Value::Array(items) => items
            .iter()
            .all(|item| actual.items().iter().any(|it| shortfall(item, it, path).is_none())),
        scalar => scalar == actual,
    };
    (!met).then(|| (path.trim_start_matches('.').into(), actual))
}
