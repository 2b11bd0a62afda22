//! CustomResourceDefinitions.

mod expressions;
mod structure;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    admissionregistration::{CLIENT, review_versions},
    group::{Group, WITH_SPEC},
};
use crate::{
    api::{
        formats::{DOMAIN, Format, LETTER_LABEL},
        resource::{Preparation, Strategy},
        validation::{Place, Rule::*},
    },
    json::Json,
};

pub(crate) const CRD_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
const APPROVAL: &str = "api-approved.kubernetes.io";
const KIND: Format = Format(
    |it| LETTER_LABEL.allows(&it.to_lowercase()),
    "may have mixed case, but should otherwise be a DNS-1035 label",
);
const JSON_PATH: Format =
    Format(|it| it.starts_with('.'), "must be a simple json path starting with .");
const PRINTABLE: Format = Format(
    |it| !it.is_empty() && !it.contains(char::is_control),
    "must be printable, and not empty",
);

pub(super) const GROUP: Group = Group {
    package: "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1",
    kinds: &[(
        "customresourcedefinitions",
        Strategy {
            updates_need_version: true,
            strict_finalizers: false,
            renamed,
            defaults,
            prepare: record_storage_version,
            begin_deletion: |it| it.within("metadata.finalizers").push(CRD_FINALIZER),
            ..WITH_SPEC
        },
    )],
    types: &[
        ("CustomResourceDefinition", &[Also(definition)]),
        (
            "CustomResourceDefinitionSpec",
            &[
                Is("group", DOMAIN),
                Among("scope", &["Cluster", "Namespaced"]),
                Unique("versions", &["name"]),
                Fixed("group scope names.plural names.kind"),
            ],
        ),
        (
            "CustomResourceDefinitionNames",
            &[
                Is("plural singular shortNames categories", LETTER_LABEL),
                Is("kind listKind", KIND),
                Also(|it| {
                    it.at("listKind")
                        .must(it["kind"] != it["listKind"], "kind and listKind may not be the same")
                }),
            ],
        ),
        (
            "CustomResourceDefinitionVersion",
            &[
                Needs("schema.openAPIV3Schema"),
                Is("name", LETTER_LABEL),
                Is("deprecationWarning", PRINTABLE),
                Longest("deprecationWarning", 256),
                Longest("selectableFields", 8),
                Unique("selectableFields", &["jsonPath"]),
                Also(version),
            ],
        ),
        (
            "CustomResourceColumnDefinition",
            &[
                Among("type", &["boolean", "date", "integer", "number", "string"]),
                Among(
                    "format",
                    &["byte", "date", "date-time", "double", "float", "int32", "int64", "password"],
                ),
                Is("jsonPath", JSON_PATH),
            ],
        ),
        ("CustomResourceSubresourceScale", &[Also(scale)]),
        (
            "CustomResourceConversion",
            &[
                Among("strategy", &["None", "Webhook"]),
                Iff("webhook.clientConfig webhook.conversionReviewVersions", "strategy", "Webhook"),
            ],
        ),
        ("WebhookConversion", &[Lax("conversionReviewVersions"), Also(converter)]),
        ("WebhookClientConfig", CLIENT),
    ],
};

fn defaults(crd: &mut Value) {
    let spec = crd.field("spec");
    spec.fill("conversion", json!({"strategy": "None"}));
    let names = spec.field("names");
    let kind = names["kind"].text().to_owned();
    names.fill("singular", kind.to_lowercase());
    names.fill("listKind", kind + "List");
}

fn record_storage_version(crd: &mut Value, _: &mut Preparation) {
    let storage = crd["spec"]["versions"].items().iter().find(|it| it["storage"] == true);
    let Some(name) = storage.map(|version| version["name"].clone()) else { return };
    if !crd["status"]["storedVersions"].lists(name.text()) {
        crd.field("status").field("storedVersions").push(name);
    }
}

/// Inside the server, a schema that all versions share is kept once.
fn renamed(crd: &Value) -> &'static [(&'static str, &'static str)] {
    const ALL: &[(&str, &str)] = &[
        ("webhook.clientConfig", "webhookClientConfig"),
        ("webhook.conversionReviewVersions", "conversionReviewVersions"),
        ("versions[0].schema", "validation"),
    ];
    let is_shared = crd["spec"]["versions"]
        .items()
        .windows(2)
        .all(|pair| pair[0]["schema"] == pair[1]["schema"]);
    &ALL[..if is_shared { 3 } else { 2 }]
}

fn definition(it: &Place) {
    let (spec, annotations) = (it.at("spec"), it.at("metadata.annotations"));
    let (group, versions) = (spec["group"].text(), spec.at("versions"));
    let name = format!("{}.{group}", spec["names"]["plural"].text());
    for field in ["metadata.name", "metadata.generateName"].map(|field| it.at(field)) {
        let fits = it.is_update || field.is_null() || *field == name;
        field.must(fits, "must be spec.names.plural+\".\"+spec.group");
    }
    if ["k8s.io", "kubernetes.io"].iter().any(|it| format!(".{group}").ends_with(&format!(".{it}")))
    {
        let approval = annotations.key(APPROVAL);
        approval.need();
        approval.must(
            approval.text().starts_with("unapproved") || url::Url::parse(approval.text()).is_ok(),
            "must be a URL, or start with \"unapproved\"",
        );
    }
    spec.at("preserveUnknownFields")
        .ban("set x-kubernetes-preserve-unknown-fields in the schema instead");
    let stores = versions.items().iter().filter(|it| it["storage"] == true).count();
    versions.must(stores == 1, "must have exactly one version marked as storage version");
    for stored in it.at("status.storedVersions").each() {
        let why = "must remain in spec.versions until a storage migration has removed it here";
        stored.must(versions.items().iter().any(|it| it["name"] == *stored), why);
    }
}

fn version(it: &Place) {
    if it["deprecated"] != true {
        it.at("deprecationWarning").ban("can only be set for deprecated versions");
    }
    let schema = it.at("schema.openAPIV3Schema");
    if schema.is_set() {
        structure::check(&schema, it["subresources"]["status"].is_object());
    }
    for field in it.at("selectableFields").each() {
        let path = field.at("jsonPath");
        let found = structure::property(&schema, path.text())
            .filter(|_| !path.text().starts_with(".metadata") && !path.text().contains('['));
        let is_scalar =
            found.is_some_and(|it| matches!(it["type"].text(), "string" | "boolean" | "integer"));
        path.must(
            is_scalar,
            "must point to a field of type string, boolean or integer outside metadata",
        );
    }
}

fn scale(it: &Place) {
    let paths = [
        ("specReplicasPath", &[".spec."][..]),
        ("statusReplicasPath", &[".status."]),
        ("labelSelectorPath", &[".spec.", ".status."]),
    ];
    for (field, starts) in paths {
        let is_under = it[field].text().is_empty()
            || starts.iter().any(|start| it[field].text().starts_with(start));
        it.at(field)
            .must(is_under, &format!("should be a json path under {}", starts.join(" or ")));
    }
}

fn converter(it: &Place) {
    if it["conversionReviewVersions"].is_array() {
        review_versions(&it.at("conversionReviewVersions"));
    }
    // A definition may begin with a placeholder, but not go back to one.
    let bundle = it.at("clientConfig.caBundle");
    let is_valid = |it: &Value| {
        BASE64_STANDARD.decode(it.text()).is_ok_and(|it| it.is_empty() || pem::parse(it).is_ok())
    };
    bundle.must(
        !it.is_update || is_valid(&bundle) || !is_valid(bundle.old),
        "unable to load root certificates",
    );
}
