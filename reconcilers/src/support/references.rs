//! Reading the ConfigMaps and Secrets that a spec names.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use reconvoy::{Editable, Found, Input, Inputs, Key, Kind, Result, Source, Watched};
use serde::{Deserialize, Serialize};

/// The content of a ConfigMap, or of a Secret still in base64.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    #[serde(default)]
    pub(crate) data: BTreeMap<String, String>,
}

impl Editable for Content {
    fn fields(&self) -> impl Serialize {
        self
    }
}

/// The objects of one kind that a spec can name.
pub(crate) struct References(Watched<Content>, Cow<'static, str>);

/// An object that a field of the spec names.
pub(crate) struct Named {
    pub(crate) found: Found<Content>,
    is_secret: bool,
    /// The field, the kind and the key, for messages.
    title: String,
}

impl References {
    pub(crate) fn declare<K: Kind>(source: Source<K>) -> Input<Self> {
        Watched::on_demand(source.decoded_as()).given_as(|watched| Self(watched, K::kind(&())))
    }

    pub(crate) async fn required(&self, field: &str, key: &Key) -> Result<Named> {
        let title = format!("spec.{field}: {} {key}", self.1);
        let Some(found) = self.0.only(key).get(key).await? else {
            block!("Missing", "{title} does not exist; create it")
        };
        Ok(Named { found, is_secret: self.1 == "Secret", title })
    }
}

impl Named {
    /// The text under this key, or under the only key that there is.
    pub(crate) fn only_text(&self, name: &str) -> Result<String> {
        let only = self.found.data.keys().next().filter(|_| self.found.data.len() == 1);
        self.text(only.map_or(name, String::as_str))
    }

    pub(crate) fn text(&self, name: &str) -> Result<String> {
        let stored = self.found.data.get(name);
        match stored.and_then(|it| if self.is_secret { decode(it) } else { Some(it.clone()) }) {
            Some(text) => Ok(text),
            None => block!("Missing", "{} has no text under the key {name}; add it", self.title),
        }
    }
}

pub(crate) fn decode(base64: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()
}
