//! What makes a CRD's schema structural, as the real server demands.

use serde_json::{Value, json};

use super::expressions;
use crate::{
    api::{problems::At, schema::Schema, validation::Place},
    json::Json,
};

const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const RULES: &str = "x-kubernetes-validations";
const UNSUPPORTED: [&str; 7] = [
    "id",
    "$schema",
    "$ref",
    "additionalItems",
    "patternProperties",
    "definitions",
    "dependencies",
];
/// What only the schema proper may say, and no alternative within it.
const STRUCTURAL: [&str; 13] = [
    "type",
    "additionalProperties",
    "default",
    "title",
    "description",
    "nullable",
    PRESERVES,
    EMBEDDED,
    INT_OR_STRING,
    LIST_TYPE,
    LIST_KEYS,
    MAP_TYPE,
    RULES,
];
const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
/// The schema at a path such as `.spec.size` or `.labels['a.b']`.
pub(super) fn property<'a>(schema: &'a Value, path: &str) -> Option<&'a Value> {
    let (name, rest) = match path.strip_prefix("['") {
        Some(quoted) => quoted.split_once("']")?,
        None => {
            path.strip_prefix('.').map(|it| it.split_at(it.find(['.', '[']).unwrap_or(it.len())))?
        }
    };
    let found = schema["properties"]
        .get(name)
        .or(schema.get("additionalProperties"))
        .filter(|it| it.is_object())?;
    if rest.is_empty() { Some(found) } else { property(found, rest) }
}

pub(super) fn check(root: &Place, has_status: bool) {
    root.at("type").among(&["object"]);
    ["nullable", "additionalProperties"]
        .iter()
        .for_each(|it| root.at(it).ban("must not be used at the root"));
    let barred =
        ["default", "enum", "maxProperties", "minProperties", EMBEDDED, INT_OR_STRING, MAP_TYPE]
            .into_iter()
            .chain(JUNCTORS);
    for keyword in barred.filter(|it| has_status && root.at(it).is_set()) {
        root.invalid(&format!(
            "{keyword} is not allowed at the root if the status subresource is enabled"
        ));
    }
    let properties = root.at("properties");
    let metadata = properties.key("metadata");
    let says_more = metadata.entries().any(|(keyword, _)| {
        !["type", "properties", "example", "externalDocs"].contains(&keyword.as_str())
    }) || metadata["properties"].entries().any(|(name, it)| {
        !matches!(name.as_str(), "name" | "generateName") || !it["default"].is_null()
    });
    if says_more {
        metadata.forbidden("must not specify anything other than name and generateName");
    }
    ["apiVersion", "kind"]
        .iter()
        .for_each(|it| properties.key(it).at("default").ban("must not be set at the top level"));
    let default = root.at("default");
    ["apiVersion", "kind"].iter().filter(|_| default.is_set()).for_each(|it| default.at(it).need());
    header(root);
    node(root);
    // The real server demands this only of the alternatives at the root.
    JUNCTORS.iter().for_each(|name| root.at(name).values().for_each(|it| is_declared(&it, root)));
    if !root.has_problems() {
        expressions::check(root, property);
    }
}

fn header(it: &Place) {
    let properties = it.at("properties");
    for (name, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        properties.key(name).at("type").among(&[kind]);
    }
}

fn node(it: &Place) {
    it.must(it.is_object(), "must be a schema object");
    let kind = it.at("type");
    kind.among(&["array", "boolean", "integer", "number", "object", "string"]);
    if it[PRESERVES] != true && it[INT_OR_STRING] != true {
        kind.need();
    }
    if *kind == "array" {
        it.at("items").need();
    }
    extensions(it);
    values(it);
    let (properties, others) = (it.at("properties"), it.at("additionalProperties"));
    if properties.is_set() && *others != true {
        others.ban("additionalProperties and properties are mutual exclusive");
    }
    properties.keyed().for_each(|(_, property)| node(&property));
    [it.at("items"), others].iter().filter(|it| it.is_object() || it.is_array()).for_each(node);
    if let Some(default) = it.get("default") {
        let (schema, mut pruned, mut unknown) = (Schema::of_part(it), default.clone(), Vec::new());
        schema.prune(&mut pruned, &At::Root, &mut unknown);
        it.at("default").must(unknown.is_empty(), "must not have unknown fields");
        it.at("default").report(|out, at| schema.validate(default, None, at, out));
    }
}

/// The keywords that constrain values, of a schema or of an alternative.
fn values(it: &Place) {
    UNSUPPORTED.iter().for_each(|keyword| it.at(keyword).ban("is not supported"));
    it.at("uniqueItems").ban("cannot be true; use x-kubernetes-list-type: set");
    it.at("pattern").must(
        it["pattern"].as_str().is_none_or(|it| regex::Regex::new(it).is_ok()),
        "must be a valid regular expression",
    );
    let either = json!([{"type": "integer"}, {"type": "string"}]);
    for junctor in
        JUNCTORS.map(|name| it.at(name)).iter().filter(|junctor| *junctor.value != either)
    {
        junctor.values().for_each(|it| alternative(&it));
    }
}

fn alternative(it: &Place) {
    STRUCTURAL
        .iter()
        .for_each(|keyword| it.at(keyword).ban("must be left out here to be structural"));
    values(it);
    it.at("properties").key("metadata").ban("must not be specified in a nested context");
    it.at("properties").keyed().for_each(|(_, it)| alternative(&it));
    it.at("items").values().for_each(|it| alternative(&it));
}

fn is_declared(alternative: &Place, whole: &Value) {
    for (name, it) in alternative.at("properties").keyed() {
        let declared = whole["properties"].get(name).or(whole.get("additionalProperties"));
        it.must(declared.is_some(), "must also be specified outside allOf, anyOf, oneOf and not");
        declared.inspect(|whole| is_declared(&it, whole));
    }
}

fn extensions(it: &Place) {
    it.at(PRESERVES).must(it[PRESERVES] != false, "must be true or undefined");
    if it[INT_OR_STRING] == true {
        [PRESERVES, EMBEDDED]
            .iter()
            .for_each(|keyword| it.at(keyword).ban("excludes x-kubernetes-int-or-string"));
    }
    for (keyword, kind) in [(EMBEDDED, "object"), (MAP_TYPE, "object"), (LIST_TYPE, "array")] {
        it.at("type").must(
            it[keyword].is_null() || it["type"] == kind,
            &format!("must be {kind} if {keyword} is specified"),
        );
    }
    if it[EMBEDDED] == true {
        header(it);
        it.at("additionalProperties").ban("must not be used in an embedded resource");
        it.at("properties").must(
            it[PRESERVES] == true || it["properties"].is_object(),
            "must not be empty in an embedded resource",
        );
    }
    it.at(MAP_TYPE).among(&["atomic", "granular"]);
    it.at(LIST_TYPE).among(&["atomic", "set", "map"]);
    let (item, keys) = (it.at("items"), it.at(LIST_KEYS));
    it.at(LIST_TYPE)
        .must(keys.is_null() || it[LIST_TYPE] == "map", "must be map if there are keys");
    match it[LIST_TYPE].text() {
        "set" => {
            let is_atomic = (item["type"] != "object" || item[MAP_TYPE] == "atomic")
                && matches!(item[LIST_TYPE].text(), "" | "atomic");
            item.must(is_atomic, "must be atomic as an item of a set");
        }
        "map" => list_keys(&keys, &item),
        _ => return,
    }
    item.at("nullable").ban("cannot be nullable in a set or a map");
}

fn list_keys(keys: &Place, item: &Place) {
    keys.need();
    keys.unique(&[]);
    item.at("type").among(&["object"]);
    let properties = item.at("properties");
    for name in keys.items().iter().map(Json::text) {
        let key = properties.key(name);
        keys.must(key.is_set(), "entries must all be names of item properties");
        key.at("type").must(
            !matches!(key["type"].text(), "array" | "object"),
            "must be a scalar type in a key",
        );
        key.at("nullable").ban("cannot be nullable in a key");
        if key.is_set() && !item["required"].lists(name) && key["default"].is_null() {
            key.at("default").invalid("a list's key must be a required property or have a default");
        }
    }
}
