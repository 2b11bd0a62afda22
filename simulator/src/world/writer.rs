//! Writes by the environment. They pass through everything that a client's would, but for HTTP.

use std::sync::Arc;

use serde_json::{Value, json};

use super::World;
use crate::{
    Object,
    api::{
        ApiServer, Caller, Target,
        error::Result,
        http::parse_documents,
        kinds::CRDS,
        verbs::{DeleteOptions, Patch},
    },
    json::{Json, dotted},
};

/// Writes to the API server under one field manager. Get one from [`World::write_as`].
///
/// Every method fails with the server's refusal, as a client's request would.
pub struct Writer<'a> {
    world: &'a mut World,
    caller: Caller,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(world: &'a mut World, caller: Caller) -> Self {
        Self { world, caller }
    }

    /// Marks these writes as those of a program that a process ran, such as Helm. They have only
    /// its rights.
    #[must_use]
    pub fn for_process(mut self, process: &str) -> Self {
        self.caller.actor = crate::Actor::Process(process.into());
        self.caller.user = self.world.users.get(process).cloned().unwrap_or(self.caller.user);
        self
    }

    /// Creates an object. Without a namespace it goes to `default`.
    pub fn create(&mut self, object: Value) -> Result<Arc<Object>> {
        if self.world.setting_up && object["kind"] == "Pod" {
            self.provide_for(&object)?;
        }
        self.on("create", &header(&object), "", |server, target, caller| {
            server.create(Target { name: "", ..target }, object, caller)
        })
    }

    /// Replaces an object.
    pub fn replace(&mut self, object: Value) -> Result<Arc<Object>> {
        self.put(object, "")
    }

    /// Applies an object server-side, with force.
    pub fn apply(&mut self, config: Value) -> Result<Arc<Object>> {
        self.send(&header(&config), "", Patch::Apply { config, force: true })
    }

    /// Applies every document of a YAML stream, with its status. What others depend on goes first.
    pub fn load(&mut self, yaml: &str) -> Result<()> {
        self.load_documents(parse_documents(yaml)?)
    }

    pub(crate) fn load_documents(&mut self, documents: Vec<Value>) -> Result<()> {
        let mut documents = crate::yaml::objects(documents);
        documents.sort_by_key(|it| match it["kind"].text() {
            "Namespace" | "CustomResourceDefinition" => 0,
            "ServiceAccount" | "PriorityClass" | "RuntimeClass" => 1,
            // No webhook runs yet that could be asked about the rest.
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 3,
            _ => 2,
        });
        documents.into_iter().try_for_each(|document| self.restore(document))
    }

    /// Edits an object with a JSON merge patch.
    pub fn merge(&mut self, object: &Object, patch: Value) -> Result<Arc<Object>> {
        self.send(object.header(), "", Patch::Merge(patch))
    }

    /// Edits an object's status with a JSON merge patch of the status alone.
    pub fn merge_status(&mut self, object: &Object, status: Value) -> Result<Arc<Object>> {
        self.send(object.header(), "status", Patch::Merge(json!({"status": status})))
    }

    /// Deletes an object, gracefully if it is a pod.
    pub fn delete(&mut self, object: &Object) -> Result<()> {
        self.delete_with(object, "Background", None)
    }

    pub(crate) fn delete_with(
        &mut self,
        object: &Object,
        policy: &str,
        grace: Option<i64>,
    ) -> Result<()> {
        let options = DeleteOptions {
            grace_period_seconds: grace,
            propagation_policy: Some(policy.into()),
            preconditions: json!({"uid": object.uid()}),
            ..DeleteOptions::default()
        };
        self.on("delete", object.header(), "", |server, target, caller| {
            server.delete(target, &options, caller).map(drop)
        })
    }

    /// Replaces the status, if that changes it.
    pub(crate) fn set_status(&mut self, object: &Object, status: Value) -> Result<()> {
        if object["status"] == status {
            return Ok(());
        }
        self.on("update", object.header(), "status", |server, target, caller| {
            server.replace_status(target, object.uid(), status, caller)
        })
    }

    pub(crate) fn bind(&mut self, pod: &Object, node: &str) -> Result<()> {
        let binding = json!({"target": {"name": node}});
        self.on("create", pod.header(), "binding", |server, target, caller| {
            server.bind(target, &binding, caller)
        })
    }

    pub(crate) fn put(&mut self, object: Value, subresource: &str) -> Result<Arc<Object>> {
        self.on("update", &header(&object), subresource, |server, target, caller| {
            Ok(server.update(target, object, caller)?.object)
        })
    }

    /// Applies a manifest that may have been exported from another cluster.
    fn restore(&mut self, mut document: Value) -> Result<()> {
        for field in ["managedFields", "resourceVersion", "uid", "creationTimestamp", "generation"]
        {
            document.field("metadata").unset(field);
        }
        let status = document["status"].clone();
        self.world.check_spelling(&document)?;
        if self.world.setting_up {
            self.provide_for(&document)?;
        }
        let object = self.apply(document)?;
        let resource =
            self.world.server.registry.by_kind(object["apiVersion"].text(), object["kind"].text());
        if status.is_object() && resource.is_some_and(|it| it.has("status") && &*it.id != CRDS) {
            self.merge_status(&object, status)?;
        }
        Ok(())
    }

    /// A set-up describes a cluster in which its pods run, so what they name is taken to exist.
    fn provide_for(&mut self, manifest: &Value) -> Result<()> {
        let resource = self
            .world
            .server
            .registry
            .by_kind(manifest["apiVersion"].text(), manifest["kind"].text());
        let Some(template) = resource.and_then(|it| it.strategy.template) else { return Ok(()) };
        let (spec, namespace) = (
            &dotted(manifest, template)["spec"],
            manifest["metadata"]["namespace"].as_str().unwrap_or("default"),
        );
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": namespace}});
        let priority = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": spec["priority"].int(), "preemptionPolicy": spec["preemptionPolicy"]});
        let runtime = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc", "overhead": {"podFixed": spec["overhead"]}});
        for (field, resource, mut object) in [
            ("serviceAccountName", "serviceaccounts", account),
            ("priorityClassName", "priorityclasses.scheduling.k8s.io", priority),
            ("runtimeClassName", "runtimeclasses.node.k8s.io", runtime),
        ] {
            let name = spec[field].text();
            if !name.is_empty()
                && self.world.get(resource, object["metadata"]["namespace"].text(), name).is_none()
            {
                object.field("metadata").set("name", name);
                self.create(object)?;
            }
        }
        Ok(())
    }

    pub(crate) fn send(
        &mut self,
        about: &Value,
        subresource: &str,
        patch: Patch,
    ) -> Result<Arc<Object>> {
        self.on("patch", about, subresource, |server, target, caller| {
            Ok(server.patch(target, patch, caller)?.object)
        })
    }

    fn on<T>(
        &mut self,
        verb: &str,
        about: &Value,
        subresource: &str,
        write: impl FnOnce(&mut ApiServer, Target, &Caller) -> Result<T>,
    ) -> Result<T> {
        let (api_version, kind) = (about["apiVersion"].text(), about["kind"].text());
        let resource = self.world.server.registry.by_kind(api_version, kind).cloned();
        let resource = &resource.ok_or_else(|| self.world.unknown_kind(about))?;
        let metadata = &about["metadata"];
        let namespace = if resource.namespaced {
            metadata["namespace"].as_str().unwrap_or("default")
        } else {
            ""
        };
        let target = Target { resource, namespace, name: metadata["name"].text(), subresource };
        let (server, caller) = (&mut self.world.server, &self.caller);
        let name = || {
            format!(
                "{} {verb} {} {namespace}/{}{}/{subresource}",
                caller.manager,
                resource.id,
                target.name,
                metadata["generateName"].text()
            )
        };
        let unnamed = Target { name: if verb == "create" { "" } else { target.name }, ..target };
        let outcome = (server.authorize_at(caller, verb, unnamed))
            .and_then(|()| server.attempt(name, |it| write(it, target, caller)));
        self.world.announce();
        outcome
    }
}

/// As much of an object as says which it is.
fn header(object: &Value) -> Value {
    let (name, namespace) = (&object["metadata"]["name"], &object["metadata"]["namespace"]);
    json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": {"name": name, "generateName": object["metadata"]["generateName"], "namespace": namespace},
    })
}
