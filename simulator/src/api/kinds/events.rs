//! Events, in the core group and in `events.k8s.io`. Both are views of the same objects.

use serde_json::Value;

use super::{
    core::PACKAGE,
    group::{Group, PLAIN},
};
use crate::{
    api::{
        formats::{NAME_PREFIX, PATH_SEGMENT, QUALIFIED, SUBDOMAIN},
        resource::Strategy,
        validation::{Place, Rule::*, metadata::FINALIZER},
    },
    json::Json,
};

pub(super) const CORE: Group = Group {
    package: PACKAGE,
    kinds: &[(
        "events",
        Strategy {
            name: PATH_SEGMENT,
            created_by_update: true,
            strict_finalizers: false,
            selectable: &[
                "involvedObject.apiVersion",
                "involvedObject.kind",
                "involvedObject.name",
                "involvedObject.namespace",
                "involvedObject.uid",
                "involvedObject.fieldPath",
                "involvedObject.resourceVersion",
                "regarding.kind",
                "regarding.name",
                "regarding.namespace",
                "regarding.uid",
                "reason",
                "reportingComponent",
                "type",
            ],
            renamed: |_| {
                &[
                    ("regarding", "involvedObject"),
                    ("note", "message"),
                    ("deprecatedCount", "count"),
                    ("deprecatedLast", "last"),
                    ("deprecatedFirst", "first"),
                    ("deprecatedS", "s"),
                ]
            },
            convert,
            ..PLAIN
        },
    )],
    types: &[(
        "Event",
        &[Also(|it| event(it, ["involvedObject", "reportingComponent", "message"]))],
    )],
};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.events.v1",
    kinds: &[],
    types: &[
        (
            "Event",
            &[
                Lax("eventTime"),
                Also(|it| event(it, ["regarding", "reportingController", "note"])),
                Also(newer_event),
                Fixed(
                    "regarding reason note deprecatedSource deprecatedFirstTimestamp deprecatedLastTimestamp deprecatedCount type eventTime action related reportingController reportingInstance",
                ),
            ],
        ),
        ("EventSeries", &[AtLeast("count", 2)]),
    ],
};

/// Between the core Event and that of `events.k8s.io`.
fn convert(event: &mut Value, to: &str) {
    const NAMES: [(&str, &str); 7] = [
        ("involvedObject", "regarding"),
        ("message", "note"),
        ("reportingComponent", "reportingController"),
        ("source", "deprecatedSource"),
        ("count", "deprecatedCount"),
        ("firstTimestamp", "deprecatedFirstTimestamp"),
        ("lastTimestamp", "deprecatedLastTimestamp"),
    ];
    for (core, newer) in NAMES {
        let (from, into) = if to == "v1" { (newer, core) } else { (core, newer) };
        let value = event.unset(from);
        event.set(into, value);
    }
}

/// What both groups demand, given their names for three fields.
fn event(it: &Place, [subject, reporter, message]: [&str; 3]) {
    let (subject, home) = (it.at(subject), it["metadata"]["namespace"].text());
    let (namespace, is_old_style) = (subject.at("namespace"), it["eventTime"].is_null());
    let is_at_home = match namespace.as_str() {
        None => home == "default" || (home == "kube-system" && !is_old_style),
        Some(namespace) => namespace == home || !is_old_style,
    };
    namespace.must(is_at_home, "does not match event.namespace");
    if is_old_style {
        return;
    }
    it.at(reporter).need();
    it.at(reporter).is(QUALIFIED);
    it.at(message).longest(1024);
    for field in ["reportingInstance", "action", "reason"].map(|field| it.at(field)) {
        field.need();
        field.longest(128);
    }
}

fn newer_event(it: &Place) {
    it.at("metadata.finalizers").is(FINALIZER);
    if it.is_update {
        return;
    }
    it.at("metadata.name").is(SUBDOMAIN);
    it.at("metadata.generateName").is(NAME_PREFIX);
    ["eventTime", "type"].iter().for_each(|field| it.at(field).need());
    it.at("type").among(&["Normal", "Warning"]);
    let retired = [
        "deprecatedFirstTimestamp",
        "deprecatedLastTimestamp",
        "deprecatedCount",
        "deprecatedSource.component",
        "deprecatedSource.host",
    ];
    retired.iter().for_each(|field| it.at(field).ban("needs to be unset"));
}
