//! ConfigMaps, Secrets, ServiceAccounts and Namespaces.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::PACKAGE;
use crate::{
    api::{
        formats::{CONFIG_KEY, LABEL},
        kinds::group::{Group, PLAIN},
        resource::{Preparation, Strategy},
        validation::{Place, Rule::*, metadata},
    },
    json::{Json, edit_each},
};

const MAX_DATA_BYTES: usize = 1024 * 1024;

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[
        ("secrets", Strategy { selectable: &["type"], defaults: fold_string_data, ..PLAIN }),
        (
            "serviceaccounts",
            Strategy { returns_deleted: true, prepare: keep_only_secret_names, ..PLAIN },
        ),
        (
            "namespaces",
            Strategy {
                name: LABEL,
                returns_deleted: true,
                selectable: &["status.phase"],
                defaults: label_namespace,
                prepare: prepare_namespace,
                begin_deletion: |it| it.field("status").set("phase", "Terminating"),
                ..PLAIN
            },
        ),
    ],
    types: &[
        ("ConfigMap", &[Also(data)]),
        ("Secret", &[Fixed("type"), Also(data), Also(typed_secret)]),
        ("NamespaceSpec", &[Is("finalizers", metadata::FINALIZER)]),
        ("NamespaceStatus", &[Also(namespace_phase)]),
    ],
};

/// No error may quote a value, which could be a Secret's.
fn data(it: &Place) {
    let mut size = 0;
    for field in ["data", "binaryData"] {
        let is_encoded = field == "binaryData" || it["kind"] == "Secret";
        for (key, entry) in it.at(field).keyed() {
            size += if is_encoded { entry.text().len() / 4 * 3 } else { entry.text().len() };
            let spelt = json!(key);
            let name = entry.holding(&spelt);
            name.is(CONFIG_KEY);
            name.must(
                field != "data" || it["binaryData"][key].is_null(),
                "is also a key of binaryData",
            );
        }
    }
    if size > MAX_DATA_BYTES {
        it.at("data").invalid(&format!("may not be more than {MAX_DATA_BYTES} bytes"));
    }
    for field in ["immutable", "data", "binaryData"].map(|field| it.at(field)) {
        if it.old["immutable"] == true && field.has_changed() {
            field.forbidden("field is immutable when `immutable` is set");
        }
    }
}

fn typed_secret(it: &Place) {
    let data = it.at("data");
    let lacks = |key: &str| data[key].is_null();
    let need_json = |key| match BASE64_STANDARD.decode(data[key].text()) {
        _ if lacks(key) => data.key(key).missing(),
        Ok(bytes) if serde_json::from_slice::<Option<serde_json::Map<_, _>>>(&bytes).is_ok() => {}
        _ => data
            .key(key)
            .holding(&json!("<secret contents redacted>"))
            .invalid("must be a JSON object"),
    };
    match it["type"].text() {
        "kubernetes.io/service-account-token" => {
            it.at("metadata.annotations").key("kubernetes.io/service-account.name").need()
        }
        "kubernetes.io/dockercfg" => need_json(".dockercfg"),
        "kubernetes.io/dockerconfigjson" => need_json(".dockerconfigjson"),
        "kubernetes.io/basic-auth" if lacks("username") && lacks("password") => {
            ["username", "password"].iter().for_each(|key| data.key(key).missing())
        }
        "kubernetes.io/ssh-auth" => data.key("ssh-privatekey").need(),
        "kubernetes.io/tls" => {
            ["tls.crt", "tls.key"]
                .iter()
                .filter(|it| lacks(it))
                .for_each(|key| data.key(key).missing());
            if !BASE64_STANDARD
                .decode(data["tls.crt"].text())
                .is_ok_and(|it| pem::parse(it).is_ok())
            {
                data.key("tls.crt").warn("failed to find any PEM data in certificate input");
            }
        }
        _ => {}
    }
}

fn fold_string_data(secret: &mut Value) {
    for (key, text) in secret.unset("stringData").entries() {
        secret.field("data").set(key, BASE64_STANDARD.encode(text.text()));
    }
}

fn keep_only_secret_names(account: &mut Value, _: &mut Preparation) {
    edit_each(account, "secrets", &mut |it| it.make_map().retain(|field, _| field == "name"));
}

fn label_namespace(namespace: &mut Value) {
    let metadata = namespace.field("metadata");
    if let Some(name) = metadata.get("name").cloned() {
        metadata.field("labels").set("kubernetes.io/metadata.name", name);
    }
}

fn prepare_namespace(namespace: &mut Value, with: &mut Preparation) {
    label_namespace(namespace);
    if with.old.is_none() && !namespace["spec"]["finalizers"].lists("kubernetes") {
        namespace.within("spec.finalizers").push("kubernetes");
    }
}

fn namespace_phase(it: &Place) {
    let is_deleting = !it.object["metadata"]["deletionTimestamp"].is_null();
    it.at("phase").among(&[if is_deleting { "Terminating" } else { "Active" }]);
}
