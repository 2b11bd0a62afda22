//! Leases.

use super::group::{Group, PLAIN};
use crate::api::{resource::Strategy, validation::Rule::*};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.coordination.v1",
    kinds: &[(
        "leases",
        Strategy {
            created_by_update: true,
            updates_need_version: true,
            strict_finalizers: false,
            gated: &["spec.strategy", "spec.preferredHolder"],
            ..PLAIN
        },
    )],
    types: &[("LeaseSpec", &[AtLeast("leaseDurationSeconds", 1), AtLeast("leaseTransitions", 0)])],
};
