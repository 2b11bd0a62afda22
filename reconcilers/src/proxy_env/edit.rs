//! The JSON patch that brings a workload in line, and touches only what is ours.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::workload::{Container, Workload};

/// Which entries are ours: by container and name, a digest of the value that we wrote. It is kept
/// in the pod template, so that it comes back with the entries on `kubectl rollout undo`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    version: u32,
    containers: BTreeMap<String, BTreeMap<String, String>>,
}

const RECORD_VERSION: u32 = 1;

#[derive(Debug, Default)]
pub(super) struct Edit {
    pub(super) operations: Vec<Value>,
    /// Variables that the user has set, as `container/NAME`.
    pub(super) overridden: Vec<String>,
    /// Names in the annotation that no container has.
    pub(super) unknown: Vec<String>,
}

fn digest(value: &str) -> String {
    crate::digest(value)[..8].into()
}

/// `None` if the record under the annotation `key` is a newer release's.
pub(super) fn plan(workload: &Workload, variables: &[(String, String)], key: &str) -> Option<Edit> {
    let stored = workload.template_notes.as_ref().and_then(|notes| notes.get(key));
    let old = match stored {
        Some(text) => {
            serde_json::from_str::<Record>(text).ok().filter(|it| it.version == RECORD_VERSION)?
        }
        None => Record::default(),
    };
    let (mut edit, mut new) =
        (Edit::default(), Record { version: RECORD_VERSION, ..Record::default() });
    for container in &workload.containers {
        let selected = workload.opted_in.iter().any(|name| name == "*" || *name == container.name);
        let env = format!("{}/spec{}/env", workload.template, container.path);
        let written = edit.container(
            container,
            &env,
            if selected { variables } else { &[] },
            old.containers.get(&container.name),
        );
        new.containers.extend((!written.is_empty()).then(|| (container.name.clone(), written)));
    }
    let is_known =
        |name: &String| name == "*" || workload.containers.iter().any(|it| it.name == *name);
    edit.unknown = workload.opted_in.iter().filter(|name| !is_known(name)).cloned().collect();
    if new.containers != old.containers {
        let text =
            (!new.containers.is_empty()).then(|| serde_json::to_string(&new).unwrap_or_default());
        edit.operations.extend(annotate(
            workload.template,
            workload.template_notes.as_ref(),
            key,
            text,
        ));
    }
    Some(edit)
}

impl Edit {
    /// Adds one container's operations, and returns its part of the new record.
    fn container(
        &mut self,
        container: &Container,
        env: &str,
        wanted: &[(String, String)],
        record: Option<&BTreeMap<String, String>>,
    ) -> BTreeMap<String, String> {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            container.variables.iter().partition(|(_, name, value)| {
                value
                    .as_deref()
                    .is_some_and(|value| record.and_then(|it| it.get(name)) == Some(&digest(value)))
            });
        // Both spellings are one setting: if the user has either, we add neither.
        let (yielded, wanted): (Vec<_>, Vec<_>) = wanted.iter().partition(|(name, _)| {
            theirs.iter().any(|(_, taken, _)| taken.eq_ignore_ascii_case(name))
        });
        let yielded = yielded.iter().filter(|(name, _)| super::NAMES.contains(&name.as_str()));
        self.overridden.extend(yielded.map(|(name, _)| format!("{}/{name}", container.name)));
        // Kubernetes would expand $(NAME) and collapse $$.
        let wanted: Vec<_> =
            wanted.into_iter().map(|(name, value)| (name, value.replace('$', "$$"))).collect();

        // From the back, so that a removal does not move the entries still to come.
        for (position, name, value) in ours.iter().rev() {
            match wanted.iter().find(|(wanted, _)| *wanted == name) {
                Some((_, new)) if Some(new) == value.as_ref() => {}
                Some((_, new)) => self.operations.push(json!({"op": "replace", "path": format!("{env}/{position}/value"), "value": new})),
                None => self.operations.push(json!({"op": "remove", "path": format!("{env}/{position}")})),
            }
        }
        let is_present = |name: &String| ours.iter().any(|(_, present, _)| present == name);
        let kept = wanted.iter().filter(|(name, _)| is_present(name)).count();
        let length = (container.entries - ours.len() + kept)..;
        if container.entries == 0 && !wanted.is_empty() {
            self.operations.push(json!({"op": "add", "path": env, "value": []}));
        }
        // In front, where the user's own entries can refer to them, and always in the same order.
        let missing = wanted.iter().enumerate().filter(|(_, (name, _))| !is_present(name));
        for ((rank, (name, value)), length) in missing.zip(length) {
            let path = format!("{env}/{}", rank.min(length));
            self.operations
                .push(json!({"op": "add", "path": path, "value": {"name": name, "value": value}}));
        }
        wanted.into_iter().map(|(name, value)| (name.clone(), digest(&value))).collect()
    }
}

/// The operation that sets or removes an annotation of the object at `pointer`, if one is needed.
pub(super) fn annotate(
    pointer: &str,
    notes: Option<&BTreeMap<String, String>>,
    key: &str,
    value: Option<String>,
) -> Option<Value> {
    let map = format!("{pointer}/metadata/annotations");
    let path = format!("{map}/{}", key.replace('/', "~1"));
    match value {
        _ if notes.and_then(|notes| notes.get(key)) == value.as_ref() => None,
        None => Some(json!({"op": "remove", "path": path})),
        Some(value) if notes.is_some() => Some(json!({"op": "add", "path": path, "value": value})),
        Some(value) => Some(json!({"op": "add", "path": map, "value": {key: value}})),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy_env::ProxySettings;

    /// Injects until nothing is left to do, and returns each container's `NAME=value` entries.
    fn inject(object: &mut Value, url: &str) -> Vec<String> {
        let settings = if url.is_empty() {
            ProxySettings::none()
        } else {
            ProxySettings::new(url, &[]).unwrap()
        };
        let operations = |object: &Value| {
            let workload =
                Workload::project(serde_json::from_value(object.clone()).unwrap()).unwrap();
            plan(&workload, settings.variables(), "reconvoy.dev/proxy-env").unwrap().operations
        };
        let patch: json_patch::Patch = serde_json::from_value(operations(object).into()).unwrap();
        json_patch::patch(object, &patch).unwrap();
        assert_eq!(operations(object), [] as [Value; 0], "a second pass must find nothing to do");
        let entries = |container: &Value| {
            let env = container["env"].as_array().into_iter().flatten();
            env.map(|it| {
                format!("{}={}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap())
            })
            .collect::<Vec<_>>()
            .join(" ")
        };
        object["spec"]["template"]["spec"]["containers"]
            .as_array()
            .unwrap()
            .iter()
            .map(entries)
            .collect()
    }

    fn deployment(env: Value) -> Value {
        json!({
            "metadata": {"annotations": {"reconvoy.dev/inject-proxy": "app"}},
            "spec": {"template": {"metadata": {}, "spec": {"containers": [{"name": "app", "env": env}, {"name": "sidecar"}]}}},
        })
    }

    #[test]
    fn entries_come_change_and_go_around_the_users_own() {
        let mut object =
            deployment(json!([{"name": "B", "value": "1"}, {"name": "A", "value": "$(B)"}]));
        inject(&mut object, "http://one");
        assert_eq!(
            inject(&mut object, "http://two"),
            [
                "HTTP_PROXY=http://two http_proxy=http://two HTTPS_PROXY=http://two https_proxy=http://two B=1 A=$(B)",
                ""
            ]
        );
        assert_eq!(inject(&mut object, ""), ["B=1 A=$(B)", ""]);
    }

    #[test]
    fn a_users_value_in_either_spelling_wins_and_survives() {
        let mut object = deployment(json!([{"name": "http_proxy", "value": "mine"}]));
        assert_eq!(
            inject(&mut object, "http://one")[0],
            "HTTPS_PROXY=http://one https_proxy=http://one http_proxy=mine"
        );
        object["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = json!("edited");
        assert_eq!(inject(&mut object, "")[0], "HTTPS_PROXY=edited http_proxy=mine");
    }
}
