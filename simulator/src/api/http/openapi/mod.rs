//! OpenAPI v3, with as much as kubectl and Helm need to validate and to compute patches.

#[cfg(feature = "serve")]
mod prose;
pub(super) mod swagger;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    api::{resource::Resource, schema::BUILTIN},
    json::Json,
};

fn root(resource: &Resource) -> String {
    let prefix = if resource.group.is_empty() { "api" } else { "apis" };
    format!("{prefix}/{}", resource.api_version)
}

/// The versions of one group, the preferred one first.
pub(super) type Group<'a> = Vec<(&'a str, Vec<&'a Resource>)>;

pub(super) fn index(groups: &BTreeMap<&str, Group>) -> Value {
    let mut paths = json!({});
    for resource in groups.values().flatten().filter_map(|(_, resources)| resources.first()) {
        let root = root(resource);
        paths.set(&root, json!({"serverRelativeURL": format!("/openapi/v3/{root}")}));
    }
    json!({"paths": paths})
}

pub(super) fn document(resources: &[&Resource]) -> Value {
    let (mut paths, mut schemas) = (json!({}), json!({}));
    for resource in resources {
        let kind =
            json!({"group": resource.group, "version": resource.version, "kind": resource.kind});
        let name = match &resource.custom {
            Some(custom) => {
                let domain: Vec<_> = resource.group.rsplit('.').collect();
                let name = format!("{}.{}.{}", domain.join("."), resource.version, resource.kind);
                schemas.set(&name, custom.definition["schema"]["openAPIV3Schema"].clone());
                name
            }
            None => {
                include(resource.names["schema"].text(), &mut schemas);
                resource.names["schema"].text().to_owned()
            }
        };
        schemas.field(&name).set("x-kubernetes-group-version-kind", json!([kind]));
        let scope = if resource.namespaced { "/namespaces/{namespace}" } else { "" };
        let path = format!("/{}{scope}/{}/{{name}}", root(resource), resource.plural);
        paths.set(&path, json!({"patch": patch_operation(resource, kind)}));
    }
    json!({
        "openapi": "3.0.0",
        "info": {"title": "Kubernetes", "version": BUILTIN.table["version"]},
        "paths": paths,
        "components": {"schemas": schemas},
    })
}

/// Clients learn from this operation which options and patch types the server takes.
fn patch_operation(resource: &Resource, kind: Value) -> Value {
    let parameters = ["dryRun", "fieldManager", "fieldValidation", "force"]
        .map(|name| json!({"name": name, "in": "query", "schema": {"type": "string"}}));
    let strategic = resource.custom.is_none().then_some("strategic-merge-patch+json");
    let content: Value = (["apply-patch+yaml", "json-patch+json", "merge-patch+json"].into_iter())
        .chain(strategic)
        .map(|media| (format!("application/{media}"), json!({"schema": {"type": "object"}})))
        .collect();
    json!({
        "parameters": parameters,
        "requestBody": {"content": content},
        "responses": {"200": {"description": "OK"}},
        "x-kubernetes-action": "patch",
        "x-kubernetes-group-version-kind": kind,
    })
}

/// Adds a built-in type and every type that it refers to.
fn include(name: &str, schemas: &mut Value) {
    if schemas[name].is_null() {
        // A type may refer to itself.
        schemas.set(name, json!({}));
        let schema = published(&BUILTIN.table["types"][name], schemas);
        #[cfg(feature = "serve")]
        let schema = prose::described(name, schema);
        schemas.set(name, schema);
    }
}

fn published(source: &Value, schemas: &mut Value) -> Value {
    let mut schema = json!({});
    for (key, value) in source.entries() {
        match key.as_str() {
            "x-omit-zero" | "x-when-absent" => {}
            "$ref" => {
                include(value.text(), schemas);
                schema.set(
                    "allOf",
                    json!([{"$ref": format!("#/components/schemas/{}", value.text())}]),
                );
            }
            "items" | "additionalProperties" => schema.set(key, published(value, schemas)),
            "properties" => {
                let fields =
                    value.entries().map(|(name, it)| (name.clone(), published(it, schemas)));
                schema.set(key, fields.collect::<Value>());
            }
            _ => schema.set(key, value.clone()),
        }
    }
    schema
}
