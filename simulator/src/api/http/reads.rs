//! Gets, lists and watches.

use std::time::Duration;

use bytes::Bytes;

use super::{Answer, route::Query};
use crate::api::{
    ApiServer, Target,
    error::{ApiError, Result},
    verbs::{Filter, ListOptions, Watch, WatchOptions},
    view::View,
};

const DEFAULT_WATCH_TIMEOUT: Duration = Duration::from_secs(1800);

impl ApiServer {
    pub(super) fn read(
        &self,
        target: Target,
        query: &Query,
        view: View,
        replica: u64,
    ) -> Result<Answer> {
        let body = match (target.name, target.subresource) {
            ("", _) if query.flag("watch") => return self.watch(target, query, view),
            ("", _) => view.encode_list(
                self,
                target.resource,
                &self.list(target, &self.list_options(target, query, replica)?)?,
            ),
            (_, "scale") => self.get_scale(target)?.to_string().into(),
            (_, "" | "status" | "approval" | "ephemeralcontainers" | "resize") => {
                view.encode(self, target.resource, &*self.get(target)?)
            }
            _ => return Err(ApiError::method_not_allowed()),
        };
        Ok(Answer::whole(200, body))
    }

    fn list_options<'a>(
        &self,
        target: Target,
        query: &'a Query,
        replica: u64,
    ) -> Result<ListOptions<'a>> {
        if !query.text("sendInitialEvents").is_empty() {
            return Err(ApiError::new(422, "Invalid", "sendInitialEvents is forbidden for list"));
        }
        let (continue_token, mut limit) =
            (query.text("continue"), query.number("limit")?.unwrap_or(0));
        let version = match (query.number("resourceVersion")?, query.text("resourceVersionMatch")) {
            (None, "") => None,
            (None, _) | (Some(0), "Exact") => {
                return Err(ApiError::new(
                    422,
                    "Invalid",
                    "resourceVersionMatch needs a resourceVersion",
                ));
            }
            (Some(1..), _) if !continue_token.is_empty() => {
                return Err(ApiError::bad_request(
                    "a resourceVersion is not allowed with continue",
                ));
            }
            (Some(version), _) if version > self.store.version() => {
                let message = format!("Timeout: Too large resource version: {version}");
                return Err(ApiError::new(504, "Timeout", message));
            }
            // "Any version" comes from the replica's cache, which does not page.
            (Some(0), _) => {
                limit = if continue_token.is_empty() { 0 } else { limit };
                Some(replica)
            }
            (Some(version), rule) if rule == "Exact" || (rule.is_empty() && limit > 0) => {
                Some(version)
            }
            (Some(version), _) => Some(version.max(replica)),
        };
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Ok(ListOptions { filter: filter(target, query)?, limit, continue_token, version })
    }

    fn watch(&self, target: Target, query: &Query, view: View) -> Result<Answer> {
        let streaming_list = query.flag("sendInitialEvents");
        let wanted = if query.text("sendInitialEvents").is_empty() { "" } else { "NotOlderThan" };
        if query.text("resourceVersionMatch") != wanted {
            let message = "a watch takes resourceVersionMatch=NotOlderThan exactly when it has sendInitialEvents";
            return Err(ApiError::new(422, "Invalid", message));
        }
        let version = query.number("resourceVersion")?;
        let since = match version.filter(|version| *version > 0) {
            _ if streaming_list => None,
            None if query.text("sendInitialEvents") == "false" => Some(self.store.version()),
            since => since,
        };
        let seconds = query.number("timeoutSeconds")?.filter(|seconds| *seconds > 0);
        let options = WatchOptions {
            filter: filter(target, query)?,
            view,
            since,
            not_older_than: version.unwrap_or(self.store.version()),
            streaming_list,
            bookmarks: query.flag("allowWatchBookmarks"),
            timeout: seconds.map_or(DEFAULT_WATCH_TIMEOUT, Duration::from_secs),
        };
        Ok(Answer {
            watch: Some(Watch::new(target, options).into()),
            ..Answer::whole(200, Bytes::new())
        })
    }
}

pub(super) fn filter(target: Target, query: &Query) -> Result<Filter> {
    Filter::parse(target.resource, query.text("labelSelector"), query.text("fieldSelector"))
}
