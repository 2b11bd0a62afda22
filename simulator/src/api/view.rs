//! Whole objects, only their metadata, or rows of a table.

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};

use super::{ApiServer, object::Object, printers, resource::Resource};
use crate::json::Json;

#[derive(Clone, Copy)]
pub(crate) enum View {
    Whole,
    Metadata,
    /// Each row has its object in this form.
    Table(Option<&'static View>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Partial<M> {
    kind: &'static str,
    api_version: &'static str,
    metadata: M,
}

impl View {
    pub(crate) fn encode(self, server: &ApiServer, resource: &Resource, object: &Object) -> Bytes {
        match self {
            Self::Whole => object.encoded(),
            Self::Metadata => {
                let (kind, api_version) = ("PartialObjectMetadata", "meta.k8s.io/v1");
                let partial = Partial { kind, api_version, metadata: object.metadata() };
                serde_json::to_vec(&partial).unwrap_or_default().into()
            }
            Self::Table(_) => {
                // A bookmark has no name, and no row.
                let rows = Some(object).filter(|it| !it.name().is_empty());
                let mut metadata = json!({"resourceVersion": object.version()});
                metadata.set(
                    "annotations",
                    rows.is_none().then(|| object["metadata"]["annotations"].clone()),
                );
                self.table(server, resource, rows.into_iter(), metadata)
            }
        }
    }

    pub(crate) fn table<'a>(
        self,
        server: &ApiServer,
        resource: &Resource,
        objects: impl Iterator<Item = &'a Object>,
        metadata: Value,
    ) -> Bytes {
        let columns = printers::columns(resource);
        let rows = objects.map(|object| {
            let cells: Value = columns.iter().map(|it| it.cell(object.json(), server.wall_time())).collect();
            let Self::Table(Some(view)) = self else { return json!({"cells": cells, "object": null}) };
            json!({"cells": cells, "object": serde_json::from_slice::<Value>(&view.encode(server, resource, object)).ok()})
        });
        let table = json!({
            "kind": "Table", "apiVersion": "meta.k8s.io/v1", "metadata": metadata,
            "columnDefinitions": columns.iter().map(printers::Column::definition).collect::<Value>(),
            "rows": rows.collect::<Value>(),
        });
        table.to_string().into()
    }
}
