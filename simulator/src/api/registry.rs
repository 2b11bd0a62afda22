//! Which resources the server serves: the built-in ones, and those of established CRDs.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde_json::Value;

use super::{
    cel::rules::Rules,
    kinds,
    resource::{Custom, Resource},
    schema::{BUILTIN, Schema},
};
use crate::json::Json;

impl Resource {
    fn builtin(entry: &Value) -> Self {
        let (group, version) = (entry["group"].text(), entry["version"].text());
        let plural = entry["name"].text();
        // Both groups of Events are views of the same objects.
        let id = if plural == "events" { plural.into() } else { qualified(plural, ".", group) };
        let mut names = entry.clone();
        names.set("singular", entry["singularName"].clone());
        Self {
            strategy: kinds::strategy(plural),
            id,
            group: group.into(),
            version: version.into(),
            api_version: qualified(group, "/", version),
            plural: plural.into(),
            kind: entry["kind"].text().into(),
            namespaced: entry["namespaced"] == true,
            subresources: entry["subresources"].items().iter().map(|it| it.text().into()).collect(),
            names,
            schema: BUILTIN.schema(entry["schema"].text()),
            custom: None,
        }
    }

    fn custom(spec: &Value, definition: &Value, edition: u64) -> Self {
        let (group, names) = (spec["group"].text(), &spec["names"]);
        let api_version = |version: &Value| qualified(group, "/", version["name"].text());
        let storage = spec["versions"].items().iter().find(|it| it["storage"] == true);
        let (schema, rules) = compiled(&definition["schema"]["openAPIV3Schema"]);
        Self {
            id: qualified(names["plural"].text(), ".", group),
            group: group.into(),
            version: definition["name"].text().into(),
            api_version: api_version(definition),
            plural: names["plural"].text().into(),
            kind: names["kind"].text().into(),
            namespaced: spec["scope"] == "Namespaced",
            subresources: definition["subresources"].entries().map(|(it, _)| it.clone()).collect(),
            names: names.clone(),
            schema,
            strategy: &kinds::CUSTOM,
            custom: Some(Custom {
                edition,
                served: definition["served"] == true,
                storage_version: api_version(storage.unwrap_or(definition)),
                converter: spec["conversion"].get("webhook").cloned(),
                definition: definition.clone(),
                rules,
            }),
        }
    }
}

fn qualified(first: &str, separator: &str, second: &str) -> Arc<str> {
    let separator = if first.is_empty() || second.is_empty() { "" } else { separator };
    [first, separator, second].concat().into()
}

type Compiled = (Schema, Option<Arc<Rules>>);

/// Every seed installs the same CRDs, and compiling their patterns is slow.
fn compiled(source: &Value) -> Compiled {
    const CAPACITY: usize = 256;
    static CACHE: Mutex<Vec<(Value, Compiled)>> = Mutex::new(Vec::new());
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, compiled)) = cache().iter().find(|(known, _)| known == source) {
        return compiled.clone();
    }
    let compiled = (Schema::of_custom_resource(source), Rules::of(source).map(Arc::new));
    let mut cache = cache();
    cache.insert(0, (source.clone(), compiled.clone()));
    cache.truncate(CAPACITY);
    compiled
}

/// Kept sorted.
type Versions = IndexMap<Arc<str>, Vec<Arc<Resource>>, FxBuildHasher>;

static BUILT_IN: LazyLock<Versions> = LazyLock::new(|| {
    let mut all = Versions::default();
    for resource in BUILTIN.table["resources"].items().iter().map(Resource::builtin) {
        all.entry(resource.id.clone()).or_default().push(resource.into());
    }
    all.sort_keys();
    all
});

#[derive(Clone, Default)]
pub(crate) struct Registry {
    custom: Versions,
    editions: u64,
}

impl Registry {
    pub(crate) fn versions(&self, id: &str) -> &[Arc<Resource>] {
        BUILT_IN.get(id).or_else(|| self.custom.get(id)).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn in_version(&self, id: &str, api_version: &str) -> Option<&Arc<Resource>> {
        self.versions(id).iter().find(|it| &*it.api_version == api_version)
    }

    /// The version in which objects are stored.
    pub(crate) fn stored(&self, id: &str) -> Option<&Arc<Resource>> {
        self.in_version(id, self.versions(id).first()?.storage_version())
    }

    pub(crate) fn served(&self) -> impl Iterator<Item = &Arc<Resource>> {
        BUILT_IN.values().chain(self.custom.values()).flatten().filter(|it| it.is_served())
    }

    pub(crate) fn by_path(
        &self,
        group: &str,
        version: &str,
        plural: &str,
    ) -> Option<&Arc<Resource>> {
        let id =
            if group == "events.k8s.io" { plural.into() } else { qualified(plural, ".", group) };
        (self.versions(&id).iter())
            .find(|it| it.group == group && it.version == version && it.is_served())
    }

    pub(crate) fn by_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Resource>> {
        self.served().find(|it| it.kind == kind && &*it.api_version == api_version)
    }

    /// The resource that an owner reference names, in whichever version it was written.
    pub(crate) fn of_owner(&self, owner: &Value) -> Option<&Arc<Resource>> {
        let group = owner["apiVersion"].text().rsplit_once('/').map_or("", |(group, _)| group);
        self.served().find(|it| owner["kind"] == *it.kind && it.group == group)
    }

    pub(crate) fn define(&mut self, name: &str, spec: &Value) {
        self.editions += 1;
        let versions = spec["versions"].items().iter();
        let resources = versions.map(|it| Arc::new(Resource::custom(spec, it, self.editions)));
        self.custom.insert_sorted(name.into(), resources.collect());
    }

    pub(crate) fn has_converters(&self) -> bool {
        self.custom.values().flatten().flat_map(|it| &it.custom).any(|it| it.converter.is_some())
    }

    pub(crate) fn forget(&mut self, name: &str) {
        self.custom.shift_remove(name);
    }
}

pub(crate) fn is_built_in(id: &str) -> bool {
    BUILT_IN.contains_key(id)
}
