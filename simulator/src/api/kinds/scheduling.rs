//! PriorityClasses.

use super::group::{Group, PLAIN};
use crate::{
    api::{
        resource::{Generation, Strategy},
        validation::{Place, Rule::*},
    },
    json::Json,
};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.scheduling.v1",
    kinds: &[("priorityclasses", Strategy { generation: Generation::Of(&[]), ..PLAIN })],
    types: &[("PriorityClass", &[Fixed("value preemptionPolicy"), Also(class)])],
};

fn class(it: &Place) {
    if it.is_update {
        return;
    }
    if it["metadata"]["name"].text().starts_with("system-") {
        it.at("metadata.name").forbidden("names with the prefix 'system-' are reserved");
    }
    it.at("value").between(i32::MIN.into(), 1_000_000_000);
}
