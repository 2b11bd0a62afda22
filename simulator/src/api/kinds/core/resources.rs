//! Resource names and amounts, and what a pod asks for in all.

use serde_json::{Value, json};

use crate::{
    api::{
        formats::{Format, QUALIFIED},
        schema::quantity,
        validation::Place,
    },
    json::Json,
};

const OF_CONTAINERS: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const COUNTED: &str = "pods resourcequotas services replicationcontrollers secrets configmaps \
    persistentvolumeclaims services.nodeports services.loadbalancers";

pub(in crate::api::kinds) const CONTAINER_RESOURCE: Format = Format(
    |it| match it.contains('/') {
        true => QUALIFIED.allows(it) && (is_native(it) || is_extended(it)),
        false => QUALIFIED.allows(it) && (OF_CONTAINERS.contains(&it) || is_huge_pages(it)),
    },
    "must be a standard resource for containers, or an extended one such as example.com/gpu",
);
pub(super) const QUOTA_RESOURCE: Format = Format(
    |it| {
        QUALIFIED.allows(it)
            && (it.contains('/') || is_counted(it) || is_compute(it) || it == "requests.storage")
    },
    "must be a standard resource for quota, or fully qualified",
);
pub(super) const ANY_RESOURCE: Format = Format(
    |it| it == "storage" || QUOTA_RESOURCE.allows(it),
    "must be a standard resource type, or fully qualified",
);

fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

pub(crate) fn is_extended(name: &str) -> bool {
    !is_native(name) && !name.starts_with("requests.")
}

pub(crate) fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

fn is_counted(name: &str) -> bool {
    COUNTED.split_whitespace().any(|it| it == name)
}

fn is_compute(name: &str) -> bool {
    let requested = name.strip_prefix("requests.").unwrap_or(name);
    is_huge_pages(requested)
        || OF_CONTAINERS.contains(&name.strip_prefix("limits.").unwrap_or(requested))
}

pub(super) fn can_overcommit(name: &str) -> bool {
    is_native(name) && !is_huge_pages(name)
}

pub(super) fn amount(name: &str, it: &Place) {
    it.at_least(0);
    let is_whole = it.amount().is_none_or(|it| it % quantity::NANOS == 0);
    it.must(is_whole || !(is_counted(name) || is_extended(name)), "must be an integer");
}

/// What containers may ask for.
fn amounts(list: &Place) {
    for (name, it) in list.keyed() {
        it.holding(&json!(name)).is(CONTAINER_RESOURCE);
        amount(name, &it);
        if let Some(page) = name.strip_prefix("hugepages-") {
            let rest = it
                .amount()
                .zip(quantity::nanos(page))
                .and_then(|(all, page)| all.checked_rem(page));
            it.must(rest == Some(0), "must be a multiple of the page's size");
        }
        if OF_CONTAINERS[1..].contains(&name) {
            warn_of_fraction(&it);
        }
    }
}

pub(super) fn warn_of_fraction(bytes: &Place) {
    if bytes.amount().is_some_and(|it| it % quantity::NANOS != 0) {
        bytes
            .warn(&format!("fractional byte value {} is invalid, must be an integer", bytes.value));
    }
}

pub(in crate::api::kinds) fn overhead(list: &Place) {
    amounts(list);
    huge_pages_have_company(list, &[list]);
}

fn huge_pages_have_company(it: &Place, lists: &[&Value]) {
    let names = || lists.iter().flat_map(|it| it.entries()).map(|(name, _)| name.as_str());
    if names().any(is_huge_pages) && !names().any(|it| it == "cpu" || it == "memory") {
        it.forbidden("HugePages require cpu or memory");
    }
}

pub(super) fn requirements(it: &Place) {
    let (requests, limits) = (it.at("requests"), it.at("limits"));
    amounts(&limits);
    amounts(&requests);
    for (name, request) in requests.keyed() {
        let complain =
            |why: &str| requests.holding(request.value).invalid(&format!("{why} {name} limit"));
        match limits.key(name).amount() {
            None if !can_overcommit(name) => limits.missing(),
            limit if !can_overcommit(name) && limit != request.amount() => {
                complain("must be equal to")
            }
            Some(limit) if request.amount() > Some(limit) => {
                complain("must be less than or equal to")
            }
            _ => {}
        }
    }
    huge_pages_have_company(it, &[&requests, &limits]);
}

/// The most of a resource that a pod's containers have at once, in billionths. `side` is `requests`
/// or `limits`.
pub(crate) fn of_containers(spec: &Value, side: &str, name: &str) -> Option<i128> {
    let of = |container: &Value| quantity::nanos(container["resources"][side][name].text());
    let sum =
        |a: Option<i128>, b: Option<i128>| a.into_iter().chain(b).reduce(i128::saturating_add);
    let (mut sidecars, mut peak) = (None, None);
    for container in spec["initContainers"].items() {
        let running = sum(sidecars, of(container));
        sidecars = if container["restartPolicy"] == "Always" { running } else { sidecars };
        peak = peak.max(running);
    }
    spec["containers"].items().iter().map(of).fold(sidecars, sum).max(peak)
}

/// The same, unless the pod has an amount of its own.
pub(crate) fn of_pod(spec: &Value, side: &str, name: &str) -> Option<i128> {
    quantity::nanos(spec["resources"][side][name].text())
        .or_else(|| of_containers(spec, side, name))
}
