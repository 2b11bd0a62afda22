//! The descriptions that `kubectl explain` shows, from the types of k8s-openapi.

use std::sync::LazyLock;

use k8s_openapi::api::{
    admissionregistration::v1 as admission, apps::v1 as apps, autoscaling::v2 as autoscaling,
    batch::v1 as batch, coordination::v1 as coordination, core::v1 as core,
    discovery::v1 as discovery, networking::v1 as networking, policy::v1 as policy,
    rbac::v1 as rbac, storage::v1 as storage,
};
use schemars::SchemaGenerator;
use serde_json::Value;

use crate::json::Json;

/// The definitions of these kinds, and of every type that they refer to.
macro_rules! definitions {
    ($($kind:ty),* $(,)?) => {{
        let mut generator = SchemaGenerator::default();
        $(generator.subschema_for::<$kind>();)*
        Value::Object(generator.take_definitions(false))
    }};
}

static DEFINITIONS: LazyLock<Value> = LazyLock::new(|| {
    definitions![
        admission::MutatingWebhookConfiguration,
        admission::ValidatingWebhookConfiguration,
        apps::DaemonSet,
        apps::Deployment,
        apps::ReplicaSet,
        apps::StatefulSet,
        autoscaling::HorizontalPodAutoscaler,
        batch::CronJob,
        batch::Job,
        coordination::Lease,
        core::ConfigMap,
        core::Event,
        core::LimitRange,
        core::Namespace,
        core::Node,
        core::PersistentVolume,
        core::Pod,
        core::ResourceQuota,
        core::Secret,
        core::Service,
        core::ServiceAccount,
        discovery::EndpointSlice,
        networking::Ingress,
        networking::NetworkPolicy,
        policy::PodDisruptionBudget,
        rbac::ClusterRole,
        rbac::ClusterRoleBinding,
        rbac::Role,
        rbac::RoleBinding,
        storage::StorageClass,
    ]
});

pub(super) fn described(name: &str, mut schema: Value) -> Value {
    let source = &DEFINITIONS[name];
    schema.set("description", source["description"].clone());
    for (field, property) in schema.get_mut("properties").into_iter().flat_map(Json::make_map) {
        property.set("description", source["properties"][field]["description"].clone());
    }
    schema
}
