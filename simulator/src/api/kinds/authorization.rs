//! Access reviews.

use super::group::Group;
use crate::{
    api::validation::{Place, Rule::*},
    json::Json,
};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.authorization.v1",
    kinds: &[],
    types: &[
        ("SubjectAccessReview SelfSubjectAccessReview LocalSubjectAccessReview", &[Also(review)]),
        (
            "SubjectAccessReviewSpec SelfSubjectAccessReviewSpec",
            &[ExactlyOne("resourceAttributes nonResourceAttributes")],
        ),
        (
            "SubjectAccessReviewSpec",
            &[Also(|it| {
                if it["groups"].is_null() {
                    it.at("user").need()
                }
            })],
        ),
        (
            "FieldSelectorAttributes LabelSelectorAttributes",
            &[ExactlyOne("rawSelector requirements")],
        ),
    ],
};

fn review(it: &Place) {
    let (metadata, spec) = (it.at("metadata"), it.at("spec"));
    metadata.must(metadata.entries().all(|(field, _)| field == "namespace"), "must be empty");
    if it["kind"] == "LocalSubjectAccessReview" {
        let namespace = spec.at("resourceAttributes.namespace");
        namespace.must(*namespace == metadata["namespace"], "must match metadata.namespace");
    }
}
