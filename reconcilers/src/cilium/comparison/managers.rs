//! Who owns the fields of a release's objects.

use std::collections::BTreeSet;

use kube::{
    Client,
    api::{Patch, PatchParams},
};
use reconvoy::Result;
use serde_json::{Value, json};

use super::{
    field::Path,
    objects::{Live, Name, api},
};
use crate::support::paths::{items, text};

const HELM: &str = "helm";

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    items(&object["metadata"]["managedFields"]).iter()
}

/// Every manager of an object, or of one field of it.
pub(crate) fn managers(object: &Value, field: Option<&Path>) -> Vec<String> {
    let owners = entries(object).filter(|it| field.is_none_or(|path| path.is_in(&it["fieldsV1"])));
    Vec::from_iter(owners.map(|it| text(&it["manager"])).collect::<BTreeSet<_>>())
}

/// Whether this entry's manager wrote the whole object, as a tool built on Helm does under its own name.
fn has_installed(entry: &Value) -> bool {
    let fields = &entry["fieldsV1"];
    fields["f:metadata"]["f:annotations"].get("f:meta.helm.sh/release-name").is_some()
        || fields["f:spec"].get("f:selector").is_some()
}

/// Whether Helm, once it has [`inherit`]ed this field, would remove it unless the chart renders it.
pub(super) fn is_inherited(name: &Name, object: &Value, path: &Path) -> bool {
    match path.words()[..] {
        ["data", _] => name.is_config(),
        // The server adds fields by default, but never items.
        [.., "containers" | "initContainers" | "env" | "volumes", _, "name"] => {
            entries(object).any(|it| has_installed(it) && path.is_in(&it["fieldsV1"]))
        }
        _ => false,
    }
}

/// The entries with Helm in the place of the tool that installed the object, unless it is already.
fn inherited(name: &Name, object: &Value) -> Option<Vec<Value>> {
    let is_helms = |entry: &Value| entry["manager"] == HELM && entry["operation"] == "Apply";
    let (mut fields, mut others, mut is_changed) = (json!({}), Vec::new(), false);
    for mut entry in entries(object).cloned() {
        if is_helms(&entry) || has_installed(&entry) {
            is_changed |= !is_helms(&entry);
            json_patch::merge(&mut fields, &entry["fieldsV1"]);
            continue;
        }
        let data = entry["fieldsV1"].as_object_mut().filter(|_| name.is_config());
        if let Some(data) = data.and_then(|it| it.remove("f:data")) {
            is_changed = true;
            json_patch::merge(&mut fields, &json!({"f:data": data}));
        }
        others.extend(Some(entry).filter(|it| it["fieldsV1"] != json!({})));
    }
    others.push(json!({"manager": HELM, "operation": "Apply", "apiVersion": object["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields}));
    is_changed.then_some(others)
}

/// Makes Helm the owner of what another tool installed, and of all of `cilium-config`. The server
/// removes no field that has a second owner, so without this no value could ever be taken out.
pub(crate) async fn inherit(client: &Client, live: &Live) -> Result<()> {
    for (name, object) in &live.0 {
        let Some(entries) = inherited(name, object) else { continue };

        let metadata = &object["metadata"];
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": entries}});
        let kind = [object["apiVersion"].as_str().unwrap_or_default(), &name.kind];
        let objects = api(client, kind, metadata["namespace"].as_str())?;
        objects.patch(&name.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}
