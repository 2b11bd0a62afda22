//! Listing, with selectors and pages that all come from one snapshot.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{
    api::{
        ApiServer, Target,
        error::{ApiError, Result},
        object::Object,
        resource::Resource,
        selector::Selector,
    },
    json::Json,
};

/// Which objects a list or watch is about.
#[derive(Default)]
pub(crate) struct Filter {
    labels: Selector,
    fields: Selector,
}

impl Filter {
    pub(crate) fn parse(resource: &Resource, labels: &str, fields: &str) -> Result<Self> {
        let declared =
            resource.custom.iter().flat_map(|it| it.definition["selectableFields"].items());
        let declared: Vec<_> =
            declared.map(|it| it["jsonPath"].text().trim_start_matches('.')).collect();
        let known = |field: &str| {
            ["metadata.name", "metadata.namespace"].contains(&field)
                || resource.strategy.selectable.contains(&field)
                || declared.contains(&field)
        };
        Ok(Self {
            labels: Selector::parse(labels).map_err(ApiError::bad_request)?,
            fields: Selector::parse_fields(fields, known).map_err(ApiError::bad_request)?,
        })
    }

    pub(super) fn matches(&self, object: &Object) -> bool {
        (self.labels.is_empty() || self.labels.matches(&object["metadata"]["labels"]))
            && self.fields.matches_fields(object)
    }
}

#[derive(Default)]
pub(crate) struct ListOptions<'a> {
    pub(crate) filter: Filter,
    pub(crate) limit: usize,
    pub(crate) continue_token: &'a str,
    /// The snapshot to read, if not the latest.
    pub(crate) version: Option<u64>,
}

pub(crate) struct Page {
    pub(crate) items: Vec<Arc<Object>>,
    pub(crate) version: u64,
    pub(crate) continue_token: Option<String>,
    pub(crate) remaining: Option<usize>,
}

impl ApiServer {
    pub(crate) fn list(&self, target: Target, options: &ListOptions) -> Result<Page> {
        let (version, after) = match options.continue_token {
            "" => (options.version.unwrap_or(self.store.version()), String::new()),
            token => {
                decode(token).ok_or_else(|| ApiError::bad_request("invalid continue token"))?
            }
        };
        let is_latest = version == self.store.version() && after.is_empty();
        let snapshot = match options.filter.fields.pinned("spec.nodeName") {
            // The real server has this index too.
            Some(node) if is_latest && &*target.resource.id == "pods" => {
                let is_in_scope =
                    |pod: &&Arc<Object>| ["", pod.namespace()].contains(&target.namespace);
                Some(self.store.pods_on(node).filter(is_in_scope).cloned().collect())
            }
            _ => self.store.list_at(&target.resource.id, target.namespace, &after, version),
        };
        let snapshot = snapshot.ok_or_else(|| {
            ApiError::expired("The resourceVersion for the provided list is too old.")
        })?;
        self.convert_ahead(target.resource, snapshot.iter())?;
        let mut page = Page { items: Vec::new(), version, continue_token: None, remaining: None };
        for (index, stored) in snapshot.iter().enumerate() {
            let object = self.present(target.resource, stored)?;
            if !options.filter.matches(&object) {
                continue;
            }
            if let Some(last) = page.items.last().filter(|_| page.items.len() == options.limit) {
                let token = BASE64_URL_SAFE_NO_PAD.encode(format!("{version} {}", last.key()));
                let unfiltered =
                    options.filter.labels.is_empty() && options.filter.fields.is_empty();
                page.continue_token = Some(token);
                page.remaining = unfiltered.then_some(snapshot.len() - index);
                break;
            }
            page.items.push(object);
        }
        Ok(page)
    }
}

fn decode(token: &str) -> Option<(u64, String)> {
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let (version, key) = text.split_once(' ')?;
    Some((version.parse().ok()?, key.to_owned()))
}
