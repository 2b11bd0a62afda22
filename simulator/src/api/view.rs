//! Whole objects, or only their metadata.

use bytes::Bytes;
use serde::Serialize;

use super::object::Object;

#[derive(Clone, Copy)]
pub(crate) enum View {
    Whole,
    Metadata,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Partial<M> {
    kind: &'static str,
    api_version: &'static str,
    metadata: M,
}

impl View {
    pub(crate) fn encode(self, object: &Object) -> Bytes {
        match self {
            Self::Whole => object.encoded(),
            Self::Metadata => {
                let (kind, api_version) = ("PartialObjectMetadata", "meta.k8s.io/v1");
                let partial = Partial { kind, api_version, metadata: object.metadata() };
                serde_json::to_vec(&partial).unwrap_or_default().into()
            }
        }
    }
}
