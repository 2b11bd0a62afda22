//! The parts of one manager's `fieldsV1` that bear on injection. The rest is not decoded.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::{Value, value::RawValue};

type Names = BTreeMap<String, IgnoredAny>;
/// The items of a list, by their key.
type Items<'a> = BTreeMap<String, &'a RawValue>;

shapes! {
    /// A workload, a CronJob's template of one, or a pod template.
    pub(super) struct Fields<'a> {
        #[serde(rename = "f:metadata")] metadata: Metadata,
        #[serde(rename = "f:spec", borrow)] spec: Spec<'a>,
    }
    struct Metadata { #[serde(rename = "f:annotations")] annotations: Names }
    struct Spec<'a> {
        #[serde(rename = "f:jobTemplate", alias = "f:template", borrow)]
        inner: Option<Box<Fields<'a>>>,
        #[serde(rename = "f:initContainers", borrow)] init: BTreeMap<String, Container<'a>>,
        #[serde(rename = "f:containers", borrow)] main: BTreeMap<String, Container<'a>>,
        #[serde(rename = "f:volumes", borrow)] volumes: Items<'a>,
    }
    struct Container<'a> {
        #[serde(rename = "f:env", borrow)] env: Items<'a>,
        #[serde(rename = "f:volumeMounts", borrow)] mounts: Items<'a>,
    }
}

/// Where an entry is in a pod template.
pub(super) struct Location<'a> {
    /// `containers` or `initContainers`, and a name; `None` for a volume.
    pub(super) container: Option<(&'a str, &'a str)>,
    pub(super) list: &'a str,
    pub(super) key: &'a str,
    pub(super) name: &'a str,
}

/// What a manager has of an entry.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    /// Only the entry itself, and its name.
    Name,
    Content,
}

fn keyed(key: &str, name: &str) -> String {
    ["k:{\"", key, "\":", &Value::from(name).to_string(), "}"].concat()
}

impl Fields<'_> {
    /// The pod template, which is so many templates further in.
    pub(super) fn template(&self, depth: usize) -> Option<&Self> {
        (0..depth).try_fold(self, |outer, _| outer.spec.inner.as_deref())
    }

    pub(super) fn annotations(&self) -> impl Iterator<Item = &str> {
        self.metadata.annotations.keys().filter_map(|it| it.strip_prefix("f:"))
    }

    /// For a pod template.
    pub(super) fn has_spec(&self) -> bool {
        !(self.spec.init.is_empty() && self.spec.main.is_empty() && self.spec.volumes.is_empty())
    }

    /// For a pod template.
    pub(super) fn hold(&self, at: &Location) -> Option<Hold> {
        let items = match at.container {
            None => &self.spec.volumes,
            Some((list, name)) => {
                let all = if list == "containers" { &self.spec.main } else { &self.spec.init };
                let container = all.get(&keyed("name", name))?;
                if at.list == "env" { &container.env } else { &container.mounts }
            }
        };
        let fields: Names = serde_json::from_str(items.get(&keyed(at.key, at.name))?.get()).ok()?;
        let is_content = |field: &String| field != "." && field.strip_prefix("f:") != Some(at.key);
        Some(if fields.keys().any(is_content) { Hold::Content } else { Hold::Name })
    }
}
