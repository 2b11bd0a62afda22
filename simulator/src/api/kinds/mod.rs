//! What sets one kind apart from another, beyond its schema: one file to an API group.

mod admissionregistration;
mod apiextensions;
mod apiregistration;
mod apps;
mod authorization;
mod autoscaling;
mod batch;
mod certificates;
mod coordination;
pub(crate) mod core;
mod discovery;
mod endpoint;
mod events;
mod flowcontrol;
mod group;
mod networking;
mod node;
mod policy;
mod rbac;
mod resource;
mod scheduling;
mod storage;

use std::sync::LazyLock;

use serde_json::Value;

use self::group::{Group, PLAIN};
pub(crate) use self::{
    apiextensions::CRD_FINALIZER,
    endpoint::{blank_status, confine, is_held, reset_fields},
};
use super::{
    formats::PATH_SEGMENT,
    problems::{At, Problems},
    resource::{Generation, Preparation, Resource, Strategy},
    validation::{Place, Rulebook, inspect, metadata},
};
use crate::json::{Json, dotted, edit_each, unset_each};

pub(crate) const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub(crate) const BUDGETS: &str = "poddisruptionbudgets.policy";

pub(crate) static CUSTOM: Strategy = Strategy {
    generation: Generation::Content,
    updates_need_version: true,
    strict_finalizers: false,
    ..PLAIN
};

static GROUPS: &[&Group] = &[
    &admissionregistration::GROUP,
    &apiextensions::GROUP,
    &apiregistration::GROUP,
    &apps::CORE,
    &apps::GROUP,
    &authorization::GROUP,
    &autoscaling::GROUP,
    &autoscaling::FIRST_VERSION,
    &batch::GROUP,
    &certificates::GROUP,
    &coordination::GROUP,
    &core::claims::GROUP,
    &core::config::GROUP,
    &core::containers::GROUP,
    &core::nodes::GROUP,
    &core::placement::GROUP,
    &core::pod_spec::GROUP,
    &core::pods::GROUP,
    &core::quotas::GROUP,
    &core::security::GROUP,
    &core::services::GROUP,
    &core::volumes::GROUP,
    &discovery::GROUP,
    &events::CORE,
    &events::GROUP,
    &flowcontrol::GROUP,
    &networking::GROUP,
    &node::GROUP,
    &policy::GROUP,
    &rbac::GROUP,
    &resource::GROUP,
    &scheduling::GROUP,
    &storage::GROUP,
];

static RULES: LazyLock<Rulebook> = LazyLock::new(|| {
    let tables = GROUPS.iter().map(|it| (it.package, it.types));
    Rulebook::new(tables.chain([(metadata::PACKAGE, metadata::TYPES)]))
});

/// No two built-in groups have a plural in common, but for the two views of Events.
pub(crate) fn strategy(plural: &str) -> &'static Strategy {
    let mut all = GROUPS.iter().flat_map(|it| it.kinds);
    all.find(|it| it.0.split(' ').any(|it| it == plural)).map_or(&PLAIN, |it| &it.1)
}

pub(crate) fn apply_defaults(strategy: &Strategy, body: &mut Value) {
    if let Some(template) = strategy.template {
        edit_each(body, template, &mut |it| core::pod_spec::defaults(it.field("spec")));
    }
    (strategy.defaults)(body);
    edit_each(body, "status", &mut |it| (strategy.default_status)(it));
}

pub(crate) fn prepare(
    strategy: &Strategy,
    subresource: &str,
    body: &mut Value,
    with: &mut Preparation,
) {
    strategy.gated.iter().for_each(|path| unset_each(body, path));
    match subresource {
        "status" | "approval" => (strategy.prepare_status)(body, with),
        "" => {
            if let Some(template) = strategy.template {
                edit_each(body, template, &mut |it| core::pod_spec::drop_gated(it.field("spec")));
            }
            (strategy.prepare)(body, with);
        }
        _ => {}
    }
}

/// An update of these may set a `generateName` that a creation may not.
const LAX_UPDATES: &str = "cronjobs csidrivers customresourcedefinitions daemonsets deployments \
    horizontalpodautoscalers leases podtemplates priorityclasses resourceslices servicecidrs services statefulsets";

pub(crate) fn validate(
    resource: &Resource,
    subresource: &str,
    body: &Value,
    old: Option<&Value>,
    out: &mut Problems,
) {
    let strategy = resource.strategy;
    inspect(body, old, out, |it| {
        if resource.takes("watch") {
            let is_lax = || {
                resource.custom.is_some()
                    || !subresource.is_empty()
                    || LAX_UPDATES.split(' ').any(|it| it == resource.plural)
            };
            let has_prefix = !it["metadata"]["generateName"].is_null();
            let name =
                if it.is_update && has_prefix && is_lax() { PATH_SEGMENT } else { strategy.name };
            metadata::check(&it.at("metadata"), name, strategy.strict_finalizers);
        }
        if let Some(custom) = &resource.custom {
            metadata::warn_of_bare_finalizers(&it.at("metadata"));
            return check_scale(it, &custom.definition["subresources"]["scale"]);
        }
        if !matches!(subresource, "status" | "approval") {
            RULES.check(it, &resource.schema);
        }
        if matches!(subresource, "status" | "approval") || strategy.created_with_status {
            RULES.check_status(&it.at("status"), resource.schema.entry("status"));
        }
        if it.is_update {
            (strategy.check_update)(it, subresource);
        }
    });
    if let Some(custom) = &resource.custom {
        resource.schema.validate(body, old, &At::Root, out);
        if let Some(rules) = custom.rules.as_ref().filter(|_| out.is_empty()) {
            rules.check((body, old), &resource.schema, &At::Root, out);
        }
    }
    (strategy.renamed)(body).iter().for_each(|(from, to)| out.rename(from, to));
}

/// Checks a built-in kind's new status alone.
pub(crate) fn validate_status(
    resource: &Resource,
    object: &Value,
    [new, old]: [&Value; 2],
    out: &mut Problems,
) {
    inspect(object, Some(object), out, |it| {
        let mut status = it.at("status");
        (status.value, status.old) = (new, old);
        RULES.check_status(&status, resource.schema.entry("status"));
    });
}

/// What a custom resource shows at its `scale` subresource.
fn check_scale(it: &Place, scale: &Value) {
    for path in
        ["specReplicasPath", "statusReplicasPath"].iter().filter_map(|it| scale[it].as_str())
    {
        it.at(path)
            .must(dotted(it, path).is_null() || dotted(it, path).is_i64(), "must be an integer");
        it.at(path).between(0, i32::MAX.into());
    }
}

/// Sets a condition, keeping its transition time while its status stays the same.
pub(crate) fn set_condition(status: &mut Value, mut condition: Value, now: &str) {
    let conditions = status.field("conditions");
    let existing = conditions.items_mut().iter_mut().find(|it| it["type"] == condition["type"]);
    let unchanged = existing.as_ref().filter(|it| it["status"] == condition["status"]);
    let since = unchanged.map_or_else(|| now.into(), |it| it["lastTransitionTime"].clone());
    condition.set("lastTransitionTime", since);
    match existing {
        Some(existing) => *existing = condition,
        None => conditions.push(condition),
    }
}

#[cfg(test)]
mod tests {
    use super::GROUPS;
    use crate::{api::schema::BUILTIN, json::Json};

    #[test]
    fn the_tables_name_only_what_the_schema_has() {
        for group in GROUPS {
            for plural in group.kinds.iter().flat_map(|it| it.0.split(' ')) {
                assert!(
                    BUILTIN.table["resources"].items().iter().any(|it| it["name"] == plural),
                    "{plural}"
                );
            }
            for (names, rules) in group.types {
                let types: Vec<_> =
                    names.split(' ').map(|it| format!("{}.{it}", group.package)).collect();
                assert!(types.iter().all(|it| BUILTIN.type_index(it).is_some()), "{names}");
                for path in rules.iter().flat_map(|it| it.fields()) {
                    let has = |name: &String| {
                        let schema = BUILTIN.schema(name);
                        path.split('.')
                            .try_fold(&schema, |it, step| it.names(step).then(|| it.entry(step)))
                            .is_some()
                    };
                    assert!(types.iter().any(has), "{names} has no {path}");
                }
            }
        }
    }
}
