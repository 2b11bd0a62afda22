//! LimitRanges: the defaults and the bounds of what pods and claims ask for.

use serde_json::Value;

use super::request::{Request, Verdict};
use crate::{
    api::{
        kinds::core::{pod_spec::containers, resources::of_pod},
        schema::quantity::{NANOS, nanos, spell_like},
    },
    json::Json,
};

fn limits<'a>(
    request: &Request<'a>,
    kind: &'static str,
) -> impl Iterator<Item = &'a Value> + use<'a> {
    let all = request
        .list("limitranges", request.target.namespace)
        .flat_map(|it| it["spec"]["limits"].items());
    all.filter(move |it| it["type"] == kind)
}

pub(super) fn default_containers(request: &Request, pod: &mut Value) -> Verdict {
    let mut notes = Vec::new();
    for limit in limits(request, "Container").filter(|_| request.old.is_none()) {
        for (list, noun) in [("containers", "container"), ("initContainers", "init container")] {
            for container in pod.field("spec").get_mut(list).into_iter().flat_map(Json::items_mut) {
                for (defaults, side, word) in
                    [("defaultRequest", "requests", "request"), ("default", "limits", "limit")]
                {
                    let lacking = limit[defaults]
                        .entries()
                        .filter(|(name, _)| container["resources"][side][name].is_null());
                    let mut names: Vec<_> = lacking.map(|(name, _)| name.as_str()).collect();
                    names.sort_unstable();
                    names.iter().for_each(|name| {
                        container
                            .field("resources")
                            .field(side)
                            .set(name, limit[defaults][name].clone())
                    });
                    notes.extend(names.first().map(|_| {
                        format!(
                            "{} {word} for {noun} {}",
                            names.join(", "),
                            container["name"].text()
                        )
                    }));
                }
            }
        }
    }
    if !notes.is_empty() {
        pod.within("metadata.annotations").set(
            "kubernetes.io/limit-ranger",
            format!("LimitRanger plugin set: {}", notes.join("; ")),
        );
    }
    Ok(())
}

pub(super) fn check_pod(request: &Request, pod: &Value) -> Verdict {
    let spec = &pod["spec"];
    for limit in limits(request, "Container").filter(|_| request.old.is_none()) {
        containers(spec).try_for_each(|it| {
            check(limit, |side, name| nanos(it["resources"][side][name].text()))
        })?;
    }
    limits(request, "Pod")
        .filter(|_| request.old.is_none())
        .try_for_each(|it| check(it, |side, name| of_pod(spec, side, name)))
}

/// A claim has no limits, so its request stands for both.
pub(super) fn check_claim(request: &Request, claim: &Value) -> Verdict {
    let requests = &claim["spec"]["resources"]["requests"];
    limits(request, "PersistentVolumeClaim")
        .try_for_each(|it| check(it, |_, name| nanos(requests[name].text())))
}

/// `amount` gives the `requests` or the `limits` of a resource.
fn check(limit: &Value, amount: impl Fn(&str, &str) -> Option<i128>) -> Verdict {
    let kind = limit["type"].text();
    for (bound, word, needed) in [("min", "minimum", "request"), ("max", "maximum", "limit")] {
        for (name, edge) in limit[bound].entries() {
            let rule = format!("{word} {name} usage per {kind} is {}", edge.text());
            for side in ["request", "limit"] {
                let is_beyond = |it: i128| {
                    if bound == "min" {
                        Some(it) < nanos(edge.text())
                    } else {
                        Some(it) > nanos(edge.text())
                    }
                };
                match amount(&format!("{side}s"), name) {
                    None if side == needed => {
                        return Err(format!("{rule}.  No {side} is specified"));
                    }
                    Some(it) if is_beyond(it) => {
                        return Err(format!(
                            "{rule}, but {side} is {}",
                            spell_like(it, edge.text())
                        ));
                    }
                    _ => {}
                }
            }
        }
    }
    for (name, most) in limit["maxLimitRequestRatio"].entries() {
        let [request, limit] =
            ["requests", "limits"].map(|side| amount(side, name).unwrap_or(0) as f64);
        if request * limit == 0.0
            || limit / request > nanos(most.text()).unwrap_or(0) as f64 / NANOS as f64
        {
            return Err(format!("{name} max limit to request ratio per {kind} is {}", most.text()));
        }
    }
    Ok(())
}
