//! The shape of each API group's file, and the strategies that its kinds start from.

use crate::api::{
    formats::SUBDOMAIN,
    resource::{Generation, Strategy},
    validation::Table,
};

pub(super) struct Group {
    /// The Go package, by which OpenAPI names its types.
    pub(super) package: &'static str,
    /// By the plural of each resource that is not [`PLAIN`].
    pub(super) kinds: &'static [(&'static str, Strategy)],
    pub(super) types: Table,
}

pub(super) const PLAIN: Strategy = Strategy {
    name: SUBDOMAIN,
    generation: Generation::Never,
    created_by_update: false,
    created_with_status: false,
    updates_need_version: false,
    returns_deleted: false,
    orphans_by_default: false,
    strict_finalizers: true,
    selectable: &[],
    template: None,
    gated: &[],
    renamed: |_| &[],
    defaults: |_| {},
    default_status: |_| {},
    prepare: |_, _| {},
    prepare_status: |_, _| {},
    begin_deletion: |_| {},
    check_update: |_, _| {},
    convert: |_, _| {},
};

pub(super) const WITH_SPEC: Strategy = Strategy { generation: Generation::Of(&["spec"]), ..PLAIN };

pub(super) const WORKLOAD: Strategy = Strategy { template: Some("spec.template"), ..WITH_SPEC };
