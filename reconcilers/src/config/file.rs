//! Reading objects from a file, more strictly than an API server would.

use std::collections::BTreeMap;

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{
    api::resource::{ClusterNetwork, NAME},
    support::yaml,
};

const METADATA: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp \
    finalizers generateName generation labels managedFields name namespace ownerReferences \
    resourceVersion selfLink uid";

/// A file that does not hold what it should.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

/// Reads the one `ClusterNetwork` in a YAML or JSON text.
///
/// # Errors
/// If there is none or several, or a field is unknown or of the wrong type.
pub fn parse(text: &str) -> Result<ClusterNetwork, FileError> {
    read(text).map_err(FileError)
}

/// Reads the data of the one ConfigMap in a YAML or JSON text.
///
/// # Errors
/// If there is none or several, or a value is no string.
pub fn node_config_map(text: &str) -> Result<BTreeMap<String, String>, FileError> {
    let is_map =
        |it: &Value| it["kind"] == "ConfigMap" || (it["kind"].is_null() && it["data"].is_object());
    let maps: Vec<_> = objects(text).map_err(FileError)?.filter(is_map).collect();
    let [map] = &maps[..] else {
        let why = if maps.is_empty() {
            "this is not a ConfigMap in YAML or JSON"
        } else {
            "there are several ConfigMaps; give only one"
        };
        return Err(FileError(why.into()));
    };
    let entry = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) => Ok((key.clone(), text.into())),
        None => Err(FileError(format!("data.{key}: must be a string; put it in quotes"))),
    };
    map["data"].as_object().into_iter().flatten().map(entry).collect()
}

/// Any document may be a `List`.
fn objects(text: &str) -> Result<impl Iterator<Item = Value>, String> {
    let within = |it: Value| it["items"].as_array().cloned().unwrap_or(vec![it]);
    Ok(yaml::documents(text)?.into_iter().flat_map(within))
}

fn read(text: &str) -> Result<ClusterNetwork, String> {
    let mut networks = objects(text)?.filter(|it| it["kind"] == "ClusterNetwork");
    let mut network =
        networks.next().ok_or("no document has kind: ClusterNetwork, spelt just so")?;
    if networks.next().is_some() {
        return Err("there are several ClusterNetworks, and a cluster has only one".into());
    } else if network["apiVersion"] != "reconvoy.dev/v1alpha1" {
        return Err("apiVersion: must be reconvoy.dev/v1alpha1".into());
    } else if network["metadata"]["name"] != NAME {
        return Err(format!("metadata.name: must be {NAME:?}"));
    }
    let mut schema =
        json!(ClusterNetwork::crd().spec.versions)[0]["schema"]["openAPIV3Schema"].take();
    for field in ["apiVersion", "kind", "status"] {
        schema["properties"][field] = json!({});
    }
    let metadata: Value = METADATA.split(' ').map(|it| (it, json!({}))).collect();
    schema["properties"]["metadata"] = json!({"type": "object", "properties": metadata});
    conform(&network, &schema, "")?;
    network["status"] = Value::Null;
    if network["spec"].is_null() {
        network["spec"] = json!({});
    }
    serde_json::from_value(network).map_err(|error| error.to_string())
}

fn conform(value: &Value, schema: &Value, path: &str) -> Result<(), String> {
    let expected = match (schema["type"].as_str(), value) {
        (None, Value::Number(_) | Value::Bool(_) | Value::Array(_) | Value::Object(_))
            if schema["x-kubernetes-int-or-string"] == true
                && value.as_i64().and_then(|it| i32::try_from(it).ok()).is_none() =>
        {
            "a whole number, or a percentage such as 25%"
        }
        (Some(_), Value::Null) if path.ends_with(']') => {
            return Err(format!("{path}: is empty; fill it in, or remove its dash"));
        }
        (None, _)
        | (_, Value::Null)
        | (Some("string"), Value::String(_))
        | (Some("boolean"), Value::Bool(_)) => return Ok(()),
        (Some("integer"), _) if value.is_i64() => return Ok(()),
        (Some("array"), Value::Array(items)) => {
            let check =
                |(index, item)| conform(item, &schema["items"], &format!("{path}[{index}]"));
            return items.iter().enumerate().try_for_each(check);
        }
        (Some("object"), Value::Object(fields)) => {
            return fields.iter().try_for_each(|(name, value)| {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                let schema = match schema["properties"].as_object() {
                    None if value.is_null()
                        && schema["additionalProperties"]["type"] == "string" =>
                    {
                        return Err(format!(
                            "{path}: has no value; give one, or \"\" for an empty one"
                        ));
                    }
                    None => &schema["additionalProperties"],
                    Some(known) => known.get(name).ok_or_else(|| {
                        format!("{path}: no such field; {}", suggestion(name, known.keys()))
                    })?,
                };
                conform(value, schema, &path)
            });
        }
        (Some("string"), Value::Array(_) | Value::Object(_)) => "one string, without brackets",
        // Quotes would not help these.
        (Some("string"), _) if path.ends_with(".version") => {
            "a version of three numbers, as in 1.19.4"
        }
        (Some("string"), _) if path.ends_with(".timeout") || path.ends_with(".soak") => {
            "a duration with a unit, as in 30s or 10m"
        }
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
