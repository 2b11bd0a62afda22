//! What a request is called: in a story, and as an event that a fault can be tied to.

use http::request::Parts;

use crate::World;

/// An event, and its kind.
pub(super) struct Words {
    pub(super) event: String,
    pub(super) kind: String,
}

impl Words {
    pub(super) fn plain(event: String) -> Self {
        Self { kind: event.clone(), event }
    }
}

/// Its path without the API group: the namespace if there is one, the resource, the name and the subresource.
fn steps(head: &Parts) -> Vec<&str> {
    let path = head.uri.path();
    let mut steps: Vec<_> =
        path.split('/').skip(if path.starts_with("/apis") { 4 } else { 3 }).collect();
    match steps[..] {
        ["namespaces", _, _, ..] => drop(steps.remove(0)),
        _ => steps.insert(0, ""),
    }
    steps
}

pub(super) fn brief(head: &Parts) -> String {
    format!("{} {}", head.method, steps(head).join("/").trim_start_matches('/'))
}

/// Replicas go by their group's name, and objects by what stays the same from run to run.
pub(super) fn of_write(group: &str, head: &Parts, world: &World) -> Words {
    let steps = steps(head);
    let [namespace, resource, name, subresource] =
        [0, 1, 2, 3].map(|it| steps.get(it).copied().unwrap_or_default());
    let mut query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let writer = query
        .find(|(key, _)| key == "fieldManager")
        .map(|(_, it)| format!(" as {it}"))
        .unwrap_or_default();
    let path = |steps: &[&str]| {
        steps.iter().copied().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("/")
    };
    let pod = world.get("pods", namespace, name).filter(|_| resource == "pods");
    let name = match pod
        .and_then(|it| it["metadata"]["generateName"].as_str().zip(it["spec"]["nodeName"].as_str()))
    {
        Some((prefix, node)) => format!("{}*@{node}", without_digests(prefix)),
        None => without_digests(name),
    };
    Words {
        event: format!(
            "{group}: {} {}{writer}",
            head.method,
            path(&[namespace, resource, &name, subresource])
        ),
        kind: format!("{} {}{writer}", head.method, path(&[resource, subresource])),
    }
}

fn without_digests(name: &str) -> String {
    let is_digest = |part: &str| part.len() >= 8 && part.bytes().all(|it| it.is_ascii_hexdigit());
    name.split('-')
        .map(|part| if is_digest(part) { "*" } else { part })
        .collect::<Vec<_>>()
        .join("-")
}
