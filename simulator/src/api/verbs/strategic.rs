//! Strategic merge patch, with the `$` directives that kubectl and Helm send.

use serde_json::{Map, Value};

use crate::{
    api::{
        error::{ApiError, Result},
        schema::Schema,
    },
    json::Json,
};

const ORDER: &str = "$setElementOrder/";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";

pub(super) fn merge(live: &mut Value, patch: &Value, schema: &Schema) -> Result<()> {
    match patch["$patch"].as_str() {
        None | Some("merge") => {}
        Some("replace") => *live = Value::Null,
        Some("delete") => {
            *live = Map::new().into();
            return Ok(());
        }
        Some(other) => return Err(ApiError::unclassified(format!("unknown patch type: {other}"))),
    }
    let map = live.make_map();
    if let Some(retained) = patch.get("$retainKeys") {
        if fields(patch).any(|(name, value)| !value.is_null() && !retained.lists(name)) {
            return Err(ApiError::bad_request("invalid patch format of retainKeys"));
        }
        map.retain(|name, _| retained.lists(name));
    }
    for (name, order) in directives(patch, ORDER).filter(|(name, _)| patch.get(name).is_none()) {
        if let (Some(list), Some(key)) = (map.get_mut(name), &schema.entry(name).patch_merge_key) {
            merge_list(list, &[], Some(order), key, schema.entry(name).item())?;
        }
    }
    for (name, value) in fields(patch) {
        let field = schema.entry(name);
        if value.is_null() || (value["$patch"].is_string() && !map.contains_key(name)) {
            map.remove(name);
            continue;
        }
        let slot = map.entry(name).or_insert(Value::Null);
        let order = patch.get(format!("{ORDER}{name}"));
        match (value, &field.patch_merge_key) {
            (Value::Object(_), _) => merge(slot, value, field)?,
            (Value::Array(items), Some(key)) if slot.is_array() || order.is_some() => {
                merge_list(slot, items, order, key, field.item())?;
            }
            (Value::Array(items), _) => *slot = without_directives(items).cloned().collect(),
            _ => *slot = value.clone(),
        }
    }
    for (name, unwanted) in directives(patch, DELETE_FROM) {
        if let Some(Value::Array(items)) = map.get_mut(name) {
            items.retain(|item| !unwanted.items().contains(item));
        }
    }
    Ok(())
}

fn fields(patch: &Value) -> impl Iterator<Item = (&String, &Value)> {
    patch.entries().filter(|(name, _)| {
        !matches!(name.as_str(), "$patch" | "$retainKeys")
            && !name.starts_with(ORDER)
            && !name.starts_with(DELETE_FROM)
    })
}

fn directives<'a>(patch: &'a Value, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    patch.entries().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value)))
}

fn without_directives(items: &[Value]) -> impl Iterator<Item = &Value> {
    items.iter().filter(|item| item.get("$patch").is_none())
}

/// `key` is empty for a list of scalars.
fn merge_list(
    live: &mut Value,
    patch: &[Value],
    order: Option<&Value>,
    key: &str,
    item_schema: &Schema,
) -> Result<()> {
    if patch.iter().any(|item| item["$patch"] == "replace") {
        *live = without_directives(patch).cloned().collect();
        return Ok(());
    }
    let id = |item: &Value| if key.is_empty() { item.clone() } else { item[key].clone() };
    if let Some(item) = patch.iter().find(|item| !key.is_empty() && item.get(key).is_none()) {
        let message = format!("a patch's item {item} does not contain declared merge key: {key}");
        return Err(ApiError::unclassified(message));
    }
    let mut merged = live.items().to_vec();
    let mut seen = std::collections::BTreeSet::new();
    merged.retain(|item| !key.is_empty() || seen.insert(item.to_string()));
    merged.retain(|item| !patch.iter().any(|it| it["$patch"] == "delete" && id(it) == id(item)));
    let live_order: Vec<Value> = merged.iter().map(id).collect();
    for item in without_directives(patch) {
        match merged.iter_mut().find(|existing| id(existing) == id(item)) {
            Some(existing) if item.is_object() => merge(existing, item, item_schema)?,
            Some(_) => {}
            None => merged.push(item.clone()),
        }
    }
    let patch_order: Vec<Value> = without_directives(patch).map(id).collect();
    let wanted: Vec<Value> = match order {
        Some(order) => order.items().iter().map(id).collect(),
        None => patch_order.clone(),
    };
    let mut remaining = wanted.iter();
    if !patch_order.iter().all(|id| remaining.any(|it| it == id)) {
        return Err(ApiError::unclassified(
            "the order in the patch list doesn't match setElementOrder",
        ));
    }

    // Items that the patch names take its order; the others stay ahead of those they preceded.
    let rank = |order: &[Value], item: &Value| order.iter().position(|it| *it == id(item));
    let (mut named, mut others): (Vec<_>, Vec<_>) =
        merged.into_iter().partition(|item| rank(&wanted, item).is_some());
    named.sort_by_cached_key(|item| rank(&wanted, item));
    others.sort_by_cached_key(|item| rank(&live_order, item));
    let mut others = others.into_iter().peekable();
    let mut ordered = Vec::new();
    for item in named {
        let place = rank(&live_order, &item);
        ordered.extend(std::iter::from_fn(|| others.next_if(|it| rank(&live_order, it) < place)));
        ordered.push(item);
    }
    *live = ordered.into_iter().chain(others).collect();
    Ok(())
}
