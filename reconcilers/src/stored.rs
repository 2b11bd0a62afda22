//! Reading the ConfigMaps and Secrets that a spec names.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use reconvoy::{Editable, Found, Input, Inputs, Key, Kind, Outcome, Result, Source, Watched};
use serde::{Deserialize, Serialize};

/// The content of a ConfigMap, or of a Secret still in base64.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Data {
    #[serde(default)]
    pub(crate) data: BTreeMap<String, String>,
}

impl Editable for Data {
    fn fields(&self) -> impl Serialize {
        self
    }
}

pub(crate) fn source<K: Kind>(key: &Key) -> Source<Data> {
    Source::<K>::all().only(key).decoded_as()
}

/// An object as the server has it now. The pass runs again when it changes.
pub(crate) async fn current<T: Send + Sync + 'static>(
    watched: &Watched<T>,
    key: &Key,
) -> Result<Option<Found<T>>> {
    watched.get(key).await?;
    watched.fetch(key).await
}

/// The objects of one kind that a spec can name.
pub(crate) struct References {
    watched: Watched<Data>,
    kind: Cow<'static, str>,
}

impl References {
    pub(crate) fn declare<K: Kind>(source: Source<K>) -> Input<Self> {
        Watched::on_demand(source.decoded_as())
            .given_as(|watched| Self { watched, kind: K::kind(&()) })
    }

    pub(crate) async fn required(&self, field: &str, key: &Key) -> Result<Named> {
        let title = format!("spec.{field}: {} {key}", self.kind);
        match current(&self.watched.only(key), key).await? {
            Some(found) => Ok(Named { found, is_secret: self.kind == "Secret", title }),
            None => {
                Err(Outcome::blocked("Missing", format!("{title} does not exist; create it"))
                    .into())
            }
        }
    }
}

/// An object that a field of the spec names.
pub(crate) struct Named {
    found: Found<Data>,
    is_secret: bool,
    /// The field, the kind and the key, for messages.
    title: String,
}

impl Named {
    pub(crate) fn uid(&self) -> &str {
        self.found.uid()
    }

    /// The text under this key, or under the only key that there is.
    pub(crate) fn only_text(&self, name: &str) -> Result<String> {
        let only = self.found.data.keys().next().filter(|_| self.found.data.len() == 1);
        self.text(only.map_or(name, String::as_str))
    }

    pub(crate) fn text(&self, name: &str) -> Result<String> {
        let stored = self.found.data.get(name);
        let text = stored.and_then(|it| if self.is_secret { decode(it) } else { Some(it.clone()) });
        text.ok_or_else(|| {
            Outcome::blocked(
                "Missing",
                format!("{} has no text under the key {name}; add it", self.title),
            )
            .into()
        })
    }
}

pub(crate) fn decode(base64: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()
}

pub(crate) fn encode(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}
