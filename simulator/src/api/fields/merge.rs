//! The two edits of an apply: merging the configuration in, and pruning what it dropped.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::set::{FieldSet, field_step, item_step};
use crate::{
    api::{
        problems::At,
        schema::{List, Scalar, Schema, Shape},
    },
    json::is_hollow,
};

/// Checks that a configuration fits its schema well enough to be merged.
pub(super) fn check(config: &Value, schema: &Schema, at: &At) -> Result<(), String> {
    let fits = match schema.shape {
        // Only decoding, later on, tells whole numbers from others.
        Shape::Scalar(Scalar::Int32 | Scalar::Int64) => config.is_number(),
        _ => schema.shape.accepts(config),
    };
    if !fits && !config.is_null() {
        return Err(format!(".{at}: expected {}", schema.shape.name()));
    }
    match config {
        Value::Object(map) => map.iter().try_for_each(|(name, value)| {
            let at = at.field(name);
            let undeclared = || format!(".{at}: field not declared in schema");
            check(value, schema.declared(name).ok_or_else(undeclared)?, &at)
        }),
        Value::Array(items) => {
            let mut seen = BTreeSet::new();
            items.iter().enumerate().try_for_each(|(index, item)| {
                if let Some(list) = schema.granular_list() {
                    let step = item_step(list, item).filter(|_| !item.is_null());
                    let step =
                        step.ok_or_else(|| format!(".{at}: element {index} omits its key"))?;
                    if let Some(step) = seen.replace(step) {
                        return Err(format!(".{at}: duplicate entries for key {}", &step[2..]));
                    }
                }
                check(item, schema.item(), &at.index(index))
            })
        }
        _ => Ok(()),
    }
}

pub(super) fn merge(live: &mut Value, config: &Value, schema: &Schema) {
    match (&mut *live, config, schema.granular_list()) {
        (Value::Object(ours), Value::Object(theirs), _) if schema.is_granular_map() => {
            for (name, value) in theirs {
                merge(ours.entry(name).or_insert(Value::Null), value, schema.entry(name));
            }
        }
        (Value::Array(ours), Value::Array(theirs), Some(list)) => {
            *ours = merge_items(std::mem::take(ours), theirs, list);
        }
        // Null claims a map or list without touching what others put in it.
        (Value::Object(ours), Value::Null, _)
            if schema.is_granular_map()
                && !ours.is_empty()
                && !matches!(schema.shape, Shape::Any) => {}
        (Value::Array(ours), Value::Null, Some(_)) if !ours.is_empty() => {}
        _ => *live = config.clone(),
    }
}

/// The configuration's items come in its order; the others keep their place among them.
fn merge_items(live: Vec<Value>, config: &[Value], list: &List) -> Vec<Value> {
    let step = |item: &Value| item_step(list, item).unwrap_or_default();
    let wanted: Vec<String> = config.iter().map(step).collect();
    let rank: BTreeMap<&str, usize> = wanted.iter().map(String::as_str).zip(0..).collect();

    // A live item is foreign (`Ok`), or stands for the configuration's item of that rank (`Err`).
    let mut slots = Vec::new();
    let mut bases: Vec<Option<Value>> = vec![None; config.len()];
    for item in live {
        match rank.get(step(&item).as_str()) {
            None => slots.push(Ok(item)),
            Some(&rank) => {
                slots.push(Err(rank));
                // Duplicates are replaced, not merged into.
                bases[rank] = Some(if bases[rank].is_some() { Value::Null } else { item });
            }
        }
    }

    let mut merged = Vec::new();
    let mut next = 0;
    let emit = |merged: &mut Vec<Value>, bases: &mut [Option<Value>], rank: usize| {
        let mut item = bases[rank].take().unwrap_or_default();
        merge(&mut item, &config[rank], &list.item);
        merged.push(item);
    };
    for slot in slots {
        match slot {
            Ok(foreign) => merged.push(foreign),
            Err(rank) => match (next..config.len()).find(|rank| bases[*rank].is_some()) {
                // Its turn has come, and the new items before it go with it.
                Some(due) if due == rank => {
                    (next..=rank).for_each(|rank| emit(&mut merged, &mut bases, rank));
                    next = rank + 1;
                }
                // Past the last shared item, each one met again lets one new item in.
                None if next < config.len() => {
                    emit(&mut merged, &mut bases, next);
                    next += 1;
                }
                _ => {}
            },
        }
    }
    (next..config.len()).for_each(|rank| emit(&mut merged, &mut bases, rank));
    merged
}

/// Removes what was applied `last` time and is not `owned` by anyone now.
pub(super) fn prune(value: &mut Value, schema: &Schema, last: &FieldSet, owned: Option<&FieldSet>) {
    let was_hollow = is_hollow(value);
    let keep = |step: &str, named: bool, child: &mut Value, schema: &Schema| {
        let Some(last) = last.children.get(step) else { return true };
        let owned = owned.and_then(|owned| owned.children.get(step));
        // A struct's field belongs to whoever owns anything under it; an item or key does not.
        let holds = |set: &FieldSet| named || set.member;
        if holds(last) && !owned.is_some_and(holds) {
            return false;
        }
        prune(child, schema, last, owned);
        true
    };
    match (&mut *value, schema.granular_list()) {
        (Value::Object(map), _) if schema.is_granular_map() => map.retain(|name, child| {
            keep(&field_step(name), schema.names(name), child, schema.entry(name))
        }),
        (Value::Array(items), Some(list)) => items.retain_mut(|item| {
            keep(&item_step(list, item).unwrap_or_default(), false, item, &list.item)
        }),
        _ => {}
    }
    if is_hollow(value) && !was_hollow {
        *value = Value::Null;
    }
}
