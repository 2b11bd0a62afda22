//! One primary's durable records, as texts by name.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use crate::{
    Context, Found, Index, Key, Outcome, Result, Source, StateStore, cache::Address, sync::hash,
    write::Write,
};

/// Texts by the name of their record; `None` for one that is absent.
pub(crate) type Records = BTreeMap<Arc<str>, Option<String>>;

pub(crate) fn annotation(domain: &str, name: &str) -> String {
    format!("{domain}/state.{name}")
}

pub(crate) enum Ledger {
    Annotations(Source<States>, Key),
    Hosted(Box<dyn Hosted>),
}

/// Some records as they were at one moment. A write succeeds only while that moment lasts.
pub(crate) struct Page {
    pub(crate) records: Records,
    place: Option<Found<States>>,
}

/// The records in an object's annotations.
#[derive(PartialEq)]
pub(crate) struct States {
    uid: String,
    by_name: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Annotated {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    uid: String,
    annotations: Option<BTreeMap<String, String>>,
}

pub(crate) fn states(of: &Source<()>, domain: &str) -> Source<States> {
    let prefix = annotation(domain, "");
    of.clone().project(move |Annotated { metadata }| {
        let all = metadata.annotations.into_iter().flatten();
        let ours = all.filter_map(|(name, text)| Some((name.strip_prefix(&prefix)?.into(), text)));
        Some(States { uid: metadata.uid, by_name: ours.collect() })
    })
}

/// Stands for a record of one object, with a certain text or with any. By these a pass hears of the
/// records that it has read, and of no other.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Presence(u64);

impl Presence {
    fn of(uid: &str, name: &str, text: Option<&String>) -> Self {
        Self(hash([uid, name, text.map_or("", String::as_str)].join("\n")))
    }
}

impl Index<States> for Presence {
    fn terms(States { uid, by_name }: &States) -> Vec<Self> {
        let both = |(name, text)| [None, Some(text)].map(|text| Self::of(uid, name, text));
        by_name.iter().map(|(name, text)| (name.as_str(), text)).flat_map(both).collect()
    }
}

impl Ledger {
    /// Reads one record. The pass runs again when it changes.
    pub(crate) async fn read(&self, context: &Context, name: &str) -> Result<Option<String>> {
        match self {
            Self::Hosted(store) => store.load(name).await,
            Self::Annotations(source, key) => {
                let reader = context.read_for_bookkeeping(source).await?;
                let place = required(context, source, key).await?;
                let text = place.by_name.get(name);
                if reader.has(&Presence::of(&place.uid, name, text)) != text.is_some() {
                    // It changed again before we could listen.
                    context.recheck_after(Duration::ZERO);
                }
                Ok(text.cloned())
            }
        }
    }

    /// Like [`Self::read`], but a place that is missing has no records.
    pub(crate) async fn read_if_placed(
        &self,
        context: &Context,
        name: &str,
    ) -> Result<Option<String>> {
        self.read(context, name).await.or_else(|error| error.into_outcome().map(|_| None))
    }

    pub(crate) async fn page(&self, context: &Context, names: Vec<Arc<str>>) -> Result<Page> {
        let mut page = Page { records: Records::new(), place: None };
        if let Self::Annotations(source, key) = self {
            page.place = Some(required(context, source, key).await?);
        }
        for name in names {
            let text = match self {
                Self::Hosted(store) => store.load(&name).await?,
                _ => page.place.as_ref().and_then(|it| it.by_name.get(&*name)).cloned(),
            };
            page.records.insert(name, text);
        }
        Ok(page)
    }

    /// Changes one record, provided that the page is still current.
    pub(crate) async fn write(
        &self,
        context: &Context,
        page: &Page,
        name: &str,
        text: Option<&str>,
    ) -> Result<()> {
        match (self, &page.place) {
            (Self::Hosted(store), _) => {
                context.0.fence.check()?;
                store.swap(name, page.text(name), text).await
            }
            (_, place) => {
                let patch =
                    json!({"metadata": {"annotations": {context.state_annotation(name): text}}});
                let Some(place) = place else { return Ok(()) };
                context.write_place(Write::merge(&place.identity, patch)).await
            }
        }
    }

    /// The object that has the records.
    pub(crate) fn address(&self) -> Option<Address> {
        let Self::Annotations(source, key) = self else { return None };
        Some(source.address(key.clone()))
    }
}

impl Page {
    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.records.get(name)?.as_deref()
    }
}

/// The object of a place, which is never taken to be empty just because it is missing.
async fn required(context: &Context, source: &Source<States>, key: &Key) -> Result<Found<States>> {
    let reader = context.read_for_bookkeeping(source).await?;
    let found = match reader.untracked().get(key)? {
        // The pass must hear when it appears.
        None => reader.get(key)?,
        found => found,
    };
    let address = source.address(key.clone());
    found
        .ok_or_else(|| Outcome::waiting("PlaceMissing", format!("{address} does not exist")).into())
}

/// A host's store, for one primary.
#[async_trait]
pub(crate) trait Hosted: Send + Sync {
    async fn load(&self, name: &str) -> Result<Option<String>>;
    async fn swap(&self, name: &str, old: Option<&str>, new: Option<&str>) -> Result<()>;
}

#[async_trait]
impl<P: Send + Sync + 'static> Hosted for (Arc<dyn StateStore<P>>, Arc<P>) {
    async fn load(&self, name: &str) -> Result<Option<String>> {
        self.0.load(&self.1, name).await
    }

    async fn swap(&self, name: &str, old: Option<&str>, new: Option<&str>) -> Result<()> {
        self.0.swap(&self.1, name, old, new).await
    }
}
