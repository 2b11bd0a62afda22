//! RuntimeClasses.

use super::{
    core::resources,
    group::{Group, PLAIN},
};
use crate::api::{formats::LABEL, resource::Strategy, validation::Rule::*};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.node.v1",
    kinds: &[(
        "runtimeclasses",
        Strategy {
            created_by_update: true,
            updates_need_version: true,
            strict_finalizers: false,
            renamed: |_| &[("podFixed", "limits"), ("tolerations", "tolerations.tolerations")],
            ..PLAIN
        },
    )],
    types: &[
        ("RuntimeClass", &[Is("handler", LABEL), Fixed("handler")]),
        ("Overhead", &[Also(|it| resources::overhead(&it.at("podFixed")))]),
        (
            "Scheduling",
            &[
                Labels("nodeSelector"),
                Unique("tolerations", &["key", "operator", "value", "effect"]),
            ],
        ),
    ],
};
