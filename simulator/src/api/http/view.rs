//! The view that an `Accept` header asks for, and lists in it.

use bytes::Bytes;
use http::{header, request::Parts};
use serde_json::json;

use super::{header_text, route::Query};
use crate::{
    api::{
        ApiServer,
        error::{ApiError, Result},
        resource::Resource,
        verbs::Page,
        view::View,
    },
    json::Json,
};

impl View {
    pub(super) fn negotiate(head: &Parts, query: &Query) -> Result<Self> {
        let table = Self::Table(match query.text("includeObject") {
            "None" => None,
            "Object" => Some(&Self::Whole),
            _ => Some(&Self::Metadata),
        });
        let offer = |offer: &str| {
            let media = offer.split(';').next().unwrap_or_default().trim();
            let json = matches!(media, "" | "*/*" | "application/*" | "application/json");
            match offer.split(';').find_map(|it| it.trim().strip_prefix("as=")) {
                None if json => Some(Self::Whole),
                Some("PartialObjectMetadata" | "PartialObjectMetadataList") if json => {
                    Some(Self::Metadata)
                }
                Some("Table") if json && offer.split(';').any(|it| it.trim() == "v=v1") => {
                    Some(table)
                }
                _ => None,
            }
        };
        header_text(head, header::ACCEPT).split(',').find_map(offer).ok_or_else(|| {
            ApiError::new(
                406,
                "NotAcceptable",
                "reconvoy-sim does not model replies other than JSON objects",
            )
        })
    }

    pub(super) fn encode_list(self, server: &ApiServer, resource: &Resource, page: &Page) -> Bytes {
        let mut metadata = json!({"resourceVersion": page.version.to_string()});
        metadata.set("continue", page.continue_token.clone());
        metadata.set("remainingItemCount", page.remaining);
        let (kind, version) = match self {
            Self::Whole => (json!(resource.list_kind()), json!(resource.api_version)),
            Self::Table(_) => {
                return self.table(server, resource, page.items.iter().map(|it| &**it), metadata);
            }
            Self::Metadata => (json!("PartialObjectMetadataList"), json!("meta.k8s.io/v1")),
        };
        let mut bytes =
            format!(r#"{{"kind":{kind},"apiVersion":{version},"metadata":{metadata},"items":["#)
                .into_bytes();
        for (index, item) in page.items.iter().enumerate() {
            bytes.extend((index > 0).then_some(b','));
            bytes.extend_from_slice(&self.encode(server, resource, item));
        }
        bytes.extend_from_slice(b"]}");
        bytes.into()
    }
}
