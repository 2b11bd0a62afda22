//! The strategy of each resource.

use super::{CRDS, Generation, Strategy, config, crd, jobs, names::Rule, pod, service, workloads};

const PLAIN: Strategy = Strategy {
    name: Rule::Subdomain,
    generation: Generation::Never,
    created_by_update: false,
    created_with_status: false,
    updates_need_version: false,
    returns_deleted: false,
    orphans_by_default: false,
    selectable: &[],
    defaults: |_| {},
    prepare: |_, _, _| {},
    begin_deletion: |_| {},
    validate: |_, _, _| {},
};

const WITH_SPEC: Strategy = Strategy { generation: Generation::Spec, ..PLAIN };

pub(crate) static CUSTOM: Strategy =
    Strategy { generation: Generation::Content, updates_need_version: true, ..PLAIN };

pub(crate) fn strategy(resource: &str) -> &'static Strategy {
    match resource {
        "configmaps" => &Strategy { validate: config::validate_data, ..PLAIN },
        "secrets" => &Strategy {
            selectable: &["type"],
            defaults: config::fold_string_data,
            validate: config::validate_secret,
            ..PLAIN
        },
        "namespaces" => &Strategy {
            name: Rule::Label,
            returns_deleted: true,
            selectable: &["status.phase"],
            defaults: config::label_namespace,
            prepare: config::prepare_namespace,
            begin_deletion: config::terminate_namespace,
            ..PLAIN
        },
        "nodes" => &Strategy {
            created_with_status: true,
            selectable: &["spec.unschedulable"],
            prepare: config::prepare_node,
            validate: config::validate_node,
            ..PLAIN
        },
        "events" => &Strategy {
            name: Rule::PathSegment,
            created_by_update: true,
            selectable: &[
                "involvedObject.apiVersion",
                "involvedObject.kind",
                "involvedObject.name",
                "involvedObject.namespace",
                "involvedObject.uid",
                "regarding.kind",
                "regarding.name",
                "regarding.namespace",
                "regarding.uid",
                "reason",
                "reportingComponent",
                "type",
            ],
            validate: config::validate_event,
            ..PLAIN
        },
        "pods" => &Strategy {
            returns_deleted: true,
            selectable: &[
                "spec.hostNetwork",
                "spec.nodeName",
                "spec.restartPolicy",
                "spec.schedulerName",
                "spec.serviceAccountName",
                "status.nominatedNodeName",
                "status.phase",
                "status.podIP",
            ],
            defaults: pod::defaults,
            prepare: pod::prepare,
            validate: pod::validate,
            ..WITH_SPEC
        },
        "services" => &Strategy {
            name: Rule::LetterLabel,
            created_by_update: true,
            returns_deleted: true,
            selectable: &["spec.clusterIP", "spec.type"],
            defaults: service::defaults,
            prepare: service::allocate,
            validate: service::validate,
            ..PLAIN
        },
        "persistentvolumeclaims" => &Strategy {
            returns_deleted: true,
            prepare: config::protect_claim,
            validate: config::validate_claim,
            ..PLAIN
        },
        "endpoints" => &Strategy { created_by_update: true, ..PLAIN },
        "serviceaccounts" | "persistentvolumes" | "storageclasses.storage.k8s.io" => {
            &Strategy { returns_deleted: true, ..PLAIN }
        }
        "deployments.apps" => &Strategy {
            generation: Generation::SpecOrAnnotations,
            defaults: workloads::default_deployment,
            validate: workloads::validate_deployment,
            ..PLAIN
        },
        "replicasets.apps" => &Strategy {
            selectable: &["status.replicas"],
            defaults: workloads::default_template,
            validate: workloads::validate_common,
            ..WITH_SPEC
        },
        "daemonsets.apps" => &Strategy {
            defaults: workloads::default_daemon_set,
            prepare: workloads::count_template_generation,
            validate: workloads::validate_daemon_set,
            ..WITH_SPEC
        },
        "statefulsets.apps" => &Strategy {
            name: Rule::Label,
            defaults: workloads::default_stateful_set,
            validate: workloads::validate_stateful_set,
            ..WITH_SPEC
        },
        "jobs.batch" => &Strategy {
            orphans_by_default: true,
            defaults: jobs::default_job,
            prepare: jobs::generate_selector,
            validate: jobs::validate_job,
            ..WITH_SPEC
        },
        "cronjobs.batch" => &Strategy {
            defaults: jobs::default_cron_job,
            validate: jobs::validate_cron_job,
            ..WITH_SPEC
        },
        "leases.coordination.k8s.io" => &Strategy {
            created_by_update: true,
            updates_need_version: true,
            validate: config::validate_lease,
            ..PLAIN
        },
        super::BUDGETS => &Strategy {
            name: Rule::PathSegment,
            updates_need_version: true,
            validate: workloads::validate_budget,
            ..WITH_SPEC
        },
        "roles.rbac.authorization.k8s.io" | "clusterroles.rbac.authorization.k8s.io" => {
            &Strategy { name: Rule::PathSegment, created_by_update: true, ..PLAIN }
        }
        "rolebindings.rbac.authorization.k8s.io"
        | "clusterrolebindings.rbac.authorization.k8s.io" => &Strategy {
            name: Rule::PathSegment,
            created_by_update: true,
            defaults: config::default_subjects,
            validate: config::validate_binding,
            ..PLAIN
        },
        "ingresses.networking.k8s.io"
        | "ingressclasses.networking.k8s.io"
        | "networkpolicies.networking.k8s.io"
        | "horizontalpodautoscalers.autoscaling" => &WITH_SPEC,
        CRDS => &Strategy {
            updates_need_version: true,
            defaults: crd::defaults,
            prepare: crd::record_storage_version,
            begin_deletion: crd::hold_until_empty,
            validate: crd::validate,
            ..WITH_SPEC
        },
        _ => &PLAIN,
    }
}
