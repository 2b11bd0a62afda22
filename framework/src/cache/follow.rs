//! One list and then its changes, for as long as none can have been missed.
//!
//! A server that is asked to resume a watch does not say that its etcd has been restored meanwhile.
//! So a watch is resumed only after running its full time, and with no gap that could hide a restore.

use std::{pin::pin, time::Duration};

use futures::AsyncBufReadExt;
use http::{HeaderValue, header::ACCEPT_ENCODING};
use kube::{
    Client,
    api::{ListParams, ObjectList, WatchParams},
    core::{Request, Status},
};
use serde::Deserialize;
use tokio::time::{Instant, timeout, timeout_at};

use super::{raw::Raw, source::Scope};
use crate::{Error, ErrorKind, Result};

/// A page is held whole in memory, twice.
const PAGE_SIZE: u32 = 250;
/// How long a request may go unanswered.
const PATIENCE: Duration = Duration::from_secs(120);
/// After this long the server ends a watch.
const TERM: Duration = Duration::from_secs(290);
/// No restore of etcd is quicker.
pub(crate) const SHORTEST_RESTORE: Duration = Duration::from_secs(10);
/// How long a watch serves after a longer gap. A server that is merely slow is then still followed.
const TERM_IN_DOUBT: Duration = Duration::from_secs(20);

pub(super) enum News {
    ListBegins,
    ListEnds,
    Object(Raw),
    Deletion(Raw),
}

pub(super) struct Follower {
    client: Client,
    collection: Request,
    labels: Option<String>,
    fields: Option<String>,
}

#[derive(Deserialize)]
struct Line {
    r#type: Change,
    object: Raw,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Change {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// How far the objects are known, and when the server was last sure to be the one that said so.
pub(super) struct Position {
    version: String,
    vouched: Instant,
}

impl Follower {
    pub(super) fn new(client: Client, scope: &Scope, namespace: Option<&str>) -> Self {
        let stated = |selector: String| Some(selector).filter(|it| !it.is_empty());
        Self {
            client,
            collection: Request::new(<Raw as kube::Resource>::url_path(&scope.resource, namespace)),
            labels: stated(scope.labels.to_string()),
            fields: stated(scope.field_selector()),
        }
    }

    /// Returns once only another list can tell how things are.
    pub(super) async fn follow(&self, tell: impl Fn(News)) -> Result<()> {
        tell(News::ListBegins);
        let mut position = Some(self.pages(|raw| tell(News::Object(raw))).await?);
        tell(News::ListEnds);
        // A view that came during the list needs another, and then this watch would be wasted.
        tokio::task::yield_now().await;
        while let Some(from) = position {
            position = self.watch(from, &tell).await?;
        }
        Ok(())
    }

    /// Lists the objects as they are now.
    pub(super) async fn pages(&self, mut take: impl FnMut(Raw)) -> Result<Position> {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        (params.label_selector, params.field_selector) = (self.labels.clone(), self.fields.clone());
        loop {
            let (request, vouched) =
                (self.collection.list(&params).map_err(Error::other)?, Instant::now());
            // As text, because kube would log a reply that it cannot decode.
            let text = answered(self.client.request_text(request)).await?;
            let page: ObjectList<Raw> = decoded(&text)?;
            drop(text);
            page.items.into_iter().for_each(&mut take);
            params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
            if params.continue_token.is_none() {
                let version = page.metadata.resource_version.unwrap_or_default();
                return Ok(Position { version, vouched });
            }
        }
    }

    /// Returns where to resume, if it may.
    async fn watch(&self, from: Position, tell: &impl Fn(News)) -> Result<Option<Position>> {
        let mut params = WatchParams::default().timeout(TERM.as_secs() as u32);
        (params.label_selector, params.field_selector) = (self.labels.clone(), self.fields.clone());
        let mut request = self.collection.watch(&params, &from.version).map_err(Error::other)?;
        // kube cannot read a compressed watch.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let asked = Instant::now();
        let mut body = pin!(answered(self.client.request_stream(request)).await?);
        let (is_in_doubt, due) = (from.vouched.elapsed() > SHORTEST_RESTORE, asked + TERM);
        let (mut version, mut text) = (from.version, String::new());
        let reading = async {
            while body.read_line(&mut text).await.map_err(broken)? > 0 && text.ends_with('\n') {
                let Line { r#type, object } = decoded(&text)?;
                text.clear();
                version.replace_range(.., &object.version().text);
                match r#type {
                    Change::Added | Change::Modified => tell(News::Object(object)),
                    Change::Deleted => tell(News::Deletion(object)),
                    Change::Bookmark => {}
                    Change::Error => {
                        let status: Status = decoded(object.json())?;
                        return if status.code == 410 {
                            Ok(false)
                        } else {
                            Err(Error::of_status(&status))
                        };
                    }
                }
            }
            Ok(text.is_empty() && Instant::now() + SHORTEST_RESTORE / 2 > due)
        };
        let limit =
            if is_in_doubt { Instant::now() + TERM_IN_DOUBT } else { due + SHORTEST_RESTORE };
        let is_whole = timeout_at(limit, reading).await.unwrap_or(Ok(false))?;
        Ok(is_whole.then_some(Position { version, vouched: due }))
    }
}

async fn answered<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(timeout(PATIENCE, request).await.map_err(broken)??)
}

fn broken(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, why.to_string())
}

/// The parser would quote what it stumbled over, which may be a Secret's.
fn decoded<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| Error::msg("the server's reply cannot be decoded"))
}
