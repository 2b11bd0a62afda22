//! The parts of JSON that every kind has.

use std::collections::BTreeMap;

pub(super) type Texts = BTreeMap<String, String>;

shapes! {
    pub(super) struct Metadata {
        pub(super) name: String,
        pub(super) namespace: String,
        pub(super) generation: i64,
        pub(super) labels: Texts,
        pub(super) annotations: Texts,
        pub(super) deletion_timestamp: Option<String>,
    }
    pub(super) struct Condition { r#type: String, status: String }
}

pub(super) fn is_ready(conditions: &[Condition]) -> bool {
    conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True")
}
