//! CertificateSigningRequests. Of a request, only the PEM around it is read.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::group::{Group, PLAIN};
use crate::{
    api::{
        formats::{DOMAIN, Format, PATH_SEGMENT, SUBDOMAIN},
        resource::{Preparation, Strategy},
        validation::{Place, Rule::*},
    },
    json::{Json, edit_each},
};

const SIGNER: Format = Format(
    |it| {
        it.split_once('/').is_some_and(|(domain, path)| {
            DOMAIN.allows(domain)
                && domain.split('.').all(|it| it.len() <= 63)
                && path.split('.').all(|it| SUBDOMAIN.allows(it))
        }) && it != "kubernetes.io/legacy-unknown"
    },
    "must be a fully qualified domain and path of the form 'example.com/signer-name'",
);
const VERDICTS: [&str; 3] = ["Approved", "Denied", "Failed"];

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.certificates.v1",
    kinds: &[(
        "certificatesigningrequests",
        Strategy {
            name: PATH_SEGMENT,
            selectable: &["spec.signerName"],
            prepare: name_requester,
            prepare_status: time_conditions,
            check_update,
            ..PLAIN
        },
    )],
    types: &[
        (
            "CertificateSigningRequestSpec",
            &[
                Needs("usages"),
                Unique("usages", &[]),
                Is("signerName", SIGNER),
                AtLeast("expirationSeconds", 600),
                Also(|it| is_pem(&it.at("request"), "CERTIFICATE REQUEST")),
            ],
        ),
        ("CertificateSigningRequestStatus", &[Unique("conditions", &["type"]), Also(status)]),
    ],
};

fn name_requester(request: &mut Value, with: &mut Preparation) {
    if with.old.is_none() {
        let (spec, user) = (request.field("spec"), with.user.to_json());
        ["username", "uid", "groups", "extra"]
            .iter()
            .for_each(|field| spec.set(field, user[field].clone()));
    }
}

fn time_conditions(request: &mut Value, with: &Preparation) {
    edit_each(request, "status.conditions", &mut |condition| {
        for field in ["lastUpdateTime", "lastTransitionTime"] {
            condition.fill(field, crate::time::rfc3339(with.now));
        }
    });
}

fn is_pem(it: &Place, label: &str) {
    let block = BASE64_STANDARD.decode(it.text()).ok().and_then(|bytes| pem::parse(bytes).ok());
    it.must(
        it.is_null() || block.is_some_and(|it| it.tag() == label),
        &format!("must be a PEM block of type {label}"),
    );
}

fn has(conditions: &Value, kind: &str) -> bool {
    conditions.items().iter().any(|it| it["type"] == kind)
}

fn status(it: &Place) {
    let (conditions, certificate) = (it.at("conditions"), it.at("certificate"));
    for condition in conditions.each() {
        condition.at("type").need();
        let is_verdict = VERDICTS.contains(&condition["type"].text());
        condition
            .at("status")
            .among(&["True", "False", "Unknown"][..if is_verdict { 1 } else { 3 }]);
    }
    conditions.must(
        !has(&conditions, "Approved") || !has(&conditions, "Denied"),
        "Approved and Denied conditions are mutually exclusive",
    );
    conditions.must(
        VERDICTS.iter().all(|it| has(&conditions, it) || !has(conditions.old, it)),
        "a verdict may not be removed",
    );
    is_pem(&certificate, "CERTIFICATE");
    certificate.must(
        certificate.old.is_null() || !certificate.has_changed(),
        "updates may not modify existing certificate content",
    );
}

fn check_update(request: &Place, subresource: &str) {
    let conditions = request.at("status.conditions");
    if subresource == "status"
        && VERDICTS[..2].iter().any(|it| has(&conditions, it) && !has(conditions.old, it))
    {
        conditions.forbidden("only the approval subresource may approve or deny");
    }
}
