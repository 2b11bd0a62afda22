//! Finding the kinds and fields that a manifest has misspelt.

use serde_json::Value;

use crate::{
    ApiError, World,
    api::{
        problems::At,
        schema::{Schema, Shape},
    },
    hint::suggestion,
    json::Json,
};

impl World {
    /// Refuses a field that the manifest's kind does not have. The server may drop one in silence,
    /// and a scenario would then pass without testing what it says.
    pub(crate) fn check_spelling(&self, manifest: &Value) -> Result<(), ApiError> {
        let (kind, name) = (manifest["kind"].text(), manifest["metadata"]["name"].text());
        let resource = self.server.registry.by_kind(manifest["apiVersion"].text(), kind);
        match resource.and_then(|it| unknown_field(manifest, &it.schema, &At::Root)) {
            Some(mistake) => Err(ApiError::bad_request(format!("{kind} {name:?}: {mistake}"))),
            None => Ok(()),
        }
    }

    /// Why no resource goes with a manifest.
    pub(crate) fn unknown_kind(&self, manifest: &Value) -> ApiError {
        let (api_version, kind) = (manifest["apiVersion"].text(), manifest["kind"].text());
        let served = self.server.registry.served().filter(|it| *it.api_version == *api_version);
        let mut kinds = served.map(|it| it.kind.as_str()).peekable();
        let hint = match kinds.peek() {
            Some(_) => suggestion(kind, kinds),
            None => "check apiVersion, or load its CRD first".into(),
        };
        let message = format!("no kind {kind:?} is served in {api_version:?}; {hint}");
        ApiError::new(404, "NotFound", message)
    }
}

fn unknown_field(value: &Value, schema: &Schema, at: &At) -> Option<String> {
    match &schema.shape {
        Shape::Map(fields) => value.entries().find_map(|(name, value)| {
            let (at, known) = (at.field(name), fields.named.keys().map(String::as_str));
            match schema.declared(name) {
                Some(schema) => unknown_field(value, schema, &at),
                None if fields.named.is_empty() => None,
                None => Some(format!("there is no field {at}; {}", suggestion(name, known))),
            }
        }),
        Shape::List(list) => (value.items().iter().enumerate())
            .find_map(|(index, item)| unknown_field(item, &list.item, &at.index(index))),
        Shape::Any | Shape::Scalar(_) => None,
    }
}
