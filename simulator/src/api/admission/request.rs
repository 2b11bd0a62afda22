//! A write, as admission sees it.

use serde_json::{Value, json};

use crate::{
    api::{
        ApiServer, Caller, Target,
        error::{ApiError, Result},
        object::Object,
        resource::Resource,
        scale,
        selector::Selector,
    },
    json::Json,
};

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) server: &'a ApiServer,
    pub(crate) target: Target<'a>,
    pub(crate) old: Option<&'a Value>,
    pub(crate) caller: &'a Caller,
}

/// Whether an object passes a plug-in, and if not why.
pub(super) type Verdict = Result<(), String>;

impl<'a> Request<'a> {
    pub(super) fn list(
        &self,
        resource: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.server.store.list(resource, namespace).map(|it| &**it)
    }

    pub(super) fn get(&self, resource: &str, namespace: &str, name: &str) -> Option<&'a Object> {
        self.server.store.get(resource, namespace, name).map(|it| &**it)
    }

    pub(super) fn namespace(&self) -> Option<&'a Object> {
        self.get("namespaces", "", self.target.namespace)
    }

    pub(super) fn name(&self, object: Option<&'a Value>) -> &'a str {
        let metadata = object.map_or(&Value::Null, |it| &it["metadata"]);
        metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or(self.target.name)
    }

    pub(super) fn forbid(&self, object: &Value, why: &str) -> ApiError {
        ApiError::forbidden(self.target.resource, Request::name(self, Some(object)), why)
    }

    fn operation(&self, object: Option<&Value>) -> &'static str {
        match (object, self.old) {
            (None, _) => "DELETE",
            (Some(_), None) => "CREATE",
            (Some(_), Some(_)) => "UPDATE",
        }
    }

    /// The version of the resource in which any of these rules asks to see the write.
    pub(super) fn matches(
        &self,
        rules: &Value,
        match_policy: &Value,
        object: Option<&Value>,
    ) -> Option<&'a Resource> {
        let (Target { resource, subresource, .. }, name) =
            (self.target, Request::name(self, object));
        let fits = |rule: &Value, version: &Resource| {
            let has = |list: &str, value: &str| rule[list].lists("*") || rule[list].lists(value);
            let names_it = |it: &Value| {
                let (plural, part) = it.text().split_once('/').unwrap_or((it.text(), ""));
                (plural == "*" || plural == version.plural) && (part == "*" || part == subresource)
            };
            has("operations", self.operation(object))
                && has("apiGroups", &version.group)
                && has("apiVersions", &version.version)
                && rule["resources"].items().iter().any(names_it)
                && rule["scope"] != if version.namespaced { "Cluster" } else { "Namespaced" }
                && (rule["resourceNames"].is_null() || rule["resourceNames"].lists(name))
        };
        let others =
            self.server.registry.versions(&resource.id).iter().filter(|_| match_policy != "Exact");
        let mut versions = [resource].into_iter().chain(others);
        versions.find(|it| rules.items().iter().any(|rule| fits(rule, it))).map(|it| &**it)
    }

    /// Whether the write passes the `namespaceSelector` and the `objectSelector` of `filter`.
    pub(super) fn is_selected(&self, filter: &Value, object: Option<&Value>) -> bool {
        let selects = |selector: &str, it: &Value| {
            Selector::from_json(&filter[selector]).matches(&it["metadata"]["labels"])
        };
        let namespace = match &*self.target.resource.id {
            "namespaces" => object.or(self.old),
            _ => self.namespace().map(Object::json),
        };
        namespace.is_none_or(|it| selects("namespaceSelector", it))
            && object.into_iter().chain(self.old).any(|it| selects("objectSelector", it))
    }

    /// An `AdmissionRequest`, with both objects in this version.
    pub(super) fn describe(&self, object: Option<&Value>, version: &Resource) -> Result<Value> {
        let Target { resource, namespace, subresource, .. } = self.target;
        let shown = |it: &Value| match subresource {
            "scale" => Ok(scale::view(resource, it)),
            "binding" | "eviction" => Ok(it.clone()),
            _ => self.server.convert(it.clone(), version),
        };
        let (new, old) = (object.map(shown).transpose()?, self.old.map(shown).transpose()?);
        let kind = |it: &Value| {
            let (group, version) =
                it["apiVersion"].text().split_once('/').unwrap_or(("", it["apiVersion"].text()));
            json!({"group": group, "version": version, "kind": it["kind"]})
        };
        let path = |it: &Resource| json!({"group": it.group, "version": it.version, "resource": it.plural});
        let (operation, either) = (self.operation(object), new.as_ref().or(old.as_ref()));
        let requested = if subresource == "scale" { either } else { object.or(self.old) };
        let options = format!("{}{}Options", &operation[..1], operation[1..].to_lowercase());
        let mut request = json!({
            "kind": either.map(kind), "resource": path(version),
            "requestKind": requested.map(kind), "requestResource": path(resource),
            "operation": operation, "userInfo": self.caller.user.to_json(), "dryRun": self.caller.dry_run,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": options},
        });
        let name =
            either.and_then(|it| it["metadata"]["name"].as_str()).unwrap_or(self.target.name);
        let namespace = if &*resource.id == "namespaces" { name } else { namespace };
        for (field, text) in [
            ("name", name),
            ("namespace", namespace),
            ("subResource", subresource),
            ("requestSubResource", subresource),
        ] {
            request.set(field, Some(text).filter(|it| !it.is_empty()));
        }
        request
            .field("options")
            .set("fieldManager", self.caller.names_manager.then_some(self.caller.manager.as_str()));
        request
            .make_map()
            .extend([("object".into(), json!(new)), ("oldObject".into(), json!(old))]);
        Ok(request)
    }
}
