//! Reading a `ClusterNetwork` from a file, more strictly than an API server would.

use kube::CustomResourceExt;
use serde_json::Value;

use crate::{ClusterNetwork, resource, yaml};

const METADATA: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp \
    finalizers generateName generation labels managedFields name namespace ownerReferences \
    resourceVersion selfLink uid";

/// A file that does not hold a well-formed `ClusterNetwork`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

/// Reads the one `ClusterNetwork` in a YAML or JSON text.
///
/// # Errors
/// If there is none or several, or a field is unknown or of the wrong type.
pub fn parse(text: &str) -> Result<ClusterNetwork, FileError> {
    let documents = yaml::documents(text).map_err(FileError)?;
    let objects = documents
        .iter()
        .flat_map(|it| it["items"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    let mut network = match objects.filter(|it| it["kind"] == "ClusterNetwork").collect::<Vec<_>>()
        [..]
    {
        [only] => only.clone(),
        [] => return Err(FileError("no document has kind: ClusterNetwork, spelt just so".into())),
        _ => {
            return Err(FileError(
                "there are several ClusterNetworks, and a cluster has only one".into(),
            ));
        }
    };
    if network["apiVersion"] != "reconvoy.dev/v1alpha1" {
        return Err(FileError("apiVersion: must be reconvoy.dev/v1alpha1".into()));
    }
    if network["metadata"]["name"] != resource::NAME {
        return Err(FileError(format!("metadata.name: must be {:?}", resource::NAME)));
    }
    let crd = serde_json::to_value(ClusterNetwork::crd()).unwrap_or_default();
    let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    for field in ["apiVersion", "kind", "status"] {
        schema["properties"][field] = serde_json::json!({});
    }
    let metadata: Value = METADATA.split(' ').map(|it| (it, serde_json::json!({}))).collect();
    schema["properties"]["metadata"] =
        serde_json::json!({"type": "object", "properties": metadata});
    conform(&network, &schema, "").map_err(FileError)?;
    network["status"] = Value::Null;
    if network["spec"].is_null() {
        network["spec"] = serde_json::json!({});
    }
    serde_json::from_value(network).map_err(|error| FileError(error.to_string()))
}

fn conform(value: &Value, schema: &Value, path: &str) -> Result<(), String> {
    let expected = match (schema["type"].as_str(), value) {
        (None, _)
        | (_, Value::Null)
        | (Some("string"), Value::String(_))
        | (Some("boolean"), Value::Bool(_)) => return Ok(()),
        (Some("integer"), _) if value.is_i64() => return Ok(()),
        (Some("array"), Value::Array(items)) => {
            let mut numbered = items.iter().enumerate();
            return numbered.try_for_each(|(index, item)| {
                conform(item, &schema["items"], &format!("{path}[{index}]"))
            });
        }
        (Some("object"), Value::Object(fields)) => {
            return fields.iter().try_for_each(|(name, value)| {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                let schema = match schema["properties"].as_object() {
                    None => &schema["additionalProperties"],
                    Some(known) => known.get(name).ok_or_else(|| {
                        format!("{path}: no such field; {}", suggestion(name, known.keys()))
                    })?,
                };
                conform(value, schema, &path)
            });
        }
        (Some("string"), Value::Array(_) | Value::Object(_)) => "one string, without brackets",
        (Some("string"), _) => "a string; put it in quotes",
        (Some("integer"), _) => "a whole number, without quotes",
        (Some("boolean"), _) => "true or false, without quotes",
        (Some("array"), _) => "a list, as in [a, b]",
        _ => "a map of fields",
    };
    Err(format!("{path}: must be {expected}"))
}

fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a String> + Clone) -> String {
    let distance =
        |it: &&String| strsim::damerau_levenshtein(&name.to_lowercase(), &it.to_lowercase());
    match known.clone().min_by_key(distance).filter(|it| distance(it) <= 3) {
        Some(closest) => format!("did you mean {closest}?"),
        None => format!("the fields here are {}", known.cloned().collect::<Vec<_>>().join(", ")),
    }
}
