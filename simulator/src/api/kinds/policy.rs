//! PodDisruptionBudgets.

use super::group::{Group, WITH_SPEC};
use crate::api::{
    formats::PATH_SEGMENT,
    resource::Strategy,
    validation::{Place, Rule::*},
};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.policy.v1",
    kinds: &[(
        "poddisruptionbudgets",
        Strategy {
            name: PATH_SEGMENT,
            updates_need_version: true,
            strict_finalizers: false,
            ..WITH_SPEC
        },
    )],
    types: &[
        ("PodDisruptionBudgetSpec", &[Also(budget)]),
        (
            "PodDisruptionBudgetStatus",
            &[
                AtLeast("disruptionsAllowed currentHealthy desiredHealthy expectedPods", 0),
                Unique("conditions", &["type"]),
                Enter("conditions"),
            ],
        ),
    ],
};

fn budget(spec: &Place) {
    let bounds = [spec.at("minAvailable"), spec.at("maxUnavailable")];
    bounds.iter().for_each(|it| it.is_share(100));
    spec.must(
        !bounds.iter().all(Place::is_set),
        "minAvailable and maxUnavailable cannot be both set",
    );
}
